//! Handing a task to the engine, for a blocking or an async call. A [`Scope`](super::Scope) has the third way.

use super::Comm;
use super::ids::Ids;
use super::request::{Conversion, Request};
use crate::engine::RequestId;
use crate::engine::task::Outcome;
use crate::error::{CallSite, Result};
use crate::raw::{self, Mode, Task};

/// What can start a task whose buffers live for `'a`, without waiting for it.
pub(super) trait StartTask<'a> {
    /// Returns `None` for a send that was done as soon as it started.
    fn start_task(&self, call: CallSite, task: impl Task<'a>) -> Result<Option<RequestId>>;
}

impl StartTask<'static> for Comm {
    fn start_task(&self, call: CallSite, mut task: impl Task<'static>) -> Result<Option<RequestId>> {
        let mut engine = self.driver().enter(call)?;
        raw::spawn(&mut engine, call, self.state.context, &mut task, Mode::NonBlocking)
    }
}

impl Comm {
    /// A blocking call: runs the task to its end.
    #[inline(always)]
    pub(super) fn run_task<'a, O>(
        &self,
        call: CallSite,
        mut task: Result<impl Task<'a>>,
        convert: impl FnOnce(&Self, Outcome) -> Result<O>,
    ) -> Result<O> {
        let outcome = match &mut task {
            Ok(task) => raw::run(&mut self.driver().enter(call)?, call, self.state.context, task),
            Err(error) => Err(error.clone()),
        };
        outcome.and_then(|outcome| convert(self, outcome)).map_err(|error| error.at(call))
    }

    /// An async call: starts a task that borrows nothing.
    pub(super) fn spawn_task<O>(
        &self,
        call: CallSite,
        task: Result<impl Task<'static>>,
        convert: impl FnOnce(&Self, Outcome) -> Result<O> + Send + 'static,
    ) -> Request<'static, O> {
        let id = task.and_then(|task| self.start_task(call, task));
        Request::owning(self, call, id.map(Ids::from), Conversion::new(convert))
    }
}
