//! Stands in for `src/link/shared/cells.rs`, with every access checked by loom.

#![allow(unsafe_code)]

use loom::cell::Cell;
pub(super) use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

#[derive(Default)]
pub(super) struct SharedByte(Cell<u8>);

// SAFETY: loom runs one thread at a time, and reports the races that this would hide.
unsafe impl Sync for SharedByte {}

impl SharedByte {
    pub fn prefetch_for_write(&self) {}

    pub fn prefetch(&self) {}
}

pub(super) unsafe fn write(cells: &[SharedByte], bytes: &[u8]) {
    cells[..bytes.len()].iter().zip(bytes).for_each(|(cell, &byte)| cell.0.set(byte));
}

pub(super) use self::write as write_non_temporal;

pub(super) unsafe fn read<R>(cells: &[SharedByte], read: impl FnOnce(&[u8]) -> R) -> R {
    read(&cells.iter().map(|cell| cell.0.get()).collect::<Vec<u8>>())
}
