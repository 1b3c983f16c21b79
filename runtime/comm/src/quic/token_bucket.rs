//! A token bucket that spaces writes (RFC 9002, section 7.7).
//!
//! A congestion window alone is not enough where data flows both ways. Acknowledgements queue behind the other
//! direction's data and arrive in bursts (ACK compression), the sender answers in bursts, and the two directions
//! take turns to idle. A sender that never exceeds the line rate makes no such bursts.

use std::time::Instant;

/// A sender that has paused for longer than this has nothing to catch up, and gets a smaller burst.
const IDLE_TIME: f64 = 0.040;
const BURST_AFTER_IDLE: f64 = 0.006;
/// A small message may have to wait behind one piece.
const LONGEST_PIECE: f64 = 0.002;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub rate: f64,
    /// The most that leaves at once, as time at that rate: one piece, and what a sender that was scheduled late may catch up.
    pub burst: f64,
}

impl Pace {
    /// How much is written at once, as time at the rate. Each piece costs a wake-up at both ends.
    pub fn piece(self) -> f64 {
        (self.burst / 2.0).min(LONGEST_PIECE)
    }
}

#[derive(Default)]
pub(super) struct TokenBucket {
    /// A write may take more than there are. The debt is in bytes, so a change of rate applies to it too.
    tokens: f64,
    filled_at: Option<Instant>,
    /// How long all that was ever taken lasts at the rates of its time. Over an interval, it gives the utilisation.
    pub used_time: f64,
    /// The longest burst that it has let through.
    pub longest_burst: f64,
}

impl TokenBucket {
    fn tokens_at(&self, now: Instant, pace: Pace) -> f64 {
        let elapsed = self.filled_at.map_or(f64::INFINITY, |then| (now - then).as_secs_f64());
        let burst = if elapsed > IDLE_TIME { pace.burst.min(BURST_AFTER_IDLE) } else { pace.burst };
        (self.tokens + pace.rate * elapsed).min(pace.rate * (burst - pace.piece()))
    }

    /// The time until the bucket is out of debt.
    pub fn wait(&self, now: Instant, pace: Pace) -> f64 {
        (-self.tokens_at(now, pace) / pace.rate).max(0.0)
    }

    pub fn take(&mut self, now: Instant, bytes: f64, pace: Pace) {
        let tokens = self.tokens_at(now, pace);
        self.longest_burst = self.longest_burst.max(tokens / pace.rate + pace.piece());
        self.tokens = tokens - bytes;
        self.filled_at = self.filled_at.max(Some(now));
        self.used_time += bytes / pace.rate;
    }
}
