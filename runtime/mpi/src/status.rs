//! Whom a message goes to or comes from, and what a finished request tells.

use crate::error::{Class, Error, Result};

/// The greatest tag, `MPI_TAG_UB`. The two bits above it keep the library's own messages apart.
pub(crate) const MAX_TAG: u32 = (1 << 30) - 1;

/// A rank argument, or the source in a status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Peer {
    Rank(usize),
    /// `MPI_PROC_NULL`
    Null,
    /// `MPI_ANY_SOURCE`
    Any,
    /// `MPI_ROOT`
    Root,
}

/// A tag argument, or the tag in a status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tag {
    Value(u32),
    /// `MPI_ANY_TAG`
    Any,
}

impl Tag {
    /// The tag that a receive accepts, or `None` for any.
    #[inline(always)]
    pub fn filter(self) -> Result<Option<u32>> {
        match self {
            Self::Value(tag) if tag > MAX_TAG => {
                Err(Error::new(Class::Tag, format_args!("the tag {tag} is above MPI_TAG_UB, {MAX_TAG}")))
            }
            Self::Value(tag) => Ok(Some(tag)),
            Self::Any => Ok(None),
        }
    }

    /// The tag of a send.
    #[inline(always)]
    pub fn value(self) -> Result<u32> {
        self.filter()?.ok_or_else(|| Error::new(Class::Tag, "MPI_ANY_TAG is only for receiving"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Status {
    pub source: Peer,
    pub tag: Tag,
    pub bytes: u64,
    pub is_cancelled: bool,
}

impl Status {
    /// The standard's empty status, of a request that received nothing.
    pub const fn empty() -> Self {
        Self { source: Peer::Any, tag: Tag::Any, bytes: 0, is_cancelled: false }
    }

    /// Of a receive from `MPI_PROC_NULL`.
    pub const fn of_null_process() -> Self {
        Self { source: Peer::Null, ..Self::empty() }
    }

    /// Of a call that moved so many bytes to or from a file.
    pub const fn of_bytes(bytes: u64) -> Self {
        Self { bytes, ..Self::empty() }
    }
}
