//! Reads, from environment variables, which job a process with no launcher belongs to.

use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tierlink_topology::Topology;
use tierlink_topology::limits::MAX_RANKS;

use super::placement::LocationNames;
use super::slurm;
use crate::auth::secret::Secret;
use crate::join::error::ControlError;
use crate::settings::Settings;
use crate::settings::variables::{SECONDS, VariableError, Variables, missing, seconds};

pub(super) const JOIN_TIMEOUT: Duration = Duration::from_secs(60);

/// What started this process as a rank, by the variables that it sets.
#[derive(Clone, Copy, PartialEq)]
struct Starter {
    size: &'static str,
    /// The first that is set counts.
    rank: &'static [&'static str],
}

const BY_HAND: Starter = Starter { size: "TIERLINK_SIZE", rank: &["TIERLINK_RANK", "JOB_COMPLETION_INDEX"] };
const OPEN_MPI: Starter = Starter { size: "OMPI_COMM_WORLD_SIZE", rank: &["OMPI_COMM_WORLD_RANK"] };
/// A batch script sees `SLURM_NTASKS` too, so only the step's count shows that `srun` started us.
const SRUN: Starter = Starter { size: "SLURM_STEP_NUM_TASKS", rank: &["SLURM_PROCID"] };
const PMI: Starter = Starter { size: "PMI_SIZE", rank: &["PMI_RANK"] };

impl Starter {
    fn find(variables: &Variables) -> Option<Self> {
        let found = [BY_HAND, OPEN_MPI, SRUN, PMI]
            .into_iter()
            .find(|starter| variables.get(starter.size).is_some())?;
        // `srun --mpi=pmi2` sets PMI's variables to its own values. Where they differ, the step started only the
        // helpers of an mpiexec, and that started us.
        let says = |starter: Self| (variables.get(starter.size), variables.get(starter.rank[0]));
        let is_inside_step = found == SRUN && variables.get(PMI.size).is_some() && says(PMI) != says(SRUN);
        Some(if is_inside_step { PMI } else { found })
    }
}

/// The rank that this process was started as, which is known even if its job cannot be joined.
pub fn rank_in_environment() -> Option<usize> {
    let variables = Variables::OF_THIS_PROCESS;
    Starter::find(&variables)?.rank.iter().find_map(|name| variables.get(name))?.trim().parse().ok()
}

/// Whether something other than tierlink's launcher started this process as one of several ranks, or tried to.
pub fn is_one_of_several() -> bool {
    !matches!(JoinParameters::read(&Variables::OF_THIS_PROCESS), Ok(None))
}

/// All that a process needs to find the rest of its job.
#[derive(Debug)]
pub(crate) struct JoinParameters {
    pub(super) rank: usize,
    pub(super) size: usize,
    /// A name that tells this start of the program from all others, if it has one.
    pub(super) job: Option<String>,
    pub(super) address: CoordinatorAddress,
    pub(super) location: LocationNames,
    pub(super) secret: SecretSource,
    /// How long to wait for the other ranks to start.
    pub(super) join_timeout: Duration,
    /// Whether all ranks' output goes to one place.
    pub(super) shares_output: bool,
    pub(super) log: Log,
    /// Rank 0's topology and settings hold for all.
    pub(super) topology: Option<TopologySource>,
    pub(super) settings: Settings,
}

/// Where a rank with no launcher reports warnings and the cause of a failure, as a kind and a text.
#[derive(Clone)]
pub(super) struct Log(pub Arc<LogFunction>);

type LogFunction = dyn Fn(&str, &str) + Send + Sync;

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Log")
    }
}

#[derive(Debug)]
pub(super) enum SecretSource {
    File(PathBuf),
    Given(Secret),
}

#[derive(Debug)]
pub(super) enum TopologySource {
    File(PathBuf),
    Given(Box<Topology>),
}

/// Where rank 0 listens: on the first of `ports` that is free.
#[derive(Debug, PartialEq)]
pub(super) struct CoordinatorAddress {
    pub host: String,
    pub ports: Vec<u16>,
    pub is_slurm_node: bool,
}

impl JoinParameters {
    pub(super) fn topology(&self) -> Result<Option<Topology>, ControlError> {
        Ok(match &self.topology {
            Some(TopologySource::File(file)) => Some(Topology::read(file)?),
            Some(TopologySource::Given(topology)) => Some(Topology::clone(topology)),
            None => None,
        })
    }

    /// `None` if the process is on its own. One that was started as a rank among several gets
    /// parameters or an error, and never runs alone.
    pub fn read(variables: &Variables) -> Result<Option<Self>, VariableError> {
        if variables.get(BY_HAND.size).is_none()
            && variables.get(PMI.size).is_none()
            && variables.get("PMI_PORT").is_some()
        {
            let expected = "the number of ranks, since PMI_PORT shows that an mpiexec started this process";
            return Err(missing(BY_HAND.size, expected));
        }
        let Some(starter @ Starter { size: size_name, rank: rank_names }) = Starter::find(variables) else {
            return match ["TIERLINK_RANK", "TIERLINK_ADDRESS"]
                .iter()
                .find(|name| variables.get(name).is_some())
            {
                Some(name) => {
                    Err(missing("TIERLINK_SIZE", &format!("the number of ranks, since {name} is set")))
                }
                None => Ok(None),
            };
        };
        let size = variables.require(size_name, "a number of ranks", |text| {
            text.parse().ok().filter(|size| (1..=MAX_RANKS).contains(size))
        })?;
        let rank_name =
            rank_names.iter().find(|name| variables.get(name).is_some()).unwrap_or(&rank_names[0]);
        let rank = variables.require(rank_name, &format!("a rank from 0 to {}", size - 1), |text| {
            text.parse().ok().filter(|&rank| rank < size)
        })?;
        if size == 1 || (starter == SRUN && slurm::is_typed_into_shell(variables)) {
            return Ok(None);
        }

        let slurm = starter == SRUN;
        // Whatever started the ranks has given them their cores.
        let settings = Settings { bind_to_cores: false, ..variables.settings()? };
        let address = if slurm && variables.get("TIERLINK_ADDRESS").is_none() {
            let (host, ports) = slurm::address(variables, settings.port_range.clone())?;
            CoordinatorAddress { host, ports, is_slurm_node: true }
        } else {
            let expected = format!(
                "HOST:PORT, where rank 0 is to listen, since {size_name} makes this process one of {size} ranks \
                 (or start the job with `tierlink run`)"
            );
            variables.require("TIERLINK_ADDRESS", &expected, CoordinatorAddress::parse)?
        };
        Ok(Some(Self {
            rank,
            size,
            job: variables
                .get("TIERLINK_JOB")
                .or_else(|| slurm.then(|| slurm::step_name(variables)))
                .or_else(|| variables.get("PMIX_NAMESPACE").filter(|_| starter == OPEN_MPI)),
            address,
            location: read_location(variables, slurm),
            secret: SecretSource::File(secret_file(variables)?),
            join_timeout: variables.parse("TIERLINK_JOIN_TIMEOUT", SECONDS, seconds)?.unwrap_or(JOIN_TIMEOUT),
            shares_output: starter != BY_HAND,
            topology: variables.get("TIERLINK_TOPOLOGY").map(|path| TopologySource::File(path.into())),
            log: Log(Arc::new(write_to_stderr)),
            settings,
        }))
    }
}

pub(super) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Stands in for the launcher's standard error.
fn write_to_stderr(kind: &str, text: &str) {
    // One write, so that the lines of ranks that share a stream do not mix.
    let _ = std::io::stderr().write_all(format!("{kind}: {text}\n").as_bytes());
}

fn read_location(variables: &Variables, slurm: bool) -> LocationNames {
    let name = |ours, slurms: Option<String>| variables.get(ours).or(slurms.filter(|_| slurm));
    LocationNames {
        site: name("TIERLINK_SITE", variables.get("SLURM_CLUSTER_NAME")).unwrap_or_else(|| "site".into()),
        cluster: name("TIERLINK_CLUSTER", slurm::switch(variables)).unwrap_or_else(|| "cluster".into()),
        node: name("TIERLINK_NODE", variables.get("SLURMD_NODENAME")).unwrap_or_else(host_name),
    }
}

fn secret_file(variables: &Variables) -> Result<PathBuf, VariableError> {
    let path = |name, below| variables.get(name).map(|value| PathBuf::from(value + below));
    path("TIERLINK_SECRET_FILE", "")
        .or_else(|| path("XDG_CONFIG_HOME", "/tierlink/secret"))
        .or_else(|| path("HOME", "/.config/tierlink/secret"))
        .ok_or_else(|| missing("TIERLINK_SECRET_FILE", "a file of 32 random bytes that only you can read"))
}

impl CoordinatorAddress {
    /// `HOST:PORT`, with an IPv6 address in brackets.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let host = bracketed.or((!host.contains(':')).then_some(host)).filter(|host| !host.is_empty())?;
        let port = port.parse().ok().filter(|&port| port != 0)?;
        Some(Self { host: host.to_owned(), ports: vec![port], is_slurm_node: false })
    }
}

impl fmt::Display for CoordinatorAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports: Vec<String> = self.ports.iter().map(u16::to_string).collect();
        write!(f, "{} port {}", self.host, ports.join(" or "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: &str = "HOME=/h SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 \
        SLURM_STEP_NODELIST=n[2-3].x SLURMD_NODENAME=n3.x SLURM_TOPOLOGY_ADDR=top.s1.n3.x SLURM_CLUSTER_NAME=lab";

    /// Later assignments win.
    fn read(assignments: &str) -> Result<Option<JoinParameters>, String> {
        let lookup = |name: &str| {
            let mut pairs = assignments.split_whitespace().rev().filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        };
        JoinParameters::read(&Variables(&lookup)).map_err(|error| error.to_string())
    }

    #[test]
    fn a_lone_process_and_a_batch_script_run_alone() {
        for alone in ["HOME=/h", "SLURM_NTASKS=8 SLURM_PROCID=0", "TIERLINK_SIZE=1 TIERLINK_RANK=0"] {
            assert!(read(alone).unwrap().is_none(), "{alone}");
        }
    }

    #[test]
    fn srun_gives_all_but_the_secret() {
        let parameters = read(STEP).unwrap().unwrap();
        let LocationNames { site, cluster, node } = &parameters.location;
        assert_eq!([site, cluster, node, &parameters.address.host], ["lab", "s1", "n3.x", "n2.x"]);
        assert_eq!((parameters.rank, parameters.size), (3, 4));
        assert!(
            matches!(&parameters.secret, SecretSource::File(path) if path == "/h/.config/tierlink/secret")
        );

        let ports = |more| read(&format!("{STEP} {more}")).unwrap().unwrap().address.ports;
        assert_eq!(ports("SLURM_PROCID=0"), parameters.address.ports);
        assert_ne!(ports("SLURM_STEP_ID=1"), parameters.address.ports);
        assert_eq!(ports("TIERLINK_PORT_RANGE=9000-9000"), [9000]);
    }

    #[test]
    fn an_mpiexec_inside_a_step_gives_the_rank() {
        let place = |more| {
            let parameters = read(&format!("{STEP} TIERLINK_ADDRESS=a:1 {more}")).unwrap().unwrap();
            (parameters.rank, parameters.size, parameters.job)
        };
        assert_eq!(place("PMI_SIZE=4 PMI_RANK=3"), (3, 4, Some("7.0".to_owned())));
        assert_eq!(place("PMI_SIZE=4 PMI_RANK=1"), (1, 4, None));
        assert_eq!(place("PMI_SIZE=16 PMI_RANK=3"), (3, 16, None));
    }

    #[test]
    fn an_indexed_job_gives_the_rank() {
        let variables = "HOME=/h TIERLINK_SIZE=3 JOB_COMPLETION_INDEX=2 TIERLINK_ADDRESS=[::1]:9000";
        let parameters = read(variables).unwrap().unwrap();
        assert_eq!((parameters.rank, parameters.address.to_string().as_str()), (2, "::1 port 9000"));
    }

    #[test]
    fn one_of_several_never_runs_alone() {
        for (variables, expected) in [
            ("TIERLINK_RANK=1", "TIERLINK_SIZE is not set"),
            ("TIERLINK_SIZE=2", "TIERLINK_RANK is not set"),
            ("TIERLINK_SIZE=2 TIERLINK_RANK=2", "from 0 to 1"),
            ("TIERLINK_SIZE=0 TIERLINK_RANK=0", "TIERLINK_SIZE is \"0\""),
            ("TIERLINK_SIZE=2 TIERLINK_RANK=1 TIERLINK_ADDRESS=::1", "HOST:PORT"),
            ("OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=0", "tierlink run"),
            ("SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PMI_SIZE=4 PMI_RANK=2", "one of 4 ranks"),
            ("SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PMI_PORT=a:1 PMI_ID=2", "an mpiexec started"),
            ("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0", "SLURM_STEP_NODELIST is not set"),
            (&format!("{STEP} TIERLINK_FAILURE_TIMEOUT=nan"), "number of seconds"),
        ] {
            let error = read(variables).unwrap_err();
            assert!(error.contains(expected), "{variables}: {error}");
        }
    }
}
