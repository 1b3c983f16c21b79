//! How good a solution is, and making it better.
//!
//! The factors have replaced the matrix, so the caller supplies products with the original. Ranks branch
//! only on results of solves and reductions by maximum, which are the same everywhere to the last bit.

use tierlink::Max;
use tierlink_matrix::Random;

use crate::{Error, Factors, Result};

/// The relative error of one rounding, which HPL calls eps.
const ROUNDOFF: f64 = f64::EPSILON / 2.0;
/// LAPACK's limit, both for refinement and for the condition estimate.
const MAX_ITERATIONS: usize = 5;

impl Factors {
    /// HPL's scaled residual, `‖b - A x‖ / (eps (‖A‖ ‖x‖ + ‖b‖) n)` in the infinity norm, for the worst
    /// of the vectors. Under 16 passes. `multiply` returns `A x` for each of the vectors that it is given.
    ///
    /// # Errors
    /// If `multiply` fails or the lengths differ.
    pub fn residual(
        &self,
        b: &[f64],
        x: &[f64],
        multiply: impl FnMut(&[f64]) -> Result<Vec<f64>>,
    ) -> Result<f64> {
        let size = self.size();
        let residuals = residuals(b, x, multiply)?;
        let scaled = residuals.chunks(size).zip(x.chunks(size)).zip(b.chunks(size)).map(|((r, x), b)| {
            ratio(largest(r), self.norms.1 * largest(x) + largest(b)) / (ROUNDOFF * size as f64)
        });
        let mut worst = [largest(&scaled.collect::<Vec<_>>())];
        self.matrix.comm().allreduce(&mut worst, Max)?;
        Ok(worst[0])
    }

    /// Improves the solutions `x` of `A x = b` by iterative refinement, for as long as the corrections
    /// keep halving, and returns how many it applied.
    ///
    /// # Errors
    /// As [`Factors::residual`].
    pub fn refine(
        &self,
        b: &[f64],
        x: &mut [f64],
        mut multiply: impl FnMut(&[f64]) -> Result<Vec<f64>>,
    ) -> Result<usize> {
        let mut previous = f64::MAX;
        for applied in 0..MAX_ITERATIONS {
            let (correction, change) = self.correction(b, x, &mut multiply)?;
            if change <= ROUNDOFF || change > previous / 2.0 {
                return Ok(applied);
            }
            x.iter_mut().zip(correction).for_each(|(x, dx)| *x += dx);
            previous = change;
        }
        Ok(MAX_ITERATIONS)
    }

    /// The next correction to `x`, and its largest size relative to the vector that it corrects.
    fn correction(
        &self,
        b: &[f64],
        x: &[f64],
        multiply: impl FnMut(&[f64]) -> Result<Vec<f64>>,
    ) -> Result<(Vec<f64>, f64)> {
        let mut correction = residuals(b, x, multiply)?;
        self.solve(&mut correction)?;
        let pairs = correction.chunks(self.size()).zip(x.chunks(self.size()));
        let change = largest(&pairs.map(|(dx, x)| ratio(largest(dx), largest(x))).collect::<Vec<_>>());
        Ok((correction, change))
    }

    /// An estimate of the condition number in the 1-norm, by Hager's method with Higham's safeguard.
    ///
    /// It is a lower bound, seldom off by more than a factor of three, and takes four to ten solves.
    ///
    /// # Errors
    /// If communication fails.
    pub fn condition(&self) -> Result<f64> {
        let size = self.size();
        let norm = |x: &[f64]| largest(&[x.iter().map(|x| x.abs()).sum()]);
        // The second vector alternates in sign, to catch what fools the ascent from the first.
        let alternating =
            (0..size).map(|i| (1.0 + i as f64 / size as f64) * if i % 2 == 0 { 1.0 } else { -1.0 });
        let mut x: Vec<f64> = std::iter::repeat_n(1.0 / size as f64, size).chain(alternating).collect();
        let alternating_norm = norm(&x[size..]);
        self.solve(&mut x)?;
        let safeguard = norm(&x.split_off(size)) / alternating_norm;

        let (mut estimate, mut tried) = (norm(&x), None);
        for _ in 1..MAX_ITERATIONS {
            x.iter_mut().for_each(|x| *x = if *x < 0.0 { -1.0 } else { 1.0 });
            self.solve_transposed(&mut x)?;
            let steepest = (0..size).max_by(|&a, &b| x[a].abs().total_cmp(&x[b].abs())).unwrap_or(0);
            if tried.replace(steepest).is_some_and(|tried| x[tried].abs() >= x[steepest].abs()) {
                break;
            }
            x.fill(0.0);
            x[steepest] = 1.0;
            self.solve(&mut x)?;
            if norm(&x) <= estimate {
                break;
            }
            estimate = norm(&x);
        }
        Ok(self.norms.0 * estimate.max(safeguard))
    }

    /// Whether solutions have no correct digit. A huge condition number alone does not say, since it may
    /// come from the scale of the rows or columns, and the caller's own right-hand side may be a lucky one.
    pub(crate) fn solves_nothing(&self, multiply: impl FnMut(&[f64]) -> Result<Vec<f64>>) -> Result<bool> {
        const PROBES: usize = 4;
        let b: Vec<f64> = (0..PROBES * self.size()).map(|i| Random::new(0).entry(i, 0)).collect();
        let mut x = b.clone();
        self.solve(&mut x)?;
        Ok(self.correction(&b, &x, multiply)?.1 > 0.1)
    }
}

fn residuals(b: &[f64], x: &[f64], mut multiply: impl FnMut(&[f64]) -> Result<Vec<f64>>) -> Result<Vec<f64>> {
    let product = multiply(x)?;
    if x.len() != b.len() || product.len() != b.len() {
        let (b, x, product) = (b.len(), x.len(), product.len());
        return Err(Error::invalid(format_args!(
            "b, x and A x must be equally long, not {b}, {x} and {product}"
        )));
    }
    Ok(b.iter().zip(product).map(|(b, product)| b - product).collect())
}

/// The infinity norm, in which NaN counts as infinite.
fn largest(values: &[f64]) -> f64 {
    values.iter().map(|value| if value.is_nan() { f64::INFINITY } else { value.abs() }).fold(0.0, f64::max)
}

fn ratio(part: f64, whole: f64) -> f64 {
    if part == 0.0 { 0.0 } else { part / whole }
}
