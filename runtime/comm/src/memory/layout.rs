//! Where the bytes of a message lie, when that is not in one piece.
//!
//! A message is the bytes of its *runs* in order, with the gaps left out. The runs behind any range of it can be found
//! without walking those before. So a transfer's cursor is only its position in the message, and it can resume anywhere.

use std::ops::Range;
use std::sync::Arc;

use super::blocks::Blocks;
use super::span::{Span, SpanMut};

/// An arrangement of runs within one buffer, which begins at the lowest of them. Clones share their parts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    /// The bytes in all runs.
    size: usize,
    extent: usize,
    /// `None` for a single run.
    shape: Option<Arc<Shape>>,
}

#[derive(Debug, PartialEq, Eq)]
enum Shape {
    /// Copies of a layout, the first at `first` and each `stride` bytes after the one before.
    Repeat {
        first: usize,
        stride: isize,
        child: Layout,
    },
    List(Vec<Part>),
}

#[derive(Debug, PartialEq, Eq)]
struct Part {
    /// Where it lies in the buffer.
    offset: usize,
    /// Where its bytes begin in the message.
    start: usize,
    layout: Layout,
}

impl Layout {
    /// One run.
    #[inline(always)]
    pub fn contiguous(bytes: usize) -> Self {
        Self { size: bytes, extent: bytes, shape: None }
    }

    /// `count` copies of `child`. `None` if they would not fit in the address space.
    pub fn strided(count: usize, stride: usize, child: Self) -> Option<Self> {
        Self::repeated(count, if count > 1 { stride.try_into().ok()? } else { 0 }, child)
    }

    /// As [`strided`](Self::strided), but with a negative stride the first copy is the highest in the buffer.
    pub fn repeated(count: usize, stride: isize, child: Self) -> Option<Self> {
        let size = count.checked_mul(child.size)?;
        if size == 0 || child.is_contiguous() && usize::try_from(stride) == Ok(child.size) {
            return Some(Self::contiguous(size));
        }
        if count == 1 {
            return Some(child);
        }
        let reach = (count - 1).checked_mul(stride.unsigned_abs())?;
        let (extent, first) = (reach.checked_add(child.extent)?, if stride < 0 { reach } else { 0 });
        Some(Self { size, extent, shape: Some(Arc::new(Shape::Repeat { first, stride, child })) })
    }

    /// The layouts in order, each at its offset. `None` if they would not fit in the address space.
    pub fn list(layouts: impl IntoIterator<Item = (usize, Self)>) -> Option<Self> {
        let (mut parts, mut size, mut extent) = (Vec::<Part>::new(), 0usize, 0);
        for (offset, layout) in layouts.into_iter().filter(|(_, layout)| layout.size > 0) {
            let start = size;
            size = size.checked_add(layout.size)?;
            extent = extent.max(offset.checked_add(layout.extent)?);
            match parts.last_mut() {
                Some(last)
                    if last.layout.is_contiguous()
                        && layout.is_contiguous()
                        && last.offset + last.layout.size == offset =>
                {
                    last.layout = Self::contiguous(size - last.start);
                }
                _ => parts.push(Part { offset, start, layout }),
            }
        }
        Some(match &parts[..] {
            [] => Self::contiguous(0),
            [Part { offset: 0, layout, .. }] => layout.clone(),
            _ => Self { size, extent, shape: Some(Arc::new(Shape::List(parts))) },
        })
    }

    /// The bytes in all runs.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// From the start of the buffer to the end of the run that reaches furthest.
    pub fn extent(&self) -> usize {
        self.extent
    }

    /// Whether it is one run.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.shape.is_none()
    }

    /// Whether each byte lies after the one before.
    pub fn is_ascending(&self) -> bool {
        match self.shape.as_deref() {
            None => true,
            Some(Shape::Repeat { stride, child, .. }) => {
                usize::try_from(*stride).is_ok_and(|stride| stride >= child.extent) && child.is_ascending()
            }
            Some(Shape::List(parts)) => {
                parts.is_sorted_by(|a, b| a.offset + a.layout.extent <= b.offset)
                    && parts.iter().all(|part| part.layout.is_ascending())
            }
        }
    }

    /// Whether no run begins before the one before it. They may overlap.
    pub fn is_sorted(&self) -> bool {
        self.last_start_if_sorted().is_some()
    }

    fn last_start_if_sorted(&self) -> Option<usize> {
        match self.shape.as_deref() {
            None => Some(0),
            Some(Shape::Repeat { stride, child, .. }) => {
                let last = child.last_start_if_sorted()?;
                (usize::try_from(*stride).ok()? >= last).then(|| self.extent - child.extent + last)
            }
            Some(Shape::List(parts)) => parts.iter().try_fold(0, |before, part| {
                let last = part.layout.last_start_if_sorted()?;
                (part.offset >= before).then_some(part.offset + last)
            }),
        }
    }

    /// How many runs there are, of which some may touch.
    pub fn run_count(&self) -> usize {
        match self.shape.as_deref() {
            None => 1,
            Some(Shape::Repeat { child, .. }) => self.size / child.size * child.run_count(),
            Some(Shape::List(parts)) => parts.iter().map(|part| part.layout.run_count()).sum(),
        }
    }

    /// Visits, in order, the parts of the buffer that hold `wanted` of the message, as far as the message goes.
    #[inline]
    pub fn runs(&self, wanted: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        let wanted = wanted.start..wanted.end.min(self.size);
        if !wanted.is_empty() {
            self.for_each_run(0, wanted, &mut visit);
        }
    }

    /// As [`runs`](Self::runs), but evenly spaced runs come together.
    pub fn blocks(&self, wanted: Range<usize>, mut visit: impl FnMut(Blocks)) {
        let wanted = wanted.start..wanted.end.min(self.size);
        if !wanted.is_empty() {
            self.for_each_blocks(0, wanted, &mut visit);
        }
    }

    fn for_each_blocks(&self, offset: usize, wanted: Range<usize>, visit: &mut impl FnMut(Blocks)) {
        match self.shape.as_deref() {
            None => visit(Blocks::contiguous(offset + wanted.start, wanted.len())),
            Some(Shape::Repeat { stride: stride @ 1.., child, .. }) if child.is_contiguous() => {
                let (count, stride) = (self.size / child.size, stride.cast_unsigned());
                Blocks { offset, count, bytes: child.size, stride }.for_each_within(wanted, visit);
            }
            Some(shape) => shape.for_each_child(offset, wanted, |child, offset, wanted| {
                child.for_each_blocks(offset, wanted, visit);
            }),
        }
    }

    /// The layout begins at `offset`. A single run is visited here, which saves the innermost loop a call.
    #[inline(always)]
    fn for_each_run(&self, offset: usize, wanted: Range<usize>, visit: &mut impl FnMut(Range<usize>)) {
        match &self.shape {
            None => visit(offset + wanted.start..offset + wanted.end),
            Some(shape) => shape.for_each_run(offset, wanted, visit),
        }
    }
}

impl Shape {
    fn for_each_run(&self, offset: usize, wanted: Range<usize>, visit: &mut impl FnMut(Range<usize>)) {
        self.for_each_child(offset, wanted, |child, offset, wanted| {
            child.for_each_run(offset, wanted, visit)
        });
    }

    /// Visits each layout that holds some of `wanted`, with its offset and what it holds.
    #[inline(always)]
    fn for_each_child(
        &self,
        offset: usize,
        wanted: Range<usize>,
        mut visit: impl FnMut(&Layout, usize, Range<usize>),
    ) {
        match self {
            Self::Repeat { first, stride, child } => {
                for copy in wanted.start / child.size..wanted.end.div_ceil(child.size) {
                    let offset = (offset + first).wrapping_add(copy.wrapping_mul(stride.cast_unsigned()));
                    visit(child, offset, within(&wanted, copy * child.size, child.size));
                }
            }
            Self::List(parts) => {
                let first = parts.partition_point(|part| part.start + part.layout.size <= wanted.start);
                for part in parts[first..].iter().take_while(|part| part.start < wanted.end) {
                    let wanted = within(&wanted, part.start, part.layout.size);
                    visit(&part.layout, offset + part.offset, wanted);
                }
            }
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
        for (entry, part) in self.entries_within(wanted) {
            entry.layout.for_each_run(0, part, &mut |run| visit(&entry.buffer, run));
        }
    }

    /// As [`for_each_run`](Self::for_each_run), but evenly spaced runs come together.
    pub fn for_each_blocks(&self, wanted: Range<usize>, mut visit: impl FnMut(&B, Blocks)) {
        for (entry, part) in self.entries_within(wanted) {
            entry.layout.blocks(part, |blocks| visit(&entry.buffer, blocks));
        }
    }

    #[inline(always)]
    fn entries_within(&self, wanted: Range<usize>) -> impl Iterator<Item = (&Entry<B>, Range<usize>)> {
        let first = self.entries.partition_point(|entry| entry.start + entry.layout.size <= wanted.start);
        let entries = self.entries[first..].iter().take_while(move |entry| entry.start < wanted.end);
        entries.map(move |entry| (entry, within(&wanted, entry.start, entry.layout.size)))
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
            let mut in_blocks = Vec::new();
            list.for_each_blocks(wanted.clone(), |&buffer, blocks| {
                in_blocks.extend((0..blocks.count).flat_map(|index| blocks.run(index)).map(|offset| (buffer, offset)));
            });
            prop_assert_eq!(&in_blocks, &found);
            prop_assert_eq!(list.len(), places.len());
            prop_assert_eq!(&found[..], &places[wanted]);
        }
    }

    #[test]
    fn a_layout_past_the_address_space_is_refused() {
        assert_eq!(Layout::strided(3, usize::MAX / 2 + 1, Layout::contiguous(1)), None);
    }
}
