//! The catalogue of algorithms, and what each needs of a call.

use std::fmt;

use crate::hierarchy::{Grouping, Hierarchy, LocalTrees};
use crate::operation::{Call, Operation};

/// How the leaders at the top of the hierarchy communicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pattern {
    /// Each sends straight to all who need its data: one hop.
    Direct,
    /// A tree as wide as the link's latency makes worthwhile.
    Tree,
    /// A binary tree, in which no link carries more than two copies.
    BinaryTree,
    /// A line, in which every link carries one copy.
    Chain,
    /// Each owns a part of the block, and exchanges it directly with the others: two hops.
    Split,
    /// A split in which the root too sends its operand to the owners, so that they reduce in order.
    OrderedSplit,
    /// Pieces travel round a ring.
    Ring,
    /// The distance between partners doubles in each round.
    Doubling,
    /// The operands travel uncombined, so the ranks may be placed in any order: one hop.
    Gathered,
    /// Partners swap half of what they have left in each round, and an allreduce then doubles it again.
    Halving,
    /// Blocks are passed on over distances that are powers of two, so that many share a message.
    Bruck,
    /// Each half of the block takes a binary tree, in which the other tree's inner members are leaves.
    TwoTrees,
    /// Each group has several leaders, which share its traffic.
    MultiLeader,
}

/// A way to carry out one operation. Those named `flat-...` ignore where the ranks are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Algorithm {
    operation: Operation,
    name: &'static str,
    pub(crate) pattern: Pattern,
    pub(crate) local_trees: LocalTrees,
    flat: bool,
}

/// An algorithm's name, its pattern, and its trees below the top level.
type Entry = (&'static str, Pattern, LocalTrees);

const DIRECT: Entry = ("direct", Pattern::Direct, LocalTrees::Shallow);
const DIRECT_PIPELINED: Entry = ("direct-pipelined", Pattern::Direct, LocalTrees::Narrow);
const TREE: Entry = ("tree", Pattern::Tree, LocalTrees::Shallow);
const BINARY_TREE: Entry = ("binary-tree", Pattern::BinaryTree, LocalTrees::Narrow);
const CHAIN: Entry = ("chain", Pattern::Chain, LocalTrees::Narrow);
const SPLIT: Entry = ("split", Pattern::Split, LocalTrees::Narrow);
const SPLIT_ORDERED: Entry = ("split-ordered", Pattern::OrderedSplit, LocalTrees::Narrow);
const RING: Entry = ("ring", Pattern::Ring, LocalTrees::Narrow);
const DOUBLING: Entry = ("doubling", Pattern::Doubling, LocalTrees::Shallow);
const GATHERED: Entry = ("gathered", Pattern::Gathered, LocalTrees::Shallow);
const HALVING: Entry = ("halving", Pattern::Halving, LocalTrees::Narrow);
const BRUCK: Entry = ("bruck", Pattern::Bruck, LocalTrees::Shallow);
const DOUBLING_PIPELINED: Entry = ("doubling-pipelined", Pattern::Doubling, LocalTrees::Narrow);
const TWO_TREES: Entry = ("two-trees", Pattern::TwoTrees, LocalTrees::Narrow);
const MULTI_LEADER: Entry = ("multi-leader", Pattern::MultiLeader, LocalTrees::Striped);
const FLAT_BINOMIAL: Entry = ("flat-binomial", Pattern::Tree, LocalTrees::Shallow);
const FLAT_BINARY_TREE: Entry = ("flat-binary-tree", Pattern::BinaryTree, LocalTrees::Shallow);
const FLAT_CHAIN: Entry = ("flat-chain", Pattern::Chain, LocalTrees::Shallow);
const FLAT_DIRECT: Entry = ("flat-direct", Pattern::Direct, LocalTrees::Shallow);
const FLAT_DOUBLING: Entry = ("flat-doubling", Pattern::Doubling, LocalTrees::Shallow);
const FLAT_RING: Entry = ("flat-ring", Pattern::Ring, LocalTrees::Shallow);
const FLAT_SPLIT: Entry = ("flat-split", Pattern::Split, LocalTrees::Shallow);

/// An operation's hierarchical algorithms and its flat ones. The first flat one is the textbook's, and
/// supports every call.
fn catalogue(operation: Operation) -> (&'static [Entry], &'static [Entry]) {
    match operation {
        Operation::Barrier => (&[DIRECT, TREE, DOUBLING], &[FLAT_DOUBLING]),
        Operation::Broadcast => {
            (&[DIRECT, TREE, CHAIN, SPLIT, BINARY_TREE, TWO_TREES], &[FLAT_BINOMIAL, FLAT_CHAIN])
        }
        Operation::Reduce => (
            &[DIRECT, TREE, CHAIN, SPLIT, SPLIT_ORDERED, BINARY_TREE, GATHERED, TWO_TREES],
            &[FLAT_BINOMIAL, FLAT_CHAIN, FLAT_BINARY_TREE],
        ),
        Operation::Allreduce => (
            &[
                DIRECT,
                DIRECT_PIPELINED,
                TREE,
                DOUBLING,
                SPLIT,
                RING,
                BINARY_TREE,
                GATHERED,
                HALVING,
                MULTI_LEADER,
            ],
            &[FLAT_DOUBLING, FLAT_RING, FLAT_SPLIT],
        ),
        Operation::Gather | Operation::Scatter => (&[DIRECT, TREE], &[FLAT_BINOMIAL, FLAT_DIRECT]),
        Operation::Allgather => (
            &[DIRECT, DIRECT_PIPELINED, TREE, DOUBLING, RING, SPLIT, DOUBLING_PIPELINED, MULTI_LEADER],
            &[FLAT_DOUBLING, FLAT_RING],
        ),
        Operation::Alltoall => (&[DIRECT, TREE, BRUCK, MULTI_LEADER], &[FLAT_DIRECT]),
        Operation::ReduceScatter => {
            (&[DIRECT, DIRECT_PIPELINED, TREE, RING, SPLIT, HALVING, MULTI_LEADER], &[FLAT_DIRECT, FLAT_RING])
        }
        Operation::Scan | Operation::ExclusiveScan => {
            (&[DIRECT, TREE, CHAIN, DOUBLING, GATHERED], &[FLAT_DOUBLING, FLAT_CHAIN])
        }
    }
}

/// A ring sends two messages per member to one neighbour, and messages are numbered in 16 bits. The limit serves all
/// algorithms whose plans have a message or a slot for each member.
const MAX_RING: usize = 1 << 15;
/// The most leaders of one group. Every rank of the group exchanges messages with each.
const MAX_LEADERS: usize = 64;
/// In an allreduce every rank has to take in and pass on the whole block. Beside that, an eighth of the exchange is
/// little, and more leaders would only cut it into more messages.
const MAX_ALLREDUCE_LEADERS: usize = 8;
/// A reduce-scatter keeps more leaders if that adds no more than one idle turn to every so many.
const IDLE_TOLERANCE: usize = 40;
/// Where every rank's block is split, a leader's plan names each part of each, so both counts are limited.
const MAX_SPLIT_LEADERS: usize = 64;
const MAX_SPLIT_PARTS: usize = 1 << 20;
/// The most bytes that the segments in flight may put through a link or a rank. It bounds the scratch memory.
pub(crate) const MAX_WINDOW_LOAD: usize = 1 << 27;
/// Blocks are never cut finer than a cache line, however many of them a leader holds.
pub(crate) const FINEST_SEGMENT: usize = 64;
/// A block that is passed on takes room in the plan even if it is empty, so it counts as at least this size.
const LEAST_RELAYED_BYTES: usize = 8;

impl Algorithm {
    /// Every algorithm for an operation, the hierarchical ones first.
    pub fn all(operation: Operation) -> impl Iterator<Item = Self> {
        let (hierarchical, flat) = catalogue(operation);
        let entries = hierarchical.iter().map(|entry| (entry, false));
        let entries = entries.chain(flat.iter().map(|entry| (entry, true)));
        entries.map(move |(&entry, flat)| Self::new(operation, entry, flat))
    }

    /// The algorithm of that name. `flat` stands for [`Algorithm::textbook`].
    pub fn named(operation: Operation, name: &str) -> Option<Self> {
        if name == "flat" {
            return Some(Self::textbook(operation));
        }
        Self::all(operation).find(|algorithm| algorithm.name == name)
    }

    /// The usual algorithm of a runtime that does not know the topology. It supports every call.
    pub fn textbook(operation: Operation) -> Self {
        Self::new(operation, catalogue(operation).1[0], true)
    }

    fn new(operation: Operation, (name, pattern, local_trees): Entry, flat: bool) -> Self {
        Self { operation, name, pattern, local_trees, flat }
    }

    /// Its name, unique within its operation.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The operation that it carries out.
    pub fn operation(self) -> Operation {
        self.operation
    }

    /// Whether it ignores where the ranks are.
    pub fn is_flat(self) -> bool {
        self.flat
    }

    /// Whether it gives the right result for this call on these ranks, in bounded memory.
    pub fn supports(self, hierarchy: &Hierarchy, call: &Call) -> bool {
        let grouping = self.grouping(hierarchy);
        let is_scan = matches!(self.operation, Operation::Scan | Operation::ExclusiveScan);
        let needs_order = is_scan || (self.operation.reduces() && !call.commutative);
        call.operation == self.operation
            && (!needs_order || self.keeps_order(grouping))
            && (call.bytes.is_some() || self.parts(grouping) == 1)
            && self.fits(grouping, call)
    }

    /// Whether it only ever combines runs of consecutive ranks, the lower on the left.
    fn keeps_order(self, grouping: &Grouping) -> bool {
        match (self.operation, self.pattern) {
            (_, Pattern::Gathered) => true,
            (_, Pattern::Ring | Pattern::Halving | Pattern::TwoTrees | Pattern::MultiLeader)
            | (Operation::Reduce | Operation::ReduceScatter, Pattern::Chain | Pattern::Split) => false,
            _ => grouping.is_in_rank_order(),
        }
    }

    fn fits(self, grouping: &Grouping, call: &Call) -> bool {
        let (ranks, top) = (grouping.size(), grouping.top());
        let can_relay = |sources: usize| {
            let in_flight = call.bytes.unwrap_or(usize::MAX).clamp(LEAST_RELAYED_BYTES, 2 * FINEST_SEGMENT);
            sources.saturating_mul(ranks) <= MAX_WINDOW_LOAD / in_flight
        };
        match (self.operation, self.pattern) {
            (_, Pattern::Ring | Pattern::Bruck | Pattern::MultiLeader) if top.width > MAX_RING => false,
            // A leader passes on half of its group's blocks in each round.
            (_, Pattern::Bruck) => can_relay(top.largest * (top.width.ilog2() as usize / 2 + 1)),
            (Operation::Alltoall, Pattern::MultiLeader) => {
                can_relay(top.largest.div_ceil(self.leaders(grouping)))
            }
            (Operation::Allgather | Operation::ReduceScatter, Pattern::Split) => {
                top.width <= MAX_SPLIT_LEADERS && top.width * ranks <= MAX_SPLIT_PARTS
            }
            (Operation::Alltoall, Pattern::Tree) => can_relay(ranks),
            (Operation::Alltoall, _) => self.flat || can_relay(top.largest),
            _ => true,
        }
    }

    pub(crate) fn grouping(self, hierarchy: &Hierarchy) -> &Grouping {
        if self.flat { hierarchy.flat() } else { hierarchy.by_place() }
    }

    /// How many leaders it gives each group of the top level. In a small group, one rank may stand for several.
    pub(crate) fn leaders(self, grouping: &Grouping) -> usize {
        let top = grouping.top();
        // Except in an allreduce, they divide the other groups among themselves.
        let most = top.largest.min(top.width - 1).clamp(1, MAX_LEADERS);
        match (self.operation, self.pattern) {
            (Operation::Allreduce, Pattern::MultiLeader) => top.largest.min(MAX_ALLREDUCE_LEADERS),
            // In each round every leader has one turn, in which it sums the blocks for one other group. They need each
            // other's operands, so a last round with mostly idle turns takes as long as a full one. Up to a third fewer
            // leaders may divide the groups more evenly.
            (Operation::ReduceScatter, Pattern::MultiLeader) => {
                let turns = |leaders: usize| (top.width - 1).next_multiple_of(leaders);
                let mut counts = ((2 * most).div_ceil(3)..=most).rev();
                let fewest = counts.clone().map(turns).min().unwrap_or(0);
                counts.find(|&leaders| turns(leaders) <= fewest + fewest / IDLE_TOLERANCE).unwrap_or(most)
            }
            (_, Pattern::MultiLeader) => most,
            _ => 1,
        }
    }

    /// How many parts it cuts a segment into.
    pub(crate) fn parts(self, grouping: &Grouping) -> usize {
        let leaders = grouping.top().width;
        match (self.operation, self.pattern) {
            (Operation::Allreduce, Pattern::Split | Pattern::Ring | Pattern::Halving) => leaders,
            (Operation::Allreduce, Pattern::MultiLeader) => leaders * self.leaders(grouping),
            (_, Pattern::TwoTrees) => 2,
            (_, Pattern::Split | Pattern::OrderedSplit) => (leaders - 1).max(1),
            _ => 1,
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}
