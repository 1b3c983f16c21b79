//! A file's bytes, on those ranks that can see it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tierlink::Comm;

use super::identity::{FileIdentity, check_alike};
use super::stage::{self, Kind, Origin, Staged};
use crate::{Error, Position, Result};

const CHANGED: &str = "it was changed while it was in use";

pub(super) struct Source {
    /// Of a member, this is the archive.
    path: PathBuf,
    origin: Origin,
    /// With its identity when it was opened.
    file: Option<(File, FileIdentity)>,
    len: u64,
    readers: Vec<usize>,
    bytes_read: AtomicU64,
}

/// What a file is expected to hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Matrix,
    /// The indices or the values of a pair.
    HalfOfPair,
}

/// What a rank finds at a path.
enum Found {
    File(File, FileIdentity),
    /// A URL, a pipe or a device, which can be read only once and in order.
    Stream,
}

impl Source {
    /// Opens `path` on all ranks. Those that find a file there must all find the same bytes. What cannot be read by
    /// byte range is [staged](stage) by the first of them, which is then the only reader.
    ///
    /// If some files are `known` to be the right ones, any other counts as missing.
    pub fn open(comm: &Comm, path: &Path, content: Content, known: &[FileIdentity]) -> Result<Self> {
        let (path, member) = split_member(path);
        let name = tierlink_files::without_password(&path.display().to_string());
        let found = find(path, comm.rank() == 0, known);
        let view = match &found {
            Ok(Found::File(_, identity)) => Ok(Some(identity.clone())),
            Ok(Found::Stream) => Ok(None),
            Err(error) => Err(error.to_string()),
        };
        let views = comm.allgather_object(&view)?;
        let first = views.iter().position(|view| view.is_ok());
        let first =
            first.ok_or_else(|| Error::io("read", &name, views[0].clone().err().unwrap_or_default()))?;
        let is_stream = matches!(views[first], Ok(None));
        let identities: Vec<_> = views
            .iter()
            .enumerate()
            .filter_map(|(rank, view)| Some((rank, view.as_ref().ok()?.as_ref()?)))
            .collect();
        let file = match found {
            Ok(Found::File(file, identity)) if !is_stream => Some((file, identity)),
            _ => None,
        };
        if !is_stream {
            check_alike(comm, &name, file.as_ref().map(|(file, _)| file), &identities)?;
        }
        let direct = Self {
            path: path.to_owned(),
            origin: Origin { name, ..Origin::default() },
            file,
            len: identities.first().map_or(0, |(_, identity)| identity.bytes()),
            readers: identities.iter().map(|&(rank, _)| rank).collect(),
            bytes_read: AtomicU64::new(0),
        };

        let staged = (comm.rank() == first).then(|| direct.stage(content, member));
        let news = staged.as_ref().map(|staged| match staged {
            Ok(copy) => Ok(copy.as_ref().map(|copy| (copy.origin.clone(), copy.len))),
            Err(error) => Err(error.clone()),
        });
        let news: Result<Option<(Origin, u64)>> = comm.broadcast_object(first, news.as_ref())?;
        let Some((origin, len)) = news? else { return Ok(direct) };
        let file = staged.and_then(|copy| copy.ok()??.file);
        Ok(Self { origin, file, len, readers: vec![first], ..direct })
    }

    /// A file that this rank reads by itself. Not collective.
    pub fn local(file: File, name: &str) -> Result<Self> {
        let identity = FileIdentity::of(&file).map_err(|error| Error::io("read", name, error))?;
        Ok(Self {
            path: PathBuf::new(),
            origin: Origin { name: name.to_owned(), ..Origin::default() },
            len: identity.bytes(),
            file: Some((file, identity)),
            readers: Vec::new(),
            bytes_read: AtomicU64::new(0),
        })
    }

    /// The staged copy, or `None` if the file can be read as it is.
    fn stage(&self, content: Content, member: Option<&str>) -> Result<Option<Self>> {
        let unreadable = |error| Error::io("read", self.name(), error);
        let stage = |input: &mut dyn Read| match (content, member) {
            (Content::HalfOfPair, None) => stage::verbatim(input, self.name()),
            (Content::HalfOfPair, Some(_)) => {
                Err(self.malformed(Position::File, "a pair cannot be read from an archive"))
            }
            (Content::Matrix, _) => stage::matrix(input, self.name(), member),
        };
        let Staged { file, origin } = match (&self.file, url_in(&self.path)) {
            (Some((file, _)), _) => {
                let mut start = vec![0; self.len.min(Kind::START_BYTES) as usize];
                file.read_exact_at(&mut start, 0).map_err(unreadable)?;
                if member.is_none()
                    && (content == Content::HalfOfPair || Kind::of(&start, self.name()).is_direct())
                {
                    return Ok(None);
                }
                let staged = stage(&mut { file });
                self.check_unchanged().and(staged)?
            }
            (None, Some(url)) => while_downloading(url, stage).map_err(unreadable)??,
            (None, None) => stage(&mut File::open(&self.path).map_err(unreadable)?)?,
        };
        let copy = Self::local(file, &origin.name)?;
        Ok(Some(Self { origin, ..copy }))
    }

    /// Checks that the bytes from `offset` on are exactly `stored` records.
    pub fn check_records(&self, offset: u64, record_bytes: u64, stored: u64) -> Result<()> {
        let bytes = self.len - offset;
        let found = bytes / record_bytes;
        let cause = if found < stored {
            format!("the file ends after {found} of its {stored} entries")
        } else if bytes > stored * record_bytes {
            format!(
                "there are {} more bytes after the {stored} entries expected",
                bytes - stored * record_bytes
            )
        } else {
            return Ok(());
        };
        Err(self.malformed(Position::Entry(found.min(stored) + 1), cause))
    }

    /// Writes all bytes to `out`. Only a reader may call this.
    pub fn copy_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        const CHUNK: u64 = 1 << 20;
        let mut buffer = Vec::new();
        for offset in (0..self.len).step_by(CHUNK as usize) {
            self.read(offset, CHUNK, &mut buffer).map_err(io::Error::other)?;
            out.write_all(&buffer)?;
        }
        Ok(())
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Fails if the file has been written to since it was opened, since what was read may then be a mix.
    pub fn check_unchanged(&self) -> Result<()> {
        let Some((file, opened)) = &self.file else { return Ok(()) };
        match FileIdentity::of(file) {
            Ok(now) if opened.is_modified_in(&now) => Err(Error::io("read", self.name(), CHANGED)),
            Ok(_) => Ok(()),
            Err(error) => Err(Error::io("read", self.name(), error)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn name(&self) -> &str {
        &self.origin.name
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
        file.and_then(|(file, _)| file.read_exact_at(&mut buffer[kept..], offset))
            .map_err(|error| Error::io("read", self.name(), error))
    }

    pub fn malformed(&self, position: Position, cause: impl Into<String>) -> Error {
        Error::Malformed { file: self.name().to_owned(), position, cause: cause.into() }
    }
}

fn url_in(path: &Path) -> Option<&str> {
    path.to_str().filter(|name| tierlink_files::is_url(name))
}

/// Splits a path that leads through a file, such as `a.tar.gz/b.mtx`, into the archive and its member.
pub(super) fn split_member(path: &Path) -> (&Path, Option<&str>) {
    let archive = path.ancestors().skip(1).find(|ancestor| ancestor.is_file());
    match archive.and_then(|archive| Some((archive, path.strip_prefix(archive).ok()?.to_str()?))) {
        Some((archive, member)) => (archive, Some(member)),
        None => (path, None),
    }
}

/// Only the first rank takes a stream.
fn find(path: &Path, is_first_rank: bool, known: &[FileIdentity]) -> io::Result<Found> {
    if url_in(path).is_none() {
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if metadata.is_file() {
            let file = File::open(path)?;
            let identity = FileIdentity::of(&file)?;
            if !known.is_empty() && !known.iter().any(|known| known.is_same_file(&identity)) {
                return Err(io::Error::other(CHANGED));
            }
            return Ok(Found::File(file, identity));
        }
    }
    if is_first_rank { Ok(Found::Stream) } else { Err(io::ErrorKind::NotSeekable.into()) }
}

/// Lets `read` take what `url` serves as it arrives. A failed download outranks what `read` made of its first part.
fn while_downloading<T>(url: &str, read: impl FnOnce(&mut dyn Read) -> Result<T>) -> io::Result<Result<T>> {
    let (mut reader, writer) = io::pipe()?;
    std::thread::scope(|scope| {
        let download = scope.spawn(|| tierlink_files::download(url, u64::MAX, writer));
        let outcome = read(&mut reader);
        drop(reader);
        match download.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe && outcome.is_err() => Ok(outcome),
            downloaded => downloaded.map(|()| outcome),
        }
    })
}
