//! The engine behind its lock, and what the threads that share it know of each other.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use slab::Slab;
use tierlink_control::{Notice, RankEngine, WaitReport};

use super::back_off::BackOff;
use super::followers::Followers;
use super::fork::Process;
use super::threads::ProgramThreads;
use crate::engine::{Awaited, Engine, Mail, Mailbox};
use crate::link::Poller;

/// The engine, and who is doing what with it.
pub(super) struct State {
    pub(super) engine: Engine,
    /// Calls so far that drove the engine, by which the progress thread knows that it need not.
    pub(super) calls: u64,
    /// Calls that are waiting now, and so drive the engine.
    pub(super) waiting: usize,
    /// Those of them that have gone to sleep with no time limit.
    pub(super) blocked: Slab<Awaited>,
    /// One thread at a time sleeps on the poller. Others are followers.
    pub(super) has_sleeper: bool,
    pub(super) followers: Followers,
    /// The engine's count of changes when sleepers were last told of them.
    pub(super) published: u64,
    pub(super) back_off: BackOff,
    pub(super) progress_mode: ProgressMode,
}

pub(crate) struct Driver {
    pub(super) state: Mutex<State>,
    pub(super) poller: Arc<Poller>,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) wakeup: Wakeup,
    pub(super) threads: ProgramThreads,
    pub(super) process: Process,
}

impl Driver {
    /// `is_crowded` says that the ranks on this machine outnumber its cores.
    pub fn new(
        engine: Engine,
        poller: Arc<Poller>,
        mailbox: Arc<Mailbox>,
        threads: ProgramThreads,
        process: Process,
        is_crowded: bool,
    ) -> Self {
        let state = State {
            engine,
            calls: 0,
            waiting: 0,
            blocked: Slab::new(),
            has_sleeper: false,
            followers: Followers::default(),
            published: 0,
            back_off: BackOff::new(is_crowded),
            progress_mode: ProgressMode::Idle,
        };
        Self { state: Mutex::new(state), poller, mailbox, wakeup: Wakeup::default(), threads, process }
    }

    /// Whether this is a child of the process that joined. It must then leave the rank's state alone.
    #[inline(always)]
    pub fn is_in_forked_child(&self) -> bool {
        !self.process.is_current()
    }

    pub fn post(&self, mail: Mail) {
        self.mailbox.post(mail);
    }
}

impl RankEngine for Driver {
    fn notice(&self, notice: Notice) {
        self.post(Mail::Control(notice));
    }

    fn generation(&self) -> Option<u64> {
        Some(self.state.try_lock()?.engine.generation())
    }

    fn wait_report(&self) -> Option<WaitReport> {
        // Whoever holds the lock is busy, and heartbeats must not wait for it.
        let state = self.state.try_lock()?;
        let blocked = state.blocked.iter().map(|(_, blocked)| blocked);
        state.engine.wait_report(blocked, || self.threads.activity())
    }
}

/// What the progress thread is doing, or has been asked to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ProgressMode {
    /// It seldom checks the engine.
    Idle,
    /// It checks often whether the program has left the engine alone with work to do.
    Watching,
    Driving,
    Stopped,
}

/// Ends the progress thread's sleep early.
#[derive(Default)]
pub(super) struct Wakeup {
    is_signalled: Mutex<bool>,
    condition: Condvar,
}

impl Wakeup {
    pub fn signal(&self) {
        *self.is_signalled.lock() = true;
        self.condition.notify_one();
    }

    /// Returns whether it was signalled.
    pub fn wait(&self, time: Duration) -> bool {
        let mut is_signalled = self.is_signalled.lock();
        self.condition.wait_while_for(&mut is_signalled, |is_signalled| !*is_signalled, time);
        std::mem::take(&mut is_signalled)
    }
}
