//! Senders that have used up their share of the budget for unexpected messages.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use tierlink::testing::{World, crash};
use tierlink::{Error, ErrorKind, wait_all};

use crate::{eventually, on_each_link, pattern};

/// How many a rank may have unfinished on one communicator.
const MOST_COLLECTIVES: usize = 16_384;

#[test]
fn a_send_that_was_held_back_goes_on_once_there_is_room() {
    for world in on_each_link(2) {
        world.unexpected_budget(10_000).run(|world| {
            if world.rank() == 0 {
                (0..7).try_for_each(|n| world.send(1, 0, &pattern(n, 1100)))?;
                let held_back = [1100, 0].map(|len| world.send_async(1, 1, pattern(7, len)));
                assert!(!held_back[0].is_finished());
                world.barrier()?;
                wait_all(held_back)?;
                return world.send::<u8>(1, 2, &[]);
            }
            world.barrier()?;
            // Tag 2 is sent only when those of tag 1 have gone, for which no receive is posted yet.
            [0; 7].into_iter().chain([2]).try_for_each(|tag| world.recv::<u8>(0, tag).map(drop))?;
            assert_eq!([world.recv::<u8>(0, 1)?.0, world.recv::<u8>(0, 1)?.0], [pattern(7, 1100), vec![]]);
            Ok(())
        });
    }
}

#[test]
fn sending_first_to_both_neighbours_works_though_no_share_holds_a_message() {
    World::flat(12).unexpected_budget(60_000).run(|world| {
        let neighbours = [1, world.size() - 1].map(|step| (world.rank() + step) % world.size());
        // In all, far more is lent than the pool holds.
        for round in 0..20 {
            neighbours.iter().try_for_each(|&to| world.send(to, 0, &pattern(round + to, 4500)))?;
            for from in neighbours {
                assert_eq!(world.recv::<u8>(from, 0)?.0, pattern(round + world.rank(), 4500));
            }
        }
        Ok(())
    });
}

#[test]
fn a_send_is_not_left_behind_a_larger_one_that_its_receive_has_taken() {
    World::flat(2).unexpected_budget(10_000).run(|world| {
        if world.rank() == 0 {
            (0..7).try_for_each(|n| world.send(1, 0, &pattern(n, 1100)))?;
            let held_back = [(1, 5000), (2, 500)].map(|(tag, len)| world.send_async(1, tag, pattern(0, len)));
            world.barrier()?;
            wait_all(held_back)?;
            return world.send_sync::<u8>(1, 3, &[]);
        }
        world.barrier()?;
        // The first receive returns credit that would do for tag 2, but not for tag 1.
        [0, 1, 3, 2, 0, 0, 0, 0, 0, 0].into_iter().try_for_each(|tag| world.recv::<u8>(0, tag).map(drop))
    });
}

#[test]
fn a_send_is_not_left_behind_a_larger_one_that_was_cancelled() {
    World::flat(2).unexpected_budget(10_000).run(|world| {
        if world.rank() == 0 {
            (0..7).try_for_each(|n| world.send(1, 0, &pattern(n, 1100)))?;
            let (large, mut small) = (pattern(0, 5000), None);
            let cancelled = world.scope(|s| {
                drop(s.send(1, 1, &large)?);
                small = Some(world.send_async(1, 2, pattern(0, 500)));
                world.barrier()?;
                // Ahead of this comes credit that would do for tag 2, but not for tag 1.
                world.recv::<u8>(1, 4)?;
                Err::<(), _>(Error::other("never mind"))
            });
            assert!(cancelled.is_err());
            wait_all(small)?;
            return world.send_sync::<u8>(1, 3, &[]);
        }
        world.barrier()?;
        world.recv::<u8>(0, 0)?;
        world.send::<u8>(0, 4, &[])?;
        [3, 2, 0, 0, 0, 0, 0, 0].into_iter().try_for_each(|tag| world.recv::<u8>(0, tag).map(drop))
    });
}

/// Receives in a random order race with the credit that they return.
#[test]
fn whether_credit_or_a_receive_comes_first_data_is_intact_and_no_credit_is_lost() {
    for (world, seed) in on_each_link(2).into_iter().chain([World::flat(2).delays(1)]).zip(0..) {
        world.unexpected_budget(20_000).run(|world| {
            let mut random = StdRng::seed_from_u64(seed);
            let mut messages: Vec<_> =
                (0..500).map(|tag| (tag, pattern(tag, random.random_range(0..4) * 900))).collect();
            if world.rank() == 0 {
                wait_all(messages.into_iter().map(|(tag, data)| world.send_async(1, tag as u32, data)))?;
                world.send(1, 1000, &pattern(0, 17_000))?;
                return world.send::<u8>(1, 1001, &[]);
            }
            messages.chunks_mut(20).for_each(|chunk| chunk.shuffle(&mut random));
            for (tag, data) in messages {
                assert_eq!(world.recv::<u8>(0, tag as u32)?.0, data);
            }
            // This order needs seven eighths of the budget.
            [1001, 1000].into_iter().try_for_each(|tag| world.recv::<u8>(0, tag).map(drop))
        });
    }
}

#[test]
fn a_root_that_runs_ahead_by_too_many_collectives_goes_on_as_they_finish() {
    let (started, entered) = (AtomicUsize::new(0), AtomicUsize::new(0));
    // With synchronous sends, none finishes at the root before the other rank has entered it.
    World::flat(2).synchronous_sends(true).run(|world| {
        if world.rank() == 0 {
            for n in 0..MOST_COLLECTIVES + 2000 {
                drop(world.broadcast_async(0, vec![n]));
                assert!(n < entered.load(SeqCst) + MOST_COLLECTIVES, "the root was not held back");
                started.fetch_add(1, SeqCst);
            }
            return Ok(());
        }
        eventually("the root reached the limit", || started.load(SeqCst) >= MOST_COLLECTIVES);
        for n in 0..MOST_COLLECTIVES + 2000 {
            entered.fetch_add(1, SeqCst);
            let mut value = [0usize];
            world.broadcast(0, &mut value)?;
            assert_eq!(value, [n]);
        }
        Ok(())
    });
}

#[test]
fn a_scoped_send_can_be_waited_for_after_its_scope_has_forgotten_it() {
    World::flat(1).run(|world| {
        world.scope(|s| {
            let exchange =
                |_| s.send_sync(0, 0, &[1u8]).and_then(|send| world.recv::<u8>(0, 0).map(|_| send));
            (0..3000)
                .map(exchange)
                .collect::<Result<Vec<_>, _>>()?
                .into_iter()
                .try_for_each(|send| send.wait())
        })
    });
}

#[test]
fn each_communicator_has_its_own_room_for_collectives() {
    World::flat(2).deadline(Duration::from_secs(120)).run(|world| {
        let mut comms = [world.duplicate()?, world.duplicate()?];
        comms.rotate_left(world.rank());
        let mut barriers: Vec<_> = (0..MOST_COLLECTIVES).map(|_| comms[0].barrier_async()).collect();
        barriers.extend((0..MOST_COLLECTIVES).map(|_| comms[1].barrier_async()));
        // These need the room that the others leave.
        barriers
            .extend((0..MOST_COLLECTIVES).flat_map(|_| comms.each_ref().map(|comm| comm.barrier_async())));
        wait_all(barriers).map(drop)
    });
}

#[test]
fn a_collective_that_needs_a_lost_rank_does_not_wait_for_room() {
    let results = World::flat(3).survive_losses(true).deadline(Duration::from_secs(120)).try_run(|world| {
        let pair = world.subset(world.rank() < 2)?;
        world.agree(true)?;
        let Some(pair) = pair else { return Err(crash(world)) };
        let start = || (0..MOST_COLLECTIVES).map(|_| pair.barrier_async()).collect::<Vec<_>>();
        let early = (world.rank() == 0).then(start);
        assert_eq!(world.barrier_async().wait().unwrap_err().kind(), ErrorKind::RankLost);
        world.agree(true)?;
        wait_all(early.unwrap_or_else(start)).map(drop)
    });
    assert!(results[..2].iter().all(Result::is_ok), "{results:?}");
}
