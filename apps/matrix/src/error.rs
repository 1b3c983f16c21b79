//! What can go wrong, and how all ranks come to return the same error.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use tierlink::topology::text::rounded_size;
use tierlink::{Comm, Min};

/// The result of this crate's calls.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a matrix could not be read, built or written.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// A file's content is at fault.
    #[error("{file}{position}: {cause}")]
    #[non_exhaustive]
    Malformed {
        /// Its path or URL.
        file: String,
        /// Where the first fault is.
        position: Position,
        /// What is wrong there.
        cause: String,
    },
    /// A file could not be opened, fetched, read or written.
    #[error("cannot {action} {file}: {cause}")]
    #[non_exhaustive]
    Io {
        /// `read` or `write`.
        action: String,
        /// Its path or URL.
        file: String,
        /// What the system said.
        cause: String,
    },
    /// Writing an output that had passed all checks failed, as on a full disk.
    #[error("cannot write {file}: {cause}")]
    #[non_exhaustive]
    Storage {
        /// Its path.
        file: String,
        /// What the system said.
        cause: String,
        /// Whether it is a pipe whose reader has left.
        is_closed_pipe: bool,
    },
    /// The arguments contradict each other or the matrix.
    #[error("{0}")]
    Invalid(String),
    /// The work needs more memory than there is.
    #[error("not enough memory: this needs {}{} on {node}, which has {} available", amount(*total),
        if needed < total { format!(" in all, {} of it", amount(*needed)) } else { String::new() }, amount(*available))]
    #[non_exhaustive]
    Memory {
        /// The node that falls short.
        node: String,
        /// Bytes that its ranks need.
        needed: u64,
        /// Bytes that it has.
        available: u64,
        /// Bytes that all ranks need.
        total: u64,
    },
    /// Communication failed. This alone may reach only some of the ranks.
    #[error(transparent)]
    #[serde(skip)]
    Comm(#[from] tierlink::Error),
}

/// A place in a file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Position {
    /// The file as a whole.
    File,
    /// A line of a text file.
    Line(u64),
    /// An entry of a binary file.
    Entry(u64),
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File => Ok(()),
            Self::Line(line) => write!(f, ", line {line}"),
            Self::Entry(entry) => write!(f, ", entry {entry}"),
        }
    }
}

/// Lets `?` end a rank's program.
impl From<Error> for tierlink::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Comm(error) => error,
            other => Self::other(other),
        }
    }
}

impl Error {
    pub(crate) fn io(action: &str, file: impl Display, cause: impl Display) -> Self {
        let file = tierlink_files::without_password(&file.to_string());
        Self::Io { action: action.to_owned(), file, cause: cause.to_string() }
    }

    pub(crate) fn unstored(file: impl Display, error: &std::io::Error) -> Self {
        let is_closed_pipe = error.kind() == std::io::ErrorKind::BrokenPipe;
        Self::Storage { file: file.to_string(), cause: error.to_string(), is_closed_pipe }
    }

    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }
}

/// Makes a local outcome common: if any rank failed, all return the error of the lowest such rank.
///
/// # Errors
/// That error.
#[doc(hidden)]
pub fn agree<T>(comm: &Comm, outcome: Result<T>) -> Result<T> {
    if let Err(Error::Comm(_)) = outcome {
        return outcome;
    }
    let mut first = [if outcome.is_err() { comm.rank() } else { comm.size() } as u64];
    comm.allreduce(&mut first, Min)?;
    let first = first[0] as usize;
    if first == comm.size() {
        return outcome;
    }
    Err(comm.broadcast_object(first, outcome.as_ref().err().filter(|_| comm.rank() == first))?)
}

/// A count of bytes that may have saturated.
fn amount(bytes: u64) -> String {
    format!("{}{}", if bytes == u64::MAX { "over " } else { "" }, rounded_size(bytes))
}
