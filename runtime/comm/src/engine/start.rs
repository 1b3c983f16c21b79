//! Where tasks enter the engine. A start that returns an error has kept nothing of its task.

use std::sync::Arc;

use super::collective::DueReduction;
use super::message::{Key, SendOptions, Target};
use super::progress::Engine;
use super::request::{Owner, Purpose, RequestId};
use super::task::{Collective, Filter, MatchedReceive, MessageId, Outcome, Receive, Send, Turn};
use crate::element::ElementType;
use crate::error::{CallSite, Error, ErrorKind, Result};
use crate::frame::{Header, Signature};
use crate::group::Group;

impl Engine {
    pub fn open_context(&mut self, id: u64, group: Arc<Group>) {
        self.core.collectives.open_context(id, group);
    }

    /// This rank begins to make a communicator from `parent`. If that fails, the proposed id is dropped like a context.
    pub fn propose_context(&mut self, proposed: u64, parent: Option<u64>) {
        self.core.faults.propose_context(proposed, parent);
    }

    /// Opens a proposed context under its final id. Revoking any of `aliases` revokes it, even if that came first.
    pub fn open_proposed_context(&mut self, proposed: u64, id: u64, aliases: Vec<u64>, group: Arc<Group>) {
        self.open_context(id, group);
        let is_revoked = aliases.iter().any(|&alias| self.core.faults.is_revoked(alias));
        self.core.faults.lineage.settle(proposed, id, aliases);
        if is_revoked {
            self.revoke(id);
        }
    }

    pub fn start_send(
        &mut self,
        call: CallSite,
        context: u64,
        send: Send<'static>,
        is_blocking: bool,
    ) -> Result<RequestId> {
        self.read_any_mail();
        // A rank that only sends reads nothing, so its credit may be waiting in the link.
        while self.core.messages.lacks_credit(send.peer, send.payload.len()) && self.progress() {}
        let (core, header) = (&mut self.core, header_of(context, &send));
        let Send { peer, tag, payload, synchronous, .. } = send;
        if core.faults.any() {
            core.faults.check_context(context)?;
            core.faults.check_peer(peer)?;
        }
        let request = core.requests.open(call, context, Purpose::Send { peer, tag });
        let owner = Owner::of_request(request.index());
        let synchronous = synchronous || self.synchronous_sends;
        let options = SendOptions { synchronous, is_blocking, ..SendOptions::default() };
        core.messages.send(&mut core.requests, peer, header, payload, options, owner);
        core.handle_any_events();
        Ok(request)
    }

    #[inline(always)]
    pub fn start_receive(
        &mut self,
        call: CallSite,
        context: u64,
        receive: Receive<'static>,
    ) -> Result<RequestId> {
        self.read_any_mail();
        let Receive { filter, element, sink } = receive;
        if self.core.faults.any() {
            self.check_receive(context, filter)?;
        }
        let core = &mut self.core;
        let request =
            core.requests.open(call, context, Purpose::Receive { filter, element, role: Default::default() });
        let target =
            Target { owner: Owner::of_request(request.index()), signature: signature_of(element), sink };
        core.messages.post(&mut core.requests, Key::of_filter(context, filter), target);
        core.handle_any_events();
        Ok(request)
    }

    pub fn start_matched_receive(
        &mut self,
        call: CallSite,
        context: u64,
        receive: MatchedReceive<'static>,
    ) -> Result<RequestId> {
        self.read_any_mail();
        let (core, MatchedReceive { message, element, sink }) = (&mut self.core, receive);
        core.faults.check_context(context)?;
        let Some(envelope) = core.messages.envelope_of(message) else {
            core.faults.check_peer(message.source)?;
            let sender = core.identity.who(message.source);
            return Err(Error::new(
                ErrorKind::Cancelled,
                format!("{sender} cancelled its message after the probe"),
            ));
        };
        let filter = Filter { source: Some(envelope.from), tag: Some(envelope.header.tag) };
        let request =
            core.requests.open(call, context, Purpose::Receive { filter, element, role: Default::default() });
        let target =
            Target { owner: Owner::of_request(request.index()), signature: signature_of(element), sink };
        core.messages.receive_unexpected(&mut core.requests, message.index, target);
        core.handle_any_events();
        Ok(request)
    }

    /// Takes the operator and the blocks out of `collective`.
    pub fn start_collective(
        &mut self,
        call: CallSite,
        context: u64,
        collective: &mut Collective<'static>,
    ) -> Result<RequestId> {
        self.read_any_mail();
        if self.core.faults.any() {
            self.check_collective(context)?;
        }
        let core = &mut self.core;
        let (request, begun) = core.collectives.start(&mut core.requests, call, context, collective)?;
        if let Err(failure) = begun {
            core.on_failure(failure);
        }
        core.run_until_idle();
        Ok(request)
    }

    pub fn reserve_turn(&mut self, context: u64) -> Result<Turn> {
        self.core.collectives.reserve_turn(context)
    }

    #[inline]
    pub fn has_due_reductions(&mut self, id: RequestId) -> bool {
        self.core.collectives.due_reductions(&self.core.requests, id).is_some_and(|due| !due.is_empty())
    }

    pub fn take_due_reductions(&mut self, id: RequestId) -> Vec<DueReduction> {
        self.core.collectives.due_reductions(&self.core.requests, id).map(std::mem::take).unwrap_or_default()
    }

    /// Starts the steps that have waited for the caller's operator.
    pub fn finish_reduction(&mut self, id: RequestId, reduction: &DueReduction) {
        let core = &mut self.core;
        if let Err(failure) = core.collectives.finish_reduction(&mut core.requests, id, reduction) {
            core.on_failure(failure);
        }
        core.run_until_idle();
    }

    /// Takes the communicator's next round of agreement. The coordinator's answer finishes the request.
    pub fn start_agreement(&mut self, call: CallSite, context: u64) -> Result<(RequestId, u32)> {
        self.core.faults.check_running()?;
        let round = self.core.faults.next_agreement(context);
        Ok((self.core.requests.open(call, context, Purpose::Agreement { round }), round))
    }

    /// The envelope of the message that a receive with this filter would get now.
    pub fn probe(&mut self, context: u64, filter: Filter) -> Result<Option<Outcome>> {
        Ok(self.find(context, filter)?.map(|index| self.core.messages.unexpected_at(index).outcome()))
    }

    /// As `probe`, and sets the message aside for [`Self::start_matched_receive`].
    pub fn matched_probe(&mut self, context: u64, filter: Filter) -> Result<Option<(MessageId, Outcome)>> {
        let Some(index) = self.find(context, filter)? else { return Ok(None) };
        let messages = &mut self.core.messages;
        Ok(Some((messages.set_aside(index), messages.unexpected_at(index).outcome())))
    }

    /// Whether a send that would not block must wait before it starts, so that a flood takes bounded memory.
    #[inline(always)]
    pub fn has_too_many_sends(&self, context: u64, to: usize) -> bool {
        self.core.messages.has_too_many_sends(to) && self.core.faults.check_context(context).is_ok()
    }

    /// The same for a collective.
    #[inline(always)]
    pub fn has_too_many_collectives(&self, context: u64) -> bool {
        self.core.collectives.has_too_many(context) && self.check_collective(context).is_ok()
    }

    fn find(&mut self, context: u64, filter: Filter) -> Result<Option<usize>> {
        if self.core.faults.any() {
            self.check_receive(context, filter)?;
        }
        Ok(self.core.messages.probe(Key::of_filter(context, filter)))
    }

    #[cold]
    fn check_receive(&mut self, context: u64, filter: Filter) -> Result<()> {
        let core = &mut self.core;
        core.faults.check_context(context)?;
        match filter.source {
            // What a lost rank sent whole can still be received.
            _ if core.messages.probe(Key::of_filter(context, filter)).is_some() => Ok(()),
            Some(source) => core.faults.check_peer(source),
            None => core.faults.check_any_source(context, core.collectives.group_of(context)),
        }
    }

    #[cold]
    fn check_collective(&self, context: u64) -> Result<()> {
        self.core.faults.check_context(context)?;
        self.core.faults.check_members(self.core.collectives.group_of(context))
    }
}

#[inline(always)]
pub(super) fn header_of(context: u64, send: &Send<'_>) -> Header {
    Header::envelope(context, send.tag, signature_of(send.element))
}

/// The signature of a point-to-point message is its element type alone.
#[inline(always)]
pub(super) fn signature_of(element: ElementType) -> Signature {
    Signature::new(0, 0, element.fingerprint, 0)
}
