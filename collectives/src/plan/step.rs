//! The steps of a plan, and the memory that they name.

use super::slots::Slots;

/// The memory that a slot is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Buffer {
    /// The caller's data, which is never written.
    Input,
    /// The result. A broadcast has no other buffer, and an in-place call reads its input here.
    Output,
    /// [`Plan::scratch_blocks`](super::Plan::scratch_blocks) blocks for each segment in flight.
    Scratch,
}

/// Consecutive parts of one block. Part i of a segment of n elements is `n * i / parts..n * (i + 1) / parts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The buffer.
    pub buffer: Buffer,
    /// The block: a rank in a buffer that has one block for each.
    pub block: u32,
    /// The first part.
    pub first_part: u32,
    /// The number of parts.
    pub parts: u32,
}

/// What a step does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Sends one message. It is complete once the data has left the slots.
    Send {
        /// The receiving rank.
        to: u32,
        /// Numbers this plan's messages to that rank, from 0.
        message: u32,
        /// The message is their concatenation. With none it is a signal.
        slots: Slots,
        /// The sends of a plan that have the same number here take the same data to ranks of this node. It need be
        /// written to shared memory only once.
        multicast: Option<u32>,
    },
    /// Receives one message.
    Receive {
        /// The sending rank.
        from: u32,
        /// The number that the sender gave it.
        message: u32,
        /// Where its pieces go.
        slots: Slots,
    },
    /// Receives one slot and reduces it without storing it first.
    ReceiveReduce {
        /// The sending rank.
        from: u32,
        /// The number that the sender gave it.
        message: u32,
        /// The other operand.
        local: Slot,
        /// The result, which may be `local`.
        into: Slot,
        /// Whether `local` is the left operand.
        local_first: bool,
    },
    /// Copies a slot.
    Copy {
        /// The source.
        from: Slot,
        /// The destination.
        into: Slot,
    },
    /// Applies the operator.
    Reduce {
        /// The left operand.
        left: Slot,
        /// The right operand.
        right: Slot,
        /// The result, which may be either operand.
        into: Slot,
    },
}

/// An action and its place in the plan's dependency graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// What to do.
    pub action: Action,
    /// How many steps must complete before it starts.
    pub waits_for: u32,
    /// The later steps that wait for it, in ascending order.
    pub unblocks: Vec<u32>,
}
