//! One-sided access, to mapped memory and over each kind of link.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tierlink::testing::{World, crash};
use tierlink::{BitXor, Comm, Element, ErrorKind, Max, Result, Sum, Window};

use crate::{assert_says, eventually, first_cause, on_each_link, pattern};

/// Runs `body` on an allocated window, and then on one over the program's memory.
fn on_each_kind<T: Element>(world: &Comm, len: usize, body: impl Fn(&Window<T>) -> Result<()>) -> Result<()> {
    let window = world.allocate_window(len)?;
    body(&window)?;
    window.free()?;
    world.with_window(&mut vec![T::zeroed(); len], body)
}

/// Rank 0 has a neighbour on its node, and others on another.
fn mixed() -> World {
    World::sites(&[&[2, 2]])
}

#[test]
fn puts_and_gets_of_every_length_arrive_whole() {
    const LENGTHS: [usize; 8] =
        [0, 1, 4 << 10, 8 << 10, (32 << 10) + 1, 64 << 10, (64 << 10) + 1, (3 << 20) + 5];
    for world in on_each_link(2).into_iter().chain([World::flat(1), World::flat(2).delays(1)]) {
        world.run(|world| {
            let (rank, other) = (world.rank(), (world.rank() + 1) % world.size());
            on_each_kind(world, 4 << 20, |window| {
                for len in LENGTHS {
                    window.put(other, 3, &pattern(rank + len, len))?;
                    window.fence()?;
                    let (mut ours, theirs) = (vec![0; len + 4], window.get_async(other, 3, len));
                    window.get(rank, 0, &mut ours)?;
                    assert!(
                        ours[3..len + 3] == pattern(other + len, len) && ours[2] == 0 && ours[len + 3] == 0
                    );
                    assert!(theirs.wait()? == pattern(rank + len, len));
                    window.fence()?;
                }
                Ok(())
            })
        });
    }
}

/// The manual's example.
#[test]
fn a_counter_deals_out_jobs_with_no_manager() {
    let (per_rank, solve) = (5, |job| job as f64 + 0.5);
    let results = mixed().run(|world| {
        let next = world.allocate_window::<usize>(1)?;
        let mut results = vec![0.0; per_rank];
        world.with_window(&mut results, |results| {
            loop {
                let job = next.fetch_and_op(0, 0, 1, Sum)?;
                if job >= per_rank * world.size() {
                    return Ok(());
                }
                results.put(job / per_rank, job % per_rank, &[solve(job)])?;
            }
        })?;
        Ok(results)
    });
    assert_eq!(results.concat(), (0..4 * per_rank).map(solve).collect::<Vec<_>>());
}

#[test]
fn only_allocated_parts_on_the_same_node_are_mapped() {
    mixed().run(|world| {
        let mapped = |window: &Window<u8>| (0..4).filter(|&rank| window.is_mapped(rank)).collect::<Vec<_>>();
        let window = world.allocate_window(world.rank())?;
        assert_eq!(mapped(&window), [[0, 1], [2, 3]][world.rank() / 2]);
        assert_eq!((0..4).map(|rank| window.len_at(rank)).collect::<Vec<_>>(), [0, 1, 2, 3]);
        assert_eq!(world.with_window(&mut [0], |window| Ok(mapped(window)))?, [world.rank()]);
        Ok(())
    });
}

#[test]
fn updates_from_local_and_remote_origins_are_atomic() {
    const LONG: usize = 10_000;
    const ROUNDS: u64 = 100;
    mixed().run(|world| {
        on_each_kind(world, 2 + LONG, |window| {
            let mut tickets = Vec::new();
            for _ in 0..ROUNDS {
                tickets.push(window.fetch_and_op(0, 0, 1u64, Sum)?);
                window.accumulate(0, 2, &[1; LONG], Sum)?;
                let mut seen = window.load(0, 1)?;
                while let found = window.compare_and_swap(0, 1, seen, seen + 1)?
                    && found != seen
                {
                    seen = found;
                }
            }
            window.fence()?;
            assert!(window.get_async(0, 0, 2 + LONG).wait()?.iter().all(|&sum| sum == 4 * ROUNDS));
            let mut tickets = world.allgather(&tickets)?;
            tickets.sort_unstable();
            assert!(tickets.into_iter().eq(0..4 * ROUNDS));
            Ok(())
        })
    });
}

#[test]
fn the_updates_of_one_origin_keep_their_order_whatever_their_lengths() {
    const LEN: usize = 300_000;
    for world in on_each_link(2) {
        world.run(|world| {
            let other = 1 - world.rank();
            on_each_kind(world, LEN, |window| {
                window.accumulate(other, 0, &vec![6i32; LEN], Sum)?;
                window.accumulate(other, LEN - 1, &[3], BitXor)?;
                assert_eq!(window.swap(other, LEN - 1, -1)?, 5);
                let mut before = vec![0; LEN];
                window.get_accumulate(other, 0, &vec![2; LEN], &mut before, Max)?;
                assert!(before[..LEN - 1].iter().all(|&value| value == 6) && before[LEN - 1] == -1);
                assert_eq!(window.load(other, LEN - 1)?, 2);
                Ok(())
            })
        });
    }
}

#[test]
fn ranks_that_flood_each_other_both_finish() {
    const BLOCK: usize = 60 << 10;
    for world in on_each_link(2) {
        world.run(|world| {
            let (other, mut memory) = (1 - world.rank(), pattern(world.rank(), 2 * BLOCK));
            world.with_window(&mut memory, |window| {
                let gets: Vec<_> = (0..200).map(|_| window.get_async(other, 0, BLOCK)).collect();
                (0..BLOCK).try_for_each(|at| window.put(other, BLOCK + at, &[at as u8]))?;
                assert!(tierlink::wait_all(gets)?.iter().all(|got| *got == pattern(other, BLOCK)));
                Ok(())
            })?;
            assert!(memory[BLOCK..].iter().enumerate().all(|(at, &byte)| byte == at as u8));
            Ok(())
        });
    }
}

#[test]
fn a_lock_keeps_writers_apart_from_all_others() {
    const LEN: usize = 20_000;
    const ROUNDS: u64 = 30;
    let writers = AtomicUsize::new(0);
    mixed().run(|world| {
        on_each_kind(world, LEN, |window| {
            let mut values = vec![0u64; LEN];
            for _ in 0..ROUNDS {
                let lock = window.lock(0)?;
                assert_eq!(writers.fetch_add(1, SeqCst), 0);
                window.get(0, 0, &mut values)?;
                window.put(0, 0, &vec![values[0] + 1; LEN])?;
                writers.fetch_sub(1, SeqCst);
                lock.unlock()?;

                // The lock is released while the get is still under way.
                let lock = window.lock_shared(0)?;
                assert_eq!(writers.load(SeqCst), 0);
                let values = window.get_async(0, 0, LEN);
                drop(lock);
                assert!(values.wait()?.windows(2).all(|pair| pair[0] == pair[1]));
            }
            window.fence()?;
            // All hold it at once.
            let _shared = window.lock_shared(0)?;
            assert_eq!(window.load(0, LEN - 1)?, 4 * ROUNDS);
            world.barrier()
        })
    });
}

#[test]
fn a_target_that_makes_no_call_answers() {
    for world in on_each_link(2) {
        let is_done = AtomicBool::new(false);
        world.run(|world| {
            world.with_window(&mut [41u32], |window| {
                if world.rank() == 0 {
                    eventually("the origin finished", || is_done.load(SeqCst));
                    return Ok(());
                }
                let lock = window.lock(0)?;
                assert_eq!(window.fetch_and_op(0, 0, 1, Sum)?, 41);
                lock.unlock()?;
                is_done.store(true, SeqCst);
                Ok(())
            })
        });
    }
}

#[test]
fn a_bad_argument_is_refused_and_the_window_stays_usable() {
    World::sites(&[&[1, 1]]).run(|world| {
        on_each_kind(world, 4, |window| {
            for target in 0..2 {
                let error = window.put(target, 3, &[1u16, 2]).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::InvalidArgument);
                assert_says(&error, &["put: 2 elements from 3 on are outside", "which has 4", "windows.rs"]);
                assert!(window.load(target, usize::MAX).is_err());
                assert!(window.get_async(target, 0, usize::MAX).wait().is_err());
                assert!(window.get_accumulate(target, 0, &[1], &mut [], Sum).is_err());
                assert_eq!(window.get_async(target, 0, 4).wait()?, [0; 4]);
            }
            assert_says(&window.lock(2).unwrap_err(), &["no rank 2"]);
            Ok(())
        })
    });
}

#[test]
fn a_window_that_cannot_be_made_is_the_error_of_all_ranks() {
    mixed().run(|world| {
        let error = world.allocate_window::<u64>(if world.rank() == 3 { usize::MAX } else { 1 }).unwrap_err();
        assert_says(&error, &["rank 3", "cannot map the window's memory"]);
        let made = match world.rank() {
            1 => world.allocate_window::<f32>(1).map(drop),
            _ => world.allocate_window::<u32>(1).map(drop),
        };
        assert_eq!(made.unwrap_err().kind(), ErrorKind::Mismatch);
        world.barrier()
    });
}

#[test]
fn an_allocated_part_is_served_until_all_ranks_have_dropped_the_window() {
    // Large enough to tell its mapping from any other in the process.
    const BYTES: usize = 0x1234_5000;
    let mappings = || {
        let length = |line: &str| {
            let (start, end) = line.split_once(' ')?.0.split_once('-')?;
            Some(usize::from_str_radix(end, 16).ok()? - usize::from_str_radix(start, 16).ok()?)
        };
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let windows = maps.lines().filter(|line| line.contains("memfd:tierlink")).filter_map(length);
        windows.filter(|&bytes| bytes >= BYTES).count()
    };
    World::sites(&[&[2, 1]]).run(|world| {
        let window = world.allocate_window::<u8>(if world.rank() == 0 { BYTES } else { 0 })?;
        let window = Some(window).filter(|_| world.rank() == 2);
        world.barrier()?;
        if let Some(window) = window {
            window.accumulate(0, BYTES - 1, &[7], Sum)?;
            assert_eq!((window.load(0, BYTES - 1)?, mappings()), (7, 2));
        }
        eventually("the memory was released", || mappings() == 0);
        Ok(())
    });
}

#[test]
fn an_access_to_memory_that_was_withdrawn_is_an_error() {
    World::sites(&[&[1, 1]]).run(|world| {
        let withdrawn = world.with_window(&mut vec![0u8; 1 << 20], |window| {
            if world.rank() == 0 {
                world.barrier()?;
                let put = window.put(1, 0, &[1]).and_then(|()| window.flush(1));
                for result in [put, window.get(1, 0, &mut vec![0; 1 << 20]), window.lock(1).map(drop)] {
                    assert_says(&result.unwrap_err(), &["rank 1", "has dropped its window"]);
                }
            }
            Err::<(), _>(tierlink::Error::other("given up"))
        });
        assert_says(&withdrawn.unwrap_err(), &["given up"]);
        if world.rank() == 1 { world.barrier() } else { Ok(()) }
    });
}

#[test]
fn the_loss_of_a_lock_holder_fails_those_who_wait_or_spin() {
    let survivors = mixed().survive_losses(true).run(|world| {
        let window = world.allocate_window::<u8>(1)?;
        if world.rank() == 3 {
            std::mem::forget(window.lock(0)?);
        }
        let error = match (world.barrier(), world.rank()) {
            (_, 3) => return Err(crash(world)),
            (_, 0) => std::iter::repeat_with(|| window.load(1, 0)).find_map(Result::err).unwrap(),
            _ => window.lock(0).unwrap_err(),
        };
        assert_eq!(error.kind(), ErrorKind::RankLost, "{error}");
        let survivors = world.shrink()?;
        survivors.allocate_window::<u8>(1)?.free()?;
        Ok(survivors.size())
    });
    assert_eq!(survivors, [3; 3]);
}

#[test]
fn revoking_the_communicator_ends_a_wait_for_a_lock() {
    World::flat(2).survive_losses(true).run(|world| {
        let comm = world.duplicate()?;
        let window = comm.allocate_window::<u8>(1)?;
        let held = (world.rank() == 0).then(|| window.lock(0)).transpose()?;
        world.barrier()?;
        match held {
            Some(_) => comm.revoke(),
            None => assert_eq!(window.lock(0).unwrap_err().kind(), ErrorKind::Revoked),
        }
        world.barrier()
    });
}

#[test]
fn a_deadlock_of_locks_names_the_calls() {
    for world in on_each_link(2) {
        let error = first_cause(world.try_run(|world| {
            let window = world.allocate_window::<u8>(1)?;
            let _own = window.lock(world.rank())?;
            world.barrier()?;
            window.lock(1 - world.rank())?.unlock()
        }));
        assert_says(
            &error,
            &["deadlock", "lock on the window of rank 1", "lock on the window of rank 0", "windows.rs"],
        );
    }
}
