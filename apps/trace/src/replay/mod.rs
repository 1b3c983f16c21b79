//! Predicts a program's time on other machines by replaying its trace in a simulated network.
//!
//! The target of a one-sided access answers at the same point of its work as in the trace. A wait for a core
//! within a call is left out, unless the message stayed within a node. In traces of format version 1 and in
//! Intel text, sends never wait and collectives keep their pattern.

mod collectives;
mod protocol;
mod run;
mod workload;

use std::ops::Range;

use tierlink_topology::{Placement, Topology};

use crate::activity::Activity;
use crate::error::{Error, Result};
use crate::model::{Trace, seconds};
use crate::network::{Network, connecting_round_trips};
use crate::speeds::{Speeds, slot_gflops};
use collectives::Replacement;
use run::{Machines, Run, Sends};
use workload::Transfer;
pub(crate) use workload::{Affinity, Step, Workload};

/// A traced program, ready to be run on any placement in simulated time.
///
/// Work and the cost of calls take their traced time, scaled by the nodes' stated speeds. A message takes its path's latency,
/// and shares the bandwidth of both nodes and both uplinks. A pair's first message waits for a connection.
/// A send waits for room in its link's buffer, and a large or synchronous one for its receive. A collective is planned anew if its ranks are spread otherwise than in the trace.
#[derive(Debug)]
pub struct Replay {
    workload: Workload,
    /// For each rank, the speed of the slot that it was traced on.
    traced_gflops: Vec<Option<f64>>,
    /// When each rank began.
    starts: Vec<f64>,
    connecting_round_trips: f64,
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
        let router = self.workload.router(nodes);
        let crosses = |transfer: &&Transfer| {
            let [from, to] = router.ranks(transfer).map(|rank| nodes[rank as usize]);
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
        let run = |replacement: &Replacement, sends| {
            let network = Network::new(machines.topology, machines.nodes, self.connecting_round_trips);
            Run::new(&self.workload, replacement, machines, network, sends).finish()
        };
        let replacement = self.replacement(machines.topology, machines.nodes);
        // A program may deadlock elsewhere if it counts on a send to be buffered, or on a collective not to synchronise.
        run(&replacement, Sends::MayAwaitReceive)
            .or_else(|_| run(&replacement, Sends::AllEager))
            .or_else(|_| run(&Replacement::default(), Sends::AllEager))
            .unwrap_or_else(|stuck| stuck)
    }
}
