//! What to simulate: the user's settings, and the complete cases that they resolve to.

mod cells;
mod file;
mod gas;
mod resolve;
mod settings;
mod temperature;
mod units;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use cells::Cells;
pub use gas::Scales;
pub use settings::{CaseError, Settings};
pub use temperature::parse_temperature;
pub use units::{parse_length, parse_pressure, parse_viscosity};

use crate::physics::MEAN_SPEED;

/// Everything that decides a realization's bits, checked and in reduced units. [`Settings`] explains the fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub(crate) width: f64,
    pub(crate) length: f64,
    /// 1 in a closed box.
    pub(crate) density_ratio: f64,
    pub(crate) omega: f64,
    pub(crate) accommodation: f64,
    pub(crate) collisions: bool,
    pub(crate) closed: bool,
    pub(crate) cells: Cells,
    pub(crate) per_cell: u32,
    pub(crate) dt: f64,
    pub(crate) warmup: u64,
    pub(crate) steps: u64,
    pub(crate) parts: usize,
    pub(crate) seed: u64,
    pub(crate) scales: Option<Scales>,
}

impl Case {
    /// Successive states are much alike, so profiles take only one step in this many. The flow rate takes all.
    pub(crate) const SAMPLE_EVERY: u64 = 4;

    /// The gap in mean free paths at the inlet's density.
    pub fn width(&self) -> f64 {
        self.width
    }

    /// The SI values of the reduced units, if the case names a gas.
    pub fn scales(&self) -> Option<&Scales> {
        self.scales.as_ref()
    }

    /// Ways in which the case is too coarse or too short to trust, each with its remedy.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let (cell, collisions) = (self.cell_in_free_paths(), self.collisions_per_step());
        if self.collisions && cell > 0.5 {
            let safe = resolve::safe_cells(self.densest_width(), self.length);
            warnings.push(format!(
                "cells of {cell:.2} mean free paths overstate the viscosity; keep them under 0.5, as cells {}x{} does",
                safe[0], safe[1]
            ));
        }
        if self.collisions && collisions > 0.5 {
            warnings.push(format!(
                "a time step of {collisions:.2} collision times overstates the viscosity; keep it under 0.5, \
                 as dt {:.2e} does",
                resolve::safe_dt(self.densest_width())
            ));
        }
        if self.collisions && self.per_cell < 5 {
            warnings.push(format!(
                "with {} per cell, the same pairs collide again and again; use at least 5",
                self.per_cell
            ));
        }
        let settling = resolve::settling_time(self.width, self.length);
        if !self.closed && (self.warmup as f64) * self.dt < settling / 4.0 {
            warnings.push(format!(
                "the flow may not be steady after {} steps; warmup {:.0} is safe",
                self.warmup,
                (settling / self.dt).ceil()
            ));
        }
        if let Some(scales) = self.scales.as_ref().filter(|scales| scales.is_molecular()) {
            warnings.push(format!(
                "{} is simulated without rotational energy, which matters if the temperature profile is not flat",
                scales.gas()
            ));
        }
        warnings
    }

    /// About how many simulated particles the channel holds.
    pub(crate) fn particles(&self) -> f64 {
        f64::from(self.per_cell) * self.cells.count() as f64 * (1.0 + self.density_ratio) / 2.0
    }

    /// The work of one realization.
    pub(crate) fn particle_steps(&self) -> f64 {
        self.particles() * (self.warmup + self.steps) as f64
    }

    /// Simulated particles in an area of H x H at density n1.
    pub(crate) fn particle_density(&self) -> f64 {
        f64::from(self.per_cell) * self.cells.count() as f64 / self.length
    }

    /// Simulated particles in a cell at the higher of the reservoirs' densities.
    pub(crate) fn most_per_cell(&self) -> f64 {
        f64::from(self.per_cell) * self.density_ratio.max(1.0)
    }

    pub(crate) fn columns_of(&self, part: usize) -> Range<u32> {
        let edge = |part: usize| (u64::from(self.cells.along()) * part as u64 / self.parts as u64) as u32;
        edge(part)..edge(part + 1)
    }

    fn densest_width(&self) -> f64 {
        self.width * self.density_ratio.max(1.0)
    }

    fn cell_in_free_paths(&self) -> f64 {
        let longest_side =
            (self.length / f64::from(self.cells.along())).max(1.0 / f64::from(self.cells.across()));
        longest_side * self.densest_width()
    }

    /// Collisions that a molecule has in one step, in equilibrium at the higher density.
    pub(crate) fn collisions_per_step(&self) -> f64 {
        MEAN_SPEED * self.densest_width() * self.dt
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "H/lambda1 = {}, L/H = {}, ", rounded(self.width), self.length as f32)?;
        match self.closed {
            true => write!(f, "closed")?,
            false => write!(f, "n2/n1 = {}", self.density_ratio as f32)?,
        }
        if !self.collisions {
            write!(f, ", no collisions")?;
        }
        let Self { cells, per_cell, dt, warmup, steps, .. } = self;
        write!(f, "; {cells} cells of {per_cell}, {warmup} + {steps} steps of {} H/v0", rounded(*dt))
    }
}

/// Four decimals, or an exponent where those would leave fewer than three digits.
pub(crate) fn rounded(value: f64) -> String {
    if value < 0.01 { format!("{value:.2e}") } else { format!("{value:.4}") }
}
