//! Drives the engine until something is done: spin, then yield, then sleep.

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::guard::EngineGuard;
use crate::engine::{Awaited, Engine};

/// Polls between two readings of the clock.
const POLLS_PER_ROUND: u32 = 32;
/// Reading a socket is a system call, so where there are rings too, only one poll in so many does.
const POLLS_PER_SOCKET_READ: u32 = 8;

/// So many waiting threads poll at most, and further ones sleep until their own wait is over. With two, a thread that
/// waits for long does not add a wake-up to each message of another.
const MOST_LEADERS: usize = 2;

impl EngineGuard<'_> {
    /// Waits until `is_done`, or until the deadline, and returns which.
    ///
    /// `is_done` is asked again only after a change. `awaited` is asked only when the wait is a long one.
    #[inline(always)]
    pub fn wait(
        &mut self,
        deadline: Option<Instant>,
        awaited: impl Fn() -> Awaited,
        mut is_done: impl FnMut(&mut Engine) -> bool,
    ) -> bool {
        if is_done(&mut self.state.engine) || self.state.back_off.may_spin() && self.spin(&mut is_done) {
            return true;
        }
        self.state.waiting += 1;
        let mut waiting = Waiting { engine: self, entry: None };
        waiting.wait(deadline, &awaited, &mut is_done)
    }

    /// Drives the engine for about a microsecond, and returns whether that was enough.
    pub fn wait_briefly(&mut self, mut is_done: impl FnMut(&mut Engine) -> bool) -> bool {
        is_done(&mut self.state.engine)
            || self.progress() && is_done(&mut self.state.engine)
            || self.may_spin() && self.spin(&mut is_done)
    }

    /// Drives the engine for as long as messages keep coming, but for no more than so many polls.
    pub fn take_arrivals(&mut self, most_polls: usize) {
        let mut idle_polls = 0;
        for _ in 0..most_polls {
            idle_polls = if self.progress_on(false) { 0 } else { idle_polls + 1 };
            if idle_polls == POLLS_PER_ROUND {
                return;
            }
        }
    }

    /// Drives the engine once. If that does nothing and other threads need this one's core, it yields to them.
    pub fn poll(&mut self) {
        if !self.progress() && !self.may_spin() {
            self.publish();
            let start = Instant::now();
            MutexGuard::unlocked(&mut self.state, std::thread::yield_now);
            self.state.back_off.note_yield(start.elapsed());
        }
    }

    /// Whether no other thread seems to need this one's core.
    #[inline(always)]
    pub fn may_spin(&self) -> bool {
        self.state.back_off.may_spin()
    }

    /// How often a call may poll one link before it opens a request. Two rounds outlast a round trip between any two cores.
    #[inline(always)]
    pub fn brief_polls(&self) -> u32 {
        if self.may_spin() { 2 * POLLS_PER_ROUND } else { 1 }
    }

    /// One round of polls. Returns whether the wait is over.
    #[inline(always)]
    fn spin(&mut self, is_done: &mut (impl FnMut(&mut Engine) -> bool + ?Sized)) -> bool {
        let mut seen = self.changes();
        for poll in 1..=POLLS_PER_ROUND {
            if !self.progress_on(poll % POLLS_PER_SOCKET_READ == 0) {
                std::hint::spin_loop();
                continue;
            }
            if std::mem::replace(&mut seen, self.changes()) != self.changes()
                && is_done(&mut self.state.engine)
            {
                return true;
            }
        }
        false
    }

    /// Sleeps until something may have happened, or for `timeout`. `blocked` is the thread's place among the blocked calls.
    pub(super) fn sleep(&mut self, timeout: Option<Duration>, blocked: Option<usize>) {
        let driver = self.driver;
        if self.state.has_sleeper {
            return self.follow(timeout, blocked);
        }
        if self.prepare_to_sleep() {
            self.state.has_sleeper = true;
            MutexGuard::unlocked(&mut self.state, || driver.poller.sleep(timeout));
            self.state.has_sleeper = false;
        }
        self.stay_awake();
    }

    /// As `sleep`, while another thread drives the engine.
    fn follow(&mut self, timeout: Option<Duration>, blocked: Option<usize>) {
        let (key, condition) = self.state.followers.add(blocked);
        match timeout {
            Some(timeout) => drop(condition.wait_for(&mut self.state, timeout)),
            None => condition.wait(&mut self.state),
        }
        self.state.followers.remove(key);
    }

    /// How many waiting calls are driving the engine, or have been woken to.
    fn leaders(&self) -> usize {
        self.state.waiting.saturating_sub(self.state.followers.asleep())
    }

    /// This thread stops driving the engine. If no other does, a follower must.
    pub(super) fn hand_over(&mut self) {
        if self.state.followers.asleep() > 0 && self.leaders() == 0 && !self.state.has_sleeper {
            self.state.followers.wake_one();
        }
    }
}

/// A call that is counted as waiting until this is dropped.
struct Waiting<'t, 'd> {
    engine: &'t mut EngineGuard<'d>,
    /// Its place among the blocked calls.
    entry: Option<usize>,
}

impl Waiting<'_, '_> {
    #[inline(never)]
    fn wait(
        &mut self,
        deadline: Option<Instant>,
        awaited: &dyn Fn() -> Awaited,
        is_done: &mut dyn FnMut(&mut Engine) -> bool,
    ) -> bool {
        let engine = &mut *self.engine;
        let (mut seen, mut idle_since, mut has_just_locked) = (engine.changes(), None, true);
        loop {
            // Other threads must hear of what this one found, and get a chance to take the lock. Giving it up costs a
            // sleep, so a thread that has only just got it looks first.
            engine.publish();
            if !std::mem::take(&mut has_just_locked) {
                MutexGuard::bump(&mut engine.state);
            }
            let any = engine.progress();
            if std::mem::replace(&mut seen, engine.changes()) != engine.changes()
                && is_done(&mut engine.state.engine)
            {
                return true;
            }
            // Frames on a stream are no reason to spin anew. They come a millisecond apart, and tokio's thread, which
            // brings them and wakes this one, needs the core more.
            if std::mem::take(&mut engine.has_polled_frames) {
                idle_since = None;
            }
            if any && deadline.is_none() {
                continue;
            }
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                return false;
            }
            let (idle, limits) = (now - *idle_since.get_or_insert(now), engine.state.back_off.limits());
            let is_needless = engine.leaders() > MOST_LEADERS;
            if idle < limits.spin && !is_needless {
                if engine.spin(is_done) {
                    return true;
                }
            } else if idle < limits.yielding && !is_needless {
                MutexGuard::unlocked(&mut engine.state, std::thread::yield_now);
                engine.state.back_off.note_yield(now.elapsed());
                has_just_locked = true;
            } else {
                if self.entry.is_none() && deadline.is_none() {
                    self.entry = Some(engine.state.blocked.insert(awaited()));
                }
                let timeout = deadline.map(|deadline| deadline - now);
                if is_needless {
                    engine.publish();
                    if engine.changes() == seen && engine.leaders() > MOST_LEADERS {
                        engine.follow(timeout, self.entry);
                        has_just_locked = true;
                    }
                } else {
                    engine.state.back_off.note_sleep();
                    engine.sleep(timeout, self.entry);
                }
            }
        }
    }
}

impl Drop for Waiting<'_, '_> {
    fn drop(&mut self) {
        self.engine.state.waiting -= 1;
        if let Some(entry) = self.entry {
            self.engine.state.blocked.remove(entry);
        }
        self.engine.hand_over();
    }
}
