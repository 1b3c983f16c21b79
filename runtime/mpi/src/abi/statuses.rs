//! Statuses, which are arrays of integers alike in C and Fortran.
//!
//! Besides the three public fields, two neighbouring integers hold the length in bytes and whether the request was
//! cancelled. They come first in MPICH's interface, and follow the public fields in the standard one.

use super::constants::{Constant, MPI_F_ERROR, MPI_F_SOURCE, MPI_F_STATUS_SIZE, MPI_F_TAG};
use super::values::{peer, peer_number, tag, tag_number};
use super::{Argument, Class, Peer, Result, Tag, Word, refuse, sentinels};
use crate::status::Status;

/// The low 32 bits of the length.
const LENGTH_LOW: Constant = Constant { name: "count_lo", mpich: 0, standard: 3 };
/// The rest of the length, above one bit for a cancelled request.
const LENGTH_HIGH: Constant = Constant { name: "count_hi_and_cancelled", mpich: 1, standard: 4 };

/// A status that must be there.
#[derive(Clone, Copy)]
pub(crate) struct StatusMut(*mut i32);

pub(crate) type StatusIn = StatusMut;

// The same, where C sees them as Fortran's.
pub(crate) type FortranStatusIn = StatusMut;
pub(crate) type FortranStatusMut = StatusMut;
pub(crate) type F08StatusIn = StatusMut;
pub(crate) type F08StatusMut = StatusMut;

/// A status that may be `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub(crate) struct StatusOut(Option<StatusMut>);

/// An array that may be `MPI_STATUSES_IGNORE`.
#[derive(Clone, Copy)]
pub(crate) struct Statuses(Word);

/// A status of the library's own, which a callback of the program's fills in.
#[derive(Default)]
pub(crate) struct StatusMemory([i32; MPI_F_STATUS_SIZE.standard as usize]);

#[inline(always)]
fn is_ignored(word: Word) -> bool {
    let sentinels = sentinels::of(word.form);
    word.bits == sentinels.status_ignore || word.bits == sentinels.statuses_ignore
}

impl Argument for StatusMut {
    unsafe fn from_word(word: Word) -> Result<Self> {
        if is_ignored(word) {
            return Err(refuse(word.name, Class::Arg, "cannot be MPI_STATUS_IGNORE here"));
        }
        Ok(Self(word.pointer()?.cast()))
    }
}

impl StatusMut {
    fn read(&self, field: Constant) -> i32 {
        // SAFETY: It points to a status, and the field lies within one.
        unsafe { self.0.add(field.get() as usize).read_unaligned() }
    }

    #[inline(always)]
    fn write(&self, field: Constant, value: i32) {
        // SAFETY: It points to a status, and the field lies within one.
        unsafe { self.0.add(field.get() as usize).write_unaligned(value) }
    }

    /// The program may have left anything in a status, so a source or tag that is none counts as any.
    pub fn get(&self) -> Status {
        let high = self.read(LENGTH_HIGH) as u32;
        Status {
            source: peer(self.read(MPI_F_SOURCE), "").unwrap_or(Peer::Any),
            tag: tag(self.read(MPI_F_TAG), "").unwrap_or(Tag::Any),
            bytes: u64::from(high >> 1) << 32 | u64::from(self.read(LENGTH_LOW) as u32),
            is_cancelled: high & 1 != 0,
        }
    }

    /// Sets all but the error field.
    #[inline(always)]
    pub fn set(&self, status: Status) {
        self.set_source(peer_number(status.source));
        self.set_tag(tag_number(status.tag));
        self.set_private(status.bytes, status.is_cancelled);
    }

    /// Leaves the public fields as they are.
    #[inline(always)]
    pub fn set_private(&self, bytes: u64, is_cancelled: bool) {
        self.write(LENGTH_LOW, bytes as i32);
        self.write(LENGTH_HIGH, ((bytes >> 32) as i32) << 1 | i32::from(is_cancelled));
    }

    pub fn source(&self) -> i32 {
        self.read(MPI_F_SOURCE)
    }

    #[inline(always)]
    pub fn set_source(&self, source: i32) {
        self.write(MPI_F_SOURCE, source);
    }

    pub fn tag(&self) -> i32 {
        self.read(MPI_F_TAG)
    }

    #[inline(always)]
    pub fn set_tag(&self, tag: i32) {
        self.write(MPI_F_TAG, tag);
    }

    pub fn error(&self) -> i32 {
        self.read(MPI_F_ERROR)
    }

    #[inline(always)]
    pub fn set_error(&self, code: i32) {
        self.write(MPI_F_ERROR, code);
    }

    pub fn copy_to(&self, other: &Self) {
        for field in [MPI_F_SOURCE, MPI_F_TAG, MPI_F_ERROR, LENGTH_LOW, LENGTH_HIGH] {
            other.write(field, self.read(field));
        }
    }
}

impl StatusMemory {
    /// Passes the address of an empty status to `fill`, and returns what it left there.
    pub fn filled_by(fill: impl FnOnce(usize) -> Result<()>) -> Result<Status> {
        let mut memory = Self::default();
        let status = StatusMut(memory.0.as_mut_ptr());
        status.set(Status::empty());
        fill(status.0 as usize)?;
        Ok(status.get())
    }
}

impl Argument for StatusOut {
    #[inline(always)]
    unsafe fn from_word(word: Word) -> Result<Self> {
        Ok(Self(if is_ignored(word) { None } else { Some(StatusMut(word.pointer()?.cast())) }))
    }
}

impl StatusOut {
    /// Sets all but the error field.
    #[inline(always)]
    pub fn set(&self, status: Status) {
        self.0.inspect(|own| own.set(status));
    }

    #[inline(always)]
    pub fn set_error(&self, code: i32) {
        self.0.inspect(|own| own.set_error(code));
    }
}

impl Argument for Statuses {
    #[inline(always)]
    unsafe fn from_word(word: Word) -> Result<Self> {
        Ok(Self(word))
    }
}

impl Statuses {
    /// `index` must be below the length that the standard demands of the array.
    #[inline(always)]
    pub fn at(&self, index: usize) -> Result<StatusOut> {
        if is_ignored(self.0) {
            return Ok(StatusOut(None));
        }
        let first = self.0.pointer()?.cast::<i32>();
        Ok(StatusOut(Some(StatusMut(first.wrapping_add(index * MPI_F_STATUS_SIZE.get() as usize)))))
    }
}
