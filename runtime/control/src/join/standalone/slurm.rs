//! What `srun` tells the tasks of a job step.

use std::ops::RangeInclusive;

use rustix::process::{Pid, getpgrp, getsid};
use sha2::{Digest, Sha256};
use tierlink_topology::hostlist;

use crate::settings::variables::{VariableError, Variables};

/// Below the range from which Linux picks the ports of outgoing connections.
const PORTS: RangeInclusive<u16> = 20_000..=29_999;
/// How many of them rank 0 may try.
const CANDIDATES: usize = 4;

/// Unique among the steps that run at one time.
pub(super) fn step_name(variables: &Variables) -> String {
    let part = |name| variables.get(name).unwrap_or_default();
    format!("{}.{}", part("SLURM_JOB_ID"), part("SLURM_STEP_ID"))
}

/// Whether this process was typed into the shell of `srun --pty`, which the step's other tasks do not run. That task
/// leads a session, and only an interactive shell gives each of its commands a process group of its own.
pub(super) fn is_typed_into_shell(variables: &Variables) -> bool {
    let task = variables
        .get("SLURM_TASK_PID")
        .and_then(|pid| Pid::from_raw(pid.parse().ok().filter(|&pid| pid > 0)?));
    variables.get("SLURM_PTY_PORT").is_some()
        && task.is_some_and(|task| getsid(Some(task)) == Ok(task) && getpgrp() != task)
}

/// Rank 0's host, which is the step's first node, and its candidate ports, which follow from the step's name.
pub(super) fn address(
    variables: &Variables,
    ports: Option<RangeInclusive<u16>>,
) -> Result<(String, Vec<u16>), VariableError> {
    let first_node = |list: &str| hostlist::expand(list).ok()?.into_iter().next();
    let host = variables.require("SLURM_STEP_NODELIST", "a hostlist", first_node)?;
    let ports = ports.unwrap_or(PORTS);
    let digest = Sha256::digest(step_name(variables));
    let start = usize::from(u16::from_le_bytes([digest[0], digest[1]])) % ports.len();
    let ports = ports.clone().cycle().skip(start).take(CANDIDATES.min(ports.len())).collect();
    Ok((host, ports))
}

/// The leaf switch above this node, from a path such as `top.s1.n3`.
pub(super) fn switch(variables: &Variables) -> Option<String> {
    let (path, node) = (variables.get("SLURM_TOPOLOGY_ADDR")?, variables.get("SLURMD_NODENAME")?);
    let switches = path.strip_suffix(&node)?.strip_suffix('.')?;
    // A node on two leaf switches has both there, as a hostlist.
    hostlist::expand(switches.rsplit('.').next()?).ok()?.into_iter().next()
}

/// Asks Slurm for the address of a node whose name does not resolve.
pub(super) fn node_address(node: &str) -> Option<String> {
    let output =
        std::process::Command::new("scontrol").args(["--oneliner", "show", "node", node]).output().ok()?;
    let fields = String::from_utf8(output.stdout).ok()?;
    fields.split_whitespace().find_map(|field| field.strip_prefix("NodeAddr=")).map(str::to_owned)
}
