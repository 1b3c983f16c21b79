//! What one segment asks of one level's links and cores.

use std::iter::Sum;
use std::ops::Add;

use crate::hierarchy::Medium;

/// What one rank's core does for a segment. Amounts of data are in blocks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    /// Messages that it sends or receives.
    pub messages: f64,
    /// Their data.
    pub copied: f64,
    /// Data that it reduces in a pass of its own, and not as it arrives.
    pub reduced: f64,
}

impl Work {
    pub fn cost(self, medium: Medium) -> Cost {
        Cost {
            fixed: self.messages * medium.overhead(),
            per_byte: self.copied / Medium::COPY_RATE + self.reduced / Medium::REDUCTION_RATE,
        }
    }
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            messages: self.messages + other.messages,
            copied: self.copied + other.copied,
            reduced: self.reduced + other.reduced,
        }
    }
}

/// Seconds of a core for one segment.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    pub fixed: f64,
    pub per_byte: f64,
}

impl Cost {
    pub fn seconds(self, segment: f64) -> f64 {
        self.fixed + self.per_byte * segment
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { fixed: self.fixed + other.fixed, per_byte: self.per_byte + other.per_byte }
    }
}

/// One segment's traffic within a team. Amounts of data are in blocks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traffic {
    /// Latencies on the longest path.
    pub hops: f64,
    /// Data sent one after the other on that path.
    pub path: f64,
    /// Data through the busiest link.
    pub load: f64,
    /// The part of `load` that must be sent before the next segment can start.
    pub lead: f64,
    /// Data, for each segment of the last window, that the busiest link still has to send when all else is done.
    pub backlog: f64,
    /// Data that one member must have room for.
    pub held: f64,
    /// Messages that the busiest member sends, or receives if those are more. A tree's two directions add up.
    pub messages: f64,
    /// Messages of the whole team.
    pub all_messages: f64,
    /// Data that the busiest member reduces.
    pub reduced: f64,
    /// The work of the rank that also belongs to the team above, or of any leader in an exchange.
    pub head: Work,
    /// The work of the busiest other rank.
    pub inner: Work,
    /// The share of `path` that the busiest core is spared, because a member has several leaders.
    pub spread: f64,
    /// Data that a rank sends for each segment of the first window, before it turns to what it has to pass up.
    pub front: f64,
    /// Data that cannot be reduced before the last message is in, because that has the first operand.
    pub tail: f64,
    /// Whether some of the data is written to shared memory once, for several members to read.
    pub is_multicast: bool,
    /// A block of `load` costs a write and a read. This is the share of those that the busiest member then omits.
    pub multicast_saving: f64,
    /// Whether the data goes piece by piece, while the top level carries the same segment's other pieces.
    pub is_streamed: bool,
    /// The share of the hops that stay within a member, in a ring of all ranks.
    pub within: f64,
    /// Whether the link runs out of messages while the core does the work of the levels below, as in a ring.
    pub waits_for_levels_below: bool,
    /// How often the messages halve or double over a series of hops, and the data in the shortest.
    pub series: f64,
    pub shortest: f64,
}

impl Traffic {
    /// As if the blocks were `factor` times as large.
    pub fn scaled(self, factor: f64) -> Self {
        Self { path: self.path * factor, load: self.load * factor, lead: self.lead * factor, ..self }
    }
}

/// The two directions of a tree. They follow each other, on links that are full duplex.
impl Sum for Traffic {
    fn sum<I: Iterator<Item = Self>>(directions: I) -> Self {
        directions.fold(Self::default(), |a, b| Self {
            hops: a.hops + b.hops,
            path: a.path + b.path,
            load: a.load.max(b.load),
            lead: a.lead.max(b.lead),
            backlog: a.backlog + b.backlog,
            held: a.held.max(b.held),
            messages: a.messages + b.messages,
            all_messages: a.all_messages + b.all_messages,
            reduced: a.reduced + b.reduced,
            head: a.head + b.head,
            inner: a.inner + b.inner,
            is_multicast: a.is_multicast || b.is_multicast,
            ..Self::default()
        })
    }
}
