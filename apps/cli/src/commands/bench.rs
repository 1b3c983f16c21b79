//! `tierlink bench`.

use std::path::PathBuf;

use tierlink::Comm;
use tierlink_bench::{Benchmark, Error, Report, Workload};

use crate::failure::{Failure, Result};
use crate::files::OutputFile;
use crate::output::Output;
use crate::ranks;
use crate::values::parse_size;

/// Time messages or a collective, and check the data that they move (a rank program)
///
/// Each figure is the median of five batches after one to warm up. In a batch all ranks start at the same
/// instant and the last to finish stops the watch, so `--iters 1` gives the completion time of one call.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tierlink run -n 2 tierlink bench pingpong --bytes 8..16MiB\n  \
                        tierlink run --topology grid.toml tierlink bench allreduce --algorithm auto,flat --svg plot.svg")]
pub(crate) struct Args {
    /// pingpong, rate, barrier, bcast, reduce, allreduce, gather, scatter, allgather, alltoall,
    /// reduce-scatter, scan or exscan
    ///
    /// pingpong reports half a round trip between ranks 0 and 1. rate reports the time per message, in windows
    /// of 64 non-blocking sends. Reductions sum doubles from one buffer into another.
    #[arg(value_name = "OP")]
    workload: Workload,
    /// Sizes, or ranges that double, as in 8,1KiB..1MiB; for operations with a block per rank, of one block
    #[arg(long, value_name = "SIZES", value_delimiter = ',', default_value = "8,1KiB,64KiB,1MiB", value_parser = parse_sweep)]
    bytes: Vec<Sweep>,
    /// Calls in a batch [default: as many as take 20 ms]
    #[arg(long, value_name = "N")]
    iters: Option<std::num::NonZeroU32>,
    /// The root, for operations that have one
    #[arg(long, value_name = "RANK", default_value_t = 0)]
    root: usize,
    /// Algorithms to force, one after the other; also `auto`, `flat` or `all`
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "auto")]
    algorithm: Vec<String>,
    /// Use the async API, under Tokio (pingpong and allreduce)
    #[arg(long = "async")]
    asynchronous: bool,
    /// Use the call with variable counts (gather, scatter, allgather and alltoall)
    #[arg(long)]
    varied: bool,
    /// Print rows of op,bytes,ranks,microseconds
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also plot the times in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

#[derive(Clone)]
struct Sweep(Vec<usize>);

fn parse_sweep(text: &str) -> std::result::Result<Sweep, String> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let (first, last) = (parse_size(first)?, parse_size(last)?);
    if first > last {
        return Err("a range must start at its smaller size".to_owned());
    }
    let sizes = std::iter::successors(Some(first), |&size| Some(size.checked_mul(2)?.max(1)));
    Ok(Sweep(sizes.take_while(|&size| size < last).chain([last]).collect()))
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    let benchmark = Benchmark::new(args.workload, args.bytes.iter().flat_map(|sweep| sweep.0.clone()))
        .iterations(args.iters)
        .root(args.root)
        .algorithms(&args.algorithm)
        .asynchronous(args.asynchronous)
        .varied(args.varied);
    ranks::run(output, |world: &Comm| {
        let output = output.for_rank(world.rank());
        let cases = benchmark.cases(world).map_err(|error| Failure::input(error).on_every_rank())?;
        let plot = OutputFile::check(args.svg.as_deref().filter(|_| world.rank() == 0), [])?;
        let progress = output.progress("measuring", cases.len() as u64);
        let rows = progress.wrap_iter(cases.iter()).map(|case| case.measure(world));
        let report = Report::new(rows.collect::<std::result::Result<_, Error>>().map_err(Failure::failed)?);
        drop(progress);

        // A closed pipe must not cost the plot.
        let written = plot.map_or(Ok(()), |plot| plot.write_text(&report.to_svg().map_err(Failure::failed)?));
        let printed = output.report(&report, if args.csv { report.to_csv() } else { report.to_table() });
        written.and(printed)
    })
}
