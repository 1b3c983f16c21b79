//! The traffic of a tree over one team.

use super::traffic::{Traffic, Work};
use crate::algorithm::{Algorithm, Pattern};
use crate::hierarchy::{Tier, TreeShape};
use crate::operation::Operation;

/// What travels along the edges of a tree, in one direction.
#[derive(Clone, Copy)]
pub(super) enum Payload {
    /// This many blocks on every edge.
    Copies(f64),
    /// This many blocks on every edge, reduced on arrival.
    Operands(f64),
    /// This many blocks for each rank below the edge.
    PerRank(f64),
}

/// The payload on the way up and on the way down.
pub(super) fn payloads(algorithm: Algorithm, ranks: f64) -> [Option<Payload>; 2] {
    use Payload::{Copies, Operands, PerRank};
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

/// A tree's traffic on the way up and on the way down, as far as it has each.
pub(super) fn both_ways(
    tier: &Tier,
    shape: TreeShape,
    payloads: [Option<Payload>; 2],
    ranks: f64,
) -> Traffic {
    let directions = payloads.map(|payload| payload.map(|payload| tree(tier, shape, payload, ranks)));
    let mut traffic: Traffic = directions.into_iter().flatten().sum();
    // In a chain or a binary tree an inner member has as many children as the root. What it sends to its parent then
    // shares its link with what it sends to those.
    if let ([Some(up), Some(down)], (2.., fan)) = (directions, shape.depth_and_fan(tier.width))
        && matches!(shape, TreeShape::Binary | TreeShape::Chain)
    {
        traffic.load += (up.load.min(down.load) / fan as f64).ceil();
    }
    traffic
}

fn tree(tier: &Tier, shape: TreeShape, payload: Payload, ranks: f64) -> Traffic {
    let (depth, fan) = shape.depth_and_fan(tier.width);
    let (hops, messages) = (depth as f64, fan as f64);
    let (load, path) = match payload {
        Payload::Copies(blocks) | Payload::Operands(blocks) => {
            let in_series = if matches!(shape, TreeShape::KNomial(_)) { messages } else { messages * hops };
            (blocks * messages, blocks * in_series)
        }
        Payload::PerRank(blocks) => {
            let load = blocks * (((tier.width - 1) * tier.largest) as f64).min(ranks - tier.smallest as f64);
            // The largest subtree's blocks are passed on at each hop.
            (load, load * (1.0 + (hops - 1.0) / (messages + 1.0)))
        }
    };
    let reduced = if matches!(payload, Payload::Operands(_)) { load } else { 0.0 };
    let all_messages = (tier.width - 1) as f64;
    // A single block is reduced as it arrives.
    let in_a_pass = if matches!(payload, Payload::Operands(blocks) if blocks > 1.0) { load } else { 0.0 };
    let head = Work { messages, copied: load, reduced: in_a_pass };
    let inner = match shape {
        TreeShape::Chain | TreeShape::Binary if depth > 1 => {
            Work { messages: messages + 1.0, copied: load + load / messages, ..head }
        }
        _ => head,
    };
    Traffic {
        hops,
        path,
        load,
        lead: load,
        held: load,
        messages,
        all_messages,
        reduced,
        head,
        inner,
        ..Traffic::default()
    }
}
