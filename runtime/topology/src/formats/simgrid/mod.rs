//! SimGrid platforms.
//!
//! The outermost zone that divides the hosts is the grid, and each zone in it that has hosts is a site,
//! however deep they lie. Hosts directly in the grid form a site of their own. A `<cluster>` or a `<cabinet>` is a
//! cluster, and so are a zone's single hosts of equal speed.
//!
//! A node's `gflops` is its `core` times the `speed` of its `pstate`. A site's uplink is shared by all its
//! hosts, so it gets the best bandwidth towards any other site, without the links of single hosts. A zone
//! that has no links gives no figure, but one that has links and lacks a route is refused. So is a peer's
//! `lat`, which SimGrid does not use. What only a simulation needs has no effect: `<config>`, `<prop>`,
//! actors, disks, `state_file` and `sharing_policy`.

mod network;
mod platform;
mod regular;
mod routes;
mod schema;
mod survey;
mod values;
mod xml;

use std::time::Duration;

use self::network::Path;
use self::platform::{Group, Tree};
use self::survey::{Class, Survey};
use crate::limits::MAX_PLATFORM_SITES;
use crate::spec::Origin;
use crate::text::quoted;
use crate::{Error, LinkSpec, Result, SiteSpec, Spec, Stated};

pub(super) fn parse(text: &str) -> Result<Spec> {
    let document = xml::parse(text)?;
    let (mut grid, network) = platform::read(schema::checked_platform(&document)?)?;
    while grid.groups.is_empty() && grid.zones.len() == 1 {
        grid = grid.zones.remove(0);
    }
    let mut zones = std::mem::take(&mut grid.zones);
    zones.splice(..0, (!grid.groups.is_empty()).then_some(grid));
    if zones.len() > MAX_PLATFORM_SITES {
        let cause = format!("the platform has {} sites; the limit is {MAX_PLATFORM_SITES}", zones.len());
        return Err(Error::limit(cause));
    }

    let mut survey = Survey::new(&network);
    let (mut sites, classes): (Vec<_>, Vec<_>) =
        zones.into_iter().map(|zone| site(zone, &mut survey)).collect::<Result<_>>()?;
    let links = links(&mut sites, &classes, &mut survey)?;
    Ok(Spec { sites, links })
}

/// A site with the figures of its networks, and its hosts.
fn site(zone: Tree, survey: &mut Survey) -> Result<(SiteSpec, Vec<Class>)> {
    let mut site = SiteSpec { origin: Origin(Some(zone.line)), ..SiteSpec::new(&zone.name, Vec::new()) };
    let groups = groups_in(zone);
    let classes: Vec<_> = groups.iter().map(|group| survey.classes(&group.hosts)).collect();
    survey.check_room(classes.iter().map(Vec::len).sum())?;
    let sets: Vec<_> = classes.iter().map(Vec::as_slice).collect();
    let across = survey.across(&sets, || format!("the clusters of {}", quoted(&site.name)))?;
    site.network = stated(across);
    for (Group { mut cluster, .. }, classes) in groups.into_iter().zip(&classes) {
        cluster.network =
            stated(survey.within(classes, across, || format!("the hosts of {}", quoted(&cluster.name)))?);
        site.clusters.push(cluster);
    }
    Ok((site, classes.concat()))
}

/// In the file's order.
fn groups_in(zone: Tree) -> Vec<Group> {
    let mut groups = zone.groups;
    groups.extend(zone.zones.into_iter().flat_map(groups_in));
    groups.sort_by_key(|group| group.hosts.first().copied());
    groups
}

/// The path between each pair of sites. An uplink gets the best that any of its site's paths shows. The whole site
/// shares it, so the links of single hosts do not bound it.
fn links(sites: &mut [SiteSpec], classes: &[Vec<Class>], survey: &mut Survey) -> Result<Vec<LinkSpec>> {
    let mut links = Vec::new();
    for (a, b) in (0..sites.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
        let what = || format!("{} and {}", quoted(&sites[a].name), quoted(&sites[b].name));
        let Some(path) = survey.across(&[&classes[a], &classes[b]], what)? else { continue };
        let bandwidth = if path.trunk_bandwidth.is_finite() { path.trunk_bandwidth } else { path.bandwidth };
        let half = stated(Some(Path::link(path.seconds / 2.0, bandwidth)));
        for site in [a, b] {
            let uplink = &mut sites[site].uplink;
            uplink.latency = uplink.latency.into_iter().chain(half.latency).min();
            uplink.bandwidth = uplink.bandwidth.into_iter().chain(half.bandwidth).reduce(f64::max);
        }
        links.push(LinkSpec::new(&sites[a].name, &sites[b].name, stated(Some(path))));
    }
    Ok(links)
}

fn stated(path: Option<Path>) -> Stated {
    Stated {
        latency: path.map(|path| Duration::from_nanos((path.seconds * 1e9).round() as u64)),
        bandwidth: path.map(|path| path.bandwidth).filter(|bandwidth| bandwidth.is_finite()),
    }
}
