//! The order in which nodes are worth adding, and the ways to put ranks on a set of them.

use std::collections::BTreeMap;

use crate::survey::Inventory;

/// Each cluster's nodes, the best first, and the clusters in the order of their best nodes.
pub(super) fn ranked_clusters(inventory: &Inventory) -> Vec<Vec<usize>> {
    let mut nodes: Vec<usize> = inventory.nodes.keys().copied().collect();
    // Where measurement cannot tell nodes apart, as under emulation, the topology may.
    let merit = |index: &usize| {
        let (node, cluster) = (&inventory.nodes[index], inventory.topology.cluster_of(*index));
        (
            node.gflops(),
            cluster.gflops().unwrap_or(0.0),
            node.sees_input,
            node.memory.map(|bytes| bytes.max(1).ilog2()),
        )
    };
    nodes.sort_by(|a, b| merit(b).partial_cmp(&merit(a)).unwrap_or(std::cmp::Ordering::Equal));
    let (mut places, mut clusters) = (BTreeMap::new(), Vec::new());
    for node in nodes {
        let place = *places.entry(inventory.topology.nodes()[node].cluster()).or_insert_with(|| {
            clusters.push(Vec::new());
            clusters.len() - 1
        });
        clusters[place].push(node);
    }
    clusters
}

/// All clusters from `first` on. Each is the one with the highest mean bandwidth to the nodes before it.
pub(super) fn by_bandwidth<'a>(
    inventory: &Inventory,
    clusters: &'a [Vec<usize>],
    first: usize,
) -> Vec<&'a [usize]> {
    let mut rest: Vec<(&[usize], f64)> = clusters.iter().map(|nodes| (nodes.as_slice(), 0.0)).collect();
    let (mut order, mut next) = (Vec::new(), first);
    while next < rest.len() {
        let (added, _) = rest.remove(next);
        order.push(added);
        for (nodes, sum) in &mut rest {
            *sum += added.len() as f64 * inventory.topology.between_nodes(added[0], nodes[0]).bandwidth;
        }
        // A tenth is within the noise of a measurement, and then the better nodes come first.
        let highest = rest.iter().map(|&(_, sum)| sum).fold(0.0, f64::max);
        next = rest.iter().position(|&(_, sum)| sum >= 0.9 * highest).unwrap_or(0);
    }
    order
}

/// A node for each rank, in each way that is worth a plan. With `count`, only that many ranks will do.
pub(super) fn placements(inventory: &Inventory, nodes: &[usize], count: Option<usize>) -> Vec<Vec<usize>> {
    let round_robin = |most: &dyn Fn(usize) -> usize| -> Vec<usize> {
        let rounds = nodes.iter().map(|&node| most(node)).max().unwrap_or(0);
        (0..rounds).flat_map(|round| nodes.iter().copied().filter(move |&node| round < most(node))).collect()
    };
    let mut placements = Vec::new();
    if let Some(count) = count {
        let mut ranks = round_robin(&|node| inventory.nodes[&node].slots);
        if (nodes.len()..=ranks.len()).contains(&count) {
            ranks.truncate(count);
            placements.push(ranks);
        }
    } else {
        let full = round_robin(&|node| inventory.nodes[&node].ranks);
        // Every node gets a rank, for its memory, but no machine gets more than that or than its cores.
        let mut cores: Vec<f64> = inventory.pools.iter().map(|pool| pool.cores.round()).collect();
        let mut has_core = |at: usize, node: &usize| {
            let Some(pool) = inventory.nodes[node].pool else { return true };
            cores[pool] -= 1.0;
            at < nodes.len() || cores[pool] >= 0.0
        };
        let one_per_core =
            full.iter().enumerate().filter(|&(at, node)| has_core(at, node)).map(|(_, &node)| node).collect();
        placements = vec![one_per_core, full, nodes.to_vec()];
    }
    // Rank 0 finds the input for all, so it should see it.
    placements
        .iter_mut()
        .for_each(|ranks| ranks.sort_by_key(|node| (!inventory.nodes[node].sees_input, *node)));
    placements.sort_by_key(Vec::len);
    placements.dedup();
    placements
}
