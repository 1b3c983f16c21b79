use super::*;
use crate::comm::Bridge;

/// World ranks 0, 2 and 4 on one side, and 1 and 3 on the other.
fn even_and_odd(world: &Comm) -> Result<Arc<Comm>> {
    let half = world.split(Some(world.rank() as u32 % 2), 0)?.unwrap();
    let bridge = Bridge { comm: world, remote_leader: 1 - world.rank() % 2, tag: 7 };
    half.create_inter(0, || Ok(bridge)).map(Arc::new)
}

#[test]
fn later_stages_keep_their_places_in_the_order() {
    for seed in 0..3 {
        run(grid().delays(seed), |world| {
            let comm = even_and_odd(world)?;
            let remote = comm.peers().members();
            let mut pending = Vec::new();
            // The long ones reach their broadcasts after the short ones that follow them.
            for count in [50_000, 1, 20_000, 2] {
                let (send, total) = (ints(vec![world.rank(); count]), zeros(count));
                let all = zeros(count * remote.len());
                let gather =
                    Allgather::new(&comm, Some(send.clone()), Blocks::Even(all.clone(), remote.len()))?;
                let requests = [allreduce(&comm, &send, &total, sum())?.start(&comm)?, gather.start(&comm)?];
                pending.push((requests, count, send, total, all));
            }
            for (requests, count, _send, total, all) in pending.into_iter().rev() {
                requests.iter().try_for_each(wait)?;
                assert!(values(&total) == vec![remote.iter().sum(); count]);
                assert!(
                    values(&all) == remote.iter().flat_map(|&rank| vec![rank; count]).collect::<Vec<_>>()
                );
            }
            Ok(())
        });
    }
}

#[test]
fn a_root_serves_the_remote_group_alone() {
    run(grid(), |world| {
        let comm = even_and_odd(world)?;
        let rank = world.rank();
        let root =
            Root::new(&comm, [Peer::Rank(1), Peer::Null, Peer::Rank(1), Peer::Root, Peer::Rank(1)][rank])?;
        let message = ints([rank]);
        Broadcast { buffer: message.clone(), root }.run(&comm)?;
        assert_eq!(values(&message), [if rank == 1 { 1 } else { 3 }]);

        let (own, all, total) = (root.serves_this_rank().then(|| ints([rank])), zeros(3), zeros(1));
        let blocks = root.is_here().then(|| Blocks::Even(all.clone(), 3));
        Gather::new(&comm, own.clone(), blocks, root, false)?.run(&comm)?;
        Reduction::reduce(own, root.is_here().then(|| total.clone()), Some(sum()), root)?.run(&comm)?;
        assert_eq!([values(&all), values(&total)].concat(), if rank == 3 { [0, 2, 4, 6] } else { [0; 4] });
        Ok(())
    });
}

#[test]
fn every_rank_hears_that_the_groups_counts_differ() {
    let classes = run(grid(), |world| {
        let (comm, count) = (even_and_odd(world)?, 1 + world.rank() % 2);
        let error = allreduce(&comm, &zeros(count), &zeros(count), sum())?.run(&comm).unwrap_err();
        check_usable(&comm)?;
        Ok(error.class())
    });
    assert_eq!(classes, [Class::Truncate, Class::NotSame].repeat(3)[..5]);
}
