//! Why a benchmark cannot run, or has no valid result.

/// A failure of a benchmark.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings do not suit the workload or the job. Every rank finds the same fault.
    #[error("{0}")]
    Invalid(String),
    /// A buffer cannot be allocated.
    #[error("no memory for {blocks} blocks of {bytes} bytes")]
    Memory {
        /// The number of blocks.
        blocks: usize,
        /// The size of each.
        bytes: usize,
    },
    /// The data that arrived is not what was sent.
    #[error("wrong result: element {index} is {found}, but should be {expected}")]
    WrongData {
        /// Where in the output.
        index: usize,
        /// What is there.
        found: f64,
        /// What should be.
        expected: f64,
    },
    /// A call failed.
    #[error(transparent)]
    Call(#[from] tierlink::Error),
    /// The async executor cannot start.
    #[error("cannot start Tokio: {0}")]
    Executor(#[source] std::io::Error),
    /// The plot cannot be drawn.
    #[error("cannot draw the plot: {0}")]
    Plot(String),
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;
