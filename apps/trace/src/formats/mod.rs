//! Traces in files: tierlink's own, and those of other tools.

mod chrome;
mod detect;
mod intel_reader;
mod intel_writer;
mod native;
mod paje;

use std::io::{self, Write};
use std::path::Path;

use crate::error::{Error, Result};
use crate::model::Trace;
pub(crate) use detect::{FileKind, detect};
pub use native::files_in;

/// A format that other tools read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Chrome's trace event JSON, for Perfetto.
    Chrome,
    /// Paje, for ViTE and PajeNG.
    Paje,
    /// The text records of the Intel Trace Collector.
    Intel,
}

impl Trace {
    /// Reads the directory that `tierlink run --trace` wrote, one rank's file from it, or Intel text.
    ///
    /// Files that were cut short are read as far as they go, with a [warning](Self::warnings).
    ///
    /// # Errors
    /// If a file cannot be read, is damaged, is not a trace, or has a newer format.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        match detect(path)? {
            FileKind::Directory => native::read_directory(path),
            FileKind::Native => native::read_file(path),
            FileKind::Intel => intel_reader::read(path),
            FileKind::Graphviz | FileKind::Dimacs => Err(Error::input(path, "this is a graph, not a trace")),
        }
    }

    /// Writes the trace for another tool.
    ///
    /// # Errors
    /// If `out` cannot be written.
    pub fn export(&self, format: Format, mut out: impl Write) -> io::Result<()> {
        match format {
            Format::Chrome => chrome::write(self, &mut out),
            Format::Paje => paje::write(self, &mut out),
            Format::Intel => intel_writer::write(self, &mut out),
        }
    }
}
