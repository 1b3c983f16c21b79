//! A file that all ranks write at once, and that appears whole or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use tierlink::Comm;
use tierlink_files::Draft;

use crate::{Error, Result, agree};

/// Rank 0 makes a draft beside the target. Ranks that can see it write their own bytes, the others send
/// theirs to rank 0, and at the end rank 0 renames it.
pub(super) struct SharedFile {
    comm: Comm,
    name: String,
    file: Option<File>,
    /// On rank 0.
    draft: Option<Draft>,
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
        let created = (comm.rank() == 0)
            .then(|| {
                let draft = Draft::create(path)?;
                io::Result::Ok((draft.file().try_clone()?, draft))
            })
            .transpose();
        let (file, draft) = agree(comm, created.map_err(|error| Error::io("write", &name, error)))?.unzip();
        let draft_path = draft.as_ref().and_then(Draft::path).map(|path| path.as_os_str().to_owned());
        let draft_path = comm.broadcast_object(0, (comm.rank() == 0).then_some(&draft_path))?;
        let file = file.or_else(|| File::options().write(true).open(draft_path.as_ref()?).ok());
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
        let renamed = self.draft.map_or(Ok(()), Draft::commit);
        agree(&self.comm, renamed.map_err(|error| Error::io("write", &self.name, error)))
    }
}

/// Checks on rank 0 that `path` can be written, so that long work does not end in a mistyped name.
///
/// # Errors
/// If it cannot.
pub fn check_writable(comm: &Comm, path: &Path) -> Result<()> {
    check_output(comm, path, &[])
}

/// As [`check_writable`], and that `path` is none of `inputs`.
pub(crate) fn check_output(comm: &Comm, path: &Path, inputs: &[&str]) -> Result<()> {
    let outcome = if comm.rank() == 0 { tierlink_files::check_output(path, inputs) } else { Ok(()) };
    agree(comm, outcome.map_err(|error| Error::io("write", path.display(), error)))
}
