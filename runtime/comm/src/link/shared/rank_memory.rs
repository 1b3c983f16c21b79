//! The memory that a rank has once, and that all its peers on the node map.
//!
//! - Its *ready set* names the rings that have got a frame since the rank stopped polling them.
//! - Its *buffers* carry the payloads that are too large for a small ring. The ring then carries a [`Reference`], and the
//!   reader gives the buffer back. A lost rank keeps its buffers, since it may only be frozen, and read them later.

#![allow(unsafe_code)]

use std::io;
use std::num::NonZeroU32;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::{Pod, Zeroable};

use super::FRAME_BYTES;
use super::cells::{self, AtomicU32, AtomicU64, SharedByte};
use super::doorbell::Doorbell;
use super::mapping::{Mapped, Mapping, Shareable};
use super::ring::Appender;

/// One cache line. Where a rank has more peers than this has bits, several share a bit.
const READY_WORDS: usize = 8;
const READY_BITS: usize = 64 * READY_WORDS;
/// One peer may hold as much as the largest ring does, and four such peers at a time keep a core busy copying.
const BUFFERS_PER_PEER: usize = 8;
const BUFFERS: usize = 4 * BUFFERS_PER_PEER;

pub(super) const BYTES: usize = BUFFERS * FRAME_BYTES + size_of::<Control>();

/// Keeps a value from sharing a cache line. It takes two lines, since processors fetch lines in pairs.
#[repr(C, align(128))]
pub(super) struct CachePadded<T>(pub T);

#[repr(C)]
struct Control {
    doorbell: CachePadded<Doorbell>,
    ready: CachePadded<[AtomicU64; READY_WORDS]>,
    /// For each buffer, who may read it, or zero if it is free.
    holders: CachePadded<[AtomicU32; BUFFERS]>,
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

    /// Takes a free buffer for a payload to `holder`, unless that peer has its share. The lowest comes first, so that
    /// few pages are ever used.
    pub fn claim(&self, holder: NonZeroU32) -> Option<Claim<'_>> {
        let holders = &self.control.holders.0;
        if holders.iter().filter(|it| it.load(Relaxed) == holder.get()).count() >= BUFFERS_PER_PEER {
            return None;
        }
        // Acquire: the last reader's look at the buffer comes before our writes to it.
        let take = |it: &AtomicU32| {
            it.load(Relaxed) == 0 && it.compare_exchange(0, holder.get(), Acquire, Relaxed).is_ok()
        };
        Some(Claim { memory: self, buffer: holders.iter().position(take)? })
    }

    /// Whether a buffer is free, or will be once `holder` has read its frames.
    pub fn has_buffer_for(&self, holder: NonZeroU32) -> bool {
        self.control.holders.0.iter().any(|it| [0, holder.get()].contains(&it.load(Relaxed)))
    }

    /// Shows `read` the payload that a frame from this rank refers to, and gives its buffer back unless that returns `None`.
    pub fn read_if<T>(&self, reference: Reference, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        // The bounds keep a damaged reference from reaching outside the buffers.
        let (buffer, len) = (reference.buffer as usize % BUFFERS, (reference.len as usize).min(FRAME_BYTES));
        // SAFETY: the frame handed the buffer over, and its owner leaves it alone until we give it back.
        let taken = unsafe { cells::read(&self.buffers[buffer * FRAME_BYTES..][..len], read) }?;
        self.free(buffer);
        Some(taken)
    }

    fn free(&self, buffer: usize) {
        self.control.holders.0[buffer].store(0, Release);
    }
}

/// A buffer that is ours to fill. Dropping this frees it.
pub(super) struct Claim<'m> {
    memory: &'m RankMemory,
    buffer: usize,
}

impl Claim<'_> {
    /// Lets `fill` write a payload of `len` bytes into the buffer, which from then on is its holder's.
    pub fn fill(self, len: usize, fill: impl FnOnce(&mut Appender<'_>)) -> Reference {
        let room = &self.memory.buffers[self.buffer * FRAME_BYTES..][..FRAME_BYTES];
        // SAFETY: the claim is the only one on this buffer, and nobody reads it before getting the reference.
        fill(&mut unsafe { Appender::new(room) });
        let reference = Reference { buffer: self.buffer as u32, len: len as u32 };
        std::mem::forget(self);
        reference
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.memory.free(self.buffer);
    }
}
