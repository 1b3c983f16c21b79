//! Detached jobs, for the `tierlink` command. It has no stable API.
//!
//! A detached job is an ordinary `tierlink run` or `deploy run` whose parent is a *keeper*: a process with no terminal, which
//! stores the launcher's output and exit status in the job's folder. All else works on that folder. To reach the folder on
//! another host, a job of one rank is run there, so logins, shipping and encryption are those of any job.
//!
//! | module | job |
//! | --- | --- |
//! | `job`, `entry` | The commands, here or on another host; and the processes that they start |
//! | `adoption`, `handover` | Taking in a command from another host; sending it there |
//! | `keeper`, `launcher` | Running a command; what its launcher tells the folder |
//! | `follow`, `archive`, `remote` | Showing the output; moving the output files; running a helper on a host |
//! | `folder`, `log`, `id` | What is kept of a job, and its name |

mod adoption;
mod archive;
mod entry;
mod error;
mod folder;
mod follow;
mod handover;
mod id;
mod job;
mod keeper;
mod launcher;
mod log;
mod remote;

pub use self::entry::serve_if_asked;
pub use self::error::{Error, Result};
pub use self::handover::Command;
pub use self::id::JobId;
pub use self::job::{DetachedJob, Summary, list, start};
pub use self::launcher::{FOLDER_OPTION, package_in, report_to};
pub use self::remote::Access;
