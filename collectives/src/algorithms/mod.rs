//! The algorithms, one operation to a file.
//!
//! All have the same outline. Data moves up trees to the leaders of the top level (the sites, if there are
//! several), crosses among them in one of the patterns, and moves down again. In the cost formulas, p is the
//! number of those leaders, L the latency between them, and b the time that one block takes on a link.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod broadcast;
mod exchange;
mod gather;
mod gathered;
mod reduce;
mod reduce_scatter;
mod scan;
mod tree;

use crate::algorithm::{Algorithm, Pattern};
use crate::hierarchy::{Branch, Grouping, Hierarchy, Medium, Shape, Team, Tier};
use crate::operation::Operation;
use crate::plan::{Plan, Script};

/// One rank's steps, built without building those of any other rank.
///
/// The plans are only right for calls that the algorithm [supports](Algorithm::supports). `in_place` does not
/// change the messages, so ranks may differ in it.
///
/// # Panics
/// If `rank`, or the root of an operation that has one, is not in the hierarchy.
pub fn plan(hierarchy: &Hierarchy, algorithm: Algorithm, rank: usize, root: usize, in_place: bool) -> Plan {
    Plan::new(&script(hierarchy, algorithm, rank, root, in_place), algorithm.grouping(hierarchy))
}

pub(crate) fn script(
    hierarchy: &Hierarchy,
    algorithm: Algorithm,
    rank: usize,
    root: usize,
    in_place: bool,
) -> Script {
    let (operation, grouping) = (algorithm.operation(), algorithm.grouping(hierarchy));
    let in_place = in_place && operation.works_in_place() && (rank == root || !operation.has_root());
    let role = Role::new(grouping, algorithm, rank, root);
    let nearby = match grouping.top().medium {
        Medium::WideArea => role.team.group(role.team.me),
        _ => 0..grouping.size(),
    };
    let mut script = Script::new(operation, grouping.size(), algorithm.parts(grouping), in_place, nearby);
    let write = match (operation, algorithm.pattern) {
        (Operation::Reduce, Pattern::Gathered) => gathered::reduce,
        (Operation::Allreduce, Pattern::Gathered) => gathered::allreduce,
        (Operation::Scan, Pattern::Gathered) => gathered::inclusive_scan,
        (Operation::ExclusiveScan, Pattern::Gathered) => gathered::exclusive_scan,
        (Operation::Barrier, _) => barrier::barrier,
        (Operation::Broadcast, _) => broadcast::broadcast,
        (Operation::Reduce, _) => reduce::reduce,
        (Operation::Allreduce, _) => allreduce::allreduce,
        (Operation::Gather, _) => gather::gather,
        (Operation::Scatter, _) => gather::scatter,
        (Operation::Allgather, _) => allgather::allgather,
        (Operation::Alltoall, _) => alltoall::alltoall,
        (Operation::ReduceScatter, _) => reduce_scatter::reduce_scatter,
        (Operation::Scan, _) => scan::inclusive,
        (Operation::ExclusiveScan, _) => scan::exclusive,
    };
    write(&mut script, &role);
    script
}

/// The rank above this one in its tree.
pub(crate) fn parent(hierarchy: &Hierarchy, algorithm: Algorithm, rank: usize, root: usize) -> Option<usize> {
    let grouping = algorithm.grouping(hierarchy);
    Role::new(grouping, algorithm, rank, root).branch.parent.map(|position| grouping.rank_at(position))
}

/// The tree that spans the top level, if that is all the algorithm does there.
pub(crate) fn top_shape(algorithm: Algorithm, top: &Tier) -> Option<Shape> {
    match algorithm.pattern {
        Pattern::Direct | Pattern::Gathered if algorithm.operation().has_root() => Some(Shape::STAR),
        Pattern::Tree => Some(Shape::Nomial(top.radix)),
        Pattern::BinaryTree => Some(Shape::Binary),
        _ => None,
    }
}

/// One rank's part in an algorithm.
struct Role<'a> {
    grouping: &'a Grouping,
    pattern: Pattern,
    /// The leaders at the top level.
    team: Team<'a>,
    /// The tree that this rank is in: that of its leader, or one over all ranks.
    branch: Branch,
    /// Whether this rank has to communicate with the other leaders, outside the tree.
    crosses: bool,
}

impl<'a> Role<'a> {
    fn new(grouping: &'a Grouping, algorithm: Algorithm, rank: usize, root: usize) -> Self {
        let root = if algorithm.operation().has_root() { grouping.position_of(root) } else { 0 };
        let position = grouping.position_of(rank);
        let (team, mut branch) = Branch::below_top(grouping, algorithm.descent, position, root);
        let shape = top_shape(algorithm, grouping.top());
        if let Some(shape) = shape {
            branch.extend(&team, shape);
        }
        let crosses = shape.is_none() && branch.leads() && team.len() > 1;
        Self { grouping, pattern: algorithm.pattern, team, branch, crosses }
    }

    /// The pattern in which this rank communicates with the other leaders, if it does.
    fn crossing(&self) -> Option<Pattern> {
        self.crosses.then_some(self.pattern)
    }
}

/// 1, 2, 4, ... below `limit`.
pub(crate) fn doubling_distances(limit: usize) -> impl Iterator<Item = usize> {
    (0..).map(|round| 1 << round).take_while(move |&distance| distance < limit)
}
