//! `tierlink trace`.

mod look;
mod place;
mod schedule;

use std::path::Path;

use tierlink_trace::{Graph, Trace};

use crate::failure::{Failure, Result};
use crate::output::Output;

/// Examine a trace, and find a better placement from it
#[derive(clap::Args)]
#[command(after_help = "Example:
  tierlink run --topology grid.toml --trace traces ./program
  tierlink trace summary traces
  tierlink trace place traces --output ranks
  tierlink run --topology grid.toml --rankfile ranks ./program")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Summary(look::SummaryArgs),
    Report(look::ReportArgs),
    Export(look::ExportArgs),
    /// Print the task graph for Graphviz: nodes are `rank-work`, edges `count-bytes-time`, in microseconds
    #[command(after_help = "Example:\n  tierlink trace graph traces | dot -Tsvg > graph.svg")]
    Graph(look::GraphArgs),
    /// Print the task graph with its cycles removed by virtual nodes
    #[command(after_help = "Example:\n  tierlink trace dag traces | dot -Tsvg > dag.svg")]
    Dag(look::DagArgs),
    Schedule(schedule::Args),
    Place(place::Args),
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    match args.command {
        Command::Summary(args) => look::summary(args, output),
        Command::Report(args) => look::report(args, output),
        Command::Export(args) => look::export(args, output),
        Command::Graph(args) => look::graph(args, output),
        Command::Dag(args) => look::dag(args, output),
        Command::Schedule(args) => schedule::run(args, output),
        Command::Place(args) => place::run(args, output),
    }
}

/// For the commands whose result stands for the whole job.
#[derive(clap::Args, Clone, Copy)]
pub(super) struct Partial {
    /// Go on although the trace or graph is cut short or lacks ranks
    #[arg(long)]
    partial: bool,
}

impl Partial {
    pub(super) fn read_trace(self, path: &Path, output: Output) -> Result<Trace> {
        let trace = Trace::read(path).map_err(Failure::input)?;
        self.check(path, trace.is_complete(), trace.warnings(), output).map(|()| trace)
    }

    fn read_graph(self, path: &Path, output: Output) -> Result<Graph> {
        let graph = Graph::read(path).map_err(Failure::input)?;
        self.check(path, graph.is_complete(), graph.warnings(), output).map(|()| graph)
    }

    fn check(self, path: &Path, is_complete: bool, warnings: &[String], output: Output) -> Result {
        if !is_complete && !self.partial {
            let (path, causes) = (path.display(), warnings.join("; "));
            return Err(Failure::input(format_args!(
                "{path} is incomplete: {causes}; add --partial to use what is there"
            )));
        }
        warnings.iter().for_each(|warning| output.warn(warning));
        Ok(())
    }
}
