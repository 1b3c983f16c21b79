//! What a plan needs to know of the ranks: where they are, and how fast.

use std::collections::BTreeMap;
use std::time::Duration;

use tierlink::{Comm, Level};
use tierlink::{Figures, Topology};

use crate::{Error, Result, measure_gflops};

/// The speed assumed of a rank whose node states none. Only its ratio to the links' speed matters.
const NOMINAL_GFLOPS: f64 = 50.0;
/// Equal machines can measure this far apart when others share their cores, so less is no difference.
const NOISE: f64 = 1.7;
const MEASURING_TIME: Duration = Duration::from_millis(10);

/// Ranks on a topology, each with its speed.
#[derive(Clone)]
pub struct Machines<'a> {
    topology: &'a Topology,
    nodes: Vec<usize>,
    gflops: Vec<f64>,
}

impl<'a> Machines<'a> {
    /// Ranks that need not exist yet: for each, its node's index in `topology` and its GFLOP/s as
    /// [`measure_gflops`] gives them.
    ///
    /// # Errors
    /// If there are no ranks, a node does not exist, or a speed is not positive.
    pub fn new(topology: &'a Topology, ranks: impl IntoIterator<Item = (usize, f64)>) -> Result<Self> {
        let (nodes, gflops): (Vec<usize>, Vec<f64>) = ranks.into_iter().unzip();
        let exist = !nodes.is_empty() && nodes.iter().all(|&node| node < topology.nodes().len());
        if !exist || !gflops.iter().all(|&speed| speed > 0.0 && speed.is_finite()) {
            return Err(Error::invalid(
                "a plan needs ranks, each on a node of the topology and with a positive speed",
            ));
        }
        Ok(Self { topology, nodes, gflops })
    }

    /// The ranks of `comm`. Speeds come from the topology's `gflops` if all nodes have that, and otherwise
    /// from 10 ms of multiplying on each node.
    ///
    /// # Errors
    /// If communication fails.
    pub fn of(comm: &'a Comm) -> Result<Self> {
        let topology = comm.topology();
        let nodes: Vec<usize> = (0..comm.size()).map(|rank| comm.location(rank).index(Level::Node)).collect();
        let mut ranks_on = BTreeMap::new();
        nodes.iter().for_each(|&node| *ranks_on.entry(node).or_insert(0) += 1);
        let stated = |&node: &usize| {
            Some(
                topology.cluster_of(node).gflops()?
                    / topology.nodes()[node].slots().max(ranks_on[&node]) as f64,
            )
        };
        let gflops = match nodes.iter().map(stated).collect() {
            Some(stated) => stated,
            None if ranks_on.len() == 1 => vec![NOMINAL_GFLOPS; nodes.len()],
            None => levelled(&nodes, &comm.allgather(&[measure_gflops(MEASURING_TIME)])?),
        };
        Self::new(topology, nodes.into_iter().zip(gflops))
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn flops(&self, rank: usize) -> f64 {
        self.gflops[rank] * 1e9
    }

    pub(super) fn site(&self, rank: usize) -> usize {
        self.topology.nodes()[self.nodes[rank]].site()
    }

    pub(super) fn link(&self, a: usize, b: usize) -> Figures {
        self.topology.between_nodes(self.nodes[a], self.nodes[b])
    }

    /// All ranks, with those of each node, cluster and site together.
    pub(super) fn neighbours_in_order(&self) -> Vec<usize> {
        let mut ranks: Vec<usize> = (0..self.len()).collect();
        ranks.sort_by_key(|&rank| {
            (self.site(rank), self.topology.nodes()[self.nodes[rank]].cluster(), self.nodes[rank])
        });
        ranks
    }

    /// Whether each node's declared memory holds the `bytes` of its ranks.
    pub(super) fn can_hold(&self, bytes: impl Fn(usize) -> u64) -> bool {
        let mut totals = BTreeMap::new();
        self.nodes
            .iter()
            .enumerate()
            .for_each(|(rank, &node)| *totals.entry(node).or_insert(0.0) += bytes(rank) as f64);
        totals.iter().all(|(&node, &total)| {
            self.topology.cluster_of(node).memory().is_none_or(|has| total <= has as f64)
        })
    }
}

/// Each rank's speed from its node's best measurement, scaled so that the fastest are nominal.
fn levelled(nodes: &[usize], measured: &[f64]) -> Vec<f64> {
    let mut best = BTreeMap::new();
    for (&node, &speed) in nodes.iter().zip(measured) {
        best.entry(node).and_modify(|best| *best = speed.max(*best)).or_insert(speed);
    }
    let fastest = measured.iter().copied().fold(0.0, f64::max);
    let relative = |node| if best[node] * NOISE > fastest { 1.0 } else { best[node] / fastest };
    nodes.iter().map(|node| NOMINAL_GFLOPS * relative(node)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clearly_slower_node_counts_as_slower() {
        let speeds = levelled(&[0, 0, 1, 2, 2], &[100.0, 10.0, 70.0, 25.0, 20.0]);
        assert_eq!(speeds, [1.0, 1.0, 1.0, 0.25, 0.25].map(|part| part * NOMINAL_GFLOPS));
    }
}
