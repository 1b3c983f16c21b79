//! What can go wrong.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// The result of this crate's calls.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a system was not solved. All ranks return the same error, unless it is [`Error::Comm`].
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// The arguments, a file or the memory at hand do not allow the work.
    #[error(transparent)]
    Input(tierlink_matrix::Error),
    /// Elimination met a column of zeros.
    #[error("the matrix is singular: column {} has no nonzero pivot", column + 1)]
    #[non_exhaustive]
    Singular {
        /// The first such column, counted from 0.
        column: usize,
    },
    /// Rounding alone kept the pivots from zero.
    #[error(
        "the matrix is singular to working precision: its condition number is about {condition:.1e}, \
        and no digit of a solution could be trusted"
    )]
    #[non_exhaustive]
    NearlySingular {
        /// The estimate of its condition number.
        condition: f64,
    },
    /// The factors are too inexact to give an accurate solution.
    #[error(
        "elimination is unstable on this matrix, so the solution cannot be trusted: \
        its relative error may be {error:.1e}"
    )]
    #[non_exhaustive]
    Unstable {
        /// An estimate of the error that would remain.
        error: f64,
    },
    /// A number left the range of its type.
    #[error(
        "the computation overflowed or underflowed: the solution or the factors are beyond the range of floating point"
    )]
    Overflow,
    /// A [`System`](crate::System) in single precision was not solved, for any of the reasons above.
    #[error("single precision cannot solve this system: {0}; double precision may")]
    SinglePrecision(Shortcoming),
    /// A saved factorization cannot be used.
    #[error("the checkpoint cannot be used: {0}")]
    Checkpoint(String),
    /// Communication failed.
    #[error(transparent)]
    #[serde(skip)]
    Comm(#[from] tierlink::Error),
}

/// Why factors in single precision did not serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Shortcoming {
    /// They are too inexact for refinement to reach an accurate solution.
    #[error("the matrix is too ill-conditioned")]
    Conditioning,
    /// The factors or the solution overflowed or underflowed.
    #[error("numbers leave the range of f32")]
    Range,
    /// They did not fit beside the matrix.
    #[error("there is no memory for a second copy of the matrix")]
    Memory,
}

impl Error {
    /// What it says of factors in single precision, unless it has nothing to do with them.
    pub(crate) fn shortcoming(&self) -> Option<Shortcoming> {
        match self {
            Self::Singular { .. } | Self::NearlySingular { .. } | Self::Unstable { .. } => {
                Some(Shortcoming::Conditioning)
            }
            Self::Overflow => Some(Shortcoming::Range),
            Self::SinglePrecision(cause) => Some(*cause),
            Self::Input(_) | Self::Checkpoint(_) | Self::Comm(_) => None,
        }
    }

    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::Input(tierlink_matrix::Error::Invalid(cause.to_string()))
    }
}

impl From<tierlink_matrix::Error> for Error {
    fn from(error: tierlink_matrix::Error) -> Self {
        match error {
            tierlink_matrix::Error::Comm(error) => Self::Comm(error),
            error => Self::Input(error),
        }
    }
}
