//! Where the bytes of a message lie, when that is not in one piece.
//!
//! A message is the bytes of its *runs* in order, with the gaps left out. The runs behind any range of it can be found
//! without walking those before. So a transfer's cursor is only its position in the message, and it can resume anywhere.

use std::ops::Range;

use super::span::{Span, SpanMut};

/// An arrangement of runs within one buffer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    /// The bytes in all runs.
    size: usize,
    extent: usize,
    /// `None` for a single run.
    repeat: Option<Repeat>,
}

/// Copies of a layout, each `stride` bytes after the one before.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Repeat {
    stride: usize,
    child: Box<Layout>,
}

impl Layout {
    /// One run.
    pub fn contiguous(bytes: usize) -> Self {
        Self { size: bytes, extent: bytes, repeat: None }
    }

    /// `count` copies of `child`. `None` if they would not fit in the address space.
    pub fn strided(count: usize, stride: usize, child: Self) -> Option<Self> {
        let size = count.checked_mul(child.size)?;
        if size == 0 || child.repeat.is_none() && stride == child.size {
            return Some(Self::contiguous(size));
        }
        let extent = (count - 1).checked_mul(stride)?.checked_add(child.extent)?;
        Some(Self { size, extent, repeat: Some(Repeat { stride, child: Box::new(child) }) })
    }

    /// From the start of the buffer to the end of the run that reaches furthest.
    pub fn extent(&self) -> usize {
        self.extent
    }

    /// Visits the parts of the buffer that hold `wanted` of the message. The layout begins at `offset`.
    fn for_each_run(&self, offset: usize, wanted: Range<usize>, visit: &mut impl FnMut(Range<usize>)) {
        let Some(Repeat { stride, child }) = &self.repeat else {
            return visit(offset + wanted.start..offset + wanted.end);
        };
        for copy in wanted.start / child.size..wanted.end.div_ceil(child.size) {
            let part = within(&wanted, copy * child.size, child.size);
            child.for_each_run(offset + copy * stride, part, visit);
        }
    }
}

/// The part of `wanted` that lies in the `size` bytes from `start`, counted from there.
#[inline]
fn within(wanted: &Range<usize>, start: usize, size: usize) -> Range<usize> {
    wanted.start.saturating_sub(start)..(wanted.end - start).min(size)
}

/// A gather or scatter list: one message in several buffers, each with a layout of its own.
#[derive(Debug, Clone)]
pub(crate) struct BufferList<B> {
    entries: Vec<Entry<B>>,
    len: usize,
}

#[derive(Debug, Clone)]
struct Entry<B> {
    buffer: B,
    layout: Layout,
    /// Where its bytes begin in the message.
    start: usize,
}

impl<B> BufferList<B> {
    pub fn with_capacity(buffers: usize) -> Self {
        Self { entries: Vec::with_capacity(buffers), len: 0 }
    }

    /// Appends a buffer that is at least as long as the layout's extent. `None` if the message would be too long to count.
    pub fn try_push(&mut self, buffer: B, layout: Layout) -> Option<()> {
        let start = self.len;
        self.len = start.checked_add(layout.size)?;
        if self.len > start {
            self.entries.push(Entry { buffer, layout, start });
        }
        Some(())
    }

    /// Appends all `bytes` of a buffer.
    pub fn push(&mut self, buffer: B, bytes: usize) {
        self.try_push(buffer, Layout::contiguous(bytes)).expect("whole buffers fit in memory");
    }

    /// The same list, with another view of each buffer.
    pub fn map<C>(self, view: impl Fn(B) -> C) -> BufferList<C> {
        let entry = |Entry { buffer, layout, start }| Entry { buffer: view(buffer), layout, start };
        BufferList { entries: self.entries.into_iter().map(entry).collect(), len: self.len }
    }

    /// The length of the message.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Visits, in order, the parts of the buffers that hold `wanted` of the message.
    pub fn for_each_run(&self, wanted: Range<usize>, mut visit: impl FnMut(&B, Range<usize>)) {
        let first = self.entries.partition_point(|entry| entry.start + entry.layout.size <= wanted.start);
        for entry in self.entries[first..].iter().take_while(|entry| entry.start < wanted.end) {
            let part = within(&wanted, entry.start, entry.layout.size);
            entry.layout.for_each_run(0, part, &mut |run| visit(&entry.buffer, run));
        }
    }
}

impl BufferList<SpanMut<'_>> {
    /// Stores `bytes`, which begin at `position` in the message.
    pub fn write(&self, position: usize, mut bytes: &[u8]) {
        self.for_each_run(position..position + bytes.len(), |buffer, run| {
            let next;
            (next, bytes) = bytes.split_at(run.len());
            buffer.slice(run).write(Span::of(next));
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// The reference lists the place of every byte.
        #[test]
        fn any_range_of_a_message_is_found_where_its_bytes_lie(
            buffers in prop::collection::vec((0..5usize, prop::collection::vec((0..4usize, 0..30usize), 0..3)), 0..4),
            ends: [prop::sample::Index; 2],
        ) {
            let (mut list, mut places) = (BufferList::with_capacity(0), Vec::new());
            for (buffer, (bytes, levels)) in buffers.into_iter().enumerate() {
                let (mut layout, mut offsets) = (Layout::contiguous(bytes), (0..bytes).collect::<Vec<_>>());
                for (count, stride) in levels {
                    layout = Layout::strided(count, stride, layout).unwrap();
                    offsets = (0..count).flat_map(|copy| offsets.iter().map(move |at| copy * stride + at)).collect();
                }
                prop_assert_eq!(layout.extent(), offsets.iter().max().map_or(0, |last| last + 1));
                list.try_push(buffer, layout).unwrap();
                places.extend(offsets.into_iter().map(|offset| (buffer, offset)));
            }
            let [a, b] = ends.map(|end| end.index(places.len() + 1));
            let (wanted, mut found) = (a.min(b)..a.max(b), Vec::new());
            list.for_each_run(wanted.clone(), |&buffer, run| found.extend(run.map(|offset| (buffer, offset))));
            prop_assert_eq!(list.len(), places.len());
            prop_assert_eq!(&found[..], &places[wanted]);
        }
    }

    #[test]
    fn a_layout_past_the_address_space_is_refused() {
        assert_eq!(Layout::strided(3, usize::MAX / 2 + 1, Layout::contiguous(1)), None);
    }
}
