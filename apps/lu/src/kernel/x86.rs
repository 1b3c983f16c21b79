//! Code for AVX-512 and AVX2, chosen at run time. A tile's sums stay in registers from the first term to the last.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::sync::LazyLock;

use bytemuck::cast_slice;
use faer::MatMut;

use super::tile::{Ahead, LINE_BYTES, TILE_COLS, TileKernel};
use crate::number::Number;

/// Set to 1, it leaves AVX-512 unused.
const NO_AVX512: &str = "TIERLINK_LU_NO_AVX512";

static HAS_AVX512: LazyLock<bool> = LazyLock::new(|| {
    let is_refused = std::env::var_os(NO_AVX512).is_some_and(|value| !value.is_empty() && value != "0");
    is_x86_feature_detected!("avx512f") && !is_refused
});

#[inline]
fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

/// The bytes of a core's second-level cache. Intel's and AMD's processors both state them in this leaf of CPUID.
pub(super) fn second_level_bytes() -> Option<usize> {
    const LEAF: u32 = 0x8000_0006;
    let kib = (__cpuid(0x8000_0000).eax >= LEAF).then(|| __cpuid(LEAF).ecx >> 16)?;
    (kib > 0).then_some(kib as usize * 1024)
}

/// Does `work`, compiled for the widest vectors of this processor as far as it is inlined.
#[inline]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[target_feature(enable = "avx512f")]
    fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    #[target_feature(enable = "avx2,fma")]
    fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    if *HAS_AVX512 {
        // SAFETY: the processor has the feature that the function enables.
        unsafe { with_avx512(work) }
    } else if has_avx2() {
        // SAFETY: the processor has the features that the function enables.
        unsafe { with_avx2(work) }
    } else {
        work()
    }
}

/// Starts to bring the line at `address` into the cache. The address need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither faults nor changes memory.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

/// The kernels that this processor can run, the fastest first.
pub(super) fn kernels<T: Number>() -> impl Iterator<Item = TileKernel<T>> {
    let avx512 = HAS_AVX512.then_some(TileKernel {
        rows: 4 * size_of::<__m512>() / size_of::<T>(),
        // SAFETY: the processor has the feature that the functions enable.
        subtract: |c, a, b, ahead| unsafe {
            if T::IS_SINGLE { avx512_f32(c, a, b, ahead) } else { avx512_f64(c, a, b, ahead) }
        },
    });
    let avx2 = has_avx2().then_some(TileKernel {
        rows: 2 * size_of::<__m256>() / size_of::<T>(),
        // SAFETY: the processor has the features that the functions enable.
        subtract: |c, a, b, ahead| unsafe {
            if T::IS_SINGLE { avx2_f32(c, a, b, ahead) } else { avx2_f64(c, a, b, ahead) }
        },
    });
    avx512.into_iter().chain(avx2)
}

/// Terms in one turn of a kernel's loop. With AVX2 a term takes six cycles, in which a core that starts four
/// instructions a cycle has no room for the loop's own.
const UNROLLED: usize = 4;

macro_rules! tile_kernel {
    ($name:ident, $features:literal, $vectors:literal x $lanes:literal x $real:ty,
        $splat:ident, $load:ident, $store:ident, $multiply_add:ident, $subtract:ident) => {
        /// A complex tile is taken as a real one of twice the rows; see [`TileKernel`].
        #[target_feature(enable = $features)]
        fn $name<T: Number>(c: MatMut<T>, a: &[T], b: &[T], ahead: Ahead) {
            const ROWS: usize = $vectors * $lanes;
            const BYTES: usize = ROWS * size_of::<$real>();
            assert!(c.nrows() * size_of::<T>() == BYTES && c.ncols() == TILE_COLS && c.row_stride() == 1);
            let (origin, stride) = (c.as_ptr_mut(), c.col_stride());
            let column = |j: usize| origin.wrapping_offset(j as isize * stride).cast::<$real>();

            let mut sums = [[$splat(0.0); $vectors]; TILE_COLS];
            let mut add_term = |a: &[[$real; ROWS]], b: &[$real], term: usize| {
                // SAFETY: `a[term]` has `ROWS` values, and these are its `v`th `$lanes`.
                let load = |v: usize| unsafe { $load(a[term].as_ptr().add(v * $lanes)) };
                let a: [_; $vectors] = std::array::from_fn(load);
                for j in 0..TILE_COLS {
                    let b = $splat(b[(term / T::PARTS * TILE_COLS + j) * T::PARTS + term % T::PARTS]);
                    for v in 0..$vectors {
                        sums[j][v] = $multiply_add(a[v], b, sums[j][v]);
                    }
                }
            };
            let (a, last_a) = cast_slice::<T, $real>(a).as_chunks::<ROWS>().0.as_chunks::<UNROLLED>();
            let (b, last_b) = cast_slice::<T, $real>(b).as_chunks::<{ UNROLLED * TILE_COLS }>();
            let (mut turns, mut next) = (a.iter().zip(b), ahead.start);
            macro_rules! turn {
                ($a:ident, $b:ident) => {
                    _mm_prefetch::<_MM_HINT_T1>(next.cast());
                    next = next.wrapping_add(UNROLLED * ahead.bytes_per_term);
                    add_term($a, $b, 0);
                    add_term($a, $b, 1);
                    add_term($a, $b, 2);
                    add_term($a, $b, 3);
                };
            }
            // C comes from main memory, and is not needed until the end. Asking for all of it at once would fill the
            // queue of misses, and hold up A. A column may start within a line.
            for j in 0..TILE_COLS {
                for line in 0..BYTES / LINE_BYTES {
                    prefetch(column(j).wrapping_byte_add(line * LINE_BYTES));
                }
                prefetch(column(j).wrapping_add(ROWS - 1));
                if let Some((a, b)) = turns.next() {
                    turn!(a, b);
                }
            }
            for (a, b) in turns {
                turn!(a, b);
            }
            for term in 0..last_a.len() {
                add_term(last_a, last_b, term);
            }
            for j in 0..TILE_COLS {
                for v in 0..$vectors {
                    let c = column(j).wrapping_add(v * $lanes);
                    // SAFETY: by the assertion these lanes are within the tile, which we borrow exclusively.
                    unsafe { $store(c, $subtract($load(c), sums[j][v])) };
                }
            }
        }
    };
}

tile_kernel!(avx512_f64, "avx512f", 4 x 8 x f64,
    _mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, _mm512_fmadd_pd, _mm512_sub_pd);
tile_kernel!(avx512_f32, "avx512f", 4 x 16 x f32,
    _mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_fmadd_ps, _mm512_sub_ps);
tile_kernel!(avx2_f64, "avx2,fma", 2 x 4 x f64,
    _mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, _mm256_fmadd_pd, _mm256_sub_pd);
tile_kernel!(avx2_f32, "avx2,fma", 2 x 8 x f32,
    _mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_fmadd_ps, _mm256_sub_ps);
