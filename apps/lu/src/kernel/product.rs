//! `C -= A B` in the manner of Goto and van de Geijn: both factors are copied into the order in which a
//! tile kernel reads them, in blocks that fit the caches. Threads share the copy of B, and take blocks of A in turn.
//!
//! It exists because faer's product is much slower at the update's shapes; see docs/performance.md.

use std::sync::LazyLock;

use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef};

use super::columns::{by_rows, spans};
use super::team::{Aside, Team};
use super::tile::{TILE_COLS, TileKernel, aligned, pack_cols};
use super::{CountFlops, product_flops, second_level_bytes, vectorized};
use crate::number::Number;

/// The bytes of a column of B that are summed in one pass. A tile's strip of B is then 12 KiB, which leaves over half
/// of any first-level cache to A and C.
const DEPTH_BYTES: usize = 2048;
/// The columns of B that pass by a block of A. Packing that block then adds under 1%.
const PACKED_COLS: usize = 4098;
/// The columns that a thread packs before it takes more.
const PACKED_AT_ONCE: usize = 32 * TILE_COLS;
/// A larger block of A gains nothing: B is then read once for every 256 or more operations on each of its values.
const MAX_BLOCK_BYTES: usize = 512 << 10;
/// With few terms, C is most of the traffic, and this many rows are runs long enough for the prefetchers.
const MAX_BLOCK_ROWS: usize = 512;

/// The bytes of a packed block of A. It stays in the second-level cache, beside the B and C that stream through.
/// The smallest such cache among processors with AVX2 has 256 KiB.
static BLOCK_BYTES: LazyLock<usize> =
    LazyLock::new(|| (second_level_bytes().unwrap_or(256 << 10) / 2).min(MAX_BLOCK_BYTES));

/// A bound on the packed copies for `cols` columns and `depth` terms, with values of `value_bytes`.
pub(crate) fn packed_bytes(cols: usize, depth: usize, value_bytes: usize, threads: usize) -> u64 {
    let depth_bytes = (depth * value_bytes).min(DEPTH_BYTES);
    let block = (2 * MAX_BLOCK_ROWS * depth_bytes).min(MAX_BLOCK_BYTES);
    ((cols + TILE_COLS).min(PACKED_COLS) * depth_bytes + threads * block) as u64
}

/// `c -= a * b`, for column-major matrices. `shared` is for the copy of B.
pub(super) fn subtract<T: Number>(
    kernel: TileKernel<T>,
    (mut team, shared): (Team<Vec<T>>, &mut Vec<T>),
    mut c: MatMut<T>,
    (a, b): (MatRef<T>, MatRef<T>),
    mut aside: Aside,
    count: CountFlops,
) {
    // Pieces of equal size, so that the last is not too thin to be efficient.
    let even = |len: usize, most: usize| len.div_ceil(len.div_ceil(most));
    for (j, cols) in spans(c.ncols(), even(c.ncols(), PACKED_COLS).next_multiple_of(TILE_COLS)) {
        for (k, depth) in spans(a.ncols(), even(a.ncols(), DEPTH_BYTES / size_of::<T>())) {
            let packed = aligned(shared, cols.next_multiple_of(TILE_COLS) * depth);
            let pieces = spans(cols, PACKED_AT_ONCE).zip(packed.chunks_mut(PACKED_AT_ONCE * depth));
            team.share(pieces, None, |_, ((first, len), packed)| {
                pack_cols(b.submatrix(k, j + first, depth, len), packed)
            });

            let cached = (*BLOCK_BYTES / (T::PARTS * depth * size_of::<T>())).min(MAX_BLOCK_ROWS);
            let height = (cached.min(team.piece_of(c.nrows())) / kernel.rows).max(1) * kernel.rows;
            let (blocks, b) = (by_rows(c.rb_mut().subcols_mut(j, cols), height), &*packed);
            team.share(blocks, aside.take(), |buffer, (i, c)| {
                let (a, flops) =
                    (a.submatrix(i, k, c.nrows(), depth), product_flops::<T>(c.nrows(), cols, depth));
                let a = vectorized(
                    #[inline(always)]
                    || kernel.pack_rows(a, buffer),
                );
                kernel.sweep(c, a, b, depth);
                count(flops);
            });
        }
    }
}
