//! Where a communicator's ranks are, and the teams and trees that follow from it.

mod grouping;
mod links;
mod shape;
mod team;

pub(crate) use grouping::{Grouping, RankRing, Tier};
pub(crate) use links::Medium;
pub use links::{Link, Network, Place};
pub(crate) use shape::{LocalTrees, TreeShape};
pub(crate) use team::{Branch, Child, Stripe, Team, Teams};

/// The ranks of one communicator, grouped by site, cluster and node.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    places: Vec<Place>,
    by_place: Grouping,
    flat: Grouping,
    rank_ring: RankRing,
}

impl Hierarchy {
    /// Groups the ranks whose places are given, in rank order.
    ///
    /// # Panics
    /// If there are no places.
    pub fn new(places: &[Place], network: &impl Network) -> Self {
        assert!(!places.is_empty(), "a communicator has at least one rank");
        let by_place = Grouping::by_place(places, network);
        Self {
            places: places.to_vec(),
            flat: by_place.flattened(),
            rank_ring: by_place.rank_ring(),
            by_place,
        }
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.places.len()
    }

    /// Every rank's place.
    pub(crate) fn places(&self) -> &[Place] {
        &self.places
    }

    pub(crate) fn by_place(&self) -> &Grouping {
        &self.by_place
    }

    pub(crate) fn flat(&self) -> &Grouping {
        &self.flat
    }

    pub(crate) fn rank_ring(&self) -> RankRing {
        self.rank_ring
    }
}
