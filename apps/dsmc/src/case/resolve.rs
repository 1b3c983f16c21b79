//! From settings to cases: ranges, SI units and defaults.
//!
//! A run warns of cells over half a mean free path, a step over half a collision time, fewer than 5 particles
//! in a cell, or under a quarter of the default warm-up. That default is (10 + length^2 / 2 + width) / dt
//! steps.

use std::ops::RangeInclusive;

use super::gas::Gas;
use super::{Case, CaseError, Cells, Scales, Settings};
use tierlink_farm::Goal;

const MAX_WIDTHS: usize = 100;
const ROOM_TEMPERATURE: f64 = 293.15;
const MAX_STEPS: u64 = 1_000_000_000;
const MAX_PARTICLES_IN_PART: f64 = 2e8;
const MAX_COLLISIONS_PER_STEP: f64 = 100.0;
const LENGTHS: RangeInclusive<f64> = 1e-3..=1e4;
const WIDTHS: RangeInclusive<f64> = 1e-9..=1e4;

impl Settings {
    /// The case for each width or pressure, with every default filled in.
    ///
    /// # Errors
    /// If a setting is out of range or not a number, settings contradict each other, or a case is too large.
    pub fn cases(&self) -> Result<Vec<Case>, CaseError> {
        self.check_combination()?;
        self.goal()?;
        let widths = (self.sweep == Some(true)).then(Self::knudsen_sweep).or_else(|| self.widths.clone());
        match (widths, &self.pressures) {
            (Some(widths), _) => {
                within("the number of widths", widths.len(), 1..=MAX_WIDTHS)?;
                widths.iter().map(|&width| self.case(Some(width), self.pressure)).collect()
            }
            (None, Some(pressures)) => {
                within("the number of pressures", pressures.len(), 1..=MAX_WIDTHS)?;
                pressures.iter().map(|&pressure| self.case(None, Some(pressure))).collect()
            }
            (None, None) => Ok(vec![self.case(self.width, self.pressure)?]),
        }
    }

    /// When each case has enough realizations.
    pub(crate) fn goal(&self) -> Result<Goal, CaseError> {
        let limit = self.realizations.map(|n| within("realizations", n, 1..=Goal::MAX_TASKS)).transpose()?;
        Ok(match self.target_error {
            None => Goal::Count(limit.unwrap_or(16)),
            Some(error) => Goal::RelativeError {
                error: within("target_error", error, 1e-9..=0.5)?,
                limit: limit.unwrap_or(Goal::MAX_TASKS),
            },
        })
    }

    fn check_combination(&self) -> Result<(), CaseError> {
        macro_rules! given {
            ($($name:ident),+) => {
                [$((stringify!($name), self.$name.is_some())),+]
                    .into_iter()
                    .filter_map(|(name, given)| given.then_some(name))
                    .collect::<Vec<_>>()
            };
        }
        let sweep = Vec::from_iter((self.sweep == Some(true)).then_some("sweep"));
        let forms = [
            [given!(width, widths, gap), sweep.clone()].concat(),
            given!(pressure, pressures),
            given!(length, channel_length),
            given!(density_ratio, outlet_pressure),
        ];
        let in_si = given!(
            temperature,
            pressure,
            pressures,
            outlet_pressure,
            gap,
            channel_length,
            molar_mass,
            viscosity,
            viscosity_temperature
        );
        let of_a_flow = [given!(density_ratio, outlet_pressure, widths, pressures), sweep].concat();
        Err(CaseError::Conflict(if let Some(names) = forms.iter().find(|names| names.len() > 1) {
            format!("{} and {} set the same thing; give only one", names[0], names[1])
        } else if let (Some(name), None) = (in_si.first(), &self.gas) {
            format!("{name} is in SI units, which need a gas, such as argon")
        } else if let (Some(name), Some(true)) = (of_a_flow.first(), self.closed) {
            format!("a closed box has no flow, so it takes no {name}")
        } else if self.pressures.is_some() && self.gap.is_none() {
            "a sweep of pressures is for one channel, so it needs the gap in metres".to_owned()
        } else {
            return Ok(());
        }))
    }

    fn gas(&self) -> Result<Option<Gas<'_>>, CaseError> {
        let Some(name) = &self.gas else { return Ok(None) };
        match (self.molar_mass, self.viscosity, self.omega) {
            (None, None, _) if self.viscosity_temperature.is_none() => Gas::named(name),
            (Some(grams), Some(viscosity), Some(omega)) => {
                let known_at = self.viscosity_temperature.or(self.temperature).unwrap_or(ROOM_TEMPERATURE);
                Gas::own(
                    name,
                    within("molar_mass, in g/mol,", grams, 1.0..=1e4)?,
                    within("viscosity, in Pa s,", viscosity, 1e-7..=1e-3)?,
                    within("the viscosity's temperature", known_at, 1.0..=1e5)?,
                    omega,
                )
            }
            _ => {
                Err(CaseError::Conflict("a gas of your own needs molar_mass, viscosity and omega".to_owned()))
            }
        }
        .map(Some)
    }

    fn case(&self, width: Option<f64>, pressure: Option<f64>) -> Result<Case, CaseError> {
        let gas = self.gas()?;
        let omega = within("omega", self.omega.or(gas.map(|gas| gas.omega)).unwrap_or(0.5), 0.5..=1.0)?;
        let mut width = within("width", width.unwrap_or(1.0), WIDTHS)?;
        let mut length = within("length", self.length.unwrap_or(10.0), LENGTHS)?;
        let mut density_ratio = within("density_ratio", self.density_ratio.unwrap_or(0.8), 0.0..=1e3)?;
        let mut scales = None;
        if let Some(gas) = gas {
            let temperature = self.temperature.unwrap_or(ROOM_TEMPERATURE);
            gas.check_temperature(temperature)?;
            let pressure = within("pressure", pressure.unwrap_or(101_325.0), 1e-15..=1e9)?;
            let free_path = gas.mean_free_path(temperature, pressure, omega);
            let gap = self.gap.unwrap_or(width * free_path);
            if self.gap.is_some() {
                width = within("gap, in mean free paths,", gap / free_path, WIDTHS)?;
            }
            if let Some(metres) = self.channel_length {
                length = within("channel_length, in gaps,", metres / gap, LENGTHS)?;
            }
            if let Some(outlet) = self.outlet_pressure {
                density_ratio = within("outlet_pressure, over pressure,", outlet / pressure, 0.0..=1e3)?;
            }
            let si = gas.scales(temperature, pressure, gap);
            check_dilute(&si, free_path, density_ratio.max(1.0))?;
            scales = Some(si);
        }
        let (closed, collisions) = (self.closed.unwrap_or(false), self.collisions.unwrap_or(true));
        if closed {
            density_ratio = 1.0;
        } else if density_ratio == 1.0 {
            return Err(CaseError::Conflict(
                "a density ratio of 1 drives no flow, so W is 0/0; for a gas in equilibrium, use a closed box".into(),
            ));
        }

        // Without collisions the mean free path sets no scale.
        let resolved_width = if collisions { width * density_ratio.max(1.0) } else { 0.0 };
        let [along, across] = safe_cells(resolved_width, length);
        let cells = self.cells.map_or_else(|| Cells::new(along, across), Ok).map_err(|error| {
            CaseError::Conflict(format!(
                "the channel is too many mean free paths wide or long to resolve: {error}"
            ))
        })?;
        let dt = within("dt", self.dt.unwrap_or(safe_dt(resolved_width)), 1e-6..=100.0)?;
        let settling_steps = (settling_time(width, length) / dt).round() as u64;
        let case = Case {
            width,
            length,
            density_ratio,
            omega,
            accommodation: within("accommodation", self.accommodation.unwrap_or(1.0), 0.0..=1.0)?,
            collisions,
            closed,
            cells,
            per_cell: within("per_cell", self.per_cell.unwrap_or(20), 1..=1_000_000)?,
            dt,
            warmup: within("warmup", self.warmup.unwrap_or(settling_steps), 0..=MAX_STEPS)?,
            steps: within("steps", self.steps.unwrap_or(4 * settling_steps.max(1)), 1..=MAX_STEPS)?,
            parts: within("parts", self.parts.unwrap_or(1), 1..=cells.along() as usize)?,
            seed: self.seed.unwrap_or(1),
            scales,
        };
        check_size(&case)?;
        Ok(case)
    }
}

/// The method takes a gas for ideal and its collisions for binary, which they are not once a molecule's free path is
/// shorter than the distance to its neighbours. `densest` is the highest density over the inlet's.
fn check_dilute(si: &Scales, inlet_free_path: f64, densest: f64) -> Result<(), CaseError> {
    if inlet_free_path / densest * libm::cbrt(si.number_density() * densest) >= 1.0 {
        return Ok(());
    }
    Err(CaseError::Conflict(format!(
        "{} at {:.3e} Pa and {} K is a dense gas, and the method holds only for a dilute one",
        si.gas(),
        si.pressure() * densest,
        si.temperature()
    )))
}

/// Refuses a case whose every step would exhaust memory or take for ever.
fn check_size(case: &Case) -> Result<(), CaseError> {
    let particles = case.most_per_cell() * case.cells.count() as f64;
    let in_part = particles / case.parts as f64;
    let entering = particles / case.length * case.dt * crate::physics::MEAN_SPEED / 4.0;
    Err(CaseError::Conflict(if in_part > MAX_PARTICLES_IN_PART {
        format!(
            "{in_part:.1e} particles in a part is over the limit of {MAX_PARTICLES_IN_PART:e}; raise parts or lower per_cell"
        )
    } else if entering > MAX_PARTICLES_IN_PART {
        format!(
            "{entering:.1e} particles entering in a step is over the limit of {MAX_PARTICLES_IN_PART:e}; lower dt"
        )
    } else if case.collisions && case.collisions_per_step() > MAX_COLLISIONS_PER_STEP {
        format!("a time step of over {MAX_COLLISIONS_PER_STEP} collision times resolves nothing; lower dt")
    } else {
        return Ok(());
    }))
}

/// A NaN is in no range.
fn within<T>(setting: &str, value: T, range: RangeInclusive<T>) -> Result<T, CaseError>
where
    T: PartialOrd + std::fmt::Debug,
{
    if range.contains(&value) {
        return Ok(value);
    }
    Err(CaseError::invalid(
        setting,
        format!("from {:?} to {:?}", range.start(), range.end()),
        format!("{value:?}"),
    ))
}

/// Square cells, along and across, for a gap of `width` mean free paths.
pub(super) fn safe_cells(width: f64, length: f64) -> [u64; 2] {
    // The margin keeps a product that should be whole from gaining a cell by rounding.
    let cover = |cells: f64| (cells - 1e-9).ceil();
    let across = cover(4.0 * width).max(6.0);
    [cover(across * length) as u64, across as u64]
}

pub(super) fn safe_dt(width: f64) -> f64 {
    0.2 / width.max(1.0)
}

/// Several times the slowest relaxations, in H / v0: of density by diffusion along the channel, and of
/// momentum by viscosity across it.
pub(super) fn settling_time(width: f64, length: f64) -> f64 {
    10.0 + 0.5 * length * length + width
}
