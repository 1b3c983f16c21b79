//! Cycle removal: a depth-first search leads each edge that closes a cycle to a virtual copy of its target.
//!
//! Virtual nodes have no edges out and the rest has no back edge, so no cycle is left. Edges only change
//! their targets, so no weight is lost. Cost: O(nodes + edges log edges), with the stack on the heap.

use rustc_hash::FxHashSet;

use super::{Graph, Node};

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unvisited,
    OnPath,
    Finished,
}

impl Graph {
    /// Removes all cycles by adding virtual nodes, at most one for each node.
    #[must_use]
    pub fn into_dag(mut self) -> Self {
        let mut copies = vec![None; self.nodes.len()];
        let taken: FxHashSet<String> = self.nodes.iter().map(|node| node.name.clone()).collect();
        let mut names = (self.nodes.len()..usize::MAX).map(|number| format!("n{number}"));
        for index in self.back_edges() {
            let original = self.edges[index].to;
            self.edges[index].to = *copies[original].get_or_insert_with(|| {
                let name = names.find(|name| !taken.contains(name)).unwrap_or_default();
                self.nodes.push(Node {
                    name,
                    rank: self.nodes[original].rank,
                    microseconds: 0,
                    copy_of: Some(original),
                });
                self.nodes.len() - 1
            });
        }
        self.edges.sort_unstable_by_key(|edge| (edge.from, edge.to));
        self
    }

    fn back_edges(&self) -> Vec<usize> {
        let first_edge = |node: usize| self.edges.partition_point(|edge| edge.from < node);
        let mut marks = vec![Mark::Unvisited; self.nodes.len()];
        let mut back_edges = Vec::new();
        // The nodes from the root to here, each with the edges that it has yet to follow.
        let mut path = Vec::new();
        for root in 0..self.nodes.len() {
            let mut reached = Some(root);
            loop {
                if let Some(node) = reached.take().filter(|&node| marks[node] == Mark::Unvisited) {
                    marks[node] = Mark::OnPath;
                    path.push((node, first_edge(node)..first_edge(node + 1)));
                }
                let Some((node, edges)) = path.last_mut() else { break };
                match edges.next() {
                    Some(edge) if marks[self.edges[edge].to] == Mark::OnPath => back_edges.push(edge),
                    Some(edge) => reached = Some(self.edges[edge].to),
                    None => {
                        marks[*node] = Mark::Finished;
                        path.pop();
                    }
                }
            }
        }
        back_edges
    }
}
