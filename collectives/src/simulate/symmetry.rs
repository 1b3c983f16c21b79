//! Where equal nodes all play the same part, one of them stands for all.
//!
//! What it sends to the node at some distance, it also receives from the node at the opposite distance, at the same
//! time. So its messages can be delivered to itself.

use crate::algorithm::{Algorithm, Pattern};
use crate::hierarchy::{Grouping, Hierarchy, Medium};
use crate::operation::Operation;

#[derive(Clone, Copy)]
pub(crate) struct Symmetry<'a> {
    grouping: &'a Grouping,
    /// Whether partners differ in some bits of their numbers, and not by a distance round a ring.
    is_bitwise: bool,
}

impl<'a> Symmetry<'a> {
    /// `None` unless the ranks are on equal nodes of one cluster, and the algorithm singles out none.
    pub fn of(hierarchy: &'a Hierarchy, algorithm: Algorithm) -> Option<Self> {
        let (grouping, places) = (hierarchy.by_place(), hierarchy.places());
        let top = grouping.top();
        let has_equal_nodes = top.medium == Medium::LocalNetwork
            && top.largest == top.smallest
            && places.iter().all(|place| place.cluster == places[0].cluster);
        let is_bitwise =
            (algorithm.operation(), algorithm.pattern) == (Operation::Allreduce, Pattern::Doubling);
        let is_uniform = algorithm.operation().is_round_trip()
            && !matches!(algorithm.pattern, Pattern::Tree | Pattern::BinaryTree)
            && (algorithm.pattern != Pattern::Split || algorithm.operation() == Operation::Allreduce)
            && (!algorithm.is_flat() || grouping.is_in_rank_order())
            && (!is_bitwise || algorithm.grouping(hierarchy).top().width.is_power_of_two());
        (has_equal_nodes && is_uniform).then_some(Self { grouping, is_bitwise })
    }

    /// The ranks of the last node. Where nodes differ at all it is the slowest: its runs of pieces wrap round, and it
    /// gets the first operand of an ordered reduction last.
    pub fn ranks(self) -> impl Iterator<Item = usize> {
        let size = self.grouping.size();
        (size - self.grouping.top().largest..size).map(move |position| self.grouping.rank_at(position))
    }

    /// The positions of a message's sender and receiver, if the first node sent it.
    pub fn as_from_first_node(self, ends: [u32; 2]) -> [u32; 2] {
        let (size, per_node) = (self.grouping.size(), self.grouping.top().largest);
        let [from, to] = ends.map(|rank| self.grouping.position_of(rank as usize));
        let (node, shift) = (from / per_node, from - from % per_node);
        let to = match self.is_bitwise {
            true => ((to / per_node) ^ node) * per_node + to % per_node,
            false => (to + size - shift) % size,
        };
        [(from - shift) as u32, to as u32]
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Links, Program, events};
    use super::*;
    use crate::test_layouts::{Anywhere, site};

    #[test]
    fn one_node_takes_as_long_as_all() {
        const SEGMENT: usize = 64 << 10;
        for hierarchy in [site(1, &[2; 8]), site(1, &[3; 7])] {
            for algorithm in Operation::ALL.iter().copied().flat_map(Algorithm::all) {
                let Some(symmetry) = Symmetry::of(&hierarchy, algorithm) else { continue };
                let [one, all] = [Some(symmetry), None].map(|symmetry| {
                    let program = Program::compile(&hierarchy, algorithm, 0, symmetry, usize::MAX).unwrap();
                    let links = Links::new(hierarchy.places(), &Anywhere);
                    (
                        events::run(&program, links, &[SEGMENT; 4], 3, None),
                        program.volumes(hierarchy.places(), SEGMENT, 1),
                    )
                });
                assert!(
                    one.1 == all.1 && (0.97..1.05).contains(&(one.0 / all.0)),
                    "{} s, not {}, for {algorithm:?}",
                    one.0,
                    all.0
                );
            }
        }
    }
}
