//! The messages of the control protocol. Ranks in them are world ranks.
//!
//! A rank and the coordinator exchange [`FromRank`] and [`ToRank`]. A *control connection* carries those of
//! several ranks, usually one node's, wrapped in [`Up`] and [`Down`].

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tierlink_topology::Placement;
use tierlink_topology::measured::SiteTraffic;

use crate::auth::secret::Secret;
use crate::protocol::beacon::BeaconAddress;
use crate::protocol::clock::Reading;
use crate::protocol::notice::{Notice, WaitReport};
use crate::protocol::rank_set::RankSet;
use crate::settings::Settings;

/// How many measures of progress one rank may report. Further names are dropped.
pub(crate) const MAX_PROGRESS_NAMES: usize = 64;

/// All that a rank needs to know of its job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JobConfig {
    pub placement: Arc<Placement>,
    pub settings: Settings,
    pub secret: Secret,
    /// The NUMA node of each rank of the receiver's node, or nothing.
    pub numa_nodes: Vec<u32>,
}

/// The answer to a rank that asks to join: the config, or why not.
pub(crate) type Admission = Result<JobConfig, String>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum FromRank {
    Join {
        survive: bool,
    },
    /// A heartbeat. It goes no further than the rank's multiplexer.
    Alive,
    /// This rank's endpoint addresses, which only the network layer can read.
    Publish(Bytes),
    /// Asks for what that rank has published.
    Lookup(usize),
    /// Data for a rank to which there is no direct route, or none yet.
    Tunnelled {
        to: usize,
        body: Bytes,
    },
    Warn(String),
    Progress {
        name: String,
        value: f64,
    },
    Unreachable {
        peer: usize,
        cause: String,
    },
    /// This rank cannot go on. With `abort`, neither may a job that survives losses.
    Fail {
        status: u8,
        message: String,
        abort: bool,
    },
    Revoke {
        context: u64,
    },
    Agree {
        context: u64,
        round: u32,
        members: RankSet,
        contribution: Contribution,
    },
    /// The rank has been in this state for a whole heartbeat, or (`None`) has moved on from it.
    Stalled(Option<WaitReport>),
    /// Answers [`ToRank::Query`].
    Report {
        query: u64,
        report: Option<WaitReport>,
    },
    /// The program is done, having sent so many messages to each of these peers.
    Close {
        sent: Vec<(usize, u64)>,
    },
    /// All that [`Notice::Drain`] announced has arrived.
    Finish,
    /// The program is done and all that it sent has arrived, but the job goes on.
    Leave {
        /// The coordinator runs in the rank's process, which must therefore stay until the job's end.
        hosts_coordinator: bool,
    },
    /// Takes back one [`Self::Unreachable`].
    Reached {
        peer: usize,
    },
    /// This rank goes on, but something that the job was to leave behind is missing, so it must not end with status 0.
    Incomplete(String),
    /// The part of the way to a site that this rank could use now, from 0 to 1.
    Demand {
        site: usize,
        demand: f64,
    },
    /// The part of its share of the way to a site that has arrived while a link was full.
    Measured {
        site: usize,
        part: f64,
    },
    /// What this rank has sent to other sites so far. It comes before [`Self::Report`], and when the program is done.
    Traffic(Vec<SiteTraffic>),
}

/// One rank's part in an agreement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contribution {
    pub value: u64,
    /// The call, which must be the same on all ranks, and its place in the source.
    pub call: String,
    pub location: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum ToRank {
    Notice(Notice),
    /// Answers [`FromRank::Lookup`], with `None` if the rank is lost.
    Addresses {
        rank: usize,
        addresses: Option<Bytes>,
    },
    Tunnelled {
        from: usize,
        body: Bytes,
    },
    /// Asks what the rank is waiting for. The answer repeats this number.
    Query(u64),
    /// From the rank's multiplexer: its estimate of the coordinator's clock once it has one. This is also its heartbeat.
    ClockOffset(Option<i64>),
    /// From the rank's agent: the user's signal is ending the job, and the agent kills the rank when its time is up.
    GracePeriod,
    /// Answers [`FromRank::Demand`] or [`FromRank::Measured`], and comes again whenever other ranks change it.
    Allocation {
        site: usize,
        allocation: Allocation,
    },
}

/// What the coordinator says of a rank's way to another site.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Allocation {
    /// The part of it that is this rank's.
    Share(f64),
    /// Its bandwidth as a part of the stated one, averaged over the ranks that have measured its links.
    Measured(f64),
}

/// From a multiplexer to the coordinator.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Up {
    Rank(usize, FromRank),
    /// The multiplexer has given up on one of its ranks. `cause` continues a sentence about that rank.
    Gone {
        rank: usize,
        cause: String,
    },
    /// A heartbeat, with the multiplexer's clock. The coordinator only answers, and so has nothing in
    /// flight during an outage for TCP to back off from.
    Ping {
        sent: i64,
        /// The multiplexer is missing the answers. After an outage, each direction of a stream recovers in its own time.
        hears_nothing: bool,
    },
    /// The rank's process, when that is started and whenever something about it changes.
    Process(usize, RankProcess),
}

/// What a rank's node knows of its process.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct RankProcess {
    pub pid: u32,
    pub is_in_debugger: bool,
}

/// From the coordinator to a multiplexer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Down {
    Rank(usize, ToRank),
    /// For every rank of the connection.
    All(Notice),
    Pong {
        sent: i64,
        coordinator: Reading,
    },
    Beacon(BeaconAddress),
    /// The coordinator has given up on the whole connection.
    Expelled(String),
}

/// An [`Up`] or [`Down`] as a packet for the launcher to carry.
pub(crate) fn pack(message: &impl Serialize) -> Bytes {
    tierlink_codec::encode(message).expect("control messages are plain data").into()
}
