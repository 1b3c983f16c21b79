//! One rank's descriptor of a file.
//!
//! On NFS every access holds a lock on its bytes. Without one, a client learns of others' writes only when it opens the
//! file, and Linux widens a write to its whole cached page, which undoes what another client wrote beside it. Taking a
//! lock drops the client's cache, holding it keeps writes exact, and releasing it sends them to the server. All that is
//! also true of a mount whose locks are local.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Direction;
use crate::error::{Class, Error, Result};

/// No data lies this far into a file, so a lock here delays no access.
const FAR: usize = 1 << 62;

pub(super) struct Storage {
    file: std::fs::File,
    name: String,
    /// A lock's kind needs a descriptor that is open in that direction. This one is allowed, and shared if it can be.
    weakest_lock: Direction,
    always_locks: bool,
    is_dirty: AtomicBool,
    /// A lock belongs to the descriptor, and so would not keep this rank's threads apart.
    lock_holder: Mutex<()>,
}

/// `action` completes "cannot".
pub(super) fn failure(action: &str, name: impl std::fmt::Display, error: &io::Error) -> Error {
    let class = match error.kind() {
        ErrorKind::NotFound => Class::NoSuchFile,
        ErrorKind::AlreadyExists => Class::FileExists,
        ErrorKind::PermissionDenied => Class::Access,
        ErrorKind::ReadOnlyFilesystem => Class::ReadOnly,
        ErrorKind::StorageFull => Class::NoSpace,
        ErrorKind::QuotaExceeded => Class::Quota,
        ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => Class::FileInUse,
        ErrorKind::InvalidFilename | ErrorKind::IsADirectory | ErrorKind::NotADirectory => Class::BadFile,
        _ if error.raw_os_error() == Some(libc::ELOOP) => Class::BadFile,
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {action} {name}: {error}"))
}

impl Storage {
    pub fn new(file: std::fs::File, path: &Path, is_readable: bool, is_named_nfs: bool) -> io::Result<Self> {
        if file.metadata()?.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        }
        Ok(Self {
            always_locks: is_named_nfs || rustix::fs::fstatfs(&file)?.f_type == rustix::fs::NFS_SUPER_MAGIC,
            file,
            name: path.display().to_string(),
            weakest_lock: if is_readable { Direction::Read } else { Direction::Write },
            is_dirty: false.into(),
            lock_holder: Mutex::new(()),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_nfs(&self) -> bool {
        self.always_locks
    }

    fn check<T>(&self, action: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| failure(action, &self.name, &error))
    }

    /// Runs an access to these bytes, under a lock if it needs one. It must not wait for another rank.
    pub fn access<T>(
        &self,
        bytes: Range<usize>,
        direction: Direction,
        is_atomic: bool,
        access: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if !(is_atomic || self.always_locks) || bytes.is_empty() {
            return access();
        }
        let _holder = self.lock_holder.lock();
        self.check("lock", self.lock(libc::F_OFD_SETLKW, Some(direction), &bytes))?;
        let result = access();
        let unlocked = self.check("unlock", self.lock(libc::F_OFD_SETLK, None, &bytes));
        result.and_then(|value| unlocked.map(|_| value))
    }

    /// Locks of the open file, since those of the process would be lost if the program closed another descriptor of it.
    /// `None` unlocks.
    #[allow(unsafe_code, reason = "rustix locks only whole files")]
    fn lock(
        &self,
        command: libc::c_int,
        kind: Option<Direction>,
        bytes: &Range<usize>,
    ) -> io::Result<libc::flock> {
        let kind = match kind {
            Some(Direction::Read) => libc::F_RDLCK,
            Some(Direction::Write) => libc::F_WRLCK,
            None => libc::F_UNLCK,
        };
        let (l_start, l_len) = (bytes.start as i64, bytes.len() as i64);
        let mut lock =
            libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
        // SAFETY: these commands read and write one `flock`.
        while unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } != 0 {
            let error = io::Error::last_os_error();
            if error.kind() != ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(lock)
    }

    /// Takes or releases a lock that stands for `token`. If that fails, other ranks only do not see it.
    pub fn show_mark(&self, token: usize, is_shown: bool) {
        let _ = self.lock(libc::F_OFD_SETLK, is_shown.then_some(self.weakest_lock), &mark(token));
    }

    pub fn sees_mark(&self, token: usize) -> bool {
        let found = self.lock(libc::F_OFD_GETLK, Some(Direction::Write), &mark(token));
        found.is_ok_and(|lock| {
            i32::from(lock.l_type) != libc::F_UNLCK && lock.l_start == mark(token).start as i64
        })
    }

    /// The size and the time of the last change, which copies that were made with care have in common.
    pub fn version(&self) -> Result<[usize; 3]> {
        let metadata = self.check("examine", self.file.metadata())?;
        Ok([metadata.len() as usize, metadata.mtime() as usize, metadata.mtime_nsec() as usize])
    }

    pub fn size(&self) -> Result<usize> {
        self.access(FAR..FAR + 1, self.weakest_lock, false, || Ok(self.version()?[0]))
    }

    pub fn set_size(&self, size: usize) -> Result<()> {
        self.is_dirty.store(true, Relaxed);
        self.check("resize", self.file.set_len(size as u64))
    }

    /// The C library writes zeros into the holes if the file system cannot reserve space, as NFS before 4.2 cannot.
    #[allow(unsafe_code, reason = "rustix has only the system call")]
    pub fn preallocate(&self, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.is_dirty.store(true, Relaxed);
        self.access(0..size, Direction::Write, false, || {
            loop {
                // SAFETY: it takes no pointer.
                match unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as i64) } {
                    0 => return Ok(()),
                    libc::EINTR => {}
                    code => return self.check("reserve space for", Err(io::Error::from_raw_os_error(code))),
                }
            }
        })
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.is_dirty.store(true, Relaxed);
        self.check("write", self.file.write_all_at(bytes, offset as u64))
    }

    /// Returns how many bytes it has read, which is fewer only at the end of the file.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < bytes.len() {
            match self.file.read_at(&mut bytes[filled..], (offset + filled) as u64) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => filled += self.check("read", result)?,
            }
        }
        Ok(filled)
    }

    /// Waits until this rank's writes are on the device.
    pub fn sync(&self) -> Result<()> {
        if !self.is_dirty.swap(false, Relaxed) {
            return Ok(());
        }
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to wait for.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            result => self.check("write", result),
        }
    }
}

fn mark(token: usize) -> Range<usize> {
    let start = FAR + 1 + token % (FAR / 2);
    start..start + 1
}
