//! Hierarchies for the unit tests.

use crate::hierarchy::{Hierarchy, Link, Network, Place};

/// Every link is the same.
pub(crate) struct Anywhere;

const LINK: Link = Link::new(1e-4, 1e9);

impl Network for Anywhere {
    fn uplink(&self, _: u32) -> Link {
        LINK
    }

    fn between_sites(&self, _: u32, _: u32) -> Link {
        LINK
    }

    fn site_network(&self, _: u32) -> Link {
        LINK
    }

    fn cluster_network(&self, _: u32) -> Link {
        LINK
    }
}

/// One site of equal clusters, each with nodes of these sizes.
pub(crate) fn site(clusters: u32, nodes: &[usize]) -> Hierarchy {
    let sizes = (0..clusters).flat_map(|cluster| nodes.iter().map(move |&ranks| (cluster, ranks)));
    let places =
        (0..).zip(sizes).flat_map(|(node, (cluster, ranks))| vec![Place::new(0, cluster, node); ranks]);
    Hierarchy::new(&Vec::from_iter(places), &Anywhere)
}
