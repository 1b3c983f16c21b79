//! What a rank publishes about where it listens, and which of those addresses a peer tries.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::sockets::Bound;

/// A host with hundreds of container interfaces must not make every dial try them all.
const MAX_ADDRESSES: usize = 16;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Card {
    addresses: Vec<IpAddr>,
    /// The network stack that these addresses belong to, where the rank listens on all of it.
    stack: Option<(String, u64)>,
    pub(super) tcp_port: Option<u16>,
    pub(super) udp_port: Option<u16>,
}

impl Card {
    pub(super) fn new(mut addresses: Vec<IpAddr>, listens_everywhere: bool, bound: &Bound) -> Self {
        addresses.truncate(MAX_ADDRESSES);
        Self {
            addresses,
            stack: listens_everywhere.then(network_stack).flatten(),
            tcp_port: bound.tcp.as_ref().and_then(|tcp| Some(tcp.local_addr().ok()?.port())),
            udp_port: bound.udp.as_ref().and_then(|udp| Some(udp.local_addr().ok()?.port())),
        }
    }

    /// Where the holder of `own` should look for this card's `port`, best first.
    pub(super) fn candidates(&self, port: Option<u16>, own: &Card) -> Vec<SocketAddr> {
        let Some(port) = port else { return Vec::new() };
        if self.addresses.is_empty() || (self.stack.is_some() && self.stack == own.stack) {
            return vec![(Ipv4Addr::LOCALHOST, port).into()];
        }
        let mut addresses = self.addresses.clone();
        // An address that both hosts have, such as docker0's, most likely leads back here.
        addresses.sort_by_key(|address| own.addresses.contains(address));
        addresses.into_iter().map(|address| (address, port).into()).collect()
    }
}

/// Names the running kernel and this process's network namespace in it.
fn network_stack() -> Option<(String, u64)> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some((boot, std::fs::metadata("/proc/self/ns/net").ok()?.ino()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(namespace: u64, addresses: &[&str]) -> Card {
        let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
        Card { addresses, stack: Some(("boot".into(), namespace)), ..Card::default() }
    }

    fn tried(peer: &Card, own: &Card) -> Vec<String> {
        peer.candidates(Some(9), own).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn an_address_that_both_hosts_have_comes_last() {
        let peer = card(1, &["172.17.0.1", "10.0.0.2", "fd00::2"]);
        let own = card(2, &["172.17.0.1", "10.0.0.1"]);
        assert_eq!(tried(&peer, &own), ["10.0.0.2:9", "[fd00::2]:9", "172.17.0.1:9"]);
    }

    #[test]
    fn ranks_of_one_host_use_loopback() {
        assert_eq!(tried(&card(1, &["10.0.0.1"]), &card(1, &["10.0.0.1"])), ["127.0.0.1:9"]);
    }
}
