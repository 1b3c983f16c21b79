//! The nodes that a batch system has given to the job in which this process runs.

use std::env;

use tierlink_topology::Topology;

use crate::{Error, Result, os, slurm};

/// The variables that name a file of hosts: PBS's and Torque's, Grid Engine's, and LSF's.
const HOST_FILES: [&str; 3] = ["PBS_NODEFILE", "PE_HOSTFILE", "LSB_DJOB_HOSTFILE"];

/// The nodes and slots of the Slurm, PBS, Grid Engine or LSF job that this process is in, if any.
///
/// # Errors
/// If the batch system's variables or its file of hosts are malformed or cannot be read.
pub fn allocation() -> Result<Option<Topology>> {
    if let Some(topology) = slurm::allocation()? {
        return Ok(Some(topology));
    }
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(|value| (name, value));
    let (name, read) = if let Some((name, file)) = HOST_FILES.into_iter().find_map(set) {
        (name, Topology::read(file))
    } else if let Some((name, pairs)) = set("LSB_MCPU_HOSTS") {
        let pairs = pairs.to_string_lossy();
        let words: Vec<&str> = pairs.split_whitespace().collect();
        (
            name,
            Topology::from_hosts(&words.chunks(2).map(|pair| pair.join(":")).collect::<Vec<_>>().join(",")),
        )
    } else {
        return Ok(None);
    };
    let mut topology =
        read.map_err(|error| Error::Input(format!("cannot read the job's nodes from ${name}: {error}")))?;
    // These files name a host once for each slot.
    topology.fill_slots(|_| Some(1));

    // They also give its full name, where this machine may know only its short one and would log in to itself.
    let mut spec = topology.to_spec();
    let is_us =
        |name: &str| name.split('.').next().is_some_and(|short| short.eq_ignore_ascii_case(os::host_name()));
    if topology.node_named(os::host_name()).is_none()
        && let Some(node) = spec.nodes_mut().find(|node| is_us(&node.name))
    {
        node.name = os::host_name().to_owned();
    }
    Ok(Some(Topology::new(spec)?))
}
