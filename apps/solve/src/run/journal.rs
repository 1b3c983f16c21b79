//! The time spent in each phase, and the events so far.

use std::time::{Duration, Instant};

use crate::protocol::Phase;
use crate::{Breakdown, Entry, Event};

pub(super) struct Journal<'a> {
    observe: &'a mut dyn FnMut(&Event),
    pub events: Vec<Entry>,
    started: Instant,
    phase: Phase,
    since: Instant,
    spent: [Duration; Phase::ALL.len()],
}

impl<'a> Journal<'a> {
    pub fn new(observe: &'a mut dyn FnMut(&Event)) -> Self {
        let now = Instant::now();
        Self {
            observe,
            events: Vec::new(),
            started: now,
            phase: Phase::Selection,
            since: now,
            spent: Default::default(),
        }
    }

    pub fn tell(&mut self, event: Event) {
        (self.observe)(&event);
        if !matches!(event, Event::Progress { .. }) {
            self.events.push(Entry { at_seconds: self.started.elapsed().as_secs_f64(), event });
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn begin(&mut self, phase: Phase) {
        let now = Instant::now();
        self.spent[self.phase as usize] += now - self.since;
        (self.phase, self.since) = (phase, now);
    }

    pub fn spent(&self, phase: Phase) -> Duration {
        self.spent[phase as usize] + if phase == self.phase { self.since.elapsed() } else { Duration::ZERO }
    }

    /// `substitution` is the time of the triangular solves, which the ranks report as part of the check.
    pub fn breakdown(&mut self, substitution: f64) -> Breakdown {
        self.begin(self.phase);
        let [selection, launch, data_movement, solve, checkpoints, check] =
            self.spent.map(|time| time.as_secs_f64());
        let substitution = substitution.min(check);
        let (solve, check, total) =
            (solve + substitution, check - substitution, (self.since - self.started).as_secs_f64());
        Breakdown { selection, launch, data_movement, solve, checkpoints, check, total }
    }
}
