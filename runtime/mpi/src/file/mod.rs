//! MPI-IO, on a file system that all ranks share.
//!
//! An access converts its data to the file's representation, finds its runs of the file through the [`View`], and
//! transfers them alone (`independent`) or through one rank of each node (`collective`).
//!
//! A file that is only read may also be a copy on each node, of the same size and time of modification.
//! Atomic mode takes locks on the bytes, so it cannot be set where locks do not cross nodes. MPICH's prefixes
//! other than `nfs:` are ignored. Stripes go to all nodes alike, so the data of a file that sites share
//! crosses between them.

mod access;
mod agreement;
mod collective;
mod hints;
mod independent;
mod open;
mod representation;
mod runs;
mod shared_pointer;
mod storage;
#[cfg(test)]
mod tests;
mod view;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tierlink::untyped;

pub(crate) use self::access::Position;
use self::agreement::{agree, agree_on, share};
use self::hints::Hints;
pub(crate) use self::open::{Mode, delete};
pub(crate) use self::representation::{Converter, Representation};
use self::shared_pointer::SharedPointer;
use self::storage::Storage;
pub(crate) use self::view::View;
use crate::call;
use crate::comm::Comm;
use crate::errhandler::ErrorHandler;
use crate::error::{Class, Error, Result};
use crate::group::Group;
use crate::info::Info;
use crate::status::Status;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Whence {
    Start,
    Current,
    End,
}

/// Its methods that change the file or how it is accessed are collective, and fail at every rank if they do at one.
pub(crate) struct File {
    /// Its own, so that its messages match no others.
    comm: Comm,
    storage: Storage,
    mode: Mode,
    /// Absolute, since the program may change its folder before the file is deleted.
    path: PathBuf,
    /// Whether each rank sees the locks of the others.
    are_locks_shared: bool,
    shared_pointer: SharedPointer,
    state: Mutex<State>,
    pub error_handler: Mutex<ErrorHandler>,
}

struct State {
    view: Arc<View>,
    /// The individual file pointer. Like every offset, it counts elementary types of the view.
    pointer: usize,
    is_atomic: bool,
    hints: Hints,
    /// The split collective that has begun: the name of its calls, and its status.
    split: Option<(&'static str, Status)>,
}

impl File {
    pub fn close(&self) -> Result<()> {
        let _in_trace = self.whole_call();
        if !self.mode.deletes_on_close {
            return self.sync();
        }
        agree(&self.comm, Ok(()))?;
        agree(&self.comm, self.at_first_rank(|| delete(&self.path)))
    }

    pub fn sync(&self) -> Result<()> {
        agree(&self.comm, self.storage.sync())
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    pub fn size(&self) -> Result<usize> {
        self.storage.size()
    }

    pub fn set_size(&self, size: i64) -> Result<()> {
        self.resize(size, Storage::set_size)
    }

    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.resize(size, Storage::preallocate)
    }

    fn resize(&self, size: i64, resize: fn(&Storage, usize) -> Result<()>) -> Result<()> {
        let _in_trace = self.whole_call();
        let size =
            self.mode.check(Direction::Write).and(self.mode.check_seekable()).and(natural("size", size));
        let size = agree_on(&self.comm, "sizes", size.map(|size| (size, size)))?;
        agree(&self.comm, self.at_first_rank(|| resize(&self.storage, size)))
    }

    pub fn info(&self) -> Info {
        let mut info = self.state.lock().hints.to_info();
        info.set("filename", self.storage.name());
        info
    }

    /// The hints of the first rank count.
    pub fn set_info(&self, info: &Info) -> Result<()> {
        let hints = self.state.lock().hints.with(info);
        let words = share(&self.comm, Ok(hints.to_words()))?[0];
        self.state.lock().hints = Hints::from_words(words);
        Ok(())
    }

    pub fn view(&self) -> Arc<View> {
        self.state.lock().view.clone()
    }

    /// `displacement` is `None` for the place of the shared pointer.
    pub fn set_view(&self, displacement: Option<i64>, view: Result<View>, info: &Info) -> Result<()> {
        let _in_trace = self.whole_call();
        let checked = view.and_then(|view| {
            view.check_order(self.mode.writes)?;
            let displacement =
                displacement.map(|displacement| natural("displacement", displacement)).transpose()?;
            if displacement.is_none() && !self.mode.is_sequential {
                return Err(Error::new(
                    Class::Arg,
                    "MPI_DISPLACEMENT_CURRENT is only for MPI_MODE_SEQUENTIAL",
                ));
            }
            let kind = (view.representation().name().to_owned(), view.etype_size());
            Ok(((view, displacement), kind))
        });
        let (view, displacement) =
            agree_on(&self.comm, "representations or sizes of the elementary type", checked)?;
        let [buffer_size, nodes, is_buffered] = self.state.lock().hints.with(info).to_words();
        let pointer = self.at_first_rank(|| self.shared_pointer.replace(0));
        let [pointer, hints @ ..] =
            share(&self.comm, pointer.map(|pointer| [pointer, buffer_size, nodes, is_buffered]))?[0];
        let mut state = self.state.lock();
        let displacement = displacement.map_or_else(|| state.view.byte_offset(pointer), Ok)?;
        (state.view, state.pointer, state.hints) =
            (Arc::new(view.at(displacement)), 0, Hints::from_words(hints));
        Ok(())
    }

    pub fn is_atomic(&self) -> bool {
        self.state.lock().is_atomic
    }

    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        agree_on(&self.comm, "flags", Ok(((), is_atomic)))?;
        if is_atomic && self.mode.writes && !self.are_locks_shared {
            let cause = format_args!(
                "atomic mode needs locks that all ranks see, and the file system of {} gives none; is it mounted with \
                 nolock or localflock?",
                self.storage.name()
            );
            return Err(Error::new(Class::UnsupportedOperation, cause));
        }
        self.state.lock().is_atomic = is_atomic;
        Ok(())
    }

    pub fn position(&self) -> Result<usize> {
        self.mode.check_seekable()?;
        Ok(self.state.lock().pointer)
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        let pointer = self.target(offset, whence, self.position()?)?;
        self.state.lock().pointer = pointer;
        Ok(())
    }

    pub fn shared_position(&self) -> Result<usize> {
        self.shared_pointer.advance(0)
    }

    pub fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        let _in_trace = self.whole_call();
        agree_on(&self.comm, "offsets", self.mode.check_seekable().map(|()| ((), (offset, whence as u8))))?;
        let moved = self.at_first_rank(|| {
            self.shared_pointer.replace(self.target(offset, whence, self.shared_position()?)?)
        });
        agree(&self.comm, moved.map(drop))
    }

    fn target(&self, offset: i64, whence: Whence, current: usize) -> Result<usize> {
        let base = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.view().offset_of_end(self.size()?),
        };
        natural("position", offset.saturating_add_unsigned(base as u64))
    }

    /// Runs the first call of a split collective, which does all the work. `name` is that of its blocking form.
    pub fn begin_split(&self, name: &'static str, access: impl FnOnce() -> Result<Status>) -> Result<()> {
        if let Some((other, _)) = self.state.lock().split {
            return Err(Error::new(Class::Io, format_args!("{other}_end must be called on this file first")));
        }
        let status = access()?;
        self.state.lock().split = Some((name, status));
        Ok(())
    }

    pub fn end_split(&self, name: &'static str) -> Result<Status> {
        let split = self.state.lock().split.take_if(|(begun, _)| *begun == name);
        let missing = || Error::new(Class::Io, format_args!("{name}_begin has not been called on this file"));
        split.map(|(_, status)| status).ok_or_else(missing)
    }

    /// Makes the steps of a collective one call in a trace.
    fn whole_call(&self) -> impl Drop {
        untyped::whole_call(self.comm.all(), call::current())
    }

    fn at_first_rank<T: Default>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.comm.rank() == 0 { action() } else { Ok(T::default()) }
    }
}

pub(crate) fn natural(what: &str, number: i64) -> Result<usize> {
    number
        .try_into()
        .map_err(|_| Error::new(Class::Arg, format_args!("the {what} must not be negative, but is {number}")))
}
