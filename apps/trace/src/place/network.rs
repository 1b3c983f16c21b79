//! The replay's network: messages queue for their nodes' interfaces and their sites' uplinks.

use tierlink_topology::{Level, Topology};

/// One direction of a link, which carries one message after another.
#[derive(Clone, Copy, Default)]
struct Queue {
    free_at: f64,
}

impl Queue {
    /// When the last byte of a message that takes `seconds` has passed.
    fn carry(&mut self, now: f64, seconds: f64) -> f64 {
        self.free_at = self.free_at.max(now) + seconds;
        self.free_at
    }
}

const OUT: usize = 0;
const IN: usize = 1;

pub(super) struct Network<'a> {
    topology: &'a Topology,
    interfaces: Vec<[Queue; 2]>,
    uplinks: Vec<[Queue; 2]>,
}

impl<'a> Network<'a> {
    pub(super) fn new(topology: &'a Topology) -> Self {
        Self {
            topology,
            interfaces: vec![Default::default(); topology.nodes().len()],
            uplinks: vec![Default::default(); topology.sites().len()],
        }
    }

    /// When a message between two nodes arrives. Calls must come in the order of `now`.
    pub(super) fn send(&mut self, now: f64, from: usize, to: usize, bytes: f64) -> f64 {
        let (topology, level) = (self.topology, self.topology.shared_level(from, to));
        let path = topology.between_nodes(from, to);
        // Bytes stream through all links at once, so the slowest one decides.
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
        passed + path.latency.as_secs_f64()
    }
}
