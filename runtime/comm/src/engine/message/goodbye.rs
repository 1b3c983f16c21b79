//! Learning that all which this rank has sent has arrived, before it leaves a job that goes on.
//!
//! A link keeps its frames in order. So once a peer has answered a `Goodbye`, it holds every message that was written before,
//! and those can still be received after this rank is gone.

use super::state::Messages;
use crate::engine::request::Requests;
use crate::frame::{Header, Kind};

impl Messages {
    /// No send may be unfinished.
    pub fn say_goodbye(&mut self, requests: &mut Requests) {
        for rank in self.peers.ranks() {
            let peer = self.peers.get(rank);
            if peer.messages.sent > 0 {
                peer.owes_goodbye = true;
                self.reply(requests, rank, Header::about(Kind::Goodbye, 0));
            }
        }
    }

    pub fn is_goodbye_heard(&self) -> bool {
        self.peers.iter().all(|(_, peer)| peer.is_lost || !peer.owes_goodbye)
    }

    pub(super) fn on_goodbye_heard(&mut self, requests: &mut Requests, from: usize) {
        self.peers.get(from).owes_goodbye = false;
        requests.note_change();
    }
}
