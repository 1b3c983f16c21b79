//! The computing side of a rank, which runs on the caller's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::time::Instant;

use tierlink::{Comm, Error, Level};

use super::sample::{Effort, Record};
use super::survival::is_loss;

/// One piece of work.
pub struct Task {
    pub(crate) index: usize,
    pub(crate) workers: Arc<Workers>,
}

impl Task {
    /// Which task this is, from 0. Its result must depend on nothing else, since any rank may do or redo it.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The ranks that share this task, unless this one has it alone. Only their rank 0's result counts.
    /// Calls on it fail once the task is cancelled; return that error.
    pub fn group(&self) -> Option<&Comm> {
        self.workers.group.as_ref()
    }

    /// Whether the result is no longer wanted. A long task should check now and then, and return anything.
    pub fn is_cancelled(&self) -> bool {
        self.workers.is_cancelled()
    }
}

/// The ranks that do a run of tasks together.
pub(crate) struct Workers {
    group: Option<Comm>,
    cancelled: AtomicBool,
}

impl Workers {
    pub(crate) fn new(group: Option<Comm>) -> Arc<Self> {
        Arc::new(Self { group, cancelled: AtomicBool::new(false) })
    }

    /// Cancels all its tasks, and frees a member that waits for another.
    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
        if let Some(group) = &self.group {
            group.revoke();
        }
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

/// What wakes the service thread.
pub(crate) enum Signal<T> {
    Finished(Task, Record, T),
    /// The computing thread starts this task once the sender is dropped.
    Starting(usize, Sender<()>),
    /// A message may have arrived.
    Message,
    /// The computing thread has failed or panicked.
    Abandon,
}

/// Does tasks until the service thread hangs up.
pub(crate) fn compute<T>(
    world: &Comm,
    tasks: Receiver<Task>,
    signals: Sender<Signal<T>>,
    must_announce: &AtomicBool,
    mut work: impl FnMut(&Task) -> tierlink::Result<(f64, T)>,
) -> tierlink::Result<()> {
    let signals = AbandonOnDrop(signals);
    let site = world.location(world.rank()).index(Level::Site) as u32;
    for task in tasks.iter().filter(|task| !task.is_cancelled()) {
        if must_announce.load(Ordering::SeqCst) {
            let (go, released) = std::sync::mpsc::channel();
            // Either fails only when the wait is over.
            drop(signals.0.send(Signal::Starting(task.index, go)));
            let _ = released.recv();
            if task.is_cancelled() {
                continue;
            }
        }
        let began = Instant::now();
        let result = {
            let _region = world.region("task");
            work(&task)
        };
        let (score, tally) = match result {
            _ if task.is_cancelled() => continue,
            // The service thread hears of the loss too, and regroups.
            Err(error) if task.group().is_some() && is_loss(&error) => continue,
            result => result?,
        };
        if !score.is_finite() {
            return Err(Error::other(format_args!("task {} has the score {score}", task.index)));
        }
        let ranks = task.group().map_or(1, Comm::size) as u32;
        let effort = Some(Effort { site, ranks, seconds: began.elapsed().as_secs_f32() });
        // If the service thread has gone, it has the error to report.
        let _ = signals.0.send(Signal::Finished(task, Record { score, effort }, tally));
    }
    Ok(())
}

struct AbandonOnDrop<T>(Sender<Signal<T>>);

impl<T> Drop for AbandonOnDrop<T> {
    fn drop(&mut self) {
        let _ = self.0.send(Signal::Abandon);
    }
}

impl std::fmt::Debug for Task {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Task").field("index", &self.index).finish_non_exhaustive()
    }
}
