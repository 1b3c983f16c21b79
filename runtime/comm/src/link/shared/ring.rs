//! A queue of frames from one process to one other, in memory that both have mapped.
//!
//! Each frame takes one slot of a cache line: a stamp, the header, and the payload if it is small. A reader
//! that waits therefore polls the very line that will hold the message, and gets it in one transfer. Larger
//! payloads lie in a separate byte ring, so that a stamp's place never holds stale data that could pass for one.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::cells::{AtomicU32, AtomicU64, SharedBytes};

pub(super) const HEADER_BYTES: usize = 44;
const INLINE_BYTES: usize = 16;
const LINE: usize = 64;
const PREFETCH_SLOTS: usize = 6;
/// A stamp is the payload's length, and above it the lap of the ring in which the slot was written.
const LENGTH_BITS: u32 = 24;

#[repr(C, align(64))]
pub(super) struct Slot {
    pub stamp: AtomicU32,
    pub body: SharedBytes<{ HEADER_BYTES + INLINE_BYTES }>,
}

/// Keeps a value from sharing a cache line. It takes two lines, since processors fetch lines in pairs.
#[repr(C, align(128))]
pub(super) struct CachePadded<T>(pub T);

/// All zeros is an empty ring. Both sizes are powers of two.
#[repr(C)]
pub(super) struct Ring<const SLOTS: usize, const BULK: usize> {
    /// The reader's position. The writer looks at it only when the ring seems full.
    pub consumed: CachePadded<AtomicU64>,
    pub slots: [Slot; SLOTS],
    pub bulk: SharedBytes<BULK>,
}

/// The slots and bulk bytes passed so far, modulo 2^32.
#[derive(Debug, Clone, Copy, Default)]
struct Position {
    slots: u32,
    bytes: u32,
}

impl Position {
    #[inline(always)]
    fn lap<const SLOTS: usize>(self) -> u32 {
        (self.slots / SLOTS as u32 + 1) % 256
    }

    /// Where in the bulk a payload goes, and the position after its frame. A payload never wraps around.
    #[inline(always)]
    fn place<const BULK: usize>(self, len: usize) -> (usize, Self) {
        let taken = if len <= INLINE_BYTES { 0 } else { len.next_multiple_of(LINE) };
        let at = self.bytes as usize % BULK;
        let (at, skipped) = if at + taken > BULK { (0, BULK - at) } else { (at, 0) };
        (
            at,
            Self {
                slots: self.slots.wrapping_add(1),
                bytes: self.bytes.wrapping_add((skipped + taken) as u32),
            },
        )
    }
}

/// The writing end. Each ring has one, and each of these serves one ring.
#[derive(Debug, Default)]
pub(super) struct Writer {
    next: Position,
    consumed: Position,
}

impl Writer {
    /// Appends a frame, or returns false if there is no room. The payload is at most half the bulk.
    #[inline(always)]
    pub fn push<const SLOTS: usize, const BULK: usize>(
        &mut self,
        ring: &Ring<SLOTS, BULK>,
        header: &[u8; HEADER_BYTES],
        payload: &[u8],
    ) -> bool {
        self.push_runs(
            ring,
            header,
            payload.len(),
            #[inline(always)]
            |append| append.run(payload),
        )
    }

    /// As `push`, for a payload of `len` bytes that `fill` appends piece by piece.
    #[inline(always)]
    pub fn push_runs<const SLOTS: usize, const BULK: usize>(
        &mut self,
        ring: &Ring<SLOTS, BULK>,
        header: &[u8; HEADER_BYTES],
        len: usize,
        fill: impl FnOnce(&mut Appender<'_, BULK>),
    ) -> bool {
        let (at, after) = self.next.place::<BULK>(len);
        let fits = |consumed: Position| {
            after.slots.wrapping_sub(consumed.slots) as usize <= SLOTS
                && after.bytes.wrapping_sub(consumed.bytes) as usize <= BULK
        };
        if !fits(self.consumed) {
            // Acquire: the reader's last look at what it gave back comes before our writes to it.
            let consumed = ring.consumed.0.load(Acquire);
            self.consumed = Position { slots: (consumed >> 32) as u32, bytes: consumed as u32 };
            if !fits(self.consumed) {
                return false;
            }
        }
        let slot = &ring.slots[self.next.slots as usize % SLOTS];
        let (bulk, at) = if len > INLINE_BYTES { (Some(&ring.bulk), at) } else { (None, HEADER_BYTES) };
        fill(&mut Appender { slot, bulk, room: at..at + len });
        // SAFETY: the reader has given the slot back, and leaves it alone until it sees the stamp.
        unsafe { slot.body.write(0, header) };
        // Release: whoever sees the stamp sees the frame.
        slot.stamp.store(self.next.lap::<SLOTS>() << LENGTH_BITS | len as u32, Release);
        self.next = after;
        // A burst's later frames then find their lines in this core's cache. The very next slot is left out, since
        // the reader is polling it.
        for ahead in 1..=PREFETCH_SLOTS {
            ring.slots[(after.slots as usize + ahead) % SLOTS].body.prefetch_for_write();
        }
        true
    }
}

/// Writes a frame's payload into the room that the writer has found for it.
pub(super) struct Appender<'r, const BULK: usize> {
    slot: &'r Slot,
    /// `None` for a payload that fits in the slot.
    bulk: Option<&'r SharedBytes<BULK>>,
    room: Range<usize>,
}

impl<const BULK: usize> Appender<'_, BULK> {
    #[inline(always)]
    pub fn run(&mut self, bytes: &[u8]) {
        assert!(bytes.len() <= self.room.len(), "a payload is longer than was stated");
        let at = self.room.start;
        self.room.start += bytes.len();
        // SAFETY: the reader has given this room back, and leaves it alone until it sees the stamp.
        unsafe {
            if let Some(bulk) = self.bulk {
                bulk.write(at, bytes);
            } else if let Ok(word) = <&[u8; 8]>::try_from(bytes) {
                // One number is the commonest payload, and at a known length it is one store.
                self.slot.body.write(at, word);
            } else {
                self.slot.body.write(at, bytes);
            }
        }
    }
}

/// The reading end. Each ring has one, and each of these serves one ring.
#[derive(Debug, Default)]
pub(super) struct Reader {
    next: Position,
}

impl Reader {
    /// The length of the next frame's payload, once that frame is there.
    #[inline(always)]
    pub fn peek<const SLOTS: usize, const BULK: usize>(&self, ring: &Ring<SLOTS, BULK>) -> Option<usize> {
        let stamp = ring.slots[self.next.slots as usize % SLOTS].stamp.load(Acquire);
        // The bound keeps a damaged stamp from reaching outside the ring.
        let len = (stamp as usize % (1 << LENGTH_BITS)).min(BULK / 2);
        (stamp >> LENGTH_BITS == self.next.lap::<SLOTS>()).then_some(len)
    }

    /// Starts to fetch the next frame's slot into this core's cache.
    #[inline(always)]
    pub fn prefetch<const SLOTS: usize, const BULK: usize>(&self, ring: &Ring<SLOTS, BULK>) {
        ring.slots[self.next.slots as usize % SLOTS].body.prefetch();
    }

    /// Shows the next frame's header and payload to `read`, or returns false if there is none.
    #[inline(always)]
    pub fn pop<const SLOTS: usize, const BULK: usize>(
        &mut self,
        ring: &Ring<SLOTS, BULK>,
        read: impl FnOnce(&[u8], &[u8]),
    ) -> bool {
        let read = |header: &[u8], payload: &[u8]| {
            read(header, payload);
            Some(())
        };
        self.pop_if(ring, read).is_some()
    }

    /// As `pop`, but the frame stays if `read` returns `None`.
    #[inline(always)]
    pub fn pop_if<T, const SLOTS: usize, const BULK: usize>(
        &mut self,
        ring: &Ring<SLOTS, BULK>,
        read: impl FnOnce(&[u8], &[u8]) -> Option<T>,
    ) -> Option<T> {
        let len = self.peek(ring)?;
        let slot = &ring.slots[self.next.slots as usize % SLOTS];
        let (at, after) = self.next.place::<BULK>(len);
        // SAFETY: the stamp handed these bytes over, and the writer leaves them alone until we give them back.
        let taken = unsafe {
            slot.body.read(
                0,
                HEADER_BYTES,
                #[inline(always)]
                |header| match len {
                    ..=INLINE_BYTES => slot.body.read(HEADER_BYTES, len, |payload| read(header, payload)),
                    _ => ring.bulk.read(at, len, |payload| read(header, payload)),
                },
            )
        }?;
        self.next = after;
        ring.consumed.0.store(u64::from(after.slots) << 32 | u64::from(after.bytes), Release);
        Some(taken)
    }
}
