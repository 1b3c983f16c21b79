//! The rules that every topology obeys, whichever format it came from.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::hostlist::is_ipv6;
use crate::limits::{MAX_NAME_BYTES, MAX_NODES, MAX_SLOTS_PER_NODE};
use crate::spec::Origin;
use crate::text::{quoted, suggestion};
use crate::{Access, ClusterSpec, Error, NodeSpec, Result, Spec, Stated};

pub(crate) fn validate(spec: &Spec) -> Result<()> {
    if spec.sites.is_empty() {
        return Err(Error::invalid("there are no nodes"));
    }
    let (mut sites, mut nodes) = (HashMap::new(), HashMap::new());
    for site in &spec.sites {
        label("site", &site.name)
            .and_then(|()| once(&mut sites, site.name.as_str(), site.origin, || named("site", &site.name)))
            .and_then(|()| figures(&[site.uplink, site.network]))
            .and_then(|()| access(&site.access))
            .and_then(|()| {
                ensure(!site.clusters.is_empty(), || named("site", &site.name) + " has no cluster")
            })
            .map_err(|error| error.at(site.origin.0))?;
        let mut clusters = HashMap::new();
        for each in &site.clusters {
            once(&mut clusters, &each.name, each.origin, || named("cluster", &each.name))
                .and_then(|()| cluster(each))
                .map_err(|error| error.at(each.origin.0))?;
            for each in &each.nodes {
                once(&mut nodes, &each.name, each.origin, || named("node", &each.name))
                    .and_then(|()| node(each))
                    .and_then(|()| node_count(nodes.len()))
                    .map_err(|error| error.at(each.origin.0))?;
            }
        }
    }
    links(spec, &sites.into_keys().collect())
}

pub(crate) fn node_count(count: usize) -> Result<()> {
    if count > MAX_NODES {
        return Err(Error::limit(format!("there are more than {MAX_NODES} nodes, which is the limit")));
    }
    Ok(())
}

fn links(spec: &Spec, sites: &HashSet<&str>) -> Result<()> {
    let mut pairs = HashMap::new();
    spec.links.iter().try_for_each(|link| {
        let [a, b] = &link.between;
        let known = |name: &str| {
            ensure(sites.contains(name), || {
                let hint = suggestion(name, spec.sites.iter().map(|site| site.name.as_str()));
                format!("the link names an unknown site {}{hint}", quoted(name))
            })
        };
        let what = || format!("the link between {} and {}", quoted(a), quoted(b));
        known(a)
            .and_then(|()| known(b))
            .and_then(|()| ensure(a != b, || what() + " needs two different sites"))
            .and_then(|()| once(&mut pairs, (a.min(b), a.max(b)), link.origin, what))
            .and_then(|()| figures(&[link.figures]))
            .map_err(|error| error.at(link.origin.0))
    })
}

fn cluster(cluster: &ClusterSpec) -> Result<()> {
    label("cluster", &cluster.name)?;
    ensure(!cluster.nodes.is_empty(), || named("cluster", &cluster.name) + " has no nodes")?;
    ensure(cluster.gflops.is_none_or(positive), || "`gflops` must be a positive number".into())?;
    ensure(cluster.memory != Some(0), || "`memory` must be more than zero".into())?;
    cluster.os.iter().try_for_each(|os| label("operating system", os))?;
    cluster.arch.iter().try_for_each(|arch| label("architecture", arch))?;
    figures(&[cluster.network])?;
    access(&cluster.access)
}

fn node(node: &NodeSpec) -> Result<()> {
    word("host", &node.name, HOST_PUNCTUATION)?;
    ensure(!node.name.contains(':') || is_ipv6(&node.name), || {
        format!("{} is neither a host name nor an IPv6 address", quoted(&node.name))
    })?;
    node.user.iter().try_for_each(|user| word("user", user, USER_PUNCTUATION))?;
    let slots = node.slots.unwrap_or(1);
    ensure(slots > 0, || named("node", &node.name) + " needs at least one slot")?;
    if slots > MAX_SLOTS_PER_NODE {
        let node = named("node", &node.name);
        return Err(Error::limit(format!("{node} has {slots} slots; the limit is {MAX_SLOTS_PER_NODE}")));
    }
    ensure(node.max_slots.is_none_or(|most| most >= slots), || {
        named("node", &node.name) + " has more slots than its maximum"
    })
}

fn access(access: &Access) -> Result<()> {
    access.user.iter().try_for_each(|user| word("user", user, USER_PUNCTUATION))?;
    if let Some(gateway) = &access.gateway {
        let (user, host) =
            gateway.rsplit_once('@').map_or((None, &**gateway), |(user, host)| (Some(user), host));
        user.map_or(Ok(()), |user| word("user", user, USER_PUNCTUATION))?;
        word("gateway", host, HOST_PUNCTUATION)?;
    }
    ensure(access.gateway_port != Some(0), || "`gateway_port` must be from 1 to 65535".into())
}

fn figures(stated: &[Stated]) -> Result<()> {
    const LONGEST_SECONDS: u64 = 3600;
    stated.iter().try_for_each(|stated| {
        ensure(stated.bandwidth.is_none_or(positive), || "a bandwidth must be a positive number".into())?;
        ensure(stated.latency.is_none_or(|latency| latency.as_secs() < LONGEST_SECONDS), || {
            "a latency must be under an hour".into()
        })
    })
}

/// `:` and `%` are for IPv6 addresses.
const HOST_PUNCTUATION: &str = "-._:%+";
const USER_PUNCTUATION: &str = "-._@+";

/// A name that goes on a command line, where it must never read as an option or as shell syntax.
fn word(noun: &str, name: &str, punctuation: &str) -> Result<()> {
    ensure(!name.starts_with(['-', '+']), || format!("{} may not start with a sign", named(noun, name)))?;
    characters(noun, name, |c| c.is_alphanumeric() || punctuation.contains(c))
}

/// A name that is only shown, joined with others by `/`.
fn label(noun: &str, name: &str) -> Result<()> {
    characters(noun, name, |c| !c.is_control() && c != '/')
}

fn characters(noun: &str, name: &str, allowed: impl Fn(char) -> bool) -> Result<()> {
    ensure(!name.trim().is_empty(), || format!("the {noun} name is empty"))?;
    if name.len() > MAX_NAME_BYTES {
        return Err(Error::limit(format!(
            "{} is over the limit of {MAX_NAME_BYTES} bytes",
            named(noun, name)
        )));
    }
    match name.chars().find(|&c| !allowed(c)) {
        Some(c) => {
            Err(Error::invalid(format!("{} is not a valid {noun} name: it contains {c:?}", quoted(name))))
        }
        None => Ok(()),
    }
}

fn once<K: Eq + Hash>(
    seen: &mut HashMap<K, Origin>,
    key: K,
    origin: Origin,
    what: impl Fn() -> String,
) -> Result<()> {
    match seen.insert(key, origin) {
        None => Ok(()),
        Some(Origin(Some(first))) if Some(first) != origin.0 => {
            Err(Error::invalid(format!("{} is already defined on line {first}", what())))
        }
        Some(_) => Err(Error::invalid(format!("{} is defined twice", what()))),
    }
}

fn ensure(holds: bool, cause: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(cause())) }
}

fn named(noun: &str, name: &str) -> String {
    format!("{noun} {}", quoted(name))
}

fn positive(value: f64) -> bool {
    value.is_finite() && value > 0.0
}
