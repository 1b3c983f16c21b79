//! The part of a path that is this rank's, where other ranks of the job use the same links.
//!
//! A deep queue evens out the ranks that send at once, and sooner than shares can. So until a queue has overflowed, each rank
//! takes the whole path, except while it [measures](super::backlog) the bandwidth. From then on the coordinator grants shares.
//! A grant comes about a round trip after a transfer begins. Programs repeat themselves, so a transfer starts with the least
//! share of the one before.

use std::time::Instant;

/// When the rank keeps to the coordinator's grants.
#[derive(Clone, Copy)]
pub(super) enum Coordination {
    Never,
    Until(Instant),
    Always,
}

pub(super) struct Share {
    pub coordination: Coordination,
    granted: f64,
    /// The least grant since the transfer began.
    least: Option<f64>,
    /// What the transfer began with, and until when no grant lifts that. The ranks that start a little later may not have
    /// been heard from before.
    initial: Option<(f64, Instant)>,
}

impl Default for Share {
    fn default() -> Self {
        Self { coordination: Coordination::Never, granted: 1.0, least: None, initial: None }
    }
}

impl Share {
    pub fn is_coordinated(&self, now: Instant) -> bool {
        match self.coordination {
            Coordination::Never => false,
            Coordination::Until(end) => now < end,
            Coordination::Always => true,
        }
    }

    pub fn at(&self, now: Instant) -> f64 {
        match self.initial {
            _ if !self.is_coordinated(now) => 1.0,
            Some((initial, until)) if now < until => initial.min(self.granted),
            _ => self.granted,
        }
    }

    pub fn has_been_granted(&self) -> bool {
        self.least.is_some()
    }

    pub fn begin_transfer(&mut self, settled_at: Instant) {
        // A grant may have come after the last transfer had ended.
        self.granted = self.least.take().unwrap_or(self.granted);
        self.initial = Some((self.granted, settled_at));
    }

    pub fn grant(&mut self, share: f64) {
        self.granted = share;
        self.least = Some(self.least.map_or(share, |least| least.min(share)));
    }

    pub fn end_transfer(&mut self) {
        self.granted = self.least.unwrap_or(self.granted);
    }
}
