//! Cuts a weighted graph into two parts of given sizes, with little weight between them.
//!
//! A part is grown greedily from each of several vertices, then improved by the passes of Fiduccia and
//! Mattheyses: move the best vertex from each side in turn, even at a loss, and keep the best prefix.

use std::collections::BTreeSet;

/// A vertex's edges: the other end and the weight. Every edge is listed at both of its ends.
pub(super) type Neighbours = Vec<(usize, i64)>;

const STARTS: usize = 12;
const MAX_PASSES: usize = 16;

/// For each vertex, whether it is among the `first_size` of the first part.
pub(super) fn bisect(graph: &[Neighbours], first_size: usize) -> Vec<bool> {
    // The given order comes first, so that it stays unless another cut is better.
    let mut in_order = Cut::new(graph);
    (0..first_size).for_each(|vertex| in_order.flip(vertex));
    let grown = (0..graph.len()).step_by(graph.len().div_ceil(STARTS)).map(|seed| {
        let mut cut = Cut::new(graph);
        cut.flip(seed);
        for _ in 1..first_size {
            cut.flip_best(false);
        }
        cut
    });
    let cuts = [in_order].into_iter().chain(grown).map(Cut::refined);
    cuts.min_by_key(|cut| cut.weight).map(|cut| cut.is_first).unwrap_or_default()
}

struct Cut<'a> {
    graph: &'a [Neighbours],
    is_first: Vec<bool>,
    weight: i64,
    /// For each vertex, what moving it would save, and when that last changed. Among equal gains the
    /// latest wins, which moves clusters of vertices together.
    gains: Vec<(i64, u64)>,
    clock: u64,
    /// For each side, its vertices that have not moved in this pass, by gain.
    movable: [BTreeSet<((i64, u64), usize)>; 2],
}

impl<'a> Cut<'a> {
    /// With every vertex in the second part.
    fn new(graph: &'a [Neighbours]) -> Self {
        let gains =
            graph.iter().map(|edges| (-edges.iter().map(|&(_, weight)| weight).sum::<i64>(), 0)).collect();
        let mut cut = Self {
            graph,
            is_first: vec![false; graph.len()],
            weight: 0,
            gains,
            clock: 0,
            movable: Default::default(),
        };
        cut.start_pass();
        cut
    }

    fn refined(mut self) -> Self {
        for _ in 0..MAX_PASSES {
            self.start_pass();
            let mut moves = Vec::new();
            let (mut least, mut kept) = (self.weight, 0);
            loop {
                let side = self.movable[1].last() > self.movable[0].last();
                let Some(vertex) = self.flip_best(side) else { break };
                moves.push(vertex);
                let Some(vertex) = self.flip_best(!side) else { break };
                moves.push(vertex);
                if self.weight < least {
                    (least, kept) = (self.weight, moves.len());
                }
            }
            moves.drain(kept..).rev().for_each(|vertex| self.flip(vertex));
            if kept == 0 {
                break;
            }
        }
        self
    }

    fn start_pass(&mut self) {
        self.movable = [false, true].map(|side| {
            let vertices = (0..self.graph.len()).filter(|&vertex| self.is_first[vertex] == side);
            vertices.map(|vertex| (self.gains[vertex], vertex)).collect()
        });
    }

    fn flip_best(&mut self, side: bool) -> Option<usize> {
        let &(_, vertex) = self.movable[usize::from(side)].last()?;
        self.flip(vertex);
        Some(vertex)
    }

    /// Moves `vertex` to the other side, where it stays for the rest of the pass.
    fn flip(&mut self, vertex: usize) {
        let side = self.is_first[vertex];
        self.movable[usize::from(side)].remove(&(self.gains[vertex], vertex));
        self.is_first[vertex] = !side;
        self.weight -= self.gains[vertex].0;
        self.gains[vertex].0 *= -1;
        self.clock += 1;
        for &(other, weight) in &self.graph[vertex] {
            let old = self.gains[other];
            let change = if self.is_first[other] == side { 2 * weight } else { -2 * weight };
            self.gains[other] = (old.0 + change, self.clock);
            let movable = &mut self.movable[usize::from(self.is_first[other])];
            if movable.remove(&(old, other)) {
                movable.insert((self.gains[other], other));
            }
        }
    }
}
