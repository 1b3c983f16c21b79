//! Tile kernels for AVX-512 and AVX2. A tile's sums stay in registers from the first term to the last.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use faer::MatMut;

use super::packed::{TILE_COLS, TileKernel};

/// The kernels that this processor can run, the fastest first.
pub(super) fn kernels() -> impl Iterator<Item = TileKernel> {
    let avx512 = is_x86_feature_detected!("avx512f").then_some(TileKernel {
        rows: 32,
        // SAFETY: the processor has the feature that the function enables.
        subtract: |c, a, b| unsafe { subtract_avx512(c, a, b) },
    });
    let avx2 = (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(TileKernel {
        rows: 8,
        // SAFETY: the processor has the features that the function enables.
        subtract: |c, a, b| unsafe { subtract_avx2(c, a, b) },
    });
    avx512.into_iter().chain(avx2)
}

macro_rules! tile_kernel {
    ($name:ident, $features:literal, $vectors:literal x $lanes:literal,
        $splat:ident, $load:ident, $store:ident, $multiply_add:ident, $subtract:ident) => {
        #[target_feature(enable = $features)]
        fn $name(c: MatMut<f64>, a: &[f64], b: &[f64]) {
            const ROWS: usize = $vectors * $lanes;
            assert!(c.nrows() == ROWS && c.ncols() == TILE_COLS && c.row_stride() == 1);
            let (origin, stride) = (c.as_ptr_mut(), c.col_stride());
            let at = |j: usize, row: usize| origin.wrapping_offset(j as isize * stride).wrapping_add(row);

            // C comes from main memory, and is not needed until the end.
            for j in 0..TILE_COLS {
                for row in (0..ROWS).step_by(8) {
                    _mm_prefetch::<_MM_HINT_T1>(at(j, row).cast());
                }
            }
            let mut sums = [[$splat(0.0); $vectors]; TILE_COLS];
            for (a, b) in a.as_chunks::<ROWS>().0.iter().zip(b.as_chunks::<TILE_COLS>().0) {
                // SAFETY: `a` has `ROWS` values, and these are its `v`th `$lanes`.
                let a: [_; $vectors] = std::array::from_fn(|v| unsafe { $load(a.as_ptr().add(v * $lanes)) });
                for j in 0..TILE_COLS {
                    let b = $splat(b[j]);
                    for v in 0..$vectors {
                        sums[j][v] = $multiply_add(a[v], b, sums[j][v]);
                    }
                }
            }
            for j in 0..TILE_COLS {
                for v in 0..$vectors {
                    let c = at(j, v * $lanes);
                    // SAFETY: by the assertion these lanes are within the tile, which we borrow exclusively.
                    unsafe { $store(c, $subtract($load(c), sums[j][v])) };
                }
            }
        }
    };
}

tile_kernel!(subtract_avx512, "avx512f", 4 x 8,
    _mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, _mm512_fmadd_pd, _mm512_sub_pd);
tile_kernel!(subtract_avx2, "avx2,fma", 2 x 4,
    _mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, _mm256_fmadd_pd, _mm256_sub_pd);
