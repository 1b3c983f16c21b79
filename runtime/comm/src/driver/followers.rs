//! The threads that wait while another drives the engine for them.
//!
//! Each sleeps on a condition of its own, so that a message wakes only the thread that it is for.

use std::sync::Arc;

use parking_lot::Condvar;
use slab::Slab;

use crate::engine::{Awaited, Engine};

#[derive(Default)]
pub(super) struct Followers {
    sleeping: Slab<Follower>,
    /// How many of them have been woken, and have yet to run.
    woken: usize,
}

struct Follower {
    condition: Arc<Condvar>,
    /// Its place among the blocked calls, if it has one.
    blocked: Option<usize>,
    is_woken: bool,
}

impl Followers {
    /// How many are asleep.
    #[inline(always)]
    pub fn asleep(&self) -> usize {
        self.sleeping.len() - self.woken
    }

    /// Returns the key to [`remove`](Self::remove) it by, and the condition to sleep on.
    pub fn add(&mut self, blocked: Option<usize>) -> (usize, Arc<Condvar>) {
        let condition = Arc::new(Condvar::new());
        (self.sleeping.insert(Follower { condition: condition.clone(), blocked, is_woken: false }), condition)
    }

    pub fn remove(&mut self, key: usize) {
        self.woken -= usize::from(self.sleeping.remove(key).is_woken);
    }

    /// Wakes those whose wait may be over.
    pub fn wake_finished(&mut self, blocked: &Slab<Awaited>, engine: &mut Engine) {
        for (_, follower) in &mut self.sleeping {
            let may_be_done = match follower.blocked.map(|place| &blocked[place]) {
                Some(Awaited::Requests(ids)) => {
                    ids.iter().any(|&id| engine.requests().is_finished(id) || engine.has_due_reductions(id))
                }
                _ => true,
            };
            if may_be_done {
                self.woken += follower.wake();
            }
        }
    }

    pub fn wake_all(&mut self) {
        self.woken += self.sleeping.iter_mut().map(|(_, follower)| follower.wake()).sum::<usize>();
    }

    /// Wakes one, so that it drives the engine.
    pub fn wake_one(&mut self) {
        if let Some((_, follower)) = self.sleeping.iter_mut().find(|(_, follower)| !follower.is_woken) {
            self.woken += follower.wake();
        }
    }
}

impl Follower {
    /// Returns 1 if it was asleep.
    fn wake(&mut self) -> usize {
        self.condition.notify_one();
        usize::from(!std::mem::replace(&mut self.is_woken, true))
    }
}
