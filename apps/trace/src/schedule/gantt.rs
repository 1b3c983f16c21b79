//! A schedule as a Gantt chart, in SVG or in characters. Processors without a task are left out.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{Booking, Schedule};
use crate::svg::{self, Chart, PALETTE};
use crate::text::{Escaped, Table, printable};

const ROW_HEIGHT: f64 = 30.0;
const TEXT_COLUMNS: usize = 80;

impl Schedule {
    /// Writes a Gantt chart as SVG.
    ///
    /// # Errors
    /// If `out` cannot be written.
    pub fn write_gantt(&self, mut out: impl Write) -> io::Result<()> {
        let rows = self.rows();
        let labels: Vec<_> = rows.iter().map(|bookings| bookings[0].processor.clone()).collect();
        let chart = Chart::open(&mut out, &labels, ROW_HEIGHT, self.makespan, |time| self.show(time))?;
        for (row, bookings) in rows.iter().enumerate() {
            for Booking { task, start, finish, task_index, .. } in bookings {
                // A pixel apart from the next one, and visible even if it takes no time.
                let (x, width) = (chart.x(*start), (chart.x(*finish) - chart.x(*start) - 1.0).max(1.0));
                let tip = format!("{task}: {} to {}", self.show(*start), self.show(*finish));
                let bounds = [x, chart.top(row) + 3.0, width, ROW_HEIGHT - 6.0];
                svg::rectangle(&mut out, bounds, PALETTE[task_index % PALETTE.len()], &tip)?;
                if svg::fits(task, width) {
                    let (x, y, task) = (x + width / 2.0, chart.middle(row) + 4.0, Escaped(task));
                    writeln!(
                        out,
                        r##"<text x="{x:.1}" y="{y}" text-anchor="middle" fill="#fff" font-weight="bold">{task}</text>"##
                    )?;
                }
            }
        }
        writeln!(out, "</svg>")
    }

    /// A line for each processor, such as `P1  [1====]   [4==]`.
    pub(super) fn text_chart(&self) -> Table {
        let column = |time: f64| (time / self.makespan * TEXT_COLUMNS as f64).round() as usize;
        let line = |bookings: Vec<&Booking>| {
            let mut cells = [' '; TEXT_COLUMNS];
            for booking in &bookings {
                match &mut cells[column(booking.start)..column(booking.finish)] {
                    [] => {}
                    [only] => *only = '|',
                    [first, inside @ .., last] => {
                        (*first, *last) = ('[', ']');
                        inside.fill('=');
                        if booking.task.chars().count() <= inside.len() {
                            inside
                                .iter_mut()
                                .zip(printable(&booking.task).chars())
                                .for_each(|(cell, c)| *cell = c);
                        }
                    }
                }
            }
            [bookings[0].processor.clone(), String::from_iter(cells)]
        };
        let axis = format!("0{:>1$}", self.show(self.makespan), TEXT_COLUMNS - 1);
        Table::new(&["", &axis], &[""; 0]).with_rows(self.rows().into_iter().map(line))
    }

    fn rows(&self) -> Vec<Vec<&Booking>> {
        let mut rows: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        self.tasks.iter().for_each(|booking| rows.entry(booking.processor_index).or_default().push(booking));
        rows.into_values().collect()
    }
}
