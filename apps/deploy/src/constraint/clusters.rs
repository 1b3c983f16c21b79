//! What the solver needs to know about the machines.

use std::ops::RangeInclusive;

use tierlink_topology::Figures;

use super::budget::{Budget, Searched};

/// A group's size and the cluster that holds it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Allocation {
    pub(crate) size: usize,
    pub(crate) cluster: usize,
}

/// The groups that are still to be placed.
#[derive(Clone, Copy)]
pub(crate) struct Rest {
    pub(crate) groups: usize,
    pub(crate) ranks: usize,
    /// No group among them is larger.
    pub(crate) largest: usize,
    /// None is smaller.
    pub(crate) smallest: usize,
}

impl Rest {
    /// The sizes that one of these groups may have.
    pub(super) fn next_sizes(self) -> RangeInclusive<usize> {
        let others = self.groups - 1;
        self.ranks.saturating_sub(others * self.largest).max(1)
            ..=self.largest.min(self.ranks.saturating_sub(others))
    }
}

/// Where ranks can go.
pub(crate) trait Clusters {
    /// Whether a job without groups fits.
    fn fits_ungrouped(&self, ranks: usize, budget: &Budget) -> Searched<bool>;
    /// A bound on the size of any group.
    fn largest(&self) -> usize;
    /// How many groups, from the first, differ in where they can go.
    fn distinct_groups(&self) -> usize;
    /// The clusters to try for the group after the `placed` ones, best first.
    fn choices(&self, placed: &[Allocation], size: usize) -> Vec<usize>;
    /// False only if the `rest` cannot join the `placed` groups. Exact when there is no rest.
    fn has_room(&self, placed: &[Allocation], rest: Rest, budget: &Budget) -> Searched<bool>;
    /// The path between two clusters, or `None` if there is no topology.
    fn path(&self, a: usize, b: usize) -> Option<Figures>;
    /// Figures that no path is better than, or `None` if there is no topology.
    fn best_path(&self) -> Option<Figures>;
}

/// One cluster without bounds: what is left is the constraint alone.
pub(crate) struct Anywhere;

impl Clusters for Anywhere {
    fn fits_ungrouped(&self, _: usize, _: &Budget) -> Searched<bool> {
        Ok(true)
    }

    fn largest(&self) -> usize {
        usize::MAX
    }

    fn distinct_groups(&self) -> usize {
        0
    }

    fn choices(&self, _: &[Allocation], _: usize) -> Vec<usize> {
        vec![0]
    }

    fn has_room(&self, _: &[Allocation], _: Rest, _: &Budget) -> Searched<bool> {
        Ok(true)
    }

    fn path(&self, _: usize, _: usize) -> Option<Figures> {
        None
    }

    fn best_path(&self) -> Option<Figures> {
        None
    }
}
