//! Equilibration, as in LAPACK's xGEEQUB: rows and then columns are scaled so that the largest entry of each is
//! near 1. Pivoting compares entries of different rows, which means nothing while rows have different units.
//!
//! All factors are powers of two, so scaling rounds nothing. They are kept as exponents, which cannot overflow.

use serde::{Deserialize, Serialize};
use tierlink::Max;
use tierlink_matrix::Dense;

use crate::number::{NO_EXPONENT, Number};
use crate::{Error, Result};

/// Factors within this power of two of 1 are not worth a pass over the matrix. xLAQGE draws the line at ten.
const SLIGHT_SHIFT: i32 = 3;
/// Scaled right-hand sides stay below this power of two, which leaves a solve room to grow.
const TOP_EXPONENT: i32 = f64::MAX_EXP - 64;

/// A square matrix that is ready to be factored.
pub struct Scaled<T> {
    pub(crate) matrix: Dense<T>,
    /// The 1-norm and infinity norm of the matrix as it was given.
    pub(crate) norms: (f64, f64),
    pub(crate) scaling: Scaling,
}

impl<T: Number> Scaled<T> {
    pub(crate) fn new(mut matrix: Dense<T>) -> Result<Self> {
        let shape = matrix.shape();
        if shape.rows != shape.cols || shape.rows == 0 {
            return Err(Error::invalid(format_args!("a {shape} matrix is not square, or empty")));
        }
        let norms = matrix.norms()?;
        if !(norms.0.is_finite() && norms.1.is_finite()) {
            return Err(Error::invalid("the matrix has entries that are not finite, or too large to add up"));
        }
        let scaling = Scaling::equilibrate(&mut matrix, norms.0)?;
        Ok(Self { matrix, norms, scaling })
    }
}

/// What is factored is the matrix with entries `a[i][j] * 2^(rows[i] + cols[j])`, called the scaled matrix.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scaling {
    pub rows: Vec<i32>,
    pub cols: Vec<i32>,
    /// The 1-norm of the scaled matrix.
    pub norm: f64,
}

impl Scaling {
    /// No shift is larger: that from the smallest `f64` to the largest.
    pub const MAX_SHIFT: i32 = f64::MAX_EXP - f64::MIN_EXP + f64::MANTISSA_DIGITS as i32;

    /// That of a matrix that is factored as it is, and has this 1-norm.
    pub fn none(size: usize, norm: f64) -> Self {
        Self { rows: vec![0; size], cols: vec![0; size], norm }
    }

    /// Scales a square `matrix` of finite entries, whose 1-norm is `norm`.
    fn equilibrate<T: Number>(matrix: &mut Dense<T>, norm: f64) -> Result<Self> {
        let (size, own_rows, own_cols) = (matrix.shape().rows, matrix.global_rows(), matrix.global_cols());
        let comm = matrix.comm().clone();
        // Turns the largest exponents in this rank's part of some rows or columns into the shifts of all.
        let shifts = |own: &[usize], largest: Vec<i32>| -> Result<Vec<i32>> {
            let mut all = vec![NO_EXPONENT; size];
            own.iter().zip(largest).for_each(|(&at, largest)| all[at] = largest);
            comm.allreduce(&mut all, Max)?;
            Ok(all.into_iter().map(|largest| if largest < -Self::MAX_SHIFT { 0 } else { -largest }).collect())
        };

        let mut largest = vec![0.0_f64; own_rows.len()];
        for j in 0..own_cols.len() {
            largest.iter_mut().zip(matrix.column(j)).for_each(|(most, value)| {
                let (re, im) = value.parts();
                *most = most.max(re.abs()).max(im.abs());
            });
        }
        let rows = shifts(&own_rows, largest.into_iter().map(Number::exponent).collect())?;
        let row_shifts: Vec<i32> = own_rows.iter().map(|&row| rows[row]).collect();
        let largest = (0..own_cols.len()).map(|j| largest_exponent(matrix.column(j), &row_shifts));
        let cols = shifts(&own_cols, largest.collect())?;

        if rows.iter().chain(&cols).all(|shift| shift.abs() <= SLIGHT_SHIFT) {
            return Ok(Self::none(size, norm));
        }
        for (j, &col) in own_cols.iter().enumerate() {
            for (value, shift) in matrix.column_mut(j).iter_mut().zip(&row_shifts) {
                *value = value.shifted(shift + cols[col]);
            }
        }
        Ok(Self { rows, cols, norm: matrix.norms()?.0 })
    }
}

/// Scales right-hand sides by the equations' `shifts`. A vector that would come near either end of the range of
/// `f64` is also shifted as a whole. Returns that offset for each.
pub(crate) fn scale<T: Number>(vectors: &mut [T], shifts: &[i32]) -> Vec<i32> {
    let scale_one = |vector: &mut [T]| {
        let largest = largest_exponent(vector, shifts);
        let offset = if largest < NO_EXPONENT / 2 { 0 } else { largest.clamp(0, TOP_EXPONENT) - largest };
        vector.iter_mut().zip(shifts).for_each(|(value, shift)| *value = value.shifted(shift + offset));
        offset
    };
    vectors.chunks_mut(shifts.len()).map(scale_one).collect()
}

/// Scales `vectors` by `shifts`, and undoes the `offsets` that [`scale`] returned.
pub(crate) fn unscale<T: Number>(vectors: &mut [T], shifts: &[i32], offsets: &[i32]) {
    for (vector, offset) in vectors.chunks_mut(shifts.len()).zip(offsets) {
        vector.iter_mut().zip(shifts).for_each(|(value, shift)| *value = value.shifted(shift - offset));
    }
}

/// Shifts `vector` so that its largest component is near 1, and returns that shift.
pub(crate) fn normalize<T: Number>(vector: &mut [T]) -> i32 {
    let largest = vector.iter().map(|value| value.exponent()).max().filter(|&largest| largest > NO_EXPONENT);
    let shift = -largest.unwrap_or(0);
    vector.iter_mut().for_each(|value| *value = value.shifted(shift));
    shift
}

/// The largest exponent that `values` would have after their `shifts`.
fn largest_exponent<T: Number>(values: &[T], shifts: &[i32]) -> i32 {
    values.iter().zip(shifts).map(|(value, shift)| value.exponent() + shift).fold(NO_EXPONENT, i32::max)
}
