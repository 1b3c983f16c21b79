//! `tierlink kernel`.

use tierlink::{Comm, ErrorKind};
use tierlink_kernels::{Class, Outcome, Stencil, integer_sort, matmul, merge_sort};

use crate::failure::{Failure, Result};
use crate::output::Output;

/// Run a small parallel program that checks its own result (a rank program)
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tierlink run -n 4 --trace traces tierlink kernel stencil --shuffle 1")]
pub(crate) struct Args {
    #[command(subcommand)]
    kernel: Kernel,
}

#[derive(clap::Subcommand)]
enum Kernel {
    /// The integer sort of the NAS Parallel Benchmarks: all-to-all traffic
    #[command(after_help = "Example:\n  tierlink run -n 4 tierlink kernel is --class W")]
    Is {
        /// The problem size
        #[arg(long, value_enum, ignore_case = true, default_value = "S")]
        class: ClassName,
    },
    /// Merge sort: a scatter, then a tree of merges
    #[command(after_help = "Example:\n  tierlink run -n 4 tierlink kernel mergesort --size 1000000")]
    Mergesort {
        /// How many keys to sort
        #[arg(long, value_name = "N", default_value_t = 1 << 20)]
        size: usize,
        /// The seed of the keys
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Matrix multiplication: broadcasts along the rows and columns of a grid
    #[command(after_help = "Example:\n  tierlink run -n 4 tierlink kernel matmul --size 1024")]
    Matmul {
        /// The order of the matrices
        #[arg(long, value_name = "N", default_value_t = 512)]
        size: usize,
    },
    /// A Jacobi stencil: halo exchanges with up to four neighbours
    #[command(after_help = "Example:\n  tierlink run -n 4 tierlink kernel stencil --grid 2x2 --iters 50")]
    Stencil {
        /// The rows and columns of ranks [default: the squarest grid]
        #[arg(long, value_name = "PxQ", value_parser = lengths::<2>)]
        grid: Option<[usize; 2]>,
        /// The cells of each rank
        #[arg(long, value_name = "XxYxZ", value_parser = lengths::<3>, default_value = "32x32x1024")]
        block: [usize; 3],
        /// How many times to update the field
        #[arg(long = "iters", value_name = "N", default_value_t = 20)]
        iterations: usize,
        /// Scramble which ranks are neighbours
        #[arg(long, value_name = "SEED")]
        shuffle: Option<u64>,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "UPPER")]
enum ClassName {
    /// 2^16 keys
    S,
    /// 2^20 keys
    W,
    /// 2^23 keys
    A,
    /// 2^25 keys
    B,
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    crate::ranks::run(output, |world: &Comm| {
        let outcome = args.kernel.run(world).map_err(|error| match error.kind() {
            // The kernels refuse impossible sizes before they communicate.
            ErrorKind::Other => Failure::input(error).on_every_rank(),
            _ => error.into(),
        })?;
        let printed = output.for_rank(world.rank()).report(&outcome, &outcome);
        if outcome.verified { printed } else { Err(Failure::failed("the result is wrong").on_every_rank()) }
    })
}

impl Kernel {
    fn run(&self, world: &Comm) -> tierlink::Result<Outcome> {
        match *self {
            Self::Is { class: ClassName::S } => integer_sort(world, Class::S),
            Self::Is { class: ClassName::W } => integer_sort(world, Class::W),
            Self::Is { class: ClassName::A } => integer_sort(world, Class::A),
            Self::Is { class: ClassName::B } => integer_sort(world, Class::B),
            Self::Mergesort { size, seed } => merge_sort(world, size, seed),
            Self::Matmul { size } => matmul(world, size),
            Self::Stencil { grid, block, iterations, shuffle } => {
                Stencil::new(block, iterations).grid(grid).shuffle(shuffle).run(world)
            }
        }
    }
}

fn lengths<const N: usize>(text: &str) -> std::result::Result<[usize; N], String> {
    let lengths: Option<Vec<_>> = text.split(['x', 'X']).map(|length| length.trim().parse().ok()).collect();
    lengths.and_then(|it| it.try_into().ok()).ok_or_else(|| format!("expected {N} whole numbers joined by x"))
}
