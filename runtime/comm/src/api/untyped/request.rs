//! Waiting for requests, testing them and ending them.

use tierlink_trace_format::Recorder;

use super::Call;
use crate::api::Comm;
use crate::driver::EngineGuard;
use crate::engine::task::{Cancellation, Outcome};
use crate::engine::{Awaited, DueReduction, Engine, RequestId};
use crate::error::{CallSite, Result};
use crate::raw::{self, Mode, Task};

/// Names a task that the engine has started. Its result must be taken once, unless it is
/// [detached](EngineLock::detach).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Request(pub(super) RequestId);

/// Starts a task. Returns `None` for one that is done already.
#[inline(always)]
pub(super) fn start(comm: &Comm, call: Call, mut task: impl Task<'static>) -> Result<Option<Request>> {
    let call = CallSite::from(call);
    let mut engine = comm.driver().enter(call)?;
    let id = raw::spawn(&mut engine, call, comm.state.context, &mut task, Mode::Unbounded);
    Ok(id.map_err(|error| error.at(call))?.map(Request))
}

/// How a blocking call has ended. Each takes `is_interrupted`, and a thread that makes that true must then call
/// [`wake`](EngineLock::wake).
#[must_use]
pub enum Waited {
    /// With its result.
    Finished(Outcome),
    /// Before that, so the caller must wait for this.
    Interrupted(Request),
}

/// What ends a probe's wait before a message has come.
#[derive(Clone, Copy)]
pub struct Interruption<'a> {
    /// It ends when one of these is [ready](EngineLock::is_ready).
    pub requests: &'a [Request],
    /// As `is_interrupted` is for [other calls](Waited).
    pub is_due: &'a dyn Fn() -> bool,
}

/// Starts a task and waits for it, under one hold of the engine.
#[inline(always)]
pub(super) fn run(
    comm: &Comm,
    call: Call,
    mut task: impl Task<'static>,
    is_interrupted: impl Fn() -> bool,
) -> Result<Waited> {
    let mut engine = enter(comm, call)?;
    let (call, context) = (CallSite::from(call), comm.state.context);
    if let Some(outcome) = task.run_at_once(&mut engine.0, call, context).map_err(|error| error.at(call))? {
        return Ok(Waited::Finished(outcome));
    }
    match raw::spawn(&mut engine.0, call, context, &mut task, Mode::Blocking)
        .map_err(|error| error.at(call))?
    {
        Some(id) => engine.wait(Request(id), is_interrupted),
        None => Ok(Waited::Finished(Outcome::default())),
    }
}

/// A thread's hold on its rank's engine. No other call may be made while the thread has one.
pub struct EngineLock<'c>(EngineGuard<'c>);

/// Takes the engine of the rank that `comm` belongs to, for a call that a trace shows.
///
/// # Errors
/// In a process that was forked from the rank.
#[inline(always)]
pub fn enter(comm: &Comm, call: Call) -> Result<EngineLock<'_>> {
    comm.driver().enter(call.into()).map(EngineLock)
}

/// As [`enter`], but a trace shows nothing.
///
/// # Errors
/// As [`enter`].
#[inline(always)]
pub fn lock(comm: &Comm) -> Result<EngineLock<'_>> {
    comm.driver().lock().map(EngineLock)
}

/// Until this is dropped, a trace shows all that its thread does as one call.
#[must_use]
pub struct WholeCall<'c>(Option<&'c Comm>);

/// Begins a call that starts or waits for several requests. It costs nothing without a trace.
#[inline(always)]
pub fn whole_call(comm: &Comm, call: Call) -> WholeCall<'_> {
    let is_traced = comm.session().settings().trace_dir.is_some();
    if is_traced {
        let call = CallSite::from(call);
        record(comm, |recorder| recorder.enter_whole(call.name, call.key(), || call.line()));
    }
    WholeCall(is_traced.then_some(comm))
}

impl Drop for WholeCall<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(comm) = self.0 {
            record(comm, Recorder::leave);
        }
    }
}

#[cold]
fn record(comm: &Comm, event: impl FnOnce(&mut Recorder)) {
    if let Ok(mut engine) = comm.driver().lock()
        && let Some(recorder) = engine.recorder()
    {
        event(recorder);
    }
}

impl EngineLock<'_> {
    /// Handles what has arrived, and sends what can be sent. If there is nothing, and other threads need the core, it
    /// lets them run, since a program that tests in a loop would else hold up the rank that it waits for.
    pub fn progress(&mut self) {
        self.0.poll();
    }

    /// Whether the request has finished. One whose result has been taken has.
    #[inline(always)]
    pub fn is_finished(&mut self, request: Request) -> bool {
        self.0.requests().is_finished(request.0)
    }

    /// Whether the request has finished, or has [due reductions](Self::take_due_reductions).
    #[inline(always)]
    pub fn is_ready(&mut self, request: Request) -> bool {
        is_ready(&mut self.0, request)
    }

    /// What a collective with the [caller's operator](super::Operator::Caller) waits for. The caller applies that
    /// without this lock, and gives each result to [`finish_reduction`](Self::finish_reduction).
    pub fn take_due_reductions(&mut self, request: Request) -> Vec<DueReduction> {
        self.0.take_due_reductions(request.0)
    }

    /// Lets the request that a reduction was taken from go on.
    pub fn finish_reduction(&mut self, request: Request, reduction: &DueReduction) {
        self.0.finish_reduction(request.0, reduction);
    }

    /// Ends and forgets a request at once, whatever its state, so that its memory can be released.
    pub fn abandon(&mut self, request: Request) {
        self.0.abandon(&[request.0]);
    }

    /// Takes the request's result, if it has finished.
    #[inline(always)]
    pub fn take(&mut self, request: Request) -> Option<Result<Outcome>> {
        self.is_finished(request).then(|| raw::collect(&mut self.0, request.0))
    }

    /// Waits for the request, and takes its result.
    ///
    /// # Errors
    /// Those of the request.
    #[inline(always)]
    pub fn wait(&mut self, request: Request, is_interrupted: impl Fn() -> bool) -> Result<Waited> {
        let is_over = |engine: &mut Engine| engine.requests().is_finished(request.0) || is_interrupted();
        self.0.wait(None, || Awaited::Requests(vec![request.0]), is_over);
        self.take(request).map_or(Ok(Waited::Interrupted(request)), |result| result.map(Waited::Finished))
    }

    /// Waits until one of the requests is [ready](Self::is_ready), the job has ended, or `is_interrupted`. A thread that makes the
    /// last true must then call [`wake`](Self::wake).
    ///
    /// # Errors
    /// If the job has ended, and no request tells of it.
    pub fn wait_for_any(&mut self, requests: &[Request], is_interrupted: impl Fn() -> bool) -> Result<()> {
        let awaited = || Awaited::Requests(requests.iter().map(|request| request.0).collect());
        let is_done = |engine: &mut Engine| any_ready(engine, requests) || is_interrupted();
        self.0.wait(None, awaited, |engine| is_done(engine) || engine.check_running().is_err());
        if is_done(&mut self.0) { Ok(()) } else { self.0.check_running() }
    }

    /// Makes the threads in [`wait_for_any`](Self::wait_for_any) look again.
    pub fn wake(&mut self) {
        self.0.wake_waiting_threads();
    }

    /// Tries to end a send or a receive as if it had never been started. Its result must still be taken.
    pub fn cancel(&mut self, request: Request) -> Cancellation {
        self.0.cancel(request.0)
    }

    /// Gives up the result of a request, which goes on. The end of the job does not wait for a receive's message.
    pub fn detach(&mut self, request: Request) {
        if let Some(role) = self.0.requests().role_of(request.0) {
            role.discards_if_late = true;
        }
        self.0.detach_exchange(&[request.0]);
    }
}

pub(super) fn any_ready(engine: &mut Engine, requests: &[Request]) -> bool {
    requests.iter().any(|&request| is_ready(engine, request))
}

#[inline(always)]
fn is_ready(engine: &mut Engine, request: Request) -> bool {
    engine.requests().is_finished(request.0) || engine.has_due_reductions(request.0)
}

/// What a request of the safe API waits for. Once all of them have finished, [`finish`] returns at once.
pub fn requests_behind<O>(request: &crate::Request<'_, O>) -> Vec<Request> {
    request.engine_ids().iter().copied().map(Request).collect()
}

/// As [`Request::wait`](crate::Request::wait), but a trace shows nothing.
///
/// # Errors
/// Those of the request.
pub fn finish<O>(request: crate::Request<'_, O>) -> Result<O> {
    request.take()
}
