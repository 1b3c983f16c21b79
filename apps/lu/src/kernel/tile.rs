//! Tile kernels, and the order in which they read the factors of a product.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};

use super::columns::{column, column_mut, spans};
use super::prefetch;
use crate::number::Number;

/// The columns of C that a tile kernel keeps in registers.
pub(crate) const TILE_COLS: usize = 6;
const MAX_TILE_ROWS: usize = 64;
pub(crate) const LINE_BYTES: usize = 64;
/// How many columns ahead packing asks for A. Its pieces are too short for the processor's own prefetchers.
const COLS_AHEAD: isize = 2;

/// Memory that a tile kernel brings into the second-level cache as it goes, for a later call.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub(super) struct Ahead {
    pub start: *const u8,
    pub bytes_per_term: usize,
}

/// Subtracts from a tile of C the product of packed strips of A and B.
///
/// The same code serves complex numbers, by Van Zee's 1m method: `a b` is `a re(b) + (i a) im(b)`, two terms with real
/// factors. So a packed strip of A has each column followed by that column times `i`.
#[derive(Clone, Copy)]
pub(super) struct TileKernel<T> {
    pub rows: usize,
    pub subtract: fn(MatMut<T>, &[T], &[T], Ahead),
}

impl<T: Number> TileKernel<T> {
    /// `c -= a * b`, for packed factors with `depth` terms.
    pub fn sweep(self, mut c: MatMut<T>, a: &[T], b: &[T], depth: usize) {
        let strips_of_a = || a.chunks_exact(T::PARTS * self.rows * depth);
        // B is too large for the second-level cache. So the tiles of each strip share the fetching of the next.
        let bytes_per_term = (TILE_COLS * size_of::<T>() / T::PARTS).div_ceil(c.nrows().div_ceil(self.rows));
        for ((j, cols), b) in spans(c.ncols(), TILE_COLS).zip(b.chunks_exact(TILE_COLS * depth)) {
            let mut ahead = Ahead { start: b.as_ptr_range().end.cast(), bytes_per_term };
            for ((i, rows), a) in spans(c.nrows(), self.rows).zip(strips_of_a()) {
                let tile = c.rb_mut().submatrix_mut(i, j, rows, cols);
                if (rows, cols) == (self.rows, TILE_COLS) {
                    (self.subtract)(tile, a, b, ahead);
                } else {
                    self.subtract_at_edge(tile, a, b, ahead);
                }
                ahead.start = ahead.start.wrapping_add(T::PARTS * depth * bytes_per_term);
            }
        }
    }

    #[inline(never)]
    fn subtract_at_edge(self, mut tile: MatMut<T>, a: &[T], b: &[T], ahead: Ahead) {
        let mut whole = [T::zeroed(); MAX_TILE_ROWS * TILE_COLS];
        let mut whole =
            MatMut::from_column_major_slice_mut(&mut whole[..self.rows * TILE_COLS], self.rows, TILE_COLS);
        (self.subtract)(whole.rb_mut(), a, b, ahead);
        for j in 0..tile.ncols() {
            let terms = column(whole.rb(), j);
            column_mut(tile.rb_mut(), j).iter_mut().zip(terms).for_each(|(c, &term)| *c += term);
        }
    }

    /// Strips of a tile's rows, each column by column. Zeros fill the last.
    #[inline(always)]
    pub fn pack_rows<'a>(self, a: MatRef<T>, buffer: &'a mut Vec<T>) -> &'a [T] {
        let (height, group) = (self.rows, LINE_BYTES / size_of::<T>());
        let strip_len = T::PARTS * height * a.ncols();
        let packed = aligned(buffer, a.nrows().div_ceil(height) * strip_len);
        for k in 0..a.ncols() {
            for (strip, values) in column(a, k).chunks(height).enumerate() {
                let start = strip * strip_len + k * T::PARTS * height;
                let (into, turned) = packed[start..start + T::PARTS * height].split_at_mut(height);
                if values.len() == height {
                    // A tile's rows are whole lines, and copies of a fixed size need no call.
                    for (into, from) in into.chunks_exact_mut(group).zip(values.chunks_exact(group)) {
                        prefetch(from.as_ptr().wrapping_offset(COLS_AHEAD * a.col_stride()));
                        into.copy_from_slice(from);
                    }
                } else {
                    into[..values.len()].copy_from_slice(values);
                    into[values.len()..].fill(T::zeroed());
                }
                turn(turned, into);
            }
        }
        packed
    }
}

/// Fills the place after a packed column of complex `values`. For real ones there is none.
#[inline(always)]
pub(super) fn turn<T: Number>(turned: &mut [T], values: &[T]) {
    if T::IS_COMPLEX {
        turned.iter_mut().zip(values).for_each(|(turned, value)| *turned = value.times_i());
    }
}

/// Strips of [`TILE_COLS`] columns, each row by row. Repeats of the last column fill the last.
pub(super) fn pack_cols<T: Number>(b: MatRef<T>, packed: &mut [T]) {
    let depth = b.nrows();
    for ((j, cols), strip) in spans(b.ncols(), TILE_COLS).zip(packed.chunks_exact_mut(TILE_COLS * depth)) {
        let columns: [&[T]; TILE_COLS] = std::array::from_fn(|at| &column(b, j + at.min(cols - 1))[..depth]);
        for (k, row) in (0..depth).zip(strip.as_chunks_mut::<TILE_COLS>().0) {
            *row = std::array::from_fn(|at| columns[at][k]);
        }
    }
}

/// `len` values of `buffer` that start on a cache line.
pub(super) fn aligned<T: Number>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    let line = LINE_BYTES / size_of::<T>();
    if buffer.len() < len + line {
        *buffer = bytemuck::zeroed_vec(len + line);
    }
    let start = buffer.as_ptr().align_offset(LINE_BYTES) % line;
    &mut buffer[start..start + len]
}
