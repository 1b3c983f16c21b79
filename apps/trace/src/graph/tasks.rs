//! The graph of a trace's tasks: the stretches in which a rank neither waits for a message nor sends one.

use rustc_hash::FxHashMap;

use super::{Edge, Graph, Node, microseconds};
use crate::activity::Activity;
use crate::model::Trace;
use crate::replay::{Step, Workload};

/// A task first waits, then computes, then sends.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Waiting,
    Computing,
    Sending,
}

impl Trace {
    /// The acyclic graph that a [replay](crate::Replay) runs.
    ///
    /// A node is a task of a rank, weighted by its work and the cost of its calls. An edge is the messages that a task
    /// waits for, those within collectives included, or has no messages and leads to the rank's next task, or
    /// from the start of a receive to the end of a send that waited for it.
    pub fn task_graph(&self) -> Graph {
        let workload = Workload::as_traced(&Activity::of(self));
        // Each task's rank and seconds.
        let mut tasks: Vec<(usize, f64)> = Vec::new();
        let mut edges = Vec::new();
        let order = |from, to| Edge { from, to, messages: 0, bytes: 0, microseconds: 0 };
        // For each message and signal, the task that gives it and the one that waits for it.
        let mut ends = vec![[None; 2]; workload.dependencies];
        // Likewise for each message that went by rendezvous.
        let mut rendezvous: FxHashMap<_, [Option<usize>; 2]> = FxHashMap::default();
        for strand in &workload.strands {
            tasks.push((strand.rank, 0.0));
            let mut reached = Phase::Waiting;
            for &step in &strand.steps {
                let phase = match step {
                    Step::AwaitRoom(_) => continue,
                    Step::StartReceive(id) | Step::AwaitReceive(id) if !self.message(id).rendezvous => {
                        continue;
                    }
                    Step::Await(_) | Step::AwaitReceive(_) => Phase::Waiting,
                    Step::Compute(_) => Phase::Computing,
                    Step::Send(_) | Step::Signal(_) | Step::StartReceive(_) => Phase::Sending,
                };
                if phase < std::mem::replace(&mut reached, phase) {
                    edges.push(order(tasks.len() - 1, tasks.len()));
                    tasks.push((strand.rank, 0.0));
                }
                let task = tasks.len() - 1;
                match step {
                    Step::Compute(seconds) => tasks[task].1 += seconds,
                    Step::Send(id) | Step::Signal(id) => ends[id as usize][0] = Some(task),
                    Step::Await(id) => ends[id as usize][1] = Some(task),
                    Step::StartReceive(id) => rendezvous.entry(id).or_default()[0] = Some(task),
                    Step::AwaitReceive(id) => rendezvous.entry(id).or_default()[1] = Some(task),
                    Step::AwaitRoom(_) => {}
                }
            }
        }
        edges.extend(rendezvous.into_values().filter_map(|[from, to]| Some(order(from?, to?))));
        for (id, ends) in (0..).zip(ends) {
            let [Some(from), Some(to)] = ends else { continue };
            edges.push(match self.messages().get(id as usize) {
                Some(message) => {
                    let transit = self.arrival(id).map_or(0, |arrival| arrival - self.departure(id));
                    Edge {
                        from,
                        to,
                        messages: 1,
                        bytes: message.bytes,
                        microseconds: (transit as u64 + 500) / 1000,
                    }
                }
                None => order(from, to),
            });
        }
        let node = |(index, (rank, seconds))| Node {
            rank: rank as u64,
            ..Node::numbered(index, microseconds(seconds))
        };
        let mut graph = self.graph_of(
            tasks.into_iter().enumerate().map(|task: (_, (usize, f64))| node(task)).collect(),
            edges,
        );
        // The bytes of a trace fit, so only years of transit could overflow, and then the edges stay apart.
        let _ = graph.merge_parallel_edges();
        graph
    }
}
