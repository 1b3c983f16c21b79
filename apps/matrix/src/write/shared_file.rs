//! A file that all ranks write at once, and that appears whole or not at all.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use tierlink::Comm;

use crate::{Error, Result, agree};

/// Rank 0 makes a draft beside the target. Ranks that can see it write their own bytes, the others send
/// theirs to rank 0, and at the end rank 0 renames it.
pub(super) struct SharedFile {
    comm: Comm,
    name: String,
    file: Option<File>,
    /// On rank 0, the draft and the path that it will take. Dropping it removes the draft.
    draft: Option<(TempPath, PathBuf)>,
    /// The target is a device or a pipe, which cannot be replaced. Rank 0 writes to it in order.
    is_stream: bool,
    /// Whether each rank has the file open.
    writers: Vec<bool>,
    len: u64,
    /// This rank's first failure, kept until all can hear of it.
    outcome: io::Result<()>,
}

impl SharedFile {
    pub fn create(comm: &Comm, path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let created = (comm.rank() == 0).then(|| create_draft(path)).transpose();
        let created = agree(comm, created.map_err(|error| Error::io("write", &name, error)))?;
        let (file, draft) = created.map_or((None, None), |(file, draft)| (Some(file), draft));
        let draft_path = draft.as_ref().map(|(draft, _)| draft.as_os_str().to_owned());
        let draft_path = comm.broadcast_object(0, (comm.rank() == 0).then_some(&draft_path))?;
        let file = file.or_else(|| OpenOptions::new().write(true).open(draft_path.as_ref()?).ok());
        let writers = comm.allgather(&[u8::from(file.is_some())])?.iter().map(|&open| open == 1).collect();
        let is_stream = draft_path.is_none();
        Ok(Self { comm: comm.duplicate()?, name, file, draft, is_stream, writers, len: 0, outcome: Ok(()) })
    }

    /// Appends every rank's `bytes`, in rank order.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let own = self.comm.rank();
        for (rank, len) in self.comm.allgather(&[bytes.len() as u64])?.into_iter().enumerate() {
            match (self.writers[rank], len) {
                (_, 0) => {}
                (true, _) if rank == own => self.write(bytes),
                (false, _) if rank == own => self.comm.send(0, 0, bytes)?,
                (false, _) if own == 0 => self.write(&self.comm.recv::<u8>(rank, 0)?.0),
                _ => {}
            }
            self.len += len;
        }
        Ok(())
    }

    /// Appends rank 0's `bytes`.
    pub fn append_once(&mut self, bytes: &[u8]) -> Result<()> {
        self.append(if self.comm.rank() == 0 { bytes } else { &[] })
    }

    fn write(&mut self, bytes: &[u8]) {
        if let (Some(file), Ok(())) = (&mut self.file, &self.outcome) {
            self.outcome =
                if self.is_stream { file.write_all(bytes) } else { file.write_all_at(bytes, self.len) };
        }
    }

    /// Waits until all bytes are on the disk.
    pub fn sync(&mut self) -> Result<()> {
        let written = std::mem::replace(&mut self.outcome, Ok(()));
        let synced = written.and_then(|()| {
            self.file.take().filter(|_| !self.is_stream).map_or(Ok(()), |file| file.sync_all())
        });
        agree(&self.comm, synced.map_err(|error| Error::io("write", &self.name, error)))
    }

    /// Puts the draft in the target's place.
    pub fn commit(mut self) -> Result<()> {
        self.sync()?;
        let renamed = self.draft.map_or(Ok(()), |(draft, target)| draft.persist(target));
        agree(&self.comm, renamed.map_err(|failure| Error::io("write", &self.name, failure.error)))
    }
}

/// Checks on rank 0 that `path` can be written, so that long work does not end in a mistyped name.
///
/// # Errors
/// If it cannot.
pub fn check_writable(comm: &Comm, path: &Path) -> Result<()> {
    // Opening a pipe and closing it again would end its reader.
    let outcome = if comm.rank() == 0 && !is_stream(path) { create_draft(path).map(drop) } else { Ok(()) };
    agree(comm, outcome.map_err(|error| Error::io("write", path.display(), error)))
}

fn is_stream(path: &Path) -> bool {
    // These may stand for a file that the shell has opened, such as a log, which must not be replaced.
    let is_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|root| path.starts_with(root));
    is_descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

fn create_draft(path: &Path) -> io::Result<(File, Option<(TempPath, PathBuf)>)> {
    if is_stream(path) {
        return Ok((OpenOptions::new().append(true).open(path)?, None));
    }
    // A symbolic link stays, and the file that it points to is replaced.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().filter(|_| !target.is_dir()).ok_or(io::ErrorKind::IsADirectory)?;
    fs::metadata(folder)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".tierlink-").rand_bytes(12).permissions(Permissions::from_mode(0o666));
    let (file, draft) = builder.tempfile_in(folder)?.into_parts();
    if let Ok(old) = fs::metadata(&target) {
        file.set_permissions(old.permissions())?;
    }
    Ok((file, Some((draft, target))))
}
