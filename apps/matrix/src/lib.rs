//! Matrices spread over ranks, and their files.
//!
//! A [`Layout`] maps blocks to ranks. A [`MatrixFile`] is read once, by all ranks together, into a
//! [`Dense`] or [`Sparse`] matrix of any layout, and [`write_dense`] and [`write_sparse`] go the other way.
//!
//! ```no_run
//! use tierlink_matrix::{Layout, MatrixFile, Shape};
//!
//! fn row_sums(world: &tierlink::Comm) -> tierlink_matrix::Result<Vec<f64>> {
//!     let file = MatrixFile::open(world, "west0479.mtx")?;
//!     let layout = Layout::blocks(file.shape(), Shape::new(world.size(), 1))?;
//!     let matrix = file.read_sparse::<f64>(layout)?;
//!     matrix.multiply(&vec![1.0; file.shape().cols])
//! }
//! ```
//!
//! Whatever takes a communicator, or belongs to something that did, is collective unless it says
//! otherwise, and every error but [`Error::Comm`] is returned by all ranks alike.

mod axis;
mod dense;
mod entry;
mod error;
mod exchange;
mod jobs;
mod layout;
mod memory;
mod pages;
mod random;
mod read;
mod shape;
mod sparse;
mod summary;
mod write;

pub use axis::{Axis, Block};
pub use dense::{Dense, Tile};
pub use entry::{Complex, Scalar};
pub use error::{Error, Position, Result, agree};
pub use jobs::{convert, generate, multiply};
pub use layout::Layout;
pub use memory::{available_memory, check_memory};
pub use random::Random;
pub use read::{Field, Format, MatrixFile, OpenOptions, Symmetry};
pub use shape::Shape;
pub use sparse::Sparse;
pub use summary::Summary;
pub use write::{check_writable, write_columns, write_dense, write_sparse};
