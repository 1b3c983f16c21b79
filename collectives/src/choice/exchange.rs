//! The traffic among the leaders, where it is not a tree.

use super::traffic::{Traffic, Work};
use crate::algorithm::Pattern;
use crate::algorithms::doubling_distances;
use crate::hierarchy::{Medium, Tier};
use crate::operation::Operation;

pub(super) fn leader_exchange(operation: Operation, pattern: Pattern, top: &Tier, ranks: f64) -> Traffic {
    let traffic = on_links(operation, pattern, top, ranks);
    // Only a message of one block, in one piece, is reduced as it arrives.
    let in_a_pass = pattern == Pattern::Halving || (operation == Operation::ReduceScatter && top.largest > 1);
    let reduced = if in_a_pass { traffic.reduced } else { 0.0 };
    // In a direct scan a member only sends to those after it, and only receives from those before it.
    let is_scan = matches!(operation, Operation::Scan | Operation::ExclusiveScan);
    let directions = if is_scan && pattern == Pattern::Direct { 1.0 } else { 2.0 };
    let work = Work { messages: directions * traffic.messages, copied: directions * traffic.load, reduced };
    let is_in_order = matches!(pattern, Pattern::Direct | Pattern::Split | Pattern::OrderedSplit);
    let tail = if is_in_order { traffic.reduced } else { 0.0 };
    // The first round of halving needs the sums of a whole segment from the levels below.
    let waits_for_levels_below = pattern == Pattern::Ring
        || (pattern == Pattern::Halving && operation == Operation::ReduceScatter && top.largest > 1);
    Traffic { head: work, inner: work, tail, waits_for_levels_below, ..traffic }
}

/// The same exchange, where a member writes the piece that it sends to all others to shared memory once.
pub(super) fn with_multicast(
    traffic: Traffic,
    operation: Operation,
    pattern: Pattern,
    top: &Tier,
) -> Traffic {
    let piece = match (operation, pattern) {
        _ if top.medium != Medium::SharedMemory || top.width <= 2 => return traffic,
        (Operation::Allreduce, Pattern::Split) => 1.0 / top.width as f64,
        (Operation::Allreduce | Operation::Allgather, Pattern::Direct) | (_, Pattern::Gathered) => 1.0,
        _ => return traffic,
    };
    let work = Work { copied: traffic.head.copied - piece * (top.width - 2) as f64, ..traffic.head };
    let multicast_saving = 1.0 - work.copied / (2.0 * traffic.load);
    Traffic {
        path: traffic.path * (1.0 - multicast_saving),
        head: work,
        inner: work,
        is_multicast: true,
        multicast_saving,
        ..traffic
    }
}

fn on_links(operation: Operation, pattern: Pattern, top: &Tier, ranks: f64) -> Traffic {
    let (members, largest) = (top.width as f64, top.largest as f64);
    let (others, rounds) = (members - 1.0, f64::from(top.width.next_power_of_two().ilog2()));
    let all_but_smallest = ranks - top.smallest as f64;
    let per_rank = matches!(operation, Operation::Allgather | Operation::ReduceScatter);
    let piece = match operation {
        Operation::Barrier => 0.0,
        _ if per_rank || pattern == Pattern::Gathered => largest,
        _ => 1.0,
    };
    // Every member does the same in each of `hops` rounds, on a link that all the rounds share.
    let in_rounds = |hops: f64, messages: f64, load: f64| Traffic {
        hops,
        path: load,
        load,
        lead: load / hops,
        held: load,
        messages,
        all_messages: messages * members,
        reduced: if operation.reduces() { load } else { 0.0 },
        ..Traffic::default()
    };
    // Between sites, a part of a block that waits to be reduced takes up a whole block of scratch memory.
    let held_parts = if operation.reduces() && top.medium == Medium::WideArea { members } else { 1.0 };

    match (pattern, operation) {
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
        (Pattern::Halving, Operation::Allreduce) => {
            let longest =
                doubling_distances(top.width).map(|distance| distance.min(top.width - distance)).max();
            Traffic {
                lead: longest.unwrap_or(0) as f64 / members,
                reduced: others / members,
                held: held_parts.min(rounds + 1.0),
                series: 2.0,
                shortest: 1.0 / members,
                ..in_rounds(2.0 * rounds, 2.0 * rounds, 2.0 * others / members)
            }
        }
        (Pattern::TwoTrees, _) => {
            let hops = f64::from((top.width - 1).ilog2() + 1);
            Traffic { hops, path: hops, all_messages: 2.0 * others, ..in_rounds(1.0, 2.0, 1.0) }
        }
        (Pattern::Bruck, _) => {
            // The distances below p that have one bit set.
            let parcels =
                |bit: usize| top.width / (2 * bit) * bit + (top.width % (2 * bit)).saturating_sub(bit);
            let load = doubling_distances(top.width).map(parcels).sum::<usize>() as f64 * largest * largest;
            in_rounds(rounds, rounds, load)
        }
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
        (Pattern::Doubling, Operation::Allgather) | (Pattern::Halving, _) => {
            let (messages, sent) = bruck_blocks(top);
            let (path, lead) = (messages.iter().sum(), messages.iter().copied().fold(0.0, f64::max));
            let held = if operation.reduces() { 2.0 * ranks } else { all_but_smallest };
            let traffic = in_rounds(rounds, rounds, sent.max(all_but_smallest));
            Traffic { path, lead, held, series: 1.0, shortest: largest, ..traffic }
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
