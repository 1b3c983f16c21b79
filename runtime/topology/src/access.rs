//! How a launcher reaches nodes and starts processes on them.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// How processes are started on a cluster.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LaunchMethod {
    /// By logging in to each node.
    #[default]
    Ssh,
    /// With `srun`.
    Slurm,
}

impl fmt::Display for LaunchMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ssh => "ssh",
            Self::Slurm => "slurm",
        })
    }
}

/// The launch keys of a site or cluster. [`Topology::access`](crate::Topology::access) merges them for a node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Access {
    /// How processes are started; ssh if not given.
    pub launch: Option<LaunchMethod>,
    /// The host, as `[user@]host`, through which the nodes are reached.
    pub gateway: Option<String>,
    /// The one port of the gateway that is open to other sites.
    pub gateway_port: Option<u16>,
    /// The login name.
    pub user: Option<String>,
    /// A build of `tierlink` for nodes that cannot run the launcher's own: a path on the launcher's machine.
    /// [`Topology::read`](crate::Topology::read) resolves it against the file's folder.
    pub agent: Option<PathBuf>,
    /// The network interface or subnet that ranks use.
    pub interface: Option<String>,
    /// Further arguments for `srun`, such as a partition or an account.
    pub slurm_args: Option<Vec<String>>,
}

impl Access {
    /// Fills the gaps from the enclosing level.
    pub(crate) fn or(self, outer: Self) -> Self {
        Self {
            launch: self.launch.or(outer.launch),
            gateway: self.gateway.or(outer.gateway),
            gateway_port: self.gateway_port.or(outer.gateway_port),
            user: self.user.or(outer.user),
            agent: self.agent.or(outer.agent),
            interface: self.interface.or(outer.interface),
            slurm_args: self.slurm_args.or(outer.slurm_args),
        }
    }
}
