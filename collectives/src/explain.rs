//! What `tierlink explain` reports: the chosen algorithm's time beside those of others, and the least that any could take.

use crate::algorithm::Algorithm;
use crate::choice::{Choice, choose};
use crate::hierarchy::{Hierarchy, Medium, Network};
use crate::operation::{Call, Operation};
use crate::simulate::{Prediction, simulate};

/// One way to carry out a call, and what it is expected to cost.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// The algorithm, and how it cuts the data.
    pub choice: Choice,
    /// Its time and traffic.
    pub prediction: Prediction,
}

/// Predicts a call with the algorithm that [`choose`] picks, and then with each other that supports it and is a `rival`.
/// Where the call does not know the size of its blocks, the choice does without, and the prediction takes `typical_bytes`.
///
/// # Panics
/// If the operation has a root, and that is not in the hierarchy.
pub fn explain(
    hierarchy: &Hierarchy,
    network: &impl Network,
    call: &Call,
    typical_bytes: usize,
    forced: Option<Algorithm>,
    is_rival: impl Fn(Algorithm) -> bool,
) -> Vec<Forecast> {
    let chosen = choose(hierarchy, call, forced);
    let rivals = Algorithm::all(call.operation)
        .filter(|&other| other != chosen.algorithm && is_rival(other) && other.supports(hierarchy, call))
        .map(|other| choose(hierarchy, call, Some(other)));
    let sized = Call { bytes: call.bytes.or(Some(typical_bytes)), ..*call };
    let forecast = |choice| Forecast { choice, prediction: simulate(hierarchy, network, &sized, &choice) };
    std::iter::once(chosen).chain(rivals).map(forecast).collect()
}

/// The seconds that the top level's links need for a call, whatever the algorithm: one latency, plus the least that the
/// busiest must carry at its raw line rate. `None` within one node, or if the size of a block is unknown.
///
/// # Panics
/// If the operation has a root, and that is not in the hierarchy.
pub fn wire_limit(hierarchy: &Hierarchy, call: &Call) -> Option<f64> {
    let (grouping, ranks) = (hierarchy.by_place(), hierarchy.size());
    let top =
        Some(grouping.top()).filter(|top| matches!(top.medium, Medium::LocalNetwork | Medium::WideArea))?;
    let root = call.operation.has_root().then(|| top.group_of(grouping.position_of(call.root)));
    let blocks = |group: usize| {
        let inside = top.bounds[group + 1] - top.bounds[group];
        match call.operation {
            Operation::Gather | Operation::Scatter if root != Some(group) => inside,
            Operation::Gather | Operation::Scatter | Operation::Allgather | Operation::ReduceScatter => {
                ranks - inside
            }
            Operation::Alltoall => inside * (ranks - inside),
            _ => 1,
        }
    };
    let per_byte =
        top.bandwidths.iter().enumerate().map(|(group, bandwidth)| blocks(group) as f64 / bandwidth);
    // Each element of an allreduce crosses 2 (p - 1) times, which at best keeps all links equally busy.
    let crossings = if call.operation == Operation::Allreduce { 2 * (top.width - 1) } else { 0 };
    let shared = crossings as f64 / top.bandwidths.iter().sum::<f64>();
    Some(top.link.latency + call.block_bytes()? as f64 * per_byte.fold(shared, f64::max))
}
