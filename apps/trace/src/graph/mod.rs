//! The task graph of Jacinto, Rios and Guardia (WCGA 2007): a node for each rank, an edge for each pair.

mod acyclic;
mod dimacs;
mod dot_attributes;
mod dot_reader;
mod dot_tokens;
mod dot_writer;
mod tasks;

use std::ops::Range;
use std::path::Path;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::formats::{FileKind, detect};
use crate::model::Trace;

/// The most nodes that a file may declare.
const MAX_NODES: usize = 10_000_000;

/// A weighted directed graph with at most one edge for each ordered pair. It displays as Graphviz text.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Graph {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    warnings: Vec<String>,
    #[serde(skip)]
    is_complete: bool,
    /// For the graph of a trace: the name and the ranks of each site that has any.
    #[serde(skip)]
    sites: Vec<(String, Vec<u64>)>,
}

/// A rank, or a virtual node that receives on a rank's behalf.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Node {
    /// Its name in Graphviz text.
    pub name: String,
    /// The rank that it stands for.
    pub rank: u64,
    /// Its work, which is its time outside calls; 0 for a virtual node.
    pub microseconds: u64,
    /// For a virtual node, the index of the node whose edges it took over.
    pub copy_of: Option<usize>,
}

/// All messages from one node to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Edge {
    /// The sender's index in [`Graph::nodes`].
    pub from: usize,
    /// The receiver's index.
    pub to: usize,
    /// How many were sent.
    pub messages: u64,
    /// The sum of their payloads.
    pub bytes: u64,
    /// The sum of their times under way.
    pub microseconds: u64,
}

impl Node {
    fn numbered(rank: usize, microseconds: u64) -> Self {
        Self { name: format!("n{rank}"), rank: rank as u64, microseconds, copy_of: None }
    }
}

impl Graph {
    /// Reads Graphviz text or a DIMACS file, or condenses anything that [`Trace::read`] takes.
    ///
    /// # Errors
    /// With the file, line and cause.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut graph = match detect(path)? {
            FileKind::Graphviz => dot_reader::read(path)?,
            FileKind::Dimacs => dimacs::read(path)?,
            FileKind::Directory | FileKind::Native | FileKind::Intel => return Ok(Trace::read(path)?.graph()),
        };
        graph
            .merge_parallel_edges()
            .ok_or_else(|| Error::input(path, "an edge's weights add up to more than 2^64"))?;
        Ok(graph)
    }

    /// Whether `path` holds a graph, as opposed to a trace.
    ///
    /// # Errors
    /// If it cannot be read, or holds neither.
    pub fn is_graph_file(path: impl AsRef<Path>) -> Result<bool> {
        Ok(matches!(detect(path.as_ref())?, FileKind::Graphviz | FileKind::Dimacs))
    }

    /// The nodes. Those of a trace are in the order of their ranks.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The edges, by sender and then receiver.
    pub fn edges(&self) -> &[Edge] {
        &self.edges
    }

    /// What a user should know about the input, such as a wrong count of arcs.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether the input is whole. If it was cut short, the [warnings](Self::warnings) say what is missing.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The same nodes, with nothing to wait for.
    pub(crate) fn without_edges(self) -> Self {
        Self { edges: Vec::new(), ..self }
    }

    /// Also sorts the edges. Returns `None` if a weight overflows.
    fn merge_parallel_edges(&mut self) -> Option<()> {
        self.edges.sort_unstable_by_key(|edge| (edge.from, edge.to));
        let add = |sum: Edge, edge: &Edge| {
            Some(Edge {
                messages: sum.messages.checked_add(edge.messages)?,
                bytes: sum.bytes.checked_add(edge.bytes)?,
                microseconds: sum.microseconds.checked_add(edge.microseconds)?,
                ..sum
            })
        };
        let parallel = self.edges.chunk_by(|a, b| (a.from, a.to) == (b.from, b.to));
        self.edges =
            parallel.map(|edges| edges[1..].iter().try_fold(edges[0], add)).collect::<Option<_>>()?;
        Some(())
    }
}

impl Trace {
    /// Condenses the trace to a node for each rank and an edge for each ordered pair that communicated.
    pub fn graph(&self) -> Graph {
        let node = |rank| Node::numbered(rank, microseconds(self.compute_seconds(rank)));
        let edge = |flow: &crate::Flow| Edge {
            from: flow.from,
            to: flow.to,
            messages: flow.messages,
            bytes: flow.bytes,
            microseconds: microseconds(flow.seconds),
        };
        self.graph_of(
            (0..self.ranks()).map(node).collect(),
            self.traffic().flows().iter().map(edge).collect(),
        )
    }

    fn graph_of(&self, nodes: Vec<Node>, edges: Vec<Edge>) -> Graph {
        let placement = self.placement();
        let ranks_of = |nodes: Range<usize>| {
            nodes.flat_map(|node| placement.ranks_on(node)).map(|&rank| rank as u64).collect::<Vec<_>>()
        };
        let sites =
            placement.topology().sites().iter().map(|site| (site.name().to_owned(), ranks_of(site.nodes())));
        Graph {
            nodes,
            edges,
            warnings: self.warnings().to_vec(),
            is_complete: self.is_complete(),
            sites: sites.filter(|(_, ranks)| !ranks.is_empty()).collect(),
        }
    }
}

fn microseconds(seconds: f64) -> u64 {
    (seconds * 1e6).round() as u64
}
