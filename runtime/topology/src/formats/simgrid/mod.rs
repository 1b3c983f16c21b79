//! SimGrid platforms.
//!
//! The outermost zone that divides the hosts is the grid, and each zone in it that has hosts is a site,
//! however deep they lie. Hosts directly in the grid form a site of their own. A `<cluster>` is a cluster,
//! and so are a zone's single hosts of equal speed.

mod routes;
mod values;
mod xml;

use std::collections::HashMap;

use self::routes::Routes;
use self::values::{bandwidth, gflops, latency};
use self::xml::Element;
use crate::limits::MAX_NAME_BYTES;
use crate::spec::Origin;
use crate::text::quoted;
use crate::validate::node_count;
use crate::{ClusterSpec, Error, LinkSpec, NodeSpec, Result, SiteSpec, Spec, Stated};

/// Pairs grow with the square: past this many sites, only their own networks get figures.
const MAX_LINKED_SITES: usize = 256;

pub(super) fn parse(text: &str) -> Result<Spec> {
    let document = xml::parse(text)?;
    let platform = document.children.iter().find(|root| root.name == "platform").ok_or_else(|| {
        let line = document.children.first().map(|root| root.line);
        Error::invalid("this is not a SimGrid platform: the root element is not <platform>").at(line)
    })?;
    let mut reader = Reader { routes: Routes::new(platform)?, nodes: 0 };
    let mut grid = reader.zone(platform)?;
    while grid.groups.is_empty() && grid.zones.len() == 1 {
        grid = grid.zones.remove(0);
    }
    let mut zones = std::mem::take(&mut grid.zones);
    zones.splice(..0, (!grid.groups.is_empty()).then_some(grid));
    let (mut sites, points): (Vec<_>, Vec<_>) = zones.into_iter().map(|zone| reader.site(zone)).unzip();
    let links = if sites.len() <= MAX_LINKED_SITES { reader.links(&mut sites, &points) } else { Vec::new() };
    Ok(Spec { sites, links })
}

/// A zone, without the inner zones that hold no host.
struct Zone {
    name: String,
    line: usize,
    groups: Vec<Group>,
    zones: Vec<Zone>,
}

/// A cluster, and the point of the route graph that stands for it.
struct Group {
    cluster: ClusterSpec,
    point: String,
}

impl Zone {
    fn into_groups(self) -> Vec<Group> {
        let mut groups = self.groups;
        groups.extend(self.zones.into_iter().flat_map(Self::into_groups));
        groups.sort_by_key(|group| group.cluster.origin.0);
        groups
    }
}

struct Reader {
    routes: Routes,
    nodes: usize,
}

impl Reader {
    fn zone(&mut self, element: &Element) -> Result<Zone> {
        let name = element.get("id").unwrap_or("site").to_owned();
        let mut zone = Zone { name, line: element.line, groups: Vec::new(), zones: Vec::new() };
        let mut hosts = Vec::new();
        for child in &element.children {
            match &*child.name {
                "zone" | "as" => zone.zones.push(self.zone(child)?),
                "cluster" | "cabinet" => {
                    zone.groups.push(self.cluster(child).map_err(|error| error.at(child.line))?)
                }
                "host" | "peer" => hosts.push(child),
                "include" => {
                    return Err(Error::invalid("<include> is not followed; paste the file in").at(child.line));
                }
                _ => {}
            }
        }
        zone.zones.retain(|inner| !inner.groups.is_empty() || !inner.zones.is_empty());
        zone.groups.extend(self.single_hosts(&zone.name, &hosts)?);
        Ok(zone)
    }

    fn cluster(&mut self, element: &Element) -> Result<Group> {
        let id = element.require("id")?;
        let [prefix, suffix] = ["prefix", "suffix"].map(|key| element.get(key).unwrap_or_default());
        if prefix.len() + suffix.len() > MAX_NAME_BYTES {
            return Err(Error::limit(format!("the host names are over the limit of {MAX_NAME_BYTES} bytes")));
        }
        let (slots, gflops) = power(element)?;
        let origin = Origin(Some(element.line));
        let mut nodes = Vec::new();
        for range in element.require("radical")?.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let numbers = match (low.trim().parse::<usize>(), high.trim().parse::<usize>()) {
                (Ok(low), Ok(high)) if low <= high => low..=high,
                _ => return Err(Error::invalid(format!("{} is not a radical such as 0-99", quoted(range)))),
            };
            self.nodes = self.nodes.saturating_add(numbers.end() - numbers.start()).saturating_add(1);
            node_count(self.nodes)?;
            nodes.extend(
                numbers.map(|n| NodeSpec { origin, ..NodeSpec::new(format!("{prefix}{n}{suffix}"), slots) }),
            );
        }
        // From one host to another: up its own link, along the backbone, down the other's link.
        let backbone = latency(element, "bb_lat")?.unwrap_or_default();
        let network = Stated {
            latency: latency(element, "lat")?.map(|own| 2 * own + backbone),
            bandwidth: [bandwidth(element, "bw")?, bandwidth(element, "bb_bw")?]
                .into_iter()
                .flatten()
                .reduce(f64::min),
        };
        Ok(Group {
            cluster: ClusterSpec { network, gflops, origin, ..ClusterSpec::new(id, nodes) },
            point: id.to_owned(),
        })
    }

    fn single_hosts(&mut self, zone: &str, hosts: &[&Element]) -> Result<Vec<Group>> {
        let mut groups: Vec<Group> = Vec::new();
        let mut of_speed = HashMap::new();
        for host in hosts {
            let (id, (slots, gflops), origin) = (host.require("id")?, power(host)?, Origin(Some(host.line)));
            let index = *of_speed.entry(gflops.map(f64::to_bits)).or_insert(groups.len());
            if index == groups.len() {
                let name = if index == 0 { zone.to_owned() } else { format!("{zone}-{}", index + 1) };
                let cluster = ClusterSpec { gflops, origin, ..ClusterSpec::new(name, Vec::new()) };
                groups.push(Group { cluster, point: id.to_owned() });
            }
            let Group { cluster, point } = &mut groups[index];
            if cluster.nodes.len() == 1 {
                cluster.network = self.routes.between(point, id);
            }
            cluster.nodes.push(NodeSpec { origin, ..NodeSpec::new(id, slots) });
        }
        self.nodes += hosts.len();
        Ok(groups)
    }

    /// A site, and the point that stands for it. Its network is the path between its first and last cluster.
    fn site(&mut self, zone: Zone) -> (SiteSpec, String) {
        let mut site = SiteSpec { origin: Origin(Some(zone.line)), ..SiteSpec::new(&zone.name, Vec::new()) };
        let groups = zone.into_groups();
        if let [first, .., last] = groups.as_slice() {
            site.network = self.routes.between(&first.point, &last.point);
        }
        let point = groups.first().map(|group| group.point.clone()).unwrap_or_default();
        site.clusters = groups.into_iter().map(|group| group.cluster).collect();
        (site, point)
    }

    /// The path between each pair of sites. An uplink gets the best that any of its paths shows.
    fn links(&mut self, sites: &mut [SiteSpec], points: &[String]) -> Vec<LinkSpec> {
        let mut links = Vec::new();
        for (a, b) in (0..points.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
            let path = self.routes.between(&points[a], &points[b]);
            let Stated { latency: Some(latency), bandwidth: Some(bandwidth) } = path else { continue };
            for site in [a, b] {
                let uplink = &mut sites[site].uplink;
                uplink.latency = Some(uplink.latency.unwrap_or(latency).min(latency / 2));
                uplink.bandwidth = Some(uplink.bandwidth.unwrap_or(0.0).max(bandwidth));
            }
            links.push(LinkSpec::new(&sites[a].name, &sites[b].name, path));
        }
        links
    }
}

/// A host's cores, and its Gflop/s over all of them.
fn power(element: &Element) -> Result<(usize, Option<f64>)> {
    let cores =
        element.parse("core", "a number of cores", |text| text.parse().ok().filter(|&cores| cores > 0))?;
    let cores: usize = cores.unwrap_or(1);
    Ok((cores, gflops(element)?.map(|each| each * cores as f64)))
}
