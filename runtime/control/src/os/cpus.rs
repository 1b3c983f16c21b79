//! How a machine's CPUs form cores, caches, NUMA nodes and packages. See the kernel's admin-guide/cputopology.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A part of a node whose CPUs have something in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Domain {
    /// A hardware thread.
    Thread,
    /// A core, with all its hardware threads.
    Core,
    /// The cores that share a third-level cache.
    L3Cache,
    /// The cores that share their nearest memory.
    Numa,
    /// A processor, in one socket.
    Package,
}

/// The CPUs that a process may use.
pub struct Cpus {
    /// Where sysfs describes them.
    folder: PathBuf,
    allowed: BTreeSet<usize>,
}

impl Cpus {
    /// These CPUs of this machine.
    pub fn new(allowed: impl IntoIterator<Item = usize>) -> Self {
        Self::described_in("/sys/devices/system/cpu".as_ref(), allowed)
    }

    fn described_in(folder: &Path, allowed: impl IntoIterator<Item = usize>) -> Self {
        Self { folder: folder.to_owned(), allowed: allowed.into_iter().collect() }
    }

    /// The CPUs of each domain of one kind. Those in one larger domain come together, however they are numbered.
    pub fn groups(&self, domain: Domain) -> Vec<Vec<usize>> {
        let levels =
            [Domain::Package, Domain::Numa, Domain::L3Cache, Domain::Core].map(|it| self.partition(it));
        let mut groups = self.partition(domain);
        groups.sort_by_cached_key(|cpus| {
            levels.each_ref().map(|level| level.iter().position(|group| group.contains(&cpus[0])))
        });
        groups
    }

    /// The CPUs for each of so many `ranks`: an even share of the cores, or where those are too few, of the hardware
    /// threads. `None` if they are too few as well.
    pub fn even_shares(&self, ranks: usize) -> Option<Vec<Vec<usize>>> {
        // Thousands of ranks need not each read sysfs to find that they do not fit.
        if ranks > self.allowed.len() {
            return None;
        }
        let mut levels = [Domain::Core, Domain::Thread].into_iter().map(|domain| self.groups(domain));
        let groups = levels.find(|groups| groups.len() >= ranks)?;
        let start = |place| groups.len() * place / ranks;
        Some((0..ranks).map(|place| groups[start(place)..start(place + 1)].concat()).collect())
    }

    /// For each share of these CPUs, a number for the NUMA node of its first. It is empty if they are all in one.
    pub fn numa_nodes_of(&self, shares: &[Vec<usize>]) -> Vec<u32> {
        let nodes = self.partition(Domain::Numa);
        let node_of = |share: &Vec<usize>| {
            nodes.iter().position(|cpus| share.first().is_some_and(|cpu| cpus.contains(cpu)))
        };
        let numbers: Vec<u32> = shares.iter().map(|share| node_of(share).unwrap_or(0) as u32).collect();
        if numbers.iter().all(|&number| number == numbers[0]) { Vec::new() } else { numbers }
    }

    /// In the order of their first CPUs.
    fn partition(&self, domain: Domain) -> Vec<Vec<usize>> {
        let (mut left, mut groups) = (self.allowed.clone(), Vec::new());
        while let Some(first) = left.pop_first() {
            let others = self.siblings(first, domain).into_iter().filter(|cpu| left.remove(cpu));
            groups.push([first].into_iter().chain(others).collect());
        }
        groups
    }

    /// The CPUs in one domain with `cpu`. Where the kernel does not tell, each CPU is a core, and the machine is one of
    /// every larger domain.
    fn siblings(&self, cpu: usize, domain: Domain) -> Vec<usize> {
        let folder = self.folder.join(format!("cpu{cpu}"));
        let read = |file: &str| self.allowed_in(&fs::read_to_string(folder.join(file)).ok()?);
        let all = || self.allowed.iter().copied().collect();
        match domain {
            Domain::Thread => Vec::new(),
            Domain::Core => read("topology/thread_siblings_list").unwrap_or_default(),
            Domain::L3Cache => {
                read("cache/index3/shared_cpu_list").unwrap_or_else(|| self.siblings(cpu, Domain::Package))
            }
            Domain::Package => read("topology/core_siblings_list").unwrap_or_else(all),
            Domain::Numa => {
                let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
                let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
                let node = names.find(|name| name.starts_with("node"));
                node.and_then(|node| read(&format!("{node}/cpulist"))).unwrap_or_else(all)
            }
        }
    }

    /// The allowed CPUs in a list such as `0-3,8`.
    fn allowed_in(&self, list: &str) -> Option<Vec<usize>> {
        let mut cpus = Vec::new();
        // Linux 5.15 writes a NUL after the newline.
        for range in list.trim_end_matches(['\n', '\0']).split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
            cpus.extend(self.allowed.range(first..).take_while(|&&cpu| cpu <= last));
        }
        Some(cpus)
    }
}

#[cfg(test)]
mod tests;
