//! Arithmetic on the four kinds of entries, beyond their operators.

use bytemuck::{bytes_of, bytes_of_mut, pod_read_unaligned};
use tierlink_matrix::{Complex, Complex32, Scalar};

/// Stands for the exponent of zero. It stays below all others when a shift is added.
pub(crate) const NO_EXPONENT: i32 = i32::MIN / 2;

/// What the algorithms ask of an entry. It is no part of the API.
pub trait Number: Scalar + faer::traits::ComplexField {
    /// The type of the same kind in double precision, in which solutions are scaled, refined and checked.
    type Double: Number<Double = Self::Double>;

    /// The real numbers that it consists of.
    const PARTS: usize = if Self::IS_COMPLEX { 2 } else { 1 };
    /// The distance from 1 to the next larger number.
    const EPSILON: f64 = if Self::IS_SINGLE { f32::EPSILON as f64 } else { f64::EPSILON };

    #[inline]
    fn real(value: f64) -> Self {
        Self::from_parts(value, 0.0)
    }

    #[inline]
    fn conjugate(self) -> Self {
        let (re, im) = self.parts();
        Self::from_parts(re, -im)
    }

    /// The product with the imaginary unit, for a complex type.
    #[inline]
    fn times_i(self) -> Self {
        let (re, im) = self.parts();
        Self::from_parts(-im, re)
    }

    /// `|re| + |im|`, which needs no root. LAPACK chooses pivots by it too.
    #[inline]
    fn magnitude(self) -> f64 {
        let (re, im) = self.parts();
        if Self::IS_COMPLEX { re.abs() + im.abs() } else { re.abs() }
    }

    /// The `e` for which the larger part is from `2^e` up to `2^(e + 1)`.
    #[inline]
    fn exponent(self) -> i32 {
        let (re, im) = self.parts();
        let larger = if Self::IS_COMPLEX { re.abs().max(im.abs()) } else { re };
        match (larger.to_bits() >> 52) as i32 & 0x7ff {
            0 if larger == 0.0 => NO_EXPONENT,
            0 => libm::ilogb(larger),
            biased => biased - 1023,
        }
    }

    /// `self * 2^shift`.
    #[inline]
    fn shifted(self, shift: i32) -> Self {
        let shifted = |value: f64| match shift {
            -1022..=1023 => value * f64::from_bits(((shift + 1023) as u64) << 52),
            _ => libm::scalbn(value, shift),
        };
        let (re, im) = self.parts();
        Self::from_parts(shifted(re), if Self::IS_COMPLEX { shifted(im) } else { 0.0 })
    }

    /// `self / divisor`, with no overflow or underflow on the way.
    fn over(self, divisor: Self) -> Self {
        if !Self::IS_COMPLEX || divisor == Self::zeroed() {
            return Self::real(self.parts().0 / divisor.parts().0);
        }
        let [(a, a_exponent), (b, b_exponent)] = [self, divisor]
            .map(|value| (value.convert::<Complex>().shifted(-value.exponent()), value.exponent()));
        (a / b).shifted(a_exponent - b_exponent).convert()
    }

    /// `1 / self`, unless that overflows or loses digits. LAPACK divides in those cases as well.
    fn safe_reciprocal(self) -> Option<Self> {
        let reciprocal = Self::real(1.0).over(self);
        let size = reciprocal.modulus();
        (if Self::IS_SINGLE { (size as f32).is_normal() } else { size.is_normal() }).then_some(reciprocal)
    }

    /// A value whose bits carry a row or column index in a message of entries. An `f32` could not equal every index.
    fn carrying(index: usize) -> Self {
        let mut value = Self::zeroed();
        bytes_of_mut(&mut value)[..4].copy_from_slice(&(index as u32).to_ne_bytes());
        value
    }

    /// The index that it is [`carrying`](Self::carrying).
    fn carried(self) -> usize {
        pod_read_unaligned::<u32>(&bytes_of(&self)[..4]) as usize
    }
}

impl Number for f32 {
    type Double = f64;
}

impl Number for f64 {
    type Double = f64;
}

impl Number for Complex32 {
    type Double = Complex;
}

impl Number for Complex {
    type Double = Complex;
}

/// Each value as the nearest of another type.
pub(crate) fn converted<T: Number, U: Number>(values: &[T]) -> Vec<U> {
    values.iter().map(|value| value.convert()).collect()
}

/// The infinity norm, in which NaN counts as infinite.
pub(crate) fn largest<T: Number>(values: &[T]) -> f64 {
    let moduli = values.iter().map(|value| value.modulus());
    moduli.map(|modulus| if modulus.is_nan() { f64::INFINITY } else { modulus }).fold(0.0, f64::max)
}

/// `part / whole`, in which 0 of 0 is 0.
pub(crate) fn ratio(part: f64, whole: f64) -> f64 {
    if part == 0.0 { 0.0 } else { part / whole }
}

/// The largest size of a vector of `part` relative to its counterpart in `whole`.
pub(crate) fn relative_size<T: Number>(part: &[T], whole: &[T], size: usize) -> f64 {
    let pairs = part.chunks(size).zip(whole.chunks(size));
    largest(&pairs.map(|(part, whole)| ratio(largest(part), largest(whole))).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn complex_division_holds_at_both_ends_of_the_range() {
        for shift in [-1060, 0, 1015] {
            let [a, b] = [Complex::new(-4.0, 7.0), Complex::new(2.0, 3.0)].map(|value| value.shifted(shift));
            assert_eq!(a.over(b), Complex::new(1.0, 2.0));
            assert_eq!(Complex::ZERO.over(b), Complex::ZERO);
        }
        assert_eq!([0.0, 1e-40_f32, 2e38, 4.0].map(Number::safe_reciprocal), [None, None, None, Some(0.25)]);
    }

    #[test]
    fn every_index_survives_in_single_precision() {
        for index in [0, 1, (1 << 24) + 1, u32::MAX as usize] {
            assert_eq!([f32::carrying(index).carried(), Complex::carrying(index).carried()], [index; 2]);
        }
    }
}
