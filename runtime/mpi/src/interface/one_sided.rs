//! One-sided accesses: puts, gets and accumulates.

use crate::abi::*;
use crate::datatype::{Buffer, Datatype};
use crate::op::{Builtin, Op};
use crate::request::Request;
use crate::status::Peer;
use crate::window::{Target, Window};

#[inline(always)]
fn builtin(op: &Op) -> Result<Builtin> {
    op.builtin().ok_or_else(|| Error::new(Class::Op, "an accumulate takes only a predefined operator"))
}

#[inline(always)]
pub fn put(
    origin_addr: Buf,
    origin_count: Length,
    origin_datatype: &Datatype,
    target_rank: Peer,
    target_disp: Aint,
    target_count: Length,
    target_datatype: &Datatype,
    win: &Window,
) -> Result<()> {
    let target = Target {
        rank: target_rank,
        displacement: target_disp,
        count: target_count.0,
        datatype: target_datatype,
    };
    win.put(&origin_addr.buffer(origin_count.0, origin_datatype)?, target)
}

pub fn rput(
    origin_addr: Buf,
    origin_count: Length,
    origin_datatype: &Datatype,
    target_rank: Peer,
    target_disp: Aint,
    target_count: Length,
    target_datatype: &Datatype,
    win: &Window,
    request: Out<Request>,
) -> Result<()> {
    put(
        origin_addr,
        origin_count,
        origin_datatype,
        target_rank,
        target_disp,
        target_count,
        target_datatype,
        win,
    )?;
    request.set(win.request(target_rank)?);
    Ok(())
}

#[inline(always)]
pub fn get(
    origin_addr: BufMut,
    origin_count: Length,
    origin_datatype: &Datatype,
    target_rank: Peer,
    target_disp: Aint,
    target_count: Length,
    target_datatype: &Datatype,
    win: &Window,
) -> Result<()> {
    let target = Target {
        rank: target_rank,
        displacement: target_disp,
        count: target_count.0,
        datatype: target_datatype,
    };
    win.get(&origin_addr.buffer(origin_count.0, origin_datatype)?, target)
}

pub fn rget(
    origin_addr: BufMut,
    origin_count: Length,
    origin_datatype: &Datatype,
    target_rank: Peer,
    target_disp: Aint,
    target_count: Length,
    target_datatype: &Datatype,
    win: &Window,
    request: Out<Request>,
) -> Result<()> {
    get(
        origin_addr,
        origin_count,
        origin_datatype,
        target_rank,
        target_disp,
        target_count,
        target_datatype,
        win,
    )?;
    request.set(win.request(target_rank)?);
    Ok(())
}

#[inline(always)]
pub fn accumulate(
    origin_addr: Buf,
    origin_count: Length,
    origin_datatype: &Datatype,
    target_rank: Peer,
    target_disp: Aint,
    target_count: Length,
    target_datatype: &Datatype,
    op: &Op,
    win: &Window,
) -> Result<()> {
    let op = builtin(op)?;
    if op == Builtin::NoOp {
        return Err(Error::new(Class::Op, "MPI_NO_OP is only for the accumulates that fetch"));
    }
    let target = Target {
        rank: target_rank,
        displacement: target_disp,
        count: target_count.0,
        datatype: target_datatype,
    };
    win.accumulate(&origin_addr.buffer(origin_count.0, origin_datatype)?, None, target, op)
}

pub fn raccumulate(
    origin_addr: Buf,
    origin_count: Length,
    origin_datatype: &Datatype,
    target_rank: Peer,
    target_disp: Aint,
    target_count: Length,
    target_datatype: &Datatype,
    op: &Op,
    win: &Window,
    request: Out<Request>,
) -> Result<()> {
    accumulate(
        origin_addr,
        origin_count,
        origin_datatype,
        target_rank,
        target_disp,
        target_count,
        target_datatype,
        op,
        win,
    )?;
    request.set(win.request(target_rank)?);
    Ok(())
}

#[inline(always)]
pub fn get_accumulate(
    origin_addr: Buf,
    origin_count: Lazy<Length>,
    origin_datatype: Lazy<&Datatype>,
    result_addr: BufMut,
    result_count: Length,
    result_datatype: &Datatype,
    target_rank: Peer,
    target_disp: Aint,
    target_count: Length,
    target_datatype: &Datatype,
    op: &Op,
    win: &Window,
) -> Result<()> {
    let op = builtin(op)?;
    let operand = match op {
        Builtin::NoOp => Buffer::empty(),
        _ => origin_addr.buffer(origin_count.get()?.0, origin_datatype.get()?)?,
    };
    let target = Target {
        rank: target_rank,
        displacement: target_disp,
        count: target_count.0,
        datatype: target_datatype,
    };
    win.accumulate(&operand, Some(&result_addr.buffer(result_count.0, result_datatype)?), target, op)
}

pub fn rget_accumulate(
    origin_addr: Buf,
    origin_count: Lazy<Length>,
    origin_datatype: Lazy<&Datatype>,
    result_addr: BufMut,
    result_count: Length,
    result_datatype: &Datatype,
    target_rank: Peer,
    target_disp: Aint,
    target_count: Length,
    target_datatype: &Datatype,
    op: &Op,
    win: &Window,
    request: Out<Request>,
) -> Result<()> {
    get_accumulate(
        origin_addr,
        origin_count,
        origin_datatype,
        result_addr,
        result_count,
        result_datatype,
        target_rank,
        target_disp,
        target_count,
        target_datatype,
        op,
        win,
    )?;
    request.set(win.request(target_rank)?);
    Ok(())
}

pub fn fetch_and_op(
    origin_addr: Buf,
    result_addr: BufMut,
    datatype: &Datatype,
    target_rank: Peer,
    target_disp: Aint,
    op: &Op,
    win: &Window,
) -> Result<()> {
    if datatype.predefined().is_none() {
        return Err(Error::new(Class::Type, "the datatype must be a predefined one"));
    }
    let op = builtin(op)?;
    let operand = if op == Builtin::NoOp { Buffer::empty() } else { origin_addr.buffer(1, datatype)? };
    let target = Target { rank: target_rank, displacement: target_disp, count: 1, datatype };
    win.accumulate(&operand, Some(&result_addr.buffer(1, datatype)?), target, op)
}

pub fn compare_and_swap(
    origin_addr: Buf,
    compare_addr: Buf,
    result_addr: BufMut,
    datatype: &Datatype,
    target_rank: Peer,
    target_disp: Aint,
    win: &Window,
) -> Result<()> {
    let (new, expected) = (origin_addr.buffer(1, datatype)?, compare_addr.buffer(1, datatype)?);
    let target = Target { rank: target_rank, displacement: target_disp, count: 1, datatype };
    win.compare_and_swap(&new, &expected, &result_addr.buffer(1, datatype)?, target)
}
