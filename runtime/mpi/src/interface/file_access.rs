//! Reading and writing files.
//!
//! A non-blocking call that no other rank takes part in does its work at once, as does the first call of a split
//! collective.

use std::sync::Arc;

use super::handlers::handler_for_requests;
use crate::abi::*;
use crate::datatype::Datatype;
use crate::file::Direction::{Read, Write};
use crate::file::File;
use crate::file::Position::{At, Individual, Shared};
use crate::request::Request;

pub fn file_read_at(
    fh: &File,
    offset: Offset,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access(Read, At(offset), buf.buffer(count.0, datatype)?).map(|done| status.set(done))
}

pub fn file_iread_at(
    fh: &File,
    offset: Offset,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    request: Out<Request>,
) -> Result<()> {
    fh.access(Read, At(offset), buf.buffer(count.0, datatype)?).map(|done| request.set(Request::done(done)))
}

pub fn file_iread_at_all(
    fh: &Arc<File>,
    offset: Offset,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    request: Out<Request>,
) -> Result<()> {
    request.set(fh.start_access_all(
        Read,
        At(offset),
        buf.buffer(count.0, datatype),
        handler_for_requests(fh),
    )?);
    Ok(())
}

pub fn file_read_at_all(
    fh: &File,
    offset: Offset,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access_all(Read, At(offset), buf.buffer(count.0, datatype)).map(|done| status.set(done))
}

pub fn file_read_at_all_begin(
    fh: &File,
    offset: Offset,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
) -> Result<()> {
    fh.begin_split("MPI_File_read_at_all", || fh.access_all(Read, At(offset), buf.buffer(count.0, datatype)))
}

pub fn file_read_at_all_end(fh: &File, _buf: BufMut, status: StatusOut) -> Result<()> {
    fh.end_split("MPI_File_read_at_all").map(|done| status.set(done))
}

pub fn file_read(
    fh: &File,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access(Read, Individual, buf.buffer(count.0, datatype)?).map(|done| status.set(done))
}

pub fn file_iread(
    fh: &File,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    request: Out<Request>,
) -> Result<()> {
    fh.access(Read, Individual, buf.buffer(count.0, datatype)?).map(|done| request.set(Request::done(done)))
}

pub fn file_iread_all(
    fh: &Arc<File>,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    request: Out<Request>,
) -> Result<()> {
    request.set(fh.start_access_all(
        Read,
        Individual,
        buf.buffer(count.0, datatype),
        handler_for_requests(fh),
    )?);
    Ok(())
}

pub fn file_read_all(
    fh: &File,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access_all(Read, Individual, buf.buffer(count.0, datatype)).map(|done| status.set(done))
}

pub fn file_read_all_begin(fh: &File, buf: BufMut, count: Length, datatype: &Datatype) -> Result<()> {
    fh.begin_split("MPI_File_read_all", || fh.access_all(Read, Individual, buf.buffer(count.0, datatype)))
}

pub fn file_read_all_end(fh: &File, _buf: BufMut, status: StatusOut) -> Result<()> {
    fh.end_split("MPI_File_read_all").map(|done| status.set(done))
}

pub fn file_read_shared(
    fh: &File,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access(Read, Shared, buf.buffer(count.0, datatype)?).map(|done| status.set(done))
}

pub fn file_iread_shared(
    fh: &File,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    request: Out<Request>,
) -> Result<()> {
    fh.access(Read, Shared, buf.buffer(count.0, datatype)?).map(|done| request.set(Request::done(done)))
}

pub fn file_read_ordered(
    fh: &File,
    buf: BufMut,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access_ordered(Read, buf.buffer(count.0, datatype)).map(|done| status.set(done))
}

pub fn file_read_ordered_begin(fh: &File, buf: BufMut, count: Length, datatype: &Datatype) -> Result<()> {
    fh.begin_split("MPI_File_read_ordered", || fh.access_ordered(Read, buf.buffer(count.0, datatype)))
}

pub fn file_read_ordered_end(fh: &File, _buf: BufMut, status: StatusOut) -> Result<()> {
    fh.end_split("MPI_File_read_ordered").map(|done| status.set(done))
}

pub fn file_write_at(
    fh: &File,
    offset: Offset,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access(Write, At(offset), buf.buffer(count.0, datatype)?).map(|done| status.set(done))
}

pub fn file_iwrite_at(
    fh: &File,
    offset: Offset,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
    request: Out<Request>,
) -> Result<()> {
    fh.access(Write, At(offset), buf.buffer(count.0, datatype)?).map(|done| request.set(Request::done(done)))
}

pub fn file_iwrite_at_all(
    fh: &Arc<File>,
    offset: Offset,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
    request: Out<Request>,
) -> Result<()> {
    request.set(fh.start_access_all(
        Write,
        At(offset),
        buf.buffer(count.0, datatype),
        handler_for_requests(fh),
    )?);
    Ok(())
}

pub fn file_write_at_all(
    fh: &File,
    offset: Offset,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access_all(Write, At(offset), buf.buffer(count.0, datatype)).map(|done| status.set(done))
}

pub fn file_write_at_all_begin(
    fh: &File,
    offset: Offset,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
) -> Result<()> {
    fh.begin_split("MPI_File_write_at_all", || {
        fh.access_all(Write, At(offset), buf.buffer(count.0, datatype))
    })
}

pub fn file_write_at_all_end(fh: &File, _buf: Buf, status: StatusOut) -> Result<()> {
    fh.end_split("MPI_File_write_at_all").map(|done| status.set(done))
}

pub fn file_write(fh: &File, buf: Buf, count: Length, datatype: &Datatype, status: StatusOut) -> Result<()> {
    fh.access(Write, Individual, buf.buffer(count.0, datatype)?).map(|done| status.set(done))
}

pub fn file_iwrite(
    fh: &File,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
    request: Out<Request>,
) -> Result<()> {
    fh.access(Write, Individual, buf.buffer(count.0, datatype)?).map(|done| request.set(Request::done(done)))
}

pub fn file_iwrite_all(
    fh: &Arc<File>,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
    request: Out<Request>,
) -> Result<()> {
    request.set(fh.start_access_all(
        Write,
        Individual,
        buf.buffer(count.0, datatype),
        handler_for_requests(fh),
    )?);
    Ok(())
}

pub fn file_write_all(
    fh: &File,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access_all(Write, Individual, buf.buffer(count.0, datatype)).map(|done| status.set(done))
}

pub fn file_write_all_begin(fh: &File, buf: Buf, count: Length, datatype: &Datatype) -> Result<()> {
    fh.begin_split("MPI_File_write_all", || fh.access_all(Write, Individual, buf.buffer(count.0, datatype)))
}

pub fn file_write_all_end(fh: &File, _buf: Buf, status: StatusOut) -> Result<()> {
    fh.end_split("MPI_File_write_all").map(|done| status.set(done))
}

pub fn file_write_shared(
    fh: &File,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access(Write, Shared, buf.buffer(count.0, datatype)?).map(|done| status.set(done))
}

pub fn file_iwrite_shared(
    fh: &File,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
    request: Out<Request>,
) -> Result<()> {
    fh.access(Write, Shared, buf.buffer(count.0, datatype)?).map(|done| request.set(Request::done(done)))
}

pub fn file_write_ordered(
    fh: &File,
    buf: Buf,
    count: Length,
    datatype: &Datatype,
    status: StatusOut,
) -> Result<()> {
    fh.access_ordered(Write, buf.buffer(count.0, datatype)).map(|done| status.set(done))
}

pub fn file_write_ordered_begin(fh: &File, buf: Buf, count: Length, datatype: &Datatype) -> Result<()> {
    fh.begin_split("MPI_File_write_ordered", || fh.access_ordered(Write, buf.buffer(count.0, datatype)))
}

pub fn file_write_ordered_end(fh: &File, _buf: Buf, status: StatusOut) -> Result<()> {
    fh.end_split("MPI_File_write_ordered").map(|done| status.set(done))
}
