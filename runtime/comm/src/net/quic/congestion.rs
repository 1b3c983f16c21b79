//! Congestion control for bursts on a path whose capacity is roughly known.
//!
//! A collective is over in a few dozen round trips, so there is no time for slow start: a burst begins at
//! the topology's bandwidth, or at the best that was measured. From there the window follows
//!
//! ```text
//! window = delivery rate x shortest round trip + allowance
//! ```
//!
//! as in FAST TCP, so that each flow keeps its allowance, and no more, in the bottleneck's queue. The
//! link stays busy, flows that share it get equal parts, and light random loss changes nothing. With no
//! queue in sight the window doubles each round trip; heavy loss shrinks it and the assumed capacity.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use quinn::congestion::{Controller, ControllerFactory};
use quinn_proto::RttEstimator;

/// Below this, a round trip measures the hosts' schedulers more than the path.
const SHORTEST_ROUND_TRIP: f64 = 0.002;
/// A flow's allowance in the queue, as a part of the path's capacity times its round trip.
const ALLOWANCE: f64 = 0.35;
/// Delay, as a part of the round trip, from which there is taken to be a queue.
const QUEUE_THRESHOLD: f64 = 0.125;
/// The part of a round's packets, and their least number, whose loss is no accident.
const HEAVY_LOSS: (f64, f64) = (0.04, 4.0);
const BACK_OFF: f64 = 0.7;
const MIN_WINDOW_PACKETS: f64 = 8.0;
/// In bytes a second, until the peer and so the topology's figure are known.
const MODEST_BANDWIDTH: f64 = 1e6;

/// What a connection's sender and its controller tell each other.
#[derive(Default)]
pub(super) struct Gauge {
    expected_bandwidth: OnceLock<f64>,
    window: AtomicU64,
}

impl Gauge {
    pub(super) fn expect_bandwidth(&self, bandwidth: f64) {
        self.expected_bandwidth.get_or_init(|| bandwidth);
    }

    pub(super) fn window(&self) -> u64 {
        self.window.load(Relaxed)
    }
}

impl ControllerFactory for Gauge {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        Box::new(Window::new(self, now, mtu))
    }
}

/// The acknowledgements from one packet's sending until it is itself acknowledged.
#[derive(Clone)]
struct Round {
    began: Instant,
    delivered: f64,
    lost: f64,
    shortest: f64,
    window_limited: bool,
}

impl Round {
    fn new(began: Instant) -> Self {
        Self { began, delivered: 0.0, lost: 0.0, shortest: f64::INFINITY, window_limited: false }
    }
}

/// Sizes are in bytes and times in seconds.
#[derive(Clone)]
struct Window {
    gauge: Arc<Gauge>,
    bytes: f64,
    mtu: f64,
    /// How far the topology's bandwidth is still believed, from 1 down.
    trust: f64,
    best_rate: f64,
    base_round_trip: f64,
    smoothed_round_trip: f64,
    /// `None` from a pause until the first acknowledgement after it.
    round: Option<Round>,
    /// When the newest packet of the acknowledgement being handled was sent, and the bytes that it covers.
    batch: Option<(Instant, f64)>,
    drained_at: Option<Instant>,
    congested_at: Instant,
}

impl Window {
    fn new(gauge: Arc<Gauge>, now: Instant, mtu: u16) -> Self {
        Self {
            gauge,
            bytes: 32.0 * f64::from(mtu),
            mtu: mtu.into(),
            trust: 1.0,
            best_rate: 0.0,
            base_round_trip: SHORTEST_ROUND_TRIP,
            smoothed_round_trip: SHORTEST_ROUND_TRIP,
            round: None,
            batch: None,
            drained_at: None,
            congested_at: now,
        }
    }

    fn capacity(&self) -> f64 {
        let expected = self.gauge.expected_bandwidth.get().unwrap_or(&MODEST_BANDWIDTH);
        self.best_rate.max(self.trust * expected)
    }

    fn allowance(&self) -> f64 {
        ALLOWANCE * self.capacity() * self.base_round_trip
    }

    /// The window that fills the path when this flow has it alone.
    fn full_window(&self) -> f64 {
        self.capacity() * self.base_round_trip + self.allowance()
    }

    fn set(&mut self, bytes: f64) {
        self.bytes = bytes.max(MIN_WINDOW_PACKETS * self.mtu);
        self.gauge.window.store(self.window(), Relaxed);
    }

    fn has_queue(&self, round_trip: f64) -> bool {
        round_trip > self.base_round_trip * (1.0 + QUEUE_THRESHOLD)
    }

    fn note_round_trips(&mut self, shortest: Duration, smoothed: Duration) {
        self.base_round_trip = shortest.as_secs_f64().max(SHORTEST_ROUND_TRIP);
        self.smoothed_round_trip = smoothed.as_secs_f64();
    }

    fn acknowledged(&mut self, now: Instant, sent: Instant, bytes: f64, window_limited: bool) {
        let round_trip = (now - sent).as_secs_f64();
        if self.has_queue(round_trip) {
            self.congested_at = now;
        } else if (now - self.congested_at).as_secs_f64() > 2.0 * self.base_round_trip {
            // Whatever shared the path has gone.
            self.set(self.bytes.max(self.full_window()));
        }
        if window_limited && !self.has_queue(round_trip) {
            self.set((self.bytes + bytes).min(self.bytes.max(2.0 * self.full_window())));
        }

        let Some(round) = &mut self.round else {
            self.round = Some(Round::new(now));
            return;
        };
        round.delivered += bytes;
        round.shortest = round.shortest.min(round_trip);
        round.window_limited |= window_limited;
        if sent >= round.began && (now - round.began).as_secs_f64() >= self.base_round_trip {
            let round = std::mem::replace(round, Round::new(now));
            self.end_round(now, &round);
        }
    }

    fn end_round(&mut self, now: Instant, round: &Round) {
        let rate = round.delivered / (now - round.began).as_secs_f64();
        let heavy_loss =
            round.lost >= (HEAVY_LOSS.0 * (round.delivered + round.lost)).max(HEAVY_LOSS.1 * self.mtu);
        if heavy_loss {
            self.congested_at = now;
            self.best_rate *= BACK_OFF;
            self.trust *= BACK_OFF.min(round.delivered / (round.delivered + round.lost));
        }
        self.best_rate = self.best_rate.max(rate);
        let balanced = rate * self.base_round_trip + self.allowance();
        if heavy_loss {
            self.set(balanced.min(BACK_OFF * self.bytes));
        } else if self.has_queue(round.shortest) && round.window_limited {
            self.set(balanced);
        }
    }
}

impl Controller for Window {
    fn on_sent(&mut self, now: Instant, _: u64, _: u64) {
        let paused =
            self.drained_at.is_some_and(|drained| (now - drained).as_secs_f64() > self.base_round_trip);
        if paused {
            self.round = None;
            self.drained_at = None;
            self.set(self.full_window());
        }
    }

    fn on_ack(&mut self, _: Instant, sent: Instant, bytes: u64, _: bool, round_trips: &RttEstimator) {
        self.note_round_trips(round_trips.min(), round_trips.get());
        let (newest, total) = self.batch.unwrap_or((sent, 0.0));
        self.batch = Some((newest.max(sent), total + bytes as f64));
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, app_limited: bool, _: Option<u64>) {
        if let Some((sent, bytes)) = self.batch.take() {
            self.acknowledged(now, sent, bytes, !app_limited);
            self.drained_at = (app_limited && (in_flight as f64) < 2.0 * self.mtu).then_some(now);
        }
    }

    fn on_congestion_event(&mut self, now: Instant, _: Instant, persistent: bool, lost_bytes: u64) {
        if persistent {
            self.congested_at = now;
            self.round = None;
            self.set(0.0);
        } else if let Some(round) = &mut self.round {
            // An ECN mark comes as a loss of no bytes.
            round.lost += (lost_bytes as f64).max(self.mtu);
        }
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.mtu = mtu.into();
        self.set(self.bytes);
    }

    fn window(&self) -> u64 {
        // quinn paces a window over the smoothed round trip, which after a pause still includes the last
        // burst's queue. Until there is news, stretch the window so that the pace is the path's.
        let stale = if self.round.is_none() { self.smoothed_round_trip / self.base_round_trip } else { 1.0 };
        (self.bytes * stale.clamp(1.0, 4.0)) as u64
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        self.window()
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[cfg(test)]
mod tests;
