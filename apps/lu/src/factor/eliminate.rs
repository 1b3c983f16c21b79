//! Gaussian elimination of a tall matrix on one rank, by halves (Toledo), so that most work is in products.

use faer::MatMut;
use faer::reborrow::{Reborrow, ReborrowMut};

use crate::Result;
use crate::kernel::{Kernels, TILE_COLS, column, column_mut, vectorized};
use crate::number::Number;

/// Replaces `work` by its factors L and U. `pivot(work, j)` must bring the whole pivot row into row `j`.
///
/// A zero pivot leaves its column as it is, as in LAPACK.
pub(super) fn eliminate<T: Number>(
    kernels: &mut Kernels<T>,
    work: MatMut<T>,
    pivot: &mut dyn FnMut(MatMut<T>, usize) -> Result<()>,
) -> Result<()> {
    let width = work.ncols();
    eliminate_columns(kernels, work, 0, width, pivot)
}

fn eliminate_columns<T: Number>(
    kernels: &mut Kernels<T>,
    mut work: MatMut<T>,
    start: usize,
    end: usize,
    pivot: &mut dyn FnMut(MatMut<T>, usize) -> Result<()>,
) -> Result<()> {
    if end - start <= TILE_COLS {
        for j in start..end {
            pivot(work.rb_mut(), j)?;
            let rest = work.rb_mut().get_mut(j.., j..end);
            vectorized(
                #[inline(always)]
                || eliminate_first_column(rest),
            );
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

#[inline(always)]
fn eliminate_first_column<T: Number>(work: MatMut<T>) {
    let (pivot, top, multipliers, mut rest) = work.split_at_mut(1, 1);
    let (pivot, multipliers) = (pivot[(0, 0)], column_mut(multipliers, 0));
    if let Some(reciprocal) = pivot.safe_reciprocal() {
        multipliers.iter_mut().for_each(|value| *value *= reciprocal);
    } else if pivot != T::zeroed() {
        multipliers.iter_mut().for_each(|value| *value = value.over(pivot));
    }
    for j in 0..rest.ncols() {
        let factor = top[(0, j)];
        column_mut(rest.rb_mut(), j)
            .iter_mut()
            .zip(&*multipliers)
            .for_each(|(value, &l)| *value -= l * factor);
    }
}

/// The first row from `j` down that has the largest magnitude in column `j`.
pub(super) fn best_row<T: Number>(work: MatMut<T>, j: usize) -> usize {
    let values = &column(work.rb(), j)[j..];
    // Magnitudes are ordered as their bits are, and the maximum of integers is vectorized.
    j + vectorized(
        #[inline(always)]
        || match T::IS_SINGLE {
            true => first_largest(values, |value| (value.magnitude() as f32).to_bits()),
            false => first_largest(values, |value| value.magnitude().to_bits() as i64),
        },
    )
}

#[inline(always)]
fn first_largest<T: Copy, K: Copy + Ord + Default>(values: &[T], key: impl Fn(T) -> K) -> usize {
    // Maxima of whole chunks need no branch, so only one chunk is searched for the position.
    const CHUNK: usize = 256;
    let (mut best, mut start) = (K::default(), 0);
    for (number, chunk) in values.chunks(CHUNK).enumerate() {
        let mut largest = K::default();
        for &value in chunk {
            largest = largest.max(key(value));
        }
        if largest > best {
            (best, start) = (largest, number * CHUNK);
        }
    }
    start + values[start..].iter().position(|&value| key(value) == best).unwrap_or(0)
}

pub(super) fn swap_rows<T: Number>(mut work: MatMut<T>, a: usize, b: usize) {
    (0..work.ncols()).for_each(|j| column_mut(work.rb_mut(), j).swap(a, b));
}

/// Eliminates with partial pivoting among this rank's rows, and returns the row swapped with each.
pub(crate) fn eliminate_locally<T: Number>(kernels: &mut Kernels<T>, work: MatMut<T>) -> Result<Vec<usize>> {
    let mut swaps = Vec::with_capacity(work.ncols());
    eliminate(kernels, work, &mut |mut work, j| {
        swaps.push(best_row(work.rb_mut(), j));
        swap_rows(work, j, swaps[j]);
        Ok(())
    })?;
    Ok(swaps)
}
