//! Sending a long message without a copy, where its link can.
//!
//! The data is then in the sender's buffer until it has arrived, so the send must wait for the receiver's engine. That is
//! done only where the receiver has started the receive, as a clear to send (CTS) shows, and in a collective that waits for
//! all. An eager message does it only in a blocking send, since it then needs the sender's engine again too.
//!
//! ```text
//! sender -> receiver   the envelope, and if it is eager the first piece
//! sender <- receiver   CTS, which a long eager message gets too
//! sender -> receiver   all but the last byte, without a copy, and a request for a receipt
//! sender <- receiver   the receipt
//! sender -> receiver   the last byte
//! ```
//!
//! The buffer of an abandoned send may change before it is read. Without its last byte, such a message is never complete.

use super::envelope::Envelope;
use super::peer::{Outbound, Peer, Written};
use super::state::Messages;
use crate::engine::request::Requests;
use crate::frame::{Class, Header, Kind};
use crate::link::Transfer;

impl Peer {
    /// How much of an eager point-to-point message to copy before looking for its CTS, if it is long enough to get one.
    pub(super) fn bytes_before_cts(&self, message_bytes: usize) -> Option<usize> {
        let first_piece = self.outlet.least_zero_copy_bytes()? / 2;
        let is_streamed = message_bytes > self.outlet.frame_bytes();
        (is_streamed && self.outlet.gains_by_zero_copy(message_bytes.saturating_sub(first_piece)))
            .then_some(first_piece)
    }

    /// A CTS has come for this message.
    pub(super) fn switch_to_zero_copy(&mut self, number: u64) {
        if self.outlet.least_zero_copy_bytes().is_none() {
            return;
        }
        let eager =
            self.streaming.iter_mut().find(|outbound| outbound.number == number && outbound.expects_cts);
        if let Some(outbound) = self.awaiting_cts.get_mut(&number).or(eager)
            && outbound.payload.contiguous().is_some()
            && self.outlet.gains_by_zero_copy(outbound.bytes_left())
        {
            outbound.transfer = Transfer::ZeroCopy;
        }
    }

    /// For a message that has only its last byte left.
    pub(super) fn request_receipt(&mut self, outbound: Outbound) -> Written {
        if !self.write(&Header::about(Kind::ReceiptRequest, outbound.number), &[][..]) {
            self.streaming.push_front(outbound);
            return Written::Nothing;
        }
        self.awaiting_receipt.insert(outbound.number, outbound);
        Written::Frame
    }
}

impl Messages {
    /// A receive has matched a message, of which so many bytes have arrived.
    pub(super) fn invite_zero_copy(
        &mut self,
        requests: &mut Requests,
        envelope: Envelope<'_>,
        arrived: usize,
    ) {
        let is_long = self.peers.get(envelope.from).bytes_before_cts(envelope.bytes() - arrived).is_some();
        if is_long && envelope.is_eager() && envelope.header.class() == Class::PointToPoint {
            self.reply(requests, envelope.from, Header::about(Kind::ClearToSend, envelope.number));
        }
    }

    pub(super) fn on_receipt(&mut self, requests: &mut Requests, from: usize, number: u64) {
        let peer = self.peers.get(from);
        // Not finding it means that we have withdrawn it meanwhile.
        if let Some(outbound) = peer.awaiting_receipt.remove(&number) {
            peer.streaming.push_front(Outbound { transfer: Transfer::Copy, ..outbound });
            self.write_to(requests, from);
        }
    }
}
