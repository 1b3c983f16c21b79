//! Values, and values with a position.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::{Pod, Zeroable};
use tierlink::{Comm, Min};

/// A complex number of two `f64`, laid out as in C and NumPy. It is the type of the crate num-complex.
pub type Complex = num_complex::Complex<f64>;
/// A complex number of two `f32`.
pub type Complex32 = num_complex::Complex<f32>;

/// What a matrix can hold: `f32`, `f64`, [`Complex32`] or [`Complex`].
pub trait Scalar:
    Pod
    + Debug
    + PartialEq
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + sealed::Sealed
{
    /// Whether it has an imaginary part.
    const IS_COMPLEX: bool;
    /// Whether its parts are `f32`.
    const IS_SINGLE: bool;

    /// The nearest value to that with these parts. A real type drops the second.
    fn from_parts(re: f64, im: f64) -> Self;

    /// The real and imaginary parts.
    fn parts(self) -> (f64, f64);

    /// The absolute value.
    #[inline]
    fn modulus(self) -> f64 {
        let (re, im) = self.parts();
        if !Self::IS_COMPLEX {
            return re.abs();
        }
        // `hypot` is several times slower, and needed only where the squares leave the range.
        let square = re * re + im * im;
        if square.is_normal() { square.sqrt() } else { re.hypot(im) }
    }

    /// The nearest value of another type. A real type drops the imaginary part.
    #[inline]
    fn convert<U: Scalar>(self) -> U {
        let (re, im) = self.parts();
        U::from_parts(re, im)
    }

    /// Whether no part is infinite or NaN.
    #[inline]
    fn has_finite_parts(self) -> bool {
        let (re, im) = self.parts();
        re.is_finite() && im.is_finite()
    }
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! scalars {
    ($real:ty, $complex:ty, is_single = $is_single:literal) => {
        impl sealed::Sealed for $real {}
        impl sealed::Sealed for $complex {}

        impl Scalar for $real {
            const IS_COMPLEX: bool = false;
            const IS_SINGLE: bool = $is_single;

            #[inline]
            fn from_parts(re: f64, _: f64) -> Self {
                re as $real
            }

            #[inline]
            fn parts(self) -> (f64, f64) {
                (self.into(), 0.0)
            }
        }

        impl Scalar for $complex {
            const IS_COMPLEX: bool = true;
            const IS_SINGLE: bool = $is_single;

            #[inline]
            fn from_parts(re: f64, im: f64) -> Self {
                Self::new(re as $real, im as $real)
            }

            #[inline]
            fn parts(self) -> (f64, f64) {
                (self.re.into(), self.im.into())
            }
        }
    };
}

scalars!(f32, Complex32, is_single = true);
scalars!(f64, Complex, is_single = false);

/// A value at a row and column, both counted from 0. It is packed so that it is `Pod` for any `T`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Entry<T> {
    pub row: u32,
    pub col: u32,
    pub value: T,
}

tierlink::describe_element!(Entry<f32> { row, col, value });
tierlink::describe_element!(Entry<Complex32> { row, col, value });
tierlink::describe_element!(Entry<f64> { row, col, value });
tierlink::describe_element!(Entry<Complex> { row, col, value });

impl<T> Entry<T> {
    /// Indices fit because every shape is checked against [`Shape::MAX_SIDE`](crate::Shape::MAX_SIDE).
    #[inline]
    pub fn new(row: usize, col: usize, value: T) -> Self {
        Self { row: row as u32, col: col as u32, value }
    }
}

/// Names the first value that is not finite among all ranks' `entries`, which have global indices.
pub(crate) fn first_not_finite<T: Scalar>(
    comm: &Comm,
    entries: impl Iterator<Item = Entry<T>>,
) -> tierlink::Result<Option<String>> {
    let faulty = entries.filter(|entry| !{ entry.value }.has_finite_parts());
    let mut first = [faulty.map(|it| u64::from(it.row) << 32 | u64::from(it.col)).min().unwrap_or(u64::MAX)];
    comm.allreduce(&mut first, Min)?;
    let (row, col) = ((first[0] >> 32) + 1, (first[0] & 0xffff_ffff) + 1);
    Ok((first != [u64::MAX]).then(|| format!("the value in row {row}, column {col}")))
}
