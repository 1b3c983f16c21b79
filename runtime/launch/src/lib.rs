//! Starting and supervising the ranks of a tierlink job.
//!
//! The *launcher*, which is the caller of this library, starts one *agent* on each node: directly, over
//! ssh, or with `srun`. It ships the files that the node lacks, and then the agent starts that node's
//! ranks. Output, exits and the ranks' control traffic all travel over the agent's standard streams, so
//! the launcher opens no port, and an agent whose input ends knows that the job is over.
//!
//! ```no_run
//! use tierlink_launch::{Job, Program};
//! use tierlink_topology::{MapBy, Placement, Topology};
//!
//! let placement = Placement::map(Topology::read("grid.toml")?, Some(16), MapBy::Slot)?;
//! let outcome = Job::new(placement, Program::new("./simulate").args(["--steps", "100"])).run()?;
//! println!("status {}", outcome.status());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod agent;
mod console;
pub mod doctor;
mod entry;
mod errand;
mod error;
mod files;
mod job;
mod launcher;
mod login;
mod os;
mod outcome;
pub mod probe;
mod program;
mod protocol;
mod remote;
mod running;
pub mod slurm;
pub mod status;
pub mod survey;
mod wire;

pub use entry::{run_agent_if_asked, start_own_ranks};
pub use error::Error;
pub use job::{Job, RankOutput};
pub use login::Login;
pub use outcome::{Event, Outcome};
pub use program::Program;
pub use running::Running;
pub use tierlink::internal::control::{Encrypt, Settings, Transport};

type Result<T, E = Error> = std::result::Result<T, E>;
