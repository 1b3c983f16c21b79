//! The job's coordinator, which runs in the launcher, or in rank 0 where there is none.
//!
//! The state [`machine`] takes every decision, with no I/O and no clock, so that it can be tested in virtual time.
//! The [`handle`] feeds it messages and beats, and sends what it decides.

mod address_table;
mod agreements;
mod bandwidth;
mod deadlock;
mod event;
mod handle;
mod machine;
mod rank_table;
mod status;
#[cfg(test)]
mod tests;

pub use self::event::{Event, Exit};
pub use self::handle::Coordinator;
pub(crate) use self::rank_table::{Connections, list_ranks};
pub use self::status::{Activity, JobStatus, RankStatus};
