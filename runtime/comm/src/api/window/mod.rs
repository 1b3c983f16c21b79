//! Windows: memory that the other ranks of a communicator read and write with no matching call.
//!
//! | module | job |
//! | --- | --- |
//! | [`typed`] | The public [`Window`] of one element type |
//! | [`operators`] | The operators that it can accumulate with |
//! | [`creation`] | Makes a window of bytes, and shares its memory within a node |
//! | [`bytes`] | That window: each call either works on mapped memory or goes to the engine |

mod bytes;
mod creation;
mod operators;
mod typed;

pub(super) use self::bytes::{ByteWindow, Locking};
pub(super) use self::creation::Backing;
pub use self::operators::{Number, WindowOp};
pub use self::typed::{Window, WindowLock};
