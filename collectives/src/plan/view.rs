//! A strided view of many blocks, so that a script stays short however many ranks there are.

use std::ops::Range;

use super::step::{Buffer, Slot};

/// The same parts of the blocks in `rows` runs of `columns` blocks, `stride` apart.
///
/// In a buffer with a block for each rank, blocks are numbered by position, modulo the number of ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockView {
    pub buffer: Buffer,
    pub first: usize,
    columns: usize,
    rows: usize,
    stride: usize,
    first_part: usize,
    parts: usize,
}

impl BlockView {
    /// Whole blocks, of `parts` parts each.
    pub(super) fn new(buffer: Buffer, blocks: Range<usize>, parts: usize) -> Self {
        Self { buffer, first: blocks.start, columns: blocks.len(), rows: 1, stride: 0, first_part: 0, parts }
    }

    /// Some blocks of a single run, counted from its start.
    pub fn slice(self, blocks: Range<usize>) -> Self {
        Self { first: self.first + blocks.start, columns: blocks.len(), ..self }
    }

    /// One block of a single run.
    pub fn block(self, index: usize) -> Self {
        self.slice(index..index + 1)
    }

    /// Some columns of a single run, seen as a matrix with rows of `width` blocks.
    pub fn columns_of(self, width: usize, columns: Range<usize>) -> Self {
        Self { rows: self.columns / width, stride: width, ..self.slice(columns) }
    }

    /// One part of each block.
    pub fn part(self, part: usize) -> Self {
        self.parts(part..part + 1)
    }

    /// Some parts of each block, counted from its first.
    pub fn parts(self, parts: Range<usize>) -> Self {
        Self { first_part: self.first_part + parts.start, parts: parts.len(), ..self }
    }

    /// The same parts of as many blocks, in a run at the start of `other`.
    pub(super) fn moved_to(self, other: Self) -> Self {
        Self { first_part: self.first_part, parts: self.parts, ..other }
    }

    pub fn blocks(self) -> usize {
        self.rows * self.columns
    }

    /// Its size, in parts.
    pub fn all_parts(self) -> usize {
        self.blocks() * self.parts
    }

    pub(super) fn each_block(self) -> impl Iterator<Item = Self> {
        let row_starts = (0..self.rows).map(move |row| self.first + row * self.stride);
        let blocks = row_starts.flat_map(move |start| start..start + self.columns);
        blocks.map(move |first| Self { first, columns: 1, rows: 1, stride: 0, ..self })
    }

    /// From its first block to its last.
    pub(super) fn block_range(self) -> Range<usize> {
        self.first..self.first + self.rows.saturating_sub(1) * self.stride + self.columns
    }

    pub(super) fn part_range(self) -> Range<usize> {
        self.first_part..self.first_part + self.parts
    }

    pub(super) fn slot(self, block: u32) -> Slot {
        Slot { buffer: self.buffer, block, first_part: self.first_part as u32, parts: self.parts as u32 }
    }
}
