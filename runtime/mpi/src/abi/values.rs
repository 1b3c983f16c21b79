//! Parameters that are one number, passed by value or through a pointer.

use std::marker::PhantomData;

use super::constants::{MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_PROC_NULL, MPI_ROOT, MPI_UNDEFINED};
use super::{Argument, Class, Form, Result, Word, refuse};
pub(crate) use crate::status::{Peer, Tag};

pub(crate) type Int = i32;
pub(crate) type Aint = isize;
pub(crate) type Offset = i64;
pub(crate) type Count = i64;

/// A count, which is not negative.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Length(pub usize);

/// An `int` that is an `MPI_Count` in the large form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Wide(pub i64);

/// An `int` that is an `MPI_Aint` in the large form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Displacement(pub isize);

/// An `MPI_Aint` that is an `MPI_Count` in the large form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct WideAint(pub isize);

/// An `MPI_Aint` that is a default integer in Fortran, in the removed calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct OldAint(pub isize);

/// A place in an array, which Fortran counts from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Index(pub usize);

/// An address that the library only keeps or hands out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pointer(pub usize);

/// A [`Pointer`] that is a default integer in Fortran, in the deprecated calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct OldPointer(pub usize);

/// What is an integer to the program.
pub(crate) trait Value: Sized {
    /// Whether it has 64 bits in memory, and not 32.
    #[inline(always)]
    fn is_wide(_form: Form) -> bool {
        false
    }
}

pub(crate) trait Decode: Value {
    /// `name` is the parameter's.
    fn decode(number: i64, form: Form, name: &'static str) -> Result<Self>;
}

pub(crate) trait Encode: Value {
    fn encode(self, form: Form) -> i64;
}

/// # Safety
///
/// `array` has an element of this index.
#[inline(always)]
pub(super) unsafe fn load<V: Value>(array: *const u8, index: usize, form: Form) -> i64 {
    // SAFETY: The caller's promise.
    unsafe {
        match V::is_wide(form) {
            true => array.cast::<i64>().add(index).read_unaligned(),
            false => array.cast::<i32>().add(index).read_unaligned().into(),
        }
    }
}

/// # Safety
///
/// `array` has an element of this index, which may be written.
#[inline(always)]
pub(super) unsafe fn store<V: Encode>(array: *mut u8, index: usize, form: Form, value: V) {
    let number = value.encode(form);
    // SAFETY: The caller's promise.
    unsafe {
        match V::is_wide(form) {
            true => array.cast::<i64>().add(index).write_unaligned(number),
            false => array.cast::<i32>().add(index).write_unaligned(number.try_into().unwrap_or(UNDEFINED)),
        }
    }
}

/// It is the same in both interfaces.
const UNDEFINED: i32 = MPI_UNDEFINED.mpich;

impl<V: Decode> Argument for V {
    #[inline(always)]
    unsafe fn from_word(word: Word) -> Result<Self> {
        let number = match word.form {
            // SAFETY: Fortran passes every value by its address.
            Form::Fortran | Form::LargeFortran => unsafe { load::<V>(word.pointer()?, 0, word.form) },
            form if V::is_wide(form) => word.bits as i64,
            _ => (word.bits as i32).into(),
        };
        V::decode(number, word.form, word.name)
    }
}

/// A value that is checked only when it is used, as one that matters only at the root.
pub(crate) struct Lazy<V>(Word, PhantomData<V>);

impl<V> Clone for Lazy<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Lazy<V> {}

impl<V> Argument for Lazy<V> {
    #[inline(always)]
    unsafe fn from_word(word: Word) -> Result<Self> {
        Ok(Self(word, PhantomData))
    }
}

impl<V: Argument> Lazy<V> {
    #[inline(always)]
    pub fn get(&self) -> Result<V> {
        // SAFETY: What was promised when this was made.
        unsafe { V::from_word(self.0) }
    }
}

/// A pointer to one value.
pub(crate) struct Out<V>(Word, PhantomData<V>);

pub(crate) type InOut<V> = Out<V>;

impl<V> Argument for Out<V> {
    #[inline(always)]
    unsafe fn from_word(word: Word) -> Result<Self> {
        word.pointer()?;
        Ok(Self(word, PhantomData))
    }
}

impl<V: Encode> Out<V> {
    #[inline(always)]
    pub fn set(&self, value: V) {
        // SAFETY: The pointer is not null, and so points to a value.
        unsafe { store(self.0.bits as *mut u8, 0, self.0.form, value) }
    }
}

impl<V: Decode> Out<V> {
    #[inline(always)]
    pub fn get(&self) -> Result<V> {
        // SAFETY: The pointer is not null, and so points to a value.
        V::decode(unsafe { load::<V>(self.0.bits as *const u8, 0, self.0.form) }, self.0.form, self.0.name)
    }
}

/// Implements the three traits for a type, from whether it is wide, its decoding and its encoding.
macro_rules! values {
    ($($type:ty: |$form:ident| $is_wide:expr, |$number:ident, $name:ident| $decode:expr, |$value:ident| $encode:expr;)*) => {$(
        #[allow(unused_variables)]
        impl Value for $type {
            #[inline(always)]
            fn is_wide($form: Form) -> bool {
                $is_wide
            }
        }

        #[allow(unused_variables)]
        impl Decode for $type {
            #[inline(always)]
            fn decode($number: i64, $form: Form, $name: &'static str) -> Result<Self> {
                Ok($decode)
            }
        }

        #[allow(unused_variables)]
        impl Encode for $type {
            #[inline(always)]
            fn encode(self, $form: Form) -> i64 {
                let $value = self;
                $encode
            }
        }
    )*};
}

values! {
    i32: |form| false, |number, name| number as i32, |value| value.into();
    i64: |form| true, |number, name| number, |value| value;
    isize: |form| true, |number, name| number as isize, |value| value as i64;
    usize: |form| false, |number, name| natural(number, name)?, |value| value as i64;
    bool: |form| false, |number, name| number != 0, |value| value.into();
    OldAint: |form| !form.is_fortran(), |number, name| Self(number as isize), |value| value.0 as i64;
    Length: |form| form.is_large(), |number, name| Self(length(number, name)?), |value| value.0 as i64;
    Wide: |form| form.is_large(), |number, name| Self(number), |value| value.0;
    Displacement: |form| form.is_large(), |number, name| Self(number as isize), |value| value.0 as i64;
    WideAint: |form| true, |number, name| Self(number as isize), |value| value.0 as i64;
    Pointer: |form| true, |number, name| Self(number as usize), |value| value.0 as i64;
    OldPointer: |form| !form.is_fortran(),
        |number, name| Self(number as usize),
        |value| if form.is_fortran() { (value.0 as i32).into() } else { value.0 as i64 };
    Index: |form| false,
        |number, name| Self(natural(number - i64::from(form.is_fortran()), name)?),
        |value| value.0 as i64 + i64::from(form.is_fortran());
    Peer: |form| false, |number, name| peer(number as i32, name)?, |value| peer_number(value).into();
    Tag: |form| false, |number, name| tag(number as i32, name)?, |value| tag_number(value).into();
}

/// `None` is `MPI_UNDEFINED`.
macro_rules! or_undefined {
    ($($type:ty),*) => {
        values! {$(
            Option<$type>: |form| <$type>::is_wide(form),
                |number, name| (number != i64::from(UNDEFINED)).then(|| <$type>::decode(number, form, name)).transpose()?,
                |value| value.map_or(UNDEFINED.into(), |value| value.encode(form));
        )*}
    };
}

or_undefined!(usize, i32, i64, Length, Index);

#[inline(always)]
fn length(number: i64, name: &str) -> Result<usize> {
    usize::try_from(number).map_err(|_| negative(number, name, Class::Count))
}

#[inline(always)]
fn natural(number: i64, name: &str) -> Result<usize> {
    let class = || match name {
        "root" => Class::Root,
        _ if name.contains("count") => Class::Count,
        _ if name.contains("rank") || name.contains("leader") => Class::Rank,
        _ => Class::Arg,
    };
    usize::try_from(number).map_err(|_| negative(number, name, class()))
}

#[cold]
fn negative(number: i64, name: &str, class: Class) -> super::Error {
    refuse(name, class, format_args!("must not be negative, but is {number}"))
}

#[inline(always)]
pub(super) fn peer(number: i32, name: &str) -> Result<Peer> {
    Ok(match number {
        0.. => Peer::Rank(number as usize),
        _ if number == MPI_ANY_SOURCE.get() => Peer::Any,
        _ if number == MPI_PROC_NULL.get() => Peer::Null,
        _ if number == MPI_ROOT.get() => Peer::Root,
        _ => {
            return Err(negative(
                number.into(),
                name,
                if name == "root" { Class::Root } else { Class::Rank },
            ));
        }
    })
}

#[inline(always)]
pub(super) fn peer_number(peer: Peer) -> i32 {
    match peer {
        Peer::Rank(rank) => rank as i32,
        Peer::Any => MPI_ANY_SOURCE.get(),
        Peer::Null => MPI_PROC_NULL.get(),
        Peer::Root => MPI_ROOT.get(),
    }
}

#[inline(always)]
pub(super) fn tag(number: i32, name: &str) -> Result<Tag> {
    match number {
        0.. => Ok(Tag::Value(number as u32)),
        _ if number == MPI_ANY_TAG.get() => Ok(Tag::Any),
        _ => Err(negative(number.into(), name, Class::Tag)),
    }
}

#[inline(always)]
pub(super) fn tag_number(tag: Tag) -> i32 {
    match tag {
        Tag::Value(tag) => tag as i32,
        Tag::Any => MPI_ANY_TAG.get(),
    }
}

/// Lets an enum be a parameter, with a constant for each of its variants and the class of any other number.
macro_rules! enumeration {
    ($type:ty, $class:expr, { $($variant:ident = $constant:ident),* $(,)? }) => {
        impl $crate::abi::Value for $type {}

        impl $crate::abi::Decode for $type {
            fn decode(number: i64, _: $crate::abi::Form, name: &'static str) -> $crate::abi::Result<Self> {
                $(if number == i64::from($crate::abi::constants::$constant.get()) {
                    return Ok(Self::$variant);
                })*
                Err($crate::abi::none_of(name, $class, number, &[$(stringify!($constant)),*]))
            }
        }

        impl $crate::abi::Encode for $type {
            fn encode(self, _: $crate::abi::Form) -> i64 {
                match self {
                    $(Self::$variant => $crate::abi::constants::$constant.get().into(),)*
                }
            }
        }
    };
}
pub(crate) use enumeration;

pub(crate) fn none_of(name: &str, class: Class, number: i64, constants: &[&str]) -> super::Error {
    refuse(name, class, format_args!("is {number}, but must be one of {}", constants.join(", ")))
}
