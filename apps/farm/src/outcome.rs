//! What a farm returns.

use serde::{Deserialize, Serialize};
use tierlink::{Comm, Level};

use super::goal::Estimate;
use super::sample::Record;

/// A complete sample, the same on every surviving rank.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome<T> {
    /// The score of each task, in order.
    pub scores: Vec<f64>,
    /// Their mean and its standard error.
    pub estimate: Estimate,
    /// The sum of the tasks' tallies.
    pub tally: T,
    /// How the ranks' time was spent.
    pub usage: Usage,
    /// False if there is a checkpoint, and the last attempt to write it failed.
    pub is_saved: bool,
    /// The ranks that are left, in their old order. Its rank 0 should write the results.
    pub survivors: Comm,
}

/// How the ranks' time was spent. Only the tasks of the final sample count, each once: work that was lost,
/// redone or beyond the goal counts as idleness.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// From when all ranks had entered the farm until the whole sample was at one of them.
    pub seconds: f64,
    /// Time computing, over ranks x `seconds`.
    pub efficiency: f64,
    /// Ranks at the start.
    pub ranks: usize,
    /// Those lost on the way.
    pub lost_ranks: usize,
    /// Tasks taken from a checkpoint.
    pub resumed: usize,
    /// Each site that had ranks.
    pub sites: Vec<SiteUsage>,
}

/// One site's part in a [`Usage`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SiteUsage {
    /// Its name.
    pub site: String,
    /// Its ranks at the start.
    pub ranks: usize,
    /// The tasks that it contributed.
    pub tasks: usize,
    /// Those as a fraction of all that this run computed.
    pub share: f64,
    /// The time spent on them, summed over its ranks.
    pub computing_seconds: f64,
}

impl Usage {
    pub(crate) fn new(world: &Comm, survivors: usize, records: &[Record], seconds: f64) -> Self {
        let mut sites = std::collections::BTreeMap::new();
        for location in (0..world.size()).map(|rank| world.location(rank)) {
            let idle = || SiteUsage {
                site: location.site().to_owned(),
                ranks: 0,
                tasks: 0,
                share: 0.0,
                computing_seconds: 0.0,
            };
            sites.entry(location.index(Level::Site)).or_insert_with(idle).ranks += 1;
        }
        let efforts: Vec<_> = records.iter().filter_map(|record| record.effort).collect();
        for effort in &efforts {
            if let Some(site) = sites.get_mut(&(effort.site as usize)) {
                site.tasks += 1;
                site.share = site.tasks as f64 / efforts.len() as f64;
                site.computing_seconds += f64::from(effort.seconds) * f64::from(effort.ranks);
            }
        }
        let computing: f64 = sites.values().map(|site| site.computing_seconds).sum();
        Self {
            seconds,
            efficiency: computing / (world.size() as f64 * seconds),
            ranks: world.size(),
            lost_ranks: world.size() - survivors,
            resumed: records.len() - efforts.len(),
            sites: sites.into_values().collect(),
        }
    }
}
