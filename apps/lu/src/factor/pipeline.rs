//! The right-looking loop, with a look-ahead of one panel.
//!
//! The owner of the next panel updates and factors it first, and sends it on its way. Everyone's update
//! with the current panel then hides that work and the broadcast. A rank with several threads factors on
//! one, while the others go on with that update.

use std::collections::VecDeque;

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Mat, MatMut, MatRef};
use tierlink::Request;

use super::audience::Audiences;
use super::panel::{self, Message};
use super::update::{Factored, Updater};
use super::{Factorization, Pivoting, Progress};
use crate::Result;
use crate::grid::{Grid, Step, view_mut};
use crate::kernel::Kernels;
use crate::number::Number;

/// Broadcasts that a root may have unfinished. With two, a slow link has the next panel queued behind
/// the current one.
const SENDS_IN_FLIGHT: usize = 2;
/// The most panels that a rank has in memory: those, the current one, and the next.
pub(crate) const PANEL_BUFFERS: usize = SENDS_IN_FLIGHT + 2;

type Broadcast<T> = Request<'static, Vec<T>>;

enum Coming<T> {
    Own(Panel<T>),
    Sent(Broadcast<T>),
    NotNeeded,
}

struct Panel<T> {
    swaps: Vec<usize>,
    values: Values<T>,
}

enum Values<T> {
    /// The diagonal block. The rest is in our matrix.
    Own(Mat<T>),
    Received(Message<T>),
}

impl<T: Number> Panel<T> {
    /// Its parts, given our columns up to those of its `step`.
    fn factored<'a>(&'a self, step: &'a Step, finished: MatRef<'a, T>) -> Factored<'a, T> {
        let (diagonal, below) = match &self.values {
            Values::Own(diagonal) => (diagonal.as_ref(), finished.get(step.below.., step.cols.local.clone())),
            Values::Received(message) => message.stack().split_at_row(step.width()),
        };
        Factored { step, swaps: &self.swaps, diagonal, below }
    }
}

/// Carries out the remaining steps, of which there is at least one, up to the one that `is_last`. It
/// leaves nothing in flight.
pub(crate) fn run<T: Number>(
    state: &mut Factorization<T>,
    is_last: &mut dyn FnMut(Progress) -> Result<bool>,
    observe: &mut dyn FnMut(Progress),
) -> Result<()> {
    let Factorization { matrix, grid, audiences, pivoting, swaps, done, meter, threads, overlaps, .. } =
        state;
    let (comm, grid, overlaps) = (matrix.comm().clone(), &*grid, *overlaps);
    let mut matrix = view_mut(matrix);
    let mut updater = Updater { grid, kernels: Kernels::new(*threads), meter };
    let (kernels, sends, spare) = (Kernels::new(1), VecDeque::new(), Vec::new());
    let mut panels = Panels { grid, audiences, pivoting: *pivoting, swaps, kernels, sends, spare };

    let first = grid.layout.cols().count_below(grid.col, Progress::after(grid, *done).columns_done);
    let mut coming = panels.start(*done, matrix.rb_mut().get_mut(.., first..))?;
    for number in *done..grid.steps() {
        let step = grid.step(number);
        let goes_on = !is_last(Progress::after(grid, number))? && number + 1 < grid.steps();
        let panel = panels.wait(coming, &step)?;
        let urgent_end = match goes_on {
            // With one grid column and one thread nobody waits for the panel, and two updates cost more than one.
            true if grid.across.size() == 1 && !overlaps => matrix.ncols(),
            true => grid.step(number + 1).right,
            false => step.right,
        };
        let (finished, right) = matrix.rb_mut().split_at_col_mut(step.right);
        let (mut urgent, rest) = right.split_at_col_mut(urgent_end - step.right);
        let factored = panel.as_ref().map(|panel| panel.factored(&step, finished.rb()));

        updater.update(factored.as_ref(), urgent.rb_mut(), None)?;
        let (mut started, is_aside) = (Ok(Coming::NotNeeded), overlaps && urgent.ncols() > 0);
        let mut start = || started = panels.start(number + 1, urgent.rb_mut());
        if is_aside {
            updater.update(factored.as_ref(), rest, Some(&mut start))?;
            coming = started?;
        } else {
            goes_on.then(start);
            coming = started?;
            updater.update(factored.as_ref(), rest, None)?;
        }

        if let Some(Panel { values: Values::Received(message), .. }) = panel {
            panels.spare.push(message.values);
        }
        *done = number + 1;
        let progress = Progress::after(grid, *done);
        comm.report_progress(Factorization::SENSOR, progress.fraction());
        observe(progress);
        if !goes_on {
            break;
        }
    }
    panels.sends.into_iter().try_for_each(|send| send.wait().map(drop))?;
    Ok(())
}

/// Factors, sends and receives panels.
struct Panels<'a, T> {
    grid: &'a Grid,
    audiences: &'a Audiences,
    pivoting: Pivoting,
    swaps: &'a mut [usize],
    kernels: Kernels<T>,
    sends: VecDeque<Broadcast<T>>,
    /// Buffers to use again, since fresh ones cost a page fault for every page.
    spare: Vec<Vec<T>>,
}

impl<T: Number> Panels<'_, T> {
    /// Starts the broadcast of the panel of step `number`. If it is ours, it is factored first, at the left of `columns`.
    fn start(&mut self, number: usize, columns: MatMut<T>) -> Result<Coming<T>> {
        let (grid, step) = (self.grid, self.grid.step(number));
        let Some((audience, root)) = self.audiences.at(number, step.cols.owner) else {
            return Ok(Coming::NotNeeded);
        };
        while let Some(oldest) = self.sends.pop_front() {
            if self.sends.len() + 1 < SENDS_IN_FLIGHT && !oldest.is_finished() {
                self.sends.push_front(oldest);
                break;
            }
            self.spare.push(oldest.wait()?);
        }
        let mut message = Message::sized(self.spare.pop().unwrap_or_default(), &step, columns.nrows());
        if grid.col != step.cols.owner {
            return Ok(Coming::Sent(audience.broadcast_async(root, message.values)));
        }

        let region = grid.down.region("lu panel");
        let columns = columns.subcols_mut(0, step.width());
        panel::factor(&mut self.kernels, grid, &step, self.pivoting, columns, &mut message)?;
        drop(region);
        let diagonal = message.stack().get(..step.width(), ..).to_owned();
        let panel = Panel { swaps: message.swaps(), values: Values::Own(diagonal) };
        self.swaps[step.cols.global].copy_from_slice(&panel.swaps);
        self.sends.push_back(audience.broadcast_async(root, message.values));
        Ok(Coming::Own(panel))
    }

    fn wait(&self, coming: Coming<T>, step: &Step) -> Result<Option<Panel<T>>> {
        Ok(match coming {
            Coming::Own(panel) => Some(panel),
            Coming::Sent(broadcast) => {
                let _region = self.grid.across.region("lu broadcast");
                let message = Message::received(broadcast.wait()?, step);
                Some(Panel { swaps: message.swaps(), values: Values::Received(message) })
            }
            Coming::NotNeeded => None,
        })
    }
}
