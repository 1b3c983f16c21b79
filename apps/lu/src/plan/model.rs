//! The time that a layout will take, found by stepping through the pipeline with a clock for each grid
//! column and each site's uplink. It is meant to rank layouts.

use std::collections::BTreeMap;

use tierlink::Figures;
use tierlink_matrix::{Axis, Layout};

use super::Machines;
use crate::Pivoting;

/// The width at which an update spends as long on moving the matrix as on arithmetic.
const HALF_SPEED_WIDTH: f64 = 16.0;
/// The speed of panel and triangular work, as a part of the update's.
const NARROW_SPEED: f64 = 0.3;
/// Bytes a second at which a solve reads the factors, and rows are packed for an exchange.
const MEMORY_SPEED: f64 = 1e10;

/// A grid column, which works in lockstep.
struct Column {
    /// Seconds for one operation on every row of the matrix, divided by the rows.
    pace: f64,
    /// Seconds for one operation that each rank does for itself.
    solo_pace: f64,
    /// Seconds for a collective among its ranks, and for each byte that they exchange.
    round: f64,
    per_byte: f64,
    /// The matrix columns that it has yet to eliminate.
    cols_left: f64,
    /// When it will have done all that it was given so far.
    free: f64,
}

impl Column {
    fn new(machines: &Machines, layout: &Layout, col: usize) -> Self {
        let (grid, rows) = (layout.grid(), layout.rows());
        let flops = |row| machines.flops(layout.rank_at(row, col));
        let (link, spans_sites) = column_link(machines, layout, col);
        let (round, per_byte) = match (grid.rows, spans_sites) {
            (1, _) => (0.0, 0.0),
            // All grid columns then share the uplinks.
            (_, true) => (link.latency.as_secs_f64(), grid.cols as f64 / link.bandwidth),
            (ranks, false) => (
                link.latency.as_secs_f64() * f64::from(ranks.ilog2() + 1),
                1.0 / link.bandwidth + 3.0 / MEMORY_SPEED,
            ),
        };
        Self {
            pace: (0..grid.rows).map(|row| share(rows, row) / flops(row)).fold(0.0, f64::max),
            solo_pace: (0..grid.rows).map(|row| 1.0 / flops(row)).fold(0.0, f64::max),
            round,
            per_byte,
            cols_left: layout.cols().local_len(col) as f64,
            free: 0.0,
        }
    }

    fn factor(&self, pivoting: Pivoting, rows: f64, width: f64) -> f64 {
        let arithmetic = rows * width * width * self.pace / NARROW_SPEED;
        match pivoting {
            Pivoting::Partial => arithmetic + width * self.round + 16.0 * width * width * self.per_byte,
            Pivoting::Tournament => {
                2.0 * arithmetic + 3.0 * self.round + 16.0 * width * width * self.per_byte
            }
        }
    }

    fn update(&self, rows: f64, width: f64, cols: f64) -> f64 {
        let product = 2.0 * rows * (width + HALF_SPEED_WIDTH) * self.pace;
        let triangle = width * width * self.solo_pace / NARROW_SPEED;
        self.round + cols * (product + triangle + 8.0 * width * self.per_byte)
    }
}

/// The link between the two ends of a grid column, and whether they are in different sites.
pub(super) fn column_link(machines: &Machines, layout: &Layout, col: usize) -> (Figures, bool) {
    let (first, last) = (layout.rank_at(0, col), layout.rank_at(layout.grid().rows - 1, col));
    (machines.link(first, last), machines.site(first) != machines.site(last))
}

fn share(axis: &Axis, owner: usize) -> f64 {
    axis.local_len(owner) as f64 / axis.size() as f64
}

/// The seconds to factor and solve.
pub(super) fn predict(machines: &Machines, layout: &Layout, pivoting: Pivoting) -> f64 {
    let (grid, size, cols) = (layout.grid(), layout.shape().rows, layout.cols());
    let mut columns: Vec<Column> = (0..grid.cols).map(|col| Column::new(machines, layout, col)).collect();
    let largest_share = (0..grid.rows).map(|row| share(layout.rows(), row)).fold(0.0, f64::max);
    // The busiest grid row has more than its share of the last rows, by up to a block.
    let imbalance = (cols.block_size() * (grid.rows - 1)) as f64 / 2.0;
    // The slower of the links along the first and last grid rows, and the site that it leaves, if any.
    let route = |from: usize, to: usize| {
        let [first, last] = [0, grid.rows - 1].map(|row| {
            let (a, b) = (layout.rank_at(row, from), layout.rank_at(row, to));
            (machines.link(a, b), (machines.site(a) != machines.site(b)).then(|| machines.site(a)))
        });
        if first.0.bandwidth <= last.0.bandwidth { first } else { last }
    };

    let mut uplink_free = BTreeMap::new();
    let first = cols.block(0);
    let mut ready = columns[first.owner].factor(pivoting, size as f64, first.global.len() as f64);
    let mut solve = 0.0;
    for number in 0..cols.block_count() {
        let (panel, next) = (cols.block(number), cols.block(number + 1));
        let (width, next_width) = (panel.global.len() as f64, next.global.len() as f64);
        let rows = (size - panel.global.end) as f64 + imbalance;
        let bytes = 8.0 * width * (size - panel.global.start) as f64;
        columns[panel.owner].cols_left -= width;

        let (sent, mut crossed) = (ready, None);
        for (col, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.cols_left > 0.0) {
            let arrival = match route(panel.owner, col) {
                _ if col == panel.owner => sent,
                (link, None) => sent + link.latency.as_secs_f64() + bytes * largest_share / link.bandwidth,
                (link, Some(site)) => {
                    let left = *crossed.get_or_insert_with(|| {
                        let free = uplink_free.entry(site).or_insert(0.0);
                        *free = sent.max(*free) + bytes / link.bandwidth;
                        *free
                    });
                    left + link.latency.as_secs_f64()
                }
            };
            let start = column.free.max(arrival);
            column.free = start + column.update(rows, width, column.cols_left);
            if col == next.owner {
                let factor = column.factor(pivoting, rows, next_width);
                ready = start + column.update(rows, width, next_width) + factor;
                column.free += factor;
            }
        }

        solve += 3.0 * columns[panel.owner].round + 8.0 * width * size as f64 * largest_share / MEMORY_SPEED;
        if next_width > 0.0 && next.owner != panel.owner {
            let (link, _) = route(panel.owner, next.owner);
            solve += 2.0 * (link.latency.as_secs_f64() + 8.0 * size as f64 / link.bandwidth);
        }
    }
    columns.iter().map(|column| column.free).fold(ready, f64::max) + solve
}
