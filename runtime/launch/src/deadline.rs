//! One timeout over several steps.

use std::future::pending;
use std::time::{Duration, Instant};

/// A timeout that is already running, so that a [survey](crate::survey::count_slots) and the
/// [job](crate::Job::deadline) after it can share it. The default never passes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Deadline {
    at: Option<Instant>,
    timeout: Duration,
}

impl Deadline {
    /// This long from now.
    pub fn after(timeout: Duration) -> Self {
        Self { at: Instant::now().checked_add(timeout), timeout }
    }

    /// Whichever of the two passes first.
    pub(crate) fn earlier(self, other: Self) -> Self {
        [self, other].into_iter().filter(|it| it.at.is_some()).min_by_key(|it| it.at).unwrap_or_default()
    }

    /// Waits until it has passed, and says so. Cancel safe.
    pub(crate) async fn passed(self) -> String {
        match self.at {
            Some(at) => tokio::time::sleep_until(at.into()).await,
            None => pending().await,
        }
        format!("the job reached its timeout of {} s", self.timeout.as_secs_f64())
    }
}
