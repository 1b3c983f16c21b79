//! Telling this machine from a node of another site that has the same short name.
//!
//! Names such as `node01` are in use everywhere. Taking this machine for a stranger costs a login through the gateway,
//! while the opposite runs ranks in the wrong place.
//!
//! So a node `n1` counts as this machine `n1.lab.org` only if its gateway is in `lab.org` too, and no other
//! site has this machine.

use std::fs;
use std::net::IpAddr;
use std::sync::OnceLock;

use tierlink_topology::{Node, Topology};

use crate::os;

/// Whether `node`, which is behind `gateway`, is this machine.
pub(crate) fn is_this_machine(node: &Node, gateway: &str, topology: &Topology) -> bool {
    let own = os::host_name();
    let is_short_name = own.split('.').next().is_some_and(|short| short.eq_ignore_ascii_case(node.name()));
    if !is_short_name || node.name() == "localhost" {
        return os::is_this_machine(node.name());
    }
    let is_us_elsewhere = |other: &Node| other.site() != node.site() && os::is_this_machine(other.name());
    is_beside(gateway, own, configured_domains()) && !topology.nodes().iter().any(is_us_elsewhere)
}

/// Whether `gateway` is in the organisation of the machine called `own`. If that name has no domain, the machine is in the
/// `configured` ones.
fn is_beside(gateway: &str, own: &str, configured: &[String]) -> bool {
    let gateway = gateway.split(':').next().unwrap_or(gateway).to_ascii_lowercase();
    let is_in = |domain: &str| format!(".{gateway}").ends_with(&format!(".{}", organisation(domain)));
    match own.split_once('.') {
        Some((_, domain)) => is_in(domain),
        // Neither has a domain, so nothing says that they differ.
        None if !gateway.contains('.') || gateway.parse::<IpAddr>().is_ok() => true,
        None => configured.iter().any(|domain| is_in(domain)),
    }
}

/// `lab.org` for `hpc.lab.org`, and `lab.ac.uk` for `hpc.lab.ac.uk`.
fn organisation(domain: &str) -> String {
    let domain = domain.trim_end_matches('.').to_ascii_lowercase();
    let labels: Vec<&str> = domain.split('.').collect();
    let is_kind = |label| ["ac", "co", "com", "edu", "go", "gov", "net", "org", "re", "res"].contains(label);
    let length =
        if matches!(&labels[..], [.., kind, country] if country.len() == 2 && is_kind(kind)) { 3 } else { 2 };
    labels[labels.len().saturating_sub(length)..].join(".")
}

fn configured_domains() -> &'static [String] {
    static DOMAINS: OnceLock<Vec<String>> = OnceLock::new();
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    DOMAINS.get_or_init(|| domains_in(&read("/etc/hosts"), &read("/etc/resolv.conf"), os::host_name()))
}

/// Those that follow our name in hosts(5), and those of resolv.conf(5). No server is asked: that can take seconds.
fn domains_in(hosts: &str, resolver: &str, own: &str) -> Vec<String> {
    let names = hosts.lines().flat_map(|line| line.split('#').next().unwrap_or(line).split_whitespace());
    let full = names.filter_map(|name| name.strip_prefix(own)?.strip_prefix('.'));
    let searched =
        resolver.lines().filter_map(|line| line.strip_prefix("search").or(line.strip_prefix("domain")));
    full.chain(searched.flat_map(str::split_whitespace)).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_is_ours_only_behind_a_gateway_of_our_organisation() {
        let hosts = "10.0.0.1 n1.hpc.home.org n1 # n1.away.org\n10.0.0.2 n10.away.org";
        let configured = domains_in(hosts, "nameserver 10.0.0.9\nsearch lan work.ac.uk.", "n1");
        for (own, gateway, expected) in [
            ("n1.home.org", "door.away.org", false),
            ("n1.home.org", "door", false),
            ("n1.lab.home.org", "door.HOME.org:22", true),
            ("n1.lan", "door.lan", true),
            ("n1.home.ac.uk", "door.away.ac.uk", false),
            ("n1", "door.away.org", false),
            ("n1", "door.home.org", true),
            ("n1", "door.hpc.work.ac.uk", true),
            ("n1", "door", true),
        ] {
            assert_eq!(is_beside(gateway, own, &configured), expected, "{own} {gateway}");
        }
    }

    #[test]
    fn this_machine_is_in_one_site_only() {
        let own = os::host_name().split('.').next().unwrap();
        let site =
            |name, node| format!("[[site]]\nname='{name}'\ncluster=[{{name='{name}',nodes='{node}'}}]\n");
        let topology = Topology::parse(&(site("home", "127.0.0.1") + &site("away", own))).unwrap();
        assert!(own == "localhost" || !is_this_machine(&topology.nodes()[1], "door", &topology));
    }
}
