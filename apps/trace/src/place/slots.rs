//! Which slots to use when a topology has more than the job needs. A slot is given as its node.

use std::cmp::Reverse;
use std::ops::Range;

use tierlink_topology::{Figures, Topology};

use crate::speeds::Speeds;

/// What decides first among sites, and among the clusters of a site.
#[derive(Clone, Copy)]
enum Preference {
    Large,
    Near,
    Fast,
}

/// Every slot, in the order in which `tierlink run` fills them.
pub(super) fn in_file_order(topology: &Topology) -> impl Iterator<Item = usize> {
    topology.nodes().iter().enumerate().flat_map(|(index, node)| std::iter::repeat_n(index, node.slots()))
}

/// A few promising sets of `ranks` slots. Those of a site, cluster or node are next to each other.
pub(super) fn selections(topology: &Topology, ranks: usize) -> Vec<Vec<usize>> {
    let mut selections = Vec::new();
    let speeds = Speeds::new(topology);
    for preference in [Preference::Large, Preference::Near, Preference::Fast] {
        let slots = Selector { topology, speeds: &speeds, preference }.select(ranks);
        if !selections.contains(&slots) {
            selections.push(slots);
        }
    }
    selections
}

struct Selector<'a> {
    topology: &'a Topology,
    speeds: &'a Speeds,
    preference: Preference,
}

impl Selector<'_> {
    fn select(&self, ranks: usize) -> Vec<usize> {
        let topology = self.topology;
        let mut slots = Vec::with_capacity(ranks);
        let sites = topology.sites().iter().map(|site| site.nodes()).enumerate();
        let path = |previous: Option<usize>, site| {
            previous.map_or(topology.uplink(site), |it| topology.between_sites(it, site))
        };
        for (site, count) in self.choose(sites, ranks, path) {
            let clusters = topology.sites()[site]
                .clusters()
                .map(|cluster| (cluster, topology.clusters()[cluster].nodes()));
            for (cluster, count) in
                self.choose(clusters, count, |_, cluster| topology.cluster_network(cluster))
            {
                let mut nodes: Vec<_> = topology.clusters()[cluster].nodes().collect();
                nodes.sort_by_key(|&node| Reverse(topology.nodes()[node].slots()));
                let all = nodes
                    .into_iter()
                    .flat_map(|node| std::iter::repeat_n(node, topology.nodes()[node].slots()));
                slots.extend(all.take(count));
            }
        }
        slots
    }

    /// Takes the best of `units` until they hold `ranks`, and says how many go to each.
    fn choose(
        &self,
        units: impl Iterator<Item = (usize, Range<usize>)>,
        mut ranks: usize,
        path: impl Fn(Option<usize>, usize) -> Figures,
    ) -> Vec<(usize, usize)> {
        let describe = |(index, nodes): (usize, Range<usize>)| {
            let slots: usize = nodes.clone().map(|node| self.topology.nodes()[node].slots()).sum();
            (index, slots, nodes.map(|node| self.speeds.of(node)).fold(0.0, f64::max))
        };
        let mut left: Vec<_> = units.map(describe).collect();
        let mut chosen: Vec<(usize, usize)> = Vec::new();
        while ranks > 0 && !left.is_empty() {
            let merit = |(index, slots, speed): (usize, usize, f64)| {
                let figures = path(chosen.last().map(|&(previous, _)| previous), index);
                let nearness = -(figures.latency.as_secs_f64() + 65536.0 / figures.bandwidth);
                let room = slots.min(ranks) as f64;
                match self.preference {
                    Preference::Large => [room, nearness, speed],
                    Preference::Near => [nearness, room, speed],
                    Preference::Fast => [speed, room, nearness],
                }
            };
            let best = (1..left.len())
                .fold(0, |best, other| if merit(left[other]) > merit(left[best]) { other } else { best });
            let (index, slots, _) = left.remove(best);
            chosen.push((index, slots.min(ranks)));
            ranks -= slots.min(ranks);
        }
        chosen
    }
}
