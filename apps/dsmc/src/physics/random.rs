//! The random stream of one part of one realization, and the distributions drawn from it.

use rand::{RngCore, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

use super::WHOLE;
use super::vectors::vectorized;

/// Velocities are drawn this many at a time, in loops without branches that the compiler vectorises.
const BATCH: usize = 256;

pub(super) struct Stream {
    bits: Xoshiro256PlusPlus,
    emissions: Batch,
    directions: Batch,
}

/// Vectors stored by component.
struct Batch {
    components: Box<[[f32; BATCH]; 3]>,
    used: usize,
}

impl Batch {
    fn empty() -> Self {
        Self { components: Box::new([[0.0; BATCH]; 3]), used: BATCH }
    }

    /// The components of the next `N` vectors, of which only the first `count` are used up.
    #[inline]
    fn take<const N: usize>(
        &mut self,
        count: usize,
        refill: impl FnOnce(&mut [[f32; BATCH]; 3]),
    ) -> [&[f32; N]; 3] {
        if self.used > BATCH - N {
            refill(&mut self.components);
            self.used = 0;
        }
        let start = self.used;
        self.used += count;
        self.components.each_ref().map(|values| values[start..].first_chunk().expect("N are left"))
    }
}

impl Stream {
    /// Distinct arguments give distinct states: each word is a bijection of one argument, given those before.
    pub(super) fn new(seed: u64, realization: u64, part: u64) -> Self {
        let mut word = 0;
        let words = [seed, realization, part, 0].map(|key| {
            word = SplitMix64::seed_from_u64(word ^ key).next_u64();
            word.to_le_bytes()
        });
        let mut bits = Xoshiro256PlusPlus::from_seed(bytemuck::cast(words));
        // The first outputs do not depend on every word.
        bits.jump();
        Self { bits, emissions: Batch::empty(), directions: Batch::empty() }
    }

    /// Uniform in [0, 1).
    #[inline]
    pub(super) fn uniform(&mut self) -> f32 {
        to_uniform(self.bits.next_u64())
    }

    /// A whole number whose mean is `mean`.
    #[inline]
    pub(super) fn round(&mut self, mean: f64) -> u32 {
        (mean + f64::from(self.uniform())) as u32
    }

    /// Two different numbers below `count`, which is at least 2, and one that is uniform in [0, 1).
    ///
    /// They are the digits of one random fraction in a mixed base. A cell's million particles leave the last 24 bits.
    #[inline]
    pub(super) fn pair_and_uniform(&mut self, count: u32) -> ([usize; 2], f32) {
        let mut fraction = self.bits.next_u64();
        let [first, second] = [count, count - 1].map(|base| {
            let product = u128::from(fraction) * u128::from(base);
            fraction = product as u64;
            (product >> 64) as usize
        });
        ([first, second + usize::from(second >= first)], to_uniform(fraction))
    }

    /// Exponential with mean 1.
    pub(super) fn exponential(&mut self) -> f32 {
        minus_ln(positive_uniform(&mut self.bits))
    }

    /// The velocity of a molecule that leaves a surface at the walls' temperature: the component along
    /// the normal, which is never negative, then the two tangential ones.
    #[inline]
    pub(super) fn emission(&mut self) -> [f32; 3] {
        self.emissions(1).map(|&[component]| component)
    }

    /// `count` such velocities by component, and then some that the next call may give again.
    #[inline]
    pub(super) fn emissions<const N: usize>(&mut self, count: usize) -> [&[f32; N]; 3] {
        self.emissions.take(count, |batch| fill_with_emissions(&mut self.bits, batch))
    }

    /// A velocity from the Maxwellian at rest.
    pub(super) fn maxwellian(&mut self) -> [f32; 3] {
        let ([_, u, v], [_, w, _]) = (self.emission(), self.emission());
        [u, v, w]
    }

    /// A unit vector, uniform on the sphere.
    #[inline]
    pub(super) fn direction(&mut self) -> [f32; 3] {
        self.directions
            .take(1, |batch| fill_with_directions(&mut self.bits, batch))
            .map(|&[component]| component)
    }
}

/// The polar method for the tangential components; the normal one has the density 2 v exp(-v^2).
#[inline(never)]
fn fill_with_emissions(bits: &mut Xoshiro256PlusPlus, [normal, a, b]: &mut [[f32; BATCH]; 3]) {
    fill_with_disc_points(bits, a, b);
    normal.fill_with(|| positive_uniform(bits));
    vectorized(
        #[inline(always)]
        || {
            for i in 0..BATCH {
                let radius_squared = a[i] * a[i] + b[i] * b[i];
                let scale = (minus_ln(radius_squared) / radius_squared).sqrt();
                (normal[i], a[i], b[i]) = (minus_ln(normal[i]).sqrt(), a[i] * scale, b[i] * scale);
            }
        },
    );
}

/// Marsaglia's map from the disc to the sphere.
#[inline(never)]
fn fill_with_directions(bits: &mut Xoshiro256PlusPlus, [x, y, z]: &mut [[f32; BATCH]; 3]) {
    fill_with_disc_points(bits, x, y);
    vectorized(
        #[inline(always)]
        || {
            for i in 0..BATCH {
                let radius_squared = x[i] * x[i] + y[i] * y[i];
                let scale = 2.0 * (1.0 - radius_squared).sqrt();
                (x[i], y[i], z[i]) = (x[i] * scale, y[i] * scale, 1.0 - 2.0 * radius_squared);
            }
        },
    );
}

/// Points inside the unit disc, never its centre.
fn fill_with_disc_points(bits: &mut Xoshiro256PlusPlus, x: &mut [f32; BATCH], y: &mut [f32; BATCH]) {
    let coordinate = |half: u64| (half as i32 | 1) as f32 / (1u32 << 31) as f32;
    let mut i = 0;
    while i < BATCH {
        let both = bits.next_u64();
        let point = (coordinate(both), coordinate(both >> 32));
        (x[i], y[i]) = point;
        i += usize::from(point.0 * point.0 + point.1 * point.1 < 1.0);
    }
}

/// Uniform in [0, 1), from the high bits.
#[inline]
fn to_uniform(bits: u64) -> f32 {
    (bits >> 40) as i32 as f32 / (1 << 24) as f32
}

/// Uniform in (0, 1], and fine near 0, where the tails of the distributions come from.
fn positive_uniform(bits: &mut Xoshiro256PlusPlus) -> f32 {
    ((bits.next_u64() >> 16) as i64 + 1) as f32 / (1u64 << 48) as f32
}

/// -ln x for a normal x in (0, 1], to single precision and without a branch. It is 88 for 0.
#[inline(always)]
pub(super) fn minus_ln(x: f32) -> f32 {
    // x = 2^exponent m with m between sqrt(1/2) and sqrt(2), and ln m = 2 artanh((m - 1) / (m + 1)).
    let exponent = (x.to_bits() as i32 - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let m = f32::from_bits((x.to_bits() as i32 - (exponent << 23)) as u32);
    let t = (1.0 - m) / (1.0 + m);
    let s = t * t;
    let series = 2.0 + s * (2.0 / 3.0 + s * (2.0 / 5.0 + s * (2.0 / 7.0 + s * (2.0 / 9.0))));
    t * series - exponent as f32 * std::f32::consts::LN_2
}

/// exp(-x) for x >= 0, to single precision and without a branch. It is 2^-120 at the least.
#[inline(always)]
pub(super) fn exp_minus(x: f32) -> f32 {
    // exp(-x) = 2^-k exp(r) with k whole and |r| at most ln 2 / 2. The sum with `WHOLE` gives k.
    let halvings = (x * std::f32::consts::LOG2_E).min(120.0);
    let rounded = halvings + WHOLE;
    let r = ((rounded - WHOLE) - halvings) * std::f32::consts::LN_2;
    let series = 1.0
        + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    f32::from_bits(series.to_bits() - (rounded.to_bits() << 23))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean(mut draw: impl FnMut(&mut Stream) -> f32) -> f64 {
        let mut stream = Stream::new(1, 2, 3);
        (0..200_000).map(|_| f64::from(draw(&mut stream))).sum::<f64>() / 200_000.0
    }

    fn product(([first, second], uniform): ([usize; 2], f32)) -> f32 {
        (first * second) as f32 * uniform
    }

    #[test]
    fn the_logarithm_is_good_to_single_precision() {
        for x in (0..40_000).map(|i| 0.999f32.powi(i)) {
            let exact = -f64::from(x).ln();
            assert!((f64::from(minus_ln(x)) - exact).abs() <= 3e-7 * exact, "{x}");
        }
    }

    #[test]
    fn the_exponential_is_good_to_single_precision() {
        for x in (0..8000).map(|i| 0.01 * i as f32) {
            let error = f64::from(exp_minus(x)) * f64::from(x).exp() - 1.0;
            assert!(error.abs() <= 3e-7 * f64::from(1.0 + x), "{x}");
        }
        assert!((0.0..1e-36).contains(&exp_minus(1e9)));
    }

    #[test]
    fn distributions_have_their_moments() {
        let cases = [
            (mean(|s| s.emission()[0]), std::f64::consts::PI.sqrt() / 2.0),
            (mean(|s| s.emission()[0].powi(2)), 1.0),
            (mean(|s| s.emission()[1].powi(2)), 0.5),
            (mean(|s| s.maxwellian()[2].powi(4)), 0.75),
            (mean(|s| s.direction()[0].powi(4)), 0.2),
            (mean(|s| s.direction()[2].powi(2)), 1.0 / 3.0),
            (mean(Stream::exponential), 1.0),
            (mean(|s| s.round(0.3) as f32), 0.3),
            (mean(|s| s.pair_and_uniform(3).0[1] as f32), 1.0),
            (mean(|s| s.pair_and_uniform(1_000_000).1), 0.5),
            (mean(|s| product(s.pair_and_uniform(3))), 1.0 / 3.0),
        ];
        for (case, (found, expected)) in cases.into_iter().enumerate() {
            assert!((found / expected - 1.0).abs() < 0.02, "case {case}: {found}, not {expected}");
        }
    }

    #[test]
    fn every_argument_changes_the_stream() {
        let firsts = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0)]
            .map(|(seed, realization, part)| Stream::new(seed, realization, part).bits.next_u64());
        assert_eq!(std::collections::HashSet::from(firsts).len(), firsts.len());
    }
}
