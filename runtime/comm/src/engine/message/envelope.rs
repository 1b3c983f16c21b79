//! The two things that matching pairs: a message's envelope, and a receive's target.

use tierlink_trace_format::Message;

use super::matching::Posted;
use crate::engine::request::Owner;
use crate::engine::task::{Outcome, Sink};
use crate::frame::{Class, Header, Kind, Signature};

/// A receive that waits for its message.
pub(crate) struct Target {
    pub owner: Owner,
    /// What the message must carry. Any other is a mismatch, and none of its data is used.
    pub signature: Signature,
    pub sink: Sink<'static>,
}

impl Posted for Target {
    fn sole_request(&self) -> Option<usize> {
        matches!(self.owner, Owner::Request(_)).then(|| self.owner.request())
    }
}

/// A message's header, with its sender and its number among that sender's.
#[derive(Clone, Copy)]
pub(crate) struct Envelope<'h> {
    pub from: usize,
    pub number: u64,
    pub header: &'h Header,
}

impl Envelope<'_> {
    pub(super) fn store(self) -> StoredEnvelope {
        StoredEnvelope { from: self.from, number: self.number, header: *self.header }
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.header.length as usize
    }

    #[inline(always)]
    pub(super) fn is_eager(&self) -> bool {
        self.header.kind() == Some(Kind::Eager)
    }

    #[inline(always)]
    pub fn outcome(&self) -> Outcome {
        Outcome { source: self.from, tag: self.header.tag, bytes: self.bytes(), owned: None }
    }
}

/// An [`Envelope`] that outlasts its frame.
#[derive(Clone, Copy)]
pub(super) struct StoredEnvelope {
    from: usize,
    number: u64,
    header: Header,
}

impl StoredEnvelope {
    #[inline(always)]
    pub fn envelope(&self) -> Envelope<'_> {
        Envelope { from: self.from, number: self.number, header: &self.header }
    }
}

/// A message that waits for its receive.
pub(super) struct UnexpectedMessage {
    stored: StoredEnvelope,
    /// What has arrived of an eager message.
    pub data: Vec<u8>,
    /// Whether room has been set aside for it in the pool. It then takes none of its sender's credit.
    pub has_loan: bool,
}

impl UnexpectedMessage {
    /// The credit check has bounded the length of an eager message.
    pub fn new(envelope: Envelope<'_>, first_bytes: &[u8]) -> Self {
        let mut data = Vec::with_capacity(if envelope.is_eager() { envelope.bytes() } else { 0 });
        data.extend_from_slice(first_bytes);
        Self { stored: envelope.store(), data, has_loan: false }
    }

    pub fn envelope(&self) -> Envelope<'_> {
        self.stored.envelope()
    }

    /// Whether it can be received with no more help from its sender.
    pub fn is_complete(&self) -> bool {
        self.envelope().is_eager() && self.data.len() == self.envelope().bytes()
    }

    /// Makes it an eager message. Returns false unless it is a point-to-point RTS of that length.
    pub fn promote(&mut self, bytes: usize) -> bool {
        let envelope = self.envelope();
        let fits = !envelope.is_eager()
            && envelope.bytes() == bytes
            && envelope.header.class() == Class::PointToPoint;
        if fits {
            self.stored.header = self.stored.header.with_kind(Kind::Eager);
            self.data.reserve_exact(bytes);
        }
        fits
    }
}

/// A message as a trace records it.
pub(super) fn traced(peer: usize, number: u64, header: &Header, owner: Owner, is_eager: bool) -> Message {
    Message {
        peer,
        number,
        context: header.context(),
        tag: header.tag,
        bytes: header.length as usize,
        collective: header.class() == Class::Collective,
        rendezvous: !is_eager,
        request: owner.request() as u32,
    }
}
