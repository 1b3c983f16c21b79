//! The network as queues. Every site, cluster and node has one full-duplex port, and a message waits its turn
//! at the two ports of the highest level that it crosses.

use rustc_hash::FxHashMap;

use crate::hierarchy::{Link, Medium, Network, Place};

/// Between sites, data travels in frames of up to this size, each stored whole before it is passed on.
const FRAME_BYTES: f64 = (16 << 10) as f64;

/// What a message crosses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reach {
    /// From one site to another.
    BetweenSites,
    /// From one cluster to another of the same site.
    BetweenClusters,
    /// From one node to another of the same cluster.
    BetweenNodes,
    /// From one rank to another of the same node.
    WithinNodes,
}

pub(super) fn reach(a: Place, b: Place) -> Reach {
    if a.site != b.site {
        Reach::BetweenSites
    } else if a.cluster != b.cluster {
        Reach::BetweenClusters
    } else if a.node != b.node {
        Reach::BetweenNodes
    } else {
        Reach::WithinNodes
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Queue {
    Out(Reach, u32),
    In(Reach, u32),
    /// The path between two sites, which may be narrower than their uplinks.
    Path(u32, u32),
}

/// When the first and the last byte of a message pass some point.
#[derive(Clone, Copy)]
pub(super) struct Transit {
    pub head: f64,
    pub tail: f64,
}

pub(super) struct Links<'a, N> {
    places: &'a [Place],
    network: &'a N,
    busy_until: FxHashMap<Queue, f64>,
}

impl<'a, N: Network> Links<'a, N> {
    pub fn new(places: &'a [Place], network: &'a N) -> Self {
        Self { places, network, busy_until: FxHashMap::default() }
    }

    pub fn medium(&self, from: u32, to: u32) -> Medium {
        match reach(self.places[from as usize], self.places[to as usize]) {
            Reach::BetweenSites => Medium::WideArea,
            Reach::BetweenClusters | Reach::BetweenNodes => Medium::LocalNetwork,
            Reach::WithinNodes => Medium::SharedMemory,
        }
    }

    /// Sends a message out at `now`. Returns when it has left, and when it reaches the receiver's port.
    pub fn depart(&mut self, from: u32, to: u32, bytes: f64, now: f64) -> (f64, Transit) {
        let (source, target) = (self.places[from as usize], self.places[to as usize]);
        let (reach, on_wire) = (reach(source, target), bytes / self.medium(from, to).efficiency());
        let (port, mut link) = self.port(reach, source);
        let mut transit =
            self.pass(Queue::Out(reach, port), Transit { head: now, tail: now }, on_wire / link.bandwidth);
        if reach == Reach::BetweenSites {
            link = self.network.between_sites(source.site, target.site);
            transit = self.pass(Queue::Path(source.site, target.site), transit, on_wire / link.bandwidth);
        }
        let delay = link.latency + self.medium(from, to).host_delay();
        (transit.tail, Transit { head: transit.head + delay, tail: transit.tail + delay })
    }

    /// Takes a message through the receiver's port, and returns when all of it is there.
    pub fn arrive(&mut self, from: u32, to: u32, bytes: f64, transit: Transit) -> f64 {
        let target = self.places[to as usize];
        let reach = reach(self.places[from as usize], target);
        let (port, link) = self.port(reach, target);
        let byte_time = 1.0 / (self.medium(from, to).efficiency() * link.bandwidth);
        let stored = if reach == Reach::BetweenSites { bytes.min(FRAME_BYTES) } else { 0.0 };
        self.pass(Queue::In(reach, port), transit, bytes * byte_time).tail + stored * byte_time
    }

    /// Adds a message's time to each queue that it passes, as if all messages were there from the start.
    pub fn charge(&mut self, from: u32, to: u32, bytes: f64) {
        let (source, target) = (self.places[from as usize], self.places[to as usize]);
        let (reach, on_wire) = (reach(source, target), bytes / self.medium(from, to).efficiency());
        let ((out, out_link), (into, in_link)) = (self.port(reach, source), self.port(reach, target));
        let path = (reach == Reach::BetweenSites).then(|| {
            (Queue::Path(source.site, target.site), self.network.between_sites(source.site, target.site))
        });
        for (queue, link) in
            [(Queue::Out(reach, out), out_link), (Queue::In(reach, into), in_link)].into_iter().chain(path)
        {
            *self.busy_until.entry(queue).or_default() += on_wire / link.bandwidth;
        }
    }

    /// When the last queue is empty.
    pub fn busiest(&self) -> f64 {
        self.busy_until.values().copied().fold(0.0, f64::max)
    }

    fn port(&self, reach: Reach, place: Place) -> (u32, Link) {
        match reach {
            Reach::BetweenSites => (place.site, self.network.uplink(place.site)),
            Reach::BetweenClusters => (place.cluster, self.network.site_network(place.site)),
            Reach::BetweenNodes => (place.node, self.network.cluster_network(place.cluster)),
            // The ranks' own cores do the copying.
            Reach::WithinNodes => (place.node, Link { bandwidth: f64::INFINITY, ..Medium::MEMORY }),
        }
    }

    fn pass(&mut self, queue: Queue, transit: Transit, seconds: f64) -> Transit {
        let busy_until = self.busy_until.entry(queue).or_default();
        let head = transit.head.max(*busy_until);
        *busy_until = head + seconds;
        Transit { head, tail: transit.tail.max(*busy_until) }
    }
}
