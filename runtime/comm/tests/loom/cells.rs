//! Stands in for `src/link/shared/cells.rs`, with every access checked by loom.

#![allow(unsafe_code)]

use loom::cell::Cell;
pub(super) use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

pub(super) struct SharedBytes<const N: usize>(Vec<Cell<u8>>);

// SAFETY: loom runs one thread at a time, and reports the races that this would hide.
unsafe impl<const N: usize> Sync for SharedBytes<N> {}

impl<const N: usize> SharedBytes<N> {
    pub fn new() -> Self {
        Self((0..N).map(|_| Cell::new(0)).collect())
    }

    pub fn prefetch_for_write(&self) {}

    pub fn prefetch(&self) {}

    pub unsafe fn write(&self, at: usize, bytes: &[u8]) {
        self.0[at..at + bytes.len()].iter().zip(bytes).for_each(|(cell, &byte)| cell.set(byte));
    }

    pub unsafe fn read<R>(&self, at: usize, len: usize, read: impl FnOnce(&[u8]) -> R) -> R {
        read(&self.0[at..at + len].iter().map(Cell::get).collect::<Vec<u8>>())
    }
}
