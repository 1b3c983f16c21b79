//! The memory that the data of an access comes from or goes to, at the origin or at the target.

use std::ops::Range;
use std::sync::Arc;

use super::record::Blocks;
use crate::memory::{BufferList, Runs, Span, SpanMut};

#[derive(Debug, Clone)]
pub(crate) enum View {
    Contiguous(SpanMut<'static>),
    /// Blocks of `bytes`, from the start of `span` to its end.
    Strided {
        span: SpanMut<'static>,
        bytes: usize,
        stride: usize,
    },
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
    pub(super) fn of_blocks(span: SpanMut<'static>, Blocks { count, bytes, stride, .. }: Blocks) -> Self {
        if count == 1 || stride == bytes {
            Self::Contiguous(span)
        } else {
            Self::Strided { span, bytes, stride }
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
            &Self::Strided { span, bytes, stride } => {
                let (mut block_start, mut within) = (range.start / bytes * stride, range.start % bytes);
                let mut left = range.len();
                while left > 0 {
                    let (start, length) = (block_start + within, left.min(bytes - within));
                    visit(span.slice(start..start + length));
                    (block_start, within, left) = (block_start.wrapping_add(stride), 0, left - length);
                }
            }
            Self::Scattered(list) => list.for_each_run(range, |span, run| visit(span.slice(run))),
        }
    }

    /// Stores `data`, which begins at `position`.
    #[inline(always)]
    pub fn write(&self, position: usize, data: Span<'_>) {
        let mut done = 0;
        self.for_each_run(position..position + data.len(), |run| {
            run.write(data.slice(done..done + run.len()));
            done += run.len();
        });
    }

    /// Copies a range of the data to `position` in another view.
    #[inline(always)]
    pub fn copy(&self, range: Range<usize>, to: &Self, mut position: usize) {
        self.for_each_run(range, |run| {
            to.write(position, run.read());
            position += run.len();
        });
    }

    /// A range of the data, to be read.
    #[inline(always)]
    pub fn part(&self, range: Range<usize>) -> impl Runs {
        Part { view: self, range }
    }

    /// Whether a view of a window's memory has a byte at any of these addresses.
    pub(super) fn overlaps(&self, addresses: &Range<usize>) -> bool {
        let (Self::Contiguous(span) | Self::Strided { span, .. }) = self else { return false };
        span.start().addr() < addresses.end && addresses.start < span.start().addr() + span.len()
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
}
