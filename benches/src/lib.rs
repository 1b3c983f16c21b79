//! Benchmarks of tierlink's messages and collectives, by the same method as `testbed/peer_bench.c`.
//!
//! A [`Benchmark`] says what to measure and expands into [`Case`]s. Every rank measures each case, and the
//! resulting [`Row`]s make a [`Report`]. The crate serves `tierlink bench`, and has no stable API.

mod benchmark;
mod error;
mod exercise;
mod plot;
mod report;
mod stopwatch;
mod workload;

pub use benchmark::{Benchmark, Case};
pub use error::Error;
pub use report::{Report, Row};
pub use workload::Workload;
