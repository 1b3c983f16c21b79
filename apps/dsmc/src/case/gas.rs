//! Named gases, and the SI values of the reduced units.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use super::CaseError;
use crate::physics::MEAN_SPEED;

const BOLTZMANN: f64 = 1.380_649e-23;
const DALTON: f64 = 1.660_539_07e-27;
const REFERENCE_TEMPERATURE: f64 = 273.0;
const HOTTEST: f64 = 1e5;

#[derive(Clone, Copy)]
pub(super) struct Gas<'a> {
    name: &'a str,
    formula: &'a str,
    daltons: f64,
    /// In Pa s, at the reference temperature.
    viscosity: f64,
    /// The viscosity goes as the temperature to this power.
    pub(super) omega: f64,
    /// In kelvin: about where it condenses at one atmosphere. The power law does not reach below that.
    coldest: f64,
}

/// The VHS figures that DSMC codes quote from Bird, *Molecular Gas Dynamics and the Direct Simulation of Gas Flows* (1994),
/// table A1. The tests compare them with the viscosity fits of the VDI Heat Atlas.
#[rustfmt::skip]
const GASES: [Gas; 10] = [
    Gas { name: "helium", formula: "He", daltons: 4.0026, viscosity: 1.865e-5, omega: 0.66, coldest: 4.0 },
    Gas { name: "neon", formula: "Ne", daltons: 20.180, viscosity: 2.975e-5, omega: 0.66, coldest: 27.0 },
    Gas { name: "argon", formula: "Ar", daltons: 39.948, viscosity: 2.117e-5, omega: 0.81, coldest: 87.0 },
    Gas { name: "krypton", formula: "Kr", daltons: 83.798, viscosity: 2.328e-5, omega: 0.80, coldest: 119.0 },
    Gas { name: "xenon", formula: "Xe", daltons: 131.29, viscosity: 2.107e-5, omega: 0.85, coldest: 165.0 },
    Gas { name: "hydrogen", formula: "H2", daltons: 2.016, viscosity: 0.845e-5, omega: 0.67, coldest: 20.0 },
    Gas { name: "nitrogen", formula: "N2", daltons: 28.013, viscosity: 1.656e-5, omega: 0.74, coldest: 77.0 },
    Gas { name: "oxygen", formula: "O2", daltons: 31.999, viscosity: 1.919e-5, omega: 0.77, coldest: 90.0 },
    Gas { name: "air", formula: "air", daltons: 28.965, viscosity: 1.719e-5, omega: 0.77, coldest: 78.0 },
    Gas { name: "carbon-dioxide", formula: "CO2", daltons: 44.010, viscosity: 1.380e-5, omega: 0.93, coldest: 194.0 },
];
/// How many of [`GASES`], from the first, are monatomic.
const MONATOMIC: usize = 5;

impl<'a> Gas<'a> {
    /// A gas whose `viscosity` is known at `temperature`. Nothing is known of where it condenses.
    pub(super) fn own(
        name: &'a str,
        daltons: f64,
        viscosity: f64,
        temperature: f64,
        omega: f64,
    ) -> Result<Self, CaseError> {
        if Self::named(name).is_ok() || name.is_empty() || name.len() > 64 || name.contains(char::is_control)
        {
            return Err(CaseError::invalid(
                "gas",
                "a short name of your own, if viscosity is given",
                format!("{name:?}"),
            ));
        }
        let viscosity = viscosity * libm::pow(REFERENCE_TEMPERATURE / temperature, omega);
        Ok(Self { name, formula: name, daltons, viscosity, omega, coldest: 1.0 })
    }

    pub(super) fn named(name: &str) -> Result<Self, CaseError> {
        let spelt = name.trim().replace([' ', '_'], "-");
        let matches =
            |gas: &&Gas| [gas.name, gas.formula].iter().any(|known| known.eq_ignore_ascii_case(&spelt));
        GASES.iter().find(matches).copied().ok_or_else(|| {
            let known = GASES.each_ref().map(|gas| gas.name).join(", ");
            CaseError::invalid(
                "gas",
                format!("one of {known}, or come with molar_mass, viscosity and omega"),
                format!("{name:?}"),
            )
        })
    }

    pub(super) fn check_temperature(&self, kelvin: f64) -> Result<(), CaseError> {
        if (self.coldest..=HOTTEST).contains(&kelvin) {
            return Ok(());
        }
        let rule = format!("from {} K to {HOTTEST} K, the range of {}'s model", self.coldest, self.name);
        Err(CaseError::invalid("temperature", rule, format!("{kelvin} K; Celsius is written as in \"25 C\"")))
    }

    /// The mean free path of the variable hard spheres of exponent `omega` that have this gas's viscosity.
    pub(super) fn mean_free_path(&self, temperature: f64, pressure: f64, omega: f64) -> f64 {
        let shape = (5.0 - 2.0 * omega) * (7.0 - 2.0 * omega) / (15.0 * PI.sqrt());
        shape * self.viscosity_at(temperature) * self.most_probable_speed(temperature) / pressure
    }

    fn viscosity_at(&self, temperature: f64) -> f64 {
        self.viscosity * libm::pow(temperature / REFERENCE_TEMPERATURE, self.omega)
    }

    fn most_probable_speed(&self, temperature: f64) -> f64 {
        (2.0 * BOLTZMANN * temperature / (self.daltons * DALTON)).sqrt()
    }

    pub(super) fn scales(&self, temperature: f64, pressure: f64, gap: f64) -> Scales {
        Scales {
            gas: self.name.to_owned(),
            molecular_mass: self.daltons * DALTON,
            gap,
            number_density: pressure / (BOLTZMANN * temperature),
            speed: self.most_probable_speed(temperature),
            temperature,
        }
    }
}

/// The SI values of the reduced units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scales {
    gas: String,
    molecular_mass: f64,
    gap: f64,
    number_density: f64,
    speed: f64,
    temperature: f64,
}

impl Scales {
    /// The gas's name.
    pub fn gas(&self) -> &str {
        &self.gas
    }

    /// H, in metres.
    pub fn gap(&self) -> f64 {
        self.gap
    }

    /// n1, in molecules a cubic metre.
    pub fn number_density(&self) -> f64 {
        self.number_density
    }

    /// v0, in metres a second.
    pub fn speed(&self) -> f64 {
        self.speed
    }

    /// The temperature of walls and reservoirs, in kelvin.
    pub fn temperature(&self) -> f64 {
        self.temperature
    }

    /// At the inlet, in pascals.
    pub fn pressure(&self) -> f64 {
        self.number_density * BOLTZMANN * self.temperature
    }

    /// At the inlet, in kilograms a cubic metre.
    pub(crate) fn mass_density(&self) -> f64 {
        self.molecular_mass * self.number_density
    }

    /// The mass that a half-Maxwellian at n1 carries into the channel, in kg/s for a metre of depth.
    pub(crate) fn mass_inflow(&self) -> f64 {
        self.molecular_mass * self.number_density * self.speed * MEAN_SPEED / 4.0 * self.gap
    }

    /// Whether it is known to have molecules that rotate.
    pub(super) fn is_molecular(&self) -> bool {
        GASES[MONATOMIC..].iter().any(|gas| gas.name == self.gas)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In uPa s at 273 K and 373 K, from the atlas's PPDS polynomials as the Python package `chemicals` 1.5.2 has them.
    const HEAT_ATLAS: [(&str, f64, f64); 10] = [
        ("He", 18.63, 23.19),
        ("Ne", 29.55, 37.07),
        ("Ar", 21.06, 27.01),
        ("Kr", 23.52, 30.84),
        ("Xe", 21.29, 28.58),
        ("H2", 8.336, 10.36),
        ("N2", 16.53, 21.12),
        ("O2", 19.22, 24.70),
        ("air", 17.21, 21.92),
        ("CO2", 13.75, 18.41),
    ];

    #[test]
    fn viscosities_agree_with_the_heat_atlas() {
        for (name, cold, warm) in HEAT_ATLAS {
            let gas = Gas::named(name).unwrap();
            let error = |kelvin, expected: f64| (1e6 * gas.viscosity_at(kelvin) / expected - 1.0).abs();
            assert!(error(273.0, cold) < 0.014 && error(373.0, warm) < 0.04, "{name}");
        }
    }

    #[test]
    fn viscosities_give_the_usual_molecular_diameters() {
        let names = ["He", "Ne", "ARGON", "Kr", "Xe", "H2", "n2", "O2", "air", "carbon dioxide"];
        let angstroms = [2.33, 2.77, 4.17, 4.76, 5.74, 2.92, 4.17, 4.07, 4.19, 5.62];
        for (name, diameter) in names.into_iter().zip(angstroms.map(|diameter| diameter * 1e-10)) {
            let gas = Gas::named(name).unwrap();
            let density = gas.scales(273.0, 1e5, 1.0).number_density;
            let expected = 1.0 / (2f64.sqrt() * PI * diameter * diameter * density);
            assert!((gas.mean_free_path(273.0, 1e5, gas.omega) / expected - 1.0).abs() < 0.01, "{name}");
        }
    }
}
