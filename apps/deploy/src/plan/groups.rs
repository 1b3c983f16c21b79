//! Moving groups between clusters, once their sizes are chosen.

use tierlink_topology::Figures;

use super::search::Choice;
use crate::Problem;
use crate::constraint::{Allocation, Aspect, Demand, Shape};

/// The message by which a weight on bandwidth is compared with one on latency.
pub(super) const TYPICAL_BYTES: f64 = 65536.0;

impl Choice<'_> {
    /// Whether the groups may go there instead.
    pub(super) fn allows(&self, allocations: &[Allocation]) -> bool {
        self.pool.holds(allocations)
            && matches!(self.pool.problem.shape(self.ranks, allocations), Ok(Some(_)))
    }
}

/// Gives each group of `order` the first of its `candidates` that has room and a build for it.
pub(super) fn place_in_order(
    choice: &Choice<'_>,
    order: impl IntoIterator<Item = usize>,
    mut candidates: impl FnMut(usize) -> Vec<usize>,
) -> Option<Vec<Allocation>> {
    let mut allocations = vec![Allocation { size: 0, cluster: 0 }; choice.allocations.len()];
    for group in order {
        let size = choice.allocations[group].size;
        let cluster = candidates(group).into_iter().find(|&cluster| {
            choice.pool.can_run(cluster, group) && choice.pool.room(&allocations, cluster) >= size
        })?;
        allocations[group] = Allocation { size, cluster };
    }
    Some(allocations)
}

/// Each group's nodes: the earliest of `slots` that are in its cluster and still free.
pub(super) fn nodes_of_groups(
    problem: &Problem<'_>,
    allocations: &[Allocation],
    slots: &[usize],
) -> Vec<Vec<usize>> {
    let nodes = allocations.iter().enumerate().map(|(group, allocation)| {
        let taken = allocations[..group]
            .iter()
            .filter(|earlier| earlier.cluster == allocation.cluster)
            .map(|earlier| earlier.size)
            .sum();
        slots
            .iter()
            .copied()
            .filter(|&node| problem.cluster_of(node) == allocation.cluster)
            .skip(taken)
            .take(allocation.size)
            .collect()
    });
    nodes.collect()
}

/// The traffic between two groups.
pub(super) struct Flow {
    groups: [usize; 2],
    bytes: f64,
    messages: f64,
}

impl Flow {
    /// From the trace if there is one, else from the constraint's weights.
    pub(super) fn all(choice: &Choice<'_>, shape: &Shape) -> Vec<Self> {
        let Some(trace) = choice.pool.problem.trace() else {
            let flows = shape.demands.iter().filter_map(|&(groups, demand)| match demand {
                Demand::Weight(Aspect::Bandwidth, weight) => {
                    Some(Self { groups, bytes: weight * TYPICAL_BYTES, messages: 0.0 })
                }
                Demand::Weight(_, weight) => Some(Self { groups, bytes: 0.0, messages: weight }),
                _ => None,
            });
            return flows.collect();
        };
        let count = choice.allocations.len();
        let group_of: Vec<usize> =
            (0..count).flat_map(|group| vec![group; choice.allocations[group].size]).collect();
        let mut flows: Vec<Self> = (0..count * count)
            .map(|i| Self { groups: [i / count, i % count], bytes: 0.0, messages: 0.0 })
            .collect();
        for flow in trace.traffic().flows() {
            let sum = &mut flows[group_of[flow.from] * count + group_of[flow.to]];
            sum.bytes += flow.bytes as f64;
            sum.messages += flow.messages as f64;
        }
        flows.retain(|flow| flow.messages > 0.0 && flow.groups[0] != flow.groups[1]);
        flows
    }
}

/// Allocations that keep heavy traffic on fast links: the best of a first fit around each cluster, then moves and swaps
/// for as long as they help.
pub(super) fn place_closely(
    choice: &Choice<'_>,
    flows: &[Flow],
    neighbourhoods: &[Vec<usize>],
) -> Vec<Allocation> {
    let mut best = Best {
        choice,
        flows,
        cost: cost(choice.pool.problem, flows, &choice.allocations),
        allocations: choice.allocations.clone(),
    };
    let groups = 0..choice.allocations.len();
    let mut largest_first: Vec<usize> = groups.clone().collect();
    largest_first.sort_by_key(|&group| std::cmp::Reverse(choice.allocations[group].size));
    for order in [largest_first, groups.clone().collect()] {
        let fits = neighbourhoods
            .iter()
            .filter_map(|near| place_in_order(choice, order.iter().copied(), |_| near.clone()));
        fits.for_each(|allocations| best.consider(allocations));
    }
    // Each trial costs a term per group and flow.
    let trials = groups.len() * (choice.pool.clusters.len() + groups.len());
    let rounds = (4_000_000 / (trials * (groups.len() + flows.len()))).min(50);
    for _ in 0..rounds {
        let before = best.cost;
        for group in groups.clone() {
            for &cluster in &choice.pool.clusters {
                best.consider_edit(|allocations| allocations[group].cluster = cluster);
            }
            for other in 0..group {
                best.consider_edit(|allocations| {
                    (allocations[group].cluster, allocations[other].cluster) =
                        (allocations[other].cluster, allocations[group].cluster)
                });
            }
        }
        if best.cost == before {
            break;
        }
    }
    best.allocations
}

struct Best<'a> {
    choice: &'a Choice<'a>,
    flows: &'a [Flow],
    allocations: Vec<Allocation>,
    cost: Cost,
}

impl Best<'_> {
    fn consider(&mut self, allocations: Vec<Allocation>) {
        let cost = cost(self.choice.pool.problem, self.flows, &allocations);
        if cost < self.cost && self.choice.allows(&allocations) {
            (self.allocations, self.cost) = (allocations, cost);
        }
    }

    fn consider_edit(&mut self, edit: impl FnOnce(&mut [Allocation])) {
        let mut allocations = self.allocations.clone();
        edit(&mut allocations);
        self.consider(allocations);
    }
}

/// The seconds that the flows take. Where that is equal, the changes of site and of cluster, and the
/// latency, from each group to the next.
type Cost = (f64, usize, usize, f64);

fn cost(problem: &Problem<'_>, flows: &[Flow], allocations: &[Allocation]) -> Cost {
    let seconds = |flow: &Flow| {
        let Figures { latency, bandwidth, .. } =
            problem.path(allocations[flow.groups[0]].cluster, allocations[flow.groups[1]].cluster);
        flow.bytes / bandwidth + flow.messages * latency.as_secs_f64()
    };
    let moves =
        || allocations.windows(2).map(|pair| (pair[0].cluster, pair[1].cluster)).filter(|(a, b)| a != b);
    (
        flows.iter().map(seconds).sum(),
        moves().filter(|&(a, b)| problem.site_of(a) != problem.site_of(b)).count(),
        moves().count(),
        moves().map(|(a, b)| problem.path(a, b).latency.as_secs_f64()).sum(),
    )
}
