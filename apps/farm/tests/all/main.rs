//! Tests of the public API, with ranks as threads.

mod checkpoint;
mod losses;
mod results;
