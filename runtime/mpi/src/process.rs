//! This process's part in the job: joining it, the predefined communicators, and leaving it.
//!
//! The job is joined once, by `MPI_Init` or by the first session. A program may open a session again after it has closed
//! its last, so only `MPI_Finalize` or the process's exit leaves the job.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tierlink::{Job, Options};

use crate::call;
use crate::comm::{Comm, Occurrences};
use crate::error::{Class, Error, Result};
use crate::group::SessionId;
use crate::point_to_point::SendBuffer;
use crate::request::Tasks;

/// Set to 1, it lets the job go on when ranks are lost, for programs that use the ULFM calls.
const SURVIVE_LOSSES: &str = "TIERLINK_MPI_SURVIVE_LOSSES";

static PROCESS: OnceLock<Process> = OnceLock::new();
static LIFE: Mutex<Life> =
    Mutex::new(Life { job: None, world_model: WorldModel::Uninitialized, sessions: 0 });
/// Set once this rank's part has ended well, after which the job hears nothing from it.
static HAS_FINISHED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The status with which this thread is ending the process.
    static EXITING_WITH: Cell<Option<u8>> = const { Cell::new(None) };
}

pub(crate) struct Process {
    pub world: Arc<Comm>,
    /// `MPI_COMM_SELF`
    pub own: Arc<Comm>,
    /// The buffer of `MPI_Buffer_attach`.
    pub send_buffer: SendBuffer,
    /// Those of the open sessions.
    pub session_send_buffers: Mutex<FxHashMap<SessionId, Arc<SendBuffer>>>,
    /// Of the communicators that were made from groups alone.
    pub occurrences: Occurrences,
    tasks: Tasks,
}

struct Life {
    /// `None` before the job is joined, and after it is left.
    job: Option<Job>,
    world_model: WorldModel,
    sessions: usize,
}

/// How far the program is between `MPI_Init` and `MPI_Finalize`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorldModel {
    Uninitialized,
    Initialized { main_thread: ThreadId, level: ThreadLevel },
    Finalized,
}

/// What the program promises of its threads. Every level is served in the same way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

impl Process {
    fn new(world: &tierlink::Comm) -> Result<Self> {
        let (world_comm, own) = Comm::predefined(world)?;
        Ok(Self {
            world: Arc::new(world_comm),
            own: Arc::new(own),
            send_buffer: SendBuffer::default(),
            session_send_buffers: Mutex::default(),
            occurrences: Occurrences::default(),
            tasks: Tasks::new(world.clone()),
        })
    }

    pub fn world_rank(&self) -> usize {
        self.world.rank()
    }
}

#[inline(always)]
pub(crate) fn current() -> Result<&'static Process> {
    #[cfg(test)]
    if let Some(process) = testing::OF_THREAD.get() {
        return Ok(process);
    }
    PROCESS.get().ok_or_else(|| Error::new(Class::Other, "MPI_Init has not been called"))
}

#[inline(always)]
pub(crate) fn tasks() -> Result<&'static Tasks> {
    Ok(&current()?.tasks)
}

pub(crate) fn world_model() -> WorldModel {
    LIFE.lock().world_model
}

pub(crate) fn initialize(level: ThreadLevel) -> Result<&'static Process> {
    let mut life = LIFE.lock();
    if life.world_model != WorldModel::Uninitialized {
        return Err(Error::new(Class::Other, "MPI can be initialized only once"));
    }
    let process = life.join()?;
    life.world_model = WorldModel::Initialized { main_thread: thread::current().id(), level };
    Ok(process)
}

/// Fails unless the program is between `MPI_Init` and `MPI_Finalize`.
pub(crate) fn check_initialized() -> Result<()> {
    match world_model() {
        WorldModel::Initialized { .. } => Ok(()),
        WorldModel::Uninitialized => Err(Error::new(Class::Other, "MPI_Init has not been called")),
        WorldModel::Finalized => Err(Error::new(Class::Other, "MPI_Finalize has been called already")),
    }
}

pub(crate) fn finalize() -> Result<()> {
    check_initialized()?;
    let mut life = LIFE.lock();
    life.world_model = WorldModel::Finalized;
    if life.sessions > 0 {
        return Ok(());
    }
    let job = life.job.take();
    drop(life);
    job.map_or(Ok(()), leave)
}

pub(crate) fn open_session() -> Result<&'static Process> {
    let mut life = LIFE.lock();
    let process = life.join()?;
    life.sessions += 1;
    Ok(process)
}

pub(crate) fn close_session() {
    LIFE.lock().sessions -= 1;
}

/// Leaves the job if the program has ended all its use of MPI. If it has not, the launcher reports that it left early.
pub(crate) fn before_exit() -> Result<()> {
    let Some(mut life) = LIFE.try_lock() else { return Ok(()) };
    let is_in_use = life.sessions > 0 || matches!(life.world_model, WorldModel::Initialized { .. });
    let job = life.job.take_if(|_| !is_in_use);
    drop(life);
    job.map_or(Ok(()), leave)
}

/// Ends the job, or only this process if it is in none.
pub(crate) fn abort(status: u8, message: &str) -> ! {
    if let Some(first_status) = EXITING_WITH.get() {
        // One of the program's exit handlers has called MPI. The others must still run, since they write its last output.
        // SAFETY: unlike Rust's, the C library's `exit` goes on with the next handler when a handler calls it.
        #[allow(unsafe_code)]
        unsafe {
            libc::exit(first_status.into())
        }
    }
    EXITING_WITH.set(Some(status));
    // The launcher prints only the job's first cause, where many ranks may fail with it.
    if let (Ok(process), false) = (current(), HAS_FINISHED.load(Relaxed)) {
        process.world.local().abort(status, message);
    }
    eprintln!("error: {message}");
    std::process::exit(status.into())
}

impl Life {
    fn join(&mut self) -> Result<&'static Process> {
        match (PROCESS.get(), &self.job) {
            (Some(process), Some(_)) => return Ok(process),
            (Some(_), None) => {
                return Err(Error::new(Class::Other, "MPI_Finalize has ended this process's job"));
            }
            (None, _) => {}
        }
        crate::loaded::refuse_open_mpi()?;
        tierlink::untyped::set_locator(call::locate);
        let survive = std::env::var_os(SURVIVE_LOSSES).is_some_and(|value| value == "1");
        let job = Options::new().survive_losses(survive).join()?;
        let process = Process::new(job.world())?;
        self.job = Some(job);
        Ok(PROCESS.get_or_init(|| process))
    }
}

fn leave(job: Job) -> Result<()> {
    tasks()?.finish()?;
    job.finish_untyped(call::current())?;
    HAS_FINISHED.store(true, Relaxed);
    Ok(())
}

/// Ranks as threads, for the tests of the core.
#[cfg(test)]
pub(crate) mod testing {
    use tierlink::testing::World;

    use super::*;

    thread_local! {
        pub(super) static OF_THREAD: Cell<Option<&'static Process>> = const { Cell::new(None) };
    }

    /// Makes this thread the MPI process of its rank.
    pub(crate) fn enter(world: &tierlink::Comm) -> &'static Process {
        let process = Box::leak(Box::new(Process::new(world).unwrap()));
        OF_THREAD.set(Some(process));
        process
    }

    /// Runs `program` as each rank, with that rank's `MPI_COMM_WORLD`.
    pub(crate) fn run<R: Send>(world: World, program: impl Fn(&Arc<Comm>) -> Result<R> + Sync) -> Vec<R> {
        world.run(|world| program(&enter(world).world).map_err(tierlink::Error::other))
    }
}
