//! Input that ranks cannot read by byte range: pipes, downloads, packed files and tables.
//!
//! One rank reads such input once, in order, and stages it in a temporary file as Matrix Market or `.npy`.

mod archive;
mod bounds;
mod kind;
mod scipy;
mod table;

use std::fs::File;
use std::io::{self, BufReader, Read};

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;
use serde::{Deserialize, Serialize};

use self::bounds::{Budget, Spool};
pub(super) use self::kind::Kind;
use super::source::Source;
use super::{market, npy};
use crate::{Error, Format, Position, Result};

/// Layers of compression, archives and UTF-16. A `.tar.gz` of `.mtx.gz` files has three.
const MAX_LAYERS: usize = 4;
/// The memory for xz's dictionary. `xz -9` needs 65 MiB.
const MAX_XZ_KIB: u32 = 512 << 10;
/// The header must be within these first bytes. It is checked before the rest is copied.
const HEAD_BYTES: u64 = 4 << 20;
/// Matrix Market allows 1,024 characters in a line.
const MAX_ENTRY_BYTES: u64 = 1 << 10;

/// The temporary file, and where it came from.
pub(super) struct Staged {
    pub file: File,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Origin {
    /// The input's name for messages, with the member if it is an archive.
    pub name: String,
    /// The input's format, if staging has changed it.
    pub format: Option<Format>,
    /// What the user should know of the choices that were made.
    pub notes: Vec<String>,
    /// A line of a table, and why it may mean one column where two were read.
    pub doubt: Option<(u64, String)>,
}

/// Stages the matrix in `input`, or in its `member` if it is an archive.
pub(super) fn matrix(input: &mut dyn Read, name: &str, member: Option<&str>) -> Result<Staged> {
    let budget = Budget::default();
    Layer { name: name.to_owned(), member, depth: 0, budget: &budget }.stage(&mut budget.packed(input))
}

/// Stages a file of a pair. Its bytes may be any, so they are not taken for a sign of another format.
pub(super) fn verbatim(input: &mut dyn Read, name: &str) -> Result<Staged> {
    let file = Spool::of(input).map_err(|error| Error::io("read", name, error))?;
    Ok(Staged { file, origin: Origin { name: name.to_owned(), ..Origin::default() } })
}

/// The input, or something inside it.
#[derive(Clone)]
struct Layer<'a> {
    name: String,
    /// The member that the user has asked for, until an archive is reached.
    member: Option<&'a str>,
    depth: usize,
    budget: &'a Budget,
}

impl Layer<'_> {
    fn stage(&self, input: &mut dyn Read) -> Result<Staged> {
        if self.depth > MAX_LAYERS {
            return Err(
                self.malformed(format!("it is packed more than {MAX_LAYERS} times, which is the limit"))
            );
        }
        let mut start = Vec::new();
        input.take(Kind::START_BYTES).read_to_end(&mut start).map_err(|error| self.unreadable(error))?;
        let kind = Kind::of(&start, &self.name);
        let mut input = start.as_slice().chain(input);
        let inner = Self { depth: self.depth + 1, ..self.clone() };
        match kind {
            Kind::Gzip => inner.stage(&mut self.budget.unpacked("gzip", MultiGzDecoder::new(input))),
            Kind::Xz => {
                let decoder = XzReader::new_mem_limit(BufReader::new(input), true, MAX_XZ_KIB);
                inner.stage(&mut self.budget.unpacked("xz", decoder))
            }
            Kind::Tar => archive::tar(&inner, &mut input),
            Kind::Zip => archive::zip(&inner, &mut input),
            Kind::Foreign(cause) => Err(self.malformed(cause)),
            _ if self.member.is_some() => Err(self.malformed("it is neither a folder nor an archive")),
            Kind::Utf16 => inner.stage(&mut DecodeReaderBytes::new(input)),
            Kind::Index if self.depth > 0 => {
                Err(self.malformed("a pair of files cannot be read packed; unpack both"))
            }
            Kind::Index => verbatim(&mut input, &self.name),
            Kind::Market | Kind::Npy => self.copy(kind, &start, &mut input),
            Kind::Table => table::stage(self, &mut BufReader::new(input)),
        }
    }

    /// Copies no more than the header accounts for.
    fn copy(&self, kind: Kind, start: &[u8], input: &mut dyn Read) -> Result<Staged> {
        let unreadable = |error| self.unreadable(error);
        let mut spool = Spool::new().map_err(unreadable)?;
        if io::copy(&mut input.take(HEAD_BYTES), &mut spool).map_err(unreadable)? == HEAD_BYTES {
            let head = Source::local(spool.file().map_err(unreadable)?, &self.name)?;
            let header = match kind {
                Kind::Npy => npy::header(&head, start)?,
                _ => market::header(&head, market::text_offset(start))?,
            };
            let most = header.stored.saturating_mul(header.record_bytes().unwrap_or(MAX_ENTRY_BYTES));
            if io::copy(&mut input.take(most.saturating_add(1)), &mut spool).map_err(unreadable)? > most {
                let stored = header.stored;
                return Err(
                    self.malformed(format!("it is far too long for the {stored} entries that it announces"))
                );
            }
        }
        self.staged(spool, None, Vec::new())
    }

    fn staged(&self, mut spool: Spool, format: Option<Format>, notes: Vec<String>) -> Result<Staged> {
        let file = spool.file().map_err(|error| self.unreadable(error))?;
        Ok(Staged { file, origin: Origin { name: self.name.clone(), format, notes, doubt: None } })
    }

    /// The layer of an archive's member.
    fn enter(&self, member: &str) -> Self {
        let name = format!("{}/{}", self.name, tierlink::topology::text::printable(member));
        Self { name, member: None, ..self.clone() }
    }

    fn unreadable(&self, error: impl std::fmt::Display) -> Error {
        Error::io("read", &self.name, tierlink::topology::text::printable(&error.to_string()))
    }

    fn malformed(&self, cause: impl Into<String>) -> Error {
        self.malformed_at(Position::File, cause)
    }

    fn malformed_at(&self, position: Position, cause: impl Into<String>) -> Error {
        Error::Malformed { file: self.name.clone(), position, cause: cause.into() }
    }
}
