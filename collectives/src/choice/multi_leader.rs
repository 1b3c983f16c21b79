//! The traffic of the algorithms with several leaders in each group.

use super::exchange::leader_exchange;
use super::traffic::{Traffic, Work};
use super::tree::{Payload, below_leader};
use crate::algorithm::{Algorithm, Pattern};
use crate::algorithms::rounds_in_flight;
use crate::hierarchy::{Grouping, LocalTrees, Medium, Tier, TreeShape};
use crate::operation::Operation;

/// How a group's leaders divide its traffic.
#[derive(Clone, Copy)]
struct Division {
    operation: Operation,
    leaders: usize,
    /// What they divide: the parts of a block, or the other groups.
    units: usize,
}

impl Division {
    /// The share of the traffic that the busiest of this many members leads.
    fn share(self, members: usize) -> f64 {
        let units = self.leaders.div_ceil(members) * self.units.div_ceil(self.leaders);
        units.min(self.units) as f64 / self.units as f64
    }

    /// The busiest member's edges to children, and all its edges, as a mean over the trees.
    fn edges(self, tier: &Tier, shape: TreeShape) -> (f64, f64) {
        if shape == TreeShape::Binary {
            return (2.0, 3.0);
        }
        tier.widths.iter().fold((0.0, 1.0), |(most_children, most_edges): (f64, f64), &width| {
            let children = self.share(width) * (width - 1) as f64;
            (most_children.max(children), most_edges.max(children + 1.0 - self.share(width)))
        })
    }
}

/// The traffic on each level, from the top down.
pub(super) fn traffic(grouping: &Grouping, algorithm: Algorithm) -> Vec<Traffic> {
    let (operation, leaders) = (algorithm.operation(), algorithm.leaders(grouping));
    let units = if operation == Operation::Allreduce { leaders } else { grouping.top().width - 1 };
    let division = Division { operation, leaders, units };
    let below = (1..grouping.tiers().len()).map(|level| below_leaders(grouping, level, division));
    std::iter::once(among_leaders(grouping, division)).chain(below).collect()
}

fn among_leaders(grouping: &Grouping, division: Division) -> Traffic {
    let Division { operation, leaders, units } = division;
    let (top, ranks) = (grouping.top(), grouping.size() as f64);
    let (share, largest) = (division.share(top.smallest), top.largest as f64);
    let pattern = if operation == Operation::Allreduce { Pattern::Halving } else { Pattern::Direct };
    let all = leader_exchange(operation, pattern, top, ranks);
    let messages =
        all.messages * share * if operation == Operation::Allreduce { leaders as f64 } else { 1.0 };
    let held = match operation {
        Operation::Allreduce => all.held,
        // Only a leader's share can arrive before it is wanted.
        Operation::Allgather => share * ranks,
        Operation::ReduceScatter => {
            // Below a star, a rank makes no sums but those that it sends across.
            let is_star = matches!(grouping.tiers(), [_, only] if only.width <= 2 * leaders);
            let sums =
                units.min(rounds_in_flight(leaders) * leaders) as f64 * if is_star { share } else { 1.0 };
            (3.0 * sums + 4.0) * largest
        }
        _ => 2.0 * share * all.load,
    };
    let work =
        Work { messages: 2.0 * messages, copied: share * all.head.copied, reduced: share * all.head.reduced };
    Traffic {
        messages,
        held,
        reduced: share * all.reduced,
        head: work,
        inner: work,
        spread: 1.0 - share,
        tail: 0.0,
        ..all
    }
}

/// The leaders' trees on one level, all together.
fn below_leaders(grouping: &Grouping, level: usize, division: Division) -> Traffic {
    let Division { operation, leaders, units } = division;
    let (top, tier, ranks) = (grouping.top(), &grouping.tiers()[level], grouping.size() as f64);
    let shape = match operation {
        Operation::Alltoall => TreeShape::STAR,
        _ => LocalTrees::Striped.shape(tier, leaders),
    };
    let (depth, fan) = shape.depth_and_fan(tier.width);
    let (children, edges) = division.edges(tier, shape);
    // What one edge would carry in one direction if it were in all the trees, and in how many messages.
    let (blocks, messages, directions) = match operation {
        Operation::Allreduce => (1.0, leaders as f64, 2.0),
        Operation::Alltoall => {
            // Blocks go straight to their leaders, so those for another team's do not use this level.
            let in_team = grouping.tiers()[level - 1].largest as f64 / top.largest as f64;
            (tier.largest as f64 * ranks * in_team, leaders as f64, 2.0)
        }
        _ => (ranks - top.smallest as f64, units as f64, 1.0),
    };
    // On the way down through shared memory, a member reads each block once and writes it at most once.
    let is_multicast = tier.medium == Medium::SharedMemory
        && matches!(operation, Operation::Allreduce | Operation::Allgather);
    let copies_down = match shape {
        _ if !is_multicast => edges,
        TreeShape::Binary => 2.0,
        _ => 1.0,
    };
    let load = blocks
        * match operation {
            Operation::Allreduce | Operation::Alltoall => edges,
            _ if is_multicast => 1.0,
            _ => children.max(1.0),
        };
    let through_one_tree = directions * (depth * fan) as f64 * blocks / units as f64;

    // The leaders in one member share its work.
    let cores = leaders.min(tier.smallest) as f64;
    let mut work = Work {
        messages: directions * edges * messages / cores,
        copied: ((directions - 1.0) * edges + copies_down) * blocks / cores,
        reduced: if operation == Operation::ReduceScatter { children * blocks / cores } else { 0.0 },
    };
    if operation == Operation::Alltoall {
        // A rank exchanges with each peer: their own blocks, those that it leads, and those that the peer leads.
        let peers = (tier.width - 1) * tier.largest;
        work.messages = 2.0 * (peers * (1 + leaders.div_ceil(top.smallest)) + peers.min(leaders)) as f64;
    }
    let front = match operation {
        _ if tier.largest > 1 => 0.0,
        Operation::Allgather => 0.0,
        Operation::ReduceScatter => blocks.min((rounds_in_flight(leaders) * leaders * top.largest) as f64),
        _ => blocks,
    };
    let trees = Traffic {
        hops: directions * depth as f64,
        path: match (operation, shape) {
            (Operation::Allreduce, TreeShape::Binary) => load + through_one_tree,
            (Operation::Allreduce | Operation::Alltoall, _) => load,
            _ => through_one_tree + front / 2.0,
        },
        load,
        lead: load,
        messages: work.messages,
        all_messages: directions * messages * (tier.width - 1) as f64,
        head: work,
        inner: work,
        spread: 1.0 - 1.0 / cores,
        front,
        ..Traffic::default()
    };
    match operation {
        Operation::Allgather => {
            streamed(trees, tier, [Payload::PerRank(1.0), Payload::Copies(top.largest as f64)], ranks)
        }
        Operation::ReduceScatter => {
            streamed(trees, tier, [Payload::Operands(top.largest as f64), Payload::PerRank(1.0)], ranks)
        }
        _ => trees,
    }
}

/// Trees that carry the other groups' blocks one group at a time, and the single tree for the group's `own`.
fn streamed(trees: Traffic, tier: &Tier, own: [Payload; 2], ranks: f64) -> Traffic {
    let own = below_leader(tier, LocalTrees::Narrow, own.map(Some), ranks);
    let (load, work) = (trees.load + own.load, trees.inner + own.inner);
    Traffic {
        hops: trees.hops + own.hops,
        path: trees.path + own.path,
        load,
        lead: load,
        held: own.held,
        // Of the many messages in the trees, only those of the first group or the last are on the path.
        messages: own.messages + (tier.width - 1) as f64,
        reduced: own.reduced,
        head: work,
        inner: work,
        is_streamed: true,
        ..trees
    }
}
