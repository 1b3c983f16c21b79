//! The rate at which data is handed to QUIC.
//!
//! A window alone is not enough where data flows both ways: acknowledgements queue behind the other
//! direction's data and arrive in clumps, the sender answers in clumps, and the two links take turns
//! to idle. A sender that never exceeds the line rate builds no clumps.

use std::time::{Duration, Instant};

/// How much of the link's time a burst may take at once, and how much lateness it may later make up for.
const OPENING_CREDIT: Duration = Duration::from_millis(4);
const CREDIT: Duration = Duration::from_millis(16);
/// What a byte of data costs on the wire. Headers really add 4.3%, so the line is always just full.
const WITH_HEADERS: f64 = 1.035;
/// After this long without data, whatever held the rate down is taken to be over.
const PAUSE: Duration = Duration::from_millis(40);
/// The part of the capacity that must get through for the capacity to count as the limit.
const IN_USE: f64 = 0.8;
/// The parts of a sample that met a queue, under which there is none and over which it is standing.
const CALM: f64 = 0.25;
const STANDING: f64 = 0.75;
/// How far the capacity stays above what was delivered, so that the bottleneck never waits.
const HEADROOM: f64 = 1.1;
/// How much further the rate does, so that a dip in delivery does not become one in sending.
const RATE_SLACK: f64 = 1.3;
/// In bytes a second: the capacity until the topology's figure is known, and the lowest rate.
const MODEST_RATE: f64 = 1e6;
const LEAST_RATE: f64 = 5e4;
/// The pace stays above this part of the topology's figure, and leaves the rest to the window. Much slower,
/// frames are too far apart to make up a sample, and a rate that one overflow took down never comes back.
const LEAST_PART: f64 = 0.125;
/// That part counts only up to this rate, so that a figure which is far too high can still be unlearned.
const ALWAYS_SAMPLED: f64 = 2e6;

/// A belief about a link's bandwidth, and a token bucket. Rates are in bytes a second.
pub(super) struct Pace {
    /// What a burst starts at.
    capacity: f64,
    /// Less than `capacity` while a queue stands.
    rate: f64,
    /// The topology's figure, or more if more was delivered. Only heavy loss lowers it: a queue may be the
    /// work of other flows.
    floor: f64,
    /// The highest figure that was passed to `expect`.
    expected: f64,
    /// The latest samples' rates, newest first.
    delivered: [f64; 6],
    free_at: Option<Instant>,
    sample: Option<Sample>,
}

/// A round trip's worth of acknowledged bytes.
struct Sample {
    began: Instant,
    latest: Instant,
    delivered: f64,
    queued: f64,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            capacity: MODEST_RATE,
            rate: MODEST_RATE,
            floor: 0.0,
            expected: 0.0,
            delivered: [0.0; 6],
            free_at: None,
            sample: None,
        }
    }
}

impl Pace {
    pub(super) fn capacity(&self) -> f64 {
        self.capacity
    }

    /// Takes the topology's word that the link carries at least `bandwidth`.
    pub(super) fn expect(&mut self, bandwidth: f64) {
        if bandwidth > self.expected {
            self.capacity = if self.expected == 0.0 { bandwidth } else { self.capacity.max(bandwidth) };
            (self.expected, self.floor, self.rate) = (bandwidth, self.floor.max(bandwidth), self.capacity);
        }
    }

    /// How many times its expected bandwidth the link has proved to carry.
    pub(super) fn surprise(&self) -> f64 {
        if self.expected > 0.0 { self.floor / self.expected } else { 1.0 }
    }

    /// Says when `bytes` may go.
    pub(super) fn reserve(&mut self, now: Instant, bytes: usize) -> Instant {
        let idle = self.free_at.is_none_or(|free_at| now > free_at + PAUSE);
        if idle {
            self.rate = self.capacity;
        }
        let earliest = now.checked_sub(if idle { OPENING_CREDIT } else { CREDIT }).unwrap_or(now);
        let start = self.free_at.map_or(earliest, |free_at| free_at.max(earliest));
        self.free_at =
            Some(start + Duration::from_secs_f64(bytes as f64 * WITH_HEADERS / self.rate.max(self.least())));
        start
    }

    /// Doubles a capacity that gets through without a queue, and takes back what only feeds one.
    pub(super) fn acknowledged(&mut self, now: Instant, bytes: f64, queued: bool, round_trip: f64) {
        let fresh = Sample { began: now, latest: now, delivered: 0.0, queued: 0.0 };
        let sample = match &mut self.sample {
            Some(sample) if (now - sample.latest).as_secs_f64() < 2.0 * round_trip => sample,
            _ => return self.sample = Some(fresh),
        };
        sample.latest = now;
        sample.delivered += bytes;
        sample.queued += if queued { bytes } else { 0.0 };
        let seconds = (now - sample.began).as_secs_f64();
        if seconds < round_trip {
            return;
        }
        let (delivered, queued) = (sample.delivered / seconds, sample.queued / sample.delivered);
        *sample = fresh;
        // Acknowledgements come in clumps, so one sample proves little, high or low.
        self.delivered.rotate_right(1);
        self.delivered[0] = delivered;
        let steady = self.delivered.into_iter().fold(delivered, f64::min);
        let enough = HEADROOM * delivered.max(self.delivered[1]);
        self.floor = self.floor.max(steady);
        if queued < CALM && delivered >= IN_USE * self.capacity {
            self.capacity *= 2.0;
        } else if queued > STANDING {
            self.capacity = self.capacity.min(f64::midpoint(self.capacity, enough).max(self.floor));
        }
        self.rate = if queued > STANDING { (RATE_SLACK * enough).min(self.capacity) } else { self.capacity };
    }

    /// Believes only `part` of the capacity from now on, but no less than was last delivered.
    pub(super) fn distrust(&mut self, part: f64) {
        let delivered = self.delivered.into_iter().fold(self.least(), f64::max);
        self.capacity = self.capacity.min((part * self.capacity).max(HEADROOM * delivered));
        self.floor = self.floor.min((part * self.floor).max(delivered));
        self.rate = self.rate.min(self.capacity);
    }

    fn least(&self) -> f64 {
        (LEAST_PART * self.expected).clamp(LEAST_RATE, ALWAYS_SAMPLED)
    }

    /// Believes a rate that was measured where nothing is paced.
    pub(super) fn raise_to(&mut self, delivered: f64) {
        self.capacity = self.capacity.max(delivered);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_loss_leaves_a_pace_that_can_still_be_sampled() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        pace.expect(12.5e6);
        (0..100).for_each(|_| pace.distrust(0.5));
        let [first, second] = [(); 2].map(|()| pace.reserve(now, 16 << 10));
        assert!(second - first < Duration::from_millis(20), "{:?} between frames", second - first);
    }
}
