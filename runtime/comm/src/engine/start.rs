//! Where tasks enter the engine.

use super::Engine;
use super::matching::Key;
use super::receive::Target;
use super::requests::{Owner, Purpose, RequestId};
use super::signature::signature_of_message;
use super::task::{Collective, Filter, Outcome, Receive, Send, Task};
use crate::error::{CallSite, Result};
use crate::frame::{Class, Header};
use crate::memory::Owned;

impl Engine {
    /// Sends a small message if that needs no waiting and no request.
    #[inline(always)]
    pub fn send_at_once(&mut self, context: u64, send: &Send<'_>) -> bool {
        let core = &mut self.core;
        !(send.synchronous || core.synchronous_sends || core.is_troubled || self.mailbox.has_mail())
            && core.send_at_once(send.peer, envelope_of(context, send), send.payload.bytes())
    }

    /// Starts a task. The engine keeps `kept` until it has finished, and then returns it in the outcome.
    #[inline(always)]
    pub fn start(
        &mut self,
        call: CallSite,
        context: u64,
        task: Task<'static>,
        kept: Option<Owned>,
    ) -> Result<RequestId> {
        if self.mailbox.has_mail() {
            self.read_mail();
        }
        match task {
            Task::Send(send) => self.start_send(call, context, send),
            Task::Receive(receive) => self.start_receive(call, context, receive),
            Task::Collective(collective) => self.start_collective(call, context, collective, kept),
        }
    }

    fn start_send(&mut self, call: CallSite, context: u64, send: Send<'static>) -> Result<RequestId> {
        let Send { peer, tag, .. } = send;
        if self.core.peers.get(peer).credit.is_short_for(Class::PointToPoint, send.payload.len()) {
            // A rank that only sends reads nothing, so its credit may be waiting in the link.
            while self.progress()
                && self.core.peers.get(peer).credit.is_short_for(Class::PointToPoint, send.payload.len())
            {
            }
        }
        if self.core.is_troubled {
            self.core.check_context(context)?;
            self.core.check_peer(peer)?;
        }
        let request = self.core.requests.open(call, context, Purpose::Send { peer, tag }, None);
        if self.send_at_once(context, &send) {
            self.core.finish(request.index(), Ok(Outcome::default()));
        } else {
            let (envelope, sync) =
                (envelope_of(context, &send), send.synchronous || self.core.synchronous_sends);
            self.core.send(peer, envelope, send.payload, sync, Owner::whole(request.index()));
            self.core.run_ready_steps();
        }
        Ok(request)
    }

    #[inline]
    fn start_receive(
        &mut self,
        call: CallSite,
        context: u64,
        receive: Receive<'static>,
    ) -> Result<RequestId> {
        let (core, Receive { filter, element, sink }) = (&mut self.core, receive);
        let key = Key::of_filter(context, filter);
        if core.is_troubled {
            core.check_receive(context, filter, key)?;
        }
        let request = core.requests.open(call, context, Purpose::Receive { filter, element }, None);
        core.post(key, Target { owner: Owner::whole(request.index()), sink });
        Ok(request)
    }

    #[inline]
    fn start_collective(
        &mut self,
        call: CallSite,
        context: u64,
        collective: Collective<'static>,
        kept: Option<Owned>,
    ) -> Result<RequestId> {
        if self.core.is_troubled {
            self.core.check_context(context)?;
            self.core.check_members(context)?;
        }
        let request = self.core.start_collective(call, context, collective, kept)?;
        self.core.run_ready_steps();
        Ok(request)
    }
}

impl super::Core {
    /// The envelope of the message that a receive with this filter would get now.
    pub fn probe(&mut self, context: u64, filter: Filter) -> Result<Option<Outcome>> {
        let key = Key::of_filter(context, filter);
        if self.is_troubled {
            self.check_receive(context, filter, key)?;
        }
        Ok(self.unexpected.find(key).map(|index| self.unexpected.get_mut(index).envelope.outcome()))
    }
}

#[inline(always)]
fn envelope_of(context: u64, send: &Send<'_>) -> Header {
    Header::envelope(context, send.tag, signature_of_message(send.element))
}
