//! A search's outcome, for people and scripts.

use tierlink_topology::hostlist::compress;
use tierlink_topology::text::rounded_size;

use super::{Choice, baseline};
use crate::survey::{Inventory, distinct};
use crate::{Candidate, Selection};

const CANDIDATES_SHOWN: usize = 12;

/// `ranking` is what a search returned.
pub(crate) fn explain(inventory: &Inventory, ranking: &[Choice], min_efficiency: f64) -> Selection {
    Selection {
        chosen: candidate(inventory, &ranking[0]),
        reason: reason(inventory, ranking, min_efficiency),
        candidates: ranking
            .iter()
            .take(CANDIDATES_SHOWN)
            .map(|choice| candidate(inventory, choice))
            .collect(),
        node_forecasts: inventory.forecasts(),
        link_forecasts: inventory.links.clone(),
    }
}

fn candidate(inventory: &Inventory, Choice { ranks, plan, efficiency, .. }: &Choice) -> Candidate {
    let topology = &inventory.topology;
    let clusters: Vec<usize> = ranks.iter().map(|&node| topology.nodes()[node].cluster()).collect();
    let name = |cluster: usize| {
        let cluster = &topology.clusters()[cluster];
        format!("{}/{}", topology.sites()[cluster.site()].name(), cluster.name())
    };
    Candidate {
        nodes: inventory.names(ranks),
        clusters: distinct(&clusters).into_iter().map(name).collect(),
        ranks: ranks.len(),
        grid: plan.layout().grid(),
        block: plan.block_size(),
        pivoting: plan.pivoting(),
        predicted_seconds: plan.predicted_seconds(),
        efficiency: *efficiency,
        baseline_seconds: baseline::seconds(inventory, ranks, plan.layout().shape().rows),
        missing_bytes: plan.shortfall(),
    }
}

/// Compares the winner with the best set of fewer nodes, and with the best of more.
fn reason(inventory: &Inventory, ranking: &[Choice], min_efficiency: f64) -> String {
    let (winner, count) = (&ranking[0], ranking[0].nodes().len());
    let rival = |is_rival: &dyn Fn(usize) -> bool| {
        ranking.iter().find(|choice| choice.plan.shortfall() == 0 && is_rival(choice.nodes().len()))
    };
    let compare = |rival: &Choice| {
        let (names, excess) =
            (compress(inventory.names(&rival.ranks)), rival.seconds() / winner.seconds() - 1.0);
        match (100.0 * excess).round() {
            _ if rival.efficiency < min_efficiency => {
                format!("{names} would be only {:.0}% efficient", (100.0 * rival.efficiency).floor())
            }
            percent @ 1.0.. => format!("{names} would take {percent}% longer"),
            _ => format!("{names} would gain too little"),
        }
    };
    let needed = rounded_size((0..winner.ranks.len()).map(|rank| winner.plan.bytes(rank)).sum());
    let fewer = match rival(&|nodes| nodes < count) {
        Some(rival) => format!("with fewer nodes, {}", compare(rival)),
        None if count == 1 => format!("one node holds the {needed} needed"),
        None => format!("no fewer nodes were found to hold the {needed} needed"),
    };
    let more = match rival(&|nodes| nodes > count) {
        Some(rival) => format!("with more nodes, {}", compare(rival)),
        None if count == inventory.nodes.len() => "there are no more nodes".to_owned(),
        None => "no larger set has a plan".to_owned(),
    };
    let (wanted, found) = ((100.0 * min_efficiency) as f32, (100.0 * winner.efficiency).floor());
    let merit = if min_efficiency == 0.0 {
        "it is predicted to end first".to_owned()
    } else if winner.efficiency >= min_efficiency {
        format!("it is predicted to end first of the sets that are at least {wanted}% efficient")
    } else {
        format!("no set is {wanted}% efficient, and it comes nearest with {found}%")
    };
    format!("{merit}: {fewer}; {more}")
}
