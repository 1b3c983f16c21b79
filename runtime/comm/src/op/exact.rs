//! A floating-point sum without rounding, so that its order does not matter.

use bytemuck::{Pod, Zeroable};

use super::builtin::Sum;
use super::operator::commutative;

/// Doubles span 2,098 bits; the rest is room for the carries of 2^64 terms.
const LIMBS: usize = 68;
const LIMB_BITS: usize = 32;
const LIMB_MASK: i64 = (1 << LIMB_BITS) - 1;
/// A limb gains under 2^32 per term, so this many fit in an `i64` before carrying.
const TERMS_BETWEEN_CARRIES: u32 = 1 << 29;
const FRACTION_BITS: usize = 52;

const POSITIVE_INFINITY: u32 = 1;
const NEGATIVE_INFINITY: u32 = 2;
/// Opposite infinities give NaN, so NaN can count as both.
const NAN: u32 = POSITIVE_INFINITY | NEGATIVE_INFINITY;

/// The exact sum of any number of `f64`, rounded once when it is read.
///
/// Reduce it with [`Sum`]: the result has the same bits however the terms were spread over ranks. It takes 552
/// bytes, as a fixed-point number in units of the smallest double.
///
/// ```
/// let sum: tierlink::ExactSum = [1e100, 1.0, -1e100].into_iter().collect();
/// assert_eq!(sum.value(), 1.0);
/// ```
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ExactSum {
    limbs: [i64; LIMBS],
    terms_since_carry: u32,
    not_finite: u32,
}

crate::describe_element!(ExactSum { limbs, terms_since_carry, not_finite });

impl ExactSum {
    /// The sum of no terms.
    pub fn new() -> Self {
        Self::zeroed()
    }

    /// Adds a term.
    #[inline]
    pub fn add(&mut self, term: f64) {
        let bits = term.to_bits();
        let (exponent, fraction) =
            ((bits >> FRACTION_BITS) as usize & 0x7ff, bits & ((1 << FRACTION_BITS) - 1));
        if exponent == 0x7ff {
            self.not_finite |= match term {
                f64::INFINITY => POSITIVE_INFINITY,
                f64::NEG_INFINITY => NEGATIVE_INFINITY,
                _ => NAN,
            };
            return;
        }
        let significand = fraction | u64::from(exponent != 0) << FRACTION_BITS;
        let position = exponent.saturating_sub(1);
        let shifted = u128::from(significand) << (position % LIMB_BITS);
        let sign = (bits as i64 >> 63) | 1;
        for (index, limb) in self.limbs[position / LIMB_BITS..][..3].iter_mut().enumerate() {
            *limb += sign * ((shifted >> (index * LIMB_BITS)) as i64 & LIMB_MASK);
        }
        self.count_terms(1);
    }

    /// The double nearest to the sum, ties to even. An exact zero is +0.
    pub fn value(&self) -> f64 {
        match self.not_finite {
            0 => {}
            POSITIVE_INFINITY => return f64::INFINITY,
            NEGATIVE_INFINITY => return f64::NEG_INFINITY,
            _ => return f64::NAN,
        }
        let mut sum = *self;
        sum.carry();
        if sum.limbs[LIMBS - 1] >= 0 {
            return sum.round();
        }
        sum.limbs = sum.limbs.map(|limb| -limb);
        sum.carry();
        -sum.round()
    }

    fn merge(mut self, other: Self) -> Self {
        for (limb, other) in self.limbs.iter_mut().zip(other.limbs) {
            *limb += other;
        }
        self.not_finite |= other.not_finite;
        self.count_terms(other.terms_since_carry + 1);
        self
    }

    #[inline]
    fn count_terms(&mut self, terms: u32) {
        self.terms_since_carry += terms;
        if self.terms_since_carry >= TERMS_BETWEEN_CARRIES {
            self.carry();
        }
    }

    /// Brings every limb but the last, which keeps the sign, into 0..2^32.
    fn carry(&mut self) {
        for index in 0..LIMBS - 1 {
            self.limbs[index + 1] += self.limbs[index] >> LIMB_BITS;
            self.limbs[index] &= LIMB_MASK;
        }
        self.terms_since_carry = 0;
    }

    /// Rounds a carried sum that is not negative.
    fn round(&self) -> f64 {
        let Some(top) = self.limbs.iter().rposition(|&limb| limb != 0) else { return 0.0 };
        let bottom = top.saturating_sub(2);
        let leading =
            self.limbs[bottom..=top].iter().rev().fold(0, |bits, &limb| bits << LIMB_BITS | limb as u128);
        let excess = (leading.ilog2() as usize).saturating_sub(FRACTION_BITS);
        let mut significand = (leading >> excess) as u64;
        if excess > 0 {
            let (dropped, half) = (leading & ((1 << excess) - 1), 1 << (excess - 1));
            let more_below = self.limbs[..bottom].iter().any(|&limb| limb != 0);
            significand +=
                u64::from(dropped > half || dropped == half && (more_below || significand % 2 == 1));
        }
        // The significand's leading one adds itself to the exponent, which also covers subnormals and round-up.
        let exponent = ((bottom * LIMB_BITS + excess) as u64).min(0x7ff);
        f64::from_bits(((exponent << FRACTION_BITS) + significand).min(f64::INFINITY.to_bits()))
    }
}

impl Default for ExactSum {
    fn default() -> Self {
        Self::new()
    }
}

impl Extend<f64> for ExactSum {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, terms: I) {
        terms.into_iter().for_each(|term| self.add(term));
    }
}

impl FromIterator<f64> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::new();
        sum.extend(terms);
        sum
    }
}

commutative!(Sum for ExactSum: |a, b| a.merge(b));

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn exact(terms: &[f64]) -> f64 {
        terms.iter().copied().collect::<ExactSum>().value()
    }

    #[test]
    fn edges_of_the_range() {
        assert_eq!(exact(&[f64::MAX, f64::MAX, -f64::MAX]), f64::MAX);
        assert_eq!(exact(&[-f64::MAX, -f64::MAX]), f64::NEG_INFINITY);
        assert_eq!(exact(&[5e-324, 5e-324]), 1e-323);
        assert_eq!(exact(&[1.0, f64::INFINITY]), f64::INFINITY);
        assert!(exact(&[f64::NEG_INFINITY, f64::INFINITY]).is_nan());
        assert_eq!(exact(&[]).to_bits(), 0);
    }

    #[test]
    fn terms_that_are_not_finite_survive_a_merge() {
        let merged = |a: f64, b: f64| ExactSum::from_iter([a]).merge(ExactSum::from_iter([b])).value();
        assert_eq!(merged(1.0, f64::NEG_INFINITY), f64::NEG_INFINITY);
        assert!(merged(1.0, f64::NAN).is_nan() && merged(f64::INFINITY, f64::NEG_INFINITY).is_nan());
    }

    #[test]
    fn limbs_are_carried_before_they_overflow() {
        let term = -(2f64.powi(53) - 1.0);
        let doubled = (0..60).fold(ExactSum::from_iter([term]), |sum, _| sum.merge(sum));
        assert_eq!(doubled.value(), term * 2f64.powi(60));
    }

    #[test]
    fn a_tiny_term_breaks_a_tie() {
        assert_eq!(exact(&[1.0, f64::EPSILON / 2.0]), 1.0);
        assert_eq!(exact(&[1.0, f64::EPSILON / 2.0, 1e-300]), 1.0 + f64::EPSILON);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// The processor rounds the sum of two doubles correctly, so it is a reference.
        #[test]
        fn agrees_with_one_addition(a: f64, b: f64, scale in -60..60) {
            prop_assert_eq!(exact(&[a, b]), a + b);
            let near = a * 2f64.powi(scale) * -0.7;
            prop_assert_eq!(exact(&[a, near]), a + near);
        }

        #[test]
        fn merged_parts_agree_with_integers(terms in prop::collection::vec(-1i64 << 52..1 << 52, 2..200)) {
            let part = |terms: &[i64]| terms.iter().map(|&term| term as f64 * 1024.0).collect::<ExactSum>();
            let (left, right) = terms.split_at(terms.len() / 2);
            let total: i128 = terms.iter().map(|&term| i128::from(term) * 1024).sum();
            prop_assert_eq!(part(left).merge(part(right)).value(), total as f64);
        }
    }
}
