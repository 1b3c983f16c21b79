//! One rank's part in the farm while no rank is lost: a state machine with no I/O, thread or clock.
//!
//! Three flows share the tree of [`Layout`]. Requests for tasks go up and tasks come down. Scores, which are
//! small, go up promptly and decide the sample's size. Tallies, which may be large, are summed up the tree
//! in occasional reductions, and only for tasks that are sure to be in the sample.

mod node;
mod pool;
mod prefetch;
mod relay;
mod scores;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub(crate) use node::Node;
pub(crate) use pool::Pool;
pub use scores::Progress;
pub(crate) use scores::Scores;

use super::goal::Goal;
use super::layout::Layout;
use super::sample::{Record, Sample};

/// How tasks are spread over ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Balance {
    /// All are assigned round-robin at the start, so the slowest rank sets the pace.
    Static,
    /// A rank that has finished one takes the next from a counter at rank 0, and idles for that round trip.
    Dynamic,
    /// The first are assigned at the start. For the rest, ranks ask ahead of need through their cluster's and
    /// site's leaders.
    #[default]
    Hybrid,
}

/// What all ranks agree on until the next loss. Times are in seconds.
pub(crate) struct Config {
    pub(crate) layout: Layout,
    pub(crate) pool: Pool,
    pub(crate) goal: Goal,
    pub(crate) balance: Balance,
    /// The longest between the root and any rank.
    pub(crate) round_trip: f64,
    pub(crate) reduction_interval: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message<T> {
    /// Up: a request for this many tasks.
    Ask(usize),
    /// Down: the answer, empty if none are left, and the seconds of work that a worker may hold.
    Grant { tasks: Vec<usize>, reserve: f64 },
    /// From a group's head: its next tasks.
    Join(Vec<usize>),
    /// Up: finished tasks. Urgent if their worker has nothing left, since the end may be near.
    Scores { records: Vec<(usize, Record)>, urgent: bool },
    /// Down: a reduction begins, for the tasks below this index.
    Collect(usize),
    /// Up: a subtree's part of the reduction.
    Collected(Sample<T>),
    /// From the root to its backup: the total after a reduction.
    Replica(Sample<T>),
    /// Down: the root has the whole sample.
    Stop,
}

/// What a [`Node`] wants done.
#[derive(Debug)]
pub(crate) enum Action<T> {
    Send(usize, Message<T>),
    /// Queue this task for computing.
    Run(usize),
    /// The root's total has grown.
    Save,
    Stop,
}
