//! From a trace to a better placement: make several, replay the trace on each, and keep the fastest.

mod bisection;
mod partition;
mod slots;

use std::fmt::{self, Display};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::Serialize;
use tierlink_topology::{Placement, Topology};

use crate::error::{Error, Result};
use crate::model::Trace;
use crate::replay::Replay;
use crate::schedule::{Algorithm, Problem, Sharing};
use crate::text::{Table, duration, size};

/// The default placement stays unless another gains this much. Less is within the model's error.
pub(crate) const WORTH_MOVING: f64 = 0.05;
/// Predictions that differ by less than this are tied.
const TIE: f64 = 0.01;

/// A way to place ranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// Cut the traffic graph among sites, then clusters, then nodes.
    Partition,
    /// The best schedule of the task graph, with a slot for each rank.
    Schedule,
    /// Fill each node in turn, as `tierlink run` does.
    Default,
    /// Draw each rank's slot by lot.
    Random,
}

impl Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Partition => "partition",
            Self::Schedule => "schedule",
            Self::Default => "default",
            Self::Random => "random",
        })
    }
}

/// A placement and what it is predicted to cost.
#[derive(Debug, Clone, Serialize)]
pub struct Candidate {
    method: Method,
    predicted_seconds: f64,
    /// The prediction if computing took no time.
    network_seconds: f64,
    /// What the traced messages would carry between sites.
    wan_bytes: u64,
    #[serde(skip)]
    placement: Placement,
}

impl Candidate {
    /// How it was made.
    pub fn method(&self) -> Method {
        self.method
    }

    /// The length of the trace's [replay](Replay) on it.
    pub fn predicted_seconds(&self) -> f64 {
        self.predicted_seconds
    }

    /// Each rank's node.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// A trace from a slow or crowded machine hides the network behind its computing. So where the
    /// predictions do not show a gain, the network alone decides.
    fn beats(&self, other: &Self, gain: f64) -> bool {
        let is_no_slower = self.predicted_seconds <= (1.0 + TIE) * other.predicted_seconds;
        self.predicted_seconds < (1.0 - gain) * other.predicted_seconds
            || (is_no_slower && self.network_seconds < (1.0 - gain) * other.network_seconds)
    }
}

/// A candidate from each [`Method`]. It displays as a table.
#[derive(Debug, Clone, Serialize)]
pub struct Candidates {
    partition: Candidate,
    schedule: Option<Candidate>,
    default: Candidate,
    random: Candidate,
}

impl Candidates {
    /// The candidate that `method` made. There is no schedule past 50 million pairs of a rank and a slot.
    pub fn by(&self, method: Method) -> Option<&Candidate> {
        self.all().find(|candidate| candidate.method == method)
    }

    /// The faster of the partition and the schedule, or the default if that is within 5% of it, both with
    /// and without the time spent computing.
    pub fn best(&self) -> &Candidate {
        let schedule = self.schedule.as_ref().filter(|schedule| schedule.beats(&self.partition, TIE));
        let faster = schedule.unwrap_or(&self.partition);
        if faster.beats(&self.default, WORTH_MOVING) { faster } else { &self.default }
    }

    fn all(&self) -> impl Iterator<Item = &Candidate> {
        [&self.partition].into_iter().chain(&self.schedule).chain([&self.default, &self.random])
    }
}

impl Display for Candidates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |it: &Candidate| {
            [
                it.method.to_string(),
                duration(it.predicted_seconds),
                duration(it.network_seconds),
                size(it.wan_bytes),
            ]
        };
        Table::new(&["placement"], &["predicted", "network alone", "between sites"])
            .with_rows(self.all().map(row))
            .fmt(f)
    }
}

/// The least predicted time of the partitions on `topology`. This is the cheap part of [`place`].
pub(crate) fn partitioned_seconds(replay: &Replay, topology: &Topology) -> f64 {
    partitions(replay, topology)
        .iter()
        .map(|nodes| replay.seconds(topology, nodes))
        .fold(f64::INFINITY, f64::min)
}

/// The traffic graph cut among the default slots, and then among each other promising set.
fn partitions(replay: &Replay, topology: &Topology) -> Vec<Vec<usize>> {
    let (ranks, affinities) = (replay.workload().ranks, replay.workload().affinities());
    let default: Vec<_> = slots::in_file_order(topology).take(ranks).collect();
    let others = slots::selections(topology, ranks).into_iter().filter(|slots| *slots != default);
    [default.clone()]
        .into_iter()
        .chain(others)
        .map(|slots| partition::assign(&affinities, topology, &slots))
        .collect()
}

/// Places the ranks of the traced program on `topology` by every method. Only the random one uses `seed`.
///
/// # Errors
/// If the topology has fewer slots than the trace has ranks.
pub fn place(trace: &Trace, topology: &Topology, seed: u64) -> Result<Candidates> {
    let (ranks, slots) = (trace.ranks(), topology.slots());
    if ranks > slots {
        return Err(Error::Impossible(format!(
            "the trace has {ranks} ranks, but the topology only {slots} slots"
        )));
    }
    let replay = Replay::new(trace);
    let evaluate = |method, nodes: Vec<usize>| {
        Ok(Candidate {
            method,
            predicted_seconds: replay.seconds(topology, &nodes),
            network_seconds: replay.network_seconds(topology, &nodes),
            wan_bytes: replay.wan_bytes(topology, &nodes),
            placement: Placement::new(topology.clone(), nodes)
                .map_err(|error| Error::Impossible(error.to_string()))?,
        })
    };
    let best_of = |method, first, others: Vec<Vec<usize>>| {
        others.into_iter().try_fold(evaluate(method, first)?, |best, nodes| {
            evaluate(method, nodes).map(|other| if other.beats(&best, TIE) { other } else { best })
        })
    };

    let default: Vec<_> = slots::in_file_order(topology).take(ranks).collect();
    let mut partitions = partitions(&replay, topology);
    let partition = best_of(Method::Partition, partitions.remove(0), partitions)?;

    // With enough slots, this fails only if the problem is too large.
    let problem = Problem::from_graph(trace.graph(), topology, Sharing::OnePerSlot).ok();
    let schedule = problem.map(|problem| {
        let nodes = |algorithm| {
            problem.slots_in(&problem.schedule(algorithm))[..ranks].iter().map(|slot| slot.node).collect()
        };
        best_of(
            Method::Schedule,
            nodes(Algorithm::Heft),
            vec![nodes(Algorithm::Cpop), nodes(Algorithm::Peft)],
        )
    });

    let mut lots: Vec<_> = slots::in_file_order(topology).collect();
    let (random, _) = lots.partial_shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed), ranks);

    Ok(Candidates {
        partition,
        schedule: schedule.transpose()?,
        default: evaluate(Method::Default, default)?,
        random: evaluate(Method::Random, random.to_vec())?,
    })
}
