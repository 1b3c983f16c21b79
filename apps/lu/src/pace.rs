//! The speed at which a rank is doing its real work.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Schedulers and quotas work in periods of up to 100 ms, and a shorter window may fall between two interruptions.
const WINDOW: Duration = Duration::from_millis(300);

/// Sums a rank's matrix products over windows of computing time, and reports the GFLOP/s of each.
#[derive(Default)]
pub(crate) struct PaceMeter {
    flops: f64,
    time: Duration,
    pub observer: Option<Box<dyn Fn(f64) + Send + Sync>>,
}

impl PaceMeter {
    /// Starts the clock for a product, and returns what counts its pieces. A whole one takes seconds on a large matrix,
    /// and longest just when a slowdown has to be noticed.
    pub fn start(&mut self) -> impl Fn(usize) + Sync {
        let state = Mutex::new((self, Instant::now()));
        move |flops| {
            let (meter, since) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
            let now = Instant::now();
            meter.record(flops as f64, now - std::mem::replace(since, now));
        }
    }

    fn record(&mut self, flops: f64, time: Duration) {
        let Some(observer) = &self.observer else { return };
        self.flops += flops;
        self.time += time;
        if self.time >= WINDOW {
            observer(1e-9 * std::mem::take(&mut self.flops) / std::mem::take(&mut self.time).as_secs_f64());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slowdown_shows_in_the_next_window() {
        let (sender, speeds) = std::sync::mpsc::channel();
        let observer = move |gflops: f64| sender.send(gflops.round()).unwrap();
        let mut meter = PaceMeter { observer: Some(Box::new(observer)), ..PaceMeter::default() };
        (0..12).for_each(|_| meter.record(1e9, Duration::from_millis(25)));
        (0..5).for_each(|_| meter.record(1e9, Duration::from_millis(100)));
        assert_eq!(Vec::from_iter(speeds.try_iter()), [40.0, 10.0]);
    }
}
