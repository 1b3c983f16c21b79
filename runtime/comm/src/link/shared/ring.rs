//! A queue of frames from one process to one other, in memory that both have mapped.
//!
//! Each frame takes one slot of a cache line: a stamp, the header, and the payload if it is small. A reader
//! that waits therefore polls the very line that will hold the message, and gets it in one transfer. Larger
//! payloads lie in a separate byte ring, so that a stamp's place never holds stale data that could pass for one.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Release};

use super::cells::{self, AtomicU32, AtomicU64, SharedByte};

pub(super) const HEADER_BYTES: usize = 44;
const INLINE_BYTES: usize = 16;
const LINE: usize = 64;
const PREFETCH_SLOTS: u32 = 6;
/// A longer copy fetches its own lines ahead well enough.
const PREFETCH_BYTES: usize = 4 << 10;
/// From its low bits up, a stamp has the payload's length, the [`Payload`] kind, and the lap of the ring in which the slot
/// was written.
const LENGTH_MASK: u32 = Payload::Reference as u32 - 1;
const LAP_SHIFT: u32 = 24;

/// What a frame's payload is. The ring only passes this on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Payload {
    Data = 0,
    /// It says where else the data lies.
    Reference = 1 << 23,
}

#[repr(C, align(64))]
pub(super) struct Slot {
    pub stamp: AtomicU32,
    pub body: [SharedByte; HEADER_BYTES + INLINE_BYTES],
}

/// All zeros is an empty ring. The lengths of both slices are powers of two.
#[derive(Clone, Copy)]
pub(super) struct Ring<'m> {
    /// The reader's position. The writer looks at it only when the ring seems full.
    pub consumed: &'m AtomicU64,
    pub slots: &'m [Slot],
    pub bulk: &'m [SharedByte],
}

/// The slots and bulk bytes passed so far, modulo 2^32.
#[derive(Debug, Clone, Copy, Default)]
struct Position {
    slots: u32,
    bytes: u32,
}

impl<'m> Ring<'m> {
    #[inline(always)]
    fn slot(self, number: u32) -> &'m Slot {
        &self.slots[number as usize & (self.slots.len() - 1)]
    }

    #[inline(always)]
    fn lap(self, position: Position) -> u32 {
        (position.slots >> self.slots.len().trailing_zeros()).wrapping_add(1) % 256
    }

    /// Where the payload of the frame at `position` lies, and the position after that frame. A payload never wraps
    /// around.
    #[inline(always)]
    fn place(self, position: Position, len: usize) -> (&'m [SharedByte], Position) {
        let slots = position.slots.wrapping_add(1);
        if len <= INLINE_BYTES {
            return (&self.slot(position.slots).body[HEADER_BYTES..][..len], Position { slots, ..position });
        }
        let (size, taken) = (self.bulk.len(), len.next_multiple_of(LINE));
        let at = position.bytes as usize & (size - 1);
        let (at, skipped) = if at + taken > size { (0, size - at) } else { (at, 0) };
        let bytes = position.bytes.wrapping_add((skipped + taken) as u32);
        (&self.bulk[at..at + len], Position { slots, bytes })
    }
}

/// The writing end. Each ring has one, and each of these serves one ring.
#[derive(Debug, Default)]
pub(super) struct Writer {
    next: Position,
    consumed: Position,
}

impl Writer {
    /// Whether a `push` of a payload of `len` bytes will succeed.
    pub fn has_room(&mut self, ring: Ring<'_>, len: usize) -> bool {
        self.reaches(ring, ring.place(self.next, len).1)
    }

    /// Whether the reader has given back all that lies before `end`.
    #[inline(always)]
    fn reaches(&mut self, ring: Ring<'_>, end: Position) -> bool {
        let fits = |consumed: Position| {
            end.slots.wrapping_sub(consumed.slots) as usize <= ring.slots.len()
                && end.bytes.wrapping_sub(consumed.bytes) as usize <= ring.bulk.len()
        };
        if fits(self.consumed) {
            return true;
        }
        // Acquire: the reader's last look at what it gave back comes before our writes to it.
        let consumed = ring.consumed.load(Acquire);
        self.consumed = Position { slots: (consumed >> 32) as u32, bytes: consumed as u32 };
        fits(self.consumed)
    }

    /// Appends a frame whose payload of `len` bytes `fill` writes, or returns false if there is no room. The payload is at
    /// most half the bulk.
    #[inline(always)]
    pub fn push(
        &mut self,
        ring: Ring<'_>,
        header: &[u8; HEADER_BYTES],
        (kind, len): (Payload, usize),
        fill: impl FnOnce(&mut Appender<'_>),
    ) -> bool {
        let (room, after) = ring.place(self.next, len);
        if !self.reaches(ring, after) {
            return false;
        }
        let slot = ring.slot(self.next.slots);
        // SAFETY: the reader has given the slot and the room back, and leaves them alone until it sees the stamp.
        unsafe {
            fill(&mut Appender::new(room));
            cells::write(&slot.body, header);
        }
        // Release: whoever sees the stamp sees the frame.
        slot.stamp.store(ring.lap(self.next) << LAP_SHIFT | kind as u32 | len as u32, Release);
        self.next = after;
        // A burst's later frames then find their lines in this core's cache. The very next slot is left out, since
        // the reader is polling it.
        for ahead in 1..=PREFETCH_SLOTS {
            ring.slot(after.slots.wrapping_add(ahead)).body[0].prefetch_for_write();
        }
        // The next payload is likely to be as long as this one.
        if (INLINE_BYTES + 1..=PREFETCH_BYTES).contains(&len) {
            ring.place(after, len).0.iter().step_by(LINE).for_each(SharedByte::prefetch_for_write);
        }
        true
    }
}

/// Writes a payload, piece by piece, into the room that has been found for it.
pub(super) struct Appender<'m> {
    room: &'m [SharedByte],
}

impl<'m> Appender<'m> {
    /// # Safety
    /// Nobody else reads or writes `room` while this lives.
    #[inline(always)]
    pub unsafe fn new(room: &'m [SharedByte]) -> Self {
        Self { room }
    }

    #[inline(always)]
    pub fn run(&mut self, bytes: &[u8]) {
        let (now, later) = self.room.split_at(bytes.len());
        self.room = later;
        // SAFETY: the room is ours alone.
        unsafe {
            // One number is the commonest payload, and at a known length it is one store.
            match <&[u8; 8]>::try_from(bytes) {
                Ok(word) => cells::write(now, word),
                Err(_) => cells::write(now, bytes),
            }
        }
    }

    pub fn run_non_temporal(&mut self, bytes: &[u8]) {
        let (now, later) = self.room.split_at(bytes.len());
        self.room = later;
        // SAFETY: the room is ours alone.
        unsafe { cells::write_non_temporal(now, bytes) }
    }
}

/// The reading end. Each ring has one, and each of these serves one ring.
#[derive(Debug, Default)]
pub(super) struct Reader {
    next: Position,
}

impl Reader {
    /// The next frame's stamp, once that frame is there.
    #[inline(always)]
    fn stamp(&self, ring: Ring<'_>) -> Option<u32> {
        let stamp = ring.slot(self.next.slots).stamp.load(Acquire);
        (stamp >> LAP_SHIFT == ring.lap(self.next)).then_some(stamp)
    }

    #[inline(always)]
    pub fn has_frame(&self, ring: Ring<'_>) -> bool {
        self.stamp(ring).is_some()
    }

    /// Starts to fetch the next frame's slot into this core's cache.
    #[inline(always)]
    pub fn prefetch(&self, ring: Ring<'_>) {
        ring.slot(self.next.slots).body[0].prefetch();
    }

    /// Shows the next frame's header and payload to `read`, if there is one. The frame stays if that returns `None`.
    #[inline(always)]
    pub fn pop_if<T>(
        &mut self,
        ring: Ring<'_>,
        read: impl FnOnce(&[u8], Payload, &[u8]) -> Option<T>,
    ) -> Option<T> {
        let stamp = self.stamp(ring)?;
        let kind = if stamp & Payload::Reference as u32 == 0 { Payload::Data } else { Payload::Reference };
        // The bound keeps a damaged stamp from reaching outside the ring.
        let len = ((stamp & LENGTH_MASK) as usize).min(ring.bulk.len() / 2);
        let (payload, after) = ring.place(self.next, len);
        // SAFETY: the stamp handed these bytes over, and the writer leaves them alone until we give them back.
        let taken = unsafe {
            cells::read(
                &ring.slot(self.next.slots).body[..HEADER_BYTES],
                #[inline(always)]
                |header| {
                    cells::read(
                        payload,
                        #[inline(always)]
                        |payload| read(header, kind, payload),
                    )
                },
            )
        }?;
        self.next = after;
        ring.consumed.store(u64::from(after.slots) << 32 | u64::from(after.bytes), Release);
        Some(taken)
    }
}
