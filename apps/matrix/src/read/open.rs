//! Finding out what a file is, and whether its header can be true.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
use tierlink::Comm;

use super::header::Header;
use super::source::{Content, Source};
use super::{FileIdentity, MatrixFile, market, npy, pair, scan};
use crate::{Complex, Error, Position, Result, Shape};

/// What a pair of files may need besides the name of its index file.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    values: Option<PathBuf>,
    shape: Option<Shape>,
    known: Vec<FileIdentity>,
}

/// What the first reader makes of a file by itself.
#[derive(Serialize, Deserialize)]
enum Finding {
    Whole(Header),
    Indices { start: Vec<u8>, text_offset: u64 },
}

impl OpenOptions {
    /// No options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the file of values. The default is the index file's name with the extension `.val`.
    pub fn values(self, path: impl Into<Option<PathBuf>>) -> Self {
        Self { values: path.into(), ..self }
    }

    /// Gives the shape, for an index file that does not state it.
    pub fn shape(self, shape: impl Into<Option<Shape>>) -> Self {
        Self { shape: shape.into(), ..self }
    }

    /// For `tierlink-solve`, which knows the files that its caller means. Ranks ignore any other at their paths.
    #[doc(hidden)]
    pub fn known_files(self, known: Vec<FileIdentity>) -> Self {
        Self { known, ..self }
    }

    /// [`MatrixFile::open`] with these options.
    ///
    /// # Errors
    /// As there, and if the options contradict the file.
    pub fn open(&self, comm: &Comm, path: impl AsRef<Path>) -> Result<MatrixFile> {
        let path = path.as_ref();
        let is_pair = self.values.is_some()
            || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("idx"));
        let content = if is_pair { Content::HalfOfPair } else { Content::Matrix };
        let source = Source::open(comm, path, content, &self.known)?;
        let mut readers = source.readers().to_vec();
        let (header, values) = match on_rank(comm, readers[0], || examine(&source, is_pair))? {
            Finding::Whole(header) => (header, None),
            Finding::Indices { start, text_offset } => {
                let values = self.values.clone().unwrap_or_else(|| pair::values_path(path));
                let values = Source::open(comm, &values, Content::HalfOfPair, &self.known)?;
                readers.retain(|rank| values.readers().contains(rank));
                let &first = readers.first().ok_or_else(|| {
                    Error::io(
                        "read",
                        values.name(),
                        format_args!("no rank sees both it and {}", source.name()),
                    )
                })?;
                let header = || pair::header(&source, &values, &start, text_offset, self.shape);
                (on_rank(comm, first, header)?, Some(values))
            }
        };
        let file = MatrixFile {
            comm: comm.clone(),
            source,
            values,
            readers,
            header,
            repeats_checked: AtomicBool::new(false),
        };
        self.check(&file)?;
        Ok(file)
    }

    /// Catches a header that the file is too short to honour, before anyone allocates by it.
    fn check(&self, file: &MatrixFile) -> Result<()> {
        let MatrixFile { source, header, values, .. } = file;
        let size_line = if header.lines > 0 { Position::Line(header.lines) } else { Position::File };
        header.check_size().map_err(|cause| source.malformed(size_line, cause))?;
        if let Some(shape) = self.shape.filter(|&shape| shape != header.shape) {
            return Err(source.malformed(size_line, format!("the matrix is {}, not {shape}", header.shape)));
        }
        match values {
            Some(values) => values.check_records(0, pair::VALUE_BYTES, header.stored)?,
            None if self.values.is_some() => {
                return Err(
                    source.malformed(Position::File, "it has values of its own, and is no index file")
                );
            }
            None => {}
        }
        let bytes = source.len() - header.body;
        match header.record_bytes() {
            Some(record_bytes) => source.check_records(header.body, record_bytes, header.stored),
            // A line takes two bytes at least. The scan says where the file ends, or what fault comes first.
            None if header.stored > bytes.div_ceil(2) => scan::scan::<Complex>(file, |_| Ok(())),
            None => Ok(()),
        }
    }
}

fn examine(source: &Source, is_pair: bool) -> Result<Finding> {
    let mut start = Vec::new();
    source.read(0, pair::HEADER_BYTES, &mut start)?;
    let text_offset = market::text_offset(&start);
    let is_market = start.to_ascii_lowercase().windows(12).any(|word| word == b"matrixmarket");
    if start.starts_with(npy::MAGIC) {
        npy::header(source, &start).map(Finding::Whole)
    } else if start.starts_with(pair::MAGIC) || is_pair && !is_market {
        Ok(Finding::Indices { start, text_offset })
    } else {
        market::header(source, text_offset).map(Finding::Whole)
    }
}

/// Runs `work` on `rank`, and returns its outcome everywhere.
fn on_rank<T>(comm: &Comm, rank: usize, work: impl FnOnce() -> Result<T>) -> Result<T>
where
    T: Serialize + for<'de> Deserialize<'de>,
{
    comm.broadcast_object(rank, (comm.rank() == rank).then(work).as_ref())?
}
