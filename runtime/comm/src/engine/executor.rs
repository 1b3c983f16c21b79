//! Runs plans: turns each step whose turn has come into a message, a copy or a reduction.

use tierlink_collectives::Action;

use super::Core;
use super::context::Started;
use super::matching::Key;
use super::receive::Target;
use super::requests::{Owner, Purpose, RequestId};
use super::run::Run;
use super::signature::signature_of;
use super::store::Store;
use super::task::{Collective, Outcome, Sink};
use crate::error::{CallSite, Error, ErrorKind, Result};
use crate::memory::{Owned, allocate};

/// How many idle workspaces are kept.
const KEPT_WORKSPACES: usize = 4;

impl Core {
    #[inline]
    pub(super) fn start_collective(
        &mut self,
        call: CallSite,
        id: u64,
        collective: Collective<'static>,
        kept: Option<Owned>,
    ) -> Result<RequestId> {
        let context =
            self.contexts.get_mut(&id).ok_or_else(|| Error::invalid("the communicator is closed"))?;
        let schedule = context.schedule(&collective, &self.placement)?;
        let started = Started {
            sequence: context.next_sequence,
            signature: signature_of(&collective, schedule.algorithm),
            element: collective.element,
            operator: collective.operator.as_ref().map(|operator| operator.name),
            call,
        };
        context.note_started(started);
        if !self.early.is_empty() {
            self.check_against_early(id, &started)?;
        }
        let workspace = self.workspaces.pop().unwrap_or_default();
        let run = self.runs.insert(Run::new(
            id,
            started,
            schedule,
            (collective.blocks, collective.operator),
            workspace,
        )?);
        let request = self.requests.open(call, id, Purpose::Collective { run }, kept);
        self.runs[run].begin(request.index(), &mut self.ready);
        self.end_if_done(run, request.index());
        Ok(request)
    }

    /// The collective that a message belongs to, if any.
    #[inline(always)]
    pub(super) fn run_of(&self, owner: Owner) -> Option<&Run> {
        match self.requests.at(owner.request()).purpose {
            Purpose::Collective { run } => Some(&self.runs[run]),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn run_ready_steps(&mut self) {
        while let Some(owner) = self.ready.pop_front() {
            self.start_step(owner);
        }
    }

    fn start_step(&mut self, owner: Owner) {
        let Purpose::Collective { run: index } = self.requests.at(owner.request()).purpose else { return };
        let run = &mut self.runs[index];
        let (segment, members) = (run.segment(owner), run.schedule.group.members());
        let (from, message, sink) =
            match (&run.schedule.plan.steps()[owner.step as usize].action, &mut run.store) {
                (Action::Send { to, message, slots }, store) => {
                    let payload = match store {
                        Store::Even(store) => store.pack(&segment, slots),
                        Store::Varied(store) => store.pack(slots),
                    };
                    let (to, envelope) = (members[*to as usize], run.envelope(&segment, *message));
                    if !self.synchronous_sends && self.send_at_once(to, envelope, payload.bytes()) {
                        return self.step_done(index, owner);
                    }
                    return self.send(to, envelope, payload, self.synchronous_sends, owner);
                }
                (Action::Receive { from, message, slots }, store) => {
                    let landing =
                        if let Store::Even(store) = store { store.landing(&segment, slots) } else { None };
                    (*from, *message, landing.map_or(Sink::Fresh(allocate::<u8>), Sink::Buffer))
                }
                (&Action::ReceiveReduce { from, message, local, into, local_first }, Store::Even(store)) => {
                    let (local, into) = (store.read(&segment, local), store.write(&segment, into));
                    (from, message, Sink::Reduce { local, into, local_first })
                }
                (&Action::Copy { from, into }, store) => {
                    match store {
                        Store::Even(store) => store.write(&segment, into).write(store.read(&segment, from)),
                        Store::Varied(store) => *store.block(into) = store.block(from).clone(),
                    }
                    return self.step_done(index, owner);
                }
                (&Action::Reduce { left, right, into }, Store::Even(store)) => {
                    let (left, right) = (store.read(&segment, left), store.read(&segment, right));
                    let into = store.write(&segment, into);
                    return match run.reduce(left, right, into) {
                        Ok(()) => self.step_done(index, owner),
                        Err(error) => self.fail(&[owner.request()], &error),
                    };
                }
                (Action::Reduce { .. } | Action::ReceiveReduce { .. }, Store::Varied(_)) => {
                    return self.fail(
                        &[owner.request()],
                        &Error::invalid("blocks of varied lengths cannot be reduced"),
                    );
                }
            };
        let key = Key::of_message(members[from as usize], &run.envelope(&segment, message));
        self.post(key, Target { owner, sink });
    }

    /// A step's message has left or arrived.
    #[inline]
    pub(super) fn step_transferred(&mut self, index: usize, owner: Owner, outcome: Outcome) {
        if let Some(message) = outcome.owned
            && !self.unpack(index, owner, message)
        {
            let message = format!("{} sent blocks that do not fit the call", self.who(outcome.source));
            return self.stop(Error::new(ErrorKind::Mismatch, message));
        }
        self.step_done(index, owner);
    }

    /// Spreads a message that was received whole over its step's slots.
    fn unpack(&mut self, index: usize, owner: Owner, message: Owned) -> bool {
        let run = &mut self.runs[index];
        let segment = run.segment(owner);
        let action = &run.schedule.plan.steps()[owner.step as usize].action;
        let (Action::Receive { slots, .. }, Ok(message)) = (action, message.downcast::<Vec<u8>>()) else {
            return false;
        };
        match &mut run.store {
            Store::Even(store) => store.unpack(&segment, slots, &message),
            Store::Varied(store) => store.unpack(slots, (*message).into()),
        }
    }

    #[inline]
    fn step_done(&mut self, index: usize, owner: Owner) {
        self.runs[index].step_done(owner, &mut self.ready);
        self.end_if_done(index, owner.request());
    }

    #[inline(always)]
    fn end_if_done(&mut self, index: usize, request: usize) {
        if self.runs[index].is_done() {
            let (outcome, workspace) = self.runs.remove(index).end();
            if self.workspaces.len() < KEPT_WORKSPACES {
                self.workspaces.push(workspace);
            }
            self.finish(request, Ok(outcome));
        }
    }
}
