//! The epochs that a rank has open on a window. A call out of turn is an `RmaSync` error, and changes nothing.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tierlink::untyped;

use super::LockMode;
use crate::error::{Class, Error, Result};

/// A lock that the program holds. `None` if it has promised that nobody would contend, so that none was taken.
pub(super) type Held = Option<LockMode>;

/// An access epoch.
#[derive(Debug, PartialEq)]
enum Access {
    None,
    /// A fence has come last. Whether it opened an epoch shows only when an access follows, so any other may begin.
    Fence,
    /// With the targets.
    Started(Vec<usize>),
    /// With how many are held.
    Locks(usize),
    LockAll(Held),
}

struct State {
    access: Access,
    /// By rank.
    locks: Vec<Option<Held>>,
    /// In an exposure epoch, the messages that must have left or arrived before it ends.
    exposure: Option<Vec<untyped::Request>>,
}

pub(super) struct Epochs {
    /// Never held while waiting.
    state: Mutex<State>,
    /// What follows from the state, so that an access or a flush takes no lock.
    is_passive: AtomicBool,
    has_all_targets: AtomicBool,
    has_target: Box<[AtomicBool]>,
}

fn out_of_turn(message: impl std::fmt::Display) -> Error {
    Error::new(Class::RmaSync, message)
}

impl Access {
    /// The error of a call that needs this epoch closed.
    fn still_open(&self) -> Error {
        out_of_turn(match self {
            Self::Started(_) => "the epoch of MPI_Win_start is still open; call MPI_Win_complete first",
            Self::LockAll(_) => "the epoch of MPI_Win_lock_all is still open; call MPI_Win_unlock_all first",
            _ => "this rank still holds a lock on the window; call MPI_Win_unlock first",
        })
    }

    fn check_closed(&self) -> Result<()> {
        if matches!(self, Self::None | Self::Fence) { Ok(()) } else { Err(self.still_open()) }
    }
}

impl State {
    fn check_unexposed(&self) -> Result<()> {
        match self.exposure {
            Some(_) => Err(out_of_turn("the epoch of MPI_Win_post is still open; call MPI_Win_wait first")),
            None => Ok(()),
        }
    }
}

impl Epochs {
    pub fn new(ranks: usize) -> Self {
        Self {
            state: Mutex::new(State { access: Access::None, locks: vec![None; ranks], exposure: None }),
            is_passive: false.into(),
            has_all_targets: false.into(),
            has_target: (0..ranks).map(|_| false.into()).collect(),
        }
    }

    #[inline(always)]
    pub fn is_open_to(&self, target: usize) -> bool {
        self.has_all_targets.load(Relaxed) || self.has_target[target].load(Relaxed)
    }

    #[inline(always)]
    pub fn check_access(&self, target: usize) -> Result<()> {
        if self.is_open_to(target) {
            return Ok(());
        }
        Err(out_of_turn(format_args!(
            "no epoch is open to rank {target}; call MPI_Win_fence, MPI_Win_start or MPI_Win_lock first"
        )))
    }

    #[inline(always)]
    pub fn check_passive(&self) -> Result<()> {
        if self.is_passive.load(Relaxed) {
            return Ok(());
        }
        Err(out_of_turn("this rank holds no lock on the window; call MPI_Win_lock or MPI_Win_lock_all first"))
    }

    pub fn check_only_fences(&self) -> Result<()> {
        let state = self.state.lock();
        state.access.check_closed().and(state.check_unexposed())
    }

    pub fn fence(&self, opens_epoch: bool) -> Result<()> {
        self.check_only_fences()?;
        self.enter(&mut self.state.lock(), if opens_epoch { Access::Fence } else { Access::None });
        Ok(())
    }

    pub fn start(&self, targets: &[usize]) -> Result<()> {
        let mut state = self.state.lock();
        state.access.check_closed()?;
        targets.iter().for_each(|&target| self.has_target[target].store(true, Relaxed));
        self.enter(&mut state, Access::Started(targets.to_vec()));
        Ok(())
    }

    /// Returns the targets.
    pub fn complete(&self) -> Result<Vec<usize>> {
        let mut state = self.state.lock();
        let Access::Started(targets) = &mut state.access else {
            return Err(out_of_turn("no epoch of MPI_Win_start is open"));
        };
        let targets = std::mem::take(targets);
        targets.iter().for_each(|&target| self.has_target[target].store(false, Relaxed));
        self.enter(&mut state, Access::None);
        Ok(targets)
    }

    pub fn check_unexposed(&self) -> Result<()> {
        self.state.lock().check_unexposed()
    }

    pub fn expose(&self, messages: Vec<untyped::Request>) {
        self.state.lock().exposure = Some(messages);
    }

    /// Ends the exposure epoch, and returns its messages.
    pub fn end_exposure(&self) -> Result<Vec<untyped::Request>> {
        self.state.lock().exposure.take().ok_or_else(|| out_of_turn("no epoch of MPI_Win_post is open"))
    }

    pub fn lock(&self, target: usize, held: Held) -> Result<()> {
        let mut state = self.state.lock();
        let count = match state.access {
            Access::Locks(count) => count,
            _ => state.access.check_closed().map(|()| 0)?,
        };
        if state.locks[target].is_some() {
            return Err(out_of_turn(format_args!("this rank holds the lock of rank {target} already")));
        }
        state.locks[target] = Some(held);
        self.has_target[target].store(true, Relaxed);
        self.enter(&mut state, Access::Locks(count + 1));
        Ok(())
    }

    pub fn unlock(&self, target: usize) -> Result<Held> {
        let mut state = self.state.lock();
        let (Some(held), &Access::Locks(count)) = (state.locks[target].take(), &state.access) else {
            return Err(out_of_turn(format_args!("this rank has not called MPI_Win_lock for rank {target}")));
        };
        self.has_target[target].store(false, Relaxed);
        self.enter(&mut state, if count == 1 { Access::None } else { Access::Locks(count - 1) });
        Ok(held)
    }

    pub fn lock_all(&self, held: Held) -> Result<()> {
        let mut state = self.state.lock();
        state.access.check_closed()?;
        self.enter(&mut state, Access::LockAll(held));
        Ok(())
    }

    pub fn unlock_all(&self) -> Result<Held> {
        let mut state = self.state.lock();
        let Access::LockAll(held) = state.access else {
            return Err(out_of_turn("no epoch of MPI_Win_lock_all is open"));
        };
        self.enter(&mut state, Access::None);
        Ok(held)
    }

    fn enter(&self, state: &mut State, access: Access) {
        self.is_passive.store(matches!(access, Access::Locks(_) | Access::LockAll(_)), Relaxed);
        self.has_all_targets.store(matches!(access, Access::Fence | Access::LockAll(_)), Relaxed);
        state.access = access;
    }
}
