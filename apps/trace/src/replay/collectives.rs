//! Plans a trace's collectives anew where their ranks are spread otherwise, as the runtime would.
//!
//! Each rank's program signals that it joins a collective, and later waits for a second signal. A replacement is a
//! strand between the two, with the messages of the new plan in the order in which the collectives' simulator has them.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tierlink::planning::network_of;
use tierlink_collectives::{Call, Hierarchy, MessageEvent, Operation, Place, choose, message_events};
use tierlink_topology::{Level, Topology};

use super::protocol::Protocol;
use super::workload::{Dependency, Step, Strand, Transfer};
use crate::buffers::Buffer;
use crate::model::{MessageId, Participation, Trace};

/// The most steps that are simulated for one collective. An allreduce of 10,000 ranks fits; what does not fit keeps its
/// traced messages.
const MOST_STEPS: usize = 500_000;
/// A block that every plan can cut into its parts.
const SAMPLE_BYTES: usize = 1 << 20;

/// Beyond any address space, and small enough for the planner's arithmetic.
const MAX_BLOCK_BYTES: usize = 1 << 48;

/// One collective of all its members.
#[derive(Debug)]
struct Instance {
    group: usize,
    call: Call,
    /// The first of two signals for each member in turn.
    signals: Dependency,
    traced_bytes: u64,
}

#[derive(Debug)]
pub(super) struct Collectives {
    traced_topology: Topology,
    traced_nodes: Vec<usize>,
    /// The world ranks of each communicator.
    groups: Vec<Vec<usize>>,
    instances: Vec<Instance>,
    /// For each message of the trace. Empty if there are no instances.
    instance_of: Vec<Option<u32>>,
    /// For each rank, its requests that are collectives, each with its first signal.
    joined: Vec<Vec<(u32, Dependency)>>,
    signals: Range<Dependency>,
}

/// What takes the place of some of the traced messages.
#[derive(Default)]
pub(super) struct Replacement {
    /// For each message of the trace, or empty if none is.
    is_dropped: Vec<bool>,
    pub strands: Vec<Strand>,
    /// Numbered after the workload's own dependencies.
    pub transfers: Vec<Transfer>,
    /// Those that the strands wait for and give.
    pub signals: Vec<Dependency>,
}

impl Replacement {
    pub(super) fn drops(&self, id: MessageId) -> bool {
        self.is_dropped.get(id as usize) == Some(&true)
    }

    fn add(&mut self, events: &[MessageEvent], members: &[usize], signals: Dependency, first_id: usize) {
        let first_strand = self.strands.len();
        let starts = || (signals..).step_by(2).take(members.len());
        self.strands.extend(
            members
                .iter()
                .zip(starts())
                .map(|(&rank, start)| Strand { rank, steps: vec![Step::Await(start)] }),
        );
        let strands = &mut self.strands[first_strand..];
        let mut under_way = FxHashMap::default();
        // For each pair, its buffer and what its last send needs.
        let mut buffers: FxHashMap<_, (Buffer, _)> = FxHashMap::default();
        for &event in events {
            match event {
                MessageEvent::Sent { id, ranks, bytes } => {
                    let number = (first_id + self.transfers.len()) as Dependency;
                    let [from, to] = ranks.map(|member| members[member as usize] as u32);
                    self.transfers.push(Transfer { bytes, group: None, from, to, protocol: Protocol::Eager });
                    let (buffer, room) = buffers.entry(ranks).or_default();
                    *room = buffer.add(number, bytes);
                    strands[ranks[0] as usize].steps.push(Step::Send(number));
                    under_way.insert(id, (ranks[1], number));
                }
                MessageEvent::Arrived(id) => {
                    let (receiver, number) = under_way[&id];
                    strands[receiver as usize].steps.push(Step::Await(number));
                }
            }
        }
        for ([sender, _], (_, room)) in buffers {
            strands[sender as usize].steps.extend(room.map(Step::AwaitRoom));
        }
        strands
            .iter_mut()
            .zip(starts())
            .for_each(|(strand, start)| strand.steps.push(Step::Signal(start + 1)));
        self.signals.extend(signals..signals + 2 * members.len() as Dependency);
    }
}

impl Collectives {
    pub(super) fn none(trace: &Trace) -> Self {
        let first_signal = trace.messages().len() as Dependency;
        Self {
            traced_topology: trace.placement().topology().clone(),
            traced_nodes: trace.placement().nodes().to_vec(),
            groups: Vec::new(),
            instances: Vec::new(),
            instance_of: Vec::new(),
            joined: vec![Vec::new(); trace.ranks()],
            signals: first_signal..first_signal,
        }
    }

    /// Those of which the trace has every member's part.
    pub(super) fn of(trace: &Trace) -> Self {
        let mut this = Self::none(trace);
        let mut parts: Vec<&Participation> = trace.participations.iter().collect();
        parts.sort_unstable_by_key(|part| (part.collective, part.member));
        let mut by_request = FxHashMap::default();
        for parts in parts.chunk_by(|a, b| a.collective == b.collective) {
            let &Participation { size, operation, root, block_bytes, .. } = parts[0];
            let root = if operation.has_root() { root } else { 0 };
            let is_possible = root < size && block_bytes.is_none_or(|bytes| bytes <= MAX_BLOCK_BYTES);
            if size < 2 || !is_possible || !parts.iter().map(|part| part.member).eq(0..size) {
                continue;
            }
            let members: Vec<_> = parts.iter().map(|part| part.rank as usize).collect();
            if this.groups.last() != Some(&members) {
                this.groups.push(members);
            }
            let (call, signals) =
                (Call::new(operation, block_bytes).with_root(root as usize), this.signals.end);
            for part in parts {
                by_request.insert((part.rank, part.request), this.instances.len() as u32);
                this.joined[part.rank as usize].push((part.request, this.signals.end));
                this.signals.end += 2;
            }
            this.instances.push(Instance { group: this.groups.len() - 1, call, signals, traced_bytes: 0 });
        }
        for message in trace.messages().iter().filter(|_| !by_request.is_empty()) {
            let instance =
                message.send_request.and_then(|request| by_request.get(&(message.from, request)).copied());
            if let Some(instance) = instance {
                this.instances[instance as usize].traced_bytes += message.bytes;
            }
            this.instance_of.push(instance);
        }
        this
    }

    pub(super) fn signals(&self) -> Range<Dependency> {
        self.signals.clone()
    }

    pub(super) fn joined_by(&self, rank: usize) -> &[(u32, Dependency)] {
        &self.joined[rank]
    }

    /// For ranks on these `nodes`. New messages are numbered from `first_id`.
    pub(super) fn replacement(&self, topology: &Topology, nodes: &[usize], first_id: usize) -> Replacement {
        let planners = Vec::from_iter(self.groups.iter().map(|members| {
            let [traced, placed] = [(&self.traced_topology, &self.traced_nodes[..]), (topology, nodes)]
                .map(|(topology, nodes)| (topology, Vec::from_iter(members.iter().map(|&rank| nodes[rank]))));
            (spread(traced.0, &traced.1) != spread(placed.0, &placed.1))
                .then(|| [traced, placed].map(|(topology, nodes)| Planner::new(topology, &nodes)))
        }));
        let mut replacement = Replacement::default();
        let mut is_replaced = vec![false; self.instances.len()];
        let (mut samples, mut plans) = (FxHashMap::default(), FxHashMap::default());
        for (index, &Instance { group, call, signals, traced_bytes }) in self.instances.iter().enumerate() {
            let Some([traced, placed]) = &planners[group] else { continue };
            let block_bytes = call.bytes.or_else(|| {
                let sample = *samples.entry((group, call)).or_insert_with(|| traced.sample_bytes(call));
                Some(
                    ((traced_bytes as f64 / sample? as f64 * SAMPLE_BYTES as f64) as usize)
                        .min(MAX_BLOCK_BYTES),
                )
            });
            let Some(block_bytes) = block_bytes else { continue };
            if let Some(events) =
                plans.entry((group, call, block_bytes)).or_insert_with(|| placed.events(call, block_bytes))
            {
                replacement.add(events, &self.groups[group], signals, first_id);
                is_replaced[index] = true;
            }
        }
        replacement.is_dropped =
            self.instance_of.iter().map(|it| it.is_some_and(|it| is_replaced[it as usize])).collect();
        replacement
    }
}

/// What each two neighbours share, in the order of location.
fn spread(topology: &Topology, nodes: &[usize]) -> Vec<Option<Level>> {
    let mut nodes = nodes.to_vec();
    nodes.sort_unstable();
    nodes.array_windows().map(|&[a, b]| topology.shared_level(a, b)).collect()
}

/// A communicator on some machines.
struct Planner<'a> {
    topology: &'a Topology,
    hierarchy: Hierarchy,
}

impl<'a> Planner<'a> {
    fn new(topology: &'a Topology, nodes: &[usize]) -> Self {
        let place = |&index: &usize| {
            let node = &topology.nodes()[index];
            Place::new(node.site() as u32, node.cluster() as u32, index as u32)
        };
        Self {
            topology,
            hierarchy: Hierarchy::new(&Vec::from_iter(nodes.iter().map(place)), &network_of(topology)),
        }
    }

    fn events(&self, call: Call, block_bytes: usize) -> Option<Vec<MessageEvent>> {
        let choice = choose(&self.hierarchy, &call, None);
        let sized = Call::new(call.operation, Some(block_bytes)).with_root(call.root);
        message_events(&self.hierarchy, &network_of(self.topology), &sized, &choice, MOST_STEPS)
    }

    /// All that a call of varied blocks would send if each had [`SAMPLE_BYTES`]. `None` for an all-to-all that sends each
    /// block straight to its owner, whose traced messages say more than a mean.
    fn sample_bytes(&self, call: Call) -> Option<u64> {
        let bytes =
            |event: &MessageEvent| if let MessageEvent::Sent { bytes, .. } = *event { bytes } else { 0 };
        let (sum, ranks) =
            (self.events(call, SAMPLE_BYTES)?.iter().map(bytes).sum(), self.hierarchy.size() as u64);
        let is_direct =
            call.operation == Operation::Alltoall && sum == ranks * (ranks - 1) * SAMPLE_BYTES as u64;
        (sum > 0 && !is_direct).then_some(sum)
    }
}
