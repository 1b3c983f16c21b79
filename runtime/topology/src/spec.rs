//! A topology as nested plain data, for building and editing one in code.

use serde::{Deserialize, Serialize};

use crate::{Access, Stated};

/// The line of a file that a part came from, for error messages. It takes no part in equality.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Origin(pub(crate) Option<usize>);

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// An unchecked description, which [`Topology::new`](crate::Topology::new) turns into a topology.
///
/// ```
/// use tierlink_topology::{ClusterSpec, NodeSpec, SiteSpec, Spec, Topology};
///
/// let mut nova = ClusterSpec::new("nova", vec![NodeSpec::new("nova-1", 8), NodeSpec::new("nova-2", 8)]);
/// nova.memory = Some(64 << 30);
/// let topology = Topology::new(Spec::new(vec![SiteSpec::new("lyon", vec![nova])]))?;
/// assert_eq!(topology.slots(), 16);
/// # Ok::<(), tierlink_topology::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spec {
    /// At least one.
    pub sites: Vec<SiteSpec>,
    /// Pairs of sites that are not simply their uplinks apart.
    pub links: Vec<LinkSpec>,
}

/// A site: clusters behind one uplink.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SiteSpec {
    /// Unique in the topology.
    pub name: String,
    /// The link to other sites, shared by the whole site.
    pub uplink: Stated,
    /// The network between its clusters.
    pub network: Stated,
    /// Launch keys for all of its clusters.
    pub access: Access,
    /// At least one.
    pub clusters: Vec<ClusterSpec>,
    #[serde(skip)]
    pub(crate) origin: Origin,
}

/// A cluster: like nodes on one network.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClusterSpec {
    /// Unique in its site.
    pub name: String,
    /// The network between its nodes.
    pub network: Stated,
    /// Launch keys that override the site's.
    pub access: Access,
    /// Bytes per node.
    pub memory: Option<u64>,
    /// Gflop/s per node, over all its slots.
    pub gflops: Option<f64>,
    /// The operating system, such as `linux`.
    pub os: Option<String>,
    /// The architecture, such as `x86_64`.
    pub arch: Option<String>,
    /// The libraries installed on its nodes, if known.
    pub libraries: Option<Vec<String>>,
    /// At least one.
    pub nodes: Vec<NodeSpec>,
    #[serde(skip)]
    pub(crate) origin: Origin,
}

/// A node: one host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeSpec {
    /// The host name, unique in the topology.
    pub name: String,
    /// `None` for a bare host, which has as many slots as cores.
    pub slots: Option<usize>,
    /// The most ranks that oversubscription may put here.
    pub max_slots: Option<usize>,
    /// A login name that overrides the cluster's.
    pub user: Option<String>,
    #[serde(skip)]
    pub(crate) origin: Origin,
}

/// Figures for one pair of sites.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LinkSpec {
    /// The names of the two sites.
    pub between: [String; 2],
    /// The latency replaces the sum of the uplinks'; the bandwidth can only lower theirs.
    pub figures: Stated,
    #[serde(skip)]
    pub(crate) origin: Origin,
}

impl Spec {
    /// These sites, with no links of their own.
    pub fn new(sites: Vec<SiteSpec>) -> Self {
        Self { sites, links: Vec::new() }
    }

    /// One site, `site`, with one cluster, `cluster`: all that a list of hosts tells.
    pub fn flat(nodes: Vec<NodeSpec>) -> Self {
        Self::new(vec![SiteSpec::new("site", vec![ClusterSpec::new("cluster", nodes)])])
    }

    /// Every node, in the order of the topology's indices.
    pub fn nodes_mut(&mut self) -> impl Iterator<Item = &mut NodeSpec> {
        self.sites.iter_mut().flat_map(|site| &mut site.clusters).flat_map(|cluster| &mut cluster.nodes)
    }
}

impl SiteSpec {
    /// A site of which nothing else is known.
    pub fn new(name: impl Into<String>, clusters: Vec<ClusterSpec>) -> Self {
        Self { name: name.into(), clusters, ..Self::default() }
    }
}

impl ClusterSpec {
    /// A cluster of which nothing else is known.
    pub fn new(name: impl Into<String>, nodes: Vec<NodeSpec>) -> Self {
        Self { name: name.into(), nodes, ..Self::default() }
    }
}

impl NodeSpec {
    /// A host with this many slots, or `None` if that is not known.
    pub fn new(name: impl Into<String>, slots: impl Into<Option<usize>>) -> Self {
        Self { name: name.into(), slots: slots.into(), ..Self::default() }
    }
}

impl LinkSpec {
    /// Figures for the sites named `a` and `b`.
    pub fn new(a: impl Into<String>, b: impl Into<String>, figures: Stated) -> Self {
        Self { between: [a.into(), b.into()], figures, origin: Origin::default() }
    }
}
