//! Single precision, complex numbers, mixed precision and threads.

use tierlink::testing::World;
use tierlink::{Comm, Placement, Topology};
use tierlink_lu::{Complex, Complex32, Error, Factorization, Options, Pivoting, Precision, Result, Scalar};
use tierlink_lu::{Shortcoming, Solution, System, verify_shard};
use tierlink_matrix::{Dense, Layout, Shape};

use crate::{cyclic, hollow, on};

/// Small integers, so that products with integers are exact in every type.
fn integer<T: Scalar>(row: usize, col: usize) -> T {
    T::from_parts((hollow(row, col) * 100.0).round(), (hollow(row + 1000, col) * 100.0).round())
}

fn known<T: Scalar>(size: usize) -> Vec<T> {
    (0..size).map(|i| T::from_parts((i % 11) as f64 - 4.5, (i % 3) as f64)).collect()
}

fn product<T: Scalar>(entry: impl Fn(usize, usize) -> T, x: &[T]) -> Vec<T> {
    let row = |row| (0..x.len()).fold(T::from_parts(0.0, 0.0), |sum, col| sum + entry(row, col) * x[col]);
    (0..x.len()).map(row).collect()
}

/// The error relative to the largest component.
fn error<T: Scalar>(found: &[T], expected: &[T]) -> f64 {
    assert!(found.len() == expected.len() && found.iter().all(|value| value.has_finite_parts()));
    let most = expected.iter().map(|value| value.modulus()).fold(0.0, f64::max);
    found.iter().zip(expected).map(|(&a, &b)| (a - b).modulus() / most).fold(0.0, f64::max)
}

fn start<T: Scalar>(world: &Comm, layout: Layout, pivoting: Pivoting) -> Result<Factorization<T>> {
    Factorization::new(Dense::from_fn_as(world, layout, integer)?, pivoting)
}

/// Saves after two panels, goes on in another grid, and solves with the matrix, its transpose and its adjoint.
fn check_factors<T: Scalar>(world: &Comm) -> Result<()> {
    const SIZE: usize = 53;
    for (block, rows, pivoting) in
        [(7, 1, Pivoting::Partial), (15, 2, Pivoting::Partial), (5, 4, Pivoting::Tournament)]
    {
        let (mut first, mut shard) = (start::<T>(world, cyclic(SIZE, block, 2, 2), pivoting)?, Vec::new());
        first.advance(2, |_| {})?;
        first.save(&mut shard).unwrap();
        verify_shard(&shard[..])?;
        let layout = cyclic(SIZE, block, rows, 4 / rows);
        let factors = Factorization::<T>::restore_as(world, layout, pivoting, [&shard[..]])?.finish()?;

        let x = known::<T>(SIZE);
        let conjugate = |value: T| T::from_parts(value.parts().0, -value.parts().1);
        let mut plain = product(integer, &x);
        let mut transposed = product(|row, col| integer(col, row), &x);
        let mut adjoint = product(|row, col| conjugate(integer(col, row)), &x);
        factors.solve(&mut plain)?;
        factors.solve_transposed(&mut transposed)?;
        factors.solve_adjoint(&mut adjoint)?;
        let errors = [plain, transposed, adjoint].map(|found| error(&found, &x));
        assert!(errors.iter().all(|&error| error < if T::IS_SINGLE { 1e-3 } else { 1e-11 }), "{errors:?}");
    }
    Ok(())
}

#[test]
fn every_scalar_is_factored_saved_and_solved() {
    on(World::flat(4), |world| {
        check_factors::<f32>(world)?;
        check_factors::<f64>(world)?;
        check_factors::<Complex32>(world)?;
        check_factors::<Complex>(world)
    });
}

#[test]
fn a_checkpoint_is_refused_as_another_scalar() {
    on(World::flat(1), |world| {
        let (layout, mut shard) = (cyclic(5, 2, 1, 1), Vec::new());
        start::<Complex32>(world, layout.clone(), Pivoting::Partial)?.save(&mut shard).unwrap();
        let refusal = Factorization::restore(world, layout, Pivoting::Partial, [&shard[..]]).unwrap_err();
        assert!(refusal.to_string().contains("complex f32, not f64"), "{refusal}");
        Ok(())
    });
}

#[test]
fn the_estimate_is_close_below_a_complex_condition_number() {
    const SIZE: usize = 30;
    on(World::flat(2), |world| {
        let factors = start::<Complex>(world, cyclic(SIZE, 4, 1, 2), Pivoting::Partial)?.finish()?;
        let entries = |entry: fn(usize, usize) -> Complex| {
            Vec::from_iter((0..SIZE * SIZE).map(|i| entry(i % SIZE, i / SIZE)))
        };
        let mut inverse = entries(|row, col| f64::from(row == col).into());
        factors.solve(&mut inverse)?;
        let norm = |a: &[Complex]| {
            a.chunks(SIZE).map(|column| column.iter().map(|x| x.norm_sqr().sqrt()).sum()).fold(0.0, f64::max)
        };
        let ratio = factors.condition()? / (norm(&entries(integer)) * norm(&inverse));
        assert!((0.33..1.001).contains(&ratio), "{ratio}");
        Ok(())
    });
}

/// Solves from memory on 2 x 2 ranks, in mixed precision unless `T` is single.
fn solve<T: Scalar>(entry: impl Fn(usize, usize) -> T + Sync, b: &[T]) -> Result<Solution<T>> {
    let mut outcomes = on(World::flat(4), |world| {
        let matrix = Dense::from_fn_as(world, cyclic(b.len(), 3, 1, 4), &entry)?;
        let system = System::from_dense(matrix)?.with_vectors(b.to_vec())?.mixed_precision(true);
        Ok(system.solve(&system.plan(&Options::new().block(4).grid(Shape::new(2, 2)))?, |_| {}))
    });
    outcomes.remove(3)
}

fn check_refined<T: Scalar>(precision: Precision, tolerance: f64, step: i32) {
    let unit = |at: usize, step: i32| T::from_parts(2_f64.powi(step * (at as i32 % 5 - 2)), 0.0);
    let plain = known::<T>(61);
    for (row_step, col_step) in [(0, 0), (step, 0), (0, step)] {
        let b = product(|row, col| integer::<T>(row, col) * unit(row, row_step), &plain);
        let solution =
            solve(|row, col| integer::<T>(row, col) * unit(row, row_step) * unit(col, col_step), &b).unwrap();
        let found: Vec<T> = solution.x.iter().enumerate().map(|(i, &x)| x * unit(i, col_step)).collect();
        assert!(error(&found, &plain) < tolerance, "{solution:?}");
        assert_eq!((solution.precision, solution.fallback), (precision, None), "{row_step}, {col_step}");
    }
}

#[test]
fn factors_in_single_precision_are_refined_whatever_the_units() {
    check_refined::<f32>(Precision::Single, 1e-6, 20);
    check_refined::<Complex32>(Precision::Single, 1e-6, 20);
    // These entries are far beyond the range of f32.
    check_refined::<f64>(Precision::Mixed, 1e-12, 200);
    check_refined::<Complex>(Precision::Mixed, 1e-12, 200);
}

#[test]
fn mixed_precision_falls_back_where_single_has_no_digit() {
    // Hilbert's matrix, in integers.
    let hilbert = |row: usize, col: usize| (232_792_560.0 / (row + col + 1) as f64).round();
    // In f32, its last two rows are equal.
    let twins = |row: usize, col: usize| {
        integer::<f64>(row.min(8), col) + f64::from(row + col == 18) / 2_f64.powi(24)
    };
    for entry in [hilbert, twins] {
        let solution = solve(entry, &product(entry, &[1.0; 10])).unwrap();
        assert_eq!(
            (solution.precision, solution.fallback),
            (Precision::Double, Some(Shortcoming::Conditioning))
        );
        assert!(error(&solution.x, &[1.0; 10]) < 1e-12, "{solution:?}");
    }
    let refusal = solve(|row, col| hilbert(row, col) as f32, &[1.0; 10]);
    assert!(matches!(refusal, Err(Error::SinglePrecision(Shortcoming::Conditioning))), "{refusal:?}");
}

#[test]
fn a_solution_beyond_the_range_of_single_needs_double() {
    // Each unknown is twice the next, which scaling the entries does not undo.
    const SIZE: usize = 140;
    let entry = |row: usize, col: usize| f64::from(row == col) - 2.0 * f64::from(row + 1 == col);
    let b = Vec::from_iter((0..SIZE).map(|i| f64::from(i == SIZE - 1)));
    let mut outcomes = on(World::flat(1), |world| {
        let matrix = Dense::from_fn(world, cyclic(SIZE, 8, 1, 1), entry)?;
        let system = System::from_dense(matrix)?.with_vectors(b.clone())?.mixed_precision(true);
        system.solve(&system.plan(&Options::new())?, |_| {})
    });
    let solution = outcomes.remove(0);
    assert!(solution.fallback.is_some());
    assert_eq!(solution.x, Vec::from_iter((0..SIZE as i32).rev().map(|i| 2_f64.powi(i))));

    let refusal = solve(|_, _| 1e-30_f32, &[1e30]);
    assert!(matches!(refusal, Err(Error::SinglePrecision(Shortcoming::Range))), "{refusal:?}");
}

#[test]
fn mixed_precision_finds_no_solution_of_a_singular_system_that_has_many() {
    for size in [5, 20, 47, 90] {
        // The last row is the sum of two others.
        let entry = |row, col| {
            if row == size - 1 { integer::<f64>(0, col) + integer::<f64>(1, col) } else { integer(row, col) }
        };
        let outcome = solve(entry, &product(entry, &known(size)));
        assert!(matches!(outcome, Err(Error::Singular { .. } | Error::NearlySingular { .. })), "{outcome:?}");
    }
}

#[test]
fn mixed_precision_finds_components_below_the_range_of_single() {
    let entry = |row: usize, col: usize| [[1.5, 1.0, 0.0], [1.0, 0.0, 1.0], [1.0, 0.0, -1.0]][row][col];
    let x = solve::<f64>(entry, &[1.0, 4e-60, 2e-60]).unwrap().x;
    assert!(
        x.iter().zip([3e-60, 1.0, 1e-60]).all(|(x, expected)| (x / expected - 1.0).abs() < 1e-12),
        "{x:?}"
    );
}

#[test]
fn mixed_precision_gives_way_to_a_memory_limit() {
    let topology = "[[site]]\nname = 's'\n[[site.cluster]]\nname = 'c'\nnodes = 'n1'\nmemory = '5MiB'\n";
    on(World::placed(Placement::new(Topology::parse(topology).unwrap(), vec![0]).unwrap()), |world| {
        let system = System::random(world, 680, 1)?.mixed_precision(true);
        assert_eq!(system.solve(&system.plan(&Options::new())?, |_| {})?.fallback, Some(Shortcoming::Memory));
        Ok(())
    });
}

#[test]
fn threads_change_no_bit_even_where_ranks_differ_in_them() {
    const SIZE: usize = 1100;
    for (rows, cols) in [(1, 1), (1, 2), (2, 1)] {
        on(World::flat(rows * cols), move |world| {
            let solve = |threads| -> Result<Vec<f32>> {
                let factorization = start(world, cyclic(SIZE, 128, rows, cols), Pivoting::Tournament)?;
                let mut x = known(SIZE);
                factorization.with_threads(threads)?.finish()?.solve(&mut x).map(|()| x)
            };
            // With two or more, each panel's columns are updated apart from the rest.
            let two = solve(2)?;
            assert!(two == solve(3 + world.rank())? && two == solve(1 + world.rank())?);
            Ok(())
        });
    }
}
