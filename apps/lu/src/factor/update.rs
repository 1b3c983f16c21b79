//! Applying a factored panel to the columns on its right.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Mat, MatMut, MatRef};

use super::swaps::RowExchange;
use crate::Result;
use crate::grid::{Grid, Step};
use crate::kernel::{Aside, Kernels, copy};
use crate::number::Number;
use crate::pace::PaceMeter;

/// The most columns whose rows are exchanged at once, which bounds the memory for it.
pub(crate) const EXCHANGED_COLS: usize = 2048;

/// What a rank needs of a factored panel.
pub(super) struct Factored<'a, T> {
    pub step: &'a Step,
    pub swaps: &'a [usize],
    /// The diagonal block's L and U.
    pub diagonal: MatRef<'a, T>,
    /// This rank's rows of L below it.
    pub below: MatRef<'a, T>,
}

pub(super) struct Updater<'a, T> {
    pub grid: &'a Grid,
    pub kernels: Kernels<T>,
    pub meter: &'a mut PaceMeter,
}

impl<T: Number> Updater<'_, T> {
    /// Swaps the rows of `columns`, turns those level with the diagonal block into U, and updates the rest.
    ///
    /// The calling thread does `aside` while the others begin to multiply. No message of the update is in flight then.
    pub fn update(
        &mut self,
        panel: Option<&Factored<T>>,
        mut columns: MatMut<T>,
        mut aside: Aside,
    ) -> Result<()> {
        let Some(panel) = panel.filter(|_| columns.ncols() > 0) else {
            aside.into_iter().for_each(|aside| aside());
            return Ok(());
        };
        let (grid, step) = (self.grid, panel.step);
        let _region = grid.down.region("lu update");
        if grid.down.size() == 1 {
            self.kernels.swap_and_solve_lower(panel.diagonal, columns.rb_mut(), step.level, panel.swaps);
            let (done, rest) = columns.split_at_row_mut(step.below);
            self.subtract(aside, rest, panel.below, done.rb().get(step.level.., ..));
            return Ok(());
        }

        let (exchange, count) = (RowExchange::new(grid, step, panel.swaps), columns.ncols());
        for start in (0..count).step_by(EXCHANGED_COLS) {
            let mut columns = columns.rb_mut().get_mut(.., start..count.min(start + EXCHANGED_COLS));
            let mut u = Mat::zeros(step.width(), columns.ncols());
            exchange.run(columns.rb_mut(), u.as_mut())?;
            // Every rank solves for itself, which costs less than a second round of messages.
            self.kernels.solve_lower(panel.diagonal, u.as_mut());
            if grid.row == step.rows.owner {
                copy(columns.rb_mut().get_mut(step.level..step.below, ..), u.as_ref());
            }
            self.subtract(aside.take(), columns.get_mut(step.below.., ..), panel.below, u.as_ref());
        }
        Ok(())
    }

    /// These products are the bulk of the work, and wait for no other rank. So they give the pace.
    fn subtract(&mut self, aside: Aside, c: MatMut<T>, a: MatRef<T>, b: MatRef<T>) {
        self.kernels.subtract_product_after(aside, c, (a, b), &self.meter.start());
    }
}
