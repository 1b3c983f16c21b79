//! Trace files: their format, the recorder that the engine calls, and a reader for the tools.
//!
//! Each rank writes one file. The layout is described in `format.rs`. This crate serves tierlink's own, and has no
//! stable API.

mod format;
mod reader;
mod recorder;
#[cfg(test)]
mod tests;
mod writer;

pub use format::{Call, Collective, Event, Message, VERSION, file_name, is_poll, rank_of_file};
pub use reader::{Ending, ReadError, Reader};
pub use recorder::Recorder;
pub use writer::Writer;
