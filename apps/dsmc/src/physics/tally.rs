//! What realizations measure. All of it is in integers, so sums do not depend on their order.

use serde::{Deserialize, Serialize};

use super::Particle;
use crate::spread::Spread;
use tierlink_farm::Merge;

/// Fixed-point units in 1. Only a part's finished sums are rounded, never their terms.
const UNIT: f64 = 65_536.0;

pub(super) fn to_fixed(value: f64) -> i64 {
    (value * UNIT).round() as i64
}

fn from_fixed(value: i64) -> f64 {
    value as f64 / UNIT
}

/// Sums over the particles sampled in one cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CellSums([i64; 4]);

impl CellSums {
    /// A cell's sums cross slow links, and this unit keeps their variable-length encoding short. Rounding
    /// to it adds a hundredth of the scatter of a single sampled particle.
    const UNIT: f64 = 32.0;

    /// What one particle adds to the running sums that [`CellSums::round`] takes.
    #[inline]
    pub(super) fn terms(particle: &Particle) -> [f64; 4] {
        let [u, v, w] = particle.velocity;
        // The energy is taken about its equilibrium mean, again for a short encoding.
        [1.0, u, v, u * u + v * v + w * w - 1.5].map(f64::from)
    }

    pub(super) fn round([count, u, v, energy]: [f64; 4]) -> Self {
        Self([count, u * Self::UNIT, v * Self::UNIT, energy * Self::UNIT].map(|sum| sum.round() as i64))
    }

    pub(crate) fn count(&self) -> f64 {
        self.0[0] as f64
    }

    /// The mean velocity along and across, and the temperature. All zero if no particle was sampled.
    pub(crate) fn moments(&self) -> ([f64; 2], f64) {
        if self.0[0] == 0 {
            return ([0.0; 2], 0.0);
        }
        let [_, u, v, energy] = self.0.map(|sum| sum as f64 / Self::UNIT / self.count());
        ([u, v], (energy + 1.5 - u * u - v * v) / 1.5)
    }
}

impl Merge for CellSums {
    fn merge(&mut self, other: &Self) {
        add(&mut self.0, &other.0);
    }
}

/// Totals over the whole channel.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, bytemuck::Pod, bytemuck::Zeroable,
)]
#[repr(C)]
pub(crate) struct Counts {
    /// Particles moved, in the warm-up too.
    pub(crate) particle_steps: i64,
    /// The remaining fields cover only the sampled steps.
    pub(super) sampled_particle_steps: i64,
    pub(super) collisions: i64,
    /// Net crossings of a section, averaged over all sections from inlet to outlet; fixed-point.
    pub(super) crossings: i64,
    /// The sum of squared speeds before the first sampled step and after the last; fixed-point.
    pub(super) energy: [i64; 2],
    /// The sum of speeds to the fourth power after the last step; fixed-point.
    pub(super) fourth_moment: i64,
    /// Particles after the last step.
    pub(super) particles: i64,
}

impl Counts {
    pub(crate) fn crossings(&self) -> f64 {
        from_fixed(self.crossings)
    }

    /// Collisions that a particle has in one step.
    pub(crate) fn collisions_per_particle_step(&self) -> f64 {
        2.0 * self.collisions as f64 / self.sampled_particle_steps.max(1) as f64
    }

    /// The relative change in energy over the sampled steps.
    pub(crate) fn energy_change(&self) -> f64 {
        (self.energy[1] - self.energy[0]) as f64 / self.energy[0].max(1) as f64
    }

    /// The mean of c^4 over the squared mean of c^2, as a fraction of a Maxwellian's 5/3.
    pub(crate) fn kurtosis_ratio(&self) -> f64 {
        let energy = from_fixed(self.energy[1].max(1));
        from_fixed(self.fourth_moment) * self.particles as f64 / (energy * energy) * 0.6
    }
}

impl Merge for Counts {
    fn merge(&mut self, other: &Self) {
        add(bytemuck::cast_mut::<_, [i64; 8]>(self), bytemuck::cast_ref::<_, [i64; 8]>(other));
    }
}

/// The measurements of any number of realizations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) counts: Counts,
    /// Column by column from the inlet.
    pub(crate) cells: Vec<CellSums>,
    /// Of the profile along the channel, and then of the one across it.
    #[serde(default)]
    pub(crate) spread: Spread,
}

impl Tally {
    /// Extends a realization's tally by that of the next part downstream.
    pub(crate) fn append(&mut self, part: Self) {
        self.counts.merge(&part.counts);
        self.cells.extend(part.cells);
    }
}

impl Merge for Tally {
    fn merge(&mut self, other: &Self) {
        self.counts.merge(&other.counts);
        self.spread.merge(&other.spread);
        self.cells.iter_mut().zip(&other.cells).for_each(|(mine, theirs)| mine.merge(theirs));
    }
}

/// Wrapping keeps the sum associative whatever the terms; no feasible run comes near it.
fn add(sums: &mut [i64], terms: &[i64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
}
