//! Tells the coordinator what this rank waits for, so that it can explain a stall or prove a deadlock.

use std::collections::BTreeSet;

use tierlink_control::{BlockedCall, RankSet, WaitReport};

use crate::engine::collective::{Collectives, MOST_UNFINISHED, describe};
use crate::engine::message::Messages;
use crate::engine::request::{Purpose, RequestId, RequestRecord, Requests};
use crate::engine::task::Filter;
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
    /// Fewer unfinished sends to a peer, so that another may start.
    SendCapacity {
        call: CallSite,
        peer: usize,
        tag: u32,
    },
    /// Fewer unfinished collectives.
    CollectiveCapacity(CallSite),
    /// The other ranks, at the end of the job.
    Others,
}

/// What the kernel shows of the program's threads.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ThreadActivity {
    pub threads: usize,
    pub any_running: bool,
    /// How often they have left a core so far.
    pub switches: u64,
}

/// What requests wait for.
#[derive(Clone, Default)]
struct Needs {
    peers: BTreeSet<usize>,
    any_member_of: BTreeSet<u64>,
    credit: bool,
}

/// The parts of an engine that a wait report is made from.
pub(in crate::engine) struct Snapshot<'e> {
    pub rank: usize,
    pub requests: &'e Requests,
    pub messages: &'e Messages,
    pub collectives: &'e Collectives,
    pub has_closed: bool,
    /// Whether anything has arrived that the engine has yet to handle.
    pub has_unread: bool,
    pub generation: u64,
}

impl Snapshot<'_> {
    /// `blocked` are the threads in blocking calls. Requests that futures wait for are listed too.
    pub fn report<'a>(
        &self,
        blocked: impl Iterator<Item = &'a Awaited>,
        activity: impl FnOnce() -> Option<ThreadActivity>,
    ) -> Option<WaitReport> {
        let mut requests: Vec<usize> =
            if self.requests.any_awaited() { self.requests.all_awaited().collect() } else { Vec::new() };
        let (mut calls, mut has_ended, mut sleepers) = (Vec::new(), false, 0);
        for awaited in blocked {
            // Once the program has ended, its idle threads will make no call.
            has_ended |= matches!(awaited, Awaited::Everything);
            match awaited {
                Awaited::Requests(ids) => {
                    let before = requests.len();
                    requests.extend(ids.iter().filter_map(|&id| self.requests.pending(id)));
                    if requests.len() == before {
                        // It is done, and only waits for its turn at the lock.
                        continue;
                    }
                }
                Awaited::Everything => requests.extend(self.requests.all_pending().map(|(index, _)| index)),
                &Awaited::Probe { call, context, filter } => {
                    calls.push(BlockedCall {
                        peers: self.senders(context, filter).into_iter().collect(),
                        ..receiving(call, filter)
                    });
                }
                &Awaited::SendCapacity { call, peer, tag } => {
                    calls.push(BlockedCall {
                        peers: RankSet::from_iter([peer]),
                        over_budget: true,
                        ..sending(call, peer, tag)
                    });
                }
                // What the unfinished ones wait for is added below.
                &Awaited::CollectiveCapacity(call) => {
                    let description =
                        format!("{}, behind {MOST_UNFINISHED} unfinished collectives", call.name);
                    calls.push(self::blocked(call, description));
                }
                Awaited::Others => {}
            }
            sleepers += 1;
        }
        let listed = &requests[..requests.len().min(LISTED_CALLS)];
        let (needs, of_others) = self.needs_of(&requests, listed);
        calls.extend(listed.iter().zip(needs).map(|(&request, needs)| self.blocked_call(request, needs)));
        if let Some(last) = calls.last_mut() {
            let mut needs = of_others;
            needs.peers.extend(last.peers.iter());
            last.peers = self.peers_of(needs);
        } else if !self.has_closed {
            return None;
        }
        let frames: Vec<_> = self
            .messages
            .peers
            .iter()
            .map(|(rank, peer)| (rank, peer.frames.sent, peer.frames.received))
            .collect();
        let activity = activity();
        let all_threads_blocked = has_ended || activity.is_some_and(|activity| activity.threads == sleepers);
        // A pending future holds up no thread. It counts as a wait only while no thread of the program runs.
        let beside_futures =
            activity.filter(|_| self.requests.any_awaited() && !all_threads_blocked).unwrap_or_default();
        let is_listening = requests.iter().any(|&request| self.requests.at(request).role().is_listener);
        Some(WaitReport {
            calls,
            all_threads_blocked,
            quiet: !(self.messages.has_backlog()
                || self.has_unread
                || beside_futures.any_running
                || is_listening),
            generation: self.generation + beside_futures.switches,
            frames,
        })
    }

    fn blocked_call(&self, index: usize, needs: Needs) -> BlockedCall {
        let request = self.requests.at(index);
        let call = match request.purpose {
            Purpose::Send { peer, tag } => {
                BlockedCall { over_budget: needs.credit, ..sending(request.call, peer, tag) }
            }
            Purpose::Receive { filter, .. } => receiving(request.call, filter),
            Purpose::Collective { run } => {
                let call = self.collectives.call_of(run);
                let signature = describe(call.signature, Some(call));
                let collective = Some((request.context, call.sequence, signature.clone()));
                let description = match request.call.is_foreign() {
                    true => format!("{}: {signature}", request.call.name),
                    false => signature,
                };
                BlockedCall { collective, ..blocked(request.call, description) }
            }
            Purpose::Window { target: Some(target) } => {
                blocked(request.call, format!("{} on the window of rank {target}", request.call.name))
            }
            Purpose::Agreement { .. } | Purpose::Window { target: None } => {
                blocked(request.call, request.call.name.to_owned())
            }
        };
        BlockedCall { peers: self.peers_of(needs), ..call }
    }

    /// What each listed request waits for, and what all others do that could wake someone: every one if the
    /// list is cut short, and else the collectives, which run on in the background.
    ///
    /// There may be a flood of requests, and the engine is locked meanwhile, so this takes one pass.
    fn needs_of(&self, awaited: &[usize], listed: &[usize]) -> (Vec<Needs>, Needs) {
        let is_cut = awaited.len() > listed.len();
        let (mut needs, mut of_others) = (vec![Needs::default(); listed.len()], Needs::default());
        let mut note = |request: usize, peer: Option<usize>, credit: bool| {
            let RequestRecord { purpose, context, .. } = *self.requests.at(request);
            let needs = match listed.iter().position(|&listed| listed == request) {
                Some(place) => &mut needs[place],
                None if is_cut || matches!(purpose, Purpose::Collective { .. }) => &mut of_others,
                None => return,
            };
            needs.credit |= credit;
            match peer {
                Some(peer) => needs.peers.insert(peer),
                None => needs.any_member_of.insert(context),
            };
        };
        for transfer in self.messages.transfers() {
            note(transfer.owner.request(), transfer.peer, transfer.lacks_credit);
        }
        for &request in awaited {
            // Any member of a window may hold the lock that a request waits for.
            if matches!(self.requests.at(request).purpose, Purpose::Agreement { .. } | Purpose::Window { .. })
            {
                note(request, None, false);
            }
        }
        (needs, of_others)
    }

    fn peers_of(&self, Needs { mut peers, any_member_of, .. }: Needs) -> RankSet {
        for context in any_member_of {
            peers.extend(self.senders(context, Filter { source: None, tag: None }));
        }
        peers.into_iter().collect()
    }

    /// The live ranks whose messages a filter accepts, this one aside unless it is named.
    fn senders(&self, context: u64, filter: Filter) -> Vec<usize> {
        let members = self.collectives.group_of(context).map_or(&[][..], |group| group.members());
        let others =
            members.iter().copied().filter(|&rank| rank != self.rank && !self.messages.is_lost(rank));
        filter.source.map_or_else(|| others.collect(), |source| vec![source])
    }
}

fn blocked(call: CallSite, description: String) -> BlockedCall {
    BlockedCall {
        description,
        location: call.line(),
        peers: RankSet::default(),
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
