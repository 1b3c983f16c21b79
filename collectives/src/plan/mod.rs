//! One rank's steps for one segment of a collective.

mod hazards;
mod script;
mod span;

use crate::hierarchy::Grouping;
pub(crate) use hazards::for_each_with_hazards;
pub(crate) use script::{Instruction, Script};
pub(crate) use span::Span;

/// The memory that a slot is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Buffer {
    /// The caller's data, which is never written.
    Input,
    /// The result. A broadcast has no other buffer, and an in-place call reads its input here.
    Output,
    /// [`Plan::scratch_blocks`] blocks for each segment in flight.
    Scratch,
}

/// Consecutive parts of one block. Part i of a segment of n elements is `n * i / parts..n * (i + 1) / parts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The buffer.
    pub buffer: Buffer,
    /// The block: a rank in a buffer that has one block for each.
    pub block: u32,
    /// The first part.
    pub first_part: u32,
    /// The number of parts.
    pub parts: u32,
}

/// What a step does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Sends one message. It is complete once the data has left the slots.
    Send {
        /// The receiving rank.
        to: u32,
        /// Numbers this plan's messages to that rank, from 0.
        message: u32,
        /// The message is their concatenation. With none it is a signal.
        slots: Vec<Slot>,
    },
    /// Receives one message.
    Receive {
        /// The sending rank.
        from: u32,
        /// The number that the sender gave it.
        message: u32,
        /// Where its pieces go.
        slots: Vec<Slot>,
    },
    /// Receives one slot and reduces it without storing it first.
    ReceiveReduce {
        /// The sending rank.
        from: u32,
        /// The number that the sender gave it.
        message: u32,
        /// The other operand.
        local: Slot,
        /// The result, which may be `local`.
        into: Slot,
        /// Whether `local` is the left operand.
        local_first: bool,
    },
    /// Copies a slot.
    Copy {
        /// The source.
        from: Slot,
        /// The destination.
        into: Slot,
    },
    /// Applies the operator.
    Reduce {
        /// The left operand.
        left: Slot,
        /// The right operand.
        right: Slot,
        /// The result, which may be either operand.
        into: Slot,
    },
}

/// An action and its place in the plan's dependency graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// What to do.
    pub action: Action,
    /// How many steps must complete before it starts.
    pub waits_for: u32,
    /// The later steps that wait for it, in ascending order.
    pub unblocks: Vec<u32>,
}

/// One rank's steps for one segment. Every step starts as soon as it waits for nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    steps: Vec<Step>,
    parts: u32,
    scratch_blocks: u32,
}

impl Plan {
    /// The steps. Those that are ready together should start in this order.
    #[inline]
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// How many parts a segment has, the same on all ranks.
    #[inline]
    pub fn parts(&self) -> u32 {
        self.parts
    }

    /// How many blocks of scratch memory a segment needs.
    #[inline]
    pub fn scratch_blocks(&self) -> u32 {
        self.scratch_blocks
    }

    #[cfg(test)]
    pub(crate) fn from_steps(steps: Vec<Step>, parts: u32, scratch_blocks: u32) -> Self {
        Self { steps, parts, scratch_blocks }
    }

    /// Spells a script out block by block, with ranks in place of positions.
    pub(crate) fn new(script: &Script, grouping: &Grouping) -> Self {
        let instructions: Vec<Instruction> = script.instructions().iter().flat_map(by_block).collect();
        let rank = |position: usize| grouping.rank_at(position % grouping.size()) as u32;
        let slot = |span: Span| {
            span.slot(if script.is_per_rank(span.buffer) { rank(span.first) } else { span.first as u32 })
        };
        let slots = |spans: &[Span]| spans.iter().flat_map(|span| span.each_block()).map(slot).collect();
        let action = |instruction: &Instruction| match *instruction {
            Instruction::Send { to, message, ref spans } => {
                Action::Send { to: rank(to), message, slots: slots(spans) }
            }
            Instruction::Receive { from, message, ref spans } => {
                Action::Receive { from: rank(from), message, slots: slots(spans) }
            }
            Instruction::ReceiveReduce { from, message, local, into, local_first } => Action::ReceiveReduce {
                from: rank(from),
                message,
                local: slot(local),
                into: slot(into),
                local_first,
            },
            Instruction::Copy { from, into } => Action::Copy { from: slot(from), into: slot(into) },
            Instruction::Reduce { left, right, into } => {
                Action::Reduce { left: slot(left), right: slot(right), into: slot(into) }
            }
        };

        let mut steps: Vec<Step> = Vec::with_capacity(instructions.len());
        for_each_with_hazards(&instructions, script.parts(), |instruction, earlier| {
            let index = steps.len() as u32;
            for &step in earlier {
                steps[step as usize].unblocks.push(index);
            }
            steps.push(Step {
                action: action(instruction),
                waits_for: earlier.len() as u32,
                unblocks: Vec::new(),
            });
        });
        Self { steps, parts: script.parts() as u32, scratch_blocks: script.scratch_blocks() as u32 }
    }
}

/// A copy or a reduction as one instruction for each block. A message stays whole.
fn by_block(instruction: &Instruction) -> Vec<Instruction> {
    match *instruction {
        Instruction::Copy { from, into } => from
            .each_block()
            .zip(into.each_block())
            .map(|(from, into)| Instruction::Copy { from, into })
            .collect(),
        Instruction::Reduce { left, right, into } => (left.each_block().zip(right.each_block()))
            .zip(into.each_block())
            .map(|((left, right), into)| Instruction::Reduce { left, right, into })
            .collect(),
        _ => vec![instruction.clone()],
    }
}
