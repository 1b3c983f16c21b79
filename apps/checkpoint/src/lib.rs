//! Checkpoints of a tierlink job: saved while the program goes on, kept twice, and restored on any number of ranks.
//!
//! ```
//! use tierlink_checkpoint::{Checkpoints, Snapshot};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let folder = folder.path();
//! # tierlink::testing::World::flat(2).run(|world| {
//! let mut checkpoints = Checkpoints::open(world, folder)?;
//! let (first_step, mut field) = match checkpoints.restore()? {
//!     Some(saved) => (saved.step(), saved.array::<f64>("field")?),
//!     None => (0, vec![0.0; 1000]),
//! };
//! for step in first_step + 1..=100 {
//!     field.iter_mut().for_each(|value| *value += 1.0);
//!     if step % 25 == 0 {
//!         checkpoints.save(Snapshot::new(step).array("field", &field))?;
//!     }
//! }
//! checkpoints.wait()?;
//! # Ok(()) });
//! ```
//!
//! The folder may be on each node's own disk, or shared. The manual's page on long jobs has the rules
//! for keeping and removing checkpoints.

mod checkpoints;
mod copies;
mod deployment;
mod error;
mod folder;
mod format;
mod problems;
mod restore;
mod restored;
mod save;
mod snapshot;

pub use self::checkpoints::Checkpoints;
#[doc(hidden)]
pub use self::deployment::deployment_variables;
pub use self::error::{Error, Result};
pub use self::restored::Restored;
pub use self::snapshot::Snapshot;
