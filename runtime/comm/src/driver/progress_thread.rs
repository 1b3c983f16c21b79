//! Progress while the program computes, or waits on a future.
//!
//! Waking a thread costs more than a small message, so a call that leaves work behind only makes sure that the progress
//! thread is watching. That checks every millisecond, and takes over when it finds that the program has not driven the
//! engine since. Only a future that is awaited wakes it at once.
//!
//! Other ranks may need a rank that has a window at any time. So that counts as work, and each check also answers them.

use std::time::{Duration, Instant};

use super::guard::EngineGuard;
use super::state::{Driver, ProgressMode};

const WATCH_INTERVAL: Duration = Duration::from_millis(1);
/// With a window, so that an origin has its answer within a millisecond even if one check finds the engine taken.
const WINDOW_INTERVAL: Duration = Duration::from_micros(400);
/// With no work left behind it still checks, so that peers can get rid of what they have to send.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);
/// Watching ends after so many checks that found no work.
const CHECKS_BEFORE_IDLE: u32 = 50;
const PERIODIC_INTERVAL: Duration = Duration::from_secs(1);

impl EngineGuard<'_> {
    /// Drives until the program takes over or `until`.
    fn drive(&mut self, until: Instant) {
        let calls = self.state.calls;
        let is_needed = |engine: &mut Self| engine.state.calls == calls || engine.requests().any_awaited();
        self.state.progress_mode = ProgressMode::Driving;
        while self.state.progress_mode == ProgressMode::Driving && self.state.waiting == 0 && is_needed(self)
        {
            let Some(time_left) = until.checked_duration_since(Instant::now()) else { break };
            if !self.progress() {
                self.sleep(Some(time_left), None);
            }
            self.publish();
            parking_lot::MutexGuard::bump(&mut self.state);
        }
        self.hand_over();
        if self.state.progress_mode == ProgressMode::Driving {
            self.state.progress_mode = ProgressMode::Watching;
        }
    }
}

impl Driver {
    /// The progress thread's life, until `stop_progress_thread`. It does `periodic_work` about once a second.
    pub fn run_progress_thread(&self, mut periodic_work: impl FnMut(&mut EngineGuard<'_>)) {
        let (mut interval, mut next_periodic) = (IDLE_INTERVAL, Instant::now() + PERIODIC_INTERVAL);
        let (mut calls_seen, mut checks_without_work, mut is_answer_overdue) = (0, 0, false);
        loop {
            let is_woken = self.wakeup.wait(interval);
            let is_periodic_due = Instant::now() >= next_periodic;
            // A thread that holds the lock is driving, and must not be slowed down by a check.
            let state = if is_woken || is_periodic_due || is_answer_overdue {
                Some(self.state.lock())
            } else {
                self.state.try_lock()
            };
            // Calls that end at once may hold the lock nearly always, and yet read no socket.
            is_answer_overdue = state.is_none() && interval == WINDOW_INTERVAL;
            let Some(state) = state else {
                checks_without_work += 1;
                continue;
            };
            let mut engine = EngineGuard::new(self, state);
            if is_periodic_due {
                periodic_work(&mut engine);
                next_periodic = Instant::now() + PERIODIC_INTERVAL;
            }
            let is_program_away =
                std::mem::replace(&mut calls_seen, engine.state.calls) == engine.state.calls && !is_woken;
            let has_unattended_work = engine.has_work() && engine.state.waiting == 0;
            checks_without_work = if has_unattended_work || is_woken { 0 } else { checks_without_work + 1 };
            let mode = engine.state.progress_mode;
            match mode {
                ProgressMode::Stopped => return,
                ProgressMode::Driving => engine.drive(next_periodic),
                ProgressMode::Watching if is_program_away && has_unattended_work => {
                    engine.drive(next_periodic)
                }
                ProgressMode::Watching if has_unattended_work && engine.has_windows() => {
                    engine.progress();
                }
                ProgressMode::Watching if checks_without_work >= CHECKS_BEFORE_IDLE => {
                    engine.state.progress_mode = ProgressMode::Idle
                }
                ProgressMode::Idle if is_program_away && engine.state.waiting == 0 && engine.progress() => {
                    engine.drive(next_periodic)
                }
                ProgressMode::Watching | ProgressMode::Idle => {}
            }
            interval = match engine.state.progress_mode {
                ProgressMode::Idle => IDLE_INTERVAL,
                _ if engine.has_windows() => WINDOW_INTERVAL,
                _ => WATCH_INTERVAL,
            };
        }
    }

    pub fn stop_progress_thread(&self) {
        self.state.lock().progress_mode = ProgressMode::Stopped;
        self.wakeup.signal();
        self.poller.wake();
    }
}
