//! One run of a workload on some machines, in simulated time.
//!
//! Each strand runs ahead until it needs something of another. Only the network must keep to the order of time.

use rustc_hash::FxHashMap;
use tierlink_topology::{Figures, Topology};

use super::collectives::Replacement;
use super::workload::{Router, Step, Transfer, Workload};
use crate::buffers::Room;
use crate::model::MessageId;
use crate::network::Network;

/// What a replay runs on. The slices have an entry for each rank.
pub(super) struct Machines<'a> {
    pub topology: &'a Topology,
    pub nodes: &'a [usize],
    pub slots: &'a [usize],
    /// By what its traced times are multiplied.
    pub slowdowns: &'a [f64],
    pub starts: &'a [f64],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sends {
    MayAwaitReceive,
    AllEager,
}

#[derive(Clone, Copy, Default)]
enum Delivery {
    #[default]
    Pending,
    AwaitedBy(usize),
    ArrivesAt(f64),
}

impl Delivery {
    /// Returns the strand that was waiting for it.
    fn arrive(&mut self, time: f64) -> Option<usize> {
        match std::mem::replace(self, Self::ArrivesAt(time)) {
            Self::AwaitedBy(strand) => Some(strand),
            Self::Pending | Self::ArrivesAt(_) => None,
        }
    }

    fn time(self) -> Option<f64> {
        if let Self::ArrivesAt(time) = self { Some(time) } else { None }
    }

    /// When it arrives. If that is not known yet, `strand` is woken once it is.
    fn awaited_by(&mut self, strand: usize) -> Option<f64> {
        if self.time().is_none() {
            *self = Self::AwaitedBy(strand);
        }
        self.time()
    }
}

#[derive(Default)]
struct Rendezvous {
    /// When the receiver had the first of two things: its own receive, and the sender's request to send.
    half_ready: Option<f64>,
    /// Its clear to send.
    clearance: Delivery,
}

pub(super) struct Run<'a> {
    workload: &'a Workload,
    replacement: &'a Replacement,
    machines: &'a Machines<'a>,
    network: Network<'a>,
    sends: Sends,
    router: Router,
    /// For each message and signal.
    deliveries: Vec<Delivery>,
    rendezvous: FxHashMap<MessageId, Rendezvous>,
    /// The strands whose sends wait for a message to leave.
    awaiting_room: FxHashMap<MessageId, Vec<usize>>,
    slot_free_at: Vec<f64>,
    runnable: Vec<usize>,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        workload: &'a Workload,
        replacement: &'a Replacement,
        machines: &'a Machines<'a>,
        network: Network<'a>,
        sends: Sends,
    ) -> Self {
        let mut deliveries = vec![Delivery::Pending; workload.dependencies + replacement.transfers.len()];
        // Nobody waits for what does not take place: a replaced message, or the end of a replacement that there is not.
        let dropped = (0..workload.transfers.len() as u32).filter(|&id| replacement.drops(id));
        dropped
            .chain(workload.collectives.signals())
            .for_each(|id| deliveries[id as usize] = Delivery::ArrivesAt(0.0));
        replacement.signals.iter().for_each(|&id| deliveries[id as usize] = Delivery::Pending);
        Self {
            workload,
            replacement,
            machines,
            network,
            sends,
            router: workload.router(machines.nodes),
            deliveries,
            rendezvous: FxHashMap::default(),
            awaiting_room: FxHashMap::default(),
            slot_free_at: vec![0.0; machines.slots.iter().max().map_or(0, |last| last + 1)],
            runnable: (0..workload.strands.len() + replacement.strands.len()).rev().collect(),
        }
    }

    /// When each rank ends. The error is how far each came, if not all reach their end.
    pub(super) fn finish(mut self) -> Result<Vec<f64>, Vec<f64>> {
        let strands = Vec::from_iter(self.workload.strands.iter().chain(&self.replacement.strands));
        let mut clocks = Vec::from_iter(strands.iter().map(|strand| self.machines.starts[strand.rank]));
        let mut remaining = Vec::from_iter(strands.iter().map(|strand| strand.steps.as_slice()));
        loop {
            while let Some(strand) = self.runnable.pop() {
                while let [step, rest @ ..] = remaining[strand]
                    && let Some(time) = self.take(*step, strand, strands[strand].rank, clocks[strand])
                {
                    clocks[strand] = clocks[strand].max(time);
                    remaining[strand] = rest;
                }
            }
            let Some(arrival) = self.network.next_arrival() else { break };
            self.runnable.extend(self.deliveries[arrival.id as usize].arrive(arrival.time));
            self.runnable.extend(self.awaiting_room.remove(&arrival.id).unwrap_or_default());
        }
        clocks.truncate(self.workload.ranks);
        if remaining.iter().all(|steps| steps.is_empty()) { Ok(clocks) } else { Err(clocks) }
    }

    /// Returns the time from which the strand may go on, or `None` if it must take this step again when it is woken.
    fn take(&mut self, step: Step, strand: usize, rank: usize, now: f64) -> Option<f64> {
        match step {
            Step::Compute(seconds) => {
                let free_at = &mut self.slot_free_at[self.machines.slots[rank]];
                *free_at = now.max(*free_at) + seconds * self.machines.slowdowns[rank];
                return Some(*free_at);
            }
            Step::Send(id) if self.replacement.drops(id) => {}
            Step::Send(id) if self.is_rendezvous(id) => self.meet(id, now + self.latency(id)),
            Step::Send(id) => self.send(id, now),
            Step::StartReceive(id) if self.is_rendezvous(id) => self.meet(id, now),
            Step::AwaitReceive(id) if self.is_rendezvous(id) => {
                return self.rendezvous.entry(id).or_default().clearance.awaited_by(strand);
            }
            Step::StartReceive(_) | Step::AwaitReceive(_) => {}
            Step::AwaitRoom(room) => return self.room_at(room, strand),
            Step::Signal(id) => self.runnable.extend(self.deliveries[id as usize].arrive(now)),
            Step::Await(id) => return self.deliveries[id as usize].awaited_by(strand),
        }
        Some(now)
    }

    fn send(&mut self, id: MessageId, time: f64) {
        let transfer = self.transfer(id);
        self.network.send(time, id, self.router.ranks(transfer), transfer.bytes);
    }

    /// The receiver has one of the two things that a rendezvous needs. With the second, it clears the sender to send.
    fn meet(&mut self, id: MessageId, time: f64) {
        let latency = self.latency(id);
        let rendezvous = self.rendezvous.entry(id).or_default();
        if let Some(other) = rendezvous.half_ready.replace(time) {
            let cleared = time.max(other) + latency;
            self.runnable.extend(rendezvous.clearance.arrive(cleared));
            self.send(id, cleared);
        }
    }

    fn room_at(&mut self, Room { message, bytes_left }: Room, strand: usize) -> Option<f64> {
        if let Some(arrival) = self.deliveries[message as usize].time() {
            return Some(
                arrival - self.latency(message) - f64::from(bytes_left) / self.path(message).bandwidth,
            );
        }
        // A message that has not been cleared takes no room.
        if self.is_rendezvous(message)
            && self.rendezvous.get(&message).is_none_or(|it| it.clearance.time().is_none())
        {
            return Some(0.0);
        }
        self.awaiting_room.entry(message).or_default().push(strand);
        None
    }

    fn transfer(&self, id: MessageId) -> &'a Transfer {
        let (workload, replacement) = (self.workload, self.replacement);
        workload
            .transfers
            .get(id as usize)
            .unwrap_or_else(|| &replacement.transfers[id as usize - workload.dependencies])
    }

    fn nodes(&self, id: MessageId) -> [usize; 2] {
        self.router.ranks(self.transfer(id)).map(|rank| self.machines.nodes[rank as usize])
    }

    fn path(&self, id: MessageId) -> Figures {
        let [from, to] = self.nodes(id);
        self.machines.topology.between_nodes(from, to)
    }

    fn latency(&self, id: MessageId) -> f64 {
        self.path(id).latency.as_secs_f64()
    }

    fn is_rendezvous(&self, id: MessageId) -> bool {
        let &Transfer { protocol, bytes, .. } = self.transfer(id);
        self.sends == Sends::MayAwaitReceive
            && !self.replacement.drops(id)
            && protocol.is_rendezvous(self.machines.topology, self.nodes(id), bytes)
    }
}
