//! What becomes of a message that would have been eager, had its sender had credit.
//!
//! It is sent by rendezvous. If credit returns before a receive has matched it, it is *promoted* to an eager message, so
//! that a send which the program expects to be buffered does finish.

use super::peer::Arriving;
use super::state::Messages;
use crate::engine::request::{Owner, Requests};
use crate::frame::{Class, Header};

impl Messages {
    /// Spends what credit there is on the oldest of the program's own sends that lacked it.
    pub(super) fn promote(&mut self, requests: &mut Requests, to: usize) {
        loop {
            let peer = self.peers.get(to);
            let number = peer.credit.next_to_promote;
            if peer.awaiting_cts.is_empty() || number == peer.messages.sent {
                peer.credit.next_to_promote = peer.messages.sent;
                return;
            }
            let candidate = peer.awaiting_cts.get(&number).filter(|sent| {
                sent.lacks_credit()
                    && matches!(sent.owner, Owner::Request(_))
                    && peer.credit.will_allow(sent.payload.len())
            });
            let bytes = candidate.map(|sent| sent.payload.len());
            if bytes.is_some_and(|bytes| !peer.credit.allows(Class::PointToPoint, bytes)) {
                return;
            }
            peer.credit.next_to_promote += 1;
            if let Some(bytes) = bytes {
                peer.credit.spend(Class::PointToPoint, bytes);
                self.reply(requests, to, Header::promotion(number, bytes, false));
                self.on_clear_to_send(requests, to, number);
            }
        }
    }

    pub(super) fn on_promote(&mut self, requests: &mut Requests, from: usize, header: &Header) {
        let (number, bytes, is_on_loan) = (header.number(), header.length as usize, header.tag != 0);
        let peer = self.peers.get(from);
        if !is_on_loan && !peer.credit.admit(Class::PointToPoint, bytes) {
            return self.on_malformed(from, "a message beyond its credit");
        }
        if let Some(&Arriving::Unexpected(index)) = peer.arriving.get(&number) {
            let message = self.unexpected.get_mut(index);
            if is_on_loan && !message.has_loan || !message.promote(bytes) {
                return self.on_malformed(from, "a promotion that fits no request to send");
            }
            if message.is_complete() {
                peer.arriving.remove(&number);
            }
            if !is_on_loan {
                self.loans.repay(message);
                self.lend(requests);
            }
        } else if !is_on_loan && let Some(credit) = peer.credit.free(Class::PointToPoint, bytes) {
            // A receive came first, so the data takes no room.
            self.reply(requests, from, Header::credit(Class::PointToPoint, credit));
        }
    }
}
