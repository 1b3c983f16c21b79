//! The right-looking loop, with a look-ahead of one panel.
//!
//! The owner of the next panel updates and factors it first, and sends it on its way. Everyone's update
//! with the current panel then hides that work and the broadcast.

use std::collections::VecDeque;
use std::ops::Range;

use faer::Mat;
use faer::reborrow::Reborrow;
use tierlink::Request;

use super::panel::{self, Message};
use super::update::{Factored, update};
use super::{Factorization, Progress};
use crate::Result;
use crate::grid::{Step, view_mut};
use crate::kernel::Kernels;

/// Broadcasts that a root may have unfinished. With two, a slow link has the next panel queued behind
/// the current one.
const SENDS_IN_FLIGHT: usize = 2;
/// The most panels that a rank has in memory: those, the current one, and the next.
pub(crate) const PANEL_BUFFERS: usize = SENDS_IN_FLIGHT + 2;

type Broadcast = Request<'static, Vec<f64>>;

enum Coming {
    Own(Panel),
    Sent(Broadcast),
    NotNeeded,
}

struct Panel {
    swaps: Vec<usize>,
    values: Values,
}

enum Values {
    /// The diagonal block. The rest is in our matrix.
    Own(Mat<f64>),
    Received(Message),
}

pub(super) struct Pipeline<'a> {
    state: &'a mut Factorization,
    kernels: Kernels,
    sends: VecDeque<Broadcast>,
    /// Buffers to use again, since fresh ones cost a page fault for every page.
    spare: Vec<Vec<f64>>,
}

impl<'a> Pipeline<'a> {
    pub fn new(state: &'a mut Factorization) -> Self {
        Self { state, kernels: Kernels::default(), sends: VecDeque::new(), spare: Vec::new() }
    }

    /// Carries out the remaining steps, of which there is at least one, up to the one that `is_last`. It
    /// leaves nothing in flight.
    pub fn run(
        mut self,
        is_last: &mut dyn FnMut(Progress) -> Result<bool>,
        observe: &mut dyn FnMut(Progress),
    ) -> Result<()> {
        let (local_cols, steps) = (self.state.matrix.local_shape().cols, self.state.grid.steps());
        let mut coming = self.start(self.state.done)?;
        for number in self.state.done..steps {
            let step = self.state.grid.step(number);
            let goes_on = !is_last(self.state.progress())? && number + 1 < steps;
            let panel = self.wait(coming, &step)?;
            let next = goes_on.then(|| self.state.grid.step(number + 1));
            let urgent_end = match &next {
                // With one grid column nobody waits for the panel, and two updates cost more than one.
                Some(_) if self.state.grid.across.size() == 1 => local_cols,
                Some(next) => next.right,
                None => step.right,
            };

            self.update(&step, panel.as_ref(), step.right..urgent_end)?;
            coming = if next.is_some() { self.start(number + 1)? } else { Coming::NotNeeded };
            self.update(&step, panel.as_ref(), urgent_end..local_cols)?;

            if let Some(Panel { values: Values::Received(message), .. }) = panel {
                self.spare.push(message.values);
            }
            self.state.done = number + 1;
            let progress = self.state.progress();
            self.state.matrix.comm().report_progress(Factorization::SENSOR, progress.fraction());
            observe(progress);
            if !goes_on {
                break;
            }
        }
        self.sends.into_iter().try_for_each(|send| send.wait().map(drop))?;
        Ok(())
    }

    /// Factors the panel of step `number` if it is ours, and starts its broadcast.
    fn start(&mut self, number: usize) -> Result<Coming> {
        let Factorization { grid, audiences, matrix, swaps, pivoting, .. } = &mut *self.state;
        let step = grid.step(number);
        let Some((audience, root)) = audiences.at(number, step.cols.owner) else {
            return Ok(Coming::NotNeeded);
        };
        while let Some(oldest) = self.sends.pop_front() {
            if self.sends.len() + 1 < SENDS_IN_FLIGHT && !oldest.is_finished() {
                self.sends.push_front(oldest);
                break;
            }
            self.spare.push(oldest.wait()?);
        }
        let mut message =
            Message::sized(self.spare.pop().unwrap_or_default(), &step, matrix.local_shape().rows);
        if grid.col != step.cols.owner {
            return Ok(Coming::Sent(audience.broadcast_async(root, message.values)));
        }

        let region = grid.down.region("lu panel");
        let columns = view_mut(matrix).get_mut(.., step.cols.local.clone());
        panel::factor(&mut self.kernels, grid, &step, *pivoting, columns, &mut message)?;
        drop(region);
        let diagonal = message.stack().get(..step.width(), ..).to_owned();
        let panel = Panel { swaps: message.swaps(), values: Values::Own(diagonal) };
        swaps[step.cols.global].copy_from_slice(&panel.swaps);
        self.sends.push_back(audience.broadcast_async(root, message.values));
        Ok(Coming::Own(panel))
    }

    fn wait(&self, coming: Coming, step: &Step) -> Result<Option<Panel>> {
        Ok(match coming {
            Coming::Own(panel) => Some(panel),
            Coming::Sent(broadcast) => {
                let _region = self.state.grid.across.region("lu broadcast");
                let message = Message::received(broadcast.wait()?, step);
                Some(Panel { swaps: message.swaps(), values: Values::Received(message) })
            }
            Coming::NotNeeded => None,
        })
    }

    /// Applies `panel` to some local columns on its right.
    fn update(&mut self, step: &Step, panel: Option<&Panel>, columns: Range<usize>) -> Result<()> {
        let Some(Panel { swaps, values }) = panel.filter(|_| !columns.is_empty()) else { return Ok(()) };
        let Factorization { grid, matrix, meter, .. } = &mut *self.state;
        let _region = grid.down.region("lu update");
        let (left, right) = view_mut(matrix).split_at_col_mut(columns.start);
        let (diagonal, below) = match values {
            Values::Own(diagonal) => {
                (diagonal.as_ref(), left.rb().get(step.below.., step.cols.local.clone()))
            }
            Values::Received(message) => message.stack().split_at_row(step.width()),
        };
        let panel = Factored { swaps, diagonal, below };
        update(&mut self.kernels, meter, grid, step, &panel, right.get_mut(.., ..columns.len()))
    }
}
