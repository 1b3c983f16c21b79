//! Lets a rank stop looking at a ring without missing a frame, while a peer pays nothing as long as it does look.
//!
//! The sleeper arms the bell, then looks at the rings once more. The peer changes a ring, then looks at the
//! bell. With a full fence between the two steps on both sides, at least one sees what the other did.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::cells::{AtomicU32, fence};

/// What a rank wants to be told of.
#[derive(Debug, Clone, Copy)]
pub(super) enum Want {
    Frames = 1,
    Room = 2,
}

/// The set of a rank's [`Want`]s. Zero is a bell that is not armed.
#[repr(transparent)]
pub(super) struct Doorbell(pub AtomicU32);

impl Doorbell {
    /// Asks to be told. Look at the rings again after this and before sleeping.
    pub fn arm(&self, want: Want) {
        // Release: whoever rings sees what was written before, such as where to ring.
        self.0.fetch_or(want as u32, Release);
        fence(SeqCst);
    }

    pub fn disarm(&self, want: Want) {
        self.0.fetch_and(!(want as u32), Relaxed);
    }

    /// Whether the peer must be told, now that we have provided what it may `want`. True once for each `arm`.
    #[inline(always)]
    pub fn must_ring(&self, want: Want) -> bool {
        fence(SeqCst);
        let want = want as u32;
        self.0.load(Relaxed) & want != 0 && self.0.fetch_and(!want, Acquire) & want != 0
    }
}
