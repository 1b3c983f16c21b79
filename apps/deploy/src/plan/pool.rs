//! A set of usable clusters, and how ranks fit into it under the control parameters.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::iter::repeat_n;

use tierlink_topology::Figures;

use crate::constraint::{Allocation, Budget, Clusters, Rest, Searched};
use crate::{Build, Problem};

#[derive(Clone)]
pub(super) struct Pool<'a> {
    pub(super) problem: &'a Problem<'a>,
    /// The largest first.
    pub(super) clusters: Vec<usize>,
}

impl<'a> Pool<'a> {
    pub(super) fn new(problem: &'a Problem<'a>, clusters: &[usize]) -> Self {
        let mut clusters = clusters.to_vec();
        clusters.sort_by_key(|&cluster| (Reverse(problem.capacity(cluster)), cluster));
        Self { problem, clusters }
    }

    pub(super) fn nodes(&self) -> Vec<usize> {
        let mut nodes: Vec<_> = self
            .clusters
            .iter()
            .flat_map(|&cluster| self.problem.topology().clusters()[cluster].nodes())
            .collect();
        nodes.sort_unstable();
        nodes
    }

    /// A cluster's slots, as their nodes, filling one node after another.
    pub(super) fn slots_of(&self, cluster: usize) -> impl Iterator<Item = usize> {
        self.problem.topology().clusters()[cluster]
            .nodes()
            .flat_map(|node| repeat_n(node, self.problem.room_on(node)))
    }

    /// Takes `ranks` of `slots`, which are all of the pool's: the earliest that the control parameters allow.
    /// The pool must [fit](Clusters::fits_ungrouped) that many.
    pub(super) fn fill(&self, slots: &[usize], ranks: usize) -> Vec<usize> {
        let problem = self.problem;
        let clusters = || slots.iter().map(|&node| problem.cluster_of(node));
        let chosen = self
            .earliest_clusters(clusters, ranks)
            .or_else(|| self.fewest_clusters(ranks))
            .unwrap_or_default();

        // Each chosen cluster is owed its minimum; the other ranks go to whichever slots come first.
        let mut room = vec![0; problem.offers.len()];
        chosen.iter().for_each(|&cluster| room[cluster] = problem.capacity(cluster));
        let mut free = ranks - chosen.len() * problem.least();
        let mut take = |cluster: usize| {
            let owed = problem.capacity(cluster) - room[cluster] < problem.least();
            let taken = room[cluster] > 0 && (owed || free > 0);
            free -= usize::from(taken && !owed);
            room[cluster] -= usize::from(taken);
            taken
        };
        slots.iter().copied().filter(|&node| take(problem.cluster_of(node))).collect()
    }

    /// The first cluster of each required site, and those of the first `ranks` slots, if they will do.
    fn earliest_clusters<I: Iterator<Item = usize>>(
        &self,
        slots: impl Fn() -> I,
        ranks: usize,
    ) -> Option<Vec<usize>> {
        let problem = self.problem;
        let mut chosen = self.first_of_required_sites(&slots)?;
        let mut held = vec![0; problem.offers.len()];
        let firsts = slots().filter_map(|cluster| {
            held[cluster] += 1;
            (held[cluster] <= problem.capacity(cluster)).then_some((cluster, held[cluster] == 1))
        });
        let required = chosen.len();
        for (cluster, first) in firsts.take(ranks) {
            if first
                && (chosen.len() + 1) * problem.least() <= ranks
                && !chosen[..required].contains(&cluster)
            {
                chosen.push(cluster);
            }
        }
        self.can_share(&chosen, ranks).then_some(chosen)
    }

    /// The largest cluster of each required site, then the largest others until there is room. No choice
    /// has room with fewer clusters, so if these cannot all get their minimum, there is no plan.
    fn fewest_clusters(&self, ranks: usize) -> Option<Vec<usize>> {
        let mut chosen = self.first_of_required_sites(|| self.clusters.iter().copied())?;
        let required = chosen.len();
        let mut room = self.capacity(&chosen);
        for &cluster in &self.clusters {
            if room < ranks && !chosen[..required].contains(&cluster) {
                chosen.push(cluster);
                room += self.problem.capacity(cluster);
            }
        }
        self.can_share(&chosen, ranks).then_some(chosen)
    }

    fn first_of_required_sites<I: Iterator<Item = usize>>(
        &self,
        clusters: impl Fn() -> I,
    ) -> Option<Vec<usize>> {
        let first_of = |&site| clusters().find(|&cluster| self.problem.site_of(cluster) == site);
        self.problem.required_sites.iter().map(first_of).collect()
    }

    fn can_share(&self, clusters: &[usize], ranks: usize) -> bool {
        (clusters.len() * self.problem.least()..=self.capacity(clusters)).contains(&ranks)
    }

    fn capacity(&self, clusters: &[usize]) -> usize {
        clusters.iter().map(|&cluster| self.problem.capacity(cluster)).sum()
    }

    /// Whether groups in these allocations have their builds, keep every cluster within its bounds and reach every required site.
    pub(super) fn holds(&self, allocations: &[Allocation]) -> bool {
        let within = |allocation: &Allocation| {
            held(allocations, allocation.cluster) <= self.problem.capacity(allocation.cluster)
        };
        let have_builds =
            allocations.iter().enumerate().all(|(group, allocation)| self.can_run(allocation.cluster, group));
        have_builds && allocations.iter().all(within) && self.shortfalls(allocations).next().is_none()
    }

    /// Whether the group at this index has a build for `cluster`.
    pub(super) fn can_run(&self, cluster: usize, group: usize) -> bool {
        self.problem.refusal(cluster, group).is_none()
    }

    /// The ranks owed to each cluster under its minimum, and to each required site without any.
    fn shortfalls(&self, allocations: &[Allocation]) -> impl Iterator<Item = usize> {
        let least = self.problem.least();
        let candidates: HashSet<usize> =
            allocations.iter().filter(|_| least > 1).map(|allocation| allocation.cluster).collect();
        let short = candidates
            .into_iter()
            .map(move |cluster| least.saturating_sub(held(allocations, cluster)))
            .filter(|&shortfall| shortfall > 0);
        let is_empty = |&&site: &&usize| {
            allocations.iter().all(|allocation| self.problem.site_of(allocation.cluster) != site)
        };
        short.chain(self.problem.required_sites.iter().filter(is_empty).map(move |_| least))
    }

    /// Whether each group that is yet to be placed has a build for some cluster with room. Otherwise the search would try
    /// every place for the groups before it.
    fn has_room_with_builds(&self, placed: &[Allocation], rest: Rest, budget: &Budget) -> Searched<bool> {
        let distinct = self.distinct_groups();
        if distinct == 0 {
            return Ok(true);
        }
        // The groups after those that builds name are alike, so one stands for all.
        let mut groups = (placed.len()..placed.len() + rest.groups).take(distinct + 1);
        budget.spend(groups.len() * self.clusters.len() / 16)?;
        let fits =
            |cluster, group| self.can_run(cluster, group) && self.room(placed, cluster) >= rest.smallest;
        Ok(groups.all(|group| self.clusters.iter().any(|&cluster| fits(cluster, group))))
    }

    pub(super) fn room(&self, allocations: &[Allocation], cluster: usize) -> usize {
        self.problem.capacity(cluster).saturating_sub(held(allocations, cluster))
    }
}

fn held(allocations: &[Allocation], cluster: usize) -> usize {
    allocations
        .iter()
        .filter(|allocation| allocation.cluster == cluster)
        .map(|allocation| allocation.size)
        .sum()
}

impl Clusters for Pool<'_> {
    fn fits_ungrouped(&self, ranks: usize, budget: &Budget) -> Searched<bool> {
        budget.spend(1 + self.clusters.len() / 16)?;
        Ok(self.fewest_clusters(ranks).is_some())
    }

    fn largest(&self) -> usize {
        self.clusters.first().map_or(0, |&cluster| self.problem.capacity(cluster))
    }

    fn distinct_groups(&self) -> usize {
        self.problem.manifest().builds().iter().filter_map(Build::group).max().unwrap_or(0)
    }

    /// The tightest fit first.
    fn choices(&self, placed: &[Allocation], size: usize) -> Vec<usize> {
        let mut choices = self.clusters.clone();
        choices.retain(|&cluster| self.can_run(cluster, placed.len()) && self.room(placed, cluster) >= size);
        choices.sort_by_cached_key(|&cluster| self.room(placed, cluster));
        choices
    }

    fn has_room(&self, placed: &[Allocation], rest: Rest, budget: &Budget) -> Searched<bool> {
        budget.spend(1 + self.clusters.len() * (4 + placed.len()) / 32)?;
        let (short_clusters, owed) =
            self.shortfalls(placed).fold((0, 0), |(count, sum), shortfall| (count + 1, sum + shortfall));
        if short_clusters > rest.groups || owed > rest.ranks {
            return Ok(false);
        }
        if !self.has_room_with_builds(placed, rest, budget)? {
            return Ok(false);
        }
        // The most that the rest can hold: as many groups of the largest size as fit, then the best leftovers.
        let (mut full, mut leftovers) = (0, Vec::with_capacity(self.clusters.len()));
        let mut most_groups = 0;
        let rooms = self.clusters.iter().map(|&cluster| self.room(placed, cluster));
        for room in rooms.filter(|&room| room >= rest.smallest) {
            most_groups += room / rest.smallest;
            full = rest.groups.min(full + room / rest.largest);
            if full == rest.groups {
                break;
            }
            leftovers.push(room % rest.largest);
        }
        if most_groups < rest.groups {
            return Ok(false);
        }
        if leftovers.len() > rest.groups - full {
            leftovers.select_nth_unstable_by_key(rest.groups - full, |&room| Reverse(room));
        }
        Ok(full * rest.largest + leftovers.iter().take(rest.groups - full).sum::<usize>() >= rest.ranks)
    }

    fn path(&self, a: usize, b: usize) -> Option<Figures> {
        Some(self.problem.path(a, b))
    }

    fn best_path(&self) -> Option<Figures> {
        self.problem.best_path()
    }
}
