//! The settings as a user gives them, by flags or in a case file.

use std::fmt::Display;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Cells;

/// Declares [`Settings`], with what has to list its fields.
macro_rules! settings {
    ($($(#[doc = $doc:literal])+ $name:ident: $kind:ty,)+) => {
        /// A channel flow and how to simulate it. A field left `None` takes its default.
        ///
        /// H is the gap, n1 the inlet's density, lambda1 the mean free path there, and v0 = sqrt(2kT/m).
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $doc])+ pub $name: Option<$kind>,)+
        }

        impl Settings {
            pub(super) const KEYS: &[&str] = &[$(stringify!($name)),+];

            fn or(self, base: Self) -> Self {
                Self { $($name: self.$name.or(base.$name),)+ }
            }
        }
    };
}

settings! {
    /// The case file's format; 1.
    version: u32,
    /// H / lambda1. Default 1.
    width: f64,
    /// Several widths to simulate in turn, instead of `width`.
    widths: Vec<f64>,
    /// Whether to take the widths of [`Settings::knudsen_sweep`].
    sweep: bool,
    /// L / H. Default 10.
    length: f64,
    /// n2 / n1. Default 0.8.
    density_ratio: f64,
    /// A gas's name or formula, for input and output in SI units.
    gas: String,
    /// Of a gas of the user's own, in grams a mole. It also needs `viscosity` and `omega`.
    molar_mass: f64,
    /// Of a gas of the user's own, in pascal seconds.
    viscosity: f64,
    /// At which that viscosity holds, in kelvin. Default: `temperature`.
    viscosity_temperature: f64,
    /// Of walls and reservoirs, in kelvin; needs `gas`. Default 293.15.
    temperature: f64,
    /// At the inlet, in pascals; needs `gas`. Default 101,325.
    pressure: f64,
    /// Several inlet pressures to simulate in turn, instead of `pressure`; needs `gap`.
    pressures: Vec<f64>,
    /// In pascals, instead of `density_ratio`; needs `gas`.
    outlet_pressure: f64,
    /// H in metres, instead of `width`; needs `gas`.
    gap: f64,
    /// L in metres, instead of `length`; needs `gas`.
    channel_length: f64,
    /// The viscosity exponent, from 0.5 (hard spheres) to 1. Default: the gas's, or 0.5.
    omega: f64,
    /// The share of wall hits that reflect diffusely; the rest are specular. Default 1.
    accommodation: f64,
    /// Whether molecules collide. Default true.
    collisions: bool,
    /// Whether mirrors replace the reservoirs, to check the gas in equilibrium. Default false.
    closed: bool,
    /// Default: square cells of at most lambda / 4 and H / 6.
    cells: Cells,
    /// Simulated particles in a cell at density n1. Default 20.
    per_cell: u32,
    /// The time step in H / v0. Default: 0.2 of the shorter of H / v0 and lambda / v0.
    dt: f64,
    /// Steps discarded in each realization. Default: enough for the flow to settle.
    warmup: u64,
    /// Steps sampled in each realization. Default: four times the default warm-up.
    steps: u64,
    /// Slabs that a realization is cut into, and so the most ranks that share one. Default 1.
    parts: usize,
    /// Selects the random streams. Default 1.
    seed: u64,
    /// The size of the sample; with `target_error`, its limit. Default 16, or no limit.
    realizations: usize,
    /// Stop once the standard error is at most this fraction of the flow rate.
    target_error: f64,
    /// The folder for the results. [`Settings::read`] takes it from the case file's folder.
    output: PathBuf,
}

impl Settings {
    /// These settings, with `base` filling their gaps. A quantity given here in one form, such as `gap`,
    /// also replaces its other forms there, such as `width`. Where `widths` replace a gap, the channel keeps its shape.
    #[must_use]
    pub fn over(self, mut base: Self) -> Self {
        let has_widths = self.widths.is_some() || self.sweep == Some(true);
        if let (true, None, Some(gap), Some(metres)) =
            (has_widths, base.length, base.gap, base.channel_length)
        {
            (base.length, base.channel_length) = (Some(metres / gap), None);
        }
        if self.width.is_some() || has_widths || self.gap.is_some() {
            (base.width, base.widths, base.sweep, base.gap) = (None, None, None, None);
        }
        if self.pressure.is_some() || self.pressures.is_some() {
            (base.pressure, base.pressures) = (None, None);
        }
        if self.gas.is_some() && self.gas != base.gas && base.viscosity.is_some() {
            (base.molar_mass, base.viscosity, base.viscosity_temperature, base.omega) =
                (None, None, None, None);
        }
        if self.length.is_some() || self.channel_length.is_some() {
            (base.length, base.channel_length) = (None, None);
        }
        if self.density_ratio.is_some() || self.outlet_pressure.is_some() || self.closed == Some(true) {
            (base.density_ratio, base.outlet_pressure) = (None, None);
        }
        self.or(base)
    }

    /// Widths from lambda1 / 7 to 7 lambda1 at equal ratios, which bracket the Knudsen minimum.
    pub fn knudsen_sweep() -> Vec<f64> {
        (-3..=3).map(|third| libm::pow(7.0, f64::from(third) / 3.0)).collect()
    }
}

/// Why settings do not describe a case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum CaseError {
    /// A setting is out of its range.
    #[error("{setting} must be {rule}, not {value}")]
    #[non_exhaustive]
    Invalid {
        /// Its name.
        setting: String,
        /// What it may be.
        rule: String,
        /// What it is.
        value: String,
    },
    /// Settings that are each in range do not go together.
    #[error("{0}")]
    Conflict(String),
    /// A case file cannot be read or parsed; the text names the file and the line.
    #[error("{0}")]
    File(String),
}

impl CaseError {
    pub(super) fn invalid(setting: &str, rule: impl Display, value: impl Display) -> Self {
        Self::Invalid { setting: setting.to_owned(), rule: rule.to_string(), value: value.to_string() }
    }
}
