//! Sends, receives and probes.

use std::sync::Arc;

use super::request::wait_for;
use crate::abi::*;
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::info::Info;
use crate::point_to_point::{self, Destination, Exchange, Message, Mode, Source, Wait};
use crate::request::Request;
use crate::status::{Peer, Tag};

object!(Message, MESSAGE, {
    fn named(name: &str) -> Result<Option<Self>> {
        Ok((name == "MPI_MESSAGE_NO_PROC").then_some(Message::OfNullProcess))
    }

    fn name(&self) -> Option<&'static str> {
        matches!(self, Message::OfNullProcess).then_some("MPI_MESSAGE_NO_PROC")
    }
});

#[inline(always)]
pub fn send(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Comm,
) -> Result<()> {
    let to = Destination::new(comm, dest, tag)?;
    point_to_point::send(comm, to, &buf.message(count, datatype)?, Mode::Standard)
}

pub fn ssend(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Comm,
) -> Result<()> {
    let to = Destination::new(comm, dest, tag)?;
    point_to_point::send(comm, to, &buf.message(count, datatype)?, Mode::Synchronous)
}

pub fn bsend(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Comm,
) -> Result<()> {
    let to = Destination::new(comm, dest, tag)?;
    point_to_point::send(comm, to, &buf.message(count, datatype)?, Mode::Buffered)
}

pub fn rsend(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Comm,
) -> Result<()> {
    // The standard lets a ready send be a standard one.
    send(buf, count, datatype, dest, tag, comm)
}

#[inline(always)]
pub fn isend(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let to = Destination::new(comm, dest, tag)?;
    request.set(point_to_point::start_send(comm, to, &buf.message(count, datatype)?, Mode::Standard)?);
    Ok(())
}

pub fn issend(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let to = Destination::new(comm, dest, tag)?;
    request.set(point_to_point::start_send(comm, to, &buf.message(count, datatype)?, Mode::Synchronous)?);
    Ok(())
}

pub fn ibsend(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let to = Destination::new(comm, dest, tag)?;
    request.set(point_to_point::start_send(comm, to, &buf.message(count, datatype)?, Mode::Buffered)?);
    Ok(())
}

pub fn irsend(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    isend(buf, count, datatype, dest, tag, comm, request)
}

pub fn send_init(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let to = Destination::new(comm, dest, tag)?;
    request.set(point_to_point::persistent_send(comm, to, buf.message(count, datatype)?, Mode::Standard));
    Ok(())
}

pub fn ssend_init(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let to = Destination::new(comm, dest, tag)?;
    request.set(point_to_point::persistent_send(comm, to, buf.message(count, datatype)?, Mode::Synchronous));
    Ok(())
}

pub fn bsend_init(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let to = Destination::new(comm, dest, tag)?;
    request.set(point_to_point::persistent_send(comm, to, buf.message(count, datatype)?, Mode::Buffered));
    Ok(())
}

pub fn rsend_init(
    buf: Buf,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    send_init(buf, count, datatype, dest, tag, comm, request)
}

#[inline(always)]
pub fn recv(
    buf: BufMut,
    count: Length,
    datatype: Lazy<&Datatype>,
    source: Peer,
    tag: Tag,
    comm: &Comm,
    status: StatusOut,
) -> Result<()> {
    let from = Source::new(comm, source, tag)?;
    status.set(point_to_point::receive(comm, from, &buf.message(count, datatype)?)?);
    Ok(())
}

#[inline(always)]
pub fn irecv(
    buf: BufMut,
    count: Length,
    datatype: Lazy<&Datatype>,
    source: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let from = Source::new(comm, source, tag)?;
    request.set(point_to_point::start_receive(comm, from, &buf.message(count, datatype)?)?);
    Ok(())
}

pub fn recv_init(
    buf: BufMut,
    count: Length,
    datatype: Lazy<&Datatype>,
    source: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let from = Source::new(comm, source, tag)?;
    request.set(point_to_point::persistent_receive(comm, from, buf.message(count, datatype)?));
    Ok(())
}

pub fn sendrecv(
    sendbuf: Buf,
    sendcount: Length,
    sendtype: Lazy<&Datatype>,
    dest: Peer,
    sendtag: Tag,
    recvbuf: BufMut,
    recvcount: Length,
    recvtype: Lazy<&Datatype>,
    source: Peer,
    recvtag: Tag,
    comm: &Arc<Comm>,
    status: StatusOut,
) -> Result<()> {
    let (to, from) = (Destination::new(comm, dest, sendtag)?, Source::new(comm, source, recvtag)?);
    let (data, into) = (sendbuf.message(sendcount, sendtype)?, recvbuf.message(recvcount, recvtype)?);
    status.set(Exchange { to, data: Some(&data), from, into: &into }.run(comm)?);
    Ok(())
}

pub fn isendrecv(
    sendbuf: Buf,
    sendcount: Length,
    sendtype: Lazy<&Datatype>,
    dest: Peer,
    sendtag: Tag,
    recvbuf: BufMut,
    recvcount: Length,
    recvtype: Lazy<&Datatype>,
    source: Peer,
    recvtag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let (to, from) = (Destination::new(comm, dest, sendtag)?, Source::new(comm, source, recvtag)?);
    let (data, into) = (sendbuf.message(sendcount, sendtype)?, recvbuf.message(recvcount, recvtype)?);
    request.set(Exchange { to, data: Some(&data), from, into: &into }.start(comm)?);
    Ok(())
}

pub fn sendrecv_replace(
    buf: BufMut,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    sendtag: Tag,
    source: Peer,
    recvtag: Tag,
    comm: &Arc<Comm>,
    status: StatusOut,
) -> Result<()> {
    let (to, from) = (Destination::new(comm, dest, sendtag)?, Source::new(comm, source, recvtag)?);
    let into = buf.message(count, datatype)?;
    status.set(Exchange { to, data: None, from, into: &into }.run(comm)?);
    Ok(())
}

pub fn isendrecv_replace(
    buf: BufMut,
    count: Length,
    datatype: Lazy<&Datatype>,
    dest: Peer,
    sendtag: Tag,
    source: Peer,
    recvtag: Tag,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let (to, from) = (Destination::new(comm, dest, sendtag)?, Source::new(comm, source, recvtag)?);
    let into = buf.message(count, datatype)?;
    request.set(Exchange { to, data: None, from, into: &into }.start(comm)?);
    Ok(())
}

pub fn probe(source: Peer, tag: Tag, comm: &Comm, status: StatusOut) -> Result<()> {
    if let Some(found) = point_to_point::probe(comm, Source::new(comm, source, tag)?, Wait::Yes)? {
        status.set(found);
    }
    Ok(())
}

pub fn iprobe(source: Peer, tag: Tag, comm: &Comm, flag: Out<bool>, status: StatusOut) -> Result<()> {
    let found = point_to_point::probe(comm, Source::new(comm, source, tag)?, Wait::No)?;
    flag.set(found.is_some());
    if let Some(found) = found {
        status.set(found);
    }
    Ok(())
}

pub fn mprobe(
    source: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    message: Out<Message>,
    status: StatusOut,
) -> Result<()> {
    if let Some((found, envelope)) =
        point_to_point::matched_probe(comm, Source::new(comm, source, tag)?, Wait::Yes)?
    {
        message.set(found);
        status.set(envelope);
    }
    Ok(())
}

pub fn improbe(
    source: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    flag: Out<bool>,
    message: Out<Option<Message>>,
    status: StatusOut,
) -> Result<()> {
    let (found, envelope) =
        point_to_point::matched_probe(comm, Source::new(comm, source, tag)?, Wait::No)?.unzip();
    flag.set(found.is_some());
    message.set(found);
    if let Some(envelope) = envelope {
        status.set(envelope);
    }
    Ok(())
}

pub fn mrecv(
    buf: BufMut,
    count: Length,
    datatype: Lazy<&Datatype>,
    message: HandleMut<Message>,
    status: StatusOut,
) -> Result<()> {
    status.set(wait_for(&start_matched(buf, count, datatype, message)?)?);
    Ok(())
}

pub fn imrecv(
    buf: BufMut,
    count: Length,
    datatype: Lazy<&Datatype>,
    message: HandleMut<Message>,
    request: Out<Request>,
) -> Result<()> {
    request.set(start_matched(buf, count, datatype, message)?);
    Ok(())
}

pub fn psend_init(
    buf: Buf,
    partitions: usize,
    count: Count,
    datatype: &Datatype,
    dest: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    _info: Info,
    request: Out<Request>,
) -> Result<()> {
    let data = buf.buffer(total_count(partitions, count)?, datatype)?;
    let to = Destination::new(comm, dest, tag)?;
    request.set(point_to_point::partitioned_send(comm, to, data, partitions)?);
    Ok(())
}

pub fn precv_init(
    buf: BufMut,
    partitions: usize,
    count: Count,
    datatype: &Datatype,
    source: Peer,
    tag: Tag,
    comm: &Arc<Comm>,
    _info: Info,
    request: Out<Request>,
) -> Result<()> {
    let into = buf.buffer(total_count(partitions, count)?, datatype)?;
    let from = Source::new(comm, source, tag)?;
    request.set(point_to_point::partitioned_receive(comm, from, into, partitions)?);
    Ok(())
}

fn start_matched(
    buf: BufMut,
    count: Length,
    datatype: Lazy<&Datatype>,
    message: HandleMut<Message>,
) -> Result<Request> {
    let found = message.object()?;
    let request = found.start_receive(&buf.message(count, datatype)?)?;
    match found {
        Message::SetAside(..) => message.free()?,
        Message::OfNullProcess => message.set_null(),
    }
    Ok(request)
}

fn total_count(partitions: usize, count: Count) -> Result<usize> {
    let total = usize::try_from(count).ok().and_then(|count| count.checked_mul(partitions));
    total.ok_or_else(|| {
        Error::new(Class::Count, format_args!("there cannot be {partitions} partitions of {count} elements"))
    })
}
