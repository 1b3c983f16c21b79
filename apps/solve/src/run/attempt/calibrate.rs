//! Measuring the chosen nodes once more, as the work will find them.
//!
//! The survey wakes idle cores, which need some tenths of a second to reach the speed that they then keep: their clock has to
//! rise, and a host has to give a guest's processors cores of their own. Loading the matrix has used that time.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Attempt, Watched};
use crate::run::Run;
use crate::select::Choice;
use crate::survey::mean;

/// The sample takes this part of the predicted time, as checkpoints do.
const SHARE: f64 = 0.05;
/// A sample shorter than the survey's is not worth taking, and a much longer one gains little.
const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_millis(250);

/// For how long the ranks of `choice` are to measure themselves. They need not if more than the survey is known of them.
pub(super) fn sample_time(run: &Run, choice: &Choice) -> Option<Duration> {
    let time =
        Duration::try_from_secs_f64(SHARE * choice.plan.predicted_seconds()).unwrap_or(LONGEST).min(LONGEST);
    (time >= SHORTEST && !run.has_worked && run.surveyor.has_only_surveyed(&choice.nodes())).then_some(time)
}

impl Attempt<'_, '_> {
    /// Corrects what is believed of the nodes by their ranks' samples.
    pub(super) fn calibrate(&mut self) -> Watched<()> {
        self.wait_until(|this| this.readings.gflops.len() == this.choice.ranks.len())?;
        let ratio = |node| {
            let (samples, hardware) = self.on_node(&self.readings.gflops, node)?;
            Some((node, mean(samples) / hardware))
        };
        let ratios: BTreeMap<usize, f64> = self.choice.nodes().into_iter().filter_map(ratio).collect();
        self.run.surveyor.calibrate(&ratios);
        Ok(())
    }
}
