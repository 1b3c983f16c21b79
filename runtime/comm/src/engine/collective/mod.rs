//! Runs the plans of `tierlink-collectives` on top of [messages](super::message).

mod context;
mod deferred;
mod executor;
mod run;
mod schedule;
mod sequential;
mod signature;
mod store;

pub use self::deferred::DueReduction;
pub(super) use self::executor::{Collectives, MOST_UNFINISHED};
pub(super) use self::sequential::{Place, SequentialStep};
pub(super) use self::signature::describe;
