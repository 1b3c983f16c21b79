//! `tierlink solve`.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use tierlink_solve::{Breakdown, Checkpoints, Entry, Error, Event, Problem, Selection, Solver};
use tierlink_topology::hostlist::compress;

use super::lu::{PROGRESS_STEPS, Quality, SystemArgs, warn_if_sensitive};
use crate::failure::{Failure, Result};
use crate::files::OutputFile;
use crate::hosts::Hosts;
use crate::output::Output;
use crate::values::parse_time;

/// Solve a dense linear system on whichever nodes will do it soonest
///
/// It measures the nodes and links, predicts the time on promising sets of nodes, and runs the best. A job
/// that falls behind is moved if that pays, and one that loses a node goes on without it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tierlink solve --topology grid.toml --matrix a.mtx --rhs b.mtx --output x.mtx
  tierlink solve --topology grid.toml --size 20000 --dry-run")]
pub(crate) struct Args {
    #[command(flatten)]
    system: SystemArgs,
    /// Show the candidates, their predicted times and why the winner won, and solve nothing
    #[arg(long)]
    dry_run: bool,
    /// Take the topology's figures as they are, and reach no node
    #[arg(long, requires = "dry_run")]
    no_probe: bool,
    /// Take the fastest nodes that use at least this part of their speed, such as 0.7
    #[arg(long, value_name = "FRACTION", default_value_t = 0.0)]
    min_efficiency: f64,
    /// Stay on the chosen nodes even if the job falls behind
    #[arg(long)]
    no_migrate: bool,
    /// Computing time between checkpoints [default: 20 times what one costs]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    checkpoint_interval: Option<Duration>,
    /// Write a checkpoint only to migrate, and start again after a loss
    #[arg(long, conflicts_with = "checkpoint_interval")]
    no_checkpoints: bool,
    /// Where each node keeps checkpoints [default: its temporary folder]
    #[arg(long, value_name = "DIR")]
    checkpoint_dir: Option<PathBuf>,
    /// Keep the checkpoints if the run ends early, note them in this file, and resume from it if it exists
    #[arg(long, value_name = "FILE", conflicts_with = "no_checkpoints")]
    checkpoint: Option<PathBuf>,
    /// Where measurements are kept between runs [default: ~/.local/state/tierlink/history.json]
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// Measure everything afresh, and keep nothing
    #[arg(long, conflicts_with = "history")]
    no_history: bool,
    #[command(flatten)]
    hosts: Hosts,
}

#[derive(Serialize)]
struct Report<'a> {
    size: usize,
    right_hand_sides: usize,
    #[serde(flatten)]
    selection: &'a Selection,
    #[serde(flatten)]
    run: Option<Run<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    seconds: f64,
    #[serde(flatten)]
    quality: Quality,
    final_nodes: &'a [String],
    checkpoints: usize,
    migrations: usize,
    recoveries: usize,
    breakdown: Breakdown,
    events: &'a [Entry],
}

pub(crate) fn run(args: &Args, output: Output) -> Result {
    // The solver checks the output against the files that it knows by name.
    OutputFile::check(args.system.output.as_deref(), args.hosts.file())?;
    let (problem, solver) = (problem(&args.system)?, solver(args)?);
    problem.notes().iter().for_each(|note| output.note(note));
    let (size, right_hand_sides) = (problem.shape().rows, problem.shape().cols);
    let bar = output.progress("solving", PROGRESS_STEPS);
    let observe = |event: &Event| match event {
        Event::Progress { fraction, .. } => bar.set_position((fraction * PROGRESS_STEPS as f64) as u64),
        Event::Warning { .. } | Event::Unavailable { .. } | Event::Damaged { .. } | Event::Lost { .. } => {
            bar.suspend(|| output.warn(event))
        }
        _ => bar.suspend(|| output.note(event)),
    };
    if args.dry_run {
        let selection =
            if args.no_probe { solver.select_as_stated(&problem) } else { solver.select(&problem, observe) };
        bar.finish_and_clear();
        let selection = &selection?;
        return output.report(&Report { size, right_hand_sides, selection, run: None }, selection);
    }

    let solved = solver.solve_observed(&problem, observe);
    bar.finish_and_clear();
    let solved = solved?;
    let count =
        |is_kind: fn(&Event) -> bool| solved.events.iter().filter(|entry| is_kind(&entry.event)).count();
    let run = Run {
        seconds: solved.solution.seconds,
        quality: Quality::of(&solved.solution),
        final_nodes: &solved.final_nodes,
        checkpoints: count(|event| matches!(event, Event::Checkpoint { .. })),
        migrations: count(|event| matches!(event, Event::Migrated { .. })),
        recoveries: count(|event| matches!(event, Event::Lost { .. })),
        breakdown: solved.breakdown,
        events: &solved.events,
    };
    let report = Report { size, right_hand_sides, selection: &solved.selection, run: Some(run) };
    warn_if_sensitive(&solved.solution, output);
    output.report(&report, &report)
}

fn problem(args: &SystemArgs) -> Result<Problem> {
    let problem = match &args.matrix {
        Some(path) => Problem::pair(path, args.pair.values.as_deref(), args.pair.shape)?,
        None => Problem::random(args.size.unwrap_or(0), args.seed)?,
    };
    Ok(args.rhs.iter().try_fold(problem, Problem::with_right_hand_sides)?)
}

fn solver(args: &Args) -> Result<Solver> {
    let Args { system, hosts, .. } = args;
    let checkpoints = if args.no_checkpoints { Checkpoints::Never } else { Checkpoints::default() };
    let solver = Solver::new(hosts.topology()?.unwrap_or_else(tierlink_launch::survey::this_machine))
        .login(hosts.login())
        .settings(hosts.settings())
        .handle_signals()
        .block(system.block)
        .grid(system.grid)
        .pivoting(system.pivoting)
        .min_efficiency(args.min_efficiency)
        .always_refine(system.refine)
        .migrate(!args.no_migrate)
        .checkpoints(args.checkpoint_interval.map_or(checkpoints, Checkpoints::Every));
    let solver = system.output.iter().fold(solver, Solver::output);
    let solver = args.checkpoint_dir.iter().fold(solver, Solver::checkpoint_dir);
    let solver = args.checkpoint.iter().fold(solver, Solver::checkpoint_file);
    Ok(if args.no_history { solver.no_history() } else { args.history.iter().fold(solver, Solver::history) })
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { size, right_hand_sides, .. }, chosen) = (self, &self.selection.chosen);
        writeln!(f, "system     {size} x {size}, right-hand sides: {right_hand_sides}")?;
        writeln!(f, "nodes      {}", compress(&chosen.nodes))?;
        writeln!(
            f,
            "layout     {} ranks, blocks of {}, {} pivoting",
            chosen.grid, chosen.block, chosen.pivoting
        )?;
        let Some(Run {
            seconds, quality, final_nodes, checkpoints, migrations, recoveries, breakdown, ..
        }) = &self.run
        else {
            return Ok(());
        };
        if migrations + recoveries > 0 {
            writeln!(
                f,
                "ended on   {} (migrations: {migrations}, recoveries: {recoveries})",
                compress(*final_nodes)
            )?;
        }
        writeln!(
            f,
            "time       {seconds:.3} s to factor and solve, {:.3} s predicted",
            chosen.predicted_seconds
        )?;
        writeln!(f, "{quality}")?;
        let parts = [
            ("selection", breakdown.selection),
            ("launch", breakdown.launch),
            ("data movement", breakdown.data_movement),
            ("solve", breakdown.solve),
            (&format!("checkpoints ({checkpoints})"), breakdown.checkpoints),
            ("check", breakdown.check),
            ("total", breakdown.total),
        ];
        parts.iter().try_for_each(|(name, seconds)| {
            writeln!(f, "{name:<16} {seconds:>9.3} s {:>4.0}%", 100.0 * seconds / breakdown.total)
        })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Storage(error) => error.into(),
            error => Self::new(error.status(), error),
        }
    }
}
