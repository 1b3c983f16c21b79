//! The memory behind a plan's symbolic blocks.

use bytes::{Buf, Bytes};
use tierlink_collectives::{Buffer, Slot};

use super::object_broadcast::Body;
use crate::memory::{Payload, Span, SpanMut};

/// The piece of every block that one pass through a plan works on.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Segment {
    pub index: usize,
    /// Where it starts within a block, in bytes.
    pub offset: usize,
    pub elements: usize,
    /// Where its scratch blocks start, in bytes.
    pub scratch_offset: usize,
}

/// Blocks of one known length, in the caller's buffers.
#[derive(Default)]
pub(super) struct EvenStore {
    pub input: Span<'static>,
    pub output: SpanMut<'static>,
    pub scratch: SpanMut<'static>,
    pub block_bytes: usize,
    pub element_size: usize,
    pub segment_elements: usize,
    pub parts: u32,
}

impl EvenStore {
    #[inline(always)]
    fn range(&self, segment: &Segment, slot: Slot) -> std::ops::Range<usize> {
        let block = match slot.buffer {
            Buffer::Scratch => {
                segment.scratch_offset + slot.block as usize * self.segment_elements * self.element_size
            }
            Buffer::Input | Buffer::Output => slot.block as usize * self.block_bytes + segment.offset,
        };
        let edge = |part: u32| match part {
            0 => 0,
            _ if part == self.parts => segment.elements,
            _ => segment.elements * part as usize / self.parts as usize,
        };
        block + edge(slot.first_part) * self.element_size
            ..block + edge(slot.first_part + slot.parts) * self.element_size
    }

    #[inline(always)]
    pub fn read(&self, segment: &Segment, slot: Slot) -> Span<'static> {
        match slot.buffer {
            Buffer::Input => self.input.slice(self.range(segment, slot)),
            Buffer::Output | Buffer::Scratch => self.write(segment, slot).read(),
        }
    }

    #[inline(always)]
    pub fn write(&self, segment: &Segment, slot: Slot) -> SpanMut<'static> {
        let buffer = if slot.buffer == Buffer::Scratch { self.scratch } else { self.output };
        buffer.slice(self.range(segment, slot))
    }

    /// All the slots as one, if each starts where the one before it ends.
    #[inline(always)]
    fn joined(&self, segment: &Segment, slots: &[Slot]) -> Option<(Buffer, std::ops::Range<usize>)> {
        let Some((first, others)) = slots.split_first() else { return Some((Buffer::Scratch, 0..0)) };
        let mut whole = self.range(segment, *first);
        for slot in others {
            let range = self.range(segment, *slot);
            whole.end = (slot.buffer == first.buffer && range.start == whole.end).then_some(range.end)?;
        }
        Some((first.buffer, whole))
    }

    /// The slots as one message: a view where they lie together, else a copy.
    #[inline(always)]
    pub fn pack(&self, segment: &Segment, slots: &[Slot]) -> Payload<'static> {
        Payload::borrowed(match self.joined(segment, slots) {
            Some((Buffer::Input, range)) => self.input.slice(range),
            Some((Buffer::Output, range)) => self.output.read().slice(range),
            Some((Buffer::Scratch, range)) => self.scratch.read().slice(range),
            None => return self.pack_copy(segment, slots),
        })
    }

    fn pack_copy(&self, segment: &Segment, slots: &[Slot]) -> Payload<'static> {
        let mut packed = Vec::with_capacity(self.len(segment, slots));
        slots.iter().for_each(|&slot| packed.extend_from_slice(self.read(segment, slot).bytes()));
        Payload::owned(packed)
    }

    /// Where a message for these slots can be received as it is.
    #[inline(always)]
    pub fn landing(&self, segment: &Segment, slots: &[Slot]) -> Option<SpanMut<'static>> {
        let (buffer, range) = self.joined(segment, slots)?;
        Some(if buffer == Buffer::Scratch { self.scratch } else { self.output }.slice(range))
    }

    pub fn len(&self, segment: &Segment, slots: &[Slot]) -> usize {
        slots.iter().map(|&slot| self.range(segment, slot).len()).sum()
    }

    /// Spreads a message over its slots. Returns false if its length is not theirs.
    pub fn unpack(&self, segment: &Segment, slots: &[Slot], mut message: &[u8]) -> bool {
        if message.len() != self.len(segment, slots) {
            return false;
        }
        for &slot in slots {
            let into = self.write(segment, slot);
            into.write(Span::of(&message[..into.len()]));
            message.advance(into.len());
        }
        true
    }
}

/// Blocks that each have a length of their own, passed on by reference.
pub(super) struct VariedStore {
    pub input: Vec<Payload<'static>>,
    pub output: Vec<Payload<'static>>,
    pub scratch: Vec<Payload<'static>>,
    /// In a broadcast, whose one block is then the head.
    pub body: Option<Body>,
}

impl VariedStore {
    pub fn block(&mut self, slot: Slot) -> &mut Payload<'static> {
        let blocks = match slot.buffer {
            Buffer::Input => &mut self.input,
            Buffer::Output => &mut self.output,
            Buffer::Scratch => &mut self.scratch,
        };
        &mut blocks[slot.block as usize]
    }

    /// The blocks as one message, each but the last behind its length. So a lone block is not copied.
    pub fn pack(&mut self, slots: &[Slot]) -> Payload<'static> {
        if let [only] = slots {
            return self.block(*only).clone();
        }
        let mut packed = Vec::with_capacity(slots.iter().map(|&slot| self.block(slot).len() + 8).sum());
        for (index, &slot) in slots.iter().enumerate() {
            let block = self.block(slot);
            if index + 1 < slots.len() {
                packed.extend_from_slice(&(block.len() as u64).to_ne_bytes());
            }
            packed.extend_from_slice(block.bytes());
        }
        Payload::owned(packed)
    }

    /// Undoes `pack`. Returns false if the message does not hold that many blocks.
    pub fn unpack(&mut self, slots: &[Slot], mut message: Bytes) -> bool {
        for (index, &slot) in slots.iter().enumerate() {
            let len = if index + 1 < slots.len() {
                message.try_get_u64_ne().ok()
            } else {
                Some(message.len() as u64)
            };
            let Some(len) = len.filter(|&len| len <= message.len() as u64) else { return false };
            *self.block(slot) = Payload::owned(message.split_to(len as usize));
        }
        message.is_empty()
    }
}
