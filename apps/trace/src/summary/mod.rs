//! Where a job's time and bytes went.

mod causes;
mod costs;
mod critical_path;
mod tables;
mod verdict;

use serde::Serialize;
use tierlink_topology::measured::SiteTraffic;
use tierlink_topology::{Level, Placement};

use crate::activity::Activity;
use crate::model::{Kind, Trace, seconds};
use crate::traffic::Traffic;
pub use causes::{Cause, Reach};
use costs::Costs;
pub use critical_path::CriticalPath;
pub use verdict::{Finding, Prediction, Verdict};

/// The totals of a trace. It displays as tables, and serialises with these names.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Why the job took as long as it did.
    pub verdict: Verdict,
    /// The size of the job.
    pub ranks: usize,
    /// Entries into and exits from calls and regions, sends, and receives.
    pub events: usize,
    /// The time of the first event, which is 0 unless only a part of the trace was read.
    pub start_seconds: f64,
    /// From the first event to the last.
    pub seconds: f64,
    /// Messages sent, those within collectives included.
    pub messages: u64,
    /// The sum of their payloads.
    pub bytes: u64,
    /// How each rank spent its time. In a part, only the ranks that have events there.
    pub per_rank: Vec<RankTime>,
    /// Calls over all ranks, the most costly first.
    pub calls: Vec<NamedTime>,
    /// The same by their place in the program.
    pub call_sites: Vec<CallSite>,
    /// Regions over all ranks, the most costly first.
    pub regions: Vec<NamedTime>,
    /// The messages by how far they went.
    pub levels: Levels,
    /// The messages by sender and receiver.
    pub traffic: Traffic,
    /// The route, rate, round trip and loss from each site to each other. They are the whole job's, also in a part.
    pub sites: Vec<SiteTraffic>,
    /// The chain of work and messages that set the job's length.
    pub critical_path: CriticalPath,
    /// The trace's [warnings](Trace::warnings).
    pub warnings: Vec<String>,
    #[serde(skip)]
    is_part: bool,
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
    /// The part of the time within calls that it waited for another rank to send, receive or finish.
    pub waiting_seconds: f64,
    /// The part of the time within calls that it waited for a message under way.
    pub transfer_seconds: f64,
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
    /// What was sent on its behalf, or within the region.
    pub bytes: u64,
    /// The part of that which went between sites.
    pub wan_bytes: u64,
}

/// All calls of one name from one place in the program.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CallSite {
    /// The name, count, time and bytes.
    #[serde(flatten)]
    pub total: NamedTime,
    /// Such as `src/main.rs:41`. Empty if the trace does not say.
    pub location: String,
    /// The part of the time that was spent waiting for other ranks.
    pub waiting_seconds: f64,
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
        Summary::of(&Activity::of(self))
    }
}

impl Summary {
    pub(crate) fn of(activity: &Activity) -> Self {
        let (trace, traffic) = (activity.trace, activity.trace.traffic());
        let mut all = Costs::default();
        let mut per_rank = Vec::new();
        for rank in (0..trace.ranks()).filter(|&rank| !trace.is_part || !trace.timelines()[rank].is_empty()) {
            let costs = Costs::of(activity, rank);
            per_rank.push(RankTime {
                rank,
                location: trace.placement().location(rank).to_string(),
                compute_seconds: seconds(costs.work),
                call_seconds: seconds(costs.in_calls),
                waiting_seconds: seconds(costs.waiting),
                transfer_seconds: seconds(costs.transfer),
                calls: costs.calls(trace),
            });
            all.add_labels(costs);
        }
        Self {
            verdict: Verdict::of(activity),
            ranks: trace.ranks(),
            events: trace
                .timelines()
                .iter()
                .flatten()
                .filter(|event| !matches!(event.kind, Kind::Cut(_)))
                .count(),
            start_seconds: seconds(trace.start()),
            seconds: trace.seconds(),
            messages: traffic.flows().iter().map(|flow| flow.messages).sum(),
            bytes: traffic.flows().iter().map(|flow| flow.bytes).sum(),
            per_rank,
            calls: all.calls(trace),
            call_sites: all.call_sites(trace),
            regions: all.regions(trace),
            levels: Levels::new(&traffic, trace.placement()),
            traffic,
            sites: trace.site_traffic.clone(),
            critical_path: CriticalPath::of(activity),
            warnings: trace.warnings().to_vec(),
            is_part: trace.is_part,
        }
    }
}
