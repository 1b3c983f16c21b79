//! A token bucket that spaces writes (RFC 9002, section 7.7).
//!
//! A congestion window alone is not enough where data flows both ways. Acknowledgements queue behind the other
//! direction's data and arrive in bursts (ACK compression), the sender answers in bursts, and the two directions
//! take turns to idle. A sender that never exceeds the line rate makes no such bursts.

use std::time::{Duration, Instant};

/// The resolution of Tokio's timers.
pub(super) const TIMER_TICK: Duration = Duration::from_millis(1);
/// The bucket's depth, as time at the pacing rate, is how much a sender may catch up after it was scheduled late.
/// The most covers a few time slices of a busy host, and the least a timer that fires a little late.
pub(super) const MOST_BURST: Duration = Duration::from_millis(16);
pub(super) const LEAST_BURST: Duration = Duration::from_micros(1250);
/// A sender that has paused for longer than this has nothing to catch up, and gets a smaller burst.
const IDLE_TIME: Duration = Duration::from_millis(40);
const BURST_AFTER_IDLE: Duration = Duration::from_millis(4);

#[derive(Default)]
pub(super) struct Pacer {
    /// When the bytes that have been reserved so far will have been sent.
    next_send_time: Option<Instant>,
}

impl Pacer {
    /// Takes the tokens for `bytes` at `rate` bytes a second, and says when they may be sent.
    pub fn reserve(&mut self, now: Instant, bytes: f64, rate: f64, burst: Duration) -> Instant {
        let was_idle = self.next_send_time.is_none_or(|next| now > next + IDLE_TIME);
        let burst = if was_idle { burst.min(BURST_AFTER_IDLE) } else { burst };
        let earliest = now.checked_sub(burst).unwrap_or(now);
        let start = self.next_send_time.map_or(earliest, |next| next.max(earliest));
        self.next_send_time = Some(start + Duration::from_secs_f64(bytes / rate));
        start
    }
}
