//! When a request may end, what credit promises, and what must hold once nothing more can happen.

use tierlink_collectives::Operation;
use tierlink_topology::Level;

use super::state::{Fate, Message, Model, Task, Ticket, Verdict};
use crate::error::ErrorKind;

/// What a waiting message counts for in the budget, beyond its data.
const BOOKKEEPING_BYTES: usize = 256;
/// The longest eager message between two ranks of a node. On other links the limit is above all sizes here.
const SHARED_EAGER_BYTES: usize = 64 << 10;

fn cost(message: &Message) -> usize {
    message.len() + BOOKKEEPING_BYTES
}

impl Model<'_> {
    /// Checks that a request may end now, and in this way. The result is `None` if the program gave it up.
    pub fn end(&mut self, ticket: Ticket, result: Option<Result<(), ErrorKind>>) {
        self.requests[ticket.0].has_ended = true;
        let request = &self.requests[ticket.0];
        let expected = match (request.verdict, &request.task) {
            (Some(Verdict::Received(_)), _) => Ok(()),
            (Some(Verdict::Failed(kind)), _) => Err(kind),
            (None, Task::Receive { .. }) => panic!("{ticket:?} has ended with no whole message: {result:?}"),
            (None, Task::Send(message)) if message.fate == Fate::Cancelled => Err(ErrorKind::Cancelled),
            (None, Task::Send(message)) => {
                let must_wait = message.sending.synchronous && !matches!(message.fate, Fate::Matched(_));
                assert!(!must_wait, "{ticket:?} has ended before its receive: {result:?}");
                Ok(())
            }
            (None, &Task::Collective { call }) => match result {
                None => return,
                Some(Err(ErrorKind::Cancelled | ErrorKind::RankLost))
                    if self.broken.contains(&request.context) =>
                {
                    return;
                }
                Some(_) => {
                    let is_barrier = self.scenario.calls[call].operation == Operation::Barrier;
                    assert!(!is_barrier || self.have_all_called(call), "a barrier has let a rank through");
                    Ok(())
                }
            },
        };
        assert_eq!(result.unwrap_or(expected), expected, "the result of {ticket:?}");
    }

    /// Once nothing more can happen, only what waits for a call that has not been made is unfinished.
    pub fn check_at_rest(&self) {
        for (ticket, request) in self.unfinished() {
            let may_wait = match &request.task {
                Task::Send(message) => self.may_wait(ticket, message),
                Task::Receive { matched, .. } => matched.is_none(),
                Task::Collective { call } => !self.have_all_called(*call),
            };
            assert!(may_wait, "{ticket:?} of rank {} hangs", request.rank);
        }
        for rank in self.live_ranks() {
            assert!(self.is_drained(rank), "a message to rank {rank} has not arrived");
            self.check_pool_is_used(rank);
            for &send in &self.ranks[rank].unexpected {
                let is_owed = !self.message(send).is_complete();
                assert_eq!(is_owed, !self.requests[send.0].has_ended, "{:?}", self.message(send));
            }
        }
    }

    fn may_wait(&self, send: Ticket, message: &Message) -> bool {
        let to = message.sending.to;
        if !self.ranks[to].unexpected.contains(&send) {
            return false;
        }
        if message.is_asked_to_cancel {
            return message.fate == Fate::SetAside;
        }
        // Credit goes to the oldest message that wants it.
        let wants_credit = |other: &Message| other.from == message.from && self.wants_credit(other);
        let oldest = self.ranks[to].unexpected.iter().find(|&&other| wants_credit(self.message(other)));
        oldest != Some(&send) || self.sure_credit(message.from, to).is_none_or(|bytes| bytes < message.len())
    }

    /// The oldest message that could have a loan must have one, if there is room for it.
    fn check_pool_is_used(&self, rank: usize) {
        // Room may be set aside for such a message, though its sender does not take the loan.
        if self.unexpected(rank).any(|message| message.is_asked_to_cancel) {
            return;
        }
        let is_applicant = |message: &&Message| self.could_be_eager(message) && cost(message) <= self.pool();
        if let Some(oldest) = self.unexpected(rank).find(is_applicant) {
            assert!(self.lent_bytes(rank) + cost(oldest) > self.pool(), "there is no loan for {oldest:?}");
        }
    }

    /// Whether it is to become eager once its sender has credit.
    fn wants_credit(&self, message: &Message) -> bool {
        self.could_be_eager(message) && cost(message) <= self.sure_share()
    }

    fn could_be_eager(&self, message: &Message) -> bool {
        let (from, to) = (message.from, message.sending.to);
        let is_shared = from != to && self.scenario.placement.shared_level(from, to) == Some(Level::Node);
        !(message.is_eager || message.sending.synchronous || message.is_asked_to_cancel)
            && (!is_shared || message.len() <= SHARED_EAGER_BYTES)
    }

    /// The longest message that there must be credit for at rest, if any.
    pub fn sure_credit(&self, from: usize, to: usize) -> Option<usize> {
        self.sure_share().checked_sub(self.held_bytes(from, to) + BOOKKEEPING_BYTES)
    }

    pub(super) fn check_budget(&self, from: usize, to: usize) {
        assert!(self.held_bytes(from, to) <= self.share(), "rank {to} holds too much from rank {from}");
        assert!(self.lent_bytes(to) <= self.pool(), "rank {to} has lent too much");
    }

    /// The part of the budget that is for loans.
    fn pool(&self) -> usize {
        if self.scenario.size() > 2 { self.scenario.settings.unexpected_budget / 5 } else { 0 }
    }

    fn lent_bytes(&self, rank: usize) -> usize {
        self.unexpected(rank).filter(|message| message.is_on_loan).map(cost).sum()
    }

    /// Each sender's part of the budget.
    fn share(&self) -> usize {
        (self.scenario.settings.unexpected_budget - self.pool()) / (self.scenario.size() - 1)
    }

    /// A receiver may keep back an eighth, until that is worth a frame.
    fn sure_share(&self) -> usize {
        self.share() - self.share() / 8
    }

    fn held_bytes(&self, from: usize, to: usize) -> usize {
        let held = self.unexpected(to).filter(|message| message.from == from && message.is_eager);
        held.filter(|message| !message.is_on_loan).map(cost).sum()
    }

    fn have_all_called(&self, call: usize) -> bool {
        self.callers[call] == self.scenario.calls[call].size
    }

    pub fn live_ranks(&self) -> impl Iterator<Item = usize> {
        (0..self.ranks.len()).filter(|&rank| !self.ranks[rank].has_crashed)
    }

    pub fn unexpected(&self, rank: usize) -> impl Iterator<Item = &Message> {
        self.ranks[rank].unexpected.iter().map(|&send| self.message(send))
    }

    /// Whether the envelope of every message from a live rank has arrived.
    pub fn is_drained(&self, rank: usize) -> bool {
        self.live_ranks().all(|from| self.channels[from][rank].in_flight.is_empty())
    }

    /// Whether the closing check must fail. A message that was never received is no mistake after a loss, on a revoked
    /// context, or on a dropped one once any has been revoked.
    pub fn has_left_a_message(&self, rank: usize) -> bool {
        let state = &self.ranks[rank];
        let unreceived = self.unexpected(rank).map(|message| message.sending.context);
        state.lost.is_empty()
            && unreceived.chain(state.dropped_messages.iter().copied()).any(|context| {
                !state.revoked.contains(&context)
                    && (state.revoked.is_empty() || state.open.contains(&context))
            })
    }
}
