//! What the message protocol keeps for each rank that it talks to.

use std::collections::VecDeque;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::credit::Credit;
use super::inbound::Inbound;
use crate::engine::request::Owner;
use crate::frame::{Header, Kind};
use crate::link::Outlet;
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
    pub written: usize,
    /// When it was started, if it would have been eager had there been credit.
    pub lacks_credit_since: Option<Instant>,
}

impl Outbound {
    pub fn lacks_credit(&self) -> bool {
        self.lacks_credit_since.is_some()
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
        let written = self.outlet.write(header, payload);
        if written {
            self.frames.sent += 1;
            self.bytes_sent += payload.len() as u64;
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
        let end = outbound.payload.len().min(outbound.written + self.outlet.piece_bytes());
        let header = Header::about(Kind::Data, outbound.number);
        let written = if !self.write(&header, &outbound.payload.part(outbound.written..end)) {
            Written::Nothing
        } else if end == outbound.payload.len() {
            return Written::Message(outbound.owner);
        } else {
            outbound.written = end;
            Written::Frame
        };
        self.streaming.push_front(outbound);
        written
    }

    /// Lets a message's data go: in its turn, but ahead of any that is far larger.
    pub(super) fn stream(&mut self, outbound: Outbound) {
        let is_far_larger = |other: &&Outbound| {
            (other.payload.len() - other.written) / OVERTAKING_RATIO > outbound.payload.len()
        };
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
