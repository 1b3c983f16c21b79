//! Picks the algorithm, segment size and window with the least estimated time.
//!
//! All ranks must pick the same, so the estimate uses only arithmetic that IEEE 754 defines exactly.
//!
//! Within a site the estimate counts both the links and the busiest core, and ranks that outnumber their
//! node's slots share its cores. Between sites, `halving`, `bruck` and `two-trees` are considered only for
//! more than 16 sites, and `multi-leader` only for an uplink that is faster than the network below it. A
//! stated bandwidth may be wrong, so a large call is also estimated at a quarter of it and at four times it.

mod exchange;
mod levels;
mod multi_leader;
mod pipeline;
mod stage;
#[cfg(test)]
mod tests;
mod traffic;
mod tree;

use crate::algorithm::{Algorithm, Pattern};
use crate::hierarchy::{Hierarchy, Medium};
use crate::operation::{Call, Operation};
use pipeline::Pipeline;

/// The block size assumed when the ranks do not share it.
const UNKNOWN_BYTES: usize = 4096;

/// A stated bandwidth between sites may be wrong by these factors.
const BANDWIDTH_ERRORS: [f64; 3] = [0.25, 1.0, 4.0];
/// The stated bandwidth is the likeliest, so time lost there counts this many times.
const STATED_WEIGHT: f64 = 2.5;
/// Such errors are weighed only for a call that puts this many bytes through a link between sites.
const LARGE_CALL_BYTES: f64 = (1 << 20) as f64;
/// The fastest algorithm is kept unless some error makes it this many times as slow as the best under that error.
const RISKY: f64 = 1.3;
/// Another may then be taken that is up to this many times as slow at the stated bandwidth.
const NEAR_TIE: f64 = 1.2;

/// A rank that sends to many peers at once needs a socket for each, and fills the switches' queues. It is charged up to
/// this share of its time, all of it for as many peers as a process may open files by default.
const BURST_PENALTY: f64 = 0.04;
const LARGE_BURST: f64 = 1024.0;

/// How to carry out a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The algorithm.
    pub algorithm: Algorithm,
    /// The most bytes of one block in a segment; `usize::MAX` if blocks are not cut.
    pub segment_bytes: usize,
    /// The most segments in flight.
    pub window: usize,
}

/// The fastest way to carry out a call, the same on every rank. For a large call, one that is nearly as fast is
/// preferred if it suffers much less when the bandwidth between sites is not as stated.
///
/// A `forced` algorithm is used if it [supports](Algorithm::supports) the call, and ignored if not.
///
/// # Panics
/// May panic if the operation has a root, and that is not in the hierarchy.
pub fn choose(hierarchy: &Hierarchy, call: &Call, forced: Option<Algorithm>) -> Choice {
    let call = &Call { bytes: call.bytes.map(size_class), ..*call };
    let supports = |algorithm: &Algorithm| algorithm.supports(hierarchy, call);
    let tune = |algorithm| Candidate::new(hierarchy, call, algorithm);
    if let Some(algorithm) = forced.filter(supports) {
        return tune(algorithm).choice;
    }
    let suitable = Algorithm::all(call.operation).filter(supports).filter(|&it| may_gain(hierarchy, it));
    let candidates: Vec<Candidate> = suitable.map(tune).collect();
    match candidates.iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)) {
        Some(fastest) if fastest.is_large() => least_regret(fastest, &candidates).choice,
        Some(fastest) => fastest.choice,
        None => tune(Algorithm::textbook(call.operation)).choice,
    }
}

/// Whether an algorithm has anything to offer these ranks.
fn may_gain(hierarchy: &Hierarchy, algorithm: Algorithm) -> bool {
    match (algorithm.pattern, hierarchy.by_place().tiers()) {
        // Flows that share an uplink achieve less than one, so one leader is kept while it can fill the uplink.
        (Pattern::MultiLeader, [top, below, ..]) => {
            top.medium != Medium::WideArea || top.link.bandwidth > below.link.bandwidth
        }
        (Pattern::MultiLeader, _) => false,
        // The estimate does not count the memory bandwidth that a node's cores share. In `tree` few ranks write, and none
        // serves many.
        (pattern, [top])
            if top.medium == Medium::SharedMemory && algorithm.operation() == Operation::Broadcast =>
        {
            pattern == Pattern::Tree && !algorithm.is_flat()
        }
        // Passing on parts of every rank's block takes much memory, and pays only between distant sites.
        (Pattern::Split, [top, ..]) if top.medium == Medium::LocalNetwork => {
            !matches!(algorithm.operation(), Operation::Allgather | Operation::ReduceScatter)
        }
        // These save messages by taking more hops. Between sites, many messages can be sent within one latency.
        (Pattern::Halving | Pattern::Bruck | Pattern::TwoTrees, [top, ..]) => {
            top.width > if top.medium == Medium::WideArea { top.radix } else { 2 }
        }
        _ => true,
    }
}

/// The size that a choice is made for: one of four per octave, so that a count that changes at every call needs
/// few choices.
#[inline(always)]
pub fn size_class(bytes: usize) -> usize {
    let spare = (1 << (bytes | 1).ilog2().saturating_sub(2)) - 1;
    bytes.saturating_add(spare) & !spare
}

/// Minimax regret. A candidate's *regret* is the most time that it loses to the best candidate under any of the
/// [`BANDWIDTH_ERRORS`]. This picks the least regret among those that are nearly as fast as the fastest.
///
/// Regret is a difference and not a ratio, because a given ratio costs far more time on a slow link than on a fast one.
fn least_regret<'a>(fastest: &'a Candidate, candidates: &'a [Candidate]) -> &'a Candidate {
    let best = BANDWIDTH_ERRORS
        .map(|error| (error, candidates.iter().map(|it| it.seconds_if(error)).fold(f64::INFINITY, f64::min)));
    if best.iter().all(|&(error, best)| fastest.seconds_if(error) < RISKY * best) {
        return fastest;
    }
    let regret = |it: &Candidate| {
        let losses = best.iter().map(|&(error, best)| it.seconds_if(error) - best);
        losses.fold(STATED_WEIGHT * (it.seconds - fastest.seconds), f64::max)
    };
    let near_ties = candidates.iter().filter(|it| it.seconds <= NEAR_TIE * fastest.seconds);
    near_ties.min_by(|a, b| regret(a).total_cmp(&regret(b))).unwrap_or(fastest)
}

/// The cost model's time for a call with blocks of `bytes`, in seconds.
pub(crate) fn estimate(hierarchy: &Hierarchy, root: usize, bytes: usize, choice: &Choice) -> f64 {
    Pipeline::new(hierarchy, choice.algorithm, root).seconds(bytes, choice.segment_bytes)
}

/// An algorithm with its best segment size and window, and its time with them.
struct Candidate {
    choice: Choice,
    pipeline: Pipeline,
    bytes: usize,
    seconds: f64,
}

impl Candidate {
    fn new(hierarchy: &Hierarchy, call: &Call, algorithm: Algorithm) -> Self {
        let pipeline = Pipeline::new(hierarchy, algorithm, call.root);
        let bytes = call.block_bytes().unwrap_or(UNKNOWN_BYTES);
        let cut = call.block_bytes().map(|bytes| pipeline.best_segment(bytes)).filter(|&size| size < bytes);
        let (segment_bytes, window) = cut.map_or((usize::MAX, 1), |size| (size, pipeline.window(size)));
        let penalty = 1.0 + BURST_PENALTY * (pipeline.local_burst() / LARGE_BURST).min(1.0);
        let seconds = penalty * pipeline.seconds(bytes, segment_bytes);
        Self { choice: Choice { algorithm, segment_bytes, window }, pipeline, bytes, seconds }
    }

    fn is_large(&self) -> bool {
        self.pipeline.wide_area_load() * self.bytes as f64 >= LARGE_CALL_BYTES
    }

    /// Its time if the links between sites have `factor` times their stated bandwidth.
    fn seconds_if(&self, factor: f64) -> f64 {
        self.pipeline.clone().with_wide_area_bandwidth(factor).seconds(self.bytes, self.choice.segment_bytes)
    }
}
