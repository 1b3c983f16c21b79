//! What becomes of a sender that has used up its share of the budget for unexpected messages.
//!
//! Its messages are only announced. Each goes when a receive matches it, or is *promoted* to an eager one
//! when there is credit again, whichever comes first. An announcement takes room too, so a sender with too
//! many of them waits before it starts another send.

use super::Core;
use super::peer::Peer;
use super::receive::Arriving;
use super::requests::Purpose;
use crate::frame::{Class, Header};

/// How many collectives a rank may have unfinished on one communicator. Each holds memory here, and its
/// announcements do at its peers. A limit on all together would deadlock ranks that use communicators in different orders.
pub(super) const MOST_COLLECTIVES: usize = 1 << 14;

impl Core {
    /// Whether a collective that would not block must wait before it starts.
    #[inline(always)]
    pub fn is_full_of_collectives(&mut self, context: u64) -> bool {
        self.runs.records().len() - self.runs.idle() >= MOST_COLLECTIVES
            && self.has_most_collectives(context)
            && self.check_context(context).is_ok()
            && self.check_members(context).is_ok()
    }

    /// A communicator's collectives are counted only once it might be full, so that others pay nothing for it.
    #[cold]
    fn has_most_collectives(&mut self, id: u64) -> bool {
        let Some(context) = self.contexts.get_mut(&id) else { return false };
        let started = context.next_sequence;
        if context.ended.is_none() && started as usize >= MOST_COLLECTIVES {
            let unfinished = self.requests.all_pending().filter(|(_, request)| {
                request.context == id && matches!(request.purpose, Purpose::Collective { .. })
            });
            context.ended = Some(started.wrapping_sub(unfinished.count() as u32));
        }
        context.ended.is_some_and(|ended| started.wrapping_sub(ended) as usize >= MOST_COLLECTIVES)
    }

    #[cold]
    pub(super) fn count_as_ended(&mut self, run: usize) {
        if let Some(context) = self.contexts.get_mut(&self.runs[run].context) {
            context.ended = context.ended.map(|ended| ended.wrapping_add(1));
        }
    }

    /// Whether a send that would not block must wait before it starts.
    #[inline(always)]
    pub fn is_flooding(&self, context: u64, to: usize) -> bool {
        // Promoted messages count until they have gone, since their sender still holds them.
        let is_full = |peer: &Peer| peer.announced.len() + peer.streaming.len() >= peer.credit.most_announced;
        self.peers.peek(to).is_some_and(is_full) && self.check_context(context).is_ok()
    }

    /// Spends what credit there is on the oldest messages that were held back for want of it.
    pub(super) fn promote(&mut self, to: usize) {
        loop {
            let peer = self.peers.get(to);
            let number = peer.credit.next_to_promote;
            if peer.announced.is_empty() || number == peer.messages.sent {
                peer.credit.next_to_promote = peer.messages.sent;
                return;
            }
            let held_back = peer.announced.get(&number).filter(|sent| {
                sent.over_budget
                    && matches!(self.requests.at(sent.owner.request()).purpose, Purpose::Send { .. })
                    && peer.credit.will_allow(sent.payload.len())
            });
            let bytes = held_back.map(|sent| sent.payload.len());
            if bytes.is_some_and(|bytes| !peer.credit.allows(Class::PointToPoint, bytes)) {
                return;
            }
            peer.credit.next_to_promote += 1;
            if let Some(bytes) = bytes {
                peer.credit.spend(Class::PointToPoint, bytes);
                self.reply(to, Header::promotion(number, bytes));
                self.on_grant(to, number);
            }
        }
    }

    pub(super) fn on_promote(&mut self, from: usize, number: u64, bytes: usize) {
        let peer = self.peers.get(from);
        if !peer.credit.admit(Class::PointToPoint, bytes) {
            return self.on_malformed(from, "a message beyond its credit");
        }
        if let Some(&Arriving::Held(index)) = peer.arriving.get(&number) {
            let held = self.unexpected.get_mut(index);
            if !held.promote(bytes) {
                self.on_malformed(from, "a promotion that fits no announcement");
            } else if held.is_whole() {
                peer.arriving.remove(&number);
            }
        } else if let Some(credit) = peer.credit.free(Class::PointToPoint, bytes) {
            // A receive came first, so the data takes no room.
            self.reply(from, Header::credit(Class::PointToPoint, credit));
        }
    }
}
