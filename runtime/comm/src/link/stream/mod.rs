//! Links that outlive a connection: whole frames arrive once and in order, across resets and changes of route.
//!
//! Tokio's thread moves the frames. Every link between sites is a stream, as is one that is relayed or delayed, or
//! that uses QUIC.
//!
//! | module | job |
//! | --- | --- |
//! | [`streams`] | Gives each new connection to its pair's stream |
//! | [`transfer`] | Reads and writes a stream's frames on one connection |
//! | [`reconnect`] | Notices that a connection is broken or silent, and has it replaced |
//! | [`envelope`] | What precedes each frame on the wire |
//! | [`resend`] | Numbers the frames, and keeps them until they are acknowledged |
//! | [`statistics`] | Counts what `tierlink status` and a trace show of each pair of sites |
//! | [`buffer_pool`] | Reuses the frames' buffers |

mod buffer_pool;
mod envelope;
mod reconnect;
mod resend;
mod statistics;
mod streams;
mod transfer;

#[cfg(any(test, fuzzing))]
pub use self::envelope::envelopes;
pub(crate) use self::resend::Sender;
pub(super) use self::streams::Streams;
pub(super) use self::transfer::StreamEvent;
