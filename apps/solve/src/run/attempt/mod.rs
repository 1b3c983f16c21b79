//! One job: committing its nodes, and watching it until it ends, moves or loses one.

mod checkpoint;
mod listen;
mod review;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use tierlink_launch::{Event as JobEvent, Job};
use tierlink_lu::{Factorization, Solution, System};

use super::costs::{self, Buddies, WORK_PER_CHECKPOINT};
use super::{Next, Run};
use crate::contract::{Contract, Monitor};
use crate::dispatch::{Errand, Failure};
use crate::protocol::{Assignment, Order, Phase, Task, Verdict};
use crate::select::Choice;
use crate::survey::distinct;
use crate::{Checkpoints, Error, Event, Result};

const FIRST_PATIENCE: Duration = Duration::from_secs(2);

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
    /// Each rank's sample, and its recent and best pace in the real work.
    gflops: BTreeMap<usize, f64>,
    recent: BTreeMap<usize, f64>,
    best: BTreeMap<usize, f64>,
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
        let own_files = run.unchanged_files().map_err(Failure::Fatal)?;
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

        let ((files, matrix), known_files) = match inventory.nodes[&seats[0]].sees_input {
            true => ((Vec::new(), problem.matrix.clone()), own_files),
            false => (problem.shipped(), Vec::new()),
        };
        let task = Task::Solve(Box::new(Assignment {
            matrix,
            known_files,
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
        if self.heard.resumed.is_none() && self.run.has_worked {
            self.run.journal.tell(Event::Restarted);
        }
        self.run.has_worked = true;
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
