//! A window of bytes, under both the typed and the untyped one. Targets are ranks of its communicator.
//!
//! A call on a part that this rank has mapped is loads and stores, and does not take the engine's lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, fence};

use crate::api::Comm;
use crate::driver::EngineGuard;
use crate::engine::RequestId;
use crate::engine::window::{
    Access, Action, Blocks, Completion, LockMode, MOST_TRANSFER_BYTES, MOST_UPDATE_BYTES, Operators, Part,
    View,
};
use crate::error::{CallSite, Error, Result};
use crate::memory::{Runs, Span, SpanMut};
use crate::raw;

/// A program may spin on mapped memory until another rank changes it. So one in this many of its synchronising calls
/// drives the engine, and yields a core that other ranks need. That is every few microseconds.
const CALLS_PER_POLL: u32 = 128;
/// How often a taken lock in mapped memory is tried before queueing for it, which costs a few microseconds too.
const LOCK_TRIES: u32 = 64;

/// What this rank knows of a member's part.
pub(in crate::api) struct Member {
    pub bytes: usize,
    /// A word that the member gave when the window was made.
    pub label: u64,
    /// The part and the address of its memory, if this rank has it mapped.
    pub mapped: Option<(Part, usize)>,
}

/// What came of asking for a lock.
pub(in crate::api) enum Locking {
    /// Whether it was taken.
    Done(bool),
    /// The outcome's tag is 1 if it was taken.
    Asked(RequestId),
}

pub(in crate::api) struct ByteWindow {
    /// Its context names the window.
    pub comm: Comm,
    pub members: Vec<Member>,
    pub(super) operators: Operators,
    pub(super) is_dynamic: bool,
    pub(super) is_all_mapped: bool,
    /// Whether the window stays open until the last clone of `comm` is dropped. Its memory must then be our own.
    pub(super) outlives_handle: bool,
    pub(super) has_failed: Arc<AtomicBool>,
    pub(super) calls_since_poll: AtomicU32,
}

impl Drop for ByteWindow {
    fn drop(&mut self) {
        if !self.outlives_handle
            && let Ok(mut engine) = self.comm.driver().lock()
        {
            engine.close_window(self.id());
        }
    }
}

impl ByteWindow {
    #[inline(always)]
    pub fn id(&self) -> u64 {
        self.comm.state.context
    }

    #[inline(always)]
    pub fn member(&self, target: usize) -> Result<&Member> {
        self.members.get(target).ok_or_else(|| {
            Error::invalid(format!("there is no rank {target} in a window of {}", self.members.len()))
        })
    }

    #[inline(always)]
    fn mapped(&self, target: usize) -> Result<Option<&Part>> {
        Ok(self.member(target)?.mapped.as_ref().map(|(part, _)| part))
    }

    /// Starts an access to `blocks`, of which none is empty. `input` and `output` are as long as the action needs, and the
    /// engine may use them until a flush has finished or this has failed. An update's input is not kept, and each of its
    /// elements is atomic.
    ///
    /// It waits only while the channel to the target is full, which the target's engine ends by itself.
    #[inline(always)]
    pub fn access(
        &self,
        call: CallSite,
        (target, blocks): (usize, &[Blocks]),
        (action, element_bytes): (Action, usize),
        input: &View,
        output: &View,
    ) -> Result<()> {
        let member = self.member(target)?;
        for &blocks in blocks {
            self.check_blocks(target, member, action, blocks)?;
        }
        let most = match action {
            Action::Put | Action::Get => MOST_TRANSFER_BYTES,
            // A piece never ends within an element. Most accesses are too short to need the division.
            Action::Update { .. } if matches!(blocks, [only] if only.len() <= MOST_UPDATE_BYTES) => {
                MOST_UPDATE_BYTES
            }
            Action::Update { .. } => MOST_UPDATE_BYTES - MOST_UPDATE_BYTES % element_bytes,
        };
        let pieces = Pieces { blocks, most, taken: 0, position: 0 };
        if let Some((part, _)) = &member.mapped {
            self.check_health()?;
            for (blocks, position) in pieces {
                self.access_mapped(part, &Access { action, blocks, input, output, position });
            }
            return Ok(());
        }
        let (mut engine, peer) = (self.comm.driver().enter(call)?, self.comm.world_rank(target));
        for (blocks, position) in pieces {
            while !engine.access(self.id(), peer, &Access { action, blocks, input, output, position })? {
                let written = engine.start_flush(call, self.id(), Some(peer), Completion::Written)?;
                wait(&mut engine, written)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn check_blocks(&self, target: usize, member: &Member, action: Action, blocks: Blocks) -> Result<()> {
        let limit = if self.is_dynamic { usize::MAX } else { member.bytes };
        if blocks.checked_len().is_none() || blocks.end().is_none_or(|end| end > limit) {
            return Err(self.out_of_range(target, blocks));
        }
        match action {
            Action::Update { update, .. } if !self.operators.allow(update, blocks.bytes) => {
                Err(Error::invalid("the operator does not fit the target's elements"))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn out_of_range(&self, target: usize, blocks: Blocks) -> Error {
        let (start, end) = (blocks.offset, blocks.end().unwrap_or(usize::MAX));
        let (who, bytes) = (self.comm.who(target), self.members[target].bytes);
        Error::invalid(format!(
            "the bytes from {start} to {end} are outside the window of {who}, which has {bytes}"
        ))
    }

    #[inline(always)]
    fn access_mapped(&self, part: &Part, &Access { action, blocks, input, output, position }: &Access<'_>) {
        let (memory, bytes) = (part.view(blocks).expect("the blocks have been checked"), blocks.len());
        match action {
            Action::Put => input.copy(position..position + bytes, &memory, 0),
            Action::Get => memory.copy(0..bytes, output, position),
            Action::Update { update, fetches } => {
                let (operand, mut packed) = (input.part(update.operand_range(position, bytes)), Vec::new());
                let operand = operand.contiguous().unwrap_or_else(|| {
                    operand.append_to(&mut packed);
                    &packed
                });
                let mut position = position;
                part.update(&self.operators, update, (&memory, bytes), operand, |before: Span<'_>| {
                    if fetches {
                        output.write(position, before);
                        position += before.len();
                    }
                });
            }
        }
    }

    /// Starts to wait for this rank's earlier accesses to a target, or to all. `None` if they are done.
    #[inline(always)]
    pub fn start_flush(
        &self,
        call: CallSite,
        target: Option<usize>,
        completion: Completion,
    ) -> Result<Option<RequestId>> {
        if completion == Completion::Remote {
            fence(SeqCst);
        }
        let is_mapped = match target {
            Some(target) => self.mapped(target)?.is_some(),
            None => self.is_all_mapped,
        };
        if is_mapped {
            return self.poll_now_and_then().map(|()| None);
        }
        let peer = target.map(|target| self.comm.world_rank(target));
        self.comm.driver().enter(call)?.start_flush(call, self.id(), peer, completion)
    }

    /// Asks for the lock of a target's part. Unless the caller `waits`, a lock that is not free is not taken.
    #[inline]
    pub fn start_lock(&self, call: CallSite, target: usize, mode: LockMode, waits: bool) -> Result<Locking> {
        if let Some(part) = self.mapped(target)? {
            self.check_health()?;
            let is_taken = (0..LOCK_TRIES).any(|_| {
                part.try_lock(mode) || {
                    std::hint::spin_loop();
                    false
                }
            });
            if is_taken || !waits {
                return Ok(Locking::Done(is_taken));
            }
        }
        let place = (self.id(), self.comm.world_rank(target));
        self.comm.driver().enter(call)?.start_lock(call, place, mode, waits).map(Locking::Asked)
    }

    /// Releases a lock that this rank holds, once its accesses to the target are done. `None` if all that is over.
    #[inline]
    pub fn start_unlock(&self, call: CallSite, target: usize, mode: LockMode) -> Result<Option<RequestId>> {
        let (part, peer) = (self.mapped(target)?, self.comm.world_rank(target));
        let Some(part) = part else {
            return self.comm.driver().enter(call)?.start_unlock(call, (self.id(), peer), mode);
        };
        if !self.comm.driver().is_in_forked_child() && part.unlock(mode) {
            self.comm.driver().enter(call)?.tell_released(self.id(), peer)?;
        }
        self.poll_now_and_then().map(|()| None)
    }

    /// Orders this thread's loads and stores in the window's memory, and answers the origins that are waiting.
    pub fn synchronize(&self) -> Result<()> {
        fence(SeqCst);
        if !self.is_all_mapped {
            self.comm.driver().lock()?.poll();
        }
        self.poll_now_and_then()
    }

    pub fn attach(&self, region: SpanMut<'static>) -> Result<()> {
        self.comm.driver().lock()?.attach_memory(self.id(), region)
    }

    /// Returns false if no region begins at this address.
    pub fn detach(&self, start: usize) -> Result<bool> {
        Ok(self.comm.driver().lock()?.detach_memory(self.id(), start))
    }

    #[inline(always)]
    fn poll_now_and_then(&self) -> Result<()> {
        // Threads may lose each other's counts, which does no harm.
        let calls = self.calls_since_poll.load(Relaxed) + 1;
        self.calls_since_poll.store(calls % CALLS_PER_POLL, Relaxed);
        if calls == CALLS_PER_POLL {
            self.comm.driver().lock()?.poll();
        }
        self.check_health()
    }

    /// Whether mapped parts may be used without asking the engine.
    #[inline(always)]
    pub fn is_healthy(&self) -> bool {
        !self.has_failed.load(Relaxed) && !self.comm.driver().is_in_forked_child()
    }

    #[inline(always)]
    fn check_health(&self) -> Result<()> {
        if !self.is_healthy() {
            return self.comm.driver().lock()?.check_window(self.id());
        }
        Ok(())
    }
}

pub(super) fn wait(engine: &mut EngineGuard<'_>, request: Option<RequestId>) -> Result<()> {
    request.map_or(Ok(()), |request| raw::wait(engine, request).map(drop))
}

/// Cuts blocks into pieces of up to `most` bytes, and gives each with the place of its data.
struct Pieces<'b> {
    blocks: &'b [Blocks],
    most: usize,
    /// Of the first of `blocks`.
    taken: usize,
    position: usize,
}

impl Iterator for Pieces<'_> {
    type Item = (Blocks, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (first, rest) = self.blocks.split_first()?;
        let (piece, position) = (first.piece(self.taken, self.most), self.position);
        self.position += piece.len();
        self.taken += piece.len();
        if self.taken == first.len() {
            (self.blocks, self.taken) = (rest, 0);
        }
        Some((piece, position))
    }
}
