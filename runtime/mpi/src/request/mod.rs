//! Requests: operations that the program has started, or may start again and again.

mod completion;
mod generalized;
mod partitions;
mod tasks;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tierlink::ErrorKind;
use tierlink::untyped::{self, Outcome};

pub(crate) use self::completion::{test_all, test_some, wait_all, wait_some};
pub(crate) use self::generalized::{Callbacks, Generalized};
use self::partitions::Partitions;
pub(crate) use self::tasks::Tasks;
use crate::comm::Comm;
use crate::error::{Class, Error, Result};
use crate::process;
use crate::status::Status;

/// Whether no operation of several stages is under way. If one is, [`wait`] and [`block_on`] drive it.
#[inline(always)]
pub(crate) fn is_idle() -> bool {
    process::tasks().is_ok_and(Tasks::is_idle)
}

/// Waits for an engine request, and takes its result.
#[inline(always)]
pub(crate) fn wait(request: untyped::Request) -> Result<Outcome> {
    process::tasks()?.wait(request)
}

/// As [`wait`], inside a future.
pub(crate) async fn finished(request: untyped::Request) -> Result<Outcome> {
    process::tasks()?.finished(request).await
}

/// Waits for a request of tierlink's safe API inside a future.
pub(crate) async fn completed<O>(request: tierlink::Request<'static, O>) -> Result<O> {
    process::tasks()?.completed(request).await
}

/// The blocking form of an operation that is written as a future.
pub(crate) fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    process::tasks()?.block_on(future)
}

type Start = dyn Fn() -> Result<Request> + Send + Sync;

pub(crate) struct Request {
    /// Never held while waiting, since another thread may cancel the request.
    state: Mutex<State>,
    /// Whose error handler it has, and whose ranks a receive's status names.
    comm: Option<Arc<Comm>>,
    persistent: Option<Box<Persistent>>,
    /// Whether it is [`sent`](Self::sent).
    pub is_constant: bool,
}

struct Persistent {
    start: Box<Start>,
    partitions: Option<Partitions>,
}

#[derive(Clone)]
enum State {
    Inactive,
    /// One engine request, which receives no message of the program's.
    Engine(untyped::Request),
    Receive(untyped::Request),
    Task(Arc<OnceLock<Result<Status>>>),
    Generalized(Arc<Generalized>),
    /// A partitioned send that has been started, and of which some partition is not ready.
    Unready,
    Finished(Result<Status>),
}

impl Request {
    #[inline(always)]
    fn new(state: State) -> Self {
        Self { state: Mutex::new(state), comm: None, persistent: None, is_constant: false }
    }

    /// An operation that was over as soon as it started.
    #[inline(always)]
    pub fn done(status: Status) -> Self {
        Self::new(State::Finished(Ok(status)))
    }

    /// A send that was over as soon as it started. It never changes, so one object serves for all of them. As with MPICH,
    /// a program that does not wait for its small sends then leaks nothing.
    #[inline(always)]
    pub fn sent() -> Self {
        Self { is_constant: true, ..Self::done(Status::empty()) }
    }

    /// An operation that is one engine request, or none, and has an empty status.
    #[inline(always)]
    pub fn of_engine(request: impl Into<Option<untyped::Request>>) -> Self {
        request.into().map_or(Self::done(Status::empty()), |request| Self::new(State::Engine(request)))
    }

    #[inline(always)]
    pub fn receiving(comm: &Arc<Comm>, request: untyped::Request) -> Self {
        Self::new(State::Receive(request)).on(comm)
    }

    /// An operation of several stages. It runs at once until it must wait, and later from every call that waits or tests.
    pub fn spawn(future: impl Future<Output = Result<Status>> + Send + 'static) -> Self {
        let result = Arc::new(OnceLock::new());
        let shared = result.clone();
        let task = async move { drop(shared.set(future.await)) };
        match process::tasks().and_then(|tasks| tasks.spawn(task)) {
            Ok(()) => Self::new(State::Task(result)),
            Err(error) => Self::new(State::Finished(Err(error))),
        }
    }

    pub fn generalized(callbacks: impl Callbacks + 'static) -> Self {
        Self::new(State::Generalized(Arc::new(Generalized::new(callbacks))))
    }

    /// An inactive request, which calls `start` each time that the program starts it.
    pub fn persistent(start: impl Fn() -> Result<Self> + Send + Sync + 'static) -> Self {
        let persistent = Persistent { start: Box::new(start), partitions: None };
        Self { persistent: Some(Box::new(persistent)), ..Self::new(State::Inactive) }
    }

    /// Gives it the communicator whose error handler hears of its failure.
    #[inline(always)]
    pub fn on(mut self, comm: &Arc<Comm>) -> Self {
        self.comm.get_or_insert_with(|| comm.clone());
        self
    }

    pub fn comm(&self) -> Option<&Arc<Comm>> {
        self.comm.as_ref()
    }

    #[inline(always)]
    pub fn is_persistent(&self) -> bool {
        self.persistent.is_some()
    }

    pub fn is_active(&self) -> bool {
        !matches!(*self.state.lock(), State::Inactive)
    }

    pub fn as_generalized(&self) -> Option<Arc<Generalized>> {
        match &*self.state.lock() {
            State::Generalized(generalized) => Some(generalized.clone()),
            _ => None,
        }
    }

    /// Starts a persistent request.
    pub fn start(&self) -> Result<()> {
        let Some(persistent) = &self.persistent else {
            return Err(Error::new(Class::Request, "only a persistent request can be started"));
        };
        if self.is_active() {
            return Err(Error::new(Class::Request, "the request is active already"));
        }
        let state = match &persistent.partitions {
            Some(partitions) if partitions.must_wait() => State::Unready,
            _ => (persistent.start)()?.state.into_inner(),
        };
        *self.state.lock() = state;
        Ok(())
    }

    /// Asks that a send or a receive end without a message. Its status tells whether it did.
    pub fn cancel(&self) -> Result<()> {
        let state = self.state.lock().clone();
        match state {
            State::Engine(request) | State::Receive(request) => {
                process::tasks()?.enter()?.cancel(request);
                Ok(())
            }
            State::Generalized(generalized) => generalized.callbacks.cancel(generalized.is_complete()),
            State::Inactive => Err(Error::new(Class::Request, "the request is not active")),
            State::Task(_) | State::Unready | State::Finished(_) => Ok(()),
        }
    }

    /// Gives up the result. The operation goes on.
    pub fn free(&self) -> Result<()> {
        if let State::Engine(request) | State::Receive(request) = self.take_state() {
            process::tasks()?.lock()?.detach(request);
        }
        Ok(())
    }

    /// The result of a request that has finished or is inactive, which stays as it is.
    pub fn result(&self) -> Result<Status> {
        let state = self.state.lock().clone();
        state.result()
    }

    /// Takes the result of a request that has finished, and leaves it inactive.
    #[inline(always)]
    pub fn take_result(&self) -> Result<Status> {
        match self.take_state() {
            State::Finished(result) => result,
            State::Generalized(generalized) => {
                let status = generalized.callbacks.query();
                generalized.callbacks.free().and(status)
            }
            state => state.result(),
        }
    }

    #[inline(always)]
    fn take_state(&self) -> State {
        match self.is_constant {
            true => State::Finished(Ok(Status::empty())),
            false => std::mem::replace(&mut *self.state.lock(), State::Inactive),
        }
    }

    /// The result of this request's engine request.
    #[inline(always)]
    fn status_of(&self, state: &State, outcome: tierlink::Result<Outcome>) -> Result<Status> {
        match (outcome, state, &self.comm) {
            (Ok(outcome), State::Receive(_), Some(comm)) => Ok(comm.status_of(&outcome)),
            (Ok(_), ..) => Ok(Status::empty()),
            (Err(error), ..) if error.kind() == ErrorKind::Cancelled => {
                Ok(Status { is_cancelled: true, ..Status::empty() })
            }
            (Err(error), ..) => Err(error.into()),
        }
    }
}

impl State {
    fn result(self) -> Result<Status> {
        match self {
            Self::Finished(result) => result,
            Self::Task(result) => result.get().cloned().unwrap_or(Ok(Status::empty())),
            Self::Generalized(generalized) => generalized.callbacks.query(),
            Self::Inactive | Self::Engine(_) | Self::Receive(_) | Self::Unready => Ok(Status::empty()),
        }
    }
}
