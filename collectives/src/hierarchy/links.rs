//! Places, and the speed of what lies between them.

/// Where a rank runs, as the topology's indices. Clusters and nodes are numbered across all sites.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Place {
    /// The site.
    pub site: u32,
    /// The cluster.
    pub cluster: u32,
    /// The node.
    pub node: u32,
    /// Which NUMA node of that node the rank is bound to. It shapes only the trees within the node, so only that
    /// node's ranks must agree on it.
    pub numa_node: u32,
}

impl Place {
    /// The place with these indices.
    pub const fn new(site: u32, cluster: u32, node: u32) -> Self {
        Self { site, cluster, node, numa_node: 0 }
    }

    /// The same place, in this NUMA node.
    #[must_use]
    pub const fn in_numa_node(self, numa_node: u32) -> Self {
        Self { numa_node, ..self }
    }
}

/// The latency and bandwidth of a link.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Link {
    /// One way, in seconds: finite, and not negative.
    pub latency: f64,
    /// The raw line rate, in bytes per second: above zero.
    pub bandwidth: f64,
}

impl Link {
    /// A link with this one-way latency in seconds, and this line rate in bytes per second.
    pub const fn new(latency: f64, bandwidth: f64) -> Self {
        Self { latency, bandwidth }
    }

    /// The higher latency and the lower bandwidth of the two.
    pub(crate) fn worst(self, other: Self) -> Self {
        Self { latency: self.latency.max(other.latency), bandwidth: self.bandwidth.min(other.bandwidth) }
    }
}

/// The latency and bandwidth of a topology's links.
pub trait Network {
    /// A site's full-duplex link to the others, shared by all its ranks.
    fn uplink(&self, site: u32) -> Link;
    /// The path from one site to another.
    fn between_sites(&self, a: u32, b: u32) -> Link;
    /// The network between a site's clusters.
    fn site_network(&self, site: u32) -> Link;
    /// The network between a cluster's nodes.
    fn cluster_network(&self, cluster: u32) -> Link;
    /// Whether the ranks of a node talk through shared memory, rather than sockets.
    fn nodes_share_memory(&self) -> bool {
        true
    }
    /// How many ranks a node can run at once. `None` if each has a core, however many there are.
    fn slots(&self, _node: u32) -> Option<usize> {
        None
    }
}

/// What carries a message, which decides the costs that a topology does not state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Medium {
    SharedMemory,
    /// Sockets within a node. The ranks' own cores move the data, so nothing else happens meanwhile.
    Loopback,
    LocalNetwork,
    WideArea,
}

impl Medium {
    /// The link within a node. The latency allows for a peer that has to be woken or given a core.
    pub const MEMORY: Link = Link { latency: 2e-6, bandwidth: 8e9 };
    /// The link within a node whose ranks are made to use sockets.
    pub const LOOPBACK: Link = Link { latency: 10e-6, bandwidth: 4e9 };
    /// Bytes that a core sends or receives in a second: each makes one of a transfer's two copies.
    pub const COPY_RATE: f64 = 2.0 * Self::MEMORY.bandwidth;
    /// Bytes of one operand that a core reduces in a second.
    pub const REDUCTION_RATE: f64 = 20e9;

    /// Seconds of processor time to send a message, or to receive one.
    pub fn overhead(self) -> f64 {
        match self {
            Self::SharedMemory => 0.2e-6,
            Self::Loopback | Self::LocalNetwork => 5e-6,
            Self::WideArea => 15e-6,
        }
    }

    /// Seconds that a message spends in the hosts, on top of the link's latency. Between sites it passes through
    /// a second thread at each end. These and the receiving rank have usually gone to sleep, and each takes a few
    /// tenths of a millisecond to wake.
    pub fn host_delay(self) -> f64 {
        match self {
            Self::SharedMemory | Self::Loopback | Self::LocalNetwork => 0.0,
            Self::WideArea => 1.2e-3,
        }
    }

    /// The share of the line rate that headers and acknowledgements leave for data.
    pub fn efficiency(self) -> f64 {
        match self {
            Self::SharedMemory => 1.0,
            Self::Loopback | Self::LocalNetwork | Self::WideArea => 0.94,
        }
    }

    /// The radix of a tree for small messages: about as many as can be sent within one latency.
    pub fn radix(self) -> usize {
        match self {
            Self::SharedMemory | Self::WideArea => 16,
            Self::Loopback | Self::LocalNetwork => 4,
        }
    }
}
