//! Results as an SVG plot.

use std::ops::Range;

use plotters::prelude::*;

use crate::error::{Error, Result};
use crate::report::{Report, Row};

impl Report {
    /// Time against size on logarithmic axes, with a line for each algorithm.
    ///
    /// # Errors
    /// If there are no rows.
    pub fn to_svg(&self) -> Result<String> {
        let mut svg = String::new();
        self.draw(&mut svg).map_err(|error| Error::Plot(error.to_string()))?;
        Ok(svg)
    }

    fn draw(&self, svg: &mut String) -> std::result::Result<(), Box<dyn std::error::Error>> {
        let first = self.rows.first().ok_or("nothing was measured")?;
        // A logarithmic axis has no zero.
        let point = |row: &Row| (row.bytes.max(1) as f64, row.microseconds.max(1e-3));
        let (sizes, times): (Vec<f64>, Vec<f64>) = self.rows.iter().map(point).unzip();

        let area = SVGBackend::with_string(svg, (800, 500)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(format!("{} on {} ranks", first.op, first.ranks), ("sans-serif", 22))
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(72)
            .build_cartesian_2d(padded(&sizes).log_scale(), padded(&times).log_scale())?;
        let label = |value: &f64| format!("{}", (value * 1e4).round() / 1e4);
        let mut mesh = chart.configure_mesh();
        mesh.x_desc("bytes").y_desc("microseconds").x_label_formatter(&label).y_label_formatter(&label);
        mesh.light_line_style(TRANSPARENT).draw()?;

        for (index, algorithm) in self.algorithms().into_iter().enumerate() {
            let style = Palette99::pick(index).filled().stroke_width(2);
            let mut points: Vec<_> =
                self.rows.iter().filter(|row| row.algorithm == algorithm).map(point).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            (chart.draw_series(LineSeries::new(points, style).point_size(3))?.label(algorithm))
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperLeft).background_style(WHITE).border_style(BLACK).draw()?;
        Ok(area.present()?)
    }
}

fn padded(values: &[f64]) -> Range<f64> {
    let (least, most) =
        (values.iter().copied().fold(f64::MAX, f64::min), values.iter().copied().fold(0.0, f64::max));
    least / 2.0..most * 2.0
}
