use super::*;
use crate::topology::Cartesian;

/// The block from one rank to another. Its lengths lie on both sides of each limit for going straight.
fn block(from: usize, to: usize) -> Vec<usize> {
    let count = if (from, to) == (0, 4) { 300_000 } else { [0, 3, 2000, 5000][(from + 2 * to) % 4] };
    (0..count).map(|index| index + 10 * from + to).collect()
}

#[test]
fn types_match_by_signature_also_in_place() {
    run(grid(), |world| {
        let (rank, size) = (world.rank(), world.size());
        let buffer = |values: Vec<usize>| if rank % 2 == 0 { spaced(values) } else { ints(values) };
        let message = buffer(if rank == 2 { vec![7, 8] } else { vec![0, 0] });
        Broadcast { buffer: message.clone(), root: root(world, 2) }.run(world)?;
        assert_eq!(values(&message), [7, 8]);

        let all = buffer((0..size).map(|slot| if slot == rank { rank } else { 99 }).collect());
        let blocks = Blocks::Even(all.clone(), size);
        Allgather::new(world, None, blocks.clone())?.run(world)?;
        assert_eq!(values(&all), [0, 1, 2, 3, 4]);
        Alltoall::new(world, None, blocks.clone())?.run(world)?;
        assert_eq!(values(&all), [rank; 5]);

        for at in [0, 3] {
            let own = buffer(vec![0]);
            let (send, receive) =
                if rank == at { (Some(blocks.clone()), None) } else { (None, Some(own.clone())) };
            Scatter::new(world, send, receive, root(world, at), false)?.run(world)?;
            assert_eq!(values(&own), [if rank == at { 0 } else { at }]);
        }
        Ok(())
    });
}

#[test]
fn varied_blocks_arrive_whether_they_are_bundled_or_go_straight() {
    run(grid(), |world| {
        let (rank, ranks) = (world.rank(), || 0..world.size());
        let receives: Vec<_> = ranks().map(|from| zeros(block(from, rank).len())).collect();
        let sends = ranks().map(|to| if to == 1 { spaced(block(rank, to)) } else { ints(block(rank, to)) });
        let sends = Blocks::Listed(sends.collect());
        Alltoall::new(world, Some(sends.clone()), Blocks::Listed(receives.clone()))?.run(world)?;
        assert!(ranks().all(|from| values(&receives[from]) == block(from, rank)));

        let own = zeros(block(0, rank).len());
        Scatter::new(world, (rank == 0).then_some(sends), Some(own.clone()), root(world, 0), true)?
            .run(world)?;
        assert_eq!(values(&own), block(0, rank));

        let all = (rank == 3).then(|| Blocks::Listed(ranks().map(|to| zeros(block(0, to).len())).collect()));
        Gather::new(world, Some(own), all.clone(), root(world, 3), true)?.run(world)?;
        assert!(all.iter().flat_map(Blocks::iter).enumerate().all(|(to, got)| values(&got) == block(0, to)));
        Ok(())
    });
}

#[test]
fn an_uneven_allgather_crosses_between_sites_once() {
    let crossed = run(grid(), |world| {
        let room =
            |rank| if rank == 1 { spaced(vec![0; block(0, 1).len()]) } else { zeros(block(0, rank).len()) };
        let all: Vec<_> = (0..world.size()).map(room).collect();
        Allgather::new(world, Some(ints(block(0, world.rank()))), Blocks::Listed(all.clone()))?.run(world)?;
        assert!(all.iter().enumerate().all(|(rank, got)| values(got) == block(0, rank)));
        Barrier.run(world)?;
        let other_site = if world.rank() < 3 { 3..5 } else { 0..3 };
        Ok(other_site.map(|rank| world.local().bytes_sent_to(rank) as usize).sum::<usize>())
    });
    let data: usize = (0..5).map(|rank| 4 * block(0, rank).len()).sum();
    assert!((data..data * 11 / 10).contains(&crossed.iter().sum()), "{crossed:?} for {data}");
}

#[test]
fn a_length_mismatch_fails_every_rank_that_it_spoils_and_nothing_else() {
    let classes = run(grid(), |world| {
        // Rank 3 passes the data on to rank 4.
        let buffer = ints(vec![world.rank(); if world.rank() == 3 { 1 } else { 2 }]);
        let result = Broadcast { buffer: buffer.clone(), root: root(world, 0) }.run(world);
        assert!(result.is_err() || values(&buffer) == [0, 0]);
        check_usable(world)?;
        Ok(result.err().map(|error| error.class()))
    });
    assert_eq!(classes[..4], [None, None, None, Some(Class::Truncate)]);
}

#[test]
fn too_little_room_fails_only_its_own_rank() {
    for (count, is_varied) in [(2, false), (2, true), (300_000, true)] {
        let classes = run(grid(), |world| {
            let all = (world.rank() == 0).then(|| match is_varied {
                true => Blocks::Listed((0..5).map(|_| zeros(1)).collect()),
                false => Blocks::Even(zeros(5), 5),
            });
            let result = Gather::new(world, Some(zeros(count)), all, root(world, 0), is_varied)?.run(world);
            check_usable(world)?;
            Ok(result.err().map(|error| error.class()))
        });
        assert_eq!(classes, [Some(Class::Truncate), None, None, None, None]);
    }
}

#[test]
fn different_lists_of_counts_are_an_error_even_if_their_sums_agree() {
    run(World::flat(2), |world| {
        let all = [1 + world.rank(), 2 - world.rank()].map(zeros).to_vec();
        let error = Allgather::new(world, None, Blocks::Listed(all))?.run(world).unwrap_err();
        assert!(error.to_string().contains("different lists of counts"), "{error}");
        check_usable(world)
    });
}

#[test]
fn a_neighbour_on_both_sides_gets_each_block_from_the_right_one() {
    for ranks in 1..=3 {
        run(World::flat(ranks), |world| {
            let ring = Arc::new(world.create_cartesian(Cartesian::new(vec![ranks], vec![true])?)?.unwrap());
            let (rank, received) = (ring.rank(), zeros(2));
            let send = Blocks::Even(ints([10 * rank, 10 * rank + 1]), 2);
            Exchange::alltoall(&ring.neighbours()?, &send, &Blocks::Even(received.clone(), 2)).run(&ring)?;
            assert_eq!(values(&received), [(rank + ranks - 1) % ranks * 10 + 1, (rank + 1) % ranks * 10]);
            Ok(())
        });
    }
}

#[test]
fn persistent_collectives_start_in_any_order_and_read_their_buffers_each_time() {
    run(World::flat(3), |world| {
        let (message, operand, total) = (spaced([0]), zeros(1), zeros(1));
        let mut requests = [
            Broadcast { buffer: message.clone(), root: root(world, 1) }.persistent(world)?,
            allreduce(world, &operand, &total, sum())?.persistent(world)?,
        ];
        requests.rotate_left(world.rank() % 2);
        for round in 1..4 {
            ints([round * world.rank()]).copy_to(&message)?;
            message.copy_to(&operand)?;
            requests.iter().try_for_each(Request::start)?;
            requests.iter().try_for_each(wait)?;
            assert_eq!([values(&message), values(&total)], [[round], [3 * round]]);
        }
        Ok(())
    });
}
