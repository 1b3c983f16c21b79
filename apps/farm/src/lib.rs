//! A task farm that balances across sites and survives the loss of any of them.
//!
//! Tasks are numbered from 0. Each returns a score and a tally that depend only on its number. The farm
//! returns the scores' mean and the tallies' sum, with the same bits whatever the ranks, their speeds and
//! their losses. [`Farm::collect`] keeps each task's result instead, and with [`Farm::expand`] tasks may add tasks.
//!
//! ```
//! use tierlink_farm::{Farm, Goal};
//!
//! tierlink::Options::new().survive_losses(true).run(|world| {
//!     let outcome = Farm::new(Goal::Count(100)).run(world, |task| {
//!         let x = (task.index() as f64 + 0.5) / 100.0;
//!         Ok((4.0 / (1.0 + x * x), ()))
//!     })?;
//!     assert!((outcome.estimate.mean() - std::f64::consts::PI).abs() < 1e-4);
//!     Ok(())
//! })?;
//! # Ok::<(), tierlink::Error>(())
//! ```

mod checkpoint;
mod core;
mod goal;
mod layout;
mod mailbox;
mod outcome;
mod results;
mod retries;
mod sample;
mod service;
mod snapshot;
mod survival;
mod task;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{io, panic, thread};

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tierlink::Comm;

pub use self::checkpoint::Checkpoint;
pub use self::core::{Balance, Progress};
pub use self::goal::{Estimate, Goal};
use self::mailbox::Mailbox;
pub use self::outcome::{Outcome, SiteUsage, Usage};
pub use self::results::{Collected, Finished, Value};
pub use self::sample::Merge;
pub use self::service::Save;
use self::service::Service;
pub use self::snapshot::Snapshot;
pub use self::survival::until_all_succeed;
pub use self::task::Task;

/// Any type that can be merged, sent and saved.
pub trait Tally: Merge + Clone + Serialize + DeserializeOwned + Send + 'static {}

impl<T: Merge + Clone + Serialize + DeserializeOwned + Send + 'static> Tally for T {}

/// What the farm tells its observer, on the lowest surviving rank.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A few times a second, and at the end.
    Progress(Progress),
    /// The checkpoint could not be written. The run goes on, and the last good one stays. Further failures are
    /// not reported until a save has succeeded.
    NotSaved {
        /// The checkpoint.
        path: &'a Path,
        /// The cause.
        error: &'a io::Error,
    },
    /// A caller of several farms is stopping early, and has stored finished work. More may be added to it.
    Kept {
        /// The checkpoint to resume from.
        path: &'a Path,
    },
}

/// Why a farm has no outcome.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FarmError {
    /// The goal or the group size is out of range. All ranks return this.
    #[error("{0}")]
    Setting(String),
    /// The checkpoint is damaged, another run's or unwritable. All ranks return this, and no task has run.
    #[error("{0}")]
    Checkpoint(String),
    /// The flag of [`Farm::interrupt_on`] was set. All ranks return this.
    #[error("the run was interrupted")]
    Interrupted,
    /// Ranks were lost in this task until it was out of [retries](Farm::retries). All surviving ranks return this,
    /// and the finished tasks are in the checkpoint.
    #[error("task {index} is given up after {retries} retries, since the ranks that run it are lost")]
    #[non_exhaustive]
    Task {
        /// Which task.
        index: usize,
        /// The limit.
        retries: usize,
    },
    /// The tasks of [`Farm::expand`] would pass the goal's count. All ranks return this.
    #[error("the tasks have added more than the limit of {limit} tasks")]
    #[non_exhaustive]
    TooManyTasks {
        /// That count.
        limit: usize,
    },
    /// A task or the runtime failed on this rank. The others wait for it, so it must end.
    #[error(transparent)]
    Rank(#[from] tierlink::Error),
}

impl From<FarmError> for tierlink::Error {
    fn from(error: FarmError) -> Self {
        match error {
            FarmError::Rank(error) => error,
            other => Self::other(other),
        }
    }
}

/// The settings of one run, which must be the same on all ranks.
#[must_use]
pub struct Farm<'a> {
    goal: Goal,
    balance: Balance,
    group_size: usize,
    retries: usize,
    save_interval: Duration,
    checkpoint: Option<Checkpoint>,
    /// The caller has had the checkpoint [checked](Self::check_checkpoint). One that is unusable now is on the
    /// host of a rank that took over, and is no reason to give up the caller's earlier results.
    was_checked: bool,
    interrupt: Arc<AtomicBool>,
    observer: Box<dyn FnMut(Event<'_>) + Send + 'a>,
}

impl<'a> Farm<'a> {
    /// The default for [`Farm::save_every`].
    pub const SAVE_INTERVAL: Duration = Duration::from_secs(5);

    /// The default for [`Farm::retries`]. One more loss in the same task may be chance, but hardly two.
    pub const RETRIES: usize = 2;

    /// A farm with hybrid balancing, one rank a task and no checkpoint.
    pub fn new(goal: Goal) -> Self {
        let (balance, save_interval) = (Balance::default(), Self::SAVE_INTERVAL);
        Self {
            goal,
            balance,
            group_size: 1,
            retries: Self::RETRIES,
            save_interval,
            checkpoint: None,
            was_checked: false,
            interrupt: Arc::default(),
            observer: Box::new(|_| {}),
        }
    }

    /// Chooses how tasks are spread over ranks.
    pub fn balance(self, balance: Balance) -> Self {
        Self { balance, ..self }
    }

    /// Gives each task to a group of this many ranks of one cluster; see [`Task::group`]. The ranks that
    /// a cluster has left over form a smaller group.
    pub fn group_size(self, group_size: usize) -> Self {
        Self { group_size, ..self }
    }

    /// How often, at most, a task is tried again after the rank that ran it was lost. Then the run ends with
    /// [`FarmError::Task`]. To know who runs what, ranks announce each task to a neighbour from the first loss on, which
    /// takes a round trip. They do not if the job has at most `retries + 1` ranks.
    pub fn retries(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    /// Saves the sample in a file on the lowest surviving rank's host, and resumes from it if rank 0 finds it.
    ///
    /// `identity` is all that the tasks' results depend on; a file saved with another is refused. The goal
    /// may change between runs, but the sample never shrinks. A save replaces only a checkpoint of the same
    /// identity whose sample this run has too, and else reports [`Event::NotSaved`].
    pub fn checkpoint(self, path: impl AsRef<Path>, identity: &impl Serialize) -> Self {
        Self { checkpoint: Some(Checkpoint::new(path.as_ref(), identity)), ..self }
    }

    /// How often finished tasks are summed, copied to a second rank and saved, which bounds the work that a
    /// loss undoes. The farm waits at least 10 ms, and longer where summing would take a tenth of the time.
    pub fn save_every(self, interval: Duration) -> Self {
        Self { save_interval: interval.max(Duration::from_millis(10)), ..self }
    }

    /// Stops the run once `flag` is set on the lowest surviving rank, as by a signal's handler. Every rank's
    /// finished tasks go into the checkpoint first.
    pub fn interrupt_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { interrupt: flag, ..self }
    }

    /// Calls `observer`, from another thread, with news of the run.
    pub fn observe(self, observer: impl FnMut(Event<'_>) + Send + 'a) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Runs tasks until the goal is met. All ranks of `world` call it, and `work` runs on the calling thread.
    ///
    /// In a job that survives losses, the remaining ranks redo what the lost ones had not handed in.
    ///
    /// # Errors
    /// See [`FarmError`]. A score that is not finite is a failure of its task.
    pub fn run<T: Tally>(
        self,
        world: &Comm,
        work: impl FnMut(&Task) -> tierlink::Result<(f64, T)>,
    ) -> Result<Outcome<T>, FarmError> {
        self.run_and_save(world, work, &|_| {})
    }

    /// As [`Farm::run`], and calls `after_save` whenever a checkpoint is due, also if there is none.
    #[doc(hidden)]
    pub fn run_and_save<T: Tally>(
        self,
        world: &Comm,
        work: impl FnMut(&Task) -> tierlink::Result<(f64, T)>,
        after_save: &(dyn Fn(Save<'_, T>) + Sync),
    ) -> Result<Outcome<T>, FarmError> {
        self.check()?;
        let (mailbox, signals) = Mailbox::new();
        let (sender, tasks) = std::sync::mpsc::channel();
        let must_announce = &AtomicBool::new(false);
        thread::scope(|scope| {
            let service = thread::Builder::new()
                .spawn_scoped(scope, || {
                    Service::new(self, world, mailbox, sender, must_announce, after_save).run()
                })
                .map_err(tierlink::Error::other)?;
            let computed = task::compute(world, tasks, signals, must_announce, work);
            let served = service.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
            computed?;
            served
        })
    }

    /// Finds out now whether the checkpoint would be refused, for a caller with other farms to run first.
    ///
    /// # Errors
    /// As [`Farm::run`].
    pub fn check_checkpoint(&mut self, world: &Comm) -> Result<(), FarmError> {
        let Some(checkpoint) = &self.checkpoint else { return Ok(()) };
        let (verdict, _) = until_all_succeed(world, |comm| {
            let verdict =
                (comm.rank() == 0).then(|| checkpoint.load::<IgnoredAny>(self.goal.limit()).map(drop));
            comm.broadcast_object(0, verdict.as_ref())
        })?;
        self.was_checked = true;
        verdict.map_err(FarmError::Checkpoint)
    }

    fn check(&self) -> Result<(), FarmError> {
        Err(FarmError::Setting(match self.goal {
            goal if !(1..=Goal::MAX_TASKS).contains(&goal.limit()) => {
                format!("a farm runs from 1 to {} tasks, not {}", Goal::MAX_TASKS, goal.limit())
            }
            Goal::RelativeError { error, .. } if error.is_nan() || error <= 0.0 => {
                format!("the relative error must be positive, not {error}")
            }
            _ if self.group_size == 0 => "a group needs at least one rank".to_owned(),
            _ => return Ok(()),
        }))
    }
}

impl std::fmt::Debug for Farm<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Farm")
            .field("goal", &self.goal)
            .field("balance", &self.balance)
            .finish_non_exhaustive()
    }
}
