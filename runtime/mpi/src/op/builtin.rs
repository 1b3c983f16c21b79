//! The predefined operators, and the types that each takes.
//!
//! They also take a derived datatype that is made of one such type. `long double` and `REAL*16` are computed
//! in software, correctly rounded but without vectors.

#![allow(unsafe_code)]

use std::sync::OnceLock;

use tierlink::untyped::Reducer;

use super::kernels;
use crate::datatype::{Buffer, Category, Predefined};
use crate::error::{Class, Error, Result};

/// Scattered operands are packed so many bytes at a time, which stay in the first-level cache.
const PIECE_BYTES: usize = 8 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Builtin {
    Max,
    Min,
    Sum,
    Product,
    And,
    BitAnd,
    Or,
    BitOr,
    Xor,
    BitXor,
    MinLoc,
    MaxLoc,
    Replace,
    NoOp,
}

impl Builtin {
    pub const ALL: &[Self] = {
        use Builtin::*;
        &[Max, Min, Sum, Product, And, BitAnd, Or, BitOr, Xor, BitXor, MinLoc, MaxLoc, Replace, NoOp]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Max => "MPI_MAX",
            Self::Min => "MPI_MIN",
            Self::Sum => "MPI_SUM",
            Self::Product => "MPI_PROD",
            Self::And => "MPI_LAND",
            Self::BitAnd => "MPI_BAND",
            Self::Or => "MPI_LOR",
            Self::BitOr => "MPI_BOR",
            Self::Xor => "MPI_LXOR",
            Self::BitXor => "MPI_BXOR",
            Self::MinLoc => "MPI_MINLOC",
            Self::MaxLoc => "MPI_MAXLOC",
            Self::Replace => "MPI_REPLACE",
            Self::NoOp => "MPI_NO_OP",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|builtin| builtin.name() == name)
    }

    /// Whether it serves reductions. The others only accumulate into windows.
    pub fn reduces(self) -> bool {
        !matches!(self, Self::Replace | Self::NoOp)
    }

    /// Beyond the standard, characters count as integers and the logical operators take every integer. The usual MPI
    /// libraries allow both, and programs rely on it.
    fn takes(self, category: Category) -> bool {
        use Category::*;
        let is_integer = matches!(category, CInteger | FortranInteger | MultiLanguage | Character);
        match self {
            Self::Max | Self::Min => is_integer || category == Floating,
            Self::Sum | Self::Product => is_integer || matches!(category, Floating | Complex),
            Self::And | Self::Or | Self::Xor => is_integer || category == Logical,
            Self::BitAnd | Self::BitOr | Self::BitXor => is_integer || category == Byte,
            Self::MinLoc | Self::MaxLoc => category == Pair,
            Self::Replace | Self::NoOp => true,
        }
    }

    pub fn check(self, datatype: Predefined) -> Result<()> {
        if self.takes(datatype.category()) { Ok(()) } else { Err(self.refuse(datatype)) }
    }

    /// Its kernel for packed elements of a type.
    #[inline(always)]
    pub fn reducer(self, datatype: Predefined) -> Result<&'static Reducer> {
        type Row = [OnceLock<Option<Reducer>>; Predefined::ALL.len()];
        static REDUCERS: [Row; Builtin::ALL.len()] = [const { [const { OnceLock::new() }; _] }; _];
        let make = || kernels::reducer(self, datatype).filter(|_| self.takes(datatype.category()));
        let reducer = REDUCERS[self as usize][datatype as usize].get_or_init(make);
        reducer.as_ref().ok_or_else(|| self.refuse(datatype))
    }

    /// Sets each element of `inout` to `input op inout`. Both are packed and equally long, and need not be aligned.
    #[inline]
    pub fn apply(self, datatype: Predefined, input: &[u8], inout: &mut [u8]) -> Result<()> {
        match self {
            Self::Replace => inout.copy_from_slice(input),
            Self::NoOp => {}
            _ => self.reducer(datatype)?.apply(input, inout),
        }
        Ok(())
    }

    #[cold]
    fn refuse(self, datatype: Predefined) -> Error {
        match self.reduces() {
            true => {
                Error::new(Class::Op, format_args!("{} is not defined for {}", self.name(), datatype.name()))
            }
            false => Error::new(Class::Op, format_args!("{} serves only one-sided calls", self.name())),
        }
    }
}

/// Sets each element of `inout` to `input op inout`.
pub(super) fn reduce_buffers(reducer: &Reducer, input: &Buffer, inout: &Buffer) {
    let bytes = inout.bytes().min(input.bytes());
    if let (Some(left), Some(right)) = (input.contiguous(), inout.contiguous())
        && left.addr().abs_diff(right.addr()) >= bytes
    {
        // SAFETY: each buffer vouches for so many bytes, and they do not overlap.
        let (left, right) = unsafe {
            (std::slice::from_raw_parts(left, bytes), std::slice::from_raw_parts_mut(right, bytes))
        };
        return reducer.apply(left, right);
    }
    let step = PIECE_BYTES / reducer.element_size() * reducer.element_size();
    let (mut left, mut right) = ([0; PIECE_BYTES], [0; PIECE_BYTES]);
    for position in (0..bytes).step_by(step) {
        let len = step.min(bytes - position);
        input.read_at(position, &mut left[..len]);
        inout.read_at(position, &mut right[..len]);
        reducer.apply(&left[..len], &mut right[..len]);
        inout.write_at(position, &right[..len]);
    }
}
