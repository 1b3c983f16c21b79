//! Collectives. Each is a checked description with one way to start it, which its three forms share.
//!
//! | module | job |
//! | --- | --- |
//! | [`movement`], [`reduction`], [`neighbour`] | The descriptions |
//! | [`inter`] | The operations between two groups that take several stages |
//! | [`even`], [`varied`] | One of tierlink's plans on buffers of any datatype |
//! | [`arguments`], [`started`] | What they share |
//!
//! Whatever has a place in the communicator's order takes it when the operation starts, even if it belongs to a later stage.
//!
//! Under `MPI_ERRORS_RETURN`, a call with a bad argument or overlapping buffers counts as not made on that
//! rank. If ranks disagree on a count, a type or an operator, those whose results that spoils get
//! `MPI_ERR_TRUNCATE` or `MPI_ERR_NOT_SAME`. The communicator then stays usable only if the ranks chose the
//! same algorithm and did not cut their blocks into segments. Otherwise, and if they disagree on the call or
//! the root, every later call of the rank that notices fails too.

mod arguments;
mod even;
mod inter;
mod movement;
mod neighbour;
mod reduction;
mod started;
#[cfg(test)]
mod tests;
mod varied;

use std::sync::Arc;

use tierlink::untyped;

pub(crate) use self::arguments::{Blocks, Root};
pub(crate) use self::movement::{Allgather, Alltoall, Barrier, Broadcast, Gather, Scatter};
pub(crate) use self::neighbour::Exchange;
pub(crate) use self::reduction::{ReduceScatter, Reduction};
use self::started::{Mode, Started};
use crate::call;
use crate::comm::Comm;
use crate::error::Result;
use crate::request::{self, Request};
use crate::status::Status;

/// A collective call with its arguments, for the communicator that they were checked against or a copy of it.
pub(crate) trait Collective: Send + Sync + Sized + 'static {
    /// For the forms below to call.
    fn begin(&self, comm: &Arc<Comm>, mode: Mode) -> Result<Started>;

    /// The blocking form.
    #[inline(always)]
    fn run(self, comm: &Arc<Comm>) -> Result<()> {
        let _in_trace = untyped::whole_call(comm.all(), call::current());
        match self.begin(comm, Mode::Blocking)? {
            Started::Done => Ok(()),
            Started::Engine(request) => request::wait(request).map(drop),
            Started::Stages(stages) => request::block_on(stages),
        }
    }

    /// The non-blocking form.
    fn start(&self, comm: &Arc<Comm>) -> Result<Request> {
        let _in_trace = untyped::whole_call(comm.all(), call::current());
        let request = match self.begin(&comm.for_non_blocking()?, Mode::NonBlocking)? {
            Started::Done => Request::done(Status::empty()),
            Started::Engine(request) => Request::of_engine(request),
            Started::Stages(stages) => Request::spawn(async { stages.await.map(|()| Status::empty()) }),
        };
        Ok(request.on(comm))
    }

    /// The persistent form. Ranks may start their persistent collectives in different orders, so each has a communicator
    /// to itself.
    fn persistent(self, comm: &Arc<Comm>) -> Result<Request> {
        let own = Arc::new(comm.dependent_copy()?);
        Ok(Request::persistent(move || self.start(&own)).on(comm))
    }
}
