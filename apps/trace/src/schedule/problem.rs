//! What is to be scheduled: tasks, their cost on each processor, and the data that they pass on.

use std::ops::Range;

use tierlink_topology::{Figures, Topology};

use crate::text::excerpt;

/// The most pairs of a task and a processor. Each takes two numbers in memory.
pub(super) const MAX_COSTS: usize = 50_000_000;

/// A directed acyclic graph of tasks, and processors to run them on.
#[derive(Debug, Clone)]
pub struct Problem {
    tasks: Vec<Task>,
    processors: Vec<Processor>,
    /// Without one, a transfer between any two processors takes its volume in time.
    topology: Option<Topology>,
    /// The mean over all pairs of different processors.
    mean_link: Link,
    /// Whether a processor takes only one task, apart from those that stay with it.
    exclusive: bool,
    successors: Vec<Vec<Transfer>>,
    predecessors: Vec<Vec<Transfer>>,
    /// Every task comes after its predecessors.
    order: Vec<usize>,
}

#[derive(Debug, Clone)]
pub(super) struct Task {
    pub name: String,
    /// Its time on each processor.
    pub costs: Vec<f64>,
    /// A task whose processor it must share, if that is scheduled first.
    pub stays_with: Option<usize>,
}

#[derive(Debug, Clone)]
pub(super) struct Processor {
    pub name: String,
    /// Its place in the topology, if there is one.
    pub slot: Slot,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    pub node: usize,
    /// Counted within the node.
    pub index: usize,
}

impl Slot {
    pub(super) fn name(self, topology: &Topology) -> String {
        format!("{}:{}", topology.nodes()[self.node].name(), self.index)
    }
}

/// Data that task `to` needs from task `from` before it can start.
#[derive(Debug, Clone, Copy)]
pub(super) struct Transfer {
    pub from: usize,
    pub to: usize,
    pub messages: f64,
    pub volume: f64,
}

#[derive(Debug, Clone, Copy)]
struct Link {
    per_message: f64,
    per_volume: f64,
}

impl Link {
    const UNIT: Self = Self { per_message: 0.0, per_volume: 1.0 };

    fn time(self, transfer: &Transfer) -> f64 {
        transfer.messages * self.per_message + transfer.volume * self.per_volume
    }
}

impl From<Figures> for Link {
    fn from(figures: Figures) -> Self {
        Self { per_message: figures.latency.as_secs_f64(), per_volume: figures.bandwidth.recip() }
    }
}

impl Problem {
    /// Fails, with the cause, if the transfers form a cycle.
    pub(super) fn new(
        tasks: Vec<Task>,
        transfers: impl IntoIterator<Item = Transfer>,
        processors: Vec<Processor>,
        topology: Option<Topology>,
        exclusive: bool,
    ) -> Result<Self, String> {
        let mut successors = vec![Vec::new(); tasks.len()];
        let mut predecessors = successors.clone();
        for transfer in transfers {
            successors[transfer.from].push(transfer);
            predecessors[transfer.to].push(transfer);
        }
        let order = topological_order(&successors, &predecessors)
            .map_err(|task| format!("task {} is on a cycle", excerpt(&tasks[task].name)))?;
        let mean_link = topology.as_ref().map_or(Link::UNIT, |topology| mean_link(topology, &processors));
        Ok(Self { tasks, processors, topology, mean_link, exclusive, successors, predecessors, order })
    }

    pub(super) fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    pub(super) fn processors(&self) -> &[Processor] {
        &self.processors
    }

    pub(super) fn processor_indices(&self) -> Range<usize> {
        0..self.processors.len()
    }

    pub(super) fn topology(&self) -> Option<&Topology> {
        self.topology.as_ref()
    }

    pub(super) fn is_exclusive(&self) -> bool {
        self.exclusive
    }

    pub(super) fn successors(&self, task: usize) -> &[Transfer] {
        &self.successors[task]
    }

    pub(super) fn predecessors(&self, task: usize) -> &[Transfer] {
        &self.predecessors[task]
    }

    pub(super) fn order(&self) -> &[usize] {
        &self.order
    }

    pub(super) fn cost(&self, task: usize, processor: usize) -> f64 {
        self.tasks[task].costs[processor]
    }

    pub(super) fn mean_cost(&self, task: usize) -> f64 {
        self.tasks[task].costs.iter().sum::<f64>() / self.processors.len() as f64
    }

    /// How long `transfer` takes from one processor to another.
    pub(super) fn delay(&self, transfer: &Transfer, from: usize, to: usize) -> f64 {
        if from == to {
            return 0.0;
        }
        let between = |topology: &Topology| {
            topology.between_nodes(self.processors[from].slot.node, self.processors[to].slot.node)
        };
        self.topology.as_ref().map_or(Link::UNIT, |topology| between(topology).into()).time(transfer)
    }

    pub(super) fn mean_delay(&self, transfer: &Transfer) -> f64 {
        self.mean_link.time(transfer)
    }
}

/// Kahn's algorithm. The error is a task on a cycle.
fn topological_order(
    successors: &[Vec<Transfer>],
    predecessors: &[Vec<Transfer>],
) -> Result<Vec<usize>, usize> {
    let mut awaited: Vec<_> = predecessors.iter().map(Vec::len).collect();
    let mut order: Vec<_> = (0..awaited.len()).filter(|&task| awaited[task] == 0).collect();
    let mut done = 0;
    while let Some(&task) = order.get(done) {
        for transfer in &successors[task] {
            awaited[transfer.to] -= 1;
            order.extend((awaited[transfer.to] == 0).then_some(transfer.to));
        }
        done += 1;
    }
    let Some(mut task) = awaited.iter().position(|&count| count > 0) else { return Ok(order) };
    // Every task that is left waits for another one, so going back must come full circle.
    let mut seen = vec![false; awaited.len()];
    while !std::mem::replace(&mut seen[task], true) {
        task = predecessors[task]
            .iter()
            .map(|transfer| transfer.from)
            .find(|&from| awaited[from] > 0)
            .unwrap_or(task);
    }
    Err(task)
}

/// Counts pairs by cluster rather than one by one, since a topology may have 100,000 slots.
fn mean_link(topology: &Topology, processors: &[Processor]) -> Link {
    let mut sum = Link { per_message: 0.0, per_volume: 0.0 };
    let all_pairs = (processors.len() * (processors.len() - 1)).max(1) as f64;
    let mut add = |pairs: usize, figures: Figures| {
        sum.per_message += Link::from(figures).per_message * pairs as f64 / all_pairs;
        sum.per_volume += Link::from(figures).per_volume * pairs as f64 / all_pairs;
    };
    let cluster = |processor: &Processor| topology.nodes()[processor.slot.node].cluster();
    let clusters: Vec<_> = processors.chunk_by(|a, b| cluster(a) == cluster(b)).collect();
    for (index, members) in clusters.iter().enumerate() {
        for node in members.chunk_by(|a, b| a.slot.node == b.slot.node) {
            add(node.len() * (node.len() - 1), Figures::NODE);
            add(node.len() * (members.len() - node.len()), topology.cluster_network(cluster(&node[0])));
        }
        for others in &clusters[..index] {
            add(
                2 * members.len() * others.len(),
                topology.between_nodes(members[0].slot.node, others[0].slot.node),
            );
        }
    }
    sum
}
