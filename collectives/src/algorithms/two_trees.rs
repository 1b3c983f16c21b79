//! Two binary trees over the leaders, each of which carries half of a block.
//!
//! The head has one child in each. The others form a heap in one tree, and the same heap backwards in the other. The
//! first half of a heap has all its inner members, so none has children in both, and every link carries one block.

use crate::hierarchy::{Branch, Child, Team};

/// This leader's neighbours in the tree of `half`, 0 or 1. Its subtrees are not runs of ranks, and are left empty.
pub(super) fn branch(team: &Team, half: usize) -> Branch {
    let (head, len) = (team.head(), team.len());
    // The head is at 0, and the children of i are at 2 i and 2 i + 1. This maps an index to a distance, and back.
    let mirrored = |index: usize| if half == 0 { index } else { (len - index) % len };
    let leader_at = |index: usize| team.leader((head + mirrored(index)) % len);
    let me = mirrored((team.me + len - head) % len);
    let children = [2 * me + 1, 2 * me].into_iter().filter(|index| (1..len).contains(index));
    Branch {
        position: leader_at(me),
        parent: (me > 0).then(|| leader_at(me / 2)),
        children: children.map(|index| Child { position: leader_at(index), subtree: 0..0 }).collect(),
        subtree: 0..0,
    }
}
