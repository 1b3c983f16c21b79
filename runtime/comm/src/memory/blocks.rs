//! A regular pattern of memory, which takes four words however long it is.

use std::ops::Range;

/// Evenly spaced blocks of memory. Their *data* is their bytes in order, without the gaps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Blocks {
    /// Where the first begins: in bytes from the start of a buffer or a window's part, or as an address in a dynamic window.
    pub offset: usize,
    /// How many there are.
    pub count: usize,
    /// The length of each.
    pub bytes: usize,
    /// The bytes from the start of one to the start of the next.
    pub stride: usize,
}

impl Blocks {
    /// One block.
    #[inline(always)]
    pub fn contiguous(offset: usize, bytes: usize) -> Self {
        Self { offset, count: 1, bytes, stride: bytes }
    }

    /// The bytes in all blocks, unless that overflows.
    #[inline(always)]
    pub(crate) fn checked_len(self) -> Option<usize> {
        self.count.checked_mul(self.bytes)
    }

    /// For blocks whose length has been checked.
    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.count * self.bytes
    }

    /// Where the last block ends, unless that overflows.
    #[inline(always)]
    pub(crate) fn end(self) -> Option<usize> {
        self.count
            .saturating_sub(1)
            .checked_mul(self.stride)?
            .checked_add(self.bytes)?
            .checked_add(self.offset)
    }

    /// Takes up to `most` bytes off the front: whole blocks if they fit, and else the start of one. `taken` counts the
    /// bytes that earlier calls took, and is less than the length.
    #[inline(always)]
    pub(crate) fn piece(self, taken: usize, most: usize) -> Self {
        if taken == 0 && self.len() <= most {
            return self;
        }
        let (block, within) = (taken / self.bytes, taken % self.bytes);
        let offset = self.offset + block * self.stride + within;
        if self.bytes > most {
            Self::contiguous(offset, most.min(self.bytes - within))
        } else {
            Self { offset, count: (most / self.bytes).min(self.count - block), ..self }
        }
    }

    /// Visits, in order, the blocks that hold `wanted` of the data. The end of a block or its start comes by itself.
    #[inline]
    pub(crate) fn for_each_within(self, mut wanted: Range<usize>, mut visit: impl FnMut(Self)) {
        while !wanted.is_empty() {
            let (block, within) = (wanted.start / self.bytes, wanted.start % self.bytes);
            let offset = self.offset + block * self.stride + within;
            let next = if within == 0 && wanted.len() >= self.bytes {
                Self { offset, count: wanted.len() / self.bytes, ..self }
            } else {
                Self::contiguous(offset, wanted.len().min(self.bytes - within))
            };
            wanted.start += next.len();
            visit(next);
        }
    }

    /// Where one of them lies.
    #[inline(always)]
    pub(crate) fn run(self, index: usize) -> Range<usize> {
        let start = self.offset + index * self.stride;
        start..start + self.bytes
    }

    /// The same blocks with no gaps between them, from `offset` on.
    #[inline(always)]
    pub(crate) fn packed_at(self, offset: usize) -> Self {
        Self { offset, stride: self.bytes, ..self }
    }
}
