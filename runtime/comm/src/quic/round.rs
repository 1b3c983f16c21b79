//! What became of about one round trip's packets, and whether chance explains the lost ones.

use std::time::Instant;

/// A round has at least so many packets, so that its loss says something even on a slow path.
pub(super) const LEAST_PACKETS: f64 = 32.0;
/// Loss is heavy from this fraction and this many packets. It then counts even with no queue, as under a policer.
pub(super) const HEAVY_FRACTION: f64 = 0.04;
const HEAVY_PACKETS: f64 = 5.0;
/// Random loss is remembered for about 256 rounds.
const RANDOM_LOSS_DECAY: f64 = 1.0 - 1.0 / 256.0;
/// Until it has been measured, it is taken to be one in so many packets.
const PRIOR_PACKETS: f64 = 100.0;
/// More loss than this is never put down to chance.
const MOST_RANDOM_FRACTION: f64 = 0.03;

/// One ACK frame.
#[derive(Clone, Copy)]
pub(super) struct Ack {
    /// When the newest packet that it acknowledges was sent.
    pub sent: Instant,
    pub bytes: f64,
    pub mtu: f64,
    pub min_rtt: f64,
    /// By how much the round trip exceeds that.
    pub queue_delay: f64,
    /// Whether the connection's window was holding data back.
    pub is_window_limited: bool,
}

impl Ack {
    pub fn rtt(&self) -> f64 {
        self.min_rtt + self.queue_delay
    }
}

/// Running totals of what a path has been given to send.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    pub bytes: f64,
    /// The [used time](super::token_bucket::TokenBucket::used_time) of its own bucket and of the uplink's.
    pub used_times: [f64; 2],
}

impl Sent {
    /// For how long since `earlier` the busier of the two buckets has set the pace.
    pub fn used_time_since(&self, earlier: &Self) -> f64 {
        (self.used_times[0] - earlier.used_times[0]).max(self.used_times[1] - earlier.used_times[1])
    }
}

pub(super) struct Round {
    pub began: Instant,
    pub sent_before: Sent,
    /// Both are in packets.
    pub delivered: f64,
    pub lost: f64,
    /// The least queueing delay is that of a standing queue, since a late host can only add to it.
    pub least_delay: f64,
    pub most_delay: f64,
    pub last_delay: f64,
    last_ack: Instant,
    /// Nothing was in flight for a while, so its length says nothing of the path's rate.
    pub has_paused: bool,
    pub is_window_limited: bool,
}

impl Round {
    pub fn new(began: Instant, sent_before: Sent) -> Self {
        let (least_delay, most_delay) = (f64::INFINITY, 0.0);
        Self {
            began,
            sent_before,
            delivered: 0.0,
            lost: 0.0,
            least_delay,
            most_delay,
            last_delay: 0.0,
            last_ack: began,
            has_paused: false,
            is_window_limited: false,
        }
    }

    /// Whether nothing was in flight between the latest acknowledgement and the packets of this one.
    pub fn is_pause_before(&self, ack: &Ack) -> bool {
        ack.sent > self.last_ack
    }

    pub fn on_ack(&mut self, now: Instant, ack: &Ack) {
        self.has_paused |= self.is_pause_before(ack);
        (self.last_ack, self.last_delay) = (now, ack.queue_delay);
        self.delivered += ack.bytes / ack.mtu;
        self.least_delay = self.least_delay.min(ack.queue_delay);
        self.most_delay = self.most_delay.max(ack.queue_delay);
        self.is_window_limited |= ack.is_window_limited;
    }

    pub fn packets(&self) -> f64 {
        self.delivered + self.lost
    }

    pub fn lost_fraction(&self) -> f64 {
        self.lost / self.packets()
    }
}

/// The loss that a path has whatever is sent, as decaying sums of packets.
#[derive(Default)]
pub(super) struct RandomLoss {
    packets: f64,
    lost: f64,
}

impl RandomLoss {
    /// Learns from a round in which no queue can have overflowed.
    pub fn learn(&mut self, round: &Round) {
        self.packets = RANDOM_LOSS_DECAY * self.packets + round.packets();
        self.lost = RANDOM_LOSS_DECAY * self.lost + round.lost;
    }

    /// Whether the round's loss is within four standard deviations of twice the mean, which is itself an estimate.
    pub fn explains(&self, round: &Round) -> bool {
        let fraction = (self.lost + 1.0) / (self.packets + PRIOR_PACKETS);
        let mean = fraction.min(MOST_RANDOM_FRACTION) * round.packets();
        round.lost <= 2.0 * mean + 4.0 * mean.sqrt()
    }

    pub fn is_heavy(&self, round: &Round) -> bool {
        round.lost >= HEAVY_PACKETS && round.lost_fraction() >= HEAVY_FRACTION && !self.explains(round)
    }
}
