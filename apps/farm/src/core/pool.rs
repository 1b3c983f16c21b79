//! The tasks that no rank has yet.

use std::collections::BTreeSet;

/// Hands out unclaimed indices in ascending order, so that the finished prefix grows steadily.
#[derive(Clone)]
pub(crate) struct Pool {
    /// The unclaimed indices below `fresh`.
    gaps: Vec<usize>,
    /// From here to the limit, all are unclaimed.
    fresh: usize,
    /// The next, the stride and the end, as positions in the list of unclaimed indices.
    position: usize,
    stride: usize,
    end: usize,
}

impl Pool {
    pub(crate) fn new(claimed: &BTreeSet<usize>, limit: usize) -> Self {
        let fresh = claimed.last().map_or(0, |last| last + 1);
        let gaps: Vec<usize> = (0..fresh).filter(|index| !claimed.contains(index)).collect();
        Self { end: gaps.len() + limit.saturating_sub(fresh), gaps, fresh, position: 0, stride: 1 }
    }

    /// The tasks that fall to one of `groups` when all are assigned round-robin.
    pub(super) fn share(&self, group: usize, groups: usize) -> Self {
        Self { position: group, stride: groups, ..self.clone() }
    }

    pub(super) fn len(&self) -> usize {
        self.end.saturating_sub(self.position).div_ceil(self.stride)
    }

    /// How many of the tasks left come before `index`, give or take the gaps that a loss left.
    pub(super) fn left_before(&self, index: usize) -> usize {
        (self.gaps.len() + index.saturating_sub(self.fresh)).min(self.end).saturating_sub(self.position)
    }

    pub(super) fn take(&mut self, count: usize) -> Vec<usize> {
        let positions = (self.position..self.end).step_by(self.stride).take(count);
        let index = |position| {
            self.gaps.get(position).copied().unwrap_or_else(|| self.fresh + position - self.gaps.len())
        };
        let tasks: Vec<usize> = positions.map(index).collect();
        self.position += tasks.len() * self.stride;
        tasks
    }
}
