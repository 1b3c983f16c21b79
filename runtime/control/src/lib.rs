//! The control plane of a tierlink job: joining, exchanging addresses, heartbeats, deadlock detection, agreement
//! after a loss, and a common clock.
//!
//! ```text
//! rank: Session --Unix socket--> agent: AgentServer --the launcher's byte stream--> launcher: Coordinator
//! ```
//!
//! One [`Coordinator`] per job takes every decision that must be the same for all ranks: who is
//! lost, what an agreement yields, and how the job ended. It sees no program data, except what the
//! network layer tunnels through it as a last resort.
//!
//! Each module uses only those below it.
//!
//! | module | its job |
//! | --- | --- |
//! | `join` | Gives a rank its session: through an agent, through rank 0 where there is no launcher, or among threads |
//! | `rank`, `agent`, `coordinator` | The three parties of the protocol, none of which uses another |
//! | `protocol` | Their messages, framing, heartbeats and clock synchronisation |
//! | `logging` | Printing the events of all these crates |
//! | `auth` | The job's secret, the proof of holding it, and TLS |
//! | `settings` | What the user chose for the job, by option or by environment variable |
//! | `os` | CPUs, network interfaces, sockets, process states and resource limits |
//!
//! The crate serves tierlink's own crates, and has no stable API.

mod agent;
mod auth;
mod coordinator;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod join;
mod logging;
mod os;
mod protocol;
mod rank;
mod settings;
mod version;

pub use agent::server::AgentServer;
pub use auth::handshake;
pub use auth::pending::PendingHandshakes;
pub use auth::secret::Secret;
pub use auth::secret_file::SecretFileError;
#[cfg(feature = "tls")]
pub use auth::tls::{self, Tls};
pub use coordinator::{Activity, Coordinator, Event, Exit, JobStatus, RankStatus};
pub use join::error::ControlError;
pub use join::in_process::InProcess;
pub use join::standalone::{JoinConfig, is_one_of_several, rank_in_environment};
pub use logging::{LOG_VARIABLE, start_logging};
pub use os::cpus::{Cpus, Domain};
pub use os::limits::name_limit;
pub use os::{interfaces, sockets};
pub use protocol::framing;
pub use protocol::heartbeat::{Heartbeat, MissedHeartbeats, UNREACHABLE_GRACE};
pub use protocol::messages::Allocation;
pub use protocol::notice::{BlockedCall, Notice, WaitReport};
pub use protocol::rank_set::RankSet;
pub use rank::engine::RankEngine;
pub use rank::session::{NoAddresses, Session};
pub use settings::variables::{VariableError, restrict_by_environment};
pub use settings::{Encrypt, Settings, Transport, UnknownChoice};
pub use version::PROTOCOL_VERSION;
