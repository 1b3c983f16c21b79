//! Congestion control for bursts on a path whose capacity is roughly known.
//!
//! A collective is over in a few dozen round trips, so there is no time for slow start: a burst begins at
//! the [`Pace`] believed of the path and of the rank's uplink, which start from the topology's figures.
//! Where other flows share the way, a queue forms, and the window follows
//!
//! ```text
//! window = delivery rate x shortest round trip + allowance
//! ```
//!
//! as in FAST TCP, so that each flow keeps its allowance, and no more, in the bottleneck's queue. The
//! link stays busy, flows get equal parts, and light random loss changes nothing. Heavy loss shrinks both
//! the window and the belief.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quinn::congestion::{Controller, ControllerFactory};
use quinn_proto::RttEstimator;

use super::pace::Pace;

/// With data flowing both ways, acknowledging every other packet would take 2% of the line.
pub(super) const PACKETS_PER_ACK: u32 = 10;
pub(super) const MAX_ACK_DELAY: Duration = Duration::from_millis(3);
/// Below this, a round trip measures the hosts' schedulers more than the path, and nothing is paced.
const SHORTEST_ROUND_TRIP: f64 = 0.002;
/// A flow's allowance in the queue and its largest window, in the path's capacity times its round trip.
/// Both are generous, since delay on the way back or in a busy host counts against them too.
const ALLOWANCE: f64 = 1.0;
const FULL_WINDOW: f64 = 2.2;
/// The delay, as a part of the round trip, that shows a queue, and in how many acknowledgements running.
const QUEUE: (f64, u32) = (0.125, 3);
/// The part of a round's packets, and their least number, whose loss is no accident.
const HEAVY_LOSS: (f64, f64) = (0.04, 5.0);
const BACK_OFF: f64 = 0.7;
const MIN_WINDOW_PACKETS: f64 = 8.0;

/// What a connection's sender and its controller tell each other.
#[derive(Default)]
pub(super) struct Gauge {
    path: Mutex<Pace>,
    /// Shared by all of the rank's connections.
    uplink: Arc<Mutex<Pace>>,
    stated_path: OnceLock<f64>,
    is_paced: AtomicBool,
    window: AtomicU64,
}

impl Gauge {
    pub(super) fn behind(uplink: &Arc<Mutex<Pace>>) -> Arc<Self> {
        Arc::new(Self { uplink: uplink.clone(), ..Self::default() })
    }

    /// Takes the topology's bandwidths, in bytes a second.
    pub(super) fn expect(&self, path: f64, uplink: f64) {
        self.path.lock().expect(*self.stated_path.get_or_init(|| path));
        self.uplink.lock().expect(uplink);
    }

    /// Says when `bytes` may be handed to QUIC.
    pub(super) fn reserve(&self, now: Instant, bytes: usize) -> Instant {
        if !self.is_paced.load(Relaxed) {
            return now;
        }
        let on_path = self.path.lock().reserve(now, bytes);
        on_path.max(self.uplink.lock().reserve(now, bytes))
    }

    pub(super) fn window(&self) -> u64 {
        self.window.load(Relaxed)
    }

    /// A topology that is far too modest about the uplink is likely to be so about each path through it.
    fn learn_from_uplink(&self) {
        let surprise = self.uplink.lock().surprise();
        if let Some(stated) = self.stated_path.get().filter(|_| surprise > 1.25) {
            self.path.lock().expect(surprise * stated);
        }
    }

    fn each_pace(&self, change: impl Fn(&mut Pace)) {
        change(&mut self.path.lock());
        if self.is_paced.load(Relaxed) {
            change(&mut self.uplink.lock());
        }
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
    always_queued: bool,
    window_limited: bool,
}

impl Round {
    fn new(began: Instant) -> Self {
        Self { began, delivered: 0.0, lost: 0.0, always_queued: true, window_limited: false }
    }
}

/// Sizes are in bytes and times in seconds.
#[derive(Clone)]
struct Window {
    gauge: Arc<Gauge>,
    bytes: f64,
    mtu: f64,
    base_round_trip: f64,
    smoothed_round_trip: f64,
    /// `None` from a pause until the first acknowledgement after it.
    round: Option<Round>,
    /// When the newest packet of the acknowledgement being handled was sent, and the bytes that it covers.
    batch: Option<(Instant, f64)>,
    /// Acknowledgements running that came late.
    late: u32,
    drained_at: Option<Instant>,
    congested_at: Instant,
}

impl Window {
    fn new(gauge: Arc<Gauge>, now: Instant, mtu: u16) -> Self {
        Self {
            gauge,
            bytes: 32.0 * f64::from(mtu),
            mtu: mtu.into(),
            base_round_trip: SHORTEST_ROUND_TRIP,
            smoothed_round_trip: SHORTEST_ROUND_TRIP,
            round: None,
            batch: None,
            late: 0,
            drained_at: None,
            congested_at: now,
        }
    }

    /// The bytes that the path holds without a queue.
    fn pipe(&self) -> f64 {
        self.gauge.path.lock().capacity() * self.base_round_trip
    }

    /// The window under which the pace alone sets the rate.
    fn full_window(&self) -> f64 {
        FULL_WINDOW * self.pipe()
    }

    fn set(&mut self, bytes: f64) {
        self.bytes = bytes.max(MIN_WINDOW_PACKETS * self.mtu);
        self.gauge.window.store(self.window(), Relaxed);
    }

    fn note_round_trips(&mut self, shortest: Duration, smoothed: Duration) {
        self.base_round_trip = shortest.as_secs_f64().max(SHORTEST_ROUND_TRIP);
        self.smoothed_round_trip = smoothed.as_secs_f64();
        self.gauge.is_paced.store(self.base_round_trip > SHORTEST_ROUND_TRIP, Relaxed);
    }

    fn acknowledged(&mut self, now: Instant, sent: Instant, bytes: f64, window_limited: bool) {
        let base = self.base_round_trip;
        let held_by_peer =
            if bytes < f64::from(PACKETS_PER_ACK - 2) * self.mtu { MAX_ACK_DELAY } else { Duration::ZERO };
        let is_late = (now - sent).saturating_sub(held_by_peer).as_secs_f64() > base * (1.0 + QUEUE.0);
        self.late = if is_late { self.late.saturating_add(1) } else { 0 };
        let queued = self.late >= QUEUE.1;
        self.gauge.each_pace(|pace| pace.acknowledged(now, bytes, queued, base));
        if queued {
            self.congested_at = now;
        } else if (now - self.congested_at).as_secs_f64() > 2.0 * base {
            // Whatever shared the path has gone.
            self.set(self.full_window());
        } else if !is_late {
            self.set((self.bytes + bytes).min(self.full_window()));
        }

        let Some(round) = &mut self.round else {
            self.round = Some(Round::new(now));
            return;
        };
        round.delivered += bytes;
        round.always_queued &= is_late;
        round.window_limited |= window_limited;
        if sent >= round.began && (now - round.began).as_secs_f64() >= base {
            let round = std::mem::replace(round, Round::new(now));
            self.end_round(now, &round);
        }
    }

    fn end_round(&mut self, now: Instant, round: &Round) {
        let rate = round.delivered / (now - round.began).as_secs_f64();
        let sent = round.delivered + round.lost;
        let heavy_loss = round.lost >= (HEAVY_LOSS.0 * sent).max(HEAVY_LOSS.1 * self.mtu);
        if heavy_loss {
            self.congested_at = now;
            self.gauge.each_pace(|pace| pace.distrust(BACK_OFF.min(round.delivered / sent)));
        } else if self.gauge.is_paced.load(Relaxed) {
            self.gauge.learn_from_uplink();
        } else {
            self.gauge.path.lock().raise_to(rate);
        }
        let balanced = (rate * self.base_round_trip + ALLOWANCE * self.pipe()).min(self.full_window());
        if heavy_loss {
            self.set(balanced.min(BACK_OFF * self.bytes));
        } else if round.always_queued && round.window_limited {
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
