//! A short plan as a list, for a caller that runs its steps one after another on whole blocks.

use std::collections::VecDeque;
use std::ops::Range;

use tierlink_collectives::{Action, Buffer, Plan, Slot, Slots};

/// A longer plan is unlikely to get through without waiting, and takes far longer than opening a request.
const MOST_STEPS: usize = 64;

/// One block of the input or the output, or none.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Place {
    pub is_input: bool,
    first: u32,
    end: u32,
}

impl Place {
    #[inline(always)]
    pub fn range(self, block_bytes: usize) -> Range<usize> {
        self.first as usize * block_bytes..self.end as usize * block_bytes
    }
}

/// An [`Action`] whose peers are world ranks.
#[derive(Debug, Clone, Copy)]
pub(crate) enum SequentialStep {
    Send {
        to: usize,
        message: u32,
        from: Place,
    },
    Receive {
        from: usize,
        message: u32,
        into: Place,
        /// What the message is reduced with, and whether that is the left operand.
        operand: Option<(Place, bool)>,
    },
    Copy {
        from: Place,
        into: Place,
    },
}

/// Each step with its index in the plan, in an order in which a receive comes only when nothing else can. `None` for a plan
/// that is long, or needs scratch memory, parts of blocks or several blocks in a message.
pub(super) fn steps_of(plan: &Plan, members: &[usize]) -> Option<Vec<(u32, SequentialStep)>> {
    let steps = Some(plan.steps()).filter(|steps| steps.len() <= MOST_STEPS)?;
    let mut waits: Vec<u32> = steps.iter().map(|step| step.waits_for).collect();
    let mut ready: VecDeque<u32> =
        (0..).zip(&waits).filter(|(_, waits)| **waits == 0).map(|(step, _)| step).collect();
    let is_receive = |index: u32| {
        matches!(steps[index as usize].action, Action::Receive { .. } | Action::ReceiveReduce { .. })
    };
    let mut order = Vec::new();
    while let Some(index) = ready.remove(ready.iter().position(|&index| !is_receive(index)).unwrap_or(0)) {
        let step = &steps[index as usize];
        order.push((index, convert(&step.action, plan.parts(), members)?));
        for &next in &step.unblocks {
            waits[next as usize] -= 1;
            if waits[next as usize] == 0 {
                ready.push_back(next);
            }
        }
    }
    Some(order)
}

fn convert(action: &Action, parts: u32, members: &[usize]) -> Option<SequentialStep> {
    let place = |slot: Slot| {
        let is_input = slot.buffer == Buffer::Input;
        let place = Place { is_input, first: slot.block, end: slot.block + 1 };
        (slot.buffer != Buffer::Scratch && slot.parts == parts).then_some(place)
    };
    let only =
        |slots: &Slots| if slots.runs().is_empty() { Some(Place::default()) } else { place(slots.only()?) };
    Some(match *action {
        Action::Send { to, message, ref slots, .. } => {
            SequentialStep::Send { to: members[to as usize], message, from: only(slots)? }
        }
        Action::Receive { from, message, ref slots } => SequentialStep::Receive {
            from: members[from as usize],
            message,
            into: only(slots)?,
            operand: None,
        },
        Action::ReceiveReduce { from, message, local, into, local_first } => {
            let operand = Some((place(local)?, local_first));
            SequentialStep::Receive { from: members[from as usize], message, into: place(into)?, operand }
        }
        Action::Copy { from, into } => SequentialStep::Copy { from: place(from)?, into: place(into)? },
        Action::Reduce { .. } => return None,
    })
}
