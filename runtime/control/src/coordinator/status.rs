//! What every rank is doing, for `tierlink status`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use tierlink_topology::measured::SiteTraffic;

use super::rank_table::list_ranks;

/// A snapshot of a job. `Display` gives a line to each run of ranks that do the same on one node, and
/// one to each pair of sites.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    /// In rank order.
    pub ranks: Vec<RankStatus>,
    /// What has gone from each site to each other.
    pub sites: Vec<SiteTraffic>,
}

/// One rank in a [`JobStatus`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankStatus {
    /// Its world rank.
    pub rank: usize,
    /// Its site, cluster and node.
    pub location: String,
    /// The id of its process on that node, while that runs.
    pub pid: Option<u32>,
    /// What it is doing.
    pub activity: Activity,
    /// The calls that it waits in, with their source lines, or how it exited.
    pub detail: Option<String>,
    /// The latest value of each measure of progress that it reports.
    pub sensors: BTreeMap<String, f64>,
}

/// What a rank is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// It has not joined the job.
    Starting,
    /// It is in no blocking call.
    Computing,
    /// It is in a blocking call.
    Waiting,
    /// It did not answer in time.
    Silent,
    /// A debugger has stopped it.
    InDebugger,
    /// Its program is done.
    Finished,
    /// Its process has ended.
    Exited,
    /// The job has gone on without it.
    Lost,
}

impl JobStatus {
    pub(super) fn is_complete(&self) -> bool {
        self.ranks.iter().all(|rank| rank.activity != Activity::Silent)
    }
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alike = |a: &RankStatus, b: &RankStatus| {
            (&a.location, a.activity, &a.detail, &a.sensors)
                == (&b.location, b.activity, &b.detail, &b.sensors)
        };
        for (line, run) in self.ranks.chunk_by(alike).enumerate() {
            let RankStatus { location, activity, detail, sensors, .. } = &run[0];
            let ranks: Vec<usize> = run.iter().map(|status| status.rank).collect();
            let activity = match activity {
                Activity::Starting => "not joined yet",
                Activity::Computing => "computing",
                Activity::Waiting => "waiting in ",
                Activity::Silent => "not answering",
                Activity::InDebugger => "stopped in a debugger",
                Activity::Finished => "finished",
                Activity::Exited => "",
                Activity::Lost => "lost",
            };
            let (newline, detail) =
                (if line == 0 { "" } else { "\n" }, detail.as_deref().unwrap_or_default());
            write!(f, "{newline}{} ({location}): {activity}{detail}", list_ranks(&ranks))?;
            sensors.iter().try_for_each(|(name, value)| write!(f, "; {name} = {value}"))?;
            let pids: Vec<String> = run.iter().filter_map(|status| Some(status.pid?.to_string())).collect();
            if !pids.is_empty() {
                write!(f, "; {} {}", if pids.len() == 1 { "pid" } else { "pids" }, pids.join(" "))?;
            }
        }
        for traffic in &self.sites {
            let [from, to, route, figures @ ..] = traffic.row();
            let named = SiteTraffic::HEADINGS[3..]
                .iter()
                .zip(figures)
                .map(|(name, figure)| format!("{name} {figure}"));
            write!(f, "\nsite {from} to {to} by {route}: {}", named.collect::<Vec<_>>().join(", "))?;
        }
        Ok(())
    }
}
