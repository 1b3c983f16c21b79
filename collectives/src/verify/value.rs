//! Symbolic memory: its addresses and its contents.

use std::fmt;
use std::rc::Rc;

use crate::plan::{Action, Buffer, Slot};

/// One part of one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Cell {
    pub buffer: Buffer,
    pub block: u32,
    pub part: u32,
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "part {} of {:?} block {}", self.part, self.buffer, self.block)
    }
}

pub(super) fn cells(slots: impl IntoIterator<Item = Slot>) -> Vec<Cell> {
    let of_slot = |Slot { buffer, block, first_part, parts }| {
        (first_part..first_part + parts).map(move |part| Cell { buffer, block, part })
    };
    slots.into_iter().flat_map(of_slot).collect()
}

/// The cells that an action reads, and those that it writes.
pub(super) fn footprint(action: &Action) -> (Vec<Cell>, Vec<Cell>) {
    match *action {
        Action::Send { ref slots, .. } => (cells(slots.iter()), Vec::new()),
        Action::Receive { ref slots, .. } => (Vec::new(), cells(slots.iter())),
        Action::ReceiveReduce { local: from, into, .. } | Action::Copy { from, into } => {
            (cells([from]), cells([into]))
        }
        Action::Reduce { left, right, into } => (cells([left, right]), cells([into])),
    }
}

/// An expression over the ranks' inputs. Equal values have equal bits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Value {
    /// Which part of their blocks the terms are.
    pub part: u32,
    /// The operands from left to right, as (rank, block).
    terms: Rc<[(usize, u32)]>,
    /// How many operators each term is under, which fixes the brackets.
    depths: Rc<[u32]>,
}

impl Value {
    pub fn input(rank: usize, cell: Cell) -> Self {
        Self { part: cell.part, terms: Rc::new([(rank, cell.block)]), depths: Rc::new([0]) }
    }

    /// `None` if the operands are different parts.
    pub fn reduce(left: &Self, right: &Self) -> Option<Self> {
        (left.part == right.part).then(|| Self {
            part: left.part,
            terms: left.terms.iter().chain(&*right.terms).copied().collect(),
            depths: left.depths.iter().chain(&*right.depths).map(|depth| depth + 1).collect(),
        })
    }

    pub fn terms(&self) -> &[(usize, u32)] {
        &self.terms
    }
}

/// A set of small numbers.
#[derive(Clone, Debug)]
pub(super) struct BitSet(Vec<u64>);

impl BitSet {
    /// The set of `member` alone, with room for all numbers below `limit`.
    pub fn only(member: usize, limit: usize) -> Self {
        let mut words = vec![0; limit.div_ceil(64)];
        words[member / 64] = 1 << (member % 64);
        Self(words)
    }

    pub fn contains(&self, member: usize) -> bool {
        self.0[member / 64] >> (member % 64) & 1 == 1
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(mine, theirs)| *mine |= theirs);
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }
}
