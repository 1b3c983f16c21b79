//! When a running job saves its state, and what is then on record.

use std::time::Duration;

use super::{Attempt, Watched};
use crate::protocol::{Order, Phase};
use crate::run::Saved;
use crate::run::costs::{self, WORK_PER_CHECKPOINT};
use crate::{Checkpoints, Event};

impl Attempt<'_, '_> {
    /// Near the end, a checkpoint would cost more than it could save.
    pub(super) fn is_checkpoint_due(&self, solving: Duration, remaining: Duration) -> bool {
        self.interval.is_some_and(|interval| {
            let least = if self.run.solver.checkpoints == Checkpoints::ByCost {
                interval / 4
            } else {
                Duration::ZERO
            };
            solving - self.saved_at >= interval && remaining > least
        })
    }

    /// Nodes cannot join a running job, so a lost buddy is replaced by starting another.
    pub(super) fn needs_other_buddies(&self, remaining: Duration) -> bool {
        let inventory = self.run.inventory();
        self.buddies.values().any(|buddy| !inventory.nodes.contains_key(buddy))
            && self.interval.is_some_and(|interval| remaining > interval)
            && !costs::buddies(inventory, &self.choice).is_empty()
    }

    /// Pauses the job, writes a checkpoint, and returns whether that worked.
    pub(super) fn save(&mut self, copy: bool) -> Watched<bool> {
        self.run.ordered += 1;
        self.run.nodes_with_files.extend(&self.rank_nodes);
        let (number, before) = (self.run.ordered, self.run.journal.spent(Phase::Checkpoint));
        // Of the two that are kept, the older is one with copies if there is such.
        let is_copied = |saved: &Saved| saved.holders.iter().all(|nodes| nodes.len() > 1);
        let previous = self.run.saved.iter().max_by_key(|saved| is_copied(saved)).map(|saved| saved.number);
        // Its number must not be used again, even if this process is killed while it is written.
        self.run.write_record();
        self.job.tell(&Order::Save { number, previous, copy });
        self.readings.copies = None;
        self.wait_until(|this| this.readings.copies.is_some())?;

        let cost = self.run.journal.spent(Phase::Checkpoint) - before;
        self.saved_at = self.run.journal.spent(Phase::Solve);
        let copied = self.readings.copies > Some(1);
        // A copy that failed may have waited for a timeout, and one that was not wanted cost nothing.
        if self.run.solver.checkpoints == Checkpoints::ByCost && (copied || self.buddies.is_empty()) {
            self.interval = self.interval.map(|interval| cost.mul_f64(WORK_PER_CHECKPOINT).max(interval / 2));
        }
        if self.readings.copies == Some(0) {
            let message = format!("checkpoint {number} could not be written; the work goes on without it");
            self.run.journal.tell(Event::Warning { message });
            self.interval = self.interval.map(|interval| interval.saturating_mul(2));
            return Ok(false);
        }
        self.run.saved.retain(|saved| Some(saved.number) == previous);
        self.run.saved.push(self.state(number, copied));
        self.run.write_record();
        self.run.journal.tell(Event::Checkpoint { number, seconds: cost.as_secs_f64(), copied });
        Ok(true)
    }

    /// The paused job's state, as checkpoint `number` would hold it.
    pub(super) fn state(&self, number: u32, copy: bool) -> Saved {
        let holders = |node: usize| {
            [node].into_iter().chain(self.buddies.get(&node).copied().filter(|_| copy)).collect()
        };
        Saved {
            number,
            block: self.choice.plan.block_size(),
            columns_done: self.readings.columns_done.unwrap_or(0),
            holders: self.choice.nodes().into_iter().map(holders).collect(),
        }
    }
}
