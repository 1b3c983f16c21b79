//! The planners that ignore traffic. They meet the same requirements as the default one.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::groups::{nodes_of_groups, place_in_order};
use super::search::{Choice, choose};
use crate::{Plan, Planner, Problem, Result};

/// Assigns ranks to nodes, and groups to clusters, round-robin.
#[derive(Debug, Clone, Copy, Default)]
pub struct RoundRobin;

impl Planner for RoundRobin {
    fn plan(&self, problem: &Problem<'_>) -> Result<Plan> {
        let choice = choose(problem)?;
        let (mut slots, mut open) = (Vec::new(), choice.pool.nodes());
        for round in 1.. {
            slots.extend(&open);
            open.retain(|&node| problem.room_on(node) > round);
            if open.is_empty() {
                break;
            }
        }
        let mut clusters = choice.pool.clusters.clone();
        clusters.sort_unstable();
        assign(&choice, &slots, |group| {
            let (passed, coming) = clusters.split_at(group % clusters.len());
            [coming, passed].concat()
        })
    }
}

/// Draws slots for ranks, and clusters for groups, at random. One seed gives one plan.
#[derive(Debug, Clone, Copy, Default)]
pub struct Random {
    seed: u64,
}

impl Random {
    /// A planner that draws from this seed.
    pub fn new(seed: u64) -> Self {
        Self { seed }
    }
}

impl Planner for Random {
    fn plan(&self, problem: &Problem<'_>) -> Result<Plan> {
        let choice = choose(problem)?;
        let pool = &choice.pool;
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        let mut slots: Vec<usize> =
            pool.clusters.iter().flat_map(|&cluster| pool.slots_of(cluster)).collect();
        slots.shuffle(&mut generator);
        assign(&choice, &slots, |_| {
            let mut clusters = pool.clusters.clone();
            clusters.shuffle(&mut generator);
            clusters
        })
    }
}

/// Takes `slots` in their order. `candidates` gives a group's clusters in order of preference; where following
/// it breaks a requirement, the groups stay where the search put them.
fn assign(choice: &Choice<'_>, slots: &[usize], candidates: impl FnMut(usize) -> Vec<usize>) -> Result<Plan> {
    let problem = choice.pool.problem;
    if choice.allocations.is_empty() {
        return problem.accept(choice.pool.fill(slots, choice.ranks), &[]);
    }
    let preferred = place_in_order(choice, 0..choice.allocations.len(), candidates)
        .filter(|allocations| choice.allows(allocations));
    problem.accept(
        nodes_of_groups(problem, preferred.as_ref().unwrap_or(&choice.allocations), slots).concat(),
        &choice.group_sizes(),
    )
}
