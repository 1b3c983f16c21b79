//! The table of requests: tasks that have been started, and whose results have not been collected.

use std::sync::Arc;
use std::task::Waker;

use tierlink_trace_format::Recorder;

use super::pool::Pool;
use super::task::{Filter, Outcome};
use crate::element::ElementType;
use crate::error::{CallSite, Error, ErrorKind, Result};
use crate::memory::Owned;
use crate::op::Kernel;

/// Names a request, and never a later one that takes its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RequestId {
    index: usize,
    serial: u64,
}

/// Whom a message is sent or received for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Owner {
    /// The program's own send or receive, by the place of its request.
    Request(u32),
    Step(StepId),
}

impl Owner {
    #[inline(always)]
    pub fn of_request(request: usize) -> Self {
        Self::Request(request as u32)
    }

    #[inline(always)]
    pub fn request(self) -> usize {
        match self {
            Self::Request(request) => request as usize,
            Self::Step(step) => step.request(),
        }
    }
}

/// One step of a collective's plan, for the segment in one lane.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StepId {
    pub request: u32,
    pub lane: u32,
    pub index: u32,
}

impl StepId {
    #[inline(always)]
    pub fn request(self) -> usize {
        self.request as usize
    }
}

/// An error, and how far it reaches.
pub(crate) enum Failure {
    /// The request at this place fails.
    Request(usize, Error),
    /// Every request fails, now and later.
    Engine(Error),
}

impl Failure {
    pub fn request(&self) -> Option<usize> {
        match self {
            Self::Request(request, _) => Some(*request),
            Self::Engine(_) => None,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Purpose {
    Send {
        peer: usize,
        tag: u32,
    },
    Receive {
        filter: Filter,
        element: ElementType,
        role: ReceiveRole,
    },
    Collective {
        run: usize,
    },
    Agreement {
        round: u32,
    },
    /// A lock or a flush, at one world rank or at all of a window.
    Window {
        target: Option<usize>,
    },
}

/// What the program has said of a receive.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ReceiveRole {
    /// Its message may never come, so waiting for it is no deadlock.
    pub is_listener: bool,
    /// If the program drops it, it stays posted and throws its message away.
    pub discards_if_late: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Unused,
    Pending,
    /// Pending, and nobody will collect the result.
    Detached,
    Finished,
}

pub(crate) struct RequestRecord {
    serial: u64,
    state: State,
    pub call: CallSite,
    pub context: u64,
    pub purpose: Purpose,
    /// Until the request has finished, this holds only the buffers of a task that owns them.
    outcome: Outcome,
    error: Option<Error>,
    waker: Option<Waker>,
}

impl RequestRecord {
    /// The sender of the message that a finished receive holds.
    pub fn received_from(&self) -> Option<usize> {
        self.error.is_none().then_some(self.outcome.source)
    }

    pub fn role(&self) -> ReceiveRole {
        match self.purpose {
            Purpose::Receive { role, .. } => role,
            _ => ReceiveRole::default(),
        }
    }

    pub fn is_detached(&self) -> bool {
        self.state == State::Detached
    }

    #[inline(always)]
    fn is_pending(&self) -> bool {
        matches!(self.state, State::Pending | State::Detached)
    }
}

/// Code of the program's that is due, and must wait until the engine's lock is released.
pub(crate) enum Callback {
    Wake(Waker),
    DropOperator(Arc<dyn Kernel>),
}

impl Callback {
    pub fn run(self) {
        match self {
            Self::Wake(waker) => waker.wake(),
            Self::DropOperator(operator) => drop(operator),
        }
    }

    pub fn description(&self) -> &'static str {
        match self {
            Self::Wake(_) => "a future's waker",
            Self::DropOperator(_) => "an operator's destructor",
        }
    }
}

#[derive(Default)]
pub(crate) struct Requests {
    pool: Pool<RequestRecord>,
    started: u64,
    unfinished: usize,
    /// Counts the events that can end a wait, or change what a sleeper must watch.
    changes: u64,
    /// Whether a request has finished since this was last cleared.
    pub(super) has_finished_any: bool,
    awaited: usize,
    /// How many have ever failed.
    pub failures: u64,
    /// The first mistake in a request that the program dropped.
    pub unreported: Option<Error>,
    pub callbacks: Vec<Callback>,
    pub recorder: Option<Recorder>,
}

impl Requests {
    #[inline(always)]
    pub(super) fn open(&mut self, call: CallSite, context: u64, purpose: Purpose) -> RequestId {
        self.started += 1;
        self.unfinished += 1;
        let (serial, state) = (self.started, State::Pending);
        let new = || RequestRecord {
            serial,
            state,
            call,
            context,
            purpose,
            outcome: Outcome::default(),
            error: None,
            waker: None,
        };
        let index = self.pool.acquire(new);
        let request = &mut self.pool[index];
        (request.serial, request.state, request.call, request.context) = (serial, state, call, context);
        request.purpose = purpose;
        if let Some(recorder) = &mut self.recorder {
            recorder.started(index as u32);
        }
        RequestId { index, serial }
    }

    /// Gives a request the buffers that its task uses, to hold until it has finished and return in its outcome.
    pub fn keep(&mut self, id: RequestId, buffers: Owned) {
        self.pool[id.index].outcome.owned = Some(buffers);
    }

    #[inline(always)]
    pub fn changes(&self) -> u64 {
        self.changes
    }

    #[inline(always)]
    pub fn note_change(&mut self) {
        self.changes += 1;
    }

    /// The role of a receive that has not been collected.
    pub fn role_of(&mut self, id: RequestId) -> Option<&mut ReceiveRole> {
        self.get(id)?;
        match &mut self.pool[id.index].purpose {
            Purpose::Receive { role, .. } => Some(role),
            _ => None,
        }
    }

    /// Nobody will collect the result of this pending request.
    pub(super) fn detach(&mut self, index: usize) {
        self.pool[index].state = State::Detached;
    }

    #[inline(always)]
    pub(super) fn at(&self, index: usize) -> &RequestRecord {
        &self.pool[index]
    }

    /// The request, unless it has been collected.
    #[inline(always)]
    pub(super) fn get(&self, id: RequestId) -> Option<&RequestRecord> {
        Some(&self.pool[id.index])
            .filter(|request| request.serial == id.serial && request.state != State::Unused)
    }

    /// The request's place, unless it has finished.
    #[inline(always)]
    pub(super) fn pending(&self, id: RequestId) -> Option<usize> {
        self.get(id)?.is_pending().then_some(id.index)
    }

    #[inline(always)]
    pub fn is_finished(&self, id: RequestId) -> bool {
        self.pending(id).is_none()
    }

    pub(super) fn all_pending(&self) -> impl Iterator<Item = (usize, &RequestRecord)> {
        self.pool.records().iter().enumerate().filter(|(_, request)| request.is_pending())
    }

    pub(super) fn all_awaited(&self) -> impl Iterator<Item = usize> {
        self.all_pending().filter(|(_, request)| request.waker.is_some()).map(|(index, _)| index)
    }

    #[inline(always)]
    pub fn any_unfinished(&self) -> bool {
        self.unfinished > 0
    }

    /// It searches from the last, since requests mostly finish in the order of their places.
    pub(super) fn any_pending_but_discards(&self) -> bool {
        self.pool
            .records()
            .iter()
            .rev()
            .any(|request| request.is_pending() && !request.role().discards_if_late)
    }

    #[inline(always)]
    pub fn any_awaited(&self) -> bool {
        self.awaited > 0
    }

    /// Forgets the request if it is a send that has succeeded, and returns whether it still exists.
    pub fn prune(&mut self, id: RequestId) -> bool {
        let is_sound_send = |request: &RequestRecord| {
            matches!(request.purpose, Purpose::Send { .. }) && request.error.is_none()
        };
        if self.get(id).is_some_and(is_sound_send) {
            self.collect(id);
        }
        self.get(id).is_some()
    }

    pub fn error_of(&self, id: RequestId) -> Option<&Error> {
        self.get(id)?.error.as_ref()
    }

    /// Takes a finished request's result. `None` if it is unfinished, or was collected before.
    #[inline(always)]
    pub fn collect(&mut self, id: RequestId) -> Option<Result<Outcome>> {
        (self.get(id)?.state == State::Finished).then(|| {
            self.trace_collection(id);
            self.release(id.index)
        })
    }

    #[inline(always)]
    fn trace_collection(&mut self, id: RequestId) {
        if let Some(recorder) = &mut self.recorder {
            recorder.collected(id.index as u32);
        }
    }

    /// As `collect`, for a result that nobody wants.
    #[inline(always)]
    pub fn forget(&mut self, id: RequestId) {
        if self.get(id).is_some_and(|request| request.state == State::Finished) {
            self.trace_collection(id);
            self.pool.release(id.index);
            let request = &mut self.pool[id.index];
            (request.state, request.outcome.owned, request.error) = (State::Unused, None, None);
        }
    }

    #[inline(always)]
    fn release(&mut self, index: usize) -> Result<Outcome> {
        self.pool.release(index);
        let request = &mut self.pool[index];
        request.state = State::Unused;
        let outcome = Outcome { owned: request.outcome.owned.take(), ..request.outcome };
        request.error.take().map_or(Ok(outcome), Err)
    }

    /// Returns the waker that is not needed, for the caller to drop outside the lock: the one before, or `waker`
    /// if the request has finished already.
    #[must_use]
    pub fn wake_when_finished(&mut self, id: RequestId, waker: Waker) -> Option<Waker> {
        let Some(index) = self.pending(id) else { return Some(waker) };
        let replaced = self.pool[index].waker.replace(waker);
        self.awaited += usize::from(replaced.is_none());
        replaced
    }

    /// Ends a request that has nothing left in any queue.
    #[inline(always)]
    pub(super) fn finish(&mut self, index: usize, result: Result<Outcome>) {
        self.unfinished -= 1;
        self.changes += 1;
        self.has_finished_any = true;
        let request = &mut self.pool[index];
        match result {
            Ok(Outcome { source, tag, bytes, owned }) => {
                (request.outcome.source, request.outcome.tag, request.outcome.bytes) = (source, tag, bytes);
                if owned.is_some() {
                    request.outcome.owned = owned;
                }
            }
            Err(error) => {
                self.failures += 1;
                request.error = Some(error.at(request.call));
            }
        }
        if request.waker.is_some() {
            self.awaited -= 1;
            self.callbacks.extend(request.waker.take().map(Callback::Wake));
        }
        if std::mem::replace(&mut request.state, State::Finished) == State::Detached
            && let Err(error) = self.release(index)
        {
            self.note_unreported(error);
        }
    }

    /// Keeps for the end of the job an error that the program will not see, unless it hears of the cause anyway.
    #[cold]
    pub fn note_unreported(&mut self, error: Error) {
        use ErrorKind::{Cancelled, JobEnded, RankLost, Revoked};
        if !matches!(error.kind(), Cancelled | JobEnded | RankLost | Revoked) {
            self.unreported.get_or_insert(error);
        }
    }
}

impl RequestId {
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.index
    }
}
