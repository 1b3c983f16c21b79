//! Finding the task that ends every rank that runs it.
//!
//! No one else knows which task a rank is running. So from the first loss on, a rank tells another, its monitor,
//! before it starts a task. At the next rendezvous, the monitor of a lost rank names the task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};

use crate::layout::Place;

/// What a rank knows. Ranks have their numbers in the farm's first communicator, which a loss does not change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TaskLog {
    rank: usize,
    /// The task that each rank has last announced to this one.
    announced: BTreeMap<usize, usize>,
    /// For each lost rank, its task and the number of ranks that were left, which tells one loss from another.
    losses: BTreeMap<usize, (usize, usize)>,
}

pub(crate) struct Retries {
    limit: usize,
    log: TaskLog,
    /// This rank's latest task.
    running: Option<usize>,
    /// The computing thread waits until this is dropped.
    held: Option<Sender<()>>,
}

impl Retries {
    pub(crate) fn new(limit: usize, rank: usize) -> Self {
        Self { limit, log: TaskLog { rank, ..TaskLog::default() }, running: None, held: None }
    }

    /// Whether tasks are announced when `left` of `ranks` remain. They need not be if no rank would be left to stop.
    pub(crate) fn is_watching(&self, left: usize, ranks: usize) -> bool {
        (left < ranks || self.limit == 0) && self.limit < ranks - 1
    }

    pub(crate) fn log(&self) -> TaskLog {
        self.log.clone()
    }

    /// This rank wants to start `task`, and does when `go` is dropped.
    pub(crate) fn hold(&mut self, task: usize, go: Sender<()>) {
        self.running = Some(task);
        self.held = Some(go);
    }

    /// This rank and its latest task, for its monitor.
    pub(crate) fn announcement(&self) -> Option<(usize, usize)> {
        Some((self.log.rank, self.running?))
    }

    /// The monitor has heard of `task`.
    pub(crate) fn release(&mut self, task: usize) {
        if self.running == Some(task) {
            self.held = None;
        }
    }

    pub(crate) fn record(&mut self, rank: usize, task: usize) {
        self.log.announced.insert(rank, task);
    }

    /// Takes all survivors' logs, and returns a task that is out of retries, unless `is_done` with it.
    pub(crate) fn find_exhausted(
        &mut self,
        all: &[&TaskLog],
        is_done: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let present: BTreeSet<usize> = all.iter().map(|one| one.rank).collect();
        let mut losses: BTreeMap<_, _> = all.iter().flat_map(|one| one.losses.clone()).collect();
        for (&rank, &task) in all.iter().flat_map(|one| &one.announced) {
            if !present.contains(&rank) {
                losses.entry(rank).or_insert((task, present.len()));
            }
        }
        let occasions: BTreeSet<(usize, usize)> = losses.values().copied().collect();
        self.log.losses = losses;
        self.log.announced.clear();
        // Unless the limit is 0, the first try came before anyone watched, so each loss that was seen is a retry.
        let count = |task| occasions.range((task, 0)..=(task, usize::MAX)).count();
        occasions.iter().map(|&(task, _)| task).find(|&task| count(task) >= self.limit && !is_done(task))
    }
}

/// The next rank after `rank` that is near it, and if possible on another node, since a task may end a whole node.
pub(crate) fn monitor_of(rank: usize, places: &[Place]) -> Option<usize> {
    let [site, cluster, node] = places[rank];
    let others = (1..places.len()).map(|step| (rank + step) % places.len());
    others.min_by_key(|&other| {
        (places[other][0] != site, places[other][1] != cluster, places[other][2] == node)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_that_is_lost_together_uses_one_retry() {
        let mut survivor = Retries::new(2, 0);
        let other = TaskLog { rank: 3, ..TaskLog::default() };
        survivor.record(1, 7);
        survivor.record(2, 7);
        survivor.record(3, 7);
        assert_eq!(survivor.find_exhausted(&[&survivor.log(), &other], |_| false), None);
        survivor.record(3, 7);
        assert_eq!(survivor.find_exhausted(&[&survivor.log()], |task| task == 7), None);
        assert_eq!(survivor.find_exhausted(&[&survivor.log()], |_| false), Some(7));
    }
}
