//! Where a job's time and bytes went.

mod critical_path;
mod tables;

use rustc_hash::FxHashMap;
use serde::Serialize;
use tierlink_topology::{Level, Placement};

use crate::model::{Kind, Layer, NameId, Trace, seconds};
use crate::traffic::Traffic;
pub use critical_path::CriticalPath;

/// The totals of a trace. It displays as tables, and serialises with these names.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The size of the job.
    pub ranks: usize,
    /// Entries into and exits from calls and regions, sends, and receives.
    pub events: usize,
    /// From the first event to the last.
    pub seconds: f64,
    /// Messages sent, those within collectives included.
    pub messages: u64,
    /// The sum of their payloads.
    pub bytes: u64,
    /// How each rank spent its time.
    pub per_rank: Vec<RankTime>,
    /// Calls over all ranks, the most costly first.
    pub calls: Vec<NamedTime>,
    /// Regions over all ranks, the most costly first.
    pub regions: Vec<NamedTime>,
    /// The messages by how far they went.
    pub levels: Levels,
    /// The messages by sender and receiver.
    pub traffic: Traffic,
    /// The chain of work and messages that set the job's length.
    pub critical_path: CriticalPath,
    /// The trace's [warnings](Trace::warnings).
    pub warnings: Vec<String>,
}

/// How one rank spent its time.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RankTime {
    /// Its rank in the world.
    pub rank: usize,
    /// Its site, cluster and node.
    pub location: String,
    /// Time outside calls.
    pub compute_seconds: f64,
    /// Time within calls.
    pub call_seconds: f64,
    /// The part of the time within calls that passed before the awaited message had even been sent.
    pub waiting_seconds: f64,
    /// Its calls, the most costly first.
    pub calls: Vec<NamedTime>,
}

/// All calls, or all regions, of one name.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct NamedTime {
    /// The method's name, or the program's name for the region.
    pub name: String,
    /// How often it was entered.
    pub count: u64,
    /// The time within it, including whatever it encloses.
    pub seconds: f64,
}

/// Messages by the smallest unit that holds both ends.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Levels {
    /// Within a node.
    pub node: Volume,
    /// Between the nodes of a cluster.
    pub cluster: Volume,
    /// Between the clusters of a site.
    pub site: Volume,
    /// Between sites.
    pub wan: Volume,
}

/// An amount of traffic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Volume {
    /// How many were sent.
    pub messages: u64,
    /// The sum of their payloads.
    pub bytes: u64,
}

impl Levels {
    fn new(traffic: &Traffic, placement: &Placement) -> Self {
        let mut levels = Self::default();
        for flow in traffic.flows() {
            let volume = match placement.shared_level(flow.from, flow.to) {
                Some(Level::Node) => &mut levels.node,
                Some(Level::Cluster) => &mut levels.cluster,
                Some(_) => &mut levels.site,
                None => &mut levels.wan,
            };
            volume.messages += flow.messages;
            volume.bytes += flow.bytes;
        }
        levels
    }
}

impl Trace {
    /// Adds up the trace.
    pub fn summary(&self) -> Summary {
        let traffic = self.traffic();
        Summary {
            ranks: self.ranks(),
            events: self.timelines().iter().map(Vec::len).sum(),
            seconds: self.seconds(),
            messages: traffic.flows().iter().map(|flow| flow.messages).sum(),
            bytes: traffic.flows().iter().map(|flow| flow.bytes).sum(),
            per_rank: (0..self.ranks()).map(|rank| rank_time(self, rank)).collect(),
            calls: time_by_name(self, 0..self.ranks(), Layer::Call),
            regions: time_by_name(self, 0..self.ranks(), Layer::Region),
            levels: Levels::new(&traffic, self.placement()),
            traffic,
            critical_path: CriticalPath::of(self),
            warnings: self.warnings().to_vec(),
        }
    }
}

fn rank_time(trace: &Trace, rank: usize) -> RankTime {
    let (mut in_calls, mut waiting) = (0, 0);
    for [before, event] in trace.timelines()[rank].array_windows().filter(|[_, event]| event.after_call) {
        in_calls += event.time - before.time;
        if let Kind::Receive(id) = event.kind {
            waiting += (trace.departure(trace.message(id)) - before.time).max(0);
        }
    }
    RankTime {
        rank,
        location: trace.placement().location(rank).to_string(),
        compute_seconds: trace.compute_seconds(rank),
        call_seconds: seconds(in_calls),
        waiting_seconds: seconds(waiting),
        calls: time_by_name(trace, rank..rank + 1, Layer::Call),
    }
}

fn time_by_name(trace: &Trace, ranks: std::ops::Range<usize>, layer: Layer) -> Vec<NamedTime> {
    let mut totals: FxHashMap<NameId, (u64, f64)> = FxHashMap::default();
    for span in ranks.flat_map(|rank| trace.spans(rank, layer)) {
        let (count, nanoseconds) = totals.entry(span.name).or_default();
        *count += 1;
        *nanoseconds += (span.end - span.start) as f64;
    }
    let mut times: Vec<_> = totals
        .into_iter()
        .map(|(name, (count, time))| NamedTime {
            name: trace.name(name).to_owned(),
            count,
            seconds: time / 1e9,
        })
        .collect();
    times.sort_by(|a, b| b.seconds.total_cmp(&a.seconds).then_with(|| a.name.cmp(&b.name)));
    times
}
