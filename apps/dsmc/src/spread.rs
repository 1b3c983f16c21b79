//! The scatter of the profiles from one realization to the next, which gives their errors.

use serde::{Deserialize, Serialize};
use tierlink_farm::Merge;

use crate::flow::State;

/// Fixed-point units in 1, far below the scatter of any feasible run. Integers add up alike in any order.
const UNIT: f64 = (1 << 20) as f64;
const QUANTITIES: usize = 5;

/// One standard error of each quantity of a [`State`], in its units.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StateErrors {
    /// Of the density.
    pub density: f64,
    /// Of the velocity along the channel.
    pub velocity: f64,
    /// Of the temperature.
    pub temperature: f64,
    /// Of [`State::pressure`].
    pub pressure: f64,
    /// Of [`State::flux`].
    pub flux: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spread {
    /// Fewer than the sample's if some came from a checkpoint that has no spread.
    realizations: u64,
    /// For each quantity of each state, the sum and the sum of squares of its departure from the gas at the inlet.
    sums: Vec<(i64, i128)>,
}

impl Spread {
    /// Of one realization.
    pub(crate) fn of(states: impl Iterator<Item = State>) -> Self {
        let departures = |state: State| -> [f64; QUANTITIES] {
            [
                state.density - 1.0,
                state.velocity[0],
                state.temperature - 1.0,
                state.pressure() - 1.0,
                state.flux(),
            ]
        };
        let fixed = states.flat_map(departures).map(|value| (value * UNIT).round() as i64);
        Self { realizations: 1, sums: fixed.map(|value| (value, i128::from(value).pow(2))).collect() }
    }

    /// For the state at `index`, as a mean of `sample` realizations.
    pub(crate) fn errors(&self, index: usize, sample: usize) -> Option<StateErrors> {
        let sums = self.sums.as_chunks::<QUANTITIES>().0.get(index).filter(|_| self.realizations > 1)?;
        let count = self.realizations as f64;
        let [density, velocity, temperature, pressure, flux] = sums.map(|(sum, squares)| {
            let variance = (squares as f64 - (sum as f64).powi(2) / count).max(0.0) / (count - 1.0);
            (variance / sample as f64).sqrt() / UNIT
        });
        Some(StateErrors { density, velocity, temperature, pressure, flux })
    }
}

impl Merge for Spread {
    fn merge(&mut self, other: &Self) {
        self.realizations = self.realizations.wrapping_add(other.realizations);
        self.sums.resize(self.sums.len().max(other.sums.len()), (0, 0));
        for (mine, theirs) in self.sums.iter_mut().zip(&other.sums) {
            *mine = (mine.0.wrapping_add(theirs.0), mine.1.wrapping_add(theirs.1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_those_of_the_mean() {
        let one = |density| {
            let state =
                State { position: [0.0; 2], density, velocity: [0.5, 0.0], temperature: 1.0, errors: None };
            Spread::of([state].into_iter())
        };
        let mut spread = Spread::default();
        spread.merge(&one(1.0));
        assert_eq!(spread.errors(0, 1), None);
        spread.merge(&one(1.5));
        let expected =
            StateErrors { density: 0.25, velocity: 0.0, temperature: 0.0, pressure: 0.25, flux: 0.125 };
        assert_eq!(spread.errors(0, 2), Some(expected));
        assert_eq!(spread.errors(0, 8).unwrap().density, 0.125);
    }
}
