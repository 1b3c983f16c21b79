//! How a kernel is timed and judged.

use std::fmt::{self, Display};
use std::time::Instant;

use serde::Serialize;
use tierlink::{Comm, Max, Result};

/// A kernel's result, the same on every rank.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// What was computed.
    pub problem: String,
    /// On how many ranks.
    pub ranks: usize,
    /// The slowest rank's time, without set-up and verification.
    pub seconds: f64,
    /// Whether the result is right on every rank.
    pub verified: bool,
}

impl Outcome {
    /// Combines each rank's time and verdict.
    pub(crate) fn agree(world: &Comm, problem: String, seconds: f64, verified: bool) -> Result<Self> {
        let mut worst = [seconds, f64::from(!verified)];
        world.allreduce(&mut worst, Max)?;
        Ok(Self { problem, ranks: world.size(), seconds: worst[0], verified: worst[1] == 0.0 })
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { problem, ranks, seconds, verified } = self;
        let unit = if *ranks == 1 { "rank" } else { "ranks" };
        write!(
            f,
            "{problem}, {ranks} {unit}: {seconds:.3} s, {}",
            if *verified { "verified" } else { "WRONG" }
        )
    }
}

/// Runs `work` from a start that all ranks share, and returns its result and its seconds.
pub(crate) fn timed<R>(world: &Comm, work: impl FnOnce() -> Result<R>) -> Result<(R, f64)> {
    world.barrier()?;
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}
