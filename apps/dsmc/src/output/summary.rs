//! The results as a person reads them.

use std::fmt::{self, Display, Formatter};

use crate::case::rounded;
use crate::flow::{Flow, has_one_shape, is_pressure_sweep};
use crate::study::Results;

impl Display for Results {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let [flow] = self.flows() {
            return flow.fmt(f);
        }
        self.flows().iter().try_for_each(|flow| writeln!(f, "{flow}"))?;
        let rates = || self.flows().iter().filter_map(|flow| Some((flow, flow.flow_rate()?)));
        let least = rates().map(|(_, rate)| rate.mean()).fold(f64::INFINITY, f64::min);
        // Between channels of different shapes, the least flow rate is no Knudsen minimum.
        let shows_minimum = has_one_shape(self.flows())
            && self.flows()[0].case().collisions
            && self
                .flows()
                .windows(2)
                .all(|pair| pair[0].case().density_ratio == pair[1].case().density_ratio);
        let by_pressure = is_pressure_sweep(self.flows());
        if by_pressure {
            write!(f, "pressure, Pa  ")?;
        }
        writeln!(f, "H/lambda1        L/H  flow rate W")?;
        for (flow, rate) in rates() {
            let mark = if shows_minimum && rate.mean() == least { "  least" } else { "" };
            if let Some(si) = flow.case().scales().filter(|_| by_pressure) {
                write!(f, "{:>12}  ", si.pressure() as f32)?;
            }
            let (width, length) = (rounded(flow.case().width()), rounded(flow.case().length));
            writeln!(f, "{width:>9}  {length:>9}  {}{mark}", measured((rate.mean(), rate.standard_error())))?;
        }
        Ok(())
    }
}

impl Display for Flow {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.case())?;
        let mut row = |name: &str, value: String| writeln!(f, "  {name:<16}{value}");
        if let Some(si) = self.case().scales() {
            let (inlet, outlet) = (si.pressure() as f32, (si.pressure() * self.case().density_ratio) as f32);
            let pressures = if self.case().closed {
                format!("at {inlet} Pa")
            } else {
                format!("from {inlet} Pa to {outlet} Pa")
            };
            row("gas", format!("{} at {} K, {pressures}", si.gas(), si.temperature() as f32))?;
            row("channel", format!("{:.3e} m wide, {:.3e} m long", si.gap(), si.gap() * self.case().length))?;
        }
        let free_path = self.case().scales().map(|si| si.gap() / self.case().width);
        let free_path = free_path.map(|metres| format!(", where the mean free path is {metres:.3e} m"));
        row(
            "Knudsen number",
            format!("{} at the inlet{}", rounded(1.0 / self.case().width), free_path.unwrap_or_default()),
        )?;
        if let Some((rate, coefficient)) = self.flow_rate().zip(self.poiseuille_coefficient()) {
            row("flow rate W", measured((rate.mean(), rate.standard_error())))?;
            row("coefficient G", measured(coefficient))?;
        }
        if let Some((mass, error)) = self.mass_flow() {
            let error = error.map(|error| format!(" +- {error:.1e}")).unwrap_or_default();
            row("mass flow", format!("{mass:.4e}{error} kg/s per metre of depth"))?;
        }
        if let Some(gas) = self.equilibrium() {
            let rate = measured((gas.collision_rate_ratio, gas.collision_rate_ratio_error));
            row("collision rate", format!("{rate} of kinetic theory's"))?;
            row("energy change", format!("{:.1e}", gas.energy_change))?;
            row("kurtosis", format!("{:.4} of a Maxwellian's", gas.kurtosis_ratio))?;
        }
        let usage = self.usage();
        let note =
            |count: usize, what: &str| if count > 0 { format!(", {count} {what}") } else { String::new() };
        row(
            "realizations",
            format!("{}{}", self.realizations(), note(usage.resumed, "from the checkpoint")),
        )?;
        row("ranks", format!("{}{}", usage.ranks, note(usage.lost_ranks, "lost")))?;
        if usage.resumed == self.realizations() {
            return Ok(());
        }
        let speed = self.particle_steps_per_second() / 1e6;
        row("time", format!("{:.2} s, at {speed:.1} million particle-steps a second", usage.seconds))?;
        row("efficiency", format!("{:.1}%", 100.0 * usage.efficiency))?;
        for site in &usage.sites {
            let (name, share) = (site.site.escape_debug(), 100.0 * site.share);
            row("site", format!("{name}: {share:.1}% of the realizations, on {} of the ranks", site.ranks))?;
        }
        Ok(())
    }
}

/// A value to the second significant digit of its error.
fn measured((value, error): (f64, Option<f64>)) -> String {
    match error {
        None => format!("{value:.5} (an error takes two realizations)"),
        Some(error) => {
            let digits = (1.0 - error.log10().floor()).clamp(0.0, 9.0) as usize;
            format!("{value:.digits$} +- {error:.digits$}")
        }
    }
}
