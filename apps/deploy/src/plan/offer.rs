//! What each cluster can do for an application.

use std::collections::{BTreeMap, BTreeSet};
use std::env::consts;

use tierlink_topology::text::{counted, printable};
use tierlink_topology::units::format_bytes;
use tierlink_topology::{Cluster, Topology};

use crate::{Build, Control, Manifest};

/// What a cluster runs for each group that some build names, and under `None` for all other ranks: an index into the
/// manifest's builds, or why none suits.
#[derive(Debug, Clone, Default)]
pub(super) struct Builds(BTreeMap<Option<usize>, Result<usize, String>>);

impl Builds {
    /// For a group, numbered from 1. `None` if the manifest has no build for it on any cluster.
    pub(super) fn of(&self, group: Option<usize>) -> Option<&Result<usize, String>> {
        self.0.get(&group).or(self.0.get(&None))
    }

    /// Why some ranks cannot run on the cluster.
    pub(super) fn refusals(&self) -> impl Iterator<Item = &String> {
        self.0.values().filter_map(|build| build.as_ref().err())
    }
}

/// A cluster that can hold ranks.
#[derive(Debug, Clone)]
pub(super) struct Offer {
    pub(super) builds: Builds,
    /// The ranks that a node's memory holds.
    pub(super) per_node: usize,
    /// The most ranks in the cluster.
    pub(super) capacity: usize,
    /// Gflop/s per slot.
    pub(super) speed: Option<f64>,
}

/// The error says why the cluster can hold no rank.
pub(super) fn offer(
    topology: &Topology,
    cluster: &Cluster,
    manifest: &Manifest,
    control: &Control,
) -> Result<Offer, String> {
    if control.exclude_sites.iter().any(|name| name == topology.sites()[cluster.site()].name()) {
        return Err("its site is excluded".to_owned());
    }
    let groups: BTreeSet<_> = manifest.builds.iter().map(Build::group).collect();
    let builds = Builds(
        groups.into_iter().map(|group| (group, build_for(cluster, &manifest.builds, group))).collect(),
    );
    if builds.0.values().all(Result::is_err) {
        return Err(builds.refusals().next().cloned().unwrap_or_default());
    }
    let per_node = match (cluster.memory(), manifest.memory) {
        (Some(has), Some(needs)) if has < needs => {
            return Err(format!(
                "its nodes have {}, and a rank needs {}",
                format_bytes(has),
                format_bytes(needs)
            ));
        }
        (Some(has), Some(needs)) => usize::try_from(has / needs).unwrap_or(usize::MAX),
        _ => usize::MAX,
    };
    let slots = || topology.nodes()[cluster.nodes()].iter().map(|node| node.slots());
    let capacity = slots()
        .map(|slots| slots.min(per_node))
        .sum::<usize>()
        .min(control.max_per_cluster.unwrap_or(usize::MAX));
    if let Some(least) = control.min_per_cluster.filter(|&least| capacity < least) {
        return Err(format!("it holds {}, under the minimum of {least}", counted(capacity, "rank")));
    }
    let speed = cluster.gflops().zip(slots().max()).map(|(gflops, slots)| gflops / slots as f64);
    Ok(Offer { builds, per_node, capacity, speed })
}

/// The first build that runs there. A cluster that does not state its system is taken to be like this machine.
fn build_for(cluster: &Cluster, builds: &[Build], group: Option<usize>) -> Result<usize, String> {
    let (os, arch) = (cluster.os().unwrap_or(consts::OS), cluster.arch().unwrap_or(consts::ARCH));
    let suits = |wanted: &Option<String>, actual| {
        wanted.as_ref().is_none_or(|wanted| standard(wanted) == standard(actual))
    };
    let of_group = group.map(|group| format!(" of group{group}")).unwrap_or_default();
    let mut refusal = format!("there is no build{of_group} for {os}/{arch}");
    let fits = |build: &Build| {
        suits(&build.os, os) && suits(&build.arch, arch) && [None, group].contains(&build.group())
    };
    for (index, build) in builds.iter().enumerate().filter(|(_, build)| fits(build)) {
        match build
            .libraries
            .iter()
            .find(|library| cluster.libraries().is_some_and(|has| !has.contains(library)))
        {
            Some(missing) => refusal = format!("it lacks the library {}{of_group}", printable(missing)),
            None => return Ok(index),
        }
    }
    Err(refusal)
}

impl Build {
    /// Whether this suits every cluster and group that `other` suits.
    pub(crate) fn suits_wherever(&self, other: &Self) -> bool {
        let covers = |own: &Option<String>, others: &Option<String>| {
            own.is_none() || own.as_deref().map(standard) == others.as_deref().map(standard)
        };
        [None, other.group()].contains(&self.group())
            && covers(&self.os, &other.os)
            && covers(&self.arch, &other.arch)
            && self.libraries.iter().all(|library| other.libraries.contains(library))
    }
}

/// Rust's name for a system that `uname` or Debian call otherwise.
pub(crate) fn standard(name: &str) -> String {
    let name = name.to_lowercase();
    let standard = match name.as_str() {
        "amd64" | "x86-64" | "x64" => "x86_64",
        "i386" | "i486" | "i586" | "i686" => "x86",
        "arm64" => "aarch64",
        "ppc64el" => "ppc64le",
        "darwin" => "macos",
        "sunos" => "solaris",
        other => other,
    };
    standard.to_owned()
}
