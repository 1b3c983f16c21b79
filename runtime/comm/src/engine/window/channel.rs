//! What waits to go to one peer, and the answers that the peer owes.
//!
//! A target takes in every record at once, so all that it holds for an origin is the answers that its link has no room
//! for. An origin therefore limits the answers that it is owed, and its caller waits while there is no [room](Channel::has_room).

use std::collections::VecDeque;
use std::ops::Range;

use super::record::{Content, LockMode, MOST_COPIED_BYTES, Record, Refusal};
use super::view::View;

/// A batch of records is written once it fills a frame, or this much: a longer one would leave the cache.
const MOST_BATCH_BYTES: usize = 128 << 10;
/// A few batches, which keep a link busy while the origin makes the next.
const MOST_QUEUED_BYTES: usize = 4 * MOST_BATCH_BYTES;
/// Enough for gets to fill a link of 1 Gbit/s with a round trip of 30 ms.
const MOST_OWED_BYTES: usize = 4 << 20;
/// More than an item, or an answer without its data, takes in a queue.
const BOOKKEEPING_BYTES: usize = 256;

/// Whose memory a view is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    /// A buffer of an access that this rank makes.
    Origin,
    /// This rank's part of the window.
    Target,
}

/// The data of one access that has yet to be read or written.
pub(super) struct Transfer {
    pub window: u64,
    pub side: Side,
    /// `None` if the data is to be thrown away.
    pub view: Option<View>,
    pub range: Range<usize>,
}

pub(super) enum Item {
    Batch {
        bytes: Vec<u8>,
        written: usize,
    },
    /// The data of the record before, from where it lies.
    Data(Transfer),
    /// Takes the place of data that can no longer be read.
    Abort(Refusal),
    /// Counts down the wait with this ticket.
    Mark(u64),
    /// A lock that must be held until the data before has been read.
    Unlock {
        window: u64,
        mode: LockMode,
    },
}

pub(super) enum Owed {
    Answer(Transfer),
    /// Counts down the wait with this ticket.
    Mark(u64),
}

#[derive(Default)]
pub(super) struct Channel {
    queue: VecDeque<Item>,
    queued_bytes: usize,
    /// How many items are `Data`.
    borrowed: usize,
    /// The last batch's buffer, so that an access allocates nothing.
    spare: Vec<u8>,
    /// The largest payload of a frame on the link.
    pub frame_bytes: usize,
    /// Whether the peer is on the list of those with something to write.
    pub is_listed: bool,
    owed: VecDeque<Owed>,
    owed_bytes: usize,
    /// Whether an access has followed the last record that asked for an answer.
    pub is_unconfirmed: bool,
    /// The windows of which the peer has been refused an access since our last answer, and since a batch last left. One
    /// refusal tells it enough, so a flood of bad accesses takes no room.
    pub refused: Vec<u64>,
}

impl Channel {
    /// Whether the origin may add an access.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.queued_bytes < MOST_QUEUED_BYTES && self.owed_bytes < MOST_OWED_BYTES
    }

    /// Whether the peer has asked for far more answers than it may.
    #[inline(always)]
    pub fn is_overrun(&self) -> bool {
        self.queued_bytes > 4 * MOST_OWED_BYTES
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Whether data has yet to be read from where it lies.
    pub fn has_borrowed(&self) -> bool {
        self.borrowed > 0
    }

    pub fn is_owed(&self) -> bool {
        !self.owed.is_empty()
    }

    /// Whether a record with so much data would not fit the batch that is being filled.
    #[inline(always)]
    pub fn is_batch_full(&self, data_bytes: usize) -> bool {
        let most = self.frame_bytes.min(MOST_BATCH_BYTES);
        matches!(self.queue.back(), Some(Item::Batch { bytes, .. }) if bytes.len() + Record::BYTES + data_bytes > most)
    }

    /// Adds a record. The caller appends its `data_bytes` to what this returns.
    #[inline(always)]
    pub fn record(&mut self, window: u64, content: Content, data_bytes: usize) -> &mut Vec<u8> {
        if self.is_batch_full(data_bytes) || !matches!(self.queue.back(), Some(Item::Batch { .. })) {
            let bytes = std::mem::take(&mut self.spare);
            self.push(Item::Batch { bytes, written: 0 });
        }
        self.queued_bytes += Record::BYTES + data_bytes;
        let Some(Item::Batch { bytes, .. }) = self.queue.back_mut() else { unreachable!("there is a batch") };
        bytes.reserve(Record::BYTES + data_bytes);
        bytes.extend_from_slice(bytemuck::bytes_of(&Record::new(window, content)));
        bytes
    }

    pub fn push(&mut self, item: Item) {
        self.queued_bytes += BOOKKEEPING_BYTES;
        self.borrowed += usize::from(matches!(item, Item::Data(_)));
        self.queue.push_back(item);
    }

    #[inline(always)]
    pub fn front(&mut self) -> Option<&mut Item> {
        self.queue.front_mut()
    }

    /// The first item has been dealt with.
    #[inline(always)]
    pub fn pop(&mut self) {
        self.queued_bytes -= BOOKKEEPING_BYTES;
        match self.queue.pop_front() {
            Some(Item::Batch { mut bytes, .. }) => {
                self.queued_bytes -= bytes.len();
                self.refused.clear();
                bytes.clear();
                if bytes.capacity() > self.spare.capacity() {
                    self.spare = bytes;
                }
            }
            Some(Item::Data(_)) => self.borrowed -= 1,
            _ => {}
        }
    }

    /// The record that was just added asks for an answer, whose data goes to `into`.
    #[inline(always)]
    pub fn expect_answer(&mut self, into: Transfer) {
        self.owed_bytes += cost(&into);
        self.owed.push_back(Owed::Answer(into));
        self.is_unconfirmed = false;
    }

    /// Counts down a wait once all answers that are owed now have come.
    pub fn mark_answers(&mut self, ticket: u64) {
        self.owed.push_back(Owed::Mark(ticket));
    }

    /// Where the answer that has begun goes. It counts as owed until `end_answer`.
    #[inline(always)]
    pub fn answer(&mut self) -> Option<&mut Transfer> {
        match self.owed.front_mut() {
            Some(Owed::Answer(into)) => Some(into),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn end_answer(&mut self) {
        if let Some(Owed::Answer(into)) = self.owed.pop_front() {
            self.owed_bytes -= cost(&into);
        }
    }

    /// The ticket of a mark that no answer stands before.
    #[inline(always)]
    pub fn next_due_mark(&mut self) -> Option<u64> {
        let &Owed::Mark(ticket) = self.owed.front()? else { return None };
        self.owed.pop_front();
        Some(ticket)
    }

    /// Drops the views that `is_gone` picks. The peer is told why data that it expects does not come.
    pub fn drop_views(&mut self, is_gone: &impl Fn(&Transfer) -> bool, why: Refusal) {
        for item in &mut self.queue {
            if matches!(item, Item::Data(transfer) if is_gone(transfer)) {
                *item = Item::Abort(why);
                self.borrowed -= 1;
            }
        }
        for owed in &mut self.owed {
            match owed {
                Owed::Answer(into) if is_gone(into) => into.view = None,
                _ => {}
            }
        }
    }
}

/// The most that an answer takes in its target's queue.
#[inline(always)]
fn cost(answer: &Transfer) -> usize {
    let bytes = answer.range.len();
    BOOKKEEPING_BYTES + if bytes <= MOST_COPIED_BYTES { bytes } else { 2 * BOOKKEEPING_BYTES }
}
