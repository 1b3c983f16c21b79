//! SVG plots.

use std::io::{self, Write};
use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::units::Quantity::{self, Density, Flux, Knudsen, Pressure, Temperature, U, X, Y};
use super::units::Units;
use crate::flow::{Flow, State, has_one_shape, is_pressure_sweep};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

const INK: RGBColor = RGBColor(0x1f, 0x5f, 0xa8);
const GRID: RGBColor = RGBColor(0xe4, 0xe4, 0xe4);
const FONT: (&str, u32) = ("sans-serif", 16);
/// The most blocks along and across in the picture of the field. More would be under ten pixels each.
const BLOCKS: [u32; 2] = [100, 16];

/// Profiles along the channel in the upper two rows, and across it in the lowest, with bands of one standard error.
pub(super) fn profiles(
    out: &mut dyn Write,
    units: &Units,
    along: &[State],
    across: &[State],
) -> io::Result<()> {
    let case = units.0;
    let along = [Density, U, Temperature, Pressure, Knudsen, Flux].map(|quantity| (X, along, quantity));
    let across = [Density, U, Temperature].map(|quantity| (Y, across, quantity));
    svg(out, (1380, 1020), &case.to_string(), |page| {
        for (panel, (axis, states, quantity)) in
            page.split_evenly((3, 3)).iter().zip(along.into_iter().chain(across))
        {
            let (place, extent) =
                if axis == X { ("mean over the gap", case.length) } else { ("at mid-length", 1.0) };
            let line = |errors: f64| {
                states.iter().map(move |state| {
                    let error = units.error(quantity, state).unwrap_or(0.0);
                    (units.value(axis, state), units.value(quantity, state) + errors * error)
                })
            };
            let band: Vec<_> = line(1.0).chain(line(-1.0).rev()).collect();
            let values = span(band.iter().map(|point| point.1), least_span(units, quantity));
            let mut chart = frame(panel).build_cartesian_2d(0.0..extent * units.factor(axis), values)?;
            let mut mesh = chart.configure_mesh();
            mesh.x_labels(5).y_labels(6).max_light_lines(0).bold_line_style(GRID).label_style(FONT);
            mesh.x_label_formatter(&tick).y_label_formatter(&tick);
            mesh.x_desc(format!("{}; {place}", units.label(axis))).y_desc(units.label(quantity)).draw()?;
            chart.draw_series([Polygon::new(band, INK.mix(0.2))])?;
            let dot = if states.len() <= 40 { 3 } else { 0 };
            chart.draw_series(LineSeries::new(line(0.0), INK.filled().stroke_width(2)).point_size(dot))?;
        }
        Ok(())
    })
}

/// Pressure, velocity and temperature over the whole channel, in colours.
pub(super) fn field(out: &mut dyn Write, flow: &Flow, units: &Units) -> io::Result<()> {
    let case = flow.case();
    let [columns, rows] = [case.cells.along().min(BLOCKS[0]), case.cells.across().min(BLOCKS[1])];
    let (blocks, gap) = (flow.blocks([columns, rows]), units.factor(Y));
    let edge = |index: u32, blocks: u32, cells: u32| {
        (u64::from(index) * u64::from(cells) / u64::from(blocks)) as f64 / f64::from(cells)
    };
    let corner = |x, y| {
        (case.length * gap * edge(x, columns, case.cells.along()), gap * edge(y, rows, case.cells.across()))
    };
    svg(out, (1380, 840), &case.to_string(), |page| {
        for (panel, quantity) in page.split_evenly((3, 1)).iter().zip([Pressure, U, Temperature]) {
            let values =
                span(blocks.iter().map(|state| units.value(quantity, state)), least_span(units, quantity));
            let fill = |value: f64| colour((value - values.start) / (values.end - values.start)).filled();
            let (picture, key) = panel.split_horizontally(1210);
            let mut chart = frame(&picture).build_cartesian_2d(0.0..case.length * gap, 0.0..gap)?;
            let mut mesh = chart.configure_mesh();
            mesh.disable_mesh()
                .y_labels(3)
                .label_style(FONT)
                .x_label_formatter(&tick)
                .y_label_formatter(&tick);
            mesh.x_desc(units.label(X)).y_desc(units.label(Y)).draw()?;
            chart.draw_series(blocks.iter().zip(0..).map(|(state, index)| {
                let (x, y) = (index % columns, index / columns);
                Rectangle::new([corner(x, y), corner(x + 1, y + 1)], fill(units.value(quantity, state)))
            }))?;

            let mut chart = frame(&key).build_cartesian_2d(0.0..1.0, values.clone())?;
            let mut mesh = chart.configure_mesh();
            mesh.disable_mesh().disable_x_axis().y_labels(5).label_style(FONT).y_label_formatter(&tick);
            mesh.y_desc(units.label(quantity)).draw()?;
            const SHADES: u8 = 32;
            let level =
                |shade: u8| values.start + (values.end - values.start) * f64::from(shade) / f64::from(SHADES);
            let shade =
                |shade| Rectangle::new([(0.0, level(shade)), (1.0, level(shade + 1))], fill(level(shade)));
            chart.draw_series((0..SHADES).map(shade))?;
        }
        Ok(())
    })
}

/// From light to dark as `fraction` goes from 0 to 1, so that it also reads in grey.
fn colour(fraction: f64) -> RGBColor {
    const STOPS: [[f64; 3]; 3] = [[255.0, 250.0, 205.0], [70.0, 175.0, 190.0], [15.0, 35.0, 105.0]];
    let place = 2.0 * fraction.clamp(0.0, 1.0);
    let below = (place as usize).min(1);
    let mix = |channel: usize| {
        let [from, to] = [STOPS[below][channel], STOPS[below + 1][channel]];
        (from + (to - from) * (place - below as f64)) as u8
    };
    RGBColor(mix(0), mix(1), mix(2))
}

/// So that the noise on a flat profile does not fill its panel.
fn least_span(units: &Units, quantity: Quantity) -> f64 {
    match quantity {
        U | Flux => 0.01 * units.factor(quantity),
        Knudsen => 0.05 / units.0.width,
        _ => 0.05 * units.factor(quantity),
    }
}

/// A tick's number, with an exponent where that is shorter.
fn tick(value: &f64) -> String {
    let rounded: f64 = format!("{value:.4e}").parse().unwrap_or(*value);
    if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) {
        (rounded + 0.0).to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// The flow rate against the width or the pressure, with bars of one standard error.
pub(super) fn sweep(out: &mut dyn Write, flows: &[Flow]) -> io::Result<()> {
    let by_pressure = is_pressure_sweep(flows);
    let point = |flow: &Flow| {
        let x = flow.case().scales().filter(|_| by_pressure).map_or(flow.case().width, |si| si.pressure());
        flow.flow_rate().map(|w| (x, w.mean(), w.standard_error().unwrap_or(0.0)))
    };
    let mut points: Vec<_> = flows.iter().filter_map(point).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (Some(first), Some(last)) = (points.first(), points.last()) else { return Ok(()) };
    svg(out, (900, 480), &sweep_title(flows), |page| {
        let rates = span(points.iter().flat_map(|&(_, w, error)| [w - error, w + error]), 0.001);
        // Plotters puts no ticks below the first power of ten, so the axis starts just before one.
        let start = 0.95 * 10_f64.powf((first.0 / 1.1).log10().floor());
        let mut chart = frame(page).build_cartesian_2d((start..last.0 * 1.5).log_scale(), rates)?;
        let mut mesh = chart.configure_mesh();
        mesh.y_labels(8).max_light_lines(0).bold_line_style(GRID).label_style(FONT);
        // On a logarithmic axis, the ticks from 6 to 9 are too close for their numbers.
        let sparse = |value: &f64| match format!("{value:.3e}").get(..5) {
            Some("1.000" | "2.000" | "5.000") => tick(value),
            _ => String::new(),
        };
        let x_label =
            if by_pressure { "inlet pressure, Pa" } else { "H / lambda1, the inverse Knudsen number" };
        mesh.x_labels(30).x_label_formatter(&sparse).x_desc(x_label).y_desc("flow rate W").draw()?;
        chart.draw_series(LineSeries::new(points.iter().map(|&(x, w, _)| (x, w)), INK.stroke_width(2)))?;
        let bar = |&(x, w, error): &(f64, f64, f64)| {
            ErrorBar::new_vertical(x, w - error, w, w + error, INK.filled(), 8)
        };
        chart.draw_series(points.iter().map(bar)).map(drop)
    })
}

/// Names only what all cases share.
fn sweep_title(flows: &[Flow]) -> String {
    let case = flows[0].case();
    let length = match case.scales() {
        Some(si) if is_pressure_sweep(flows) => {
            format!("H = {:e} m, L/H = {}", si.gap() as f32, case.length as f32)
        }
        Some(si) if !has_one_shape(flows) => {
            format!("L = {:e} m, so L/H varies", (case.length * si.gap()) as f32)
        }
        _ => format!("L/H = {}", case.length as f32),
    };
    let ratio = match flows.iter().all(|flow| flow.case().density_ratio == case.density_ratio) {
        true => format!("n2/n1 = {}", case.density_ratio as f32),
        false => "n2/n1 varies".to_owned(),
    };
    let collisions = if case.collisions { "" } else { ", no collisions" };
    let varied = if is_pressure_sweep(flows) { "pressure" } else { "width" };
    format!("Flow rate against {varied}, {length}, {ratio}{collisions}")
}

fn svg(
    out: &mut dyn Write,
    size: (u32, u32),
    title: &str,
    draw: impl FnOnce(&Area<'_>) -> Drawn,
) -> io::Result<()> {
    let mut text = String::new();
    let render = |page: Area<'_>| {
        page.fill(&WHITE)?;
        draw(&page.margin(10, 0, 0, 0).titled(title, ("sans-serif", 20))?)?;
        page.present()
    };
    render(SVGBackend::with_string(&mut text, size).into_drawing_area()).map_err(io::Error::other)?;
    out.write_all(text.as_bytes())
}

fn frame<'a, 'b>(area: &'a Area<'b>) -> ChartBuilder<'a, 'static, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(area);
    builder.margin(16).x_label_area_size(44).y_label_area_size(96);
    builder
}

/// A range that covers the values with a margin, and is at least `least` long.
fn span(values: impl Iterator<Item = f64>, least: f64) -> Range<f64> {
    let (low, high) =
        values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), v| (low.min(v), high.max(v)));
    let (middle, half) = ((low + high) / 2.0, 0.55 * (high - low).max(least));
    middle - half..middle + half
}
