//! What a session's handles and its task share.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;
use tierlink_topology::measured::SiteTraffic;
use tokio::sync::watch;

use super::progress::ProgressLimiter;
use crate::protocol::clock::{SlewedOffset, monotonic_nanos};
use crate::protocol::messages::{FromRank, JobConfig};

/// How a rank came to be in its job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Hosting {
    /// The launcher started this process for the job, so it ends with the job.
    Launched,
    /// The process joined by itself, and may have other work.
    Standalone,
    /// The ranks are threads of this process.
    InProcess,
}

pub(super) struct SessionState {
    pub rank: usize,
    pub config: JobConfig,
    pub hosting: Hosting,
    /// Queues a message for the coordinator.
    pub send: Box<dyn Fn(FromRank) + Send + Sync>,
    /// Says what the rank has sent to other sites.
    pub traffic: OnceLock<Box<dyn Fn() -> Vec<SiteTraffic> + Send + Sync>>,
    pub progress: Mutex<ProgressLimiter>,
    /// The latest estimate of the coordinator's clock minus ours.
    pub clock_offset: AtomicI64,
    /// The offset that the program sees, which follows the estimate gradually; `None` until there is one.
    pub clock: watch::Sender<Option<SlewedOffset>>,
    /// Whether the last notice, `Release` or `Ended`, has come.
    pub over: watch::Sender<bool>,
}

impl SessionState {
    pub fn send(&self, message: FromRank) {
        (self.send)(message);
    }

    pub fn send_traffic(&self) {
        if let Some(traffic) = self.traffic.get().map(|read| read()).filter(|traffic| !traffic.is_empty()) {
            self.send(FromRank::Traffic(traffic));
        }
    }

    pub fn is_over(&self) -> bool {
        *self.over.borrow()
    }

    pub fn correct_clock(&self, target: i64) {
        self.clock_offset.store(target, Ordering::Relaxed);
        self.clock.send_modify(|offset| match offset {
            Some(offset) => offset.correct(monotonic_nanos(), target),
            None => *offset = Some(SlewedOffset::new(target)),
        });
    }
}
