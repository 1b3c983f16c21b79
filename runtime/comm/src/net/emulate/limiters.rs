//! For each emulated wire of a site, the time until which it is taken, in memory that the site's ranks share.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::net::unix;

pub(in crate::net) struct Limiters {
    memory: OwnedFd,
    busy_until: NonNull<[AtomicU64]>,
}

// SAFETY: the mapping is owned, and holds only atomics.
unsafe impl Send for Limiters {}
// SAFETY: as above.
unsafe impl Sync for Limiters {}

impl Limiters {
    pub(super) fn create(wires: usize) -> io::Result<Self> {
        Self::map(unix::sealed_memory(wires * size_of::<AtomicU64>())?, wires)
    }

    /// Maps what another rank has created.
    pub(super) fn map(memory: OwnedFd, wires: usize) -> io::Result<Self> {
        let bytes = wires * size_of::<AtomicU64>();
        if rustix::fs::fstat(&memory)?.st_size != bytes as i64 {
            return Err(io::Error::other("the site's limiters are for another topology"));
        }
        // SAFETY: the kernel picks the address, so the new mapping overlaps nothing.
        let start = unsafe {
            mmap(null_mut(), bytes, ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED, &memory, 0)
        }?;
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self { memory, busy_until: NonNull::slice_from_raw_parts(start, wires) })
    }

    /// Takes `wire` for `duration`, as soon from `earliest` as it is free, and says when that is.
    pub(super) fn reserve(&self, wire: usize, earliest: u64, duration: u64) -> u64 {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and cannot shrink, being sealed.
        // Any bits are a valid `AtomicU64`, and every process reaches them as one.
        let busy_until = unsafe { self.busy_until.as_ref() };
        let before =
            busy_until[wire].update(Relaxed, Relaxed, |busy| busy.max(earliest).saturating_add(duration));
        before.max(earliest)
    }
}

impl AsFd for Limiters {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.memory.as_fd()
    }
}

impl Drop for Limiters {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `map`, and no reference into it outlives a call.
        let _ = unsafe {
            munmap(self.busy_until.as_ptr().cast(), self.busy_until.len() * size_of::<AtomicU64>())
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_mappings_queue_for_one_wire() {
        let first = Limiters::create(2).unwrap();
        let second = Limiters::map(first.memory.try_clone().unwrap(), 2).unwrap();
        assert_eq!(first.reserve(0, 100, 50), 100);
        assert_eq!(second.reserve(0, 120, 50), 150);
        assert_eq!(second.reserve(1, 120, 50), 120);
        assert_eq!(first.reserve(0, 500, 50), 500);
    }
}
