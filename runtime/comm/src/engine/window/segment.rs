//! The mapping that holds the locks of one or more ranks' parts of a window, and then any memory that we allocate.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr;
use std::sync::atomic::AtomicU64;

use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use crate::memory::SpanMut;

/// The locks of one rank's part. The alignment keeps those of two ranks off one pair of cache lines.
#[repr(C, align(128))]
pub(super) struct Locks {
    /// The lock that the program takes; see [`Part`](super::Part).
    pub word: AtomicU64,
    /// Makes updates atomic. It is a robust mutex, which the kernel releases if its holder dies.
    mutex: UnsafeCell<libc::pthread_mutex_t>,
}

impl Locks {
    /// Runs `update`, which must not wait for anything, while no other thread of any rank runs one.
    #[inline(always)]
    pub fn atomically<R>(&self, update: impl FnOnce() -> R) -> R {
        struct Held<'l>(&'l Locks);
        impl Drop for Held<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: this thread holds the mutex.
                unsafe { libc::pthread_mutex_unlock(self.0.mutex.get()) };
            }
        }
        // SAFETY: the maker of the segment initialised the mutex before any other rank could map it.
        unsafe {
            // What a lost rank was updating is unspecified, and the loss is reported by other means.
            if libc::pthread_mutex_lock(self.mutex.get()) == libc::EOWNERDEAD {
                libc::pthread_mutex_consistent(self.mutex.get());
            }
        }
        let _held = Held(self);
        update()
    }
}

#[derive(Debug)]
pub(crate) struct Segment {
    start: *mut u8,
    len: usize,
    parts: usize,
}

// SAFETY: the mapping is reached only through atomics, the mutexes and views.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// Where the memory begins, behind the locks of so many parts.
    pub fn memory_offset(parts: usize) -> usize {
        (parts * size_of::<Locks>()).next_multiple_of(rustix::param::page_size())
    }

    /// A new segment of `len` bytes, in a new file of that length or else private to this process.
    pub fn create(file: Option<&OwnedFd>, len: usize, parts: usize) -> io::Result<Self> {
        let segment = Self::map(file, len, parts)?;
        let check = |code| if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) };
        let mut attributes = MaybeUninit::uninit();
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the attributes are initialised first, and nobody else has the mutexes yet. On Linux the attributes hold
        // nothing that must be destroyed.
        unsafe {
            check(libc::pthread_mutexattr_init(attributes))?;
            check(libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED))?;
            check(libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST))?;
            for part in 0..parts {
                check(libc::pthread_mutex_init(segment.locks(part).mutex.get(), attributes))?;
            }
        }
        Ok(segment)
    }

    /// The segment that another rank has created in `file`.
    pub fn open(file: &OwnedFd, len: usize, parts: usize) -> io::Result<Self> {
        if (rustix::fs::fstat(file)?.st_size as u64) < len as u64 {
            return Err(io::Error::other("the shared memory is too small"));
        }
        Self::map(Some(file), len, parts)
    }

    fn map(file: Option<&OwnedFd>, len: usize, parts: usize) -> io::Result<Self> {
        assert!(len >= Self::memory_offset(parts), "a segment has room for its locks");
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice. A file's size is sealed.
        let start = unsafe {
            match file {
                Some(file) => mmap(ptr::null_mut(), len, access, MapFlags::SHARED, file, 0),
                None => mmap_anonymous(ptr::null_mut(), len, access, MapFlags::PRIVATE),
            }
        }?;
        Ok(Self { start: start.cast(), len, parts })
    }

    #[inline(always)]
    pub(super) fn locks(&self, part: usize) -> &Locks {
        assert!(part < self.parts);
        // SAFETY: inside the mapping, which is aligned to a page, and any bytes are valid.
        unsafe { &*self.start.cast::<Locks>().add(part) }
    }

    /// A view that must not be used once the segment is dropped.
    pub(super) fn memory(&self, range: Range<usize>) -> SpanMut<'static> {
        assert!(
            Self::memory_offset(self.parts) <= range.start
                && range.start <= range.end
                && range.end <= self.len
        );
        // SAFETY: inside the mapping. A part holds its segment, and the engine drops its views before the part.
        unsafe { SpanMut::from_raw(self.start.add(range.start), range.len()) }
    }

    /// The address of a byte of the segment.
    pub fn address(&self, offset: usize) -> *mut u8 {
        self.start.wrapping_add(offset)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: the last part is gone, and with it every view.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}
