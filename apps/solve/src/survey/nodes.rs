//! From what nodes say of themselves to a forecast for each.
//!
//! A short measurement is noisy, and the best of many would win by luck. So like nodes, those of one machine
//! or else of one cluster, get one speed: the typical one of the nodes, and then the median over the history.
//! A node departs from that only by a clear difference.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use tierlink_lu::Speed;

use tierlink_matrix::{FileIdentity, Headroom};

use super::inventory::{Node, Pool};
use super::{Surveyor, UNLOADED, mean, median};
use crate::Result;
use crate::protocol::{NodeFacts, NodeSurvey, Task};

/// The part of its hardware's speed that a node gives, if one rank was measured at `gflops`.
fn availability(hardware: Speed, gflops: f64) -> f64 {
    match gflops / hardware.product() {
        part if part < UNLOADED => part.max(0.01),
        _ => 1.0,
    }
}

/// How many times as fast as was thought like nodes are, if some were `ratios` times as fast. A greater loss than noise is a
/// node's own load, which its contract will show, and must not make the others look slow.
fn hardware_ratio(ratios: impl Iterator<Item = f64>) -> Option<f64> {
    let mut ratios = ratios.map(|ratio| ratio.max(UNLOADED)).peekable();
    ratios.peek().is_some().then(|| mean(ratios))
}

impl Surveyor<'_> {
    /// Measures every node that is not left out, and leaves out those that do not answer.
    pub fn measure_nodes(&mut self, files: &[(OsString, FileIdentity)]) -> Result<()> {
        let known = self.history.keys().map(str::to_owned).collect();
        self.facts = self.ask_nodes(&self.nodes(), &known, files)?;
        self.forecast_nodes();
        self.save_history();
        Ok(())
    }

    /// Measures the load on `nodes` again, and changes nothing else about them.
    pub fn measure_load(&mut self, nodes: &[usize]) -> Result<()> {
        let mut counts = BTreeMap::new();
        nodes
            .iter()
            .filter_map(|node| self.facts.get(node))
            .for_each(|facts| *counts.entry(facts.machine.clone()).or_insert(0) += 1);
        let known = counts.iter().map(|(machine, &count)| cores_key(machine, count)).collect();
        for (node, facts) in self.ask_nodes(nodes, &known, &[])? {
            let most = self.observed.get(&node).copied().unwrap_or(1.0);
            self.inventory.nodes.entry(node).and_modify(|node| {
                node.availability =
                    availability(node.hardware, facts.speed.product() * facts.availability).min(most);
            });
        }
        Ok(())
    }

    /// Notes that a job gets this `part` of a node's speed, and returns whether that is less than was believed.
    pub fn observe(&mut self, index: usize, part: f64) -> bool {
        let Some(node) = self.inventory.nodes.get_mut(&index) else { return false };
        let now = availability(node.hardware, part * node.hardware.product());
        self.observed.insert(index, now);
        now < std::mem::replace(&mut node.availability, now)
    }

    /// The nodes that a job has found to be under half as available as the best node is.
    pub fn slowed(&self) -> Vec<usize> {
        let best = self.inventory.nodes.values().map(|node| node.availability).fold(0.0, f64::max);
        self.observed
            .iter()
            .filter(|&(_, &availability)| availability < best / 2.0)
            .map(|(&node, _)| node)
            .collect()
    }

    /// Whether the speed of some of `nodes` rests on this call's survey alone.
    pub fn has_only_surveyed(&self, nodes: &[usize]) -> bool {
        self.alike.iter().any(|(key, alike)| {
            self.history.samples(key) == 1 && nodes.iter().any(|node| alike.contains(node))
        })
    }

    /// Replaces such a survey by a better sample, in which nodes were `ratios` times as fast. It holds for like nodes too.
    pub fn calibrate(&mut self, ratios: &BTreeMap<usize, f64>) {
        // A load that the survey found may have passed.
        for (&index, _) in ratios.iter().filter(|(_, ratio)| **ratio >= UNLOADED) {
            self.inventory.nodes.entry(index).and_modify(|node| node.availability = 1.0);
        }
        for (key, alike) in &self.alike {
            let nodes = &mut self.inventory.nodes;
            let unloaded =
                alike.iter().filter(|node| nodes.get(node).is_some_and(|node| node.availability == 1.0));
            let Some(ratio) = hardware_ratio(unloaded.filter_map(|node| ratios.get(node).copied())) else {
                continue;
            };
            let Some(speeds) = self.history.forecast::<2>(key).filter(|_| self.history.samples(key) == 1)
            else {
                continue;
            };
            self.history.forget(key);
            self.history.record(key, speeds.map(|gflops| gflops * ratio));
            for &index in alike {
                nodes.entry(index).and_modify(|node| node.hardware = node.hardware.scaled(ratio));
            }
        }
    }

    /// Notes that `nodes` were together `ratio` times as fast as forecast, if they are alike and unloaded.
    pub fn learn(&mut self, nodes: &[usize], ratio: f64) {
        let is_unloaded = |node| self.inventory.nodes.get(node).is_some_and(|node| node.availability == 1.0);
        let group = self
            .alike
            .iter()
            .find(|(_, alike)| nodes.iter().all(|node| alike.contains(node) && is_unloaded(node)));
        if let Some((key, _)) = group
            && let Some(speeds) = self.history.forecast::<2>(key)
        {
            self.history.record(key, speeds.map(|gflops| gflops * ratio));
            self.save_history();
        }
    }

    fn ask_nodes(
        &mut self,
        nodes: &[usize],
        known: &BTreeSet<String>,
        files: &[(OsString, FileIdentity)],
    ) -> Result<BTreeMap<usize, NodeFacts>> {
        let answer = self.ask::<Vec<NodeFacts>>(|this| {
            let alive: Vec<usize> =
                nodes.iter().copied().filter(|node| this.inventory.nodes.contains_key(node)).collect();
            let survey = NodeSurvey { known: known.clone(), files: files.to_vec() };
            (!alive.is_empty()).then_some((alive, Task::Nodes(survey)))
        })?;
        Ok(answer.into_iter().flat_map(|(nodes, facts)| nodes.into_iter().zip(facts)).collect())
    }

    fn forecast_nodes(&mut self) {
        let topology = &self.dispatch.topology;
        let mut machines: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        self.facts
            .iter()
            .for_each(|(&node, facts)| machines.entry(facts.machine.clone()).or_default().push(node));
        let mut clusters: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        self.inventory.pools.clear();
        for (machine, nodes) in machines {
            if let [node] = nodes[..] {
                clusters.entry(topology.nodes()[node].cluster()).or_default().push(node);
                continue;
            }
            self.forecast_alike(&machine_key(&machine), &nodes, Some(self.inventory.pools.len()));
            let pool = self.forecast_pool(&machine, &nodes);
            self.inventory.pools.push(pool);
        }
        for (cluster, nodes) in clusters {
            let all: Vec<usize> = topology.clusters()[cluster].nodes().collect();
            let key = match nodes[..] {
                [node] => machine_key(&self.facts[&node].machine),
                _ => format!("speed of hosts {}", self.hosts(&all)),
            };
            self.forecast_alike(&key, &nodes, None);
        }
    }

    fn forecast_alike(&mut self, key: &str, nodes: &[usize], pool: Option<usize>) {
        let typical = |part: fn(Speed) -> f64| {
            let samples = nodes.iter().map(|node| part(self.facts[node].speed));
            // The turns on one machine are one sample of it, in pieces.
            if pool.is_some() { mean(samples) } else { median(samples) }
        };
        let now = [typical(Speed::product), typical(Speed::panel)];
        let [product, panel] = self.history.record(key, now);
        self.alike.insert(key.to_owned(), nodes.to_vec());
        for &index in nodes {
            let (facts, topology) = (&self.facts[&index], &self.dispatch.topology);
            // Nodes of one machine have the same hardware, whatever a few milliseconds on each suggest.
            let ratio = facts.speed.product() / now[0];
            let differs = pool.is_none() && !(UNLOADED..1.0 / UNLOADED).contains(&ratio);
            let hardware = Speed::new(product, panel).scaled(if differs { ratio } else { 1.0 });
            let node = Node {
                hardware,
                availability: availability(facts.speed, facts.speed.product() * facts.availability),
                ranks: facts.ranks,
                slots: topology.nodes()[index].slots().max(facts.ranks),
                memory: [topology.cluster_of(index).memory(), facts.memory.alone()]
                    .into_iter()
                    .flatten()
                    .min(),
                pool,
                sees_input: facts.sees_input,
            };
            self.inventory.nodes.insert(index, node);
        }
    }

    /// A machine has as many cores as its nodes' work together is a multiple of one rank's.
    fn forecast_pool(&mut self, machine: &str, nodes: &[usize]) -> Pool {
        let facts = || nodes.iter().map(|node| &self.facts[node]);
        let key = cores_key(machine, nodes.len());
        let processors = facts().flat_map(|facts| &facts.processors).collect::<BTreeSet<_>>().len() as f64;
        let most = processors.min(facts().map(|facts| facts.ranks as f64).sum());
        let one_rank = mean(facts().map(|facts| facts.speed.product() * facts.availability));
        let [part] = match facts().map(|facts| facts.crowded_gflops).sum::<Option<f64>>() {
            Some(together) => self.history.record(&key, [together / one_rank / most]),
            None => self.history.forecast(&key).unwrap_or([1.0]),
        };
        // They have at least what one of them had in its turn.
        let least = facts().map(|facts| facts.ranks as f64).fold(1.0, f64::max);
        let cores = if part < UNLOADED { (part * most).max(least) } else { most };
        Pool { cores, memory: Headroom::together(&facts().map(|facts| &facts.memory).collect::<Vec<_>>()) }
    }

    pub(super) fn hosts(&self, nodes: &[usize]) -> String {
        tierlink_topology::hostlist::compress(nodes.iter().map(|&node| self.dispatch.name(node)))
    }
}

fn machine_key(machine: &str) -> String {
    format!("speed of machine {machine}")
}

/// Names in the history the cores that these many nodes of a machine share. Keys are only compared, never taken apart.
pub(crate) fn cores_key(machine: &str, nodes: usize) -> String {
    format!("cores of {nodes} nodes on {machine}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_is_not_taken_for_slow_hardware() {
        assert_eq!(hardware_ratio([1.5, 1.25].into_iter()), Some(1.375));
        assert_eq!(hardware_ratio([0.25].into_iter()), Some(UNLOADED));
        assert_eq!(hardware_ratio([].into_iter()), None);
    }
}
