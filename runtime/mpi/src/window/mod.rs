//! One-sided communication.
//!
//! The engine's windows take any access at any time. This module adds what MPI asks beyond that.
//!
//! | module | job |
//! | --- | --- |
//! | [`access`] | Puts, gets and accumulates of datatypes |
//! | [`active`], [`passive`] | Fences and groups, and locks |
//! | [`epoch`] | Which of those calls may come now |
//! | [`operators`] | How a target finds an accumulate's operator |
//! | [`hints`] | The info keys |
//!
//! Only its target knows what is attached to a dynamic window, so there an origin learns of an access out of
//! range from its next call that waits. After a loss, `MPI_Win_free` returns the error and frees the window
//! all the same. Revoking a communicator does not reach its windows.

mod access;
mod active;
mod epoch;
mod hints;
mod operators;
mod passive;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::Mutex;
use tierlink::untyped;
pub(crate) use tierlink::untyped::window::LockMode;
use tierlink::untyped::window::{self as engine, Backing, Member};

pub(crate) use self::access::Target;
use self::epoch::Epochs;
use crate::attribute::Attributes;
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::errhandler::ErrorHandler;
use crate::error::{Class, Error, Result};
use crate::info::Info;
use crate::status::Peer;
use crate::{process, request};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flavor {
    Create,
    Allocate,
    Dynamic,
    Shared,
}

/// A member's memory, as this rank can load and store it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Segment {
    pub base: usize,
    pub size: usize,
    pub displacement_unit: usize,
}

pub(crate) struct Window {
    /// Each member's label is its displacement unit.
    engine: engine::Window,
    /// The window's own. Its error handler hears of the window's requests.
    comm: Arc<Comm>,
    flavor: Flavor,
    own: Segment,
    epochs: Epochs,
    /// The addresses at which no bytes are attached, of which the engine knows nothing.
    empty_attachments: Mutex<Vec<usize>>,
    hints: Mutex<Info>,
    pub name: Mutex<String>,
    pub attributes: Attributes,
    pub error_handler: Mutex<ErrorHandler>,
}

/// The constructors are collectives.
impl Window {
    /// `memory` is contiguous, and stays valid until the window is dropped.
    pub fn create(comm: &Comm, memory: &Buffer, displacement_unit: usize, info: &Info) -> Result<Self> {
        let window =
            Self::new(comm, Flavor::Create, Backing::Program(memory.memory()), displacement_unit, info)?;
        Ok(Self { own: Segment { base: memory.address().addr(), ..window.own }, ..window })
    }

    pub fn allocate(comm: &Comm, size: usize, displacement_unit: usize, info: &Info) -> Result<Self> {
        Self::new(comm, Flavor::Allocate, Backing::Allocated(size), displacement_unit, info)
    }

    pub fn allocate_shared(comm: &Comm, size: usize, displacement_unit: usize, info: &Info) -> Result<Self> {
        let is_contiguous = info.flag(hints::NONCONTIGUOUS) != Some(true);
        Self::new(
            comm,
            Flavor::Shared,
            Backing::Shared { bytes: size, is_contiguous },
            displacement_unit,
            info,
        )
    }

    pub fn create_dynamic(comm: &Comm, info: &Info) -> Result<Self> {
        Self::new(comm, Flavor::Dynamic, Backing::Dynamic, 1, info)
    }

    fn new(
        parent: &Comm,
        flavor: Flavor,
        backing: Backing,
        displacement_unit: usize,
        info: &Info,
    ) -> Result<Self> {
        parent.check_intra()?;
        let comm = parent.duplicate()?;
        *comm.error_handler.lock() = ErrorHandler::Fatal;
        let allgather = |words: Vec<u64>| comm.allgather_words(&words);
        let label = displacement_unit as u64;
        let engine =
            engine::Window::create(comm.local().clone(), backing, label, operators::OPERATORS, allgather)
                .map_err(|error| match error.class() {
                    Class::Arg => error.with_class(Class::RmaShared),
                    Class::Other if !error.is_job_over() => error.with_class(Class::NoMem),
                    _ => error,
                })?;
        let own = engine.member(comm.rank()).map(segment_of).expect("a rank is a member of its window");
        Ok(Self {
            engine,
            flavor,
            own,
            epochs: Epochs::new(comm.size()),
            empty_attachments: Mutex::default(),
            hints: Mutex::new(hints::updated(hints::defaults(), info)),
            name: Mutex::default(),
            attributes: Attributes::default(),
            error_handler: Mutex::new(ErrorHandler::Fatal),
            comm: Arc::new(comm),
        })
    }

    /// Fails if an epoch is open that the program must close first.
    pub fn check_closed(&self) -> Result<()> {
        self.epochs.check_only_fences()
    }

    /// A collective, after which no rank uses the window.
    pub fn finish(&self) -> Result<()> {
        self.fence(false)
    }

    pub fn comm(&self) -> &Arc<Comm> {
        &self.comm
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    pub fn base(&self) -> usize {
        self.own.base
    }

    pub fn size(&self) -> usize {
        self.own.size
    }

    pub fn displacement_unit(&self) -> usize {
        self.own.displacement_unit
    }

    pub fn info(&self) -> Info {
        self.hints.lock().clone()
    }

    pub fn set_info(&self, info: &Info) {
        let mut hints = self.hints.lock();
        *hints = hints::updated(std::mem::take(&mut hints), info);
    }

    /// A rank's memory, which is empty unless this rank has it mapped. With no rank, that of the first which has any.
    /// Empty memory has a null base, as in MPICH.
    pub fn shared_segment(&self, rank: Peer) -> Result<Segment> {
        if self.flavor == Flavor::Dynamic {
            return Err(Error::new(Class::RmaFlavor, "a dynamic window has no memory to share"));
        }
        let has_memory = |&rank: &usize| self.engine.member(rank).is_some_and(|member| member.bytes > 0);
        let rank = self.rank_of(rank)?.or_else(|| (0..self.comm.size()).find(has_memory)).unwrap_or(0);
        let segment = segment_of(self.member(rank)?);
        Ok(if segment.size == 0 { Segment { base: 0, ..segment } } else { segment })
    }

    /// `memory` is contiguous, and stays valid until it is detached or the window is dropped.
    pub fn attach(&self, memory: &Buffer) -> Result<()> {
        self.check_dynamic()?;
        if memory.bytes() == 0 {
            self.empty_attachments.lock().push(memory.address().addr());
        }
        self.engine.attach(&memory.memory()).map_err(|error| reclassify(error.into(), Class::RmaAttach))
    }

    pub fn detach(&self, base: usize) -> Result<()> {
        self.check_dynamic()?;
        let mut empty = self.empty_attachments.lock();
        if let Some(place) = empty.iter().position(|&address| address == base) {
            empty.swap_remove(place);
        } else if !self.engine.detach(base)? {
            return Err(Error::new(Class::Base, format_args!("no memory is attached at {base:#x}")));
        }
        Ok(())
    }

    fn check_dynamic(&self) -> Result<()> {
        match self.flavor {
            Flavor::Dynamic => Ok(()),
            _ => Err(Error::new(Class::RmaFlavor, "the window was not made by MPI_Win_create_dynamic")),
        }
    }

    #[inline(always)]
    fn member(&self, rank: usize) -> Result<Member> {
        self.engine.member(rank).ok_or_else(|| {
            Error::new(
                Class::Rank,
                format_args!("there is no rank {rank} in a window of {}", self.comm.size()),
            )
        })
    }

    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn rank_of(&self, peer: Peer) -> Result<Option<usize>> {
        match peer {
            Peer::Rank(rank) => self.member(rank).map(|_| Some(rank)),
            Peer::Null => Ok(None),
            _ => Err(Error::new(Class::Rank, "a target must be a rank or MPI_PROC_NULL")),
        }
    }
}

fn segment_of(Member { bytes, label, address }: Member) -> Segment {
    Segment {
        base: address.unwrap_or(0),
        size: address.map_or(0, |_| bytes),
        displacement_unit: label as usize,
    }
}

/// Waits for a flush or an unlock.
#[inline(always)]
fn finish(started: tierlink::Result<Option<untyped::Request>>) -> Result<()> {
    match started.map_err(|error| as_range_error(error.into()))? {
        Some(request) => request::wait(request).map(drop).map_err(as_range_error),
        // A program may spin on a window while another rank waits for one of its non-blocking operations.
        None if !request::is_idle() => process::tasks()?.progress(),
        None => Ok(()),
    }
}

/// Every argument but the place in the target's memory has been checked before the engine sees it.
#[cold]
fn as_range_error(error: Error) -> Error {
    reclassify(error, Class::RmaRange)
}

fn reclassify(error: Error, class: Class) -> Error {
    if error.class() == Class::Arg { error.with_class(class) } else { error }
}
