//! A connection's congestion controller, as quinn sees it.
//!
//! On a long path the [writer](super::writer) sets the rate, and the window only bounds the harm while that is wrong. A
//! connection with a short round trip, as within a site, is not paced and uses quinn's CUBIC, whose slow start is over
//! at once there.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quinn::congestion::{Controller, ControllerFactory, Cubic};
use quinn_proto::RttEstimator;

use super::round::Ack;
use super::uplink::PathHandle;

/// A shorter round trip measures the hosts' schedulers more than the path.
const LEAST_PACED_RTT: f64 = 0.002;
/// The window in bandwidth-delay products. It is generous, since a delay on the way back also counts as time in flight.
const WINDOW_GAIN: f64 = 2.2;
/// The window also covers an acknowledgement that is held back, and a host that answers a time slice late.
const ACK_ALLOWANCE: f64 = 0.006;
/// Three packets after a lost one reveal the loss.
const LEAST_WINDOW_PACKETS: f64 = 4.0;
/// While resending, so many bytes may leave for each that arrives, which lets a small window grow.
const RESEND_GAIN: f64 = 1.25;
/// Growing from a few packets would take many round trips, so the window is at least this part of the queue's free room.
/// Each connection that resends takes that much, so several can overfill it.
const RESEND_PART_OF_ROOM: f64 = 0.75;
/// The seconds in which a long round trip fades from memory, since it may have come from a stall or from another route.
const QUEUE_MEMORY: f64 = 5.0;

/// What a connection's controller shares with its writer. quinn owns the controller.
#[derive(Default)]
pub(super) struct Flow {
    /// Set once the peer has said who it is, if it is in another site.
    pub path: OnceLock<PathHandle>,
    has_long_rtt: AtomicBool,
    /// The window when nothing is being resent.
    usual_window: AtomicU64,
    /// It has an end, since not all that is lost is resent.
    resending_until: Mutex<Option<Instant>>,
}

impl Flow {
    /// The path, if this connection is paced.
    pub fn paced_path(&self) -> Option<&PathHandle> {
        self.path.get().filter(|_| self.has_long_rtt.load(Relaxed))
    }

    /// The most unacknowledged bytes that quinn should hold. That keeps the congestion window full and no more: what
    /// waits in quinn's buffer has passed our pacing, and no small message can overtake it.
    pub fn send_window(&self) -> u64 {
        self.usual_window.load(Relaxed) + (32 << 10)
    }

    /// Whether new data would only pile up behind lost packets, and then leave in one burst.
    pub fn is_resending(&self, now: Instant) -> bool {
        self.resending_until.lock().is_some_and(|until| now < until)
    }
}

impl ControllerFactory for Flow {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        Box::new(CongestionController::new(self, now, mtu))
    }
}

#[derive(Clone)]
pub(super) struct CongestionController {
    flow: Arc<Flow>,
    cubic: Cubic,
    mtu: f64,
    min_rtt: f64,
    smoothed_rtt: f64,
    /// The latest sample, or the smoothed one if that is less.
    latest_rtt: f64,
    /// The highest recent `latest_rtt`, which shows how deep the queue is.
    longest_rtt: f64,
    /// The ACK frame that quinn is reporting packet by packet: when its newest was sent, and their bytes.
    ack: Option<(Instant, f64)>,
    /// When the latest one came, and its bytes.
    last_ack: (Instant, f64),
    /// As of that, less what has been lost since.
    in_flight: f64,
    /// The lost bytes that have not been sent again. quinn sends them before any others.
    to_resend: f64,
    window: u64,
}

impl CongestionController {
    pub fn new(flow: Arc<Flow>, now: Instant, mtu: u16) -> Self {
        let cubic = Cubic::new(Arc::default(), now, mtu);
        let (window, mtu, last_ack) = (cubic.window(), mtu.into(), (now, 0.0));
        Self {
            flow,
            cubic,
            mtu,
            min_rtt: 0.0,
            smoothed_rtt: 0.0,
            longest_rtt: 0.0,
            latest_rtt: 0.0,
            ack: None,
            last_ack,
            in_flight: 0.0,
            to_resend: 0.0,
            window,
        }
    }

    pub fn on_packet_acked(&mut self, sent: Instant, bytes: f64, min_rtt: f64, smoothed_rtt: f64) {
        (self.min_rtt, self.smoothed_rtt) = (min_rtt, smoothed_rtt);
        let (newest, total) = self.ack.unwrap_or((sent, 0.0));
        self.ack = Some((newest.max(sent), total + bytes));
    }

    fn update_window(&mut self, now: Instant) {
        let Some(path) = self.flow.paced_path() else {
            self.window = self.cubic.window();
            return self.flow.usual_window.store(self.window, Relaxed);
        };
        let (rate, pace, debt) = path.with(|path| (path.window_rate(now), path.pace(now), path.wait(now)));
        let (acked_at, acked) = self.last_ack;
        // quinn's own pacer spreads a window over `smoothed_rtt`, which after an idle period still includes the last
        // transfer's queueing delay. Until the next acknowledgement, the window is enlarged to make up for that.
        let is_restarting = (now - acked_at).as_secs_f64() > self.smoothed_rtt;
        let rtt = if is_restarting {
            self.smoothed_rtt.clamp(self.min_rtt, 4.0 * self.min_rtt)
        } else {
            self.min_rtt
        };
        let usual = rate * (WINDOW_GAIN * rtt + ACK_ALLOWANCE);
        // quinn resends without asking the writer, which would overflow the queue again. So packets then leave about as
        // fast as others arrive (packet conservation), and no faster than the path's rate.
        let is_resending =
            self.to_resend > 2.0 * self.mtu && debt.max(self.to_resend / pace.rate) > 2.0 * pace.piece();
        let room = RESEND_PART_OF_ROOM * pace.rate * (self.longest_rtt - self.latest_rtt);
        let conserving =
            (self.in_flight + RESEND_GAIN * acked + self.mtu).max(room).min(pace.rate * self.smoothed_rtt);
        self.window =
            (if is_resending { conserving } else { usual }).max(LEAST_WINDOW_PACKETS * self.mtu) as u64;
        self.flow.usual_window.store(usual as u64, Relaxed);
        *self.flow.resending_until.lock() =
            is_resending.then(|| now + Duration::from_secs_f64(self.smoothed_rtt));
    }
}

impl Controller for CongestionController {
    fn on_sent(&mut self, now: Instant, bytes: u64, _: u64) {
        self.to_resend = (self.to_resend - bytes as f64).max(0.0);
        self.update_window(now);
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, app_limited: bool, rtt: &RttEstimator) {
        self.on_packet_acked(sent, bytes as f64, rtt.min().as_secs_f64(), rtt.get().as_secs_f64());
        if self.flow.paced_path().is_none() {
            self.cubic.on_ack(now, sent, bytes, app_limited, rtt);
        }
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, _: bool, _: Option<u64>) {
        let Some((sent, bytes)) = self.ack.take() else { return };
        self.flow.has_long_rtt.store(self.min_rtt > LEAST_PACED_RTT, Relaxed);
        if let Some(path) = self.flow.paced_path() {
            // Each is too high at times: the sample if the peer held the acknowledgement back, the average after a queue.
            let rtt = (now - sent).as_secs_f64().min(self.smoothed_rtt);
            let kept = (-(now - self.last_ack.0).as_secs_f64() / QUEUE_MEMORY).exp();
            (self.latest_rtt, self.longest_rtt) = (rtt, rtt + kept * (self.longest_rtt - rtt).max(0.0));
            let is_window_limited = in_flight as f64 + bytes + 2.0 * self.mtu >= self.window as f64;
            let (mtu, min_rtt, queue_delay) = (self.mtu, self.min_rtt, (rtt - self.min_rtt).max(0.0));
            path.on_ack(now, &Ack { sent, bytes, mtu, min_rtt, queue_delay, is_window_limited });
        }
        (self.last_ack, self.in_flight) = ((now, bytes), in_flight as f64);
        self.update_window(now);
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, is_persistent: bool, lost_bytes: u64) {
        self.in_flight -= lost_bytes as f64;
        self.to_resend += lost_bytes as f64;
        match self.flow.paced_path() {
            None => self.cubic.on_congestion_event(now, sent, is_persistent, lost_bytes),
            Some(path) => {
                // The writer makes room for the resending.
                path.on_send(now, lost_bytes as f64);
                // An outage says nothing of the rate. An ECN mark comes as a loss of no bytes.
                let bytes = (lost_bytes as f64).max(self.mtu);
                path.with(
                    |path| if is_persistent { path.recover_from(now) } else { path.on_loss(sent, bytes) },
                );
            }
        }
        self.update_window(now);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.mtu = mtu.into();
        self.cubic.on_mtu_update(mtu);
        self.window = self.window.max((LEAST_WINDOW_PACKETS * self.mtu) as u64);
    }

    fn window(&self) -> u64 {
        self.window
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
