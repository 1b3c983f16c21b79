//! Which node each rank of a job is on.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::limits::MAX_RANKS;
use crate::{Error, Figures, Level, Result, Topology};

/// A topology and each rank's node. Methods that take a rank or node panic if it is out of range.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "(Topology, Vec<usize>)", try_from = "(Topology, Vec<usize>)")]
pub struct Placement {
    topology: Topology,
    nodes: Vec<usize>,
    ranks_on: Vec<Vec<usize>>,
}

impl Placement {
    /// Puts rank `r` on node `nodes[r]`, whatever that node's slots.
    ///
    /// # Errors
    /// If there is no rank or more than [`MAX_RANKS`], or a node is not in the topology.
    pub fn new(topology: Topology, nodes: Vec<usize>) -> Result<Self> {
        check_rank_count(nodes.len())?;
        let count = topology.nodes().len();
        let mut ranks_on = vec![Vec::new(); count];
        for (rank, &node) in nodes.iter().enumerate() {
            let unknown =
                || Error::invalid(format!("rank {rank} is on node {node}, but there are only {count}"));
            ranks_on.get_mut(node).ok_or_else(unknown)?.push(rank);
        }
        Ok(Self { topology, nodes, ranks_on })
    }

    /// The machines, including any that hold no rank.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// Each rank's node.
    pub fn nodes(&self) -> &[usize] {
        &self.nodes
    }

    /// Where a rank is.
    pub fn location(&self, rank: usize) -> Location<'_> {
        Location { topology: &self.topology, node: self.nodes[rank] }
    }

    /// The lowest level that two ranks share, or `None` if they are in different sites.
    pub fn shared_level(&self, a: usize, b: usize) -> Option<Level> {
        self.topology.shared_level(self.nodes[a], self.nodes[b])
    }

    /// The path between two ranks.
    pub fn figures(&self, a: usize, b: usize) -> Figures {
        self.topology.between_nodes(self.nodes[a], self.nodes[b])
    }

    /// A rank's position among the ranks of its node.
    pub fn local_rank(&self, rank: usize) -> usize {
        self.ranks_on(self.nodes[rank]).partition_point(|&other| other < rank)
    }

    /// The ranks of a node, ascending.
    pub fn ranks_on(&self, node: usize) -> &[usize] {
        &self.ranks_on[node]
    }
}

pub(crate) fn check_rank_count(ranks: usize) -> Result<()> {
    match ranks {
        0 => Err(Error::invalid("a job needs at least one rank")),
        1..=MAX_RANKS => Ok(()),
        _ => Err(Error::limit(format!("{ranks} ranks are over the limit of {MAX_RANKS}"))),
    }
}

impl From<Placement> for (Topology, Vec<usize>) {
    fn from(placement: Placement) -> Self {
        (placement.topology, placement.nodes)
    }
}

impl TryFrom<(Topology, Vec<usize>)> for Placement {
    type Error = Error;

    fn try_from((topology, nodes): (Topology, Vec<usize>)) -> Result<Self> {
        Self::new(topology, nodes)
    }
}

/// Where a rank is. Displayed as `site/cluster/node`.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    topology: &'a Topology,
    node: usize,
}

impl<'a> Location<'a> {
    /// The name of the site.
    pub fn site(&self) -> &'a str {
        self.topology.sites()[self.index(Level::Site)].name()
    }

    /// The name of the cluster.
    pub fn cluster(&self) -> &'a str {
        self.topology.cluster_of(self.node).name()
    }

    /// The name of the node.
    pub fn node(&self) -> &'a str {
        self.topology.nodes()[self.node].name()
    }

    /// The topology's index of the site, cluster or node.
    pub fn index(&self, level: Level) -> usize {
        let node = &self.topology.nodes()[self.node];
        match level {
            Level::Node => self.node,
            Level::Cluster => node.cluster(),
            Level::Site => node.site(),
        }
    }
}

impl PartialEq for Location<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.node(), self.cluster(), self.site()) == (other.node(), other.cluster(), other.site())
    }
}

impl Eq for Location<'_> {}

impl Hash for Location<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.node().hash(state);
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&[self.site(), self.cluster(), self.node()].join("/"))
    }
}

impl fmt::Debug for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
