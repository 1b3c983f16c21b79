//! The buffers of buffered sends: the process's, a communicator's and a session's.

use std::sync::Arc;

use crate::abi::*;
use crate::comm::Comm;
use crate::point_to_point::{Attachment, SendBuffer};
use crate::process;
use crate::request::{self, Request};
use crate::session::Session;
use crate::status::Status;

pub fn buffer_attach(buffer: BufMut, size: Lazy<Length>) -> Result<()> {
    attach(&process::current()?.send_buffer, buffer, size)
}

pub fn buffer_detach(buffer_addr: DetachedBuffer, size: Out<Option<Length>>) -> Result<()> {
    detach(&process::current()?.send_buffer, buffer_addr, size)
}

pub fn buffer_flush() -> Result<()> {
    request::block_on(process::current()?.send_buffer.flush())
}

pub fn buffer_iflush(request: Out<Request>) -> Result<()> {
    request.set(start_flush(&process::current()?.send_buffer));
    Ok(())
}

pub fn comm_attach_buffer(comm: &Comm, buffer: BufMut, size: Lazy<Length>) -> Result<()> {
    attach(&comm.send_buffer, buffer, size)
}

pub fn comm_detach_buffer(comm: &Comm, buffer_addr: DetachedBuffer, size: Out<Option<Length>>) -> Result<()> {
    detach(&comm.send_buffer, buffer_addr, size)
}

pub fn comm_flush_buffer(comm: &Comm) -> Result<()> {
    request::block_on(comm.send_buffer.flush())
}

pub fn comm_iflush_buffer(comm: &Arc<Comm>, request: Out<Request>) -> Result<()> {
    request.set(start_flush(&comm.send_buffer).on(comm));
    Ok(())
}

pub fn session_attach_buffer(session: &Session, buffer: BufMut, size: Lazy<Length>) -> Result<()> {
    attach(&session.send_buffer, buffer, size)
}

pub fn session_detach_buffer(
    session: &Session,
    buffer_addr: DetachedBuffer,
    size: Out<Option<Length>>,
) -> Result<()> {
    detach(&session.send_buffer, buffer_addr, size)
}

pub fn session_flush_buffer(session: &Session) -> Result<()> {
    request::block_on(session.send_buffer.flush())
}

pub fn session_iflush_buffer(session: &Session, request: Out<Request>) -> Result<()> {
    request.set(start_flush(&session.send_buffer));
    Ok(())
}

fn attach(to: &SendBuffer, buffer: BufMut, size: Lazy<Length>) -> Result<()> {
    to.attach(match buffer.is_automatic() {
        true => Attachment::Automatic,
        false => Attachment::Memory { address: buffer.address()? as usize, bytes: size.get()?.0 },
    })
}

fn detach(from: &SendBuffer, buffer_addr: DetachedBuffer, size: Out<Option<Length>>) -> Result<()> {
    let mut detached_bytes = 0;
    match from.detach()? {
        Some(Attachment::Memory { address, bytes }) => {
            buffer_addr.set(address);
            detached_bytes = bytes;
        }
        Some(Attachment::Automatic) => buffer_addr.set_automatic(),
        None => buffer_addr.set(0),
    }
    size.set(Some(Length(detached_bytes)));
    Ok(())
}

fn start_flush(buffer: &SendBuffer) -> Request {
    let flushed = buffer.flush();
    Request::spawn(async move { flushed.await.map(|()| Status::empty()) })
}
