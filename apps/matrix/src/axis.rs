//! One dimension of a layout: which grid row (or column) owns which block of indices.

use std::ops::Range;

use crate::{Error, Result, Shape};

/// Indices `0..len`, cut into equal blocks that are dealt to `parts` owners.
///
/// Each owner keeps its blocks side by side, in ascending order. That gives every index a *local* index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    len: usize,
    block: usize,
    /// The owners of the first blocks. The pattern then repeats.
    pattern: Vec<usize>,
    /// For each owner, its places in the pattern.
    turns: Vec<Vec<usize>>,
    /// For each place in the pattern, how many earlier places have the same owner.
    earlier: Vec<usize>,
}

/// One block of an [`Axis`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// Who holds it.
    pub owner: usize,
    /// Its indices in the whole matrix.
    pub global: Range<usize>,
    /// Its indices at its owner.
    pub local: Range<usize>,
}

impl Axis {
    /// Gives block `k` to `pattern[k % pattern.len()]`.
    ///
    /// # Errors
    /// If `block` is 0, the pattern is empty or names an owner outside `0..parts`, or `len` is over
    /// [`Shape::MAX_SIDE`].
    pub fn new(len: usize, block: usize, parts: usize, pattern: Vec<usize>) -> Result<Self> {
        if len > Shape::MAX_SIDE {
            let limit = Shape::MAX_SIDE;
            return Err(Error::invalid(format_args!("{len} rows or columns are over the limit of {limit}")));
        }
        if block == 0 {
            return Err(Error::invalid("the block size must be at least 1"));
        }
        if pattern.is_empty() || pattern.iter().any(|&owner| owner >= parts) {
            return Err(Error::invalid(format_args!("every block needs an owner below {parts}")));
        }
        let mut turns = vec![Vec::new(); parts];
        let mut earlier = Vec::with_capacity(pattern.len());
        for (place, &owner) in pattern.iter().enumerate() {
            earlier.push(turns[owner].len());
            turns[owner].push(place);
        }
        Ok(Self { len, block: block.min(len.max(1)), pattern, turns, earlier })
    }

    /// Deals the blocks round-robin, as ScaLAPACK does.
    ///
    /// # Errors
    /// As [`Axis::new`].
    pub fn cyclic(len: usize, block: usize, parts: usize) -> Result<Self> {
        Self::new(len, block, parts, (0..parts).collect())
    }

    /// The number of indices.
    pub fn size(&self) -> usize {
        self.len
    }

    /// The length of every block but the last.
    pub fn block_size(&self) -> usize {
        self.block
    }

    /// The number of blocks.
    pub fn block_count(&self) -> usize {
        self.len.div_ceil(self.block)
    }

    /// The number of owners.
    pub fn parts(&self) -> usize {
        self.turns.len()
    }

    /// The owners of the first blocks, which then repeat.
    pub fn pattern(&self) -> &[usize] {
        &self.pattern
    }

    /// The block with this number.
    pub fn block(&self, number: usize) -> Block {
        let start = number * self.block;
        let len = self.block.min(self.len.saturating_sub(start));
        let (owner, local) = self.locate(start);
        Block { owner, global: start..start + len, local: local..local + len }
    }

    /// The blocks of `owner`, in order.
    pub fn blocks_of(&self, owner: usize) -> impl Iterator<Item = Block> + Clone {
        let starts = (0..self.local_len(owner)).step_by(self.block);
        starts.map(move |local| self.block(self.global(owner, local) / self.block))
    }

    /// The global indices of `owner`, in order.
    pub fn indices_of(&self, owner: usize) -> impl Iterator<Item = usize> + Clone {
        self.blocks_of(owner).flat_map(|block| block.global)
    }

    /// The owner of `index`, and its local index there.
    #[inline]
    pub fn locate(&self, index: usize) -> (usize, usize) {
        if self.turns.len() == 1 {
            return (0, index);
        }
        let (number, within) = (index / self.block, index % self.block);
        let period = self.pattern.len();
        let (laps, place) = if number < period { (0, number) } else { (number / period, number % period) };
        let owner = self.pattern[place];
        (owner, (laps * self.turns[owner].len() + self.earlier[place]) * self.block + within)
    }

    /// The global index of `owner`'s index `local`.
    ///
    /// # Panics
    /// If `owner` has no blocks.
    pub fn global(&self, owner: usize, local: usize) -> usize {
        let turns = &self.turns[owner];
        let (number, within) = (local / self.block, local % self.block);
        (number / turns.len() * self.pattern.len() + turns[number % turns.len()]) * self.block + within
    }

    /// How many indices `owner` has.
    pub fn local_len(&self, owner: usize) -> usize {
        self.count_below(owner, self.len)
    }

    /// How many of `owner`'s indices are less than `index`.
    pub fn count_below(&self, owner: usize, index: usize) -> usize {
        let (number, within) = (index / self.block, index % self.block);
        let (laps, place) = (number / self.pattern.len(), number % self.pattern.len());
        let turns = &self.turns[owner];
        let whole = laps * turns.len() + turns.partition_point(|&turn| turn < place);
        whole * self.block + if self.pattern[place] == owner { within } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_indices_count_each_owners_indices_in_order() {
        for pattern in [vec![0, 1, 2], vec![2, 2, 0], vec![1], vec![0, 1, 0, 0, 2, 1, 1]] {
            for (len, block) in [(0, 3), (1, 1), (23, 1), (23, 4), (24, 4), (23, 100)] {
                let axis = Axis::new(len, block, 3, pattern.clone()).unwrap();
                let mut held = [vec![], vec![], vec![]];
                for index in 0..len {
                    let owner = pattern[index / block % pattern.len()];
                    assert_eq!(axis.locate(index), (owner, held[owner].len()));
                    assert_eq!(axis.global(owner, held[owner].len()), index);
                    assert!((0..3).all(|part| axis.count_below(part, index) == held[part].len()));
                    held[owner].push(index);
                }
                for (owner, held) in held.iter().enumerate() {
                    assert_eq!(&axis.indices_of(owner).collect::<Vec<_>>(), held);
                }
            }
        }
    }
}
