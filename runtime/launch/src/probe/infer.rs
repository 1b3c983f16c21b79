//! From measurements to sites, clusters and figures. Times are one-way seconds, and rates bytes per second.
//!
//! A node is compared with one member of each group, never with every node, so the measurements number
//! about the nodes plus the pairs of sites.
//!
//! Hosts within 1 ms of each other form a site. Within a site, hosts of the same architecture and memory form
//! a cluster, unless they are 2.5 times, and 75 us, farther apart than the site's nearest neighbours.
//! Bandwidths leave out protocol headers.

use std::collections::HashMap;
use std::time::Duration;

use tierlink::Result;
use tierlink_topology::{ClusterSpec, LinkSpec, NodeSpec, SiteSpec, Spec, Stated, Topology};

use crate::builtin_job::NodeInfo;

/// Light in fibre covers 200 km in this time.
const FARTHEST_IN_SITE: f64 = 1e-3;

pub(super) trait Meter {
    fn latency(&mut self, a: usize, b: usize) -> Result<f64>;
    fn bandwidth(&mut self, a: usize, b: usize) -> Result<f64>;
    fn progress(&mut self, fraction: f64);
}

struct Survey<'a, M> {
    hosts: &'a Topology,
    node_info: &'a [NodeInfo],
    meter: &'a mut M,
    latencies: HashMap<(usize, usize), f64>,
}

pub(super) fn describe(hosts: &Topology, node_info: &[NodeInfo], meter: &mut impl Meter) -> Result<Spec> {
    let mut survey = Survey { hosts, node_info, meter, latencies: HashMap::new() };
    let sites = group(0..node_info.len(), |a, b| survey.is_within(FARTHEST_IN_SITE, a, b))?;
    let pairs: Vec<_> = (0..sites.len()).flat_map(|b| (0..b).map(move |a| (a, b))).collect();
    let steps = (sites.len() + pairs.len()) as f64;

    let mut spec = Spec::new(Vec::new());
    for (index, nodes) in sites.iter().enumerate() {
        spec.sites.push(survey.site(index, nodes)?);
        survey.meter.progress((index + 1) as f64 / steps);
    }
    let mut paths = Vec::new();
    for (a, b) in pairs {
        let (from, to) = (sites[a][0], sites[b][0]);
        let (latency, bandwidth) = (survey.latency(from, to)?, survey.meter.bandwidth(from, to)?);
        paths.push(Path { sites: [a, b], latency, bandwidth });
        survey.meter.progress((sites.len() + paths.len()) as f64 / steps);
    }
    fit_uplinks(&mut spec, &paths);
    Ok(spec)
}

/// Puts each node with the first member of a group that it `belongs` with. Lists tend to name neighbours
/// together, so the newest group is tried first.
fn group(
    nodes: impl Iterator<Item = usize>,
    mut belongs: impl FnMut(usize, usize) -> Result<bool>,
) -> Result<Vec<Vec<usize>>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    'nodes: for node in nodes {
        for group in groups.iter_mut().rev() {
            if belongs(group[0], node)? {
                group.push(node);
                continue 'nodes;
            }
        }
        groups.push(vec![node]);
    }
    Ok(groups)
}

impl<M: Meter> Survey<'_, M> {
    /// The least latency seen so far, measuring if there is none.
    fn latency(&mut self, a: usize, b: usize) -> Result<f64> {
        self.latencies.get(&(a, b)).copied().map_or_else(|| self.measure_again(a, b), Ok)
    }

    fn measure_again(&mut self, a: usize, b: usize) -> Result<f64> {
        let latency = self.meter.latency(a, b)?;
        Ok(*self.latencies.entry((a, b)).and_modify(|least| *least = least.min(latency)).or_insert(latency))
    }

    /// A busy node can seem far away, so a near miss gets a second chance.
    fn is_within(&mut self, limit: f64, a: usize, b: usize) -> Result<bool> {
        let latency = self.latency(a, b)?;
        Ok(latency <= limit || (latency <= 5.0 * limit && self.measure_again(a, b)? <= limit))
    }

    /// Whether one cluster's entry can describe both.
    fn are_alike(&self, a: usize, b: usize) -> bool {
        let (first, second) = (&self.node_info[a], &self.node_info[b]);
        (&first.os, &first.arch) == (&second.os, &second.arch)
            && first.memory.abs_diff(second.memory) <= first.memory / 10
            && self.hosts.access(a) == self.hosts.access(b)
    }

    fn site(&mut self, index: usize, nodes: &[usize]) -> Result<SiteSpec> {
        let mut nearest = FARTHEST_IN_SITE;
        for pair in nodes.windows(2) {
            nearest = nearest.min(self.latency(pair[0], pair[1])?);
        }
        // Clearly farther than the nearest neighbours are, and by more than scheduling explains.
        let limit = (2.5 * nearest).max(nearest + 75e-6);
        let groups =
            group(nodes.iter().copied(), |a, b| Ok(self.are_alike(a, b) && self.is_within(limit, a, b)?))?;
        let clusters = groups.iter().enumerate().map(|(index, nodes)| self.cluster(index, nodes));
        let mut site = SiteSpec::new(format!("site{index}"), clusters.collect::<Result<_>>()?);
        site.network = self.network(&groups.iter().map(|nodes| nodes[0]).collect::<Vec<_>>())?;
        Ok(site)
    }

    fn cluster(&mut self, index: usize, nodes: &[usize]) -> Result<ClusterSpec> {
        let describe = |&node: &usize| {
            let host = &self.hosts.nodes()[node];
            let cores = self.node_info[node].cores.min(host.max_slots().unwrap_or(usize::MAX));
            NodeSpec::new(host.name(), host.stated_slots().unwrap_or(cores))
        };
        let mut cluster = ClusterSpec::new(format!("cluster{index}"), nodes.iter().map(describe).collect());
        let node_info = &self.node_info[nodes[0]];
        (cluster.os, cluster.arch) = (Some(node_info.os.clone()), Some(node_info.arch.clone()));
        cluster.memory = nodes.iter().map(|&node| self.node_info[node].memory >> 20 << 20).min();
        cluster.access = self.hosts.access(nodes[0]);
        cluster.network = self.network(nodes)?;
        Ok(cluster)
    }

    /// The figures between the first two of `nodes`, if there are two.
    fn network(&mut self, nodes: &[usize]) -> Result<Stated> {
        let &[a, b, ..] = nodes else { return Ok(Stated::default()) };
        Ok(stated(Some(self.latency(a, b)?), Some(self.meter.bandwidth(a, b)?)))
    }
}

struct Path {
    sites: [usize; 2],
    latency: f64,
    bandwidth: f64,
}

/// Chooses the uplinks that explain the paths best, and adds a link for each path that they do not.
fn fit_uplinks(spec: &mut Spec, paths: &[Path]) {
    let count = spec.sites.len();
    let total: f64 = paths.iter().map(|path| path.latency).sum();
    let uplink = |site| {
        let own = || paths.iter().filter(move |path| path.sites.contains(&site));
        // The least-squares solution of latency(a, b) = uplink(a) + uplink(b).
        let latency = match count {
            2 => total / 2.0,
            _ => {
                (own().map(|path| path.latency).sum::<f64>() - total / (count - 1) as f64)
                    / (count as f64 - 2.0)
            }
        };
        Some((latency.max(1e-6), own().map(|path| path.bandwidth).reduce(f64::max)?))
    };
    let Some(uplinks) = (0..count).map(uplink).collect::<Option<Vec<_>>>() else { return };
    for (site, &(latency, bandwidth)) in spec.sites.iter_mut().zip(&uplinks) {
        site.uplink = stated(Some(latency), Some(bandwidth));
    }
    for &Path { sites: [a, b], latency, bandwidth } in paths {
        let other_latency = (uplinks[a].0 + uplinks[b].0 - latency).abs() > 0.05 * latency;
        let narrower = bandwidth < 0.8 * uplinks[a].1.min(uplinks[b].1);
        let figures = stated(other_latency.then_some(latency), narrower.then_some(bandwidth));
        if !figures.is_empty() {
            spec.links.push(LinkSpec::new(&spec.sites[a].name, &spec.sites[b].name, figures));
        }
    }
}

/// With three significant digits, which is more than a measurement has.
fn stated(latency: Option<f64>, bandwidth: Option<f64>) -> Stated {
    let round = |value: f64| {
        let unit = 10f64.powf(value.max(100.0).log10().floor() - 2.0);
        (value / unit).round().max(1.0) * unit
    };
    Stated::new(
        latency.map(|seconds| Duration::from_nanos(round(seconds * 1e9) as u64)),
        bandwidth.map(|bytes| round(bytes * 8.0) / 8.0),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Answers from a known topology, whose nodes it knows by their place in `order`.
    struct Oracle {
        truth: Topology,
        order: Vec<usize>,
    }

    impl Meter for Oracle {
        fn latency(&mut self, a: usize, b: usize) -> Result<f64> {
            Ok(self.truth.between_nodes(self.order[a], self.order[b]).latency.as_secs_f64())
        }

        fn bandwidth(&mut self, a: usize, b: usize) -> Result<f64> {
            Ok(self.truth.between_nodes(self.order[a], self.order[b]).bandwidth)
        }

        fn progress(&mut self, _: f64) {}
    }

    const TRUTH: &str = r#"
        link = [{ between = ["a", "c"], latency = "4ms", bandwidth = "20Mbit/s" }]
        [[site]]
        name = "a"
        uplink = { latency = "2ms", bandwidth = "1Gbit/s" }
        cluster = [{ name = "x", nodes = "a[0-2]" }, { name = "y", nodes = "a[3-4]" }]
        [[site]]
        name = "b"
        uplink = { latency = "5ms", bandwidth = "100Mbit/s" }
        cluster = [{ name = "x", nodes = "b[0-1]" }]
        [[site]]
        name = "c"
        uplink = { latency = "20ms", bandwidth = "1Gbit/s" }
        cluster = [{ name = "x", nodes = "c0" }]
        [[site]]
        name = "d"
        uplink = { latency = "1ms", bandwidth = "1Gbit/s" }
        cluster = [{ name = "x", nodes = "d0" }]
    "#;

    #[test]
    fn a_shuffled_list_gives_back_the_levels_and_figures_of_every_pair() {
        let truth = Topology::parse(TRUTH).unwrap();
        let order = vec![3, 5, 0, 7, 2, 1, 6, 8, 4];
        let names: Vec<&str> = order.iter().map(|&node| truth.nodes()[node].name()).collect();
        let hosts = Topology::from_hosts(&names.join(",")).unwrap();
        let node_info = vec![NodeInfo::of_this_machine(); order.len()];
        let spec = describe(&hosts, &node_info, &mut Oracle { truth: truth.clone(), order }).unwrap();
        let found = Topology::new(spec).unwrap();

        let index = |node: usize| found.node_named(truth.nodes()[node].name()).unwrap();
        for (a, b) in (0..9).flat_map(|a| (0..a).map(move |b| (a, b))) {
            assert_eq!(found.shared_level(index(a), index(b)), truth.shared_level(a, b), "{a} {b}");
            let (found, truth) = (found.between_nodes(index(a), index(b)), truth.between_nodes(a, b));
            assert!(
                (found.latency.div_duration_f64(truth.latency) - 1.0).abs() < 0.06,
                "{found} for {truth}"
            );
            assert_eq!(found.bandwidth, truth.bandwidth, "{a} {b}");
        }
    }
}
