//! The traffic matrix: who sent how much to whom.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::model::Trace;

/// All messages from one rank to another, those within collectives included.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Flow {
    /// The sender.
    pub from: usize,
    /// The receiver.
    pub to: usize,
    /// How many were sent.
    pub messages: u64,
    /// The sum of their payloads.
    pub bytes: u64,
    /// The sum of their times from the start of the send to the end of the receive.
    pub seconds: f64,
}

/// A job's traffic matrix, without its empty cells.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct Traffic {
    flows: Vec<Flow>,
}

impl Traffic {
    /// The ordered pairs that exchanged messages, by sender and then receiver.
    pub fn flows(&self) -> &[Flow] {
        &self.flows
    }

    /// What `from` sent to `to`, if anything.
    pub fn between(&self, from: usize, to: usize) -> Option<&Flow> {
        let index = self.flows.binary_search_by_key(&(from, to), |flow| (flow.from, flow.to)).ok()?;
        Some(&self.flows[index])
    }
}

impl Trace {
    /// Adds up the messages of each ordered pair of ranks.
    pub fn traffic(&self) -> Traffic {
        let mut cells: FxHashMap<_, (Flow, i128)> = FxHashMap::default();
        for (id, message) in self.recorded_messages() {
            let (flow, nanoseconds) = cells.entry((message.from as usize, message.to as usize)).or_default();
            flow.messages += 1;
            flow.bytes += message.bytes;
            *nanoseconds += i128::from(self.arrival(id).map_or(0, |arrival| arrival - self.departure(id)));
        }
        let mut flows: Vec<_> = cells
            .into_iter()
            .map(|((from, to), (flow, nanoseconds))| Flow {
                from,
                to,
                seconds: nanoseconds as f64 / 1e9,
                ..flow
            })
            .collect();
        flows.sort_unstable_by_key(|flow| (flow.from, flow.to));
        Traffic { flows }
    }
}
