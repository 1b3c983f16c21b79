//! `tierlink trace schedule`.

use std::path::{Path, PathBuf};

use tierlink_topology::Topology;
use tierlink_trace::{Algorithm, Graph, Problem, Schedule, Sharing};

use super::Partial;
use crate::failure::{Failure, Result};
use crate::files::OutputFile;
use crate::output::Output;

/// Schedule a task graph onto unequal processors, and draw a Gantt chart
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tierlink trace schedule traces --topology grid.toml --svg chart.svg
  tierlink trace schedule --costs costs.tsv --edges edges.tsv --algorithm peft")]
pub(super) struct Args {
    /// A trace, a Graphviz file from `trace graph` or `trace dag`, or a DIMACS graph
    #[arg(value_name = "DIR-OR-FILE", required_unless_present_any = ["costs", "edges"])]
    input: Option<PathBuf>,
    /// The machines to schedule on [default: those that a trace directory was recorded on]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    /// Give every task a slot of its own, as the ranks of a job have
    #[arg(long)]
    one_per_slot: bool,
    /// Instead of a graph and a topology: a table with each task and its cost on each processor
    #[arg(long, value_name = "TSV", requires = "edges", conflicts_with_all = ["input", "topology", "one_per_slot"])]
    costs: Option<PathBuf>,
    /// A table with the columns from, to and cost
    #[arg(long, value_name = "TSV", requires = "costs", conflicts_with = "input")]
    edges: Option<PathBuf>,
    /// The heuristic
    #[arg(long, value_enum, ignore_case = true, default_value = "heft")]
    algorithm: AlgorithmName,
    /// Also draw the chart in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    partial: Partial,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum AlgorithmName {
    /// Heterogeneous earliest finish time
    Heft,
    /// Critical path on a processor
    Cpop,
    /// Predict earliest finish time
    Peft,
}

pub(super) fn run(args: Args, output: Output) -> Result {
    let inputs = [&args.input, &args.topology, &args.costs, &args.edges];
    let chart = OutputFile::check(args.svg.as_deref(), inputs.into_iter().flatten())?;
    let algorithm = match args.algorithm {
        AlgorithmName::Heft => Algorithm::Heft,
        AlgorithmName::Cpop => Algorithm::Cpop,
        AlgorithmName::Peft => Algorithm::Peft,
    };
    let schedule = match (&args.input, &args.costs, &args.edges) {
        (Some(input), ..) => on_topology(input, algorithm, &args, output)?,
        (_, Some(costs), Some(edges)) => {
            Problem::read_tables(costs, edges).map_err(Failure::input)?.schedule(algorithm)
        }
        _ => return Err(Failure::input("give a trace or a graph, or both --costs and --edges")),
    };
    chart.map_or(Ok(()), |chart| chart.write(|out| schedule.write_gantt(out)))?;
    output.report(&schedule, &schedule)
}

fn on_topology(input: &Path, algorithm: Algorithm, args: &Args, output: Output) -> Result<Schedule> {
    let topology = args.topology.as_ref().map(Topology::read).transpose().map_err(Failure::input)?;
    let sharing = if args.one_per_slot { Sharing::OnePerSlot } else { Sharing::InTurn };
    let schedule = match &topology {
        None if input.is_file() => {
            return Err(Failure::input("name the machines to schedule on with --topology FILE"));
        }
        Some(topology) if Graph::is_graph_file(input).map_err(Failure::input)? => {
            let graph = args.partial.read_graph(input, output)?;
            Problem::from_graph(graph, topology, sharing).map(|problem| problem.schedule(algorithm))
        }
        _ => {
            let trace = args.partial.read_trace(input, output)?;
            trace.schedule(topology.as_ref().unwrap_or(trace.placement().topology()), algorithm, sharing)
        }
    };
    schedule.map_err(Failure::input)
}
