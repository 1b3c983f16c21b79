//! A solution that is known to be accurate, or the reason why there is none.
//!
//! This is iterative refinement with residuals in twice the working precision, as in LAPACK's xGESVXX (Demmel and
//! others, *Error bounds from extra-precise iterative refinement*, 2006). While it converges, each correction
//! measures the error that it removes. It works on the scaled system, whose unknowns are called `y`, and in double
//! precision, whatever that of the factors.
//!
//! Elimination counts as unstable if refinement leaves an error over 1e-12, a backward error over 1.5e-8, or
//! a scaled residual of 16 or more. A sensitivity over 4.5e12 gets a warning (8e5 in single precision), and
//! one over 1.1e15 counts as singular. Mixed precision falls back to `f64` on any of these, and the whole
//! then takes about 1.6 times as long as `f64` alone.

use std::time::Instant;

use bytemuck::Zeroable;
use tierlink_matrix::Scalar as _;

use crate::number::{Number, converted, largest, ratio, relative_size};
use crate::residuals::{Residuals, ResidualsOf};
use crate::scaling::{scale, unscale};
use crate::sensitivity::{self, Probes};
use crate::{Error, Factors, Precision, Result, Scalar, Solution};

/// LAPACK's limit in DSGESV. Corrections that shrink by 0.4 each time reach the tolerance within it.
const MAX_CORRECTIONS: usize = 30;
/// Of those, the ones for unsatisfied rows alone. Each reaches components some 16 digits smaller than the last did.
const MAX_MENDINGS: usize = 5;

pub(crate) struct Refiner<'a, T: Scalar> {
    pub factors: &'a Factors<T>,
    pub residuals_of: ResidualsOf<'a, T::Double>,
    pub precision: Precision,
    /// Whether to refine to the last bit, and not just to the tolerance.
    pub thorough: bool,
}

/// The right-hand sides as they were given and as they are scaled, and the offset of each.
struct RightHandSides<'a, D> {
    given: &'a [D],
    scaled: Vec<D>,
    offsets: Vec<i32>,
}

impl<D: Number> RightHandSides<'_, D> {
    fn unscaled(&self, vectors: &[D], shifts: &[i32]) -> Vec<D> {
        let mut vectors = vectors.to_vec();
        unscale(&mut vectors, shifts, &self.offsets);
        vectors
    }
}

/// What is known of `y` when refinement ends.
struct Refined<D> {
    residuals: Residuals<D>,
    /// The correction that would come next.
    dy: Vec<D>,
    corrections: usize,
}

impl<T: Scalar> Refiner<'_, T> {
    /// Solves for the right-hand sides `b`. In single precision, the solution has values that `T` holds exactly.
    pub fn solve(&self, b: &[T::Double]) -> Result<Solution<T::Double>> {
        let Self { factors, precision, .. } = *self;
        let (scaling, size) = (&factors.scaling, factors.size());
        let started = Instant::now();
        let mut scaled = b.to_vec();
        let b = RightHandSides { given: b, offsets: scale(&mut scaled, &scaling.rows), scaled };
        let mut y = b.scaled.clone();
        factors.substitute(&mut y)?;
        let mut time = started.elapsed();

        let _region = factors.matrix.comm().region("lu check");
        let condition = factors.condition()?.min(f64::MAX);
        // Both sensitivities are at most about the condition number, and cost passes over the matrix.
        let is_suspect = condition > precision.doubtful_sensitivity();
        let mut sensitivity = condition;
        if is_suspect || T::IS_SINGLE {
            let probes =
                Probes::solve(factors, self.residuals_of)?.ok_or(Error::NearlySingular { condition })?;
            if is_suspect {
                sensitivity = probes.sensitivity(factors, self.residuals_of)?;
            }
        }
        sensitivity::check(sensitivity, condition)?;

        let started = Instant::now();
        let Refined { mut residuals, dy, corrections: refinements } = self.refine(&b, &mut y)?;
        if T::IS_SINGLE {
            time += started.elapsed();
        }

        if is_suspect {
            sensitivity = sensitivity.max(sensitivity::of_solutions(factors, &y, &residuals.magnitudes)?);
            sensitivity::check(sensitivity, condition)?;
        }
        let mut x = b.unscaled(&y, &scaling.cols);
        let mut error =
            relative_size(&dy, &y, size).max(relative_size(&b.unscaled(&dy, &scaling.cols), &x, size));
        if precision == Precision::Mixed {
            // These corrections are accurate only as a whole, and may miss what a small component lacks.
            error = error.max(sensitivity::worst_error(&scaling.cols, &y, &dy));
        }
        error = error.max(self.error_from_unsatisfied_rows(&residuals, &y)?);
        if precision == Precision::Single {
            x = converted(&converted::<_, T>(&x));
        }
        let delivered = self.scaled_again(&x, &y, &b.offsets)?;
        if precision == Precision::Single {
            residuals = (self.residuals_of)(&b.scaled, &delivered)?;
        }

        let (residual, seconds) = (self.residual(&b, &y, &residuals), time.as_secs_f64());
        let backward_error = self.backward_error(&residuals, &b.scaled, &y);
        let fallback = None;
        let solution = Solution {
            x,
            seconds,
            residual,
            backward_error,
            condition,
            sensitivity,
            refinements,
            precision,
            fallback,
        };
        if error <= precision.tolerance() && backward_error <= precision.epsilon().sqrt() && solution.passes()
        {
            return Ok(solution);
        }
        Err(Error::Unstable { error: error.max(backward_error).min(f64::MAX) })
    }

    fn refine(&self, b: &RightHandSides<T::Double>, y: &mut [T::Double]) -> Result<Refined<T::Double>> {
        let (size, precision) = (self.factors.size(), self.precision);
        let mut previous = vec![Some(f64::INFINITY); b.offsets.len()];
        let (mut corrections, mut mendings) = (0, 0);
        loop {
            if !y.iter().all(|y| y.has_finite_parts()) {
                return Err(Error::Overflow);
            }
            let residuals = (self.residuals_of)(&b.scaled, y)?;
            let is_thorough = self.thorough || self.residual(b, y, &residuals) >= 1.0;
            let tolerance = if is_thorough { precision.epsilon() } else { precision.tolerance() };
            let mut dy = residuals.values.clone();
            self.factors.substitute(&mut dy)?;
            if corrections == MAX_CORRECTIONS {
                return Ok(Refined { residuals, dy, corrections });
            }
            for ((y, dy), previous) in y.chunks_mut(size).zip(dy.chunks(size)).zip(&mut previous) {
                *previous = previous.and_then(|previous| correct::<T>(y, dy, tolerance, previous));
            }
            if previous.iter().all(Option::is_none) {
                if mendings == MAX_MENDINGS || !self.mend_unsatisfied_rows(&residuals, y)? {
                    return Ok(Refined { residuals, dy, corrections });
                }
                mendings += 1;
            }
            corrections += 1;
        }
    }

    /// HPL's, which is for the system as it was given.
    fn residual(
        &self,
        b: &RightHandSides<T::Double>,
        y: &[T::Double],
        residuals: &Residuals<T::Double>,
    ) -> f64 {
        let scaling = &self.factors.scaling;
        let row_shifts_undone: Vec<i32> = scaling.rows.iter().map(|shift| -shift).collect();
        let (r, x) = (b.unscaled(&residuals.values, &row_shifts_undone), b.unscaled(y, &scaling.cols));
        self.factors.scaled_residual(b.given, &x, &r, self.precision.epsilon())
    }

    /// Corrects `y` for only the rows that it does not satisfy, and returns whether that changed it.
    ///
    /// The residuals of the other rows come from rounding the large components, and no correction removes them. But
    /// elimination mixes them into the small rows, where they drown what would put a tiny component right.
    fn mend_unsatisfied_rows(&self, residuals: &Residuals<T::Double>, y: &mut [T::Double]) -> Result<bool> {
        let (mut dy, size) = (self.unsatisfied(residuals), self.factors.size());
        if largest(&dy) == 0.0 {
            return Ok(false);
        }
        self.factors.substitute(&mut dy)?;
        let mut has_changed = false;
        for (y, dy) in y.chunks_mut(size).zip(dy.chunks(size)) {
            has_changed |= correct::<T>(y, dy, f64::EPSILON, f64::INFINITY).is_some();
        }
        Ok(has_changed)
    }

    /// The residuals, with zeros for the rows that are satisfied to the tolerance.
    fn unsatisfied(&self, residuals: &Residuals<T::Double>) -> Vec<T::Double> {
        let excess = |(&value, magnitude): (&T::Double, &f64)| {
            let is_satisfied =
                value.modulus() <= self.precision.tolerance() * (magnitude + f64::MIN_POSITIVE);
            if is_satisfied { Zeroable::zeroed() } else { value }
        };
        residuals.values.iter().zip(&residuals.magnitudes).map(excess).collect()
    }

    /// A bound on the relative error that comes from rows which the solution does not satisfy to the tolerance. The
    /// corrections may miss it, since elimination can drown a small row's residual in those of larger rows.
    fn error_from_unsatisfied_rows(&self, residuals: &Residuals<T::Double>, y: &[T::Double]) -> Result<f64> {
        let excess: Vec<f64> = self.unsatisfied(residuals).into_iter().map(|value| value.modulus()).collect();
        if largest(&excess) == 0.0 { Ok(0.0) } else { sensitivity::of_solutions(self.factors, y, &excess) }
    }

    /// The componentwise backward error of Oettli and Prager: the largest `|b - A y| / (|b| + |A| |y|)` of any row.
    ///
    /// Where `b` is zero, a row's true terms may all be zero, and the least noise in `y` then makes that 1. So, like
    /// Arioli, Demmel and Duff (1989), we add a little of the whole solution's size to the denominator there.
    fn backward_error(&self, residuals: &Residuals<T::Double>, b: &[T::Double], y: &[T::Double]) -> f64 {
        let (size, little) =
            (self.factors.size(), self.precision.epsilon().sqrt() * self.factors.scaling.norm);
        let floors: Vec<f64> = y.chunks(size).map(|y| little * largest(y)).collect();
        let errors = (0..b.len()).map(|at| {
            let floor = if b[at] == Zeroable::zeroed() { floors[at / size] } else { f64::MIN_POSITIVE };
            ratio(residuals.values[at].modulus(), residuals.magnitudes[at] + floor)
        });
        largest(&errors.collect::<Vec<_>>())
    }

    /// `x` as a solution of the scaled system. That must still say what `y` does, which it does not after an overflow or
    /// an underflow.
    fn scaled_again(&self, x: &[T::Double], y: &[T::Double], offsets: &[i32]) -> Result<Vec<T::Double>> {
        let (shifts, size) = (&self.factors.scaling.cols, self.factors.size());
        let again: Vec<_> =
            x.iter().enumerate().map(|(at, x)| x.shifted(offsets[at / size] - shifts[at % size])).collect();
        let change: Vec<_> = again.iter().zip(y).map(|(&again, &y)| again - y).collect();
        if relative_size(&change, y, size) <= self.precision.tolerance() {
            Ok(again)
        } else {
            Err(Error::Overflow)
        }
    }
}

/// Applies a correction `dy` from factors of `T` to one vector if it needs it, and the corrections keep halving. If so,
/// it returns the size of this one.
///
/// Only the components that are not yet within `tolerance` count, so that small ones are refined as well.
fn correct<T: Number>(y: &mut [T::Double], dy: &[T::Double], tolerance: f64, previous: f64) -> Option<f64> {
    let unsettled = y.iter().zip(dy).filter(|(y, dy)| dy.modulus() > tolerance * y.modulus());
    let size = unsettled.map(|(_, dy)| dy.modulus()).fold(0.0, f64::max);
    if size == 0.0 || size > previous / 2.0 {
        return None;
    }
    // True zeros would be approached for ever. So a component that its correction cancels becomes zero, and the noise
    // of that correction leaves other zeros alone. Any true value comes back with the next one.
    let (half_precision, zero) = (T::EPSILON.sqrt(), T::Double::zeroed());
    let cancels = |y: T::Double, dy: T::Double| (y + dy).modulus() < half_precision * dy.modulus();
    let cancelled = y.iter().zip(dy).filter(|&(&y, &dy)| cancels(y, dy)).map(|(_, dy)| dy.modulus());
    let noise = half_precision * cancelled.fold(0.0, f64::max);
    for (y, &dy) in y.iter_mut().zip(dy) {
        let is_zero = cancels(*y, dy) || (*y == zero && dy.modulus() < noise);
        *y = if is_zero { zero } else { *y + dy };
    }
    Some(size)
}
