//! Factoring one panel on the grid column that holds it.
//!
//! Each rank works on a copy of the diagonal block stacked on its own rows below. With that block
//! repeated everywhere, only the choice of pivots needs messages.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};

use super::eliminate::{best_row, eliminate, eliminate_locally, swap_rows};
use super::swaps::RowExchange;
use super::{Pivoting, tournament};
use crate::Result;
use crate::grid::{Grid, Step};
use crate::kernel::{Kernels, copy};
use crate::number::Number;

/// A factored panel as it travels along a grid row: the stack, column by column, and then the swaps.
pub(super) struct Message<T> {
    pub values: Vec<T>,
    width: usize,
}

impl<T: Number> Message<T> {
    /// Room for the panel of `step` on a rank with `local_rows`, in `buffer`'s memory.
    pub fn sized(mut buffer: Vec<T>, step: &Step, local_rows: usize) -> Self {
        let width = step.width();
        buffer.resize((width + local_rows - step.below + 1) * width, T::zeroed());
        Self { values: buffer, width }
    }

    pub fn received(values: Vec<T>, step: &Step) -> Self {
        Self { values, width: step.width() }
    }

    pub fn stack(&self) -> MatRef<'_, T> {
        let len = self.values.len() - self.width;
        MatRef::from_column_major_slice(&self.values[..len], len / self.width, self.width)
    }

    pub fn swaps(&self) -> Vec<usize> {
        self.values[self.values.len() - self.width..].iter().map(|row| row.carried()).collect()
    }
}

/// Factors `panel`, this rank's rows of the columns of `step`, in place and into `message`.
pub(super) fn factor<T: Number>(
    kernels: &mut Kernels<T>,
    grid: &Grid,
    step: &Step,
    pivoting: Pivoting,
    mut panel: MatMut<T>,
    message: &mut Message<T>,
) -> Result<()> {
    let (width, has_diagonal) = (step.width(), grid.row == step.rows.owner);
    let len = message.values.len() - width;
    let (stack, swaps_sent) = message.values.split_at_mut(len);
    let mut stack = MatMut::from_column_major_slice_mut(stack, len / width, width);

    let swaps = if grid.down.size() == 1 {
        copy(stack.rb_mut(), panel.rb().get(step.level.., ..));
        eliminate_locally(kernels, stack.rb_mut())?.iter().map(|row| step.level + row).collect()
    } else if pivoting == Pivoting::Tournament {
        let swaps = tournament::choose_swaps(kernels, grid, step, panel.rb())?;
        RowExchange::new(grid, step, &swaps).run(panel.rb_mut(), stack.rb_mut().get_mut(..width, ..))?;
        copy(stack.rb_mut().get_mut(width.., ..), panel.rb().get(step.below.., ..));
        eliminate(kernels, stack.rb_mut(), &mut |_, _| Ok(()))?;
        swaps
    } else {
        let mut diagonal = vec![T::zeroed(); width * width];
        if has_diagonal {
            let block = panel.rb().get(step.level..step.below, ..);
            copy(MatMut::from_column_major_slice_mut(&mut diagonal, width, width), block);
        }
        grid.down.broadcast(step.rows.owner, &mut diagonal)?;
        copy(stack.rb_mut().get_mut(..width, ..), MatRef::from_column_major_slice(&diagonal, width, width));
        copy(stack.rb_mut().get_mut(width.., ..), panel.rb().get(step.below.., ..));
        let mut swaps = Vec::with_capacity(width);
        eliminate(kernels, stack.rb_mut(), &mut |stack, j| {
            pivot(grid, step, stack, j).map(|row| swaps.push(row))
        })?;
        swaps
    };

    swaps_sent.iter_mut().zip(swaps).for_each(|(sent, row)| *sent = T::carrying(row));
    copy(panel.get_mut(step.level.., ..), stack.rb().get(if has_diagonal { 0 } else { width }.., ..));
    Ok(())
}

/// Brings the best of all ranks' rows into row `j` of every stack, and returns its global index.
fn pivot<T: Number>(grid: &Grid, step: &Step, mut stack: MatMut<T>, j: usize) -> Result<usize> {
    let (diagonal, width) = (&step.rows.global, step.width());
    let own = best_row(stack.rb_mut(), j);
    let own_index =
        if own < width { diagonal.start + own } else { grid.global_row(step.below + own - width) };
    let offer: Vec<T> = stack.rb().row(own).iter().copied().chain([T::carrying(own_index)]).collect();
    let offers = grid.down.allgather(&offer)?;
    let better = |a: &&[T], b: &&[T]| {
        a[j].magnitude().total_cmp(&b[j].magnitude()).then(b[width].carried().cmp(&a[width].carried()))
    };
    let winner = offers.chunks(width + 1).max_by(better).unwrap_or(&offer);

    let index = winner[width].carried();
    if diagonal.contains(&index) {
        swap_rows(stack, j, index - diagonal.start);
    } else if index == own_index {
        swap_rows(stack, j, own);
    } else {
        stack.row_mut(j).iter_mut().zip(winner).for_each(|(value, &new)| *value = new);
    }
    Ok(index)
}
