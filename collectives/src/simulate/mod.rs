//! Predicts a call's time and traffic by running all ranks' plans against modelled links.
//!
//! Each rank has a core of its own, which sends or receives 16 GB/s and spends 5 us on each end of a message
//! between nodes. Between sites, a message also spends 1.2 ms in the hosts. The limit that a node's network
//! puts on its site's leader is not modelled.

mod events;
mod links;
mod program;
mod symmetry;

use crate::choice::{Choice, estimate};
use crate::hierarchy::{Hierarchy, Network};
use crate::operation::Call;
pub use events::MessageEvent;
use links::Links;
pub use links::Reach;
pub(crate) use program::Program;
pub use program::Volume;
#[cfg(test)]
pub(crate) use program::Work;
use symmetry::Symmetry;

/// The most steps, over all ranks, of a segment that is simulated. It keeps a prediction to a few seconds.
const MAX_SEGMENT_STEPS: usize = 6_000_000;
/// The most steps of one node that stands for all. Beyond that its ranks talk to all others, which the cost model
/// predicts as well.
const MAX_NODE_STEPS: usize = 1_000_000;
/// A call of more steps than this is simulated on one node, if that can stand for all.
const SMALL_CALL_STEPS: usize = 50_000;
/// The most steps of a call of several segments that is simulated whole.
const MAX_CALL_STEPS: usize = 1_000_000;
/// Of a longer call, only this many steps are simulated. They show how the pipeline fills.
const SAMPLED_STEPS: usize = 300_000;

/// How a [`Prediction`] was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Every step of every segment was simulated, on all nodes or on one that does the same as the others.
    Simulated,
    /// The first segments were simulated, and the others are taken to follow at the rate that the plans allow.
    Extrapolated,
    /// The plans have too many steps for even one segment, so this is the cost model's estimate.
    Estimated,
}

/// What one call is expected to cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    seconds: f64,
    method: Method,
    volumes: Option<[Volume; 4]>,
}

impl Prediction {
    /// The time until the last rank finishes, if all start together.
    pub fn seconds(&self) -> f64 {
        self.seconds
    }

    /// How the time was found.
    pub fn method(&self) -> Method {
        self.method
    }

    /// The exact traffic on one level, unless the time was only [estimated](Method::Estimated).
    pub fn volume(&self, reach: Reach) -> Option<Volume> {
        self.volumes.map(|volumes| volumes[reach as usize])
    }
}

/// Predicts a call, with every rank on a core of its own. Blocks of unknown size count as empty.
///
/// The choice's algorithm must [support](crate::Algorithm::supports) the call.
///
/// # Panics
/// If the operation has a root, and that is not in the hierarchy.
pub fn simulate(hierarchy: &Hierarchy, network: &impl Network, call: &Call, choice: &Choice) -> Prediction {
    let bytes = call.block_bytes().unwrap_or(0);
    // As in the executor, the segments are made equally long.
    let segment_bytes = bytes.div_ceil(bytes.div_ceil(choice.segment_bytes.max(1)).max(1)).max(1);
    let (segments, window) = (bytes.div_ceil(segment_bytes).max(1), choice.window.max(1));
    let Some(program) = compile(hierarchy, call, choice, segments) else {
        let seconds = estimate(hierarchy, call.root, bytes, choice);
        return Prediction { seconds, method: Method::Estimated, volumes: None };
    };
    let links = || Links::new(hierarchy.places(), network);
    let first = |count: usize| {
        let sizes: Vec<usize> =
            (0..count).map(|index| segment_bytes.min(bytes - index * segment_bytes)).collect();
        events::run(&program, links(), &sizes, window, None)
    };
    let volumes = Some(program.volumes(hierarchy.places(), bytes, segments));
    let steps = program.steps.len().max(1);
    if segments <= (MAX_CALL_STEPS / steps).max(1) {
        return Prediction { seconds: first(segments), method: Method::Simulated, volumes };
    }

    // Whole windows show the rate best. With less, all that is known is that a window takes at least one trip.
    let half = SAMPLED_STEPS / steps / (2 * window) * window;
    let sampled = if half > 0 { 2 * half } else { (SAMPLED_STEPS / steps).max(1) };
    let seconds = first(sampled);
    let observed = match (half, sampled) {
        (1.., _) => (seconds - first(half)) / half as f64,
        _ if !call.operation.is_round_trip() => 0.0,
        (_, 1) => seconds / window as f64,
        _ => first(1) / window as f64,
    };
    let period = observed.max(program.bottleneck(links(), segment_bytes));
    let rest = bytes as f64 / segment_bytes as f64 - sampled as f64;
    Prediction { seconds: seconds + rest * period, method: Method::Extrapolated, volumes }
}

/// One node's program where that will do and saves time, or else that of all ranks.
fn compile(hierarchy: &Hierarchy, call: &Call, choice: &Choice, segments: usize) -> Option<Program> {
    let compile =
        |symmetry, budget| Program::compile(hierarchy, choice.algorithm, call.root, symmetry, budget);
    if let symmetry @ Some(_) = Symmetry::of(hierarchy, choice.algorithm) {
        let node = compile(symmetry, MAX_NODE_STEPS)?;
        if (node.steps.len() * node.copies).saturating_mul(segments) > SMALL_CALL_STEPS {
            return Some(node);
        }
    }
    compile(None, MAX_SEGMENT_STEPS)
}

/// A call's sends and arrivals in the order of their simulated times, for a simulation of a whole program.
///
/// Segments are made longer until there are at most `most_steps`. `None` if a single one has more.
pub fn message_events(
    hierarchy: &Hierarchy,
    network: &impl Network,
    call: &Call,
    choice: &Choice,
    most_steps: usize,
) -> Option<Vec<MessageEvent>> {
    let bytes = call.block_bytes().unwrap_or(0);
    let program = Program::compile(hierarchy, choice.algorithm, call.root, None, most_steps)?;
    let most_segments = (most_steps / program.steps.len().max(1)).max(1);
    let segment_bytes = choice.segment_bytes.max(bytes.div_ceil(most_segments)).max(1);
    let segments = 0..bytes.div_ceil(segment_bytes).max(1);
    let sizes: Vec<usize> = segments.map(|index| segment_bytes.min(bytes - index * segment_bytes)).collect();
    let mut log = Vec::new();
    events::run(
        &program,
        Links::new(hierarchy.places(), network),
        &sizes,
        choice.window.max(1),
        Some(&mut log),
    );
    Some(log)
}
