//! The memory that the ring and the doorbell are made of. The loom models put checked cells in its place.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
pub(super) use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// A byte that processes take turns at.
#[repr(transparent)]
pub(super) struct SharedByte(UnsafeCell<u8>);

// SAFETY: `read` and `write` leave it to their callers to rule out races.
unsafe impl Sync for SharedByte {}

impl SharedByte {
    /// Asks the processor to fetch its cache line for writing. It changes nothing.
    #[inline(always)]
    pub fn prefetch_for_write(&self) {
        // SAFETY: a prefetch has no effect that a program can see.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) self.0.get(), options(nostack, preserves_flags, readonly));
        }
    }

    /// As `prefetch_for_write`, for reading.
    #[inline(always)]
    pub fn prefetch(&self) {
        // SAFETY: a prefetch has no effect that a program can see.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("prefetcht0 [{}]", in(reg) self.0.get(), options(nostack, preserves_flags, readonly));
        }
    }
}

/// Copies `bytes` to the start of `cells`.
///
/// # Safety
/// Nobody else reads or writes those cells meanwhile.
#[inline(always)]
pub(super) unsafe fn write(cells: &[SharedByte], bytes: &[u8]) {
    let start = cells[..bytes.len()].as_ptr().cast::<u8>().cast_mut();
    // SAFETY: in bounds, within `UnsafeCell`s, and ours alone by the caller's promise.
    unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
}

/// As [`write()`], but past the caches where the processor can do that.
///
/// # Safety
/// As for [`write()`].
pub(super) unsafe fn write_non_temporal(cells: &[SharedByte], bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    let (cells, bytes) = {
        use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

        let start = cells[..bytes.len()].as_ptr().cast::<__m128i>().cast_mut();
        let words = if start.is_aligned() { bytes.len() / size_of::<__m128i>() } else { 0 };
        // SAFETY: in bounds, aligned, and ours alone. The fence orders these stores before all later ones, as ordinary
        // stores are.
        unsafe {
            for word in 0..words {
                _mm_stream_si128(
                    start.add(word),
                    _mm_loadu_si128(bytes.as_ptr().cast::<__m128i>().add(word)),
                );
            }
            _mm_sfence();
        }
        let done = words * size_of::<__m128i>();
        (&cells[done..], &bytes[done..])
    };
    // SAFETY: by the caller's promise.
    unsafe { write(cells, bytes) }
}

/// # Safety
/// Nobody writes the cells meanwhile.
#[inline(always)]
pub(super) unsafe fn read<R>(cells: &[SharedByte], read: impl FnOnce(&[u8]) -> R) -> R {
    // SAFETY: the same bytes, which are unchanging by the caller's promise.
    read(unsafe { std::slice::from_raw_parts(cells.as_ptr().cast::<u8>(), cells.len()) })
}
