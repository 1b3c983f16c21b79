//! The engine: a state machine for matching, flow control, rendezvous and running plans.
//!
//! It has no thread of its own and never blocks. Whoever holds it calls [`Engine::progress`], which moves frames between
//! it and the links. What tokio's thread learns comes in through the [`Mailbox`]. From the top down:
//!
//! | module | job |
//! | --- | --- |
//! | [`progress`], [`start`], [`at_once`], [`finish`], [`one_sided`] | What the engine's holder can do |
//! | [`core`] | Passes events between the four parts below |
//! | [`lifecycle`] | Faults, closing and wait reports |
//! | [`collective`] | Running plans |
//! | [`window`] | One-sided access |
//! | [`message`] | Matching, credit and rendezvous |
//! | [`request`], [`task`] | What callers ask for, and how far it has got |

mod at_once;
mod collective;
mod core;
mod finish;
mod lifecycle;
mod mailbox;
mod message;
mod one_sided;
mod pool;
mod progress;
mod request;
#[cfg(test)]
mod simulation;
mod start;
pub(crate) mod task;
pub(crate) mod window;

pub use self::collective::DueReduction;
pub(crate) use self::core::Host;
pub(crate) use self::lifecycle::{Agreed, Awaited, Descendants, ThreadActivity};
pub(crate) use self::mailbox::{Mail, Mailbox};
pub(crate) use self::progress::Engine;
pub(crate) use self::request::{Callback, ReceiveRole, RequestId};
