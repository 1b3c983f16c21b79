//! The crate's error type.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::SyntaxError;

/// Why an application cannot be packaged, planned or started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A constraint is malformed.
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    /// A manifest, package, plan or parameter is at fault. The message names the file and line where it can.
    #[error("{0}")]
    Invalid(String),
    /// No plan meets all requirements. The message names those at fault, and the nearest that can be met.
    #[error("{0}")]
    NoPlan(String),
    /// The search ran out of steps before it had an answer.
    #[error("{0}; narrow the groups' count or sizes")]
    TooHard(String),
    /// A download failed.
    #[error("cannot download {url}: {cause}")]
    #[non_exhaustive]
    Download {
        /// The address in the manifest, without its password.
        url: String,
        /// The network's or the server's answer.
        cause: String,
    },
    /// A file could not be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    #[non_exhaustive]
    File {
        /// What was tried.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
    /// Writing an output that had passed all checks failed, as on a full disk.
    #[error("cannot write {}: {source}", path.display())]
    #[non_exhaustive]
    Storage {
        /// The file.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
    /// The ranks could not be started.
    #[error(transparent)]
    Launch(#[from] tierlink_launch::Error),
}

impl Error {
    /// The exit status for this error: 2 if the input is at fault, else 1.
    pub fn status(&self) -> u8 {
        match self {
            Self::Launch(error) => error.status(),
            Self::Download { .. } | Self::Storage { .. } => 1,
            _ => 2,
        }
    }

    pub(crate) fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::Invalid(format!("{}: {cause}", path.display()))
    }

    pub(crate) fn unstored(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Storage { path: path.to_owned(), source }
    }

    pub(crate) fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { action, path: path.to_owned(), source }
    }
}

impl From<tierlink_topology::Error> for Error {
    fn from(error: tierlink_topology::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}
