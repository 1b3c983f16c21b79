//! The options that name machines and say how to reach them, shared by the commands that log in.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tierlink_launch::{Encrypt, Login, Settings, batch};
use tierlink_topology::Topology;

use crate::failure::{Failure, Result};
use crate::values::parse_time;

#[derive(clap::Args)]
#[command(next_help_heading = "Machines")]
pub(crate) struct Hosts {
    /// Sites, clusters and nodes, in any format that `tierlink topo show` reads
    #[arg(long, value_name = "FILE", group = "machines")]
    topology: Option<PathBuf>,

    /// The same, under mpirun's name for it
    #[arg(long, visible_alias = "machinefile", short_alias = 'f', value_name = "FILE", group = "machines")]
    hostfile: Option<PathBuf>,

    /// Hosts and their slots, as in a:2,b; with a file, those of its hosts to use
    #[arg(short = 'H', long, alias = "hosts", value_name = "LIST")]
    host: Vec<String>,

    /// Log in with `COMMAND HOST REMOTE-COMMAND` instead of ssh
    #[arg(long, value_name = "COMMAND")]
    rsh: Option<String>,

    /// Log in to a gateway and run ssh again there, instead of jumping through it
    #[arg(long)]
    nested_login: bool,

    /// Run every node on this machine, with the topology's latencies and bandwidths
    #[arg(long)]
    emulate: bool,

    /// Which links to encrypt: auto is all that leave a node, wan only those between sites [default: auto]
    #[arg(long, value_name = "auto|all|wan|none")]
    encrypt: Option<Encrypt>,

    /// Use only this network interface or subnet
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,

    /// Listen only on these ports
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_ports)]
    port_range: Option<RangeInclusive<u16>>,

    /// How long a rank, node or link may be silent before it counts as lost [default: 20s]
    #[arg(long, value_name = "TIME|none", value_parser = parse_failure_timeout)]
    failure_timeout: Option<Duration>,
}

impl Hosts {
    /// The machines that the options name, else those of the batch job that we are in.
    pub(crate) fn topology(&self) -> Result<Option<Topology>> {
        self.topology_with(false)
    }

    /// Likewise. Where another option `gives_slots`, neither the batch job's hosts nor those of `-H` that have no count
    /// are limited to theirs.
    pub(crate) fn topology_with(&self, gives_slots: bool) -> Result<Option<Topology>> {
        let list = self.host.join(",");
        let named = match (self.file(), self.host.is_empty()) {
            (None, true) => match batch::allocation()? {
                Some(allocation) if gives_slots => {
                    let mut spec = allocation.to_spec();
                    spec.nodes_mut().for_each(|node| node.slots = None);
                    Topology::new(spec)
                }
                allocation => return Ok(allocation),
            },
            (None, false) if gives_slots => Topology::from_bare_hosts(&list),
            (None, false) => Topology::from_hosts(&list),
            (Some(file), true) => Topology::read(file),
            (Some(file), false) => {
                let all = Topology::read(file).map_err(Failure::input)?;
                return select(&all, &Topology::from_bare_hosts(&list).map_err(Failure::input)?, file)
                    .map(Some);
            }
        };
        named.map(Some).map_err(Failure::input)
    }

    pub(crate) fn are_named(&self) -> bool {
        self.file().is_some() || !self.host.is_empty()
    }

    /// The file that they name.
    pub(crate) fn file(&self) -> Option<&PathBuf> {
        self.topology.as_ref().or(self.hostfile.as_ref())
    }

    pub(crate) fn login(&self) -> Login {
        self.rsh.iter().fold(Login::default(), Login::rsh).nested(self.nested_login)
    }

    /// How a detached job's host is reached.
    pub(crate) fn access(&self) -> Result<tierlink_detach::Access> {
        // The host may be in the file, and yet not among those that -H chooses for the ranks.
        let topology = match self.file() {
            Some(file) => Some(Topology::read(file).map_err(Failure::input)?),
            None if self.are_named() => self.topology()?,
            None => None,
        };
        Ok(tierlink_detach::Access {
            rsh: self.rsh.clone(),
            nested_login: self.nested_login,
            topology: topology.map(|topology| topology.to_toml()),
            failure_timeout: self.failure_timeout,
        })
    }

    pub(crate) fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.emulate = self.emulate;
        settings.encrypt = self.encrypt.unwrap_or(settings.encrypt);
        settings.interface.clone_from(&self.interface);
        settings.port_range.clone_from(&self.port_range);
        settings.failure_timeout = self.failure_timeout.unwrap_or(settings.failure_timeout);
        settings
    }
}

impl From<tierlink_launch::Error> for Failure {
    fn from(error: tierlink_launch::Error) -> Self {
        Self::new(error.status(), error)
    }
}

/// The nodes of `all` that `chosen` names, with the slots that it states.
fn select(all: &Topology, chosen: &Topology, file: &Path) -> Result<Topology> {
    if let Some(stranger) = chosen.nodes().iter().find(|node| all.node_named(node.name()).is_none()) {
        return Err(Failure::input(format_args!(
            "-H names {}, which is not in {}",
            stranger.name(),
            file.display()
        )));
    }
    let selected = all.subset(|node| chosen.node_named(all.nodes()[node].name()).is_some());
    let mut spec = selected.map_err(Failure::input)?.to_spec();
    for node in spec.nodes_mut() {
        let Some(index) = chosen.node_named(&node.name) else { continue };
        node.slots = chosen.nodes()[index].stated_slots().or(node.slots);
        node.user = chosen.access(index).user.or(node.user.take());
    }
    Topology::new(spec).map_err(Failure::input)
}

fn parse_failure_timeout(text: &str) -> std::result::Result<Duration, String> {
    match text {
        "none" | "0" | "0s" => Ok(Settings::NO_FAILURE_TIMEOUT),
        _ => parse_time(text),
    }
}

fn parse_ports(text: &str) -> std::result::Result<RangeInclusive<u16>, &'static str> {
    let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected ports from 1 to 65535, the lower first, as in 50000-50100"),
    }
}
