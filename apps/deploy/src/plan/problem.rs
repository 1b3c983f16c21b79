//! What a planner is asked, and the check of its answer.

use std::sync::OnceLock;

use tierlink_topology::text::{counted, quoted, suggestion};
use tierlink_topology::{Figures, Placement, Site, Topology};
use tierlink_trace::Trace;

use super::offer::{Offer, offer};
use super::pool::Pool;
use crate::constraint::{Allocation, Budget, Shape, THOROUGH};
use crate::limits::{MAX_GROUPS, MAX_RANKS};
use crate::{Build, Control, Error, Manifest, Plan, Result};

/// An application, the machines and the control parameters.
#[derive(Clone)]
pub struct Problem<'a> {
    manifest: Manifest,
    topology: &'a Topology,
    control: Control,
    trace: Option<&'a Trace>,
    /// By cluster.
    pub(super) offers: Vec<Result<Offer, String>>,
    pub(super) required_sites: Vec<usize>,
    best_path: OnceLock<Option<Figures>>,
}

impl<'a> Problem<'a> {
    /// Puts the three together. A node whose slots are not known has one.
    ///
    /// # Errors
    /// If the control parameters contradict each other, or name a site that the topology lacks.
    pub fn new(manifest: &Manifest, topology: &'a Topology, control: Control) -> Result<Self> {
        check(&control, topology).map_err(Error::Invalid)?;
        Ok(Self::assemble(manifest.clone(), topology, control, None))
    }

    fn assemble(
        manifest: Manifest,
        topology: &'a Topology,
        control: Control,
        trace: Option<&'a Trace>,
    ) -> Self {
        let offers =
            topology.clusters().iter().map(|cluster| offer(topology, cluster, &manifest, &control)).collect();
        let is_required =
            |&site: &usize| control.require_sites.iter().any(|name| name == topology.sites()[site].name());
        let required_sites = (0..topology.sites().len()).filter(is_required).collect();
        Self { manifest, topology, control, trace, offers, required_sites, best_path: OnceLock::new() }
    }

    /// Takes a recorded run as the traffic pattern, which also fixes the rank count.
    #[must_use]
    pub fn with_trace(self, trace: &'a Trace) -> Self {
        Self { trace: Some(trace), ..self }
    }

    /// The application.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The machines.
    pub fn topology(&self) -> &'a Topology {
        self.topology
    }

    /// The control parameters.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// The recorded run, if there is one.
    pub fn trace(&self) -> Option<&'a Trace> {
        self.trace
    }

    /// The ranks that a node's slots and memory hold: none if its cluster is excluded or has no build at all.
    pub fn room_on(&self, node: usize) -> usize {
        let node = &self.topology.nodes()[node];
        self.offers[node.cluster()].as_ref().map_or(0, |offer| node.slots().min(offer.per_node))
    }

    /// The plan that puts rank `r` on `nodes[r]`, with consecutive ranks in groups of `group_sizes`.
    ///
    /// # Errors
    /// Naming the first requirement that this breaks.
    pub fn accept(&self, nodes: Vec<usize>, group_sizes: &[usize]) -> Result<Plan> {
        let placement = Placement::new(self.topology.clone(), nodes)?;
        let allocations =
            self.check_room(&placement).and_then(|()| self.allocations(placement.nodes(), group_sizes));
        let shape =
            self.shape(placement.size(), &allocations.map_err(Error::Invalid)?)?.ok_or_else(|| {
                let constraint = quoted(&self.manifest.constraint.to_string());
                Error::Invalid(format!(
                    "the plan of {} does not meet {constraint}",
                    describe(placement.size(), group_sizes)
                ))
            })?;
        self.check_builds(group_sizes.len()).map_err(Error::Invalid)?;
        Ok(Plan {
            application: self.manifest.name().to_owned(),
            placement,
            group_sizes: group_sizes.to_vec(),
            shape,
            builds: self.manifest.builds.clone(),
            build_of: self
                .offers
                .iter()
                .map(|offer| offer.as_ref().map(|offer| offer.builds.clone()).unwrap_or_default())
                .collect(),
        })
    }

    fn check_builds(&self, groups: usize) -> Result<(), String> {
        let has_build = |group| self.manifest.builds.iter().any(|build| build.group() == group);
        if let Some(absent) =
            self.manifest.builds.iter().filter_map(Build::group).find(|&group| group > groups)
        {
            return Err(format!(
                "a build is for group {absent}, but the plan has {}; name that group in `ranks`, as in group{absent}.size = 1",
                counted(groups, "group")
            ));
        }
        match (1..=groups).find(|&group| !has_build(Some(group)) && !has_build(None)) {
            Some(group) => {
                Err(format!("there is no build for group {group}; add one for it, or one with no `group`"))
            }
            None => Ok(()),
        }
    }

    /// Why the group at this index cannot run on a usable cluster, if it has no build there.
    pub(super) fn refusal(&self, cluster: usize, group: usize) -> Option<&String> {
        self.offers[cluster].as_ref().ok()?.builds.of(Some(group + 1))?.as_ref().err()
    }

    /// The rank count, if the control parameters or a trace fix it.
    pub(super) fn fixed_ranks(&self) -> Option<usize> {
        self.trace.map(Trace::ranks).or(self.control.ranks)
    }

    fn check_room(&self, placement: &Placement) -> Result<(), String> {
        let topology = self.topology;
        let held =
            |nodes: std::ops::Range<usize>| nodes.map(|node| placement.ranks_on(node).len()).sum::<usize>();
        for (index, cluster) in
            topology.clusters().iter().enumerate().filter(|(_, cluster)| held(cluster.nodes()) > 0)
        {
            let (name, ranks) = (self.cluster_name(index), held(cluster.nodes()));
            let offer =
                self.offers[index].as_ref().map_err(|why| format!("cluster {name} cannot be used: {why}"))?;
            if let Some(node) =
                cluster.nodes().find(|&node| placement.ranks_on(node).len() > self.room_on(node))
            {
                let name = topology.nodes()[node].name();
                return Err(format!("node {name} has room for only {}", counted(self.room_on(node), "rank")));
            }
            if !(self.least()..=offer.capacity).contains(&ranks) {
                return Err(format!(
                    "cluster {name} has {}, but must have {} to {}",
                    counted(ranks, "rank"),
                    self.least(),
                    offer.capacity
                ));
            }
        }
        if let Some(site) = self
            .required_sites
            .iter()
            .map(|&site| &topology.sites()[site])
            .find(|site| held(site.nodes()) == 0)
        {
            return Err(format!("the required site {} has no rank", site.name()));
        }
        if let Some(asked) = self.control.ranks.filter(|&asked| asked != placement.size()) {
            return Err(format!(
                "{} were asked for, but the plan has {}",
                counted(asked, "rank"),
                placement.size()
            ));
        }
        match self.trace.map(Trace::ranks) {
            Some(traced) if traced != placement.size() => {
                Err(format!("the trace has {traced} ranks, the plan {}", placement.size()))
            }
            _ => Ok(()),
        }
    }

    fn allocations(&self, mut nodes: &[usize], group_sizes: &[usize]) -> Result<Vec<Allocation>, String> {
        let total = group_sizes.iter().copied().fold(0, usize::saturating_add);
        if group_sizes.contains(&0) || group_sizes.len() > MAX_GROUPS || (total != nodes.len() && total != 0)
        {
            return Err(format!(
                "the groups must be at most {MAX_GROUPS}, none empty, and hold all {} ranks",
                nodes.len()
            ));
        }
        let allocations = (1..).zip(group_sizes).map(|(number, &size)| {
            let members = nodes.split_off(..size).unwrap_or_default();
            let cluster = self.cluster_of(members[0]);
            let together = members.iter().all(|&node| self.cluster_of(node) == cluster);
            if !together {
                return Err(format!("group{number} is not inside one cluster"));
            }
            match self.refusal(cluster, number - 1) {
                Some(why) => {
                    Err(format!("group{number} cannot run on cluster {}: {why}", self.cluster_name(cluster)))
                }
                None => Ok(Allocation { size, cluster }),
            }
        });
        allocations.collect()
    }

    /// `None` if these allocations break the constraint.
    pub(super) fn shape(&self, ranks: usize, allocations: &[Allocation]) -> Result<Option<Shape>> {
        let shape =
            self.manifest.constraint.shape(ranks, allocations, &Pool::new(self, &[]), &Budget::new(THOROUGH));
        shape.map_err(|_| Error::TooHard("the search gave up on the constraint's variables".to_owned()))
    }

    /// The same machines, with other requirements.
    pub(super) fn varied(&self, edit: impl FnOnce(&mut Manifest, &mut Control)) -> Self {
        let (mut manifest, mut control) = (self.manifest.clone(), self.control.clone());
        edit(&mut manifest, &mut control);
        Self::assemble(manifest, self.topology, control, self.trace)
    }

    pub(super) fn without_trace(&self) -> Self {
        Self { trace: None, ..self.clone() }
    }

    /// The fewest ranks in a cluster that has any.
    pub(super) fn least(&self) -> usize {
        self.control.min_per_cluster.unwrap_or(1).max(1)
    }

    pub(super) fn capacity(&self, cluster: usize) -> usize {
        self.offers[cluster].as_ref().map_or(0, |offer| offer.capacity)
    }

    pub(super) fn cluster_of(&self, node: usize) -> usize {
        self.topology.nodes()[node].cluster()
    }

    pub(super) fn site_of(&self, cluster: usize) -> usize {
        self.topology.clusters()[cluster].site()
    }

    pub(super) fn cluster_name(&self, cluster: usize) -> String {
        format!(
            "{}/{}",
            self.topology.sites()[self.site_of(cluster)].name(),
            self.topology.clusters()[cluster].name()
        )
    }

    /// The path between two clusters, or within one.
    pub(super) fn path(&self, a: usize, b: usize) -> Figures {
        if a == b {
            self.topology.cluster_network(a)
        } else {
            self.topology.between_sites(self.site_of(a), self.site_of(b))
        }
    }

    /// The figures of every [path](Self::path).
    pub(super) fn paths(&self) -> impl Iterator<Item = Figures> {
        let topology = self.topology;
        let sites = 0..topology.sites().len();
        let between = sites.flat_map(move |a| (0..=a).map(move |b| topology.between_sites(a, b)));
        between.chain((0..topology.clusters().len()).map(|cluster| topology.cluster_network(cluster)))
    }

    /// The lowest latency and the highest bandwidth of any path, unless there are too many to look at.
    pub(super) fn best_path(&self) -> Option<Figures> {
        let better = |mut best: Figures, path: Figures| {
            (best.latency, best.bandwidth) =
                (best.latency.min(path.latency), best.bandwidth.max(path.bandwidth));
            best
        };
        let is_few = self.topology.sites().len() <= 2048;
        *self.best_path.get_or_init(|| is_few.then(|| self.paths().reduce(better)).flatten())
    }
}

/// `12 ranks`, or `12 ranks in groups of 4+8`.
pub(super) fn describe(ranks: usize, group_sizes: &[usize]) -> String {
    let sizes: Vec<String> = group_sizes.iter().map(usize::to_string).collect();
    counted(ranks, "rank")
        + &if sizes.is_empty() { String::new() } else { format!(" in groups of {}", sizes.join("+")) }
}

fn check(control: &Control, topology: &Topology) -> Result<(), String> {
    let Control { require_sites, exclude_sites, .. } = control;
    if control.ranks.is_some_and(|ranks| !(1..=MAX_RANKS).contains(&ranks)) {
        return Err(format!("the rank count must be from 1 to {MAX_RANKS}"));
    }
    if let Some(name) =
        require_sites.iter().chain(exclude_sites).find(|name| topology.site_named(name).is_none())
    {
        let hint = suggestion(name, topology.sites().iter().map(Site::name));
        return Err(format!("there is no site {}{hint}", quoted(name)));
    }
    if let Some(name) = require_sites.iter().find(|name| exclude_sites.contains(name)) {
        return Err(format!("site {} is both required and excluded", quoted(name)));
    }
    match (control.min_per_cluster.unwrap_or(1).max(1), control.max_per_cluster) {
        (least, Some(most)) if least > most => {
            Err(format!("a cluster cannot have at least {least} and at most {most} ranks"))
        }
        _ => Ok(()),
    }
}

impl std::fmt::Debug for Problem<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Problem")
            .field("manifest", &self.manifest)
            .field("control", &self.control)
            .finish_non_exhaustive()
    }
}
