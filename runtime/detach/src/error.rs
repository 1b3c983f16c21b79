//! Why a command about a detached job failed.

use std::path::Path;
use std::{fmt, io};

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed command.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no such job, it is another user's, or an argument is wrong.
    #[error("{0}")]
    Input(String),
    /// The system refused something.
    #[error("cannot {action}: {source}")]
    System {
        /// What was tried.
        action: String,
        /// The refusal.
        source: io::Error,
    },
    /// The job's host could not be reached.
    #[error(transparent)]
    Launch(#[from] tierlink_launch::Error),
    /// The job, or the work on its host, has failed.
    #[error("{}", message.as_deref().unwrap_or_default())]
    Failed {
        /// The exit status.
        status: u8,
        /// `None` if the cause has been printed.
        message: Option<String>,
    },
}

impl Error {
    /// The exit status of a command that fails in this way.
    pub fn status(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::System { .. } => 1,
            Self::Launch(error) => error.status(),
            Self::Failed { status, .. } => *status,
        }
    }

    /// Whether the cause has been printed.
    pub fn is_reported(&self) -> bool {
        matches!(self, Self::Failed { message: None, .. })
    }

    pub(crate) fn system(action: impl fmt::Display) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::System { action: action.to_string(), source }
    }

    /// `verb` is what was tried with the file.
    pub(crate) fn file(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        Self::system(format!("{verb} {}", path.display()))
    }

    /// A status other than 0 is a failure whose cause has been printed.
    pub(crate) fn check(status: u8) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(Self::Failed { status, message: None }) }
    }
}
