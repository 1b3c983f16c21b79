//! Message passing across nodes, clusters and sites, with no C MPI.

mod codec;
#[doc(hidden)]
pub mod control;
mod net;
#[doc(hidden)]
pub mod trace;
