//! Test matrices that are the same on any layout and rank count.

use tierlink::Comm;

use crate::entry::Entry;
use crate::{Dense, Error, Layout, Result, Sparse, check_memory};

/// An endless matrix of pseudo-random entries, uniform in `-0.5..0.5`.
///
/// An entry is a hash of the seed and its position, so any rank can compute it, at any time.
#[derive(Clone, Copy, Debug)]
pub struct Random {
    key: u64,
}

impl Random {
    /// The matrix that `seed` names.
    pub fn new(seed: u64) -> Self {
        Self { key: mix(seed) }
    }

    /// One entry. Not collective.
    #[inline]
    pub fn entry(self, row: usize, col: usize) -> f64 {
        (self.bits(row, col) >> 11) as f64 / (1_u64 << 53) as f64 - 0.5
    }

    #[inline]
    fn bits(self, row: usize, col: usize) -> u64 {
        mix(self.key.wrapping_add(((col as u64) << 32 | row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
    }

    /// The top left corner, in the layout's shape.
    ///
    /// # Errors
    /// As [`Dense::zeros`].
    pub fn dense(self, comm: &Comm, layout: Layout) -> Result<Dense> {
        Dense::from_fn(comm, layout, |row, col| self.entry(row, col))
    }

    /// Exactly `entries` entries of that corner. Rows get equal numbers, at scattered columns.
    ///
    /// # Errors
    /// If the shape has fewer positions, the layout is for another rank count, or memory is short.
    pub fn sparse(self, comm: &Comm, layout: Layout, entries: u64) -> Result<Sparse> {
        layout.check_ranks(comm)?;
        let shape = layout.shape();
        if entries > shape.area() {
            return Err(Error::invalid(format_args!("a {shape} matrix cannot have {entries} entries")));
        }
        let rows = layout.local_shape(comm.rank()).rows as u64;
        check_memory(comm, (entries / comm.size() as u64).saturating_mul(28).saturating_add(rows * 8))?;

        let (grid_row, grid_col) = layout.place_of(comm.rank());
        let before = |row: usize| (u128::from(entries) * row as u128 / shape.rows as u128) as usize;
        let scatter = Self::new(self.key);
        let mut own = Vec::new();
        for (i, row) in layout.rows().indices_of(grid_row).enumerate() {
            // One entry in each of `count` equal stretches of the row, so that none repeats.
            let count = before(row + 1) - before(row);
            for k in 0..count {
                let (start, end) = (shape.cols * k / count, shape.cols * (k + 1) / count);
                let col = start + scatter.bits(row, k) as usize % (end - start);
                let (owner, j) = layout.cols().locate(col);
                if owner == grid_col {
                    own.push(Entry::new(i, j, self.entry(row, col)));
                }
            }
        }
        Ok(Sparse::assemble(comm, layout, &own))
    }
}

/// The output function of SplitMix64.
#[inline]
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
