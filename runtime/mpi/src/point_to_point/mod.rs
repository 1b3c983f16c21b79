//! Sends, receives and probes.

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
    match to.world_rank {
        Some(peer) if mode != Mode::Buffered && request::is_idle() => Ok(untyped::send(
            comm.all(),
            call::current(),
            peer,
            to.tag,
            data.memory(),
            mode == Mode::Synchronous,
        )?),
        _ => start_transfer(comm, to, data, mode)?.map_or(Ok(()), |send| request::wait(send).map(drop)),
    }
}

#[inline(always)]
pub(crate) fn start_send(comm: &Arc<Comm>, to: Destination, data: &Buffer, mode: Mode) -> Result<Request> {
    Ok(match start_transfer(comm, to, data, mode)? {
        Some(send) => Request::of_engine(send).on(comm),
        None => Request::done(Status::empty()),
    })
}

/// Returns `None` for a send that is done already.
#[inline(always)]
fn start_transfer(
    comm: &Comm,
    to: Destination,
    data: &Buffer,
    mode: Mode,
) -> Result<Option<untyped::Request>> {
    if mode == Mode::Buffered && to.world_rank.is_some() {
        let own = [Some(&comm.send_buffer), comm.session_send_buffer.as_deref()];
        let buffer = own.into_iter().flatten().find(|buffer| buffer.is_attached());
        let buffer = buffer.unwrap_or(&process::current()?.send_buffer);
        return buffer
            .send(data.bytes(), || start_memory(comm, to, Memory::owned(data.pack()), false))
            .map(|()| None);
    }
    start_memory(comm, to, data.memory(), mode == Mode::Synchronous)
}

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
    let message = match request::is_idle() {
        true => untyped::receive(comm.all(), call::current(), filter, into.memory())?,
        false => request::wait(untyped::start_receive(comm.all(), call::current(), filter, into.memory())?)?,
    };
    Ok(comm.status_of(&message))
}

#[inline(always)]
pub(crate) fn start_receive(comm: &Arc<Comm>, from: Source, into: &Buffer) -> Result<Request> {
    let Some(filter) = from.0 else { return Ok(Request::done(Status::of_null_process())) };
    Ok(Request::receiving(comm, untyped::start_receive(comm.all(), call::current(), filter, into.memory())?))
}

/// A send and a receive that have started together.
pub(crate) struct Exchange {
    send: Option<untyped::Request>,
    receive: Result<Option<untyped::Request>>,
}

/// With no data to send, what the receive's buffer holds is sent, and then replaced.
pub(crate) fn exchange(
    comm: &Comm,
    (to, send_tag, data): (Peer, Tag, Option<&Buffer>),
    (from, receive_tag, into): (Peer, Tag, &Buffer),
) -> Result<Exchange> {
    let (to, from) = (Destination::new(comm, to, send_tag)?, Source::new(comm, from, receive_tag)?);
    let data = match data {
        Some(data) => data.memory(),
        None => Memory::owned(into.pack()),
    };
    let send = start_memory(comm, to, data, false)?;
    let receive =
        from.0.map(|filter| untyped::start_receive(comm.all(), call::current(), filter, into.memory()));
    Ok(Exchange { send, receive: receive.transpose().map_err(Error::from) })
}

/// Both transfers are waited for whichever fails, since the program may then free either buffer.
impl Exchange {
    pub fn wait(self, comm: &Comm) -> Result<Status> {
        let received = self.receive.and_then(|receive| receive.map(request::wait).transpose());
        self.send.map(request::wait).transpose()?;
        Ok(received?.map_or(Status::of_null_process(), |message| comm.status_of(&message)))
    }

    pub fn into_request(self, comm: &Arc<Comm>) -> Request {
        let held = comm.clone();
        let task = async move {
            let receive = self.receive.as_ref().ok().copied().flatten();
            for transfer in [self.send, receive].into_iter().flatten() {
                process::tasks()?.until_finished(transfer).await?;
            }
            self.wait(&held)
        };
        Request::spawn(task).on(comm)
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
