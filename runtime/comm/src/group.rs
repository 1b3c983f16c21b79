//! The ranks of a communicator, and their hierarchy.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use tierlink_collectives::{Hierarchy, Link, Network, Place};
use tierlink_topology::{Figures, Level, Placement, Topology};

use crate::control::Transport;

/// An ordered set of world ranks, seen by one of them.
#[derive(Debug)]
pub(crate) struct Group {
    members: Vec<usize>,
    /// Only the members whose rank here differs from their world rank.
    renumbered: FxHashMap<usize, usize>,
    own_rank: usize,
    hierarchy: OnceLock<Hierarchy>,
}

impl Group {
    pub fn new(members: Vec<usize>, own_rank: usize) -> Self {
        let pairs = members.iter().enumerate().map(|(rank, &world_rank)| (world_rank, rank));
        let renumbered = pairs.filter(|(world_rank, rank)| world_rank != rank).collect();
        Self { members, renumbered, own_rank, hierarchy: OnceLock::new() }
    }

    /// The world rank of each rank.
    #[inline]
    pub fn members(&self) -> &[usize] {
        &self.members
    }

    #[inline]
    pub fn own_rank(&self) -> usize {
        self.own_rank
    }

    #[inline]
    pub fn rank_of(&self, world_rank: usize) -> Option<usize> {
        if self.members.get(world_rank) == Some(&world_rank) {
            return Some(world_rank);
        }
        self.renumbered.get(&world_rank).copied()
    }

    pub fn places(&self, placement: &Placement) -> Vec<Place> {
        let place = |&world_rank: &usize| {
            let index = |level| placement.location(world_rank).index(level) as u32;
            Place::new(index(Level::Site), index(Level::Cluster), index(Level::Node))
        };
        self.members.iter().map(place).collect()
    }

    pub fn hierarchy(&self, placement: &Placement, transport: Transport) -> &Hierarchy {
        self.hierarchy
            .get_or_init(|| Hierarchy::new(&self.places(placement), &Links(placement.topology(), transport)))
    }
}

/// The hierarchy of a whole job, for tools that explain its collectives.
pub fn hierarchy_of(placement: &Placement) -> Hierarchy {
    Hierarchy::new(
        &Group::new((0..placement.size()).collect(), 0).places(placement),
        &Links(placement.topology(), Transport::Auto),
    )
}

/// A topology's figures, as the cost model asks for them.
#[derive(Debug)]
pub struct Links<'a>(pub &'a Topology, pub Transport);

fn link(figures: Figures) -> Link {
    Link::new(figures.latency.as_secs_f64(), figures.bandwidth)
}

impl Network for Links<'_> {
    fn uplink(&self, site: u32) -> Link {
        link(self.0.uplink(site as usize))
    }

    fn between_sites(&self, a: u32, b: u32) -> Link {
        link(self.0.between_sites(a as usize, b as usize))
    }

    fn site_network(&self, site: u32) -> Link {
        link(self.0.site_network(site as usize))
    }

    fn cluster_network(&self, cluster: u32) -> Link {
        link(self.0.cluster_network(cluster as usize))
    }

    fn nodes_share_memory(&self) -> bool {
        self.1 == Transport::Auto
    }
}
