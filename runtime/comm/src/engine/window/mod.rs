//! One-sided access: an *origin* reads and writes the memory that a *target* has exposed in a window.
//!
//! Each pair of ranks has one ordered stream of [records](record) in each direction, which all their windows share. The
//! target's engine carries out each record as it arrives and answers in the same order, so accumulates keep their order
//! and an answer shows that everything before it is done. An origin that has mapped the target's memory sends no records:
//! it works on the [`Part`] itself, as the target's engine does for other origins.
//!
//! | module | job |
//! | --- | --- |
//! | [`reader`] | Finds the records in the frames from a peer |
//! | [`origin`], [`target`] | What each side does |
//! | [`state`] | The open windows, writing, and what a failure ends |
//! | [`channel`] | What waits to go to one peer, and the answers that it owes |
//! | [`part`], [`segment`] | One rank's memory and locks, and the mapping that holds them |
//! | [`record`], [`view`] | The format of a record, and the memory that its data comes from or goes to |
//!
//! A trace shows the frames that carry accesses and their answers as messages with the tag 4294967295. It
//! does not show loads and stores in mapped memory.

mod channel;
mod origin;
mod part;
mod reader;
mod record;
mod segment;
mod state;
mod target;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use self::origin::{Access, Completion};
pub use self::part::Operators;
pub(crate) use self::part::Part;
pub(crate) use self::record::{Action, MOST_TRANSFER_BYTES, MOST_UPDATE_BYTES};
pub use self::record::{Blocks, LockMode, Update};
pub(crate) use self::segment::Segment;
pub(crate) use self::state::Exposure;
pub(super) use self::state::{Links, Windows};
pub(crate) use self::view::View;
