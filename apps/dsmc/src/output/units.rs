//! The units of the tables: SI if the case names a gas, and reduced otherwise.

use crate::case::Case;
use crate::flow::State;

pub(super) struct Units {
    /// Position along and across, density, velocity along and across, and temperature.
    pub(super) headings: [&'static str; 6],
    factors: [f64; 6],
}

impl Units {
    pub(super) fn of(case: &Case) -> Self {
        match case.scales() {
            None => Self { headings: ["x", "y", "density", "u", "v", "temperature"], factors: [1.0; 6] },
            Some(si) => Self {
                headings: ["x_m", "y_m", "density_per_m3", "u_m_per_s", "v_m_per_s", "temperature_K"],
                factors: [si.gap(), si.gap(), si.number_density(), si.speed(), si.speed(), si.temperature()],
            },
        }
    }

    pub(super) fn gap(&self) -> f64 {
        self.factors[0]
    }

    /// In the order of the headings.
    pub(super) fn values(&self, state: &State) -> [f64; 6] {
        let State { position: [x, y], density, velocity: [u, v], temperature } = *state;
        let reduced = [x, y, density, u, v, temperature];
        std::array::from_fn(|i| reduced[i] * self.factors[i])
    }
}
