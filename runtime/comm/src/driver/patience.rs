//! How long a waiting thread spins and yields before it sleeps.
//!
//! Spinning answers fastest but wastes a core that another rank may need. Whether one does cannot be read
//! from the topology alone, since jobs share machines, so the time that a yield takes is the measure.

use std::time::Duration;

/// A yield that takes longer than this let another thread run.
const SHARED_CORE: Duration = Duration::from_micros(4);
/// One that takes longer than this met a thread that computes. A sleeper would be woken sooner.
const BUSY_CORE: Duration = Duration::from_millis(1);
/// How many waits go straight to sleep after meeting such a thread.
const WAITS_WITHOUT_YIELD: u32 = 64;

/// The times since anything last happened at which a wait moves on.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub spin: Duration,
    pub yielding: Duration,
}

#[derive(Debug)]
pub(super) struct Patience {
    is_crowded: bool,
    core_is_shared: bool,
    sleep_at_once: u32,
}

impl Patience {
    pub fn new(is_crowded: bool) -> Self {
        Self { is_crowded, core_is_shared: false, sleep_at_once: 0 }
    }

    #[inline(always)]
    pub fn may_spin(&self) -> bool {
        !(self.is_crowded || self.core_is_shared)
    }

    pub fn limits(&self) -> Limits {
        let (spin, yielding) = match (self.may_spin(), self.sleep_at_once) {
            (true, _) => (50, 2000),
            (false, 0) => (0, 300),
            (false, _) => (0, 0),
        };
        Limits { spin: Duration::from_micros(spin), yielding: Duration::from_micros(yielding) }
    }

    pub fn note_yield(&mut self, took: Duration) {
        self.core_is_shared = took > SHARED_CORE;
        if took > BUSY_CORE {
            self.sleep_at_once = WAITS_WITHOUT_YIELD;
        }
    }

    pub fn note_sleep(&mut self) {
        self.sleep_at_once = self.sleep_at_once.saturating_sub(1);
    }
}
