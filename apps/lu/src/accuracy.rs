//! How good a solution is, and making it better.
//!
//! The factors have replaced the matrix, so the caller supplies products with the original. Ranks branch
//! only on results of solves and reductions by maximum, which are the same everywhere to the last bit.

use tierlink::Max;

use crate::number::{Number, converted, largest, ratio, relative_size};
use crate::{Error, Factors, Result, Scalar};

/// LAPACK's limit, both for refinement and for the condition estimate.
const MAX_ITERATIONS: usize = 5;

impl<T: Scalar> Factors<T> {
    /// HPL's scaled residual, `‖b - A x‖ / (eps (‖A‖ ‖x‖ + ‖b‖) n)` in the infinity norm, for the worst
    /// of the vectors, with the eps of `T`. Under 16 passes. `multiply` returns `A x` for each of the vectors that
    /// it is given.
    ///
    /// # Errors
    /// If `multiply` fails or the lengths differ.
    pub fn residual(&self, b: &[T], x: &[T], multiply: impl FnMut(&[T]) -> Result<Vec<T>>) -> Result<f64> {
        let mut worst = [self.scaled_residual(b, x, &residuals(b, x, multiply)?, T::EPSILON)];
        self.matrix.comm().allreduce(&mut worst, Max)?;
        Ok(worst[0])
    }

    /// [`Factors::residual`], given `b - A x` and the `epsilon` of `x`. HPL's eps is half of that. Not collective.
    pub(crate) fn scaled_residual<U: Number>(&self, b: &[U], x: &[U], residuals: &[U], epsilon: f64) -> f64 {
        let size = self.size();
        let scaled = residuals.chunks(size).zip(x.chunks(size)).zip(b.chunks(size)).map(|((r, x), b)| {
            ratio(largest(r), self.norms.1 * largest(x) + largest(b)) / (epsilon / 2.0 * size as f64)
        });
        largest(&scaled.collect::<Vec<_>>())
    }

    /// Improves the solutions `x` of `A x = b` by iterative refinement, for as long as the corrections
    /// keep halving, and returns how many it applied.
    ///
    /// # Errors
    /// As [`Factors::residual`].
    pub fn refine(
        &self,
        b: &[T],
        x: &mut [T],
        mut multiply: impl FnMut(&[T]) -> Result<Vec<T>>,
    ) -> Result<usize> {
        let mut previous = f64::MAX;
        for applied in 0..MAX_ITERATIONS {
            let (correction, change) = self.correction(b, x, &mut multiply)?;
            if change <= T::EPSILON / 2.0 || change > previous / 2.0 {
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
        b: &[T],
        x: &[T],
        multiply: impl FnMut(&[T]) -> Result<Vec<T>>,
    ) -> Result<(Vec<T>, f64)> {
        let mut correction = converted(&residuals(b, x, multiply)?);
        self.solve_unchecked(&mut correction)?;
        let correction = converted(&correction);
        let change = relative_size(&correction, x, self.size());
        Ok((correction, change))
    }

    /// An estimate of the condition number in the 1-norm, of the matrix as it was given.
    ///
    /// It is a lower bound, seldom off by more than a factor of three, and takes four to ten solves.
    ///
    /// # Errors
    /// If communication fails.
    pub fn condition(&self) -> Result<f64> {
        // The inverse of a tiny matrix may overflow though the condition number is small.
        let (before, after) = (self.norms.0.min(1.0), self.norms.0.max(1.0));
        let shrink = |x: &mut [T::Double]| x.iter_mut().for_each(|x| *x *= T::Double::real(before));
        let inverse = estimate_norm(
            self.size(),
            |x| {
                shrink(x);
                self.solve_unchecked(x)
            },
            |x| {
                shrink(x);
                self.solve_transposed_unchecked(x)
            },
        )?;
        Ok(inverse * after)
    }

    /// Refuses factors whose solutions may have no correct digit, by what xGESVX looks at: the condition number
    /// of the scaled matrix, and the growth of its entries in elimination. They are measured once.
    pub(crate) fn check_usable(&self) -> Result<()> {
        let (condition, growth) = match self.condition_and_growth.get() {
            Some(&known) => known,
            None => {
                let norm = self.scaling.norm;
                let inverse =
                    estimate_norm(self.size(), |x| self.substitute(x), |x| self.substitute_transposed(x))?;
                let mut most = [largest(self.matrix.local())];
                self.matrix.comm().allreduce(&mut most, Max)?;
                *self.condition_and_growth.get_or_init(|| ((norm * inverse).min(f64::MAX), most[0] / norm))
            }
        };
        if condition * T::EPSILON > 1.0 {
            return Err(Error::NearlySingular { condition });
        }
        let error = condition * growth * T::EPSILON;
        if error > 1.0 { Err(Error::Unstable { error: error.min(f64::MAX) }) } else { Ok(()) }
    }
}

/// A lower bound on the 1-norm of a matrix that is known by its products with vectors, which replace them. This is
/// Hager's method, with Higham's safeguard.
pub(crate) fn estimate_norm<T: Number>(
    size: usize,
    multiply: impl Fn(&mut [T]) -> Result<()>,
    multiply_transposed: impl Fn(&mut [T]) -> Result<()>,
) -> Result<f64> {
    let norm = |x: &[T]| largest(&[x.iter().map(|x| x.modulus()).sum::<f64>()]);
    // The second vector alternates in sign, to catch what fools the ascent from the first.
    let alternating = (0..size).map(|i| (1.0 + i as f64 / size as f64) * if i % 2 == 0 { 1.0 } else { -1.0 });
    let mut x: Vec<T> =
        std::iter::repeat_n(1.0 / size as f64, size).chain(alternating).map(T::real).collect();
    let alternating_norm = norm(&x[size..]);
    multiply(&mut x)?;
    let safeguard = norm(&x.split_off(size)) / alternating_norm;

    let (mut estimate, mut tried) = (norm(&x), None);
    for _ in 1..MAX_ITERATIONS {
        // The gradient is the adjoint's product with the signs. Only its moduli count, so its conjugate serves.
        let sign = |x: T| if x.modulus() > 0.0 { x.over(T::real(x.modulus())) } else { T::real(1.0) };
        x.iter_mut()
            .for_each(|x| *x = if x.has_finite_parts() { sign(*x).conjugate() } else { T::real(1.0) });
        multiply_transposed(&mut x)?;
        let steepest = (0..size).max_by(|&a, &b| x[a].modulus().total_cmp(&x[b].modulus())).unwrap_or(0);
        if tried.replace(steepest).is_some_and(|tried| x[tried].modulus() >= x[steepest].modulus()) {
            break;
        }
        x.fill(T::zeroed());
        x[steepest] = T::real(1.0);
        multiply(&mut x)?;
        if norm(&x) <= estimate {
            break;
        }
        estimate = norm(&x);
    }
    Ok(estimate.max(safeguard))
}

fn residuals<T: Number>(
    b: &[T],
    x: &[T],
    mut multiply: impl FnMut(&[T]) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let product = multiply(x)?;
    if x.len() != b.len() || product.len() != b.len() {
        let (b, x, product) = (b.len(), x.len(), product.len());
        return Err(Error::invalid(format_args!(
            "b, x and A x must be equally long, not {b}, {x} and {product}"
        )));
    }
    Ok(b.iter().zip(product).map(|(&b, product)| b - product).collect())
}
