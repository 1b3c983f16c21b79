//! What each algorithm asks of each level's links, for one segment.

use super::pipeline::{Stage, Traffic};
use crate::algorithm::{Algorithm, Pattern};
use crate::algorithms::{doubling_distances, top_shape};
use crate::hierarchy::{Hierarchy, Medium, Tier, TreeShape};
use crate::operation::Operation;

/// What travels along the edges of a tree, in one direction.
#[derive(Clone, Copy)]
enum Payload {
    /// This many blocks on every edge.
    Copies(f64),
    /// This many blocks on every edge, reduced on arrival.
    Operands(f64),
    /// This many blocks for each rank below the edge.
    PerRank(f64),
}

/// The payload on the way up and on the way down.
fn payloads(algorithm: Algorithm, ranks: f64) -> [Option<Payload>; 2] {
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

/// The stages that a segment passes through.
pub(super) fn stages(hierarchy: &Hierarchy, algorithm: Algorithm, root: usize) -> Vec<Stage> {
    let grouping = algorithm.grouping(hierarchy);
    let (top, ranks) = (grouping.top(), grouping.size() as f64);
    let payloads = payloads(algorithm, ranks);
    if top.width == 1 {
        return Vec::new();
    }

    let mut stages = Vec::new();
    for tier in &grouping.tiers()[1..] {
        let shape = algorithm.local_trees.shape(tier);
        stages.push(Stage::new(tier, both_ways(tier, shape, payloads, ranks)));
    }
    let mut traffic = match top_shape(algorithm, top) {
        Some(shape) => both_ways(top, shape, payloads, ranks),
        None => leader_exchange(algorithm, top, ranks),
    };
    let (depth, fan) = top_shape(algorithm, top).map_or((0, 0), |shape| shape.depth_and_fan(top.width));
    if depth == 1 {
        // Only the root's link carries more than one member's share, and it may be faster than the rest.
        let centre = if algorithm.operation().has_root() { grouping.position_of(root) } else { 0 };
        let slowness = top.link.bandwidth / top.bandwidths[top.group_of(centre)];
        traffic = traffic.scaled(slowness.clamp(1.0 / fan as f64, 1.0));
    }
    if algorithm.pattern == Pattern::Gathered {
        traffic.reduced = ranks;
    }
    stages.push(Stage::new(top, traffic));
    stages
}

/// A tree's traffic on the way up and on the way down, as far as it has each.
fn both_ways(tier: &Tier, shape: TreeShape, payloads: [Option<Payload>; 2], ranks: f64) -> Traffic {
    let mut traffic: Traffic =
        payloads.into_iter().flatten().map(|payload| tree(tier, shape, payload, ranks)).sum();
    // Only in a binary tree does an inner member have as many children as the root. What it sends to its parent then shares
    // its link with what it sends to those.
    if let [Some(Payload::Operands(blocks)), Some(Payload::Copies(_) | Payload::Operands(_))] = payloads
        && matches!(shape, TreeShape::Binary)
        && shape.depth_and_fan(tier.width).0 > 1
    {
        traffic.load += blocks;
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
    Traffic { hops, path, load, lead: load, backlog: 0.0, held: load, messages, all_messages, reduced }
}

/// The traffic among the leaders, where it is not a tree.
fn leader_exchange(algorithm: Algorithm, top: &Tier, ranks: f64) -> Traffic {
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
        backlog: 0.0,
        held: load,
        messages,
        all_messages: messages * members,
        reduced: if operation.reduces() { load } else { 0.0 },
    };
    // Between sites, a part of a block that waits to be reduced takes up a whole block of scratch memory.
    let held_parts = if operation.reduces() && top.medium == Medium::WideArea { members } else { 1.0 };

    match (algorithm.pattern, operation) {
        (Pattern::Chain, _) => {
            Traffic { hops: others, path: others, all_messages: others, ..in_rounds(1.0, 1.0, 1.0) }
        }
        (Pattern::Split, Operation::Allreduce) => Traffic {
            reduced: others / members,
            held: held_parts,
            ..in_rounds(2.0, 2.0 * others, 2.0 * others / members)
        },
        (Pattern::Ring, Operation::Allreduce) => Traffic {
            reduced: others / members,
            held: held_parts,
            ..in_rounds(2.0 * others, 2.0 * others, 2.0 * others / members)
        },
        (Pattern::Split, _) if per_rank => {
            let (hops, relayed) = (others.min(2.0), all_but_smallest * (others - 1.0) / others);
            let (path, lead) = (relayed + largest, relayed.max(largest));
            let (backlog, held) = match operation {
                Operation::Allgather => (0.0, ranks),
                // The sums for the largest group queue behind the operands that their senders still have to send.
                _ => ((path - all_but_smallest).max(0.0), 2.0 * members * ranks),
            };
            Traffic { path, lead, backlog, held, ..in_rounds(hops, hops * others, all_but_smallest) }
        }
        (Pattern::Split, _) => {
            Traffic { hops: 2.0, path: 2.0 - 1.0 / others, held: held_parts, ..in_rounds(1.0, others, 1.0) }
        }
        (Pattern::OrderedSplit, _) => {
            Traffic { hops: 2.0, path: 2.0, held: held_parts, ..in_rounds(1.0, members, 1.0) }
        }
        (Pattern::Ring, _) => {
            // The largest piece goes all the way round, and on average waits for half of another.
            let lead = (largest + top.smallest as f64 / 2.0).min(all_but_smallest);
            Traffic { path: others * largest, lead, ..in_rounds(others, others, all_but_smallest) }
        }
        (Pattern::Doubling, Operation::Allgather) => {
            let (messages, sent) = bruck_blocks(top);
            let (path, lead) = (messages.iter().sum(), messages.iter().copied().fold(0.0, f64::max));
            Traffic { path, lead, ..in_rounds(rounds, rounds, sent.max(all_but_smallest)) }
        }
        (Pattern::Doubling, Operation::Allreduce) if !top.width.is_power_of_two() => {
            in_rounds(rounds + 1.0, rounds, rounds + 1.0)
        }
        (Pattern::Doubling, _) => in_rounds(rounds, rounds, rounds * piece),
        (_, Operation::Alltoall) => in_rounds(1.0, others, largest * (ranks - largest)),
        _ => in_rounds(1.0, others, others * piece),
    }
}

/// The blocks in the largest message of each round of Bruck's allgather, and the most that one member sends.
fn bruck_blocks(top: &Tier) -> (Vec<f64>, f64) {
    let (width, ranks) = (top.width, top.bounds[top.width]);
    let start = |member: usize| top.bounds[member % width] + member / width * ranks;
    let message =
        |member: usize, distance: usize| start(member + distance.min(width - distance)) - start(member);
    let most = |blocks: &dyn Fn(usize) -> usize| (0..width).map(blocks).max().unwrap_or(0) as f64;
    (
        doubling_distances(width).map(|distance| most(&|member| message(member, distance))).collect(),
        most(&|member| doubling_distances(width).map(|distance| message(member, distance)).sum()),
    )
}
