//! One rank's part of a window, as seen by any rank that has it mapped: its memory, its lock, and atomic updates.
//!
//! The lock is one word. Whoever has the part mapped takes a free lock by itself. Anyone else, and anyone who finds it
//! taken, joins a queue at the target. The target sets `QUEUED` before it tries the lock for the head of the queue, so
//! either that try succeeds, or the holder sees the bit when it releases the lock and tells the target.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::record::{Blocks, LockMode, Update};
use super::segment::Segment;
use super::view::View;
use crate::memory::{Runs, Span, SpanMut};

const EXCLUSIVE: u64 = 1 << 63;
/// The bits below this one count the shared holders.
const QUEUED: u64 = 1 << 62;

/// Blocks of up to a few cache lines are updated in a packed copy, which costs less than calling the operator for each.
const MOST_PACKED_BLOCK_BYTES: usize = 256;

/// The operators that a window's updates can name. A target must find one by its code alone, so all ranks have the same.
#[derive(Debug, Clone, Copy)]
pub struct Operators {
    /// The length of the elements that an operator works on, or `None` if no operator has this code.
    pub element_bytes: fn(code: u16) -> Option<usize>,
    /// Combines whole elements, which need not be aligned.
    pub apply: fn(code: u16, target: &mut [u8], operand: &[u8]),
}

impl Operators {
    /// Whether an update can be applied to blocks of this length.
    #[inline(always)]
    pub(crate) fn allow(&self, update: Update, block_bytes: usize) -> bool {
        match update {
            Update::Combine(code) => {
                (self.element_bytes)(code).is_some_and(|size| block_bytes.is_multiple_of(size))
            }
            Update::Read | Update::Replace | Update::CompareAndSwap => true,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Part {
    segment: Arc<Segment>,
    /// Which of the segment's locks are this part's.
    index: usize,
    memory: SpanMut<'static>,
}

impl Part {
    /// A part whose memory is a range of the segment.
    pub fn within(segment: Arc<Segment>, index: usize, range: Range<usize>) -> Self {
        Self { memory: segment.memory(range), segment, index }
    }

    /// A part whose memory is the program's. The segment holds only its locks.
    pub fn over(segment: Segment, memory: SpanMut<'static>) -> Self {
        Self { segment: Arc::new(segment), index: 0, memory }
    }

    /// `None` unless all the blocks are inside the part.
    #[inline(always)]
    pub fn view(&self, blocks: Blocks) -> Option<View> {
        let end = blocks.end().filter(|&end| end <= self.memory.len())?;
        Some(View::of_blocks(self.memory.slice(blocks.offset..end), blocks))
    }

    /// Updates the `bytes` of `target`, a view of this part. `fetch` is first shown each run as it was.
    #[inline(always)]
    pub fn update(
        &self,
        operators: &Operators,
        update: Update,
        (target, bytes): (&View, usize),
        mut operand: &[u8],
        mut fetch: impl FnMut(Span<'_>),
    ) {
        let mut apply = |run: SpanMut<'_>| {
            fetch(run.read());
            let ours;
            (ours, operand) = operand.split_at(update.operand_bytes(run.len()));
            match update {
                Update::Read => {}
                Update::Replace => run.write(Span::of(ours)),
                Update::Combine(code) => run.fill(|run| (operators.apply)(code, run, ours)),
                Update::CompareAndSwap => {
                    let (new, expected) = ours.split_at(run.len());
                    if run.bytes() == expected {
                        run.write(Span::of(new));
                    }
                }
            }
        };
        self.atomically(|| match target {
            View::Strided(_, blocks) if blocks.bytes <= MOST_PACKED_BLOCK_BYTES => {
                let mut packed = Vec::new();
                target.part(0..bytes).append_to(&mut packed);
                apply(SpanMut::of(&mut packed));
                if update != Update::Read {
                    target.write(0, Span::of(&packed));
                }
            }
            _ => target.for_each_run(0..bytes, &mut apply),
        });
    }

    /// Runs `update`, which must not wait for anything, while no other update of the part runs.
    #[inline(always)]
    pub fn atomically<R>(&self, update: impl FnOnce() -> R) -> R {
        self.segment.locks(self.index).atomically(update)
    }

    /// Takes the lock if it is free and nobody waits for it.
    #[inline]
    pub fn try_lock(&self, mode: LockMode) -> bool {
        self.acquire(mode, QUEUED)
    }

    /// Takes the lock for the head of the target's queue, if it is free.
    pub(super) fn try_lock_for_queue(&self, mode: LockMode) -> bool {
        self.word().fetch_or(QUEUED, SeqCst);
        self.acquire(mode, 0)
    }

    pub(super) fn note_queue_empty(&self) {
        self.word().fetch_and(!QUEUED, SeqCst);
    }

    /// Returns whether the lock is free now and the target has a queue for it. A lock that is not held stays as it is.
    #[inline]
    pub fn unlock(&self, mode: LockMode) -> bool {
        let released = |word: u64| match mode {
            LockMode::Exclusive => Some(word & !EXCLUSIVE),
            LockMode::Shared => (word & (QUEUED - 1) > 0).then(|| word - 1),
        };
        self.word()
            .fetch_update(SeqCst, SeqCst, released)
            .is_ok_and(|before| released(before) == Some(QUEUED))
    }

    #[inline]
    fn acquire(&self, mode: LockMode, also_barred_by: u64) -> bool {
        let (barred_by, holder) = match mode {
            LockMode::Exclusive => (!QUEUED, EXCLUSIVE),
            LockMode::Shared => (EXCLUSIVE, 1),
        };
        let acquired = |word: u64| (word & (barred_by | also_barred_by) == 0).then(|| word + holder);
        self.word().fetch_update(SeqCst, SeqCst, acquired).is_ok()
    }

    #[inline(always)]
    fn word(&self) -> &AtomicU64 {
        &self.segment.locks(self.index).word
    }
}
