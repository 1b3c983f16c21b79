//! Operations of several stages, written as futures, and the waiting that drives them.
//!
//! A *task* is such a future that the program has started and not waited for. Its later stages must start even while the
//! program waits for something else, so every wait here also polls the tasks whose engine requests have finished. They
//! run on the program's threads, outside the engine's lock, and so may call the program's operators.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tierlink::untyped::{self, EngineLock, Interruption, Outcome, Waited};

use crate::call::{self, Call};
use crate::error::Result;

thread_local! {
    /// What the future that this thread is polling waits for. It has no destructor, since the program's exit handlers
    /// run after those and may call MPI. Outside a poll it is empty.
    static AWAITED: ManuallyDrop<RefCell<Vec<untyped::Request>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

struct Task {
    future: Pin<Box<dyn Future<Output = ()> + Send>>,
    /// The call that started it, which is blamed for its later stages too.
    call: Call,
    awaited: Vec<untyped::Request>,
}

/// One rank's tasks.
pub(crate) struct Tasks {
    world: tierlink::Comm,
    /// Those that no thread is polling.
    suspended: Mutex<Vec<Task>>,
    unfinished: AtomicUsize,
    /// Counts the events outside the engine that can end another thread's wait.
    epoch: AtomicU64,
}

impl Tasks {
    pub fn new(world: tierlink::Comm) -> Self {
        Self { world, suspended: Mutex::default(), unfinished: 0.into(), epoch: 0.into() }
    }

    /// Whether there is no task. A call may block in the engine only for as long as that holds, which another thread can end.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.unfinished.load(SeqCst) == 0
    }

    /// The engine, for a part of the present call that a trace shows.
    #[inline(always)]
    pub fn enter(&self) -> Result<EngineLock<'_>> {
        Ok(untyped::enter(&self.world, call::current())?)
    }

    #[inline(always)]
    pub fn lock(&self) -> Result<EngineLock<'_>> {
        Ok(untyped::lock(&self.world)?)
    }

    /// Runs a future until it must wait, and keeps it for later.
    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) -> Result<()> {
        self.unfinished.fetch_add(1, SeqCst);
        self.resume(Task { future: Box::pin(future), call: call::current(), awaited: Vec::new() });
        self.wake()
    }

    /// Makes waiting threads look again, after a change that the engine knows nothing of.
    pub fn wake(&self) -> Result<()> {
        self.epoch.fetch_add(1, SeqCst);
        self.lock()?.wake();
        Ok(())
    }

    /// Does what can be done without waiting.
    pub fn progress(&self) -> Result<()> {
        self.enter()?.progress();
        self.run_ready()
    }

    /// Polls each task whose wait is over.
    pub fn run_ready(&self) -> Result<()> {
        if self.is_idle() {
            return Ok(());
        }
        let ready: Vec<Task> = {
            let (mut suspended, mut engine) = (self.suspended.lock(), self.lock()?);
            let is_ready = |task: &mut Task| task.awaited.iter().any(|&request| engine.is_ready(request));
            suspended.extract_if(.., is_ready).collect()
        };
        if ready.is_empty() {
            return Ok(());
        }
        ready.into_iter().for_each(|task| self.resume(task));
        self.wake()
    }

    fn resume(&self, mut task: Task) {
        let present_call = call::replace(task.call);
        let polled = poll(task.future.as_mut(), &mut task.awaited);
        call::replace(present_call);
        match polled {
            Poll::Ready(()) => drop(self.unfinished.fetch_sub(1, SeqCst)),
            Poll::Pending => self.suspended.lock().push(task),
        }
    }

    /// Adds the engine requests that tasks wait for to a list.
    fn list_awaited(&self, list: &mut Vec<untyped::Request>) {
        list.extend(self.suspended.lock().iter().flat_map(|task| &task.awaited));
    }

    /// Drives the rank until `check` gives a value. Each time that it does not, it lists the engine requests whose end may
    /// change its answer. It is also asked again after a [`wake`](Self::wake).
    pub fn wait_for<T>(
        &self,
        mut check: impl FnMut(&mut Vec<untyped::Request>) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut awaited = Vec::new();
        loop {
            self.run_ready()?;
            let epoch = self.epoch.load(SeqCst);
            awaited.clear();
            if let Some(value) = check(&mut awaited)? {
                return Ok(value);
            }
            self.list_awaited(&mut awaited);
            self.enter()?.wait_for_any(&awaited, || self.epoch.load(SeqCst) != epoch)?;
        }
    }

    /// Drives the rank until `probe`, which waits in the engine itself, finds something.
    pub fn wait_in_probe<T>(&self, probe: impl Fn(Interruption<'_>) -> Result<Option<T>>) -> Result<T> {
        loop {
            self.run_ready()?;
            let (epoch, mut requests) = (self.epoch.load(SeqCst), Vec::new());
            self.list_awaited(&mut requests);
            let is_due = &|| self.epoch.load(SeqCst) != epoch;
            if let Some(found) = probe(Interruption { requests: &requests, is_due })? {
                return Ok(found);
            }
        }
    }

    /// Waits until every task has finished.
    pub fn finish(&self) -> Result<()> {
        self.wait_for(|_| Ok(self.is_idle().then_some(())))
    }

    /// Runs a future to its end.
    pub fn block_on<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let mut future = pin!(future);
        self.wait_for(|awaited| match poll(future.as_mut(), awaited) {
            Poll::Ready(result) => result.map(Some),
            Poll::Pending => Ok(None),
        })
    }

    /// Waits for an engine request, and takes its result.
    #[inline(always)]
    pub fn wait(&self, request: untyped::Request) -> Result<Outcome> {
        let waited = self.enter()?.wait(request, || !self.is_idle())?;
        self.result_of(waited)
    }

    /// The result of a blocking call of the engine, which is to be interrupted once the rank is not [idle](Self::is_idle).
    #[inline(always)]
    pub fn result_of(&self, waited: Waited) -> Result<Outcome> {
        match waited {
            Waited::Finished(outcome) => Ok(outcome),
            Waited::Interrupted(request) => self.wait_beside_tasks(request),
        }
    }

    #[inline(never)]
    fn wait_beside_tasks(&self, request: untyped::Request) -> Result<Outcome> {
        self.block_on(self.finished(request))
    }

    /// As [`wait`](Self::wait), inside a future.
    pub async fn finished(&self, request: untyped::Request) -> Result<Outcome> {
        self.until_finished(request).await?;
        Ok(self.lock()?.take(request).expect("the caller has applied every due reduction")?)
    }

    /// Waits for a request of tierlink's safe API inside a future, which its own `.await` cannot do here.
    pub async fn completed<O>(&self, request: tierlink::Request<'static, O>) -> Result<O> {
        for part in untyped::requests_behind(&request) {
            self.until_finished(part).await?;
        }
        Ok(untyped::finish(request)?)
    }

    /// Waits inside a future, and leaves the result in the engine.
    pub fn until_finished(&self, request: untyped::Request) -> impl Future<Output = Result<()>> {
        std::future::poll_fn(move |_| {
            if self.lock()?.is_ready(request) {
                return Poll::Ready(Ok(()));
            }
            AWAITED.with(|awaited| awaited.borrow_mut().push(request));
            Poll::Pending
        })
    }
}

/// Polls a future once, and leaves in `awaited` the engine requests that it waits for.
fn poll<F: Future + ?Sized>(future: Pin<&mut F>, awaited: &mut Vec<untyped::Request>) -> Poll<F::Output> {
    awaited.clear();
    // An operator may call MPI, and so one poll may happen inside another.
    let of_outer_poll = AWAITED.with(|list| list.replace(std::mem::take(awaited)));
    let polled = future.poll(&mut Context::from_waker(Waker::noop()));
    *awaited = AWAITED.with(|list| list.replace(of_outer_poll));
    polled
}
