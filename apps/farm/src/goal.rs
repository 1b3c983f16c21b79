//! When a sample is large enough.

use serde::{Deserialize, Serialize};

/// When a farm stops. Either way its sample is tasks `0..k`, for a k that depends only on their scores.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Goal {
    /// After this many tasks.
    Count(usize),
    /// At the first k of at least [`Goal::MIN_TASKS_FOR_ERROR`] for which the mean score is known well enough.
    RelativeError {
        /// The largest standard error, as a fraction of the mean's magnitude.
        error: f64,
        /// Where to stop if that is not reached.
        limit: usize,
    },
}

impl Goal {
    /// The largest sample. Every task's score is kept, so give each task more to do instead.
    pub const MAX_TASKS: usize = 1_000_000;
    /// With fewer scores the standard error is itself so uncertain that a run would often stop by luck.
    pub const MIN_TASKS_FOR_ERROR: usize = 10;

    /// The most tasks that it may take.
    pub fn limit(self) -> usize {
        match self {
            Self::Count(limit) | Self::RelativeError { limit, .. } => limit,
        }
    }

    /// Whether the tasks of `estimate` are enough, the limit aside.
    pub fn is_met_by(self, estimate: &Estimate) -> bool {
        estimate.count >= self.needs(estimate)
    }

    /// How many tasks the goal will take, to judge by those of `estimate`.
    pub(crate) fn needs(self, estimate: &Estimate) -> usize {
        match (self, estimate.standard_error()) {
            (Self::Count(count), _) => count,
            (Self::RelativeError { error, .. }, Some(now)) if estimate.count >= Self::MIN_TASKS_FOR_ERROR => {
                // Scores that are all zero give 0/0, which the cast turns into no further tasks.
                let excess = now / (error * estimate.mean.abs());
                (estimate.count as f64 * excess * excess).ceil() as usize
            }
            _ => Self::MIN_TASKS_FOR_ERROR,
        }
    }
}

/// The mean of some scores, and its standard error. Scores are added in the order of their tasks, so its
/// bits do not depend on who computed them or when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    count: usize,
    mean: f64,
    squared_deviations: f64,
}

impl Estimate {
    /// Welford's update.
    pub(crate) fn add(&mut self, score: f64) {
        self.count += 1;
        let deviation = score - self.mean;
        self.mean += deviation / self.count as f64;
        self.squared_deviations += deviation * (score - self.mean);
    }

    /// The number of scores.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Their mean; zero if there are none.
    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// The standard error of the mean, which takes at least two scores.
    pub fn standard_error(&self) -> Option<f64> {
        let count = self.count as f64;
        (self.count > 1).then(|| (self.squared_deviations / (count * (count - 1.0))).sqrt())
    }
}
