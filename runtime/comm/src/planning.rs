//! A job as the crate `tierlink-collectives` sees it, for tools that explain or simulate its collectives and
//! messages.

use tierlink_collectives::{Hierarchy, Link, Network, Place};
use tierlink_control::Transport;
use tierlink_topology::{Figures, Level, Placement, Topology};

/// Above this, a rendezvous through shared memory costs little beside the copy that it may save.
const SHARED_EAGER_BYTES: usize = 64 << 10;
const NETWORK_EAGER_BYTES: usize = 1 << 20;
/// A message of this many bandwidth-delay products hardly notices the round trip of a rendezvous.
const EAGER_ROUND_TRIPS: f64 = 16.0;

/// The most bytes that a message on this path may have and yet leave before its receive has been started.
pub fn eager_limit(path: Figures, shares_memory: bool) -> usize {
    let in_flight = EAGER_ROUND_TRIPS * path.bandwidth * 2.0 * path.latency.as_secs_f64();
    if shares_memory { SHARED_EAGER_BYTES } else { (in_flight as usize).max(NETWORK_EAGER_BYTES) }
}

/// The hierarchy that a job's collectives follow, under the default transport.
pub fn hierarchy_of(placement: &Placement) -> Hierarchy {
    hierarchy_among(placement, &places_of(placement, 0..placement.size()), Transport::Auto)
}

/// A topology's latencies and bandwidths, as the cost model and the simulator ask for them.
pub fn network_of(topology: &Topology) -> impl Network {
    TopologyNetwork { topology, transport: Transport::Auto }
}

pub(crate) fn hierarchy_among(placement: &Placement, places: &[Place], transport: Transport) -> Hierarchy {
    Hierarchy::new(places, &TopologyNetwork { topology: placement.topology(), transport })
}

pub(crate) fn places_of(placement: &Placement, world_ranks: impl IntoIterator<Item = usize>) -> Vec<Place> {
    let place = |world_rank| {
        let index = |level| placement.location(world_rank).index(level) as u32;
        Place::new(index(Level::Site), index(Level::Cluster), index(Level::Node))
    };
    world_ranks.into_iter().map(place).collect()
}

struct TopologyNetwork<'a> {
    topology: &'a Topology,
    transport: Transport,
}

fn link(figures: Figures) -> Link {
    Link::new(figures.latency.as_secs_f64(), figures.bandwidth)
}

impl Network for TopologyNetwork<'_> {
    fn uplink(&self, site: u32) -> Link {
        link(self.topology.uplink(site as usize))
    }

    fn between_sites(&self, a: u32, b: u32) -> Link {
        link(self.topology.between_sites(a as usize, b as usize))
    }

    fn site_network(&self, site: u32) -> Link {
        link(self.topology.site_network(site as usize))
    }

    fn cluster_network(&self, cluster: u32) -> Link {
        link(self.topology.cluster_network(cluster as usize))
    }

    fn nodes_share_memory(&self) -> bool {
        self.transport == Transport::Auto
    }

    fn slots(&self, node: u32) -> Option<usize> {
        Some(self.topology.nodes()[node as usize].slots())
    }
}
