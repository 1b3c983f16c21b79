//! Residuals in twice the precision of `f64`.
//!
//! The sums are Dot2 of Ogita, Rump and Oishi (2005): each carries its own rounding errors along. A complex sum is two
//! real ones, of the terms `a re(y)` and `(i a) im(y)`.

use bytemuck::{cast_slice, cast_slice_mut};
use tierlink::{Comm, Custom};
use tierlink_matrix::Dense;

use crate::Result;
use crate::kernel::{LINE_BYTES, prefetch, vectorized};
use crate::number::Number;

/// Columns that are added in one pass over the sums, which would otherwise be most of the traffic.
pub(crate) const COLUMNS_AT_ONCE: usize = 4;

/// Rows between two rounds of prefetches, and how far those reach ahead. A term takes so many instructions that the
/// processor by itself has too few loads under way.
const ROWS_AT_ONCE: usize = 64;
const ROWS_AHEAD: usize = 4 * ROWS_AT_ONCE;

/// For each row of each vector of a scaled system `A y = b`.
pub(crate) struct Residuals<T> {
    /// `b - A y`, rounded only once.
    pub values: Vec<T>,
    /// `|b| + |A| |y|`.
    pub magnitudes: Vec<f64>,
}

/// The residuals of a scaled system, given `b` and `y`. They have the same bits on all ranks.
pub(crate) type ResidualsOf<'a, T> = &'a dyn Fn(&[T], &[T]) -> Result<Residuals<T>>;

/// A rounded sum, what it lacks of the true one, and the sum of the terms' magnitudes.
type Sum = [f64; 3];

/// This rank's terms of `-A y`, for some rows. `T` is in double precision.
pub(crate) struct Products<'a, T> {
    y: &'a [T],
    size: usize,
    rows: Vec<usize>,
    /// The three numbers of a [`Sum`] apart, each for the parts of every row of every vector.
    sums: [Vec<f64>; 3],
    turned: [Vec<T>; COLUMNS_AT_ONCE],
}

impl<'a, T: Number> Products<'a, T> {
    pub fn new(y: &'a [T], size: usize, rows: Vec<usize>) -> Self {
        let len = T::PARTS * rows.len() * (y.len() / size);
        Self { y, size, rows, sums: std::array::from_fn(|_| vec![0.0; len]), turned: Default::default() }
    }

    /// Adds the entry in the `i`th of our rows.
    #[inline]
    pub fn add_entry(&mut self, i: usize, col: usize, value: T) {
        let (plain, turned) = (<[f64; 2]>::from(value.parts()), <[f64; 2]>::from(value.times_i().parts()));
        let [sums, errors, magnitudes] = &mut self.sums;
        for (vector, y) in self.y.iter().skip(col).step_by(self.size).enumerate() {
            let (re, im) = y.parts();
            for part in 0..T::PARTS {
                let at = (vector * self.rows.len() + i) * T::PARTS + part;
                let mut sum = add_product([sums[at], errors[at], magnitudes[at]], plain[part], -re);
                if T::IS_COMPLEX {
                    sum = add_product(sum, turned[part], -im);
                }
                [sums[at], errors[at], magnitudes[at]] = sum;
            }
        }
    }

    /// Adds our rows of up to [`COLUMNS_AT_ONCE`] columns. `column(k)` has the values of `cols[k]`.
    pub fn add_columns<'b>(&mut self, cols: &[usize], column: impl Fn(usize) -> &'b [T]) {
        // The last column fills a short group, with a factor of zero.
        let columns: [&[T]; COLUMNS_AT_ONCE] = std::array::from_fn(|k| column(k.min(cols.len() - 1)));
        if T::IS_COMPLEX {
            for (turned, column) in self.turned.iter_mut().zip(columns) {
                turned.clear();
                turned.extend(column.iter().map(|value| value.times_i()));
            }
        }
        let len = T::PARTS * self.rows.len();
        for (vector, y) in self.y.chunks(self.size).enumerate() {
            let factors = std::array::from_fn(|k| cols.get(k).map_or((0.0, 0.0), |&col| (-y[col]).parts()));
            let mut sums = self.sums.each_mut().map(|sums| &mut sums[vector * len..][..len]);
            add_terms(&mut sums, columns.map(cast_slice), factors.map(|(re, _)| re));
            if T::IS_COMPLEX {
                let turned = self.turned.each_ref().map(|column| cast_slice(column));
                add_terms(&mut sums, turned, factors.map(|(_, im)| im));
            }
        }
    }

    /// Adds up all ranks' terms and `b`.
    pub fn finish(self, comm: &Comm, b: &[T]) -> Result<Residuals<T>> {
        let mut all: Vec<Sum> = vec![[0.0; 3]; T::PARTS * b.len()];
        let rows =
            (0..b.len()).step_by(self.size).flat_map(|start| self.rows.iter().map(move |row| start + row));
        for (own, at) in rows.flat_map(|row| row * T::PARTS..(row + 1) * T::PARTS).enumerate() {
            all[at] = self.sums.each_ref().map(|sums| sums[own]);
        }
        drop(self);
        comm.reduce(0, &mut all, Custom::commutative("compensated sum", add))?;
        comm.broadcast(0, &mut all)?;
        let (mut values, mut magnitudes) = (b.to_vec(), vec![0.0; b.len()]);
        for (at, (part, sum)) in cast_slice_mut::<T, f64>(&mut values).iter_mut().zip(all).enumerate() {
            let [sum, error, magnitude] = add(sum, [*part, 0.0, part.abs()]);
            *part = sum + error;
            magnitudes[at / T::PARTS] += magnitude;
        }
        Ok(Residuals { values, magnitudes })
    }
}

/// The residuals for a `matrix` in double precision that is scaled already.
pub(crate) fn of_scaled<T: Number>(
    matrix: &Dense<T>,
    b: &[T::Double],
    y: &[T::Double],
) -> Result<Residuals<T::Double>> {
    let mut products = Products::new(y, matrix.shape().rows, matrix.global_rows());
    for (group, cols) in matrix.global_cols().chunks(COLUMNS_AT_ONCE).enumerate() {
        products.add_columns(cols, |k| cast_slice(matrix.column(group * COLUMNS_AT_ONCE + k)));
    }
    products.finish(matrix.comm(), b)
}

fn add_terms(
    sums: &mut [&mut [f64]; 3],
    columns: [&[f64]; COLUMNS_AT_ONCE],
    factors: [f64; COLUMNS_AT_ONCE],
) {
    // A function, so that the compiler knows that the slices do not overlap.
    #[inline(always)]
    fn add_all(
        sums: &mut [f64],
        errors: &mut [f64],
        magnitudes: &mut [f64],
        columns: [&[f64]; COLUMNS_AT_ONCE],
        factors: [f64; COLUMNS_AT_ONCE],
    ) {
        let [a, b, c, d] = columns;
        let values = a.iter().zip(b).zip(c.iter().zip(d));
        for (((sum, error), magnitude), ((&a, &b), (&c, &d))) in
            sums.iter_mut().zip(errors).zip(magnitudes).zip(values)
        {
            let mut total = [*sum, *error, *magnitude];
            for (value, factor) in [a, b, c, d].into_iter().zip(factors) {
                total = add_product(total, value, factor);
            }
            [*sum, *error, *magnitude] = total;
        }
    }
    let [sums, errors, magnitudes] = sums;
    vectorized(
        #[inline(always)]
        || {
            for start in (0..sums.len()).step_by(ROWS_AT_ONCE) {
                for row in (0..ROWS_AT_ONCE).step_by(LINE_BYTES / size_of::<f64>()) {
                    for column in columns {
                        prefetch(column.as_ptr().wrapping_add(start + row + ROWS_AHEAD));
                    }
                }
                let end = sums.len().min(start + ROWS_AT_ONCE);
                let [a, b, c, d] = columns;
                let columns = [&a[start..end], &b[start..end], &c[start..end], &d[start..end]];
                add_all(
                    &mut sums[start..end],
                    &mut errors[start..end],
                    &mut magnitudes[start..end],
                    columns,
                    factors,
                );
            }
        },
    );
}

/// [`add`] for the term `value * factor`. One fused multiply-add finds the product's rounding error together with what the
/// sum lacks of the product, which spares a third of the additions that bound this loop.
#[inline(always)]
fn add_product([a, error, magnitude]: Sum, value: f64, factor: f64) -> Sum {
    let sum = a + value * factor;
    let share = sum - a;
    let lost = (a - (sum - share)) + value.mul_add(factor, -share);
    [sum, error + lost, value.abs().mul_add(factor.abs(), magnitude)]
}

/// Knuth's TwoSum finds the rounding error of the addition exactly.
#[inline(always)]
fn add([a, a_error, a_magnitude]: Sum, [b, b_error, b_magnitude]: Sum) -> Sum {
    let sum = a + b;
    let b_share = sum - a;
    let error = (a - (sum - b_share)) + (b - b_share);
    [sum, a_error + (b_error + error), a_magnitude + b_magnitude]
}
