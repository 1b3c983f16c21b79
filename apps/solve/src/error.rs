//! Why a system was not solved.

use std::fmt::Display;

use tierlink_topology::text::rounded_size;

/// The result of this crate's calls.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a system was not solved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arguments or a file are at fault.
    #[error("{0}")]
    Input(String),
    /// The system fits no set of the nodes.
    #[error("not enough memory: {} is missing; the system needs at least {}, and the nodes have {} for it",
        rounded_size(*missing), rounded_size(available.saturating_add(*missing)), rounded_size(*available))]
    #[non_exhaustive]
    Memory {
        /// The bytes that all nodes have together.
        available: u64,
        /// The bytes that they lack.
        missing: u64,
    },
    /// The matrix is singular, no accurate solution was found, or a number overflowed.
    #[error(transparent)]
    Numerical(tierlink_lu::Error),
    /// No node is left, or jobs keep failing on those that are.
    #[error("{0}")]
    Grid(String),
    /// The solution or a temporary file could not be stored.
    #[error(transparent)]
    Storage(tierlink_matrix::Error),
    /// A signal ended the work.
    #[error("the work was interrupted")]
    #[non_exhaustive]
    Interrupted {
        /// Its number.
        signal: u8,
    },
}

impl Error {
    /// The exit status for this error: 2 if the input is at fault, 128 + the signal after one, else 1.
    pub fn status(&self) -> u8 {
        match self {
            Self::Input(_) | Self::Memory { .. } => 2,
            Self::Numerical(_) | Self::Grid(_) | Self::Storage(_) => 1,
            Self::Interrupted { signal } => 128 + signal,
        }
    }

    pub(crate) fn input(cause: impl Display) -> Self {
        Self::Input(cause.to_string())
    }

    pub(crate) fn grid(cause: impl Display) -> Self {
        Self::Grid(cause.to_string())
    }

    pub(crate) fn from_lu(error: tierlink_lu::Error) -> Self {
        match error {
            tierlink_lu::Error::Input(error @ tierlink_matrix::Error::Storage { .. }) => Self::Storage(error),
            tierlink_lu::Error::Input(_) => Self::input(error),
            tierlink_lu::Error::Comm(_) | tierlink_lu::Error::Checkpoint(_) => Self::grid(error),
            error => Self::Numerical(error),
        }
    }

    pub(crate) fn from_launch(error: tierlink_launch::Error) -> Self {
        if error.status() == 2 { Self::input(error) } else { Self::grid(error) }
    }
}
