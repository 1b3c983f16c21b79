//! Arithmetic on one rank, with any number of threads.
//!
//! Threads share the swaps, the triangular solves and the products of an update. Those use tile kernels for
//! AVX-512 or AVX2, and faer on other processors.

mod columns;
mod product;
mod team;
mod tile;
mod triangle;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(not(target_arch = "x86_64"))]
mod portable {
    pub(super) fn kernels<T>() -> impl Iterator<Item = super::TileKernel<T>> {
        std::iter::empty()
    }

    pub(super) fn second_level_bytes() -> Option<usize> {
        None
    }

    pub(crate) fn prefetch<T>(_: *const T) {}

    pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
}

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use self::columns::by_cols;
pub(crate) use self::columns::{column, column_mut, copy, next_column};
#[cfg(not(target_arch = "x86_64"))]
use self::portable as processor;
use self::processor::{kernels, second_level_bytes};
pub(crate) use self::processor::{prefetch, vectorized};
pub(crate) use self::product::packed_bytes;
pub(crate) use self::team::Aside;
use self::team::Team;
use self::tile::TileKernel;
pub(crate) use self::tile::{LINE_BYTES, TILE_COLS};
use self::triangle::PackedLower;
pub(crate) use self::triangle::{solve_lower_transposed, solve_upper, solve_upper_transposed};
#[cfg(target_arch = "x86_64")]
use self::x86 as processor;
use crate::number::Number;

/// Packing does not pay for this many vectors or fewer.
const FEW_COLS: usize = 2;
/// Without a tile kernel, the columns that are swapped and then solved while their rows are still in the cache.
const CACHED_COLS: usize = 192;
/// The most columns in one of faer's products, so that a long one is counted as it goes. Packing A again adds about 1%.
const FAER_COLS: usize = 1536;

/// Is told the operations of each finished piece of a product, by the thread that did it.
pub(crate) type CountFlops<'a> = &'a (dyn Fn(usize) + Sync);

/// Products and triangular solves, with the workspace that they reuse.
pub struct Kernels<T = f64> {
    /// `None` where faer does the work.
    tile: Option<TileKernel<T>>,
    shared: Vec<T>,
    /// One for each thread.
    workspaces: Vec<Vec<T>>,
}

impl<T: Number> Kernels<T> {
    /// Kernels that use up to `threads` threads, of which the caller is one. The results do not depend on their number.
    pub fn new(threads: usize) -> Self {
        Self { tile: kernels().next(), shared: Vec::new(), workspaces: vec![Vec::new(); threads.max(1)] }
    }

    /// `c -= a * b`.
    pub fn subtract_product(&mut self, c: MatMut<T>, a: MatRef<T>, b: MatRef<T>) {
        self.subtract_product_after(None, c, (a, b), &|_| {});
    }

    /// As [`subtract_product`](Self::subtract_product). The calling thread first does `aside`, while the others begin.
    pub(crate) fn subtract_product_after(
        &mut self,
        aside: Aside,
        c: MatMut<T>,
        (a, b): (MatRef<T>, MatRef<T>),
        count: CountFlops,
    ) {
        let flops = product_flops::<T>(c.nrows(), c.ncols(), a.ncols());
        let mut team = Team::new(&mut self.workspaces, flops);
        let by_column = c.row_stride() == 1 && a.row_stride() == 1 && b.row_stride() == 1;
        match self.tile {
            _ if flops == 0 => aside.into_iter().for_each(|aside| aside()),
            _ if by_column && c.ncols() == 1 => {
                aside.into_iter().for_each(|aside| aside());
                vector::subtract(column_mut(c, 0), a, column(b, 0));
                count(flops);
            }
            Some(kernel) if by_column && c.ncols() > FEW_COLS => {
                product::subtract(kernel, (team, &mut self.shared), c, (a, b), aside, count)
            }
            _ => {
                let width = team.piece_of(c.ncols()).clamp(CACHED_COLS, FAER_COLS);
                team.share(by_cols(c, width), aside, |_, (j, c)| {
                    let b = b.subcols(j, c.ncols());
                    matmul(c, Accum::Add, a, b, T::real(-1.0), Par::Seq);
                    count(product_flops::<T>(a.nrows(), b.ncols(), a.ncols()));
                });
            }
        }
    }

    /// `b = L⁻¹ b`, where `L` is the part of `lu` below the diagonal, with ones on it.
    pub fn solve_lower(&mut self, lu: MatRef<T>, b: MatMut<T>) {
        self.swap_and_solve_lower(lu, b, 0, &[]);
    }

    /// Swaps row `top + i` of `columns` with row `swaps[i]`, for each `i` in turn. Then it does
    /// [`solve_lower`](Self::solve_lower) on the rows from `top` on, while they are in the cache.
    pub fn swap_and_solve_lower(&mut self, lu: MatRef<T>, columns: MatMut<T>, top: usize, swaps: &[usize]) {
        let (size, count) = (lu.nrows(), columns.ncols());
        let packed =
            self.tile.filter(|_| count > FEW_COLS).map(|tile| PackedLower::new(tile, lu, &mut self.shared));
        let strips = by_cols(columns, packed.as_ref().map_or(CACHED_COLS, PackedLower::strip_width));
        // With the swaps, this takes about as long as a product of the same shape.
        let mut team = Team::new(&mut self.workspaces, product_flops::<T>(size, count, size));
        team.share(strips, None, |buffer, (_, mut strip)| {
            for j in 0..strip.ncols() {
                let next = next_column(strip.rb(), j);
                let column = column_mut(strip.rb_mut(), j);
                for (row, &pivot) in (top..).zip(swaps) {
                    prefetch(next.wrapping_add(pivot));
                    column.swap(row, pivot);
                }
            }
            let b = strip.subrows_mut(top, size);
            match &packed {
                Some(packed) => vectorized(
                    #[inline(always)]
                    || packed.solve(b, buffer),
                ),
                None => triangle::solve_lower(lu, b),
            }
        });
    }
}

/// The real operations in a product of these sides.
fn product_flops<T: Number>(rows: usize, cols: usize, depth: usize) -> usize {
    rows.saturating_mul(cols).saturating_mul(2 * depth * T::PARTS * T::PARTS)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use faer::Mat;
    use tierlink_matrix::{Complex, Complex32};

    use super::*;

    /// Every tile kernel that this processor has, and faer's code.
    fn all<T: Number>() -> impl Iterator<Item = Kernels<T>> {
        kernels().map(Some).chain([None]).map(|tile| Kernels { tile, ..Kernels::new(3) })
    }

    fn integers<T: Number>(rows: usize, cols: usize) -> Mat<T> {
        let integer = |i, j| ((i * 31 + j * 17 + i * j) % 13) as f64 - 6.0;
        Mat::from_fn(rows, cols, |i, j| T::from_parts(integer(i, j), integer(j + 1, i)))
    }

    fn product<T: Number>(a: &Mat<T>, b: &Mat<T>) -> Mat<T> {
        Mat::from_fn(a.nrows(), b.ncols(), |i, j| {
            (0..a.ncols()).fold(T::zeroed(), |sum, k| sum + a[(i, k)] * b[(k, j)])
        })
    }

    fn check_products<T: Number>() {
        for (m, n, k) in [
            (1, 1, 1),
            (67, 1, 21),
            (5, 2, 9),
            (64, 6, 7),
            (65, 7, 514),
            (1100, 5, 3),
            (9, 4200, 2),
            (400, 260, 200),
        ] {
            let (a, b, before) = (integers::<T>(m, k), integers(k, n), integers::<T>(m + 2, n + 2));
            let (terms, mut expected) = (product(&a, &b), before.clone());
            (0..m).for_each(|i| (0..n).for_each(|j| expected[(i + 1, j + 1)] -= terms[(i, j)]));
            for mut kernels in all() {
                let (mut c, mut calls) = (before.clone(), 0);
                let inner = c.submatrix_mut(1, 1, m, n);
                let counted = AtomicUsize::new(0);
                let count = |flops| _ = counted.fetch_add(flops, Ordering::Relaxed);
                kernels.subtract_product_after(
                    Some(&mut || calls += 1),
                    inner,
                    (a.as_ref(), b.as_ref()),
                    &count,
                );
                assert_eq!(counted.into_inner(), product_flops::<T>(m, n, k));
                assert!(
                    c == expected && calls == 1,
                    "{m} x {n} x {k}, {:?}",
                    kernels.tile.map(|tile| tile.rows)
                );
            }
        }
    }

    #[test]
    fn every_product_is_exact_on_small_integers_and_leaves_the_border_alone() {
        check_products::<f32>();
        check_products::<f64>();
        check_products::<Complex32>();
        check_products::<Complex>();
    }

    fn check_solves<T: Number>() {
        for (size, count) in [(1, 3), (6, 64), (7, 2), (41, 65), (130, 1300)] {
            let (lu, x) = (integers::<T>(size, size), integers::<T>(size, count));
            let lower =
                Mat::from_fn(size, size, |i, j| if i > j { lu[(i, j)] } else { T::real(f64::from(i == j)) });
            let b = product(&lower, &x);
            for mut kernels in all() {
                let mut found = b.clone();
                kernels.solve_lower(lu.as_ref(), found.as_mut());
                assert!(found == x, "{size} x {count}, {:?}", kernels.tile.map(|tile| tile.rows));
            }
        }
    }

    #[test]
    fn every_triangular_solve_is_exact_on_small_integers() {
        check_solves::<f32>();
        check_solves::<f64>();
        check_solves::<Complex32>();
        check_solves::<Complex>();
    }
}
