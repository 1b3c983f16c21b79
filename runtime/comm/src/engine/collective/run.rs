//! One collective in flight: which segments are under way, and which of their steps are done.
//!
//! A plan describes one segment's trip through all levels. A run keeps a window of segments in flight, each
//! in a lane, which is what overlaps the levels.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use super::deferred::DueReduction;
use super::schedule::Schedule;
use super::signature::{LocalCall, SPOILED};
use super::store::{EvenStore, Segment, VariedStore};
use crate::engine::request::StepId;
use crate::engine::task::{Blocks, Collective};
use crate::error::{Error, Result};
use crate::frame::Header;
use crate::memory::Block;

/// A header has 16 bits for the segment, and 16 for the message within it.
const SEGMENT_NUMBERS: usize = 1 << 16;

#[derive(Debug, Clone, Copy, Default)]
struct Lane {
    segment: Segment,
    steps_left: usize,
}

/// A record that one collective after another uses, so that a small one allocates nothing.
pub(super) struct Run {
    pub call: LocalCall,
    /// Differs for each stage of each collective that this rank runs.
    pub serial: u64,
    pub context_id: u64,
    pub context_slot: usize,
    pub schedule: Arc<Schedule>,
    pub even: EvenStore,
    /// Takes the place of `even` where each block has a length of its own.
    pub varied: Option<VariedStore>,
    /// The number that headers give the first segment. The stages of a request go on counting.
    pub first_segment: u32,
    /// Whether the caller applies the operator, and the reductions that it has yet to take.
    pub defers: bool,
    pub due: Vec<DueReduction>,
    /// What spoils the result. The run goes on, so that the other ranks' runs end too, and then fails with this.
    pub mismatch: Option<Error>,
    elements: usize,
    segments: usize,
    segments_started: usize,
    lanes_busy: usize,
    lanes: Vec<Lane>,
    /// How many steps each step of each lane still waits for.
    waits: Vec<u32>,
}

impl Run {
    pub fn new(call: LocalCall, schedule: Arc<Schedule>) -> Self {
        Self {
            call,
            serial: 0,
            context_id: 0,
            context_slot: 0,
            schedule,
            even: EvenStore::default(),
            varied: None,
            first_segment: 0,
            defers: false,
            due: Vec::new(),
            mismatch: None,
            elements: 0,
            segments: 0,
            segments_started: 0,
            lanes_busy: 0,
            lanes: Vec::new(),
            waits: Vec::new(),
        }
    }

    /// Takes the operator and the blocks of a collective, once the public fields above are set for it.
    #[inline(always)]
    pub fn prepare(&mut self, collective: &mut Collective<'static>) -> Result<()> {
        self.defers = collective.operator.as_ref().is_some_and(|operator| operator.kernel.is_none());
        self.even.set_operator(collective.operator.as_mut().and_then(|operator| operator.kernel.take()));
        self.cut_into_segments(collective.blocks.block_bytes().unwrap_or(0), cutting_unit(collective));
        let plan = &self.schedule.plan;
        match &mut collective.blocks {
            Blocks::Even { input, output, .. } => self.even.borrow_buffers(*input, *output),
            Blocks::Uneven { input, output, .. } => self.even.borrow_uneven(*input, take(output)),
            Blocks::Owned { vector, .. } => {
                self.even.own_buffer(vector.take().expect("a task is started once"))
            }
            Blocks::Varied { input, output, then } => {
                let scratch = vec![Block::empty(); plan.scratch_blocks() as usize];
                self.varied = Some(VariedStore {
                    input: take(input),
                    output: take(output),
                    scratch,
                    then: then.take(),
                });
            }
        }
        let lanes = self.segments.min(self.schedule.window);
        let segment_bytes = self.even.segment_elements * self.even.element_size;
        self.even.reserve_scratch(lanes * plan.scratch_blocks() as usize * segment_bytes)?;
        self.segments_started = 0;
        self.lanes_busy = if plan.steps().is_empty() { 0 } else { lanes };
        if self.lanes.len() < self.lanes_busy || self.waits.len() < self.lanes_busy * plan.steps().len() {
            self.lanes.resize(self.lanes_busy, Lane::default());
            self.waits.resize(self.lanes_busy * plan.steps().len(), 0);
        }
        Ok(())
    }

    #[inline(always)]
    fn cut_into_segments(&mut self, block_bytes: usize, element_size: usize) {
        let parts = self.schedule.plan.parts();
        self.elements = block_bytes.checked_div(element_size).unwrap_or(0);
        self.segments = 1;
        self.even.segment_elements = self.elements;
        if block_bytes > self.schedule.segment_bytes {
            let most = SEGMENT_NUMBERS - self.first_segment as usize;
            let wanted = block_bytes.div_ceil(self.schedule.segment_bytes.max(1)).min(most);
            // With fewer elements than parts, some leaders would own nothing and the others too much.
            self.even.segment_elements =
                self.elements.div_ceil(wanted).max(self.elements.min(parts as usize));
            self.segments = self.elements.div_ceil(self.even.segment_elements);
        }
        self.even.block_bytes = block_bytes;
        self.even.element_size = element_size;
        self.even.parts = parts;
    }

    /// Starts a segment in every lane.
    #[inline(always)]
    pub fn begin(&mut self, request: usize, ready: &mut VecDeque<StepId>) {
        for lane in 0..self.lanes_busy as u32 {
            self.begin_segment(StepId { request: request as u32, lane, index: 0 }, ready);
        }
    }

    /// Passes over the first so many sequential steps of a run that has just begun, and has all of `ready` to itself.
    pub fn skip(&mut self, request: usize, count: usize, ready: &mut VecDeque<StepId>) {
        let schedule = self.schedule.clone();
        for &(index, _) in schedule.sequential.iter().flatten().take(count) {
            ready.retain(|step| step.index != index);
            self.step_done(StepId { request: request as u32, lane: 0, index }, ready);
        }
    }

    #[inline(always)]
    fn begin_segment(&mut self, step: StepId, ready: &mut VecDeque<StepId>) {
        let (lane, index, steps) = (step.lane as usize, self.segments_started, self.schedule.waits.len());
        self.segments_started += 1;
        let (first, size) = (index * self.even.segment_elements, self.even.element_size);
        let scratch_offset =
            lane * self.schedule.plan.scratch_blocks() as usize * self.even.segment_elements * size;
        let elements = self.even.segment_elements.min(self.elements - first);
        let segment = Segment { index, offset: first * size, elements, scratch_offset };
        self.lanes[lane] = Lane { segment, steps_left: steps };
        self.waits[lane * steps..][..steps].copy_from_slice(&self.schedule.waits);
        for &next in &self.schedule.first_steps {
            ready.push_back(StepId { index: next, ..step });
        }
    }

    /// Notes a finished step and queues what it unblocks.
    #[inline(always)]
    pub fn step_done(&mut self, step: StepId, ready: &mut VecDeque<StepId>) {
        let (lane, steps) = (step.lane as usize, self.schedule.plan.steps());
        for &next in &steps[step.index as usize].unblocks {
            let waits = &mut self.waits[lane * steps.len() + next as usize];
            *waits -= 1;
            if *waits == 0 {
                ready.push_back(StepId { index: next, ..step });
            }
        }
        let steps_left = &mut self.lanes[lane].steps_left;
        *steps_left -= 1;
        if *steps_left == 0 && self.segments_started < self.segments {
            self.begin_segment(step, ready);
        } else if *steps_left == 0 {
            self.lanes_busy -= 1;
        }
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.lanes_busy == 0
    }

    #[inline(always)]
    pub fn segment(&self, step: StepId) -> Segment {
        self.lanes[step.lane as usize].segment
    }

    /// The header of one of the plan's messages.
    #[inline(always)]
    pub fn header(&self, segment: &Segment, message: u32) -> Header {
        let mut header = Header::envelope(self.context_id, self.call.sequence, self.call.signature);
        if self.mismatch.is_some() {
            header.signature.algorithm |= SPOILED;
        }
        header.step = (self.first_segment + segment.index as u32) << 16 | message;
        header
    }
}

/// The bytes that stay together when a block is cut. Only an operator needs whole elements, however large.
#[inline(always)]
fn cutting_unit(collective: &Collective<'_>) -> usize {
    let size = collective.element.size;
    if collective.operator.is_some() { size } else { 1 << size.trailing_zeros().min(3) }
}
