//! Collectives that move data.

use super::Described;
use super::blocks::{even, has_own_block, listed, one, read_if, root_of, typed};
use crate::abi::*;
use crate::collective::{Allgather, Alltoall, Barrier, Broadcast, Gather, Root, Scatter};
use crate::comm::Comm;
use crate::datatype::{Buffer, Datatype};
use crate::status::Peer;

#[inline(always)]
pub fn barrier(_comm: &Comm) -> Described<Barrier> {
    Ok(Barrier)
}

#[inline(always)]
pub fn bcast(
    buffer: BufMut,
    count: Lazy<Length>,
    datatype: Lazy<&Datatype>,
    root: Lazy<Peer>,
    comm: &Comm,
) -> Described<Broadcast> {
    let root = root_of(comm, root)?;
    let buffer = if root == Root::Absent { Buffer::empty() } else { one(buffer, count, datatype)? };
    Ok(Broadcast { buffer, root })
}

pub fn gather(
    sendbuf: Buf,
    sendcount: Lazy<Length>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcount: Lazy<Length>,
    recvtype: Lazy<&Datatype>,
    root: Lazy<Peer>,
    comm: &Comm,
) -> Described<Gather> {
    let root = root_of(comm, root)?;
    let send = read_if(has_own_block(sendbuf, root), || one(sendbuf, sendcount, sendtype))?;
    let receive = read_if(root.is_here(), || even(recvbuf, recvcount, recvtype, comm.peers().size()))?;
    Gather::new(comm, send, receive, root, false)
}

pub fn gatherv(
    sendbuf: Buf,
    sendcount: Lazy<Length>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Length>,
    displs: Array<Displacement>,
    recvtype: Lazy<&Datatype>,
    root: Lazy<Peer>,
    comm: &Comm,
) -> Described<Gather> {
    let root = root_of(comm, root)?;
    let send = read_if(has_own_block(sendbuf, root), || one(sendbuf, sendcount, sendtype))?;
    let receive =
        read_if(root.is_here(), || listed(recvbuf, recvcounts, displs, recvtype, comm.peers().size()))?;
    Gather::new(comm, send, receive, root, true)
}

pub fn scatter(
    sendbuf: Buf,
    sendcount: Lazy<Length>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcount: Lazy<Length>,
    recvtype: Lazy<&Datatype>,
    root: Lazy<Peer>,
    comm: &Comm,
) -> Described<Scatter> {
    let root = root_of(comm, root)?;
    let send = read_if(root.is_here(), || even(sendbuf, sendcount, sendtype, comm.peers().size()))?;
    let receive = read_if(has_own_block(recvbuf, root), || one(recvbuf, recvcount, recvtype))?;
    Scatter::new(comm, send, receive, root, false)
}

pub fn scatterv(
    sendbuf: Buf,
    sendcounts: Array<Length>,
    displs: Array<Displacement>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcount: Lazy<Length>,
    recvtype: Lazy<&Datatype>,
    root: Lazy<Peer>,
    comm: &Comm,
) -> Described<Scatter> {
    let root = root_of(comm, root)?;
    let send =
        read_if(root.is_here(), || listed(sendbuf, sendcounts, displs, sendtype, comm.peers().size()))?;
    let receive = read_if(has_own_block(recvbuf, root), || one(recvbuf, recvcount, recvtype))?;
    Scatter::new(comm, send, receive, root, true)
}

pub fn allgather(
    sendbuf: Buf,
    sendcount: Lazy<Length>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcount: Lazy<Length>,
    recvtype: Lazy<&Datatype>,
    comm: &Comm,
) -> Described<Allgather> {
    let send = read_if(!sendbuf.is_in_place(), || one(sendbuf, sendcount, sendtype))?;
    Allgather::new(comm, send, even(recvbuf, recvcount, recvtype, comm.peers().size())?)
}

pub fn allgatherv(
    sendbuf: Buf,
    sendcount: Lazy<Length>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Length>,
    displs: Array<Displacement>,
    recvtype: Lazy<&Datatype>,
    comm: &Comm,
) -> Described<Allgather> {
    let send = read_if(!sendbuf.is_in_place(), || one(sendbuf, sendcount, sendtype))?;
    Allgather::new(comm, send, listed(recvbuf, recvcounts, displs, recvtype, comm.peers().size())?)
}

pub fn alltoall(
    sendbuf: Buf,
    sendcount: Lazy<Length>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcount: Lazy<Length>,
    recvtype: Lazy<&Datatype>,
    comm: &Comm,
) -> Described<Alltoall> {
    let send = read_if(!sendbuf.is_in_place(), || even(sendbuf, sendcount, sendtype, comm.peers().size()))?;
    Alltoall::new(comm, send, even(recvbuf, recvcount, recvtype, comm.peers().size())?)
}

pub fn alltoallv(
    sendbuf: Buf,
    sendcounts: Array<Length>,
    sdispls: Array<Displacement>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Length>,
    rdispls: Array<Displacement>,
    recvtype: Lazy<&Datatype>,
    comm: &Comm,
) -> Described<Alltoall> {
    let send = read_if(!sendbuf.is_in_place(), || {
        listed(sendbuf, sendcounts, sdispls, sendtype, comm.peers().size())
    })?;
    Alltoall::new(comm, send, listed(recvbuf, recvcounts, rdispls, recvtype, comm.peers().size())?)
}

pub fn alltoallw(
    sendbuf: Buf,
    sendcounts: Array<Length>,
    sdispls: Array<Displacement>,
    sendtypes: Array<&Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Length>,
    rdispls: Array<Displacement>,
    recvtypes: Array<&Datatype>,
    comm: &Comm,
) -> Described<Alltoall> {
    let send = read_if(!sendbuf.is_in_place(), || {
        typed(sendbuf, sendcounts, |index| Ok(sdispls.get(index)?.0), sendtypes, comm.peers().size())
    })?;
    Alltoall::new(
        comm,
        send,
        typed(recvbuf, recvcounts, |index| Ok(rdispls.get(index)?.0), recvtypes, comm.peers().size())?,
    )
}
