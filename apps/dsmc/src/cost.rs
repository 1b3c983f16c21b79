//! What a study will cost, and how far one has come.

use std::fmt::{self, Display, Formatter};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use tierlink::topology::text::rounded_size;
use tierlink_farm::{Goal, Progress};

use crate::case::{Case, Cells};
use crate::physics::Domain;

/// A longer channel is timed on a part with this many particles. They take 28 MB, which is beyond most caches.
const MOST_TIMED_PARTICLES: f64 = 1e6;
/// For all cases of a study together.
const TIMING: Duration = Duration::from_secs(1);
/// A particle of 20 bytes, and its cell and its place in the sort.
const PARTICLE_BYTES: f64 = 28.0;
/// A cell's sums, its tally, and what collisions keep of it.
const CELL_BYTES: f64 = 80.0;

/// What a [`Study`](crate::Study) will take, by a short trial on this machine.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// For each case.
    pub cases: Vec<CaseCost>,
    /// The realizations of each. With a target error, this is the fewest that there can be.
    pub realizations: usize,
    /// Whether a target error may need more realizations.
    pub is_lower_bound: bool,
    /// The time of one core for all of them.
    pub core_seconds: f64,
}

/// What one realization of a case will take.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CaseCost {
    /// The case.
    pub case: Case,
    /// About how many particles it has.
    pub particles: f64,
    /// About how much memory they and the cells take, in all its parts.
    pub memory_bytes: u64,
    /// The time of one core.
    pub core_seconds: f64,
}

impl Cost {
    pub(crate) fn of(cases: &[Case], goal: Goal) -> Self {
        let cost = |case: &Case| CaseCost {
            case: case.clone(),
            particles: case.particles(),
            memory_bytes: (case.particles() * PARTICLE_BYTES + case.cells.count() as f64 * CELL_BYTES) as u64,
            core_seconds: case.particle_steps()
                * seconds_per_particle_step(case, TIMING / cases.len() as u32),
        };
        let (realizations, is_lower_bound) = match goal {
            Goal::RelativeError { limit, .. } => (limit.min(Goal::MIN_TASKS_FOR_ERROR), true),
            _ => (goal.limit(), false),
        };
        let cases: Vec<_> = cases.iter().map(cost).collect();
        let core_seconds = realizations as f64 * cases.iter().map(|case| case.core_seconds).sum::<f64>();
        Self { cases, realizations, is_lower_bound, core_seconds }
    }
}

/// Runs the first steps of a part of the channel, with cells of the same size and filling.
fn seconds_per_particle_step(case: &Case, duration: Duration) -> f64 {
    let share = (MOST_TIMED_PARTICLES / case.particles()).min(1.0);
    let columns = (f64::from(case.cells.along()) * share).ceil();
    let cells = Cells::new(columns as u64, case.cells.across().into()).unwrap_or(case.cells);
    let length = case.length * f64::from(cells.along()) / f64::from(case.cells.along());
    // A single column may still hold too many.
    let thinning = (share * case.length / length).min(1.0);
    let per_cell = (f64::from(case.per_cell) * thinning).ceil() as u32;
    let part = Case { cells, length, per_cell, parts: 1, ..case.clone() };
    let Ok(mut domain) = Domain::new(&part, 0, 0, 1) else { return f64::NAN };
    let (started, mut steps) = (Instant::now(), 0);
    while steps == 0 || started.elapsed() < duration {
        domain.step_alone();
        if steps % Case::SAMPLE_EVERY == 0 {
            domain.sample();
        }
        steps += 1;
    }
    started.elapsed().as_secs_f64() / (steps as f64 * part.particles())
}

impl Display for Cost {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for CaseCost { case, particles, memory_bytes, core_seconds } in &self.cases {
            let (memory, time) = (rounded_size(*memory_bytes), long_time(*core_seconds));
            writeln!(
                f,
                "{case}\n  a realization has {particles:.0} particles in {memory}, and takes a core {time}"
            )?;
        }
        let bound = if self.is_lower_bound { "at least" } else { "about" };
        let (count, total) = (self.realizations, long_time(self.core_seconds));
        let each = if self.cases.len() > 1 { " of each case" } else { "" };
        writeln!(f, "{count} realizations{each} take one core of this machine {bound} {total}")
    }
}

/// Seconds in the unit that suits them, up to days.
pub fn long_time(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.2} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
        _ => format!("{:.1} days", seconds / 86_400.0),
    }
}

/// How far a run has come, to judge by the realization that this rank is computing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outlook {
    /// The part of that realization's steps that is done.
    pub running: f64,
    /// Until the last case ends, if all ranks are as fast as this one.
    pub seconds_left: f64,
}

/// Follows the realization that this rank is computing.
#[derive(Debug, Default)]
pub(crate) struct ProgressMeter {
    steps: AtomicU64,
    state: Mutex<MeterState>,
}

#[derive(Debug, Default)]
struct MeterState {
    case: usize,
    /// The realizations that run at once.
    groups: usize,
    began: Option<Instant>,
    /// Of the last realization that was finished here.
    seconds_per_particle_step: Option<f64>,
}

impl ProgressMeter {
    pub(crate) fn begin_case(&self, case: usize, groups: usize) {
        let mut state = self.state.lock();
        (state.case, state.groups, state.began) = (case, groups.max(1), None);
    }

    pub(crate) fn begin_realization(&self) {
        self.steps.store(0, Ordering::Relaxed);
        self.state.lock().began = Some(Instant::now());
    }

    pub(crate) fn set_steps(&self, steps: u64) {
        self.steps.store(steps, Ordering::Relaxed);
    }

    pub(crate) fn end_realization(&self, case: &Case) {
        let mut state = self.state.lock();
        let seconds = state.began.take().map(|began| began.elapsed().as_secs_f64());
        state.seconds_per_particle_step = seconds.map(|seconds| seconds / case.particle_steps());
    }

    pub(crate) fn outlook(&self, cases: &[Case], progress: &Progress) -> Option<Outlook> {
        let state = self.state.lock();
        let (case, later) = cases.get(state.case..)?.split_first()?;
        let steps = state.began.map_or(0, |_| self.steps.load(Ordering::Relaxed));
        let running = steps as f64 / (case.warmup + case.steps) as f64;
        let so_far = state.began.filter(|_| steps > 0).map(|began| began.elapsed().as_secs_f64() / running);
        let pace =
            state.seconds_per_particle_step.or(so_far.map(|seconds| seconds / case.particle_steps()))?;
        let rounds = |realizations: usize| realizations.div_ceil(state.groups) as f64;
        let now = (rounds(progress.expected - progress.finished) - running).max(0.0) * case.particle_steps();
        let then = rounds(progress.expected) * later.iter().map(Case::particle_steps).sum::<f64>();
        Some(Outlook { running, seconds_left: pace * (now + then) })
    }
}
