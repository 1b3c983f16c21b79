//! Saving between panels, and going on elsewhere.

use tierlink::testing::World;
use tierlink_lu::{Factorization, Pivoting, verify_shard};

use crate::{assert_solves, cyclic, hollow, on, start};

const SIZE: usize = 37;

/// The shards of four ranks after `panels` panels.
fn shards(panels: usize) -> Vec<Vec<u8>> {
    on(World::flat(4), move |world| {
        let mut factorization = start(world, cyclic(SIZE, 5, 2, 2), Pivoting::Tournament, hollow)?;
        let mut seen = Vec::new();
        factorization.advance(panels, |progress| seen.push(progress.panels_done))?;
        assert!(seen.into_iter().eq(1..=panels));
        let mut shard = Vec::new();
        factorization.save(&mut shard).unwrap();
        Ok(shard)
    })
}

#[test]
fn a_factorization_goes_on_with_any_rank_count() {
    for (panels, rows, cols) in [(0, 1, 2), (3, 1, 1), (3, 3, 1), (5, 2, 3), (8, 1, 3)] {
        let shards = shards(panels);
        on(World::flat(rows * cols), move |world| {
            let own =
                shards.iter().skip(world.size() - 1 - world.rank()).step_by(world.size()).map(Vec::as_slice);
            let mut factorization =
                Factorization::restore(world, cyclic(SIZE, 5, rows, cols), Pivoting::Partial, own)?;
            assert_eq!(factorization.progress().panels_done, panels);
            factorization.advance(1, |_| {})?;
            assert_solves(&factorization.finish()?, hollow, 1)
        });
    }
}

#[test]
fn a_checkpoint_that_is_not_whole_is_refused_on_every_rank() {
    let (good, later) = (shards(3), shards(4));
    on(World::flat(2), move |world| {
        let refusal = |block, change: &dyn Fn(&mut Vec<Vec<u8>>)| {
            let mut shards = good.clone();
            change(&mut shards);
            let own = shards.iter().skip(world.rank()).step_by(2).map(Vec::as_slice);
            Factorization::restore(world, cyclic(SIZE, block, 1, 2), Pivoting::Partial, own)
                .err()
                .unwrap()
                .to_string()
        };
        for at in (16..good[1].len()).step_by(53) {
            assert!(refusal(5, &|shards| shards[1][at] ^= 0x10).contains("damaged"), "byte {at}");
        }
        assert!(refusal(5, &|shards| shards[2].truncate(700)).contains("cut short"));
        assert!(refusal(5, &|shards| shards[3][8] = 4).contains("format version 4"));
        assert!(refusal(5, &|shards| shards[3] = shards[0].clone()).contains("[0, 0, 1, 2]"));
        assert!(refusal(5, &|shards| shards[1] = later[1].clone()).contains("different checkpoints"));
        assert!(refusal(5, &Vec::clear).contains("no rank has a shard"));
        assert!(refusal(6, &|_| {}).contains("blocks of 5"));
        Ok(())
    });
}

#[test]
fn a_shard_is_verified_by_itself() {
    let shard = shards(3).swap_remove(1);
    assert!(verify_shard(&shard[..]).is_ok());
    for at in 0..shard.len() {
        let mut damaged = shard.clone();
        damaged[at] ^= 0x40;
        assert!(verify_shard(&damaged[..]).is_err() && verify_shard(&shard[..at]).is_err(), "byte {at}");
    }
}

#[test]
fn one_rank_pauses_all_after_the_same_panel() {
    for (world, rows, cols, lag) in
        [(World::flat(2), 2, 1, 0), (World::flat(3), 1, 3, 2), (World::sites(&[&[2], &[2]]), 2, 2, 3)]
    {
        on(world.delays(1), move |world| {
            let mut factorization = start(world, cyclic(SIZE, 3, rows, cols), Pivoting::Partial, hollow)?;
            let paused =
                factorization.advance_until(|progress| world.rank() == 1 && progress.panels_done == 2)?;
            assert_eq!(paused.panels_done, 3 + lag);
            assert!(factorization.advance_until(|_| false)?.is_complete());
            assert_solves(&factorization.finish()?, hollow, 1)
        });
    }
}

#[test]
fn a_shard_of_version_1_is_still_restored() {
    on(World::flat(2), |world| {
        let shard = (world.rank() == 0).then_some(&include_bytes!("checkpoint-1.shard")[..]);
        let factorization = Factorization::restore(world, cyclic(7, 2, 1, 2), Pivoting::Partial, shard)?;
        assert_eq!(factorization.progress().columns_done, 4);
        assert_solves(&factorization.finish()?, hollow, 1)
    });
}

#[test]
fn a_shard_of_version_2_is_restored_with_its_scaling() {
    on(World::flat(2), |world| {
        let shard = (world.rank() == 0).then_some(&include_bytes!("checkpoint-2.shard")[..]);
        let factors =
            Factorization::restore(world, cyclic(7, 2, 1, 2), Pivoting::Partial, shard)?.finish()?;
        let mut x = crate::product(7, |row, col| hollow(row, col) * 1e9_f64.powi(row as i32), &[1.0; 7]);
        factors.solve(&mut x)?;
        assert!(x.iter().all(|x| (x - 1.0).abs() < 1e-12), "{x:?}");
        Ok(())
    });
}
