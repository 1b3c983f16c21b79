//! Sends, receives and probes.
//!
//! `MPI_Cancel` succeeds for a receive that has not matched, and for a send that waits for its receive. It
//! does nothing to `MPI_Isendrecv`. As with MPICH, a count of 0 needs no datatype, `MPI_Waitall` always sets
//! `MPI_ERROR`, and `MPI_Finalize` accepts a small message that was never received and a receive that never
//! matched.

mod buffered;
mod partitioned;
mod probe;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tierlink::untyped::{self, Filter, Memory};

pub(crate) use self::buffered::{Attachment, SendBuffer};
pub(crate) use self::partitioned::{Pairs, partitioned_receive, partitioned_send};
pub(crate) use self::probe::{Message, Wait, matched_probe, probe};
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::error::{Class, Error, Result};
use crate::request::{self, Request};
use crate::status::{Peer, Status, Tag};
use crate::{call, process};

/// When a send finishes. A ready send is a standard one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Standard,
    /// Not before a receive has matched it.
    Synchronous,
    /// At once, since it sends a copy.
    Buffered,
}

/// Where a send goes, checked against its communicator.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Destination {
    /// `None` for `MPI_PROC_NULL`.
    world_rank: Option<usize>,
    tag: u32,
}

/// Which messages a receive or a probe accepts, checked against its communicator. `None` for `MPI_PROC_NULL`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Source(Option<Filter>);

impl Destination {
    #[inline(always)]
    pub fn new(comm: &Comm, to: Peer, tag: Tag) -> Result<Self> {
        let world_rank = match to {
            Peer::Rank(rank) => Some(comm.peers().world_rank(rank)?),
            Peer::Null => None,
            Peer::Any | Peer::Root => {
                return Err(Error::new(Class::Rank, "a send needs a rank or MPI_PROC_NULL"));
            }
        };
        Ok(Self { world_rank, tag: tag.value()? })
    }
}

impl Source {
    #[inline(always)]
    pub fn new(comm: &Comm, from: Peer, tag: Tag) -> Result<Self> {
        let tag = tag.filter()?;
        Ok(Self(match from {
            Peer::Rank(rank) => Some(Filter { source: Some(comm.peers().world_rank(rank)?), tag }),
            Peer::Any => Some(Filter { source: None, tag }),
            Peer::Null => None,
            Peer::Root => return Err(Error::new(Class::Rank, "MPI_ROOT is only for collectives")),
        }))
    }
}

#[inline(always)]
pub(crate) fn send(comm: &Comm, to: Destination, data: &Buffer, mode: Mode) -> Result<()> {
    let Some(peer) = to.world_rank else { return Ok(()) };
    if mode == Mode::Buffered {
        return send_buffered(comm, to, data);
    }
    let (tasks, is_synchronous) = (process::tasks()?, mode == Mode::Synchronous);
    let is_interrupted = || !tasks.is_idle();
    let waited = untyped::send(
        comm.all(),
        call::current(),
        peer,
        to.tag,
        data.memory(),
        is_synchronous,
        is_interrupted,
    )?;
    tasks.result_of(waited).map(drop)
}

#[inline(always)]
pub(crate) fn start_send(comm: &Arc<Comm>, to: Destination, data: &Buffer, mode: Mode) -> Result<Request> {
    let send = match mode {
        Mode::Buffered if to.world_rank.is_some() => send_buffered(comm, to, data).map(|()| None),
        _ => start_memory(comm, to, data.memory(), mode == Mode::Synchronous),
    };
    Ok(send?.map_or_else(Request::sent, |send| Request::of_engine(send).on(comm)))
}

/// Sends a copy, for which the communicator's buffer must have room, or else its session's, or else the process's.
fn send_buffered(comm: &Comm, to: Destination, data: &Buffer) -> Result<()> {
    let process = process::current()?;
    let of_session =
        comm.group().session().and_then(|id| process.session_send_buffers.lock().get(&id).cloned());
    let own = [Some(&comm.send_buffer), of_session.as_deref()];
    let buffer =
        own.into_iter().flatten().find(|buffer| buffer.is_attached()).unwrap_or(&process.send_buffer);
    buffer.send(data.bytes(), || start_memory(comm, to, Memory::owned(data.pack()), false))
}

/// Returns `None` for a send that is done already.
#[inline(always)]
fn start_memory(
    comm: &Comm,
    to: Destination,
    data: Memory,
    synchronous: bool,
) -> Result<Option<untyped::Request>> {
    let Some(peer) = to.world_rank else { return Ok(None) };
    Ok(untyped::start_send(comm.all(), call::current(), peer, to.tag, data, synchronous)?)
}

#[inline(always)]
pub(crate) fn receive(comm: &Comm, from: Source, into: &Buffer) -> Result<Status> {
    let Some(filter) = from.0 else { return Ok(Status::of_null_process()) };
    let tasks = process::tasks()?;
    let waited = untyped::receive(comm.all(), call::current(), filter, into.memory(), || !tasks.is_idle())?;
    Ok(comm.status_of(&tasks.result_of(waited)?))
}

#[inline(always)]
pub(crate) fn start_receive(comm: &Arc<Comm>, from: Source, into: &Buffer) -> Result<Request> {
    let Some(filter) = from.0 else { return Ok(Request::done(Status::of_null_process())) };
    Ok(Request::receiving(comm, untyped::start_receive(comm.all(), call::current(), filter, into.memory())?))
}

/// A send and a receive that start together.
pub(crate) struct Exchange<'a> {
    pub to: Destination,
    /// With `None`, what the receive's buffer holds is sent, and then replaced.
    pub data: Option<&'a Buffer>,
    pub from: Source,
    pub into: &'a Buffer,
}

impl Exchange<'_> {
    pub fn run(self, comm: &Comm) -> Result<Status> {
        let _in_trace = untyped::whole_call(comm.all(), call::current());
        self.begin(comm)?.wait(comm)
    }

    pub fn start(self, comm: &Arc<Comm>) -> Result<Request> {
        let _in_trace = untyped::whole_call(comm.all(), call::current());
        let (transfers, held) = (self.begin(comm)?, comm.clone());
        let task = async move {
            let receive = transfers.receive.as_ref().ok().copied().flatten();
            for transfer in [transfers.send, receive].into_iter().flatten() {
                process::tasks()?.until_finished(transfer).await?;
            }
            transfers.wait(&held)
        };
        Ok(Request::spawn(task).on(comm))
    }

    fn begin(self, comm: &Comm) -> Result<Transfers> {
        let data = self.data.map_or_else(|| Memory::owned(self.into.pack()), Buffer::memory);
        let send = start_memory(comm, self.to, data, false)?;
        let receive =
            |filter| untyped::start_receive(comm.all(), call::current(), filter, self.into.memory());
        Ok(Transfers { send, receive: self.from.0.map(receive).transpose().map_err(Error::from) })
    }
}

/// Those of an [`Exchange`]. Both are waited for whichever fails, since the program may then free either buffer.
struct Transfers {
    send: Option<untyped::Request>,
    receive: Result<Option<untyped::Request>>,
}

impl Transfers {
    fn wait(self, comm: &Comm) -> Result<Status> {
        let received = self.receive.and_then(|receive| receive.map(request::wait).transpose());
        self.send.map(request::wait).transpose()?;
        Ok(received?.map_or(Status::of_null_process(), |message| comm.status_of(&message)))
    }
}

pub(crate) fn persistent_send(comm: &Arc<Comm>, to: Destination, data: Buffer, mode: Mode) -> Request {
    let held = comm.clone();
    Request::persistent(move || start_send(&held, to, &data, mode)).on(comm)
}

pub(crate) fn persistent_receive(comm: &Arc<Comm>, from: Source, into: Buffer) -> Request {
    let held = comm.clone();
    Request::persistent(move || start_receive(&held, from, &into)).on(comm)
}
