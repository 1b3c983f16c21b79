//! The records that the ranks of a window send each other. Data follows its record directly.

use bytemuck::{Pod, Zeroable};

pub use crate::memory::Blocks;

/// Up to here data is copied behind its record, which costs less than a frame of its own.
pub(super) const MOST_COPIED_BYTES: usize = 64 << 10;
/// The same where a frame costs no system call.
pub(super) const MOST_COPIED_TO_RING_BYTES: usize = 4 << 10;
/// An update is applied whole, under the target's mutex, so it is short. With its record it fills a frame of a ring.
pub(crate) const MOST_UPDATE_BYTES: usize = (32 << 10) - Record::BYTES;
/// So that a record can count its blocks in 32 bits.
pub(crate) const MOST_TRANSFER_BYTES: usize = 1 << 30;

/// An atomic change to each element of a target's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Update {
    /// No change, and no operand.
    Read,
    /// The operand takes the element's place.
    Replace,
    /// Applies the one of the window's [`Operators`](super::Operators) that has this code.
    Combine(u16),
    /// For one element. The operand is the new value followed by the expected one, which is compared byte for byte.
    CompareAndSwap,
}

impl Update {
    /// The length of the operand for so many bytes of the target.
    #[inline(always)]
    pub(crate) fn operand_bytes(self, bytes: usize) -> usize {
        match self {
            Self::Read => 0,
            Self::Replace | Self::Combine(_) => bytes,
            Self::CompareAndSwap => 2 * bytes,
        }
    }

    /// Where the operand lies for the piece of an access that begins at `position`.
    #[inline(always)]
    pub(crate) fn operand_range(self, position: usize, bytes: usize) -> std::ops::Range<usize> {
        self.operand_bytes(position)..self.operand_bytes(position + bytes)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Put,
    Get,
    /// With `fetches`, the origin gets the elements as they were before.
    Update {
        update: Update,
        fetches: bool,
    },
}

impl Action {
    #[inline(always)]
    pub fn has_answer(self) -> bool {
        matches!(self, Self::Get | Self::Update { fetches: true, .. })
    }

    /// Whether the engine may still need a buffer of an access of this length once it has started.
    #[inline(always)]
    pub fn keeps_buffers(self, bytes: usize) -> bool {
        self.has_answer() || self == Self::Put && bytes > MOST_COPIED_TO_RING_BYTES
    }
}

/// Who else may hold a lock meanwhile.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    /// Any number of other shared holders.
    Shared,
    /// Nobody.
    Exclusive,
}

/// Why a target did not do what it was asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    OutOfRange = 1,
    /// The lock is taken, and the origin would not wait.
    Busy,
    Closed,
    /// The target may have closed the window for a cause that the origin has yet to hear of.
    ClosedAfterLoss,
    ClosedAfterRevocation,
}

impl Refusal {
    /// `None` for zero, which stands for success.
    pub fn decode(code: u32) -> Option<Self> {
        use Refusal::*;
        let known = [OutOfRange, Busy, Closed, ClosedAfterLoss, ClosedAfterRevocation];
        Some(known.get(code.checked_sub(1)? as usize).copied().unwrap_or(Closed))
    }
}

/// What a record says about its window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Access(Action, Blocks),
    /// Asks for an empty answer.
    Flush,
    /// The reply is a `Grant` with the same ticket, whenever the lock is free. So it is outside the order of answers.
    Lock {
        mode: LockMode,
        waits: bool,
        ticket: u64,
    },
    /// Asks for an empty answer too.
    Unlock(LockMode),
    /// The origin has released the lock in shared memory, and seen that others wait for it.
    Released,
    /// To the oldest record that asked for one. Unless that was refused, the data follows.
    Answer(Option<Refusal>, Blocks),
    /// Of an access that asked for no answer.
    Refused(Refusal, Blocks),
    Grant {
        ticket: u64,
        refusal: Option<Refusal>,
    },
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Record {
    kind: u8,
    detail: u8,
    operator: u16,
    count: u32,
    pub window: u64,
    /// Or a ticket.
    offset: u64,
    bytes: u64,
    stride: u64,
}

mod kind {
    pub const PUT: u8 = 1;
    pub const GET: u8 = 2;
    pub const READ: u8 = 3;
    pub const REPLACE: u8 = 4;
    pub const COMBINE: u8 = 5;
    pub const COMPARE_AND_SWAP: u8 = 6;
    pub const FLUSH: u8 = 7;
    pub const LOCK: u8 = 8;
    pub const TRY_LOCK: u8 = 9;
    pub const UNLOCK: u8 = 10;
    pub const RELEASED: u8 = 11;
    pub const ANSWER: u8 = 12;
    pub const REFUSED: u8 = 13;
    pub const GRANT: u8 = 14;
}

impl Record {
    pub const BYTES: usize = size_of::<Self>();

    #[inline(always)]
    pub fn new(window: u64, content: Content) -> Self {
        let bare = |kind, detail| Self { kind, detail, window, ..Self::zeroed() };
        let on = |kind, detail, Blocks { offset, count, bytes, stride }| Self {
            count: count as u32,
            offset: offset as u64,
            bytes: bytes as u64,
            stride: stride as u64,
            ..bare(kind, detail)
        };
        let code = |refusal: Option<Refusal>| refusal.map_or(0, |refusal| refusal as u8);
        match content {
            Content::Access(Action::Put, blocks) => on(kind::PUT, 0, blocks),
            Content::Access(Action::Get, blocks) => on(kind::GET, 0, blocks),
            Content::Access(Action::Update { update, fetches }, blocks) => {
                let (kind, operator) = match update {
                    Update::Read => (kind::READ, 0),
                    Update::Replace => (kind::REPLACE, 0),
                    Update::Combine(operator) => (kind::COMBINE, operator),
                    Update::CompareAndSwap => (kind::COMPARE_AND_SWAP, 0),
                };
                Self { operator, ..on(kind, fetches.into(), blocks) }
            }
            Content::Flush => bare(kind::FLUSH, 0),
            Content::Lock { mode, waits, ticket } => {
                Self { offset: ticket, ..bare(if waits { kind::LOCK } else { kind::TRY_LOCK }, mode as u8) }
            }
            Content::Unlock(mode) => bare(kind::UNLOCK, mode as u8),
            Content::Released => bare(kind::RELEASED, 0),
            Content::Answer(refusal, blocks) => on(kind::ANSWER, code(refusal), blocks),
            Content::Refused(refusal, blocks) => on(kind::REFUSED, refusal as u8, blocks),
            Content::Grant { ticket, refusal } => Self { offset: ticket, ..bare(kind::GRANT, code(refusal)) },
        }
    }

    /// `None` for a record that no rank of this version writes.
    #[inline(always)]
    pub fn content(&self) -> Option<Content> {
        let blocks = Blocks {
            offset: self.offset as usize,
            count: self.count as usize,
            bytes: self.bytes as usize,
            stride: self.stride as usize,
        };
        let access = |action, most| {
            (1..=most).contains(&blocks.checked_len()?).then_some(Content::Access(action, blocks))
        };
        let update = |update| access(Action::Update { update, fetches: self.detail != 0 }, MOST_UPDATE_BYTES);
        let mode = if self.detail == LockMode::Shared as u8 { LockMode::Shared } else { LockMode::Exclusive };
        let refusal = || Refusal::decode(self.detail.into());
        match self.kind {
            kind::PUT => access(Action::Put, MOST_TRANSFER_BYTES),
            kind::GET => access(Action::Get, MOST_TRANSFER_BYTES),
            kind::READ => update(Update::Read),
            kind::REPLACE => update(Update::Replace),
            kind::COMBINE => update(Update::Combine(self.operator)),
            kind::COMPARE_AND_SWAP if blocks.count == 1 => update(Update::CompareAndSwap),
            kind::FLUSH => Some(Content::Flush),
            kind::LOCK | kind::TRY_LOCK => {
                Some(Content::Lock { mode, waits: self.kind == kind::LOCK, ticket: self.offset })
            }
            kind::UNLOCK => Some(Content::Unlock(mode)),
            kind::RELEASED => Some(Content::Released),
            kind::ANSWER => Some(Content::Answer(refusal(), blocks)),
            kind::REFUSED => Some(Content::Refused(refusal()?, blocks)),
            kind::GRANT => Some(Content::Grant { ticket: self.offset, refusal: refusal() }),
            _ => None,
        }
    }
}
