//! What the engine keeps for each rank that it talks to.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::credit::Credit;
use super::receive::Arriving;
use super::requests::Owner;
use crate::frame::Header;
use crate::link::Outlet;
use crate::memory::Payload;

/// A count for each direction.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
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

/// A message whose data does not travel with its envelope.
pub(super) struct Outbound {
    pub owner: Owner,
    pub number: u64,
    pub payload: Payload<'static>,
    pub written: usize,
    /// It waits for a receive only because the peer's budget for unexpected messages is used up.
    pub over_budget: bool,
}

pub(super) struct Peer {
    pub outlet: Outlet,
    pub credit: Credit,
    pub frames: Tally,
    pub messages: Tally,
    pub bytes_sent: u64,
    /// Envelopes and replies, in order. They go before any data, so a small message passes a large one.
    pub queued: VecDeque<Queued>,
    /// Messages whose data may go.
    pub streaming: VecDeque<Outbound>,
    /// Messages that wait for a receive, by number.
    pub announced: FxHashMap<u64, Outbound>,
    /// The peer's messages whose data is incomplete, by number.
    pub arriving: FxHashMap<u64, Arriving>,
    /// The message that the last frame from the peer carried data for.
    pub current: u64,
    pub is_dialled: bool,
    /// Whether the peer is on the engine's list of those with something to write.
    pub is_backlogged: bool,
    /// A message has been withdrawn, which may have stood before one that there is credit for.
    pub has_withdrawn: bool,
    pub is_lost: bool,
}

impl Peer {
    pub fn new(outlet: Outlet, credit: Credit) -> Self {
        Self {
            outlet,
            credit,
            frames: Tally::default(),
            messages: Tally::default(),
            bytes_sent: 0,
            queued: VecDeque::new(),
            streaming: VecDeque::new(),
            announced: FxHashMap::default(),
            arriving: FxHashMap::default(),
            current: 0,
            is_dialled: false,
            is_backlogged: false,
            has_withdrawn: false,
            is_lost: false,
        }
    }

    /// Writes a frame, unless the link is full.
    #[inline(always)]
    pub fn write(&mut self, header: &Header, payload: &[u8]) -> bool {
        let written = self.outlet.write(header, payload);
        if written {
            self.frames.sent += 1;
            self.bytes_sent += payload.len() as u64;
        }
        written
    }

    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        !self.queued.is_empty() || !self.streaming.is_empty() || !self.outlet.is_flushed()
    }
}

/// The peers by world rank, each made when it is first needed.
pub(super) struct Peers {
    table: Vec<Option<Box<Peer>>>,
    known: Vec<usize>,
    make: Box<dyn Fn(usize) -> Peer + Send>,
}

impl Peers {
    pub fn new(size: usize, make: impl Fn(usize) -> Peer + Send + 'static) -> Self {
        Self { table: (0..size).map(|_| None).collect(), known: Vec::new(), make: Box::new(make) }
    }

    #[inline(always)]
    pub fn get(&mut self, rank: usize) -> &mut Peer {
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
