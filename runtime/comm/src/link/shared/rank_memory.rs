//! The memory that a rank has once, and that all its peers on the node map.
//!
//! - Its *ready set* names the rings that have got a frame since the rank stopped polling them.
//! - Its *buffers* carry the payloads that several peers get, and those that are too large for a small ring. The ring then
//!   carries a [`Reference`], and a buffer is free once all its readers have given it back. A lost rank keeps its
//!   buffers, since it may only be frozen, and read them later.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;

use super::FRAME_BYTES;
use super::cells::{self, AtomicU32, AtomicU64, SharedByte};
use super::doorbell::Doorbell;
use super::mapping::{Mapped, Mapping, Shareable};
use super::ring::Appender;
use crate::link::MulticastId;

/// One cache line. Where a rank has more peers than this has bits, several share a bit.
const READY_WORDS: usize = 8;
const READY_BITS: usize = 64 * READY_WORDS;
/// One peer may hold as much as the largest ring does, and four such peers at a time keep a core busy copying.
pub(super) const BUFFERS_PER_PEER: usize = 8;
pub(super) const BUFFERS: usize = 4 * BUFFERS_PER_PEER;

pub(super) const BYTES: usize = BUFFERS * FRAME_BYTES + size_of::<Control>();

/// Keeps a value from sharing a cache line. It takes two lines, since processors fetch lines in pairs.
#[repr(C, align(128))]
pub(super) struct CachePadded<T>(pub T);

#[repr(C)]
struct Control {
    doorbell: CachePadded<Doorbell>,
    ready: CachePadded<[AtomicU64; READY_WORDS]>,
    /// For each buffer, how many references to it have yet to be read.
    readers: CachePadded<[AtomicU32; BUFFERS]>,
}

// SAFETY: it has only atomics.
unsafe impl Shareable for Control {}

/// Where a payload lies in its sender's buffers.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Reference {
    buffer: u32,
    len: u32,
}

#[derive(Clone)]
pub(super) struct RankMemory {
    buffers: Mapped<[SharedByte]>,
    control: Mapped<Control>,
}

impl RankMemory {
    pub fn map(file: &OwnedFd) -> io::Result<Self> {
        let mut mapping = Mapping::new(file, BYTES)?;
        // The control block comes first, for the same reason as in a pair's mapping.
        Ok(Self { control: mapping.take(), buffers: mapping.take_slice(BUFFERS * FRAME_BYTES) })
    }

    /// Armed while the rank sleeps: for a change to its ready set, and for a free buffer.
    pub fn doorbell(&self) -> &Doorbell {
        &self.control.doorbell.0
    }

    /// Adds the ring that the rank knows by `index` to its ready set.
    pub fn mark_ready(&self, index: usize) {
        self.control.ready.0[index % READY_BITS / 64].fetch_or(1 << (index % 64), Release);
    }

    /// Whether any of the first so many rings is in the ready set.
    #[inline(always)]
    pub fn any_ready(&self, rings: usize) -> bool {
        self.control.ready.0.iter().take(rings.div_ceil(64)).any(|word| word.load(Relaxed) != 0)
    }

    /// Empties the ready set. Of so many rings, it visits those that were in it, and any that share a bit with one.
    pub fn take_ready(&self, rings: usize, mut visit: impl FnMut(usize)) {
        for (word, first) in self.control.ready.0.iter().zip((0..rings).step_by(64)) {
            let mut bits = word.swap(0, Acquire);
            while bits != 0 {
                (first + bits.trailing_zeros() as usize..rings).step_by(READY_BITS).for_each(&mut visit);
                bits &= bits - 1;
            }
        }
    }

    /// Shows `read` the payload that a frame from this rank refers to, and gives its buffer back unless that returns `None`.
    pub fn read_if<T>(&self, reference: Reference, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        // The bounds keep a damaged reference from reaching outside the buffers.
        let (buffer, len) = (reference.buffer as usize % BUFFERS, (reference.len as usize).min(FRAME_BYTES));
        // SAFETY: the frame handed the buffer over, and its owner leaves it alone until we give it back.
        let taken = unsafe { cells::read(&self.buffers[buffer * FRAME_BYTES..][..len], read) }?;
        self.control.readers.0[buffer].fetch_sub(1, Release);
        Some(taken)
    }
}

/// A piece of a multicast: its id, and where in the data it begins.
pub(super) type Piece = (MulticastId, usize);

/// A rank's own buffers, which all its links fill.
pub(super) struct Buffers {
    pub memory: RankMemory,
    /// The piece that each holds, with its length. It stays after the last read, for a peer that is behind the others.
    contents: Mutex<[Option<(Piece, usize)>; BUFFERS]>,
}

impl Buffers {
    pub fn new(memory: RankMemory) -> Self {
        Self { memory, contents: Mutex::new([None; BUFFERS]) }
    }

    pub fn any_free(&self) -> bool {
        self.memory.control.readers.0.iter().any(|readers| readers.load(Relaxed) == 0)
    }

    /// Gets one more reader a payload of `len` bytes, which `fill` writes unless a buffer holds that `piece` already.
    /// `None` if no buffer is free. The reference must reach its reader.
    pub fn lend(
        &self,
        len: usize,
        piece: Option<Piece>,
        fill: impl FnOnce(&mut Appender<'_>),
    ) -> Option<Reference> {
        let (mut contents, readers) = (self.contents.lock(), &self.memory.control.readers.0);
        let content = piece.map(|piece| (piece, len));
        let buffer = match contents.iter().position(|held| held.is_some() && *held == content) {
            Some(buffer) => buffer,
            None => {
                // The first with no piece, so that a rank without multicasts uses few pages, or else the one with the oldest.
                // Acquire: the readers' looks at the buffer come before our writes to it.
                let free = (0..BUFFERS).filter(|&buffer| readers[buffer].load(Acquire) == 0);
                let buffer = free.min_by_key(|&buffer| contents[buffer])?;
                let room = &self.memory.buffers[buffer * FRAME_BYTES..][..FRAME_BYTES];
                // SAFETY: it has no reader, and gets one only under the lock that we hold.
                fill(&mut unsafe { Appender::new(room) });
                contents[buffer] = content;
                buffer
            }
        };
        readers[buffer].fetch_add(1, Relaxed);
        Some(Reference { buffer: buffer as u32, len: len as u32 })
    }
}
