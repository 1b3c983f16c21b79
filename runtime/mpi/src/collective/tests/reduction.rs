use std::thread;

use super::*;

/// Appends decimal digits, and so shows the order of its operands. It insists on the thread that made it, and takes the
/// engine's lock.
fn append(datatype: &Datatype) -> Combiner {
    let maker = thread::current().id();
    let function = move |input: &Buffer, inout: &Buffer| {
        assert_eq!(thread::current().id(), maker);
        drop(crate::process::tasks().unwrap().lock().unwrap());
        let pairs = values(input).into_iter().zip(values(inout));
        ints(pairs.map(|(left, right)| left * 10usize.pow(right.ilog10() + 1) + right))
            .copy_to(inout)
            .unwrap();
    };
    Op::user(function, false).on(datatype).unwrap()
}

fn digits(ranks: std::ops::Range<usize>) -> usize {
    ranks.fold(0, |digits, rank| 10 * digits + rank + 1)
}

#[test]
fn the_programs_operator_runs_in_rank_order_on_the_calling_thread() {
    run(grid(), |world| {
        // In the second, no site holds consecutive ranks.
        let shuffled = Arc::new(world.split(Some(0), world.rank() as i64 * 2 % 5)?.unwrap());
        for (comm, count) in [(world, 3), (world, 40_000), (&shuffled, 3)] {
            let (rank, size) = (comm.rank(), comm.size());
            let buffer =
                |value| if count == 3 { spaced(vec![value; count]) } else { ints(vec![value; count]) };
            for (operation, expected) in [
                (Operation::Allreduce, digits(0..size)),
                (Operation::Scan, digits(0..rank + 1)),
                (Operation::ExclusiveScan, digits(0..rank.max(1))),
            ] {
                let data = buffer(rank + 1);
                Reduction::new(comm, operation, None, Some(data.clone()), append(data.datatype()))?
                    .run(comm)?;
                assert!(values(&data) == vec![expected; count], "{operation} of {count}");
            }
            let (send, receive) = (buffer(rank + 1), (rank == 3).then(|| buffer(0)));
            let combiner = Some(append(send.datatype()));
            Reduction::reduce(Some(send), receive.clone(), combiner, root(comm, 3))?.run(comm)?;
            assert!(receive.is_none_or(|receive| values(&receive) == vec![digits(0..size); count]));
        }
        Ok(())
    });
}

#[test]
fn the_programs_operator_combines_within_a_site_and_while_its_rank_waits_for_something_else() {
    const COUNT: usize = 40_000;
    let crossed = run(grid(), |world| {
        let (send, receive) = (ints(vec![world.rank() + 1; COUNT]), zeros(COUNT));
        let request = allreduce(world, &send, &receive, append(send.datatype()))?.start(world)?;
        if world.rank() == 4 {
            wait(&request)?;
        }
        Barrier.run(world)?;
        wait(&request)?;
        assert!(values(&receive) == vec![12345; COUNT]);
        Barrier.run(world)?;
        let other_site = if world.rank() < 3 { 3..5 } else { 0..3 };
        Ok(other_site.map(|rank| world.local().bytes_sent_to(rank) as usize).sum::<usize>())
    });
    // One vector each way, where the operands alone would be five.
    assert!(crossed.iter().sum::<usize>() < 4 * COUNT * 22 / 10, "{crossed:?}");
}

#[test]
fn a_reduce_scatter_takes_any_counts() {
    run(grid(), |world| {
        let rank = world.rank();
        for counts in [[2, 2, 2, 2, 2], [3, 2, 3, 2, 2], [0, 0, 9, 1, 0]] {
            let (total, first) = (counts.iter().sum(), counts[..rank].iter().sum::<usize>());
            let (send, receive) =
                (spaced((0..total).map(|index| index + rank)), spaced(vec![0; counts[rank]]));
            ReduceScatter::new(world, Some(send), receive.clone(), Some(counts.to_vec()), sum())?
                .run(world)?;
            assert_eq!(
                values(&receive),
                (first..first + counts[rank]).map(|index| 5 * index + 10).collect::<Vec<_>>()
            );

            let data = ints(vec![rank + 1; total]);
            ReduceScatter::new(world, None, data.clone(), Some(counts.to_vec()), append(data.datatype()))?
                .run(world)?;
            assert_eq!(values(&data)[..counts[rank]], vec![12345; counts[rank]]);
        }
        Ok(())
    });
}

#[test]
fn starting_never_waits_for_other_ranks() {
    // More than tierlink's own API lets a rank have unfinished.
    const PENDING: usize = 17_000;
    let started = std::sync::Barrier::new(2);
    run(World::flat(2), |world| {
        if world.rank() == 1 {
            started.wait();
        }
        let requests = (0..PENDING).map(|_| Barrier.start(world)).collect::<Result<Vec<_>>>();
        if world.rank() == 0 {
            started.wait();
        }
        requests?.iter().try_for_each(wait)
    });
}

#[test]
fn overlapping_buffers_and_a_bad_root_are_refused() {
    run(World::flat(2), |world| {
        let data = zeros(3);
        let overlapping = allreduce(world, &data.slice(0, 2), &data.slice(1, 2), sum());
        assert_eq!(overlapping.err().unwrap().class(), Class::Buffer);
        assert_eq!(Root::new(world, Peer::Rank(2)).unwrap_err().class(), Class::Root);
        assert_eq!(Root::new(world, Peer::Root).unwrap_err().class(), Class::Root);
        check_usable(world)
    });
}
