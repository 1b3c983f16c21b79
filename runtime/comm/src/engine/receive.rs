//! The receiving half of the message protocol: from envelope to match to the last byte.

use super::Core;
use super::inbound::Inbound;
use super::matching::Key;
use super::requests::Owner;
use super::send::traced;
use super::task::{Outcome, Sink};
use crate::error::{Error, ErrorKind};
use crate::frame::{Class, Header, Kind};
use crate::memory::{Span, SpanMut};

/// A receive that waits for its message.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub owner: Owner,
    pub sink: Sink<'static>,
}

/// A message's envelope, with its sender and its number.
#[derive(Clone, Copy)]
pub(super) struct Envelope<'h> {
    pub from: usize,
    pub number: u64,
    pub header: &'h Header,
}

/// An [`Envelope`] that outlasts its frame.
#[derive(Clone, Copy)]
pub(super) struct Filed {
    from: usize,
    number: u64,
    header: Header,
}

impl Filed {
    #[inline(always)]
    pub fn envelope(&self) -> Envelope<'_> {
        Envelope { from: self.from, number: self.number, header: &self.header }
    }
}

impl Envelope<'_> {
    pub fn file(self) -> Filed {
        Filed { from: self.from, number: self.number, header: *self.header }
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.header.length as usize
    }

    #[inline(always)]
    fn is_eager(&self) -> bool {
        self.header.kind() == Some(Kind::Eager)
    }

    #[inline(always)]
    pub fn outcome(&self) -> Outcome {
        Outcome { source: self.from, tag: self.header.tag, bytes: self.bytes(), owned: None }
    }
}

/// A message that waits for its receive.
pub(super) struct Held {
    filed: Filed,
    /// What has arrived of an eager message.
    data: Vec<u8>,
}

impl Held {
    pub fn envelope(&self) -> Envelope<'_> {
        self.filed.envelope()
    }

    /// Whether it can be received with no more help from its sender.
    pub fn is_whole(&self) -> bool {
        self.envelope().is_eager() && self.data.len() == self.envelope().bytes()
    }

    /// Makes it an eager message. Returns false unless it is an announced send of that length.
    pub fn promote(&mut self, bytes: usize) -> bool {
        let envelope = self.envelope();
        let fits = !envelope.is_eager()
            && envelope.bytes() == bytes
            && envelope.header.class() == Class::PointToPoint;
        if fits {
            self.filed.header = self.filed.header.promoted();
            self.data.reserve_exact(bytes);
        }
        fits
    }
}

/// A message that its sender is not done with.
pub(super) enum Arriving {
    /// Its place among the unexpected.
    Held(usize),
    /// Boxed, so that a flood of announcements takes little room.
    Matched(Box<Inbound>),
}

impl Arriving {
    pub fn owner(&self) -> Option<Owner> {
        match self {
            Self::Held(_) => None,
            Self::Matched(inbound) => Some(inbound.owner),
        }
    }
}

impl Core {
    /// Matches a receive with the earliest message that it accepts, now or when that arrives.
    #[inline(always)]
    pub(super) fn post(&mut self, key: Key, target: Target) {
        if self.unexpected.is_empty() && self.posted.is_in_order() {
            self.posted.push_in_order(key, target);
        } else {
            self.post_among_others(key, target.owner, target.sink);
        }
    }

    /// Out of line, so that in the usual case a target is written straight to its place in the queue.
    #[inline(never)]
    fn post_among_others(&mut self, key: Key, owner: Owner, sink: Sink<'static>) {
        let target = Target { owner, sink };
        match self.unexpected.find(key) {
            None => self.posted.push(key, target),
            Some(index) => self.take_held(index, target),
        }
    }

    fn take_held(&mut self, index: usize, target: Target) {
        let held = self.unhold(index);
        self.deliver(held.envelope(), &held.data, target);
    }

    #[inline(always)]
    pub(super) fn on_envelope(&mut self, from: usize, header: &Header, data: &[u8]) {
        let peer = self.peers.get(from);
        let envelope = Envelope { from, number: peer.messages.received, header };
        peer.messages.received += 1;
        peer.current = envelope.number;
        let is_allowed = match envelope.is_eager() {
            true => peer.credit.admit(header.class(), envelope.bytes()) && data.len() <= envelope.bytes(),
            false => data.is_empty(),
        };
        if !is_allowed {
            return self.on_malformed(from, "a message beyond its credit or its own length");
        }
        match self.posted.take(Key::of_message(from, header)) {
            Some(target) => self.deliver(envelope, data, target),
            None => self.hold(envelope, data),
        }
    }

    fn hold(&mut self, envelope: Envelope<'_>, first: &[u8]) {
        // A probe may be waiting for this, and the end of the job waits even for what is thrown away.
        self.changes += 1;
        if self.is_unwanted(envelope.header) {
            return self.free_credit(envelope);
        }
        if envelope.header.class() == Class::Collective {
            self.check_early(envelope);
        }
        // The credit check has bounded an eager message's length.
        let mut data = Vec::with_capacity(if envelope.is_eager() { envelope.bytes() } else { 0 });
        data.extend_from_slice(first);
        let held = Held { filed: envelope.file(), data };
        let is_whole = held.is_whole();
        let index = self.unexpected.push(Key::of_message(envelope.from, envelope.header), held);
        if !is_whole {
            self.peers.get(envelope.from).arriving.insert(envelope.number, Arriving::Held(index));
        }
    }

    fn unhold(&mut self, index: usize) -> Held {
        let held = self.unexpected.remove(index);
        if !held.is_whole() {
            self.peers.get(held.envelope().from).arriving.remove(&held.envelope().number);
        }
        held
    }

    /// Throws away the waiting messages that `unwanted` picks.
    pub(super) fn discard_held(&mut self, unwanted: impl Fn(&Self, &Held) -> bool) {
        let unwanted = self.unexpected.iter().filter(|(_, held)| unwanted(self, held));
        for index in unwanted.map(|(index, _)| index).collect::<Vec<_>>() {
            let held = self.unhold(index);
            self.free_credit(held.envelope());
        }
    }

    #[inline(always)]
    fn free_credit(&mut self, envelope: Envelope<'_>) {
        let class = envelope.header.class();
        if envelope.is_eager()
            && let Some(credit) = self.peers.get(envelope.from).credit.free(class, envelope.bytes())
        {
            self.reply(envelope.from, Header::credit(class, credit));
        }
    }

    /// A message has met its receive; `data` is what has come of it so far.
    #[inline(always)]
    fn deliver(&mut self, envelope: Envelope<'_>, data: &[u8], target: Target) {
        self.free_credit(envelope);
        if !self.check_match(envelope, &target) {
            return self.answer(envelope, Kind::Taken);
        }
        let is_whole = envelope.is_eager() && data.len() == envelope.bytes();
        match (target.sink, self.run_of(target.owner)) {
            (Sink::Buffer(into), _) if is_whole => into.write(Span::of(data)),
            (Sink::Reduce { local, into, local_first }, Some(run)) if is_whole => {
                if let Err(error) = run.reduce_received(local, data, local_first, into) {
                    return self.fail(&[target.owner.request()], &error);
                }
            }
            _ => return self.deliver_in_pieces(envelope, data, target),
        }
        self.received(envelope, target.owner, envelope.outcome());
    }

    fn deliver_in_pieces(&mut self, envelope: Envelope<'_>, data: &[u8], target: Target) {
        let Some(inbound) = Inbound::new(envelope, target) else {
            self.answer(envelope, Kind::Taken);
            let message =
                format!("no memory for the {} bytes that {} sent", envelope.bytes(), self.who(envelope.from));
            return self.fail(&[target.owner.request()], &Error::new(ErrorKind::Io, message));
        };
        self.answer(envelope, if envelope.bytes() == 0 { Kind::Taken } else { Kind::Grant });
        self.feed(Box::new(inbound), data);
    }

    /// Tells the sender what became of its message, if it waits to hear.
    #[inline]
    fn answer(&mut self, envelope: Envelope<'_>, kind: Kind) {
        if !envelope.is_eager() {
            self.reply(envelope.from, Header::about(kind, envelope.number));
        }
    }

    /// Gives a matched message its next bytes; then finishes it, or files it to wait for more.
    fn feed(&mut self, mut inbound: Box<Inbound>, data: &[u8]) {
        let (filed, owner) = (inbound.filed, inbound.owner);
        let envelope = filed.envelope();
        if data.len() > inbound.missing() {
            return self.on_malformed(envelope.from, "more data than it announced");
        }
        if let Err(error) = inbound.take_in(data, self.run_of(owner)) {
            return self.fail(&[owner.request()], &error);
        }
        if inbound.missing() == 0 {
            self.received(envelope, owner, inbound.into_outcome());
        } else {
            self.peers.get(envelope.from).arriving.insert(envelope.number, Arriving::Matched(inbound));
        }
    }

    #[inline(always)]
    fn received(&mut self, envelope: Envelope<'_>, owner: Owner, outcome: Outcome) {
        if let Some(recorder) = &mut self.recorder {
            recorder.received(traced(envelope.from, envelope.number, envelope.header));
        }
        self.transferred(owner, outcome);
    }

    /// The next bytes of the peer's current message. Those of one that nobody wants any more are dropped.
    pub(super) fn on_data(&mut self, from: usize, data: &[u8]) {
        let peer = self.peers.get(from);
        match peer.arriving.remove(&peer.current) {
            Some(Arriving::Matched(inbound)) => self.feed(inbound, data),
            Some(Arriving::Held(index)) => {
                let held = self.unexpected.get_mut(index);
                let fits =
                    held.envelope().is_eager() && data.len() <= held.envelope().bytes() - held.data.len();
                if fits {
                    held.data.extend_from_slice(data);
                }
                if !held.is_whole() {
                    peer.arriving.insert(peer.current, Arriving::Held(index));
                }
                if !fits {
                    self.on_malformed(from, "more data than it announced");
                }
            }
            None => {}
        }
    }

    /// Where the next bytes of the peer's current message belong, if they only need to be put there.
    pub(super) fn landing_for(&mut self, from: usize) -> Option<SpanMut<'static>> {
        let peer = self.peers.get(from);
        match peer.arriving.get(&peer.current)? {
            Arriving::Matched(inbound) => inbound.landing(),
            Arriving::Held(_) => None,
        }
    }

    pub(super) fn on_landed(&mut self, from: usize, count: usize) {
        let peer = self.peers.get(from);
        if let Some(Arriving::Matched(mut inbound)) = peer.arriving.remove(&peer.current) {
            inbound.landed(count);
            self.feed(inbound, &[]);
        }
    }

    pub(super) fn on_withdraw(&mut self, from: usize, number: u64, after_a_loss: bool) {
        match self.peers.get(from).arriving.remove(&number) {
            Some(Arriving::Held(index)) => {
                let held = self.unexpected.remove(index);
                self.free_credit(held.envelope());
            }
            Some(Arriving::Matched(inbound)) => {
                let message = format!("{} cancelled its message while it was arriving", self.who(from));
                // A scope that a loss ends cancels its other sends, whose receivers must then recover too.
                let kind = if after_a_loss { ErrorKind::RankLost } else { ErrorKind::Cancelled };
                self.fail(&[inbound.owner.request()], &Error::new(kind, message));
            }
            None => {}
        }
    }

    /// Lets go of the buffers of failed receives.
    pub(super) fn drop_receives(&mut self, is_failed: impl Fn(Owner) -> bool) {
        self.posted.discard(|target| is_failed(target.owner));
        for from in self.peers.ranks() {
            let arriving = &mut self.peers.get(from).arriving;
            arriving.retain(|_, arriving| !arriving.owner().is_some_and(&is_failed));
        }
    }
}
