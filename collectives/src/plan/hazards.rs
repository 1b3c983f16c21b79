//! Finds which instructions must wait for which: a read for the last write, and a write for the last write
//! and the reads since.

use std::collections::BTreeMap;
use std::ops::Range;

use super::script::Instruction;
use super::step::Buffer;
use super::view::BlockView;

/// Calls `visit` with each instruction and the indices of the earlier ones that it waits for.
pub(crate) fn for_each_with_hazards(
    instructions: &[Instruction],
    parts: usize,
    mut visit: impl FnMut(&Instruction, &[u32]),
) {
    let mut tracker = Tracker::new(Numbering::best_for(instructions, parts));
    let (mut signals, mut receives) = (Vec::new(), Vec::new());
    for (index, instruction) in (0..).zip(instructions) {
        tracker.current = index;
        match instruction {
            Instruction::Send { views, .. } if views.is_empty() => tracker.earlier.extend(&signals),
            Instruction::Receive { views, .. } if views.is_empty() => signals.push(index),
            _ => for_each_access(instruction, |view, is_write| tracker.access(view, is_write)),
        }
        match *instruction {
            Instruction::Send { after: after @ 1.., .. } => {
                tracker.earlier.push(receives[after as usize - 1])
            }
            Instruction::Receive { .. } | Instruction::ReceiveReduce { .. } => receives.push(index),
            _ => {}
        }
        tracker.earlier.retain(|&other| other != index);
        tracker.earlier.sort_unstable();
        tracker.earlier.dedup();
        visit(instruction, &tracker.earlier);
        tracker.earlier.clear();
    }
}

/// Calls `visit` with each view that is read, then with each that is written, and says which.
fn for_each_access(instruction: &Instruction, mut visit: impl FnMut(BlockView, bool)) {
    let (reads, writes): (&[BlockView], &[BlockView]) = match *instruction {
        Instruction::Send { ref views, .. } => (views, &[]),
        Instruction::Receive { ref views, .. } => (&[], views),
        Instruction::ReceiveReduce { local: from, into, .. } | Instruction::Copy { from, into } => {
            (&[from], &[into])
        }
        Instruction::Reduce { left, right, into } => (&[left, right], &[into]),
    };
    reads.iter().for_each(|&view| visit(view, false));
    writes.iter().for_each(|&view| visit(view, true));
}

/// An order of all the parts of a buffer, in which a script's views are few ranges.
#[derive(Clone, Copy)]
enum Numbering {
    /// Block after block, each of this many parts.
    ByBlock(usize),
    /// The first part of this many blocks, then the second: for scripts that move one part of many blocks.
    ByPart(usize),
}

impl Numbering {
    fn best_for(instructions: &[Instruction], parts: usize) -> Self {
        let (mut blocks, mut has_stripes) = (0, false);
        for instruction in instructions {
            for_each_access(instruction, |view, _| {
                blocks = blocks.max(view.block_range().end);
                has_stripes |= view.blocks() > 1 && view.part_range().len() < parts;
            });
        }
        if has_stripes { Self::ByPart(blocks) } else { Self::ByBlock(parts) }
    }

    fn for_each_extent(self, view: BlockView, mut visit: impl FnMut(Range<usize>)) {
        let (blocks, parts) = (view.block_range(), view.part_range());
        match self {
            Self::ByBlock(size) => {
                visit(blocks.start * size + parts.start..(blocks.end - 1) * size + parts.end)
            }
            Self::ByPart(size) => {
                parts.for_each(|part| visit(part * size + blocks.start..part * size + blocks.end))
            }
        }
    }
}

struct Tracker {
    numbering: Numbering,
    output: History,
    scratch: History,
    current: u32,
    /// What the current instruction waits for.
    earlier: Vec<u32>,
}

impl Tracker {
    fn new(numbering: Numbering) -> Self {
        Self {
            numbering,
            output: History::default(),
            scratch: History::default(),
            current: 0,
            earlier: Vec::new(),
        }
    }

    fn access(&mut self, view: BlockView, is_write: bool) {
        let history = match view.buffer {
            Buffer::Input => return,
            Buffer::Output => &mut self.output,
            Buffer::Scratch => &mut self.scratch,
        };
        self.numbering.for_each_extent(view, |extent| {
            for uses in history.over(extent) {
                self.earlier.extend(uses.writer);
                if is_write {
                    self.earlier.append(&mut uses.readers);
                    uses.writer = Some(self.current);
                } else {
                    uses.readers.push(self.current);
                }
            }
        });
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
