//! Deals ranks to slots level by level: split the slots at their slowest boundary, cut the traffic graph
//! into parts of the same sizes, and go on with each side.

use rustc_hash::FxHashMap;
use tierlink_topology::Topology;

use super::bisection::{Neighbours, bisect};
use crate::replay::Affinity;

/// The heaviest edge's weight. Integers make gains exact, and this leaves room to add them up.
const MAX_WEIGHT: f64 = 1e9;

/// Each rank's node, given as many `slots` as ranks, in which those of a site, cluster or node are together.
pub(super) fn assign(affinities: &[Vec<Affinity>], topology: &Topology, slots: &[usize]) -> Vec<usize> {
    let mut nodes = vec![0; slots.len()];
    let mut parts = vec![((0..slots.len()).collect::<Vec<_>>(), slots)];
    while let Some((ranks, slots)) = parts.pop() {
        let Some(split) = topology.slowest_boundary(slots) else {
            ranks.iter().zip(slots).for_each(|(&rank, &node)| nodes[rank] = node);
            continue;
        };
        let link = topology.between_nodes(slots[split - 1], slots[split]);
        let cost = |it: &Affinity| it.messages * link.latency.as_secs_f64() + it.bytes / link.bandwidth;
        let is_first = bisect(&subgraph(affinities, &ranks, cost), split);
        let side = |first| {
            ranks.iter().zip(&is_first).filter(|&(_, &is)| is == first).map(|(&rank, _)| rank).collect()
        };
        parts.extend([(side(true), &slots[..split]), (side(false), &slots[split..])]);
    }
    nodes
}

/// The graph among `ranks`, numbered by their place in that list.
fn subgraph(
    affinities: &[Vec<Affinity>],
    ranks: &[usize],
    cost: impl Fn(&Affinity) -> f64,
) -> Vec<Neighbours> {
    let places: FxHashMap<usize, usize> = ranks.iter().copied().zip(0..).collect();
    let inside =
        |rank: usize| affinities[rank].iter().filter_map(|it| Some((*places.get(&it.peer)?, cost(it))));
    let heaviest =
        ranks.iter().flat_map(|&rank| inside(rank)).map(|(_, cost)| cost).fold(f64::MIN_POSITIVE, f64::max);
    let weighted = |&rank: &usize| {
        inside(rank).map(|(peer, cost)| (peer, (cost / heaviest * MAX_WEIGHT) as i64)).collect()
    };
    ranks.iter().map(weighted).collect()
}
