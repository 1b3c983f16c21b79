//! Strings, which end with a null in C, and in Fortran have a length and are padded with blanks.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{Argument, Form, InOut, Result, Word};

/// # Safety
///
/// The word is null or a string, which lasts for `'s`.
unsafe fn bytes_of<'s>(word: Word) -> Result<&'s [u8]> {
    let start = word.pointer()?;
    // SAFETY: The caller's promise.
    Ok(unsafe {
        match word.form {
            Form::Fortran | Form::LargeFortran => {
                std::slice::from_raw_parts(start, word.length).trim_ascii_end()
            }
            Form::C | Form::Large => CStr::from_ptr(start.cast()).to_bytes(),
        }
    })
}

impl Argument for String {
    unsafe fn from_word(word: Word) -> Result<Self> {
        // SAFETY: The caller's promise.
        Ok(Self::from_utf8_lossy(unsafe { bytes_of(word) }?).into_owned())
    }
}

impl Argument for PathBuf {
    unsafe fn from_word(word: Word) -> Result<Self> {
        // SAFETY: The caller's promise.
        let bytes = unsafe { bytes_of(word) }?;
        Ok(OsStr::from_bytes(if word.form.is_fortran() { bytes.trim_ascii_start() } else { bytes }).into())
    }
}

/// Room for a string.
pub(crate) struct TextOut(Word);

impl Argument for TextOut {
    unsafe fn from_word(word: Word) -> Result<Self> {
        Ok(Self(word))
    }
}

impl TextOut {
    /// Writes as much as fits into `capacity` bytes with C's null, and returns how much that is.
    pub fn set(&self, text: &str, capacity: usize) -> Result<usize> {
        let Some(room) = capacity.checked_sub(1) else { return Ok(0) };
        let mut length = text.len().min(room);
        let (padding, end) = match self.0.form {
            Form::Fortran | Form::LargeFortran => (b' ', self.0.length),
            Form::C | Form::Large => (0, length + 1),
        };
        length = length.min(end);
        // SAFETY: C has promised `capacity` bytes, and Fortran has passed its string's length.
        let target = unsafe { std::slice::from_raw_parts_mut(self.0.pointer()?, end) };
        target[..length].copy_from_slice(&text.as_bytes()[..length]);
        target[length..].fill(padding);
        Ok(length)
    }

    /// Writes as much as `length` has room for, and sets it to what the whole needs. Only C counts a null in both.
    pub fn set_with_length(&self, text: &str, length: &InOut<usize>) -> Result<()> {
        let (room, null) = (length.get()?, usize::from(!self.0.form.is_fortran()));
        if room > 0 {
            self.set(text, room + 1 - null)?;
        }
        length.set(text.len() + null);
        Ok(())
    }
}

/// The count of C's command line. The library reads the process's own, so it ignores both.
pub(crate) struct Argc;

/// C's command line.
pub(crate) type Argv = Argc;

// The same two, passed by value.
pub(crate) type ArgumentCount = Argc;
pub(crate) type Arguments = Argc;

// The commands and arguments of processes to spawn, which are ignored too.
pub(crate) type Strings = Argc;
pub(crate) type StringLists = Argc;

impl Argument for Argc {
    unsafe fn from_word(_: Word) -> Result<Self> {
        Ok(Self)
    }
}
