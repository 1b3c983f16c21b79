//! All of a rank's paths to other sites, and the token bucket that keeps their sum within the site's uplink.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::backlog::{Backlog, SHORT_DELAY};
use super::path::{MOST_BURST, Path};
use super::round::Ack;
use super::token_bucket::{Pace, TokenBucket};

/// The part of a line's rate that is left for UDP payload in packets of 1,500 bytes, after the IP and UDP headers and
/// the acknowledgements of the other direction.
const PAYLOAD_SHARE: f64 = 0.976;

#[derive(Default)]
pub(super) struct Uplink {
    /// The topology's bandwidth, or that of a path if it is higher.
    stated: f64,
    bucket: TokenBucket,
    backlog: Backlog,
    /// The paths whose bulk met the queue while it was measured.
    backlogged: Vec<usize>,
    /// Tells that paths have a [measurement](Path::measured) for the coordinator.
    pub has_measured: Arc<Notify>,
    paths: Vec<Path>,
}

impl Uplink {
    /// A topology that understates one path is likely to understate the uplink by as much.
    fn pace(&self, now: Instant) -> Pace {
        let scale = self.paths.iter().map(|path| path.scale(now)).fold(1.0, f64::max);
        let burst = self.paths.iter().map(|path| path.pace(now).burst).fold(MOST_BURST, f64::min);
        Pace { rate: scale * self.stated, burst }
    }

    fn on_ack(&mut self, now: Instant, index: usize, ack: &Ack) {
        self.paths[index].on_ack(now, ack, &self.bucket);
        // An idle or unqueued path must not pass for a sign that another one's queue has gone.
        let queue_delays = self.paths.iter().filter_map(|path| path.bulk_queue_delay(now));
        let ack = &Ack { queue_delay: queue_delays.fold(ack.queue_delay, f64::max), ..*ack };
        if self.paths[index].has_cut_at(now) {
            self.backlog.on_cut(now, ack);
        }
        if let Some(part) = self.backlog.on_ack(now, ack) {
            tracing::debug!(part, "measured the stated bandwidth behind a long queue");
            self.backlogged.iter().for_each(|&index| self.paths[index].measured = Some(part));
            self.has_measured.notify_one();
        }
        if self.backlog.is_measuring() {
            let granted_rate = self.share_busy_paths(now);
            if self.backlogged.contains(&index) {
                self.backlog.measure(now, ack, granted_rate);
            }
        }
    }

    /// Makes the busy paths ask for shares, which rules out the job's other ranks as the queue's cause. Returns the sum
    /// of the granted rates of those that meet the queue, once all have one.
    fn share_busy_paths(&mut self, now: Instant) -> Option<f64> {
        self.backlogged.clear();
        for (index, path) in self.paths.iter_mut().enumerate() {
            if let Some(queue_delay) = path.bulk_queue_delay(now) {
                path.share_while_measuring(now);
                self.backlogged.extend((queue_delay >= SHORT_DELAY).then_some(index));
            }
        }
        let sum: Option<f64> = self.backlogged.iter().map(|&index| self.paths[index].granted_rate(now)).sum();
        sum.filter(|&rate| rate > 0.0).map(|rate| rate.min(self.stated))
    }
}

/// One path of an uplink. Only tokio's thread takes the lock.
#[derive(Clone)]
pub(super) struct PathHandle {
    uplink: Arc<Mutex<Uplink>>,
    index: usize,
}

impl PathHandle {
    /// Adds a path. The two bandwidths are the topology's, in bytes a second on the line.
    pub fn add(
        uplink: &Arc<Mutex<Uplink>>,
        now: Instant,
        bandwidth: f64,
        uplink_bandwidth: f64,
        rtt: f64,
    ) -> Self {
        let mut state = uplink.lock();
        let path = Path::new(now, PAYLOAD_SHARE * bandwidth, rtt);
        state.stated = state.stated.max(PAYLOAD_SHARE * uplink_bandwidth).max(path.rate(now));
        state.paths.push(path);
        Self { uplink: uplink.clone(), index: state.paths.len() - 1 }
    }

    pub fn with<R>(&self, action: impl FnOnce(&mut Path) -> R) -> R {
        action(&mut self.uplink.lock().paths[self.index])
    }

    /// The time until the uplink lets more be sent.
    pub fn uplink_wait(&self, now: Instant) -> f64 {
        let uplink = self.uplink.lock();
        uplink.bucket.wait(now, uplink.pace(now))
    }

    pub fn on_send(&self, now: Instant, bytes: f64) {
        let uplink = &mut *self.uplink.lock();
        uplink.paths[self.index].on_send(now, bytes, &uplink.bucket);
        let pace = uplink.pace(now);
        uplink.bucket.take(now, bytes, pace);
    }

    pub fn on_ack(&self, now: Instant, ack: &Ack) {
        self.uplink.lock().on_ack(now, self.index, ack);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tierlink_control::Allocation;

    use super::*;

    const RATE: f64 = 12.5e6;
    const RTT: f64 = 0.02;

    /// What two paths report if a quarter of the first one's share arrives, behind a queue of 50 ms during `queued_ms`.
    /// The second path has no queue, and the rank computes for a second after 300 ms.
    fn measurements(queued_ms: std::ops::Range<u64>) -> [Option<f64>; 2] {
        let (uplink, start) = (Arc::default(), Instant::now());
        let paths = [(); 2].map(|()| PathHandle::add(&uplink, start, RATE, 2.0 * RATE, RTT));
        paths.iter().for_each(|path| path.with(|path| path.on_allocation(start, Allocation::Share(1.0))));
        for ms in (0..300).chain(1300..1600) {
            let now = start + Duration::from_millis(ms);
            for (path, queue_delay) in
                paths.iter().zip([if queued_ms.contains(&ms) { 0.05 } else { 0.0 }, 0.0])
            {
                let (sent, bytes) =
                    (now - Duration::from_secs_f64(RTT + queue_delay), PAYLOAD_SHARE * RATE / 4e3);
                let ack =
                    Ack { sent, bytes, mtu: 1472.0, min_rtt: RTT, queue_delay, is_window_limited: false };
                path.on_ack(now, &ack);
            }
        }
        paths.map(|path| path.with(|path| path.measured.map(|part| (100.0 * part).round())))
    }

    #[test]
    fn only_the_path_behind_the_jobs_own_queue_is_measured() {
        assert_eq!(measurements(10..300), [Some(25.0), None]);
    }

    #[test]
    fn a_queue_that_was_there_before_or_stays_is_another_flows() {
        assert_eq!(measurements(0..300), [None, None]);
        assert_eq!(measurements(10..1500), [None, None]);
    }
}
