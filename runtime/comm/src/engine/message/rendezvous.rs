//! The rendezvous of a message that is not eager: its data moves only once a receive has matched it.
//!
//! ```text
//! sender -> receiver   request to send (RTS): the envelope alone
//! sender <- receiver   clear to send (CTS), or "no data needed" if the message is empty or its receive has failed
//! sender -> receiver   the data, in frames
//! ```

use super::envelope::Envelope;
use super::peer::{Outbound, Peer, Queued};
use super::state::Messages;
use crate::engine::request::Requests;
use crate::engine::task::Outcome;
use crate::frame::{Header, Kind};

impl Peer {
    pub(super) fn request_to_send(&mut self, header: Header, outbound: Outbound) {
        self.queued.push_back(Queued::without_payload(header.with_kind(Kind::RequestToSend)));
        self.awaiting_cts.insert(outbound.number, outbound);
    }
}

impl Messages {
    /// Tells the sender what became of its message, if it waits to hear.
    #[inline]
    pub(super) fn answer(&mut self, requests: &mut Requests, envelope: Envelope<'_>, kind: Kind) {
        if !envelope.is_eager() {
            self.reply(requests, envelope.from, Header::about(kind, envelope.number));
        }
    }

    pub(super) fn on_clear_to_send(&mut self, requests: &mut Requests, from: usize, number: u64) {
        let peer = self.peers.get(from);
        // Not finding it means that we have promoted or withdrawn it meanwhile.
        if let Some(outbound) = peer.awaiting_cts.remove(&number) {
            if let Some(since) = outbound.lacks_credit_since {
                peer.outlet.note_credit_wait(since);
            }
            peer.stream(outbound);
            self.write_to(requests, from);
        }
    }

    pub(super) fn on_no_data_needed(&mut self, requests: &mut Requests, from: usize, number: u64) {
        if let Some(outbound) = self.peers.get(from).awaiting_cts.remove(&number) {
            self.complete(requests, outbound.owner, Outcome::default());
        }
    }
}
