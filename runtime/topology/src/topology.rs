//! The checked model, and the figures between its parts.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;

use serde::{Deserialize, Serialize};

use crate::limits::MAX_SLOTS_PER_NODE;
use crate::validate::validate;
use crate::{
    Access, Cluster, ClusterSpec, Error, Figures, Level, LinkSpec, Node, NodeSpec, Result, Site, SiteSpec,
    Spec, Stated,
};

/// Sites, their clusters and their nodes.
///
/// Each level has a dense index in file order, so the nodes of a cluster or site are consecutive.
/// Methods that take an index panic if it is out of range, as slices do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "Spec", try_from = "Spec")]
pub struct Topology {
    sites: Vec<Site>,
    clusters: Vec<Cluster>,
    nodes: Vec<Node>,
    /// Keyed by the lower site first.
    links: BTreeMap<(usize, usize), Stated>,
    /// Node indices, sorted by name.
    by_name: Vec<usize>,
}

impl Topology {
    /// Checks a description.
    ///
    /// # Errors
    /// If a level is empty, a name is repeated or not valid, a figure is out of range or a limit is passed.
    pub fn new(spec: Spec) -> Result<Self> {
        validate(&spec)?;
        Ok(Self::index(spec))
    }

    /// One node, in site `local` and cluster `local`, with `slots` brought into the valid range.
    /// A name that is not a valid host name becomes `localhost`.
    pub fn single_node(name: &str, slots: usize) -> Self {
        let named = |name| {
            let node = NodeSpec::new(name, slots.clamp(1, MAX_SLOTS_PER_NODE));
            Spec::new(vec![SiteSpec::new("local", vec![ClusterSpec::new("local", vec![node])])])
        };
        Self::new(named(name)).unwrap_or_else(|_| Self::index(named("localhost")))
    }

    /// Sites of clusters of nodes with these slots, named `s0`, `s0c0` and `s0c0n0` onwards. For tests.
    ///
    /// # Panics
    /// If a list is empty or a node has no slot.
    pub fn from_shape(shape: &[Vec<Vec<usize>>]) -> Self {
        let sites = shape.iter().enumerate().map(|(s, clusters)| {
            let clusters = clusters.iter().enumerate().map(|(c, slots)| {
                let nodes =
                    slots.iter().enumerate().map(|(n, &slots)| NodeSpec::new(format!("s{s}c{c}n{n}"), slots));
                ClusterSpec::new(format!("s{s}c{c}"), nodes.collect())
            });
            SiteSpec::new(format!("s{s}"), clusters.collect())
        });
        Self::new(Spec::new(sites.collect())).unwrap_or_else(|error| panic!("invalid shape: {error}"))
    }

    fn index(spec: Spec) -> Self {
        let site_named: HashMap<&String, usize> = spec.sites.iter().map(|site| &site.name).zip(0..).collect();
        let pair = |link: &LinkSpec| ordered(site_named[&link.between[0]], site_named[&link.between[1]]);
        let links = spec.links.iter().map(|link| (pair(link), link.figures)).collect();

        let (mut sites, mut clusters, mut nodes) = (Vec::new(), Vec::new(), Vec::new());
        for (site, mut spec) in spec.sites.into_iter().enumerate() {
            let (first_cluster, first_node) = (clusters.len(), nodes.len());
            for mut spec in take(&mut spec.clusters) {
                let (cluster, first_node) = (clusters.len(), nodes.len());
                nodes.extend(take(&mut spec.nodes).into_iter().map(|spec| Node { spec, site, cluster }));
                clusters.push(Cluster { spec, site, nodes: first_node..nodes.len() });
            }
            sites.push(Site {
                spec,
                clusters: first_cluster..clusters.len(),
                nodes: first_node..nodes.len(),
            });
        }
        let mut by_name: Vec<usize> = (0..nodes.len()).collect();
        by_name.sort_by_key(|&node| nodes[node].name());
        Self { sites, clusters, nodes, links, by_name }
    }

    /// The description, to edit and pass to [`Topology::new`].
    pub fn to_spec(&self) -> Spec {
        let cluster = |cluster: &Cluster| ClusterSpec {
            nodes: self.nodes[cluster.nodes()].iter().map(|node| node.spec.clone()).collect(),
            ..cluster.spec.clone()
        };
        let site = |site: &Site| SiteSpec {
            clusters: self.clusters[site.clusters()].iter().map(cluster).collect(),
            ..site.spec.clone()
        };
        let link = |(&(a, b), &figures): (&(usize, usize), _)| {
            LinkSpec::new(self.sites[a].name(), self.sites[b].name(), figures)
        };
        Spec { sites: self.sites.iter().map(site).collect(), links: self.links.iter().map(link).collect() }
    }

    /// The nodes whose index `keep` accepts, in the same order, with their clusters, sites and links.
    ///
    /// # Errors
    /// If no node is left.
    pub fn subset(&self, mut keep: impl FnMut(usize) -> bool) -> Result<Self> {
        let mut spec = self.to_spec();
        let mut indices = 0..;
        for site in &mut spec.sites {
            for cluster in &mut site.clusters {
                cluster.nodes.retain(|_| indices.next().is_some_and(&mut keep));
            }
            site.clusters.retain(|cluster| !cluster.nodes.is_empty());
        }
        spec.sites.retain(|site| !site.clusters.is_empty());
        spec.links
            .retain(|link| link.between.iter().all(|name| spec.sites.iter().any(|site| site.name == *name)));
        Self::new(spec)
    }

    /// Gives each bare host the slots that `cores` reports for its index, within the node's maximum.
    pub fn fill_slots(&mut self, mut cores: impl FnMut(usize) -> Option<usize>) {
        for (index, node) in self.nodes.iter_mut().enumerate().filter(|(_, node)| node.spec.slots.is_none()) {
            let most = node.spec.max_slots.unwrap_or(usize::MAX).min(MAX_SLOTS_PER_NODE);
            node.spec.slots = cores(index).map(|cores| cores.clamp(1, most));
        }
    }

    /// All sites.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The clusters of all sites.
    pub fn clusters(&self) -> &[Cluster] {
        &self.clusters
    }

    /// The nodes of all clusters.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The slots of all nodes.
    pub fn slots(&self) -> usize {
        self.nodes.iter().map(Node::slots).sum()
    }

    /// The index of the site with this name.
    pub fn site_named(&self, name: &str) -> Option<usize> {
        self.sites.iter().position(|site| site.name() == name)
    }

    /// The index of the node with this name.
    pub fn node_named(&self, name: &str) -> Option<usize> {
        let position = self.by_name.binary_search_by_key(&name, |&node| self.nodes[node].name()).ok()?;
        Some(self.by_name[position])
    }

    /// The cluster of a node, which has its memory, speed and system.
    pub fn cluster_of(&self, node: usize) -> &Cluster {
        &self.clusters[self.nodes[node].cluster]
    }

    /// How to reach a node: its own keys, else its cluster's, else its site's.
    pub fn access(&self, node: usize) -> Access {
        let node = &self.nodes[node];
        Access { user: node.spec.user.clone(), ..Access::default() }
            .or(self.clusters[node.cluster].spec.access.clone())
            .or(self.sites[node.site].spec.access.clone())
    }

    /// What the file said about a site's uplink.
    pub fn stated_uplink(&self, site: usize) -> Stated {
        self.sites[site].spec.uplink
    }

    /// What the file said about the network between a site's clusters.
    pub fn stated_site_network(&self, site: usize) -> Stated {
        self.sites[site].spec.network
    }

    /// What the file said about the network between a cluster's nodes.
    pub fn stated_cluster_network(&self, cluster: usize) -> Stated {
        self.clusters[cluster].spec.network
    }

    /// What the file's `[[link]]` for this pair of sites said.
    pub fn stated_link(&self, a: usize, b: usize) -> Stated {
        self.links.get(&ordered(a, b)).copied().unwrap_or_default()
    }

    /// The pairs of sites that have a `[[link]]`, the lower index first.
    pub fn links(&self) -> impl Iterator<Item = ((usize, usize), Stated)> {
        self.links.iter().map(|(&pair, &figures)| (pair, figures))
    }

    /// A site's uplink: full duplex, and shared by the whole site.
    pub fn uplink(&self, site: usize) -> Figures {
        self.stated_uplink(site).or(Figures::UPLINK)
    }

    /// The network between a site's clusters.
    pub fn site_network(&self, site: usize) -> Figures {
        self.stated_site_network(site).or(Figures::SITE)
    }

    /// The network between a cluster's nodes.
    pub fn cluster_network(&self, cluster: usize) -> Figures {
        self.stated_cluster_network(cluster).or(Figures::CLUSTER)
    }

    /// The path between two sites: their link's latency, else the sum of their uplinks', and the lowest
    /// bandwidth on the way. From a site to itself, its own network.
    pub fn between_sites(&self, a: usize, b: usize) -> Figures {
        if a == b {
            return self.site_network(a);
        }
        let link = self.stated_link(a, b);
        // A stated link is better evidence than an assumed uplink.
        let through =
            |site| self.stated_uplink(site).bandwidth.or(link.bandwidth).unwrap_or(Figures::UPLINK.bandwidth);
        Figures {
            latency: link.latency.unwrap_or(self.uplink(a).latency + self.uplink(b).latency),
            bandwidth: through(a).min(through(b)).min(link.bandwidth.unwrap_or(f64::INFINITY)),
        }
    }

    /// The lowest level that two nodes share, or `None` if they are in different sites.
    pub fn shared_level(&self, a: usize, b: usize) -> Option<Level> {
        let (first, second) = (&self.nodes[a], &self.nodes[b]);
        if a == b {
            Some(Level::Node)
        } else if first.cluster == second.cluster {
            Some(Level::Cluster)
        } else {
            (first.site == second.site).then_some(Level::Site)
        }
    }

    /// Where to cut a list of nodes in two: at the change of site, else of cluster, else of node, that is nearest its middle.
    /// Returns the length of the first part, or `None` if all are one node.
    pub fn slowest_boundary(&self, nodes: &[usize]) -> Option<usize> {
        let key = |index: &usize| {
            let (before, after) = (&self.nodes[nodes[index - 1]], &self.nodes[nodes[*index]]);
            (before.site == after.site, before.cluster == after.cluster, (2 * index).abs_diff(nodes.len()))
        };
        (1..nodes.len()).filter(|&index| nodes[index - 1] != nodes[index]).min_by_key(key)
    }

    /// The path between two nodes.
    pub fn between_nodes(&self, a: usize, b: usize) -> Figures {
        match self.shared_level(a, b) {
            Some(Level::Node) => Figures::NODE,
            Some(Level::Cluster) => self.cluster_network(self.nodes[a].cluster),
            Some(Level::Site) | None => self.between_sites(self.nodes[a].site, self.nodes[b].site),
        }
    }
}

fn ordered(a: usize, b: usize) -> (usize, usize) {
    (a.min(b), a.max(b))
}

impl From<Topology> for Spec {
    fn from(topology: Topology) -> Self {
        topology.to_spec()
    }
}

impl TryFrom<Spec> for Topology {
    type Error = Error;

    fn try_from(spec: Spec) -> Result<Self> {
        Self::new(spec)
    }
}
