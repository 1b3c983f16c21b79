//! What the message protocol keeps for each rank that it talks to.

use std::collections::VecDeque;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::credit::Credit;
use super::inbound::Inbound;
use crate::engine::request::Owner;
use crate::frame::{Header, Kind};
use crate::link::{Outlet, Transfer};
use crate::memory::{Payload, Runs};

/// A message passes those that have this many times more left to send. Messages of like size keep their order, which
/// a pipeline counts on.
const OVERTAKING_RATIO: usize = 16;

/// A count for each direction.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counts {
    pub sent: u64,
    pub received: u64,
}

/// A frame that the link had no room for.
pub(super) struct Queued {
    pub header: Header,
    pub payload: Payload<'static>,
    /// The send that is finished once this is written.
    pub owner: Option<Owner>,
}

impl Queued {
    pub fn without_payload(header: Header) -> Self {
        Self { header, payload: Payload::empty(), owner: None }
    }
}

/// A message whose data does not travel with its envelope.
pub(super) struct Outbound {
    pub owner: Owner,
    pub number: u64,
    pub payload: Payload<'static>,
    pub transfer: Transfer,
    pub written: usize,
    /// Once so much is written, the engine reads its links before it writes more. A [multicast](super::multicast) may also
    /// have to wait there.
    pub pause_at: usize,
    /// It is eager, and yet [goes on without a copy](super::zero_copy) if it gets a clear to send.
    pub expects_cts: bool,
    /// When it was started, if it would have been eager had there been credit.
    pub lacks_credit_since: Option<Instant>,
}

impl Outbound {
    pub fn lacks_credit(&self) -> bool {
        self.lacks_credit_since.is_some()
    }

    pub fn bytes_left(&self) -> usize {
        self.payload.len() - self.written
    }
}

/// A message from the peer whose data is incomplete.
pub(super) enum Arriving {
    /// Its place among the unexpected messages.
    Unexpected(usize),
    /// Boxed, so that a flood of requests to send takes little room.
    Matched(Box<Inbound>),
}

impl Arriving {
    pub fn owner(&self) -> Option<Owner> {
        match self {
            Self::Unexpected(_) => None,
            Self::Matched(inbound) => Some(inbound.owner),
        }
    }
}

/// What came of trying to write a peer's next frame.
pub(super) enum Written {
    Nothing,
    Frame,
    /// The first of the streaming messages has reached its pause.
    Paused,
    /// It was the last frame of this owner's message.
    Message(Owner),
}

pub(crate) struct Peer {
    pub(super) outlet: Outlet,
    pub(super) credit: Credit,
    pub frames: Counts,
    pub messages: Counts,
    pub bytes_sent: u64,
    /// Envelopes and replies, in order. They go before any data, so a small message passes a large one.
    pub(super) queued: VecDeque<Queued>,
    /// Messages whose data may go.
    pub(super) streaming: VecDeque<Outbound>,
    /// Messages that wait for a clear to send, by number.
    pub(super) awaiting_cts: FxHashMap<u64, Outbound>,
    /// Messages whose last byte waits for a receipt, by number.
    pub(super) awaiting_receipt: FxHashMap<u64, Outbound>,
    /// By number.
    pub(super) arriving: FxHashMap<u64, Arriving>,
    /// The message that the last frame from the peer carried data for.
    pub(super) current: u64,
    /// Whether a link exists or has been asked for.
    pub(super) is_dialled: bool,
    /// Whether the peer is on the list of those with something to write.
    pub(super) is_backlogged: bool,
    /// A message has been withdrawn, which may have stood before one that there is credit for.
    pub(super) has_withdrawn: bool,
    /// One-sided access has frames for the peer.
    pub(super) has_window_frames: bool,
    /// It has yet to answer our `Goodbye`.
    pub(super) owes_goodbye: bool,
    pub is_lost: bool,
}

impl Peer {
    pub(super) fn new(outlet: Outlet, credit: Credit) -> Self {
        Self {
            is_dialled: !matches!(outlet, Outlet::Absent),
            outlet,
            credit,
            frames: Counts::default(),
            messages: Counts::default(),
            bytes_sent: 0,
            queued: VecDeque::new(),
            streaming: VecDeque::new(),
            awaiting_cts: FxHashMap::default(),
            awaiting_receipt: FxHashMap::default(),
            arriving: FxHashMap::default(),
            current: 0,
            is_backlogged: false,
            has_withdrawn: false,
            has_window_frames: false,
            owes_goodbye: false,
            is_lost: false,
        }
    }

    /// Writes a frame, unless the link is full.
    #[inline(always)]
    pub(super) fn write(&mut self, header: &Header, payload: &(impl Runs + ?Sized)) -> bool {
        self.write_piece(header, payload, 0, Transfer::Copy)
    }

    /// The same, for the part of a message that begins at `offset`.
    #[inline(always)]
    pub(super) fn write_piece(
        &mut self,
        header: &Header,
        piece: &(impl Runs + ?Sized),
        offset: usize,
        transfer: Transfer,
    ) -> bool {
        let written = self.outlet.write_piece(header, piece, offset, transfer);
        if written {
            self.frames.sent += 1;
            self.bytes_sent += piece.len() as u64;
        }
        written
    }

    /// Writes the frame whose turn it is.
    pub(super) fn write_next(&mut self) -> Written {
        if let Some(queued) = self.queued.pop_front() {
            if self.write(&queued.header, &queued.payload.part(0..queued.payload.len())) {
                return queued.owner.map_or(Written::Frame, Written::Message);
            }
            self.queued.push_front(queued);
            return Written::Nothing;
        }
        let Some(mut outbound) = self.streaming.pop_front() else { return Written::Nothing };
        if outbound.written >= outbound.pause_at {
            self.streaming.push_front(outbound);
            return Written::Paused;
        }
        let may_go = match (outbound.transfer, outbound.bytes_left()) {
            (Transfer::ZeroCopy, 1) => return self.request_receipt(outbound),
            (Transfer::ZeroCopy, left) => left - 1,
            (Transfer::Copy, left) => left.min(outbound.pause_at - outbound.written),
            (Transfer::Multicast(_), left) => left.min(self.outlet.rest_of_multicast_piece(outbound.written)),
        };
        let bytes = self.outlet.piece_bytes(outbound.payload.len(), outbound.transfer).min(may_go);
        let (header, start) = (Header::about(Kind::Data, outbound.number), outbound.written);
        if !self.write_piece(&header, &outbound.payload.part(start..start + bytes), start, outbound.transfer)
        {
            self.streaming.push_front(outbound);
            return Written::Nothing;
        }
        outbound.written += bytes;
        if outbound.bytes_left() == 0 {
            return Written::Message(outbound.owner);
        }
        self.streaming.push_front(outbound);
        Written::Frame
    }

    /// Lets a message's data go: in its turn, but ahead of any that is far larger.
    pub(super) fn stream(&mut self, outbound: Outbound) {
        let is_far_larger = |other: &&Outbound| other.bytes_left() / OVERTAKING_RATIO > outbound.bytes_left();
        let passed = self.streaming.iter().rev().take_while(is_far_larger).count();
        self.streaming.insert(self.streaming.len() - passed, outbound);
    }

    #[inline(always)]
    pub(super) fn has_backlog(&self) -> bool {
        !self.queued.is_empty()
            || !self.streaming.is_empty()
            || self.has_window_frames
            || !self.outlet.is_flushed()
    }
}

/// The peers by world rank, each made when it is first needed.
pub(crate) struct Peers {
    table: Vec<Option<Box<Peer>>>,
    known: Vec<usize>,
    make: Box<dyn Fn(usize) -> Peer + Send>,
}

impl Peers {
    pub(super) fn new(size: usize, make: impl Fn(usize) -> Peer + Send + 'static) -> Self {
        Self { table: (0..size).map(|_| None).collect(), known: Vec::new(), make: Box::new(make) }
    }

    #[inline(always)]
    pub(super) fn get(&mut self, rank: usize) -> &mut Peer {
        let (known, make) = (&mut self.known, &self.make);
        self.table[rank].get_or_insert_with(
            #[cold]
            || {
                known.push(rank);
                Box::new(make(rank))
            },
        )
    }

    pub fn peek(&self, rank: usize) -> Option<&Peer> {
        self.table[rank].as_deref()
    }

    pub fn ranks(&self) -> Vec<usize> {
        self.known.clone()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Peer)> {
        self.known.iter().filter_map(|&rank| Some((rank, self.peek(rank)?)))
    }
}
