use tierlink::testing::World;
use tierlink::{Comm, ErrorKind, Level, Result, wait_all};

use crate::{assert_says, on_each_link, pattern};

fn text(seed: usize, len: usize) -> String {
    String::from_utf8(pattern(seed, len).into_iter().map(|byte| byte % 128).collect()).unwrap()
}

#[test]
fn an_object_of_another_type_names_both_types_and_ranks() {
    World::flat(2).run(|world| {
        if world.rank() == 0 {
            world.send_object(1, 0, &7u32)?;
            return world.send_object(1, 0, &["a", "b"][..]);
        }
        let error = world.recv_object::<i32>(0, 0).unwrap_err();
        assert_says(&error, &["rank 0 (", "of type u32, but rank 1 (", "expected i32", "objects.rs:"]);
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert_eq!(world.recv_object::<Vec<String>>(0, 0)?.0, ["a", "b"]);
        Ok(())
    });
}

#[test]
fn no_collective_returns_an_object_of_another_type() {
    /// Rank 1 gets an object from rank 0 in each call.
    fn errors<V: serde::Serialize + serde::de::DeserializeOwned + Clone>(
        world: &Comm,
        value: V,
    ) -> Vec<Result<()>> {
        let both = [value.clone(), value.clone()];
        vec![
            world.broadcast_object(0, Some(&value)).map(drop),
            world.broadcast_object(0, Some(&vec![value.clone(); 10_000])).map(drop),
            world.gather_object(1, &value).map(drop),
            world.scatter_object(0, &both).map(drop),
            world.allgather_object(&value).map(drop),
            world.alltoall_object(&both).map(drop),
        ]
    }
    let results = World::flat(2)
        .run(|world| Ok(if world.rank() == 0 { errors(world, 7u32) } else { errors(world, 7i32) }));
    for result in &results[1] {
        assert_says(result.as_ref().unwrap_err(), &["u32", "i32"]);
    }
}

#[test]
fn a_broadcast_of_any_length_arrives_in_every_form() {
    for world in on_each_link(3).into_iter().chain([World::flat(1), World::flat(3).synchronous_sends(true)]) {
        world.run(|world| {
            // The label takes 33 bytes and the length 3, so these lie on both sides of the largest small object.
            for (seed, len) in [0, 4059, 4060, 4061, 70_000, 1 << 20].into_iter().enumerate() {
                let (root, value) = (seed % world.size(), text(seed, len));
                let given = (world.rank() == root).then_some(&value);
                let early = world.broadcast_object_async(root, given);
                let scoped = world.scope(|s| {
                    let request = s.broadcast_object(root, given)?;
                    s.barrier()?;
                    request.wait()
                })?;
                assert!(world.broadcast_object(root, given)? == value && scoped == value);
                assert!(early.wait()? == value);
            }
            Ok(())
        });
    }
}

#[test]
fn large_broadcasts_in_flight_do_not_mix_under_delays() {
    for seed in 0..3 {
        World::sites(&[&[2, 1, 2]]).delays(seed).run(|world| {
            let values: Vec<_> = (0..5).map(|root| text(root, 3000 << root)).collect();
            let requests = (0..5).map(|root| world.broadcast_object_async(root, Some(&values[root])));
            assert!(wait_all(requests)? == values);
            Ok(())
        });
    }
}

#[test]
fn a_rank_that_drops_its_request_and_communicator_still_passes_the_object_on() {
    World::flat(3).run(|world| {
        let (chain, value) = (world.duplicate()?.with_algorithm("flat-chain")?, text(1, 300_000));
        if world.rank() == 1 {
            drop(chain.broadcast_object_async::<String>(0, None));
            drop(chain);
            return world.barrier();
        }
        world.barrier()?;
        assert!(chain.broadcast_object(0, Some(&value))? == value);
        Ok(())
    });
}

#[test]
fn a_large_object_leaves_the_roots_site_about_once() {
    const LEN: usize = 1 << 20;
    // The plan for small blocks would send it from the root to each of the three other sites.
    let sent = World::sites(&[&[1], &[1], &[1], &[1]]).emulate(true).run(|world| {
        let value = text(0, LEN);
        assert!(world.broadcast_object(0, Some(&value))? == value);
        let site = |rank| world.location(rank).index(Level::Site);
        Ok((0..world.size()).filter(|&to| site(to) != site(0)).map(|to| world.bytes_sent_to(to)).sum::<u64>())
    });
    assert!((LEN..LEN + 1000).contains(&(sent[0] as usize)), "the root sent {} bytes", sent[0]);
}

#[test]
fn all_ranks_follow_the_root_if_only_it_forces_the_algorithm_that_they_chose_for_the_length() {
    World::sites(&[&[1], &[1], &[1], &[1]]).emulate(true).run(|world| {
        let comm = if world.rank() == 0 { world.with_algorithm("direct")? } else { world.clone() };
        let value = text(0, 1 << 20);
        assert!(comm.broadcast_object(0, Some(&value))? == value);
        Ok(())
    });
}

#[test]
fn a_root_with_no_value_is_told_so() {
    World::flat(1).run(|world| {
        assert_says(&world.broadcast_object::<u8>(0, None).unwrap_err(), &["is the root, but gave no value"]);
        Ok(())
    });
}
