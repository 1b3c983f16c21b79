//! What an algorithm writes: one rank's instructions, as if they ran one after the other.
//!
//! A plan keeps only the order that the data demands, so an algorithm need not arrange for overlap. Peers are named
//! by position. The nth send to a peer pairs with that peer's nth receive from this rank.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::step::Buffer;
use super::view::BlockView;
use crate::hierarchy::Stripe;
use crate::operation::Operation;

type Views = SmallVec<[BlockView; 1]>;

/// An [`Action`](super::Action) on views. A send also waits for the script's `after`th receive, counted from 1.
#[derive(Clone, Debug)]
pub(crate) enum Instruction {
    Send { to: usize, message: u32, views: Views, after: u32, multicast: Option<Multicast> },
    Receive { from: usize, message: u32, views: Views },
    ReceiveReduce { from: usize, message: u32, local: BlockView, into: BlockView, local_first: bool },
    Copy { from: BlockView, into: BlockView },
    Reduce { left: BlockView, right: BlockView, into: BlockView },
}

/// One of several sends of the same data to ranks of this node, which write it to shared memory once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Multicast {
    /// The index of the first one's instruction.
    pub id: u32,
    pub is_first: bool,
}

/// The positions that share this rank's site, and those that share memory with it.
#[derive(Debug)]
pub(crate) struct Nearby {
    pub site: Range<usize>,
    pub shared_memory: Range<usize>,
}

#[derive(Debug)]
pub(crate) struct Script {
    operation: Operation,
    ranks: usize,
    parts: usize,
    in_place: bool,
    nearby: Nearby,
    instructions: Vec<Instruction>,
    /// The parts of every block that new views cover.
    stripe: Range<usize>,
    /// The scratch blocks that this stripe has taken, and the most that any has.
    next_scratch: usize,
    scratch_blocks: usize,
    receives: u32,
    sent: FxHashMap<usize, u32>,
    received: FxHashMap<usize, u32>,
}

impl Script {
    pub fn new(operation: Operation, ranks: usize, parts: usize, in_place: bool, nearby: Nearby) -> Self {
        Self {
            operation,
            ranks,
            parts,
            in_place,
            nearby,
            instructions: Vec::new(),
            stripe: 0..parts,
            next_scratch: 0,
            scratch_blocks: 0,
            receives: 0,
            sent: FxHashMap::default(),
            received: FxHashMap::default(),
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

    /// From now on, works as if blocks had only this stripe's share of their parts.
    pub fn narrow_to(&mut self, stripe: Stripe) {
        let parts = self.parts / stripe.count;
        self.stripe = stripe.index * parts..(stripe.index + 1) * parts;
        self.next_scratch = 0;
    }

    /// The whole input, which is the output in an in-place call.
    pub fn input(&self) -> BlockView {
        self.whole(if self.in_place { Buffer::Output } else { Buffer::Input })
    }

    /// The whole output.
    pub fn output(&self) -> BlockView {
        self.whole(Buffer::Output)
    }

    fn whole(&self, buffer: Buffer) -> BlockView {
        BlockView::new(buffer, 0..if self.is_per_rank(buffer) { self.ranks } else { 1 }, self.parts)
            .parts(self.stripe.clone())
    }

    /// New scratch blocks.
    pub fn scratch(&mut self, blocks: usize) -> BlockView {
        let first = self.next_scratch;
        self.next_scratch += blocks;
        self.scratch_blocks = self.scratch_blocks.max(self.next_scratch);
        BlockView::new(Buffer::Scratch, first..self.next_scratch, self.parts).parts(self.stripe.clone())
    }

    /// New scratch memory of the same size as `view`.
    pub fn scratch_like(&mut self, view: BlockView) -> BlockView {
        view.moved_to(self.scratch(view.blocks()))
    }

    /// With no views this is a signal, which waits for all the signals received so far.
    pub fn send(&mut self, to: usize, views: impl IntoIterator<Item = BlockView>) {
        self.send_after(0, to, views);
    }

    /// A send that also waits for the receive that was the last when [`Script::receives`] returned `after`.
    pub fn send_after(&mut self, after: u32, to: usize, views: impl IntoIterator<Item = BlockView>) {
        let message = next_number(&mut self.sent, to);
        let views = non_empty(views);
        let multicast = self.join_multicast(to, &views);
        self.instructions.push(Instruction::Send { to, message, views, after, multicast });
    }

    /// Groups a send with the instruction before it, if both send the same data within the node.
    fn join_multicast(&mut self, to: usize, data: &Views) -> Option<Multicast> {
        let index = self.instructions.len().checked_sub(1)?;
        let Instruction::Send { to: other, views, multicast, .. } = &mut self.instructions[index] else {
            return None;
        };
        let is_on_node = self.nearby.shared_memory.contains(&to) && self.nearby.shared_memory.contains(other);
        (is_on_node && views == data && !data.is_empty()).then(|| {
            let previous = multicast.get_or_insert(Multicast { id: index as u32, is_first: true });
            Multicast { is_first: false, ..*previous }
        })
    }

    /// How many receives there are so far.
    pub fn receives(&self) -> u32 {
        self.receives
    }

    fn next_receive(&mut self, from: usize) -> u32 {
        self.receives += 1;
        next_number(&mut self.received, from)
    }

    pub fn receive(&mut self, from: usize, views: impl IntoIterator<Item = BlockView>) {
        let message = self.next_receive(from);
        self.instructions.push(Instruction::Receive { from, message, views: non_empty(views) });
    }

    /// Reduces `local` and a peer's message. The receive waits for earlier sends of `into`, so two ranks that
    /// do this with each other would deadlock: use [`Script::receive_then_reduce`] there.
    pub fn receive_reduce(&mut self, from: usize, local: BlockView, into: BlockView, local_first: bool) {
        // A fused step cannot receive until `local` is ready, which must not hold up a wide-area link.
        if local.blocks() > 1 || !self.nearby.site.contains(&from) {
            return self.receive_then_reduce(from, local, into, local_first);
        }
        let message = self.next_receive(from);
        self.instructions.push(Instruction::ReceiveReduce { from, message, local, into, local_first });
    }

    /// Like [`Script::receive_reduce`], but through scratch memory, so that the receive waits for nothing.
    pub fn receive_then_reduce(&mut self, from: usize, local: BlockView, into: BlockView, local_first: bool) {
        let received = self.scratch_like(local);
        self.receive(from, [received]);
        let (left, right) = if local_first { (local, received) } else { (received, local) };
        self.reduce(left, right, into);
    }

    pub fn reduce(&mut self, left: BlockView, right: BlockView, into: BlockView) {
        self.instructions.push(Instruction::Reduce { left, right, into });
    }

    /// Does nothing if the data is already there.
    pub fn copy(&mut self, from: BlockView, into: BlockView) {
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

fn non_empty(views: impl IntoIterator<Item = BlockView>) -> Views {
    views.into_iter().filter(|view| view.blocks() > 0).collect()
}
