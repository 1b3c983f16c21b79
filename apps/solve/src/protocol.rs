//! What the solver and its ranks tell each other.
//!
//! Rank 0 reads a [`Task`] and then [`Order`]s from its standard input, one line of JSON each. Ranks answer
//! through sensors while they run, and rank 0 prints the result as one line of JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use tierlink_lu::{Plan, Solution, Speed};
use tierlink_matrix::FileIdentity;

/// The first argument of a rank. The second is the version.
pub(crate) const WORD: &str = "__solve";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A third argument, which makes the job outlive lost ranks.
pub(crate) const SURVIVE: &str = "survive";

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    /// One rank on each node. It yields a [`NodeFacts`] for each.
    Nodes(NodeSurvey),
    /// Rounds of pairs of ranks. It yields a [`LinkFacts`] for each pair.
    Links(Vec<Vec<(usize, usize)>>),
    /// It yields a [`SolveResult`].
    Solve(Box<Assignment>),
    /// Removes the checkpoints of a run.
    RemoveCheckpoints(StoreName),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NodeSurvey {
    /// The [keys](crate::survey::cores_key) of the machines whose cores need not be counted again. Others are ignored.
    pub known: BTreeSet<String>,
    /// The input's files, to find out who sees them.
    pub files: Vec<(OsString, FileIdentity)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NodeFacts {
    /// Names the running kernel. Nodes that share one may compete for cores, and do share memory.
    pub machine: String,
    /// Changes when the node's container is made anew, and with that perhaps its network.
    pub incarnation: String,
    /// The processors that it may use.
    pub processors: Vec<usize>,
    /// The ranks that it has both slots and cores for.
    pub ranks: usize,
    pub memory: tierlink_matrix::Headroom,
    pub sees_input: bool,
    /// One rank's speed while it has a core, and the part of the time for which it gets one.
    pub speed: Speed,
    pub availability: f64,
    /// The GFLOP/s of all its ranks while all nodes of its machine compute, if that was measured.
    pub crowded_gflops: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LinkFacts {
    /// Seconds, one way.
    pub latency: f64,
    pub bandwidth: f64,
    /// Seconds of a core for each byte sent.
    pub handling: f64,
}

/// The first ranks of the job compute. Any others only keep checkpoints.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub matrix: Matrix,
    /// The caller's own files, if the ranks read those. Other files at their paths are ignored.
    pub known_files: Vec<FileIdentity>,
    pub right_hand_sides: Option<Vec<f64>>,
    pub always_refine: bool,
    pub plan: Plan,
    /// For how long the ranks measure themselves once they have their data, if at all.
    pub calibration: Option<std::time::Duration>,
    pub store: StoreName,
    /// The checkpoints to try, in this order, before the input.
    pub resume: Vec<u32>,
    /// The nodes from which a shard is read only if no other has it.
    pub slowed: Vec<usize>,
    /// For each computing node, the node that keeps a copy of its shards.
    pub buddies: BTreeMap<usize, usize>,
}

/// It is not `Debug`, since a URL may hold a password.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Matrix {
    Random { size: usize, seed: u64 },
    File { path: OsString, values: Option<OsString>, shape: Option<(usize, usize)> },
}

/// Where the nodes keep one run's checkpoints.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoreName {
    /// `None` for each node's temporary folder.
    pub parent: Option<OsString>,
    pub run: String,
}

/// The first order pauses the factorization, until [`Order::GoOn`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Write checkpoint `number`, and then remove all others but `previous`. Answered by [`sensor::SAVED`].
    Save {
        number: u32,
        previous: Option<u32>,
        copy: bool,
    },
    /// Answered by every computing rank's [`sensor::GFLOPS`].
    Measure,
    GoOn,
    Leave,
}

/// `None` if the ranks were told to leave.
pub(crate) type SolveResult = Option<Result<Solution, tierlink_lu::Error>>;

/// What the time is being spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Selection,
    Launch,
    Data,
    Solve,
    Checkpoint,
    Check,
}

impl Phase {
    pub const ALL: [Self; 6] =
        [Self::Selection, Self::Launch, Self::Data, Self::Solve, Self::Checkpoint, Self::Check];
}

/// The names of the sensors besides the factorization's own.
pub(crate) mod sensor {
    /// The index of a [`Phase`](super::Phase) that begins.
    pub const PHASE: &str = "solve phase";
    /// The columns that are done, whenever the factorization starts or pauses.
    pub const COLUMNS: &str = "solve columns";
    /// How many copies there are of the shard that has the fewest.
    pub const SAVED: &str = "solve saved";
    /// The number of a checkpoint that could not be used, and of one that was.
    pub const DAMAGED: &str = "solve damaged";
    pub const RESUMED: &str = "solve resumed";
    /// A rank's speed in its latest stretch of real work, which it reports all the time.
    pub const PACE: &str = "solve pace";
    /// A rank's speed in a short sample, load included.
    pub const GFLOPS: &str = "solve gflops";
}
