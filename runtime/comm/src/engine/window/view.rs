//! The memory that the data of an access comes from or goes to, at the origin or at the target.

use std::ops::Range;
use std::sync::Arc;

use super::record::Blocks;
use crate::memory::{BufferList, Runs, Span, SpanMut};

#[derive(Debug, Clone)]
pub(crate) enum View {
    Contiguous(SpanMut<'static>),
    /// The span holds the blocks.
    Strided(SpanMut<'static>, Blocks),
    Scattered(Arc<BufferList<SpanMut<'static>>>),
}

impl View {
    /// For an access that has no input, or no output.
    #[inline(always)]
    pub fn empty() -> Self {
        Self::Contiguous(SpanMut::default())
    }

    /// `span` reaches from the start of the first block to the end of the last.
    #[inline(always)]
    pub(super) fn of_blocks(span: SpanMut<'static>, blocks: Blocks) -> Self {
        if blocks.count == 1 || blocks.stride == blocks.bytes {
            Self::Contiguous(span)
        } else {
            Self::Strided(span, Blocks { offset: 0, ..blocks })
        }
    }

    /// A range of the data, if the view is in one piece.
    #[inline(always)]
    pub fn contiguous(&self, range: Range<usize>) -> Option<SpanMut<'static>> {
        match self {
            Self::Contiguous(span) => Some(span.slice(range)),
            _ => None,
        }
    }

    /// Visits, in order, the memory that holds a range of the data.
    #[inline(always)]
    pub fn for_each_run(&self, range: Range<usize>, mut visit: impl FnMut(SpanMut<'static>)) {
        match self {
            Self::Contiguous(span) => visit(span.slice(range)),
            _ => self.for_each_blocks(range, |span, blocks| {
                (0..blocks.count).for_each(|index| visit(span.slice(blocks.run(index))));
            }),
        }
    }

    fn for_each_blocks(&self, range: Range<usize>, mut visit: impl FnMut(SpanMut<'static>, Blocks)) {
        match self {
            Self::Contiguous(span) => visit(*span, Blocks::contiguous(range.start, range.len())),
            Self::Strided(span, blocks) => blocks.for_each_within(range, |blocks| visit(*span, blocks)),
            Self::Scattered(list) => list.for_each_blocks(range, |span, blocks| visit(*span, blocks)),
        }
    }

    /// Stores `data`, which begins at `position`.
    #[inline(always)]
    pub fn write(&self, position: usize, data: Span<'_>) {
        let (range, mut done) = (position..position + data.len(), 0);
        if let Self::Contiguous(span) = self {
            return span.slice(range).write(data);
        }
        self.for_each_blocks(range, |span, blocks| {
            copy_blocks((data, blocks.packed_at(done)), (span, blocks));
            done += blocks.len();
        });
    }

    /// Fills `into` with the data from `position` on.
    fn read(&self, position: usize, into: SpanMut<'_>) {
        let mut done = 0;
        self.for_each_blocks(position..position + into.len(), |span, blocks| {
            copy_blocks((span.read(), blocks), (into, blocks.packed_at(done)));
            done += blocks.len();
        });
    }

    /// Copies a range of the data to `position` in another view.
    #[inline(always)]
    pub fn copy(&self, range: Range<usize>, to: &Self, position: usize) {
        match self {
            Self::Contiguous(span) => to.write(position, span.read().slice(range)),
            _ => self.copy_scattered(range, to, position),
        }
    }

    fn copy_scattered(&self, range: Range<usize>, to: &Self, mut position: usize) {
        self.for_each_blocks(range, |from, ours| {
            let (start, mut done) = (position, 0);
            position += ours.len();
            if ours.count == 1 {
                return to.write(start, from.read().slice(ours.run(0)));
            }
            to.for_each_blocks(start..position, |span, theirs| {
                if theirs.bytes == ours.bytes && done % ours.bytes == 0 {
                    let offset = ours.run(done / ours.bytes).start;
                    copy_blocks((from.read(), Blocks { offset, ..ours }), (span, theirs));
                } else {
                    for index in 0..theirs.count {
                        Self::Strided(from, ours)
                            .read(done + index * theirs.bytes, span.slice(theirs.run(index)));
                    }
                }
                done += theirs.len();
            });
        });
    }

    /// A range of the data, to be read.
    #[inline(always)]
    pub fn part(&self, range: Range<usize>) -> impl Runs {
        Part { view: self, range }
    }

    /// Whether a view of a window's memory has a byte at any of these addresses.
    pub(super) fn overlaps(&self, addresses: &Range<usize>) -> bool {
        let (Self::Contiguous(span) | Self::Strided(span, _)) = self else { return false };
        span.start().addr() < addresses.end && addresses.start < span.start().addr() + span.len()
    }
}

/// Fills the blocks of `to` from as many of the same length.
fn copy_blocks(from: (Span<'_>, Blocks), to: (SpanMut<'_>, Blocks)) {
    #[inline(always)]
    fn copy((from, ours): (Span<'_>, Blocks), (to, theirs): (SpanMut<'_>, Blocks), bytes: usize) {
        let (ours, theirs) = (Blocks { bytes, ..ours }, Blocks { bytes, ..theirs });
        for index in 0..theirs.count {
            to.slice(theirs.run(index)).write(from.slice(ours.run(index)));
        }
    }
    // With a constant length, a single number is a load and a store rather than a call.
    match to.1.bytes {
        4 => copy(from, to, 4),
        8 => copy(from, to, 8),
        16 => copy(from, to, 16),
        bytes => copy(from, to, bytes),
    }
}

struct Part<'v> {
    view: &'v View,
    range: Range<usize>,
}

impl Runs for Part<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.range.len()
    }

    #[inline(always)]
    fn contiguous(&self) -> Option<&[u8]> {
        match self.view {
            View::Contiguous(span) => Some(&span.bytes()[self.range.clone()]),
            _ => None,
        }
    }

    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(&[u8])) {
        self.view.for_each_run(self.range.clone(), |run| visit(run.bytes()));
    }

    #[inline(always)]
    fn append_to(&self, buffer: &mut Vec<u8>) {
        if let Some(bytes) = self.contiguous() {
            return buffer.extend_from_slice(bytes);
        }
        let start = buffer.len();
        buffer.resize(start + self.len(), 0);
        self.view.read(self.range.start, SpanMut::of(&mut buffer[start..]));
    }
}
