//! Predicts a program's time on other machines by replaying its trace in a simulated network.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tierlink_topology::{Placement, Topology};

use super::network::Network;
use super::workload::{Step, Transfer, Workload};
use crate::error::{Error, Result};
use crate::model::Trace;
use crate::speeds::{Speeds, slot_gflops};

/// A traced program, ready to be run on any placement in simulated time.
///
/// Computing takes its traced time, scaled by the nodes' stated speeds. A message takes its path's latency,
/// and queues for bandwidth at both nodes and both uplinks. Sends never block.
#[derive(Debug)]
pub struct Replay {
    workload: Workload,
    /// For each rank, the speed of the slot that it was traced on.
    traced_gflops: Vec<Option<f64>>,
}

#[derive(Clone, Copy)]
enum Delivery {
    NotSent,
    AwaitedBy(usize),
    ArrivesAt(f64),
}

impl Replay {
    /// Extracts each rank's computing, sends and waits.
    pub fn new(trace: &Trace) -> Self {
        let placement = trace.placement();
        let traced_gflops =
            placement.nodes().iter().map(|&node| slot_gflops(placement.topology(), node)).collect();
        Self { workload: Workload::new(trace), traced_gflops }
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

    pub(super) fn workload(&self) -> &Workload {
        &self.workload
    }

    pub(super) fn wan_bytes(&self, topology: &Topology, nodes: &[usize]) -> u64 {
        let route = self.router(nodes);
        let crosses = |transfer: &&Transfer| {
            let (from, to) = route(transfer);
            topology.shared_level(from, to).is_none()
        };
        self.workload.transfers.iter().filter(crosses).map(|transfer| transfer.bytes).sum()
    }

    pub(super) fn seconds(&self, topology: &Topology, nodes: &[usize]) -> f64 {
        let speeds = Speeds::new(topology);
        let slowdown = |(&gflops, &node)| speeds.of_foreign(gflops) / speeds.of(node);
        self.run(topology, nodes, &Vec::from_iter(self.traced_gflops.iter().zip(nodes).map(slowdown)))
    }

    /// The time if computing took none.
    pub(super) fn network_seconds(&self, topology: &Topology, nodes: &[usize]) -> f64 {
        self.run(topology, nodes, &vec![0.0; nodes.len()])
    }

    /// Each rank computes for its traced time multiplied by its slowdown.
    fn run(&self, topology: &Topology, nodes: &[usize], slowdowns: &[f64]) -> f64 {
        let Workload { programs, transfers, .. } = &self.workload;
        let route = self.router(nodes);
        let mut network = Network::new(topology);
        let mut deliveries = vec![Delivery::NotSent; transfers.len()];
        let mut clocks = vec![0f64; nodes.len()];
        let mut next = vec![0; nodes.len()];
        // Times are not negative, so their bits are in the same order.
        let mut runnable: BinaryHeap<_> = (0..nodes.len()).map(|rank| Reverse((0, rank))).collect();

        while let Some(Reverse((now, rank))) = runnable.pop() {
            while let Some(&step) = programs[rank].get(next[rank]) {
                match step {
                    Step::Compute(seconds) => clocks[rank] += seconds * slowdowns[rank],
                    // Ranks that are behind in time get to the links first.
                    Step::Send(_) if clocks[rank].to_bits() > now => {
                        runnable.push(Reverse((clocks[rank].to_bits(), rank)));
                        break;
                    }
                    Step::Send(id) => {
                        let transfer = &transfers[id as usize];
                        let (from, to) = route(transfer);
                        let arrival = network.send(clocks[rank], from, to, transfer.bytes as f64);
                        if let Delivery::AwaitedBy(receiver) = deliveries[id as usize] {
                            runnable.push(Reverse((arrival.to_bits(), receiver)));
                        }
                        deliveries[id as usize] = Delivery::ArrivesAt(arrival);
                    }
                    Step::Await(id) => {
                        let Delivery::ArrivesAt(arrival) = deliveries[id as usize] else {
                            deliveries[id as usize] = Delivery::AwaitedBy(rank);
                            break;
                        };
                        clocks[rank] = clocks[rank].max(arrival);
                    }
                }
                next[rank] += 1;
            }
        }
        clocks.into_iter().fold(0.0, f64::max)
    }

    /// Finds the nodes at the ends of a transfer.
    fn router(&self, nodes: &[usize]) -> impl Fn(&Transfer) -> (usize, usize) {
        let nodes_by_role = |members: &Vec<usize>| {
            let mut nodes: Vec<_> = members.iter().map(|&rank| nodes[rank]).collect();
            nodes.sort_unstable();
            nodes
        };
        let groups: Vec<_> = self.workload.groups.iter().map(nodes_by_role).collect();
        move |transfer| {
            let nodes = transfer.group.map_or(nodes, |group| &groups[group as usize]);
            (nodes[transfer.from as usize], nodes[transfer.to as usize])
        }
    }
}
