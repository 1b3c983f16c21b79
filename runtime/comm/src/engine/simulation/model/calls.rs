//! What each call must answer. An error is that of a call which starts no request.

use super::state::{Fate, Message, Model, Request, Task, Ticket, Verdict};
use crate::engine::simulation::scenario::{Receiving, Sending};
use crate::engine::task::Cancellation;
use crate::error::ErrorKind::{self, Cancelled, JobEnded, RankLost, Revoked};

impl Model<'_> {
    pub fn open_context(&mut self, rank: usize, context: usize) {
        self.ranks[rank].open.push(context);
    }

    pub fn drop_context(&mut self, rank: usize, context: usize) {
        self.ranks[rank].open.retain(|&open| open != context);
    }

    pub fn send(&mut self, rank: usize, mut sending: Sending) -> Result<Ticket, ErrorKind> {
        self.check_context(rank, sending.context)?;
        self.check_peer(rank, sending.to)?;
        sending.synchronous |= self.scenario.settings.synchronous_sends;
        let message = Message {
            from: rank,
            sending,
            is_eager: false,
            is_on_loan: false,
            arrived_bytes: 0,
            fate: Fate::Unmatched,
            is_asked_to_cancel: false,
            withdrawal: None,
        };
        let ticket = self.start(rank, sending.context, Task::Send(message));
        self.channels[rank][sending.to].in_flight.push_back(ticket);
        Ok(ticket)
    }

    /// The earliest message that fits.
    pub fn probe(&mut self, rank: usize, receiving: Receiving) -> Result<Option<Ticket>, ErrorKind> {
        let Receiving { context, filter, .. } = receiving;
        self.check_context(rank, context)?;
        let found = self.ranks[rank].unexpected.iter().copied().find(|&send| {
            let message = self.message(send);
            message.fate == Fate::Unmatched && message.fits(context, filter)
        });
        match (found, filter.source) {
            (None, Some(source)) => self.check_peer(rank, source).map(|()| None),
            (None, None) if self.report_losses(rank, context) => Err(RankLost),
            _ => Ok(found),
        }
    }

    pub fn set_aside(&mut self, send: Ticket) {
        self.message_mut(send).fate = Fate::SetAside;
    }

    pub fn receive(&mut self, rank: usize, receiving: Receiving) -> Result<Ticket, ErrorKind> {
        let found = self.probe(rank, receiving)?;
        let ticket = self.start(rank, receiving.context, Task::Receive { receiving, matched: None });
        match found {
            Some(send) => self.pair(send, ticket),
            None => self.ranks[rank].posted.push(ticket),
        }
        Ok(ticket)
    }

    pub fn matched_receive(
        &mut self,
        rank: usize,
        send: Ticket,
        receiving: Receiving,
    ) -> Result<Ticket, ErrorKind> {
        self.check_context(rank, receiving.context)?;
        if self.message(send).fate != Fate::SetAside {
            self.check_peer(rank, self.message(send).from)?;
            return Err(Cancelled);
        }
        let ticket = self.start(rank, receiving.context, Task::Receive { receiving, matched: None });
        self.pair(send, ticket);
        Ok(ticket)
    }

    pub fn collective(&mut self, rank: usize, call: usize) -> Result<Ticket, ErrorKind> {
        let context = self.scenario.calls[call].context;
        self.check_context(rank, context)?;
        if self.lost_members(rank, context).next().is_some() {
            return Err(RankLost);
        }
        self.callers[call] += 1;
        Ok(self.start(rank, context, Task::Collective { call }))
    }

    /// Checks the engine's answer. Only it knows whether the data of an ordinary send has begun to leave.
    pub fn cancel(&mut self, ticket: Ticket, answer: Cancellation) {
        match &mut self.requests[ticket.0].task {
            Task::Receive { matched: None, .. } => {
                assert_eq!(answer, Cancellation::Done, "an unmatched receive can be cancelled");
                self.decide(ticket, Verdict::Failed(Cancelled));
            }
            Task::Receive { .. } | Task::Collective { .. } => assert_eq!(answer, Cancellation::TooLate),
            Task::Send(message) if answer == Cancellation::Asked => message.is_asked_to_cancel = true,
            Task::Send(message) => {
                assert_eq!(answer, Cancellation::TooLate, "only the receiver can cancel a message");
                let must_wait = message.sending.synchronous && message.fate == Fate::Unmatched;
                assert!(!must_wait, "an unmatched synchronous send can be cancelled");
            }
        }
    }

    pub fn abandon(&mut self, ticket: Ticket) {
        let request = &mut self.requests[ticket.0];
        let kind = if self.ranks[request.rank].lost.is_empty() { Cancelled } else { RankLost };
        match &mut request.task {
            Task::Send(message) => message.withdrawal = Some(kind),
            Task::Receive { .. } => {}
            Task::Collective { .. } => self.broken.push(request.context),
        }
        self.decide(ticket, Verdict::Failed(Cancelled));
    }

    /// A send or a collective goes on, and a receive is abandoned.
    pub fn detach(&mut self, ticket: Ticket) {
        let request = &self.requests[ticket.0];
        if let Task::Receive { matched, .. } = request.task {
            if matched.is_some() {
                self.ranks[request.rank].dropped_messages.push(request.context);
            }
            self.abandon(ticket);
        }
    }

    pub fn give_up_receives(&mut self, rank: usize) {
        self.fail_where(rank, JobEnded, |_, request| matches!(request.task, Task::Receive { .. }));
    }

    pub fn crash(&mut self, rank: usize) {
        self.ranks[rank].has_crashed = true;
        self.fail_where(rank, RankLost, |_, _| true);
    }

    fn start(&mut self, rank: usize, context: usize, task: Task) -> Ticket {
        self.requests.push(Request { rank, context, task, verdict: None, has_ended: false });
        Ticket(self.requests.len() - 1)
    }

    fn check_context(&self, rank: usize, context: usize) -> Result<(), ErrorKind> {
        if self.ranks[rank].revoked.contains(&context) { Err(Revoked) } else { Ok(()) }
    }

    fn check_peer(&self, rank: usize, peer: usize) -> Result<(), ErrorKind> {
        if self.ranks[rank].lost.contains(&peer) { Err(RankLost) } else { Ok(()) }
    }
}
