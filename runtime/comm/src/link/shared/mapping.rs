//! A memory file that is mapped, and typed views of its parts.

#![allow(unsafe_code)]

use std::io;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

use super::cells::SharedByte;
use super::ring::Slot;

/// A type that may lie in memory which another process writes.
///
/// # Safety
/// It consists only of atomics, [`SharedByte`]s and padding, so that any bytes are a valid value.
pub(super) unsafe trait Shareable: Sync {}

// SAFETY: it is one.
unsafe impl Shareable for SharedByte {}
// SAFETY: an atomic and shared bytes.
unsafe impl Shareable for Slot {}

struct Region {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the memory is reached only as `Shareable` types, which are `Sync`.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the last view is gone, and with it every reference into the mapping.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.len) };
    }
}

/// Hands out the parts of a mapping, from its start on.
pub(super) struct Mapping {
    region: Arc<Region>,
    used: usize,
}

impl Mapping {
    /// Maps the first `len` bytes of a file whose size is sealed.
    pub fn new(file: &OwnedFd, len: usize) -> io::Result<Self> {
        if rustix::fs::fstat(file)?.st_size < len as i64 {
            return Err(io::Error::other("the peer's shared memory is too small"));
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice, of a file that cannot shrink.
        let address = unsafe { mmap(ptr::null_mut(), len, access, MapFlags::SHARED, file, 0) }
            .map_err(|errno| name_mapping_limit(len, errno))?;
        let start =
            NonNull::new(address.cast()).ok_or_else(|| io::Error::other("memory was mapped at zero"))?;
        let region = Arc::new(Region { start, len });
        // A forked child gets no rings to corrupt, even if it was made in a way that runs no fork handlers.
        // SAFETY: the range is the new mapping, and the advice changes nothing in this process.
        unsafe { madvise(address, len, Advice::LinuxDontFork) }?;
        Ok(Self { region, used: 0 })
    }

    pub fn take_slice<T: Shareable>(&mut self, count: usize) -> Mapped<[T]> {
        let pointer = NonNull::slice_from_raw_parts(self.reserve(count), count);
        Mapped { pointer, _region: self.region.clone() }
    }

    pub fn take<T: Shareable>(&mut self) -> Mapped<T> {
        Mapped { pointer: self.reserve(1), _region: self.region.clone() }
    }

    fn reserve<T>(&mut self, count: usize) -> NonNull<T> {
        let offset = self.used;
        self.used += count * size_of::<T>();
        assert!(self.used <= self.region.len, "the parts are larger than their mapping");
        // SAFETY: within the mapping.
        let pointer = unsafe { self.region.start.add(offset) }.cast();
        assert!(pointer.is_aligned());
        pointer
    }
}

/// A part of a mapping, which it keeps mapped.
pub(super) struct Mapped<T: ?Sized> {
    pointer: NonNull<T>,
    _region: Arc<Region>,
}

// SAFETY: it is a shared reference.
unsafe impl<T: ?Sized + Sync> Send for Mapped<T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Sync> Sync for Mapped<T> {}

impl<T: ?Sized> Clone for Mapped<T> {
    fn clone(&self) -> Self {
        Self { pointer: self.pointer, _region: self._region.clone() }
    }
}

impl<T: ?Sized> Deref for Mapped<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: mapped while `self` lives, aligned, and valid for any bytes.
        unsafe { self.pointer.as_ref() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot map {bytes} bytes of shared memory: {source}; raise the limit on address space (ulimit -v) or on \
     mappings (sysctl vm.max_map_count)"
)]
struct MappingLimit {
    bytes: usize,
    source: io::Error,
}

fn name_mapping_limit(bytes: usize, errno: Errno) -> io::Error {
    match errno {
        Errno::NOMEM => {
            io::Error::new(io::ErrorKind::OutOfMemory, MappingLimit { bytes, source: errno.into() })
        }
        _ => errno.into(),
    }
}
