//! The default planner.

use std::collections::BTreeSet;
use std::time::Duration;

use tierlink_topology::Topology;
use tierlink_trace::Trace;

use super::groups::{Flow, TYPICAL_BYTES, nodes_of_groups, place_closely};
use super::layout::lay_out;
use super::pool::Pool;
use super::search::{Choice, choose};
use crate::constraint::Shape;
use crate::{Error, Plan, Planner, Problem, Result};

/// Keeps heavy traffic on fast links.
///
/// It takes as few sites and clusters as it can, puts groups with heavy traffic near each other, and cuts a
/// grid across its lightest dimension. With a trace, the recorded traffic replaces the constraint's weights.
#[derive(Debug, Clone, Copy, Default)]
pub struct Locality;

impl Planner for Locality {
    fn plan(&self, problem: &Problem<'_>) -> Result<Plan> {
        let choice = choose(problem)?;
        let shape = problem.shape(choice.ranks, &choice.allocations)?.unwrap_or_default();
        let nodes = if choice.allocations.is_empty() {
            place_ranks(&choice, &shape)?
        } else {
            place_groups(&choice, &shape)?
        };
        problem.accept(nodes, &choice.group_sizes())
    }
}

fn place_ranks(choice: &Choice<'_>, shape: &Shape) -> Result<Vec<usize>> {
    let pool = &choice.pool;
    let topology = pool.problem.topology();
    let fills = neighbourhoods(pool).into_iter().map(|clusters| {
        let slots: Vec<usize> = clusters.iter().flat_map(|&cluster| pool.slots_of(cluster)).collect();
        let nodes = pool.fill(&slots, choice.ranks);
        (spread(pool.problem, &nodes), nodes)
    });
    let slots = fills.reduce(|best, fill| if fill.0 < best.0 { fill } else { best }).unwrap_or_default().1;
    match (pool.problem.trace(), shape.grid(None)) {
        (Some(trace), _) => follow_trace(trace, topology, &slots),
        (None, Some(grid)) => Ok(lay_out(grid, &slots, topology)),
        (None, None) => Ok(slots),
    }
}

fn place_groups(choice: &Choice<'_>, shape: &Shape) -> Result<Vec<usize>> {
    let pool = &choice.pool;
    let allocations = place_closely(choice, &Flow::all(choice, shape), &neighbourhoods(pool));
    // Other allocations may satisfy another alternative of the constraint, with other grids.
    let shape = pool.problem.shape(choice.ranks, &allocations)?.unwrap_or_default();
    let slots: Vec<usize> = pool.clusters.iter().flat_map(|&cluster| pool.slots_of(cluster)).collect();
    let groups = nodes_of_groups(pool.problem, &allocations, &slots).into_iter().enumerate();
    let arranged = groups.flat_map(|(group, slots)| match shape.grid(Some(group)) {
        Some(grid) => lay_out(grid, &slots, pool.problem.topology()),
        None => slots,
    });
    Ok(arranged.collect())
}

/// For each of the largest clusters, the whole pool from there outwards: that cluster, the rest of its site,
/// and the other sites, once the nearest first and once the largest first.
fn neighbourhoods(pool: &Pool<'_>) -> Vec<Vec<usize>> {
    const CENTRES: usize = 64;
    let problem = pool.problem;
    let mut site_room = vec![0; problem.topology().sites().len()];
    pool.clusters
        .iter()
        .for_each(|&cluster| site_room[problem.site_of(cluster)] += problem.capacity(cluster));
    let around = |centre: usize, nearest_first: bool| {
        let mut clusters = pool.clusters.clone();
        clusters.sort_by_cached_key(|&cluster| {
            let site = problem.site_of(cluster);
            let distance = if nearest_first {
                transfer_time(problem.topology(), site, problem.site_of(centre))
            } else {
                Duration::ZERO
            };
            (cluster != centre, site != problem.site_of(centre), distance, usize::MAX - site_room[site], site)
        });
        clusters
    };
    pool.clusters
        .iter()
        .take(CENTRES)
        .flat_map(|&centre| [around(centre, true), around(centre, false)])
        .collect()
}

/// Less is better: the sites used, the time between them, the clusters used, and the slowest one's slowness.
fn spread(problem: &Problem<'_>, nodes: &[usize]) -> (usize, Duration, usize, f64) {
    let clusters: BTreeSet<usize> =
        nodes.chunk_by(|a, b| a == b).map(|run| problem.cluster_of(run[0])).collect();
    let sites: BTreeSet<usize> = clusters.iter().map(|&cluster| problem.site_of(cluster)).collect();
    let pairs =
        sites.iter().flat_map(|&a| sites.range(..a).map(move |&b| transfer_time(problem.topology(), a, b)));
    let speeds = clusters.iter().filter_map(|&cluster| problem.offers[cluster].as_ref().ok()?.speed);
    (
        sites.len(),
        pairs.fold(Duration::ZERO, Duration::saturating_add),
        clusters.len(),
        -speeds.reduce(f64::min).unwrap_or(0.0),
    )
}

fn transfer_time(topology: &Topology, from_site: usize, to_site: usize) -> Duration {
    let path = topology.between_sites(from_site, to_site);
    path.latency
        .saturating_add(Duration::try_from_secs_f64(TYPICAL_BYTES / path.bandwidth).unwrap_or(Duration::MAX))
}

/// Each rank's node, by partitioning the recorded traffic over exactly these slots.
fn follow_trace(trace: &Trace, topology: &Topology, slots: &[usize]) -> Result<Vec<usize>> {
    let mut counts = vec![0; topology.nodes().len()];
    slots.iter().for_each(|&node| counts[node] += 1);
    let used: Vec<usize> = (0..counts.len()).filter(|&node| counts[node] > 0).collect();
    let mut spec = topology.subset(|node| counts[node] > 0)?.to_spec();
    spec.nodes_mut().zip(&used).for_each(|(spec, &node)| spec.slots = Some(counts[node]));
    let candidates = tierlink_trace::place(trace, &Topology::new(spec)?, 0)
        .map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(candidates.best().placement().nodes().iter().map(|&node| used[node]).collect())
}
