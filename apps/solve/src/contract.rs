//! Holding a running job to a prediction of its progress.
//!
//! A *sensor* is a number that every rank reports with [`Comm::report_progress`](tierlink::Comm::report_progress),
//! and that only grows. A [`Contract`] says when it should reach which values. A [`Monitor`] takes the job's
//! events and finds lasting delays. It has no clock of its own, so the caller can leave out pauses.
//!
//! ```
//! use std::time::Duration;
//! use tierlink_solve::contract::{Contract, Monitor};
//!
//! // A hundred steps, of a tenth of a second each.
//! let steps = (1..=100).map(|step| (f64::from(step), Duration::from_millis(100) * step));
//! let mut monitor = Monitor::new(Contract::new("step", steps)?, 1);
//! for step in 1..=10 {
//!     // With a real job: monitor.observe(&event, started.elapsed())
//!     monitor.record(0, f64::from(step), Duration::from_millis(400) * step);
//! }
//! let violation = monitor.violation(Duration::from_secs(4)).expect("the job is late");
//! assert_eq!(violation.slowdown.round(), 4.0);
//! assert_eq!(monitor.remaining(), Duration::from_secs(9));
//! # Ok::<(), tierlink_solve::Error>(())
//! ```

use std::collections::VecDeque;
use std::time::Duration;

use tierlink_launch::Event;

use crate::{Error, Result};

/// A value of the sensor, and the time by which it is promised.
type Milestone = (f64, Duration);

/// When a sensor should reach which values, and how much delay is borne.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Contract {
    sensor: String,
    milestones: Vec<Milestone>,
    tolerance: f64,
    patience: Duration,
}

impl Contract {
    /// Promises that all ranks' `sensor` reaches each value by its time, counted from the start of the work.
    /// A value between two milestones counts as the earlier one.
    ///
    /// # Errors
    /// If there is no milestone, a value is not finite, or values or times ever fall.
    pub fn new(
        sensor: impl Into<String>,
        milestones: impl IntoIterator<Item = (f64, Duration)>,
    ) -> Result<Self> {
        let milestones: Vec<Milestone> = milestones.into_iter().collect();
        let finite = !milestones.is_empty() && milestones.iter().all(|(value, _)| value.is_finite());
        if !finite || !milestones.is_sorted_by(|a, b| a.0 <= b.0 && a.1 <= b.1) {
            return Err(Error::input(
                "a contract needs milestones whose values are finite and, like their times, never fall",
            ));
        }
        Ok(Self { sensor: sensor.into(), milestones, tolerance: 1.6, patience: Duration::from_secs(2) })
    }

    /// How many times slower than promised the job may be. The default is 1.6, and the least is 1.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: tolerance.max(1.0), ..self }
    }

    /// The least time over which the job's pace is judged. The default is 2 s.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The time by which the first `count` milestones are promised.
    fn due(&self, count: usize) -> Duration {
        self.milestones[..count].last().map_or(Duration::ZERO, |&(_, time)| time)
    }
}

/// A delay that has lasted.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    /// How many times as long as promised the latest work has taken, at least.
    pub slowdown: f64,
}

/// Compares the slowest rank's progress with a [`Contract`].
#[derive(Clone, Debug)]
pub struct Monitor {
    contract: Contract,
    /// The milestones that each rank has passed.
    passed: Vec<usize>,
    /// When the slowest rank passed more of them, and how many that made. It is never empty.
    trail: VecDeque<(Duration, usize)>,
}

impl Monitor {
    /// Watches the ranks below `ranks`. Others' readings are ignored.
    pub fn new(contract: Contract, ranks: usize) -> Self {
        Self { contract, passed: vec![0; ranks], trail: [(Duration::ZERO, 0)].into() }
    }

    /// Takes an event of a running job, `elapsed` after the start of the work. Only the sensor's readings count.
    pub fn observe(&mut self, event: &Event, elapsed: Duration) {
        if let Event::Sensor { rank, name, value, .. } = event
            && *name == self.contract.sensor
        {
            self.record(*rank, *value, elapsed);
        }
    }

    /// Takes one reading of the sensor.
    pub fn record(&mut self, rank: usize, value: f64, elapsed: Duration) {
        let Some(passed) = self.passed.get_mut(rank) else { return };
        *passed = self.contract.milestones.partition_point(|&(promised, _)| promised <= value).max(*passed);
        let slowest = self.passed.iter().copied().min().unwrap_or(0);
        if slowest > self.latest().1 {
            self.trail.push_back((elapsed, slowest));
        }
        while self
            .trail
            .get(1)
            .is_some_and(|&(time, _)| elapsed.saturating_sub(time) >= self.contract.patience)
        {
            self.trail.pop_front();
        }
    }

    /// The last milestone's value that all ranks have reached, if any.
    pub fn progress(&self) -> Option<f64> {
        self.contract.milestones[..self.latest().1].last().map(|&(value, _)| value)
    }

    /// The time that the contract allows for the rest of the work.
    pub fn remaining(&self) -> Duration {
        self.contract.due(self.contract.milestones.len()) - self.contract.due(self.latest().1)
    }

    /// Whether the job, `elapsed` after its start, has been too slow for at least the contract's patience.
    /// Silence counts too, so ask at intervals and not only after a reading.
    pub fn violation(&self, elapsed: Duration) -> Option<Violation> {
        let (contract, (last_heard, passed)) = (&self.contract, self.latest());
        if passed == contract.milestones.len() {
            return None;
        }
        let &(since, before) =
            self.trail.iter().rfind(|(time, _)| elapsed.saturating_sub(*time) >= contract.patience)?;
        let pace = |time: Duration, count| {
            let promised = contract.due(count) - contract.due(before);
            if promised.is_zero() { 0.0 } else { time.saturating_sub(since).div_duration_f64(promised) }
        };
        // The next milestone may be about to be reported.
        let slowdown = pace(last_heard, passed).max(pace(elapsed, passed + 1));
        (slowdown > contract.tolerance).then_some(Violation { slowdown })
    }

    fn latest(&self) -> (Duration, usize) {
        self.trail.back().copied().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_millis(100);

    /// The step before whose report two ranks are first found late, if the second takes `cost` for each.
    fn first_violation(cost: impl Fn(u32) -> Duration) -> Option<u32> {
        let contract = Contract::new("step", (1..=100).map(|step| (f64::from(step), STEP * step))).unwrap();
        let (mut monitor, mut now) = (Monitor::new(contract, 2), Duration::ZERO);
        (1..=100).find(|&step| {
            monitor.record(0, f64::from(step), now);
            now += cost(step);
            let late = monitor.violation(now).is_some();
            monitor.record(1, f64::from(step), now);
            late
        })
    }

    #[test]
    fn a_small_or_brief_delay_is_borne() {
        assert_eq!(first_violation(|_| STEP), None);
        assert_eq!(first_violation(|_| STEP * 3 / 2), None);
        assert_eq!(first_violation(|step| if step == 50 { STEP * 7 } else { STEP }), None);
    }

    #[test]
    fn one_slow_rank_is_found_soon_however_well_the_job_began() {
        assert_eq!(first_violation(|step| if step > 80 { STEP * 4 } else { STEP / 2 }), Some(84));
    }

    #[test]
    fn silence_is_a_violation_until_the_work_is_done() {
        let mut monitor = Monitor::new(Contract::new("step", [(1.0, STEP), (2.0, STEP * 2)]).unwrap(), 1);
        assert_eq!(monitor.violation(STEP * 19), None);
        assert_eq!(monitor.violation(STEP * 20), Some(Violation { slowdown: 20.0 }));
        monitor.record(7, 2.0, STEP);
        monitor.record(0, f64::NAN, STEP);
        assert_eq!(monitor.progress(), None);
        monitor.record(0, 2.0, STEP * 30);
        assert_eq!((monitor.violation(STEP * 99), monitor.progress()), (None, Some(2.0)));
    }

    #[test]
    fn milestones_must_rise() {
        let bad: [&[Milestone]; 4] =
            [&[], &[(f64::NAN, STEP)], &[(2.0, STEP), (1.0, STEP)], &[(1.0, STEP * 2), (2.0, STEP)]];
        assert!(bad.iter().all(|milestones| Contract::new("step", milestones.iter().copied()).is_err()));
    }
}
