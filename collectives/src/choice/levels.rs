//! What each algorithm asks of each level's links, for one segment.

use super::exchange::{leader_exchange, with_multicast};
use super::multi_leader;
use super::stage::Stage;
use super::traffic::Traffic;
use super::tree::{below_leader, both_ways, payloads};
use crate::algorithm::{Algorithm, Pattern};
use crate::algorithms::{top_broadcast_shape, top_shape};
use crate::hierarchy::{Grouping, Hierarchy, Medium};

/// The traffic on each level, from the top down.
pub(super) fn traffic(grouping: &Grouping, algorithm: Algorithm) -> Vec<Traffic> {
    if algorithm.pattern == Pattern::MultiLeader {
        return multi_leader::traffic(grouping, algorithm);
    }
    let (top, ranks) = (grouping.top(), grouping.size() as f64);
    let payloads = payloads(algorithm, ranks);
    let mut among_leaders = match top_shape(algorithm, top).zip(top_broadcast_shape(algorithm, top)) {
        Some((shape, broadcast_shape)) => both_ways(top, shape, broadcast_shape, payloads, ranks),
        None => {
            let (operation, pattern) = (algorithm.operation(), algorithm.pattern);
            with_multicast(leader_exchange(operation, pattern, top, ranks), operation, pattern, top)
        }
    };
    if algorithm.pattern == Pattern::Gathered {
        (among_leaders.reduced, among_leaders.head.reduced) = (ranks, ranks);
    }
    let below = grouping.tiers()[1..].iter();
    let trees = below.map(|tier| below_leader(tier, algorithm.local_trees, payloads, ranks));
    std::iter::once(among_leaders).chain(trees).collect()
}

/// The stages that a segment passes through, from the top down.
pub(super) fn stages(hierarchy: &Hierarchy, algorithm: Algorithm, root: usize) -> Vec<Stage> {
    let grouping = algorithm.grouping(hierarchy);
    let top = grouping.top();
    if top.width == 1 {
        return Vec::new();
    }
    let levels = traffic(grouping, algorithm);
    let (mut traffic, mut link) = (levels[0], top.link);
    let (depth, fan) = top_shape(algorithm, top).map_or((0, 0), |shape| shape.depth_and_fan(top.width));
    if depth == 1 && !traffic.is_multicast {
        // Only the root's link carries more than one member's share, and it may be faster than the rest.
        let centre = if algorithm.operation().has_root() { grouping.position_of(root) } else { 0 };
        let slowness = top.link.bandwidth / top.bandwidths[top.group_of(centre)];
        traffic = traffic.scaled(slowness.clamp(1.0 / fan as f64, 1.0));
    }
    // Between sites, a chain that keeps returning to the same uplinks is left with its share of a crowded one.
    let is_local_chain = algorithm.pattern == Pattern::Chain && top.medium != Medium::WideArea;
    if algorithm.is_flat() && (algorithm.pattern == Pattern::Ring || is_local_chain) {
        let ring = hierarchy.rank_ring();
        link = ring.link;
        traffic.within = 1.0 - ring.crossing_share;
    }
    let below = grouping.tiers().iter().zip(levels).skip(1).map(|(tier, it)| Stage::new(tier, tier.link, it));
    std::iter::once(Stage::new(top, link, traffic)).chain(below).collect()
}
