//! The traffic of a tree over one team.

use super::traffic::{Traffic, Work};
use crate::algorithm::{Algorithm, Pattern};
use crate::hierarchy::{LocalTrees, Medium, Tier, TreeShape};
use crate::operation::Operation;

/// What travels along the edges of a tree, in one direction.
#[derive(Clone, Copy)]
pub(super) enum Payload {
    /// This many blocks on every edge.
    Copies(f64),
    /// One block on every edge, and the same on all.
    Broadcast,
    /// This many blocks on every edge, reduced on arrival.
    Operands(f64),
    /// This many blocks for each rank below the edge.
    PerRank(f64),
}

/// The payload on the way up and on the way down.
pub(super) fn payloads(algorithm: Algorithm, ranks: f64) -> [Option<Payload>; 2] {
    use Payload::{Broadcast, Copies, Operands, PerRank};
    let gathered = algorithm.pattern == Pattern::Gathered;
    let operands = Some(if gathered { PerRank(1.0) } else { Operands(1.0) });
    match algorithm.operation() {
        Operation::Barrier => [Some(Copies(0.0)); 2],
        Operation::Broadcast => [None, Some(Broadcast)],
        Operation::Reduce => [operands, None],
        Operation::Allreduce => [operands, Some(Broadcast)],
        Operation::Gather => [Some(PerRank(1.0)), None],
        Operation::Scatter => [None, Some(PerRank(1.0))],
        Operation::Allgather => [Some(PerRank(1.0)), Some(Copies(ranks))],
        Operation::Alltoall => [Some(PerRank(ranks)); 2],
        Operation::ReduceScatter => [Some(Operands(ranks)), Some(PerRank(1.0))],
        Operation::Scan | Operation::ExclusiveScan => [operands; 2],
    }
}

/// The traffic of the trees below one leader.
pub(super) fn below_leader(
    tier: &Tier,
    trees: LocalTrees,
    payloads: [Option<Payload>; 2],
    ranks: f64,
) -> Traffic {
    both_ways(tier, trees.shape(tier, 1), trees.broadcast_shape(tier, 1), payloads, ranks)
}

/// A tree's traffic on the way up and on the way down, as far as it has each.
pub(super) fn both_ways(
    tier: &Tier,
    shape: TreeShape,
    broadcast_shape: TreeShape,
    payloads: [Option<Payload>; 2],
    ranks: f64,
) -> Traffic {
    let shape_for = |payload| if matches!(payload, Payload::Broadcast) { broadcast_shape } else { shape };
    let directions =
        payloads.map(|payload| payload.map(|payload| tree(tier, shape_for(payload), payload, ranks)));
    let mut traffic: Traffic = directions.into_iter().flatten().sum();
    // In a star that only broadcasts, no member both reads and writes. NUMA nodes are left out, since each rank knows only
    // its own node's, and all must make the same choice.
    if traffic.is_multicast && traffic.hops == 1.0 {
        traffic.multicast_saving = 0.5;
    }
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
    let in_series =
        if matches!(shape, TreeShape::Chain | TreeShape::Binary) { messages * hops } else { messages };
    let is_multicast =
        matches!(payload, Payload::Broadcast) && tier.medium == Medium::SharedMemory && fan > 1;
    let (load, path) = match payload {
        Payload::Broadcast if is_multicast => (1.0, hops),
        Payload::Broadcast => (messages, in_series),
        Payload::Copies(blocks) | Payload::Operands(blocks) => (blocks * messages, blocks * in_series),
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
    let copied = if is_multicast { 2.0 * load } else { load + load / messages };
    let inner = match shape {
        TreeShape::Chain | TreeShape::Binary if depth > 1 => {
            Work { messages: messages + 1.0, copied, ..head }
        }
        _ if depth > 1 && is_multicast => Work { copied, ..head },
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
        is_multicast,
        ..Traffic::default()
    }
}
