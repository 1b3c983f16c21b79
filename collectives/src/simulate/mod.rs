//! Predicts a call's time and traffic by running all ranks' plans against modelled links.

mod events;
mod links;
mod program;

use crate::choice::{Choice, estimate};
use crate::hierarchy::{Hierarchy, Network};
use crate::operation::Call;
pub use events::MessageEvent;
use links::Links;
pub use links::Reach;
use program::Program;
pub use program::Volume;

/// The most steps, over all ranks, of a segment that is simulated. It keeps a prediction to a few seconds.
const MAX_SEGMENT_STEPS: usize = 6_000_000;
/// The most steps of a call of several segments that is simulated whole.
const MAX_CALL_STEPS: usize = 2_000_000;
/// Of a longer call, only this many steps are simulated. They show how the pipeline fills, and the cost model
/// adds the rest.
const SAMPLED_STEPS: usize = 500_000;

/// How a [`Prediction`] was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Every step of every segment was simulated.
    Simulated,
    /// The first segments were simulated, and the cost model added the rest.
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
    let modelled = |bytes| estimate(hierarchy, call.root, bytes, choice);
    let Some(program) = Program::compile(hierarchy, choice.algorithm, call.root, MAX_SEGMENT_STEPS) else {
        return Prediction { seconds: modelled(bytes), method: Method::Estimated, volumes: None };
    };

    let segment_bytes = choice.segment_bytes.max(1);
    let segments = bytes.div_ceil(segment_bytes).max(1);
    let steps = program.steps.len().max(1);
    let affordable =
        if segments <= MAX_CALL_STEPS / steps { segments } else { (SAMPLED_STEPS / steps).max(1) };
    let simulated_bytes = bytes.min(affordable.saturating_mul(segment_bytes));
    let sizes: Vec<usize> =
        (0..affordable).map(|index| segment_bytes.min(bytes - index * segment_bytes)).collect();
    let seconds =
        events::run(&program, Links::new(hierarchy.places(), network), &sizes, choice.window.max(1), None);
    Prediction {
        seconds: seconds + (modelled(bytes) - modelled(simulated_bytes)),
        method: if affordable == segments { Method::Simulated } else { Method::Extrapolated },
        volumes: Some(program.volumes(hierarchy.places(), bytes, segments)),
    }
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
    let program = Program::compile(hierarchy, choice.algorithm, call.root, most_steps)?;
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
