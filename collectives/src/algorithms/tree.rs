//! Moving data up and down a rank's tree. On the way down the farthest child goes first.

use std::ops::Range;

use crate::hierarchy::Branch;
use crate::plan::{BlockView, Script};

/// Receives `data` from the parent, if any, and passes it on.
pub(super) fn broadcast(script: &mut Script, branch: &Branch, data: BlockView) {
    if let Some(parent) = branch.parent {
        script.receive(parent, [data]);
    }
    for child in branch.children.iter().rev() {
        script.send(child.position, [data]);
    }
}

/// Reduces the inputs of the subtree in order, and sends the result to the parent, if any. Returns where the
/// result is: in `into`, or else in scratch memory; but a leaf leaves it in the input.
pub(super) fn reduce(script: &mut Script, branch: &Branch, into: Option<BlockView>) -> BlockView {
    reduce_from(script, branch, script.input(), into)
}

/// Like [`reduce`], with this rank's operand in `partial`.
pub(super) fn reduce_from(
    script: &mut Script,
    branch: &Branch,
    mut partial: BlockView,
    mut into: Option<BlockView>,
) -> BlockView {
    for child in &branch.children {
        let into = *into.get_or_insert_with(|| script.scratch_like(partial));
        script.receive_reduce(child.position, partial, into, branch.position < child.position);
        partial = into;
    }
    if let Some(parent) = branch.parent {
        script.send(parent, [partial]);
    }
    partial
}

/// Where a rank keeps one block for each position of a range. Its own block is apart from the others, so
/// that passing it on needs no copy.
#[derive(Clone, Copy)]
pub(super) struct RankBlocks {
    first: usize,
    others: BlockView,
    position: usize,
    own: BlockView,
}

impl RankBlocks {
    /// `others` has a block for each position from `first` on. That of this rank is not used.
    pub fn new(branch: &Branch, own: BlockView, first: usize, others: BlockView) -> Self {
        Self { first, others, position: branch.position, own }
    }

    /// Scratch memory for the rest of the subtree.
    pub fn in_scratch(script: &mut Script, branch: &Branch, own: BlockView) -> Self {
        let blocks = if branch.children.is_empty() { 0 } else { branch.subtree.len() };
        Self::new(branch, own, branch.subtree.start, script.scratch(blocks))
    }

    /// The blocks of some positions, in order.
    pub fn views(&self, positions: &Range<usize>) -> Vec<BlockView> {
        let others = |start: usize, end: usize| self.others.slice(start - self.first..end - self.first);
        if !positions.contains(&self.position) {
            return vec![others(positions.start, positions.end)];
        }
        vec![others(positions.start, self.position), self.own, others(self.position + 1, positions.end)]
    }

    /// The block of one position.
    pub fn block(&self, position: usize) -> BlockView {
        if position == self.position { self.own } else { self.others.block(position - self.first) }
    }
}

/// Collects the blocks of the subtree, and sends them to the parent, if any.
pub(super) fn gather(script: &mut Script, branch: &Branch, held: &RankBlocks) {
    for child in &branch.children {
        script.receive(child.position, held.views(&child.subtree));
    }
    if let Some(parent) = branch.parent {
        script.send(parent, held.views(&branch.subtree));
    }
}

/// Receives the blocks of the subtree from the parent, if any, and hands them out.
pub(super) fn scatter(script: &mut Script, branch: &Branch, held: &RankBlocks) {
    if let Some(parent) = branch.parent {
        script.receive(parent, held.views(&branch.subtree));
    }
    for child in branch.children.iter().rev() {
        script.send(child.position, held.views(&child.subtree));
    }
}

/// After a [`gather`], sends each subtree the blocks of `positions` that it lacks.
pub(super) fn complete(script: &mut Script, branch: &Branch, held: &RankBlocks, positions: &Range<usize>) {
    let outside = |subtree: &Range<usize>| {
        [held.views(&(positions.start..subtree.start)), held.views(&(subtree.end..positions.end))].concat()
    };
    if let Some(parent) = branch.parent {
        script.receive(parent, outside(&branch.subtree));
    }
    for child in branch.children.iter().rev() {
        script.send(child.position, outside(&child.subtree));
    }
}

/// Hands out the leader's `blocks`, one to each rank's output. Only the leader's argument is used.
pub(super) fn scatter_to_outputs(script: &mut Script, branch: &Branch, blocks: BlockView) {
    let output = script.output();
    if branch.leads() {
        scatter(script, branch, &RankBlocks::new(branch, output, branch.subtree.start, blocks));
        script.copy(blocks.block(branch.position - branch.subtree.start), output);
    } else {
        let held = RankBlocks::in_scratch(script, branch, output);
        scatter(script, branch, &held);
    }
}
