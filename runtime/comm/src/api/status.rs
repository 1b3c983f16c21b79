//! Which message a receive asks for, and which one it got.

use crate::element::Element;

/// In place of a source or a tag: accept any.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[doc(alias("MPI_ANY_SOURCE", "MPI_ANY_TAG"))]
pub struct Any;

/// Whom to receive from: a rank, or [`Any`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Source(pub(super) Option<usize>);

/// Which tag to receive: a `u32`, or [`Any`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tag(pub(super) Option<u32>);

impl From<usize> for Source {
    #[inline]
    fn from(rank: usize) -> Self {
        Self(Some(rank))
    }
}

impl From<Any> for Source {
    fn from(Any: Any) -> Self {
        Self(None)
    }
}

impl From<u32> for Tag {
    #[inline]
    fn from(tag: u32) -> Self {
        Self(Some(tag))
    }
}

impl From<Any> for Tag {
    fn from(Any: Any) -> Self {
        Self(None)
    }
}

/// A message that has arrived and not been received, as a probe finds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Probed {
    pub(super) source: usize,
    pub(super) tag: u32,
    pub(super) bytes: usize,
}

impl Probed {
    /// The sender's rank.
    pub fn source(&self) -> usize {
        self.source
    }

    /// The message's tag.
    pub fn tag(&self) -> u32 {
        self.tag
    }

    /// The message's length in bytes. An object's includes the name of its type.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many elements the message has, if they are `T`.
    pub fn len_as<T: Element>(&self) -> usize {
        self.bytes.checked_div(size_of::<T>()).unwrap_or(0)
    }
}

/// A message that has been received.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Status {
    pub(super) message: Probed,
    pub(super) len: usize,
}

impl Status {
    /// The sender's rank.
    pub fn source(&self) -> usize {
        self.message.source
    }

    /// The message's tag.
    pub fn tag(&self) -> u32 {
        self.message.tag
    }

    /// The message's length in bytes. An object's includes the name of its type.
    pub fn bytes(&self) -> usize {
        self.message.bytes
    }

    /// How many elements came, which may be fewer than the buffer holds. For an object, its bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the message had no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}
