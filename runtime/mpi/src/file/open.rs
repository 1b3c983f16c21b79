//! Opening a file, and making sure that it is the same one at every rank.
//!
//! Names, inode numbers and times prove nothing, since nodes that were cloned from one image agree in all of them. So
//! the first rank does something that the others see only if they share the file: it takes a lock, or, where locks do
//! not cross nodes, puts a second file beside it for a moment.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tierlink::untyped;

use super::agreement::{agree, agree_on, share};
use super::storage::{Storage, failure};
use super::{Direction, File, Hints, SharedPointer, State, View, collective};
use crate::comm::Comm;
use crate::error::{Class, Error, Result};
use crate::info::Info;
use crate::{call, errhandler};

/// Programs that were written for MPICH may put the kind of file system before a name.
const PREFIXES: [&str; 7] = ["nfs:", "ufs:", "xfs:", "lustre:", "gpfs:", "panfs:", "pvfs2:"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Mode {
    pub reads: bool,
    pub writes: bool,
    pub creates: bool,
    pub is_exclusive: bool,
    pub deletes_on_close: bool,
    pub is_unique: bool,
    pub is_sequential: bool,
    pub appends: bool,
}

impl Mode {
    fn validated(self) -> Result<Self> {
        let cause = if !self.writes && (self.creates || self.is_exclusive) {
            "MPI_MODE_RDONLY cannot go with MPI_MODE_CREATE or MPI_MODE_EXCL"
        } else if self.reads && self.writes && self.is_sequential {
            "MPI_MODE_RDWR cannot go with MPI_MODE_SEQUENTIAL"
        } else {
            return Ok(self);
        };
        Err(Error::new(Class::Amode, cause))
    }

    pub(super) fn check(self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read if !self.reads => {
                Err(Error::new(Class::Access, "the file is open only for writing"))
            }
            Direction::Write if !self.writes => {
                Err(Error::new(Class::ReadOnly, "the file is open only for reading"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_seekable(self) -> Result<()> {
        if self.is_sequential {
            let cause = "MPI_MODE_SEQUENTIAL allows only reading and writing at the shared pointer";
            return Err(Error::new(Class::UnsupportedOperation, cause));
        }
        Ok(())
    }
}

/// The path in a name, and whether its prefix says that it is on NFS.
fn without_prefix(name: &Path) -> (&Path, bool) {
    let bytes = name.as_os_str().as_bytes();
    let prefix = PREFIXES.into_iter().find(|prefix| bytes.starts_with(prefix.as_bytes())).unwrap_or("");
    (OsStr::from_bytes(&bytes[prefix.len()..]).as_ref(), prefix == "nfs:")
}

pub(crate) fn delete(name: &Path) -> Result<()> {
    let (path, _) = without_prefix(name);
    looking_twice(path, fs::remove_file).map_err(|error| failure("delete", path.display(), &error))
}

/// An NFS client remembers that a name was missing. Opening its folder makes the client ask the server again.
fn looking_twice<'p, T>(path: &'p Path, action: impl Fn(&'p Path) -> io::Result<T>) -> io::Result<T> {
    match action(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            drop(fs::read_dir(path.with_file_name(".")));
            action(path)
        }
        result => result,
    }
}

/// What one rank was asked to open.
struct Opening<'a> {
    comm: &'a Comm,
    path: &'a Path,
    is_named_nfs: bool,
    mode: Mode,
}

impl File {
    pub fn open(comm: &Comm, name: &Path, mode: Result<Mode>, info: &Info) -> Result<Self> {
        comm.check_intra()?;
        let _in_trace = untyped::whole_call(comm.all(), call::current());
        let comm = comm.duplicate()?;
        let mode = agree_on(&comm, "access modes", mode.and_then(Mode::validated).map(|mode| (mode, mode)))?;
        let (path, is_named_nfs) = without_prefix(name);
        let opening = Opening { comm: &comm, path, is_named_nfs, mode };
        let mut is_new = false;
        let first = (comm.rank() == 0).then(|| opening.open_first(info, &mut is_new)).transpose();
        let (storage, size, are_locks_shared) = opening.join(first).inspect_err(|_| {
            if is_new {
                drop(fs::remove_file(path));
            }
        })?;
        let pointer = if mode.appends { size } else { 0 };
        let shared_pointer = SharedPointer::new(&comm)?;
        let hints = Hints::new(collective::aggregators(&comm).len());
        let state = State { view: Arc::new(View::of_bytes()), pointer, is_atomic: false, hints, split: None };
        let file = Self {
            comm,
            storage,
            mode,
            path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            are_locks_shared,
            shared_pointer,
            state: Mutex::new(state),
            error_handler: Mutex::new(errhandler::FILE_DEFAULT.lock().clone()),
        };
        file.at_first_rank(|| file.shared_pointer.replace(pointer))?;
        // No rank leaves this before the pointer is set.
        file.set_info(info)?;
        Ok(file)
    }
}

impl Opening<'_> {
    fn open(&self, options: &mut OpenOptions) -> io::Result<Storage> {
        let options = options.read(self.mode.reads).write(self.mode.writes);
        let file = looking_twice(self.path, |path| options.open(path))?;
        Storage::new(file, self.path, self.mode.reads, self.is_named_nfs)
    }

    /// Only the first rank creates the file, so that no node gets one of its own.
    fn open_first(&self, info: &Info, is_new: &mut bool) -> Result<Storage> {
        let mut options = OpenOptions::new();
        if let Some(permissions) =
            info.get("file_perm").and_then(|octal| u32::from_str_radix(octal.trim(), 8).ok())
        {
            options.mode(permissions);
        }
        let opened = match self.open(options.create_new(self.mode.creates)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && !self.mode.is_exclusive => {
                self.open(options.create_new(false).create(true))
            }
            opened => opened.inspect(|_| *is_new = self.mode.creates),
        };
        opened.map_err(|error| failure("open", self.path.display(), &error))
    }

    /// Opens at the other ranks what the first has. Also returns its size, and whether locks cross between all ranks.
    fn join(&self, first: Result<Option<Storage>>) -> Result<(Storage, usize, bool)> {
        let token = RandomState::new().hash_one(self.path) as usize;
        let offer = first.as_ref().map_err(Error::clone).and_then(|first| {
            let Some(storage) = first else { return Ok([0; 4]) };
            storage.show_mark(token, true);
            storage.version().map(|[size, seconds, nanoseconds]| [token, size, seconds, nanoseconds])
        });
        let [token, version @ ..] = share(self.comm, offer)?[0];

        let is_first = self.comm.rank() == 0;
        let storage = first?.map_or_else(|| self.open_existing(), Ok);
        let evidence = storage.as_ref().map_err(Error::clone).and_then(|storage| {
            let sees_mark = is_first || storage.sees_mark(token);
            // Equal copies are as good as one file to those who only read.
            Ok([sees_mark, sees_mark || !self.mode.writes && storage.version()? == version].map(usize::from))
        });
        let (evidence, storage) = (share(self.comm, evidence)?, storage?);
        if is_first {
            storage.show_mark(token, false);
        }
        if evidence.iter().any(|&[_, is_same]| is_same == 0) {
            self.check_with_probe(token, evidence[self.comm.rank()][1] != 0)?;
        }
        Ok((storage, version[0], evidence.iter().all(|&[sees_mark, _]| sees_mark != 0)))
    }

    fn open_existing(&self) -> Result<Storage> {
        self.open(&mut OpenOptions::new()).map_err(|error| match error.kind() {
            ErrorKind::NotFound => self.not_shared(Class::NoSuchFile, "does not exist"),
            _ => failure("open", self.path.display(), &error),
        })
    }

    /// `is_same` tells whether this rank is sure already.
    fn check_with_probe(&self, token: usize, is_same: bool) -> Result<()> {
        let (probe, is_first) = (self.probe(token), self.comm.rank() == 0);
        let made = if is_first { fs::File::create_new(&probe).map(drop) } else { Ok(()) };
        let action = "make sure that the ranks share the file, since no file can be made beside";
        let checked = agree(self.comm, made.map_err(|error| failure(action, self.path.display(), &error)))
            .and_then(|()| {
                let is_same = is_same || looking_twice(&probe, fs::metadata).is_ok();
                agree(
                    self.comm,
                    if is_same { Ok(()) } else { Err(self.not_shared(Class::BadFile, "is another file")) },
                )
            });
        if is_first {
            drop(fs::remove_file(&probe));
        }
        checked
    }

    /// Its name depends on the file's, so ranks that opened different files of one folder look for different probes.
    fn probe(&self, token: usize) -> PathBuf {
        let path = fs::canonicalize(self.path).unwrap_or_else(|_| self.path.to_owned());
        let mut hasher = DefaultHasher::new();
        (token, path.file_name()).hash(&mut hasher);
        path.with_file_name(format!(".tierlink-probe-{:016x}", hasher.finish()))
    }

    fn not_shared(&self, class: Class, finding: &str) -> Error {
        let host = rustix::system::uname();
        let cause = format_args!(
            "the ranks do not share the file: rank 0 has opened it, but {} {finding} on {}; every rank must name the \
             same file, on a file system that all nodes mount",
            self.path.display(),
            host.nodename().to_string_lossy()
        );
        Error::new(class, cause)
    }
}
