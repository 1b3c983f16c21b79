//! Tells loss from congestion apart from random loss, and keeps a window that answers the first as TCP does.
//!
//! A queue drops packets only when it is full. So the loss that is seen while the queue is short is the path's own,
//! and loss counts as congestion when there is more of it than that explains. Counts are in packets, and delays in
//! seconds.

/// A shorter queueing delay cannot be told from the sender's own bursts.
const LEAST_QUEUE_DELAY: f64 = 0.001;
/// The longest queueing delay is remembered for about 16 round trips, and the random loss for about 256.
const PEAK_DELAY_DECAY: f64 = 1.0 - 1.0 / 16.0;
const RANDOM_LOSS_DECAY: f64 = 1.0 - 1.0 / 256.0;
/// Until it has been measured, random loss is taken to be one in so many packets.
const PRIOR_PACKETS: f64 = 100.0;
/// Loss is heavy from this fraction and this many packets. It then counts even with no queue, as under a policer.
const HEAVY_FRACTION: f64 = 0.04;
const HEAVY_PACKETS: f64 = 5.0;
/// More loss than this is never put down to chance.
const MOST_RANDOM_FRACTION: f64 = 0.03;

/// The fate of a round trip's packets.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub delivered: f64,
    pub lost: f64,
    /// The parts of those two that met a short queue.
    delivered_unqueued: f64,
    lost_unqueued: f64,
}

impl Tally {
    pub fn lost_fraction(&self) -> f64 {
        self.lost / (self.delivered + self.lost).max(1.0)
    }

    /// Whether more was lost than one cut of the window would save.
    pub fn is_flood(&self) -> bool {
        self.lost >= HEAVY_PACKETS && self.lost_fraction() > 1.0 - REDUCTION_FACTOR
    }
}

#[derive(Clone, Default)]
pub(super) struct LossClassifier {
    queue_delay: f64,
    peak_queue_delay: f64,
    /// Decaying sums over the packets that met a short queue.
    random_packets: f64,
    random_lost: f64,
    /// Earlier rounds' packets since the latest congestion, where one round has too few to show heavy loss.
    earlier: Tally,
}

impl LossClassifier {
    pub fn set_queue_delay(&mut self, delay: f64) {
        self.queue_delay = delay;
        self.peak_queue_delay = self.peak_queue_delay.max(delay);
    }

    pub fn peak_queue_delay(&self) -> f64 {
        self.peak_queue_delay
    }

    /// Whether loss on this path comes from a policer, which drops packets without delaying any.
    pub fn has_no_queue(&self) -> bool {
        self.peak_queue_delay < LEAST_QUEUE_DELAY
    }

    fn is_queue_short(&self) -> bool {
        self.queue_delay < (self.peak_queue_delay / 2.0).max(LEAST_QUEUE_DELAY)
    }

    pub fn count(&self, tally: &mut Tally, delivered: f64, lost: f64) {
        tally.delivered += delivered;
        tally.lost += lost;
        if self.is_queue_short() {
            tally.delivered_unqueued += delivered;
            tally.lost_unqueued += lost;
        }
    }

    /// The most packets of `tally` that chance may have lost: four standard deviations over twice the mean, which is
    /// itself an estimate.
    fn most_lost_by_chance(&self, tally: &Tally) -> f64 {
        let fraction = (self.random_lost + 1.0) / (self.random_packets + PRIOR_PACKETS);
        let mean = fraction.min(MOST_RANDOM_FRACTION) * (tally.delivered + tally.lost);
        2.0 * mean + 4.0 * mean.sqrt()
    }

    fn with_earlier(&self, tally: &Tally) -> Tally {
        Tally {
            delivered: tally.delivered + self.earlier.delivered,
            lost: tally.lost + self.earlier.lost,
            ..*tally
        }
    }

    pub fn is_heavy(&self, tally: &Tally) -> bool {
        let tally = &self.with_earlier(tally);
        tally.lost >= HEAVY_PACKETS
            && tally.lost_fraction() >= HEAVY_FRACTION
            && tally.lost > self.most_lost_by_chance(tally)
    }

    /// Ends a round trip, and returns whether its loss shows congestion. With `any_counts`, a single packet that was
    /// lost while the queue was long is enough.
    pub fn end_round(&mut self, tally: &Tally, any_counts: bool) -> bool {
        let is_heavy = self.is_heavy(tally);
        let excused = if any_counts { 0.0 } else { self.most_lost_by_chance(tally) };
        let overflowed = tally.lost - tally.lost_unqueued > excused;
        let pooled = self.with_earlier(tally);
        let is_too_few = HEAVY_FRACTION * (pooled.delivered + pooled.lost) < HEAVY_PACKETS;
        self.earlier = if is_too_few && !is_heavy && !overflowed { pooled } else { Tally::default() };
        if !is_heavy && !overflowed {
            self.random_lost = RANDOM_LOSS_DECAY * self.random_lost + tally.lost_unqueued;
            self.random_packets =
                RANDOM_LOSS_DECAY * self.random_packets + tally.delivered_unqueued + tally.lost_unqueued;
            self.peak_queue_delay *= PEAK_DELAY_DECAY;
        }
        is_heavy || overflowed
    }
}

/// BBR's headroom. It is gentler than CUBIC's 0.7, since a shallow queue cannot keep the link busy through a cut.
const REDUCTION_FACTOR: f64 = 0.85;
/// The growth in a round trip is half a packet, like CUBIC's beside Reno, within these fractions of the window. The
/// least undoes a cut in 64 round trips however fast the path is. The most keeps many small windows from overflowing
/// the queue every few round trips.
const GROWTH_PACKETS: f64 = 0.5;
const LEAST_GROWTH: f64 = 0.0025;
const MOST_GROWTH: f64 = 0.02;
/// A round trip that loses more than this does not grow the window, even if the loss seems random.
const MOST_LOSS_FOR_GROWTH: f64 = 0.02;
/// Three packets after a lost one reveal the loss.
const LEAST_WINDOW: f64 = 4.0;

/// A congestion window in packets, with additive increase and multiplicative decrease, for a link that is shared or
/// slower than stated.
#[derive(Clone, Copy)]
pub(super) struct LossWindow {
    pub packets: f64,
    /// The window at the latest loss.
    overflowed_at: f64,
}

impl LossWindow {
    /// The window for a sender that was `allowed` so many packets in a round trip, of which `delivered` arrived.
    pub fn after_congestion(tally: &Tally, allowed: f64, delivered: f64) -> Self {
        // Few may have been delivered only because there were few to send, so that counts only in a flood.
        let reduced = REDUCTION_FACTOR * allowed;
        let packets = if tally.is_flood() { reduced.min(delivered) } else { reduced }.max(LEAST_WINDOW);
        Self { packets, overflowed_at: packets / REDUCTION_FACTOR }
    }

    /// Whether `packets` is as far over the window that overflowed as the cut took it under.
    pub fn is_outgrown_by(&self, packets: f64) -> bool {
        REDUCTION_FACTOR * packets > self.overflowed_at
    }

    /// Follows a round trip that the window limited, and that showed no congestion.
    pub fn grow(&mut self, tally: &Tally, has_queue: bool) {
        if tally.lost_fraction() > MOST_LOSS_FOR_GROWTH {
            return;
        }
        // The other flows have gone, so slow start takes their share.
        if !has_queue && self.is_outgrown_by(self.packets) {
            self.packets *= 2.0;
        } else {
            self.packets += GROWTH_PACKETS.clamp(LEAST_GROWTH * self.packets, MOST_GROWTH * self.packets);
        }
    }
}
