//! Taking the engine's lock, and what must happen before it is released.

use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::MutexGuard;

use super::state::{Driver, ProgressMode, State};
use crate::engine::{Callback, Engine};
use crate::error::{CallSite, Error, ErrorKind, Result, panic_message};

impl Driver {
    /// The one point that every public call passes. It fails in a forked child.
    #[inline(always)]
    pub fn enter(&self, call: CallSite) -> Result<EngineGuard<'_>> {
        let mut engine = self.lock().map_err(|error| error.at(call))?;
        engine.is_call = true;
        if let Some(recorder) = engine.recorder() {
            recorder.enter(call.name, call.key(), move || call.line());
        }
        Ok(engine)
    }

    /// Takes the engine for something that is no call of the program's. It fails in a forked child.
    #[inline(always)]
    pub fn lock(&self) -> Result<EngineGuard<'_>> {
        if self.is_in_forked_child() {
            return Err(forked());
        }
        Ok(EngineGuard::new(self, self.state.lock()))
    }

    /// Fails every call, now and later.
    pub fn stop(&self, error: Error) {
        if let Ok(mut engine) = self.lock() {
            engine.stop(error);
        }
    }
}

#[cold]
fn forked() -> Error {
    Error::new(ErrorKind::JobEnded, "this process was forked from a rank, and is no part of its job")
}

/// A thread's hold on the engine.
pub(crate) struct EngineGuard<'d> {
    pub(super) driver: &'d Driver,
    pub(super) state: MutexGuard<'d, State>,
    is_call: bool,
    /// A destructor may take the engine during a panic that has nothing to do with it.
    was_panicking: bool,
}

impl<'d> EngineGuard<'d> {
    #[inline(always)]
    pub(super) fn new(driver: &'d Driver, state: MutexGuard<'d, State>) -> Self {
        Self { driver, state, is_call: false, was_panicking: std::thread::panicking() }
    }

    /// Tells other threads and futures what has happened since they last looked.
    #[inline(always)]
    pub(super) fn publish(&mut self) {
        let state = &mut *self.state;
        let changes = state.engine.changes();
        if std::mem::replace(&mut state.published, changes) != changes
            && (state.has_sleeper
                || state.followers.asleep() > 0
                || !state.engine.requests().callbacks.is_empty())
        {
            self.wake_others();
        }
    }

    /// Makes every waiting thread look again, after a change that the engine knows nothing of.
    pub fn wake_waiting_threads(&mut self) {
        self.requests().note_change();
        self.state.followers.wake_all();
    }

    /// This thread leaves work behind.
    #[inline]
    fn request_progress(&mut self) {
        let needed =
            if self.requests().any_awaited() { ProgressMode::Driving } else { ProgressMode::Watching };
        if self.state.progress_mode < needed && self.state.waiting == 0 {
            self.state.progress_mode = needed;
            self.driver.wakeup.signal();
        }
    }

    #[cold]
    fn wake_others(&mut self) {
        loop {
            if self.state.has_sleeper {
                self.driver.poller.wake();
            }
            let State { followers, blocked, engine, .. } = &mut *self.state;
            match engine.check_running() {
                Ok(()) => followers.wake_finished(blocked, engine),
                Err(_) => followers.wake_all(),
            }
            let callbacks = std::mem::take(&mut self.requests().callbacks);
            if callbacks.is_empty() {
                return;
            }
            match MutexGuard::unlocked(&mut self.state, || run_all(callbacks)) {
                Ok(()) => return,
                // That ends every wait, so there are more to wake.
                Err(error) => self.stop(error),
            }
        }
    }
}

/// Runs every callback, even after one has panicked, and returns the first panic as an error.
fn run_all(callbacks: Vec<Callback>) -> Result<()> {
    let mut result = Ok(());
    for callback in callbacks {
        let culprit = callback.description();
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| callback.run())) {
            result = result.and(Err(Error::other(format!("{culprit} panicked: {}", panic_message(&*panic)))));
            // Dropping it could panic again.
            std::mem::forget(panic);
        }
    }
    result
}

impl Drop for EngineGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // This guards each buffer from before it is lent: its owner's frame unwinds only after this one.
        if std::thread::panicking() && !self.was_panicking {
            self.stop_after_panic();
        }
        if self.is_call {
            self.state.calls += u64::from(std::mem::take(&mut self.state.engine.has_run));
            if let Some(recorder) = self.recorder() {
                recorder.leave();
            }
        }
        self.publish();
        if self.has_work() {
            self.request_progress();
        }
    }
}

impl Deref for EngineGuard<'_> {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        &self.state.engine
    }
}

impl DerefMut for EngineGuard<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.state.engine
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::World;

    #[test]
    fn a_panic_that_unwinds_through_the_lock_fails_every_call() {
        let results = World::flat(1).try_run(|world| {
            let pending = world.recv_async::<u8>(0, 0);
            let _ = catch_unwind(AssertUnwindSafe(|| {
                let rank = world.shared_rank();
                let _engine = rank.driver.lock();
                std::panic::resume_unwind(Box::new(()))
            }));
            assert!(pending.is_finished() && pending.wait().is_err());
            world.barrier()
        });
        assert!(results[0].as_ref().unwrap_err().to_string().contains("a panic has interrupted"));
    }
}
