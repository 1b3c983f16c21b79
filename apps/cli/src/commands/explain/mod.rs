//! `tierlink explain`.

mod forest;
mod name;
mod table;

use std::path::PathBuf;

use serde_json::json;
use tierlink::planning::{hierarchy_of, network_of};
use tierlink_collectives::{Algorithm, Call, Hierarchy, Outline, choose, explain, wire_limit};
use tierlink_topology::text::{counted, quoted, rounded_time};
use tierlink_topology::units::format_bytes;
use tierlink_topology::{MapBy, Placement, Topology};

use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::values::parse_size;
use forest::Forest;
use name::Named;
use table::Row;

/// Show how a collective would run on a topology, and predict its time
///
/// Nothing is started. The prediction comes from simulating every rank's plan, and stands beside that of the
/// usual algorithm of a runtime that does not know the topology.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tierlink explain allreduce --topology grid.toml --bytes 4MiB\n  \
                        tierlink explain bcast --topology grid.toml --bytes 8 --dot | dot -Tsvg > tree.svg")]
pub(crate) struct Args {
    /// barrier, bcast, reduce, allreduce, gather, scatter, allgather, alltoall, reduce-scatter, scan or exscan; or a call as a trace names it
    #[arg(value_name = "OP")]
    collective: Named,
    /// The machines, in any format that `topo show` reads
    #[arg(long, value_name = "FILE")]
    topology: PathBuf,
    /// The size of the data; for operations with a block per rank, of one block
    #[arg(long, value_name = "SIZE", default_value = "8", value_parser = parse_size)]
    bytes: usize,
    /// The number of ranks [default: one per slot]
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<usize>,
    /// Fill each node in turn, or deal ranks round-robin to nodes or sites
    #[arg(long, value_name = "slot|node|site", default_value = "slot")]
    map_by: MapBy,
    /// The root, for operations that have one
    #[arg(long, value_name = "RANK", default_value_t = 0)]
    root: usize,
    /// The operator is not commutative
    #[arg(long)]
    ordered: bool,
    /// Explain this algorithm instead of the one that would be chosen
    #[arg(long, value_name = "NAME")]
    algorithm: Option<String>,
    /// Predict every algorithm that suits the call
    #[arg(long)]
    all: bool,
    /// Print only the tree, for Graphviz
    #[arg(long)]
    dot: bool,
    /// Draw at most this many ranks, from the top of the tree
    #[arg(long, value_name = "N", default_value_t = 64)]
    draw: usize,
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    let topology = Topology::read(&args.topology).map_err(Failure::input)?;
    let placement = Placement::map(topology, args.ranks, args.map_by).map_err(Failure::input)?;
    if args.root >= placement.size() {
        let ranks = counted(placement.size(), "rank");
        return Err(Failure::input(format_args!("the root cannot be {} in a job of {ranks}", args.root)));
    }
    let network = network_of(placement.topology());
    let hierarchy = hierarchy_of(&placement);
    let Named { operation, has_varied_blocks } = args.collective;
    let bytes = Some(args.bytes).filter(|_| !has_varied_blocks);
    let call = Call::new(operation, bytes).with_root(args.root).with_commutative(!args.ordered);
    let forced = args.algorithm.as_deref().map(|name| find_algorithm(name, &hierarchy, &call)).transpose()?;

    let chosen = choose(&hierarchy, &call, forced).algorithm;
    let outline = Outline::new(&hierarchy, chosen, args.root);
    let forest = Forest::new(&outline, &placement, args.draw);
    if args.dot {
        let dot = forest.to_dot();
        return output.report(&json!({ "dot": dot }), dot);
    }

    let flat = Algorithm::textbook(operation);
    let forecasts =
        explain(&hierarchy, &network, &call, args.bytes, forced, |rival| args.all || rival == flat);
    let rows: Vec<Row> =
        forecasts.into_iter().map(|it| Row { choice: it.choice, prediction: it.prediction }).collect();
    let limit = wire_limit(&hierarchy, &call);

    let value = json!({
        "operation": operation.name(),
        "bytes": args.bytes,
        "ranks": placement.size(),
        "algorithm": chosen.name(),
        "predicted_seconds": rows[0].prediction.seconds(),
        "flat_seconds": rows.iter().find(|row| row.choice.algorithm == flat).map(|row| row.prediction.seconds()),
        "limit_seconds": limit,
        "predictions": rows.iter().map(Row::to_json).collect::<Vec<_>>(),
        "tree": forest.to_json(),
    });
    let (size, ranks) = (format_bytes(args.bytes as u64), counted(placement.size(), "rank"));
    let title = format!("{operation} of {size} on {ranks}: {}", rows[0].describe());
    let limit = limit
        .map(|seconds| format!("\nThe wire's limit is {}.\n", rounded_time(seconds)))
        .unwrap_or_default();
    output.report(&value, format_args!("{title}\n\n{}\n{}{limit}", forest.to_text(), table::render(&rows)))
}

fn find_algorithm(name: &str, hierarchy: &Hierarchy, call: &Call) -> Result<Algorithm> {
    let suitable = Algorithm::all(call.operation).filter(|algorithm| algorithm.supports(hierarchy, call));
    let found =
        Algorithm::named(call.operation, name).filter(|algorithm| algorithm.supports(hierarchy, call));
    found.ok_or_else(|| {
        let names = suitable.map(Algorithm::name).collect::<Vec<_>>().join(", ");
        Failure::input(format_args!("{} cannot do this {}; these can: {names}", quoted(name), call.operation))
    })
}
