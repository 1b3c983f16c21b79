//! Refusing work that cannot fit, before anything is allocated.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tierlink::{Comm, Level};

use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
struct Claim {
    bytes: u64,
    /// Names the kernel, whose memory emulated nodes and containers share.
    machine: Option<String>,
    available: Option<u64>,
}

/// Checks that every node can give its ranks the `bytes` that each is about to allocate.
///
/// A node has what the topology declares for it, and no more than `available_memory` there.
///
/// # Errors
/// [`Error::Memory`], for the first node that falls short.
#[doc(hidden)]
pub fn check_memory(comm: &Comm, bytes: u64) -> Result<()> {
    let machine = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let claims = comm.allgather_object(&Claim { bytes, machine, available: available_memory() })?;
    let node = |rank| comm.location(rank).index(Level::Node);

    let (mut by_node, mut by_machine, mut total) = (BTreeMap::new(), BTreeMap::new(), 0);
    for (rank, claim) in claims.iter().enumerate() {
        let sums = [by_node.entry(node(rank)).or_default(), by_machine.entry(&claim.machine).or_default()];
        for sum in sums.into_iter().chain([&mut total]) {
            *sum = claim.bytes.saturating_add(*sum);
        }
    }
    let topology = comm.topology();
    for (rank, claim) in claims.iter().enumerate() {
        let declared = topology.cluster_of(node(rank)).memory();
        let on_node = by_node[&node(rank)];
        let on_machine = if claim.machine.is_some() { by_machine[&claim.machine] } else { on_node };
        for (needed, available) in [(on_node, declared), (on_machine, claim.available)] {
            if let Some(available) = available.filter(|&available| available < needed) {
                let node = comm.location(rank).node().to_owned();
                return Err(Error::Memory { node, needed, available, total });
            }
        }
    }
    Ok(())
}

/// The bytes that this process could still allocate without swapping or passing a cgroup's limit, where
/// the system says. Not collective.
#[doc(hidden)]
pub fn available_memory() -> Option<u64> {
    let free = number_in(Path::new("/proc/meminfo"), "MemAvailable:").map(|kib| kib * 1024);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let group = Path::new("/sys/fs/cgroup").join(group);
    // The page cache gives way, so only anonymous memory counts as used.
    let room = |group: &Path| {
        let limit = number_in(&group.join("memory.max"), "")?;
        Some(limit.saturating_sub(number_in(&group.join("memory.stat"), "anon ")?))
    };
    group.ancestors().filter_map(room).chain(free).min()
}

/// The number after `key` at the start of a line.
fn number_in(file: &Path, key: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}
