//! Solving with the triangles of a factored diagonal block, `lu`. L has ones on its diagonal.

use std::ops::Range;

use faer::linalg::triangular_solve;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef, Par};

use super::columns::{column, column_mut, spans};
use super::tile::{Ahead, TILE_COLS, TileKernel, aligned, turn};
use crate::number::Number;

/// L, packed for solving with many columns at the speed of a product.
///
/// A strip of the columns is transposed, so that each of its rows fills a tile's vectors. Removing all earlier
/// unknowns from the next six rows is then one call of the tile kernel.
pub(super) struct PackedLower<'a, T> {
    kernel: TileKernel<T>,
    lu: MatRef<'a, T>,
    /// For each six rows, their part to the left of the diagonal, column by column.
    strips: &'a [T],
}

impl<'a, T: Number> PackedLower<'a, T> {
    pub fn new(kernel: TileKernel<T>, lu: MatRef<'a, T>, buffer: &'a mut Vec<T>) -> Self {
        let groups = || spans(lu.nrows(), TILE_COLS);
        let strips = aligned(buffer, groups().map(|(i, _)| i * TILE_COLS).sum());
        let pieces = groups().flat_map(|(i, rows)| (0..i).map(move |k| &column(lu, k)[i..i + rows]));
        for (into, values) in strips.as_chunks_mut::<TILE_COLS>().0.iter_mut().zip(pieces) {
            *into = std::array::from_fn(|at| values.get(at).copied().unwrap_or(T::zeroed()));
        }
        Self { kernel, lu, strips }
    }

    /// The most columns that [`solve`](Self::solve) takes.
    pub fn strip_width(&self) -> usize {
        self.kernel.rows
    }

    /// `b = L⁻¹ b`.
    #[inline(always)]
    pub fn solve(&self, mut b: MatMut<T>, buffer: &mut Vec<T>) {
        let lanes = self.kernel.rows;
        let stride = T::PARTS * lanes;
        let transposed = aligned(buffer, b.nrows().next_multiple_of(TILE_COLS) * stride);
        if b.ncols() < lanes {
            transposed.fill(T::zeroed());
        }
        let mut strips = self.strips;
        for (i, rows) in spans(b.nrows(), TILE_COLS) {
            let (solved, group) = transposed[..(i + TILE_COLS) * stride].split_at_mut(i * stride);
            for j in 0..b.ncols() {
                for (row, &value) in column(b.rb(), j)[i..i + rows].iter().enumerate() {
                    group[row * stride + j] = value;
                }
            }
            let strip;
            (strip, strips) = strips.split_at(i * TILE_COLS);
            let tile = MatMut::from_column_major_slice_mut(group, stride, TILE_COLS).subrows_mut(0, lanes);
            (self.kernel.subtract)(
                tile,
                solved,
                strip,
                Ahead { start: strips.as_ptr().cast(), bytes_per_term: 0 },
            );
            for row in 0..rows {
                let (earlier, current) = group[..(row + 1) * stride].split_at_mut(row * stride);
                let (current, turned) = current.split_at_mut(lanes);
                for (k, known) in earlier.chunks_exact(stride).enumerate() {
                    let factor = self.lu[(i + row, i + k)];
                    current.iter_mut().zip(known).for_each(|(value, &known)| *value -= factor * known);
                }
                turn(turned, current);
            }
            for j in 0..b.ncols() {
                for (row, value) in column_mut(b.rb_mut(), j)[i..i + rows].iter_mut().enumerate() {
                    *value = group[row * stride + j];
                }
            }
        }
    }
}

/// `b = L⁻¹ b`.
pub(super) fn solve_lower<T: Number>(lu: MatRef<T>, b: MatMut<T>) {
    triangular_solve::solve_unit_lower_triangular_in_place(lu, b, Par::Seq);
}

/// `b = L⁻ᵀ b`.
pub(crate) fn solve_lower_transposed<T: Number>(lu: MatRef<T>, b: MatMut<T>) {
    triangular_solve::solve_unit_upper_triangular_in_place(lu.transpose(), b, Par::Seq);
}

/// `b = U⁻¹ b`.
pub(crate) fn solve_upper<T: Number>(lu: MatRef<T>, b: MatMut<T>) {
    if has_extreme_pivot(lu) {
        return substitute_by_division(lu, b, (0..lu.nrows()).rev(), |j| 0..j);
    }
    triangular_solve::solve_upper_triangular_in_place(lu, b, Par::Seq);
}

/// `b = U⁻ᵀ b`.
pub(crate) fn solve_upper_transposed<T: Number>(lu: MatRef<T>, b: MatMut<T>) {
    if has_extreme_pivot(lu) {
        return substitute_by_division(lu.transpose(), b, 0..lu.nrows(), |j| j + 1..lu.nrows());
    }
    triangular_solve::solve_lower_triangular_in_place(lu.transpose(), b, Par::Seq);
}

/// faer multiplies by each pivot's reciprocal, which for these overflows or loses digits.
fn has_extreme_pivot<T: Number>(lu: MatRef<T>) -> bool {
    (0..lu.nrows()).any(|j| lu[(j, j)].safe_reciprocal().is_none())
}

/// Solves with a triangle. It takes the unknowns in `order`, and removes each from the rows that are `left` after it.
fn substitute_by_division<T: Number>(
    triangle: MatRef<T>,
    mut b: MatMut<T>,
    order: impl Iterator<Item = usize>,
    left: impl Fn(usize) -> Range<usize>,
) {
    for j in order {
        for k in 0..b.ncols() {
            let x = b[(j, k)].over(triangle[(j, j)]);
            b[(j, k)] = x;
            left(j).for_each(|i| b[(i, k)] -= triangle[(i, j)] * x);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pivot_whose_reciprocal_overflows_is_divided_by() {
        let tiny = f64::MIN_POSITIVE / 1024.0;
        let lu = [tiny, 0.0, tiny, 2.0 * tiny];
        let lu = MatRef::from_column_major_slice(&lu, 2, 2);
        let (mut plain, mut transposed) = ([4.0 * tiny, 6.0 * tiny], [tiny, 7.0 * tiny]);
        solve_upper(lu, MatMut::from_column_major_slice_mut(&mut plain, 2, 1));
        solve_upper_transposed(lu, MatMut::from_column_major_slice_mut(&mut transposed, 2, 1));
        assert_eq!([plain, transposed], [[1.0, 3.0]; 2]);
    }
}
