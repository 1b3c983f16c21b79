//! The three ways to run a [`FixedCall`]: blocking, in a scope, and async. With no input, each works in place.

use super::fixed_blocks::{FixedCall, OptionalOperator};
use crate::api::ids::Ids;
use crate::api::request::{Conversion, Request};
use crate::api::values::owned;
use crate::api::{Comm, Scope};
use crate::element::Element;
use crate::error::{CallSite, Result};
use crate::memory::SpanMut;
use crate::raw::{self, Vectors};

impl Comm {
    #[inline(always)]
    pub(super) fn run_collective<T: Element>(
        &self,
        call: CallSite,
        description: FixedCall<T, impl OptionalOperator>,
        input: Option<&[T]>,
        output: &mut [T],
    ) -> Result<()> {
        let task = description.shape.task(self, description.operator.borrowed(), input, SpanMut::of(output));
        self.run_task(call, task, |_, _| Ok(()))
    }

    /// As `run_collective`, into a new vector.
    pub(in crate::api) fn run_to_vec<T: Element>(
        &self,
        call: CallSite,
        description: FixedCall<T, impl OptionalOperator>,
        input: &[T],
    ) -> Result<Vec<T>> {
        let mut output = description.shape.new_output(self, input).map_err(|error| error.at(call))?;
        self.run_collective(call, description, Some(input), &mut output)?;
        Ok(output)
    }

    /// The engine keeps the vectors until the collective is done, and then `convert` gets the output.
    pub(in crate::api) fn spawn_collective<T: Element, R>(
        &self,
        call: CallSite,
        description: FixedCall<T, impl OptionalOperator + 'static>,
        input: Option<Vec<T>>,
        output: Result<Vec<T>>,
        convert: impl FnOnce(Vec<T>) -> Result<R> + Send + 'static,
    ) -> Request<'static, R> {
        let FixedCall { shape, operator } = description;
        let id = output.and_then(|output| {
            raw::spawn_owning(self.driver(), call, self.state.context, (input, output), |input, output| {
                shape.task(self, operator.owned(), input, SpanMut::of(output))
            })
        });
        let conversion = Conversion::new(|_, outcome| convert(owned::<Vectors<T>>(outcome)?.1));
        Request::owning(self, call, id.map(Ids::from), conversion)
    }

    /// As `spawn_collective`, into a new vector.
    pub(in crate::api) fn spawn_to_vec<T: Element, R>(
        &self,
        call: CallSite,
        description: FixedCall<T, impl OptionalOperator + 'static>,
        input: Vec<T>,
        convert: impl FnOnce(Vec<T>) -> Result<R> + Send + 'static,
    ) -> Request<'static, R> {
        let output = description.shape.new_output(self, &input);
        self.spawn_collective(call, description, Some(input), output, convert)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// The request hands `output` back.
    pub(super) fn start_collective<T: Element>(
        &self,
        call: CallSite,
        description: FixedCall<T, impl OptionalOperator + 'scope>,
        input: Option<&'scope [T]>,
        output: &'scope mut [T],
    ) -> Result<Request<'scope, &'scope mut [T]>> {
        let FixedCall { shape, operator } = description;
        let task = |output| shape.task(self.comm, operator.owned(), input, output);
        self.start_on(call, output, task, |_, output, _| Ok(output))
    }
}
