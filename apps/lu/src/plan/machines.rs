//! What a plan needs to know of the ranks: where they are, and how fast.

use std::collections::BTreeMap;
use std::time::Duration;

use tierlink::{Comm, Level};
use tierlink::{Figures, Topology};

use crate::{Error, Result, Speed, Speedometer};

/// Equal machines can measure this far apart when others share their cores, so less is no difference.
const NOISE: f64 = 1.7;
const MEASURING_TIME: Duration = Duration::from_millis(10);

/// Ranks on a topology, each with its speed.
#[derive(Clone, Debug)]
pub struct Machines<'a> {
    topology: &'a Topology,
    nodes: Vec<usize>,
    speeds: Vec<Speed>,
    /// The bytes that the ranks of a node may use together, where there is a limit.
    memory: BTreeMap<usize, u64>,
    /// The cores of each pool that has more ranks than that, and each rank's pool among those.
    pool_cores: Vec<f64>,
    pool_of: Vec<Option<usize>>,
    /// Seconds of a core for a byte at one end of a link: within a site, and between sites.
    handling: [f64; 2],
}

impl<'a> Machines<'a> {
    /// Ranks that need not exist yet: for each, its node's index in `topology` and its speed with a core of
    /// its own. Nodes have the memory that the topology declares.
    ///
    /// # Errors
    /// If there are no ranks, a node does not exist, or a speed is not positive.
    pub fn new(topology: &'a Topology, ranks: impl IntoIterator<Item = (usize, Speed)>) -> Result<Self> {
        let (nodes, speeds): (Vec<usize>, Vec<Speed>) = ranks.into_iter().unzip();
        let exist = !nodes.is_empty() && nodes.iter().all(|&node| node < topology.nodes().len());
        if !exist || !speeds.iter().all(|speed| speed.is_valid()) {
            return Err(Error::invalid(
                "a plan needs ranks, each on a node of the topology and with a positive speed",
            ));
        }
        let memory =
            nodes.iter().filter_map(|&node| Some((node, topology.cluster_of(node).memory()?))).collect();
        let pool_of = vec![None; nodes.len()];
        Ok(Self { topology, nodes, speeds, memory, pool_cores: Vec::new(), pool_of, handling: [0.0; 2] })
    }

    /// Lets the ranks of `node` use `bytes` together, whatever the topology declares.
    #[must_use]
    pub fn with_memory(mut self, node: usize, bytes: u64) -> Self {
        self.memory.insert(node, bytes);
        self
    }

    /// Makes the ranks of `nodes` compete for `cores`, as containers and emulated nodes on one machine do.
    /// A node belongs to one such pool at most, and less than one core counts as one.
    #[must_use]
    #[doc(hidden)]
    pub fn with_shared_cores(mut self, nodes: &[usize], cores: f64) -> Self {
        let ranks: Vec<usize> = (0..self.len()).filter(|&rank| nodes.contains(&self.nodes[rank])).collect();
        let cores = cores.max(1.0);
        if ranks.len() as f64 > cores {
            ranks.into_iter().for_each(|rank| self.pool_of[rank] = Some(self.pool_cores.len()));
            self.pool_cores.push(cores);
        }
        self
    }

    /// Sets the seconds of a core that sending or receiving one byte takes, between the nodes of a site and
    /// between sites. By default it takes none.
    #[must_use]
    #[doc(hidden)]
    pub fn with_handling(self, within_sites: f64, between_sites: f64) -> Self {
        Self { handling: [within_sites, between_sites].map(|seconds| seconds.max(0.0)), ..self }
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
        let measured = || Speedometer::new().measure(MEASURING_TIME).speed.product();
        let gflops: Vec<f64> = match nodes.iter().map(stated).collect() {
            Some(stated) => stated,
            None if ranks_on.len() == 1 => vec![Speed::NOMINAL_GFLOPS; nodes.len()],
            None => levelled(&nodes, &comm.allgather(&[measured()])?),
        };
        Self::new(topology, nodes.into_iter().zip(gflops.into_iter().map(Speed::from_gflops)))
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn speed(&self, rank: usize) -> Speed {
        self.speeds[rank]
    }

    /// A rank's GFLOP/s while all ranks compute.
    pub(super) fn throughput(&self, rank: usize) -> f64 {
        let crowd = |pool| self.pool_of.iter().filter(|&&other| other == Some(pool)).count() as f64;
        self.speeds[rank].product()
            * self.pool_of[rank].map_or(1.0, |pool| self.pool_cores[pool] / crowd(pool))
    }

    pub(super) fn crowded_pools(&self) -> usize {
        self.pool_cores.len()
    }

    pub(super) fn crowded_pool(&self, rank: usize) -> Option<usize> {
        self.pool_of[rank]
    }

    pub(super) fn pool_cores(&self, pool: usize) -> f64 {
        self.pool_cores[pool]
    }

    pub(super) fn handling(&self, a: usize, b: usize) -> f64 {
        match self.shared_level(a, b) {
            Some(Level::Node) => 1.0 / Figures::NODE.bandwidth,
            Some(_) => self.handling[0],
            None => self.handling[1],
        }
    }

    pub(super) fn shared_level(&self, a: usize, b: usize) -> Option<Level> {
        self.topology.shared_level(self.nodes[a], self.nodes[b])
    }

    /// There is one out of each site, cluster and node.
    pub(super) fn wires(&self) -> usize {
        self.topology.sites().len() + self.topology.clusters().len() + self.topology.nodes().len()
    }

    /// The one on which a message from rank `a` leaves for rank `b`, unless they share a node.
    pub(super) fn wire(&self, a: usize, b: usize) -> Option<usize> {
        let (sites, node) = (self.topology.sites().len(), &self.topology.nodes()[self.nodes[a]]);
        match self.shared_level(a, b) {
            Some(Level::Node) => None,
            Some(Level::Cluster) => Some(sites + self.topology.clusters().len() + self.nodes[a]),
            Some(_) => Some(sites + node.cluster()),
            None => Some(node.site()),
        }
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

    /// Each rank's even part of its node's memory, which is infinite where there is no limit.
    pub(super) fn memory_per_rank(&self) -> Vec<f64> {
        let ranks_on = self.per_node(|_| 1);
        let part =
            |node| self.memory.get(node).map_or(f64::INFINITY, |&bytes| (bytes / ranks_on[node]) as f64);
        self.nodes.iter().map(part).collect()
    }

    /// By how much the `bytes` of the nodes' ranks exceed their memory, over all nodes.
    pub(super) fn shortfall(&self, bytes: impl Fn(usize) -> u64) -> u64 {
        let excess = |(node, needed): (usize, u64)| Some(needed.saturating_sub(*self.memory.get(&node)?));
        self.per_node(bytes).into_iter().filter_map(excess).fold(0, u64::saturating_add)
    }

    fn per_node(&self, amount: impl Fn(usize) -> u64) -> BTreeMap<usize, u64> {
        let mut totals = BTreeMap::new();
        for (rank, &node) in self.nodes.iter().enumerate() {
            let total: &mut u64 = totals.entry(node).or_default();
            *total = total.saturating_add(amount(rank));
        }
        totals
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
    nodes.iter().map(|node| Speed::NOMINAL_GFLOPS * relative(node)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clearly_slower_node_counts_as_slower() {
        let speeds = levelled(&[0, 0, 1, 2, 2], &[100.0, 10.0, 70.0, 25.0, 20.0]);
        assert_eq!(speeds, [1.0, 1.0, 1.0, 0.25, 0.25].map(|part| part * Speed::NOMINAL_GFLOPS));
    }
}
