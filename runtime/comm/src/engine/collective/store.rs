//! The memory behind a plan's symbolic blocks.
//!
//! A store lends views of its own vectors and of its operator to sends and receives, as if they were `'static`. That is
//! sound because a collective ends only after all its transfers have finished or been abandoned.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use tierlink_collectives::{Buffer, Slot, SlotRun, Slots};

use crate::engine::task::{KernelRef, NextStage, Sink};
use crate::error::{Error, Result};
use crate::memory::{Block, BufferList, Layout, Payload, Span, SpanMut, Vector, allocate};
use crate::op::Kernel;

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

/// Blocks of one known length, and the operator that combines them.
#[derive(Default)]
pub(super) struct EvenStore {
    input: Span<'static>,
    output: SpanMut<'static>,
    scratch: SpanMut<'static>,
    /// Takes the place of `output` where the blocks are uneven.
    uneven: Vec<SpanMut<'static>>,
    /// The vectors behind `scratch`, and behind `output` if the caller gave one away.
    scratch_vector: Option<Box<dyn Vector>>,
    output_vector: Option<Box<dyn Vector>>,
    operator: Option<KernelRef<'static>>,
    pub block_bytes: usize,
    pub element_size: usize,
    pub segment_elements: usize,
    pub parts: u32,
}

impl EvenStore {
    #[inline(always)]
    pub fn borrow_buffers(&mut self, input: Span<'static>, output: SpanMut<'static>) {
        self.input = input;
        self.output = output;
        self.uneven.clear();
    }

    pub fn borrow_uneven(&mut self, input: Span<'static>, output: Vec<SpanMut<'static>>) {
        self.input = input;
        self.uneven = output;
    }

    pub fn own_buffer(&mut self, vector: Box<dyn Vector>) {
        // SAFETY: the vector stays here, untouched, until the collective has ended.
        self.output = unsafe { self.output_vector.insert(vector).span().extend_lifetime() };
        self.input = self.output.read();
        self.uneven.clear();
    }

    #[inline(always)]
    pub fn reserve_scratch(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.scratch.len() {
            self.drop_scratch();
            let vector = allocate::<u8>(bytes)
                .ok_or_else(|| Error::out_of_memory(format_args!("{bytes} bytes of working space")))?;
            // SAFETY: the vector stays here, untouched, until `drop_scratch` drops the view with it.
            self.scratch = unsafe { self.scratch_vector.insert(vector).span().extend_lifetime() };
        }
        Ok(())
    }

    #[inline(always)]
    pub fn scratch_bytes(&self) -> usize {
        self.scratch.len()
    }

    pub fn drop_scratch(&mut self) {
        self.scratch = SpanMut::default();
        self.scratch_vector = None;
    }

    #[inline(always)]
    pub fn set_operator(&mut self, operator: Option<KernelRef<'static>>) {
        self.operator = operator;
    }

    #[inline(always)]
    pub fn kernel(&self) -> Result<&'static dyn Kernel> {
        let operator =
            self.operator.as_ref().ok_or_else(|| Error::invalid("a reduction needs an operator"))?;
        // SAFETY: the operator does not move, and is kept until the collective has ended.
        Ok(unsafe { &*std::ptr::from_ref(operator.get()) })
    }

    /// For a collective that has ended: its operator, if that has a destructor to run.
    #[inline(always)]
    pub fn release_operator(&mut self) -> Option<Arc<dyn Kernel>> {
        self.operator.take()?.release()
    }

    /// For a collective that has ended. The views stay, but the next collective replaces them before any step runs.
    #[inline(always)]
    pub fn take_output(&mut self) -> Option<Box<dyn Vector>> {
        self.output_vector.take()
    }

    #[inline(always)]
    fn range(&self, segment: &Segment, slot: Slot) -> Range<usize> {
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
    fn is_uneven(&self) -> bool {
        !self.uneven.is_empty()
    }

    /// A slot's range within its uneven block of `len` bytes. An allgather's plans use no scratch memory.
    fn clipped(&self, segment: &Segment, slot: Slot, len: usize) -> Range<usize> {
        assert_ne!(
            slot.buffer,
            Buffer::Scratch,
            "the length of an uneven block in scratch memory is unknown"
        );
        let range = self.range(segment, Slot { block: 0, ..slot });
        range.start.min(len)..range.end.min(len)
    }

    #[inline(always)]
    pub fn read(&self, segment: &Segment, slot: Slot) -> Span<'static> {
        match slot.buffer {
            Buffer::Input if self.is_uneven() => {
                self.input.slice(self.clipped(segment, slot, self.input.len()))
            }
            Buffer::Input => self.input.slice(self.range(segment, slot)),
            Buffer::Output | Buffer::Scratch => self.write(segment, slot).read(),
        }
    }

    #[inline(always)]
    pub fn write(&self, segment: &Segment, slot: Slot) -> SpanMut<'static> {
        if self.is_uneven() {
            let block = self.uneven[slot.block as usize];
            return block.slice(self.clipped(segment, slot, block.len()));
        }
        self.target(slot.buffer, self.range(segment, slot))
    }

    /// From the start of one of a run's slots to that of the next, in bytes.
    #[inline(always)]
    fn pitch(&self, run: &SlotRun) -> usize {
        let is_scratch = run.first.buffer == Buffer::Scratch;
        run.stride as usize
            * if is_scratch { self.segment_elements * self.element_size } else { self.block_bytes }
    }

    /// A run's bytes, if there are no gaps between its slots.
    #[inline(always)]
    fn gapless(&self, segment: &Segment, run: &SlotRun) -> Option<Range<usize>> {
        let first = self.range(segment, run.first);
        match run.count as usize {
            1 => Some(first),
            count => (first.len() == self.pitch(run)).then(|| first.start..first.start + count * first.len()),
        }
    }

    /// All the slots as one, if each starts where the one before it ends.
    #[inline(always)]
    fn joined(&self, segment: &Segment, slots: &Slots) -> Option<(Buffer, Range<usize>)> {
        let Some((run, others)) = slots.runs().split_first() else { return Some((Buffer::Scratch, 0..0)) };
        if self.is_uneven() {
            return None;
        }
        let (buffer, mut whole) = (run.first.buffer, self.gapless(segment, run)?);
        for run in others {
            let range = self.gapless(segment, run)?;
            whole.end = (run.first.buffer == buffer && range.start == whole.end).then_some(range.end)?;
        }
        Some((buffer, whole))
    }

    #[inline(always)]
    fn source(&self, buffer: Buffer, range: Range<usize>) -> Block<'static> {
        Block::Borrowed(if buffer == Buffer::Input {
            self.input.slice(range)
        } else {
            self.target(buffer, range).read()
        })
    }

    #[inline(always)]
    fn target(&self, buffer: Buffer, range: Range<usize>) -> SpanMut<'static> {
        if buffer == Buffer::Scratch { self.scratch.slice(range) } else { self.output.slice(range) }
    }

    /// A gather or scatter list with one entry for each run of even blocks.
    fn list<B>(
        &self,
        segment: &Segment,
        slots: &Slots,
        view: impl Fn(Buffer, Range<usize>) -> B,
    ) -> Box<BufferList<B>> {
        let mut list = BufferList::with_capacity(slots.runs().len());
        for run in slots.runs() {
            let first = self.range(segment, run.first);
            let layout =
                Layout::strided(run.count as usize, self.pitch(run), Layout::contiguous(first.len()));
            layout
                .and_then(|layout| {
                    list.try_push(view(run.first.buffer, first.start..first.start + layout.extent()), layout)
                })
                .expect("the slots lie in buffers that fit in memory");
        }
        Box::new(list)
    }

    /// The slots as one message.
    #[inline(always)]
    pub fn payload(&self, segment: &Segment, slots: &Slots) -> Payload<'static> {
        match self.joined(segment, slots) {
            Some((buffer, range)) => self.source(buffer, range).into(),
            None => self.gathered(segment, slots),
        }
    }

    fn gathered(&self, segment: &Segment, slots: &Slots) -> Payload<'static> {
        if !self.is_uneven() {
            return Payload::Gathered(self.list(segment, slots, |buffer, range| self.source(buffer, range)));
        }
        let block = |slot| Block::Borrowed(self.read(segment, slot));
        slots.only().map_or_else(|| slots.iter().map(block).collect(), |only| block(only).into())
    }

    /// Where one message for these slots goes.
    #[inline(always)]
    pub fn sink(&self, segment: &Segment, slots: &Slots) -> Sink<'static> {
        match self.joined(segment, slots) {
            Some((buffer, range)) => Sink::Buffer(self.target(buffer, range)),
            None => self.scattered(segment, slots),
        }
    }

    fn scattered(&self, segment: &Segment, slots: &Slots) -> Sink<'static> {
        if !self.is_uneven() {
            return Sink::Scattered(self.list(segment, slots, |buffer, range| self.target(buffer, range)));
        }
        if let Some(only) = slots.only() {
            return Sink::Buffer(self.write(segment, only));
        }
        let mut list = BufferList::with_capacity(slots.iter().count());
        for slot in slots.iter() {
            let into = self.write(segment, slot);
            list.push(into, into.len());
        }
        Sink::Scattered(Box::new(list))
    }
}

/// Blocks that each have a length of their own, passed on by reference.
pub(super) struct VariedStore {
    pub input: Vec<Block<'static>>,
    pub output: Vec<Block<'static>>,
    pub scratch: Vec<Block<'static>>,
    pub then: Option<NextStage<'static>>,
}

impl VariedStore {
    pub fn block(&mut self, slot: Slot) -> &mut Block<'static> {
        let blocks = match slot.buffer {
            Buffer::Input => &mut self.input,
            Buffer::Output => &mut self.output,
            Buffer::Scratch => &mut self.scratch,
        };
        &mut blocks[slot.block as usize]
    }

    /// The blocks as one message, each but the last behind its length.
    pub fn payload(&mut self, slots: &Slots) -> Payload<'static> {
        if let Some(only) = slots.only() {
            return self.block(only).clone().into();
        }
        let blocks: Vec<Block<'static>> = slots.iter().map(|slot| self.block(slot).clone()).collect();
        let lengths =
            blocks.iter().rev().skip(1).rev().flat_map(|block| (block.bytes().len() as u64).to_ne_bytes());
        let mut lengths: Bytes = lengths.collect();
        let with_length =
            |block| [Block::Owned(lengths.split_to(lengths.len().min(size_of::<u64>()))), block];
        blocks.into_iter().flat_map(with_length).collect()
    }

    /// Undoes `payload`. Returns false if the message does not hold that many blocks.
    pub fn unpack(&mut self, slots: &Slots, mut message: Bytes) -> bool {
        let mut slots = slots.iter().peekable();
        while let Some(slot) = slots.next() {
            let len = if slots.peek().is_some() {
                message.try_get_u64_ne().ok()
            } else {
                Some(message.len() as u64)
            };
            let Some(len) = len.filter(|&len| len <= message.len() as u64) else { return false };
            *self.block(slot) = Block::Owned(message.split_to(len as usize));
        }
        message.is_empty()
    }
}
