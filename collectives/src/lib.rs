//! Collective algorithms as pure plans, with their choice, verifier and simulator.
//!
//! A [`Hierarchy`] says where a communicator's ranks are. [`choose`] picks an [`Algorithm`] and a segment
//! size for a [`Call`], and [`plan`] gives one rank's steps for one segment, over symbolic blocks. Nothing
//! here moves data: the `tierlink` crate executes the plans, [`verify`] proves them correct and
//! [`simulate`] predicts their time.
#![forbid(unsafe_code)]

mod algorithm;
mod algorithms;
mod cartesian;
mod choice;
mod hierarchy;
mod operation;
mod outline;
mod plan;
mod simulate;
mod verify;

pub use algorithm::Algorithm;
pub use algorithms::plan;
pub use cartesian::{GridError, balanced_dims, grid_order};
pub use choice::{Choice, choose};
pub use hierarchy::{Hierarchy, Link, Network, Place};
pub use operation::{Call, Operation};
pub use outline::Outline;
pub use plan::{Action, Buffer, Plan, Slot, Step};
pub use simulate::{Method, Prediction, Reach, Volume, simulate};
pub use verify::{Flaw, FlawKind, verify};
