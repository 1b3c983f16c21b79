//! Lists and sets of ranges of a file.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

/// Reading a gap of so many bytes from the page cache takes about as long as another system call.
const LONGEST_GAP: usize = 8 << 10;

/// Runs of one length, evenly spaced.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Series {
    start: usize,
    len: usize,
    /// It wraps around if the runs descend.
    stride: usize,
    count: usize,
}

/// Ranges in order. A regular pattern takes little room, however long it is.
#[derive(Default)]
pub(super) struct Runs(Vec<Series>);

impl Runs {
    #[inline]
    pub fn push(&mut self, start: usize, len: usize) {
        match self.0.last_mut() {
            Some(last) if last.count == 1 && last.start + last.len == start => last.len += len,
            Some(last) if last.count == 1 && last.len == len => {
                (last.stride, last.count) = (start.wrapping_sub(last.start), 2)
            }
            Some(last) if last.len == len && last.start_of(last.count) == start => last.count += 1,
            _ => self.0.push(Series { start, len, stride: 0, count: 1 }),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        self.0.iter().flat_map(|series| (0..series.count).map(|index| series.run(index)))
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|series| series.count * series.len).sum()
    }

    /// From the start of the first run to the end of the last.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.last().map(|last| self.0[0].start..last.run(last.count - 1).end)
    }

    /// The start of a message, which has room for so many more bytes.
    pub fn encode(&self, room: usize) -> Vec<u8> {
        let series = bytemuck::cast_slice::<_, u8>(&self.0);
        let mut message = Vec::with_capacity(size_of::<usize>() + series.len() + room);
        message.extend(series.len().to_le_bytes());
        message.extend(series);
        message
    }

    /// Also returns where the rest of the message begins.
    pub fn decode(message: &[u8]) -> (Self, usize) {
        let (length, rest) = message.split_first_chunk().expect("the message begins with encoded runs");
        let series = &rest[..usize::from_le_bytes(*length)];
        (Self(bytemuck::pod_collect_to_vec(series)), length.len() + series.len())
    }
}

impl Series {
    #[inline]
    fn start_of(&self, index: usize) -> usize {
        self.start.wrapping_add(index.wrapping_mul(self.stride))
    }

    #[inline]
    fn run(&self, index: usize) -> Range<usize> {
        self.start_of(index)..self.start_of(index) + self.len
    }
}

/// Joins ranges that are worth reading at once, up to a length of `most`. Yields each span and how many ranges it has.
pub(super) fn joined(
    ranges: impl Iterator<Item = Range<usize>>,
    most: usize,
) -> impl Iterator<Item = (Range<usize>, usize)> {
    let mut ranges = ranges.peekable();
    std::iter::from_fn(move || {
        let (mut span, mut count) = (ranges.next()?, 1);
        while let Some(next) = ranges.next_if(|next| {
            (span.end..=span.end + LONGEST_GAP).contains(&next.start) && next.end - span.start <= most
        }) {
            (span.end, count) = (next.end, count + 1);
        }
        Some((span, count))
    })
}

/// Which bytes of a span some runs cover, as one bit for each.
pub(super) struct Coverage {
    span: Range<usize>,
    words: Vec<u64>,
}

impl Coverage {
    /// Each of the lists ascends.
    pub fn of<'r>(lists: impl Iterator<Item = &'r Runs> + Clone) -> Self {
        let spans = lists.clone().filter_map(Runs::span);
        let span = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
        let mut words = vec![0; span.len().div_ceil(64)];
        lists.flat_map(Runs::iter).for_each(|run| {
            let (first, last) = (run.start - span.start, run.end - 1 - span.start);
            let (head, tail) = (u64::MAX << (first % 64), u64::MAX >> (63 - last % 64));
            if first / 64 == last / 64 {
                words[first / 64] |= head & tail;
            } else {
                words[first / 64] |= head;
                words[first / 64 + 1..last / 64].fill(u64::MAX);
                words[last / 64] |= tail;
            }
        });
        Self { span, words }
    }

    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The longest ranges that are covered, in order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.find(true, end)?;
            end = self.find(false, start).unwrap_or(self.span.len());
            Some(self.span.start + start..self.span.start + end)
        })
    }

    /// The first bit with this value, from an index on.
    fn find(&self, value: bool, from: usize) -> Option<usize> {
        let mut mask = u64::MAX << (from % 64);
        self.words.iter().enumerate().skip(from / 64).find_map(|(index, &word)| {
            let matching = (if value { word } else { !word }) & std::mem::replace(&mut mask, u64::MAX);
            (matching != 0).then(|| 64 * index + matching.trailing_zeros() as usize)
        })
    }
}
