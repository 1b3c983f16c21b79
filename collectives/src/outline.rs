//! The shape of an algorithm, for showing to people.

use crate::algorithm::Algorithm;
use crate::algorithms::{parent, script};
use crate::hierarchy::Hierarchy;
use crate::plan::Instruction;

/// An algorithm as a forest: data moves along the trees, and between their tops.
#[derive(Clone, Debug)]
pub struct Outline<'a> {
    hierarchy: &'a Hierarchy,
    algorithm: Algorithm,
    root: usize,
    tops: Vec<usize>,
    children: Vec<Vec<usize>>,
}

impl<'a> Outline<'a> {
    /// The forest of an algorithm with this root.
    ///
    /// # Panics
    /// If the operation has a root, and that is not in the hierarchy.
    pub fn new(hierarchy: &'a Hierarchy, algorithm: Algorithm, root: usize) -> Self {
        let (mut tops, mut children) = (Vec::new(), vec![Vec::new(); hierarchy.size()]);
        for rank in 0..hierarchy.size() {
            parent(hierarchy, algorithm, rank, root)
                .map_or(&mut tops, |parent| &mut children[parent])
                .push(rank);
        }
        Self { hierarchy, algorithm, root, tops, children }
    }

    /// The ranks without a parent, in ascending order.
    pub fn tops(&self) -> &[usize] {
        &self.tops
    }

    /// The ranks directly below one, in ascending order.
    ///
    /// # Panics
    /// If `rank` is not in the hierarchy.
    pub fn children(&self, rank: usize) -> &[usize] {
        &self.children[rank]
    }

    /// The tops that one of them sends to, in ascending order.
    ///
    /// # Panics
    /// If `top` is not in the hierarchy.
    pub fn partners(&self, top: usize) -> Vec<usize> {
        let grouping = self.algorithm.grouping(self.hierarchy);
        let script = script(self.hierarchy, self.algorithm, top, self.root, false);
        let receivers = script.instructions().iter().filter_map(|instruction| match *instruction {
            Instruction::Send { to, .. } => Some(grouping.rank_at(to)),
            _ => None,
        });
        let mut partners: Vec<usize> =
            receivers.filter(|rank| self.tops.binary_search(rank).is_ok()).collect();
        partners.sort_unstable();
        partners.dedup();
        partners
    }
}
