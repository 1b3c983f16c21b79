//! Gaussian elimination of a tall matrix on one rank, by halves (Toledo), so that most work is in products.

use faer::MatMut;
use faer::reborrow::{Reborrow, ReborrowMut};

use crate::Result;
use crate::kernel::{Kernels, TILE_COLS, column, column_mut};

/// Replaces `work` by its factors L and U. `pivot(work, j)` must bring the whole pivot row into row `j`.
///
/// A zero pivot leaves its column as it is, as in LAPACK.
pub(super) fn eliminate(
    kernels: &mut Kernels,
    work: MatMut<f64>,
    pivot: &mut dyn FnMut(MatMut<f64>, usize) -> Result<()>,
) -> Result<()> {
    let width = work.ncols();
    eliminate_columns(kernels, work, 0, width, pivot)
}

fn eliminate_columns(
    kernels: &mut Kernels,
    mut work: MatMut<f64>,
    start: usize,
    end: usize,
    pivot: &mut dyn FnMut(MatMut<f64>, usize) -> Result<()>,
) -> Result<()> {
    if end - start <= TILE_COLS {
        for j in start..end {
            pivot(work.rb_mut(), j)?;
            eliminate_first_column(work.rb_mut().get_mut(j.., j..end));
        }
        return Ok(());
    }
    let half = ((end - start) / 2).next_multiple_of(TILE_COLS);
    eliminate_columns(kernels, work.rb_mut(), start, start + half, pivot)?;
    let (l11, mut a12, l21, a22) = work.rb_mut().get_mut(start.., start..end).split_at_mut(half, half);
    kernels.solve_lower(l11.rb(), a12.rb_mut());
    kernels.subtract_product(a22, l21.rb(), a12.rb());
    eliminate_columns(kernels, work, start + half, end, pivot)
}

fn eliminate_first_column(work: MatMut<f64>) {
    let (pivot, top, multipliers, mut rest) = work.split_at_mut(1, 1);
    let (pivot, multipliers) = (pivot[(0, 0)], column_mut(multipliers, 0));
    let reciprocal = pivot.recip();
    if reciprocal.is_normal() {
        multipliers.iter_mut().for_each(|value| *value *= reciprocal);
    } else if pivot != 0.0 {
        multipliers.iter_mut().for_each(|value| *value /= pivot);
    }
    for j in 0..rest.ncols() {
        let factor = top[(0, j)];
        column_mut(rest.rb_mut(), j)
            .iter_mut()
            .zip(&*multipliers)
            .for_each(|(value, l)| *value -= l * factor);
    }
}

/// The first row from `j` down that has the largest magnitude in column `j`.
pub(super) fn best_row(work: MatMut<f64>, j: usize) -> usize {
    // Maxima of whole chunks need no branch, so only one chunk is searched for the position.
    const CHUNK: usize = 128;
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    let values = &column(work.rb(), j)[j..];
    let (mut best, mut start) = (0.0, 0);
    for (number, chunk) in values.chunks(CHUNK).enumerate() {
        let (groups, rest) = chunk.as_chunks::<8>();
        let lanes = groups
            .iter()
            .fold([0.0; 8], |lanes, group| std::array::from_fn(|i| larger(lanes[i], group[i].abs())));
        let largest = lanes.iter().chain(rest).map(|value| value.abs()).fold(0.0, larger);
        if largest > best {
            (best, start) = (largest, number * CHUNK);
        }
    }
    j + start + values[start..].iter().position(|value| value.abs() == best).unwrap_or(0)
}

pub(super) fn swap_rows(mut work: MatMut<f64>, a: usize, b: usize) {
    (0..work.ncols()).for_each(|j| column_mut(work.rb_mut(), j).swap(a, b));
}

/// Eliminates with partial pivoting among this rank's rows, and returns the row swapped with each.
pub(crate) fn eliminate_locally(kernels: &mut Kernels, work: MatMut<f64>) -> Result<Vec<usize>> {
    let mut swaps = Vec::with_capacity(work.ncols());
    eliminate(kernels, work, &mut |mut work, j| {
        swaps.push(best_row(work.rb_mut(), j));
        swap_rows(work, j, swaps[j]);
        Ok(())
    })?;
    Ok(swaps)
}
