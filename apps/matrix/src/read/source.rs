//! A file's bytes, on those ranks that can see it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tierlink::Comm;

use crate::{Error, Position, Result};

pub(super) struct Source {
    name: String,
    file: Option<File>,
    len: u64,
    readers: Vec<usize>,
    bytes_read: AtomicU64,
}

/// Tells a shared file from others that merely have the same path on their nodes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Identity {
    len: u64,
    modified: Option<Duration>,
}

impl Source {
    /// Opens `path` on all ranks. The lowest that finds it decides which file is meant.
    pub fn open(comm: &Comm, path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let opened = open_here(path, comm.rank() == 0).and_then(|file| {
            let metadata = file.metadata()?;
            let modified = metadata.modified()?.duration_since(SystemTime::UNIX_EPOCH).ok();
            Ok((file, Identity { len: metadata.len(), modified }))
        });
        let view = opened.as_ref().map(|(_, identity)| *identity).map_err(ToString::to_string);
        let views = comm.allgather_object(&view)?;
        let identity = *views
            .iter()
            .flatten()
            .next()
            .ok_or_else(|| Error::io("read", &name, views[0].clone().err().unwrap_or_default()))?;
        Ok(Self {
            name,
            file: opened.ok().map(|(file, _)| file),
            len: identity.len,
            readers: (0..comm.size()).filter(|&rank| views[rank] == Ok(identity)).collect(),
            bytes_read: AtomicU64::new(0),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// The ranks that may call [`Source::append`], in ascending order. There is at least one.
    pub fn readers(&self) -> &[usize] {
        &self.readers
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    /// Makes `buffer` the `len` bytes from `offset`, or as many as the file has.
    pub fn read(&self, offset: u64, len: u64, buffer: &mut Vec<u8>) -> Result<()> {
        self.read_behind(0, offset, len, buffer)
    }

    /// Like [`Source::read`], but keeps what `buffer` holds.
    pub fn append(&self, offset: u64, len: u64, buffer: &mut Vec<u8>) -> Result<()> {
        self.read_behind(buffer.len(), offset, len, buffer)
    }

    fn read_behind(&self, kept: usize, offset: u64, len: u64, buffer: &mut Vec<u8>) -> Result<()> {
        let len = len.min(self.len.saturating_sub(offset));
        buffer.resize(kept + len as usize, 0);
        self.bytes_read.fetch_add(len, Relaxed);
        let file = self.file.as_ref().ok_or(io::ErrorKind::NotFound.into());
        file.and_then(|file| file.read_exact_at(&mut buffer[kept..], offset))
            .map_err(|error| Error::io("read", &self.name, error))
    }

    pub fn malformed(&self, position: Position, cause: impl Into<String>) -> Error {
        Error::Malformed { file: self.name.clone(), position, cause: cause.into() }
    }
}

/// URLs and pipes can be read only once and in order, so the first rank copies them to a temporary file.
fn open_here(path: &Path, first_rank: bool) -> io::Result<File> {
    let url = path.to_str().filter(|name| tierlink_files::is_url(name));
    if url.is_none() {
        let metadata = fs::metadata(path)?;
        if metadata.is_file() {
            return File::open(path);
        }
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
    }
    if !first_rank {
        return Err(io::ErrorKind::NotSeekable.into());
    }
    let mut copy = tempfile::tempfile()?;
    match url {
        Some(url) => tierlink_files::download(url, u64::MAX, &mut copy)?,
        None => _ = io::copy(&mut File::open(path)?, &mut copy)?,
    }
    Ok(copy)
}
