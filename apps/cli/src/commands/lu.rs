//! `tierlink lu`.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;
use tierlink::Comm;
use tierlink_lu::{Error, Machines, Options, Pivoting, Plan, Solution, System};
use tierlink_matrix::{Format, MatrixFile, Shape, check_writable, write_columns, write_vector};

use super::matrix::{Pair, noted};
use crate::failure::{Failure, Result};
use crate::output::Output;

pub(super) const PROGRESS_STEPS: u64 = 1000;

/// Solve a dense linear system by LU factorization, on any number of ranks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tierlink run -n 4 tierlink lu --size 8000
  tierlink run -n 4 tierlink lu --matrix a.mtx --rhs b.mtx --output x.mtx")]
pub(crate) struct Args {
    #[command(flatten)]
    system: SystemArgs,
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
    ranks: usize,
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
    crate::ranks::run(output, |world| solve(&args.system, world, output.for_rank(world.rank())))
}

fn solve(args: &SystemArgs, world: &Comm, output: Output) -> Result {
    let target = match &args.output {
        Some(path) => Some((path, Format::for_output(path, None, true)?)),
        None => None,
    };
    let unless_overwritten = |file: MatrixFile| match target {
        Some((path, format)) => file.check_output(path, format).map(|()| noted(file, output)),
        None => Ok(noted(file, output)),
    };
    let mut system = match &args.matrix {
        Some(path) => System::from_file(unless_overwritten(args.pair.open(world, path)?)?)?,
        None => System::random(world, args.size.unwrap_or(0), args.seed)?,
    };
    let mut is_vector = false;
    if let Some(path) = &args.rhs {
        let file = unless_overwritten(MatrixFile::open(world, path)?)?;
        is_vector = file.is_vector();
        system = system.with_right_hand_sides(&file)?;
    }
    if let Some(path) = &args.output {
        check_writable(world, path)?;
    }
    let system = system.always_refine(args.refine);
    let options = Options::new().block(args.block).grid(args.grid).pivoting(args.pivoting);
    let plan = Plan::choose(&Machines::of(world)?, system.shape().rows, &options)?;

    let mut bar = None;
    let solution = system.solve(&plan, |progress| {
        let bar = bar.get_or_insert_with(|| output.progress("factoring", PROGRESS_STEPS));
        bar.set_position((progress.fraction() * PROGRESS_STEPS as f64) as u64);
    });
    drop(bar);
    let solution = solution?;

    match target {
        Some((path, format)) if is_vector => {
            write_vector(world, system.shape().rows, &solution.x, path, format)?
        }
        Some((path, format)) => write_columns(world, system.shape(), &solution.x, path, format)?,
        None => {}
    }
    let report = Report {
        size: system.shape().rows,
        right_hand_sides: system.shape().cols,
        ranks: world.size(),
        grid: plan.layout().grid().to_string(),
        block: plan.block_size(),
        pivoting: plan.pivoting(),
        shares: (0..world.size()).map(|rank| plan.share(rank)).collect(),
        seconds: solution.seconds,
        gflops: system.flops() / solution.seconds / 1e9,
        quality: Quality::of(&solution),
    };
    warn_if_sensitive(&solution, output);
    output.report(&report, &report)
}

/// The solution is accurate for the entries as they are. But they may be measured, or rounded from decimals.
pub(super) fn warn_if_sensitive(solution: &Solution, output: Output) {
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
        writeln!(f, "system     {size} x {size}, right-hand sides: {right_hand_sides}")?;
        let idle = match self.shares.iter().filter(|&&share| share == 0.0).count() {
            0 => String::new(),
            idle => format!(" ({idle} of them idle)"),
        };
        writeln!(f, "layout     {grid} ranks{idle}, blocks of {block}, {pivoting} pivoting")?;
        writeln!(f, "time       {seconds:.3} s, {gflops:.2} GFLOP/s")?;
        write!(f, "{quality}")
    }
}

impl Quality {
    pub(super) fn of(solution: &Solution) -> Self {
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
