//! The ranks of a communicator, and their hierarchy.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use tierlink_collectives::{Hierarchy, Place};
use tierlink_control::Transport;
use tierlink_topology::Placement;

use crate::planning;

/// A rank, and where all the job's ranks are.
#[derive(Clone)]
pub(crate) struct Identity {
    pub rank: usize,
    pub placement: Arc<Placement>,
    /// The NUMA node of each rank of this rank's node. It is empty where that is not known.
    pub numa_nodes: Arc<[u32]>,
}

impl Identity {
    pub fn new(rank: usize, placement: Arc<Placement>) -> Self {
        Self { rank, placement, numa_nodes: Arc::default() }
    }

    /// Zero for a rank of another node.
    fn numa_node_of(&self, rank: usize) -> u32 {
        let nodes = self.placement.nodes();
        let is_known = !self.numa_nodes.is_empty() && nodes[rank] == nodes[self.rank];
        if is_known { self.numa_nodes[self.placement.local_rank(rank)] } else { 0 }
    }

    /// A world rank in words: "rank 5 (lyon/nova/nova-3)".
    pub fn who(&self, rank: usize) -> String {
        format!("rank {rank} ({})", self.placement.location(rank))
    }
}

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
        planning::places_of(placement, self.members.iter().copied())
    }

    pub fn hierarchy(&self, identity: &Identity, transport: Transport) -> &Hierarchy {
        self.hierarchy.get_or_init(|| {
            let mut places = self.places(&identity.placement);
            for (place, &rank) in places.iter_mut().zip(&self.members) {
                *place = place.in_numa_node(identity.numa_node_of(rank));
            }
            planning::hierarchy_among(&identity.placement, &places, transport)
        })
    }
}
