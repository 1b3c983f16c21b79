//! Reductions that the caller applies, because its operator may not run under the engine's lock or on the progress thread.
//!
//! The caller gets copies of the operands, so the request can still be failed at any point.

use tierlink_collectives::Action;

use super::run::Run;
use crate::engine::request::StepId;
use crate::memory::Span;

/// Whole elements that wait to be combined. The caller sets each one of `right` to `left op right`, and hands this back.
#[derive(Debug)]
pub struct DueReduction {
    /// The operands from the lower ranks, unless the operator is commutative.
    pub left: Vec<u8>,
    /// The other operands, and then the results.
    pub right: Vec<u8>,
    pub(super) step: StepId,
}

impl Run {
    /// Leaves a step's reduction to the caller, with the operand that it has `received`, if it receives one. Returns
    /// false if there is nothing to combine.
    pub(super) fn defer(&mut self, step: StepId, received: Vec<u8>) -> bool {
        let segment = self.segment(step);
        let copy = |slot| self.even.read(&segment, slot).bytes().to_vec();
        let (left, right) = match self.schedule.plan.steps()[step.index as usize].action {
            // After a mismatch, the operands are not the program's.
            _ if self.mismatch.is_some() => return false,
            Action::Reduce { left, right, .. } => (copy(left), copy(right)),
            Action::ReceiveReduce { local, local_first: true, .. } => (copy(local), received),
            Action::ReceiveReduce { local, .. } => (received, copy(local)),
            _ => return false,
        };
        let is_due = !left.is_empty();
        if is_due {
            self.due.push(DueReduction { left, right, step });
        }
        is_due
    }

    /// The length of the operand that a step receives for the caller to combine, if it does.
    pub(super) fn deferred_bytes(&self, step: StepId) -> Option<usize> {
        match self.schedule.plan.steps()[step.index as usize].action {
            Action::ReceiveReduce { local, .. } => Some(self.even.read(&self.segment(step), local).len()),
            _ => None,
        }
    }

    pub(super) fn store_result(&mut self, reduction: &DueReduction) {
        let step = reduction.step;
        if let Action::Reduce { into, .. } | Action::ReceiveReduce { into, .. } =
            self.schedule.plan.steps()[step.index as usize].action
        {
            self.even.write(&self.segment(step), into).write(Span::of(&reduction.right));
        }
    }
}
