//! How a link gets at the data of a long message.

/// A link that cannot do as asked copies the data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transfer {
    Copy,
    /// The kernel reads the sender's own pages, at any time until the receiver has the frame.
    ZeroCopy,
    /// All messages with this id have the same data, which is written to shared memory once.
    Multicast(MulticastId),
}

/// Tells the data of a multicast from all other that this rank has ever sent. Later data mostly has a greater id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MulticastId {
    /// The collective, counted over all communicators.
    pub serial: u64,
    pub segment: usize,
    /// The number that the plan gives it.
    pub number: u32,
}
