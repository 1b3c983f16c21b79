//! CSV, and legacy VTK for ParaView.

use std::io::{self, Write};

use super::units::{Quantity, Units};
use crate::case::Case;
use crate::flow::{Flow, State};

/// A profile has columns for its errors too, which are empty after a single realization.
pub(super) fn states_csv(
    out: &mut dyn Write,
    states: &[State],
    units: &Units,
    is_profile: bool,
) -> io::Result<()> {
    let with_errors = if is_profile { &Quantity::WITH_ERRORS[..] } else { &[] };
    let errors = with_errors.iter().map(|&quantity| units.heading(quantity, "_error"));
    let headings: Vec<_> =
        Quantity::ALL.map(|quantity| units.heading(quantity, "")).into_iter().chain(errors).collect();
    writeln!(out, "{}", headings.join(","))?;
    for state in states {
        let values = Quantity::ALL.map(|quantity| Some(units.value(quantity, state)));
        let cells =
            values.into_iter().chain(with_errors.iter().map(|&quantity| units.error(quantity, state)));
        let cells: Vec<_> =
            cells.map(|cell| cell.map(|value| format!("{value:.6e}")).unwrap_or_default()).collect();
        writeln!(out, "{}", cells.join(","))?;
    }
    Ok(())
}

pub(super) fn sweep_csv(out: &mut dyn Write, flows: &[Flow]) -> io::Result<()> {
    write!(out, "width,flow_rate,flow_rate_error,poiseuille_coefficient,poiseuille_coefficient_error,")?;
    write!(out, "realizations,length,density_ratio")?;
    if flows.iter().any(|flow| flow.case().scales().is_some()) {
        write!(out, ",gap_m,channel_length_m,pressure_Pa,temperature_K")?;
        write!(out, ",mass_flow_kg_per_m_s,mass_flow_error_kg_per_m_s")?;
    }
    writeln!(out, ",knudsen")?;
    let cell = |error: Option<f64>| error.map(|error| error.to_string()).unwrap_or_default();
    for flow in flows {
        let Some((w, (g, g_error))) = flow.flow_rate().zip(flow.poiseuille_coefficient()) else { continue };
        let Case { width, length, density_ratio, .. } = *flow.case();
        let (w_error, g_error) = (cell(w.standard_error()), cell(g_error));
        write!(out, "{width},{},{w_error},{g},{g_error},{},{length},{density_ratio}", w.mean(), w.count())?;
        if let Some((si, (mass, error))) = flow.case().scales().zip(flow.mass_flow()) {
            for value in [si.gap(), length * si.gap(), si.pressure(), si.temperature(), mass] {
                write!(out, ",{value:.6e}")?;
            }
            write!(out, ",{}", error.map(|error| format!("{error:.6e}")).unwrap_or_default())?;
        }
        writeln!(out, ",{}", 1.0 / width)?;
    }
    Ok(())
}

/// `field` is row by row, which is VTK's order.
pub(super) fn field_vtk(out: &mut dyn Write, case: &Case, field: &[State], units: &Units) -> io::Result<()> {
    let (columns, rows) = (case.cells.along(), case.cells.across());
    let gap = units.factor(Quantity::Y);
    let (dx, dy) = (gap * case.length / f64::from(columns), gap / f64::from(rows));
    writeln!(out, "# vtk DataFile Version 3.0\n{case}\nASCII\nDATASET STRUCTURED_POINTS")?;
    writeln!(out, "DIMENSIONS {} {} 1\nORIGIN 0 0 0\nSPACING {dx:e} {dy:e} {dy:e}", columns + 1, rows + 1)?;
    writeln!(out, "CELL_DATA {}", field.len())?;
    let values = |quantity| field.iter().map(move |state| units.value(quantity, state));
    writeln!(out, "SCALARS density double 1\nLOOKUP_TABLE default")?;
    values(Quantity::Density).try_for_each(|density| writeln!(out, "{density:.6e}"))?;
    writeln!(out, "VECTORS velocity double")?;
    values(Quantity::U).zip(values(Quantity::V)).try_for_each(|(u, v)| writeln!(out, "{u:.6e} {v:.6e} 0"))?;
    // By default VTK's reader skips all SCALARS but the first, and it reads every FIELD.
    writeln!(out, "FIELD more 3")?;
    for (name, quantity) in [
        ("temperature", Quantity::Temperature),
        ("pressure", Quantity::Pressure),
        ("knudsen", Quantity::Knudsen),
    ] {
        writeln!(out, "{name} 1 {} double", field.len())?;
        values(quantity).try_for_each(|value| writeln!(out, "{value:.6e}"))?;
    }
    Ok(())
}
