//! One job: committing its nodes, and watching it until it ends, moves or loses one.

mod calibrate;
mod checkpoint;
mod listen;
mod pace;
mod review;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use tierlink_launch::{Event as JobEvent, Job};
use tierlink_lu::{Factorization, Plan, Solution, System};

use self::pace::Pace;
use super::costs::{self, Buddies, WORK_PER_CHECKPOINT};
use super::{Next, Run};
use crate::contract::{Contract, Monitor};
use crate::dispatch::{Failure, RunningTask};
use crate::protocol::{Assignment, Order, Phase, SolveResult, Task};
use crate::select::Choice;
use crate::survey::distinct;
use crate::{Checkpoints, Error, Event, Result};

const FIRST_PATIENCE: Duration = Duration::from_secs(2);
/// A margin on the fraction of the work that is done, for ranks whose build rounds it otherwise.
const ROUNDING: f64 = 2e-14;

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
    /// The job moves, and its present state is not needed.
    Abandoned(Box<Next>),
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
    job: RunningTask<'a>,
    choice: Choice,
    /// Each rank's node: first those that compute, then those that only keep checkpoints.
    rank_nodes: Vec<usize>,
    buddies: Buddies,
    calibrates: bool,
    /// The contract, and the solving time at which it began.
    monitor: Option<(Monitor, Duration)>,
    patience: Duration,
    /// Whether violations no longer matter, since the job cannot gain by moving.
    ignores_violations: bool,
    /// The time to solve between checkpoints, and when the last was written.
    interval: Option<Duration>,
    saved_at: Duration,
    readings: Readings,
}

/// The ranks' latest answers.
#[derive(Default)]
struct Readings {
    columns_done: Option<usize>,
    resumed: Option<u32>,
    copies: Option<u8>,
    /// Each rank's short sample, and its pace in the real work.
    gflops: BTreeMap<usize, f64>,
    paces: BTreeMap<usize, Pace>,
    has_new_pace: bool,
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
        let mut store_servers = distinct(&holders.chain(buddies.values().copied()).collect::<Vec<_>>());
        store_servers.retain(|node| inventory.nodes.contains_key(node) && !choice.ranks.contains(node));
        let rank_nodes = [choice.ranks.as_slice(), &store_servers].concat();

        let ((files, matrix), known_files) = match inventory.nodes[&rank_nodes[0]].sees_input {
            true => ((Vec::new(), problem.matrix.clone()), own_files),
            false => (problem.shipped(), Vec::new()),
        };
        let calibration = calibrate::sample_time(run, &choice);
        let task = Task::Solve(Box::new(Assignment {
            matrix,
            known_files,
            right_hand_sides: problem.right_hand_sides.clone(),
            always_refine: solver.always_refine,
            plan: choice.plan.clone(),
            calibration,
            store: run.store.clone(),
            resume: run.saved.iter().rev().map(|saved| saved.number).collect(),
            slowed: run.surveyor.slowed(),
            buddies: buddies.clone(),
        }));
        run.journal.begin(if files.is_empty() { Phase::Launch } else { Phase::Data });
        let with_files = |job| files.into_iter().fold(job, |job: Job, (file, name)| job.input(file, name));
        Ok(Self {
            job: solver.dispatch.start(&rank_nodes, &task, with_files)?,
            saved_at: run.journal.spent(Phase::Solve),
            run,
            choice,
            rank_nodes,
            buddies,
            calibrates: calibration.is_some(),
            monitor: None,
            patience: FIRST_PATIENCE,
            ignores_violations: false,
            interval,
            readings: Readings::default(),
        })
    }

    fn watch(&mut self) -> Watched<Infallible> {
        let [launch, data] = [Phase::Launch, Phase::Data].map(|phase| self.run.journal.spent(phase));
        self.wait_until(|this| this.readings.columns_done.is_some())?;
        self.run.launch_seconds = (self.run.journal.spent(Phase::Launch) - launch).as_secs_f64();
        if self.readings.resumed.is_none() {
            let sending = super::delivery(self.run.problem).loading(self.run.inventory(), &self.choice.ranks);
            self.run.load_seconds =
                ((self.run.journal.spent(Phase::Data) - data).as_secs_f64() - sending).max(0.0);
        }
        if self.readings.resumed.is_none() && self.run.has_worked {
            self.run.journal.tell(Event::Restarted);
        }
        self.calibrates.then(|| self.calibrate()).transpose()?;
        self.run.has_worked = true;
        let predicted_seconds = self.agree_on_contract()?;
        if self.calibrates {
            self.run.calibrated_seconds = Some(predicted_seconds);
        }
        let nodes = self.run.inventory().names(&self.choice.ranks);
        self.run.journal.tell(Event::Committed {
            nodes,
            predicted_seconds,
            checkpoint: self.readings.resumed,
        });
        loop {
            self.listen()?;
            let Some((monitor, since)) =
                self.monitor.as_ref().filter(|_| self.run.journal.phase() == Phase::Solve)
            else {
                continue;
            };
            let (solving, remaining) = (self.run.journal.spent(Phase::Solve), monitor.remaining());
            if let Some(violation) = monitor.violation(solving - *since).filter(|_| !self.ignores_violations)
            {
                self.review(violation.slowdown, remaining.as_secs_f64())?;
            } else if self.is_checkpoint_due(solving, remaining) {
                if self.save(true)? && self.needs_other_buddies(remaining) {
                    let next = Next { choice: self.choice.clone(), from_checkpoint: true };
                    return Err(Break::Ending(Ending::Moved(Box::new(next))));
                }
                self.job.tell(&Order::GoOn);
            }
        }
    }

    /// Predicts the rest of the work by what is now known of the nodes, and holds the job to that.
    fn agree_on_contract(&mut self) -> Result<f64> {
        let plan = self.rest_from(self.readings.columns_done.unwrap_or(0))?;
        let time =
            |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::from_secs(u32::MAX.into()));
        let milestones: Vec<_> = plan
            .timeline()
            .map(|(progress, seconds)| (progress.fraction() - ROUNDING / 2.0, time(seconds)))
            .collect();
        // Single panels are too uneven to be judged.
        let patience =
            milestones.get(1).map_or(self.patience, |&(_, two_panels)| self.patience.max(two_panels));
        let contract =
            Contract::new(Factorization::SENSOR, milestones).ok().map(|contract| contract.patience(patience));
        let since = self.run.journal.spent(Phase::Solve);
        self.monitor = contract.map(|contract| (Monitor::new(contract, self.choice.ranks.len()), since));
        Ok(plan.predicted_seconds())
    }

    /// This job's plan from that column on, by what is now known of the nodes.
    fn rest_from(&self, columns_done: usize) -> Result<Plan> {
        let reserved = System::vector_bytes(self.run.problem.shape());
        let machines = self.run.inventory().machines(&self.choice.ranks, reserved)?;
        self.choice.plan.reassess(&machines, columns_done).map_err(Error::from_lu)
    }

    fn end(self, reason: Break) -> Ending {
        let Self { run, job, rank_nodes, .. } = self;
        run.journal.begin(Phase::Launch);
        match &reason {
            Break::JobEnded => {}
            Break::Ending(Ending::Moved(_)) => {
                job.tell(&Order::Leave);
                // Ranks that meet a loss wait to be stopped.
                while !matches!(job.next_event(Duration::MAX), Some(JobEvent::Lost { .. } | JobEvent::Ended))
                {
                }
                job.stop("the job has moved");
            }
            Break::Abandoned(_) => job.stop("the job has moved"),
            Break::Ending(_) => job.stop("the solver has given up this job"),
        }
        match (job.finish::<SolveResult>(), reason) {
            (Err(Failure::Fatal(error)), _) => Ending::Failed(Failure::Fatal(error)),
            (Ok(Some(Ok(solution))), _) => Ending::Solved(solution),
            (_, Break::Ending(ending)) => ending,
            (_, Break::Abandoned(next)) => Ending::Moved(next),
            (Ok(Some(Err(error))), _) => Ending::Failed(run.classify(error)),
            (Ok(None), _) => {
                Ending::Failed(Failure::Job("the ranks lost their line to the solver".to_owned()))
            }
            // The loss of all ranks is not reported as a loss.
            (Err(Failure::Job(cause)), _) if distinct(&rank_nodes).len() == 1 => {
                Ending::Lost(vec![rank_nodes[0]], cause)
            }
            (Err(failure), _) => Ending::Failed(failure),
        }
    }
}

impl Run<'_> {
    /// A node that has less memory than it had is a refusal. The ranks' other errors would recur anywhere.
    fn classify(&self, error: tierlink_lu::Error) -> Failure {
        if let tierlink_lu::Error::Input(tierlink_matrix::Error::Memory { node, .. }) = &error
            && let Some(node) = self.solver.dispatch.topology.node_named(node)
        {
            return Failure::Node(node, error.to_string());
        }
        Failure::Fatal(Error::from_lu(error))
    }
}
