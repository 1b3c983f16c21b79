//! All of a rank's paths to other sites, and the token bucket that keeps their sum within the site's uplink.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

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
    paths: Vec<Path>,
}

impl Uplink {
    /// A topology that understates one path is likely to understate the uplink by as much.
    fn pace(&self, now: Instant) -> Pace {
        let scale = self.paths.iter().map(|path| path.scale(now)).fold(1.0, f64::max);
        let burst = self.paths.iter().map(|path| path.pace(now).burst).fold(MOST_BURST, f64::min);
        Pace { rate: scale * self.stated, burst }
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
        let Uplink { paths, bucket, .. } = &mut *self.uplink.lock();
        paths[self.index].on_ack(now, ack, bucket);
    }
}
