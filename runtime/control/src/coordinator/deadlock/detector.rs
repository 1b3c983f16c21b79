//! Collects the wait reports of stalled ranks, and decides when they show a deadlock.
//!
//! Reports are taken at different moments, so a knot among them may never have existed. It is
//! confirmed by asking all its ranks again: if no answer differs from the first report, then all
//! were in that state together at the moment of asking (Mattern's four-counter method).
//!
//! A pending future counts as a wait only while no thread of its program runs or wakes.

use std::collections::BTreeMap;

use super::knot::Knot;
use crate::coordinator::rank_table::{RankState, RankTable};
use crate::protocol::notice::WaitReport;

pub(crate) struct DeadlockDetector {
    stalled: BTreeMap<usize, WaitReport>,
    /// Whether anything has changed since the last search.
    dirty: bool,
    suspect: Option<Suspect>,
    /// How long a knot that is not certain must last before the user is told.
    suspicion_beats: u64,
    queries: u64,
    /// Each rank's latest answer, and the number of the query that it answers.
    answers: BTreeMap<usize, (u64, Option<WaitReport>)>,
}

struct Suspect {
    knot: Knot,
    certain: bool,
    query: u64,
    beats: u64,
}

pub(crate) enum Finding {
    /// These ranks must be sent this query.
    Ask(Vec<usize>, u64),
    Certain(Knot),
    /// Another thread, or a revocation by a rank that is still running, could undo it.
    Suspected(Knot),
}

impl DeadlockDetector {
    pub fn new(suspicion_beats: u64) -> Self {
        Self {
            stalled: BTreeMap::new(),
            dirty: false,
            suspect: None,
            suspicion_beats,
            queries: 0,
            answers: BTreeMap::new(),
        }
    }

    pub fn report(&mut self, rank: usize, report: Option<WaitReport>) {
        match report {
            Some(report) => self.stalled.insert(rank, report),
            None => self.stalled.remove(&rank),
        };
        self.dirty = true;
    }

    /// Drops the knot under suspicion, since a notice is on its way that may undo it.
    pub fn reset_suspicion(&mut self) {
        self.suspect = None;
        self.dirty = true;
    }

    pub fn next_query(&mut self) -> u64 {
        self.queries += 1;
        self.queries
    }

    pub fn answer(&mut self, rank: usize, query: u64, report: Option<WaitReport>) {
        self.answers.insert(rank, (query, report));
    }

    /// What `rank` has answered to `query`, or to a later one.
    pub fn answer_to(&self, query: u64, rank: usize) -> Option<&Option<WaitReport>> {
        self.answers.get(&rank).filter(|(answered, _)| *answered >= query).map(|(_, report)| report)
    }

    /// With `revocable`, any rank that is still running could wake all the others.
    pub fn beat(&mut self, table: &RankTable, revocable: bool) -> Option<Finding> {
        if std::mem::take(&mut self.dirty) {
            match self.search(table, revocable) {
                None => self.suspect = None,
                Some((knot, certain))
                    if self
                        .suspect
                        .as_ref()
                        .is_some_and(|old| old.knot == knot && old.certain == certain) => {}
                Some((knot, certain)) => {
                    let (ranks, query) = (knot.reports().keys().copied().collect(), self.next_query());
                    self.suspect = Some(Suspect { knot, certain, query, beats: 0 });
                    return Some(Finding::Ask(ranks, query));
                }
            }
        }
        let mut suspect = self.suspect.take()?;
        suspect.beats += 1;
        let mut is_confirmed = suspect.certain || suspect.beats >= self.suspicion_beats;
        for (&rank, first) in suspect.knot.reports() {
            match self.answer_to(suspect.query, rank) {
                Some(Some(second)) if second == first => {}
                Some(_) => {
                    self.dirty = true;
                    return None;
                }
                None => is_confirmed = false,
            }
        }
        if !is_confirmed {
            self.suspect = Some(suspect);
            return None;
        }
        Some(if suspect.certain { Finding::Certain(suspect.knot) } else { Finding::Suspected(suspect.knot) })
    }

    /// A knot, and whether it is a deadlock for certain if confirmed.
    fn search(&self, table: &RankTable, revocable: bool) -> Option<(Knot, bool)> {
        let live = table.size() - table.count_at(RankState::Lost);
        let certain = Knot::find(&self.stalled, table, |report| report.all_threads_blocked)
            .filter(|knot| !revocable || knot.reports().len() == live);
        match certain {
            Some(knot) => Some((knot, true)),
            None => Knot::find(&self.stalled, table, |_| true).map(|knot| (knot, false)),
        }
    }
}
