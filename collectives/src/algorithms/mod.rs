//! The algorithms, one operation to a file.
//!
//! All have the same three steps. Data moves up trees to one *leader* in each group of the top level (the sites, if
//! there are several). The leaders exchange it in the algorithm's pattern, and it moves down the trees again. In
//! [`multi_leader`] each group has several leaders.
//!
//! Each file's table gives the leaders' step. There p is the number of leaders, L the latency between them, and b the
//! time that one block takes on a link. A *pipelined* cost holds for a block that is cut into many segments. The
//! preconditions, which [`Algorithm::supports`] checks, are these:
//!
//! - *commutative*: the operator is commutative.
//! - *known size*: all ranks know the size of a block, since it is cut into parts.
//!
//! Unless it is [`gathered`], a scan or a reduction whose operator is not commutative also needs every group to be a
//! run of consecutive ranks. A ring takes at most 32,768 leaders.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod broadcast;
mod exchange;
mod gather;
mod gathered;
mod halving;
mod multi_leader;
mod reduce;
mod reduce_scatter;
mod role;
mod scan;
mod tree;
mod two_trees;

pub(crate) use self::multi_leader::rounds_in_flight;
use self::role::Role;
pub(crate) use self::role::{doubling_distances, top_broadcast_shape, top_shape};
use crate::algorithm::{Algorithm, Pattern};
use crate::hierarchy::{Hierarchy, Medium};
use crate::operation::Operation;
use crate::plan::{Nearby, Plan, Script};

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
    let site = match grouping.top().medium {
        Medium::WideArea => role.team.group(role.team.me),
        _ => 0..grouping.size(),
    };
    let nearby = Nearby { site, shared_memory: grouping.sharing_memory_with(role.branch.position) };
    let mut script = Script::new(operation, grouping.size(), algorithm.parts(grouping), in_place, nearby);
    let write = match (operation, algorithm.pattern) {
        (Operation::Reduce, Pattern::Gathered) => gathered::reduce,
        (Operation::Allreduce, Pattern::Gathered) => gathered::allreduce,
        (Operation::Scan, Pattern::Gathered) => gathered::inclusive_scan,
        (Operation::ExclusiveScan, Pattern::Gathered) => gathered::exclusive_scan,
        (Operation::Allreduce, Pattern::MultiLeader) => multi_leader::allreduce,
        (Operation::Allgather, Pattern::MultiLeader) => multi_leader::allgather,
        (Operation::ReduceScatter, Pattern::MultiLeader) => multi_leader::reduce_scatter,
        (Operation::Alltoall, Pattern::MultiLeader) => multi_leader::alltoall,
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

/// The rank above this one in its tree. Of the two trees of an allreduce, this is the one that reduces.
pub(crate) fn parent(hierarchy: &Hierarchy, algorithm: Algorithm, rank: usize, root: usize) -> Option<usize> {
    let grouping = algorithm.grouping(hierarchy);
    let role = Role::new(grouping, algorithm, rank, root);
    let branch =
        if algorithm.operation() == Operation::Broadcast { role.broadcast_branch() } else { role.branch };
    branch.parent.map(|position| grouping.rank_at(position))
}
