//! What the model keeps, and the rules that calls and arrivals share.

use std::collections::VecDeque;

use crate::engine::simulation::scenario::{Receiving, Scenario, Sending};
use crate::engine::task::Filter;
use crate::error::ErrorKind;

/// The model's name for a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ticket(pub(super) usize);

/// How a request must have ended by the end of the present event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// With the message of this send.
    Received(Ticket),
    Failed(ErrorKind),
}

pub(super) struct Request {
    pub rank: usize,
    pub context: usize,
    pub task: Task,
    pub verdict: Option<Verdict>,
    pub has_ended: bool,
}

pub(super) enum Task {
    Send(Message),
    Receive { receiving: Receiving, matched: Option<Ticket> },
    Collective { call: usize },
}

/// A message goes by the ticket of its send.
#[derive(Debug)]
pub(crate) struct Message {
    pub from: usize,
    pub sending: Sending,
    /// Whether its data comes on credit, with no receive asking for it.
    pub(super) is_eager: bool,
    /// Whether it takes room in its receiver's pool, and none of its sender's credit.
    pub(super) is_on_loan: bool,
    pub(super) arrived_bytes: usize,
    pub(super) fate: Fate,
    pub(super) is_asked_to_cancel: bool,
    /// Once its send is abandoned, the error of a receive that has it only in part.
    pub(super) withdrawal: Option<ErrorKind>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Unmatched,
    SetAside,
    /// By this receive.
    Matched(Ticket),
    Cancelled,
    Discarded,
}

impl Message {
    pub(super) fn len(&self) -> usize {
        self.sending.arrangement.len
    }

    /// Whether it can be received with no more help from its sender.
    pub(super) fn is_complete(&self) -> bool {
        self.is_eager && self.arrived_bytes == self.len()
    }

    pub(super) fn fits(&self, context: usize, filter: Filter) -> bool {
        self.sending.context == context
            && filter.source.is_none_or(|source| source == self.from)
            && filter.tag.is_none_or(|tag| tag == self.sending.tag)
    }
}

/// One rank's queues, and what it has heard.
#[derive(Clone, Default)]
pub(super) struct Rank {
    /// Receives, in the order of their calls.
    pub posted: Vec<Ticket>,
    /// Messages, in the order of their arrival.
    pub unexpected: Vec<Ticket>,
    pub lost: Vec<usize>,
    pub revoked: Vec<usize>,
    pub open: Vec<usize>,
    /// The context and the rank of each loss that a receive from any source has reported.
    pub reported: Vec<(usize, usize)>,
    /// The contexts in which the program dropped a receive that had taken a message.
    pub dropped_messages: Vec<usize>,
    pub has_crashed: bool,
}

/// The messages from one rank to another.
#[derive(Clone, Default)]
pub(super) struct Channel {
    /// Those whose envelopes have yet to arrive.
    pub in_flight: VecDeque<Ticket>,
    /// The others, by number. `None` is a message of a collective.
    pub arrived: Vec<Option<Ticket>>,
}

pub(crate) struct Model<'s> {
    pub(super) scenario: &'s Scenario,
    pub(super) requests: Vec<Request>,
    pub(super) ranks: Vec<Rank>,
    /// By sender and receiver.
    pub(super) channels: Vec<Vec<Channel>>,
    /// For each collective call, how many members have made it.
    pub(super) callers: Vec<usize>,
    /// The contexts in which a member has abandoned a collective, which may fail those of the others.
    pub(super) broken: Vec<usize>,
}

impl<'s> Model<'s> {
    pub fn new(scenario: &'s Scenario) -> Self {
        let size = scenario.size();
        Self {
            scenario,
            requests: Vec::new(),
            ranks: vec![Rank::default(); size],
            channels: vec![vec![Channel::default(); size]; size],
            callers: vec![0; scenario.calls.len()],
            broken: Vec::new(),
        }
    }

    pub fn message(&self, send: Ticket) -> &Message {
        let Task::Send(message) = &self.requests[send.0].task else { unreachable!("it is no send") };
        message
    }

    pub(super) fn message_mut(&mut self, send: Ticket) -> &mut Message {
        let Task::Send(message) = &mut self.requests[send.0].task else { unreachable!("it is no send") };
        message
    }

    pub fn verdict(&self, ticket: Ticket) -> Option<Verdict> {
        self.requests[ticket.0].verdict
    }

    /// The first verdict stays.
    pub(super) fn decide(&mut self, ticket: Ticket, verdict: Verdict) {
        let request = &mut self.requests[ticket.0];
        request.verdict.get_or_insert(verdict);
        self.ranks[request.rank].posted.retain(|&posted| posted != ticket);
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = (Ticket, &Request)> {
        let requests = self.requests.iter().enumerate().filter(|(_, request)| !request.has_ended);
        requests.map(|(index, request)| (Ticket(index), request))
    }

    pub(super) fn fail_where(
        &mut self,
        rank: usize,
        kind: ErrorKind,
        fails: impl Fn(&Self, &Request) -> bool,
    ) {
        let failed = self.unfinished().filter(|(_, request)| request.rank == rank && fails(self, request));
        for ticket in failed.map(|(ticket, _)| ticket).collect::<Vec<_>>() {
            self.decide(ticket, Verdict::Failed(kind));
        }
    }

    /// Takes a message out of its receiver's queue, if it is there.
    pub(super) fn dequeue(&mut self, send: Ticket, fate: Fate) {
        let message = self.message_mut(send);
        message.fate = fate;
        let to = message.sending.to;
        self.ranks[to].unexpected.retain(|&waiting| waiting != send);
    }

    pub(super) fn pair(&mut self, send: Ticket, receive: Ticket) {
        self.dequeue(send, Fate::Matched(receive));
        let request = &mut self.requests[receive.0];
        self.ranks[request.rank].posted.retain(|&posted| posted != receive);
        let Task::Receive { receiving, matched } = &mut request.task else {
            unreachable!("it is no receive")
        };
        *matched = Some(send);
        let Receiving { element, room, .. } = *receiving;
        let message = self.message(send);
        if element != message.sending.element || room.is_some_and(|room| room.len < message.len()) {
            self.decide(receive, Verdict::Failed(ErrorKind::Mismatch));
        }
        self.end_receive_if_whole(send);
    }

    pub(super) fn end_receive_if_whole(&mut self, send: Ticket) {
        let message = self.message(send);
        if let Fate::Matched(receive) = message.fate
            && message.arrived_bytes == message.len()
        {
            self.decide(receive, Verdict::Received(send));
        }
    }

    pub(super) fn lost_members(&self, rank: usize, context: usize) -> impl Iterator<Item = usize> {
        let lost = self.ranks[rank].lost.iter().copied();
        lost.filter(move |lost| self.scenario.members(context).contains(lost))
    }

    /// Marks the losses in a context as reported to a receive from any source. Returns whether any was new.
    pub(super) fn report_losses(&mut self, rank: usize, context: usize) -> bool {
        let losses = self.lost_members(rank, context).map(|lost| (context, lost));
        let new: Vec<_> = losses.filter(|loss| !self.ranks[rank].reported.contains(loss)).collect();
        self.ranks[rank].reported.extend(&new);
        !new.is_empty()
    }
}
