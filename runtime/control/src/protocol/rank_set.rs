//! A set of ranks that stays small when it holds nearly all of a large job.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// World ranks, as runs of consecutive ones.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankSet(Vec<Range<usize>>);

impl RankSet {
    /// The ranks, in the order in which they were given.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().cloned().flatten()
    }

    pub(crate) fn runs(&self) -> &[Range<usize>] {
        &self.0
    }
}

impl FromIterator<usize> for RankSet {
    fn from_iter<I: IntoIterator<Item = usize>>(ranks: I) -> Self {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for rank in ranks {
            match runs.last_mut() {
                Some(run) if run.end == rank => run.end += 1,
                _ => runs.push(rank..rank + 1),
            }
        }
        Self(runs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_ranks_but_one_are_two_runs() {
        let others = || (0..100_000).filter(|&rank| rank != 7);
        let set: RankSet = others().collect();
        assert_eq!(set.runs(), [0..7, 8..100_000]);
        assert!(set.iter().eq(others()));
    }
}
