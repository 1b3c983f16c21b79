//! Collectives among neighbours.

use super::Described;
use super::blocks::{even, listed, one, typed};
use crate::abi::*;
use crate::collective::Exchange;
use crate::comm::Comm;
use crate::datatype::Datatype;

pub fn neighbor_allgather(
    sendbuf: Buf,
    sendcount: Lazy<Length>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcount: Lazy<Length>,
    recvtype: Lazy<&Datatype>,
    comm: &Comm,
) -> Described<Exchange> {
    let neighbours = comm.neighbours()?;
    let send = one(sendbuf, sendcount, sendtype)?;
    let receive = even(recvbuf, recvcount, recvtype, neighbours.sources.len())?;
    Ok(Exchange::allgather(&neighbours, send, &receive))
}

pub fn neighbor_allgatherv(
    sendbuf: Buf,
    sendcount: Lazy<Length>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Length>,
    displs: Array<Displacement>,
    recvtype: Lazy<&Datatype>,
    comm: &Comm,
) -> Described<Exchange> {
    let neighbours = comm.neighbours()?;
    let send = one(sendbuf, sendcount, sendtype)?;
    let receive = listed(recvbuf, recvcounts, displs, recvtype, neighbours.sources.len())?;
    Ok(Exchange::allgather(&neighbours, send, &receive))
}

pub fn neighbor_alltoall(
    sendbuf: Buf,
    sendcount: Lazy<Length>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcount: Lazy<Length>,
    recvtype: Lazy<&Datatype>,
    comm: &Comm,
) -> Described<Exchange> {
    let neighbours = comm.neighbours()?;
    let send = even(sendbuf, sendcount, sendtype, neighbours.destinations.len())?;
    let receive = even(recvbuf, recvcount, recvtype, neighbours.sources.len())?;
    Ok(Exchange::alltoall(&neighbours, &send, &receive))
}

pub fn neighbor_alltoallv(
    sendbuf: Buf,
    sendcounts: Array<Length>,
    sdispls: Array<Displacement>,
    sendtype: Lazy<&Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Length>,
    rdispls: Array<Displacement>,
    recvtype: Lazy<&Datatype>,
    comm: &Comm,
) -> Described<Exchange> {
    let neighbours = comm.neighbours()?;
    let send = listed(sendbuf, sendcounts, sdispls, sendtype, neighbours.destinations.len())?;
    let receive = listed(recvbuf, recvcounts, rdispls, recvtype, neighbours.sources.len())?;
    Ok(Exchange::alltoall(&neighbours, &send, &receive))
}

pub fn neighbor_alltoallw(
    sendbuf: Buf,
    sendcounts: Array<Length>,
    sdispls: Array<Aint>,
    sendtypes: Array<&Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Length>,
    rdispls: Array<Aint>,
    recvtypes: Array<&Datatype>,
    comm: &Comm,
) -> Described<Exchange> {
    let neighbours = comm.neighbours()?;
    let send =
        typed(sendbuf, sendcounts, |index| sdispls.get(index), sendtypes, neighbours.destinations.len())?;
    let receive =
        typed(recvbuf, recvcounts, |index| rdispls.get(index), recvtypes, neighbours.sources.len())?;
    Ok(Exchange::alltoall(&neighbours, &send, &receive))
}
