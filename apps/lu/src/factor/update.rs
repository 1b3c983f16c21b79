//! Applying a factored panel to the columns on its right.

use std::time::Instant;

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Mat, MatMut, MatRef};

use super::swaps::RowExchange;
use crate::Result;
use crate::grid::{Grid, Step};
use crate::kernel::{Kernels, column_mut, copy};
use crate::pace::PaceMeter;

/// The most columns whose rows are exchanged at once, which bounds the memory for it.
pub(crate) const EXCHANGED_COLS: usize = 2048;
/// Columns that are swapped and then solved while their rows are still in the cache.
const CACHED_COLS: usize = 192;

/// What a rank needs of a factored panel.
pub(super) struct Factored<'a> {
    pub swaps: &'a [usize],
    /// The diagonal block's L and U.
    pub diagonal: MatRef<'a, f64>,
    /// This rank's rows of L below it.
    pub below: MatRef<'a, f64>,
}

/// Swaps the rows of `columns`, turns those level with the diagonal block into U, and updates the rest.
pub(super) fn update(
    kernels: &mut Kernels,
    meter: &mut PaceMeter,
    grid: &Grid,
    step: &Step,
    panel: &Factored,
    mut columns: MatMut<f64>,
) -> Result<()> {
    // These products are the bulk of the work, and wait for no other rank.
    let mut subtract = |kernels: &mut Kernels, c: MatMut<f64>, a: MatRef<f64>, b: MatRef<f64>| {
        let (flops, started) = (2.0 * (c.nrows() * c.ncols()) as f64 * a.ncols() as f64, Instant::now());
        kernels.subtract_product(c, a, b);
        meter.record(flops, started.elapsed());
    };
    let count = columns.ncols();
    let groups = |size: usize| (0..count).step_by(size).map(move |start| start..count.min(start + size));
    if grid.down.size() == 1 {
        for group in groups(CACHED_COLS) {
            for j in group.clone() {
                let column = column_mut(columns.rb_mut(), j);
                (step.level..).zip(panel.swaps).for_each(|(row, &pivot)| column.swap(row, pivot));
            }
            kernels.solve_lower(panel.diagonal, columns.rb_mut().get_mut(step.level..step.below, group));
        }
        let (done, rest) = columns.split_at_row_mut(step.below);
        subtract(kernels, rest, panel.below, done.rb().get(step.level.., ..));
        return Ok(());
    }

    let exchange = RowExchange::new(grid, step, panel.swaps);
    for group in groups(EXCHANGED_COLS) {
        let mut columns = columns.rb_mut().get_mut(.., group);
        let mut u = Mat::zeros(step.width(), columns.ncols());
        exchange.run(columns.rb_mut(), u.as_mut())?;
        // Every rank solves for itself, which costs less than a second round of messages.
        kernels.solve_lower(panel.diagonal, u.as_mut());
        if grid.row == step.rows.owner {
            copy(columns.rb_mut().get_mut(step.level..step.below, ..), u.as_ref());
        }
        subtract(kernels, columns.get_mut(step.below.., ..), panel.below, u.as_ref());
    }
    Ok(())
}
