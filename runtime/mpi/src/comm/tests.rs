use tierlink::Level;
use tierlink::testing::{self, World};

use super::*;
use crate::process::testing::run;
use crate::request::block_on;

fn world_ranks(comm: &Comm) -> Result<Vec<usize>> {
    Ok(comm.local().allgather(&[comm.own_world_rank()])?)
}

/// The even world ranks on one side, and the odd on the other.
fn even_and_odd(world: &Comm) -> Result<Comm> {
    let half = world.split(Some(world.rank() as u32 % 2), 0)?.unwrap();
    half.create_inter(0, || Ok(Bridge { comm: world, remote_leader: 1 - world.rank() % 2, tag: 7 }))
}

#[test]
fn a_split_orders_by_signed_keys_and_leaves_out_ranks_with_no_colour() {
    let members = run(World::sites(&[&[3], &[2]]), |world| {
        let colour = (world.rank() != 2).then_some(world.rank() as u32 % 2);
        world.split(colour, -(world.rank() as i64))?.map(|part| world_ranks(&part)).transpose()
    });
    let (even, odd) = (Some(vec![4, 0]), Some(vec![3, 1]));
    assert_eq!(members, [even.clone(), odd.clone(), None, odd, even]);
}

#[test]
fn a_split_by_type_follows_the_topology() {
    run(World::sites(&[&[2, 1], &[1]]), |world| {
        let size_by =
            |comm: &Comm, kind| Ok::<_, Error>(comm.split_by(Some(kind), 0)?.map(|part| part.size()));
        assert_eq!(size_by(world, SplitType::Level(Level::Node))?, Some([2, 2, 1, 1][world.rank()]));
        let site = world.split_by(Some(SplitType::Unguided), 0)?.unwrap();
        assert_eq!(site.size(), [3, 3, 3, 1][world.rank()]);
        assert_eq!(size_by(&site, SplitType::Unguided)?, [Some(2), Some(2), Some(1), None][world.rank()]);
        Ok(())
    });
}

#[test]
fn communicators_that_are_made_without_messages_keep_apart() {
    run(World::flat(3), |world| {
        let pair = Group::from_iter([2, 0]);
        let mut comms = vec![world.duplicate()?, world.duplicate()?];
        comms.extend(world.create(&pair)?);
        for _ in 0..2 {
            comms.extend(world.create_group(&pair, 5)?);
        }
        comms.push(world.duplicate()?);
        let ids: std::collections::BTreeSet<_> = comms.iter().map(Comm::id).collect();
        assert_eq!(ids.len(), if world.rank() == 1 { 3 } else { 6 });
        for comm in &comms {
            assert_eq!(world_ranks(comm)?, comm.group().members());
        }
        Ok(())
    });
}

#[test]
fn an_intercommunicator_splits_and_merges() {
    run(World::flat(5), |world| {
        let (inter, is_even) = (even_and_odd(world)?, world.rank() % 2 == 0);
        assert_eq!(inter.peers().members(), if is_even { &[1, 3][..] } else { &[0, 2, 4] });
        assert_eq!(world_ranks(&inter.duplicate()?.merge(is_even)?)?, [1, 3, 0, 2, 4]);
        let part = inter.split(Some(inter.rank() as u32), 0)?;
        assert_eq!(
            part.map(|part| part.peers().members()[0]),
            [Some(1), Some(0), Some(3), Some(2), None][world.rank()]
        );
        Ok(())
    });
}

#[test]
fn survivors_agree_and_shrink() {
    let results = World::flat(3).survive_losses(true).run(|world| {
        let process = crate::process::testing::enter(world);
        if world.rank() == 1 {
            return Err(testing::crash(world));
        }
        let survive = || {
            let agreed = block_on(process.world.agree(0b110 >> (world.rank() / 2)))?;
            assert_eq!((agreed.flag, agreed.result.unwrap_err().class()), (0b010, Class::ProcFailed));
            assert_eq!(process.world.acknowledge_failed(usize::MAX).members(), [1]);
            block_on(process.world.agree(1))?.result?;
            world_ranks(&block_on(process.world.shrink())?)
        };
        survive().map_err(tierlink::Error::other)
    });
    assert_eq!(results, [[0, 2], [0, 2]]);
}
