//! Collective algorithms as pure plans, with their choice, verifier and simulator.
//!
//! A [`Hierarchy`] says where a communicator's ranks are. [`choose`] picks an [`Algorithm`] and a segment
//! size for a [`Call`], and its plan gives one rank's steps for one segment, over symbolic blocks. Nothing
//! here moves data: the `tierlink` crate executes the plans, [`verify`] proves them correct and
//! [`simulate`] predicts their time.
//!
//! ```
//! use tierlink_collectives::{Call, Hierarchy, Link, Network, Operation, Place, choose, simulate, verify};
//!
//! struct Grid;
//! const WAN: Link = Link::new(10e-3, 12.5e6);
//! const LAN: Link = Link::new(50e-6, 1.25e9);
//!
//! impl Network for Grid {
//!     fn uplink(&self, _: u32) -> Link { WAN }
//!     fn between_sites(&self, _: u32, _: u32) -> Link { WAN }
//!     fn site_network(&self, _: u32) -> Link { LAN }
//!     fn cluster_network(&self, _: u32) -> Link { LAN }
//! }
//!
//! let places: Vec<Place> = (0..8).map(|node| Place::new(node / 2, node / 2, node)).collect();
//! let hierarchy = Hierarchy::new(&places, &Grid);
//! let call = Call::new(Operation::Broadcast, Some(4 << 20)).with_root(3);
//! let choice = choose(&hierarchy, &call, None);
//! verify(&hierarchy, choice.algorithm, &call, |_| false)?;
//! assert!(simulate(&hierarchy, &Grid, &call, &choice).seconds() < 0.4);
//! # Ok::<(), tierlink_collectives::Flaw>(())
//! ```
//!
//! # Stability
//! The API is what this documentation shows. Hidden items, such as the steps of a plan, serve tierlink's own
//! crates, and any release may change them. So may the list of algorithms, and which is chosen for a call.
#![forbid(unsafe_code)]

mod algorithm;
mod algorithms;
mod cartesian;
mod choice;
mod explain;
mod hierarchy;
mod operation;
mod outline;
mod plan;
mod simulate;
#[cfg(test)]
mod test_layouts;
mod verify;

pub use algorithm::Algorithm;
#[doc(hidden)]
pub use algorithms::plan;
pub use cartesian::{GridError, balanced_dims, grid_order};
#[doc(hidden)]
pub use choice::size_class;
pub use choice::{Choice, choose};
pub use explain::{Forecast, explain, wire_limit};
pub use hierarchy::{Hierarchy, Link, Network, Place};
pub use operation::{Call, Operation};
#[doc(hidden)]
pub use outline::{Excerpt, Outline, Vertex};
#[doc(hidden)]
pub use plan::{Action, Buffer, Plan, Slot, SlotRun, Slots, Step};
#[doc(hidden)]
pub use simulate::{MessageEvent, message_events};
pub use simulate::{Method, Prediction, Reach, Volume, simulate};
pub use verify::{Flaw, FlawKind, verify};
