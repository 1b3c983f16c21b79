//! Every collective algorithm, forced through the real executor, against a serial reference.

use std::convert::identity;
use std::ops::Range;

use tierlink::planning::hierarchy_of;
use tierlink::testing::World;
use tierlink::{Comm, Custom, Op, Result};
use tierlink_collectives::{Algorithm, Call, Operation};
use tierlink_topology::{MapBy, Placement, Topology};

/// An affine map x -> a x + b, as [a, b]. Composition is associative, and not commutative.
type Map = [u32; 2];

const UNTOUCHED: Map = [7, 7];

fn compose([a, b]: Map, [c, d]: Map) -> Map {
    [a.wrapping_mul(c), a.wrapping_mul(d).wrapping_add(b)]
}

fn add([a, b]: Map, [c, d]: Map) -> Map {
    [a.wrapping_add(c), b.wrapping_add(d)]
}

/// The factor is odd, so that composition forgets nothing.
fn element(rank: usize, index: usize) -> Map {
    let mixed = ((rank as u64 + 1) << 32 | index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    [(mixed >> 32) as u32 | 1, (mixed >> 16) as u32]
}

#[derive(Clone, Copy, Debug)]
struct Case {
    algorithm: Algorithm,
    count: usize,
    root: usize,
    ordered: bool,
    in_place: bool,
}

impl Case {
    /// What a rank should end up with, computed without messages.
    fn reference(self, rank: usize, size: usize) -> Vec<Map> {
        let Self { count, root, .. } = self;
        let operation = self.algorithm.operation();
        let first = if operation.has_input_per_rank() { rank * count } else { 0 };
        let block = |ranks: Range<usize>| {
            let operands = move |index| ranks.clone().map(move |rank| element(rank, index));
            (first..first + count)
                .filter_map(move |index| operands(index).reduce(if self.ordered { compose } else { add }))
        };
        match operation {
            Operation::Barrier => Vec::new(),
            Operation::Reduce | Operation::Gather if rank != root => Vec::new(),
            Operation::Broadcast | Operation::Scatter => block(root..root + 1).collect(),
            Operation::Reduce | Operation::Allreduce | Operation::ReduceScatter => block(0..size).collect(),
            Operation::Gather | Operation::Allgather | Operation::Alltoall => {
                (0..size).flat_map(|source| block(source..source + 1)).collect()
            }
            Operation::Scan => block(0..rank + 1).collect(),
            Operation::ExclusiveScan => block(0..rank).collect(),
            other => panic!("{other} has no expected result"),
        }
    }

    fn check(self, comm: &Comm, op: impl Op<Map>) -> Result<()> {
        let (operation, rank, root) = (self.algorithm.operation(), comm.rank(), self.root);
        let blocks = |per_rank| self.count * if per_rank { comm.size() } else { 1 };
        let input: Vec<Map> =
            (0..blocks(operation.has_input_per_rank())).map(|index| element(rank, index)).collect();
        let in_place = self.in_place && operation.works_in_place() || operation == Operation::Broadcast;
        let before =
            if in_place { input.clone() } else { vec![UNTOUCHED; blocks(operation.has_output_per_rank())] };
        let mut output = before.clone();
        match (operation, in_place) {
            (Operation::Barrier, _) => comm.barrier(),
            (Operation::Broadcast, _) => comm.broadcast(root, &mut output),
            (Operation::Reduce, true) => comm.reduce(root, &mut output, op),
            (Operation::Reduce, false) => comm.reduce_into(root, &input, &mut output, op),
            (Operation::Allreduce, true) => comm.allreduce(&mut output, op),
            (Operation::Allreduce, false) => comm.allreduce_into(&input, &mut output, op),
            (Operation::Gather, _) => comm.gather_into(root, &input, &mut output),
            (Operation::Scatter, _) => comm.scatter_into(root, &input, &mut output),
            (Operation::Allgather, _) => comm.allgather_into(&input, &mut output),
            (Operation::Alltoall, _) => comm.alltoall_into(&input, &mut output),
            (Operation::ReduceScatter, _) => comm.reduce_scatter_into(&input, &mut output, op),
            (Operation::Scan, true) => comm.scan(&mut output, op),
            (Operation::Scan, false) => comm.scan_into(&input, &mut output, op),
            (Operation::ExclusiveScan, true) => comm.exclusive_scan(&mut output, op),
            (Operation::ExclusiveScan, false) => comm.exclusive_scan_into(&input, &mut output, op),
            (other, _) => panic!("{other} has no call here"),
        }?;
        // A rank without a result keeps what it had.
        let expected =
            Some(self.reference(rank, comm.size())).filter(|result| !result.is_empty()).unwrap_or(before);
        assert!(output == expected, "rank {rank} has the wrong result of {self:?}");
        Ok(())
    }
}

/// Each count is run with another root, and half of the ranks work in place.
fn check_every_algorithm(placement: Placement, configure: fn(World) -> World, counts: &[usize]) {
    let hierarchy = hierarchy_of(&placement);
    configure(World::placed(placement)).run(|world| {
        for (round, algorithm) in Operation::ALL.iter().copied().flat_map(Algorithm::all).enumerate() {
            let (operation, comm) = (algorithm.operation(), world.with_algorithm(algorithm.name())?);
            for (turn, &count) in (round..).zip(counts) {
                let (root, in_place) = (turn % comm.size(), (turn + comm.rank()) % 2 == 0);
                let case = Case { algorithm, count, root, ordered: false, in_place };
                let supports = |commutative| {
                    let call = Call::new(operation, Some(count)).with_root(root);
                    algorithm.supports(&hierarchy, &call.with_commutative(commutative))
                };
                if supports(true) {
                    case.check(&comm, Custom::commutative("add", add))?;
                }
                if operation.reduces() && supports(false) {
                    Case { ordered: true, in_place: !in_place, ..case }
                        .check(&comm, Custom::ordered("compose", compose))?;
                }
            }
        }
        Ok(())
    });
}

fn one_node(ranks: usize) -> Placement {
    Placement::map(Topology::single_node("node", ranks), None, MapBy::Slot).unwrap()
}

fn uneven_sites(map_by: MapBy) -> Placement {
    let topology =
        Topology::from_shape(&[vec![vec![2, 1], vec![1]], vec![vec![1]], vec![vec![3]], vec![vec![1, 1]]]);
    Placement::map(topology, None, map_by).unwrap()
}

#[test]
fn on_one_node() {
    check_every_algorithm(one_node(1), identity, &[0, 3]);
    check_every_algorithm(one_node(2), identity, &[0, 1, 20_001]);
    check_every_algorithm(one_node(7), identity, &[0, 1, 100]);
}

#[test]
fn on_uneven_sites() {
    check_every_algorithm(uneven_sites(MapBy::Slot), identity, &[1, 3, 2_501]);
}

/// Five nodes are no power of two, and have several leaders each. Their long blocks are cut, so the runs have gaps.
#[test]
fn on_one_cluster() {
    let placement = Placement::map(Topology::from_shape(&[vec![vec![3, 2, 3, 1, 3]]]), None, MapBy::Node);
    check_every_algorithm(placement.unwrap(), identity, &[2, 2_501]);
}

#[test]
fn with_ranks_dealt_over_the_sites_and_messages_delayed() {
    check_every_algorithm(uneven_sites(MapBy::Site), |world| world.delays(1), &[2, 1_203]);
}

#[test]
fn with_blocks_of_varied_lengths() {
    let block = |from: usize, to: usize| -> Vec<Map> {
        (0..(from * 3 + to) % 5).map(|index| element(from, to + index)).collect()
    };
    let placement = uneven_sites(MapBy::Node);
    let hierarchy = hierarchy_of(&placement);
    World::placed(placement).run(|world| {
        let (rank, ranks, root) = (world.rank(), 0..world.size(), 6);
        let outgoing: Vec<_> = ranks.clone().map(|to| block(rank, to)).collect();
        let incoming = |to| ranks.clone().map(|from| block(from, to)).collect::<Vec<_>>();
        let call = |operation| Call::new(operation, None).with_root(root);
        let algorithms = Operation::ALL.iter().copied().flat_map(Algorithm::all);
        for algorithm in algorithms.filter(|it| it.supports(&hierarchy, &call(it.operation()))) {
            let comm = world.with_algorithm(algorithm.name())?;
            match algorithm.operation() {
                Operation::Broadcast => {
                    assert_eq!(comm.broadcast_object(root, Some(&outgoing[0]))?, block(root, 0));
                    assert!(comm.broadcast_object(root, Some(&vec![rank; 30_000]))? == [root; 30_000]);
                }
                Operation::Gather => {
                    assert_eq!(comm.gather_varied(root, &outgoing[0])?, (rank == root).then(|| incoming(0)))
                }
                Operation::Scatter => assert_eq!(comm.scatter_varied(root, &outgoing)?, block(root, rank)),
                Operation::Allgather => assert_eq!(comm.allgather_varied(&outgoing[0])?, incoming(0)),
                Operation::Alltoall => assert_eq!(comm.alltoall_varied(&outgoing)?, incoming(rank)),
                _ => {}
            }
        }
        Ok(())
    });
}
