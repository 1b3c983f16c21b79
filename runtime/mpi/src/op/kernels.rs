//! The arithmetic of the predefined operators. Where Rust has the type, these are tierlink's own vector kernels.
//!
//! As there, a NaN wins a minimum or a maximum, so that the result does not depend on the order of the operands.

use std::cmp::Ordering;

use bytemuck::{Pod, pod_read_unaligned};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use tierlink::untyped::Reducer;
use tierlink::{And, BitAnd, BitOr, BitXor, Custom, Element, Max, Min, Op, Or, Product, Sum, Xor};

use super::Builtin;
use crate::datatype::{Number, Predefined};

/// `None` if the operator means nothing for the way in which the type is stored.
pub(super) fn reducer(op: Builtin, datatype: Predefined) -> Option<Reducer> {
    let named = |reducer: Option<Reducer>, name| reducer.map(|reducer| reducer.with_element_name(name));
    match datatype.number() {
        Number::I8 => integer::<i8>(op),
        Number::I16 => integer::<i16>(op),
        Number::I32 => integer::<i32>(op),
        Number::I64 => integer::<i64>(op),
        Number::I128 => integer::<i128>(op),
        Number::U8 => integer::<u8>(op),
        Number::U16 => integer::<u16>(op),
        Number::U32 => integer::<u32>(op),
        Number::U64 => integer::<u64>(op),
        Number::F16 => real::<f16>(op),
        Number::Bf16 => real::<bf16>(op),
        Number::F32 => real::<f32>(op),
        Number::F64 => real::<f64>(op),
        Number::F80 => named(wide_real::<X87DoubleExtended>(op), "f80"),
        Number::F128 => named(wide_real::<Quad>(op), "f128"),
        Number::ComplexF16 => named(half_complex(op), "complex f16"),
        Number::ComplexF32 => arithmetic::<Complex32>(op),
        Number::ComplexF64 => arithmetic::<Complex64>(op),
        Number::ComplexF80 => named(wide_complex::<X87DoubleExtended>(op), "complex f80"),
        Number::ComplexF128 => named(wide_complex::<Quad>(op), "complex f128"),
        Number::Pair => named(pair(op, datatype), datatype.name()),
        Number::None => None,
    }
}

fn arithmetic<T: Element>(op: Builtin) -> Option<Reducer>
where
    Sum: Op<T>,
    Product: Op<T>,
{
    match op {
        Builtin::Sum => Some(Reducer::new::<T>(Sum)),
        Builtin::Product => Some(Reducer::new::<T>(Product)),
        _ => None,
    }
}

fn real<T: Element>(op: Builtin) -> Option<Reducer>
where
    Sum: Op<T>,
    Product: Op<T>,
    Min: Op<T>,
    Max: Op<T>,
{
    match op {
        Builtin::Min => Some(Reducer::new::<T>(Min)),
        Builtin::Max => Some(Reducer::new::<T>(Max)),
        _ => arithmetic::<T>(op),
    }
}

fn integer<T: Element>(op: Builtin) -> Option<Reducer>
where
    Sum: Op<T>,
    Product: Op<T>,
    Min: Op<T>,
    Max: Op<T>,
    And: Op<T>,
    Or: Op<T>,
    Xor: Op<T>,
    BitAnd: Op<T>,
    BitOr: Op<T>,
    BitXor: Op<T>,
{
    match op {
        Builtin::And => Some(Reducer::new::<T>(And)),
        Builtin::Or => Some(Reducer::new::<T>(Or)),
        Builtin::Xor => Some(Reducer::new::<T>(Xor)),
        Builtin::BitAnd => Some(Reducer::new::<T>(BitAnd)),
        Builtin::BitOr => Some(Reducer::new::<T>(BitOr)),
        Builtin::BitXor => Some(Reducer::new::<T>(BitXor)),
        _ => real::<T>(op),
    }
}

fn custom<T: Element>(name: &'static str, combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Reducer {
    Reducer::new::<T>(Custom::commutative(name, combine))
}

/// A `long double` or a `REAL*16`, which Rust has no type for, and so computes with in software. Padding may hold anything.
fn wide<F: Float>(bits: u128) -> F {
    F::from_bits(bits & (u128::MAX >> (u128::BITS as usize - F::BITS)))
}

fn wide_real<F: Float + 'static>(op: Builtin) -> Option<Reducer> {
    let (name, combine): (_, fn(F, F) -> F) = match op {
        Builtin::Sum => ("Sum", |a, b| (a + b).value),
        Builtin::Product => ("Product", |a, b| (a * b).value),
        Builtin::Min => ("Min", F::minimum),
        Builtin::Max => ("Max", F::maximum),
        _ => return None,
    };
    Some(custom(name, move |a, b| combine(wide(a), wide(b)).to_bits()))
}

fn wide_complex<F: Float + 'static>(op: Builtin) -> Option<Reducer> {
    type Combine<F> = fn([F; 2], [F; 2]) -> [F; 2];
    let (name, combine): (_, Combine<F>) = match op {
        Builtin::Sum => ("Sum", |[a, b], [c, d]| [(a + c).value, (b + d).value]),
        Builtin::Product => ("Product", |[a, b], [c, d]| {
            [((a * c).value - (b * d).value).value, ((a * d).value + (b * c).value).value]
        }),
        _ => return None,
    };
    Some(custom(name, move |a: [u128; 2], b| combine(a.map(wide), b.map(wide)).map(F::to_bits)))
}

fn half_complex(op: Builtin) -> Option<Reducer> {
    match op {
        Builtin::Sum => Some(Reducer::new::<[f16; 2]>(Sum)),
        Builtin::Product => {
            Some(custom("Product", |[a, b]: [f16; 2], [c, d]| [a * c - b * d, a * d + b * c]))
        }
        _ => None,
    }
}

fn pair(op: Builtin, datatype: Predefined) -> Option<Reducer> {
    use std::convert::identity;
    let (value, index) = datatype.pair()?;
    match (value.number(), index.number()) {
        (Number::I16, Number::I32) => located::<6, i16, _, i32>(op, identity),
        (Number::I32, Number::I32) => located::<8, i32, _, i32>(op, identity),
        (Number::I64, Number::I32) => located::<12, i64, _, i32>(op, identity),
        (Number::F32, Number::I32) => located::<8, f32, _, i32>(op, identity),
        (Number::F64, Number::I32) => located::<12, f64, _, i32>(op, identity),
        (Number::F80, Number::I32) => located::<20, u128, _, i32>(op, wide::<X87DoubleExtended>),
        (Number::F128, Number::I32) => located::<20, u128, _, i32>(op, wide::<Quad>),
        (Number::F32, Number::F32) => located::<8, f32, _, f32>(op, identity),
        (Number::F64, Number::F64) => located::<16, f64, _, f64>(op, identity),
        _ => None,
    }
}

/// On packed pairs of `N` bytes: a value that is stored as `Bits`, and then an index. The lower index wins a tie.
fn located<const N: usize, Bits: Pod, Value: PartialOrd, Index: Pod + PartialOrd>(
    op: Builtin,
    decode: impl Fn(Bits) -> Value + Send + Sync + 'static,
) -> Option<Reducer> {
    let (name, better) = match op {
        Builtin::MinLoc => ("MinAt", Ordering::Less),
        Builtin::MaxLoc => ("MaxAt", Ordering::Greater),
        _ => return None,
    };
    Some(custom(name, move |left: [u8; N], right: [u8; N]| {
        let read = |pair: &[u8; N]| {
            let (value, index) = pair.split_at(size_of::<Bits>());
            (decode(pod_read_unaligned(value)), pod_read_unaligned::<Index>(index))
        };
        let is_nan = |value: &Value| value.partial_cmp(value).is_none();
        let ((a, a_index), (b, b_index)) = (read(&left), read(&right));
        let right_wins = match b.partial_cmp(&a) {
            Some(order) if order != Ordering::Equal => order == better,
            None if is_nan(&a) != is_nan(&b) => is_nan(&b),
            _ => b_index < a_index,
        };
        if right_wins { right } else { left }
    }))
}
