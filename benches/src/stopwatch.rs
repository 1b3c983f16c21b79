//! Times work on all ranks from one instant of the job's clock until the last rank is done.
//!
//! A barrier would not do for the start: across sites it lets ranks out whole latencies apart.

use std::thread;
use std::time::Duration;

use tierlink::{Comm, Max};

use crate::error::Result;

/// The batches that count, after one to warm up.
pub(crate) const BATCHES: usize = 5;
/// How long a batch lasts if the number of iterations is not given.
const BATCH_TIME: Duration = Duration::from_millis(20);

pub(crate) struct Stopwatch<'a> {
    comm: &'a Comm,
    margin: Duration,
}

impl<'a> Stopwatch<'a> {
    /// Widens the margin if the ranks could not agree on a start well within it.
    pub fn new(comm: &'a Comm, margin: Duration) -> Result<Self> {
        let stopwatch = Self { comm, margin };
        // The first agreement may have to connect.
        stopwatch.latest()?;
        let agreed = stopwatch.latest()?;
        let round = stopwatch.latest()?.saturating_sub(agreed);
        Ok(Self { comm, margin: margin.max(3 * round) })
    }

    pub fn batch(&self, work: impl FnOnce() -> Result) -> Result<Duration> {
        let start = self.latest()? + self.margin;
        thread::sleep(start.saturating_sub(self.comm.clock()));
        work()?;
        Ok(self.latest()?.saturating_sub(start))
    }

    /// How many iterations fill a batch.
    pub fn calibrate(&self, mut work: impl FnMut(u32) -> Result) -> Result<u32> {
        work(1)?;
        let mut iterations = 1;
        loop {
            let start = self.latest()?;
            work(iterations)?;
            let elapsed = self.latest()?.saturating_sub(start);
            if elapsed >= BATCH_TIME / 4 || iterations > u32::MAX / 8 {
                return Ok((f64::from(iterations) * BATCH_TIME.div_duration_f64(elapsed)).ceil() as u32);
            }
            iterations *= 8;
        }
    }

    /// The time at which the last rank got here.
    fn latest(&self) -> Result<Duration> {
        let mut nanoseconds = [self.comm.clock().as_nanos() as u64];
        self.comm.allreduce(&mut nanoseconds, Max)?;
        Ok(Duration::from_nanos(nanoseconds[0]))
    }
}
