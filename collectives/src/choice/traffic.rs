//! What each algorithm asks of each level's links, for one segment.

use super::pipeline::{Stage, Traffic};
use crate::algorithm::{Algorithm, Pattern};
use crate::algorithms::top_shape;
use crate::hierarchy::{Hierarchy, Shape, Tier};
use crate::operation::Operation;

/// What travels along the edges of a tree, in one direction.
#[derive(Clone, Copy)]
enum Cargo {
    /// This many blocks on every edge.
    Copies(f64),
    /// This many blocks on every edge, reduced on arrival.
    Operands(f64),
    /// This many blocks for each rank below the edge.
    PerRank(f64),
}

/// The cargo on the way up and on the way down.
fn cargoes(algorithm: Algorithm, ranks: f64) -> [Option<Cargo>; 2] {
    use Cargo::{Copies, Operands, PerRank};
    let gathered = algorithm.pattern == Pattern::Gathered;
    let operands = Some(if gathered { PerRank(1.0) } else { Operands(1.0) });
    match algorithm.operation() {
        Operation::Barrier => [Some(Copies(0.0)); 2],
        Operation::Broadcast => [None, Some(Copies(1.0))],
        Operation::Reduce => [operands, None],
        Operation::Allreduce => [operands, Some(Copies(1.0))],
        Operation::Gather => [Some(PerRank(1.0)), None],
        Operation::Scatter => [None, Some(PerRank(1.0))],
        Operation::Allgather => [Some(PerRank(1.0)), Some(Copies(ranks))],
        Operation::Alltoall => [Some(PerRank(ranks)); 2],
        Operation::ReduceScatter => [Some(Operands(ranks)), Some(PerRank(1.0))],
        Operation::Scan | Operation::ExclusiveScan => [operands; 2],
    }
}

/// The stages that a segment passes through.
pub(super) fn stages(hierarchy: &Hierarchy, algorithm: Algorithm, root: usize) -> Vec<Stage> {
    let grouping = algorithm.grouping(hierarchy);
    let (top, ranks) = (grouping.top(), grouping.size() as f64);
    let cargoes = cargoes(algorithm, ranks).into_iter().flatten();
    if top.width == 1 {
        return Vec::new();
    }

    let mut stages = Vec::new();
    for tier in &grouping.tiers()[1..] {
        let shape = algorithm.descent.shape(tier);
        stages.push(Stage::new(tier, cargoes.clone().map(|cargo| tree(tier, shape, cargo, ranks)).sum()));
    }
    let mut traffic = match top_shape(algorithm, top) {
        Some(shape) => cargoes.map(|cargo| tree(top, shape, cargo, ranks)).sum(),
        None => crossing(algorithm, top, ranks),
    };
    let (depth, fan) = top_shape(algorithm, top).map_or((0, 0), |shape| shape.depth_and_fan(top.width));
    if depth == 1 {
        // Only the hub's link carries more than one member's share, and it may be faster than the rest.
        let hub = if algorithm.operation().has_root() { grouping.position_of(root) } else { 0 };
        let slowness = top.link.bandwidth / top.bandwidths[top.group_of(hub)];
        traffic = traffic.scaled(slowness.clamp(1.0 / fan as f64, 1.0));
    }
    if algorithm.pattern == Pattern::Gathered {
        traffic.reduced = ranks;
    }
    stages.push(Stage::new(top, traffic));
    stages
}

fn tree(tier: &Tier, shape: Shape, cargo: Cargo, ranks: f64) -> Traffic {
    let (depth, fan) = shape.depth_and_fan(tier.width);
    let (hops, messages) = (depth as f64, fan as f64);
    let (load, path) = match cargo {
        Cargo::Copies(blocks) | Cargo::Operands(blocks) => {
            let in_series = if matches!(shape, Shape::Nomial(_)) { messages } else { messages * hops };
            (blocks * messages, blocks * in_series)
        }
        Cargo::PerRank(blocks) => {
            let load = blocks * (((tier.width - 1) * tier.largest) as f64).min(ranks - tier.smallest as f64);
            // The largest subtree's blocks are passed on at each hop.
            (load, load * (1.0 + (hops - 1.0) / (messages + 1.0)))
        }
    };
    let reduced = if matches!(cargo, Cargo::Operands(_)) { load } else { 0.0 };
    Traffic { hops, path, load, lead: load, messages, all_messages: (tier.width - 1) as f64, reduced }
}

/// The traffic among the leaders, where it is not a tree.
fn crossing(algorithm: Algorithm, top: &Tier, ranks: f64) -> Traffic {
    let operation = algorithm.operation();
    let (members, largest) = (top.width as f64, top.largest as f64);
    let (others, rounds) = (members - 1.0, f64::from(top.width.next_power_of_two().ilog2()));
    let all_but_smallest = ranks - top.smallest as f64;
    let per_rank = matches!(operation, Operation::Allgather | Operation::ReduceScatter);
    let piece = match operation {
        Operation::Barrier => 0.0,
        _ if per_rank || algorithm.pattern == Pattern::Gathered => largest,
        _ => 1.0,
    };
    // Every member does the same in each of `hops` rounds, on a link that all the rounds share.
    let in_rounds = |hops: f64, messages: f64, load: f64| Traffic {
        hops,
        path: load,
        load,
        lead: load / hops,
        messages,
        all_messages: messages * members,
        reduced: if operation.reduces() { load } else { 0.0 },
    };

    match (algorithm.pattern, operation) {
        (Pattern::Chain, _) => {
            Traffic { hops: others, path: others, all_messages: others, ..in_rounds(1.0, 1.0, 1.0) }
        }
        (Pattern::Split, Operation::Allreduce) => {
            Traffic { reduced: others / members, ..in_rounds(2.0, 2.0 * others, 2.0 * others / members) }
        }
        (Pattern::Ring, Operation::Allreduce) => Traffic {
            reduced: others / members,
            ..in_rounds(2.0 * others, 2.0 * others, 2.0 * others / members)
        },
        (Pattern::Split, _) => Traffic { hops: 2.0, path: 2.0 - 1.0 / others, ..in_rounds(1.0, others, 1.0) },
        (Pattern::Ring, _) => {
            Traffic { path: others * largest, ..in_rounds(others, others, all_but_smallest) }
        }
        (Pattern::Doubling, Operation::Allgather) => {
            in_rounds(rounds, rounds, (others * largest).min(all_but_smallest * rounds))
        }
        (Pattern::Doubling, Operation::Allreduce) if !top.width.is_power_of_two() => {
            in_rounds(rounds + 1.0, rounds, rounds + 1.0)
        }
        (Pattern::Doubling, _) => in_rounds(rounds, rounds, rounds * piece),
        (_, Operation::Alltoall) => in_rounds(1.0, others, largest * (ranks - largest)),
        _ => in_rounds(1.0, others, others * piece),
    }
}
