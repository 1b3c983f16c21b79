//! Graphs that every rank knows whole.

use super::Topology;
use crate::comm::Comm;
use crate::error::{Class, Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Graph {
    /// Where each node's neighbours end among the edges.
    pub index: Vec<usize>,
    pub edges: Vec<usize>,
}

impl Graph {
    /// `edges` is as long as the last entry of `index` says.
    pub fn new(index: Vec<usize>, edges: Vec<usize>) -> Result<Self> {
        if !index.is_sorted() {
            return Err(Error::new(Class::Arg, "the index must count the edges so far, and so never fall"));
        }
        let graph = Self { index, edges };
        graph.edges.iter().try_for_each(|&node| graph.check(node))?;
        Ok(graph)
    }

    pub fn neighbours(&self, node: usize) -> Result<&[usize]> {
        self.check(node)?;
        let start = node.checked_sub(1).map_or(0, |before| self.index[before]);
        Ok(&self.edges[start..self.index[node]])
    }

    fn check(&self, node: usize) -> Result<()> {
        if node >= self.index.len() {
            let cause = format!("there is no node {node} in a graph of {}", self.index.len());
            return Err(Error::new(Class::Rank, cause));
        }
        Ok(())
    }
}

impl Comm {
    pub fn create_graph(&self, graph: Graph) -> Result<Option<Self>> {
        self.first_with(graph.index.len(), Topology::Graph(graph))
    }
}
