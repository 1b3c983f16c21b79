//! Graphs of which each rank knows only its own edges.

use super::Topology;
use crate::comm::Comm;
use crate::error::Result;
use crate::request;

#[derive(Debug, Clone)]
pub(crate) struct DistributedGraph {
    pub sources: Vec<Edge>,
    pub destinations: Vec<Edge>,
    pub is_weighted: bool,
}

/// The other end of an edge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Edge {
    pub rank: usize,
    pub weight: u32,
}

const INCOMING: u64 = 0;
const OUTGOING: u64 = 1;

impl Comm {
    /// Each rank gives the edges that it is an end of; a collective.
    pub fn create_adjacent(&self, graph: DistributedGraph) -> Result<Self> {
        self.check_intra()?;
        for edge in graph.sources.iter().chain(&graph.destinations) {
            self.group().world_rank(edge.rank)?;
        }
        Ok(self.duplicate()?.with_topology(Topology::Distributed(graph)))
    }

    /// Each rank gives any edges, with their sources, and each edge is sent to its two ends; a collective.
    pub fn create_distributed(&self, edges: &[(usize, Edge)], is_weighted: bool) -> Result<Self> {
        self.check_intra()?;
        let mut blocks = vec![Vec::new(); self.size()];
        for &(source, Edge { rank: destination, weight }) in edges {
            for (end, side, other_end) in [(source, OUTGOING, destination), (destination, INCOMING, source)] {
                self.group().world_rank(end)?;
                blocks[end].push([side, other_end as u64, weight.into()]);
            }
        }
        let received =
            request::block_on(request::completed(self.local().alltoall_varied_async(blocks)))?.concat();
        let on_side = |wanted: u64| {
            let edges = received.iter().filter(|&&[side, ..]| side == wanted);
            edges.map(|&[_, rank, weight]| Edge { rank: rank as usize, weight: weight as u32 }).collect()
        };
        self.create_adjacent(DistributedGraph {
            sources: on_side(INCOMING),
            destinations: on_side(OUTGOING),
            is_weighted,
        })
    }
}
