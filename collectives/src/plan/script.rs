//! What an algorithm writes: one rank's instructions, as if they ran one after the other.
//!
//! Only the order that the data demands is kept, so a script needs no thought about overlap. Peers are named
//! by position. The nth send to a peer pairs with that peer's nth receive from this rank.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Buffer, Span};
use crate::operation::Operation;

type Spans = SmallVec<[Span; 1]>;

/// An [`Action`](super::Action) on spans.
#[derive(Clone, Debug)]
pub(crate) enum Instruction {
    Send { to: usize, message: u32, spans: Spans },
    Receive { from: usize, message: u32, spans: Spans },
    ReceiveReduce { from: usize, message: u32, local: Span, into: Span, local_first: bool },
    Copy { from: Span, into: Span },
    Reduce { left: Span, right: Span, into: Span },
}

#[derive(Debug)]
pub(crate) struct Script {
    operation: Operation,
    ranks: usize,
    parts: usize,
    in_place: bool,
    /// The positions that share this rank's site.
    nearby: Range<usize>,
    instructions: Vec<Instruction>,
    scratch_blocks: usize,
    sent: FxHashMap<usize, u32>,
    received: FxHashMap<usize, u32>,
}

impl Script {
    pub fn new(
        operation: Operation,
        ranks: usize,
        parts: usize,
        in_place: bool,
        nearby: Range<usize>,
    ) -> Self {
        let (sent, received) = Default::default();
        Self {
            operation,
            ranks,
            parts,
            in_place,
            nearby,
            instructions: Vec::new(),
            scratch_blocks: 0,
            sent,
            received,
        }
    }

    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    pub fn ranks(&self) -> usize {
        self.ranks
    }

    pub fn parts(&self) -> usize {
        self.parts
    }

    pub fn scratch_blocks(&self) -> usize {
        self.scratch_blocks
    }

    pub(super) fn is_per_rank(&self, buffer: Buffer) -> bool {
        match buffer {
            Buffer::Input => self.operation.has_input_per_rank(),
            Buffer::Output => self.operation.has_output_per_rank(),
            Buffer::Scratch => false,
        }
    }

    /// The whole input, which is the output in an in-place call.
    pub fn input(&self) -> Span {
        self.whole(if self.in_place { Buffer::Output } else { Buffer::Input })
    }

    /// The whole output.
    pub fn output(&self) -> Span {
        self.whole(Buffer::Output)
    }

    fn whole(&self, buffer: Buffer) -> Span {
        Span::new(buffer, 0..if self.is_per_rank(buffer) { self.ranks } else { 1 }, self.parts)
    }

    /// New scratch blocks.
    pub fn scratch(&mut self, blocks: usize) -> Span {
        self.scratch_blocks += blocks;
        Span::new(Buffer::Scratch, self.scratch_blocks - blocks..self.scratch_blocks, self.parts)
    }

    /// New scratch memory of the same size as `span`.
    pub fn scratch_like(&mut self, span: Span) -> Span {
        span.moved_to(self.scratch(span.blocks()))
    }

    /// With no spans this is a signal, which waits for all the signals received so far.
    pub fn send(&mut self, to: usize, spans: impl IntoIterator<Item = Span>) {
        let message = next_number(&mut self.sent, to);
        self.instructions.push(Instruction::Send { to, message, spans: non_empty(spans) });
    }

    pub fn receive(&mut self, from: usize, spans: impl IntoIterator<Item = Span>) {
        let message = next_number(&mut self.received, from);
        self.instructions.push(Instruction::Receive { from, message, spans: non_empty(spans) });
    }

    /// Reduces `local` and a peer's message. `into` must not be waiting to be sent to anyone who may in turn
    /// be waiting to send to this rank: use [`Script::receive_then_reduce`] there.
    pub fn receive_reduce(&mut self, from: usize, local: Span, into: Span, local_first: bool) {
        // A fused step cannot receive until `local` is ready, which must not hold up a wide-area link.
        if local.blocks() > 1 || !self.nearby.contains(&from) {
            return self.receive_then_reduce(from, local, into, local_first);
        }
        let message = next_number(&mut self.received, from);
        self.instructions.push(Instruction::ReceiveReduce { from, message, local, into, local_first });
    }

    /// Like [`Script::receive_reduce`], but through scratch memory, so that the receive waits for nothing.
    pub fn receive_then_reduce(&mut self, from: usize, local: Span, into: Span, local_first: bool) {
        let received = self.scratch_like(local);
        self.receive(from, [received]);
        let (left, right) = if local_first { (local, received) } else { (received, local) };
        self.reduce(left, right, into);
    }

    pub fn reduce(&mut self, left: Span, right: Span, into: Span) {
        self.instructions.push(Instruction::Reduce { left, right, into });
    }

    /// Does nothing if the data is already there.
    pub fn copy(&mut self, from: Span, into: Span) {
        if from != into {
            self.instructions.push(Instruction::Copy { from, into });
        }
    }
}

fn next_number(counts: &mut FxHashMap<usize, u32>, peer: usize) -> u32 {
    let count = counts.entry(peer).or_default();
    *count += 1;
    *count - 1
}

fn non_empty(spans: impl IntoIterator<Item = Span>) -> Spans {
    spans.into_iter().filter(|span| span.blocks() > 0).collect()
}
