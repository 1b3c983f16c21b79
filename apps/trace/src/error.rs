//! What can go wrong, with the file and line that caused it.

use std::io;
use std::path::{Path, PathBuf};

/// Why a trace, graph or table could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system could not read a file.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file is not what it should be.
    #[error("{}{}: {problem}", path.display(), line.map_or(String::new(), |line| format!(":{line}")))]
    #[non_exhaustive]
    Input {
        /// The file or directory.
        path: PathBuf,
        /// Where the problem is, counted from 1, if the file is text.
        line: Option<usize>,
        /// What is wrong.
        problem: String,
    },
    /// The tasks cannot be scheduled, or the ranks cannot be placed, as asked.
    #[error("{0}")]
    Impossible(String),
}

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn read(path: &Path, cause: io::Error) -> Self {
        Self::Read { path: path.to_owned(), cause }
    }

    pub(crate) fn input(path: &Path, problem: impl ToString) -> Self {
        Self::Input { path: path.to_owned(), line: None, problem: problem.to_string() }
    }

    pub(crate) fn at_line(path: &Path, line: usize, problem: impl ToString) -> Self {
        Self::Input { path: path.to_owned(), line: Some(line), problem: problem.to_string() }
    }
}
