//! Picks the algorithm, segment size and window with the least estimated time.
//!
//! All ranks must pick the same, so the estimate uses only arithmetic that IEEE 754 defines exactly.

mod pipeline;
mod traffic;

use crate::algorithm::Algorithm;
use crate::hierarchy::Hierarchy;
use crate::operation::Call;
use pipeline::Pipeline;

/// The block size assumed when the ranks do not share it.
const UNKNOWN_BYTES: usize = 4096;

/// How to carry out a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The algorithm.
    pub algorithm: Algorithm,
    /// The most bytes of one block in a segment; `usize::MAX` if blocks are not cut.
    pub segment_bytes: usize,
    /// The most segments in flight.
    pub window: usize,
}

/// The fastest way to carry out a call, the same on every rank.
///
/// A `forced` algorithm is used if it [supports](Algorithm::supports) the call, and ignored if not.
pub fn choose(hierarchy: &Hierarchy, call: &Call, forced: Option<Algorithm>) -> Choice {
    let supports = |algorithm: &Algorithm| algorithm.supports(hierarchy, call);
    if let Some(algorithm) = forced.filter(supports) {
        return tune(hierarchy, call, algorithm).0;
    }
    let candidates = Algorithm::all(call.operation).filter(supports);
    let best =
        candidates.map(|algorithm| tune(hierarchy, call, algorithm)).min_by(|a, b| a.1.total_cmp(&b.1));
    best.unwrap_or_else(|| tune(hierarchy, call, Algorithm::textbook(call.operation))).0
}

/// The cost model's time for a call, in seconds.
pub(crate) fn estimate(hierarchy: &Hierarchy, call: &Call, choice: &Choice) -> f64 {
    let pipeline = Pipeline::new(traffic::stages(hierarchy, choice.algorithm, call.root));
    pipeline.seconds(call.bytes.unwrap_or(UNKNOWN_BYTES), choice.segment_bytes)
}

/// An algorithm's best segment size and window, and its time with them.
fn tune(hierarchy: &Hierarchy, call: &Call, algorithm: Algorithm) -> (Choice, f64) {
    let pipeline = Pipeline::new(traffic::stages(hierarchy, algorithm, call.root));
    let uncut = Choice { algorithm, segment_bytes: usize::MAX, window: 1 };
    let Some(bytes) = call.bytes else {
        return (uncut, pipeline.seconds(UNKNOWN_BYTES, UNKNOWN_BYTES));
    };
    let (segment_bytes, seconds) = pipeline.best_segment(bytes);
    if segment_bytes >= bytes {
        return (uncut, seconds);
    }
    (Choice { algorithm, segment_bytes, window: pipeline.window(segment_bytes) }, seconds)
}
