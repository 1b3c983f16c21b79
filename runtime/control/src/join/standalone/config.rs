//! A job that a program describes in code, with no variables and no files.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use tierlink_topology::Topology;
use tierlink_topology::limits::MAX_RANKS;

use super::parameters::{
    CoordinatorAddress, JOIN_TIMEOUT, JoinParameters, Log, SecretSource, TopologySource, host_name,
};
use super::placement::LocationNames;
use crate::auth::secret_file;
use crate::join::error::ControlError;
use crate::settings::Settings;

/// Which job to join, and as which rank. Rank 0 hosts the job's coordinator, and the others dial it.
///
/// A rank that joins in this way reads no variable and no file, prints nothing, and leaves its process's signals, cores and
/// exit alone.
#[derive(Clone)]
#[must_use]
pub struct JoinConfig {
    address: String,
    rank: usize,
    size: usize,
    secret: Vec<u8>,
    name: String,
    location: LocationNames,
    topology: Option<Topology>,
    join_timeout: Duration,
    settings: Settings,
    log: Log,
}

impl JoinConfig {
    /// `address` is the `HOST:PORT` at which rank 0 listens. All ranks give the same `secret`, such as 32 random bytes.
    /// Without any white space around it, it must have 16 to 4,096.
    pub fn new(address: impl Into<String>, rank: usize, size: usize, secret: impl Into<Vec<u8>>) -> Self {
        Self {
            address: address.into(),
            rank,
            size,
            secret: secret.into(),
            name: "unnamed".to_owned(),
            location: LocationNames { site: "site".into(), cluster: "cluster".into(), node: host_name() },
            topology: None,
            join_timeout: JOIN_TIMEOUT,
            settings: Settings { bind_to_cores: false, ..Settings::default() },
            log: Log(Arc::new(|_, _| {})),
        }
    }

    /// A name that is new for each start, so that a rank left over from an earlier one is turned away.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Where this rank is. Ranks of one node share memory. By default the node is the host, and all are in one cluster.
    pub fn location(self, site: &str, cluster: &str, node: &str) -> Self {
        Self {
            location: LocationNames { site: site.into(), cluster: cluster.into(), node: node.into() },
            ..self
        }
    }

    /// Gives each node's site, cluster, latency and bandwidth. Only rank 0's counts.
    pub fn topology(self, topology: Topology) -> Self {
        Self { topology: Some(topology), ..self }
    }

    /// How long to wait for the other ranks. The default is a minute.
    pub fn join_timeout(self, join_timeout: Duration) -> Self {
        // No clock can add the longest durations.
        Self { join_timeout: join_timeout.min(Settings::NO_FAILURE_TIMEOUT), ..self }
    }

    /// How long a rank or a link may be silent before it is lost. The default is 20 s, and only rank 0's counts.
    pub fn failure_timeout(mut self, failure_timeout: Duration) -> Self {
        self.settings.failure_timeout = failure_timeout.min(Settings::NO_FAILURE_TIMEOUT);
        self
    }

    /// The only network interface or subnet to use, as `--interface` names it. Only rank 0's counts.
    pub fn interface(mut self, interface: impl Into<String>) -> Self {
        self.settings.interface = Some(interface.into());
        self
    }

    /// The only ports on which ranks listen for each other. Only rank 0's count.
    pub fn port_range(mut self, ports: RangeInclusive<u16>) -> Self {
        self.settings.port_range = Some(ports);
        self
    }

    /// Gets each line that a launcher would print, such as `warning: rank 2 ... was lost`. It runs on tierlink's thread, and
    /// must not block.
    pub fn log(self, log: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { log: Log(Arc::new(move |kind, text| log(&format!("{kind}: {text}")))), ..self }
    }

    pub(crate) fn into_parameters(self) -> Result<JoinParameters, ControlError> {
        let Self { address, rank, size, secret, name, location, topology, join_timeout, settings, log } =
            self;
        let refuse = |problem: String| ControlError::Refused(problem);
        if rank >= size || size > MAX_RANKS {
            return Err(refuse(format!("there can be no rank {rank} in a job of {size}")));
        }
        if settings.port_range.as_ref().is_some_and(|ports| ports.is_empty() || *ports.start() == 0) {
            return Err(refuse("the ports must be from 1 to 65535, the lower first".to_owned()));
        }
        if settings.failure_timeout < Duration::from_millis(100) {
            return Err(refuse("the failure timeout must be at least 0.1 s".to_owned()));
        }
        let no_address = || refuse(format!("the address {address:?} is not HOST:PORT"));
        let secret =
            secret_file::parse(&secret).map_err(|problem| refuse(format!("the secret {problem}")))?;
        Ok(JoinParameters {
            rank,
            size,
            job: Some(name),
            address: CoordinatorAddress::parse(&address).ok_or_else(no_address)?,
            location,
            secret: SecretSource::Given(secret),
            join_timeout,
            shares_output: false,
            log,
            topology: topology.map(|topology| TopologySource::Given(Box::new(topology))),
            settings,
        })
    }
}

impl fmt::Debug for JoinConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, rank, size, name, .. } = self;
        write!(f, "JoinConfig(rank {rank} of {size} in {name:?} at {address})")
    }
}
