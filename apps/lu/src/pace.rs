//! The speed at which a rank is doing its real work.

use std::time::Duration;

/// Work counts for less the longer ago it was done, by a factor e in this many seconds of computing. That is several
/// periods of a scheduler's quota, and half of the least time for which a job is found late.
const MEMORY_SECONDS: f64 = 1.0;
/// A pace over a shorter time may have fallen between two interruptions.
const LEAST_SECONDS: f64 = 0.4;

/// How fast a rank has updated its part of the matrix, by the clock on the wall. Waiting for others does not count.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pace {
    /// The GFLOP/s of about the last second.
    pub recent: f64,
    /// The most that this has ever been.
    pub best: f64,
}

#[derive(Default)]
pub(crate) struct PaceMeter {
    flops: f64,
    seconds: f64,
    best: f64,
}

impl PaceMeter {
    pub fn record(&mut self, flops: f64, time: Duration) {
        let kept = (-time.as_secs_f64() / MEMORY_SECONDS).exp();
        self.flops = self.flops * kept + flops;
        self.seconds = self.seconds * kept + time.as_secs_f64();
        self.best = self.pace().map_or(self.best, |pace| pace.best);
    }

    pub fn pace(&self) -> Option<Pace> {
        let recent = 1e-9 * self.flops / self.seconds;
        (self.seconds >= LEAST_SECONDS).then(|| Pace { recent, best: self.best.max(recent) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slowdown_shows_within_seconds_and_the_best_is_kept() {
        let mut meter = PaceMeter::default();
        meter.record(1e9, Duration::from_millis(25));
        assert_eq!(meter.pace(), None);
        (0..200).for_each(|_| meter.record(1e9, Duration::from_millis(25)));
        (0..30).for_each(|_| meter.record(1e9, Duration::from_millis(100)));
        let Pace { recent, best } = meter.pace().unwrap();
        assert!((10.0..12.0).contains(&recent) && (best - 40.0).abs() < 1e-6, "{recent} {best}");
    }
}
