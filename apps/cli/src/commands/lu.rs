//! `tierlink lu`.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;
use tierlink::Comm;
use tierlink_lu::{Error, Event, Job, Options, Outcome, Pivoting, Precision, Shortcoming, Solution};
use tierlink_matrix::{OpenOptions, Shape};

use super::matrix::Pair;
use crate::failure::{Failure, Result};
use crate::output::Output;

pub(super) const PROGRESS_STEPS: u64 = 1000;

/// Solve a dense linear system by LU factorization, on any number of ranks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tierlink run -n 4 tierlink lu --size 8000
  tierlink run -n 4 tierlink lu --matrix a.mtx --rhs b.mtx --output x.mtx
  tierlink run -n 2 tierlink lu --size 20000 --precision mixed --threads 8")]
pub(crate) struct Args {
    #[command(flatten)]
    system: SystemArgs,
    /// double; mixed, which factors in f32 and refines to the accuracy of double; or single
    #[arg(long, default_value_t)]
    precision: Precision,
    /// Generate a complex system; files are solved as complex if they are
    #[arg(long, conflicts_with = "matrix")]
    complex: bool,
    /// The threads with which each rank computes
    #[arg(long, value_name = "T", default_value_t = 1)]
    threads: usize,
}

/// The options that `lu` and `solve` share.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("system").required(true))]
pub(super) struct SystemArgs {
    /// Generate N equations, with entries uniform in +-0.5
    #[arg(long, value_name = "N", group = "system", conflicts_with_all = ["values", "shape"])]
    pub size: Option<usize>,
    /// Read the matrix from a path or http(s) URL: Matrix Market, .npy, .npz, a table, or a pair's index file; also packed
    #[arg(long, value_name = "FILE", group = "system")]
    pub matrix: Option<PathBuf>,
    /// Read right-hand sides, one a column [default: ones, or random with --size]
    #[arg(long, value_name = "FILE")]
    pub rhs: Option<PathBuf>,
    /// Write the solution: as .npy, .csv, .tsv or a pair (.idx) if the name ends so, else as Matrix Market; .gz and .xz compress
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The side of a block [default: the fastest predicted]
    #[arg(long, value_name = "B")]
    pub block: Option<usize>,
    /// The rows and columns of the process grid [default: the fastest predicted]
    #[arg(long, value_name = "PxQ")]
    pub grid: Option<Shape>,
    /// partial or tournament [default: tournament where a grid column crosses slow links]
    #[arg(long)]
    pub pivoting: Option<Pivoting>,
    /// Refine the solution to the last bit, and not only to twelve digits
    #[arg(long)]
    pub refine: bool,
    /// Which of the generated systems
    #[arg(long, default_value_t = 1, conflicts_with = "matrix")]
    pub seed: u64,
    #[command(flatten)]
    pub pair: Pair,
}

#[derive(Serialize)]
struct Report {
    size: usize,
    right_hand_sides: usize,
    complex: bool,
    precision: Precision,
    fallback: Option<Shortcoming>,
    ranks: usize,
    threads: usize,
    grid: String,
    block: usize,
    pivoting: Pivoting,
    /// Each rank's part of the matrix.
    shares: Vec<f64>,
    seconds: f64,
    gflops: f64,
    #[serde(flatten)]
    quality: Quality,
}

#[derive(Serialize)]
pub(super) struct Quality {
    residual: f64,
    backward_error: f64,
    condition: f64,
    refinements: usize,
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    crate::ranks::run(output, |world| solve(&args, world, output.for_rank(world.rank())))
}

fn solve(args: &Args, world: &Comm, output: Output) -> Result {
    let Args { system, threads, .. } = args;
    let job = match &system.matrix {
        Some(path) => {
            Job::file(path, OpenOptions::new().values(system.pair.values.clone()).shape(system.pair.shape))
        }
        None => Job::random(system.size.unwrap_or(0), system.seed),
    };
    let job = job.right_hand_sides(system.rhs.clone()).output(system.output.clone());
    let job = job.complex(args.complex).precision(args.precision).always_refine(system.refine);
    let options =
        Options::new().block(system.block).grid(system.grid).pivoting(system.pivoting).threads(*threads);
    if let Some(cpus) = std::thread::available_parallelism().ok().filter(|cpus| cpus.get() < *threads) {
        output.warn(format_args!(
            "this rank has CPUs for {cpus} of its {threads} threads; see --map-by slot:PE=N"
        ));
    }

    let mut bar = None;
    let outcome = job.run(world, &options, &mut |event| match event {
        Event::Note(note) => output.note(note),
        Event::Progress(progress) => {
            let bar = bar.get_or_insert_with(|| output.progress("factoring", PROGRESS_STEPS));
            bar.set_position((progress.fraction() * PROGRESS_STEPS as f64) as u64);
        }
        _ => {}
    });
    drop(bar);
    let Outcome { shape, is_complex, flops, plan, solution, .. } = outcome?;

    let report = Report {
        size: shape.rows,
        right_hand_sides: shape.cols,
        complex: is_complex,
        precision: solution.precision,
        fallback: solution.fallback,
        ranks: world.size(),
        threads: plan.threads(),
        grid: plan.layout().grid().to_string(),
        block: plan.block_size(),
        pivoting: plan.pivoting(),
        shares: (0..world.size()).map(|rank| plan.share(rank)).collect(),
        seconds: solution.seconds,
        gflops: flops / solution.seconds / 1e9,
        quality: Quality::of(&solution),
    };
    warn_if_sensitive(&solution, output);
    output.report(&report, &report)
}

/// The solution is accurate for the entries as they are. But they may be measured, or rounded from decimals.
pub(super) fn warn_if_sensitive<T>(solution: &Solution<T>, output: Output) {
    if solution.is_doubtful() {
        output.warn(format_args!(
            "the matrix is ill-conditioned: the solution is accurate for these entries, but a relative change in \
             them may be magnified {:.1e} times",
            solution.sensitivity
        ));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, right_hand_sides, grid, block, pivoting, seconds, gflops, quality, .. } = self;
        let field = if self.complex { ", complex" } else { "" };
        writeln!(f, "system     {size} x {size}{field}, right-hand sides: {right_hand_sides}")?;
        match (self.precision, self.fallback) {
            (precision, Some(cause)) => writeln!(f, "precision  {precision}, and not mixed: {cause}")?,
            (Precision::Double, None) => {}
            (precision, None) => writeln!(f, "precision  {precision}")?,
        }
        let threads = if self.threads > 1 { format!(" of {} threads", self.threads) } else { String::new() };
        let idle = match self.shares.iter().filter(|&&share| share == 0.0).count() {
            0 => String::new(),
            idle => format!(" ({idle} of them idle)"),
        };
        writeln!(f, "layout     {grid} ranks{threads}{idle}, blocks of {block}, {pivoting} pivoting")?;
        writeln!(f, "time       {seconds:.3} s, {gflops:.2} GFLOP/s")?;
        write!(f, "{quality}")
    }
}

impl Quality {
    pub(super) fn of<T>(solution: &Solution<T>) -> Self {
        let Solution { residual, backward_error, condition, refinements, .. } = *solution;
        Self { residual, backward_error, condition, refinements }
    }
}

impl fmt::Display for Quality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "residual   {:.2e} (scaled as in HPL; under {} passes)",
            self.residual,
            Solution::RESIDUAL_LIMIT
        )?;
        writeln!(f, "backward   {:.2e} (componentwise error)", self.backward_error)?;
        if self.refinements > 0 {
            writeln!(f, "refined    {} times", self.refinements)?;
        }
        writeln!(f, "condition  about {:.1e}", self.condition)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Comm(error) => error.into(),
            Error::Input(error) => error.into(),
            error => Self::failed(error).on_every_rank(),
        }
    }
}
