//! What a trace says about the program, apart from the machines that it happened to run on.
//!
//! Two things in a trace are accidents of that run. A receive may complete long before the program asks
//! for it, so it counts only from the next call that waits. And a collective picks its leaders and
//! routes by location, so its messages go between roles ("the third member by location"), not ranks.

use rustc_hash::FxHashMap;

use crate::model::{Kind, Layer, MessageId, Trace, seconds};

/// A communicator's traffic is spread over at most this many partners of each member.
const MAX_PARTNERS: usize = 32;

#[derive(Debug, Clone, Copy)]
pub(super) enum Step {
    Compute(f64),
    Send(MessageId),
    Await(MessageId),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Transfer {
    pub bytes: u64,
    /// The group within which `from` and `to` are roles. Without one, they are ranks.
    pub group: Option<u32>,
    pub from: u32,
    pub to: u32,
}

/// The traffic between two ranks, which draws them together.
#[derive(Debug, Clone, Copy)]
pub(super) struct Affinity {
    pub peer: usize,
    pub messages: f64,
    pub bytes: f64,
}

#[derive(Debug)]
pub(super) struct Workload {
    pub programs: Vec<Vec<Step>>,
    /// One for each message of the trace.
    pub transfers: Vec<Transfer>,
    /// The members of each communicator that ran collectives.
    pub groups: Vec<Vec<usize>>,
}

impl Workload {
    pub(super) fn new(trace: &Trace) -> Self {
        let mut follows_roles = vec![false; trace.messages().len()];
        let programs = (0..trace.ranks()).map(|rank| program(trace, rank, &mut follows_roles)).collect();

        let mut contexts: FxHashMap<u64, u32> = FxHashMap::default();
        let mut roles: FxHashMap<(u32, u32), u32> = FxHashMap::default();
        let mut transfers = Vec::with_capacity(follows_roles.len());
        for (message, follows_roles) in trace.messages().iter().zip(follows_roles) {
            let next_group = contexts.len() as u32;
            let group = follows_roles.then(|| *contexts.entry(message.context).or_insert(next_group));
            roles.extend(
                group.iter().flat_map(|&group| [((group, message.from), 0), ((group, message.to), 0)]),
            );
            transfers.push(Transfer { bytes: message.bytes, group, from: message.from, to: message.to });
        }

        let mut groups = vec![Vec::new(); contexts.len()];
        let mut members: Vec<_> = roles.iter_mut().collect();
        members.sort_unstable_by_key(|&(&(_, rank), _)| (trace.placement().nodes()[rank as usize], rank));
        for (&(group, rank), role) in members {
            *role = groups[group as usize].len() as u32;
            groups[group as usize].push(rank as usize);
        }
        for transfer in &mut transfers {
            if let Some(group) = transfer.group {
                (transfer.from, transfer.to) = (roles[&(group, transfer.from)], roles[&(group, transfer.to)]);
            }
        }
        Self { programs, transfers, groups }
    }

    /// For each rank, its partners in both directions. Collectives count evenly among their members.
    pub(super) fn affinities(&self) -> Vec<Vec<Affinity>> {
        let mut pairs: FxHashMap<(usize, usize), (f64, f64)> = FxHashMap::default();
        let mut group_totals = vec![(0.0, 0.0); self.groups.len()];
        for &Transfer { bytes, group, from, to } in &self.transfers {
            let total = match group {
                Some(group) => &mut group_totals[group as usize],
                None => pairs.entry((from.min(to) as usize, from.max(to) as usize)).or_default(),
            };
            *total = (total.0 + 1.0, total.1 + bytes as f64);
        }
        // A collective of all ranks costs the same however they are arranged.
        let subgroups =
            self.groups.iter().zip(group_totals).filter(|(members, _)| members.len() < self.programs.len());
        for (members, (messages, bytes)) in subgroups {
            let partners = (members.len() - 1).min(MAX_PARTNERS);
            let share = 1.0 / (members.len() * partners) as f64;
            for (index, &rank) in members.iter().enumerate() {
                for &peer in members.iter().cycle().skip(index + 1).take(partners) {
                    let total = pairs.entry((rank.min(peer), rank.max(peer))).or_default();
                    *total = (total.0 + share * messages, total.1 + share * bytes);
                }
            }
        }

        let mut affinities = vec![Vec::new(); self.programs.len()];
        for ((a, b), (messages, bytes)) in pairs.into_iter().filter(|((a, b), _)| a != b) {
            affinities[a].push(Affinity { peer: b, messages, bytes });
            affinities[b].push(Affinity { peer: a, messages, bytes });
        }
        affinities
    }
}

/// Also marks the messages from `rank` whose ends a collective chose by location.
fn program(trace: &Trace, rank: usize, follows_roles: &mut [bool]) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut calls: Vec<&str> = Vec::new();
    let mut early = Vec::new();
    let mut previous = trace.lifetime(rank).start;
    for event in &trace.timelines()[rank] {
        let elapsed = seconds(event.time - std::mem::replace(&mut previous, event.time));
        match steps.last_mut() {
            _ if event.after_call => {}
            Some(Step::Compute(time)) => *time += elapsed,
            _ => steps.push(Step::Compute(elapsed)),
        }
        match event.kind {
            Kind::Begin(Layer::Call, name) => calls.push(trace.name(name)),
            Kind::End(Layer::Call) if calls.pop().is_some_and(waits) => steps.append(&mut early),
            Kind::Send(id) => {
                follows_roles[id as usize] =
                    trace.message(id).collective && !calls.iter().copied().any(names_its_peers);
                steps.push(Step::Send(id));
            }
            Kind::Receive(id) if calls.last().copied().is_some_and(waits) => steps.push(Step::Await(id)),
            Kind::Receive(id) => early.push(Step::Await(id)),
            Kind::Begin(..) | Kind::End(_) => {}
        }
    }
    steps.append(&mut early);
    steps
}

/// Whether a call of this name can wait for a message.
fn waits(call: &str) -> bool {
    let only_starts = call.starts_with("start_") || call.ends_with("_async");
    !only_starts && !matches!(call, "send" | "send_object" | "test" | "try_probe")
}

/// Whether the program, not the collective, decides who sends how much to whom.
fn names_its_peers(call: &str) -> bool {
    call.contains("alltoall") || call.contains("neighbours")
}
