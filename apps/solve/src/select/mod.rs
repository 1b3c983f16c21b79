//! Choosing the nodes, by the greedy search of GrADS (Petitet and others, 2001) with three additions.
//!
//! GrADS tries the best single machine that has the memory. It then grows a set by the machine with the best
//! bandwidth to it, until the predicted time rises. This search also starts from each cluster, looks past a
//! rise to the end of the next cluster, and at last drops nodes that do not pay.
//!
//! Each set is tried with a rank on every core, and with one on every node. If a chosen node then refuses,
//! has gone or lacks the memory, the choice is made again without it. If no set reaches the least efficiency
//! that the user asks for, the most efficient is taken, with a warning.

mod baseline;
mod explain;
mod placements;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use tierlink_lu::{Options, Plan, System};
use tierlink_matrix::Shape;

pub(crate) use self::explain::explain;
use crate::survey::{Inventory, distinct};
use crate::{Error, Result};

/// Planning takes time by the panel, so larger systems are refused. This one's matrix has 116 TiB.
const LARGEST_SIZE: usize = 4_000_000;
/// The clusters from which sets are grown.
const STARTS: usize = 8;
/// Twice the nodes must be this much faster. Less is within the model's error, and each node may fail.
const GAIN_PER_DOUBLING: f64 = 0.03;
/// Several nodes must also gain the seconds that it takes to start and connect them.
const CONNECTING: f64 = 0.05;
/// The search compares sets at one block size. The best few then get a thorough plan, if they have few ranks.
const FINALISTS: usize = 4;
const MANY_RANKS: usize = 256;

/// What is to be placed.
#[derive(Clone)]
pub(crate) struct Demand {
    /// Of the right-hand sides.
    pub shape: Shape,
    pub options: Options,
    /// Whether the options fix the block size.
    pub has_block: bool,
    pub grid: Option<Shape>,
    /// The least [efficiency](Choice::efficiency) that is wanted; 0 for any.
    pub min_efficiency: f64,
}

/// What a choice is judged by, in this order. Less is better.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Cost {
    missing_bytes: u64,
    missing_efficiency: f64,
    /// With a surcharge for each doubling of the nodes.
    seconds: f64,
}

/// Ranks on nodes, and their plan.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    /// Each rank's node, with the ranks of a node together.
    pub ranks: Vec<usize>,
    pub plan: Plan,
    /// The seconds that it takes to get the data there.
    pub arrival: f64,
    /// The time that the arithmetic takes at the ranks' summed speed, as a part of the predicted time.
    pub efficiency: f64,
}

impl Choice {
    pub fn nodes(&self) -> Vec<usize> {
        distinct(&self.ranks)
    }

    pub fn seconds(&self) -> f64 {
        self.arrival + self.plan.predicted_seconds()
    }

    fn cost(&self, demand: &Demand) -> Cost {
        let doublings = (self.ranks.chunk_by(|a, b| a == b).count() as f64).log2();
        Cost {
            missing_bytes: self.plan.shortfall(),
            missing_efficiency: (demand.min_efficiency - self.efficiency).max(0.0),
            seconds: self.seconds() * (1.0 + GAIN_PER_DOUBLING * doublings) + CONNECTING * doublings.min(1.0),
        }
    }
}

/// The floating-point operations that `plan` has yet to do.
fn operations(plan: &Plan) -> f64 {
    let size = plan.layout().shape().rows;
    let done = plan.timeline().next().map_or(size, |(first, _)| (first.panels_done - 1) * plan.block_size());
    2.0 / 3.0 * (size.saturating_sub(done) as f64).powi(3)
}

/// The sets of nodes that were tried, the best first. That one fits.
///
/// `arrival` gives the seconds to get the data to some ranks.
pub(crate) fn search(
    inventory: &Inventory,
    demand: &Demand,
    arrival: &dyn Fn(&[usize]) -> f64,
) -> Result<Vec<Choice>> {
    let all: Vec<usize> = inventory.nodes.keys().copied().collect();
    let (size, available) = (demand.shape.rows, inventory.total_memory(&all));
    let matrix_bytes = Shape::new(size, size).area().saturating_mul(8);
    if !(0.0..=1.0).contains(&demand.min_efficiency) {
        let found = demand.min_efficiency;
        return Err(Error::input(format_args!(
            "an efficiency is a fraction from 0 to 1, such as 0.7, not {found}"
        )));
    } else if all.is_empty() {
        return Err(Error::grid("no node is available"));
    } else if matrix_bytes > available {
        return Err(Error::Memory { available, missing: matrix_bytes - available });
    } else if size > LARGEST_SIZE {
        return Err(Error::input(format_args!("{size} equations are over the limit of {LARGEST_SIZE}")));
    }

    let mut search =
        Search { inventory, demand, arrival, matrix_bytes, tried: Vec::new(), costs: BTreeMap::new() };
    let clusters = placements::ranked_clusters(inventory);
    for nodes in &clusters {
        search.try_nodes(&nodes[..1])?;
    }
    // In a large grid, planning would otherwise take longer than it could save.
    let starts = if inventory.nodes.len() > MANY_RANKS { STARTS / 4 } else { STARTS };
    for first in 0..clusters.len().min(starts) {
        search.grow(&placements::by_bandwidth(inventory, &clusters, first))?;
    }
    search.prune()?;
    let ranking = search.finish()?;
    match (ranking.first(), demand.grid) {
        (Some(best), _) if best.plan.shortfall() > 0 => {
            Err(Error::Memory { available, missing: best.plan.shortfall() })
        }
        (None, Some(grid)) => {
            let slots: usize = inventory.nodes.values().map(|node| node.slots).sum();
            let (ranks, nodes) = (grid.area(), all.len());
            Err(Error::input(format_args!(
                "a {grid} grid needs {ranks} ranks and their nodes' memory, which {nodes} nodes with {slots} slots cannot give"
            )))
        }
        _ => Ok(ranking),
    }
}

struct Search<'a> {
    inventory: &'a Inventory,
    demand: &'a Demand,
    arrival: &'a dyn Fn(&[usize]) -> f64,
    matrix_bytes: u64,
    /// Every placement of every set, in the order tried, which settles ties.
    tried: Vec<Choice>,
    /// For each set tried, its least cost if the system fits it.
    costs: BTreeMap<Vec<usize>, Option<Cost>>,
}

impl Search<'_> {
    /// Adds nodes in this order for as long as that helps.
    fn grow(&mut self, clusters: &[&[usize]]) -> Result<()> {
        let (mut nodes, mut least, mut clusters_without_gain) = (Vec::new(), None, 0);
        for cluster in clusters {
            let (before, mut taken, mut is_rising) = (least, 0, false);
            while taken < cluster.len() {
                // Single nodes matter less as the set grows.
                let more =
                    if is_rising { cluster.len() } else { 1 + nodes.len() / 6 }.min(cluster.len() - taken);
                nodes.extend(&cluster[taken..taken + more]);
                taken += more;
                if let Some(cost) = self.try_nodes(&nodes)? {
                    is_rising = least.is_some_and(|least| cost >= least);
                    if !is_rising {
                        least = Some(cost);
                    }
                }
            }
            clusters_without_gain =
                if least.is_some() && least == before { clusters_without_gain + 1 } else { 0 };
            if clusters_without_gain == 2 {
                break;
            }
        }
        Ok(())
    }

    /// Drops from the best set the slowest eighth of a cluster, or a whole cluster, for as long as that helps.
    fn prune(&mut self) -> Result<()> {
        let mut pruned = Vec::new();
        while let Some(nodes) = self.best().map(Choice::nodes).filter(|nodes| *nodes != pruned) {
            let cluster_of = |node: &usize| self.inventory.topology.nodes()[*node].cluster();
            let gflops = |node: &&usize| self.inventory.nodes[node].gflops();
            let mut sets: Vec<Vec<usize>> = Vec::new();
            for cluster in nodes.chunk_by(|a, b| cluster_of(a) == cluster_of(b)) {
                let mut slowest: Vec<&usize> = cluster.iter().rev().collect();
                slowest.sort_by(|a, b| gflops(a).total_cmp(&gflops(b)));
                slowest.truncate(cluster.len().div_ceil(8));
                sets.push(nodes.iter().copied().filter(|node| !slowest.contains(&node)).collect());
                sets.push(nodes.iter().copied().filter(|node| !cluster.contains(node)).collect());
            }
            sets.iter().try_for_each(|set| self.try_nodes(set).map(drop))?;
            pruned = nodes;
        }
        Ok(())
    }

    fn best(&self) -> Option<&Choice> {
        let costed = self.tried.iter().map(|choice| (choice.cost(self.demand), choice));
        costed.reduce(|best, other| if other.0 < best.0 { other } else { best }).map(|(_, choice)| choice)
    }

    /// Whether a set that is slow to plan would lose even if it never had to wait.
    fn cannot_win(&self, nodes: &[usize]) -> bool {
        let nodes = || nodes.iter().map(|node| &self.inventory.nodes[node]);
        let suffices =
            |best: &Choice| best.plan.shortfall() == 0 && best.efficiency >= self.demand.min_efficiency;
        let flops: f64 = nodes().map(|node| 1e9 * node.gflops()).sum();
        nodes().map(|node| node.ranks).sum::<usize>() > MANY_RANKS / 4
            && self
                .best()
                .is_some_and(|best| suffices(best) && operations(&best.plan) / flops > best.seconds())
    }

    /// The least cost on `nodes`, unless the system does not fit them or they are sure to lose.
    fn try_nodes(&mut self, nodes: &[usize]) -> Result<Option<Cost>> {
        let set = distinct(nodes);
        if let Some(&cost) = self.costs.get(&set) {
            return Ok(cost);
        }
        let mut least: Option<Cost> = None;
        if self.inventory.total_memory(nodes) >= self.matrix_bytes && !self.cannot_win(nodes) {
            let count = self.demand.grid.map(|grid| usize::try_from(grid.area()).unwrap_or(usize::MAX));
            for ranks in placements::placements(self.inventory, nodes, count) {
                let choice = self.plan(ranks, false)?;
                let cost = choice.cost(self.demand);
                if cost.missing_bytes == 0 && least.is_none_or(|least| cost < least) {
                    least = Some(cost);
                }
                self.tried.push(choice);
            }
        }
        self.costs.insert(set, least);
        Ok(least)
    }

    fn plan(&self, ranks: Vec<usize>, is_finalist: bool) -> Result<Choice> {
        let Demand { shape, options, has_block, grid, .. } = self.demand;
        let machines = self.inventory.machines(&ranks, System::vector_bytes(*shape))?;
        let grids = match grid {
            None if !is_finalist || ranks.len() > MANY_RANKS => {
                likely_grids(&ranks).into_iter().map(Some).collect()
            }
            grid => vec![*grid],
        };
        let best_of = |block: &dyn Fn(Shape) -> Option<usize>| -> Result<Plan> {
            let mut best: Option<Plan> = None;
            for &grid in &grids {
                let mut options = options.clone().grid(grid);
                if let Some(block) = grid.and_then(block) {
                    options = options.block(block);
                }
                let plan = Plan::choose(&machines, shape.rows, &options).map_err(Error::from_lu)?;
                let cost = |plan: &Plan| (plan.shortfall(), plan.predicted_seconds());
                best = best.filter(|best| cost(best) <= cost(&plan)).or(Some(plan));
            }
            best.ok_or_else(|| Error::input("no grid fits the ranks"))
        };
        let trial = (!is_finalist && !has_block)
            .then(|| best_of(&|grid| Some(trial_block(shape.rows, grid))))
            .transpose()?;
        // Smaller blocks need less workspace.
        let plan = trial.filter(|plan| plan.shortfall() == 0).map_or_else(|| best_of(&|_| None), Ok)?;
        let gflops: f64 = ranks.iter().map(|node| self.inventory.nodes[node].speed().product()).sum();
        let efficiency = (operations(&plan) / (1e9 * gflops) / plan.predicted_seconds()).min(1.0);
        Ok(Choice { arrival: (self.arrival)(&ranks), ranks, plan, efficiency })
    }

    /// Plans the best few thoroughly, and ranks the sets by the best placement of each.
    fn finish(mut self) -> Result<Vec<Choice>> {
        let cost = |choice: &Choice| choice.cost(self.demand);
        let sort = |choices: &mut [Choice]| {
            choices.sort_by(|a, b| cost(a).partial_cmp(&cost(b)).unwrap_or(std::cmp::Ordering::Equal));
        };
        sort(&mut self.tried);
        // Like clusters give like plans, of which one finalist is enough.
        let (mut finalists, mut last) = (0, None);
        for at in 0..self.tried.len() {
            if finalists < FINALISTS && last.replace(cost(&self.tried[at])) != Some(cost(&self.tried[at])) {
                let thorough = self.plan(self.tried[at].ranks.clone(), true)?;
                if cost(&thorough) < cost(&self.tried[at]) {
                    self.tried[at] = thorough;
                }
                finalists += 1;
            }
        }
        sort(&mut self.tried);
        self.tried.retain(|choice| self.costs.remove(&choice.nodes()).is_some());
        Ok(self.tried)
    }
}

/// About as large as leaves each grid row and column two dozen blocks.
fn trial_block(size: usize, grid: Shape) -> usize {
    (size / (24 * grid.rows.max(grid.cols))).next_multiple_of(32).clamp(32, 192).min(size.div_ceil(4))
}

/// One row, a row for each rank of a node, and the shape nearest to a square.
fn likely_grids(ranks: &[usize]) -> Vec<Shape> {
    let count = ranks.len();
    let on_first_node = ranks.iter().take_while(|&&node| node == ranks[0]).count();
    let squarest = (1..=count.isqrt()).rfind(|&rows| count.is_multiple_of(rows)).unwrap_or(1);
    let rows = distinct(&[if count <= MANY_RANKS { 1 } else { squarest }, on_first_node, squarest]);
    rows.into_iter()
        .filter(|&rows| count.is_multiple_of(rows))
        .map(|rows| Shape::new(rows, count / rows))
        .collect()
}
