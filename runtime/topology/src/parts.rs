//! The three levels of a checked topology.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{ClusterSpec, NodeSpec, SiteSpec};

/// A level of the hierarchy, ordered from the smallest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Level {
    /// One host: its ranks share memory.
    Node,
    /// Like nodes on one network.
    Cluster,
    /// Clusters behind one uplink.
    Site,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Node => "node",
            Self::Cluster => "cluster",
            Self::Site => "site",
        })
    }
}

/// Clusters behind one uplink.
#[derive(Debug, Clone, PartialEq)]
pub struct Site {
    /// With its clusters moved out.
    pub(crate) spec: SiteSpec,
    pub(crate) clusters: Range<usize>,
    pub(crate) nodes: Range<usize>,
}

impl Site {
    /// Unique in the topology.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// The indices of its clusters.
    pub fn clusters(&self) -> Range<usize> {
        self.clusters.clone()
    }

    /// The indices of its nodes.
    pub fn nodes(&self) -> Range<usize> {
        self.nodes.clone()
    }
}

/// Like nodes on one network.
#[derive(Debug, Clone, PartialEq)]
pub struct Cluster {
    /// With its nodes moved out.
    pub(crate) spec: ClusterSpec,
    pub(crate) site: usize,
    pub(crate) nodes: Range<usize>,
}

impl Cluster {
    /// Unique in its site.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// The index of its site.
    pub fn site(&self) -> usize {
        self.site
    }

    /// The indices of its nodes.
    pub fn nodes(&self) -> Range<usize> {
        self.nodes.clone()
    }

    /// Bytes per node.
    pub fn memory(&self) -> Option<u64> {
        self.spec.memory
    }

    /// Gflop/s per node, over all its slots.
    pub fn gflops(&self) -> Option<f64> {
        self.spec.gflops
    }

    /// The operating system of its nodes.
    pub fn os(&self) -> Option<&str> {
        self.spec.os.as_deref()
    }

    /// The architecture of its nodes.
    pub fn arch(&self) -> Option<&str> {
        self.spec.arch.as_deref()
    }

    /// The libraries installed on its nodes, if the file lists them.
    pub fn libraries(&self) -> Option<&[String]> {
        self.spec.libraries.as_deref()
    }
}

/// One host. Its memory, speed and system are its [`Cluster`]'s.
#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub(crate) spec: NodeSpec,
    pub(crate) site: usize,
    pub(crate) cluster: usize,
}

impl Node {
    /// The host name, unique in the topology. It holds no shell syntax and does not start with `-`.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// The index of its site.
    pub fn site(&self) -> usize {
        self.site
    }

    /// The index of its cluster.
    pub fn cluster(&self) -> usize {
        self.cluster
    }

    /// Its slots, counting 1 where they are not known.
    pub fn slots(&self) -> usize {
        self.spec.slots.unwrap_or(1)
    }

    /// `None` for a bare host; see [`Topology::fill_slots`](crate::Topology::fill_slots).
    pub fn stated_slots(&self) -> Option<usize> {
        self.spec.slots
    }

    /// The most ranks that oversubscription may put here.
    pub fn max_slots(&self) -> Option<usize> {
        self.spec.max_slots
    }
}
