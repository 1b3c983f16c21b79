use tierlink::testing::{World, crash};
use tierlink::{Any, ErrorKind, Level, Sum};

use crate::on_each_link;

#[test]
fn only_calls_that_need_the_lost_rank_fail() {
    for world in on_each_link(3) {
        let results = world.survive_losses(true).try_run(|world| {
            if world.rank() == 2 {
                (0..2).try_for_each(|from| world.recv::<u8>(from, 0).map(drop))?;
                return Err(crash(world));
            }
            let pending = [world.send_async(2, 1, vec![0u8; 8 << 20]), world.barrier_async()];
            let from_any = world.recv_async::<u8>(Any, 5);
            world.send::<u8>(2, 0, &[])?;
            assert_eq!(pending.map(|request| request.wait().unwrap_err().kind()), [ErrorKind::RankLost; 2]);
            assert_eq!(from_any.wait().unwrap_err().kind(), ErrorKind::RankLost);
            assert_eq!(world.recv::<u8>(2, 0).unwrap_err().kind(), ErrorKind::RankLost);
            assert_eq!(world.lost_ranks(), [2]);
            // The loss has been reported once, so this waits for the living.
            let from_any = world.recv_async::<u8>(Any, 6);
            world.send(1 - world.rank(), 6, &[7u8])?;
            from_any.wait().map(|(data, _)| data)
        });
        assert!(results[..2].iter().all(|result| matches!(result.as_deref(), Ok([7]))), "{results:?}");
    }
}

#[test]
fn revoking_frees_a_waiting_rank_and_shrinking_keeps_the_hierarchy() {
    let results = World::sites(&[&[2, 1, 2]]).survive_losses(true).try_run(|world| {
        match world.rank() {
            0 => return Err(crash(world)),
            1 => world.recv::<u8>(0, 0).map(drop).unwrap_or_else(|_| world.revoke()),
            _ => assert_eq!(world.recv::<u8>(1, 0).unwrap_err().kind(), ErrorKind::Revoked),
        }
        assert!(!world.agree(world.rank() != 3)?);
        let (survivors, mut sum) = (world.shrink()?, [world.rank()]);
        survivors.allreduce(&mut sum, Sum)?;
        Ok((survivors.rank(), sum[0], survivors.split_by(Level::Node)?.size()))
    });
    let survivors: Vec<_> = results.into_iter().skip(1).map(Result::unwrap).collect();
    assert_eq!(survivors, [(0, 10, 1), (1, 10, 1), (2, 10, 2), (3, 10, 2)]);
}
