//! Any size, block, grid and map of owners gives the right answer.

use tierlink::testing::World;
use tierlink_lu::{Error, Pivoting};
use tierlink_matrix::{Axis, Layout};

use crate::{assert_solves, cyclic, hollow, on, start};

const BOTH: [Pivoting; 2] = [Pivoting::Partial, Pivoting::Tournament];

#[test]
fn sizes_around_the_block_on_every_kind_of_grid() {
    for (rows, cols) in [(1, 1), (1, 3), (3, 1), (2, 2), (3, 2)] {
        on(World::flat(rows * cols), move |world| {
            for (size, block) in [(1, 1), (2, 8), (7, 1), (15, 8), (16, 8), (17, 8), (41, 5), (90, 40)] {
                for pivoting in BOTH {
                    let factors =
                        start(world, cyclic(size, block, rows, cols), pivoting, hollow)?.finish()?;
                    assert_solves(&factors, hollow, 1 + size % 4)?;
                }
            }
            Ok(())
        });
    }
}

#[test]
fn uneven_owners_on_three_sites_with_messages_delayed() {
    on(World::sites(&[&[2, 1], &[1], &[2]]).delays(1), |world| {
        let rows = Axis::new(50, 4, 2, vec![1, 1, 0])?;
        for pattern in [vec![0, 0, 0, 0, 2, 2, 2, 2, 2, 1, 1, 1, 1], vec![2, 0], vec![1, 2, 0, 2]] {
            let layout = Layout::new(rows.clone(), Axis::new(50, 4, 3, pattern)?, vec![5, 0, 3, 1, 4, 2])?;
            assert_solves(&start(world, layout, Pivoting::Tournament, hollow)?.finish()?, hollow, 2)?;
        }
        assert_solves(&start(world, cyclic(50, 4, 6, 1), Pivoting::Tournament, hollow)?.finish()?, hollow, 1)
    });
}

#[test]
fn pivots_are_found_when_most_ranks_see_only_zeros() {
    let permutation = |row: usize, col: usize| if row == (col * 7 + 3) % 40 { 1.0 + col as f64 } else { 0.0 };
    on(World::flat(4), move |world| {
        BOTH.into_iter().try_for_each(|pivoting| {
            assert_solves(
                &start(world, cyclic(40, 6, 4, 1), pivoting, permutation)?.finish()?,
                permutation,
                1,
            )
        })
    });
}

#[test]
fn every_rank_hears_of_a_singular_matrix() {
    on(World::flat(4), |world| {
        for pivoting in BOTH {
            let entry = |row, col| if col == 13 { 0.0 } else { hollow(row, col) };
            let outcome = start(world, cyclic(20, 3, 2, 2), pivoting, entry)?.finish();
            assert!(matches!(outcome, Err(Error::Singular { column: 13, .. })));
        }
        let entry = |row, col| if (row, col) == (5, 4) { f64::NAN } else { 1.0 };
        assert!(matches!(start(world, cyclic(20, 3, 2, 2), Pivoting::Partial, entry), Err(Error::Input(_))));
        Ok(())
    });
}

#[test]
fn a_site_that_holds_the_left_half_is_sent_no_panels() {
    let sent = on(World::sites(&[&[1], &[1]]), |world| {
        let halves = Axis::new(128, 16, 2, vec![0, 0, 0, 0, 1, 1, 1, 1])?;
        let layout = Layout::new(Axis::cyclic(128, 16, 1)?, halves, vec![0, 1])?;
        let mut factorization = start(world, layout, Pivoting::Partial, hollow)?;
        let before = world.bytes_sent_to(1 - world.rank());
        factorization.advance(usize::MAX, |_| {})?;
        Ok(world.bytes_sent_to(1 - world.rank()) - before)
    });
    assert!(sent[0] > 8 * 64 * 96 && sent[1] < 2000, "{sent:?}");
}
