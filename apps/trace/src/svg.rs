//! What the charts share: a frame with labelled rows over a time axis, and colours.

use std::io::{self, Write};

use crate::text::Escaped;

/// Colours that stay apart for most kinds of colour blindness.
pub(crate) const PALETTE: [&str; 8] =
    ["#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee7733", "#44aa99"];
/// The width of the time axis, in pixels.
pub(crate) const PLOT_WIDTH: f64 = 1000.0;
const AXIS_HEIGHT: f64 = 24.0;
const CHARACTER_WIDTH: f64 = 6.5;
const MAX_LABEL_CHARACTERS: usize = 48;

/// A chart with a row for each label and time from left to right.
pub(crate) struct Chart {
    left: f64,
    row_height: f64,
    end: f64,
}

impl Chart {
    /// Writes the opening tag, the labels and the axis. The caller draws on it and closes the `svg`.
    pub(crate) fn open(
        out: &mut impl Write,
        labels: &[String],
        row_height: f64,
        end: f64,
        tick_label: impl Fn(f64) -> String,
    ) -> io::Result<Self> {
        let labels: Vec<String> =
            labels.iter().map(|label| label.chars().take(MAX_LABEL_CHARACTERS).collect()).collect();
        let longest = labels.iter().map(|label| label.chars().count()).fold(0, usize::max);
        let left = longest as f64 * CHARACTER_WIDTH + 16.0;
        let chart = Self { left, row_height, end: if end > 0.0 { end } else { 1.0 } };
        let (width, height) = (left + PLOT_WIDTH + 40.0, chart.top(labels.len()) + 8.0);
        open(out, width, height)?;
        for (row, label) in labels.iter().enumerate() {
            let (x, y) = (left - 8.0, chart.middle(row) + 4.0);
            writeln!(out, r#"<text x="{x}" y="{y}" text-anchor="end">{}</text>"#, Escaped(label))?;
        }
        let step = round_step(chart.end / 10.0);
        for time in (0..=10).map(|tick| f64::from(tick) * step).take_while(|&time| time <= chart.end) {
            let x = chart.x(time);
            writeln!(out, r##"<path d="M{x:.1} 18V{height}" stroke="#ddd"/>"##)?;
            writeln!(out, r#"<text x="{x:.1}" y="13" text-anchor="middle">{}</text>"#, tick_label(time))?;
        }
        Ok(chart)
    }

    pub(crate) fn x(&self, time: f64) -> f64 {
        self.left + PLOT_WIDTH * time / self.end
    }

    pub(crate) fn top(&self, row: usize) -> f64 {
        AXIS_HEIGHT + row as f64 * self.row_height
    }

    pub(crate) fn middle(&self, row: usize) -> f64 {
        self.top(row) + self.row_height / 2.0
    }
}

/// Starts a picture on a white ground.
pub(crate) fn open(out: &mut impl Write, width: f64, height: f64) -> io::Result<()> {
    write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" "#)?;
    writeln!(out, r#"viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11">"#)?;
    writeln!(out, r##"<rect width="100%" height="100%" fill="#fff"/>"##)
}

/// Draws a rectangle, given as x, y, width and height, that shows `tip` under the pointer.
pub(crate) fn rectangle(out: &mut impl Write, bounds: [f64; 4], colour: &str, tip: &str) -> io::Result<()> {
    let [x, y, width, height] = bounds;
    writeln!(
        out,
        r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{colour}"><title>{}</title></rect>"#,
        Escaped(tip)
    )
}

/// Whether `text` fits in `width` pixels.
pub(crate) fn fits(text: &str, width: f64) -> bool {
    text.chars().count() as f64 * CHARACTER_WIDTH + 2.0 <= width
}

/// The smallest of 1, 2, 5, 10, 20 and so on that is at least `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|&step| step >= least)
        .unwrap_or(10.0 * power)
}
