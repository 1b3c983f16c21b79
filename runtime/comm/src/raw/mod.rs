//! The one way into the engine: it lends a task's buffers, and guards them until the engine has let go.
//!
//! The engine holds `'static` views, since it has no lifetime to tie them to. In return, it holds no view of a request's
//! buffers once that request has finished or been abandoned. [`start`] is the only place that relies on this. The safe
//! API stands on it, and other front ends can.

#![allow(unsafe_code)]

mod task;

use std::marker::PhantomData;

pub(crate) use self::task::{Mode, Task};
use crate::driver::{Driver, EngineGuard};
use crate::element::Element;
use crate::engine::task::{Collective, Outcome};
use crate::engine::{Awaited, RequestId};
use crate::error::{CallSite, Result};

/// A task that has started. Dropping this abandons it.
#[must_use]
pub(crate) struct Armed<'g, 'd, 'buffers> {
    engine: &'g mut EngineGuard<'d>,
    /// `None` for a send that was done as soon as it started.
    id: Option<RequestId>,
    buffers: PhantomData<&'buffers mut [u8]>,
}

/// Starts a task, and takes from it what the engine must hold. Whatever is left, such as an operator that was not
/// needed, is the caller's to drop once it has released the engine.
///
/// # Safety
/// The task's buffers stay alive and untouched until its request has finished or been abandoned. That holds unless the
/// guard is leaked or [disarmed](Armed::disarm). A panic before the guard exists stops the engine, which has that effect too.
#[inline(always)]
pub(crate) unsafe fn start<'g, 'd, 'buffers>(
    engine: &'g mut EngineGuard<'d>,
    call: CallSite,
    context: u64,
    task: &mut impl Task<'buffers>,
    mode: Mode,
) -> Result<Armed<'g, 'd, 'buffers>> {
    // SAFETY: the caller's promise.
    let id = unsafe { task.start(engine, call, context, mode) }?;
    Ok(Armed { engine, id, buffers: PhantomData })
}

impl Armed<'_, '_, '_> {
    #[inline(always)]
    pub fn wait(mut self) -> Result<Outcome> {
        let Some(id) = self.id else { return Ok(Outcome::default()) };
        let result = wait(self.engine, id);
        self.id = None;
        result
    }

    /// Lets the request go on without the guard. The caller of [`start`] now answers for the buffers.
    #[inline(always)]
    pub fn disarm(mut self) -> Option<RequestId> {
        self.id.take()
    }
}

impl Drop for Armed<'_, '_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.engine.abandon(&[id]);
        }
    }
}

/// Runs a task to its end.
#[inline(always)]
pub(crate) fn run<'buffers>(
    engine: &mut EngineGuard<'_>,
    call: CallSite,
    context: u64,
    task: &mut impl Task<'buffers>,
) -> Result<Outcome> {
    if let Some(outcome) = task.run_at_once(engine, call, context)? {
        return Ok(outcome);
    }
    // SAFETY: the guard is waited for, or dropped by a panic.
    unsafe { start(engine, call, context, task, Mode::Blocking) }?.wait()
}

/// Starts a task that borrows nothing.
#[inline]
pub(crate) fn spawn(
    engine: &mut EngineGuard<'_>,
    call: CallSite,
    context: u64,
    task: &mut impl Task<'static>,
    mode: Mode,
) -> Result<Option<RequestId>> {
    // SAFETY: the buffers last for ever.
    Ok(unsafe { start(engine, call, context, task, mode) }?.disarm())
}

/// The vectors of a collective that owns them. With no input, it is in place.
pub(crate) type Vectors<T> = (Option<Vec<T>>, Vec<T>);

/// Starts the collective that `describe` makes of `vectors`. The engine keeps them, and returns them in the outcome.
pub(crate) fn spawn_owning<T: Element>(
    driver: &Driver,
    call: CallSite,
    context: u64,
    mut vectors: Vectors<T>,
    describe: impl for<'v> FnOnce(Option<&'v [T]>, &'v mut [T]) -> Result<Collective<'v>>,
) -> Result<Option<RequestId>> {
    let mut collective = describe(vectors.0.as_deref(), &mut vectors.1)?;
    let mut engine = driver.enter(call)?;
    // SAFETY: the collective borrows only the vectors, since `describe` serves any lifetime. They go to the engine under
    // the same lock, and moving them does not move their elements.
    let id = unsafe { start(&mut engine, call, context, &mut collective, Mode::NonBlocking) }?.disarm();
    // The engine has taken the operator, so this runs none of the program's code.
    drop(collective);
    if let Some(id) = id {
        engine.requests().keep(id, Box::new(vectors));
    }
    Ok(id)
}

/// Waits for a request and takes its result.
#[inline(always)]
pub(crate) fn wait(engine: &mut EngineGuard<'_>, id: RequestId) -> Result<Outcome> {
    engine.wait(None, || Awaited::Requests(vec![id]), |engine| engine.requests().is_finished(id));
    collect(engine, id)
}

/// Takes the result of a finished request. The engine may have forgotten a send that its scope has seen succeed.
#[inline(always)]
pub(crate) fn collect(engine: &mut EngineGuard<'_>, id: RequestId) -> Result<Outcome> {
    let result = engine.requests().collect(id).unwrap_or_else(|| Ok(Outcome::default()));
    result.inspect_err(|error| engine.note_reported(error))
}
