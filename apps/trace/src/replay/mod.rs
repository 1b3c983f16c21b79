//! Predicts a program's time on other machines by replaying its trace in a simulated network.

mod collectives;
mod workload;

use std::ops::Range;

use tierlink_topology::{Placement, Topology};

use crate::activity::Activity;
use crate::error::{Error, Result};
use crate::model::{Trace, seconds};
use crate::network::{Network, connecting_round_trips};
use crate::speeds::{Speeds, slot_gflops};
use collectives::Replacement;
use workload::Transfer;
pub(crate) use workload::{Affinity, Step, Workload};

/// A traced program, ready to be run on any placement in simulated time.
///
/// Work and the cost of calls take their traced time, scaled by the nodes' stated speeds. A message takes its path's latency,
/// and shares the bandwidth of both nodes and both uplinks. A pair's first message waits for a connection.
/// Sends never block. A collective is planned anew if its ranks are spread otherwise than in the trace.
#[derive(Debug)]
pub struct Replay {
    workload: Workload,
    /// For each rank, the speed of the slot that it was traced on.
    traced_gflops: Vec<Option<f64>>,
    /// When each rank began.
    starts: Vec<f64>,
    connecting_round_trips: f64,
}

/// What a replay runs on. The slices have an entry for each rank.
struct Machines<'a> {
    topology: &'a Topology,
    nodes: &'a [usize],
    slots: &'a [usize],
    /// By what its traced times are multiplied.
    slowdowns: &'a [f64],
    starts: &'a [f64],
}

#[derive(Clone, Copy)]
enum Delivery {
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
}

/// When the last of these lifetimes ends.
pub(crate) fn last(lifetimes: &[Range<f64>]) -> f64 {
    lifetimes.iter().map(|lifetime| lifetime.end).fold(0.0, f64::max)
}

impl Replay {
    /// Extracts each rank's computing, sends and waits.
    pub fn new(trace: &Trace) -> Self {
        Self::of(&Activity::of(trace))
    }

    pub(crate) fn of(activity: &Activity) -> Self {
        let (trace, placement) = (activity.trace, activity.trace.placement());
        let starts = (0..trace.ranks())
            .map(|rank| seconds((trace.lifetime(rank).start - trace.start()).max(0)))
            .collect();
        let traced_gflops =
            placement.nodes().iter().map(|&node| slot_gflops(placement.topology(), node)).collect();
        Self {
            workload: Workload::new(activity),
            traced_gflops,
            starts,
            connecting_round_trips: connecting_round_trips(trace),
        }
    }

    /// The seconds until the last rank finishes.
    ///
    /// # Errors
    /// If the placement has another number of ranks than the trace.
    pub fn predict(&self, placement: &Placement) -> Result<f64> {
        match (self.traced_gflops.len(), placement.size()) {
            (traced, placed) if traced == placed => Ok(self.seconds(placement.topology(), placement.nodes())),
            (traced, placed) => Err(Error::Impossible(format!("the trace has {traced} ranks, not {placed}"))),
        }
    }

    pub(crate) fn workload(&self) -> &Workload {
        &self.workload
    }

    pub(crate) fn wan_bytes(&self, topology: &Topology, nodes: &[usize]) -> u64 {
        let route = self.router(nodes);
        let crosses = |transfer: &&Transfer| {
            let [from, to] = route(transfer).map(|rank| nodes[rank as usize]);
            topology.shared_level(from, to).is_none()
        };
        let replacement = self.replacement(topology, nodes);
        let kept =
            (0..).zip(&self.workload.transfers).filter(|&(id, _)| !replacement.drops(id)).map(|(_, it)| it);
        kept.chain(&replacement.transfers)
            .filter(crosses)
            .map(|transfer| transfer.bytes)
            .fold(0, u64::saturating_add)
    }

    pub(crate) fn seconds(&self, topology: &Topology, nodes: &[usize]) -> f64 {
        last(&self.lifetimes(topology, nodes, &Vec::from_iter(0..nodes.len())))
    }

    /// When each rank begins and ends. Those with the same number in `slots` take turns to compute.
    pub(crate) fn lifetimes(&self, topology: &Topology, nodes: &[usize], slots: &[usize]) -> Vec<Range<f64>> {
        let speeds = Speeds::new(topology);
        let slowdown = |(&gflops, &node)| speeds.of_foreign(gflops) / speeds.of(node);
        let slowdowns = Vec::from_iter(self.traced_gflops.iter().zip(nodes).map(slowdown));
        let ends =
            self.run(&Machines { topology, nodes, slots, slowdowns: &slowdowns, starts: &self.starts });
        self.starts.iter().zip(ends).map(|(&start, end)| start..end).collect()
    }

    /// The time if computing took none.
    pub(crate) fn network_seconds(&self, topology: &Topology, nodes: &[usize]) -> f64 {
        let zeros = vec![0.0; nodes.len()];
        self.run(&Machines {
            topology,
            nodes,
            slots: &Vec::from_iter(0..nodes.len()),
            slowdowns: &zeros,
            starts: &zeros,
        })
        .into_iter()
        .fold(0.0, f64::max)
    }

    fn replacement(&self, topology: &Topology, nodes: &[usize]) -> Replacement {
        self.workload.collectives.replacement(topology, nodes, self.workload.dependencies)
    }

    /// When each rank ends.
    fn run(&self, machines: &Machines) -> Vec<f64> {
        // A program that counts on a collective not to synchronise may deadlock under another algorithm.
        let replaced = self.run_with(machines, &self.replacement(machines.topology, machines.nodes));
        replaced.or_else(|_| self.run_with(machines, &Replacement::default())).unwrap_or_else(|stuck| stuck)
    }

    /// The error is how far each rank came, if not all reach their end.
    fn run_with(&self, machines: &Machines, replacement: &Replacement) -> Result<Vec<f64>, Vec<f64>> {
        let &Machines { topology, nodes, slots, slowdowns, starts } = machines;
        let Workload { transfers, dependencies, collectives, .. } = &self.workload;
        let strands = Vec::from_iter(self.workload.strands.iter().chain(&replacement.strands));
        let route = self.router(nodes);
        let mut network = Network::new(topology, nodes, self.connecting_round_trips);
        let mut deliveries = vec![Delivery::Pending; dependencies + replacement.transfers.len()];
        // Nobody waits for what does not take place: a replaced message, or the end of a replacement that there is not.
        let dropped = (0..transfers.len() as u32).filter(|&id| replacement.drops(id));
        dropped
            .chain(collectives.signals())
            .for_each(|id| deliveries[id as usize] = Delivery::ArrivesAt(0.0));
        replacement.signals.iter().for_each(|&id| deliveries[id as usize] = Delivery::Pending);
        let mut clocks: Vec<f64> = strands.iter().map(|strand| starts[strand.rank]).collect();
        let mut slot_free_at = vec![0f64; slots.iter().max().map_or(0, |last| last + 1)];
        let mut remaining: Vec<&[Step]> = strands.iter().map(|strand| strand.steps.as_slice()).collect();
        let mut runnable: Vec<usize> = (0..strands.len()).rev().collect();

        // Each strand runs ahead until it needs a message. Only the network must keep to the order of time.
        loop {
            while let Some(strand) = runnable.pop() {
                let (rank, clock) = (strands[strand].rank, &mut clocks[strand]);
                while let [step, rest @ ..] = remaining[strand] {
                    match *step {
                        Step::Compute(seconds) => {
                            *clock = clock.max(slot_free_at[slots[rank]]) + seconds * slowdowns[rank];
                            slot_free_at[slots[rank]] = *clock;
                        }
                        Step::Send(id) if replacement.drops(id) => {}
                        Step::Send(id) => {
                            let transfer = transfers
                                .get(id as usize)
                                .unwrap_or_else(|| &replacement.transfers[id as usize - dependencies]);
                            network.send(*clock, id, route(transfer), transfer.bytes);
                        }
                        Step::Signal(id) => runnable.extend(deliveries[id as usize].arrive(*clock)),
                        Step::Await(id) => {
                            let Delivery::ArrivesAt(arrival) = deliveries[id as usize] else {
                                deliveries[id as usize] = Delivery::AwaitedBy(strand);
                                break;
                            };
                            *clock = clock.max(arrival);
                        }
                    }
                    remaining[strand] = rest;
                }
            }
            let Some(arrival) = network.next_arrival() else { break };
            runnable.extend(deliveries[arrival.id as usize].arrive(arrival.time));
        }
        clocks.truncate(nodes.len());
        if remaining.iter().all(|steps| steps.is_empty()) { Ok(clocks) } else { Err(clocks) }
    }

    /// Finds the ranks at the ends of a transfer.
    fn router(&self, nodes: &[usize]) -> impl Fn(&Transfer) -> [u32; 2] {
        let mut groups = self.workload.groups.clone();
        groups.iter_mut().for_each(|members| members.sort_unstable_by_key(|&rank| (nodes[rank], rank)));
        move |&Transfer { group, from, to, .. }| {
            [from, to].map(|end| group.map_or(end, |group| groups[group as usize][end as usize] as u32))
        }
    }
}
