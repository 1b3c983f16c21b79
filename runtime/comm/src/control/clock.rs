//! Estimates the coordinator's clock from round trips, as NTP does: the answer was written about
//! half-way through, and the shortest round trip bounds the error best.

use std::sync::LazyLock;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Two quartz clocks drift apart by about one part in this many, which is how fast a sample ages.
const DRIFT_DIVISOR: i64 = 50_000;

/// Names this process's monotonic clock: one boot of one kernel, shifted by a time namespace.
static IDENTITY: LazyLock<Option<[u8; 16]>> = LazyLock::new(|| {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    let shift = std::fs::read("/proc/self/timens_offsets").unwrap_or_default();
    Sha256::new().chain_update(boot).chain_update(shift).finalize().first_chunk().copied()
});

/// What a monotonic clock showed, and which clock it was.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Reading {
    pub nanos: i64,
    clock: Option<[u8; 16]>,
}

impl Reading {
    pub fn now() -> Self {
        let time = clock_gettime(ClockId::Monotonic);
        Self { nanos: time.tv_sec * 1_000_000_000 + time.tv_nsec, clock: *IDENTITY }
    }
}

#[derive(Debug, Default)]
pub(super) struct OffsetEstimate {
    best: Option<Sample>,
    samples: u64,
}

#[derive(Debug, Clone, Copy)]
struct Sample {
    offset: i64,
    error: i64,
    taken: i64,
}

impl OffsetEstimate {
    /// Nanoseconds to add to our clock to get the coordinator's.
    pub fn offset(&self) -> i64 {
        self.best.map_or(0, |best| best.offset)
    }

    /// Whether the estimate is young enough to be worth another round trip at once.
    pub fn wants_more(&self) -> bool {
        self.samples < 16 && self.best.is_none_or(|best| best.error > 0)
    }

    /// Takes in a round trip that left at `sent`, read `theirs`, and came back at `ours`.
    pub fn add(&mut self, sent: i64, theirs: Reading, ours: Reading) {
        let taken = ours.nanos;
        let sample = if theirs.clock.is_some() && theirs.clock == ours.clock {
            Sample { offset: 0, error: 0, taken }
        } else {
            let offset = theirs.nanos.saturating_sub(sent.midpoint(taken));
            Sample { offset, error: taken.saturating_sub(sent) / 2, taken }
        };
        if self.best.is_none_or(|best| sample.error <= best.error + (taken - best.taken) / DRIFT_DIVISOR) {
            self.best = Some(sample);
        }
        self.samples += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(clock: u8, nanos: i64) -> Reading {
        Reading { nanos, clock: Some([clock; 16]) }
    }

    #[test]
    fn the_shortest_round_trip_wins_until_it_has_aged() {
        let mut estimate = OffsetEstimate::default();
        estimate.add(0, on(1, 5_900), on(2, 1_000));
        estimate.add(2_000, on(1, 7_050), on(2, 2_100));
        estimate.add(3_000, on(1, 8_010), on(2, 4_000));
        assert_eq!(estimate.offset(), 5_000);
        estimate.add(1_000_000_000, on(1, 1_000_007_500), on(2, 1_000_001_000));
        assert_eq!(estimate.offset(), 7_000);
    }

    #[test]
    fn the_same_clock_has_no_offset_however_lopsided_the_trip() {
        let mut estimate = OffsetEstimate::default();
        estimate.add(0, on(1, 999), on(1, 1_000));
        assert_eq!((estimate.offset(), estimate.wants_more()), (0, false));
    }
}
