//! The thread that does a rank's messaging while it computes: a rendezvous at the start and after each loss, and the core's I/O
//! between those.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tierlink::{Any, Comm, Error, Level};

use super::core::{Action, Config, Message, Node, Pool};
use super::layout::{Layout, Place, ROOT};
use super::mailbox::Mailbox;
use super::outcome::{Outcome, Usage};
use super::retries::{Retries, TaskLog, monitor_of};
use super::sample::{Holdings, Record, Sample};
use super::snapshot::Snapshot;
use super::survival::until_all_succeed;
use super::task::{Signal, Task, Workers};
use super::{Estimate, Event, Farm, FarmError, Tally};

const TAG: u32 = 0;
/// The least time between reports of progress, and the longest that the root sleeps.
const PROGRESS_INTERVAL: f64 = 0.2;
const LONGEST_SLEEP: f64 = 60.0;

/// What a rank says at a rendezvous.
#[derive(Serialize, Deserialize)]
struct RankState {
    sample_size: usize,
    claims: Vec<usize>,
    /// Why the checkpoint is unusable.
    refusal: Option<String>,
    is_interrupted: bool,
    log: TaskLog,
}

/// What service threads send each other.
#[derive(Serialize, Deserialize)]
enum Envelope<T> {
    Core(Message<T>),
    /// To a [monitor](super::retries): a rank and the task that it is about to start.
    Starting(usize, usize),
    /// The answer.
    Recorded(usize),
}

/// Why a rendezvous is followed by no more tasks.
enum Halt {
    Refused(String),
    Interrupted,
    /// This task is out of retries.
    GivenUp(usize),
}

/// An occasion on which the root has saved its checkpoint, or would have if it had one.
#[doc(hidden)]
pub struct Save<'a, T> {
    /// Made on demand, since it is as large as the sample.
    pub snapshot: &'a dyn Fn() -> Snapshot<T>,
    /// The run is ending before its goal is met.
    pub is_stopping: bool,
    pub has_failed: bool,
}

/// The root's last word: each task's record, their summed tally, the time taken, and whether they are saved.
type Ending<T> = (Vec<Record>, Option<T>, f64, bool);

pub(crate) struct Service<'a, T> {
    farm: Farm<'a>,
    world: &'a Comm,
    mailbox: Mailbox<T>,
    tasks: Sender<Task>,
    workers: Arc<Workers>,
    retries: Retries,
    /// Tells the computing thread to wait before each task until the monitor knows of it.
    must_announce: &'a AtomicBool,
    began: Option<Instant>,
    refusal: Option<String>,
    /// The last save failed, and the observer knows.
    is_unsaved: bool,
    after_save: &'a (dyn Fn(Save<'_, T>) + Sync),
    /// This rank was the lowest at the latest rendezvous.
    is_root: bool,
    /// The root has called the run off. It stays so through any later loss.
    is_interrupted: bool,
}

impl<'a, T: Tally> Service<'a, T> {
    pub(crate) fn new(
        farm: Farm<'a>,
        world: &'a Comm,
        mailbox: Mailbox<T>,
        tasks: Sender<Task>,
        must_announce: &'a AtomicBool,
        after_save: &'a (dyn Fn(Save<'_, T>) + Sync),
    ) -> Self {
        Self {
            retries: Retries::new(farm.retries, world.rank()),
            must_announce,
            farm,
            world,
            mailbox,
            tasks,
            workers: Workers::new(None),
            began: None,
            refusal: None,
            is_unsaved: false,
            after_save,
            is_root: world.rank() == ROOT,
            is_interrupted: false,
        }
    }

    pub(crate) fn run(mut self) -> Result<Outcome<T>, FarmError> {
        let mut holdings = Holdings::new(Sample::default());
        if let Some(checkpoint) = self.farm.checkpoint.as_ref().filter(|_| self.is_root) {
            match checkpoint.load(self.farm.goal.limit()) {
                Ok(snapshot) => holdings = snapshot.into_holdings(),
                Err(_) if self.farm.was_checked => {}
                Err(refusal) => self.refusal = Some(refusal),
            }
        }
        let world = self.world;
        let ended = until_all_succeed(world, |comm| self.attempt(comm, &mut holdings));
        if ended.is_err() && self.is_root {
            self.save(&holdings, true);
        }
        let (ending, survivors) = ended?;
        let (records, tally, seconds, is_saved) = ending.map_err(|halt| match halt {
            Halt::Refused(refusal) => FarmError::Checkpoint(refusal),
            Halt::Interrupted => FarmError::Interrupted,
            Halt::GivenUp(index) => FarmError::Task { index, retries: self.farm.retries },
        })?;
        let mut estimate = Estimate::default();
        records.iter().for_each(|record| estimate.add(record.score));
        Ok(Outcome {
            scores: records.iter().map(|record| record.score).collect(),
            estimate,
            tally: tally.ok_or_else(|| Error::other("the farm ended with no tally"))?,
            usage: Usage::new(world, survivors.size(), &records, seconds),
            is_saved,
            survivors,
        })
    }

    /// Everything from a rendezvous to the end of the run, unless a rank is lost first.
    fn attempt(
        &mut self,
        comm: &Comm,
        holdings: &mut Holdings<T>,
    ) -> tierlink::Result<Result<Ending<T>, Halt>> {
        self.is_root = comm.rank() == ROOT;
        self.must_announce.store(self.retries.is_watching(comm.size(), self.world.size()), Ordering::SeqCst);
        let began = *self.began.get_or_insert_with(Instant::now);
        if self.farm.group_size > 1 {
            // Groups form anew, so their unfinished tasks go back to the pool. A lone rank's run on.
            self.workers.cancel();
            holdings.queued.clear();
        }
        let config = match self.rendezvous(comm, holdings)? {
            Ok(config) => config,
            Err(halt) => return Ok(Err(halt)),
        };
        let now = || began.elapsed().as_secs_f64();
        self.serve(comm, Node::new(comm.rank(), config, holdings, now()), now)?;
        let Sample { records, tally } = &holdings.sample;
        let ending = (comm.rank() == ROOT)
            .then(|| (records.values().copied().collect(), tally.clone(), now(), !self.is_unsaved));
        comm.broadcast_object(ROOT, ending.as_ref()).map(Ok)
    }

    /// Gives every rank the largest copy of the total, and finds the tasks that no one has.
    fn rendezvous(
        &mut self,
        comm: &Comm,
        holdings: &mut Holdings<T>,
    ) -> tierlink::Result<Result<Config, Halt>> {
        let _region = self.world.region("roll call");
        let sample_size = holdings.sample.records.len();
        let states = comm.allgather_object(&RankState {
            sample_size,
            claims: holdings.claims(),
            refusal: self.refusal.clone(),
            is_interrupted: self.is_interrupted,
            log: self.retries.log(),
        })?;
        if let Some(refusal) = states.iter().find_map(|rank| rank.refusal.clone()) {
            return Ok(Err(Halt::Refused(refusal)));
        }
        self.is_interrupted = states.iter().any(|rank| rank.is_interrupted);
        let source = (0..states.len()).rev().max_by_key(|&rank| states[rank].sample_size).unwrap_or(ROOT);
        if states[source].sample_size > 0 {
            let sample =
                comm.broadcast_object(source, (comm.rank() == source).then_some(&holdings.sample))?;
            holdings.adopt(sample);
        }
        if self.is_interrupted {
            return self.save_everyones_work(comm, holdings).map(|()| Err(Halt::Interrupted));
        }
        let mut claimed: BTreeSet<usize> =
            states.iter().flat_map(|rank| rank.claims.iter().copied()).collect();
        claimed.extend(holdings.sample.records.keys());
        let logs: Vec<_> = states.iter().map(|rank| &rank.log).collect();
        if let Some(index) = self.retries.find_exhausted(&logs, |task| claimed.contains(&task)) {
            return self.save_everyones_work(comm, holdings).map(|()| Err(Halt::GivenUp(index)));
        }

        let layout = Layout::new(places(comm), self.farm.group_size);
        if self.farm.group_size > 1 {
            let group = comm.split(layout.group(comm.rank()).0, 0)?;
            self.workers = Workers::new(Some(group).filter(|group| group.size() > 1));
        }
        let latency = (0..comm.size()).map(|rank| comm.figures(ROOT, rank).latency).max().unwrap_or_default();
        Ok(Ok(Config {
            layout,
            pool: Pool::new(&claimed, self.farm.goal.limit()),
            goal: self.farm.goal,
            balance: self.farm.balance,
            round_trip: 2.0 * latency.as_secs_f64(),
            reduction_interval: self.farm.save_interval.as_secs_f64(),
        }))
    }

    fn save_everyones_work(&mut self, comm: &Comm, holdings: &mut Holdings<T>) -> tierlink::Result<()> {
        self.workers.cancel();
        if let Some(parts) = comm.gather_object(ROOT, &holdings.finished)? {
            holdings.finished.extend(parts.into_iter().flatten());
            self.save(holdings, true);
        }
        Ok(())
    }

    /// Drives the core until it stops. A loss anywhere fails the receive, which is always posted.
    fn serve(&mut self, comm: &Comm, mut node: Node<'_, T>, now: impl Fn() -> f64) -> tierlink::Result<()> {
        let listen = || comm.recv_object_async::<Envelope<T>>(Any, TAG);
        let mut receive = listen();
        let mut next_report = 0.0;
        let monitor = monitor_of(comm.rank(), &places(comm));
        self.announce(comm, monitor);
        loop {
            // Before anything that can fail: a task that the core has queued must reach the computing thread.
            let stopped = self.perform(comm, node.advance(now()), node.holdings());
            let progress = node.progress();
            if let Some(progress) = progress.filter(|_| stopped || now() >= next_report) {
                (self.farm.observer)(Event::Progress(progress));
                next_report = now() + PROGRESS_INTERVAL;
            }
            if stopped {
                return Ok(());
            }
            if self.is_root && !self.is_interrupted && self.farm.interrupt.load(Ordering::Relaxed) {
                self.is_interrupted = true;
                // This fails every rank's receive, so all come to a rendezvous.
                comm.revoke();
                if comm.size() > 1 {
                    // Whoever sent the signal may kill this rank before the others have answered.
                    self.save(node.holdings(), true);
                }
            }
            let mut sleep = if progress.is_some() { PROGRESS_INTERVAL } else { LONGEST_SLEEP };
            if let Some(received) = self.mailbox.poll(&mut receive) {
                let (envelope, status) = received?;
                match envelope {
                    Envelope::Core(message) => node.receive(status.source(), message, now()),
                    Envelope::Starting(rank, task) => {
                        self.retries.record(rank, task);
                        drop(comm.send_object_async(status.source(), TAG, &Envelope::<T>::Recorded(task)));
                    }
                    Envelope::Recorded(task) => self.retries.release(task),
                }
                (receive, sleep) = (listen(), 0.0);
            }
            let sleep = node.next_due().map_or(sleep, |due| (due - now()).clamp(0.0, sleep));
            for signal in self.mailbox.wait(Duration::from_secs_f64(sleep)) {
                match signal {
                    Signal::Finished(task, record, tally) if !task.is_cancelled() => {
                        node.finished(task.index, record, tally, now());
                    }
                    Signal::Starting(task, go) => {
                        self.retries.hold(task, go);
                        self.announce(comm, monitor);
                    }
                    Signal::Finished(..) | Signal::Message => {}
                    Signal::Abandon => return Err(Error::other("a task failed")),
                }
            }
        }
    }

    /// Tells the monitor of this rank's latest task. The last rank has none to wait for.
    fn announce(&mut self, comm: &Comm, monitor: Option<usize>) {
        let Some((rank, task)) = self.retries.announcement() else { return };
        match monitor {
            Some(monitor) => drop(comm.send_object_async(monitor, TAG, &Envelope::<T>::Starting(rank, task))),
            None => self.retries.release(task),
        }
    }

    /// Returns whether the core has stopped.
    fn perform(&mut self, comm: &Comm, actions: Vec<Action<T>>, holdings: &Holdings<T>) -> bool {
        for action in actions {
            match action {
                // A send goes on when its request is dropped.
                Action::Send(to, message) => drop(comm.send_object_async(to, TAG, &Envelope::Core(message))),
                // If the computing thread has gone, its signal is on the way.
                Action::Run(index) => {
                    drop(self.tasks.send(Task { index, workers: Arc::clone(&self.workers) }))
                }
                Action::Save => self.save(holdings, false),
                Action::Stop => return true,
            }
        }
        false
    }

    fn save(&mut self, holdings: &Holdings<T>, is_stopping: bool) {
        let goal = self.farm.goal;
        let snapshot = || Snapshot::of(holdings, goal);
        let has_work = !holdings.sample.records.is_empty() || !holdings.finished.is_empty();
        if let Some(checkpoint) = self.farm.checkpoint.as_mut().filter(|_| has_work) {
            let failure = checkpoint.save(&snapshot()).err();
            if let Some(error) = failure.as_ref().filter(|_| !self.is_unsaved) {
                (self.farm.observer)(Event::NotSaved { path: &checkpoint.path, error });
            }
            self.is_unsaved = failure.is_some();
        }
        (self.after_save)(Save { snapshot: &snapshot, is_stopping, has_failed: self.is_unsaved });
    }
}

fn places(comm: &Comm) -> Vec<Place> {
    let place =
        |rank| [Level::Site, Level::Cluster, Level::Node].map(|level| comm.location(rank).index(level));
    (0..comm.size()).map(place).collect()
}

impl<T> Drop for Service<'_, T> {
    fn drop(&mut self) {
        self.workers.cancel();
    }
}
