//! Measuring one pair of nodes for each cluster, each site and each pair of sites.

use std::collections::BTreeSet;
use std::time::Duration;

use tierlink_topology::{Figures, LinkSpec, Topology};

use super::{Inventory, Surveyor, median};
use crate::protocol::{LinkFacts, Task};
use crate::{Error, LinkForecast, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    /// Among a cluster's nodes.
    Cluster(usize),
    /// Among a site's clusters.
    Site(usize),
    Sites(usize, usize),
}

/// A link, and the two nodes that stand for its ends.
#[derive(Clone, Copy, Debug)]
struct Probe {
    link: Link,
    ends: [usize; 2],
    /// The ends if no node were loaded. They name the link in the history, so that a passing load does not.
    usual_ends: [usize; 2],
}

impl Surveyor<'_> {
    /// Measures the links that are not in the history, and forecasts all.
    pub fn measure_links(&mut self) -> Result<()> {
        let mut measured = Vec::new();
        let answer = self.ask::<Vec<LinkFacts>>(|this| {
            let mut probes = probes(&this.inventory);
            probes.retain(|probe| this.history.forecast::<3>(&this.key(probe)).is_none());
            let rounds = rounds(&this.inventory, probes);
            measured = rounds.concat();
            let nodes =
                super::distinct(measured.iter().flat_map(|probe| probe.ends).collect::<Vec<_>>().as_slice());
            let rank = |node| nodes.partition_point(|&other| other < node);
            let pairs = |round: &Vec<Probe>| round.iter().map(|probe| probe.ends.map(rank).into()).collect();
            let task = Task::Links(rounds.iter().map(pairs).collect());
            (!nodes.is_empty()).then_some((nodes, task))
        })?;
        for (probe, facts) in measured.iter().zip(answer.into_iter().flat_map(|(_, facts)| facts)) {
            self.history.record(&self.key(probe), [facts.latency, facts.bandwidth, facts.handling]);
        }
        self.save_history();

        let (mut figures, mut handling) = (Vec::new(), [Vec::new(), Vec::new()]);
        self.inventory.links.clear();
        for probe in probes(&self.inventory) {
            let Some([latency, bandwidth, per_byte]) = self.history.forecast(&self.key(&probe)) else {
                continue;
            };
            figures.push((probe.link, Figures::new(Duration::from_secs_f64(latency.min(60.0)), bandwidth)));
            handling[usize::from(matches!(probe.link, Link::Sites(..)))].push(per_byte);
            self.inventory.links.push(LinkForecast {
                link: describe(&self.dispatch.topology, probe.link),
                latency_seconds: latency,
                bytes_per_second: bandwidth,
                remembered: !measured.iter().any(|other| other.link == probe.link),
            });
        }
        self.inventory.handling = handling.map(median);
        self.inventory.topology = with_figures(&self.dispatch.topology, &figures)?;
        Ok(())
    }

    /// Makes [`measure_links`](Self::measure_links) probe all of them again.
    pub fn forget_links(&mut self) {
        probes(&self.inventory).iter().for_each(|probe| self.history.forget(&self.key(probe)));
    }

    /// Names a link in the history. A reboot, or other figures in the topology, make it a new one.
    fn key(&self, &Probe { usual_ends: [a, b], .. }: &Probe) -> String {
        let end = |node| {
            let facts = self.facts.get(&node).map(|facts| format!("{} {}", facts.machine, facts.incarnation));
            format!("{} ({})", self.dispatch.name(node), facts.unwrap_or_default())
        };
        let (stated, settings) = (self.dispatch.topology.between_nodes(a, b), &self.dispatch.settings);
        let way = if settings.emulate {
            "emulated"
        } else {
            settings.interface.as_deref().unwrap_or("any interface")
        };
        format!("link from {} to {}: {stated}, {way}, encrypt {}", end(a), end(b), settings.encrypt)
    }
}

/// The inventory with links that cost nothing. Nodes that do not help even then need no links measured.
pub(crate) fn with_ideal_links(inventory: &Inventory) -> Result<Inventory> {
    let figures: Vec<_> = probes(inventory).iter().map(|probe| (probe.link, Figures::NODE)).collect();
    Ok(Inventory { topology: with_figures(&inventory.topology, &figures)?, ..inventory.clone() })
}

fn probes(inventory: &Inventory) -> Vec<Probe> {
    // A loaded node would make its link look slow.
    let unloaded = pairs_avoiding(inventory, |node| inventory.nodes[node].availability < 1.0);
    let pairs = unloaded.into_iter().zip(pairs_avoiding(inventory, |_| false));
    pairs.map(|((link, ends), (_, usual_ends))| Probe { link, ends, usual_ends }).collect()
}

/// Each link with the first nodes at its ends. Those that are avoided come last.
fn pairs_avoiding(inventory: &Inventory, is_avoided: impl Fn(&usize) -> bool) -> Vec<(Link, [usize; 2])> {
    let topology = &inventory.topology;
    let best = |nodes| {
        let mut nodes: Vec<usize> = inventory.nodes.range(nodes).map(|(&node, _)| node).collect();
        nodes.sort_by_key(&is_avoided);
        nodes
    };
    let first_two = |link, nodes: &[usize]| nodes.first_chunk().map(|&ends| (link, ends));
    let mut pairs = Vec::new();
    for (index, cluster) in topology.clusters().iter().enumerate() {
        pairs.extend(first_two(Link::Cluster(index), &best(cluster.nodes())));
    }
    let mut leaders: Vec<(usize, usize)> = Vec::new();
    for (index, site) in topology.sites().iter().enumerate() {
        let firsts: Vec<usize> = site
            .clusters()
            .filter_map(|cluster| best(topology.clusters()[cluster].nodes()).first().copied())
            .collect();
        pairs.extend(first_two(Link::Site(index), &firsts));
        if let Some(&leader) = firsts.first() {
            pairs.extend(leaders.iter().map(|&(site, other)| (Link::Sites(site, index), [other, leader])));
            leaders.push((index, leader));
        }
    }
    pairs
}

/// Groups the probes so that those of a round compete for nothing.
fn rounds(inventory: &Inventory, probes: Vec<Probe>) -> Vec<Vec<Probe>> {
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    enum Claim {
        Node(usize),
        Uplink(usize),
        /// A local link is as fast as cores can copy.
        Cores(usize),
    }
    let mut rounds: Vec<(Vec<Probe>, BTreeSet<Claim>)> = Vec::new();
    for probe in probes {
        let pools = probe.ends.iter().filter_map(|node| inventory.nodes[node].pool).map(Claim::Cores);
        let mut claims = BTreeSet::from(probe.ends.map(Claim::Node));
        match probe.link {
            Link::Sites(a, b)
                if inventory.topology.between_sites(a, b).bandwidth <= Figures::UPLINK.bandwidth * 2.0 =>
            {
                claims.extend([Claim::Uplink(a), Claim::Uplink(b)]);
            }
            Link::Sites(a, b) => claims.extend(pools.chain([Claim::Uplink(a), Claim::Uplink(b)])),
            Link::Cluster(_) | Link::Site(_) => claims.extend(pools),
        }
        match rounds.iter_mut().find(|(_, taken)| taken.is_disjoint(&claims)) {
            Some((round, taken)) => {
                round.push(probe);
                taken.extend(claims);
            }
            None => rounds.push((vec![probe], claims)),
        }
    }
    rounds.into_iter().map(|(round, _)| round).collect()
}

fn with_figures(topology: &Topology, figures: &[(Link, Figures)]) -> Result<Topology> {
    let mut spec = topology.to_spec();
    let mut uplinks: Vec<Option<f64>> = vec![None; spec.sites.len()];
    for &(link, figures) in figures {
        match link {
            Link::Cluster(cluster) => {
                let site = topology.clusters()[cluster].site();
                spec.sites[site].clusters[cluster - topology.sites()[site].clusters().start].network =
                    figures.into();
            }
            Link::Site(site) => spec.sites[site].network = figures.into(),
            Link::Sites(a, b) => {
                let names = [a, b].map(|site| topology.sites()[site].name());
                spec.links.retain(|link| !link.between.iter().all(|name| names.contains(&name.as_str())));
                spec.links.push(LinkSpec::new(names[0], names[1], figures.into()));
                [a, b].into_iter().for_each(|site| {
                    uplinks[site] = Some(figures.bandwidth.max(uplinks[site].unwrap_or(0.0)))
                });
            }
        }
    }
    for (site, uplink) in spec.sites.iter_mut().zip(uplinks) {
        site.uplink.bandwidth = uplink.or(site.uplink.bandwidth);
    }
    Topology::new(spec)
        .map_err(|error| Error::grid(format_args!("the measured links make no sense: {error}")))
}

fn describe(topology: &Topology, link: Link) -> String {
    let site = |site: usize| topology.sites()[site].name();
    match link {
        Link::Cluster(cluster) => {
            let cluster = &topology.clusters()[cluster];
            format!("within {}/{}", site(cluster.site()), cluster.name())
        }
        Link::Site(index) => format!("between the clusters of {}", site(index)),
        Link::Sites(a, b) => format!("between {} and {}", site(a), site(b)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn four_sites() -> Inventory {
        let site = vec![vec![1; 50], vec![1; 50]];
        Inventory::as_stated(&Topology::from_shape(&vec![site; 4]))
    }

    #[test]
    fn probes_grow_with_clusters_and_sites_and_no_round_shares_a_node() {
        let inventory = four_sites();
        let probes = probes(&inventory);
        assert_eq!(probes.len(), 8 + 4 + 6);
        let rounds = rounds(&inventory, probes);
        assert_eq!((rounds.len(), rounds.concat().len()), (5, 18));
        for round in rounds {
            assert_eq!(
                round.iter().flat_map(|probe| probe.ends).collect::<BTreeSet<_>>().len(),
                2 * round.len()
            );
        }
    }

    #[test]
    fn a_load_moves_a_probe_but_does_not_rename_its_link() {
        let mut inventory = four_sites();
        let before = probes(&inventory);
        inventory.nodes.get_mut(&0).unwrap().availability = 0.5;
        let after = probes(&inventory);
        assert!(before[0].ends.contains(&0) && after.iter().all(|probe| !probe.ends.contains(&0)));
        assert!(before.iter().zip(&after).all(|(before, after)| before.usual_ends == after.usual_ends));
    }

    #[test]
    fn measured_figures_replace_stated_ones_in_both_directions() {
        let [fast, slow] = [1e9, 1e5].map(|bandwidth| Figures::new(Duration::from_millis(3), bandwidth));
        let figures = [(Link::Sites(0, 1), fast), (Link::Sites(0, 2), slow), (Link::Cluster(3), slow)];
        let topology = with_figures(&four_sites().topology, &figures).unwrap();
        assert_eq!([topology.between_sites(1, 0), topology.between_sites(0, 2)], [fast, slow]);
        assert_eq!([topology.cluster_network(3), topology.cluster_network(2)], [slow, Figures::CLUSTER]);
    }
}
