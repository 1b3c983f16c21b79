//! The receiving half of the message protocol: from envelope to match to the last byte.

use super::envelope::{Envelope, Target, UnexpectedMessage, traced};
use super::inbound::{self, Inbound};
use super::matching::Key;
use super::peer::Arriving;
use super::state::{Event, Messages};
use crate::element::{Amount, ElementType};
use crate::engine::request::{Owner, Purpose, Requests};
use crate::engine::task::{MessageId, Outcome, Sink};
use crate::error::Error;
use crate::frame::{Class, Header, Kind};
use crate::memory::{Span, SpanMut};

impl Messages {
    /// Handles a frame, whose payload may be only its first part. If it brings a message that no receive was waiting
    /// for, this returns that message's place among the unexpected.
    #[inline(always)]
    pub fn on_frame(
        &mut self,
        requests: &mut Requests,
        from: usize,
        header: &Header,
        payload: &[u8],
    ) -> Option<usize> {
        let peer = self.peers.get(from);
        peer.frames.received += 1;
        match header.kind() {
            Some(Kind::Eager | Kind::RequestToSend) => {
                return self.on_envelope(requests, from, header, payload);
            }
            Some(Kind::Data) => {
                peer.current = header.number();
                self.on_data(requests, from, payload);
            }
            Some(kind) => self.on_signal(requests, from, kind, header),
            None => self.on_malformed(from, "a frame of an unknown kind"),
        }
        None
    }

    /// Accounts for a frame that is a whole message, and that its receiver takes from the link itself. Returns false for any
    /// other frame, which must go to [`on_frame`](Self::on_frame).
    #[inline(always)]
    pub fn take_whole(&mut self, requests: &mut Requests, from: usize, header: &Header, data: &[u8]) -> bool {
        let peer = self.peers.get(from);
        let envelope = Envelope { from, number: peer.messages.received, header };
        if !envelope.is_eager() || envelope.bytes() != data.len() {
            return false;
        }
        peer.frames.received += 1;
        peer.messages.received += 1;
        // It takes no memory, so it does no harm even if it is beyond the sender's credit.
        peer.credit.admit(header.class(), data.len());
        self.free_credit(requests, envelope);
        true
    }

    /// A frame of the protocol itself.
    fn on_signal(&mut self, requests: &mut Requests, from: usize, kind: Kind, header: &Header) {
        let (number, bytes) = (header.number(), header.length as usize);
        match kind {
            Kind::Withdraw => return self.on_withdraw(requests, from, number, header.tag != 0),
            Kind::Promote => return self.on_promote(requests, from, header),
            Kind::Cancel => return self.on_cancel(requests, from, number),
            Kind::Cancelled => return self.on_cancelled(from, number),
            Kind::Goodbye => return self.reply(requests, from, Header::about(Kind::GoodbyeHeard, 0)),
            Kind::GoodbyeHeard => return self.on_goodbye_heard(requests, from),
            Kind::ReceiptRequest => return self.reply(requests, from, Header::about(Kind::Receipt, number)),
            Kind::Receipt => return self.on_receipt(requests, from, number),
            Kind::RaiseAllowance => return self.peers.get(from).credit.raise_ours(number as usize),
            Kind::Loan => self.on_loan(requests, from, number),
            Kind::ClearToSend => {
                self.peers.get(from).switch_to_zero_copy(number);
                self.on_clear_to_send(requests, from, number);
            }
            Kind::NoDataNeeded => self.on_no_data_needed(requests, from, number),
            Kind::Credit => {
                let class = if header.tag == 0 { Class::PointToPoint } else { Class::Collective };
                self.peers.get(from).credit.regain(class, bytes);
            }
            Kind::Eager | Kind::RequestToSend | Kind::Data => unreachable!("these are parts of a message"),
            Kind::Window => unreachable!("these frames go to the windows"),
        }
        // There is more credit, or a message has left that may have stood before one that there is credit for.
        self.promote(requests, from);
    }

    /// Matches a receive with the earliest message that it accepts, now or when that arrives.
    #[inline(always)]
    pub fn post(&mut self, requests: &mut Requests, key: Key, target: Target) {
        if self.unexpected.is_empty() && self.posted.is_in_order() {
            self.posted.push_in_order(key, target);
        } else {
            self.post_among_others(requests, key, target);
        }
    }

    /// Out of line, so that in the usual case a target is written straight to its place in the queue.
    #[inline(never)]
    fn post_among_others(&mut self, requests: &mut Requests, key: Key, target: Target) {
        match self.unexpected.find(key) {
            None => self.posted.push(key, target),
            Some(index) => self.receive_unexpected(requests, index, target),
        }
    }

    /// The place of the unexpected message that a receive with this key would get now.
    pub fn probe(&mut self, key: Key) -> Option<usize> {
        self.unexpected.find(key)
    }

    pub fn unexpected_at(&self, index: usize) -> Envelope<'_> {
        self.unexpected.get(index).expect("the caller has just been given this place").envelope()
    }

    /// Hides an unexpected message from all receives and probes.
    pub fn set_aside(&mut self, index: usize) -> MessageId {
        self.unexpected.set_aside(index);
        let envelope = self.unexpected_at(index);
        MessageId { source: envelope.from, number: envelope.number, index }
    }

    /// The envelope of an unexpected message, unless it has been received, withdrawn or discarded since.
    pub fn envelope_of(&self, id: MessageId) -> Option<Envelope<'_>> {
        let envelope = self.unexpected.get(id.index)?.envelope();
        (envelope.from == id.source && envelope.number == id.number).then_some(envelope)
    }

    pub fn receive_unexpected(&mut self, requests: &mut Requests, index: usize, target: Target) {
        let message = self.remove_unexpected(requests, index);
        self.deliver(requests, message.envelope(), &message.data, target);
    }

    /// Throws away an unexpected message.
    pub fn discard(&mut self, requests: &mut Requests, index: usize) {
        self.remove_unexpected(requests, index);
    }

    /// Throws away the unexpected messages that `is_unwanted` picks, given whether all their data is here.
    pub fn discard_where(
        &mut self,
        requests: &mut Requests,
        is_unwanted: impl Fn(Envelope<'_>, bool) -> bool,
    ) {
        let unwanted = self
            .unexpected
            .iter()
            .filter(|(_, message)| is_unwanted(message.envelope(), message.is_complete()));
        for index in unwanted.map(|(index, _)| index).collect::<Vec<_>>() {
            self.discard(requests, index);
        }
    }

    #[inline(always)]
    fn on_envelope(
        &mut self,
        requests: &mut Requests,
        from: usize,
        header: &Header,
        data: &[u8],
    ) -> Option<usize> {
        let peer = self.peers.get(from);
        let envelope = Envelope { from, number: peer.messages.received, header };
        peer.messages.received += 1;
        peer.current = envelope.number;
        let is_allowed = match envelope.is_eager() {
            true => peer.credit.admit(header.class(), envelope.bytes()) && data.len() <= envelope.bytes(),
            false => data.is_empty(),
        };
        if !is_allowed {
            self.on_malformed(from, "a message beyond its credit or its own length");
            return None;
        }
        if !envelope.is_eager()
            && header.class() == Class::Collective
            && let Some(raise) = peer.credit.raise_theirs(envelope.bytes(), &mut self.reserve)
        {
            self.reply(requests, from, Header::about(Kind::RaiseAllowance, raise as u64));
        }
        let Some(target) = self.posted.take(Key::of_message(from, header)) else {
            // A probe may be waiting for this, and so may the end of the job.
            requests.note_change();
            let index = self.add_unexpected(envelope, data);
            if header.wants_credit() {
                self.apply_for_loan(requests, index);
            }
            return Some(index);
        };
        self.free_credit(requests, envelope);
        self.deliver(requests, envelope, data, target);
        None
    }

    fn add_unexpected(&mut self, envelope: Envelope<'_>, data: &[u8]) -> usize {
        let message = UnexpectedMessage::new(envelope, data);
        let is_complete = message.is_complete();
        let index = self.unexpected.push(Key::of_message(envelope.from, envelope.header), message);
        if !is_complete {
            self.peers.get(envelope.from).arriving.insert(envelope.number, Arriving::Unexpected(index));
        }
        index
    }

    /// Takes a message out of the queue, and frees its room.
    fn remove_unexpected(&mut self, requests: &mut Requests, index: usize) -> UnexpectedMessage {
        let mut message = self.unexpected.remove(index);
        if !message.is_complete() {
            self.peers.get(message.envelope().from).arriving.remove(&message.envelope().number);
        }
        if !message.has_loan {
            self.free_credit(requests, message.envelope());
        }
        self.loans.repay(&mut message);
        self.lend(requests);
        message
    }

    #[inline(always)]
    fn free_credit(&mut self, requests: &mut Requests, envelope: Envelope<'_>) {
        let class = envelope.header.class();
        if envelope.is_eager()
            && let Some(credit) = self.peers.get(envelope.from).credit.free(class, envelope.bytes())
        {
            self.reply(requests, envelope.from, Header::credit(class, credit));
        }
    }

    /// A message has met its receive; `data` is what has come of it so far.
    #[inline(always)]
    fn deliver(&mut self, requests: &mut Requests, envelope: Envelope<'_>, data: &[u8], target: Target) {
        let Target { owner, signature, sink } = target;
        let fits = match (sink.capacity(), owner) {
            (Some(capacity), Owner::Request(_)) => envelope.bytes() <= capacity,
            (Some(capacity), Owner::Step(_)) => envelope.bytes() == capacity,
            (None, Owner::Request(_)) => envelope.bytes().is_multiple_of(element_of(requests, owner).size),
            (None, Owner::Step(_)) => true,
        };
        if !(fits && envelope.header.signature == signature) {
            return self.refuse(requests, envelope, owner, sink.capacity());
        }
        let is_complete = envelope.is_eager() && data.len() == envelope.bytes();
        match sink {
            Sink::Buffer(into) if is_complete => into.write(Span::of(data)),
            Sink::Reduce(reduction) if is_complete => {
                if let Err(error) = inbound::reduce(&reduction, 0, data) {
                    return self.fail(owner, error);
                }
            }
            sink => return self.deliver_in_pieces(requests, envelope, data, owner, sink),
        }
        self.received(requests, envelope, owner, envelope.outcome());
    }

    fn deliver_in_pieces(
        &mut self,
        requests: &mut Requests,
        envelope: Envelope<'_>,
        data: &[u8],
        owner: Owner,
        sink: Sink<'static>,
    ) {
        let Some(inbound) = Inbound::new(envelope, owner, sink) else {
            self.answer(requests, envelope, Kind::NoDataNeeded);
            let (bytes, sender) = (envelope.bytes(), self.identity.who(envelope.from));
            return self
                .fail(owner, Error::out_of_memory(format_args!("the {bytes} bytes that {sender} sent")));
        };
        self.answer(
            requests,
            envelope,
            if envelope.bytes() == 0 { Kind::NoDataNeeded } else { Kind::ClearToSend },
        );
        self.invite_zero_copy(requests, envelope, data.len());
        self.feed(requests, Box::new(inbound), data);
    }

    /// Ends a receive whose message is not what it expects.
    #[cold]
    fn refuse(
        &mut self,
        requests: &mut Requests,
        envelope: Envelope<'_>,
        owner: Owner,
        capacity: Option<usize>,
    ) {
        self.answer(requests, envelope, Kind::NoDataNeeded);
        let theirs = envelope.header.signature;
        if let Owner::Step(step) = owner {
            return self.events.push_back(Event::Mismatch { step, source: envelope.from, theirs });
        }
        let element = element_of(requests, owner);
        let (us, them) = (self.identity.who(self.identity.rank), self.identity.who(envelope.from));
        let amount = Amount {
            bytes: envelope.header.length,
            element: ElementType::recognise(theirs.element, Some(element)),
        };
        let sent = format!("{them} sent {amount} with tag {}, but {us}", { envelope.header.tag });
        let error = match capacity.filter(|_| theirs.element == element.fingerprint) {
            Some(capacity) => {
                let room = Amount { bytes: capacity as u64, element: Some(element) };
                Error::truncation(format!("{sent} has room for only {room}"))
            }
            None => Error::mismatch(format!(
                "{sent} expected {}{}",
                element.name,
                element.advice_for(theirs.element)
            )),
        };
        self.fail(owner, error);
    }

    /// Gives a matched message its next bytes; then finishes it, or keeps it to wait for more.
    fn feed(&mut self, requests: &mut Requests, mut inbound: Box<Inbound>, data: &[u8]) {
        let (stored, owner) = (inbound.stored, inbound.owner);
        let envelope = stored.envelope();
        if data.len() > inbound.missing() {
            return self.on_malformed(envelope.from, "more data than its envelope stated");
        }
        if let Err(error) = inbound.write(data) {
            return self.fail(owner, error);
        }
        if inbound.missing() == 0 {
            self.received(requests, envelope, owner, inbound.into_outcome());
        } else {
            self.peers.get(envelope.from).arriving.insert(envelope.number, Arriving::Matched(inbound));
        }
    }

    #[inline(always)]
    fn received(&mut self, requests: &mut Requests, envelope: Envelope<'_>, owner: Owner, outcome: Outcome) {
        if let Some(recorder) = &mut requests.recorder {
            recorder.received(traced(
                envelope.from,
                envelope.number,
                envelope.header,
                owner,
                envelope.is_eager(),
            ));
        }
        self.complete(requests, owner, outcome);
    }

    /// The next bytes of the peer's current message. Those of one that nobody wants any more are dropped.
    pub fn on_data(&mut self, requests: &mut Requests, from: usize, data: &[u8]) {
        let peer = self.peers.get(from);
        match peer.arriving.remove(&peer.current) {
            Some(Arriving::Matched(inbound)) => self.feed(requests, inbound, data),
            Some(Arriving::Unexpected(index)) => {
                let message = self.unexpected.get_mut(index);
                let fits = message.envelope().is_eager()
                    && data.len() <= message.envelope().bytes() - message.data.len();
                if fits {
                    message.data.extend_from_slice(data);
                }
                if !message.is_complete() {
                    peer.arriving.insert(peer.current, Arriving::Unexpected(index));
                }
                if !fits {
                    self.on_malformed(from, "more data than its envelope stated");
                }
            }
            None => {}
        }
    }

    /// Where the next bytes of the peer's current message belong, if they only need to be put there.
    pub fn direct_buffer(&mut self, from: usize) -> Option<SpanMut<'_>> {
        let peer = self.peers.get(from);
        match peer.arriving.get_mut(&peer.current)? {
            Arriving::Matched(inbound) => inbound.direct_buffer(),
            Arriving::Unexpected(_) => None,
        }
    }

    /// So many bytes have been put at the start of the direct buffer.
    pub fn on_direct_write(&mut self, requests: &mut Requests, from: usize, count: usize) {
        let peer = self.peers.get(from);
        if let Some(Arriving::Matched(mut inbound)) = peer.arriving.remove(&peer.current) {
            inbound.advance(count);
            self.feed(requests, inbound, &[]);
        }
    }
}

/// The element type of one of the program's own receives.
fn element_of(requests: &Requests, owner: Owner) -> ElementType {
    match requests.at(owner.request()).purpose {
        Purpose::Receive { element, .. } => element,
        _ => unreachable!("only a receive posts a target for a request"),
    }
}
