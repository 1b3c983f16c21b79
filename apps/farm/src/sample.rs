//! The results of tasks, one by one and combined.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// What tasks measure besides their scores, such as a histogram.
///
/// Tallies meet in an order that depends on timing. For a reproducible total, merging must be exactly
/// associative and commutative: add integers, not floats.
pub trait Merge {
    /// Adds `other` to this.
    fn merge(&mut self, other: &Self);
}

impl Merge for () {
    fn merge(&mut self, (): &Self) {}
}

impl Merge for u64 {
    fn merge(&mut self, other: &Self) {
        *self = self.wrapping_add(*other);
    }
}

impl Merge for i64 {
    fn merge(&mut self, other: &Self) {
        *self = self.wrapping_add(*other);
    }
}

/// Element by element; the shorter side counts as empty beyond its end.
impl<T: Merge + Clone> Merge for Vec<T> {
    fn merge(&mut self, other: &Self) {
        self.iter_mut().zip(other).for_each(|(mine, theirs)| mine.merge(theirs));
        self.extend_from_slice(other.get(self.len()..).unwrap_or_default());
    }
}

/// What is kept of every task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) score: f64,
    /// `None` for a task of an earlier run.
    pub(crate) effort: Option<Effort>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Effort {
    pub(crate) site: u32,
    pub(crate) ranks: u32,
    pub(crate) seconds: f32,
}

/// Any set of finished tasks, and the sum of their tallies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sample<T> {
    pub(crate) records: BTreeMap<usize, Record>,
    /// `None` only while there are no records.
    pub(crate) tally: Option<T>,
}

impl<T> Default for Sample<T> {
    fn default() -> Self {
        Self { records: BTreeMap::new(), tally: None }
    }
}

impl<T> Sample<T> {
    /// One more than the highest index.
    pub(crate) fn extent(&self) -> usize {
        self.records.last_key_value().map_or(0, |(index, _)| index + 1)
    }
}

impl<T: Merge + Clone> Sample<T> {
    /// Adds tasks that are not in the sample yet.
    pub(crate) fn add(&mut self, records: impl IntoIterator<Item = (usize, Record)>, tally: &T) {
        for (index, record) in records {
            let earlier = self.records.insert(index, record);
            debug_assert!(earlier.is_none(), "task {index} is counted twice");
        }
        match &mut self.tally {
            Some(sum) => sum.merge(tally),
            None => self.tally = Some(tally.clone()),
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        if let Some(tally) = &other.tally {
            self.add(other.records, tally);
        }
    }
}

/// What a rank has of the sample. It outlives a loss, so that only the lost ranks' work is redone.
pub(crate) struct Holdings<T> {
    /// The root's total; elsewhere an earlier copy of it.
    pub(crate) sample: Sample<T>,
    /// This rank's own results, until the root's backup has them.
    pub(crate) finished: BTreeMap<usize, (Record, T)>,
    /// Its tasks that are running or waiting to.
    pub(crate) queued: BTreeSet<usize>,
}

impl<T> Holdings<T> {
    pub(crate) fn new(sample: Sample<T>) -> Self {
        Self { sample, finished: BTreeMap::new(), queued: BTreeSet::new() }
    }

    /// The tasks that no one else need do.
    pub(crate) fn claims(&self) -> Vec<usize> {
        self.finished.keys().chain(&self.queued).copied().collect()
    }

    /// Takes the sample that the survivors agreed on, and forgets what it already counts.
    pub(crate) fn adopt(&mut self, sample: Sample<T>) {
        self.finished.retain(|index, _| !sample.records.contains_key(index));
        self.queued.retain(|index| !sample.records.contains_key(index));
        self.sample = sample;
    }
}
