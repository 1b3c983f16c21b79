//! Residuals, refinement and the condition estimate.

use tierlink::testing::World;
use tierlink_lu::{Error, Machines, Options, Pivoting, Plan, Solution, System};
use tierlink_matrix::{Dense, Format, MatrixFile, write_dense};

use crate::{cyclic, hollow, on, product, start};

fn hilbert(row: usize, col: usize) -> f64 {
    1.0 / (row + col + 1) as f64
}

/// Solves `A x = 1` from a file, on two ranks.
fn solve(size: usize, entry: fn(usize, usize) -> f64) -> Result<Solution, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.npy");
    let mut outcomes = on(World::flat(2), move |world| {
        write_dense(&Dense::from_fn(world, cyclic(size, 4, 1, 2), entry)?, &path, Format::Npy)?;
        let plan = Plan::choose(&Machines::of(world)?, size, &Options::new())?;
        Ok(System::from_file(MatrixFile::open(world, &path)?)?.solve(&plan, |_| {}))
    });
    outcomes.remove(1)
}

#[test]
fn the_estimate_is_close_below_the_true_condition_number() {
    const SIZE: usize = 30;
    on(World::flat(4), |world| {
        for entry in [hollow, |row, col| hollow(row, col) * 1.5_f64.powi(row as i32)] {
            let factors = start(world, cyclic(SIZE, 4, 2, 2), Pivoting::Partial, entry)?.finish()?;
            let identity: Vec<f64> = (0..SIZE * SIZE).map(|i| f64::from(i / SIZE == i % SIZE)).collect();
            let mut inverse = identity.clone();
            factors.solve(&mut inverse)?;
            let norm = |a: &[f64]| {
                a.chunks(SIZE).map(|column| column.iter().map(|x| x.abs()).sum()).fold(0.0, f64::max)
            };
            let ratio = factors.condition()? / (norm(&product(SIZE, entry, &identity)) * norm(&inverse));
            assert!((0.33..1.001).contains(&ratio), "{ratio}");
        }
        Ok(())
    });
}

#[test]
fn a_wrong_answer_has_a_large_residual_and_refinement_mends_it() {
    on(World::flat(2), |world| {
        let factors = start(world, cyclic(20, 4, 1, 2), Pivoting::Partial, hollow)?.finish()?;
        let multiply = |x: &[f64]| Ok(product(20, hollow, x));
        let (b, mut x) = (product(20, hollow, &[1.0; 40]), [1.0; 40]);
        x[33] += 1e-9;
        assert!(factors.residual(&b, &x, multiply)? > 1000.0);
        assert!(factors.refine(&b, &mut x, multiply)? >= 1);
        assert!(factors.residual(&b, &x, multiply)? < 1.0);
        x[0] = f64::NAN;
        assert_eq!(factors.residual(&b, &x, multiply)?, f64::INFINITY);
        Ok(())
    });
}

#[test]
fn growth_in_elimination_is_refined_away_unasked() {
    // Wilkinson's matrix, whose last column doubles at every step.
    let solution = solve(45, |row, col| match col {
        44 => 1.0 + hollow(row, col),
        _ if row > col => -0.999,
        _ => f64::from(row == col),
    });
    assert!(solution.is_ok_and(|solution| solution.refinements > 0 && solution.residual < 1.0));
}

#[test]
fn ill_conditioning_is_told_from_singularity() {
    assert!(!solve(6, hilbert).unwrap().is_doubtful());
    assert!(solve(11, hilbert).unwrap().is_doubtful());
    let badly_scaled = solve(9, |row, col| hollow(row, col) * 1e-5_f64.powi(row as i32)).unwrap();
    assert!(badly_scaled.is_doubtful() && badly_scaled.passes());

    // It has rank 2, and the system has solutions, so their residual gives nothing away.
    let consistent = solve(7, |row, col| 0.1 * (7 * row + col + 1) as f64);
    assert!(matches!(consistent, Err(Error::NearlySingular { .. } | Error::Singular { .. })));
    assert!(matches!(solve(20, hilbert), Err(Error::NearlySingular { .. })));
}
