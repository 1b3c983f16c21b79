//! How each kind of task is lent to the engine.

use std::mem::{replace, transmute};
use std::sync::Arc;

use crate::driver::EngineGuard;
use crate::engine::task::{Collective, MatchedReceive, Outcome, Receive, Send, Sink};
use crate::engine::{Awaited, RequestId};
use crate::error::{CallSite, Result};
use crate::memory::{Payload, SpanMut};
use crate::op::Kernel;

/// Whether the caller waits for a task at once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Blocking,
    /// Starting waits while too many are unfinished, so that a flood takes bounded memory.
    NonBlocking,
    /// Starting never waits, as MPI demands.
    Unbounded,
}

/// A piece of communication, with the buffers that it borrows for `'buffers`.
pub(crate) trait Task<'buffers> {
    /// Returns `None` for a task that is done already.
    ///
    /// # Safety
    /// As for [`start`](super::start).
    unsafe fn start(
        &mut self,
        engine: &mut EngineGuard<'_>,
        call: CallSite,
        context: u64,
        mode: Mode,
    ) -> Result<Option<RequestId>>;

    /// Tries to do a blocking call's task without a request. After `None` it must be started, under the same hold.
    #[inline(always)]
    fn run_at_once(
        &mut self,
        _: &mut EngineGuard<'_>,
        _: CallSite,
        _context: u64,
    ) -> Result<Option<Outcome>> {
        Ok(None)
    }

    /// As [`Collective::share_operator`].
    #[inline(always)]
    fn share_operator(&mut self) -> Option<Arc<dyn Kernel + 'buffers>> {
        None
    }
}

impl<'buffers> Task<'buffers> for Send<'buffers> {
    #[inline(always)]
    unsafe fn start(
        &mut self,
        engine: &mut EngineGuard<'_>,
        call: CallSite,
        context: u64,
        mode: Mode,
    ) -> Result<Option<RequestId>> {
        if engine.send_at_once(context, self) {
            return Ok(None);
        }
        let Send { peer, tag, element, synchronous, .. } = *self;
        if mode == Mode::NonBlocking && engine.has_too_many_sends(context, peer) {
            let awaited = || Awaited::SendCapacity { call, peer, tag };
            engine.wait(None, awaited, |engine| !engine.has_too_many_sends(context, peer));
        }
        let payload = replace(&mut self.payload, Payload::empty());
        // SAFETY: only the lifetime changes, and the caller answers for that.
        let payload = unsafe { transmute::<Payload<'_>, Payload<'static>>(payload) };
        engine
            .start_send(
                call,
                context,
                Send { peer, tag, element, payload, synchronous },
                mode == Mode::Blocking,
            )
            .map(Some)
    }
}

impl<'buffers> Task<'buffers> for Receive<'buffers> {
    #[inline(always)]
    unsafe fn start(
        &mut self,
        engine: &mut EngineGuard<'_>,
        call: CallSite,
        context: u64,
        _: Mode,
    ) -> Result<Option<RequestId>> {
        // SAFETY: the caller's promise.
        let sink = unsafe { lend(&mut self.sink) };
        engine
            .start_receive(call, context, Receive { filter: self.filter, element: self.element, sink })
            .map(Some)
    }

    #[inline(always)]
    fn run_at_once(
        &mut self,
        engine: &mut EngineGuard<'_>,
        _: CallSite,
        context: u64,
    ) -> Result<Option<Outcome>> {
        let polls = engine.brief_polls();
        Ok(engine.receive_at_once(context, self, polls))
    }
}

impl<'buffers> Task<'buffers> for MatchedReceive<'buffers> {
    unsafe fn start(
        &mut self,
        engine: &mut EngineGuard<'_>,
        call: CallSite,
        context: u64,
        _: Mode,
    ) -> Result<Option<RequestId>> {
        // SAFETY: the caller's promise.
        let sink = unsafe { lend(&mut self.sink) };
        engine
            .start_matched_receive(
                call,
                context,
                MatchedReceive { message: self.message, element: self.element, sink },
            )
            .map(Some)
    }
}

/// # Safety
/// As for [`start`](super::start).
#[inline(always)]
unsafe fn lend(sink: &mut Sink<'_>) -> Sink<'static> {
    // SAFETY: only the lifetime changes, and the caller answers for that.
    unsafe { transmute::<Sink<'_>, Sink<'static>>(replace(sink, Sink::Buffer(SpanMut::default()))) }
}

impl<'buffers> Task<'buffers> for Collective<'buffers> {
    #[inline(always)]
    unsafe fn start(
        &mut self,
        engine: &mut EngineGuard<'_>,
        call: CallSite,
        context: u64,
        mode: Mode,
    ) -> Result<Option<RequestId>> {
        if mode == Mode::NonBlocking && engine.has_too_many_collectives(context) {
            engine.wait(
                None,
                || Awaited::CollectiveCapacity(call),
                |engine| !engine.has_too_many_collectives(context),
            );
        }
        // SAFETY: only the lifetime changes, and the caller answers for that.
        let collective = unsafe { transmute::<&mut Collective<'_>, &mut Collective<'static>>(self) };
        engine.start_collective(call, context, collective).map(Some)
    }

    #[inline(always)]
    fn run_at_once(
        &mut self,
        engine: &mut EngineGuard<'_>,
        call: CallSite,
        context: u64,
    ) -> Result<Option<Outcome>> {
        let polls = engine.brief_polls();
        Ok(engine.run_collective_at_once(call, context, self, polls)?.then(Outcome::default))
    }

    #[inline(always)]
    fn share_operator(&mut self) -> Option<Arc<dyn Kernel + 'buffers>> {
        Collective::share_operator(self)
    }
}
