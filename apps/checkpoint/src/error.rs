//! Why a checkpoint could not be saved or restored.

use std::path::PathBuf;

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. But for [`Communication`](Self::Communication) and [`Item`](Self::Item), all ranks get the same.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A rank is lost, or the job has ended.
    #[error(transparent)]
    Communication(#[from] tierlink::Error),
    /// The folder cannot be made or read.
    #[error("{0}")]
    Folder(String),
    /// A checkpoint was not stored whole. The earlier ones are unharmed, and the program may go on.
    #[error("the checkpoint of step {step} was not saved: {cause}")]
    NotSaved {
        /// The step that it was taken at.
        step: u64,
        /// What failed, on which rank.
        cause: String,
    },
    /// There is none to restore, though there was one or one is demanded.
    #[error("there is no complete checkpoint in {}: {}", folder.display(), causes.join("; "))]
    NoneComplete {
        /// The folder on this rank.
        folder: PathBuf,
        /// What each lacks, from the newest.
        causes: Vec<String>,
    },
    /// A later release of tierlink wrote the newest checkpoint.
    #[error("{0}")]
    NewerFormat(String),
    /// A snapshot or a checkpoint does not hold the item as the program names it.
    #[error("the checkpoint's item {name:?} {problem}")]
    Item {
        /// The item's name.
        name: String,
        /// What is wrong, as the rest of that sentence.
        problem: String,
    },
}

impl Error {
    pub(crate) fn item(name: &str, problem: impl ToString) -> Self {
        Self::Item { name: name.to_owned(), problem: problem.to_string() }
    }
}

/// A loss keeps its kind, so that [`with_recovery`](tierlink::Comm::with_recovery) tries again.
impl From<Error> for tierlink::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Communication(error) => error,
            error => Box::<dyn std::error::Error + Send + Sync>::from(error).into(),
        }
    }
}
