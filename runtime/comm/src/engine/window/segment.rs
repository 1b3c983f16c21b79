//! The mapping that holds the locks of one or more ranks' parts of a window, and then any memory that we allocate.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use crate::memory::SpanMut;

/// About a microsecond, which outlasts an update of a few elements and is less than sleeping costs.
const TRIES_BEFORE_SLEEP: usize = 32;

/// The locks of one rank's part. The alignment keeps those of two ranks off one pair of cache lines.
#[repr(C, align(128))]
pub(super) struct Locks {
    /// The lock that the program takes; see [`Part`](super::Part).
    pub word: AtomicU64,
    /// Makes updates atomic.
    mutex: RobustMutex,
    /// A mutex is not fair: a thread that updates in a loop takes it again before a sleeper has woken. So a thread holds the
    /// turnstile and sets the flag while it waits for the mutex, and others then queue behind it.
    turnstile: RobustMutex,
    has_waiter: AtomicBool,
}

impl Locks {
    /// Runs `update`, which must not wait for anything, while no other thread of any rank runs one.
    #[inline(always)]
    pub fn atomically<R>(&self, update: impl FnOnce() -> R) -> R {
        let _held = self.try_lock().unwrap_or_else(|| self.lock());
        update()
    }

    #[inline(always)]
    fn try_lock(&self) -> Option<Held<'_>> {
        if self.has_waiter.load(Relaxed) { None } else { self.mutex.try_lock() }
    }

    #[cold]
    fn lock(&self) -> Held<'_> {
        for _ in 0..TRIES_BEFORE_SLEEP {
            std::hint::spin_loop();
            if let Some(held) = self.try_lock() {
                return held;
            }
        }
        let _turn = self.turnstile.lock();
        self.has_waiter.store(true, Relaxed);
        let held = self.mutex.lock();
        self.has_waiter.store(false, Relaxed);
        held
    }
}

/// A mutex between processes, which the kernel releases if its holder dies. [`Segment::create`] initialises it.
#[repr(transparent)]
struct RobustMutex(UnsafeCell<libc::pthread_mutex_t>);

struct Held<'m>(&'m RobustMutex);

impl RobustMutex {
    fn lock(&self) -> Held<'_> {
        // SAFETY: the maker of the segment initialised the mutex before any other rank could map it.
        self.taken(unsafe { libc::pthread_mutex_lock(self.0.get()) })
    }

    #[inline(always)]
    fn try_lock(&self) -> Option<Held<'_>> {
        // SAFETY: as in `lock`.
        let code = unsafe { libc::pthread_mutex_trylock(self.0.get()) };
        (code != libc::EBUSY).then(|| self.taken(code))
    }

    #[inline(always)]
    fn taken(&self, code: libc::c_int) -> Held<'_> {
        // What a lost rank was updating is unspecified, and the loss is reported by other means.
        if code == libc::EOWNERDEAD {
            // SAFETY: this thread holds the mutex.
            unsafe { libc::pthread_mutex_consistent(self.0.get()) };
        }
        Held(self)
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this thread holds the mutex.
        unsafe { libc::pthread_mutex_unlock(self.0.0.get()) };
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
                let Locks { mutex, turnstile, .. } = segment.locks(part);
                check(libc::pthread_mutex_init(mutex.0.get(), attributes))?;
                check(libc::pthread_mutex_init(turnstile.0.get(), attributes))?;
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

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn a_thread_that_updates_in_a_loop_does_not_pass_one_that_waits() {
        let segment = Segment::create(None, Segment::memory_offset(1), 1).unwrap();
        let (has_run, deadline) = (AtomicBool::new(false), Instant::now() + Duration::from_secs(60));
        std::thread::scope(|scope| {
            let locks = segment.locks(0);
            locks.atomically(|| {
                scope.spawn(|| segment.locks(0).atomically(|| has_run.store(true, Relaxed)));
                while !locks.has_waiter.load(Relaxed) && Instant::now() < deadline {
                    std::thread::yield_now();
                }
            });
            assert!(locks.atomically(|| has_run.load(Relaxed)));
        });
    }
}
