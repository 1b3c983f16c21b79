//! One collective in flight: which segments are under way, and which of their steps are done.
//!
//! A plan describes one segment's trip through all levels. A run keeps a window of segments in flight, each
//! in a lane, which is what overlaps the levels.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;

use super::context::{Schedule, Started};
use super::requests::Owner;
use super::store::{EvenStore, Segment, Store, VariedStore};
use super::task::{Blocks, Operator, Outcome};
use crate::error::{Error, ErrorKind, Result};
use crate::frame::Header;
use crate::memory::{Owned, Payload, Span, SpanMut, allocate};

/// A frame has 16 bits for the segment and 16 for the message within it.
const MOST_SEGMENTS: usize = 1 << 16;
/// More scratch memory than this is not kept for the next collective.
const KEPT_SCRATCH_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, Copy, Default)]
struct Lane {
    segment: Segment,
    steps_left: usize,
}

/// A run's allocations, which the next run takes over.
#[derive(Default)]
pub(super) struct Workspace {
    lanes: Vec<Lane>,
    /// How many steps each step of each lane still waits for.
    waits: Vec<u32>,
    scratch: Option<(Owned, SpanMut<'static>)>,
}

impl Workspace {
    #[inline(always)]
    fn scratch(&mut self, bytes: usize) -> Result<SpanMut<'static>> {
        match &self.scratch {
            _ if bytes == 0 => Ok(SpanMut::empty()),
            Some((_, scratch)) if scratch.len() >= bytes => Ok(*scratch),
            _ => {
                let short =
                    || Error::new(ErrorKind::Io, format!("no memory for {bytes} bytes of working space"));
                Ok(self.scratch.insert(allocate::<u8>(bytes).ok_or_else(short)?).1)
            }
        }
    }
}

pub(super) struct Run {
    pub started: Started,
    pub schedule: Arc<Schedule>,
    pub store: Store,
    context: u64,
    operator: Option<Operator<'static>>,
    workspace: Box<Workspace>,
    elements: usize,
    segment_elements: usize,
    segments: usize,
    segments_started: usize,
    lanes_busy: usize,
}

impl Run {
    #[inline(always)]
    pub fn new(
        context: u64,
        started: Started,
        schedule: Arc<Schedule>,
        (blocks, operator): (Blocks<'static>, Option<Operator<'static>>),
        mut workspace: Box<Workspace>,
    ) -> Result<Self> {
        let (plan, element_size) = (&schedule.plan, started.element.size);
        let (mut elements, mut segment_elements, mut segments) = (0, 0, 1);
        let store = match blocks {
            Blocks::Even { block_bytes, input, output, .. } => {
                elements = block_bytes.checked_div(element_size).unwrap_or(0);
                segment_elements = elements;
                if block_bytes > schedule.segment_bytes {
                    let wanted = block_bytes.div_ceil(schedule.segment_bytes.max(1)).min(MOST_SEGMENTS);
                    segment_elements = elements.div_ceil(wanted);
                    segments = elements.div_ceil(segment_elements);
                }
                let scratch_blocks = segments.min(schedule.window) * plan.scratch_blocks() as usize;
                let scratch = workspace.scratch(scratch_blocks * segment_elements * element_size)?;
                let parts = plan.parts();
                Store::Even(EvenStore {
                    input,
                    output,
                    scratch,
                    block_bytes,
                    element_size,
                    segment_elements,
                    parts,
                })
            }
            Blocks::Varied { input, output } => {
                let scratch = vec![Payload::empty(); plan.scratch_blocks() as usize];
                Store::Varied(VariedStore { input, output, scratch })
            }
        };
        let lanes_busy = if plan.steps().is_empty() { 0 } else { segments.min(schedule.window) };
        workspace.lanes.resize(lanes_busy, Lane::default());
        workspace.waits.resize(lanes_busy * plan.steps().len(), 0);
        let segments_started = 0;
        Ok(Self {
            started,
            schedule,
            store,
            context,
            operator,
            workspace,
            elements,
            segment_elements,
            segments,
            segments_started,
            lanes_busy,
        })
    }

    /// Starts a segment in every lane.
    #[inline(always)]
    pub fn begin(&mut self, request: usize, ready: &mut VecDeque<Owner>) {
        for lane in 0..self.lanes_busy as u32 {
            self.begin_segment(Owner { lane, ..Owner::whole(request) }, ready);
        }
    }

    #[inline(always)]
    fn begin_segment(&mut self, owner: Owner, ready: &mut VecDeque<Owner>) {
        let (lane, index, steps) = (owner.lane as usize, self.segments_started, self.schedule.waits.len());
        self.segments_started += 1;
        let (first, size) = (index * self.segment_elements, self.started.element.size);
        let scratch_offset =
            lane * self.schedule.plan.scratch_blocks() as usize * self.segment_elements * size;
        let elements = self.segment_elements.min(self.elements - first);
        let segment = Segment { index, offset: first * size, elements, scratch_offset };
        self.workspace.lanes[lane] = Lane { segment, steps_left: steps };
        self.workspace.waits[lane * steps..][..steps].copy_from_slice(&self.schedule.waits);
        for &step in &self.schedule.first_steps {
            ready.push_back(Owner { step, ..owner });
        }
    }

    /// Notes a finished step and queues what it unblocks.
    #[inline(always)]
    pub fn step_done(&mut self, owner: Owner, ready: &mut VecDeque<Owner>) {
        let (lane, steps) = (owner.lane as usize, self.schedule.plan.steps());
        for &step in &steps[owner.step as usize].unblocks {
            let waits = &mut self.workspace.waits[lane * steps.len() + step as usize];
            *waits -= 1;
            if *waits == 0 {
                ready.push_back(Owner { step, ..owner });
            }
        }
        let steps_left = &mut self.workspace.lanes[lane].steps_left;
        *steps_left -= 1;
        if *steps_left == 0 && self.segments_started < self.segments {
            self.begin_segment(owner, ready);
        } else if *steps_left == 0 {
            self.lanes_busy -= 1;
        }
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.lanes_busy == 0
    }

    #[inline(always)]
    pub fn segment(&self, owner: Owner) -> Segment {
        self.workspace.lanes[owner.lane as usize].segment
    }

    /// The envelope of one of the plan's messages.
    #[inline(always)]
    pub fn envelope(&self, segment: &Segment, message: u32) -> Header {
        let mut header = Header::envelope(self.context, self.started.sequence, self.started.signature);
        header.step = (segment.index as u32) << 16 | message;
        header
    }

    /// Applies the operator, which is the program's code and may panic.
    #[inline]
    pub fn reduce(&self, left: Span<'_>, right: Span<'_>, into: SpanMut<'_>) -> Result<()> {
        let Some(operator) = &self.operator else {
            return Err(Error::invalid("a reduction needs an operator"));
        };
        catch_unwind(AssertUnwindSafe(|| operator.kernel().apply(left, right, into)))
            .map_err(|_| Error::other(format!("the operator {} panicked", operator.name)))
    }

    #[inline(always)]
    pub fn end(mut self) -> (Outcome, Box<Workspace>) {
        self.workspace.scratch.take_if(|(_, scratch)| scratch.len() > KEPT_SCRATCH_BYTES);
        let owned = match &self.store {
            Store::Even(_) => None,
            Store::Varied(store) => {
                Some(Box::new(store.output.iter().map(Payload::to_bytes).collect::<Vec<Bytes>>()) as Owned)
            }
        };
        (Outcome { owned, ..Outcome::default() }, self.workspace)
    }
}
