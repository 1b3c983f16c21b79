//! Windows of bytes. Here a target is a rank of the window's communicator.
//!
//! Nothing here knows of epochs: an access may start at any time. A call that gives a [`Request`] leaves the waiting to
//! its caller. A buffer may be longer than its access needs. Each fails as its counterpart among the methods of [`crate::Window`] does.

#![allow(clippy::missing_errors_doc)]

use std::sync::Arc;

use super::memory::Place;
use super::{Call, Memory, Request};
use crate::api::Comm;
use crate::api::window::{self, ByteWindow};
use crate::engine::window::{Action, Completion, MOST_UPDATE_BYTES, Part, View};
pub use crate::engine::window::{Blocks, LockMode, Operators, Update};
use crate::error::{CallSite, Error, Result};
use crate::memory::SpanMut;

/// Where this rank's part of a window lies. All ranks give the same kind.
#[derive(Debug)]
pub enum Backing {
    /// In contiguous memory, which stays valid until the window is dropped.
    Program(Memory),
    /// In whatever is [attached](Window::attach) later. Origins name that by its addresses.
    Dynamic,
    /// In so many new zeroed bytes. The ranks of a node map each other's if they can.
    Allocated(usize),
    /// The same, but all ranks must be able to map them.
    Shared {
        /// The length of the part.
        bytes: usize,
        /// Whether each part follows that of the rank before at once, and does not begin a page.
        is_contiguous: bool,
    },
}

/// What this rank knows of a member's part.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    /// The length of the part.
    pub bytes: usize,
    /// The word that the member gave when the window was made.
    pub label: u64,
    /// Where this rank has the part mapped, if it has.
    pub address: Option<usize>,
}

/// What came of asking for a lock.
#[derive(Debug, Clone, Copy)]
pub enum Locking {
    /// Whether it was taken.
    Done(bool),
    /// The outcome's tag is 1 if it was taken.
    Asked(Request),
}

/// A short range of a part that this rank has mapped, for a caller that loads and stores by itself.
#[derive(Debug, Clone, Copy)]
pub struct Mapped<'w> {
    /// Where the range begins.
    pub start: *mut u8,
    part: &'w Part,
}

impl Mapped<'_> {
    /// Runs `update`, which must not wait for anything, while no other update of the part runs.
    #[inline(always)]
    pub fn atomically<R>(&self, update: impl FnOnce() -> R) -> R {
        self.part.atomically(update)
    }
}

/// Dropping a window withdraws this rank's part at once.
pub struct Window(ByteWindow);

impl Window {
    /// A collective on `comm`, which must serve no other window. `allgather` joins the words of all its ranks, in order.
    pub fn create<E: From<Error>>(
        comm: Comm,
        backing: Backing,
        label: u64,
        operators: Operators,
        allgather: impl FnMut(Vec<u64>) -> Result<Vec<u64>, E>,
    ) -> Result<Self, E> {
        let backing = match backing {
            Backing::Program(memory) => window::Backing::Program(span_of(&memory)?),
            Backing::Dynamic => window::Backing::Dynamic,
            Backing::Allocated(bytes) => window::Backing::Allocated(bytes),
            Backing::Shared { bytes, is_contiguous } => window::Backing::Shared { bytes, is_contiguous },
        };
        ByteWindow::create(comm, backing, label, operators, allgather).map(Self)
    }

    /// `None` if there is no such rank.
    #[inline(always)]
    pub fn member(&self, rank: usize) -> Option<Member> {
        let member = self.0.members.get(rank)?;
        let address = member.mapped.as_ref().map(|&(_, address)| address);
        Some(Member { bytes: member.bytes, label: member.label, address })
    }

    /// So many bytes of a target's part, unless an access to them needs one of the calls below: because they are not mapped,
    /// are too many for one update, or the access would fail.
    #[inline(always)]
    pub fn mapped(&self, target: usize, offset: usize, bytes: usize) -> Option<Mapped<'_>> {
        let member = self.0.members.get(target)?;
        let (part, address) = member.mapped.as_ref()?;
        let fits = (1..=MOST_UPDATE_BYTES).contains(&bytes) && offset.checked_add(bytes)? <= member.bytes;
        (fits && self.0.is_healthy())
            .then(|| Mapped { start: std::ptr::with_exposed_provenance_mut(address + offset), part })
    }

    /// Starts to store `data` in the blocks. It is in use until a flush has finished.
    #[inline(always)]
    pub fn put(&self, call: Call, target: usize, blocks: &[Blocks], data: Memory) -> Result<()> {
        check_length(total(blocks)?, &data)?;
        self.0.access(call.into(), (target, blocks), (Action::Put, 1), &view_of(data)?, &View::empty())
    }

    /// Starts to fill `into` from the blocks, which is done once a flush has finished.
    #[inline(always)]
    pub fn get(&self, call: Call, target: usize, blocks: &[Blocks], into: Memory) -> Result<()> {
        check_length(total(blocks)?, &into)?;
        self.0.access(call.into(), (target, blocks), (Action::Get, 1), &View::empty(), &view_of(into)?)
    }

    /// Starts to update each element of the blocks atomically. The operand is free when this returns. `before` holds the
    /// elements as they were once a flush has finished.
    #[inline(always)]
    pub fn update(
        &self,
        call: Call,
        (target, blocks): (usize, &[Blocks]),
        (update, element_bytes): (Update, usize),
        operand: Memory,
        before: Option<Memory>,
    ) -> Result<()> {
        let bytes = total(blocks)?;
        let is_whole =
            |blocks: &Blocks| blocks.bytes == element_bytes || blocks.bytes.is_multiple_of(element_bytes);
        let is_one = || bytes == element_bytes;
        if element_bytes > MOST_UPDATE_BYTES
            || !blocks.iter().all(is_whole)
            || update == Update::CompareAndSwap && !is_one()
        {
            return Err(Error::invalid("the target's blocks do not hold the elements of the update"));
        }
        check_length(update.operand_bytes(bytes), &operand)?;
        before.as_ref().map_or(Ok(()), |before| check_length(bytes, before))?;
        let action = Action::Update { update, fetches: before.is_some() };
        let (operand, before) = (view_of(operand)?, before.map_or(Ok(View::empty()), view_of)?);
        self.0.access(call.into(), (target, blocks), (action, element_bytes), &operand, &before)
    }

    /// Starts to wait until the earlier accesses to a target, or to all, have taken effect. `None` if they have.
    #[inline(always)]
    pub fn start_flush(&self, call: Call, target: Option<usize>) -> Result<Option<Request>> {
        Ok(self.0.start_flush(call.into(), target, Completion::Remote)?.map(Request))
    }

    /// As [`start_flush`](Self::start_flush), but only until their buffers are free and hold what was fetched.
    #[inline(always)]
    pub fn start_local_flush(&self, call: Call, target: Option<usize>) -> Result<Option<Request>> {
        Ok(self.0.start_flush(call.into(), target, Completion::Local)?.map(Request))
    }

    /// As [`start_local_flush`](Self::start_local_flush) for all targets, and until the accesses have left. A link keeps the
    /// order of its frames, so another rank has carried them out before it receives a message that is sent afterwards.
    pub fn start_sending(&self, call: Call) -> Result<Option<Request>> {
        Ok(self.0.start_flush(call.into(), None, Completion::Written)?.map(Request))
    }

    /// Asks for the lock of a target's part. Unless the caller `waits`, a lock that is not free is not taken.
    #[inline]
    pub fn start_lock(&self, call: Call, target: usize, mode: LockMode, waits: bool) -> Result<Locking> {
        Ok(match self.0.start_lock(CallSite::from(call), target, mode, waits)? {
            window::Locking::Done(is_taken) => Locking::Done(is_taken),
            window::Locking::Asked(id) => Locking::Asked(Request(id)),
        })
    }

    /// Starts a flush that also releases a lock which this rank holds.
    #[inline]
    pub fn start_unlock(&self, call: Call, target: usize, mode: LockMode) -> Result<Option<Request>> {
        Ok(self.0.start_unlock(call.into(), target, mode)?.map(Request))
    }

    /// Orders this thread's own loads and stores in the window's memory against the accesses of others.
    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    /// Adds contiguous memory to a dynamic window. It stays valid until it is detached or the window is dropped.
    pub fn attach(&self, memory: &Memory) -> Result<()> {
        if memory.is_empty() { Ok(()) } else { self.0.attach(span_of(memory)?) }
    }

    /// Withdraws the memory that was attached from this address on. Returns false if none was.
    pub fn detach(&self, address: usize) -> Result<bool> {
        self.0.detach(address)
    }
}

/// The bytes in all blocks, of which none may be empty.
#[inline(always)]
fn total(blocks: &[Blocks]) -> Result<usize> {
    let add = |sum: usize, blocks: &Blocks| sum.checked_add(blocks.checked_len().filter(|&bytes| bytes > 0)?);
    blocks.iter().try_fold(0, add).ok_or_else(|| Error::invalid("the target's blocks are empty or too long"))
}

#[inline(always)]
fn check_length(bytes: usize, memory: &Memory) -> Result<()> {
    match memory.len() {
        len if len >= bytes => Ok(()),
        len => Err(Error::invalid(format!("a buffer has {len} bytes where the access needs {bytes}"))),
    }
}

#[inline(always)]
fn view_of(memory: Memory) -> Result<View> {
    match memory.0 {
        Place::Contiguous(span) => Ok(View::Contiguous(span)),
        Place::Scattered(list) => Ok(View::Scattered(Arc::from(list))),
        Place::Owned(bytes) if bytes.is_empty() => Ok(View::empty()),
        Place::Owned(_) => Err(Error::invalid("this memory can only be sent")),
    }
}

fn span_of(memory: &Memory) -> Result<SpanMut<'static>> {
    match memory.0 {
        Place::Contiguous(span) => Ok(span),
        _ => Err(Error::invalid("a window's memory must be contiguous")),
    }
}
