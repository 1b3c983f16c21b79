//! What frames and notices must do to the rank that they reach.

use super::state::{Fate, Message, Model, Task, Ticket, Verdict};
use crate::error::ErrorKind;
use crate::frame::{Class, Header, Kind};
use crate::link::memory::Piece;

impl Model<'_> {
    pub fn on_piece(&mut self, from: usize, to: usize, Piece { header, is_first, payload_bytes }: Piece) {
        let kind = header.kind().unwrap();
        let arrived = &self.channels[from][to].arrived;
        let send = match kind {
            Kind::Eager | Kind::RequestToSend if is_first => self.on_envelope(from, to, &header),
            Kind::Eager => *arrived.last().unwrap(),
            Kind::Data | Kind::Promote | Kind::Cancel | Kind::Withdraw => arrived[header.number() as usize],
            // These answer messages that go the other way.
            Kind::ClearToSend | Kind::NoDataNeeded | Kind::Cancelled | Kind::Credit | Kind::Loan => None,
            Kind::Goodbye
            | Kind::GoodbyeHeard
            | Kind::ReceiptRequest
            | Kind::Receipt
            | Kind::RaiseAllowance => None,
            Kind::RequestToSend => panic!("a request to send has a payload"),
            Kind::Window => panic!("the simulation has no windows"),
        };
        let Some(send) = send else { return };
        let message = self.message_mut(send);
        message.arrived_bytes += payload_bytes;
        assert!(message.arrived_bytes <= message.len(), "too much has arrived of {message:?}");
        match kind {
            Kind::Eager | Kind::Promote => {
                assert!(!message.sending.synchronous, "a synchronous message is eager");
                message.is_eager = true;
                message.is_on_loan = kind == Kind::Promote && header.tag == 1;
                self.check_budget(from, to);
            }
            Kind::Cancel => {
                assert!(message.is_asked_to_cancel, "nobody cancelled {message:?}");
                if message.fate == Fate::Unmatched {
                    self.dequeue(send, Fate::Cancelled);
                }
            }
            Kind::Withdraw => self.on_withdrawal(send),
            _ => {}
        }
        self.end_receive_if_whole(send);
    }

    /// Messages arrive in the order of their sends, and each takes the earliest receive that it fits.
    fn on_envelope(&mut self, from: usize, to: usize, header: &Header) -> Option<Ticket> {
        let channel = &mut self.channels[from][to];
        let is_ours = header.class() == Class::PointToPoint;
        let send = is_ours.then(|| channel.in_flight.pop_front().expect("a message that nobody sent"));
        channel.arrived.push(send);
        let send = send?;
        let message = self.message(send);
        assert_eq!(
            (header.context() as usize, header.tag, header.length as usize),
            (message.sending.context, message.sending.tag, message.len()),
            "a message has overtaken another"
        );
        let accepts = |receive: &Ticket| match &self.requests[receive.0].task {
            Task::Receive { receiving, .. } => message.fits(receiving.context, receiving.filter),
            _ => unreachable!("only receives are posted"),
        };
        if self.ranks[to].revoked.contains(&message.sending.context) {
            self.dequeue(send, Fate::Discarded);
        } else if let Some(receive) = self.ranks[to].posted.iter().copied().find(accepts) {
            self.pair(send, receive);
        } else {
            self.ranks[to].unexpected.push(send);
        }
        Some(send)
    }

    fn on_withdrawal(&mut self, send: Ticket) {
        let message = self.message(send);
        let kind = message.withdrawal.expect("a message was withdrawn, but its send not abandoned");
        match message.fate {
            Fate::Matched(receive) => self.decide(receive, Verdict::Failed(kind)),
            Fate::Unmatched | Fate::SetAside if !message.is_complete() => self.dequeue(send, Fate::Discarded),
            _ => {}
        }
    }

    /// Exactly the requests that need the lost rank fail. What it sent whole can still be received.
    pub fn on_loss(&mut self, rank: usize, lost: usize) {
        self.ranks[rank].lost.push(lost);
        self.fail_where(rank, ErrorKind::RankLost, |model, request| {
            let is_member = model.scenario.members(request.context).contains(&lost);
            match request.task {
                Task::Send(ref message) => message.sending.to == lost,
                Task::Receive { matched: Some(send), .. } => model.message(send).from == lost,
                Task::Receive { receiving, .. } => {
                    receiving.filter.source.map_or(is_member, |from| from == lost)
                }
                Task::Collective { .. } => is_member,
            }
        });
        let reporters = self.unfinished().filter(|(_, request)| match request.task {
            Task::Receive { receiving, matched: None } => {
                request.rank == rank && request.verdict.is_some() && receiving.filter.source.is_none()
            }
            _ => false,
        });
        for context in reporters.map(|(_, request)| request.context).collect::<Vec<_>>() {
            self.report_losses(rank, context);
        }
        self.discard_where(rank, |message| message.from == lost && !message.is_complete());
    }

    pub fn on_revocation(&mut self, rank: usize, context: usize) {
        self.ranks[rank].revoked.push(context);
        self.fail_where(rank, ErrorKind::Revoked, |_, request| request.context == context);
        self.discard_where(rank, |message| message.sending.context == context);
    }

    fn discard_where(&mut self, rank: usize, is_unwanted: impl Fn(&Message) -> bool) {
        for send in self.ranks[rank].unexpected.clone() {
            if is_unwanted(self.message(send)) {
                self.dequeue(send, Fate::Discarded);
            }
        }
    }
}
