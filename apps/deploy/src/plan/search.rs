//! Choosing the rank count: candidates are tried in the objective's order, and the first that fits wins.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::explain::explain;
use super::pool::Pool;
use crate::constraint::{Allocation, Budget, Exhausted, Searched, THOROUGH};
use crate::limits::MAX_RANKS;
use crate::{Error, Objective, Problem, Result};

/// A rank count that fits a pool, and one way to place its groups there.
pub(super) struct Choice<'a> {
    pub(super) pool: Pool<'a>,
    pub(super) ranks: usize,
    pub(super) allocations: Vec<Allocation>,
}

impl Choice<'_> {
    pub(super) fn group_sizes(&self) -> Vec<usize> {
        self.allocations.iter().map(|allocation| allocation.size).collect()
    }
}

pub(super) fn choose<'a>(problem: &'a Problem<'a>) -> Result<Choice<'a>> {
    let candidates = || Candidates::by(problem, problem.control().objective);
    match candidates().first_fit(QUICK).or_else(|Exhausted| candidates().first_fit(EXACT)) {
        Ok(choice) => choice.ok_or_else(|| Error::NoPlan(explain(problem))),
        Err(Exhausted) => {
            Err(Error::TooHard("the search gave up before it found a plan or ruled one out".to_owned()))
        }
    }
}

/// A choice whose rank count is near `target`, if one is quickly found.
pub(super) fn nearest<'a>(problem: &'a Problem<'a>, target: usize) -> Option<Choice<'a>> {
    let mut candidates = Candidates::new(problem);
    let (all, capacity) = (0..candidates.clusters.len(), candidates.capacity(0..candidates.clusters.len()));
    let score = Score { tier: 0, per_rank: 1.0, target: target as f64 };
    candidates.add(all.clone(), score, target.min(capacity), 1);
    if target < capacity {
        candidates.add(all, score, target + 1, capacity);
    }
    candidates.first_fit(QUICK).ok().flatten()
}

#[derive(Clone, Copy)]
struct Effort {
    per_candidate: u64,
    total: u64,
    /// After a candidate that was too hard, those within this share of its score are passed over.
    skip: f64,
}

const QUICK: Effort = Effort { per_candidate: 30_000, total: THOROUGH, skip: 0.03 };
const EXACT: Effort = Effort { per_candidate: THOROUGH, total: 8 * THOROUGH, skip: 0.0 };

/// Lower tiers come first; within one, the candidate whose `ranks * per_rank` is nearest the target.
#[derive(Clone, Copy)]
struct Score {
    tier: u8,
    per_rank: f64,
    target: f64,
}

/// The rank counts from `ranks` to `last` on some of the clusters. It is ordered by its next count's merit.
struct Cursor {
    clusters: Range<usize>,
    score: Score,
    ranks: usize,
    last: usize,
}

impl Cursor {
    fn value(&self) -> f64 {
        self.ranks as f64 * self.score.per_rank
    }

    fn demerit(&self) -> (u8, f64, usize, usize) {
        let Score { tier, target, .. } = self.score;
        let distance = if target.is_finite() { (self.value() - target).abs() } else { -self.value() };
        (tier, distance, self.ranks, self.clusters.start)
    }
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        other.demerit().partial_cmp(&self.demerit()).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

struct Candidates<'a> {
    problem: &'a Problem<'a>,
    /// The usable clusters, in an order that makes each pool a range.
    clusters: Vec<usize>,
    cursors: BinaryHeap<Cursor>,
}

impl<'a> Candidates<'a> {
    fn new(problem: &'a Problem<'a>) -> Self {
        let clusters = (0..problem.offers.len()).filter(|&cluster| problem.offers[cluster].is_ok()).collect();
        Self { problem, clusters, cursors: BinaryHeap::new() }
    }

    fn by(problem: &'a Problem<'a>, objective: Objective) -> Self {
        let mut candidates = Self::new(problem);
        let all = 0..candidates.clusters.len();
        match objective {
            Objective::Speed => candidates.add_by_speed(),
            Objective::MostRanks => candidates.add_descending(all, 0, 1.0),
            Objective::FewestRanks => candidates.add_ascending(all, 0),
            Objective::Network => {
                all.clone().for_each(|index| candidates.add_descending(index..index + 1, 0, 1.0));
                for site in runs(&candidates.clusters, |cluster| problem.site_of(cluster)) {
                    candidates.add_descending(site, 1, 1.0);
                }
                candidates.add_ascending(all, 2);
            }
        }
        candidates
    }

    /// One pool for each speed: the clusters that are at least as fast. An unknown speed is the lowest known.
    fn add_by_speed(&mut self) {
        let problem = self.problem;
        let stated = |cluster: usize| problem.offers[cluster].as_ref().ok().and_then(|offer| offer.speed);
        let lowest =
            self.clusters.iter().filter_map(|&cluster| stated(cluster)).reduce(f64::min).unwrap_or(1.0);
        let speed = |cluster| stated(cluster).unwrap_or(lowest);
        self.clusters.sort_by(|&a, &b| speed(b).total_cmp(&speed(a)));
        for equal in runs(&self.clusters, speed) {
            self.add_descending(0..equal.end, 0, speed(self.clusters[equal.start]));
        }
    }

    fn add_descending(&mut self, clusters: Range<usize>, tier: u8, per_rank: f64) {
        self.add(
            clusters.clone(),
            Score { tier, per_rank, target: f64::INFINITY },
            self.capacity(clusters),
            1,
        );
    }

    fn add_ascending(&mut self, clusters: Range<usize>, tier: u8) {
        self.add(clusters.clone(), Score { tier, per_rank: 1.0, target: 0.0 }, 1, self.capacity(clusters));
    }

    fn add(&mut self, clusters: Range<usize>, score: Score, first: usize, last: usize) {
        let counts = first.min(last)..=first.max(last);
        let (ranks, last) = self.problem.fixed_ranks().map_or((first, last), |ranks| (ranks, ranks));
        if !clusters.is_empty() && counts.contains(&ranks) {
            self.cursors.push(Cursor { clusters, score, ranks, last });
        }
    }

    fn capacity(&self, clusters: Range<usize>) -> usize {
        self.clusters[clusters]
            .iter()
            .map(|&cluster| self.problem.capacity(cluster))
            .sum::<usize>()
            .min(MAX_RANKS)
    }

    /// `Ok(None)` only if every candidate was ruled out.
    fn first_fit(mut self, effort: Effort) -> Searched<Option<Choice<'a>>> {
        let total = Budget::new(effort.total);
        let mut too_hard: Option<f64> = None;
        while let Some(mut cursor) = self.cursors.pop() {
            let ranks = cursor.ranks;
            if too_hard.is_none_or(|value| (cursor.value() - value).abs() >= effort.skip * value) {
                let pool = Pool::new(self.problem, &self.clusters[cursor.clusters.clone()]);
                let budget = Budget::new(effort.per_candidate);
                match self.problem.manifest().constraint.solve(ranks, &pool, &budget) {
                    Ok(Some(allocations)) => return Ok(Some(Choice { pool, ranks, allocations })),
                    Ok(None) => {}
                    Err(Exhausted) => too_hard = Some(cursor.value()),
                }
                total.spend((effort.per_candidate - budget.left()) as usize + pool.clusters.len() / 8)?;
            }
            if ranks != cursor.last {
                cursor.ranks = if ranks < cursor.last { ranks + 1 } else { ranks - 1 };
                self.cursors.push(cursor);
            }
        }
        too_hard.map_or(Ok(None), |_| Err(Exhausted))
    }
}

/// The ranges of `items` over which `key` stays the same.
fn runs<K: PartialEq>(items: &[usize], key: impl Fn(usize) -> K) -> Vec<Range<usize>> {
    let lengths = items.chunk_by(|&a, &b| key(a) == key(b)).map(<[usize]>::len);
    lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
}
