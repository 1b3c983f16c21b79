use bytemuck::Pod;
use half::f16;

use super::*;
use crate::datatype::{Category, Constructor, Number};

fn applied<T: Pod>(op: Builtin, datatype: Predefined, input: &[T], inout: &[T]) -> Vec<T> {
    let mut result = inout.to_vec();
    op.apply(datatype, bytemuck::cast_slice(input), bytemuck::cast_slice_mut(&mut result)).unwrap();
    result
}

#[test]
fn every_type_that_an_operator_takes_has_a_kernel_of_its_size() {
    for &op in Builtin::ALL.iter().filter(|op| op.reduces()) {
        for &datatype in Predefined::ALL {
            let size = op.reducer(datatype).ok().map(Reducer::element_size);
            assert_eq!(size, op.check(datatype).ok().map(|()| datatype.size()), "{op:?} {datatype:?}");
            assert!(size.is_none() || datatype.category() != Category::Other);
        }
    }
}

#[test]
fn refuses_what_the_standard_leaves_undefined() {
    let refusal = |op: Builtin, datatype: Predefined| Op::Builtin(op).on(&datatype.into()).err().unwrap();
    assert_eq!(
        refusal(Builtin::BitOr, Predefined::Double).to_string(),
        "MPI_BOR is not defined for MPI_DOUBLE"
    );
    assert_eq!(refusal(Builtin::Max, Predefined::FloatComplex).class(), Class::Op);
    assert_eq!(refusal(Builtin::MinLoc, Predefined::Int).class(), Class::Op);
    assert_eq!(
        refusal(Builtin::Replace, Predefined::Int).to_string(),
        "MPI_REPLACE serves only one-sided calls"
    );
}

#[test]
fn integers_keep_their_sign_and_truth_is_one() {
    assert_eq!(applied(Builtin::Max, Predefined::Int, &[-1, 5], &[2, 3]), [2, 5]);
    assert_eq!(applied(Builtin::Max, Predefined::Unsigned, &[-1, 5], &[2, 3]), [-1, 5]);
    assert_eq!(applied(Builtin::Xor, Predefined::Logical, &[2, 0, 0], &[4, 7, 0]), [0, 1, 0]);
    assert_eq!(applied(Builtin::Replace, Predefined::Int, &[1], &[2]), [1]);
    assert_eq!(applied(Builtin::NoOp, Predefined::Int, &[1], &[2]), [2]);
}

#[test]
fn wide_numbers_keep_all_their_bits() {
    let quad = |exponent: u128, fraction: u128| (0x3fff + exponent) << 112 | fraction;
    assert_eq!(applied(Builtin::Sum, Predefined::Real16, &[quad(0, 1)], &[quad(0, 3)]), [quad(1, 2)]);
    let (one, minus_one) = (quad(0, 0), quad(0, 0) | 1 << 127);
    assert_eq!(applied(Builtin::Product, Predefined::Complex32, &[0, one], &[0, one]), [minus_one, 0]);
    let i = [f16::ZERO, f16::ONE];
    assert_eq!(applied(Builtin::Product, Predefined::Complex4, &i, &i), [f16::NEG_ONE, f16::ZERO]);
    if Predefined::LongDouble.number() == Number::F80 {
        let extended = |exponent: u128, fraction: u128| (0x3fff + exponent) << 64 | 1 << 63 | fraction;
        let padded = extended(0, 1) | 0xabcd << 100;
        assert_eq!(
            applied(Builtin::Sum, Predefined::LongDouble, &[padded], &[extended(0, 3)]),
            [extended(1, 2)]
        );
        assert_eq!(
            applied(Builtin::Min, Predefined::LongDouble, &[padded], &[extended(0, 3)]),
            [extended(0, 1)]
        );
    }
}

#[test]
fn the_lower_index_wins_a_tie_and_a_nan_wins_always() {
    let pair = |value: f64, index: i32| [&value.to_ne_bytes()[..], &index.to_ne_bytes()].concat();
    for (op, winner, loser) in [
        (Builtin::MaxLoc, pair(2.0, 9), pair(1.0, 0)),
        (Builtin::MinLoc, pair(1.0, 9), pair(2.0, 0)),
        (Builtin::MaxLoc, pair(1.0, 3), pair(1.0, 4)),
        (Builtin::MinLoc, pair(f64::NAN, 9), pair(1.0, 0)),
        (Builtin::MinLoc, pair(f64::NAN, 1), pair(f64::NAN, 2)),
    ] {
        assert_eq!(applied(op, Predefined::DoubleInt, &winner, &loser), winner);
        assert_eq!(applied(op, Predefined::DoubleInt, &loser, &winner), winner);
    }
}

#[test]
fn reduces_scattered_buffers_locally() {
    let spaced = Constructor::Resized { old: Predefined::Int.into(), lb: 0, extent: 12 };
    let spaced = Datatype::new(spaced).unwrap().committed();
    let numbers = |factor| (0..5000).map(|number| number * factor).collect::<Vec<i32>>();
    let (input, inout) = (Buffer::from_vec(numbers(1), spaced.clone()), Buffer::from_vec(numbers(2), spaced));
    Op::Builtin(Builtin::Sum).reduce_local(&input, &inout).unwrap();
    assert_eq!(inout.to_vec::<i32>(), numbers(3));
}
