//! Ending sends and receives before they are done.
//!
//! To *cancel* is to ask: it succeeds only if no message has been matched, and then has no effect on the other side. To
//! *abandon* always succeeds at once, because the buffer must be released. A send that is under way is then withdrawn,
//! and its receive fails.

use super::peer::Arriving;
use super::state::{Event, Messages};
use crate::engine::request::{Owner, Requests};
use crate::engine::task::Cancellation;
use crate::error::{Error, ErrorKind};
use crate::frame::{Header, Kind};

/// Whether the receivers of abandoned sends are told.
#[derive(Clone, Copy)]
pub(crate) enum Withdrawal {
    /// They hear of the loss, the revocation or the job's end from the coordinator, which names the cause.
    Silent,
    Sent {
        after_a_loss: bool,
    },
}

impl Messages {
    /// It takes constant time.
    pub fn cancel_receive(&mut self, requests: &mut Requests, request: usize) -> Cancellation {
        if self.posted.take_of_request(request).is_none() {
            return Cancellation::TooLate;
        }
        requests.finish(request, Err(cancelled()));
        Cancellation::Done
    }

    /// Only a send that waits for a clear to send can still be cancelled.
    pub fn cancel_send(&mut self, requests: &mut Requests, request: usize, to: usize) -> Cancellation {
        let mut waiting = self.peers.get(to).awaiting_cts.values_mut();
        let Some(outbound) = waiting.find(|outbound| outbound.owner.request() == request) else {
            return Cancellation::TooLate;
        };
        // It must not be promoted while the receiver decides.
        outbound.lacks_credit_since = None;
        let header = Header::about(Kind::Cancel, outbound.number);
        self.reply(requests, to, header);
        self.promote(requests, to);
        Cancellation::Asked
    }

    /// If a receive or a probe has matched the message, the sender gets the usual answer instead.
    pub(super) fn on_cancel(&mut self, requests: &mut Requests, from: usize, number: u64) {
        if let Some(&Arriving::Unexpected(index)) = self.peers.get(from).arriving.get(&number)
            && !self.unexpected.is_set_aside(index)
        {
            self.discard(requests, index);
            self.reply(requests, from, Header::about(Kind::Cancelled, number));
        }
    }

    pub(super) fn on_cancelled(&mut self, from: usize, number: u64) {
        if let Some(outbound) = self.peers.get(from).awaiting_cts.remove(&number) {
            self.fail(outbound.owner, cancelled());
        }
    }

    /// Lets go of every buffer of the requests that have failed.
    #[cold]
    pub fn abandon(
        &mut self,
        requests: &mut Requests,
        has_failed: impl Fn(usize) -> bool,
        withdrawal: Withdrawal,
    ) {
        let is_abandoned = |owner: Owner| has_failed(owner.request());
        self.posted.discard(|target| is_abandoned(target.owner));
        self.events.retain(|event| match event {
            Event::Transferred { step, .. } | Event::Mismatch { step, .. } => !has_failed(step.request()),
            Event::Failed(failure) => !failure.request().is_some_and(&has_failed),
            Event::LinkNeeded(_) => true,
        });
        for rank in self.peers.ranks() {
            self.peers.get(rank).arriving.retain(|_, arriving| !arriving.owner().is_some_and(is_abandoned));
            let withdrawn = self.abandon_sends(rank, is_abandoned);
            if let Withdrawal::Sent { after_a_loss } = withdrawal {
                for number in withdrawn {
                    self.reply(requests, rank, Header::withdrawal(number, after_a_loss));
                }
            }
        }
    }

    /// Returns the numbers of the messages that will never be complete.
    fn abandon_sends(&mut self, to: usize, is_abandoned: impl Fn(Owner) -> bool) -> Vec<u64> {
        let peer = self.peers.get(to);
        // Its number is taken, so a message of one frame still goes, as a copy.
        for queued in peer.queued.iter_mut().filter(|queued| queued.owner.is_some_and(&is_abandoned)) {
            queued.payload = queued.payload.to_owned();
            queued.owner = None;
        }
        let unfinished =
            peer.streaming.iter().chain(peer.awaiting_cts.values()).chain(peer.awaiting_receipt.values());
        let withdrawn: Vec<u64> =
            unfinished.filter(|sent| is_abandoned(sent.owner)).map(|sent| sent.number).collect();
        peer.streaming.retain(|outbound| !is_abandoned(outbound.owner));
        peer.awaiting_cts.retain(|_, outbound| !is_abandoned(outbound.owner));
        peer.awaiting_receipt.retain(|_, outbound| !is_abandoned(outbound.owner));
        // Promoting can finish other requests, so it is left to the next write.
        if !withdrawn.is_empty() && !peer.awaiting_cts.is_empty() {
            peer.has_withdrawn = true;
            if !std::mem::replace(&mut peer.is_backlogged, true) {
                self.backlog.push(to);
            }
        }
        withdrawn
    }

    pub(super) fn on_withdraw(
        &mut self,
        requests: &mut Requests,
        from: usize,
        number: u64,
        after_a_loss: bool,
    ) {
        match self.peers.get(from).arriving.remove(&number) {
            Some(Arriving::Unexpected(index)) => self.discard(requests, index),
            Some(Arriving::Matched(inbound)) => {
                let message =
                    format!("{} cancelled its message while it was arriving", self.identity.who(from));
                // A scope that a loss ends abandons its other sends, whose receivers must then recover too.
                let kind = if after_a_loss { ErrorKind::RankLost } else { ErrorKind::Cancelled };
                self.fail(inbound.owner, Error::new(kind, message));
            }
            None => {}
        }
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "cancelled")
}
