//! Collective algorithms as pure plans, with their choice, verifier and simulator.
//!
//! A [`Hierarchy`] says where a communicator's ranks are. [`choose`] picks an [`Algorithm`] and a segment
//! size for a [`Call`], and [`plan`] gives one rank's steps for one segment, over symbolic blocks. Nothing
//! here moves data: the `tierlink` crate executes the plans.
#![forbid(unsafe_code)]

mod algorithm;
mod algorithms;
mod choice;
mod hierarchy;
mod operation;
mod plan;

pub use algorithm::Algorithm;
pub use algorithms::plan;
pub use choice::{Choice, choose};
pub use hierarchy::{Hierarchy, Link, Network, Place};
pub use operation::{Call, Operation};
pub use plan::{Action, Buffer, Plan, Slot, Step};
