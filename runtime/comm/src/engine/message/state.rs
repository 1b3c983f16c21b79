//! The state of the message protocol, and what others may ask of it.

use std::collections::VecDeque;

use tierlink_control::Settings;

use super::credit::{CollectiveReserve, Credit, loan_pool_bytes};
use super::envelope::{Envelope, Target, UnexpectedMessage};
use super::loans::LoanPool;
use super::matching::{PostedQueue, UnexpectedQueue};
use super::peer::{Arriving, Peer, Peers};
use crate::engine::request::{Failure, Owner, Requests, StepId};
use crate::engine::task::Outcome;
use crate::error::{Error, ErrorKind};
use crate::frame::Signature;
use crate::group::Identity;
use crate::link::Outlet;
use crate::memory::Owned;

/// What the protocol cannot settle by itself.
pub(crate) enum Event {
    /// A step's message has left or arrived. One that went into a new vector comes with it.
    Transferred {
        step: StepId,
        source: usize,
        vector: Option<Owned>,
    },
    /// A step's receive has met a message with another signature or length.
    Mismatch {
        step: StepId,
        source: usize,
        theirs: Signature,
    },
    /// There is something to write to a rank that has no link yet.
    LinkNeeded(usize),
    Failed(Failure),
}

/// A send or receive that is not finished, and what it waits for.
pub(crate) struct PendingTransfer {
    pub owner: Owner,
    /// `None` for a receive from any source that has matched nothing.
    pub peer: Option<usize>,
    pub lacks_credit: bool,
}

pub(crate) struct Messages {
    pub(super) identity: Identity,
    pub(super) posted: PostedQueue<Target>,
    pub(super) unexpected: UnexpectedQueue<UnexpectedMessage>,
    pub(super) loans: LoanPool,
    pub(super) reserve: CollectiveReserve,
    pub peers: Peers,
    /// The peers with frames that their link had no room for.
    pub(super) backlog: Vec<usize>,
    /// The caller takes all of these after each call.
    pub events: VecDeque<Event>,
}

impl Messages {
    pub fn new(identity: Identity, settings: &Settings) -> Self {
        let (rank, placement, settings) = (identity.rank, identity.placement.clone(), settings.clone());
        let loans = LoanPool::new(loan_pool_bytes(&placement, &settings));
        let peers = Peers::new(placement.size(), move |peer| {
            let outlet = if peer == rank { Outlet::Own(None) } else { Outlet::Absent };
            Peer::new(outlet, Credit::between(&placement, &settings, rank, peer))
        });
        Self {
            identity,
            posted: PostedQueue::new(),
            unexpected: UnexpectedQueue::new(),
            loans,
            reserve: CollectiveReserve::default(),
            peers,
            backlog: Vec::new(),
            events: VecDeque::new(),
        }
    }

    pub fn attach(&mut self, rank: usize, outlet: Outlet) {
        let peer = self.peers.get(rank);
        peer.outlet = outlet;
        peer.is_dialled = true;
    }

    /// Stops all writing to a rank.
    pub fn lose(&mut self, rank: usize) {
        let peer = self.peers.get(rank);
        peer.is_lost = true;
        peer.queued.clear();
        peer.outlet = Outlet::Absent;
    }

    pub fn is_lost(&self, rank: usize) -> bool {
        self.peers.peek(rank).is_some_and(|peer| peer.is_lost)
    }

    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn has_backlog_on_polled_link(&self) -> bool {
        self.backlog.iter().filter_map(|&rank| self.peers.peek(rank)).any(|peer| peer.outlet.is_polled())
    }

    #[inline(always)]
    pub fn has_posted_receives(&self) -> bool {
        !self.posted.is_empty()
    }

    #[inline(always)]
    pub fn has_unexpected(&self) -> bool {
        !self.unexpected.is_empty()
    }

    /// The messages that no receive has matched, in no particular order.
    pub fn unexpected(&self) -> impl Iterator<Item = Envelope<'_>> {
        self.unexpected.iter().map(|(_, message)| message.envelope())
    }

    pub fn transfers(&self) -> impl Iterator<Item = PendingTransfer> {
        let posted = self.posted.iter().map(|(key, target)| (target.owner, key.source(), false));
        let with_peers = self.peers.iter().flat_map(|(rank, peer)| {
            let queued = peer.queued.iter().filter_map(|queued| queued.owner);
            let streaming =
                peer.streaming.iter().chain(peer.awaiting_receipt.values()).map(|outbound| outbound.owner);
            let moving = queued.chain(streaming).chain(peer.arriving.values().filter_map(Arriving::owner));
            let waiting =
                peer.awaiting_cts.values().map(move |sent| (sent.owner, Some(rank), sent.lacks_credit()));
            moving.map(move |owner| (owner, Some(rank), false)).chain(waiting)
        });
        posted.chain(with_peers).map(|(owner, peer, lacks_credit)| PendingTransfer {
            owner,
            peer,
            lacks_credit,
        })
    }

    /// The sender of the message that a receive has matched and is still taking in.
    pub fn matched_source(&self, request: usize) -> Option<usize> {
        let is_ours = |arriving: &Arriving| arriving.owner().is_some_and(|owner| owner.request() == request);
        self.peers.iter().find(|(_, peer)| peer.arriving.values().any(is_ours)).map(|(rank, _)| rank)
    }

    /// A send or a receive has ended well.
    #[inline(always)]
    pub(super) fn complete(&mut self, requests: &mut Requests, owner: Owner, outcome: Outcome) {
        match owner {
            Owner::Request(index) => requests.finish(index as usize, Ok(outcome)),
            Owner::Step(step) => {
                self.events.push_back(Event::Transferred {
                    step,
                    source: outcome.source,
                    vector: outcome.owned,
                });
            }
        }
    }

    #[cold]
    pub(super) fn fail(&mut self, owner: Owner, error: Error) {
        self.events.push_back(Event::Failed(Failure::Request(owner.request(), error)));
    }

    #[cold]
    pub fn on_malformed(&mut self, from: usize, what: &str) {
        let message = format!("{} broke the protocol: it sent {what}", self.identity.who(from));
        self.events.push_back(Event::Failed(Failure::Engine(Error::new(ErrorKind::Io, message))));
    }
}
