//! The physical quantities of a finished case.

use std::f64::consts::PI;
use std::ops::Range;

use serde::Serialize;

use crate::case::Case;
use crate::physics::{CellSums, Tally};
use crate::spread::StateErrors;
use tierlink_farm::{Estimate, Goal, Merge, Outcome, Snapshot, Usage};

/// The result for one case.
#[derive(Clone, Debug)]
pub struct Flow {
    case: Case,
    goal: Goal,
    scores: Vec<f64>,
    estimate: Estimate,
    tally: Tally,
    usage: Usage,
}

/// The gas in a cell, or averaged over several. Where no particle was sampled, all but the position is zero.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct State {
    /// The centre, along and across, in H.
    pub position: [f64; 2],
    /// In n1.
    pub density: f64,
    /// Along and across, in v0.
    pub velocity: [f64; 2],
    /// As a fraction of the walls'.
    pub temperature: f64,
    /// Only in a profile along or across the channel, and only from two realizations on.
    pub errors: Option<StateErrors>,
}

impl State {
    /// As a fraction of the inlet's.
    pub fn pressure(&self) -> f64 {
        self.density * self.temperature
    }

    /// The molecules that pass along the channel, in n1 v0.
    pub fn flux(&self) -> f64 {
        self.density * self.velocity[0]
    }

    /// The mean free path here over the gap. It is zero where too few particles were sampled to give a temperature.
    pub fn knudsen_number(&self, case: &Case) -> f64 {
        if self.temperature <= 0.0 {
            return 0.0;
        }
        libm::pow(self.temperature, case.omega - 0.5) / (case.width * self.density)
    }
}

/// How well the gas in a closed box agrees with kinetic theory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Equilibrium {
    /// The collision rate over the theoretical one.
    pub collision_rate_ratio: f64,
    /// Its standard error.
    pub collision_rate_ratio_error: Option<f64>,
    /// The relative change in energy over the sampled steps. Only specular walls conserve it exactly.
    pub energy_change: f64,
    /// The final mean of c^4 over the squared mean of c^2, as a fraction of a Maxwellian's 5/3.
    pub kurtosis_ratio: f64,
}

impl Flow {
    pub(crate) fn new(case: Case, goal: Goal, outcome: Outcome<Tally>) -> Self {
        let Outcome { scores, estimate, tally, usage, .. } = outcome;
        Self { case, goal, scores, estimate, tally, usage }
    }

    pub(crate) fn snapshot(&self) -> Snapshot<Tally> {
        Snapshot::complete(&self.scores, self.tally.clone())
    }

    /// What was simulated.
    pub fn case(&self) -> &Case {
        &self.case
    }

    /// The size of the sample.
    pub fn realizations(&self) -> usize {
        self.estimate.count()
    }

    /// False if the run stopped at its limit of realizations, short of its target error.
    pub fn met_target(&self) -> bool {
        self.goal.is_met_by(&self.estimate)
    }

    /// W = J / ((n1 - n2) c / 4), for the net number flux J and the mean speed c. A closed box has none.
    pub fn flow_rate(&self) -> Option<Estimate> {
        (!self.case.closed).then_some(self.estimate)
    }

    /// G = W (L / H) / sqrt(pi), the flow rate for a unit pressure gradient, and its standard error.
    pub fn poiseuille_coefficient(&self) -> Option<(f64, Option<f64>)> {
        self.flow_rate_times(self.case.length / PI.sqrt())
    }

    /// The mass flow in kg/s for a metre of depth, and its standard error, if the case names a gas.
    pub fn mass_flow(&self) -> Option<(f64, Option<f64>)> {
        self.flow_rate_times(self.case.scales()?.mass_inflow() * (1.0 - self.case.density_ratio))
    }

    /// Only for a closed box.
    pub fn equilibrium(&self) -> Option<Equilibrium> {
        self.case.closed.then(|| Equilibrium {
            collision_rate_ratio: self.estimate.mean(),
            collision_rate_ratio_error: self.estimate.standard_error(),
            energy_change: self.tally.counts.energy_change(),
            kurtosis_ratio: self.tally.counts.kurtosis_ratio(),
        })
    }

    /// Every cell, row by row.
    pub fn field(&self) -> Vec<State> {
        self.blocks([self.case.cells.along(), self.case.cells.across()])
    }

    /// The channel in this many blocks of whole cells along and across, row by row.
    pub(crate) fn blocks(&self, [columns, rows]: [u32; 2]) -> Vec<State> {
        let (field, cells) = (self.sums(), self.case.cells);
        let span = |index: u32, blocks: u32, cells: u32| {
            let edge = |index: u32| (u64::from(index) * u64::from(cells) / u64::from(blocks)) as u32;
            edge(index)..edge(index + 1)
        };
        let block = |x, y| field.average(span(x, columns, cells.along()), span(y, rows, cells.across()));
        (0..rows).flat_map(|y| (0..columns).map(move |x| block(x, y))).collect()
    }

    /// From inlet to outlet, averaged over the gap.
    pub fn along(&self) -> Vec<State> {
        self.with_errors(self.sums().along(), 0)
    }

    /// From wall to wall, averaged over the middle fifth of the length.
    pub fn across(&self) -> Vec<State> {
        self.with_errors(self.sums().across(), self.case.cells.along() as usize)
    }

    fn sums(&self) -> Field<'_> {
        Field { case: &self.case, cells: &self.tally.cells, realizations: self.realizations() }
    }

    fn with_errors(&self, states: impl Iterator<Item = State>, first: usize) -> Vec<State> {
        let errors = |index| self.tally.spread.errors(index, self.realizations());
        states.zip(first..).map(|(state, index)| State { errors: errors(index), ..state }).collect()
    }

    /// How the ranks' time was spent.
    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    /// Particles moved in a second of the run by all ranks together, warm-up included.
    pub fn particle_steps_per_second(&self) -> f64 {
        let computed = 1.0 - self.usage.resumed as f64 / self.realizations() as f64;
        computed * self.tally.counts.particle_steps as f64 / self.usage.seconds
    }

    fn flow_rate_times(&self, factor: f64) -> Option<(f64, Option<f64>)> {
        self.flow_rate()
            .map(|rate| (rate.mean() * factor, rate.standard_error().map(|error| error * factor.abs())))
    }
}

/// The sums of some realizations in each cell.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) case: &'a Case,
    pub(crate) cells: &'a [CellSums],
    pub(crate) realizations: usize,
}

impl Field<'_> {
    pub(crate) fn along(self) -> impl Iterator<Item = State> {
        (0..self.case.cells.along()).map(move |x| self.average(x..x + 1, 0..self.case.cells.across()))
    }

    pub(crate) fn across(self) -> impl Iterator<Item = State> {
        let columns = self.case.cells.along();
        let margin = columns * 2 / 5;
        (0..self.case.cells.across()).map(move |y| self.average(margin..columns - margin, y..y + 1))
    }

    fn average(&self, columns: Range<u32>, rows: Range<u32>) -> State {
        let Case { cells, length, per_cell, steps, .. } = *self.case;
        let mut sums = CellSums::default();
        let indices =
            columns.clone().flat_map(|x| rows.clone().map(move |y| (x * cells.across() + y) as usize));
        indices.filter_map(|index| self.cells.get(index)).for_each(|cell| sums.merge(cell));
        let samples = steps.div_ceil(Case::SAMPLE_EVERY) as f64 * self.realizations as f64;
        let centre = |range: &Range<u32>, of: u32| f64::from(range.start + range.end) / f64::from(2 * of);
        let (velocity, temperature) = sums.moments();
        State {
            position: [length * centre(&columns, cells.along()), centre(&rows, cells.across())],
            density: sums.count() / (samples * f64::from(per_cell) * (columns.len() * rows.len()) as f64),
            velocity,
            temperature,
            errors: None,
        }
    }
}

/// Whether all have the same L / H. They do unless the length is given in metres and the gap is not.
pub(crate) fn has_one_shape(flows: &[Flow]) -> bool {
    flows.windows(2).all(|pair| pair[0].case.length == pair[1].case.length)
}

/// Whether it is the pressure that differs from one to the next, and not the gap.
pub(crate) fn is_pressure_sweep(flows: &[Flow]) -> bool {
    let pressure = |flow: &Flow| flow.case.scales().map(|si| si.pressure());
    flows.windows(2).any(|pair| pressure(&pair[0]) != pressure(&pair[1]))
}
