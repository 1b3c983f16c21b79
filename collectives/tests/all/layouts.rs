//! Placements and networks to test on.

use rand::Rng;
use rand::seq::SliceRandom;
use tierlink_collectives::{Call, Link, Network, Operation, Place};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Sites with equal uplinks, and fast networks within them.
#[derive(Clone, Copy, Debug)]
pub struct Wan {
    pub latency: f64,
    pub bandwidth: f64,
}

pub const WAN: Wan = Wan { latency: 10e-3, bandwidth: 12.5e6 };

impl Network for Wan {
    fn uplink(&self, _: u32) -> Link {
        Link::new(self.latency / 2.0, self.bandwidth)
    }

    fn between_sites(&self, _: u32, _: u32) -> Link {
        Link::new(self.latency, self.bandwidth)
    }

    fn site_network(&self, _: u32) -> Link {
        Link::new(200e-6, 1.25e9)
    }

    fn cluster_network(&self, _: u32) -> Link {
        Link::new(50e-6, 1.25e9)
    }
}

/// One cluster, whose nodes have a core for each rank unless `slots` says otherwise.
#[derive(Clone, Copy, Debug)]
pub struct Cluster {
    pub latency: f64,
    pub bandwidth: f64,
    pub slots: Option<usize>,
}

impl Cluster {
    pub fn new(microseconds: u32, gbit: u32) -> Self {
        Self { latency: f64::from(microseconds) / 1e6, bandwidth: f64::from(gbit) * 125e6, slots: None }
    }
}

impl Network for Cluster {
    fn uplink(&self, site: u32) -> Link {
        WAN.uplink(site)
    }

    fn between_sites(&self, a: u32, b: u32) -> Link {
        WAN.between_sites(a, b)
    }

    fn site_network(&self, site: u32) -> Link {
        WAN.site_network(site)
    }

    fn cluster_network(&self, _: u32) -> Link {
        Link::new(self.latency, self.bandwidth)
    }

    fn slots(&self, _: u32) -> Option<usize> {
        self.slots
    }
}

/// One cluster per site with this many nodes, each filled in turn.
pub fn sites(nodes_per_site: &[u32], slots: usize) -> Vec<Place> {
    let site_of_node = (0..).zip(nodes_per_site).flat_map(|(site, &nodes)| vec![site; nodes as usize]);
    (0..).zip(site_of_node).flat_map(|(node, site)| vec![Place::new(site, site, node); slots]).collect()
}

/// The same ranks dealt round-robin over the nodes.
pub fn dealt(places: &[Place], slots: usize) -> Vec<Place> {
    (0..slots).flat_map(|slot| places.iter().skip(slot).step_by(slots).copied()).collect()
}

/// Up to about 30 ranks in uneven groups. Any level may be wide or a single group, and half are shuffled.
pub fn random(rng: &mut impl Rng) -> Vec<Place> {
    loop {
        let [sites, clusters, nodes, slots] =
            [(); 4].map(|()| [1, 1, 2, 3, 4, 7, 19][rng.random_range(0..7)]);
        let (mut places, mut cluster, mut node) = (Vec::new(), 0, 0);
        for site in (0..rng.random_range(1..=sites)).rev() {
            for _ in 0..rng.random_range(1..=clusters) {
                cluster += 1;
                for _ in 0..rng.random_range(1..=nodes) {
                    node += 1;
                    let (place, per_numa_node) = (Place::new(site, cluster, node), 1 + node % 4);
                    places.extend(
                        (0..rng.random_range(1..=slots))
                            .map(|slot| place.in_numa_node(slot / per_numa_node % 3)),
                    );
                }
            }
        }
        if places.len() <= 30 {
            if rng.random() {
                places.shuffle(rng);
            }
            return places;
        }
    }
}

pub fn call(operation: Operation, root: usize, bytes: usize) -> Call {
    Call::new(operation, Some(bytes)).with_root(root)
}
