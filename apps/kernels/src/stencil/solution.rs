//! The exact result. The field starts as two sine waves, and an iteration only scales each of them.

use std::f64::consts::PI;

use super::field::{Column, Field};

/// Half-periods along each axis. The second wave makes the field differ from its mirror images.
const WAVES: [f64; 2] = [1.0, 2.0];
/// Rounding errors in one iteration, relative to the amplitude, are far smaller than this.
const TOLERANCE: f64 = 1e-14;

pub(super) struct Solution {
    /// Where the block's first column is in the whole field.
    origin: Column,
    waves: [Wave; 2],
}

struct Wave {
    /// Radians from cell to cell along each axis.
    steps: [f64; 3],
    /// Its shape along the third axis.
    profile: Vec<f64>,
}

impl Wave {
    fn amplitude(&self, iterations: usize) -> f64 {
        (0.25 + 0.25 * self.steps.iter().map(|step| step.cos()).sum::<f64>()).powi(iterations as i32)
    }
}

impl Solution {
    pub(super) fn new(whole: [usize; 3], origin: Column) -> Self {
        let wave = |half_periods: f64| {
            let steps = whole.map(|cells| half_periods * PI / (cells + 1) as f64);
            Wave { steps, profile: (1..=whole[2]).map(|z| (z as f64 * steps[2]).sin()).collect() }
        };
        Self { origin, waves: WAVES.map(wave) }
    }

    pub(super) fn fill(&self, field: &mut Field) {
        for column in field.columns() {
            field
                .column_mut(column)
                .iter_mut()
                .zip(self.column(column, 0))
                .for_each(|(cell, value)| *cell = value);
        }
    }

    pub(super) fn matches(&self, field: &Field, iterations: usize) -> bool {
        let amplitude = self.waves.iter().map(|wave| wave.amplitude(iterations).abs()).sum::<f64>();
        let tolerance = TOLERANCE * (iterations + 1) as f64 * amplitude + f64::MIN_POSITIVE;
        field.columns().all(|column| {
            let expected = self.column(column, iterations);
            field
                .column(column)
                .iter()
                .zip(expected)
                .all(|(cell, expected)| (cell - expected).abs() <= tolerance)
        })
    }

    fn column(&self, column: Column, iterations: usize) -> impl Iterator<Item = f64> {
        let [first, second] = self.waves.each_ref().map(|wave| {
            let across = |axis: usize| ((self.origin[axis] + column[axis]) as f64 * wave.steps[axis]).sin();
            let scale = wave.amplitude(iterations) * across(0) * across(1);
            wave.profile.iter().map(move |value| scale * value)
        });
        first.zip(second).map(|(first, second)| first + second)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_catches_a_missed_iteration_and_a_misplaced_block() {
        let solution = |origin| Solution::new([128, 128, 64], origin);
        let mut field = Field::zeros([32, 32, 64]);
        solution([32, 32]).fill(&mut field);
        assert!(solution([32, 32]).matches(&field, 0));
        assert!(!solution([32, 32]).matches(&field, 1) && !solution([64, 32]).matches(&field, 0));
    }
}
