//! Shares the engine among threads, and sees to it that one of them drives it.
//!
//! A thread that calls tierlink takes the engine's lock and drives the engine itself until its call is done:
//! handing the work to another thread would cost more than a message. While no call is in progress, a
//! background thread takes over.

mod background;
mod patience;
mod threads;
mod wait;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use slab::Slab;

use self::background::{Alarm, Summons};
use self::patience::Patience;
pub(crate) use self::threads::{ProgramThreads, THREAD_PREFIX};
use crate::control::{Member, Notice, WaitReport};
use crate::engine::{Awaited, Engine, Mail, Mailbox};
use crate::error::CallSite;
use crate::link::Poller;

/// The engine, and who is doing what with it.
struct Shared {
    engine: Engine,
    /// Calls so far that drove the engine, by which the background thread knows that it need not.
    calls: u64,
    /// Calls that are waiting now, and so drive the engine.
    waiting: usize,
    /// Those of them that have gone to sleep with no time limit.
    blocked: Slab<Awaited>,
    /// One thread at a time sleeps on the poller. Others sleep on `Driver::followers`.
    has_sleeper: bool,
    followers: usize,
    /// The engine's count of changes when sleepers were last told of them.
    published: u64,
    patience: Patience,
    background: Summons,
}

pub(crate) struct Driver {
    shared: Mutex<Shared>,
    followers: Condvar,
    poller: Arc<Poller>,
    mailbox: Arc<Mailbox>,
    alarm: Alarm,
    threads: ProgramThreads,
}

impl Driver {
    /// `is_crowded` says that the ranks on this machine outnumber its cores.
    pub fn new(
        engine: Engine,
        poller: Arc<Poller>,
        mailbox: Arc<Mailbox>,
        threads: ProgramThreads,
        is_crowded: bool,
    ) -> Self {
        let shared = Shared {
            engine,
            calls: 0,
            waiting: 0,
            blocked: Slab::new(),
            has_sleeper: false,
            followers: 0,
            published: 0,
            patience: Patience::new(is_crowded),
            background: Summons::Idle,
        };
        Self {
            shared: Mutex::new(shared),
            followers: Condvar::new(),
            poller,
            mailbox,
            alarm: Alarm::default(),
            threads,
        }
    }

    /// The one point that every public call passes.
    #[inline(always)]
    pub fn enter(&self, call: CallSite) -> Turn<'_> {
        let mut turn = self.lock();
        turn.is_call = true;
        if let Some(recorder) = &mut turn.core.recorder {
            recorder.enter(call.name);
        }
        turn
    }

    /// Takes the engine for something that is no call of the program's.
    #[inline(always)]
    pub fn lock(&self) -> Turn<'_> {
        Turn { driver: self, shared: self.shared.lock(), is_call: false }
    }

    pub fn post(&self, mail: Mail) {
        self.mailbox.post(mail);
    }
}

impl Member for Driver {
    fn notice(&self, notice: Notice) {
        self.post(Mail::Control(notice));
    }

    fn generation(&self) -> Option<u64> {
        Some(self.shared.try_lock()?.engine.core.generation())
    }

    fn wait_report(&self) -> Option<WaitReport> {
        // Whoever holds the lock is busy, and heartbeats must not wait for it.
        let shared = self.shared.try_lock()?;
        let blocked = shared.blocked.iter().map(|(_, blocked)| blocked);
        shared.engine.wait_report(blocked, || self.threads.census())
    }
}

/// A thread's hold on the engine.
pub(crate) struct Turn<'d> {
    driver: &'d Driver,
    shared: MutexGuard<'d, Shared>,
    is_call: bool,
}

impl Turn<'_> {
    /// Tells other threads and futures what has happened since they last looked.
    #[inline(always)]
    fn publish(&mut self) {
        let shared = &mut *self.shared;
        let changes = shared.engine.core.changes;
        if std::mem::replace(&mut shared.published, changes) != changes
            && (shared.has_sleeper || shared.followers > 0 || !shared.engine.core.requests.woken.is_empty())
        {
            self.wake_others();
        }
    }

    #[cold]
    fn wake_others(&mut self) {
        if self.shared.has_sleeper {
            self.driver.poller.wake();
        }
        self.driver.followers.notify_all();
        let wakers = std::mem::take(&mut self.core.requests.woken);
        if !wakers.is_empty() {
            // A waker is the program's code, and may call tierlink.
            MutexGuard::unlocked(&mut self.shared, || wakers.into_iter().for_each(std::task::Waker::wake));
        }
    }
}

impl Drop for Turn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_call {
            self.shared.calls += u64::from(std::mem::take(&mut self.shared.engine.has_run));
            if let Some(recorder) = &mut self.core.recorder {
                recorder.leave();
            }
        }
        self.publish();
        if self.core.has_work() {
            self.summon_background();
        }
    }
}

impl Deref for Turn<'_> {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        &self.shared.engine
    }
}

impl DerefMut for Turn<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.shared.engine
    }
}
