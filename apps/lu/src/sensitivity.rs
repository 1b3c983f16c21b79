//! How many times a relative change of the entries, such as their rounding to `f64`, may be magnified in a solution.
//!
//! The usual condition number says that too, but is also large for a harmless matrix whose rows or columns merely
//! have different units. These measures are Skeel's, `|A⁻¹| |A| |x|` relative to `x`, which ignores units.

use bytemuck::Zeroable;

use crate::accuracy::estimate_norm;
use crate::number::{Number, converted, largest, ratio, relative_size};
use crate::original::Generator;
use crate::residuals::ResidualsOf;
use crate::{Error, Factors, Result, Scalar};

/// A singular matrix that was rounded has a sensitivity of `2 / EPSILON` or more. The margin is for the rounding in
/// elimination, and for the estimate.
const SINGULAR: f64 = 0.25 / f64::EPSILON;
/// Random right-hand sides. With several, a component is hardly ever small in all solutions by chance.
const PROBES: usize = 4;

/// Refuses a system in whose solution the rounding of the entries leaves no digit.
pub(crate) fn check(sensitivity: f64, condition: f64) -> Result<()> {
    if sensitivity < SINGULAR { Ok(()) } else { Err(Error::NearlySingular { condition }) }
}

/// Random systems that the factors have solved with at least one correct digit.
///
/// That shows that they stand for the matrix in every direction. The user's own right-hand side does not: refinement
/// also converges for a singular matrix, if the system has solutions.
pub(crate) struct Probes<T> {
    right_hand_sides: Vec<T>,
    magnitudes: Vec<f64>,
}

impl<D: Number> Probes<D> {
    /// `None` if the solutions have no correct digit.
    pub fn solve<T: Scalar<Double = D>>(
        factors: &Factors<T>,
        residuals_of: ResidualsOf<D>,
    ) -> Result<Option<Self>> {
        let (size, random) = (factors.size(), Generator::new(0));
        let right_hand_sides: Vec<D> = (0..PROBES * size).map(|i| random.entry(i % size, i / size)).collect();
        let mut solutions = right_hand_sides.clone();
        factors.substitute(&mut solutions)?;
        let mut residuals = residuals_of(&right_hand_sides, &solutions)?;
        factors.substitute(&mut residuals.values)?;
        let has_digit = relative_size(&residuals.values, &solutions, size) <= 0.1;
        Ok(has_digit.then_some(Self { right_hand_sides, magnitudes: residuals.magnitudes }))
    }

    /// About the condition number under the best scaling, which is the spectral radius of `|A⁻¹| |A|` (Bauer).
    ///
    /// For any positive `z`, the largest ratio of `|A⁻¹| |A| z` to `z` bounds that. A step of the power method, with
    /// random signs in place of the magnitudes of `A⁻¹`, gives a `z` for which the bound is close.
    pub fn sensitivity<T: Scalar<Double = D>>(
        self,
        factors: &Factors<T>,
        residuals_of: ResidualsOf<D>,
    ) -> Result<f64> {
        let (size, mut solutions) = (factors.size(), self.right_hand_sides);
        weigh(&mut solutions, &envelope(&self.magnitudes, size));
        factors.substitute(&mut solutions)?;
        let z = envelope(&solutions, size);
        let product = residuals_of(&vec![Zeroable::zeroed(); size], &converted(&z))?.magnitudes;
        weighted_inverse_norm(factors, &z.iter().map(|z| z.recip()).collect::<Vec<_>>(), &product)
    }
}

/// The units that the unknowns were given in. Only their ratios matter, and halfway between the extremes none overflows.
fn units(shifts: &[i32]) -> Vec<f64> {
    let middle = (shifts.iter().min().unwrap_or(&0) + shifts.iter().max().unwrap_or(&0)) / 2;
    shifts.iter().map(|shift| 1.0.shifted(shift - middle)).collect()
}

/// The norm of a scaled solution in the given `units`, relative to that without them.
fn norm_in<D: Number>(units: &[f64], y: &[D]) -> f64 {
    let most = largest(y);
    largest(&y.iter().zip(units).map(|(y, unit)| ratio(y.modulus(), most) * unit).collect::<Vec<_>>())
}

/// How much the scaled solutions `y` may change if each row's right-hand side changes by its entry of `magnitudes`,
/// relative to their size in the units that the unknowns were given in. For `|b| + |A| |y|`, that is their sensitivity.
pub(crate) fn of_solutions<T: Scalar>(
    factors: &Factors<T>,
    y: &[T::Double],
    magnitudes: &[f64],
) -> Result<f64> {
    let (units, size) = (units(&factors.scaling.cols), factors.size());
    let mut relative = Vec::with_capacity(y.len());
    for (y, magnitudes) in y.chunks(size).zip(magnitudes.chunks(size)) {
        let (most, norm) = (largest(y), norm_in(&units, y));
        relative.extend(magnitudes.iter().map(|&magnitude| ratio(ratio(magnitude, most), norm)));
    }
    weighted_inverse_norm(factors, &units, &envelope(&relative, size))
}

/// The relative error of the solutions in their own units, should the largest correction in `dy` belong to the unknown
/// with the largest unit. The column `shifts` give the units.
pub(crate) fn worst_error<D: Number>(shifts: &[i32], y: &[D], dy: &[D]) -> f64 {
    let (units, size) = (units(shifts), shifts.len());
    let error = |(y, dy)| ratio(ratio(largest(dy), largest(y)) * largest(&units), norm_in(&units, y));
    largest(&y.chunks(size).zip(dy.chunks(size)).map(error).collect::<Vec<_>>())
}

/// An estimate of the largest entry of `left * (|A⁻¹| right)`, for the scaled matrix.
fn weighted_inverse_norm<T: Scalar>(factors: &Factors<T>, left: &[f64], right: &[f64]) -> Result<f64> {
    // That is the 1-norm of diag(right) A⁻ᵀ diag(left).
    estimate_norm(
        factors.size(),
        |x| {
            weigh(x, left);
            factors.substitute_transposed(x).map(|()| weigh(x, right))
        },
        |x| {
            weigh(x, right);
            factors.substitute(x).map(|()| weigh(x, left))
        },
    )
}

fn weigh<D: Number>(vectors: &mut [D], weights: &[f64]) {
    vectors.iter_mut().zip(weights.iter().cycle()).for_each(|(value, &weight)| *value *= D::real(weight));
}

/// For each component, its largest modulus in any of the `vectors`.
fn envelope<D: Number>(vectors: &[D], size: usize) -> Vec<f64> {
    let most = |i: usize| {
        vectors[i..].iter().step_by(size).fold(0.0, |most, value| largest(&[most, value.modulus()]))
    };
    (0..size).map(most).collect()
}
