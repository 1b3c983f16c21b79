//! Each form of each collective, and the faults that users of other runtimes have met.

use tierlink::testing::World;
use tierlink::*;

use crate::{on_each_link, pattern};

/// Ranks on the given nodes of two sites: one with nodes 0 and 1 in one cluster and 2 in another, one with 3.
fn on_nodes(nodes: &[usize]) -> World {
    let topology = Topology::from_shape(&[vec![vec![8, 8], vec![8]], vec![vec![8]]]);
    World::placed(Placement::new(topology, nodes.to_vec()).unwrap())
}

fn interleaved() -> World {
    on_nodes(&[3, 0, 2, 0, 1, 3, 0])
}

fn block(from: usize, to: usize, len: usize) -> Vec<u64> {
    (0..len).map(|at| (from * 1_000_003 + to * 1009 + at) as u64).collect()
}

fn sum_of(ranks: std::ops::Range<usize>, to: usize, len: usize) -> Vec<u64> {
    ranks.fold(vec![0; len], |sum, from| sum.iter().zip(block(from, to, len)).map(|(a, b)| a + b).collect())
}

fn joined(size: usize, block_of: impl Fn(usize) -> Vec<u64>) -> Vec<u64> {
    (0..size).flat_map(block_of).collect()
}

#[test]
fn all_three_forms_agree_with_the_definitions_also_for_no_elements() {
    interleaved().run(|world| {
        let (rank, size, root) = (world.rank(), world.size(), 4);
        for len in [0, 1, 3001] {
            let mine = block(rank, 0, len);
            let for_each = joined(size, |to| block(rank, to, len));
            let (all, at_root) =
                (joined(size, |from| block(from, 0, len)), |data| (rank == root).then_some(data));
            let roots_only = if rank == root { for_each.clone() } else { Vec::new() };
            let expected = [
                block(root, 0, len),
                if rank == root { sum_of(0..size, 0, len) } else { mine.clone() },
                sum_of(0..size, 0, len),
                sum_of(0..rank + 1, 0, len),
                if rank > 0 { sum_of(0..rank, 0, len) } else { mine.clone() },
                sum_of(0..size, rank, len),
                at_root(all.clone()).unwrap_or_default(),
                block(root, rank, len),
                all.clone(),
                joined(size, |from| block(from, rank, len)),
            ];
            let fresh =
                || std::array::from_fn(|op| if op < 5 { mine.clone() } else { vec![0; expected[op].len()] });

            let mut blocking: [Vec<u64>; 10] = fresh();
            let [a, b, c, d, e, f, g, h, i, j] = &mut blocking;
            world.broadcast(root, a)?;
            world.reduce(root, b, Sum)?;
            world.allreduce(c, Sum)?;
            world.scan(d, Sum)?;
            world.exclusive_scan(e, Sum)?;
            world.reduce_scatter_into(&for_each, f, Sum)?;
            world.gather_into(root, &mine, g)?;
            world.scatter_into(root, &roots_only, h)?;
            world.allgather_into(&mine, i)?;
            world.alltoall_into(&for_each, j)?;
            assert!(blocking == expected, "blocking, {len} elements");
            assert_eq!((world.gather(root, &mine)?, &world.allgather(&mine)?), (at_root(all.clone()), &all));

            let mut scoped: [Vec<u64>; 10] = fresh();
            let [a, b, c, d, e, f, g, h, i, j] = &mut scoped;
            world.scope(|s| {
                s.broadcast(root, a)?;
                s.reduce_into(root, &mine, b, Sum)?;
                s.allreduce_into(&mine, c, Sum)?;
                s.scan_into(&mine, d, Sum)?;
                s.exclusive_scan_into(&mine, e, Sum)?;
                s.barrier()?;
                s.reduce_scatter_into(&for_each, f, Sum)?;
                s.gather_into(root, &mine, g)?;
                s.scatter_into(root, &roots_only, h)?;
                s.allgather_into(&mine, i)?;
                s.alltoall_into(&for_each, j).map(drop)
            })?;
            assert!(scoped == expected, "scoped, {len} elements");
            let [_, mut b, mut c, mut d, mut e, ..]: [Vec<u64>; 10] = fresh();
            world.scope(|s| {
                s.reduce(root, &mut b, Sum)?;
                s.allreduce(&mut c, Sum)?;
                s.scan(&mut d, Sum)?;
                s.exclusive_scan(&mut e, Sum).map(drop)
            })?;
            assert!([b, c, d, e] == expected[1..5], "scoped in place, {len} elements");

            let (b, e) =
                (world.reduce_async(root, mine.clone(), Sum), world.exclusive_scan_async(mine.clone(), Sum));
            let (g, barrier) = (world.gather_async(root, mine.clone()), world.barrier_async());
            let others = wait_all([
                world.broadcast_async(root, mine.clone()),
                world.allreduce_async(mine.clone(), Sum),
                world.scan_async(mine.clone(), Sum),
                world.reduce_scatter_async(for_each.clone(), Sum),
                world.scatter_async(root, roots_only, len),
                world.allgather_async(mine.clone()),
                world.alltoall_async(for_each),
            ])?;
            barrier.wait()?;
            assert!(others == [0, 2, 3, 5, 7, 8, 9].map(|op| expected[op].clone()), "async, {len} elements");
            assert_eq!((b.wait()?, g.wait()?), (at_root(sum_of(0..size, 0, len)), at_root(all)));
            assert_eq!(e.wait()?, (rank > 0).then(|| sum_of(0..rank, 0, len)));
        }
        Ok(())
    });
}

#[test]
fn variable_counts_and_objects_on_irregularly_interleaved_ranks() {
    interleaved().run(|world| {
        every_uneven_call(world, |from, to| block(from, to, [0, 1, 20_000, 0, 7][(from * 3 + to) % 5]))?;
        every_uneven_call(world, |_, _| Vec::new())
    });
}

fn every_uneven_call(world: &Comm, uneven: fn(usize, usize) -> Vec<u64>) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let each = |block_of: &dyn Fn(usize) -> Vec<u64>| (0..size).map(block_of).collect::<Vec<_>>();
    let (mine, all) = (uneven(rank, 0), each(&|from| uneven(from, 0)));
    let (outgoing, incoming) = (each(&|to| uneven(rank, to)), each(&|from| uneven(from, rank)));
    for root in [0, 2, 6] {
        let gathered = [
            world.gather_varied(root, &mine)?,
            world.gather_object(root, &mine)?,
            world.gather_varied_async(root, mine.clone()).wait()?,
            world.gather_object_async(root, &mine).wait()?,
            world.scope(|s| s.gather_varied(root, &mine)?.wait())?,
            world.scope(|s| s.gather_object(root, &mine)?.wait())?,
        ];
        assert!(gathered.iter().all(|blocks| blocks.as_ref() == (rank == root).then_some(&all)));
        let roots_only = if rank == root { &outgoing[..] } else { &[] };
        let scattered = [
            world.scatter_varied(root, roots_only)?,
            world.scatter_object(root, roots_only)?,
            world.scatter_varied_async(root, roots_only.to_vec()).wait()?,
            world.scatter_object_async(root, roots_only).wait()?,
            world.scope(|s| s.scatter_varied(root, roots_only)?.wait())?,
            world.scope(|s| s.scatter_object(root, roots_only)?.wait())?,
        ];
        assert!(scattered.iter().all(|block| *block == uneven(root, rank)));
        let value = (rank == root).then_some(&outgoing);
        assert!(world.broadcast_object(root, value)? == each(&|to| uneven(root, to)));
    }
    let allgathered = [
        world.allgather_varied(&mine)?,
        world.allgather_object(&mine)?,
        world.allgather_varied_async(mine.clone()).wait()?,
        world.allgather_object_async(&mine).wait()?,
        world.scope(|s| s.allgather_varied(&mine)?.wait())?,
        world.scope(|s| s.allgather_object(&mine)?.wait())?,
    ];
    assert!(allgathered.iter().all(|blocks| *blocks == all));
    let exchanged = [
        world.alltoall_varied(&outgoing)?,
        world.alltoall_object(&outgoing)?,
        world.alltoall_varied_async(outgoing.clone()).wait()?,
        world.alltoall_object_async(&outgoing).wait()?,
        world.scope(|s| s.alltoall_varied(&outgoing)?.wait())?,
        world.scope(|s| s.alltoall_object(&outgoing)?.wait())?,
    ];
    assert!(exchanged.iter().all(|blocks| *blocks == incoming));
    Ok(())
}

#[test]
fn large_elements_are_shared_out_among_the_sites() {
    const LEN: usize = 6 << 10;
    let add = |a: [u64; LEN], b: [u64; LEN]| std::array::from_fn(|at| a[at] + b[at]);
    let traffic = |call: &(dyn Fn(&Comm) -> Result<()> + Sync)| {
        World::sites(&[&[1], &[1], &[1], &[1]]).emulate(true).run(|world| {
            call(&world.with_algorithm("split")?)?;
            Ok((0..4).map(|to| world.bytes_sent_to(to) as usize / (8 * LEN / 3)).sum::<usize>())
        })
    };
    let thirds_of_an_element = traffic(&|comm| {
        let mut one = vec![[comm.rank() as u64 + 1; LEN]];
        comm.broadcast(0, &mut one)?;
        assert!(one == [[1; LEN]]);
        Ok(())
    });
    assert!(thirds_of_an_element.iter().all(|&thirds| thirds <= 3), "{thirds_of_an_element:?}");
    let thirds_of_an_element = traffic(&|comm| {
        let mut many = vec![[comm.rank() as u64; LEN]; 16];
        comm.allreduce(&mut many, Custom::commutative("add", add))?;
        assert!(many.iter().all(|element| *element == [6; LEN]));
        Ok(())
    });
    assert!(thirds_of_an_element.iter().all(|&thirds| thirds < 2 * 3 * 16), "{thirds_of_an_element:?}");
}

#[test]
fn hosts_with_two_two_and_three_ranks_in_every_order() {
    for nodes in [[2, 2, 3], [2, 3, 2], [3, 2, 2]] {
        World::sites(&[&nodes]).run(|world| {
            let mut sum = block(world.rank(), 0, 5);
            world.allreduce(&mut sum, Sum)?;
            assert_eq!(sum, sum_of(0..7, 0, 5));
            assert_eq!(world.allgather(&[world.rank()])?, [0, 1, 2, 3, 4, 5, 6]);
            world.barrier()
        });
    }
}

#[test]
fn reducing_in_place_to_a_root_other_than_0_small_and_large() {
    interleaved().run(|world| {
        for (root, len) in [(5, 2), (3, 150_000)] {
            let mut buffer = block(world.rank(), 0, len);
            world.reduce(root, &mut buffer, Sum)?;
            assert!(
                buffer
                    == if world.rank() == root { sum_of(0..7, 0, len) } else { block(world.rank(), 0, len) }
            );
        }
        Ok(())
    });
}

#[test]
fn an_ordered_operator_folds_in_rank_order_though_frames_cut_its_elements() {
    // Upper triangular 2 x 2 matrices: 24 bytes, which divides no frame.
    let product =
        |[a, b, c]: [u64; 3], [d, e, f]: [u64; 3]| [a * d % 1009, (a * e + b * f) % 1009, c * f % 1009];
    let matrices =
        |rank: usize| (0..20_000).map(move |at| [at % 97 + 1, rank as u64 + 1, at % 5 + rank as u64 + 1]);
    for world in on_each_link(3).into_iter().chain([interleaved()]) {
        world.run(|world| {
            let mut all: Vec<_> = matrices(world.rank()).collect();
            world.allreduce(&mut all, Custom::ordered("product", product))?;
            let fold = |left: Vec<_>, rank| {
                left.into_iter().zip(matrices(rank)).map(|(l, r)| product(l, r)).collect()
            };
            assert!(all == (1..world.size()).fold(matrices(0).collect(), fold));
            Ok(())
        });
    }
}

#[test]
fn built_in_operators_on_every_primitive() {
    World::flat(2).run(|world| {
        macro_rules! check {
            ($($t:ty)*: $cases:tt) => { $(check!(@ $t, $cases);)* };
            (@ $t:ty, {$($op:expr, $a:expr, $b:expr => $expected:expr;)*}) => {{
                type T = $t;
                $(let mut values = [[$a as T, $b as T][world.rank()]; 37];
                world.allreduce(&mut values, $op)?;
                assert_eq!(values, [$expected as T; 37], "{} on {}", stringify!($op), stringify!($t));)*
            }};
        }
        check!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64: {
            Sum, 6, 3 => 9; Product, 6, 3 => 18; Min, 0, T::MAX => 0; Max, T::MIN, 3 => 3;
        });
        check!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize: {
            And, 4, 2 => 1; And, 4, 0 => 0; Or, 0, 2 => 1; Xor, 4, 2 => 0; Sum, T::MAX, 1 => T::MIN;
            BitAnd, 6, 3 => 2; BitOr, 6, 3 => 7; BitXor, 6, 3 => 5;
        });
        let mut greatest = [Located::new([2.5, -1.0][world.rank()], world.rank() + 10)];
        world.allreduce(&mut greatest, MaxAt)?;
        assert_eq!(greatest, [Located::new(2.5, 10)]);
        Ok(())
    });
}

#[test]
fn extremes_of_floats_do_not_depend_on_which_rank_has_which() {
    World::flat(2).run(|world| {
        let mine = [[0.0, -0.0, f64::NAN, 1.0], [-0.0, 0.0, 1.0, f64::NAN]][world.rank()].repeat(9);
        let (mut least, mut greatest) = (mine.clone(), mine);
        world.allreduce(&mut least, Min)?;
        world.allreduce(&mut greatest, Max)?;
        assert_eq!(format!("{least:?}"), format!("{:?}", [-0.0, -0.0, f64::NAN, f64::NAN].repeat(9)));
        assert_eq!(format!("{greatest:?}"), format!("{:?}", [0.0, 0.0, f64::NAN, f64::NAN].repeat(9)));
        Ok(())
    });
}

/// Terms whose rounded sum depends on their order.
fn term(index: usize) -> f64 {
    (index as f64 * 1.7).sin() * 10f64.powi(index as i32 % 31 - 15)
}

#[test]
fn a_float_sum_has_the_same_bits_on_every_rank_and_in_every_run() {
    let sums = [1, 2].map(|seed| {
        interleaved().delays(seed).run(|world| {
            let mut sums: Vec<f64> = (0..9000).map(|at| term(at * 7 + world.rank())).collect();
            world.allreduce(&mut sums[..8], Sum)?;
            world.allreduce(&mut sums[8..], Sum)?;
            Ok(sums.into_iter().map(f64::to_bits).collect::<Vec<_>>())
        })
    });
    assert!(sums.iter().flatten().all(|bits| *bits == sums[0][0]));
}

#[test]
fn the_exact_sum_has_the_same_bits_for_any_ranks_topology_and_algorithm() {
    let expected = (0..5000).map(term).collect::<ExactSum>().value();
    assert_ne!(expected, (0..5000).map(term).sum::<f64>());
    for world in [World::flat(1), World::flat(3), World::sites(&[&[2, 2]]), interleaved()] {
        world.run(|world| {
            let terms: Vec<f64> = (world.rank()..5000).step_by(world.size()).map(term).collect();
            assert_eq!(world.allreduce_exact_sum(&terms)?, expected);
            assert_eq!(world.with_algorithm("flat")?.allreduce_exact_sum(&terms)?, expected);
            Ok(())
        });
    }
}

#[test]
fn a_broadcast_enters_each_site_cluster_and_node_once() {
    let world = World::clusters(&[&[&[2, 1], &[1, 2], &[2]], &[&[1, 1]], &[&[2]]]).emulate(true);
    for (root, len) in [(0, 8), (4, 64 << 10), (9, 1 << 20)] {
        world.run(|world| {
            let mut data = if world.rank() == root { pattern(1, len) } else { vec![0; len] };
            world.broadcast(root, &mut data)?;
            assert!(data == pattern(1, len));
            let ranks = || 0..world.size();
            let sent = world.allgather(&ranks().map(|to| world.bytes_sent_to(to)).collect::<Vec<_>>())?;
            for level in [Level::Site, Level::Cluster, Level::Node] {
                let is_here = |rank: &usize| {
                    world.location(*rank).index(level) == world.location(world.rank()).index(level)
                };
                let inward = ranks()
                    .filter(|from| !is_here(from))
                    .flat_map(|from| ranks().filter(is_here).map(move |to| (from, to)));
                let entered: u64 = inward.map(|(from, to)| sent[from * world.size() + to]).sum();
                assert_eq!(entered, if is_here(&root) { 0 } else { len as u64 }, "{level}, {len} bytes");
            }
            Ok(())
        });
    }
}
