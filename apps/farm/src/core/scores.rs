//! The root's account of scores, which decides the sample's size.

use std::collections::HashMap;

use crate::goal::{Estimate, Goal};
use crate::sample::{Record, Sample};

/// How far a farm has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Tasks finished.
    pub finished: usize,
    /// Tasks that the goal is expected to take.
    pub expected: usize,
    /// From the tasks before the first unfinished one.
    pub estimate: Estimate,
}

pub(crate) struct Scores {
    goal: Goal,
    /// Tallies cannot be taken apart, so the sample includes at least all that is already summed.
    least_size: usize,
    /// Over the tasks before the first unfinished one.
    prefix: Estimate,
    /// Scores of later tasks.
    ahead: HashMap<usize, f64>,
    timed_tasks: usize,
    seconds: f64,
}

impl Scores {
    pub(crate) fn new<T>(goal: Goal, sample: &Sample<T>) -> Self {
        let mut scores = Self {
            goal,
            least_size: sample.extent(),
            prefix: Estimate::default(),
            ahead: HashMap::new(),
            timed_tasks: 0,
            seconds: 0.0,
        };
        sample.records.iter().for_each(|(&index, record)| scores.enter(index, record));
        scores
    }

    pub(crate) fn enter(&mut self, index: usize, record: &Record) {
        if let Some(effort) = record.effort {
            self.timed_tasks += 1;
            self.seconds += f64::from(effort.seconds);
        }
        self.ahead.insert(index, record.score);
        while self.size().is_none()
            && let Some(score) = self.ahead.remove(&self.prefix.count())
        {
            self.prefix.add(score);
        }
    }

    /// The size of the final sample, once all its tasks are finished.
    pub(super) fn size(&self) -> Option<usize> {
        let count = self.prefix.count();
        (count == self.goal.limit() || (count >= self.least_size && self.goal.is_met_by(&self.prefix)))
            .then_some(count)
    }

    /// Tasks below this index are sure to be in the final sample.
    pub(crate) fn certain(&self) -> usize {
        match self.goal {
            Goal::Count(count) => count,
            Goal::RelativeError { .. } => self.prefix.count(),
        }
    }

    pub(super) fn mean_task_seconds(&self) -> f64 {
        self.seconds / self.timed_tasks.max(1) as f64
    }

    pub(super) fn progress(&self) -> Progress {
        let finished = self.size().unwrap_or(self.prefix.count() + self.ahead.len());
        let expected = self.goal.needs(&self.prefix).min(self.goal.limit()).max(finished);
        Progress { finished, expected, estimate: self.prefix }
    }
}
