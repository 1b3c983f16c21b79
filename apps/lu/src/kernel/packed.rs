//! `C -= A B` in the manner of Goto and van de Geijn: both factors are copied into the order in which a
//! tile kernel reads them, in blocks that fit the caches.
//!
//! It exists because faer's product is much slower at the update's shapes; see docs/lu.md.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};

use super::{column, column_mut};

/// The columns of C that a tile kernel keeps in registers.
pub(crate) const TILE_COLS: usize = 6;
const MAX_TILE_ROWS: usize = 32;
/// The most terms summed in one pass: a tile's strip of B then stays in the first-level cache.
const DEPTH: usize = 256;
/// The rows of A that stay in the second-level cache, and the columns of B that pass by them.
const CACHED_ROWS: usize = 192;
const PACKED_COLS: usize = 384;
const PACKED_ROWS: usize = 16 * CACHED_ROWS;

/// The size of the packed copies for a product whose left factor is `rows` by `depth`.
pub(crate) fn packed_bytes(rows: usize, depth: usize) -> u64 {
    (8 * depth.min(DEPTH) * (rows.min(PACKED_ROWS) + MAX_TILE_ROWS + PACKED_COLS)) as u64
}

/// Subtracts from a tile of C the product of packed strips of A and B.
#[derive(Clone, Copy)]
pub(super) struct TileKernel {
    pub rows: usize,
    pub subtract: fn(MatMut<f64>, &[f64], &[f64]),
}

pub(super) struct PackedProduct {
    kernel: TileKernel,
    a: Vec<f64>,
    b: Vec<f64>,
}

impl PackedProduct {
    /// One for each tile kernel that this processor can run, the fastest first.
    pub fn supported() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let kernels = super::x86::kernels();
        #[cfg(not(target_arch = "x86_64"))]
        let kernels = std::iter::empty();
        kernels.map(|kernel| Self { kernel, a: Vec::new(), b: Vec::new() })
    }

    /// `c -= a * b`, for column-major matrices.
    pub fn subtract(&mut self, mut c: MatMut<f64>, a: MatRef<f64>, b: MatRef<f64>) {
        for (k, depth) in spans(a.ncols(), DEPTH) {
            for (i, rows) in spans(c.nrows(), PACKED_ROWS) {
                let a = pack_rows(a.submatrix(i, k, rows, depth), self.kernel.rows, &mut self.a);
                for (j, cols) in spans(c.ncols(), PACKED_COLS) {
                    let b = pack_cols(b.submatrix(k, j, depth, cols), &mut self.b);
                    for (first, cached) in spans(rows, CACHED_ROWS) {
                        let c = c.rb_mut().submatrix_mut(i + first, j, cached, cols);
                        self.kernel.sweep(c, &a[first * depth..], b, depth);
                    }
                }
            }
        }
    }
}

impl TileKernel {
    fn sweep(self, mut c: MatMut<f64>, a: &[f64], b: &[f64], depth: usize) {
        for ((j, cols), b) in spans(c.ncols(), TILE_COLS).zip(b.chunks_exact(TILE_COLS * depth)) {
            for ((i, rows), a) in spans(c.nrows(), self.rows).zip(a.chunks_exact(self.rows * depth)) {
                let tile = c.rb_mut().submatrix_mut(i, j, rows, cols);
                if (rows, cols) == (self.rows, TILE_COLS) {
                    (self.subtract)(tile, a, b);
                } else {
                    self.subtract_at_edge(tile, a, b);
                }
            }
        }
    }

    fn subtract_at_edge(self, mut tile: MatMut<f64>, a: &[f64], b: &[f64]) {
        let mut whole = [0.0; MAX_TILE_ROWS * TILE_COLS];
        let mut whole =
            MatMut::from_column_major_slice_mut(&mut whole[..self.rows * TILE_COLS], self.rows, TILE_COLS);
        (self.subtract)(whole.rb_mut(), a, b);
        for j in 0..tile.ncols() {
            column_mut(tile.rb_mut(), j)
                .iter_mut()
                .zip(column(whole.rb(), j))
                .for_each(|(c, term)| *c += term);
        }
    }
}

/// The start and length of each piece of `0..len`.
fn spans(len: usize, piece: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).step_by(piece).map(move |start| (start, piece.min(len - start)))
}

/// `len` values of `buffer` that start on a cache line.
fn aligned(buffer: &mut Vec<f64>, len: usize) -> &mut [f64] {
    buffer.resize(buffer.len().max(len + 8), 0.0);
    let start = buffer.as_ptr().align_offset(64) % 8;
    &mut buffer[start..start + len]
}

/// Strips of `height` rows, each column by column. Zeros fill the last.
fn pack_rows<'a>(a: MatRef<f64>, height: usize, buffer: &'a mut Vec<f64>) -> &'a [f64] {
    let strip_len = height * a.ncols();
    let packed = aligned(buffer, a.nrows().div_ceil(height) * strip_len);
    for (i, rows) in spans(a.nrows(), CACHED_ROWS) {
        let strips = &mut packed[i * a.ncols()..];
        for k in 0..a.ncols() {
            for (strip, values) in column(a, k)[i..i + rows].chunks(height).enumerate() {
                let into = &mut strips[strip * strip_len + k * height..][..height];
                if values.len() == height {
                    // Copies of a fixed size need no call.
                    into.as_chunks_mut::<8>()
                        .0
                        .iter_mut()
                        .zip(values.as_chunks().0)
                        .for_each(|(into, from)| *into = *from);
                } else {
                    into[..values.len()].copy_from_slice(values);
                    into[values.len()..].fill(0.0);
                }
            }
        }
    }
    packed
}

/// Strips of [`TILE_COLS`] columns, each row by row. Repeats of the last column fill the last.
fn pack_cols<'a>(b: MatRef<f64>, buffer: &'a mut Vec<f64>) -> &'a [f64] {
    let strip_len = TILE_COLS * b.nrows();
    let packed = aligned(buffer, b.ncols().div_ceil(TILE_COLS) * strip_len);
    for ((j, cols), strip) in spans(b.ncols(), TILE_COLS).zip(packed.chunks_exact_mut(strip_len)) {
        let columns: [&[f64]; TILE_COLS] = std::array::from_fn(|at| column(b, j + at.min(cols - 1)));
        for (k, row) in strip.as_chunks_mut::<TILE_COLS>().0.iter_mut().enumerate() {
            *row = columns.map(|column| column[k]);
        }
    }
    packed
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;

    #[test]
    fn every_kernel_is_exact_on_small_integers_and_leaves_the_border_alone() {
        let integers =
            |rows, cols| Mat::from_fn(rows, cols, |i, j| ((i * 31 + j * 17 + i * j) % 13) as f64 - 6.0);
        let shapes =
            [(1, 1, 1), (32, 6, 7), (33, 7, DEPTH + 1), (PACKED_ROWS + 9, 5, 3), (193, PACKED_COLS + 1, 2)];
        for mut product in PackedProduct::supported() {
            for (m, n, k) in shapes {
                let (a, b, mut c) = (integers(m, k), integers(k, n), integers(m + 2, n + 2));
                let mut expected = c.clone();
                for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                    expected[(i + 1, j + 1)] -= (0..k).map(|at| a[(i, at)] * b[(at, j)]).sum::<f64>();
                }
                product.subtract(c.submatrix_mut(1, 1, m, n), a.as_ref(), b.as_ref());
                assert!(c == expected, "{m} x {n} x {k} in tiles of {} rows", product.kernel.rows);
            }
        }
    }
}
