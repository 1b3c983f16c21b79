//! Synchronisation in which the target takes no part: locks and flushes.

use tierlink::untyped::window::Locking;

use super::{LockMode, Window, finish};
use crate::error::Result;
use crate::status::Peer;
use crate::{call, request};

impl Window {
    /// Waits for the lock, unless the program promises that it `is_uncontended`.
    #[inline]
    pub fn lock(&self, target: Peer, mode: LockMode, is_uncontended: bool) -> Result<()> {
        let Some(target) = self.rank_of(target)? else { return Ok(()) };
        self.epochs.lock(target, (!is_uncontended).then_some(mode))?;
        if is_uncontended {
            return Ok(());
        }
        self.take_lock(target, mode).inspect_err(|_| drop(self.epochs.unlock(target)))
    }

    #[inline]
    pub fn unlock(&self, target: Peer) -> Result<()> {
        let Some(target) = self.rank_of(target)? else { return Ok(()) };
        finish(match self.epochs.unlock(target)? {
            Some(mode) => self.engine.start_unlock(call::current(), target, mode),
            None => self.engine.start_flush(call::current(), Some(target)),
        })
    }

    pub fn lock_all(&self, is_uncontended: bool) -> Result<()> {
        self.epochs.lock_all((!is_uncontended).then_some(LockMode::Shared))?;
        if is_uncontended {
            return Ok(());
        }
        self.take_all_locks().inspect_err(|_| drop(self.epochs.unlock_all()))
    }

    pub fn unlock_all(&self) -> Result<()> {
        match self.epochs.unlock_all()? {
            Some(_) => self.release_shared(0..self.comm.size()),
            None => finish(self.engine.start_flush(call::current(), None)),
        }
    }

    /// Waits until the earlier accesses to a target, or to all, have taken effect.
    #[inline(always)]
    pub fn flush(&self, target: Option<Peer>) -> Result<()> {
        self.flushed(target)?
            .map_or(Ok(()), |target| finish(self.engine.start_flush(call::current(), target)))
    }

    /// As `flush`, but only until their buffers are free and hold what was fetched.
    #[inline(always)]
    pub fn flush_local(&self, target: Option<Peer>) -> Result<()> {
        self.flushed(target)?
            .map_or(Ok(()), |target| finish(self.engine.start_local_flush(call::current(), target)))
    }

    #[inline]
    pub fn sync(&self) -> Result<()> {
        finish(self.engine.synchronize().map(|()| None))
    }

    /// What the engine is to flush, unless that is `MPI_PROC_NULL`.
    #[inline(always)]
    fn flushed(&self, target: Option<Peer>) -> Result<Option<Option<usize>>> {
        let flushed =
            target.map_or(Ok(Some(None)), |target| self.rank_of(target).map(|rank| rank.map(Some)))?;
        flushed.map(|flushed| self.epochs.check_passive().map(|()| flushed)).transpose()
    }

    #[inline]
    fn take_lock(&self, target: usize, mode: LockMode) -> Result<()> {
        is_taken(self.engine.start_lock(call::current(), target, mode, true)?).map(drop)
    }

    /// Two ranks that each held some locks and waited for the others could block each other through the exclusive
    /// requests between them. So this tries all at once, and then waits only in rank order.
    fn take_all_locks(&self) -> Result<()> {
        let try_lock = |target| self.engine.start_lock(call::current(), target, LockMode::Shared, false);
        let tries: Vec<_> = (0..self.comm.size()).map(try_lock).collect();
        let taken: Vec<_> = tries.into_iter().map(|locking| is_taken(locking?)).collect();
        let taken = taken.into_iter().collect::<Result<Vec<bool>>>()?;
        let rest = taken.iter().position(|&is_taken| !is_taken).unwrap_or(taken.len())..taken.len();
        self.release_shared(rest.clone().filter(|&target| taken[target]))?;
        rest.into_iter().try_for_each(|target| self.take_lock(target, LockMode::Shared))
    }

    fn release_shared(&self, targets: impl Iterator<Item = usize>) -> Result<()> {
        let unlock = |target| self.engine.start_unlock(call::current(), target, LockMode::Shared);
        let unlocks: Vec<_> = targets.map(unlock).collect();
        unlocks.into_iter().map(finish).fold(Ok(()), Result::and)
    }
}

#[inline]
fn is_taken(locking: Locking) -> Result<bool> {
    match locking {
        Locking::Done(is_taken) => Ok(is_taken),
        Locking::Asked(request) => Ok(request::wait(request)?.tag == 1),
    }
}
