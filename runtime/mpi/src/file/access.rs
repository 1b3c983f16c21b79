//! The calls that read and write.

use std::ops::Range;
use std::sync::Arc;

use super::agreement::share;
use super::{Direction, File, View, collective, independent, natural};
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::errhandler::ErrorHandler;
use crate::error::{Class, Error, Result};
use crate::request::{self, Request};
use crate::status::Status;

/// Where an access begins.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Position {
    At(i64),
    Individual,
    Shared,
}

/// One rank's part of a call.
pub(super) struct Access {
    pub direction: Direction,
    pub view: Arc<View>,
    /// In the view's stream.
    pub positions: Range<usize>,
    /// In the file's representation.
    pub data: Buffer,
    pub is_atomic: bool,
    /// The program's.
    buffer: Buffer,
}

impl Access {
    fn etypes(&self) -> usize {
        self.data.bytes() / self.view.etype_size()
    }

    fn at(mut self, offset: usize) -> Result<Self> {
        // Reading through a view that shows nothing is as reading at the end of the file.
        if self.direction == Direction::Write || self.view.filetype.size() > 0 {
            self.positions = self.view.positions(offset, self.data.bytes())?;
        }
        Ok(self)
    }

    /// Ends it, once so many bytes of its data have moved.
    pub fn finish(&self, moved: usize) -> Result<Status> {
        let bytes = self.view.representation().finish(self.direction, &self.buffer, &self.data, moved)?;
        Ok(Status::of_bytes(bytes as u64))
    }
}

impl File {
    /// An access that has no place yet.
    fn convert(&self, direction: Direction, buffer: Buffer) -> Result<Access> {
        self.mode.check(direction)?;
        let view = self.view();
        let data = view.representation().prepare(direction, &buffer)?;
        if !data.bytes().is_multiple_of(view.etype_size()) {
            let cause =
                format_args!("{} bytes are no whole number of etypes of {}", data.bytes(), view.etype_size());
            return Err(Error::new(Class::Type, cause));
        }
        let is_atomic = self.is_atomic() && self.mode.writes;
        Ok(Access { direction, view, positions: 0..0, data, is_atomic, buffer })
    }

    /// Moves the pointer that it uses past the whole access, even if the file ends before.
    fn prepare(&self, direction: Direction, position: Position, buffer: Buffer) -> Result<Access> {
        let access = self.convert(direction, buffer)?;
        let etypes = access.etypes();
        match position {
            Position::Shared => access.at(self.shared_pointer.advance(etypes)?),
            Position::At(offset) => access.at(self.mode.check_seekable().and(natural("offset", offset))?),
            Position::Individual => {
                self.mode.check_seekable()?;
                let mut state = self.state.lock();
                access.at(state.pointer).inspect(|_| state.pointer += etypes)
            }
        }
    }

    /// A call that no other rank takes part in.
    pub fn access(&self, direction: Direction, position: Position, buffer: Buffer) -> Result<Status> {
        let access = self.prepare(direction, position, buffer)?;
        access.finish(independent::transfer(&self.storage, &access)?)
    }

    /// A collective call. A rank whose buffer is not valid still takes part, so that the others hear of it.
    pub fn access_all(
        &self,
        direction: Direction,
        position: Position,
        buffer: Result<Buffer>,
    ) -> Result<Status> {
        let _in_trace = self.whole_call();
        let access = buffer.and_then(|buffer| self.prepare(direction, position, buffer));
        request::block_on(self.transfer_all(&self.comm, access))
    }

    /// The non-blocking form of [`access_all`](Self::access_all). A later failure goes to `handler`.
    pub fn start_access_all(
        self: &Arc<Self>,
        direction: Direction,
        position: Position,
        buffer: Result<Buffer>,
        handler: ErrorHandler,
    ) -> Result<Request> {
        // Several such calls may reach their later stages in another order at each rank.
        let comm = Arc::new(self.comm.duplicate()?);
        *comm.error_handler.lock() = handler;
        let access = buffer.and_then(|buffer| self.prepare(direction, position, buffer));
        let (refusal, file, own) = (access.as_ref().err().cloned(), self.clone(), comm.clone());
        let request = Request::spawn(async move { file.transfer_all(&own, access).await }).on(&comm);
        match refusal {
            Some(error) => request.free().and(Err(error)),
            None => Ok(request),
        }
    }

    /// A collective call at the shared pointer, with the ranks' data in the order of their ranks.
    pub fn access_ordered(&self, direction: Direction, buffer: Result<Buffer>) -> Result<Status> {
        let _in_trace = self.whole_call();
        let access = buffer.and_then(|buffer| self.convert(direction, buffer));
        let lengths =
            share(&self.comm, access.as_ref().map(|access| [access.etypes()]).map_err(Error::clone))?;
        let sum =
            |lengths: &[[usize; 1]]| lengths.iter().fold(0usize, |sum, &[length]| sum.saturating_add(length));
        let start = self.at_first_rank(|| self.shared_pointer.advance(sum(&lengths)));
        let [start] = share(&self.comm, start.map(|start| [start]))?[0];
        let access = access?.at(start.saturating_add(sum(&lengths[..self.comm.rank()])));
        request::block_on(self.transfer_all(&self.comm, access))
    }

    async fn transfer_all(&self, comm: &Comm, access: Result<Access>) -> Result<Status> {
        let hints = self.state.lock().hints;
        let moved =
            collective::transfer(comm, &self.storage, hints, access.as_ref().map_err(Error::clone)).await?;
        access?.finish(moved)
    }
}
