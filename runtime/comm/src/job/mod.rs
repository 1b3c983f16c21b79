//! Joining a job and leaving it.

mod affinity;
mod closing;
mod cores;
mod crash;
mod runtime;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;

use tierlink_topology::{Placement, Topology};

use self::runtime::{Joining, Runtime, spawn_thread};
use crate::api::{Comm, Rank, untyped};
use crate::driver::ProgramThreads;
use crate::error::{CallSite, Error, ErrorKind, Result, panic_message};
use tierlink_control::{InProcess, JoinConfig, Session, Settings};

/// The status of a Rust program that panics.
const PANIC_STATUS: u8 = 101;

/// Runs `program` as this process's rank of the job around it, or as the only rank if there is none.
///
/// ```
/// use tierlink::Sum;
///
/// fn main() -> tierlink::Result<()> {
///     tierlink::run(|world| {
///         let mut ranks = [1];
///         world.allreduce(&mut ranks, Sum)?;
///         assert_eq!(ranks[0], world.size());
///         Ok(())
///     })
/// }
/// ```
///
/// # Errors
/// When the job cannot be joined. If `program` fails or panics, or [finishing](Job::finish) fails, the job fails. The
/// launcher then prints the cause with the rank's name, and a process that it started exits without a word of its
/// own. In any other process, `run` returns the error or passes the panic on.
#[doc(alias("MPI_Init", "MPI_Finalize"))]
#[track_caller]
pub fn run<R>(program: impl FnOnce(&Comm) -> Result<R>) -> Result<R> {
    Options::new().run(program)
}

/// How to take part in a job.
///
/// ```
/// let lost = tierlink::Options::new().survive_losses(true).run(|world| Ok(world.lost_ranks()));
/// assert!(lost.unwrap().is_empty());
/// ```
#[derive(Debug, Clone, Default)]
pub struct Options {
    survive_losses: bool,
    config: Option<JoinConfig>,
}

impl Options {
    /// The defaults, as [`run`] and [`Job::join`] use them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Goes on when ranks are lost, provided that every rank asks for this. Calls that need a lost rank then
    /// fail with [`ErrorKind::RankLost`], and [`Comm::shrink`] makes a communicator of the survivors.
    ///
    /// A rank whose program returns an error or panics is lost too. The others can finish, but the job then ends
    /// with that rank's status.
    #[must_use]
    pub fn survive_losses(mut self, survive: bool) -> Self {
        self.survive_losses = survive;
        self
    }

    /// Joins the job that `config` describes, whatever started this process.
    #[must_use]
    pub fn config(mut self, config: JoinConfig) -> Self {
        self.config = Some(config);
        self
    }

    /// As [`run`], with these options.
    ///
    /// # Errors
    /// As for [`run`].
    #[track_caller]
    pub fn run<R>(&self, program: impl FnOnce(&Comm) -> Result<R>) -> Result<R> {
        let job = self.join()?;
        job.run(CallSite::here("finish"), program, OnFailure::ExitIfLaunched)
    }

    /// As [`Job::join`], with these options.
    ///
    /// # Errors
    /// As for [`Job::join`].
    pub fn join(&self) -> Result<Job> {
        self.start_joining()?.finish()
    }

    /// As [`Job::join_async`], with these options.
    ///
    /// # Errors
    /// As for [`Job::join`].
    pub fn join_async(&self) -> impl Future<Output = Result<Job>> + Send + use<> {
        let started = self.start_joining();
        async move {
            let mut started = started?;
            started.joining.ready().await;
            started.finish()
        }
    }

    fn start_joining(&self) -> Result<StartedJoin> {
        let (survive, config, alone) = (self.survive_losses, self.config.clone(), alone()?);
        let (keep, kept) = mpsc::channel();
        let joining = Joining::start(ProgramThreads::All, move || async move {
            if let Some(config) = config {
                return Session::join_configured(config, survive).await;
            }
            if let Some(session) = Session::join_from_environment(survive).await? {
                return Ok(session);
            }
            let host = InProcess::new(alone, Settings::default());
            let _ = keep.send(host.clone());
            host.join(0, survive).await
        })?;
        Ok(StartedJoin { joining, host: kept, is_embedded: self.config.is_some() })
    }
}

struct StartedJoin {
    joining: Joining,
    /// Gets the coordinator, if there turns out to be no job around this process.
    host: mpsc::Receiver<InProcess>,
    /// The rank is a part of another program, whose signals are its own.
    is_embedded: bool,
}

impl StartedJoin {
    fn finish(self) -> Result<Job> {
        let runtime = self.joining.finish()?;
        let session = &runtime.rank.session;
        if !self.is_embedded && !session.in_process() {
            crash::report_crashes(session.rank());
        }
        Ok(Job::new(runtime, self.host.try_recv().ok()))
    }
}

/// The placement of a job whose only rank is this process.
fn alone() -> Result<Placement> {
    let node = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Ok(Placement::new(Topology::single_node(&node, 1), vec![0])?)
}

/// What becomes of a rank that has failed, once the coordinator knows the cause.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnFailure {
    Return,
    /// The launcher prints the cause, so `main` would only repeat it on every rank.
    ExitIfLaunched,
}

/// This process's part in a job, for programs that cannot be one closure under [`run`], such as async ones.
///
/// End it with [`finish`](Self::finish). A rank that drops it without that or [`leave`](Self::leave) has gone early, which fails the job; to
/// give a cause, use [`abort`](Self::abort). Joining and finishing wait for the other ranks, and block their thread
/// meanwhile; their `_async` forms let an executor's other tasks run.
///
/// When the job fails, every call returns an error. A process that the launcher started is ended 0.3 s later. One that
/// joined by itself goes on for as long as it likes.
///
/// ```
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() -> tierlink::Result<()> {
///     let job = tierlink::Job::join_async().await?;
///     let ranks = job.world().allreduce_async(vec![1], tierlink::Sum).await?;
///     assert_eq!(ranks, [job.world().size()]);
///     job.finish_async().await
/// }
/// ```
#[must_use = "a rank that drops its job has left early; end it with `finish`"]
pub struct Job {
    world: Comm,
    runtime: Runtime,
    /// The coordinator, where it runs in this process.
    _host: Option<InProcess>,
}

impl Job {
    /// Joins the job that this process was started in, or makes it a job of one rank.
    ///
    /// # Errors
    /// When the environment describes a job that cannot be reached, or describes it in part.
    pub fn join() -> Result<Self> {
        Options::new().join()
    }

    /// Starts [`join`](Self::join), as a future for any executor. Binding to cores applies to the thread that completes it.
    ///
    /// # Errors
    /// As for [`join`](Self::join).
    ///
    /// # Cancel safety
    /// A rank that drops the future has left early, if the job has heard of it by then.
    pub fn join_async() -> impl Future<Output = Result<Self>> + Send {
        Options::new().join_async()
    }

    /// Joins a job whose ranks are threads of this process.
    pub(crate) fn join_in_process(
        host: &InProcess,
        rank: usize,
        survive: bool,
        threads: ProgramThreads,
    ) -> Result<Self> {
        let joining = host.clone();
        let runtime =
            Joining::start(threads, move || async move { joining.join(rank, survive).await })?.finish()?;
        Ok(Self::new(runtime, Some(host.clone())))
    }

    fn new(runtime: Runtime, host: Option<InProcess>) -> Self {
        Self { world: Comm::world(runtime.rank.clone()), runtime, _host: host }
    }

    /// The communicator of all ranks.
    pub fn world(&self) -> &Comm {
        &self.world
    }

    /// Waits until every rank has finished and all that this one sent has arrived.
    ///
    /// # Errors
    /// If a message to this rank was never received, a request that it dropped had a mistake, its trace could not be
    /// written whole, or the job has failed.
    #[track_caller]
    pub fn finish(self) -> Result<()> {
        self.run(CallSite::here("finish"), |_| Ok(()), OnFailure::Return)
    }

    /// Starts [`finish`](Self::finish) on a thread of its own, as a future for any executor. The program's other tasks
    /// may go on, but must make no more calls.
    ///
    /// # Errors
    /// As for [`finish`](Self::finish), and if the thread cannot be started.
    ///
    /// # Cancel safety
    /// Finishing goes on if the future is dropped, for as long as the process lives.
    #[track_caller]
    pub fn finish_async(self) -> impl Future<Output = Result<()>> + Send {
        let call = CallSite::here("finish");
        on_own_thread(call, move || self.run(call, |_| Ok(()), OnFailure::Return))
    }

    /// Leaves the job while the other ranks go on, once all that this rank has sent has arrived. That is no failure, in any job.
    ///
    /// To the others the rank is then lost: they can still receive what it sent, and every other call that needs it fails at
    /// once with [`RankLost`](ErrorKind::RankLost). Messages that it has not received are dropped. Where there is no launcher,
    /// rank 0 hosts the coordinator, and so its call returns only when the job has ended.
    ///
    /// # Errors
    /// If a request that this rank dropped had a mistake, its trace could not be written whole, or the job has failed.
    #[track_caller]
    pub fn leave(self) -> Result<()> {
        self.leave_at(CallSite::here("leave"))
    }

    /// Starts [`leave`](Self::leave), as [`finish_async`](Self::finish_async) starts finishing.
    ///
    /// # Errors
    /// As for [`leave`](Self::leave), and if the thread cannot be started.
    #[track_caller]
    pub fn leave_async(self) -> impl Future<Output = Result<()>> + Send {
        let call = CallSite::here("leave");
        on_own_thread(call, move || self.leave_at(call))
    }

    fn leave_at(self, call: CallSite) -> Result<()> {
        let left = closing::leave(self.rank(), call);
        left.inspect_err(|error| self.fail(1, error.to_string(), false, OnFailure::Return))
    }

    /// As [`finish`](Self::finish), for a front end in another language, and like [`untyped`] no part of the stable API.
    /// A point-to-point message that was never received is no error, since many MPI programs leave one behind.
    ///
    /// # Errors
    /// As for [`finish`](Self::finish) otherwise.
    pub fn finish_untyped(self, call: untyped::Call) -> Result<()> {
        self.rank().driver.lock()?.allow_unreceived();
        self.run(call.into(), |_| Ok(()), OnFailure::Return)
    }

    /// As [`Comm::abort`].
    #[doc(alias = "MPI_Abort")]
    pub fn abort(self, status: u8, message: impl fmt::Display) -> ! {
        self.world.abort(status, message)
    }

    pub(crate) fn run<R>(
        self,
        finish: CallSite,
        program: impl FnOnce(&Comm) -> Result<R>,
        on_failure: OnFailure,
    ) -> Result<R> {
        let program_and_close =
            || program(&self.world).and_then(|result| closing::finish(self.rank(), finish).map(|()| result));
        let ended = catch_unwind(AssertUnwindSafe(program_and_close));
        if let Some(error) = self.rank().aborted() {
            return Err(error.clone());
        }
        match ended {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(error)) => {
                // Ranks that disagree cannot go on, even in a job that survives losses.
                self.fail(1, error.to_string(), error.kind() == ErrorKind::Mismatch, on_failure);
                Err(error)
            }
            Err(panic) => {
                self.fail(PANIC_STATUS, format!("panicked: {}", panic_message(&*panic)), false, on_failure);
                resume_unwind(panic)
            }
        }
    }

    fn rank(&self) -> &Rank {
        &self.runtime.rank
    }

    fn fail(&self, status: u8, message: String, ends_the_job: bool, on_failure: OnFailure) {
        let rank = self.rank();
        if rank.driver.is_in_forked_child() {
            return;
        }
        rank.fail(status, message, ends_the_job);
        if on_failure == OnFailure::ExitIfLaunched && rank.session.is_launched() {
            std::process::exit(status.into());
        }
    }
}

/// Makes a future for any executor of a call that blocks.
fn on_own_thread(
    call: CallSite,
    run: impl FnOnce() -> Result<()> + Send + 'static,
) -> impl Future<Output = Result<()>> + Send {
    let (report, result) = tokio::sync::oneshot::channel();
    let thread = spawn_thread(call.name, move || drop(report.send(run())));
    async move {
        thread?;
        result.await.map_err(|_| Error::other("a panic has interrupted this call").at(call))?
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("world", &self.world).finish_non_exhaustive()
    }
}
