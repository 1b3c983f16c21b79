//! Small self-verifying parallel programs to trace and place.
//!
//! Each is called by every rank with the same arguments, runs on any number of ranks, and checks its
//! own result. Their traffic differs: all to all, a tree, rows and columns, and nearest neighbours.
//!
//! ```
//! use tierlink::testing::World;
//!
//! let outcomes = World::flat(3).run(|world| tierlink_kernels::merge_sort(world, 1000, 1));
//! assert!(outcomes[0].verified);
//! ```

mod integer_sort;
mod layout;
mod matmul;
mod merge_sort;
mod outcome;
mod stencil;

pub use integer_sort::{Class, integer_sort};
pub use matmul::matmul;
pub use merge_sort::merge_sort;
pub use outcome::Outcome;
pub use stencil::Stencil;
