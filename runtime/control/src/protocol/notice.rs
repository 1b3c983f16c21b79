//! The two messages that a rank's engine deals with: the coordinator's decisions, and its own report of what it waits for.

use serde::{Deserialize, Serialize};

use super::rank_set::RankSet;

/// A decision of the coordinator. All ranks hear decisions in the same order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// The job goes on without some ranks. That needs every rank that joined to have opted to survive losses.
    Lost {
        /// Their world ranks.
        ranks: Vec<usize>,
        /// For the user: who was lost, and how.
        cause: String,
    },
    /// Some rank has revoked a communicator.
    Revoked {
        /// The communicator's context.
        context: u64,
    },
    /// Every member of a communicator has given its value to an agreement, or is lost.
    Agreed {
        /// The communicator's context.
        context: u64,
        /// Which of its agreements this is.
        round: u32,
        /// The bitwise AND of the values.
        all: u64,
        /// The greatest of the values.
        max: u64,
        /// The members that are lost.
        lost: Vec<usize>,
    },
    /// All live ranks have closed.
    Drain {
        /// Each peer, and how many messages it has sent to this rank.
        expected: Vec<(usize, u64)>,
    },
    /// All live ranks have finished, so links may close.
    Release,
    /// The job has failed, or goes on without this rank. Nothing follows.
    Ended {
        /// The status to exit with.
        status: u8,
        /// The cause, for the user.
        message: String,
    },
}

/// What a rank waits for, as input to deadlock detection and `tierlink status`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WaitReport {
    /// The calls in which its threads are blocked.
    pub calls: Vec<BlockedCall>,
    /// Whether every thread of the program is in one of `calls`.
    pub all_threads_blocked: bool,
    /// Whether no frame is queued to go out or still to be handled, and no thread runs beside a pending future.
    pub quiet: bool,
    /// Changes whenever the engine does anything, or a thread does beside a pending future.
    pub generation: u64,
    /// For each peer, the frames sent to it and received from it.
    pub frames: Vec<(usize, u64, u64)>,
}

/// One call in a [`WaitReport`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BlockedCall {
    /// Such as "recv from rank 1 with tag 7".
    pub description: String,
    /// Such as "src/main.rs:41".
    pub location: String,
    /// Every rank whose action could let this call, or anything that runs behind it, go on.
    pub peers: RankSet,
    /// A collective's context, sequence number and signature.
    pub collective: Option<(u64, u32, String)>,
    /// Whether it waits because the peer's budget for unexpected messages is full.
    pub over_budget: bool,
}

impl Notice {
    /// Whether no notice follows this one, so that the rank may leave.
    pub(crate) fn is_last(&self) -> bool {
        matches!(self, Self::Release | Self::Ended { .. })
    }
}

impl WaitReport {
    /// One line for a person: every call, with its place in the source.
    pub(crate) fn describe(&self) -> String {
        let calls = self.calls.iter().map(|call| {
            let held = if call.over_budget { ", held back by the receiver's budget" } else { "" };
            format!("{} ({}){held}", call.description, call.location)
        });
        calls.collect::<Vec<_>>().join(" and ")
    }
}
