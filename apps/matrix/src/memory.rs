//! Refusing work that cannot fit, before anything is allocated.
//!
//! Ranks share a limit only if they are under the same one. Containers on one host share its memory, but each has a
//! cgroup of its own.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tierlink::{Comm, Level};

use crate::{Error, Result};

/// What a process could still allocate, under each limit that the system states.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Headroom {
    /// Names the kernel, whose memory emulated nodes and containers share.
    machine: Option<String>,
    limits: Vec<(Scope, u64)>,
}

/// Whom a limit binds, among the processes of one machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Scope {
    Machine,
    /// By the device and inode of its folder, which unlike its path are the same in every container.
    Cgroup(u64, u64),
}

impl Headroom {
    /// Of this process.
    pub fn here() -> Self {
        Self::below(Path::new("/"))
    }

    fn below(root: &Path) -> Self {
        let free = number_in(&root.join("proc/meminfo"), "MemAvailable:");
        let mut limits = Vec::from_iter(free.map(|kib| (Scope::Machine, kib * 1024)));
        // Each line is `ID:CONTROLLERS:PATH`, with no controllers for version 2; see cgroups(7).
        for line in fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default().lines() {
            let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
            let room: fn(&Path) -> Option<u64> = match controllers {
                "" => room_in_version_2,
                _ if controllers.split(',').any(|name| name == "memory") => room_in_version_1,
                _ => continue,
            };
            // A container may see the host's path, while its own group is mounted as the top one.
            for group in Path::new(path.trim_start_matches('/')).ancestors() {
                let group = root.join("sys/fs/cgroup").join(controllers).join(group);
                if let (Some(room), Ok(folder)) = (room(&group), group.metadata()) {
                    limits.push((Scope::Cgroup(folder.dev(), folder.ino()), room));
                }
            }
        }
        Self { machine: fs::read_to_string(root.join("proc/sys/kernel/random/boot_id")).ok(), limits }
    }

    /// The bytes that it can have if no other process grows.
    pub fn alone(&self) -> Option<u64> {
        self.tightest().map(|(_, room)| room)
    }

    /// The most that some processes of one machine can have between them.
    pub fn together(all: &[&Self]) -> Option<u64> {
        let own: Option<BTreeMap<_, _>> = all.iter().map(|one| one.tightest()).collect();
        let binds_all = |scope| all.iter().all(|one| one.limits.iter().any(|&(other, _)| other == scope));
        let common =
            all.first()?.limits.iter().filter(|&&(scope, _)| binds_all(scope)).map(|&(_, room)| room);
        common.chain(own.map(|rooms| rooms.into_values().fold(0, u64::saturating_add))).min()
    }

    fn tightest(&self) -> Option<(Scope, u64)> {
        self.limits.iter().copied().min_by_key(|&(_, room)| room)
    }
}

/// The page cache gives way, so only anonymous memory counts as used.
fn room_in_version_2(group: &Path) -> Option<u64> {
    let limit = number_in(&group.join("memory.max"), "")?;
    Some(limit.saturating_sub(number_in(&group.join("memory.stat"), "anon ")?))
}

/// This limit also covers the groups above that a container does not see.
fn room_in_version_1(group: &Path) -> Option<u64> {
    let stat = group.join("memory.stat");
    Some(number_in(&stat, "hierarchical_memory_limit ")?.saturating_sub(number_in(&stat, "total_rss ")?))
}

/// The number after `key` at the start of a line.
fn number_in(file: &Path, key: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

#[derive(Serialize, Deserialize)]
struct Claim {
    bytes: u64,
    node: usize,
    /// What the topology declares for the node.
    declared: Option<u64>,
    headroom: Headroom,
}

/// The ranks whose claims add up against one limit.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Sharers<'a> {
    Node(usize),
    Machine(&'a str, Scope),
    /// The machine has no name, so only the node's own ranks are known to be on it.
    UnnamedMachine(usize, Scope),
}

impl Claim {
    fn limits(&self) -> impl Iterator<Item = (Sharers<'_>, u64)> {
        let sharers = |scope| match &self.headroom.machine {
            Some(machine) => Sharers::Machine(machine, scope),
            None => Sharers::UnnamedMachine(self.node, scope),
        };
        let declared = self.declared.map(|bytes| (Sharers::Node(self.node), bytes));
        declared
            .into_iter()
            .chain(self.headroom.limits.iter().map(move |&(scope, room)| (sharers(scope), room)))
    }
}

/// Checks that every node can give its ranks the `bytes` that each is about to allocate.
///
/// A node has what the topology declares for it, and no more than its machine and its cgroups have left.
///
/// # Errors
/// [`Error::Memory`], for the first node that falls short.
#[doc(hidden)]
pub fn check_memory(comm: &Comm, bytes: u64) -> Result<()> {
    let node = comm.location(comm.rank()).index(Level::Node);
    let declared = comm.topology().cluster_of(node).memory();
    let claims = comm.allgather_object(&Claim { bytes, node, declared, headroom: Headroom::here() })?;
    let Some((rank, needed, available)) = first_shortfall(&claims) else { return Ok(()) };
    let total = claims.iter().map(|claim| claim.bytes).fold(0, u64::saturating_add);
    Err(Error::Memory { node: comm.location(rank).node().to_owned(), needed, available, total })
}

/// The first rank with a limit that is passed, what is needed under that limit, and what there is.
fn first_shortfall(claims: &[Claim]) -> Option<(usize, u64, u64)> {
    let mut needs = BTreeMap::<_, u64>::new();
    for claim in claims {
        for (sharers, _) in claim.limits() {
            let need = needs.entry(sharers).or_default();
            *need = need.saturating_add(claim.bytes);
        }
    }
    claims.iter().enumerate().find_map(|(rank, claim)| {
        let limits = claim.limits().map(|(sharers, available)| (rank, needs[&sharers], available));
        limits.filter(|(_, needed, available)| needed > available).min_by_key(|&(.., available)| available)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A process in the cgroup `pod`, which has 4 bytes left, on a machine that has 10.
    fn in_pod(pod: u64) -> Headroom {
        Headroom {
            machine: Some("host".into()),
            limits: vec![(Scope::Machine, 10), (Scope::Cgroup(0, pod), 4)],
        }
    }

    #[test]
    fn pods_share_the_machine_but_not_each_others_limit() {
        let shortfall = |pods: &[u64]| {
            let claim =
                |&pod: &u64| Claim { bytes: 3, node: pod as usize, declared: None, headroom: in_pod(pod) };
            first_shortfall(&pods.iter().map(claim).collect::<Vec<_>>())
        };
        assert_eq!(shortfall(&[1, 2, 3]), None);
        assert_eq!(shortfall(&[1, 2, 2]), Some((1, 6, 4)));
        assert_eq!(shortfall(&[1, 2, 3, 4]), Some((0, 12, 10)));

        let [a, b, c] = [1, 2, 3].map(in_pod);
        let together = [&[&a, &a][..], &[&a, &b], &[&a, &b, &c]].map(Headroom::together);
        assert_eq!(together, [Some(4), Some(8), Some(10)]);
    }

    #[test]
    fn limits_of_both_cgroup_versions_are_seen() {
        let room = |files: &[(&str, &str)]| {
            let root = tempfile::tempdir().unwrap();
            for (path, text) in files.iter().chain(&[("proc/meminfo", "MemAvailable:   1 kB\n")]) {
                fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
                fs::write(root.path().join(path), text).unwrap();
            }
            Headroom::below(root.path()).alone()
        };
        let first = ("proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/slurm/job\n0::/\n");
        let stat = "cache 90\nrss 7\nhierarchical_memory_limit 500\ntotal_rss_huge 1\ntotal_rss 100\n";
        assert_eq!(room(&[first, ("sys/fs/cgroup/memory/slurm/job/memory.stat", stat)]), Some(400));
        assert_eq!(room(&[first, ("sys/fs/cgroup/memory/memory.stat", stat)]), Some(400));
        assert_eq!(room(&[first]), Some(1024));
        let second = [
            ("proc/self/cgroup", "0::/pod/app\n"),
            ("sys/fs/cgroup/pod/app/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.max", "300\n"),
            ("sys/fs/cgroup/pod/memory.stat", "anon 100\nfile 150\n"),
        ];
        assert_eq!(room(&second), Some(200));
    }
}
