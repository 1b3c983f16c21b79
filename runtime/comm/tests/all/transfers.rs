//! Long messages that are not copied once for each receiver: multicast in shared memory, and TCP without a copy.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tierlink::testing::World;
use tierlink::{Error, ErrorKind, Sum, Transport};

use crate::pattern;

const MIB: usize = 1 << 20;

/// TCP within a node is in clear, and counts as a fast path.
fn zero_copy_world(ranks: usize) -> World {
    World::flat(ranks).transport(Transport::Tcp)
}

#[test]
fn broadcasts_that_overlap_reach_readers_that_come_late() {
    for ranks in [4, 20] {
        World::flat(ranks).run(|world| {
            let mut random = StdRng::seed_from_u64(world.rank() as u64);
            for (round, len) in [1024, 5000, 70_000, 3 * MIB + 1, 70_000, 3 * MIB + 1].into_iter().enumerate()
            {
                std::thread::sleep(Duration::from_millis(random.random_range(0..20)));
                let (roots, data) = ([1, 1, 2], |call| pattern(3 * round + call, len));
                let mut buffers =
                    [0, 1, 2].map(|call| if world.rank() == roots[call] { data(call) } else { vec![0; len] });
                world.scope(|scope| {
                    buffers
                        .iter_mut()
                        .zip(roots)
                        .try_for_each(|(buffer, root)| scope.broadcast(root, buffer).map(drop))
                })?;
                assert!(buffers == [0, 1, 2].map(data), "{len} bytes on {ranks} ranks");
            }
            Ok(())
        });
    }
}

#[test]
fn long_collectives_are_right_by_multicast_and_without_a_copy() {
    for world in [World::flat(5), zero_copy_world(3)] {
        world.run(|world| {
            for round in 0..2 {
                let ranks = world.size() as u32;
                let mut sums: Vec<u32> = (0..500_001).map(|at| at + round + world.rank() as u32).collect();
                world.allreduce(&mut sums, Sum)?;
                assert!(
                    (0..).zip(sums).all(|(at, sum)| sum == ranks * (at + round) + ranks * (ranks - 1) / 2)
                );
                let block = |rank| pattern(rank + round as usize, 700_001);
                assert!(
                    world.allgather(&block(world.rank()))?
                        == (0..world.size()).flat_map(block).collect::<Vec<_>>()
                );
            }
            Ok(())
        });
    }
}

#[test]
fn a_send_without_a_copy_ends_only_when_its_buffer_may_change() {
    let lengths = [8, MIB / 2 + 1, MIB, MIB + 1, 5 * MIB];
    zero_copy_world(2).run(|world| {
        for (round, &len) in lengths.iter().cycle().take(20).enumerate() {
            if world.rank() == 0 {
                let mut buffer = pattern(round, len);
                world.recv::<u8>(1, 0)?;
                world.send(1, 0, &buffer)?;
                std::hint::black_box(&mut buffer).fill(0);
            } else {
                let received = world.recv_async::<u8>(0, 0);
                world.send::<u8>(0, 0, &[])?;
                assert!(received.wait()?.0 == pattern(round, len));
            }
        }
        Ok(())
    });
}

#[test]
fn an_abandoned_send_never_delivers_what_its_buffer_holds_later() {
    const LEN: usize = 2 * MIB;
    zero_copy_world(2).run(|world| {
        let mut random = StdRng::seed_from_u64(1);
        for round in 0..100 {
            world.barrier()?;
            if world.rank() == 0 {
                let (mut buffer, time) =
                    (pattern(round, LEN), Duration::from_micros(random.random_range(0..1500)));
                let abandon = world.scope(|scope| {
                    scope.send(1, 0, &buffer)?.wait_timeout(time);
                    Err::<(), _>(Error::other("enough"))
                });
                assert!(abandon.is_err());
                std::hint::black_box(&mut buffer)
                    .iter_mut()
                    .rev()
                    .step_by(4096)
                    .for_each(|byte| *byte = !*byte);
                world.send::<u8>(1, 0, &[])?;
                continue;
            }
            loop {
                match world.recv::<u8>(0, 0) {
                    Ok((data, _)) if data.is_empty() => break,
                    Ok((data, _)) => assert!(data == pattern(round, LEN), "round {round}"),
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Cancelled),
                }
            }
        }
        Ok(())
    });
}
