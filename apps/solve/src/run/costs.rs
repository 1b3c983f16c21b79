//! What checkpoints and moves are expected to cost, and where copies go.
//!
//! A job that is predicted to end within half of the first interval takes no checkpoints. The one for a move
//! has no copy, since it is read at once.

use std::collections::BTreeMap;

use crate::select::Choice;
use crate::survey::{Inventory, distinct};

/// Bytes a second at which an unloaded rank saves or restores its state, checksum included.
const STORE_SPEED: f64 = 7e8;
/// The seconds that even an empty checkpoint takes, with the pause before it and the removal of an older one.
const PAUSE: f64 = 0.1;
/// Checkpoints that are timed by their cost add a twentieth to the work.
pub(super) const WORK_PER_CHECKPOINT: f64 = 20.0;
/// Bytes a second from which copies go to another site even in a short job.
const FAST_LINK: f64 = 5e7;

/// For each computing node, the node that keeps copies of its shards.
pub(super) type Buddies = BTreeMap<usize, usize>;

fn matrix_bytes(choice: &Choice) -> f64 {
    8.0 * choice.plan.layout().shape().area() as f64
}

/// Copies go to another site if the link is fast or the job is long enough to afford it, and otherwise to a
/// neighbour. Nodes that compute are preferred, since they are in the job anyway.
pub(super) fn buddies(inventory: &Inventory, choice: &Choice) -> Buddies {
    let (topology, working) = (&inventory.topology, choice.nodes());
    let site_of = |node: &usize| topology.nodes()[*node].site();
    let helpers = |site: usize, except: Option<usize>| {
        let others = inventory
            .nodes
            .range(topology.sites()[site].nodes())
            .map(|(&node, _)| node)
            .filter(|&node| Some(node) != except);
        let (busy, mut idle): (Vec<usize>, Vec<usize>) = others.partition(|node| working.contains(node));
        idle.sort_by(|a, b| inventory.nodes[b].availability.total_cmp(&inventory.nodes[a].availability));
        if busy.is_empty() { idle } else { busy }
    };
    let mut buddies = Buddies::new();
    for nodes in working.chunk_by(|a, b| site_of(a) == site_of(b)) {
        let site = site_of(&nodes[0]);
        let bandwidth = |other: &usize| topology.between_sites(site, *other).bandwidth;
        let others = (0..topology.sites().len())
            .rev()
            .filter(|&other| other != site && !helpers(other, None).is_empty());
        let nearest = others.max_by(|a, b| bandwidth(a).total_cmp(&bandwidth(b)));
        let is_affordable = |other: &usize| {
            let seconds = matrix_bytes(choice) / bandwidth(other);
            bandwidth(other) >= FAST_LINK
                || 2.0 * WORK_PER_CHECKPOINT * seconds <= choice.plan.predicted_seconds()
        };
        for (at, &node) in nodes.iter().enumerate() {
            let in_site = |site: Option<usize>| site.map_or_else(Vec::new, |site| helpers(site, None));
            let options =
                [in_site(nearest.filter(is_affordable)), helpers(site, Some(node)), in_site(nearest)];
            let buddy = options.iter().find(|nodes| !nodes.is_empty()).map(|nodes| nodes[at % nodes.len()]);
            buddies.extend(buddy.map(|buddy| (node, buddy)));
        }
    }
    buddies
}

/// The seconds for the slowest of `ranks` to save or restore an even part of `bytes`.
fn storing(inventory: &Inventory, ranks: &[usize], bytes: f64) -> f64 {
    let slowness = |node: usize| inventory.crowding(ranks, node) / inventory.nodes[&node].availability;
    distinct(ranks).into_iter().map(slowness).fold(0.0, f64::max) * bytes / ranks.len() as f64 / STORE_SPEED
}

/// The seconds to send `bytes` over each of these links at once. Those between sites count as one uplink.
fn sending(inventory: &Inventory, links: impl IntoIterator<Item = (usize, usize)>, bytes: f64) -> f64 {
    let (mut local, mut wide) = (0.0_f64, 0.0);
    for (from, to) in links.into_iter().filter(|(from, to)| from != to) {
        let seconds = bytes / inventory.topology.between_nodes(from, to).bandwidth;
        match inventory.topology.shared_level(from, to) {
            Some(_) => local = local.max(seconds),
            None => wide += seconds,
        }
    }
    local.max(wide)
}

/// The seconds to write a checkpoint, with a copy on each node's buddy.
pub(super) fn saving(inventory: &Inventory, choice: &Choice, buddies: &Buddies) -> f64 {
    let (bytes, copies) = (matrix_bytes(choice), if buddies.is_empty() { 1.0 } else { 2.0 });
    let links = buddies.iter().map(|(&node, &buddy)| (node, buddy));
    PAUSE
        + copies * storing(inventory, &choice.ranks, bytes)
        + sending(inventory, links, bytes / choice.nodes().len() as f64)
}

/// The seconds to restore on `ranks` a checkpoint of `bytes` that is spread over `holders`.
pub(super) fn restoring(inventory: &Inventory, holders: &[usize], ranks: &[usize], bytes: f64) -> f64 {
    // Each block goes to its new owner, which is rarely its reader.
    let nodes = distinct(ranks);
    let pairs = holders.len().max(nodes.len());
    let links = (0..pairs).map(|at| (holders[at % holders.len()], nodes[(at + 1) % nodes.len()]));
    let slowest_holder = holders.iter().map(|node| inventory.nodes[node].availability).fold(1.0, f64::min);
    // A holder's load slows its sending as it does its reading.
    let holder_pace = (0.5 / STORE_SPEED + inventory.handling[0]) / slowest_holder;
    let reading = holder_pace * bytes / holders.len() as f64;
    storing(inventory, ranks, bytes).max(reading) + sending(inventory, links, bytes / pairs as f64)
}

/// What it takes to get a matrix's file to ranks whose nodes may not see it.
#[derive(Clone, Copy)]
pub(super) struct Delivery {
    pub file_bytes: f64,
    pub matrix_bytes: f64,
}

impl Delivery {
    /// The seconds to ship the file, which enters each site once, unless the first rank sees it.
    pub fn shipping(self, inventory: &Inventory, ranks: &[usize]) -> f64 {
        if inventory.nodes[&ranks[0]].sees_input {
            return 0.0;
        }
        let topology = &inventory.topology;
        let source = inventory
            .nodes
            .iter()
            .find(|(_, node)| node.sees_input)
            .map(|(&node, _)| topology.nodes()[node].site());
        let bandwidth = |site| {
            source.map_or(topology.uplink(site), |source| topology.between_sites(source, site)).bandwidth
        };
        let sites: Vec<usize> = ranks.iter().map(|&node| topology.nodes()[node].site()).collect();
        distinct(&sites).into_iter().map(|site| self.file_bytes / bandwidth(site)).sum()
    }

    /// That, and the seconds for the first rank to send their blocks to nodes that do not see the file.
    pub fn loading(self, inventory: &Inventory, ranks: &[usize]) -> f64 {
        let nodes = distinct(ranks);
        let links =
            nodes.iter().filter(|node| !inventory.nodes[node].sees_input).map(|&node| (ranks[0], node));
        self.shipping(inventory, ranks) + sending(inventory, links, self.matrix_bytes / nodes.len() as f64)
    }
}

#[cfg(test)]
mod tests {
    use tierlink_lu::{Options, Plan};
    use tierlink_topology::Topology;

    use super::*;

    fn buddies_of(uplink: &str, ranks: &[usize], size: usize) -> Vec<(usize, usize)> {
        let site = |name, nodes| {
            format!(
                "[[site]]\nname='{name}'\nuplink={{bandwidth='{uplink}'}}\n[[site.cluster]]\nname='c'\nnodes='{nodes}'\n"
            )
        };
        let inventory =
            Inventory::as_stated(&Topology::parse(&(site("a", "a[0-2]") + &site("b", "b3"))).unwrap());
        let plan = Plan::choose(&inventory.machines(ranks, 0).unwrap(), size, &Options::new()).unwrap();
        buddies(&inventory, &Choice { ranks: ranks.to_vec(), plan, arrival: 0.0, efficiency: 1.0 })
            .into_iter()
            .collect()
    }

    #[test]
    fn copies_leave_the_site_if_that_is_affordable_or_there_is_no_neighbour() {
        assert_eq!(buddies_of("100Mbit/s", &[0], 5000), [(0, 1)]);
        assert_eq!(buddies_of("100Mbit/s", &[0, 1, 2], 5000), [(0, 1), (1, 2), (2, 0)]);
        assert_eq!(buddies_of("10Gbit/s", &[0, 1], 5000), [(0, 3), (1, 3)]);
        assert_eq!(buddies_of("100Mbit/s", &[0], 2_000_000), [(0, 3)]);
        assert_eq!(buddies_of("100Mbit/s", &[3], 5000), [(3, 0)]);
    }
}
