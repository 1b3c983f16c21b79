//! The binary interfaces: how handles, constants, statuses and strings look to C and Fortran.
//!
//! One library serves both MPICH's interface and the standard one. They differ only in constants, in the size of
//! handles in memory and in statuses, so the choice is made once, at run time.
//!
//! A parameter is made only by [`Argument::from_word`], whose caller vouches that the program keeps MPI's rules for its
//! pointers. That is why the parameters' methods are safe, and why the interface's functions need no `unsafe`.

#![allow(unsafe_code, reason = "this is where the program's pointers are followed")]

pub(crate) mod allocations;
mod arrays;
mod buffers;
mod callbacks;
pub(crate) mod codes;
pub(crate) mod constants;
pub(crate) mod direct;
pub(crate) mod entry;
mod fortran;
mod handles;
mod keys;
mod proxied;
mod sentinels;
mod statuses;
mod strings;
mod table;
pub(crate) mod tools;
mod values;

use std::sync::LazyLock;

pub(crate) use self::arrays::*;
pub(crate) use self::buffers::*;
pub(crate) use self::callbacks::*;
pub(crate) use self::codes::error_code;
use self::constants::Constant;
pub(crate) use self::entry::raise_on;
pub(crate) use self::handles::*;
pub(crate) use self::keys::{KeyFunctions, Width};
pub(crate) use self::proxied::Proxied;
pub(crate) use self::statuses::*;
pub(crate) use self::strings::*;
pub(crate) use self::table::Table;
pub(crate) use self::values::*;
pub(crate) use crate::error::{Class, Error, Result};

// A pointer to a 64-bit integer is passed where the program expects one to 32 bits.
const _: () = assert!(cfg!(all(target_endian = "little", target_pointer_width = "64")));

static IS_STANDARD: LazyLock<bool> = LazyLock::new(|| crate::loaded::has_library("libmpi_abi.so"));

/// Whether the program was built for the standard interface, and not for MPICH's.
#[inline(always)]
pub(crate) fn is_standard() -> bool {
    *IS_STANDARD
}

impl Constant {
    #[inline(always)]
    pub(crate) fn get(self) -> i32 {
        if is_standard() { self.standard } else { self.mpich }
    }
}

/// Which of a function's symbols was called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    C,
    /// C's form for large counts, whose name ends in `_c`.
    Large,
    Fortran,
    /// What `mpi_f08` chooses for large counts.
    LargeFortran,
}

impl Form {
    #[inline(always)]
    pub fn is_fortran(self) -> bool {
        matches!(self, Self::Fortran | Self::LargeFortran)
    }

    #[inline(always)]
    pub fn is_large(self) -> bool {
        matches!(self, Self::Large | Self::LargeFortran)
    }
}

/// An argument as it was passed, in a register or on the stack.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Word {
    pub bits: usize,
    /// Of a Fortran string, or of the room for a [`DetachedBuffer`].
    pub length: usize,
    pub form: Form,
    /// The parameter's name.
    pub name: &'static str,
}

impl Word {
    /// The handle that the word is or points to.
    ///
    /// # Safety
    ///
    /// If it is a pointer, it is null or points to a handle.
    pub unsafe fn handle(self, is_pointer: bool) -> Option<u32> {
        if !is_pointer && !self.form.is_fortran() {
            return Some(self.bits as u32);
        }
        // SAFETY: The caller's promise.
        Some(unsafe { self.pointer().ok()?.cast::<u32>().read_unaligned() })
    }

    /// The word as a pointer, which must not be null.
    #[inline(always)]
    fn pointer(self) -> Result<*mut u8> {
        if self.bits == 0 {
            return Err(refuse(self.name, Class::Arg, "is a null pointer"));
        }
        Ok(self.bits as *mut u8)
    }
}

/// The error for a bad argument. `complaint` follows the parameter's name.
#[cold]
fn refuse(name: &str, class: Class, complaint: impl std::fmt::Display) -> Error {
    Error::new(class, format_args!("the argument `{name}` {complaint}"))
}

/// A type that a function's parameter may have.
pub(crate) trait Argument: Sized {
    /// # Safety
    ///
    /// If the parameter is a pointer in this form, it is null or points to what the standard demands of it, for as long
    /// as the standard demands.
    unsafe fn from_word(word: Word) -> Result<Self>;
}

impl Argument for Form {
    #[inline(always)]
    unsafe fn from_word(word: Word) -> Result<Self> {
        Ok(word.form)
    }
}
