//! Finished tasks in the form that outlasts a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::core::Scores;
use super::goal::Goal;
use super::sample::{Holdings, Merge, Record, Sample};

#[doc(hidden)]
#[derive(Serialize, Deserialize)]
pub struct Snapshot<T> {
    pub(crate) scores: BTreeMap<usize, f64>,
    /// The sum for the tasks of `scores`, if there are any.
    pub(crate) tally: Option<T>,
    /// Tasks that a target error may leave out of the sample. A sum cannot be taken apart, so each keeps its tally.
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) ahead: BTreeMap<usize, (f64, T)>,
}

impl<T> Default for Snapshot<T> {
    fn default() -> Self {
        Self { scores: BTreeMap::new(), tally: None, ahead: BTreeMap::new() }
    }
}

impl<T> Snapshot<T> {
    /// Of a complete sample.
    pub fn complete(scores: &[f64], tally: T) -> Self {
        Self { scores: scores.iter().copied().enumerate().collect(), tally: Some(tally), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.scores.is_empty() && self.ahead.is_empty()
    }

    pub(crate) fn score(&self, index: usize) -> Option<f64> {
        self.scores.get(&index).or(self.ahead.get(&index).map(|(score, _)| score)).copied()
    }

    pub(crate) fn into_holdings(self) -> Holdings<T> {
        let record = |score| Record { score, effort: None };
        let records = self.scores.into_iter().map(|(index, score)| (index, record(score))).collect();
        let mut holdings = Holdings::new(Sample { records, tally: self.tally });
        holdings.finished =
            self.ahead.into_iter().map(|(index, (score, tally))| (index, (record(score), tally))).collect();
        holdings
    }
}

impl<T: Merge + Clone> Snapshot<T> {
    /// Of all the finished tasks that a rank has.
    pub(crate) fn of(holdings: &Holdings<T>, goal: Goal) -> Self {
        let mut sample = holdings.sample.clone();
        let unsummed =
            || holdings.finished.iter().filter(|(index, _)| !holdings.sample.records.contains_key(index));
        let mut scores = Scores::new(goal, &sample);
        unsummed().for_each(|(&index, (record, _))| scores.enter(index, record));
        let mut ahead = BTreeMap::new();
        for (&index, (record, tally)) in unsummed() {
            if index < scores.certain() {
                sample.add([(index, *record)], tally);
            } else {
                ahead.insert(index, (record.score, tally.clone()));
            }
        }
        let scores = sample.records.iter().map(|(&index, record)| (index, record.score)).collect();
        Self { scores, tally: sample.tally, ahead }
    }
}
