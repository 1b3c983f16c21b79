//! Why a job took as long as it did, and whether another placement would help.

use std::collections::BTreeMap;

use serde::Serialize;

use super::causes::{Cause, Charge, Reach, charges};
use crate::activity::Activity;
use crate::model::{Label, NameId, Trace};
use crate::place::{WORTH_MOVING, partitioned_seconds};
use crate::replay::Replay;
use crate::text::{duration, percent};

/// A job that works for this part of its time could gain too little to be worth a search.
const EFFICIENT: f64 = 0.9;

/// How a job's time divides among its causes.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The largest loss and its place in the program, in words.
    pub text: String,
    /// Work first, then the losses, the largest first. Their times add up to the trace's.
    pub findings: Vec<Finding>,
    /// For a complete trace that is read whole and names several nodes.
    pub prediction: Option<Prediction>,
}

/// The time that one cause takes.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What the time is put down to.
    pub cause: Cause,
    /// For latency and bandwidth, how far the messages went.
    pub level: Option<Reach>,
    /// The mean over the ranks.
    pub seconds: f64,
    /// The call that accounts for most of it. For a message, that is the one that sent it.
    pub call: Option<String>,
    /// That call's place in the program. Empty if the trace does not say.
    pub location: String,
    /// The call that waited for it the longest, with its place, if that is another.
    pub awaited_in: Option<String>,
    /// The rank that was waited for the longest there.
    pub late_rank: Option<usize>,
}

/// What [replays](Replay) of the trace on its own machines take.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// With the ranks where they were. Its distance from the measured time shows how far to trust the next.
    pub as_traced_seconds: f64,
    /// With the ranks placed by their traffic.
    pub placed_seconds: f64,
}

impl Prediction {
    fn of(activity: &Activity) -> Option<Self> {
        let (trace, topology) = (activity.trace, activity.trace.placement().topology());
        let has_choice = topology.nodes().len() > 1 && topology.slots() >= trace.ranks();
        (has_choice && trace.has_topology && trace.is_complete() && !trace.is_part).then(|| {
            let replay = Replay::of(activity);
            Self {
                as_traced_seconds: replay.seconds(topology, trace.placement().nodes()),
                placed_seconds: partitioned_seconds(&replay, topology),
            }
        })
    }

    pub(super) fn sentence(self, measured: f64) -> String {
        let (traced, gain) = (self.as_traced_seconds, self.as_traced_seconds - self.placed_seconds);
        let basis =
            format!("a replay takes {} as traced ({} measured)", duration(traced), duration(measured));
        if gain > WORTH_MOVING * traced {
            let (gain, placed) = (percent(gain, traced), duration(self.placed_seconds));
            format!(
                "Another placement would gain {gain}: {basis}, and {placed} after `tierlink trace place`."
            )
        } else {
            format!(
                "Placing the ranks by their traffic would gain under {}: {basis}.",
                percent(WORTH_MOVING, 1.0)
            )
        }
    }
}

impl Verdict {
    pub(super) fn of(activity: &Activity) -> Self {
        let trace = activity.trace;
        let mut by_cause: BTreeMap<_, Vec<_>> = BTreeMap::from([((Cause::Work, None), Vec::new())]);
        for (charge, nanoseconds) in charges(activity) {
            by_cause.entry((charge.cause, charge.reach)).or_default().push((charge, nanoseconds));
        }
        let mut findings: Vec<_> = by_cause
            .into_iter()
            .map(|((cause, level), charges)| Finding::new(trace, cause, level, charges))
            .collect();
        findings[1..].sort_by(|a, b| b.seconds.total_cmp(&a.seconds));

        let work = percent(findings[0].seconds, trace.seconds());
        let text = match findings.get(1) {
            _ if trace.seconds() == 0.0 => "The trace covers no time.".to_owned(),
            Some(loss) if findings[0].seconds < EFFICIENT * trace.seconds() => {
                format!("Work takes {work} of the time. {}", loss.sentence(trace.seconds()))
            }
            _ => format!("Work takes {work} of the time, so communication has little to gain."),
        };
        Self { text, findings, prediction: Prediction::of(activity) }
    }
}

impl Finding {
    fn new(trace: &Trace, cause: Cause, level: Option<Reach>, mut charges: Vec<(Charge, f64)>) -> Self {
        let nanoseconds = charges.iter().fold(0.0, |sum, &(_, time)| sum + time);
        let label = |id: NameId| Some(&trace.labels()[id as usize]).filter(|_| id != Label::NO_CALL);
        let call = largest(&charges, |charge| charge.call);
        charges.retain(|(charge, _)| Some(charge.call) == call);
        let awaited_in = largest(&charges, |charge| charge.awaited_in).filter(|&id| Some(id) != call);
        let call = call.and_then(label);
        Self {
            cause,
            level,
            seconds: nanoseconds / 1e9 / trace.present_ranks().count().max(1) as f64,
            call: call.map(|label| label.name.clone()),
            location: call.map_or(String::new(), |label| label.location.clone()),
            awaited_in: awaited_in.and_then(label).map(|label| at(&label.name, &label.location)),
            late_rank: largest(&charges, |charge| charge.late_rank).flatten(),
        }
    }

    pub(super) fn name(&self) -> String {
        let cause = match self.cause {
            Cause::Work => "work",
            Cause::Imbalance => "imbalance",
            Cause::LateSender => "late senders",
            Cause::LateReceiver => "late receivers",
            Cause::Latency => "latency",
            Cause::Bandwidth => "bandwidth",
            Cause::Calls => "the cost of calls",
            Cause::StartAndEnd => "start and end",
        };
        match self.level {
            None => cause.to_owned(),
            Some(Reach::Node) => format!("{cause} within nodes"),
            Some(Reach::Cluster) => format!("{cause} between nodes"),
            Some(Reach::Site) => format!("{cause} between clusters"),
            Some(Reach::Wan) => format!("WAN {cause}"),
        }
    }

    fn sentence(&self, whole: f64) -> String {
        let mut text = format!("The largest loss is {}, with {}", self.name(), percent(self.seconds, whole));
        text.extend(self.call.as_ref().map(|call| format!(", mostly in {}", at(call, &self.location))));
        text.extend(self.awaited_in.as_ref().map(|call| format!(" (awaited in {call})")));
        text.extend(self.late_rank.map(|rank| format!("; rank {rank} is waited for the longest")));
        text + "."
    }
}

/// The value of `key` with the most time.
fn largest<K: Ord>(charges: &[(Charge, f64)], key: impl Fn(&Charge) -> K) -> Option<K> {
    let mut sums = BTreeMap::new();
    charges.iter().for_each(|(charge, time)| *sums.entry(key(charge)).or_insert(0.0) += time);
    sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}

/// A call with its place in the program. Without debugging information, an MPI call's place is `in FUNCTION`.
pub(super) fn at(name: &str, location: &str) -> String {
    match location {
        "" => name.to_owned(),
        _ if location.starts_with("in ") => format!("{name} {location}"),
        _ => format!("{name} at {location}"),
    }
}
