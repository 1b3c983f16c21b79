//! The predefined datatypes, as they are on 64-bit Linux with gfortran's default kinds.

/// How a value is stored, which is what an operator needs to compute with it. Truth values are integers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Number {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    /// The x87's extended precision, in the first 10 of 16 bytes.
    F80,
    F128,
    ComplexF16,
    ComplexF32,
    ComplexF64,
    ComplexF80,
    ComplexF128,
    /// A value and an index; see [`Predefined::pair`].
    Pair,
    /// The markers of bounds hold nothing.
    None,
}

impl Number {
    const fn size(self) -> usize {
        match self {
            Self::Pair | Self::None => 0,
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 | Self::ComplexF16 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::ComplexF32 => 8,
            Self::I128 | Self::F80 | Self::F128 | Self::ComplexF64 => 16,
            Self::ComplexF80 | Self::ComplexF128 => 32,
        }
    }
}

/// The groups by which the standard says which operators a type allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Category {
    CInteger,
    FortranInteger,
    Floating,
    Logical,
    Complex,
    Byte,
    MultiLanguage,
    Pair,
    Character,
    Other,
}

const IS_X86: bool = cfg!(target_arch = "x86_64");
const CHAR: Number = if std::ffi::c_char::MIN == 0 { Number::U8 } else { Number::I8 };
const LONG_DOUBLE: Number = if IS_X86 { Number::F80 } else { Number::F128 };
const LONG_DOUBLE_COMPLEX: Number = if IS_X86 { Number::ComplexF80 } else { Number::ComplexF128 };

macro_rules! predefined {
    ($($category:ident { $($variant:ident $name:literal $number:expr,)* })*) => {
        /// A named datatype. It fills a word, since a `Datatype` with padding is copied in pieces that stall the processor.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[repr(usize)]
        pub(crate) enum Predefined {
            $($($variant,)*)*
        }

        impl Predefined {
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$variant => $name,)*)*
                }
            }

            #[inline]
            pub const fn number(self) -> Number {
                use Number::*;
                match self {
                    $($(Self::$variant => $number,)*)*
                }
            }

            #[inline]
            pub const fn category(self) -> Category {
                match self {
                    $($(Self::$variant => Category::$category,)*)*
                }
            }

            /// The bytes of data, without a pair's padding.
            #[inline(always)]
            pub const fn size(self) -> usize {
                match self {
                    $($(Self::$variant => const { Self::$variant.sum_of_members() },)*)*
                }
            }
        }
    };
}

predefined! {
    CInteger {
        SignedChar "MPI_SIGNED_CHAR" I8,
        UnsignedChar "MPI_UNSIGNED_CHAR" U8,
        Short "MPI_SHORT" I16,
        UnsignedShort "MPI_UNSIGNED_SHORT" U16,
        Int "MPI_INT" I32,
        Unsigned "MPI_UNSIGNED" U32,
        Long "MPI_LONG" I64,
        UnsignedLong "MPI_UNSIGNED_LONG" U64,
        LongLong "MPI_LONG_LONG_INT" I64,
        UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" U64,
        Int8 "MPI_INT8_T" I8,
        Int16 "MPI_INT16_T" I16,
        Int32 "MPI_INT32_T" I32,
        Int64 "MPI_INT64_T" I64,
        Uint8 "MPI_UINT8_T" U8,
        Uint16 "MPI_UINT16_T" U16,
        Uint32 "MPI_UINT32_T" U32,
        Uint64 "MPI_UINT64_T" U64,
    }
    FortranInteger {
        Integer "MPI_INTEGER" I32,
        Integer1 "MPI_INTEGER1" I8,
        Integer2 "MPI_INTEGER2" I16,
        Integer4 "MPI_INTEGER4" I32,
        Integer8 "MPI_INTEGER8" I64,
        Integer16 "MPI_INTEGER16" I128,
    }
    Floating {
        Float "MPI_FLOAT" F32,
        Double "MPI_DOUBLE" F64,
        LongDouble "MPI_LONG_DOUBLE" LONG_DOUBLE,
        Float16 "MPIX_C_FLOAT16" F16,
        Bfloat16 "MPIX_BFLOAT16" Bf16,
        Real "MPI_REAL" F32,
        DoublePrecision "MPI_DOUBLE_PRECISION" F64,
        Real2 "MPI_REAL2" F16,
        Real4 "MPI_REAL4" F32,
        Real8 "MPI_REAL8" F64,
        Real16 "MPI_REAL16" F128,
    }
    Logical {
        Bool "MPI_C_BOOL" U8,
        CxxBool "MPI_CXX_BOOL" U8,
        Logical "MPI_LOGICAL" I32,
        Logical1 "MPI_LOGICAL1" I8,
        Logical2 "MPI_LOGICAL2" I16,
        Logical4 "MPI_LOGICAL4" I32,
        Logical8 "MPI_LOGICAL8" I64,
        Logical16 "MPI_LOGICAL16" I128,
    }
    Complex {
        FloatComplex "MPI_C_FLOAT_COMPLEX" ComplexF32,
        CDoubleComplex "MPI_C_DOUBLE_COMPLEX" ComplexF64,
        LongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" LONG_DOUBLE_COMPLEX,
        CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" ComplexF32,
        CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" ComplexF64,
        CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" LONG_DOUBLE_COMPLEX,
        Complex "MPI_COMPLEX" ComplexF32,
        DoubleComplex "MPI_DOUBLE_COMPLEX" ComplexF64,
        Complex4 "MPI_COMPLEX4" ComplexF16,
        Complex8 "MPI_COMPLEX8" ComplexF32,
        Complex16 "MPI_COMPLEX16" ComplexF64,
        Complex32 "MPI_COMPLEX32" ComplexF128,
    }
    Byte {
        Byte "MPI_BYTE" U8,
    }
    MultiLanguage {
        Aint "MPI_AINT" I64,
        Offset "MPI_OFFSET" I64,
        Count "MPI_COUNT" I64,
    }
    Pair {
        FloatInt "MPI_FLOAT_INT" Pair,
        DoubleInt "MPI_DOUBLE_INT" Pair,
        LongInt "MPI_LONG_INT" Pair,
        ShortInt "MPI_SHORT_INT" Pair,
        TwoInt "MPI_2INT" Pair,
        LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair,
        TwoInteger "MPI_2INTEGER" Pair,
        TwoReal "MPI_2REAL" Pair,
        TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair,
    }
    Character {
        Char "MPI_CHAR" CHAR,
        Wchar "MPI_WCHAR" U32,
        Character "MPI_CHARACTER" U8,
    }
    Other {
        Packed "MPI_PACKED" U8,
        Lb "MPI_LB" None,
        Ub "MPI_UB" None,
    }
}

/// The kinds of Fortran number that `MPI_Type_match_size` knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TypeClass {
    Integer,
    Real,
    Complex,
}

impl Predefined {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|known| known.name() == name)
    }

    /// The types of the value and of the index.
    #[inline]
    pub const fn pair(self) -> Option<(Self, Self)> {
        Some(match self {
            Self::FloatInt => (Self::Float, Self::Int),
            Self::DoubleInt => (Self::Double, Self::Int),
            Self::LongInt => (Self::Long, Self::Int),
            Self::ShortInt => (Self::Short, Self::Int),
            Self::TwoInt => (Self::Int, Self::Int),
            Self::LongDoubleInt => (Self::LongDouble, Self::Int),
            Self::TwoInteger => (Self::Integer, Self::Integer),
            Self::TwoReal => (Self::Real, Self::Real),
            Self::TwoDoublePrecision => (Self::DoublePrecision, Self::DoublePrecision),
            _ => return None,
        })
    }

    pub fn pair_of(value: Self, index: Self) -> Option<Self> {
        Self::ALL.iter().copied().find(|known| known.pair() == Some((value, index)))
    }

    pub fn of_size(class: TypeClass, size: usize) -> Option<Self> {
        let candidates: &[Self] = match class {
            TypeClass::Integer => {
                &[Self::Integer1, Self::Integer2, Self::Integer4, Self::Integer8, Self::Integer16]
            }
            TypeClass::Real => &[Self::Real2, Self::Real4, Self::Real8, Self::Real16],
            TypeClass::Complex => &[Self::Complex4, Self::Complex8, Self::Complex16, Self::Complex32],
        };
        candidates.iter().copied().find(|known| known.size() == size)
    }

    const fn sum_of_members(self) -> usize {
        match self.pair() {
            Some((value, index)) => value.number().size() + index.number().size(),
            None => self.number().size(),
        }
    }

    /// The end of the last member. A pair's index is aligned, so there may be a gap before it.
    pub const fn true_extent(self) -> usize {
        match self.pair() {
            Some((value, index)) => value.size().next_multiple_of(index.size()) + index.size(),
            None => self.size(),
        }
    }

    #[inline]
    pub const fn extent(self) -> usize {
        match self.pair() {
            Some(_) => self.true_extent().next_multiple_of(self.alignment()),
            None => self.size(),
        }
    }

    pub const fn alignment(self) -> usize {
        match (self.pair(), self.category()) {
            (Some((value, index)), _) if value.size() > index.size() => value.size(),
            (Some((_, index)), _) => index.size(),
            (None, Category::Complex) => self.size() / 2,
            (None, Category::Other) => 1,
            (None, _) => self.size(),
        }
    }

    #[inline(always)]
    pub const fn is_contiguous(self) -> bool {
        !matches!(self, Self::DoubleInt | Self::LongInt | Self::ShortInt | Self::LongDoubleInt)
    }
}
