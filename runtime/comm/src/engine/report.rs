//! Tells the coordinator what this rank waits for, so that it can explain a stall or prove a deadlock.

use std::collections::BTreeSet;

use super::receive::Arriving;
use super::requests::{Owner, Purpose, RequestId};
use super::signature::describe;
use super::task::Filter;
use super::{Core, Engine};
use crate::control::{BlockedCall, WaitReport};
use crate::error::CallSite;

/// A wait for more requests than this lists only the first; the peers of all count nonetheless.
const LISTED_CALLS: usize = 8;

/// What a thread waits for.
#[derive(Debug, Clone)]
pub(crate) enum Awaited {
    Requests(Vec<RequestId>),
    /// All that the program has left unfinished.
    Everything,
    Probe {
        call: CallSite,
        context: u64,
        filter: Filter,
    },
    /// Room to start a send.
    Room {
        call: CallSite,
        peer: usize,
        tag: u32,
    },
    /// The other ranks, at the end of the job.
    Others,
}

/// What the kernel shows of the program's threads.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Census {
    pub threads: usize,
    pub any_running: bool,
    /// How often they have left a core so far.
    pub switches: u64,
}

impl Engine {
    /// `blocked` are the threads in blocking calls. Requests that futures wait for are listed too.
    pub fn wait_report<'a>(
        &self,
        blocked: impl Iterator<Item = &'a Awaited>,
        census: impl FnOnce() -> Option<Census>,
    ) -> Option<WaitReport> {
        let core = &self.core;
        let mut requests: Vec<usize> = core.requests.all_awaited().collect();
        let (mut calls, mut has_ended, mut sleepers) = (Vec::new(), false, 0);
        for awaited in blocked {
            // Once the program has ended, its idle threads will make no call.
            has_ended |= matches!(awaited, Awaited::Everything);
            match awaited {
                Awaited::Requests(ids) => {
                    let before = requests.len();
                    requests.extend(ids.iter().filter_map(|&id| core.requests.pending(id)));
                    if requests.len() == before {
                        // It is done, and only waits for a core.
                        continue;
                    }
                }
                Awaited::Everything => requests.extend(core.requests.all_pending().map(|(index, _)| index)),
                &Awaited::Probe { call, context, filter } => {
                    calls.push(BlockedCall {
                        peers: core.senders(context, filter),
                        ..receiving(call, filter)
                    });
                }
                &Awaited::Room { call, peer, tag } => {
                    calls.push(BlockedCall {
                        peers: vec![peer],
                        over_budget: true,
                        ..sending(call, peer, tag)
                    });
                }
                Awaited::Others => {}
            }
            sleepers += 1;
        }
        calls.extend(requests.iter().take(LISTED_CALLS).map(|&request| core.blocked_call(request)));
        if let Some(last) = calls.last_mut() {
            // What is not listed may still move and wake someone, as a collective in the background does.
            let others = core.requests.all_pending().filter(|(_, request)| {
                requests.len() > LISTED_CALLS || matches!(request.purpose, Purpose::Collective { .. })
            });
            let others: BTreeSet<usize> = others.map(|(index, _)| index).collect();
            let mut peers = core.peers_of(|request| others.contains(&request));
            peers.extend(&last.peers);
            last.peers = peers.into_iter().collect();
        } else if !core.closing.has_closed {
            return None;
        }
        let frames: Vec<_> =
            core.peers.iter().map(|(rank, peer)| (rank, peer.frames.sent, peer.frames.received)).collect();
        let census = census();
        let all_threads_blocked = has_ended || census.is_some_and(|census| census.threads == sleepers);
        // A pending future holds up no thread. It is a wait only while the whole program lies still.
        let stirring =
            census.filter(|_| core.requests.any_awaited() && !all_threads_blocked).unwrap_or_default();
        let traffic: u64 = frames.iter().map(|(_, sent, received)| sent + received).sum();
        Some(WaitReport {
            calls,
            all_threads_blocked,
            quiet: core.backlog.is_empty()
                && !(self.mailbox.has_mail() || self.inlets.have_unread() || stirring.any_running),
            generation: traffic + core.changes + stirring.switches,
            frames,
        })
    }
}

fn blocked(call: CallSite, description: String) -> BlockedCall {
    BlockedCall {
        description,
        location: call.line(),
        peers: Vec::new(),
        collective: None,
        over_budget: false,
    }
}

fn sending(call: CallSite, peer: usize, tag: u32) -> BlockedCall {
    blocked(call, format!("{} to rank {peer} with tag {tag}", call.name))
}

fn receiving(call: CallSite, filter: Filter) -> BlockedCall {
    let source = filter.source.map_or("any rank".to_owned(), |source| format!("rank {source}"));
    let tag = filter.tag.map_or("any tag".to_owned(), |tag| format!("tag {tag}"));
    blocked(call, format!("{} from {source} with {tag}", call.name))
}

impl Core {
    fn blocked_call(&self, index: usize) -> BlockedCall {
        let request = self.requests.at(index);
        let call = match request.purpose {
            Purpose::Send { peer, tag } => {
                let announced = self.peers.peek(peer).into_iter().flat_map(|peer| peer.announced.values());
                let over_budget =
                    announced.into_iter().any(|sent| sent.owner.request() == index && sent.over_budget);
                BlockedCall { over_budget, ..sending(request.call, peer, tag) }
            }
            Purpose::Receive { filter, .. } => receiving(request.call, filter),
            Purpose::Collective { run } => {
                let started = &self.runs[run].started;
                let signature = describe(started.signature, Some(started));
                let collective = Some((request.context, started.sequence, signature.clone()));
                BlockedCall { collective, ..blocked(request.call, signature) }
            }
            Purpose::Agreement { .. } => blocked(request.call, request.call.name.to_owned()),
        };
        BlockedCall { peers: self.peers_of(|request| request == index).into_iter().collect(), ..call }
    }

    /// The ranks that the chosen requests wait for.
    fn peers_of(&self, is_chosen: impl Fn(usize) -> bool) -> BTreeSet<usize> {
        let owns = |owner: Owner| is_chosen(owner.request());
        let mut peers = BTreeSet::new();
        let mut with_any_member = BTreeSet::new();
        for (key, target) in self.posted.iter().filter(|(_, target)| owns(target.owner)) {
            match key.source() {
                Some(source) => drop(peers.insert(source)),
                None => drop(with_any_member.insert(self.requests.at(target.owner.request()).context)),
            }
        }
        for (index, request) in self.requests.all_pending() {
            if is_chosen(index) && matches!(request.purpose, Purpose::Agreement { .. }) {
                with_any_member.insert(request.context);
            }
        }
        for context in with_any_member {
            peers.extend(self.senders(context, Filter { source: None, tag: None }));
        }
        for (rank, peer) in self.peers.iter() {
            let queued = peer.queued.iter().filter_map(|queued| queued.owner);
            let outbound =
                peer.streaming.iter().chain(peer.announced.values()).map(|outbound| outbound.owner);
            if queued.chain(outbound).chain(peer.arriving.values().filter_map(Arriving::owner)).any(owns) {
                peers.insert(rank);
            }
        }
        peers
    }

    /// The live ranks whose messages a filter accepts, this one aside unless it is named.
    fn senders(&self, context: u64, filter: Filter) -> Vec<usize> {
        let members = self.group_of(context).map_or(&[][..], |group| group.members());
        let others =
            members.iter().copied().filter(|&rank| rank != self.rank && self.check_peer(rank).is_ok());
        filter.source.map_or_else(|| others.collect(), |source| vec![source])
    }

    /// The sender of the message that a receive has matched and is still taking in.
    pub(super) fn matched_source(&self, request: usize) -> Option<usize> {
        let mut peers = self.peers.iter();
        let is_ours = |owner: Owner| owner.request() == request;
        peers
            .find(|(_, peer)| peer.arriving.values().filter_map(Arriving::owner).any(is_ours))
            .map(|(rank, _)| rank)
    }
}
