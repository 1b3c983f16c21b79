//! Predicts a program's time on other machines by replaying its trace in a simulated network.

use tierlink_topology::{Placement, Topology};

use super::network::Network;
use super::workload::{Step, Transfer, Workload};
use crate::error::{Error, Result};
use crate::model::Trace;
use crate::speeds::{Speeds, slot_gflops};

/// A traced program, ready to be run on any placement in simulated time.
///
/// Computing takes its traced time, scaled by the nodes' stated speeds. A message takes its path's latency,
/// and shares the bandwidth of both nodes and both uplinks. A pair's first message waits for a connection.
/// Sends never block.
#[derive(Debug)]
pub struct Replay {
    workload: Workload,
    /// For each rank, the speed of the slot that it was traced on.
    traced_gflops: Vec<Option<f64>>,
}

#[derive(Clone, Copy)]
enum Delivery {
    Pending,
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
            let [from, to] = route(transfer).map(|rank| nodes[rank as usize]);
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
        let mut network = Network::new(topology, nodes);
        let mut deliveries = vec![Delivery::Pending; transfers.len()];
        let mut clocks = vec![0f64; nodes.len()];
        let mut remaining: Vec<&[Step]> = programs.iter().map(Vec::as_slice).collect();
        let mut runnable: Vec<usize> = (0..nodes.len()).collect();

        // Each rank runs ahead until it needs a message. Only the network must keep to the order of time.
        loop {
            for rank in runnable.drain(..) {
                while let [step, rest @ ..] = remaining[rank] {
                    match *step {
                        Step::Compute(seconds) => clocks[rank] += seconds * slowdowns[rank],
                        Step::Send(id) => {
                            let transfer = &transfers[id as usize];
                            network.send(clocks[rank], id, route(transfer), transfer.bytes);
                        }
                        Step::Await(id) => {
                            let Delivery::ArrivesAt(arrival) = deliveries[id as usize] else {
                                deliveries[id as usize] = Delivery::AwaitedBy(rank);
                                break;
                            };
                            clocks[rank] = clocks[rank].max(arrival);
                        }
                    }
                    remaining[rank] = rest;
                }
            }
            let Some((id, arrival)) = network.next_arrival() else { break };
            if let Delivery::AwaitedBy(rank) = deliveries[id as usize] {
                runnable.push(rank);
            }
            deliveries[id as usize] = Delivery::ArrivesAt(arrival);
        }
        clocks.into_iter().fold(0.0, f64::max)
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
