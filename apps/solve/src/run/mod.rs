//! One call from start to end: select, commit, watch, and begin again wherever the last job left off.

mod attempt;
mod costs;
mod journal;
mod record;
mod reselect;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tierlink_lu::Solution;
use tierlink_matrix::FileIdentity;

use self::attempt::{Attempt, Ending};
use self::journal::Journal;
use crate::dispatch::Failure;
use crate::protocol::{Phase, StoreName, Task};
use crate::select::{Choice, Demand, explain, search};
use crate::survey::{Inventory, Surveyor, with_ideal_links};
use crate::{Entry, Error, Event, Problem, Report, Result, Selection, Solver};

/// Jobs that may fail in a row with no node at fault.
const UNEXPLAINED_FAILURES: usize = 3;
/// A node that was lost this often is not used again, even if it answers and the others are too few.
const LOSSES_PER_NODE: usize = 2;
/// If one node is best, links are probed only where ideal ones would gain this time, and this part of it.
const PROBING_SECONDS: f64 = 0.3;
const MODEL_ERROR: f64 = 0.08;
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(30);
/// For a node that was lost, and is likely not to answer.
const REMOVAL_TIMEOUT_IF_LOST: Duration = Duration::from_secs(3);

/// A complete checkpoint.
#[derive(Clone, Debug)]
struct Saved {
    number: u32,
    block: usize,
    columns_done: usize,
    /// For each node that wrote shards, the nodes that have them.
    holders: Vec<Vec<usize>>,
}

/// Where the next job runs, and what it starts from.
#[derive(Clone, Debug)]
struct Next {
    choice: Choice,
    from_checkpoint: bool,
}

pub(crate) struct Run<'a> {
    solver: &'a Solver,
    problem: &'a Problem,
    journal: Journal<'a>,
    surveyor: Surveyor<'a>,
    store: StoreName,
    /// The matrix's files as the first job found them.
    first_files: Vec<FileIdentity>,
    /// The checkpoints that can be used, the oldest first, and how many were ever ordered.
    saved: Vec<Saved>,
    ordered: u32,
    /// The nodes that may have files of ours.
    nodes_with_files: BTreeSet<usize>,
    losses: BTreeMap<usize, usize>,
    /// Whether any job has begun to compute, in this call or in the one whose checkpoints it has taken over.
    has_worked: bool,
    /// Of the matrix, if checkpoints are to outlive the call.
    fingerprint: String,
    /// What the latest job took to start, and to load the input.
    launch_seconds: f64,
    load_seconds: f64,
    /// The first job's predicted time, if its ranks have corrected the survey before they began.
    calibrated_seconds: Option<f64>,
}

/// Measures everything and selects, but commits nothing.
pub(crate) fn dry_run(
    solver: &Solver,
    problem: &Problem,
    observe: &mut dyn FnMut(&Event),
) -> Result<Selection> {
    let mut run = Run::new(solver, problem, observe);
    run.surveyor.measure_nodes(&problem.identities()?)?;
    if run.inventory().nodes.is_empty() {
        let cause = run.take_last_refusal();
        let message = format!("no node answers, so the topology's figures stand in for measurements{cause}");
        run.journal.tell(Event::Warning { message });
        return dry_run_as_stated(solver, problem);
    }
    run.survey(Surveyor::measure_links)?;
    Ok(explain(run.inventory(), &rank(solver, problem, run.inventory())?, solver.min_efficiency))
}

pub(crate) fn dry_run_as_stated(solver: &Solver, problem: &Problem) -> Result<Selection> {
    let inventory = Inventory::as_stated(&solver.dispatch.topology);
    Ok(explain(&inventory, &rank(solver, problem, &inventory)?, solver.min_efficiency))
}

/// The sets of nodes for a start from the input, the best first.
fn rank(solver: &Solver, problem: &Problem, inventory: &Inventory) -> Result<Vec<Choice>> {
    let delivery = delivery(problem);
    search(inventory, &demand(solver, problem), &|ranks| delivery.loading(inventory, ranks))
}

fn delivery(problem: &Problem) -> costs::Delivery {
    costs::Delivery {
        file_bytes: problem.file_bytes() as f64,
        matrix_bytes: 8.0 * (problem.shape().rows as f64).powi(2),
    }
}

fn demand(solver: &Solver, problem: &Problem) -> Demand {
    Demand {
        shape: problem.shape(),
        options: tierlink_lu::Options::new().block(solver.block).pivoting(solver.pivoting),
        has_block: solver.block.is_some(),
        grid: solver.grid,
        min_efficiency: solver.min_efficiency,
    }
}

impl<'a> Run<'a> {
    fn new(solver: &'a Solver, problem: &'a Problem, observe: &'a mut dyn FnMut(&Event)) -> Self {
        let parent = solver
            .checkpoint_dir
            .as_ref()
            .map(|dir| std::path::absolute(dir).unwrap_or_else(|_| dir.clone()));
        Self {
            solver,
            problem,
            journal: Journal::new(observe),
            surveyor: Surveyor::new(&solver.dispatch, solver.history.as_deref()),
            store: StoreName {
                parent: parent.map(Into::into),
                run: format!("{:016x}", RandomState::new().hash_one(0)),
            },
            first_files: Vec::new(),
            saved: Vec::new(),
            ordered: 0,
            nodes_with_files: BTreeSet::new(),
            losses: BTreeMap::new(),
            has_worked: false,
            fingerprint: String::new(),
            launch_seconds: 0.0,
            load_seconds: 0.0,
            calibrated_seconds: None,
        }
    }

    pub fn solve(
        solver: &'a Solver,
        problem: &'a Problem,
        observe: &'a mut dyn FnMut(&Event),
    ) -> Result<Report> {
        solver
            .output
            .as_deref()
            .map(|path| problem.check_output(path, solver.history.as_ref()))
            .transpose()?;
        let mut run = Self::new(solver, problem, observe);
        run.read_record()?;
        let ended = run.until_solved();
        // Checkpoints that are not meant to last make room for the solution first.
        if solver.checkpoint_file.is_none() {
            run.remove_checkpoints();
        }
        run.journal.begin(Phase::Data);
        let ended = ended.and_then(|ended| match &solver.output {
            Some(path) => problem.write_solution(path, &ended.2.x).map(|()| ended),
            None => Ok(ended),
        });
        run.finish_record(ended.as_ref().err());
        let (mut selection, last, mut solution) = ended?;
        selection.chosen.predicted_seconds =
            run.calibrated_seconds.unwrap_or(selection.chosen.predicted_seconds);
        run.learn_from(&last, solution.seconds);
        let breakdown = run.journal.breakdown(solution.seconds);
        solution.seconds = breakdown.solve;
        let final_nodes = run.inventory().names(&last.ranks);
        Ok(Report { solution, selection, final_nodes, breakdown, events: run.journal.events })
    }

    /// Returns the choice that was first committed, the last, and its result.
    fn until_solved(&mut self) -> Result<(Selection, Choice, Solution)> {
        self.measure_nodes()?;
        let (mut selection, mut next) = self.select_afresh()?;
        if self.has_worked {
            next = self.select_after_loss()?;
        }
        let mut unexplained = 0;
        loop {
            let ending = Attempt::run(self, &next);
            self.journal.begin(Phase::Selection);
            match ending {
                Ending::Solved(solution) => return Ok((selection, next.choice, solution)),
                Ending::Moved(to) => {
                    next = *to;
                    continue;
                }
                Ending::Lost(nodes, cause) => self.note_loss(&nodes, cause)?,
                Ending::Failed(Failure::Fatal(error)) => return Err(error),
                Ending::Failed(Failure::Node(node, cause)) => {
                    self.surveyor.leave_out(node, cause);
                    self.survey(|surveyor| surveyor.check_alive(&surveyor.nodes()))?;
                }
                Ending::Failed(Failure::Job(cause)) => {
                    let alive = self.inventory().nodes.len();
                    self.note_loss(&[], cause.clone())?;
                    unexplained = if self.inventory().nodes.len() < alive { 0 } else { unexplained + 1 };
                    if unexplained == UNEXPLAINED_FAILURES {
                        return Err(Error::grid(format_args!(
                            "{unexplained} jobs in a row have failed, the last because {cause}"
                        )));
                    }
                }
            }
            next = self.or_with_lost_nodes(|run| {
                if run.has_worked {
                    return run.select_after_loss();
                }
                let (new_selection, next) = run.select_afresh()?;
                selection = new_selection;
                Ok(next)
            })?;
        }
    }

    fn measure_nodes(&mut self) -> Result<()> {
        self.surveyor.measure_nodes(&self.problem.identities()?)?;
        if self.inventory().nodes.is_empty() {
            return Err(Error::grid(format_args!("no node answers{}", self.take_last_refusal())));
        }
        self.survey(|_| Ok(()))
    }

    /// The matrix's files for the next job. They must not have changed since the first, whose work it may resume.
    fn unchanged_files(&mut self) -> Result<Vec<FileIdentity>> {
        let (paths, files): (Vec<_>, Vec<_>) = self.problem.identities()?.into_iter().unzip();
        if let Some(at) =
            self.first_files.iter().zip(&files).position(|(first, now)| first.is_modified_in(now))
        {
            let name = paths[at].display();
            return Err(Error::input(format_args!("cannot read {name}: it was changed while it was in use")));
        }
        self.first_files.clone_from(&files);
        Ok(files)
    }

    /// Where all nodes have refused, one cause stands for all, as the end of a sentence.
    fn take_last_refusal(&mut self) -> String {
        let mut last = String::new();
        for event in std::mem::take(&mut self.surveyor.events) {
            match event {
                Event::Unavailable { node, cause } => last = format!("; node {node}: {cause}"),
                event => self.journal.tell(event),
            }
        }
        last
    }

    fn select_afresh(&mut self) -> Result<(Selection, Next)> {
        let mut ranking = rank(self.solver, self.problem, self.inventory())?;
        let may_gain = |single: &Choice| -> Result<bool> {
            let at_best = rank(self.solver, self.problem, &with_ideal_links(self.inventory())?)?[0].seconds();
            Ok(single.seconds() - at_best > PROBING_SECONDS.max(MODEL_ERROR * at_best))
        };
        if ranking[0].nodes().len() > 1 || may_gain(&ranking[0])? {
            self.survey(Surveyor::measure_links)?;
            ranking = rank(self.solver, self.problem, self.inventory())?;
        }
        let selection = explain(self.inventory(), &ranking, self.solver.min_efficiency);
        if ranking[0].efficiency < self.solver.min_efficiency {
            self.journal.tell(Event::Warning { message: selection.reason.clone() });
        }
        Ok((selection, Next { choice: ranking[0].clone(), from_checkpoint: false }))
    }

    fn note_loss(&mut self, nodes: &[usize], cause: String) -> Result<()> {
        for node in nodes {
            self.surveyor.inventory.nodes.remove(node);
            *self.losses.entry(*node).or_default() += 1;
        }
        self.journal.tell(Event::Lost { nodes: self.inventory().names(nodes), cause });
        self.survey(|surveyor| surveyor.check_alive(&surveyor.nodes()))
    }

    /// Often only a process has died. If the other nodes cannot do the work, lost ones that answer may rejoin.
    fn or_with_lost_nodes(&mut self, mut select: impl FnMut(&mut Self) -> Result<Next>) -> Result<Next> {
        let refusal = match select(self) {
            Err(refusal @ (Error::Memory { .. } | Error::Grid(_))) => refusal,
            other => return other,
        };
        let mut stated = Inventory::as_stated(&self.solver.dispatch.topology).nodes;
        stated.retain(|node, _| {
            !self.inventory().nodes.contains_key(node)
                && self.losses.get(node).is_some_and(|&losses| losses < LOSSES_PER_NODE)
        });
        if !stated.is_empty() {
            self.surveyor.inventory.nodes.extend(stated);
            self.measure_nodes()?;
        }
        let outcome = if self.losses.is_empty() { Err(refusal) } else { select(self) };
        outcome.map_err(|error| match error {
            Error::Memory { .. } | Error::Grid(_) => {
                Error::grid(format_args!("the nodes that are left cannot go on: {error}"))
            }
            error => error,
        })
    }

    /// An undisturbed job that was bound by arithmetic has measured its nodes for far longer than any survey.
    fn learn_from(&mut self, choice: &Choice, substitution: f64) {
        let seconds = self.journal.spent(Phase::Solve).as_secs_f64() + substitution;
        let is_routine = |entry: &Entry| {
            matches!(entry.event, Event::Committed { .. } | Event::Checkpoint { .. } | Event::Warning { .. })
        };
        let predicted = self.calibrated_seconds.unwrap_or(choice.plan.predicted_seconds());
        let arithmetic = with_ideal_links(self.inventory()).ok().and_then(|inventory| {
            Some(
                choice
                    .plan
                    .reassess(&inventory.machines(&choice.ranks, 0).ok()?, 0)
                    .ok()?
                    .predicted_seconds(),
            )
        });
        if seconds >= 1.0
            && self.journal.events.iter().all(is_routine)
            && arithmetic.is_some_and(|arithmetic| predicted <= (1.0 + MODEL_ERROR) * arithmetic)
        {
            self.surveyor.learn(&choice.nodes(), predicted / seconds);
            self.surveyor.events.drain(..).for_each(|event| self.journal.tell(event));
        }
    }

    /// Removes all checkpoints. Each node has a job of its own, so that one that is gone holds up no other.
    fn remove_checkpoints(&mut self) {
        self.journal.begin(Phase::Checkpoint);
        let (dispatch, task) = (&self.solver.dispatch, Task::RemoveCheckpoints(self.store.clone()));
        let start = |&node: &usize| {
            let time = if self.inventory().nodes.contains_key(&node) {
                REMOVAL_TIMEOUT
            } else {
                REMOVAL_TIMEOUT_IF_LOST
            };
            (node, dispatch.start(&[node], &task, |job| job.timeout(time)))
        };
        let mut failed = Vec::new();
        for nodes in Vec::from_iter(self.nodes_with_files.iter().copied()).chunks(8) {
            let jobs: Vec<_> = nodes.iter().map(start).collect();
            failed.extend(
                jobs.into_iter().filter_map(|(node, job)| {
                    job.and_then(|job| job.finish::<()>()).is_err().then_some(node)
                }),
            );
        }
        if !failed.is_empty() {
            let nodes = tierlink_topology::hostlist::compress(self.inventory().names(&failed));
            let message = format!(
                "checkpoints may be left on {nodes}, in folders named tierlink-solve-{}-*",
                self.store.run
            );
            self.journal.tell(Event::Warning { message });
        }
    }

    fn inventory(&self) -> &Inventory {
        &self.surveyor.inventory
    }

    /// Runs a measurement, and reports the events that it raises.
    fn survey(&mut self, work: impl FnOnce(&mut Surveyor<'a>) -> Result<()>) -> Result<()> {
        let outcome = work(&mut self.surveyor);
        self.surveyor.events.drain(..).for_each(|event| self.journal.tell(event));
        outcome
    }
}
