//! The results as a person reads them.

use std::fmt::{self, Display, Formatter};

use crate::flow::Flow;
use crate::study::Results;

impl Display for Results {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let [flow] = self.flows() {
            return flow.fmt(f);
        }
        self.flows().iter().try_for_each(|flow| writeln!(f, "{flow}"))?;
        let rates = || self.flows().iter().filter_map(|flow| Some((flow, flow.flow_rate()?)));
        let least = rates().map(|(_, rate)| rate.mean()).fold(f64::INFINITY, f64::min);
        writeln!(f, "H/lambda1  flow rate W")?;
        for (flow, rate) in rates() {
            let mark = if rate.mean() == least { "  least" } else { "" };
            writeln!(
                f,
                "{:9.4}  {}{mark}",
                flow.case().width(),
                measured((rate.mean(), rate.standard_error()))
            )?;
        }
        Ok(())
    }
}

impl Display for Flow {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.case())?;
        let mut row = |name: &str, value: String| writeln!(f, "  {name:<16}{value}");
        if let Some((rate, coefficient)) = self.flow_rate().zip(self.poiseuille_coefficient()) {
            row("flow rate W", measured((rate.mean(), rate.standard_error())))?;
            row("coefficient G", measured(coefficient))?;
        }
        if let Some(((mass, error), scales)) = self.mass_flow().zip(self.case().scales()) {
            let error = error.map(|error| format!(" +- {error:.1e}")).unwrap_or_default();
            let (gas, gap) = (scales.gas(), scales.gap());
            row(
                "mass flow",
                format!("{mass:.4e}{error} kg/s of {gas} per metre of depth, for a gap of {gap:.3e} m"),
            )?;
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
