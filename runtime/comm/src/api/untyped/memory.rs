//! The caller's memory, which no lifetime describes.

#![allow(unsafe_code)]

use bytes::Bytes;

use crate::engine::task::Sink;
use crate::error::{Error, Result};
use crate::memory::{Block, BufferList, Layout, Payload, SpanMut};

/// Where the bytes of a message lie.
#[derive(Debug, Clone)]
pub struct Memory(pub(super) Place);

#[derive(Debug, Clone)]
pub(super) enum Place {
    Contiguous(SpanMut<'static>),
    Scattered(Box<BufferList<SpanMut<'static>>>),
    Owned(Bytes),
}

impl Memory {
    /// So many bytes from an address.
    ///
    /// # Safety
    /// Until each call or request that is given this has finished, the bytes stay valid to read and nothing else writes
    /// them. If it receives into them, they are valid to write too, and nothing else reads them.
    #[inline(always)]
    pub unsafe fn contiguous(start: *mut u8, len: usize) -> Self {
        // SAFETY: the caller's promise.
        Self(Place::Contiguous(unsafe { SpanMut::from_raw(start, len) }))
    }

    /// The runs of each layout, from its address, in order.
    ///
    /// # Safety
    /// As for [`contiguous`](Self::contiguous), for the bytes of every run.
    ///
    /// # Panics
    /// If the number of bytes overflows.
    pub unsafe fn scattered(parts: impl IntoIterator<Item = (*mut u8, Layout)>) -> Self {
        let parts = parts.into_iter();
        let mut list = BufferList::with_capacity(parts.size_hint().0);
        for (start, layout) in parts {
            // SAFETY: the caller's promise. The gaps between runs are never touched.
            let buffer = unsafe { SpanMut::from_raw(start, layout.extent()) };
            list.try_push(buffer, layout).expect("a message's length fits in an address");
        }
        Self(Place::Scattered(Box::new(list)))
    }

    /// Bytes that the engine keeps until it has sent them. Nothing can be received into them.
    pub fn owned(bytes: Vec<u8>) -> Self {
        Self(Place::Owned(bytes.into()))
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Place::Contiguous(span) => span.len(),
            Place::Scattered(list) => list.len(),
            Place::Owned(bytes) => bytes.len(),
        }
    }

    /// Whether there are no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub(super) fn into_payload(self) -> Payload<'static> {
        match self.0 {
            Place::Contiguous(span) => Block::Borrowed(span.read()).into(),
            Place::Scattered(list) => {
                Payload::Gathered(Box::new(list.map(|span| Block::Borrowed(span.read()))))
            }
            Place::Owned(bytes) => Block::Owned(bytes).into(),
        }
    }

    #[inline(always)]
    pub(super) fn into_sink(self) -> Result<Sink<'static>> {
        match self.0 {
            Place::Contiguous(span) => Ok(Sink::Buffer(span)),
            Place::Scattered(list) => Ok(Sink::Scattered(list)),
            Place::Owned(_) => Err(Error::invalid("this memory can only be sent")),
        }
    }
}
