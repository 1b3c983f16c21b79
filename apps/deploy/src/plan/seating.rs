//! Moving groups between clusters, once their sizes are chosen.

use tierlink_topology::Figures;

use super::search::Choice;
use crate::Problem;
use crate::constraint::{Aspect, Demand, Seat, Shape};

/// The message by which a weight on bandwidth is compared with one on latency.
pub(super) const TYPICAL_BYTES: f64 = 65536.0;

impl Choice<'_> {
    /// Whether the groups may sit there instead.
    pub(super) fn allows(&self, seats: &[Seat]) -> bool {
        self.pool.holds(seats) && matches!(self.pool.problem.shape(self.ranks, seats), Ok(Some(_)))
    }
}

/// Gives each group of `order` the first of its `homes` that has room.
pub(super) fn seat_in_order(
    choice: &Choice<'_>,
    order: impl IntoIterator<Item = usize>,
    mut homes: impl FnMut(usize) -> Vec<usize>,
) -> Option<Vec<Seat>> {
    let mut seats = vec![Seat { size: 0, home: 0 }; choice.seats.len()];
    for group in order {
        let size = choice.seats[group].size;
        let home = homes(group).into_iter().find(|&home| choice.pool.room(&seats, home) >= size)?;
        seats[group] = Seat { size, home };
    }
    Some(seats)
}

/// Each group's nodes: the earliest of `slots` that are in its home and still free.
pub(super) fn nodes_of_groups(problem: &Problem<'_>, seats: &[Seat], slots: &[usize]) -> Vec<Vec<usize>> {
    let nodes = seats.iter().enumerate().map(|(group, seat)| {
        let taken = seats[..group]
            .iter()
            .filter(|earlier| earlier.home == seat.home)
            .map(|earlier| earlier.size)
            .sum();
        slots
            .iter()
            .copied()
            .filter(|&node| problem.cluster_of(node) == seat.home)
            .skip(taken)
            .take(seat.size)
            .collect()
    });
    nodes.collect()
}

/// The traffic between two groups.
pub(super) struct Tie {
    groups: [usize; 2],
    bytes: f64,
    messages: f64,
}

impl Tie {
    /// From the trace if there is one, else from the constraint's weights.
    pub(super) fn all(choice: &Choice<'_>, shape: &Shape) -> Vec<Self> {
        let Some(trace) = choice.pool.problem.trace() else {
            let ties = shape.demands.iter().filter_map(|&(groups, demand)| match demand {
                Demand::Weight(Aspect::Bandwidth, weight) => {
                    Some(Self { groups, bytes: weight * TYPICAL_BYTES, messages: 0.0 })
                }
                Demand::Weight(_, weight) => Some(Self { groups, bytes: 0.0, messages: weight }),
                _ => None,
            });
            return ties.collect();
        };
        let count = choice.seats.len();
        let group_of: Vec<usize> =
            (0..count).flat_map(|group| vec![group; choice.seats[group].size]).collect();
        let mut ties: Vec<Self> = (0..count * count)
            .map(|i| Self { groups: [i / count, i % count], bytes: 0.0, messages: 0.0 })
            .collect();
        for flow in trace.traffic().flows() {
            let tie = &mut ties[group_of[flow.from] * count + group_of[flow.to]];
            tie.bytes += flow.bytes as f64;
            tie.messages += flow.messages as f64;
        }
        ties.retain(|tie| tie.messages > 0.0 && tie.groups[0] != tie.groups[1]);
        ties
    }
}

/// Seats that keep the heavy ties short: the best of a first fit around each cluster, then moves and swaps
/// for as long as they help.
pub(super) fn seat_closely(choice: &Choice<'_>, ties: &[Tie], neighbourhoods: &[Vec<usize>]) -> Vec<Seat> {
    let mut best = Best {
        choice,
        ties,
        cost: cost(choice.pool.problem, ties, &choice.seats),
        seats: choice.seats.clone(),
    };
    let groups = 0..choice.seats.len();
    let mut largest_first: Vec<usize> = groups.clone().collect();
    largest_first.sort_by_key(|&group| std::cmp::Reverse(choice.seats[group].size));
    for order in [largest_first, groups.clone().collect()] {
        let fits = neighbourhoods
            .iter()
            .filter_map(|near| seat_in_order(choice, order.iter().copied(), |_| near.clone()));
        fits.for_each(|seats| best.consider(seats));
    }
    // Each trial costs a term per group and tie.
    let trials = groups.len() * (choice.pool.clusters.len() + groups.len());
    let rounds = (4_000_000 / (trials * (groups.len() + ties.len()))).min(50);
    for _ in 0..rounds {
        let before = best.cost;
        for group in groups.clone() {
            for &home in &choice.pool.clusters {
                best.consider_edit(|seats| seats[group].home = home);
            }
            for other in 0..group {
                best.consider_edit(|seats| {
                    (seats[group].home, seats[other].home) = (seats[other].home, seats[group].home)
                });
            }
        }
        if best.cost == before {
            break;
        }
    }
    best.seats
}

struct Best<'a> {
    choice: &'a Choice<'a>,
    ties: &'a [Tie],
    seats: Vec<Seat>,
    cost: Cost,
}

impl Best<'_> {
    fn consider(&mut self, seats: Vec<Seat>) {
        let cost = cost(self.choice.pool.problem, self.ties, &seats);
        if cost < self.cost && self.choice.allows(&seats) {
            (self.seats, self.cost) = (seats, cost);
        }
    }

    fn consider_edit(&mut self, edit: impl FnOnce(&mut [Seat])) {
        let mut seats = self.seats.clone();
        edit(&mut seats);
        self.consider(seats);
    }
}

/// The seconds that the ties take. Where that is equal, the changes of site and of cluster, and the
/// latency, from each group to the next.
type Cost = (f64, usize, usize, f64);

fn cost(problem: &Problem<'_>, ties: &[Tie], seats: &[Seat]) -> Cost {
    let seconds = |tie: &Tie| {
        let Figures { latency, bandwidth, .. } =
            problem.path(seats[tie.groups[0]].home, seats[tie.groups[1]].home);
        tie.bytes / bandwidth + tie.messages * latency.as_secs_f64()
    };
    let moves = || seats.windows(2).map(|pair| (pair[0].home, pair[1].home)).filter(|(a, b)| a != b);
    (
        ties.iter().map(seconds).sum(),
        moves().filter(|&(a, b)| problem.site_of(a) != problem.site_of(b)).count(),
        moves().count(),
        moves().map(|(a, b)| problem.path(a, b).latency.as_secs_f64()).sum(),
    )
}
