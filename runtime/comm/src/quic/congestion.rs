//! The congestion window of a connection. The terms are those of RFC 9002 and BBR.
//!
//! While a rank has a link to itself, the [pacers](super::path) set the rate, and the window is too large to limit
//! it. Where other flows share the bottleneck, the window is the smaller of two:
//!
//! - In a deep queue, a delay-based window keeps a fixed allowance queued, as in FAST TCP:
//!   `delivery rate x min_rtt + allowance`. The link stays busy, and flows get equal parts without any loss.
//! - Once a queue has overflowed, a [`LossWindow`] shares the link as TCP does, until the other flows have gone.
//!
//! Sizes are in bytes, and times in seconds. BDP is the bandwidth-delay product: the estimate times `min_rtt`.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::congestion::{Controller, ControllerFactory};
use quinn_proto::RttEstimator;

use super::loss::{LossClassifier, LossWindow, Tally};
use super::path::{PathAndUplink, PathState};

/// With data flowing both ways, acknowledging every other packet would take 2% of the line.
pub(super) const PACKETS_PER_ACK: u32 = 10;
pub(super) const MAX_ACK_DELAY: Duration = Duration::from_millis(3);
/// A shorter RTT measures the hosts' schedulers more than the path. It counts as this, and its path is not paced.
const MIN_RTT_FLOOR: f64 = 0.002;
/// The bytes that a flow may keep in the bottleneck's queue, and its largest window, both in BDPs. They are
/// generous, since a delay on the way back or in a busy host also counts as time in flight.
const QUEUE_ALLOWANCE: f64 = 1.0;
const WINDOW_GAIN: f64 = 2.2;
/// An acknowledgement is delayed if its RTT sample exceeds `min_rtt` by this fraction.
const DELAY_THRESHOLD: f64 = 0.125;
/// So many delayed acknowledgements in a row show a queue.
const DELAYED_ACKS_FOR_QUEUE: u32 = 3;
const INITIAL_WINDOW_PACKETS: f64 = 32.0;
const MIN_WINDOW_PACKETS: f64 = 8.0;
/// A loss-based window is paced this much faster than once in a round trip, so that it is what limits the sender.
const WINDOW_PACING_GAIN: f64 = 1.15;
/// Heavy loss ends a round early, once this part of `min_rtt` has given a delivery rate.
const SHORTEST_ROUND: f64 = 0.5;

impl ControllerFactory for PathState {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        Box::new(CongestionController::new(self, now, mtu))
    }
}

/// A round trip as BBR counts it: it ends when a packet that was sent after its beginning is acknowledged. Here it
/// also lasts at least `min_rtt`.
#[derive(Clone)]
struct Round {
    began: Instant,
    delivered_before: PathAndUplink,
    tally: Tally,
    all_acks_delayed: bool,
    /// Whether the sender was at any time held back by the window, and not by a pacer or a lack of data.
    window_limited: bool,
    probe: Option<ProbePhase>,
}

/// A probe's packets are sent in one round, and acknowledged in the next.
#[derive(Clone, Copy, PartialEq)]
enum ProbePhase {
    Sending,
    Measuring,
}

impl Round {
    fn new(began: Instant, delivered_before: PathAndUplink, probe: Option<ProbePhase>) -> Self {
        let tally = Tally::default();
        Self { began, delivered_before, tally, all_acks_delayed: true, window_limited: false, probe }
    }
}

/// The packets that one ACK frame newly acknowledges. quinn reports them one by one.
#[derive(Clone, Copy)]
struct Ack {
    newest_sent: Instant,
    bytes: f64,
}

#[derive(Clone)]
struct CongestionController {
    path: Arc<PathState>,
    delay_window: f64,
    loss_window: Option<LossWindow>,
    /// The smallest window after congestion in this burst. Flows that share a link often start their next bursts
    /// together, so what the last of them has gained after the others had ended does not carry over.
    restart_window: Option<LossWindow>,
    losses: LossClassifier,
    mtu: f64,
    min_rtt: f64,
    smoothed_rtt: f64,
    /// `None` from an idle period or persistent congestion until the first acknowledgement after it.
    round: Option<Round>,
    /// The delivery rates of the round before. One round alone may be slow because a host stood still.
    previous_rates: PathAndUplink,
    /// The one that quinn is reporting.
    ack: Option<Ack>,
    /// How many of the latest acknowledgements in a row were delayed.
    delayed_acks: u32,
    /// When the sender ran out of data, with almost nothing in flight.
    idle_since: Option<Instant>,
    /// The latest sign of a queue or of persistent congestion.
    queued_at: Instant,
    /// When the sender last slowed down for loss. The loss of packets that were sent before is no news.
    recovery_start: Instant,
}

impl CongestionController {
    fn new(path: Arc<PathState>, now: Instant, mtu: u16) -> Self {
        Self {
            path,
            delay_window: INITIAL_WINDOW_PACKETS * f64::from(mtu),
            loss_window: None,
            restart_window: None,
            losses: LossClassifier::default(),
            mtu: mtu.into(),
            min_rtt: MIN_RTT_FLOOR,
            smoothed_rtt: MIN_RTT_FLOOR,
            round: None,
            previous_rates: PathAndUplink::default(),
            ack: None,
            delayed_acks: 0,
            idle_since: None,
            queued_at: now,
            recovery_start: now,
        }
    }

    fn bdp(&self) -> f64 {
        self.path.bandwidth() * self.min_rtt
    }

    /// At this window the pacers alone set the rate.
    fn max_window(&self) -> f64 {
        WINDOW_GAIN * self.bdp()
    }

    fn set_delay_window(&mut self, bytes: f64) {
        self.delay_window = bytes.max(MIN_WINDOW_PACKETS * self.mtu);
        self.publish_window();
    }

    fn publish_window(&self) {
        let rate = |window: LossWindow| WINDOW_PACING_GAIN * window.packets * self.mtu / self.smoothed_rtt;
        self.path.set_congestion_window(self.window(), self.loss_window.map_or(f64::INFINITY, rate));
    }

    fn is_paced(&self) -> bool {
        self.min_rtt > MIN_RTT_FLOOR
    }

    fn update_rtt(&mut self, min_rtt: Duration, smoothed_rtt: Duration) {
        self.min_rtt = min_rtt.as_secs_f64().max(MIN_RTT_FLOOR);
        self.smoothed_rtt = smoothed_rtt.as_secs_f64();
        self.losses.set_queue_delay(smoothed_rtt.saturating_sub(min_rtt).as_secs_f64());
    }

    fn on_whole_ack(&mut self, now: Instant, Ack { newest_sent, bytes }: Ack, window_limited: bool) {
        self.path.set_paced(self.is_paced());
        let delivered = self.path.on_delivered(bytes);
        // An acknowledgement of few packets was sent by the peer's timer, so its delay is not the path's.
        let ack_delay =
            if bytes < f64::from(PACKETS_PER_ACK - 2) * self.mtu { MAX_ACK_DELAY } else { Duration::ZERO };
        let rtt = (now - newest_sent).saturating_sub(ack_delay).as_secs_f64();
        let is_delayed = rtt > self.min_rtt * (1.0 + DELAY_THRESHOLD);
        self.update_delay_window(now, bytes, is_delayed);

        let Some(round) = &mut self.round else {
            self.round = Some(Round::new(now, delivered, None));
            return;
        };
        self.losses.count(&mut round.tally, bytes / self.mtu, 0.0);
        round.all_acks_delayed &= is_delayed;
        round.window_limited |= window_limited;
        let length = (now - round.began).as_secs_f64() / self.min_rtt;
        if (newest_sent >= round.began && length >= 1.0)
            || (length >= SHORTEST_ROUND && self.losses.is_heavy(&round.tally))
        {
            let round = round.clone();
            let probe = self.on_round_end(now, &round, delivered);
            self.round = Some(Round::new(now, delivered, probe));
            self.publish_window();
        }
    }

    fn update_delay_window(&mut self, now: Instant, acknowledged: f64, is_delayed: bool) {
        self.delayed_acks = if is_delayed { self.delayed_acks.saturating_add(1) } else { 0 };
        if self.delayed_acks >= DELAYED_ACKS_FOR_QUEUE {
            self.queued_at = now;
        } else if (now - self.queued_at).as_secs_f64() > 2.0 * self.min_rtt {
            // After two round trips without a queue, the competing flows are taken to have gone.
            self.set_delay_window(self.max_window());
        } else if !is_delayed {
            // The window doubles in each round trip, as in slow start.
            self.set_delay_window((self.delay_window + acknowledged).min(self.max_window()));
        }
    }

    /// Updates the estimates and windows. Returns the next round's phase, if it belongs to a probe.
    fn on_round_end(&mut self, now: Instant, round: &Round, delivered: PathAndUplink) -> Option<ProbePhase> {
        let seconds = (now - round.began).as_secs_f64();
        let rates = PathAndUplink {
            path: (delivered.path - round.delivered_before.path) / seconds,
            uplink: (delivered.uplink - round.delivered_before.uplink) / seconds,
        };
        let previous_rates = std::mem::replace(&mut self.previous_rates, rates);
        let has_queue = self.smoothed_rtt > self.min_rtt * (1.0 + DELAY_THRESHOLD);
        let is_congested = self.losses.end_round(&round.tally, has_queue && self.loss_window.is_some());
        match round.probe {
            Some(ProbePhase::Sending) => self.path.stop_probe(now),
            Some(ProbePhase::Measuring) => self.path.judge_probe(rates, has_queue || is_congested),
            None => {}
        }
        if is_congested {
            // Before a policer's tokens ran out, the rate was higher than it will be again.
            let is_policed = self.losses.has_no_queue() && round.tally.is_flood();
            if is_policed {
                self.path.on_policed(now, self.min_rtt);
            }
            self.on_congestion(now, round, if is_policed { rates } else { rates.max(previous_rates) });
            return None;
        }
        self.path.on_sustained(rates.min(previous_rates));
        if round.window_limited {
            self.grow_loss_window(round, has_queue);
        }
        let queue_stands = has_queue && round.all_acks_delayed;
        if queue_stands && self.is_paced() {
            self.path.on_standing_queue(rates);
        }
        if queue_stands && round.window_limited {
            let target = rates.path * self.min_rtt + QUEUE_ALLOWANCE * self.bdp();
            self.set_delay_window(target.min(self.max_window()));
        }
        if !self.is_paced() {
            self.path.raise_bandwidth(rates.path);
            return None;
        }
        if round.probe == Some(ProbePhase::Sending) {
            return Some(ProbePhase::Measuring);
        }
        let may_have_room = !queue_stands && self.loss_window.is_none() && self.path.is_fully_used(rates);
        (may_have_room && self.path.start_probe(now, self.min_rtt)).then_some(ProbePhase::Sending)
    }

    fn on_congestion(&mut self, now: Instant, round: &Round, rates: PathAndUplink) {
        self.recovery_start = now;
        self.path.fit_bursts(self.losses.peak_queue_delay());
        // The rank's own probe or bursts can cause a flood too. Bursts do not keep most of its rate from arriving.
        let is_unexplained_flood = round.tally.is_flood()
            && !self.path.has_probed(now, 2.0 * self.smoothed_rtt)
            && !self.path.is_fully_used(rates);
        if self.loss_window.is_none() && self.path.on_congestion(rates, is_unexplained_flood) {
            return;
        }
        let packets_in_rtt = |rate: f64| rate * self.smoothed_rtt.max(self.min_rtt) / self.mtu;
        let allowed = (self.window() as f64 / self.mtu).min(packets_in_rtt(self.path.bandwidth()));
        let window = LossWindow::after_congestion(&round.tally, allowed, packets_in_rtt(rates.path));
        self.loss_window = Some(window);
        if self.restart_window.is_none_or(|smallest| window.packets < smallest.packets) {
            self.restart_window = Some(window);
        }
    }

    fn grow_loss_window(&mut self, round: &Round, has_queue: bool) {
        let limit = self.max_window() / self.mtu;
        if let Some(window) = &mut self.loss_window {
            window.grow(&round.tally, has_queue);
            if window.packets >= limit {
                self.loss_window = None;
                self.path.allow_probe();
            }
        }
    }
}

impl Controller for CongestionController {
    fn on_sent(&mut self, now: Instant, _: u64, _: u64) {
        let restarts_from_idle =
            self.idle_since.is_some_and(|since| (now - since).as_secs_f64() > self.min_rtt);
        if restarts_from_idle {
            // A burst of under a round trip can lose packets only by being too dense.
            if self.round.take().is_some_and(|round| self.losses.is_heavy(&round.tally)) {
                self.path.fit_bursts(self.losses.peak_queue_delay());
            }
            if let Some(shared) = self.restart_window.take()
                && self.loss_window.is_none_or(|window| shared.is_outgrown_by(window.packets))
            {
                self.loss_window = Some(shared);
            }
            self.idle_since = None;
            self.set_delay_window(self.max_window());
        }
    }

    fn on_ack(&mut self, _: Instant, sent: Instant, bytes: u64, _: bool, rtt: &RttEstimator) {
        self.update_rtt(rtt.min(), rtt.get());
        let ack = self.ack.get_or_insert(Ack { newest_sent: sent, bytes: 0.0 });
        ack.newest_sent = ack.newest_sent.max(sent);
        ack.bytes += bytes as f64;
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, app_limited: bool, _: Option<u64>) {
        if let Some(ack) = self.ack.take() {
            self.on_whole_ack(now, ack, !app_limited);
            self.idle_since = (app_limited && (in_flight as f64) < 2.0 * self.mtu).then_some(now);
        }
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, is_persistent: bool, lost_bytes: u64) {
        self.path.reserve_for_resending(now, lost_bytes as f64);
        if is_persistent {
            // RFC 9002, section 7.6.2: the window falls to its minimum.
            self.queued_at = now;
            self.round = None;
            self.set_delay_window(0.0);
        } else if let Some(round) = &mut self.round
            && sent > self.recovery_start
        {
            // An ECN mark comes as a loss of no bytes.
            let lost = if lost_bytes == 0 { 1.0 } else { lost_bytes as f64 / self.mtu };
            self.losses.count(&mut round.tally, 0.0, lost);
        }
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.mtu = mtu.into();
        self.set_delay_window(self.delay_window);
    }

    fn window(&self) -> u64 {
        // quinn's own pacer spreads a window over `smoothed_rtt`, which after an idle period still includes the last
        // burst's queueing delay. Until the next acknowledgement, the window is enlarged to make up for that.
        let inflation = if self.round.is_none() { self.smoothed_rtt / self.min_rtt } else { 1.0 };
        let delay_window = self.delay_window * inflation.clamp(1.0, 4.0);
        self.loss_window.map_or(delay_window, |window| delay_window.min(window.packets * self.mtu)) as u64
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
mod network;
#[cfg(test)]
mod tests;
