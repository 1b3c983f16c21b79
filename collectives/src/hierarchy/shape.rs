//! Trees over the members of one team.
//!
//! Every subtree is a range of members. So a reduction up any of these trees keeps its operands in order,
//! and a gather moves runs of blocks.

use std::ops::Range;

use super::grouping::Tier;
use super::links::Medium;

/// In a larger team, a chain takes too many hops to fill its pipeline, and a binary tree is used.
const MAX_CHAIN: usize = 8;

/// The kind of trees between a top-level leader and the ranks below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LocalTrees {
    /// Few hops, for small data.
    Shallow,
    /// Few copies on each link, for a pipeline of segments.
    Narrow,
    /// One tree for each of several leaders, which share the data.
    Striped,
}

impl LocalTrees {
    /// The tree on one level, below each of a group's `leaders`.
    pub fn shape(self, tier: &Tier, leaders: usize) -> TreeShape {
        match self {
            // The centre of a star then moves no more than an inner member of a binary tree.
            Self::Striped if tier.width <= 2 * leaders => TreeShape::STAR,
            Self::Shallow => TreeShape::KNomial(tier.radix),
            Self::Narrow if tier.width <= MAX_CHAIN => TreeShape::Chain,
            Self::Narrow | Self::Striped => TreeShape::Binary,
        }
    }

    /// The same for data that goes to all. In shared memory that is written once, however many children read it.
    pub fn broadcast_shape(self, tier: &Tier, leaders: usize) -> TreeShape {
        match (self, tier.medium) {
            (Self::Shallow | Self::Narrow, Medium::SharedMemory) => TreeShape::Stars(tier.radix),
            _ => self.shape(tier, leaders),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TreeShape {
    /// A k-nomial tree: cut the range into k pieces. Each piece that lacks the head becomes a subtree, and the
    /// head's own is cut again.
    KNomial(usize),
    /// Stars of up to so many members. The head is the centre of its own, and the parent of the other centres.
    Stars(usize),
    Binary,
    /// A line on each side of the head.
    Chain,
}

/// A member and those below it.
#[derive(Clone, Debug)]
pub(super) struct Subtree {
    pub head: usize,
    pub members: Range<usize>,
}

impl Subtree {
    fn headed_by_first(members: Range<usize>) -> Self {
        Self { head: members.start, members }
    }
}

impl TreeShape {
    pub const STAR: Self = Self::KNomial(usize::MAX);

    /// The parent and the subtree of `member`.
    pub(super) fn locate(self, mut tree: Subtree, member: usize) -> (Option<usize>, Subtree) {
        let mut parent = None;
        while tree.head != member {
            parent = Some(tree.head);
            tree = self.toward(&tree, member);
        }
        (parent, tree)
    }

    /// The head's children, each adjoining the range that the head and the earlier ones cover.
    pub(super) fn children(self, tree: &Subtree) -> Vec<Subtree> {
        let mut children = Vec::new();
        let mut covered = tree.head..tree.head + 1;
        while covered != tree.members {
            let left = (covered.start > tree.members.start).then(|| self.toward(tree, covered.start - 1));
            let right = (covered.end < tree.members.end).then(|| self.toward(tree, covered.end));
            // The smaller subtree has its data ready sooner.
            let Some(child) = left.into_iter().chain(right).min_by_key(|child| child.members.len()) else {
                break;
            };
            covered = covered.start.min(child.members.start)..covered.end.max(child.members.end);
            children.push(child);
        }
        children
    }

    /// The child of the head whose subtree holds `member`.
    fn toward(self, tree: &Subtree, member: usize) -> Subtree {
        let Subtree { head, ref members } = *tree;
        let side = if member < head { members.start..head } else { head + 1..members.end };
        match self {
            Self::Chain if member < head => Subtree { head: head - 1, members: side },
            Self::Binary if side.len() + 1 == members.len() => {
                Subtree::headed_by_first(piece(&side, 2, member))
            }
            Self::Chain | Self::Binary => Subtree::headed_by_first(side),
            Self::Stars(size) => {
                let star = piece(members, members.len().div_ceil(size), member);
                Subtree::headed_by_first(if star.contains(&head) { member..member + 1 } else { star })
            }
            Self::KNomial(radix) => {
                let mut around = members.clone();
                while around.contains(&head) {
                    around = piece(&around, radix, member);
                }
                Subtree::headed_by_first(around)
            }
        }
    }

    /// The depth of the tree on `width` members, and the most children of one member.
    pub fn depth_and_fan(self, width: usize) -> (usize, usize) {
        match self {
            _ if width == 1 => (0, 0),
            Self::Chain => (width - 1, 1),
            Self::Binary => (width.ilog2() as usize, (width - 1).min(2)),
            Self::Stars(most) => {
                let size = width.div_ceil(width.div_ceil(most));
                (if size < width { 2 } else { 1 }, size - 1 + width.div_ceil(size) - 1)
            }
            Self::KNomial(radix) => {
                let size = width.div_ceil(radix);
                let (depth, fan) = self.depth_and_fan(size);
                (depth + 1, fan + width.div_ceil(size) - 1)
            }
        }
    }
}

/// The piece that holds `member`, when `range` is cut into at most `pieces`.
fn piece(range: &Range<usize>, pieces: usize, member: usize) -> Range<usize> {
    let size = range.len().div_ceil(pieces);
    let start = member - (member - range.start) % size;
    start..range.end.min(start + size)
}
