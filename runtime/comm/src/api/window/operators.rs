//! The operators and element types that a target can apply with no help from its program. Each pair has a code.

use crate::element::Element;
use crate::engine::window::Operators;
use crate::op::{BitAnd, BitOr, BitXor, Max, Min, Op, Product, Sum};

mod sealed {
    pub trait Coded {
        const CODE: u8;
    }
}
use sealed::Coded;

/// The elements that a [`Window`](super::Window) can accumulate: the integers of up to 64 bits, `f32` and `f64`.
pub trait Number: Element + Coded {}

/// The operators that a [`Window`](super::Window) can accumulate with: [`Sum`], [`Product`], [`Min`] and [`Max`], and for
/// integers [`BitAnd`], [`BitOr`] and [`BitXor`].
#[diagnostic::on_unimplemented(
    message = "a window cannot accumulate `{T}` with `{Self}`",
    note = "for any other change, take the target's lock, get, and put"
)]
pub trait WindowOp<T>: Op<T> + Coded {}

pub(super) fn code_of<T: Number, O: WindowOp<T>>() -> u16 {
    u16::from_le_bytes([T::CODE, O::CODE])
}

pub(super) const OPERATORS: Operators = Operators {
    element_bytes: |code| find(code).map(|(bytes, _)| bytes),
    apply: |code, target, operand| {
        if let Some((_, apply)) = find(code) {
            apply(target, operand);
        }
    },
};

fn combine<T: Element, O: Op<T> + Default>(target: &mut [u8], operand: &[u8]) {
    for (target, operand) in target.chunks_exact_mut(size_of::<T>()).zip(operand.chunks_exact(size_of::<T>()))
    {
        let result =
            O::default().combine(bytemuck::pod_read_unaligned(target), bytemuck::pod_read_unaligned(operand));
        target.copy_from_slice(bytemuck::bytes_of(&result));
    }
}

macro_rules! codes {
    ($($coded:ty = $code:literal),+) => {$(
        impl Coded for $coded {
            const CODE: u8 = $code;
        }
    )+};
}
codes!(Sum = 0, Product = 1, Min = 2, Max = 3, BitAnd = 4, BitOr = 5, BitXor = 6);
codes!(
    u8 = 0,
    u16 = 1,
    u32 = 2,
    u64 = 3,
    usize = 4,
    i8 = 5,
    i16 = 6,
    i32 = 7,
    i64 = 8,
    isize = 9,
    f32 = 10,
    f64 = 11
);

type Combine = fn(&mut [u8], &[u8]);

macro_rules! table {
    ($($($number:ty),+ => $ops:tt;)+) => {
        $($(
            impl Number for $number {}
            table!(@allow $number, $ops);
        )+)+

        /// The length of an element, and the function that combines them.
        fn find(code: u16) -> Option<(usize, Combine)> {
            let [number, op] = code.to_le_bytes();
            match number {
                $($(<$number>::CODE => Some((size_of::<$number>(), table!(@find op, $number, $ops))),)+)+
                _ => None,
            }
        }
    };
    (@allow $number:ty, [$($op:ty),+]) => { $(impl WindowOp<$number> for $op {})+ };
    (@find $code:ident, $number:ty, [$($op:ty),+]) => {
        match $code {
            $(<$op>::CODE => combine::<$number, $op>,)+
            _ => return None,
        }
    };
}
table! {
    u8, u16, u32, u64, usize, i8, i16, i32, i64, isize => [Sum, Product, Min, Max, BitAnd, BitOr, BitXor];
    f32, f64 => [Sum, Product, Min, Max];
}
