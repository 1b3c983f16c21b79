//! The memory that the ring and the doorbell are made of. The loom models put checked cells in its place.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
pub(super) use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// Bytes that two processes take turns at.
#[repr(transparent)]
pub(super) struct SharedBytes<const N: usize>(UnsafeCell<[u8; N]>);

// SAFETY: both methods leave it to their callers to rule out races.
unsafe impl<const N: usize> Sync for SharedBytes<N> {}

impl<const N: usize> SharedBytes<N> {
    /// Asks the processor to fetch the first cache line for writing. It changes nothing.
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

    /// # Safety
    /// Nobody else reads or writes that range meanwhile.
    #[inline(always)]
    pub unsafe fn write(&self, at: usize, bytes: &[u8]) {
        assert!(at <= N && bytes.len() <= N - at);
        // SAFETY: in bounds, and ours alone by the caller's promise.
        unsafe { self.0.get().cast::<u8>().add(at).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// # Safety
    /// Nobody writes that range meanwhile.
    #[inline(always)]
    pub unsafe fn read<R>(&self, at: usize, len: usize, read: impl FnOnce(&[u8]) -> R) -> R {
        assert!(at <= N && len <= N - at);
        // SAFETY: in bounds, and unchanging by the caller's promise.
        read(unsafe { std::slice::from_raw_parts(self.0.get().cast::<u8>().add(at), len) })
    }
}
