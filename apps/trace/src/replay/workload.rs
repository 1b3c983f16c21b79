//! What a trace says about the program, apart from the machines that it happened to run on.
//!
//! Three things in a trace are accidents of that run. A receive may complete long before the program asks for it, so
//! it counts only from where the program collects it. A non-blocking collective advances during whatever the rank does
//! meanwhile, so it becomes a strand of its own. And a collective picks its leaders and routes by location, so its
//! messages go between roles ("the third member by location"), not ranks.

use rustc_hash::FxHashMap;
use tierlink_topology::{Figures, Level};
use tierlink_trace_format::is_poll;

use super::collectives::Collectives;
use super::protocol::Protocol;
use crate::activity::{Activity, Segment, State};
use crate::buffers::Room;
use crate::model::{Kind, Layer, MessageId, Trace, seconds};

/// A communicator's traffic is spread over at most this many partners of each member.
const MAX_PARTNERS: usize = 32;

/// A message, or a signal between the strands of a rank. Signals are numbered after the messages.
pub(crate) type Dependency = u32;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Step {
    /// The program's work and the cost of its calls, in seconds.
    Compute(f64),
    Send(MessageId),
    /// This and the next are the two sides of a rendezvous. They do nothing where the message is eager.
    StartReceive(MessageId),
    AwaitReceive(MessageId),
    AwaitRoom(Room),
    Signal(Dependency),
    Await(Dependency),
}

/// Steps that follow one another: a rank's program, or one of its non-blocking collectives.
#[derive(Debug)]
pub(crate) struct Strand {
    pub rank: usize,
    pub steps: Vec<Step>,
}

impl Strand {
    fn add_before_last(&mut self, step: Step) {
        self.steps.insert(self.steps.len() - 1, step);
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Transfer {
    pub bytes: u64,
    /// The group within which `from` and `to` are roles. Without one, they are ranks.
    pub group: Option<u32>,
    pub from: u32,
    pub to: u32,
    pub protocol: Protocol,
}

/// Each group's ranks in the order of their roles.
pub(super) struct Router(Vec<Vec<usize>>);

impl Router {
    pub(super) fn ranks(&self, &Transfer { group, from, to, .. }: &Transfer) -> [u32; 2] {
        [from, to].map(|end| group.map_or(end, |group| self.0[group as usize][end as usize] as u32))
    }
}

/// The traffic between two ranks, which draws them together.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Affinity {
    pub peer: usize,
    pub messages: f64,
    pub bytes: f64,
}

#[derive(Debug)]
pub(crate) struct Workload {
    pub ranks: usize,
    /// The ranks' programs in their order, and then the other strands.
    pub strands: Vec<Strand>,
    /// The number of messages and signals.
    pub dependencies: usize,
    /// One for each message of the trace.
    pub(super) transfers: Vec<Transfer>,
    /// The members of each communicator that ran collectives.
    groups: Vec<Vec<usize>>,
    pub(super) collectives: Collectives,
}

impl Workload {
    /// For a replay on any machines.
    pub(crate) fn new(activity: &Activity) -> Self {
        Self::with(activity, Collectives::of(activity.trace))
    }

    /// With every collective as it was traced.
    pub(crate) fn as_traced(activity: &Activity) -> Self {
        Self::with(activity, Collectives::none(activity.trace))
    }

    fn with(activity: &Activity, collectives: Collectives) -> Self {
        let trace = activity.trace;
        let dependencies = trace.messages().len() + collectives.signals().len();
        let (transfers, groups) = transfers(trace);
        let strands = (0..trace.ranks()).map(|rank| Strand { rank, steps: Vec::new() }).collect();
        let mut workload =
            Self { ranks: trace.ranks(), strands, dependencies, transfers, groups, collectives };
        (0..trace.ranks()).for_each(|rank| workload.add_program(activity, rank));
        workload
    }

    fn add_program(&mut self, activity: &Activity, rank: usize) {
        let trace = activity.trace;
        let requests = trace.requests(rank);
        let background = self.add_background_strands(trace, rank);
        let mut starts = background.starts;
        starts.extend(self.receive_starts(trace, rank));
        starts.sort_by_key(|&(started, _)| started);
        let mut starts = starts.into_iter().peekable();
        // What each non-blocking collective's sends wait for at its end.
        let mut last_steps = Vec::new();
        // What the program waits for before each event, by the event's index.
        let mut due = background.ends;
        let mut steps = Vec::new();
        let mut calls: Vec<&str> = Vec::new();
        // Receives of which it is unknown where the program collected them.
        let mut early = Vec::new();
        for (index, (event, segments)) in (0..).zip(activity.steps(rank)) {
            steps.extend(
                std::iter::from_fn(|| starts.next_if(|&(start, _)| start <= index)).map(|(_, signal)| signal),
            );
            if !due.is_empty() {
                steps.extend(due.remove(&index).unwrap_or_default());
            }
            let (before, after) = local_seconds(trace, &segments);
            compute(&mut steps, before);
            match event.kind {
                Kind::Begin(Layer::Call, name) => calls.push(trace.name(name)),
                Kind::End(Layer::Call) if calls.pop().is_some_and(waits) => steps.append(&mut early),
                Kind::Send(id) => {
                    let (request, ending) = (trace.message(id).send_request, self.end_of_send(activity, id));
                    if let Some(&strand) = request.and_then(|request| background.strands.get(&request)) {
                        self.strands[strand].add_before_last(Step::Send(id));
                        last_steps.extend(ending.map(|step| (strand, step)));
                    } else {
                        steps.push(Step::Send(id));
                        if let Some(collected) =
                            request.and_then(|request| requests[request as usize].collected)
                        {
                            ending.for_each(|step| due.entry(collected).or_default().push(step));
                        }
                    }
                }
                Kind::Receive(id) => {
                    let message = trace.message(id);
                    let request = message.receive_request;
                    if let Some(&strand) = request.and_then(|request| background.strands.get(&request)) {
                        self.strands[strand].add_before_last(Step::Await(id));
                    } else {
                        match request.and_then(|request| requests[request as usize].collected) {
                            Some(collected) if message.collective || collected <= index + 1 => {
                                steps.push(Step::Await(id))
                            }
                            Some(collected) => due.entry(collected).or_default().push(Step::Await(id)),
                            None if calls.last().copied().is_some_and(waits) => steps.push(Step::Await(id)),
                            None => early.push(Step::Await(id)),
                        }
                    }
                }
                Kind::Begin(..) | Kind::End(_) | Kind::Cut(_) => {}
            }
            compute(&mut steps, after);
        }
        steps.extend(starts.map(|(_, signal)| signal));
        steps.extend(due.into_values().flatten().chain(early));
        self.strands[rank].steps = steps;
        last_steps.into_iter().for_each(|(strand, step)| self.strands[strand].add_before_last(step));
    }

    /// The starts of `rank`'s receives that a sender may wait for, each with the index of the event that it comes before.
    fn receive_starts(&self, trace: &Trace, rank: usize) -> impl Iterator<Item = (u32, Step)> {
        trace.timelines()[rank].iter().filter_map(move |event| match event.kind {
            Kind::Receive(id) if self.transfers[id as usize].protocol != Protocol::Eager => {
                let request = trace.requests(rank)[trace.message(id).receive_request? as usize];
                Some((request.started, Step::StartReceive(id)))
            }
            _ => None,
        })
    }

    /// What a send waits for before it is finished.
    fn end_of_send(&self, activity: &Activity, id: MessageId) -> impl Iterator<Item = Step> + use<> {
        let may_await_receive = self.transfers[id as usize].protocol != Protocol::Eager;
        let room = activity.rooms[id as usize].map(Step::AwaitRoom);
        may_await_receive.then_some(Step::AwaitReceive(id)).into_iter().chain(room)
    }

    pub(super) fn router(&self, nodes: &[usize]) -> Router {
        let mut groups = self.groups.clone();
        groups.iter_mut().for_each(|members| members.sort_unstable_by_key(|&rank| (nodes[rank], rank)));
        Router(groups)
    }

    /// Adds a strand for each of `rank`'s collectives that outlived the call which started it. So far it only waits for
    /// the signal to start, and signals its end.
    fn add_background_strands(&mut self, trace: &Trace, rank: usize) -> Background {
        let events = &trace.timelines()[rank];
        let returns: Vec<u32> = (0..)
            .zip(events)
            .filter(|(_, event)| event.kind == Kind::End(Layer::Call))
            .map(|(index, _)| index)
            .collect();
        let mut background = Background::default();
        for event in events {
            let request = match event.kind {
                Kind::Send(id) if trace.message(id).collective => trace.message(id).send_request,
                Kind::Receive(id) if trace.message(id).collective => trace.message(id).receive_request,
                _ => None,
            };
            let Some(index) = request.filter(|index| !background.strands.contains_key(index)) else {
                continue;
            };
            let request = trace.requests(rank)[index as usize];
            let call_returns = returns.get(returns.partition_point(|&it| it < request.started));
            if request.collected.zip(call_returns).is_some_and(|(collected, &returns)| collected <= returns) {
                continue;
            }
            let (start, end) = (self.dependencies as Dependency, self.dependencies as Dependency + 1);
            self.dependencies += 2;
            background.strands.insert(index, self.strands.len());
            self.strands.push(Strand { rank, steps: vec![Step::Await(start), Step::Signal(end)] });
            background.starts.push((request.started, Step::Signal(start)));
            background.ends.entry(request.collected.unwrap_or(u32::MAX)).or_default().push(Step::Await(end));
        }
        for &(request, start) in self.collectives.joined_by(rank) {
            let request = trace.requests(rank)[request as usize];
            background.starts.push((request.started, Step::Signal(start)));
            background
                .ends
                .entry(request.collected.unwrap_or(u32::MAX))
                .or_default()
                .push(Step::Await(start + 1));
        }
        background
    }

    /// For each rank, its partners in both directions. Collectives count evenly among their members.
    pub(crate) fn affinities(&self) -> Vec<Vec<Affinity>> {
        let mut pairs: FxHashMap<(usize, usize), (f64, f64)> = FxHashMap::default();
        let mut group_totals = vec![(0.0, 0.0); self.groups.len()];
        for &Transfer { bytes, group, from, to, .. } in &self.transfers {
            let total = match group {
                Some(group) => &mut group_totals[group as usize],
                None => pairs.entry((from.min(to) as usize, from.max(to) as usize)).or_default(),
            };
            *total = (total.0 + 1.0, total.1 + bytes as f64);
        }
        // A collective of all ranks costs the same however they are arranged.
        let subgroups =
            self.groups.iter().zip(group_totals).filter(|(members, _)| members.len() < self.ranks);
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

        let mut affinities = vec![Vec::new(); self.ranks];
        for ((a, b), (messages, bytes)) in pairs.into_iter().filter(|((a, b), _)| a != b) {
            affinities[a].push(Affinity { peer: b, messages, bytes });
            affinities[b].push(Affinity { peer: a, messages, bytes });
        }
        affinities
    }
}

/// A rank's non-blocking collectives, and those that may be planned anew.
#[derive(Default)]
struct Background {
    /// The strand of each request.
    strands: FxHashMap<u32, usize>,
    /// The steps of the rank's program that start them, each with the index of the event that it comes before.
    starts: Vec<(u32, Step)>,
    /// Likewise, the steps that wait for them.
    ends: FxHashMap<u32, Vec<Step>>,
}

fn compute(steps: &mut Vec<Step>, seconds: f64) {
    match steps.last_mut() {
        _ if seconds <= 0.0 => {}
        Some(Step::Compute(time)) => *time += seconds,
        _ => steps.push(Step::Compute(seconds)),
    }
}

/// The time that a rank would need on any network: before the event that ends these segments, and after it.
///
/// Within a node, the processor moves a message. What that took beyond the replay's own estimate is a cost of the call.
fn local_seconds(trace: &Trace, segments: &[Segment; 3]) -> (f64, f64) {
    let [first, latency, bandwidth] = segments;
    match first.state {
        State::Work | State::Call => (seconds(first.length()), 0.0),
        State::AwaitingSender(id) | State::AwaitingReceiver(id) => {
            let message = trace.message(id);
            let level = trace.placement().shared_level(message.from as usize, message.to as usize);
            let estimate =
                Figures::NODE.latency.as_secs_f64() + message.bytes as f64 / Figures::NODE.bandwidth;
            let excess = seconds(latency.length() + bandwidth.length()) - estimate;
            (0.0, if level == Some(Level::Node) { excess } else { 0.0 })
        }
        State::Latency(_) | State::Bandwidth(_) | State::Finishing => (0.0, 0.0),
    }
}

/// The trace's messages, and the members of the groups that they go within.
fn transfers(trace: &Trace) -> (Vec<Transfer>, Vec<Vec<usize>>) {
    let follows_roles: Vec<_> = trace.labels().iter().map(|label| !names_its_peers(&label.name)).collect();
    let mut contexts: FxHashMap<u64, u32> = FxHashMap::default();
    let mut roles: FxHashMap<(u32, u32), u32> = FxHashMap::default();
    let mut transfers = Vec::with_capacity(trace.messages().len());
    for message in trace.messages() {
        let next_group = contexts.len() as u32;
        let group = (message.collective && follows_roles[message.origin as usize])
            .then(|| *contexts.entry(message.context).or_insert(next_group));
        roles.extend(group.iter().flat_map(|&group| [((group, message.from), 0), ((group, message.to), 0)]));
        transfers.push(Transfer {
            bytes: message.bytes,
            group,
            from: message.from,
            to: message.to,
            protocol: Protocol::of(trace, message),
        });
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
    (transfers, groups)
}

/// Whether a call of this name can wait for a message. Only one-sided access and traces without requests need this guess.
fn waits(call: &str) -> bool {
    let only_starts = call.starts_with("start_") || call.ends_with("_async") || call.starts_with("MPI_I");
    !only_starts && !is_poll(call) && !matches!(call, "send" | "send_object" | "MPI_Send")
}

/// Whether the program, not the collective, decides who sends how much to whom.
fn names_its_peers(call: &str) -> bool {
    let call = call.to_ascii_lowercase();
    call.contains("alltoall") || call.contains("neighbo")
}
