//! The problem of running a task graph on the slots of a topology.

use tierlink_topology::Topology;

use super::problem::{MAX_COSTS, Problem, Processor, Slot, Task, Transfer};
use crate::error::{Error, Result};
use crate::graph::{Edge, Graph, Node};
use crate::speeds::Speeds;

/// Whether tasks may take turns on a slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sharing {
    /// A slot runs any number of tasks, one after another.
    InTurn,
    /// Every task has a slot of its own, as the ranks of a job do.
    OnePerSlot,
}

impl Problem {
    /// Makes a task of each node of `graph`, after removing its cycles, and a processor of each slot.
    ///
    /// A node's time is its cost on the topology's average node. An edge costs a latency for each message
    /// and its bytes over the bandwidth. A virtual node stays with the node that it copies.
    ///
    /// # Errors
    /// If there are too few slots, or more than 50 million pairs of a task and a slot.
    pub fn from_graph(graph: Graph, topology: &Topology, sharing: Sharing) -> Result<Self> {
        let dag = graph.into_dag();
        let real_tasks = dag.nodes().iter().filter(|node| node.copy_of.is_none()).count().max(1);
        let exclusive = sharing == Sharing::OnePerSlot;
        if topology.slots() < if exclusive { real_tasks } else { 1 } {
            let slots = topology.slots();
            return Err(Error::Impossible(format!(
                "{real_tasks} tasks do not fit the topology's {slots} slots"
            )));
        }
        let useful_slots = |node: usize| topology.nodes()[node].slots().min(real_tasks);
        let slots: usize = (0..topology.nodes().len()).map(useful_slots).sum();
        if slots.saturating_mul(dag.nodes().len()) > MAX_COSTS {
            let tasks = dag.nodes().len();
            return Err(Error::Impossible(format!(
                "{tasks} tasks on {slots} slots are more than {MAX_COSTS} pairs"
            )));
        }

        let processors: Vec<_> = (0..topology.nodes().len())
            .flat_map(|node| (0..useful_slots(node)).map(move |index| Slot { node, index }))
            .map(|slot| Processor { name: slot.name(topology), slot })
            .collect();
        let speeds = Speeds::new(topology);
        let task = |node: &Node| Task {
            name: node
                .copy_of
                .map_or_else(|| node.name.clone(), |original| format!("{}'", dag.nodes()[original].name)),
            costs: processors
                .iter()
                .map(|processor| node.microseconds as f64 / 1e6 / speeds.of(processor.slot.node))
                .collect(),
            stays_with: node.copy_of,
        };
        let tasks = dag.nodes().iter().map(task).collect();
        let transfer = |&Edge { from, to, messages, bytes, .. }: &Edge| Transfer {
            from,
            to,
            messages: messages as f64,
            volume: bytes as f64,
        };
        Self::new(tasks, dag.edges().iter().map(transfer), processors, Some(topology.clone()), exclusive)
            .map_err(Error::Impossible)
    }
}
