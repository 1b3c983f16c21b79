//! A simulated network: messages share their nodes' interfaces and their sites' uplinks.
//!
//! A long message goes in pieces, each of which queues anew. So messages that are under way together
//! take turns, as the packets of real connections do.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use tierlink_topology::{Level, Topology};

use crate::model::{MessageId, Trace, seconds};

const MIN_PIECE_BYTES: u64 = 32 << 10;
const MAX_PIECES: u64 = 16;
/// Two ranks connect when they first talk: a look-up, a handshake, and a proof of the job's secret.
const CONNECTING_ROUND_TRIPS: f64 = 3.0;

const OUT: usize = 0;
const IN: usize = 1;

/// The round trips that a connection took in a trace. They are fewer than usual under `--emulate`, which connects at once.
///
/// Only between sites are they long enough to tell. A late receiver makes a first message look slower, so the fastest counts.
pub(crate) fn connecting_round_trips(trace: &Trace) -> f64 {
    let mut firsts: FxHashMap<(u32, u32), MessageId> = FxHashMap::default();
    for (id, message) in trace.recorded_messages().filter(|(_, message)| trace.crosses_sites(message)) {
        let first = firsts.entry((message.from.min(message.to), message.from.max(message.to))).or_insert(id);
        if trace.departure(id) < trace.departure(*first) {
            *first = id;
        }
    }
    let round_trips = |id| {
        let (message, placement) = (trace.message(id), trace.placement());
        let [from, to] = [message.from, message.to].map(|rank| placement.nodes()[rank as usize]);
        let path = placement.topology().between_nodes(from, to);
        let transit =
            seconds(trace.arrival(id)? - trace.departure(id)) - message.bytes as f64 / path.bandwidth;
        Some((transit / path.latency.as_secs_f64() - 1.0) / 2.0 - f64::from(message.rendezvous))
    };
    firsts.into_values().filter_map(round_trips).fold(CONNECTING_ROUND_TRIPS, f64::min).max(0.0)
}

/// One direction of a link, which carries one piece after another.
#[derive(Clone, Copy, Default)]
struct Queue {
    free_at: f64,
}

impl Queue {
    /// When the last byte of a piece that takes `seconds` has passed.
    fn carry(&mut self, now: f64, seconds: f64) -> f64 {
        self.free_at = self.free_at.max(now) + seconds;
        self.free_at
    }
}

/// A message under way. They are ordered by time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Flight {
    /// When its next piece is ready. Times are not negative, so their bits are in the same order.
    time_bits: u64,
    id: MessageId,
    ranks: [u32; 2],
    bytes_left: u64,
    piece_bytes: u64,
}

/// A message whose last piece has left.
pub(crate) struct Arrival {
    pub id: MessageId,
    pub time: f64,
    /// That of its path.
    pub latency: f64,
    /// From when its two ranks have a connection.
    pub connected_at: f64,
}

pub(crate) struct Network<'a> {
    topology: &'a Topology,
    /// Each rank's node.
    nodes: &'a [usize],
    interfaces: Vec<[Queue; 2]>,
    uplinks: Vec<[Queue; 2]>,
    connecting_round_trips: f64,
    connected_at: FxHashMap<(u32, u32), f64>,
    flights: BinaryHeap<Reverse<Flight>>,
}

impl<'a> Network<'a> {
    pub(crate) fn new(topology: &'a Topology, nodes: &'a [usize], connecting_round_trips: f64) -> Self {
        Self {
            topology,
            nodes,
            connecting_round_trips,
            interfaces: vec![Default::default(); topology.nodes().len()],
            uplinks: vec![Default::default(); topology.sites().len()],
            connected_at: FxHashMap::default(),
            flights: BinaryHeap::new(),
        }
    }

    /// Starts a message from one rank to another, no earlier than the latest arrival.
    pub(crate) fn send(&mut self, time: f64, id: MessageId, ranks: [u32; 2], bytes: u64) {
        let piece_bytes = bytes.div_ceil(MAX_PIECES).max(MIN_PIECE_BYTES);
        self.flights.push(Reverse(Flight {
            time_bits: time.to_bits(),
            id,
            ranks,
            bytes_left: bytes,
            piece_bytes,
        }));
    }

    /// Runs until the last piece of some message has left, and tells when that message arrives.
    pub(crate) fn next_arrival(&mut self) -> Option<Arrival> {
        loop {
            let Reverse(mut flight) = self.flights.pop()?;
            let (now, [a, b]) = (f64::from_bits(flight.time_bits), flight.ranks);
            let (from, to) = (self.nodes[a as usize], self.nodes[b as usize]);
            let latency = self.topology.between_nodes(from, to).latency.as_secs_f64();
            let connecting = self.connecting_round_trips * 2.0 * latency;
            let connected_at = *self.connected_at.entry((a.min(b), a.max(b))).or_insert(now + connecting);
            let mut next = connected_at;
            if next <= now {
                let piece = flight.piece_bytes.min(flight.bytes_left);
                next = self.carry(now, from, to, piece as f64);
                flight.bytes_left -= piece;
                if flight.bytes_left == 0 {
                    return Some(Arrival { id: flight.id, time: next + latency, latency, connected_at });
                }
            }
            self.flights.push(Reverse(Flight { time_bits: next.to_bits(), ..flight }));
        }
    }

    /// When a piece has passed between two nodes. It streams through all links at once, so the slowest decides.
    fn carry(&mut self, now: f64, from: usize, to: usize, bytes: f64) -> f64 {
        let (topology, level) = (self.topology, self.topology.shared_level(from, to));
        let path = topology.between_nodes(from, to);
        let mut passed = now + bytes / path.bandwidth;
        for (index, direction) in [(from, OUT), (to, IN)] {
            let node = &topology.nodes()[index];
            if level != Some(Level::Node) {
                let bandwidth = topology.cluster_network(node.cluster()).bandwidth.max(path.bandwidth);
                passed = passed.max(self.interfaces[index][direction].carry(now, bytes / bandwidth));
            }
            if level.is_none() {
                let bandwidth = topology.uplink(node.site()).bandwidth.max(path.bandwidth);
                passed = passed.max(self.uplinks[node.site()][direction].carry(now, bytes / bandwidth));
            }
        }
        passed
    }
}
