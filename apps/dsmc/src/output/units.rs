//! The quantities of tables and plots: in SI units if the case names a gas, and reduced otherwise.

use crate::case::Case;
use crate::flow::State;

/// A quantity of a [`State`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quantity {
    X,
    Y,
    Density,
    U,
    V,
    Temperature,
    Pressure,
    FreePath,
    Knudsen,
    Flux,
}

use Quantity::*;

impl Quantity {
    /// In the order of a table's columns.
    pub(super) const ALL: [Self; 10] = [X, Y, Density, U, V, Temperature, Pressure, FreePath, Knudsen, Flux];
    /// Those that have an error in a profile.
    pub(super) const WITH_ERRORS: [Self; 6] = [Density, U, Temperature, Pressure, Knudsen, Flux];

    /// Its name in a table, what SI units add to that, and its labels in a plot without and with them.
    fn names(self) -> [&'static str; 4] {
        match self {
            X => ["x", "_m", "x / H", "x, m"],
            Y => ["y", "_m", "y / H", "y, m"],
            Density => ["density", "_per_m3", "density n / n1", "density, 1/m3"],
            U => ["u", "_m_per_s", "velocity u / v0", "velocity, m/s"],
            V => ["v", "_m_per_s", "velocity v / v0", "velocity across, m/s"],
            Temperature => ["temperature", "_K", "temperature T / Tw", "temperature, K"],
            Pressure => ["pressure", "_Pa", "pressure p / p1", "pressure, Pa"],
            FreePath => ["mean_free_path", "_m", "lambda / H", "mean free path, m"],
            Knudsen => ["knudsen", "", "Knudsen number", "Knudsen number"],
            Flux => ["mass_flux", "_kg_per_m2_s", "mass flux n u / (n1 v0)", "mass flux, kg/(m2 s)"],
        }
    }
}

pub(super) struct Units<'a>(pub(super) &'a Case);

impl Units<'_> {
    /// `infix` goes between the name and the unit.
    pub(super) fn heading(&self, quantity: Quantity, infix: &str) -> String {
        let [name, unit, ..] = quantity.names();
        format!("{name}{infix}{}", if self.0.scales().is_some() { unit } else { "" })
    }

    pub(super) fn label(&self, quantity: Quantity) -> &'static str {
        let [.., reduced, si] = quantity.names();
        if self.0.scales().is_some() { si } else { reduced }
    }

    /// The value of the reduced unit.
    pub(super) fn factor(&self, quantity: Quantity) -> f64 {
        let Some(si) = self.0.scales() else { return 1.0 };
        match quantity {
            X | Y | FreePath => si.gap(),
            Density => si.number_density(),
            U | V => si.speed(),
            Temperature => si.temperature(),
            Pressure => si.pressure(),
            Knudsen => 1.0,
            Flux => si.mass_density() * si.speed(),
        }
    }

    pub(super) fn value(&self, quantity: Quantity, state: &State) -> f64 {
        let reduced = match quantity {
            X => state.position[0],
            Y => state.position[1],
            Density => state.density,
            U => state.velocity[0],
            V => state.velocity[1],
            Temperature => state.temperature,
            Pressure => state.pressure(),
            FreePath | Knudsen => state.knudsen_number(self.0),
            Flux => state.flux(),
        };
        reduced * self.factor(quantity)
    }

    pub(super) fn error(&self, quantity: Quantity, state: &State) -> Option<f64> {
        let errors = state.errors?;
        let reduced = match quantity {
            X | Y | V => return None,
            Density => errors.density,
            U => errors.velocity,
            Temperature => errors.temperature,
            Pressure => errors.pressure,
            // Its powers of density and temperature carry their relative errors over.
            FreePath | Knudsen if state.temperature > 0.0 => {
                let thermal = (self.0.omega - 0.5) * errors.temperature / state.temperature;
                state.knudsen_number(self.0) * (errors.density / state.density).hypot(thermal)
            }
            FreePath | Knudsen => 0.0,
            Flux => errors.flux,
        };
        Some(reduced * self.factor(quantity))
    }
}
