//! Finds which instructions must wait for which: a read for the last write, and a write for the last write
//! and the reads since.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Buffer, Instruction, Span};

/// Calls `visit` with each instruction and the indices of the earlier ones that it waits for.
pub(crate) fn for_each_with_hazards(
    instructions: &[Instruction],
    parts: usize,
    mut visit: impl FnMut(&Instruction, &[u32]),
) {
    let mut tracker = Tracker { parts, ..Tracker::default() };
    let mut signals = Vec::new();
    for (index, instruction) in (0..).zip(instructions) {
        tracker.current = index;
        match instruction {
            Instruction::Send { spans, .. } if spans.is_empty() => tracker.earlier.extend(&signals),
            Instruction::Receive { spans, .. } if spans.is_empty() => signals.push(index),
            Instruction::Send { spans, .. } => tracker.access(spans, &[]),
            Instruction::Receive { spans, .. } => tracker.access(&[], spans),
            &Instruction::ReceiveReduce { local: from, into, .. } | &Instruction::Copy { from, into } => {
                tracker.access(&[from], &[into]);
            }
            &Instruction::Reduce { left, right, into } => tracker.access(&[left, right], &[into]),
        }
        tracker.earlier.retain(|&other| other != index);
        tracker.earlier.sort_unstable();
        tracker.earlier.dedup();
        visit(instruction, &tracker.earlier);
        tracker.earlier.clear();
    }
}

#[derive(Default)]
struct Tracker {
    parts: usize,
    output: History,
    scratch: History,
    current: u32,
    /// What the current instruction waits for.
    earlier: Vec<u32>,
}

impl Tracker {
    fn access(&mut self, reads: &[Span], writes: &[Span]) {
        let accesses = reads.iter().map(|span| (span, false)).chain(writes.iter().map(|span| (span, true)));
        for (span, is_write) in accesses {
            let history = match span.buffer {
                Buffer::Input => continue,
                Buffer::Output => &mut self.output,
                Buffer::Scratch => &mut self.scratch,
            };
            for uses in history.over(span.extent(self.parts)) {
                self.earlier.extend(uses.writer);
                if is_write {
                    self.earlier.append(&mut uses.readers);
                    uses.writer = Some(self.current);
                } else {
                    uses.readers.push(self.current);
                }
            }
        }
    }
}

#[derive(Clone, Default)]
struct Uses {
    writer: Option<u32>,
    readers: Vec<u32>,
}

/// A buffer cut into stretches with the same uses, each keyed by its start.
#[derive(Default)]
struct History(BTreeMap<usize, Uses>);

impl History {
    /// The stretches that make up exactly `extent`.
    fn over(&mut self, extent: Range<usize>) -> impl Iterator<Item = &mut Uses> {
        for cut in [extent.start, extent.end] {
            match self.0.range(..=cut).next_back() {
                Some((&start, _)) if start == cut => {}
                before => drop(self.0.insert(cut, before.map(|(_, uses)| uses.clone()).unwrap_or_default())),
            }
        }
        self.0.range_mut(extent).map(|(_, uses)| uses)
    }
}
