//! A processor's free times, in which the first gap that fits a task is found in logarithmic time.
//!
//! The gaps form a treap (Seidel and Aragon, 1996), ordered by time. Each node knows the longest gap below it.

use std::ops::Range;

use rand::{RngCore, SeedableRng};
use rand_xoshiro::SplitMix64;

#[derive(Clone)]
struct Node {
    time: Range<f64>,
    longest: f64,
    priority: u64,
    /// The earlier gaps, and the later ones.
    children: [Option<usize>; 2],
}

/// A gap stays when it has shrunk to nothing, since a task may take no time.
#[derive(Clone)]
pub(super) struct Gaps {
    nodes: Vec<Node>,
    root: usize,
}

impl Gaps {
    pub(super) fn new() -> Self {
        let mut gaps = Self { nodes: Vec::new(), root: 0 };
        gaps.add_leaf(0.0..f64::INFINITY);
        gaps
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.nodes.len() == 1
    }

    /// The first time from `ready` on at which `length` is free.
    pub(super) fn earliest(&self, ready: f64, length: f64) -> f64 {
        self.search(Some(self.root), ready, length).expect("the last gap has no end")
    }

    fn search(&self, index: Option<usize>, ready: f64, length: f64) -> Option<f64> {
        let node = &self.nodes[index?];
        if node.longest < length {
            return None;
        }
        let [earlier, later] = node.children;
        let start = node.time.start.max(ready);
        let before = if ready < node.time.start { self.search(earlier, ready, length) } else { None };
        before
            .or((start + length <= node.time.end).then_some(start))
            .or_else(|| self.search(later, ready, length))
    }

    /// Takes a time that [`earliest`](Self::earliest) found.
    pub(super) fn take(&mut self, time: Range<f64>) {
        self.root = self.split(self.root, &time);
    }

    /// Divides the gap that holds `taken`, and returns the subtree's new root.
    fn split(&mut self, index: usize, taken: &Range<f64>) -> usize {
        let Node { time, children, .. } = self.nodes[index].clone();
        if time.start <= taken.start && taken.end <= time.end {
            self.nodes[index].time.end = taken.start;
            let rest = self.add_leaf(taken.end..time.end);
            let later = self.prepend(children[1], rest);
            return self.attach(index, 1, later);
        }
        let side = usize::from(time.start <= taken.start);
        let child = self.split(children[side].expect("the time is free"), taken);
        self.attach(index, side, child)
    }

    /// Puts `leaf` before all of a subtree, and returns the subtree's new root.
    fn prepend(&mut self, subtree: Option<usize>, leaf: usize) -> usize {
        let Some(index) = subtree else { return leaf };
        let child = self.prepend(self.nodes[index].children[0], leaf);
        self.attach(index, 0, child)
    }

    /// Hangs `child` under `parent`, rotates them if their priorities ask for it, and returns the upper one.
    fn attach(&mut self, parent: usize, side: usize, child: usize) -> usize {
        if self.nodes[child].priority <= self.nodes[parent].priority {
            self.set_child(parent, side, Some(child));
            return parent;
        }
        self.set_child(parent, side, self.nodes[child].children[1 - side]);
        self.set_child(child, 1 - side, Some(parent));
        child
    }

    fn set_child(&mut self, parent: usize, side: usize, child: Option<usize>) {
        self.nodes[parent].children[side] = child;
        let Node { time, children, .. } = &self.nodes[parent];
        let below = children.iter().flatten().map(|&child| self.nodes[child].longest);
        self.nodes[parent].longest = below.fold(time.end - time.start, f64::max);
    }

    fn add_leaf(&mut self, time: Range<f64>) -> usize {
        let priority = SplitMix64::seed_from_u64(self.nodes.len() as u64).next_u64();
        self.nodes.push(Node { longest: time.end - time.start, time, priority, children: [None; 2] });
        self.nodes.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_earliest_gap_is_the_one_that_trying_every_time_finds(
            tasks in prop::collection::vec((0..200u32, 0..8u32), 1..80),
        ) {
            let (mut gaps, mut taken) = (Gaps::new(), Vec::<Range<u32>>::new());
            for (ready, length) in tasks {
                let is_free = |start: &u32| taken.iter().all(|it| it.end <= *start || start + length <= it.start);
                let start = (ready..).find(is_free).unwrap();
                prop_assert_eq!(gaps.earliest(ready.into(), length.into()), f64::from(start));
                gaps.take(start.into()..(start + length).into());
                taken.push(start..start + length);
            }
        }
    }
}
