//! One job: committing its nodes, and watching it until it ends, moves or loses one.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use tierlink_launch::{Event as JobEvent, Job};
use tierlink_lu::{Factorization, Solution, System};

use super::costs::{self, Buddies, WORK_PER_CHECKPOINT};
use super::reselect::{Start, pays};
use super::{Next, Run, Saved};
use crate::contract::{Contract, Monitor};
use crate::dispatch::{Errand, Failure};
use crate::protocol::{Assignment, Order, Phase, Task, Verdict, sensor};
use crate::select::Choice;
use crate::survey::{Surveyor, availability, distinct};
use crate::{Checkpoints, Error, Event, Result};

const TICK: Duration = Duration::from_millis(50);
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
/// About what it takes to pause and measure everything again.
const REVIEW_SECONDS: f64 = 1.0;

pub(super) enum Ending {
    Solved(Solution),
    Moved(Box<Next>),
    /// These nodes are gone, for this reason.
    Lost(Vec<usize>, String),
    Failed(Failure),
}

/// Why watching stops.
enum Break {
    JobEnded,
    Ending(Ending),
}

type Watched<T> = std::result::Result<T, Break>;

impl From<Error> for Break {
    fn from(error: Error) -> Self {
        Self::Ending(Ending::Failed(Failure::Fatal(error)))
    }
}

pub(super) struct Attempt<'r, 'a> {
    run: &'r mut Run<'a>,
    errand: Errand<'a>,
    choice: Choice,
    /// Each rank's node: first those that compute, then those that only keep checkpoints.
    seats: Vec<usize>,
    buddies: Buddies,
    /// The contract, and the solving time at which it began.
    monitor: Option<(Monitor, Duration)>,
    patience: Duration,
    /// Whether violations no longer matter, since the job cannot gain by moving.
    is_resigned: bool,
    /// The time to solve between checkpoints, and when the last was written.
    interval: Option<Duration>,
    saved_at: Duration,
    heard: Heard,
}

/// The ranks' latest answers.
#[derive(Default)]
struct Heard {
    columns_done: Option<usize>,
    resumed: Option<u32>,
    copies: Option<u8>,
    gflops: BTreeMap<usize, f64>,
}

impl<'r, 'a> Attempt<'r, 'a> {
    pub fn run(run: &'r mut Run<'a>, next: &Next) -> Ending {
        if !next.from_checkpoint {
            run.saved.clear();
        }
        let mut attempt = match Self::start(run, next.choice.clone()) {
            Ok(attempt) => attempt,
            Err(failure) => return Ending::Failed(failure),
        };
        let Err(reason) = attempt.watch();
        attempt.end(reason)
    }

    fn start(run: &'r mut Run<'a>, choice: Choice) -> std::result::Result<Self, Failure> {
        let (solver, problem, inventory) = (run.solver, run.problem, run.inventory());
        let mut buddies = costs::buddies(inventory, &choice);
        let interval = match solver.checkpoints {
            Checkpoints::Every(interval) => Some(interval),
            // A job that should end long before its first checkpoint needs no nodes to keep one.
            Checkpoints::ByCost => Some(WORK_PER_CHECKPOINT * costs::saving(inventory, &choice, &buddies))
                .filter(|&interval| interval < 2.0 * choice.plan.predicted_seconds())
                .map(Duration::from_secs_f64),
            Checkpoints::Never => None,
        };
        buddies.retain(|_, _| interval.is_some());
        let holders = run.saved.iter().flat_map(|saved| saved.holders.concat());
        let mut keepers = distinct(&holders.chain(buddies.values().copied()).collect::<Vec<_>>());
        keepers.retain(|node| inventory.nodes.contains_key(node) && !choice.ranks.contains(node));
        let seats = [choice.ranks.as_slice(), &keepers].concat();

        let (files, matrix) = match inventory.nodes[&seats[0]].sees_input {
            true => (Vec::new(), problem.matrix.clone()),
            false => problem.shipped(),
        };
        let task = Task::Solve(Box::new(Assignment {
            matrix,
            right_hand_sides: problem.right_hand_sides.clone(),
            always_refine: solver.always_refine,
            plan: choice.plan.clone(),
            store: run.store.clone(),
            resume: run.saved.iter().rev().map(|saved| saved.number).collect(),
            buddies: buddies.clone(),
        }));
        run.journal.begin(if files.is_empty() { Phase::Launch } else { Phase::Data });
        let with_files = |job| files.into_iter().fold(job, |job: Job, (file, name)| job.input(file, name));
        Ok(Self {
            errand: solver.dispatch.start(&seats, &task, with_files)?,
            saved_at: run.journal.spent(Phase::Solve),
            run,
            choice,
            seats,
            buddies,
            monitor: None,
            patience: FIRST_PATIENCE,
            is_resigned: false,
            interval,
            heard: Heard::default(),
        })
    }

    fn watch(&mut self) -> Watched<Infallible> {
        let [launch, data] = [Phase::Launch, Phase::Data].map(|phase| self.run.journal.spent(phase));
        self.wait_until(|this| this.heard.columns_done.is_some())?;
        self.run.launch_seconds = (self.run.journal.spent(Phase::Launch) - launch).as_secs_f64();
        if self.heard.resumed.is_none() {
            let sending = super::delivery(self.run.problem).loading(self.run.inventory(), &self.choice.ranks);
            self.run.load_seconds =
                ((self.run.journal.spent(Phase::Data) - data).as_secs_f64() - sending).max(0.0);
        }
        let predicted_seconds = self.agree_on_contract()?;
        let nodes = self.run.inventory().names(&self.choice.ranks);
        self.run.journal.tell(Event::Committed { nodes, predicted_seconds, checkpoint: self.heard.resumed });
        loop {
            self.listen()?;
            let Some((monitor, since)) =
                self.monitor.as_ref().filter(|_| self.run.journal.phase() == Phase::Solve)
            else {
                continue;
            };
            let (solving, remaining) = (self.run.journal.spent(Phase::Solve), monitor.remaining());
            if let Some(violation) = monitor.violation(solving - *since).filter(|_| !self.is_resigned) {
                self.review(violation.slowdown, remaining.as_secs_f64())?;
            } else if self.is_checkpoint_due(solving, remaining) {
                if self.save(true)? && self.needs_other_buddies(remaining) {
                    let next = Next { choice: self.choice.clone(), from_checkpoint: true };
                    return Err(Break::Ending(Ending::Moved(Box::new(next))));
                }
                self.errand.tell(&Order::GoOn);
            }
        }
    }

    /// Predicts the rest of the work by what is now known of the nodes, and holds the job to that.
    fn agree_on_contract(&mut self) -> Result<f64> {
        let machines = self
            .run
            .inventory()
            .machines(&self.choice.ranks, System::vector_bytes(self.run.problem.shape()))?;
        let plan = self
            .choice
            .plan
            .reassess(&machines, self.heard.columns_done.unwrap_or(0))
            .map_err(Error::from_lu)?;
        let time =
            |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::from_secs(u32::MAX.into()));
        // The margin is for ranks whose build rounds the fraction otherwise.
        let milestones: Vec<_> =
            plan.timeline().map(|(progress, seconds)| (progress.fraction() - 1e-14, time(seconds))).collect();
        // Single panels are too uneven to be judged.
        let patience =
            milestones.get(1).map_or(self.patience, |&(_, two_panels)| self.patience.max(two_panels));
        let contract =
            Contract::new(Factorization::SENSOR, milestones).ok().map(|contract| contract.patience(patience));
        let since = self.run.journal.spent(Phase::Solve);
        self.monitor = contract.map(|contract| (Monitor::new(contract, self.choice.ranks.len()), since));
        Ok(plan.predicted_seconds())
    }

    /// Near the end, a checkpoint would cost more than it could save.
    fn is_checkpoint_due(&self, solving: Duration, remaining: Duration) -> bool {
        self.interval.is_some_and(|interval| {
            let least = if self.run.solver.checkpoints == Checkpoints::ByCost {
                interval / 4
            } else {
                Duration::ZERO
            };
            solving - self.saved_at >= interval && remaining > least
        })
    }

    /// Nodes cannot join a running job, so a lost buddy is replaced by starting another.
    fn needs_other_buddies(&self, remaining: Duration) -> bool {
        let inventory = self.run.inventory();
        self.buddies.values().any(|buddy| !inventory.nodes.contains_key(buddy))
            && self.interval.is_some_and(|interval| remaining > interval)
            && !costs::buddies(inventory, &self.choice).is_empty()
    }

    /// Pauses the job, writes a checkpoint, and returns whether that worked.
    fn save(&mut self, copy: bool) -> Watched<bool> {
        self.run.ordered += 1;
        self.run.littered.extend(&self.seats);
        let (number, before) = (self.run.ordered, self.run.journal.spent(Phase::Checkpoint));
        // Of the two that are kept, the older is one with copies if there is such.
        let is_copied = |saved: &Saved| saved.holders.iter().all(|nodes| nodes.len() > 1);
        let previous = self.run.saved.iter().max_by_key(|saved| is_copied(saved)).map(|saved| saved.number);
        self.errand.tell(&Order::Save { number, previous, copy });
        self.heard.copies = None;
        self.wait_until(|this| this.heard.copies.is_some())?;

        let cost = self.run.journal.spent(Phase::Checkpoint) - before;
        self.saved_at = self.run.journal.spent(Phase::Solve);
        let copied = self.heard.copies > Some(1);
        // A copy that failed may have waited for a timeout, and one that was not wanted cost nothing.
        if self.run.solver.checkpoints == Checkpoints::ByCost && (copied || self.buddies.is_empty()) {
            self.interval = self.interval.map(|interval| cost.mul_f64(WORK_PER_CHECKPOINT).max(interval / 2));
        }
        if self.heard.copies == Some(0) {
            let message = format!("checkpoint {number} could not be written; the work goes on without it");
            self.run.journal.tell(Event::Warning { message });
            self.interval = self.interval.map(|interval| interval.saturating_mul(2));
            return Ok(false);
        }
        self.run.saved.retain(|saved| Some(saved.number) == previous);
        self.run.saved.push(self.state(number, copied));
        self.run.journal.tell(Event::Checkpoint { number, seconds: cost.as_secs_f64(), copied });
        Ok(true)
    }

    /// The paused job's state, as checkpoint `number` would hold it.
    fn state(&self, number: u32, copy: bool) -> Saved {
        let holders = |node: usize| {
            [node].into_iter().chain(self.buddies.get(&node).copied().filter(|_| copy)).collect()
        };
        Saved {
            number,
            block: self.choice.plan.block_size(),
            columns_done: self.heard.columns_done.unwrap_or(0),
            holders: self.choice.nodes().into_iter().map(holders).collect(),
        }
    }

    /// Deals with a violation: measures again while the job pauses, and moves it if that pays.
    fn review(&mut self, slowdown: f64, remaining: f64) -> Watched<()> {
        self.run.journal.tell(Event::Violation { slowdown });
        let least_cost = REVIEW_SECONDS + self.run.launch_seconds;
        // The slowdown is judged partly on work from before it began, so it may be some times larger.
        if !self.run.solver.migrate
            || self.run.inventory().nodes.len() == 1
            || remaining * (3.0 * slowdown - 1.0) < least_cost
        {
            self.is_resigned = true;
            return Ok(());
        }
        self.measure_again()?;
        let staying = self.agree_on_contract()?;
        let saving = costs::saving(self.run.inventory(), &self.choice, &Buddies::new());
        let may_save = self.heard.copies != Some(0);
        let state = self.state(0, false);
        let mut next = self
            .run
            .reselect(may_save.then_some(Start { saved: &state, saving }))
            .ok()
            .filter(|next| pays(next, staying));
        if next.as_ref().is_some_and(|next| next.from_checkpoint) && !self.save(false)? {
            next = self.run.reselect(None).ok().filter(|next| pays(next, staying));
        }
        let is_there =
            |next: &Next| next.choice.ranks.iter().all(|node| self.run.inventory().nodes.contains_key(node));
        if !next.iter().all(is_there) {
            // A node was lost while the checkpoint was written.
            let start = self.run.saved.last().map(|saved| Start { saved, saving: 0.0 });
            next = self.run.reselect(start).ok().filter(|next| pays(next, staying));
        }
        let Some(next) = next else {
            self.run.journal.tell(Event::Stayed { predicted_seconds: staying });
            self.errand.tell(&Order::GoOn);
            return Ok(());
        };
        self.run.journal.tell(Event::Migrated {
            nodes: self.run.inventory().names(&next.choice.ranks),
            gain_seconds: staying - next.choice.plan.predicted_seconds(),
            cost_seconds: next.choice.arrival,
        });
        Err(Break::Ending(Ending::Moved(Box::new(next))))
    }

    /// The job's ranks measure themselves, since whatever slows them may spare a new process. The other nodes
    /// follow, and then the links.
    fn measure_again(&mut self) -> Watched<()> {
        self.heard.gflops.clear();
        self.errand.tell(&Order::Measure);
        self.wait_until(|this| this.heard.gflops.len() >= this.choice.ranks.len())?;
        self.run.journal.begin(Phase::Selection);
        // Whatever comes of this review, the next needs twice the evidence.
        self.patience = self.patience.saturating_mul(2);

        let (ranks, inventory) = (&self.choice.ranks, &mut self.run.surveyor.inventory);
        let mut is_any_slow = false;
        for index in distinct(ranks) {
            let readings: Vec<f64> = self
                .heard
                .gflops
                .iter()
                .filter(|(rank, _)| ranks[**rank] == index)
                .map(|(_, &gflops)| gflops)
                .collect();
            let gflops =
                readings.iter().sum::<f64>() / readings.len() as f64 * inventory.crowding(ranks, index);
            inventory.nodes.entry(index).and_modify(|node| {
                let before = std::mem::replace(&mut node.availability, availability(node.hardware, gflops));
                is_any_slow |= node.availability < before;
            });
        }
        let others: Vec<usize> =
            self.run.surveyor.nodes().into_iter().filter(|node| !ranks.contains(node)).collect();
        self.run.survey(|surveyor| surveyor.measure_load(&others))?;
        if !is_any_slow && distinct(ranks).len() > 1 {
            self.run.surveyor.doubt_links();
        }
        self.run.survey(Surveyor::measure_links)?;
        match distinct(ranks)
            .into_iter()
            .filter(|node| !self.run.inventory().nodes.contains_key(node))
            .collect::<Vec<_>>()
        {
            gone if gone.is_empty() => Ok(()),
            gone => Err(Break::Ending(Ending::Lost(gone, "it no longer answers".to_owned()))),
        }
    }

    fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Watched<()> {
        while !is_done(self) {
            self.listen()?;
        }
        Ok(())
    }

    /// Takes in the job's next event, if one comes soon.
    fn listen(&mut self) -> Watched<()> {
        match self.errand.next_event(TICK) {
            Some(JobEvent::Started) => self.run.journal.begin(Phase::Launch),
            Some(JobEvent::Sensor { rank, name, value, .. }) if rank < self.choice.ranks.len() => {
                self.hear(rank, &name, value)
            }
            Some(JobEvent::Lost { ranks, message, .. }) => {
                let nodes = distinct(
                    &ranks.iter().filter_map(|&rank| self.seats.get(rank).copied()).collect::<Vec<_>>(),
                );
                // Until the ranks have their data, even a keeper's loss breaks their collectives.
                if self.heard.columns_done.is_none()
                    || nodes.iter().any(|node| self.choice.ranks.contains(node))
                {
                    return Err(Break::Ending(Ending::Lost(nodes, message)));
                }
                nodes.iter().for_each(|&node| self.run.surveyor.leave_out(node, message.clone()));
                self.run.survey(|_| Ok(()))?;
            }
            Some(JobEvent::Ended) => return Err(Break::JobEnded),
            _ => {}
        }
        Ok(())
    }

    fn hear(&mut self, rank: usize, name: &str, value: f64) {
        let journal = &mut self.run.journal;
        match name {
            sensor::PHASE => {
                Phase::ALL.get(value as usize).into_iter().for_each(|&phase| journal.begin(phase))
            }
            sensor::COLUMNS => self.heard.columns_done = Some(value as usize),
            sensor::SAVED => self.heard.copies = Some(value as u8),
            sensor::RESUMED => self.heard.resumed = Some(value as u32),
            sensor::GFLOPS => _ = self.heard.gflops.insert(rank, value),
            sensor::DAMAGED => {
                self.run.saved.retain(|saved| saved.number != value as u32);
                journal.tell(Event::Damaged { number: value as u32 });
            }
            Factorization::SENSOR => {
                let Some((monitor, since)) = &mut self.monitor else { return };
                let before = monitor.progress();
                monitor.record(rank, value, journal.spent(Phase::Solve) - *since);
                if let Some(fraction) = monitor.progress().filter(|&fraction| Some(fraction) != before) {
                    journal.tell(Event::Progress { fraction });
                }
            }
            _ => {}
        }
    }

    fn end(self, reason: Break) -> Ending {
        let Self { run, errand, seats, .. } = self;
        run.journal.begin(Phase::Launch);
        match &reason {
            Break::JobEnded => {}
            Break::Ending(Ending::Moved(_)) => {
                errand.tell(&Order::Leave);
                // Ranks that meet a loss wait to be stopped.
                while !matches!(
                    errand.next_event(Duration::MAX),
                    Some(JobEvent::Lost { .. } | JobEvent::Ended)
                ) {}
                errand.stop("the job has moved");
            }
            Break::Ending(_) => errand.stop("the solver has given up this job"),
        }
        match (errand.finish::<Verdict>(), reason) {
            (Err(Failure::Fatal(error)), _) => Ending::Failed(Failure::Fatal(error)),
            (Ok(Some(Ok(solution))), _) => Ending::Solved(solution),
            (_, Break::Ending(ending)) => ending,
            (Ok(Some(Err(error))), _) => Ending::Failed(run.blame(error)),
            (Ok(None), _) => {
                Ending::Failed(Failure::Job("the ranks lost their line to the solver".to_owned()))
            }
            // The loss of all ranks is not reported as a loss.
            (Err(Failure::Job(cause)), _) if distinct(&seats).len() == 1 => {
                Ending::Lost(vec![seats[0]], cause)
            }
            (Err(failure), _) => Ending::Failed(failure),
        }
    }
}

impl Run<'_> {
    /// A node that has less memory than it had is a refusal. The ranks' other errors would recur anywhere.
    fn blame(&self, error: tierlink_lu::Error) -> Failure {
        if let tierlink_lu::Error::Input(tierlink_matrix::Error::Memory { node, .. }) = &error
            && let Some(node) = self.solver.dispatch.topology.node_named(node)
        {
            return Failure::Node(node, error.to_string());
        }
        Failure::Fatal(Error::from_lu(error))
    }
}
