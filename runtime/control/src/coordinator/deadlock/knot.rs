//! Finds ranks that can never go on, and says why.
//!
//! A blocked call goes on if *any* of its peers acts, so a cycle proves nothing: what does is a
//! *knot*, a set of blocked ranks that wait only for each other, with no frame in flight among them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::coordinator::rank_table::{RankState, RankTable, list_ranks};
use crate::protocol::notice::{BlockedCall, WaitReport};

/// The most ranks whose calls a message spells out.
const RANKS_SHOWN: usize = 12;

/// Ranks that wait only for each other, and what each reported.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Knot(BTreeMap<usize, WaitReport>);

impl Knot {
    /// The largest knot among the ranks whose reports are `eligible`.
    pub fn find(
        stalled: &BTreeMap<usize, WaitReport>,
        table: &RankTable,
        eligible: impl Fn(&WaitReport) -> bool,
    ) -> Option<Self> {
        let mut blocked: BTreeSet<usize> = (stalled.iter())
            .filter(|&(&rank, report)| match table.state(rank) {
                RankState::Running => report.quiet && !report.calls.is_empty() && eligible(report),
                RankState::Closed => report.quiet,
                _ => false,
            })
            .map(|(&rank, _)| rank)
            .collect();

        for rank in awaiting_frames(stalled, &blocked) {
            blocked.remove(&rank);
        }
        remove_wakeable(&mut blocked, stalled, table);
        let blocks_a_running_rank = blocked.iter().any(|&rank| table.state(rank) == RankState::Running);
        blocks_a_running_rank
            .then(|| Self(blocked.into_iter().map(|rank| (rank, stalled[&rank].clone())).collect()))
    }

    pub fn reports(&self) -> &BTreeMap<usize, WaitReport> {
        &self.0
    }

    /// Describes two ranks that are in different calls at the same place in a communicator's
    /// sequence of collectives. No other thread can put that right.
    pub fn mismatch(&self, table: &RankTable) -> Option<String> {
        let mut first_seen: FxHashMap<(u64, u32), (usize, &str, &BlockedCall)> = FxHashMap::default();
        for (&rank, report) in &self.0 {
            for call in &report.calls {
                let Some((context, sequence, signature)) = &call.collective else { continue };
                let (other, expected, other_call) =
                    *first_seen.entry((*context, *sequence)).or_insert((rank, signature, call));
                if expected != signature {
                    return Some(format!(
                        "mismatched collectives: {} called {signature} ({}), but {} called {expected} ({})",
                        table.name(rank),
                        call.location,
                        table.name(other),
                        other_call.location,
                    ));
                }
            }
        }
        None
    }

    /// Who waits for whom, then a line for each rank, beginning with the ranks that cause it.
    pub fn describe(&self, table: &RankTable, budget: usize) -> String {
        let (root_cause, mut text) = self.root_cause(table);
        let behind = self
            .0
            .keys()
            .filter(|&rank| !root_cause.contains(rank) && table.state(*rank) == RankState::Running);
        let mut ranks: Vec<usize> = root_cause.iter().chain(behind).copied().collect();
        let mut unshown = ranks.split_off(ranks.len().min(RANKS_SHOWN));
        for rank in ranks {
            let _ = match table.state(rank) {
                RankState::Running => {
                    write!(text, "\n  {} waits in {}", table.name(rank), self.0[&rank].describe())
                }
                _ => write!(text, "\n  {} has finished its program", table.name(rank)),
            };
        }
        if !unshown.is_empty() {
            unshown.sort_unstable();
            let _ = write!(text, "\n  also waiting: {}", list_ranks(&unshown));
        }
        if self.0.values().flat_map(|report| &report.calls).any(|call| call.over_budget) {
            let _ = write!(
                text,
                "\n  a sender has used up its share of the budget for unexpected messages ({} MiB); \
                 receive them sooner, or raise --unexpected-budget",
                budget as f64 / f64::from(1 << 20),
            );
        }
        text
    }

    /// Follows the waits until they close a cycle or come to a rank that waits for nobody.
    fn root_cause(&self, table: &RankTable) -> (Vec<usize>, String) {
        let running = |rank: &usize| table.state(*rank) == RankState::Running;
        let mut path: Vec<usize> = self.0.keys().copied().filter(running).take(1).collect();
        while let Some(&rank) = path.last() {
            // A rank that could itself be the sender is more likely waiting for another.
            let next = peers(rank, &self.0[&rank], table).min_by_key(|peer| (*peer == rank, !running(peer)));
            let Some(next) = next else { break };
            if let Some(start) = path.iter().position(|&seen| seen == next) {
                let cycle = path.split_off(start);
                let summary = describe_cycle(&cycle);
                return (cycle, summary);
            }
            path.push(next);
        }
        match *path.as_slice() {
            [.., waiter, last] if !running(&last) => {
                (vec![waiter, last], format!("rank {waiter} waits for rank {last}, which has finished"))
            }
            [.., last] => (vec![last], format!("rank {last} waits, and no rank is left that could answer")),
            [] => Default::default(),
        }
    }
}

fn describe_cycle(cycle: &[usize]) -> String {
    match cycle {
        [only] => format!("rank {only} waits for itself"),
        [first, others @ ..] if others.len() < 4 => {
            let chain: String = others.iter().map(|rank| format!(" waits for rank {rank}, which")).collect();
            format!("rank {first}{chain} waits for rank {first}")
        }
        _ => format!("{} ranks wait in a cycle, each for the next", cycle.len()),
    }
}

/// Leaves in `blocked` only the ranks that no live rank outside it can wake, directly or through others.
fn remove_wakeable(blocked: &mut BTreeSet<usize>, stalled: &BTreeMap<usize, WaitReport>, table: &RankTable) {
    // Every rank may wait for every other, so those are looked up by run, and never listed pair by pair.
    let mut waiters_by_run: FxHashMap<&Range<usize>, Vec<usize>> = FxHashMap::default();
    let mut waiters_by_rank: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for &rank in blocked.iter() {
        for run in calls(rank, &stalled[&rank], table).iter().flat_map(|call| call.peers.runs()) {
            match run.len() {
                1 => waiters_by_rank.entry(run.start).or_default().push(rank),
                _ => waiters_by_run.entry(run).or_default().push(rank),
            }
        }
    }
    let mut free: BTreeSet<usize> =
        (0..table.size()).filter(|&rank| !blocked.contains(&rank) && !table.is_lost(rank)).collect();
    while !free.is_empty() {
        let mut woken: Vec<usize> =
            free.iter().filter_map(|rank| waiters_by_rank.remove(rank)).flatten().collect();
        let reached =
            waiters_by_run.extract_if(|&run, _| !run.is_empty() && free.range(run.clone()).next().is_some());
        woken.extend(reached.flat_map(|(_, waiters)| waiters));
        free = woken.into_iter().filter(|rank| blocked.remove(rank)).collect();
    }
}

/// Nobody can wake a rank that has closed.
fn calls<'a>(rank: usize, report: &'a WaitReport, table: &RankTable) -> &'a [BlockedCall] {
    if table.state(rank) == RankState::Running { &report.calls } else { &[] }
}

/// The live ranks that could wake `rank`.
fn peers<'a>(rank: usize, report: &'a WaitReport, table: &'a RankTable) -> impl Iterator<Item = usize> + 'a {
    calls(rank, report, table).iter().flat_map(|call| call.peers.iter()).filter(|&peer| !table.is_lost(peer))
}

/// Those of `ranks` whose count of frames received differs from what another of them has sent.
fn awaiting_frames(reports: &BTreeMap<usize, WaitReport>, ranks: &BTreeSet<usize>) -> Vec<usize> {
    let mut in_flight: FxHashMap<(usize, usize), u64> = FxHashMap::default();
    let mut count = |from, to, frames: u64| {
        let balance = in_flight.entry((from, to)).or_default();
        *balance = balance.wrapping_add(frames);
    };
    for &rank in ranks {
        for &(peer, sent, received) in reports[&rank].frames.iter().filter(|(peer, ..)| ranks.contains(peer))
        {
            count(rank, peer, sent);
            count(peer, rank, received.wrapping_neg());
        }
    }
    in_flight.into_iter().filter(|&(_, frames)| frames != 0).map(|((_, to), _)| to).collect()
}
