//! Builds a job's placement from where its ranks say they are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tierlink_topology::{ClusterSpec, NodeSpec, Placement, SiteSpec, Spec, Topology};

use crate::join::error::ControlError;

/// Where a rank says it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct LocationNames {
    pub site: String,
    pub cluster: String,
    pub node: String,
}

/// Places rank `r` at `ranks[r]`. With a `topology`, only the nodes' names count.
pub(super) fn place(ranks: &[&LocationNames], topology: Option<Topology>) -> Result<Placement, ControlError> {
    let topology = match topology {
        Some(topology) => topology,
        None => Topology::new(describe(ranks)).map_err(ControlError::Locations)?,
    };
    let nodes = ranks.iter().enumerate().map(|(rank, LocationNames { node, .. })| {
        let unknown = || format!("rank {rank} is on node {node}, which the topology of rank 0 (TIERLINK_TOPOLOGY) does not list");
        topology.node_named(node).ok_or_else(|| ControlError::Refused(unknown()))
    });
    let nodes = nodes.collect::<Result<_, _>>()?;
    Ok(Placement::new(topology, nodes)?)
}

fn describe(ranks: &[&LocationNames]) -> Spec {
    let mut sites: BTreeMap<&str, BTreeMap<&str, BTreeMap<&str, usize>>> = BTreeMap::new();
    for LocationNames { site, cluster, node } in ranks {
        *sites.entry(site).or_default().entry(cluster).or_default().entry(node).or_default() += 1;
    }
    let cluster = |(name, nodes): (&str, BTreeMap<&str, usize>)| {
        ClusterSpec::new(name, nodes.into_iter().map(|(name, slots)| NodeSpec::new(name, slots)).collect())
    };
    let sites = sites
        .into_iter()
        .map(|(name, clusters)| SiteSpec::new(name, clusters.into_iter().map(cluster).collect()));
    Spec::new(sites.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(paths: &[[&str; 3]]) -> Result<Placement, String> {
        let at = |&[site, cluster, node]: &[&str; 3]| LocationNames {
            site: site.into(),
            cluster: cluster.into(),
            node: node.into(),
        };
        let ranks: Vec<_> = paths.iter().map(at).collect();
        place(&ranks.iter().collect::<Vec<_>>(), None).map_err(|error| error.to_string())
    }

    #[test]
    fn ranks_may_interleave_nodes() {
        let placement = placed(&[["y", "c", "n2"], ["x", "c", "n1"], ["y", "c", "n2"]]).unwrap();
        assert_eq!(placement.location(0).to_string(), "y/c/n2");
        assert_eq!((placement.local_rank(2), placement.shared_level(0, 1)), (1, None));
    }

    #[test]
    fn a_node_cannot_be_in_two_sites() {
        assert!(placed(&[["x", "c", "n1"], ["y", "c", "n1"]]).unwrap_err().contains("n1"));
    }
}
