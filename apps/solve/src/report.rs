//! What was chosen and why, what happened, and where the time went.

use std::fmt;

use serde::Serialize;
use tierlink_lu::{Pivoting, Solution};
use tierlink_matrix::Shape;
use tierlink_topology::hostlist::compress;
use tierlink_topology::text::rounded_size;

/// The nodes that were chosen, and what the choice rests on. It prints as tables.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Selection {
    /// The winner. In a [`Report`], its predicted time is the one announced when the work began, for which its ranks may
    /// have measured themselves again.
    #[serde(flatten)]
    pub chosen: Candidate,
    /// Why it won.
    pub reason: String,
    /// The best of the sets of nodes that were tried, the winner first. At most 12.
    pub candidates: Vec<Candidate>,
    /// The nodes that answered.
    pub node_forecasts: Vec<NodeForecast>,
    /// The links among them, unless one node is best whatever the links.
    pub link_forecasts: Vec<LinkForecast>,
}

/// A set of nodes, with the best plan found for it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The nodes' names.
    pub nodes: Vec<String>,
    /// Their clusters, each as `site/cluster`.
    pub clusters: Vec<String>,
    /// The ranks that compute.
    pub ranks: usize,
    /// The process grid.
    #[serde(serialize_with = "as_text")]
    pub grid: Shape,
    /// The side of a block.
    pub block: usize,
    /// How pivots are chosen.
    pub pivoting: Pivoting,
    /// The time to factor and solve, by the model of this solver.
    pub predicted_seconds: f64,
    /// The same by ScaLAPACK's formula for uniform machines, for comparison.
    pub baseline_seconds: f64,
    /// The time that the arithmetic takes at the ranks' summed speed, as a part of the predicted time.
    pub efficiency: f64,
    /// The memory that the nodes lack: 0 if the system fits.
    pub missing_bytes: u64,
}

fn as_text<S: serde::Serializer>(grid: &Shape, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(grid)
}

/// What is expected of a node.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeForecast {
    /// Its name.
    pub node: String,
    /// The ranks that it has slots and cores for.
    pub ranks: usize,
    /// The speed of one rank's matrix product, load included.
    pub gflops: f64,
    /// That speed as a part of what the same hardware does unloaded.
    pub availability: f64,
    /// The memory that it has for the system, if that is known.
    pub memory_bytes: Option<u64>,
    /// The cores that it shares with other nodes of the same machine, if it does.
    pub shared_cores: Option<f64>,
}

/// What is expected of the links within a cluster, between the clusters of a site, or between two sites.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LinkForecast {
    /// Which of those it is, in words.
    pub link: String,
    /// One way.
    pub latency_seconds: f64,
    /// In each direction.
    pub bytes_per_second: f64,
    /// Whether the figures are from the history, and were not measured this time.
    pub remembered: bool,
}

/// A solved system.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// X and its quality, which the caller should check with [`Solution::passes`]. Its time is that of
    /// factoring and solving in all jobs together, lost work included.
    pub solution: Solution,
    /// The choice that the work began with.
    pub selection: Selection,
    /// The nodes on which it ended.
    pub final_nodes: Vec<String>,
    /// Where the time went.
    pub breakdown: Breakdown,
    /// All events but progress.
    pub events: Vec<Entry>,
}

/// An event, and when it happened.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// From the start of the call.
    pub at_seconds: f64,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// Seconds by the caller's clock. The parts add up to the total.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Breakdown {
    /// Measuring the grid and choosing nodes, also later on.
    pub selection: f64,
    /// Starting and ending jobs.
    pub launch: f64,
    /// Shipping, reading or generating the matrix, restoring it from checkpoints, and writing the solution.
    pub data_movement: f64,
    /// Factoring and solving.
    pub solve: f64,
    /// Writing checkpoints.
    pub checkpoints: f64,
    /// The residual, the condition number and any refinement.
    pub check: f64,
    /// From the call to its return.
    pub total: f64,
}

/// Something that happened on the way. It prints as a line for the user.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Something is amiss, but the work goes on.
    #[non_exhaustive]
    Warning {
        /// What.
        message: String,
    },
    /// A node does not answer or has refused, and is left out.
    #[non_exhaustive]
    Unavailable {
        /// Its name.
        node: String,
        /// Why.
        cause: String,
    },
    /// These nodes have their data, and begin to compute.
    #[non_exhaustive]
    Committed {
        /// Their names.
        nodes: Vec<String>,
        /// The time that the contract allows them.
        predicted_seconds: f64,
        /// The checkpoint that they start from, or `None` for the input.
        checkpoint: Option<u32>,
    },
    /// More of the arithmetic is done.
    #[non_exhaustive]
    Progress {
        /// From 0 to 1. It falls when work is lost.
        fraction: f64,
    },
    /// A checkpoint is complete.
    #[non_exhaustive]
    Checkpoint {
        /// Its number, from 1.
        number: u32,
        /// What it cost.
        seconds: f64,
        /// Whether every shard is on two nodes.
        copied: bool,
    },
    /// A checkpoint has a shard of which no good copy is left.
    #[non_exhaustive]
    Damaged {
        /// Its number.
        number: u32,
    },
    /// The job has fallen behind its contract.
    #[non_exhaustive]
    Violation {
        /// How many times as long as predicted its latest work took.
        slowdown: f64,
    },
    /// After a violation, moving was found not to pay.
    #[non_exhaustive]
    Stayed {
        /// The time that the rest will now take.
        predicted_seconds: f64,
    },
    /// After a violation, the job moves.
    #[non_exhaustive]
    Migrated {
        /// Where to.
        nodes: Vec<String>,
        /// How much less time the rest takes there.
        gain_seconds: f64,
        /// The time to get there.
        cost_seconds: f64,
    },
    /// The work begins again from the input, since no checkpoint is left or that is quicker.
    Restarted,
    /// A job has ended by a failure.
    #[non_exhaustive]
    Lost {
        /// The nodes known to be at fault, if any.
        nodes: Vec<String>,
        /// What happened.
        cause: String,
    },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Warning { message } => f.write_str(message),
            Self::Unavailable { node, cause } => write!(f, "node {node} is left out: {cause}"),
            Self::Committed { nodes, predicted_seconds, checkpoint } => {
                write!(f, "solving on {}, in {predicted_seconds:.2} s by the model", compress(nodes))?;
                checkpoint.map_or(Ok(()), |number| write!(f, ", from checkpoint {number}"))
            }
            Self::Progress { fraction } => write!(f, "{:.0}% is done", 100.0 * fraction),
            Self::Checkpoint { number, seconds, copied } => {
                write!(
                    f,
                    "checkpoint {number} took {seconds:.2} s{}",
                    if *copied { "" } else { ", with no copy" }
                )
            }
            Self::Damaged { number } => {
                write!(f, "checkpoint {number} is damaged or incomplete, and is not used")
            }
            Self::Violation { slowdown } => write!(f, "the job is {slowdown:.1} times slower than predicted"),
            Self::Stayed { predicted_seconds } => {
                write!(f, "moving would not pay; the rest takes {predicted_seconds:.2} s here")
            }
            Self::Migrated { nodes, gain_seconds, cost_seconds } => {
                write!(
                    f,
                    "migrating to {}, which gains {gain_seconds:.2} s and costs {cost_seconds:.2} s",
                    compress(nodes)
                )
            }
            Self::Restarted => f.write_str("starting again from the input"),
            Self::Lost { nodes, cause } if nodes.is_empty() => write!(f, "the job failed: {cause}"),
            Self::Lost { nodes, cause } => write!(f, "lost {}: {cause}", compress(nodes)),
        }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |node: &NodeForecast| {
            let memory = node.memory_bytes.map_or("unknown".to_owned(), rounded_size);
            let shared =
                node.shared_cores.map_or(String::new(), |cores| format!(" (sharing {cores:.1} cores)"));
            (
                format!(
                    "{:>5} {:>8.2} {:>9.0}% {memory:>10}",
                    node.ranks,
                    node.gflops,
                    100.0 * node.availability
                ),
                shared,
            )
        };
        writeln!(f, "ranks  GFLOP/s  available     memory  nodes")?;
        for alike in self.node_forecasts.chunk_by(|a, b| describe(a) == describe(b)) {
            let (figures, shared) = describe(&alike[0]);
            writeln!(f, "{figures}  {}{shared}", compress(alike.iter().map(|node| &node.node)))?;
        }
        if !self.link_forecasts.is_empty() {
            writeln!(f, "\nlatency ms    Mbit/s  link")?;
        }
        for LinkForecast { link, latency_seconds, bytes_per_second, remembered } in &self.link_forecasts {
            let source = if *remembered { " (from the history)" } else { "" };
            writeln!(f, "{:>10.3} {:>9.1}  {link}{source}", latency_seconds * 1e3, bytes_per_second * 8e-6)?;
        }
        writeln!(f, "\npredicted s  baseline s  efficiency     grid  block  nodes")?;
        for Candidate {
            nodes,
            grid,
            block,
            predicted_seconds,
            baseline_seconds,
            efficiency,
            missing_bytes,
            ..
        } in &self.candidates
        {
            write!(
                f,
                "{predicted_seconds:>11.3} {baseline_seconds:>11.3} {:>10.0}% {:>8} {block:>6}  {}",
                100.0 * efficiency,
                grid.to_string(),
                compress(nodes)
            )?;
            match missing_bytes {
                0 => writeln!(f)?,
                &bytes => writeln!(f, " (short of {})", rounded_size(bytes))?,
            }
        }
        writeln!(f, "\nchosen: {}, because {}", compress(&self.chosen.nodes), self.reason)
    }
}
