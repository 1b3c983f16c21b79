//! The bandwidths of a path and of the rank's uplink, and the pacing of writes to both.
//!
//! A collective is over in a few dozen round trips, so there is no time for slow start. Each estimate begins at the
//! bandwidth that the topology states, and changes only as follows:
//!
//! | signal | estimate |
//! | --- | --- |
//! | A probe, which is one round trip at a higher rate, delivers more | Rises to what was delivered |
//! | A standing queue | Falls to just above the delivery rate, but not under the known capacity |
//! | Loss from congestion, while nearly the whole capacity is delivered | Falls to just under the delivery rate |
//!
//! Rates are in bytes of UDP payload a second, and round-trip times in seconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::pacer::{LEAST_BURST, MOST_BURST, Pacer};

/// The part of a line's rate that is left for UDP payload in packets of 1,500 bytes, after the IP and UDP headers and
/// the acknowledgements of the other direction.
const PAYLOAD_SHARE: f64 = 0.976;
/// The bytes of UDP payload that a byte of the stream takes, with QUIC's headers and authentication tag.
const QUIC_OVERHEAD: f64 = 1.022;
/// The estimate until the stated bandwidth is known, and the least that one counts as: 1 Mbit/s. At a lower rate,
/// packets would be too far apart to measure anything. The congestion window deals with a link that is really slower.
const LEAST_BANDWIDTH: f64 = 1.25e5;
/// A delivery rate under this fraction of an estimate does not show that the link could carry more.
const FULL_UTILISATION: f64 = 0.8;
/// This fraction of a sustained delivery rate counts as capacity, since ACK compression may have inflated it.
const SUSTAINED_SHARE: f64 = 0.95;
/// A sender that gets this fraction of the capacity has the link to itself.
const SOLE_USER_SHARE: f64 = 0.9;
/// The estimate after a standing queue and after loss, as multiples of the delivery rate. The first keeps the
/// bottleneck busy, and the second lets its queue drain.
const GAIN_AFTER_QUEUE: f64 = 1.05;
const GAIN_AFTER_LOSS: f64 = 0.98;
/// A probe's rate, as a multiple of the estimate. It doubles as slow start does until a probe has failed. That may
/// lose its whole excess, so from then on it is BBR's 1.25, and grows again with each success.
const PROBE_GAIN: f64 = 2.0;
const PROBE_GAIN_AFTER_FAILURE: f64 = 1.25;
/// The round trips from a failed probe to the next, which keep what probes lose under 0.5%.
const ROUNDS_BETWEEN_PROBES: f64 = 64.0;
/// Under a policer several probes succeed before one fails, which then loses about eight times as much.
const POLICED_ROUNDS_BETWEEN_PROBES: f64 = 8.0 * ROUNDS_BETWEEN_PROBES;

/// What is known of a path's bottleneck, or of the uplink.
struct Link {
    /// The estimate, to which writes are paced.
    bandwidth: f64,
    /// The topology's bandwidth.
    stated: f64,
    /// The stated bandwidth, or a higher delivery rate that has been sustained.
    capacity: f64,
    /// All the bytes that have been acknowledged.
    delivered: f64,
    pacer: Pacer,
}

impl Default for Link {
    fn default() -> Self {
        Self {
            bandwidth: LEAST_BANDWIDTH,
            stated: LEAST_BANDWIDTH,
            capacity: LEAST_BANDWIDTH,
            delivered: 0.0,
            pacer: Pacer::default(),
        }
    }
}

impl Link {
    /// Only a value above all earlier ones has an effect.
    fn set_stated_bandwidth(&mut self, line_rate: f64) {
        self.stated = self.stated.max(PAYLOAD_SHARE * line_rate);
        self.raise_capacity(self.stated);
    }

    fn raise_capacity(&mut self, capacity: f64) {
        if capacity > self.capacity {
            (self.capacity, self.bandwidth) = (capacity, self.bandwidth.max(capacity));
        }
    }

    /// Returns whether at least half of the probe's excess got through.
    fn on_probe_result(&mut self, gain: f64, delivery_rate: f64) -> bool {
        let succeeded = delivery_rate >= f64::midpoint(1.0, gain) * self.bandwidth;
        // One round trip measures a new rate only roughly. It is taken a little high, which a queue or loss corrects.
        let is_new = delivery_rate > GAIN_AFTER_QUEUE * self.bandwidth;
        let measured = if is_new { GAIN_AFTER_QUEUE * delivery_rate } else { delivery_rate };
        self.bandwidth = measured.clamp(self.bandwidth, gain * self.bandwidth);
        succeeded
    }
}

/// What all of a rank's connections share.
pub(super) struct Uplink {
    link: Link,
    /// The depth of all the rank's pacers. The shallowest queue is usually on the uplink.
    burst: Duration,
    /// A probe raises the rate of all paths, since they all pass the uplink's pacer.
    probe_gain: f64,
    probing_until: Option<Instant>,
    next_probe: Option<Instant>,
}

impl Default for Uplink {
    fn default() -> Self {
        Self {
            link: Link::default(),
            burst: MOST_BURST,
            probe_gain: PROBE_GAIN,
            probing_until: None,
            next_probe: None,
        }
    }
}

/// One quantity, for a path and for all the paths through the uplink together.
#[derive(Clone, Copy, Default)]
pub(super) struct PathAndUplink {
    pub path: f64,
    pub uplink: f64,
}

impl PathAndUplink {
    pub fn min(self, other: Self) -> Self {
        Self { path: self.path.min(other.path), uplink: self.uplink.min(other.uplink) }
    }

    pub fn max(self, other: Self) -> Self {
        Self { path: self.path.max(other.path), uplink: self.uplink.max(other.uplink) }
    }
}

struct Path {
    link: Link,
    /// A path with a very short round trip is not paced, and does not count against the uplink.
    is_paced: bool,
    /// The rate that spreads the congestion window over a round trip, where that limits a shared link.
    window_rate: f64,
}

/// What a connection's writer and its congestion controller share. quinn owns the controller.
pub(super) struct PathState {
    /// Locked before `uplink`.
    path: Mutex<Path>,
    uplink: Arc<Mutex<Uplink>>,
    congestion_window: AtomicU64,
}

impl PathState {
    pub fn new(uplink: &Arc<Mutex<Uplink>>) -> Arc<Self> {
        let path = Mutex::new(Path { link: Link::default(), is_paced: false, window_rate: f64::INFINITY });
        Arc::new(Self { path, uplink: uplink.clone(), congestion_window: AtomicU64::new(0) })
    }

    /// Takes the topology's bandwidths, in bytes a second.
    pub fn set_stated_bandwidths(&self, path: f64, uplink: f64) {
        self.path.lock().link.set_stated_bandwidth(path);
        self.uplink.lock().link.set_stated_bandwidth(uplink);
    }

    pub fn set_paced(&self, is_paced: bool) {
        self.path.lock().is_paced = is_paced;
    }

    pub fn bandwidth(&self) -> f64 {
        self.path.lock().link.bandwidth
    }

    pub fn congestion_window(&self) -> u64 {
        self.congestion_window.load(Relaxed)
    }

    pub fn set_congestion_window(&self, bytes: u64, window_rate: f64) {
        self.congestion_window.store(bytes, Relaxed);
        self.path.lock().window_rate = window_rate;
    }

    /// The most bytes to hand to quinn at once, which adds a quarter to a burst.
    pub fn piece_bytes(&self) -> usize {
        let path = self.path.lock();
        if path.is_paced {
            (path.link.bandwidth.min(path.window_rate) * self.uplink.lock().burst.as_secs_f64() / 4.0)
                as usize
        } else {
            usize::MAX
        }
    }

    /// Says when `bytes` of the stream may be handed to quinn.
    pub fn reserve(&self, now: Instant, bytes: usize) -> Instant {
        let mut path = self.path.lock();
        if !path.is_paced {
            return now;
        }
        let mut uplink = self.uplink.lock();
        let gain = if uplink.probing_until.is_some_and(|end| now < end) { uplink.probe_gain } else { 1.0 };
        let (bytes, burst) = (bytes as f64 * QUIC_OVERHEAD, uplink.burst);
        let (path_rate, uplink_rate) =
            (path.window_rate.min(gain * path.link.bandwidth), gain * uplink.link.bandwidth);
        let on_path = path.link.pacer.reserve(now, bytes, path_rate, burst);
        on_path.max(uplink.link.pacer.reserve(now, bytes, uplink_rate, burst))
    }

    /// quinn resends lost packets without asking the pacers, so the writer makes room for them. A flood's losses would
    /// take very long at the rate of the small window that follows it, which limits the resending anyway.
    pub fn reserve_for_resending(&self, now: Instant, bytes: f64) {
        let mut path = self.path.lock();
        if path.is_paced {
            let Uplink { link: uplink, burst, .. } = &mut *self.uplink.lock();
            for link in [&mut path.link, uplink] {
                link.pacer.reserve(now, bytes, link.bandwidth, *burst);
            }
        }
    }

    /// Counts acknowledged bytes, and returns the totals so far.
    pub fn on_delivered(&self, bytes: f64) -> PathAndUplink {
        let (mut path, mut uplink) = (self.path.lock(), self.uplink.lock());
        path.link.delivered += bytes;
        if path.is_paced {
            uplink.link.delivered += bytes;
        }
        PathAndUplink { path: path.link.delivered, uplink: uplink.link.delivered }
    }

    /// Takes delivery rates that have held for two round trips.
    pub fn on_sustained(&self, rates: PathAndUplink) {
        let (path, uplink) = (&mut self.path.lock().link, &mut self.uplink.lock().link);
        path.raise_capacity(SUSTAINED_SHARE * rates.path.min(path.bandwidth));
        uplink.raise_capacity(SUSTAINED_SHARE * rates.uplink.min(uplink.bandwidth));
        // A topology that understates the uplink is likely to understate each path through it by as much.
        path.raise_capacity(path.stated * uplink.capacity / uplink.stated);
    }

    /// Whether these delivery rates were set by a pacer, and not by a lack of data.
    pub fn is_fully_used(&self, rates: PathAndUplink) -> bool {
        rates.path >= FULL_UTILISATION * self.bandwidth()
            || rates.uplink >= FULL_UTILISATION * self.uplink.lock().link.bandwidth
    }

    /// Starts a probe if one is due, and returns whether it did.
    pub fn start_probe(&self, now: Instant, min_rtt: f64) -> bool {
        let mut uplink = self.uplink.lock();
        let is_due = uplink.next_probe.is_none_or(|next| now >= next);
        if is_due {
            // The end of the round stops it, unless this path falls idle first.
            uplink.probing_until = Some(now + Duration::from_secs_f64(2.0 * min_rtt));
            uplink.next_probe = Some(now + Duration::from_secs_f64(ROUNDS_BETWEEN_PROBES * min_rtt));
        }
        is_due
    }

    pub fn stop_probe(&self, now: Instant) {
        self.uplink.lock().probing_until = Some(now);
    }

    /// Whether a probe on any of the rank's paths has run within the last `seconds`.
    pub fn has_probed(&self, now: Instant, seconds: f64) -> bool {
        self.uplink.lock().probing_until.is_some_and(|end| (now - end).as_secs_f64() < seconds)
    }

    /// Takes the delivery rates of the round trip in which a probe's packets were acknowledged. A probe that neither
    /// delivered more nor met congestion has shown nothing, and is repeated.
    pub fn judge_probe(&self, rates: PathAndUplink, met_congestion: bool) {
        let (mut path, mut uplink) = (self.path.lock(), self.uplink.lock());
        let gain = uplink.probe_gain;
        if path.link.on_probe_result(gain, rates.path) | uplink.link.on_probe_result(gain, rates.uplink) {
            (uplink.probe_gain, uplink.next_probe) = ((gain * gain).min(PROBE_GAIN), None);
        } else if met_congestion {
            uplink.probe_gain = PROBE_GAIN_AFTER_FAILURE;
        } else {
            uplink.next_probe = None;
        }
    }

    /// Lets the next probe come at once, since the flows that filled the link have gone.
    pub fn allow_probe(&self) {
        self.uplink.lock().next_probe = None;
    }

    /// Raises the estimate of a path that is not paced, and so needs no probe.
    pub fn raise_bandwidth(&self, delivery_rate: f64) {
        let link = &mut self.path.lock().link;
        link.bandwidth = link.bandwidth.max(delivery_rate);
    }

    pub fn on_standing_queue(&self, rates: PathAndUplink) {
        let lower = |link: &mut Link, rate: f64| {
            link.bandwidth = link.bandwidth.min((GAIN_AFTER_QUEUE * rate).max(link.capacity));
        };
        lower(&mut self.path.lock().link, rates.path);
        lower(&mut self.uplink.lock().link, rates.uplink);
    }

    /// Lowers the estimate of a link that this rank has overfilled alone, and returns whether there was one. If not,
    /// the link is shared or slower than stated, and that is for the congestion window to deal with.
    pub fn on_congestion(&self, rates: PathAndUplink, is_flood: bool) -> bool {
        let (mut path, mut uplink) = (self.path.lock(), self.uplink.lock());
        if !path.is_paced {
            return false;
        }
        let links = [(&mut path.link, rates.path), (&mut uplink.link, rates.uplink)];
        let is_sole_user = |link: &Link, rate: f64| rate >= SOLE_USER_SHARE * link.capacity;
        if links.iter().any(|(link, rate)| is_sole_user(link, *rate)) {
            for (link, rate) in links.into_iter().filter(|(link, rate)| is_sole_user(link, *rate)) {
                link.bandwidth = GAIN_AFTER_LOSS * link.bandwidth.min(rate);
            }
            return true;
        }
        // A sender that was scheduled late also delivers less and then overfills a queue, so small steps come first.
        let may_be_alone = !is_flood && links.iter().all(|(link, _)| is_sole_user(link, link.bandwidth));
        if may_be_alone {
            for (link, _) in links {
                link.bandwidth = GAIN_AFTER_LOSS * link.bandwidth.min(link.capacity);
            }
        }
        may_be_alone
    }

    /// A policer lets any rate through until its tokens run out, so what probes have found was no capacity.
    pub fn on_policed(&self, now: Instant, min_rtt: f64) {
        let (mut path, mut uplink) = (self.path.lock(), self.uplink.lock());
        (path.link.capacity, uplink.link.capacity) = (path.link.stated, uplink.link.stated);
        uplink.probe_gain = PROBE_GAIN_AFTER_FAILURE;
        uplink.next_probe = Some(now + Duration::from_secs_f64(POLICED_ROUNDS_BETWEEN_PROBES * min_rtt));
    }

    /// Keeps bursts to half of a queue that has overflowed at this delay.
    pub fn fit_bursts(&self, queue_delay: f64) {
        self.uplink.lock().burst = Duration::from_secs_f64(queue_delay / 2.0).clamp(LEAST_BURST, MOST_BURST);
    }
}
