//! What is believed of the grid: the nodes that may be used, and the links among them.

use std::collections::BTreeMap;

use tierlink_lu::{Machines, Speed};
use tierlink_topology::Topology;

use crate::{Error, LinkForecast, NodeForecast, Result};

#[derive(Clone, Debug)]
pub(crate) struct Inventory {
    /// The user's topology, with the links as they were measured.
    pub topology: Topology,
    /// By their indices in the topology.
    pub nodes: BTreeMap<usize, Node>,
    pub pools: Vec<Pool>,
    pub links: Vec<LinkForecast>,
    /// Seconds of a core for each byte sent: within a site, and between sites.
    pub handling: [f64; 2],
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// Of one rank, on the unloaded node.
    pub hardware: Speed,
    /// The part of that which the load leaves.
    pub availability: f64,
    pub ranks: usize,
    /// The most that `--grid` may ask for.
    pub slots: usize,
    pub memory: Option<u64>,
    pub pool: Option<usize>,
    pub sees_input: bool,
}

/// The cores and the memory of a machine that holds several nodes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pool {
    pub cores: f64,
    pub memory: Option<u64>,
}

impl Node {
    pub fn speed(&self) -> Speed {
        self.hardware.scaled(self.availability)
    }

    pub fn gflops(&self) -> f64 {
        self.speed().product() * self.ranks as f64
    }
}

impl Inventory {
    /// The grid as its file describes it.
    pub fn as_stated(topology: &Topology) -> Self {
        let node = |(index, node): (usize, &tierlink_topology::Node)| {
            let (cluster, slots) = (topology.cluster_of(index), node.slots());
            let gflops = cluster.gflops().map_or(Speed::NOMINAL_GFLOPS, |gflops| gflops / slots as f64);
            let (hardware, memory) = (Speed::from_gflops(gflops), cluster.memory());
            (
                index,
                Node {
                    hardware,
                    availability: 1.0,
                    ranks: slots,
                    slots,
                    memory,
                    pool: None,
                    sees_input: true,
                },
            )
        };
        Self {
            nodes: topology.nodes().iter().enumerate().map(node).collect(),
            topology: topology.clone(),
            pools: Vec::new(),
            links: Vec::new(),
            handling: [0.0; 2],
        }
    }

    /// Ranks on these nodes, as the planner needs them. Each sets `reserved` bytes aside.
    pub fn machines(&self, ranks: &[usize], reserved: u64) -> Result<Machines<'_>> {
        let speeds = ranks.iter().map(|&node| (node, self.nodes[&node].speed()));
        let mut machines = Machines::new(&self.topology, speeds).map_err(Error::from_lu)?;
        let nodes = distinct(ranks);
        for (&node, memory) in nodes.iter().zip(self.memory_of(&nodes)) {
            let reserved =
                reserved.saturating_mul(ranks.iter().filter(|&&other| other == node).count() as u64);
            machines =
                machines.with_memory(node, memory.map_or(u64::MAX, |bytes| bytes.saturating_sub(reserved)));
        }
        for (index, pool) in self.pools.iter().enumerate() {
            let members: Vec<usize> =
                nodes.iter().copied().filter(|node| self.nodes[node].pool == Some(index)).collect();
            machines = machines.with_shared_cores(&members, pool.cores);
        }
        for &node in nodes.iter().filter(|node| self.nodes[node].pool.is_none()) {
            machines = machines.with_shared_cores(&[node], self.nodes[&node].ranks as f64);
        }
        Ok(machines.with_handling(self.handling[0], self.handling[1]))
    }

    /// The memory of each of `nodes` if all of them are used. Those of one machine divide what that has.
    fn memory_of(&self, nodes: &[usize]) -> Vec<Option<u64>> {
        let mut wanted = vec![0.0; self.pools.len()];
        for node in nodes.iter().map(|node| &self.nodes[node]) {
            node.pool.into_iter().for_each(|pool| wanted[pool] += node.memory.unwrap_or(0) as f64);
        }
        let part = |pool: usize| Some((self.pools[pool].memory? as f64 / wanted[pool]).min(1.0));
        let memory =
            |node: &Node| Some((node.memory? as f64 * node.pool.and_then(part).unwrap_or(1.0)) as u64);
        nodes.iter().map(|node| memory(&self.nodes[node])).collect()
    }

    /// `u64::MAX` if some node's is not known.
    pub fn total_memory(&self, nodes: &[usize]) -> u64 {
        self.memory_of(nodes).iter().fold(0, |total, memory| memory.unwrap_or(u64::MAX).saturating_add(total))
    }

    /// How many times as long ranks on `node` take when all of `ranks` compute, for want of cores.
    pub fn crowding(&self, ranks: &[usize], node: usize) -> f64 {
        let own = &self.nodes[&node];
        let competes =
            |other: &&usize| **other == node || own.pool.is_some() && self.nodes[other].pool == own.pool;
        let cores = own.pool.map_or(own.ranks as f64, |pool| self.pools[pool].cores);
        (ranks.iter().filter(competes).count() as f64 / cores).max(1.0)
    }

    pub fn names(&self, nodes: &[usize]) -> Vec<String> {
        distinct(nodes).into_iter().map(|node| self.topology.nodes()[node].name().to_owned()).collect()
    }

    pub fn forecasts(&self) -> Vec<NodeForecast> {
        let forecast = |(&index, node): (&usize, &Node)| NodeForecast {
            node: self.topology.nodes()[index].name().to_owned(),
            ranks: node.ranks,
            gflops: node.speed().product(),
            availability: node.availability,
            memory_bytes: node.memory,
            shared_cores: node.pool.map(|pool| self.pools[pool].cores),
        };
        self.nodes.iter().map(forecast).collect()
    }
}

/// Each of `nodes` once, in ascending order.
pub(crate) fn distinct(nodes: &[usize]) -> Vec<usize> {
    let mut nodes = nodes.to_vec();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}
