//! All ranks' scripts as one compact graph, with sizes in place of slots.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::links::{Links, reach};
use super::symmetry::Symmetry;
use crate::algorithm::Algorithm;
use crate::algorithms::script;
use crate::hierarchy::{Hierarchy, Medium, Network, Place};
use crate::plan::{BlockView, Instruction, for_each_with_hazards};

/// The messages of all ranks on one level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Volume {
    /// How many there are.
    pub messages: u64,
    /// Their data, without headers.
    pub bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    /// To a rank, where the step with this index receives it.
    Send {
        to: u32,
        receive: u32,
    },
    /// With or without a reduction on the way.
    Receive {
        from: u32,
    },
    Compute,
}

pub(crate) struct CompiledStep {
    pub rank: u32,
    /// That rank's place among those of the program.
    pub core: u32,
    pub work: Work,
    /// The size of its data, in parts.
    pub parts: u32,
    /// Whether it is a send whose data an earlier one has written to shared memory.
    pub reuses_data: bool,
    pub waits_for: u32,
    unblocks: Range<u32>,
}

impl CompiledStep {
    /// Its seconds on the rank's core, apart from those that a message costs as it arrives.
    pub(super) fn seconds(&self, links: &Links<impl Network>, bytes: f64) -> f64 {
        match self.work {
            Work::Send { to, .. } if self.reuses_data => links.medium(self.rank, to).overhead(),
            Work::Send { to, .. } => links.medium(self.rank, to).overhead() + bytes / Medium::COPY_RATE,
            Work::Receive { .. } => bytes / Medium::COPY_RATE,
            Work::Compute => bytes / Medium::REDUCTION_RATE,
        }
    }
}

#[derive(Default)]
pub(crate) struct Program {
    pub steps: Vec<CompiledStep>,
    /// Each rank's steps.
    pub ranks: Vec<Range<usize>>,
    pub parts_per_block: usize,
    /// How many nodes each of its ranks stands for.
    pub copies: usize,
    edges: Vec<u32>,
}

impl Program {
    /// The steps of all ranks, or with a symmetry those of one node. `None` if there are more than `budget`, or a sample
    /// of the ranks suggests so.
    pub fn compile(
        hierarchy: &Hierarchy,
        algorithm: Algorithm,
        root: usize,
        symmetry: Option<Symmetry>,
        budget: usize,
    ) -> Option<Self> {
        let grouping = algorithm.grouping(hierarchy);
        let ranks: Vec<usize> =
            symmetry.map_or_else(|| (0..hierarchy.size()).collect(), |it| it.ranks().collect());
        let count = ranks.len();
        // Leaders have far more steps than the rest, so one rank alone could mislead.
        let steps_of =
            |index: usize| script(hierarchy, algorithm, ranks[index], root, false).instructions().len();
        if count > 2
            && [count / 2, count / 2 + 1, count - 1].iter().all(|&index| steps_of(index) > budget / count)
        {
            return None;
        }
        let copies = hierarchy.size() / count;
        let mut program = Self { parts_per_block: algorithm.parts(grouping), copies, ..Self::default() };
        // The end of each message that was seen first, until the other turns up.
        let mut unpaired: FxHashMap<([u32; 2], u32), u32> = FxHashMap::default();
        let mut edges = Vec::new();
        for (core, rank) in (0..).zip(ranks) {
            let script = script(hierarchy, algorithm, rank, root, false);
            let (rank, first) = (rank as u32, program.steps.len());
            if first + script.instructions().len() > budget {
                return None;
            }
            for_each_with_hazards(script.instructions(), script.parts(), |instruction, earlier| {
                let index = program.steps.len() as u32;
                let (work, parts, message) =
                    describe(instruction, rank, |position| grouping.rank_at(position) as u32);
                let waits_for = earlier.len() as u32;
                let reuses_data =
                    matches!(instruction, Instruction::Send { multicast: Some(it), .. } if !it.is_first);
                program.steps.push(CompiledStep {
                    rank,
                    core,
                    work,
                    parts,
                    reuses_data,
                    waits_for,
                    unblocks: 0..0,
                });
                edges.extend(earlier.iter().map(|&step| (first as u32 + step, index)));
                if let Some((ends, number)) = message {
                    let message = (symmetry.map_or(ends, |it| it.as_from_first_node(ends)), number);
                    match unpaired.remove(&message) {
                        Some(other) => program.pair(other, index),
                        None => drop(unpaired.insert(message, index)),
                    }
                }
            });
            program.ranks.push(first..program.steps.len());
            program.add_edges(&mut edges);
        }
        debug_assert!(unpaired.is_empty(), "the messages do not pair up");
        Some(program)
    }

    fn pair(&mut self, a: u32, b: u32) {
        for (step, other) in [(a, b), (b, a)] {
            if let Work::Send { receive, .. } = &mut self.steps[step as usize].work {
                *receive = other;
            }
        }
    }

    fn add_edges(&mut self, edges: &mut Vec<(u32, u32)>) {
        edges.sort_unstable();
        for run in edges.chunk_by(|a, b| a.0 == b.0) {
            let start = self.edges.len() as u32;
            self.edges.extend(run.iter().map(|edge| edge.1));
            self.steps[run[0].0 as usize].unblocks = start..self.edges.len() as u32;
        }
        edges.clear();
    }

    pub fn unblocked_by(&self, step: &CompiledStep) -> &[u32] {
        &self.edges[step.unblocks.start as usize..step.unblocks.end as usize]
    }

    /// The size of a step's data in a segment.
    pub fn bytes(&self, step: &CompiledStep, segment: usize) -> f64 {
        f64::from(step.parts) * segment as f64 / self.parts_per_block as f64
    }

    /// The seconds for which one segment occupies the busiest port or core.
    pub(super) fn bottleneck(&self, mut links: Links<impl Network>, segment: usize) -> f64 {
        let mut cores = vec![0.0; self.ranks.len()];
        for step in &self.steps {
            let (core, bytes) = (&mut cores[step.core as usize], self.bytes(step, segment));
            *core += step.seconds(&links, bytes);
            if let Work::Receive { from } = step.work {
                *core += links.medium(from, step.rank).overhead();
                links.charge(from, step.rank, bytes);
            }
        }
        cores.into_iter().fold(links.busiest(), f64::max)
    }

    /// The traffic on each level for blocks of `bytes`, cut into `segments`.
    pub fn volumes(&self, places: &[Place], bytes: usize, segments: usize) -> [Volume; 4] {
        let mut totals = [(0, 0); 4];
        for step in &self.steps {
            if let Work::Receive { from } = step.work {
                let (messages, parts) =
                    &mut totals[reach(places[from as usize], places[step.rank as usize]) as usize];
                *messages += segments as u128 * self.copies as u128;
                *parts += u128::from(step.parts) * self.copies as u128;
            }
        }
        let saturate = |count: u128| u64::try_from(count).unwrap_or(u64::MAX);
        totals.map(|(messages, parts)| Volume {
            messages: saturate(messages),
            bytes: saturate(parts * bytes as u128 / self.parts_per_block as u128),
        })
    }
}

/// An instruction's work, its size, and its message as ([from, to], number).
fn describe(
    instruction: &Instruction,
    rank: u32,
    rank_at: impl Fn(usize) -> u32,
) -> (Work, u32, Option<([u32; 2], u32)>) {
    let size = |views: &[BlockView]| views.iter().map(|view| view.all_parts() as u32).sum();
    match *instruction {
        Instruction::Send { to, message, ref views, .. } => {
            (Work::Send { to: rank_at(to), receive: 0 }, size(views), Some(([rank, rank_at(to)], message)))
        }
        Instruction::Receive { from, message, ref views } => {
            (Work::Receive { from: rank_at(from) }, size(views), Some(([rank_at(from), rank], message)))
        }
        Instruction::ReceiveReduce { from, message, into, .. } => {
            (Work::Receive { from: rank_at(from) }, size(&[into]), Some(([rank_at(from), rank], message)))
        }
        Instruction::Copy { into, .. } | Instruction::Reduce { into, .. } => {
            (Work::Compute, size(&[into]), None)
        }
    }
}
