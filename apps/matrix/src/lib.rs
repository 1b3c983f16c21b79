//! Matrices spread over ranks, and their files.
//!
//! A [`Layout`] maps blocks to ranks. A [`MatrixFile`] is read once, by all ranks together, into a
//! [`Dense`] or [`Sparse`] matrix of any layout, and [`write_dense`] and [`write_sparse`] go the other way.
//!
//! ```
//! use tierlink_matrix::{Layout, MatrixFile, Shape};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("a.mtx");
//! std::fs::write(&path, "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 3\n2 1 4\n")?;
//!
//! let row_sums = |world: &tierlink::Comm| -> tierlink_matrix::Result<Vec<f64>> {
//!     let file = MatrixFile::open(world, &path)?;
//!     let layout = Layout::blocks(file.shape(), Shape::new(world.size(), 1))?;
//!     file.read_sparse::<f64>(layout)?.multiply(&[1.0, 1.0])
//! };
//! let on_each_rank = tierlink::testing::World::flat(2).run(|world| Ok(row_sums(world)?));
//! assert_eq!(on_each_rank, [[7.0, 4.0]; 2]);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Values are `f64`, except for the methods whose names end in `_as`. Those take any [`Scalar`].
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
pub use dense::{Dense, Tile, sum_all};
pub use entry::{Complex, Complex32, Scalar};
pub use error::{Error, Position, Result, agree};
pub use jobs::{convert, generate, multiply};
pub use layout::Layout;
pub use memory::{Headroom, check_memory};
pub use random::Random;
pub use read::{Field, FileIdentity, Format, MatrixFile, OpenOptions, Symmetry};
pub use shape::Shape;
pub use sparse::Sparse;
pub use summary::Summary;
pub use write::{check_writable, write_columns, write_dense, write_sparse, write_vector};
