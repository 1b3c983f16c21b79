//! Whether a message leaves at once or by rendezvous, which may differ between the traced machines and others.

use tierlink::planning::eager_limit;
use tierlink_topology::{Figures, Level, Topology};

use crate::model::{Message, Trace};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Eager,
    /// A rendezvous on any path.
    Synchronous,
    /// A rendezvous where it is over the path's eager limit.
    BySize,
}

impl Protocol {
    pub(super) fn of(trace: &Trace, message: &Message) -> Self {
        if message.receive_request.is_none() || message.promoted {
            return Self::Eager;
        }
        let fits_any_path = message.bytes <= eager_limit(Figures::NODE, true) as u64;
        let nodes = [message.from, message.to].map(|rank| trace.placement().nodes()[rank as usize]);
        let is_large = !fits_any_path && is_over_limit(trace.placement().topology(), nodes, message.bytes);
        match (message.rendezvous, is_large) {
            (true, false) => Self::Synchronous,
            // It went to the rank itself, or the job chose another transport.
            (false, true) => Self::Eager,
            _ if fits_any_path || message.from == message.to => Self::Eager,
            _ => Self::BySize,
        }
    }

    pub(super) fn is_rendezvous(self, topology: &Topology, nodes: [usize; 2], bytes: u64) -> bool {
        self == Self::Synchronous || (self == Self::BySize && is_over_limit(topology, nodes, bytes))
    }
}

fn is_over_limit(topology: &Topology, [from, to]: [usize; 2], bytes: u64) -> bool {
    let shares_memory = topology.shared_level(from, to) == Some(Level::Node);
    bytes > eager_limit(topology.between_nodes(from, to), shares_memory) as u64
}
