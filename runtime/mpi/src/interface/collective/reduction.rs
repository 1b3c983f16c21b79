//! Reductions and scans.

use tierlink_collectives::Operation;

use super::Described;
use super::blocks::{has_own_block, one, read_if, root_of};
use crate::abi::*;
use crate::collective::{ReduceScatter, Reduction};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::op::Op;
use crate::status::Peer;

#[inline(always)]
pub fn reduce(
    sendbuf: Buf,
    recvbuf: BufMut,
    count: Lazy<Length>,
    datatype: Lazy<&Datatype>,
    op: Lazy<&Op>,
    root: Lazy<Peer>,
    comm: &Comm,
) -> Described<Reduction> {
    let root = root_of(comm, root)?;
    let combiner = read_if(root.serves_this_rank(), || op.get()?.on(datatype.get()?))?;
    let send = read_if(has_own_block(sendbuf, root), || one(sendbuf, count, datatype))?;
    let receive = read_if(root.is_here(), || one(recvbuf, count, datatype))?;
    Reduction::reduce(send, receive, combiner, root)
}

#[inline(always)]
pub fn allreduce(
    sendbuf: Buf,
    recvbuf: BufMut,
    count: Length,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
) -> Described<Reduction> {
    without_root(Operation::Allreduce, sendbuf, recvbuf, count, datatype, op, comm)
}

pub fn scan(
    sendbuf: Buf,
    recvbuf: BufMut,
    count: Length,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
) -> Described<Reduction> {
    without_root(Operation::Scan, sendbuf, recvbuf, count, datatype, op, comm)
}

pub fn exscan(
    sendbuf: Buf,
    recvbuf: BufMut,
    count: Length,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
) -> Described<Reduction> {
    without_root(Operation::ExclusiveScan, sendbuf, recvbuf, count, datatype, op, comm)
}

pub fn reduce_scatter_block(
    sendbuf: Buf,
    recvbuf: BufMut,
    recvcount: Length,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
) -> Described<ReduceScatter> {
    scattered(sendbuf, recvbuf, recvcount.0, None, datatype, op, comm)
}

pub fn reduce_scatter(
    sendbuf: Buf,
    recvbuf: BufMut,
    recvcounts: Array<Length>,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
) -> Described<ReduceScatter> {
    let counts: Vec<usize> = recvcounts.to_vec(comm.size())?.into_iter().map(|count| count.0).collect();
    scattered(sendbuf, recvbuf, counts[comm.rank()], Some(counts), datatype, op, comm)
}

#[inline(always)]
fn without_root(
    operation: Operation,
    sendbuf: Buf,
    recvbuf: BufMut,
    Length(count): Length,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
) -> Result<Reduction> {
    let send = read_if(!sendbuf.is_in_place(), || sendbuf.buffer(count, datatype))?;
    let gets_result = operation != Operation::ExclusiveScan || comm.rank() > 0;
    let receive = read_if(gets_result || send.is_none(), || recvbuf.buffer(count, datatype))?;
    Reduction::new(comm, operation, send, receive, op.on(datatype)?)
}

/// `counts` has the count of each rank, unless all are `own_count`.
fn scattered(
    sendbuf: Buf,
    recvbuf: BufMut,
    own_count: usize,
    counts: Option<Vec<usize>>,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
) -> Result<ReduceScatter> {
    let total = match &counts {
        Some(counts) => counts.iter().copied().fold(0, usize::saturating_add),
        None => own_count.saturating_mul(comm.size()),
    };
    let send = read_if(!sendbuf.is_in_place(), || sendbuf.buffer(total, datatype))?;
    let receive = recvbuf.buffer(if send.is_some() { own_count } else { total }, datatype)?;
    ReduceScatter::new(comm, send, receive, counts, op.on(datatype)?)
}
