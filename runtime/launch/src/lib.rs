//! Starting and supervising the ranks of a tierlink job.
//!
//! The *launcher*, which is the caller of this library, starts one *agent* on each node: directly, over
//! ssh, or with `srun`. It ships the files that the node lacks, and then the agent starts that node's
//! ranks. Output, exits and the ranks' control traffic all travel over the agent's standard streams, so
//! the launcher opens no port, and an agent whose input ends knows that the job is over, unless
//! the launcher soon comes back over a new ssh login.
//!
//! ```standalone_crate
//! use tierlink_launch::{Job, Program, RankOutput, run_agent_if_asked, survey};
//! use tierlink_topology::{MapBy, Placement};
//!
//! run_agent_if_asked();
//! // Or `Topology::read("grid.toml")?`, for machines that are reached over ssh.
//! let placement = Placement::map(survey::this_machine(), Some(1), MapBy::Slot)?;
//! let program = Program::new("printenv").args(["TIERLINK_SIZE"]);
//! let outcome = Job::new(placement, program).output(RankOutput::Capture).run()?;
//! assert_eq!((outcome.status(), outcome.stdout()), (0, &b"1\n"[..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod agent;
pub mod batch;
mod binding;
mod builtin_job;
mod cache_folder;
mod compression;
mod console;
mod deadline;
pub mod doctor;
mod encryption;
mod entry;
mod error;
mod files;
mod job;
mod launcher;
mod login;
pub mod mpi;
mod namesake;
mod os;
mod outcome;
pub mod probe;
mod program;
mod protocol;
mod remote;
mod running;
mod shipping;
mod signals;
pub mod slurm;
#[doc(hidden)]
pub mod small_agent;
mod snapshot;
pub mod status;
pub mod survey;
mod wire;

pub use binding::Binding;
pub use cache_folder::in_cache;
pub use deadline::Deadline;
pub use entry::{run_agent_if_asked, start_own_ranks};
pub use error::Error;
pub use job::{Job, RankOutput};
pub use login::Login;
pub use outcome::{Event, KeptFolder, NodeFolder, Outcome};
pub use program::Program;
pub use running::Running;
#[doc(inline)]
pub use tierlink_control::{Domain, Encrypt, Settings, Transport};

/// A result whose error is this crate's, unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;
