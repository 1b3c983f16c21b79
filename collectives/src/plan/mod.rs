//! One rank's steps for one segment of a collective.
//!
//! An algorithm writes a sequential [`Script`]. Its data [`hazards`] then give the dependencies among the steps of a
//! [`Plan`], so that all steps that can overlap do.

mod hazards;
mod script;
mod slots;
mod step;
mod view;

use crate::hierarchy::Grouping;
pub(crate) use hazards::for_each_with_hazards;
pub(crate) use script::{Instruction, Nearby, Script};
pub use slots::{SlotRun, Slots};
pub use step::{Action, Buffer, Slot, Step};
pub(crate) use view::BlockView;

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

    /// Expands a script block by block, with ranks in place of positions.
    pub(crate) fn new(script: &Script, grouping: &Grouping) -> Self {
        let instructions: Vec<Instruction> = script.instructions().iter().flat_map(by_block).collect();
        let rank = |position: usize| grouping.rank_at(position % grouping.size()) as u32;
        let slot = |view: BlockView| {
            view.slot(if script.is_per_rank(view.buffer) { rank(view.first) } else { view.first as u32 })
        };
        let slots = |views: &[BlockView]| views.iter().flat_map(|view| view.each_block()).map(slot).collect();
        let action = |instruction: &Instruction| match *instruction {
            Instruction::Send { to, message, ref views, multicast, .. } => Action::Send {
                to: rank(to),
                message,
                slots: slots(views),
                multicast: multicast.map(|it| it.id),
            },
            Instruction::Receive { from, message, ref views } => {
                Action::Receive { from: rank(from), message, slots: slots(views) }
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
