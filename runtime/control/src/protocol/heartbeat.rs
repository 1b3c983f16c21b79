//! Heartbeats: telling a peer that is gone from one that is slow, on a machine that may be overloaded.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior};

/// What it takes to end a job once it has failed: ranks save their traces, and the launcher stops the rest.
const ENDING_TIME: Duration = Duration::from_millis(500);

/// How long the coordinator waits before it acts on a report that a rank is unreachable. That rank has usually just
/// died, and its exit status, which is on its way, is the better explanation.
pub const UNREACHABLE_GRACE: Duration = Duration::from_millis(1500);

/// One machine may run all the ranks of a job, and a rank's heartbeat costs it some tens of microseconds. At this spacing
/// they take a small part of one core together.
const PERIOD_PER_RANK: Duration = Duration::from_micros(500);

/// How often heartbeats are sent and checked for, and how many may be missed. A *beat* is one period.
///
/// Silence is counted in the watcher's own beats, never read from a clock. So time in which the
/// watcher itself was starved, stopped or suspended, and could hear nothing, counts as one beat.
#[derive(Debug, Clone, Copy)]
pub struct Heartbeat {
    /// The time between two heartbeats.
    pub period: Duration,
    /// The failure timeout.
    pub timeout: Duration,
}

impl Heartbeat {
    /// Forty heartbeats to a `timeout`, but no more than 100 and no fewer than 5 a second.
    pub fn new(timeout: Duration) -> Self {
        Self { period: (timeout / 40).clamp(Duration::from_millis(10), Duration::from_millis(200)), timeout }
    }

    /// The heartbeat from each of so many `ranks` to its multiplexer. In a large job it is slower, down to twenty beats to
    /// a timeout and one a second. The multiplexer counts their misses at the usual period.
    pub(crate) fn of_ranks(self, ranks: usize) -> Self {
        let longest = (self.timeout / 20).min(Duration::from_secs(1));
        let for_all_ranks = PERIOD_PER_RANK * u32::try_from(ranks).unwrap_or(u32::MAX);
        Self { period: for_all_ranks.min(longest).max(self.period), ..self }
    }

    /// How many beats make up `time`; at least two, since the first may come at once.
    pub fn beats_in(self, time: Duration) -> u64 {
        u64::try_from(time.as_nanos() / self.period.as_nanos()).unwrap_or(u64::MAX).max(2)
    }

    /// How many heartbeats a peer may miss before it is lost. That leaves time to end the job within the timeout.
    pub fn allowed_misses(self) -> u64 {
        (self.beats_in(self.timeout - ENDING_TIME.min(self.timeout / 4)) - 1).max(2)
    }

    /// A timer that ticks once a period, and does not catch up on ticks that it has missed.
    pub fn interval(self) -> Interval {
        let mut interval = tokio::time::interval_at(Instant::now() + self.period, self.period);
        interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
        interval
    }

    /// Calls `beat` in each period, on the current runtime, until `owner` is dropped.
    pub(crate) fn drive<T: Send + Sync + 'static>(self, owner: &Arc<T>, beat: fn(Arc<T>)) {
        let owner = Arc::downgrade(owner);
        tokio::spawn(async move {
            let mut beats = self.interval();
            loop {
                beats.tick().await;
                let Some(owner) = owner.upgrade() else { return };
                beat(owner);
            }
        });
    }

    /// Continues a sentence about a peer that has missed too many heartbeats.
    pub fn silent_for(self) -> String {
        format!("for {} s (--failure-timeout)", self.timeout.as_secs_f64())
    }
}

/// The heartbeats that a connection has missed in a row.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct MissedHeartbeats {
    /// How many.
    pub beats: u64,
    /// The length of the outage in beats, if something other than the connection has shown that it is over.
    outage: Option<u64>,
}

impl MissedHeartbeats {
    /// Whether this is more than a heartbeat that is a little late.
    pub fn is_significant(self) -> bool {
        self.beats >= 3
    }

    /// Records that the peer's host can be reached again, although the connection is still silent.
    pub fn note_outage_over(&mut self) {
        self.outage.get_or_insert(self.beats);
    }

    /// Whether that has been recorded.
    pub fn is_outage_over(self) -> bool {
        self.outage.is_some()
    }

    /// Whether more than `allowed` were missed. After a known outage, TCP is also given as long again to
    /// retransmit, and half of `allowed` as a margin.
    pub fn exceeds(self, allowed: u64) -> bool {
        self.beats > allowed && self.outage.is_none_or(|outage| self.beats > 2 * outage + allowed / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_found_in_time_to_end_the_job_and_not_much_sooner() {
        for timeout in [2.0, 2.5, 3.0, 5.0, 7.7, 20.0, 600.0].map(Duration::from_secs_f64) {
            let heartbeat = Heartbeat::new(timeout);
            let beats = (1..)
                .find(|&beats| MissedHeartbeats { beats, outage: None }.exceeds(heartbeat.allowed_misses()));
            let left = timeout - heartbeat.period * beats.unwrap() as u32;
            assert!((ENDING_TIME..ENDING_TIME + heartbeat.period).contains(&left), "{left:?} of {timeout:?}");
        }
    }

    #[test]
    fn the_ranks_of_a_large_job_beat_more_slowly() {
        let period =
            |seconds, ranks| Heartbeat::new(Duration::from_secs(seconds)).of_ranks(ranks).period.as_millis();
        assert_eq!(
            [1, 400, 1000, 4096, usize::MAX].map(|ranks| period(20, ranks)),
            [200, 200, 500, 1000, 1000]
        );
        assert_eq!([2, 600].map(|seconds| period(seconds, 4096)), [100, 1000]);
    }
}
