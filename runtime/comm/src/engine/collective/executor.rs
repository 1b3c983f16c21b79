//! Starts collectives, and turns each step whose turn has come into a message, a copy or a reduction.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tierlink_collectives::Action;
use tierlink_control::{Settings, Transport};

use super::context::Contexts;
use super::deferred::DueReduction;
use super::run::Run;
use super::sequential::SequentialStep;
use super::signature::LocalCall;
use super::store::VariedStore;
use crate::engine::message::{Envelope, Key, Messages, SendOptions, Target};
use crate::engine::pool::Pool;
use crate::engine::request::{Callback, Failure, Owner, Purpose, RequestId, Requests, StepId};
use crate::engine::task::{Collective, Outcome, Reduction, Sink, Stage, Turn};
use crate::error::{CallSite, Error, Result};
use crate::frame::{Header, Signature};
use crate::group::{Group, Identity};
use crate::link::MulticastId;
use crate::memory::{Block, Owned, allocate};

/// How many collectives a rank may have unfinished on one communicator. Each holds memory here, and its requests to send
/// do at its peers. A limit on all together would deadlock ranks that use communicators in different orders.
pub(crate) const MOST_UNFINISHED: usize = 1 << 14;
/// How many idle runs keep their scratch memory for the next collective, and how much each keeps at most.
const RUNS_WITH_SCRATCH: usize = 4;
const KEPT_SCRATCH_BYTES: usize = 32 << 20;

pub(crate) struct Collectives {
    identity: Identity,
    transport: Transport,
    synchronous_sends: bool,
    contexts: Contexts,
    runs: Pool<Run>,
    runs_begun: u64,
    /// Steps whose turn has come.
    ready: VecDeque<StepId>,
    /// By context and sequence, who was first to send for a collective that we have yet to call, and as what.
    early: FxHashMap<(u64, u32), (usize, Signature)>,
}

impl Collectives {
    pub fn new(identity: Identity, settings: &Settings) -> Self {
        Self {
            identity,
            transport: settings.transport,
            synchronous_sends: settings.synchronous_sends,
            contexts: Contexts::default(),
            runs: Pool::default(),
            runs_begun: 0,
            ready: VecDeque::new(),
            early: FxHashMap::default(),
        }
    }

    pub fn open_context(&mut self, id: u64, group: Arc<Group>) {
        self.contexts.open(id, group, self.transport);
    }

    pub fn drop_context(&mut self, id: u64) {
        self.contexts.note_dropped(id);
        // A loss or a revocation may have kept us from making these calls.
        self.early.retain(|&(context, _), _| context != id);
    }

    /// Whether the program still has the communicator.
    pub fn is_open(&self, context: u64) -> bool {
        self.contexts.is_open(context)
    }

    pub fn group_of(&self, context: u64) -> Option<&Group> {
        self.contexts.get(context).map(|context| &*context.schedules.group)
    }

    pub fn call_of(&self, run: usize) -> &LocalCall {
        &self.runs[run].call
    }

    /// Whether so many are unfinished on a communicator that another must wait before it starts.
    #[inline(always)]
    pub fn has_too_many(&self, context: u64) -> bool {
        self.runs.in_use() >= MOST_UNFINISHED
            && self.contexts.get(context).is_some_and(|context| context.unfinished >= MOST_UNFINISHED)
    }

    #[inline(always)]
    fn slot_of(&self, context: u64) -> Result<usize> {
        self.contexts.slot_of(context).ok_or_else(|| Error::invalid("the communicator is closed"))
    }

    pub fn reserve_turn(&mut self, context: u64) -> Result<Turn> {
        let slot = self.slot_of(context)?;
        Ok(Turn(self.contexts[slot].order.take_sequence()))
    }

    /// Gives a collective its turn, and returns its steps and the header of their messages. With `None` they cannot be run
    /// one after another, and nothing has happened.
    #[inline(always)]
    pub fn begin_sequentially(
        &mut self,
        site: CallSite,
        context_id: u64,
        collective: &mut Collective<'_>,
    ) -> Option<(&[(u32, SequentialStep)], Header)> {
        let is_deferred = collective.operator.as_ref().is_some_and(|operator| operator.kernel.is_none());
        if is_deferred || collective.options.turn.is_some() || !self.early.is_empty() {
            return None;
        }
        let slot = self.contexts.slot_of(context_id)?;
        let context = &mut self.contexts[slot];
        let schedule = context.schedules.get(collective, &self.identity).ok()?;
        let is_one_segment = collective.blocks.block_bytes()? <= schedule.segment_bytes;
        let steps = schedule.sequential.as_deref().filter(|_| is_one_segment)?;
        let call = LocalCall::new(collective, schedule, context.order.take_sequence(), site);
        context.order.remember(call);
        collective.options.turn = Some(Turn(call.sequence));
        Some((steps, Header::envelope(context_id, call.sequence, call.signature)))
    }

    /// Opens a request whose first steps are ready. After an error the collective has not been called.
    #[inline(always)]
    pub fn start(
        &mut self,
        requests: &mut Requests,
        site: CallSite,
        context_id: u64,
        collective: &mut Collective<'static>,
    ) -> Result<(RequestId, Result<(), Failure>)> {
        let slot = self.slot_of(context_id)?;
        let context = &mut self.contexts[slot];
        let schedule = context.schedules.get(collective, &self.identity)?;
        let mut call = LocalCall::new(collective, schedule, 0, site);

        let index = self.runs.acquire(|| Run::new(call, schedule.clone()));
        let run = &mut self.runs[index];
        if !Arc::ptr_eq(&run.schedule, schedule) {
            run.schedule = schedule.clone();
        }
        call.sequence = collective.options.turn.map_or_else(|| context.order.take_sequence(), |turn| turn.0);
        run.call = call;
        run.context_id = context_id;
        run.context_slot = slot;
        run.first_segment = 0;
        context.order.remember(call);
        context.unfinished += 1;
        let request = requests.open(site, context_id, Purpose::Collective { run: index });
        if let Some(recorder) = &mut requests.recorder {
            let group = &run.schedule.group;
            recorder.planned(tierlink_trace_format::Collective {
                operation: collective.operation.name(),
                request: request.index() as u32,
                context: context_id,
                sequence: call.sequence,
                size: group.members().len() as u32,
                first: group.members()[0] as u32,
                member: group.own_rank() as u32,
                root: collective.root as u32,
                block_bytes: collective.blocks.block_bytes(),
            });
        }
        // In this order, so that the operator is taken whatever fails, and is never dropped under the engine's lock.
        let begun = self.begin(requests, request.index(), index, collective);
        let begun = self.check_against_early(context_id, &call).and(begun);
        Ok((request, begun))
    }

    #[inline(always)]
    fn begin(
        &mut self,
        requests: &mut Requests,
        request: usize,
        index: usize,
        collective: &mut Collective<'static>,
    ) -> Result<(), Failure> {
        let run = &mut self.runs[index];
        self.runs_begun += 1;
        run.serial = self.runs_begun;
        run.prepare(collective).map_err(|error| Failure::Request(request, error))?;
        run.begin(request, &mut self.ready);
        if collective.options.steps_done > 0 {
            run.skip(request, collective.options.steps_done, &mut self.ready);
        }
        self.end_if_done(requests, request, index)
    }

    /// Compares a message that no step has asked for yet with our own call, now or when we make that.
    pub fn check_unexpected(&mut self, envelope: Envelope<'_>) -> Result<(), Failure> {
        let (id, sequence, theirs) =
            (envelope.header.context(), envelope.header.tag, envelope.header.signature);
        let Some(context) = self.contexts.get(id).filter(|context| context.order.has_started(sequence))
        else {
            self.early.entry((id, sequence)).or_insert((envelope.from, theirs));
            return Ok(());
        };
        match context.order.recent_call(sequence) {
            Some(ours) if ours.conflicts_with(theirs) => {
                Err(Failure::Engine(ours.disagreement(&self.identity, envelope.from, theirs)))
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn check_against_early(&mut self, context_id: u64, ours: &LocalCall) -> Result<(), Failure> {
        if self.early.is_empty() {
            return Ok(());
        }
        match self.early.remove(&(context_id, ours.sequence)) {
            Some((peer, theirs)) if ours.conflicts_with(theirs) => {
                Err(Failure::Engine(ours.disagreement(&self.identity, peer, theirs)))
            }
            _ => Ok(()),
        }
    }

    /// Ranks that disagree on a collective have lost the order of all later ones, so the engine stops, unless their plans
    /// can still run to the end.
    #[cold]
    pub fn on_mismatch(
        &mut self,
        requests: &mut Requests,
        step: StepId,
        source: usize,
        theirs: Signature,
    ) -> Result<(), Failure> {
        let index = run_of(requests, step);
        let run = &mut self.runs[index];
        let error = run.call.disagreement(&self.identity, source, theirs);
        if !run.call.can_end_with(theirs) {
            return Err(Failure::Engine(error));
        }
        run.mismatch.get_or_insert(error);
        self.step_done(requests, index, step)
    }

    #[inline(always)]
    pub fn next_ready_step(&mut self) -> Option<StepId> {
        self.ready.pop_front()
    }

    pub fn start_step(
        &mut self,
        requests: &mut Requests,
        messages: &mut Messages,
        step: StepId,
    ) -> Result<(), Failure> {
        let index = run_of(requests, step);
        let run = &mut self.runs[index];
        let (segment, members, even) = (run.segment(step), run.schedule.group.members(), &run.even);
        let failed = |error| Failure::Request(step.request(), error);
        let (from, message, sink) = match run.schedule.plan.steps()[step.index as usize].action {
            Action::Send { to, message, ref slots, multicast } => {
                let payload = match &mut run.varied {
                    None => even.payload(&segment, slots),
                    Some(varied) => varied.payload(slots),
                };
                let (to, header) = (members[to as usize], run.header(&segment, message));
                let options = SendOptions {
                    synchronous: self.synchronous_sends,
                    is_blocking: false,
                    awaits_receiver: run.schedule.is_round_trip,
                    multicast: multicast.map(|number| MulticastId {
                        serial: run.serial,
                        segment: segment.index,
                        number,
                    }),
                };
                let transfer = messages.transfer_for(to, &payload, options);
                if !options.synchronous && messages.send_at_once(requests, to, header, &payload, transfer) {
                    return self.step_done(requests, index, step);
                }
                messages.send(requests, to, header, payload, options, Owner::Step(step));
                return Ok(());
            }
            Action::Receive { from, message, ref slots } => match run.varied {
                None => (from, message, even.sink(&segment, slots)),
                Some(_) => (from, message, Sink::Allocate(allocate::<u8>)),
            },
            Action::ReceiveReduce { from, message, .. } if run.defers => {
                (from, message, Sink::Allocate(allocate::<u8>))
            }
            Action::Reduce { .. } if run.defers => return self.defer(requests, index, step, Vec::new()),
            Action::ReceiveReduce { from, message, local, into, local_first } => {
                let (local, into) = (even.read(&segment, local), even.write(&segment, into));
                let kernel = even.kernel().map_err(failed)?;
                (from, message, Sink::Reduce(Reduction { kernel, local, into, local_first }))
            }
            Action::Copy { from, into } => {
                match &mut run.varied {
                    None => even.write(&segment, into).write(even.read(&segment, from)),
                    Some(varied) => *varied.block(into) = varied.block(from).clone(),
                }
                return self.step_done(requests, index, step);
            }
            Action::Reduce { left, right, into } => {
                let (left, right) = (even.read(&segment, left), even.read(&segment, right));
                even.kernel()
                    .and_then(|kernel| kernel.try_apply(left, right, even.write(&segment, into)))
                    .map_err(failed)?;
                return self.step_done(requests, index, step);
            }
        };
        let key = Key::of_message(members[from as usize], &run.header(&segment, message));
        messages.post(
            requests,
            key,
            Target { owner: Owner::Step(step), signature: run.call.signature, sink },
        );
        Ok(())
    }

    /// A step's message has left or arrived. Varied blocks and a caller's operands arrive in a `vector` of their own.
    #[inline]
    pub fn on_transferred(
        &mut self,
        requests: &mut Requests,
        step: StepId,
        source: usize,
        vector: Option<Owned>,
    ) -> Result<(), Failure> {
        let index = run_of(requests, step);
        match vector {
            None => self.step_done(requests, index, step),
            Some(message) => self.on_vector(requests, index, step, source, message),
        }
    }

    fn on_vector(
        &mut self,
        requests: &mut Requests,
        index: usize,
        step: StepId,
        source: usize,
        message: Owned,
    ) -> Result<(), Failure> {
        let run = &mut self.runs[index];
        let message = *message.downcast::<Vec<u8>>().expect("a step allocates bytes");
        if run.deferred_bytes(step) == Some(message.len()) {
            return self.defer(requests, index, step, message);
        }
        if let Action::Receive { slots, .. } = &run.schedule.plan.steps()[step.index as usize].action
            && run.varied.as_mut().is_some_and(|varied| varied.unpack(slots, message.into()))
        {
            return self.step_done(requests, index, step);
        }
        let message = format!("{} sent blocks that do not fit the call", self.identity.who(source));
        Err(Failure::Engine(Error::mismatch(message)))
    }

    fn defer(
        &mut self,
        requests: &mut Requests,
        index: usize,
        step: StepId,
        received: Vec<u8>,
    ) -> Result<(), Failure> {
        if !self.runs[index].defer(step, received) {
            return self.step_done(requests, index, step);
        }
        requests.note_change();
        Ok(())
    }

    /// The reductions that a request's caller has yet to take, if it is an unfinished collective.
    #[inline]
    pub fn due_reductions(&mut self, requests: &Requests, id: RequestId) -> Option<&mut Vec<DueReduction>> {
        match requests.at(requests.pending(id)?).purpose {
            Purpose::Collective { run } => Some(&mut self.runs[run].due),
            _ => None,
        }
    }

    /// The request may have failed while its caller was applying the operator.
    pub fn finish_reduction(
        &mut self,
        requests: &mut Requests,
        id: RequestId,
        reduction: &DueReduction,
    ) -> Result<(), Failure> {
        if requests.pending(id) != Some(reduction.step.request()) {
            return Ok(());
        }
        let index = run_of(requests, reduction.step);
        self.runs[index].store_result(reduction);
        self.step_done(requests, index, reduction.step)
    }

    #[inline]
    fn step_done(&mut self, requests: &mut Requests, index: usize, step: StepId) -> Result<(), Failure> {
        self.runs[index].step_done(step, &mut self.ready);
        self.end_if_done(requests, step.request(), index)
    }

    #[inline(always)]
    fn end_if_done(&mut self, requests: &mut Requests, request: usize, index: usize) -> Result<(), Failure> {
        let run = &mut self.runs[index];
        if !run.is_done() {
            return Ok(());
        }
        if let Some(mismatch) = run.mismatch.take() {
            return Err(Failure::Request(request, mismatch));
        }
        if run.varied.is_some() {
            return self.end_varied_stage(requests, request, index);
        }
        let owned = run.even.take_output().map(|vector| vector as Owned);
        self.release(requests, index);
        requests.finish(request, Ok(Outcome { owned, ..Outcome::default() }));
        Ok(())
    }

    /// Finishes the request, or begins its next stage.
    #[inline(never)]
    fn end_varied_stage(
        &mut self,
        requests: &mut Requests,
        request: usize,
        index: usize,
    ) -> Result<(), Failure> {
        let run = &mut self.runs[index];
        let VariedStore { output, then, .. } = run.varied.take().expect("the caller has checked");
        let failed = |error| Failure::Request(request, error);
        let blocks: Vec<_> =
            output.into_iter().map(Block::into_bytes).collect::<Result<_>>().map_err(failed)?;
        let stage = match then {
            Some(then) => then(blocks).map_err(failed)?,
            None => Stage::Done(Box::new(blocks)),
        };
        match stage {
            Stage::Done(owned) => {
                self.release(requests, index);
                requests.finish(request, Ok(Outcome { owned: Some(owned), ..Outcome::default() }));
                Ok(())
            }
            Stage::Then(mut next) => {
                let schedules = &mut self.contexts[run.context_slot].schedules;
                run.schedule = schedules.get(&next, &self.identity).map_err(failed)?.clone();
                // Varied blocks are one segment.
                run.first_segment += 1;
                self.begin(requests, request, index, &mut next)
            }
        }
    }

    /// Ends the collectives among requests that have failed, once their transfers have been abandoned.
    #[cold]
    pub fn abandon(&mut self, requests: &mut Requests, sorted_failures: &[usize]) {
        self.ready.retain(|step| sorted_failures.binary_search(&step.request()).is_err());
        for &request in sorted_failures {
            if let Purpose::Collective { run } = requests.at(request).purpose {
                self.runs[run].varied = None;
                self.runs[run].due.clear();
                self.runs[run].mismatch = None;
                self.runs[run].even.take_output();
                self.release(requests, run);
            }
        }
    }

    #[inline(always)]
    fn release(&mut self, requests: &mut Requests, index: usize) {
        self.runs.release(index);
        let has_many_idle = self.runs.idle() > RUNS_WITH_SCRATCH;
        let run = &mut self.runs[index];
        if let Some(operator) = run.even.release_operator() {
            requests.callbacks.push(Callback::DropOperator(operator));
        }
        if has_many_idle || run.even.scratch_bytes() > KEPT_SCRATCH_BYTES {
            run.even.drop_scratch();
        }
        self.contexts.note_ended(run.context_slot);
    }
}

#[inline(always)]
fn run_of(requests: &Requests, step: StepId) -> usize {
    match requests.at(step.request()).purpose {
        Purpose::Collective { run } => run,
        _ => unreachable!("a collective's steps are dropped when it ends"),
    }
}
