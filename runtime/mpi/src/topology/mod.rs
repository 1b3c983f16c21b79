//! Virtual topologies: grids and graphs on a communicator's ranks.
//!
//! Ranks are never reordered, though a program may allow it. The usual MPI libraries keep them too, and programs have come
//! to count on that. `tierlink trace place` finds a better placement without renumbering.

mod cartesian;
mod distributed;
mod graph;

pub(crate) use self::cartesian::{Cartesian, dims_create};
pub(crate) use self::distributed::{DistributedGraph, Edge};
pub(crate) use self::graph::Graph;
use crate::comm::Comm;
use crate::error::{Class, Error, Result};

#[derive(Debug, Clone)]
pub(crate) enum Topology {
    Cartesian(Cartesian),
    Graph(Graph),
    Distributed(DistributedGraph),
}

/// The blocks of a neighbour collective, in order. `None` is beyond the edge of a grid.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Neighbours {
    pub sources: Vec<Option<usize>>,
    pub destinations: Vec<Option<usize>>,
    /// On a grid, the block that goes down a dimension arrives as the one from above, even where both neighbours are one
    /// rank. On a graph, the blocks between two ranks match in order.
    pub is_cartesian: bool,
}

impl Topology {
    pub fn neighbours(&self, rank: usize) -> Result<Neighbours> {
        let ranks = |edges: &[Edge]| edges.iter().map(|edge| Some(edge.rank)).collect();
        let (sources, destinations): (Vec<_>, _) = match self {
            Self::Cartesian(grid) => (grid.neighbours(rank), None),
            Self::Graph(graph) => (graph.neighbours(rank)?.iter().copied().map(Some).collect(), None),
            Self::Distributed(graph) => (ranks(&graph.sources), Some(ranks(&graph.destinations))),
        };
        let destinations = destinations.unwrap_or_else(|| sources.clone());
        Ok(Neighbours { sources, destinations, is_cartesian: matches!(self, Self::Cartesian(_)) })
    }
}

impl Comm {
    pub fn cartesian(&self) -> Result<&Cartesian> {
        match self.topology() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => Err(lacks("Cartesian")),
        }
    }

    pub fn graph(&self) -> Result<&Graph> {
        match self.topology() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(lacks("graph")),
        }
    }

    pub fn distributed_graph(&self) -> Result<&DistributedGraph> {
        match self.topology() {
            Some(Topology::Distributed(graph)) => Ok(graph),
            _ => Err(lacks("distributed graph")),
        }
    }

    /// This rank's number in a topology of so many nodes, unless it is left out.
    pub fn rank_among(&self, nodes: usize) -> Result<Option<usize>> {
        self.check_intra()?;
        if nodes > self.size() {
            let cause =
                format!("the topology has {nodes} nodes, but the communicator only {} ranks", self.size());
            return Err(Error::new(Class::Arg, cause));
        }
        Ok(Some(self.rank()).filter(|&rank| rank < nodes))
    }

    /// A communicator of the first so many ranks, with this topology; a collective.
    fn first_with(&self, nodes: usize, topology: Topology) -> Result<Option<Self>> {
        self.rank_among(nodes)?;
        Ok(self.create(&self.group().iter().take(nodes).collect())?.map(|comm| comm.with_topology(topology)))
    }
}

fn lacks(kind: &str) -> Error {
    Error::new(Class::Topology, format_args!("the communicator has no {kind} topology"))
}
