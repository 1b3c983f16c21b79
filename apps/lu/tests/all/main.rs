//! The solver, on ranks that are threads.

mod accuracy;
mod checkpoints;
mod layouts;
mod plans;
mod scalars;

use tierlink::Comm;
use tierlink::testing::World;
use tierlink_lu::{Factorization, Factors, Pivoting, Result};
use tierlink_matrix::{Dense, Layout, Random, Shape};

/// Each rank's result.
fn on<R: Send>(world: World, work: impl Fn(&Comm) -> Result<R> + Sync) -> Vec<R> {
    world.run(move |world| work(world).map_err(tierlink::Error::other))
}

fn cyclic(size: usize, block: usize, rows: usize, cols: usize) -> Layout {
    Layout::cyclic(Shape::new(size, size), block, Shape::new(rows, cols)).unwrap()
}

/// A random matrix with a zero diagonal, which cannot be factored without pivoting.
fn hollow(row: usize, col: usize) -> f64 {
    if row == col && row > 0 { 0.0 } else { Random::new(5).entry(row, col) }
}

fn start(
    world: &Comm,
    layout: Layout,
    pivoting: Pivoting,
    entry: impl Fn(usize, usize) -> f64,
) -> Result<Factorization> {
    Factorization::new(Dense::from_fn(world, layout, entry)?, pivoting)
}

/// `A x` for each vector in `x`, by the definition.
fn product(size: usize, entry: impl Fn(usize, usize) -> f64, x: &[f64]) -> Vec<f64> {
    let entry = &entry;
    x.chunks(size)
        .flat_map(|x| (0..size).map(move |row| (0..size).map(|col| entry(row, col) * x[col]).sum()))
        .collect()
}

/// Asserts that `factors` recover known solutions, of the system and of its transpose.
fn assert_solves(factors: &Factors, entry: impl Fn(usize, usize) -> f64, vectors: usize) -> Result<()> {
    let size = factors.size();
    let x: Vec<f64> = (0..vectors * size).map(|i| (i % 11) as f64 - 4.5).collect();
    let (mut plain, mut transposed) =
        (product(size, &entry, &x), product(size, |row, col| entry(col, row), &x));
    factors.solve(&mut plain)?;
    factors.solve_transposed(&mut transposed)?;
    for ((x, plain), transposed) in x.iter().zip(plain).zip(transposed) {
        assert!(
            (x - plain).abs() < 1e-8 && (x - transposed).abs() < 1e-8,
            "size {size}: {x}, {plain}, {transposed}"
        );
    }
    Ok(())
}
