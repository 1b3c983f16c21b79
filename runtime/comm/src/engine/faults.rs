//! Lost ranks, revoked communicators, agreements, and the end of the job.

use super::Core;
use super::matching::Key;
use super::requests::{Purpose, RequestId};
use super::task::{Filter, Outcome};
use crate::error::{CallSite, Error, ErrorKind, Result};
use crate::frame::{Class, Header};
use crate::group::Group;
use crate::link::Outlet;

/// The result of an agreement, the same on all who survive it.
pub(crate) struct Agreed {
    /// The AND of the values given.
    pub all: u64,
    /// The greatest of them.
    pub max: u64,
    /// The world ranks of the members that are lost.
    pub lost: Vec<usize>,
}

impl Core {
    /// Fails every request, and every later one. The first cause stays.
    #[cold]
    pub fn stop(&mut self, error: Error) {
        let error = self.stopped.get_or_insert(error).clone();
        self.is_troubled = true;
        self.changes += 1;
        self.fail_where(&error, |_, _| true);
    }

    pub fn check_running(&self) -> Result<()> {
        self.stopped.clone().map_or(Ok(()), Err)
    }

    pub(super) fn lose(&mut self, rank: usize, cause: &str) {
        let peer = self.peers.get(rank);
        if std::mem::replace(&mut peer.is_lost, true) {
            return;
        }
        self.lost.push((rank, cause.into()));
        self.is_troubled = true;
        self.host.forget(rank);

        let is_member =
            |core: &Self, context| core.group_of(context).is_some_and(|group| group.rank_of(rank).is_some());
        // A receive from any source hears of the loss now, and so the next one need not.
        let told = self.posted.iter().filter(|(key, _)| key.source().is_none());
        let told: Vec<u64> =
            told.map(|(_, target)| self.requests.at(target.owner.request()).context).collect();
        for context in told {
            if is_member(self, context) {
                self.take_unreported_loss(context);
            }
        }
        let needs_rank: Vec<usize> = (self.requests.all_pending())
            .filter(|&(index, request)| match request.purpose {
                Purpose::Send { peer, .. } => peer == rank,
                Purpose::Receive { filter, .. } => match filter.source.or_else(|| self.matched_source(index))
                {
                    Some(source) => source == rank,
                    None => is_member(self, request.context),
                },
                Purpose::Collective { run } => self.runs[run].schedule.group.rank_of(rank).is_some(),
                Purpose::Agreement { .. } => false,
            })
            .map(|(index, _)| index)
            .collect();
        self.fail(&needs_rank, &self.loss_of(rank));
        self.discard_held(|core, held| {
            held.envelope().from == rank && !held.is_whole() || core.is_unwanted(held.envelope().header)
        });
        let peer = self.peers.get(rank);
        peer.queued.clear();
        peer.outlet = Outlet::Absent;
    }

    pub fn revoke(&mut self, context: u64) {
        if self.revoked.insert(context) {
            self.is_troubled = true;
            self.changes += 1;
            self.fail_where(&revocation(), |_, request| {
                request.context == context && !matches!(request.purpose, Purpose::Agreement { .. })
            });
            self.discard_held(|_, held| held.envelope().header.context() == context);
        }
    }

    /// Takes the communicator's next round of agreement. The coordinator's answer finishes the request.
    pub fn start_agreement(&mut self, call: CallSite, id: u64) -> Result<(RequestId, u32)> {
        self.check_running()?;
        let context =
            self.contexts.get_mut(&id).ok_or_else(|| Error::invalid("the communicator is closed"))?;
        let round = context.next_agreement;
        context.next_agreement = round.wrapping_add(1);
        Ok((self.requests.open(call, id, Purpose::Agreement { round }), round))
    }

    pub(super) fn on_agreed(&mut self, context: u64, agreed_round: u32, agreed: Agreed) {
        let waiting = self.requests.all_pending().find(|(_, request)| {
            request.context == context
                && matches!(request.purpose, Purpose::Agreement { round } if round == agreed_round)
        });
        if let Some(request) = waiting.map(|(index, _)| index) {
            self.finish(request, Ok(Outcome { owned: Some(Box::new(agreed)), ..Outcome::default() }));
        }
    }

    /// The world ranks known to be lost.
    pub fn lost_ranks(&self) -> impl Iterator<Item = usize> {
        self.lost.iter().map(|&(rank, _)| rank)
    }

    /// Whether no receive can ever match this message.
    #[inline]
    pub(super) fn is_unwanted(&self, envelope: &Header) -> bool {
        self.is_troubled
            && (self.stopped.is_some()
                || self.revoked.contains(&envelope.context())
                || envelope.class() == Class::Collective
                    && self.lost_members(envelope.context()).next().is_some())
    }

    pub(super) fn check_context(&self, context: u64) -> Result<()> {
        self.check_running()?;
        if self.revoked.contains(&context) { Err(revocation()) } else { Ok(()) }
    }

    pub(super) fn check_peer(&self, rank: usize) -> Result<()> {
        if self.peers.peek(rank).is_some_and(|peer| peer.is_lost) { Err(self.loss_of(rank)) } else { Ok(()) }
    }

    pub(super) fn check_members(&self, context: u64) -> Result<()> {
        self.lost_members(context).next().map_or(Ok(()), |rank| Err(self.loss_of(rank)))
    }

    /// What a lost rank sent whole can still be received.
    pub(super) fn check_receive(&mut self, context: u64, filter: Filter, key: Key) -> Result<()> {
        self.check_context(context)?;
        match filter.source {
            _ if self.unexpected.find(key).is_some() => Ok(()),
            Some(source) => self.check_peer(source),
            None => self.take_unreported_loss(context).map_or(Ok(()), |rank| Err(self.loss_of(rank))),
        }
    }

    /// The latest lost member, unless a receive from any source has been told of it.
    fn take_unreported_loss(&mut self, id: u64) -> Option<usize> {
        let (count, latest) = (self.lost_members(id).count(), self.lost_members(id).last());
        let reported = std::mem::replace(&mut self.contexts.get_mut(&id)?.losses_reported, count);
        latest.filter(|_| reported < count)
    }

    pub(super) fn group_of(&self, context: u64) -> Option<&Group> {
        self.contexts.get(&context).map(|context| &*context.group)
    }

    fn lost_members(&self, context: u64) -> impl Iterator<Item = usize> {
        let group = self.group_of(context);
        self.lost_ranks().filter(move |&rank| group.is_some_and(|group| group.rank_of(rank).is_some()))
    }

    fn loss_of(&self, rank: usize) -> Error {
        let cause = self.lost.iter().find(|(lost, _)| *lost == rank).map_or("", |(_, cause)| cause);
        Error::new(ErrorKind::RankLost, format!("{} is lost: {cause}", self.who(rank)))
    }
}

fn revocation() -> Error {
    Error::new(ErrorKind::Revoked, "the communicator has been revoked")
}
