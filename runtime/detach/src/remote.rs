//! Running a helper on a job's host.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tierlink_launch::{Job, Login, Program, Settings};
use tierlink_topology::{MapBy, Placement, Topology};

use crate::error::{Error, Result};
use crate::keeper::ENTRY_WORD;

/// How a host is reached.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Access {
    /// As `--rsh`.
    pub rsh: Option<String>,
    /// As `--nested-login`.
    pub nested_login: bool,
    /// A topology that has the host as a node, and so may give it a user, a gateway or an agent.
    pub topology: Option<String>,
    /// As `--failure-timeout`.
    pub failure_timeout: Option<Duration>,
}

impl Access {
    /// A job whose one rank runs this crate's helper `verb` on `host`.
    pub(crate) fn job(&self, host: &str, verb: &str, name: &str) -> Result<Job> {
        if Topology::from_hosts(host).is_ok_and(|hosts| hosts.nodes().len() > 1) {
            return Err(Error::Input(format!("a launcher runs on one host, but {host} names several")));
        }
        let input = |error| Error::Input(format!("cannot reach {host}: {error}"));
        let described = self.topology.as_deref().map(Topology::parse).transpose().map_err(input)?;
        let placement = match described.and_then(|topology| Some((topology.node_named(host)?, topology))) {
            Some((node, topology)) => Placement::new(topology, vec![node]),
            None => {
                Topology::from_hosts(host).and_then(|topology| Placement::map(topology, Some(1), MapBy::Slot))
            }
        };
        let mut settings = Settings::default();
        settings.bind_to_cores = false;
        settings.failure_timeout = self.failure_timeout.unwrap_or(settings.failure_timeout);
        let job =
            Job::new(placement.map_err(input)?, Program::new("tierlink").args([ENTRY_WORD, verb, name]));
        let login = self.rsh.iter().fold(Login::default(), Login::rsh).nested(self.nested_login);
        Ok(job.settings(settings).login(login).handle_signals())
    }
}

/// Runs such a job. A helper that fails has said why.
pub(crate) fn run(job: Job) -> Result<()> {
    let outcome = job.run()?;
    match outcome.message().filter(|message| !message.contains("exited with status")) {
        Some(message) => Err(Error::Failed { status: outcome.status(), message: Some(message.to_owned()) }),
        None => Error::check(outcome.status()),
    }
}
