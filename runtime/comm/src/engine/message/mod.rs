//! The protocol for one message: matching, flow control by credit, and rendezvous.
//!
//! An *eager* message travels with its envelope. Any other sends only a *request to send* (RTS), and its data follows
//! the receiver's *clear to send* (CTS). This module finishes the program's own sends and receives. Of any other
//! [owner](super::request::Owner) it knows nothing, and reports to it through [`Event`]s.

mod cancel;
mod credit;
mod envelope;
mod goodbye;
mod inbound;
mod loans;
mod matching;
mod multicast;
mod peer;
mod promotion;
mod receive;
mod rendezvous;
mod send;
mod state;
mod window_frames;
mod zero_copy;

pub(super) use self::cancel::Withdrawal;
pub(super) use self::envelope::{Envelope, Target};
pub(super) use self::matching::Key;
pub(super) use self::send::SendOptions;
pub(super) use self::state::{Event, Messages};
