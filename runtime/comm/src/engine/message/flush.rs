//! Learning that all which this rank has sent has arrived, before it leaves a job that goes on.
//!
//! A link keeps its frames in order. So once a peer has answered a `Flush`, it holds every message that was written before,
//! and those can still be received after this rank is gone.

use super::state::Messages;
use crate::engine::request::Requests;
use crate::frame::{Header, Kind};

impl Messages {
    /// No send may be unfinished.
    pub fn start_flush(&mut self, requests: &mut Requests) {
        for rank in self.peers.ranks() {
            let peer = self.peers.get(rank);
            if peer.messages.sent > 0 {
                peer.is_flushing = true;
                self.reply(requests, rank, Header::about(Kind::Flush, 0));
            }
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.peers.iter().all(|(_, peer)| peer.is_lost || !peer.is_flushing)
    }

    pub(super) fn on_flushed(&mut self, requests: &mut Requests, from: usize) {
        self.peers.get(from).is_flushing = false;
        requests.note_change();
    }
}
