//! Where tasks enter the engine.

use super::Engine;
use super::matching::Key;
use super::receive::Target;
use super::requests::{Owner, Purpose, RequestId};
use super::signature::signature_of_message;
use super::task::{Collective, Filter, Outcome, Receive, Send, Task};
use crate::error::{CallSite, Result};
use crate::frame::{Class, Header};
use crate::memory::Payload;

impl Engine {
    /// Sends a small message if that needs no waiting and no request.
    #[inline(always)]
    pub fn send_at_once(&mut self, context: u64, send: &Send<'_>) -> bool {
        let core = &mut self.core;
        !(send.synchronous || core.synchronous_sends || core.is_troubled || self.mailbox.has_mail())
            && core.send_at_once(send.peer, envelope_of(context, send), send.payload.bytes())
    }

    /// Starts a task, and takes from it what the engine must hold.
    #[inline(always)]
    pub fn start(&mut self, call: CallSite, context: u64, task: &mut Task<'static>) -> Result<RequestId> {
        match task {
            Task::Send(send) => self.start_send(call, context, send),
            Task::Receive(receive) => self.start_receive(call, context, *receive),
            Task::Collective(collective) => self.start_collective(call, context, collective),
        }
    }

    #[inline(always)]
    fn read_any_mail(&mut self) {
        if self.mailbox.has_mail() {
            self.read_mail();
        }
    }

    fn start_send(&mut self, call: CallSite, context: u64, send: &mut Send<'static>) -> Result<RequestId> {
        self.read_any_mail();
        let (peer, tag, bytes) = (send.peer, send.tag, send.payload.len());
        // A rank that only sends reads nothing, so its credit may be waiting in the link.
        while self.core.peers.get(peer).credit.is_short_for(Class::PointToPoint, bytes) && self.progress() {}
        let core = &mut self.core;
        if core.is_troubled {
            core.check_context(context)?;
            core.check_peer(peer)?;
        }
        let request = core.requests.open(call, context, Purpose::Send { peer, tag });
        let (envelope, sync) = (envelope_of(context, send), send.synchronous || core.synchronous_sends);
        let payload = std::mem::replace(&mut send.payload, Payload::empty());
        core.send(peer, envelope, payload, sync, Owner::whole(request.index()));
        core.run_ready_steps();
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
        let (core, Receive { filter, element, sink }) = (&mut self.core, receive);
        let key = Key::of_filter(context, filter);
        if core.is_troubled {
            core.check_receive(context, filter, key)?;
        }
        let request = core.requests.open(call, context, Purpose::Receive { filter, element });
        core.post(key, Target { owner: Owner::whole(request.index()), sink });
        Ok(request)
    }

    fn start_collective(
        &mut self,
        call: CallSite,
        context: u64,
        collective: &mut Collective<'static>,
    ) -> Result<RequestId> {
        self.read_any_mail();
        if self.core.is_troubled {
            self.core.check_context(context)?;
            self.core.check_members(context)?;
        }
        let request = self.core.start_collective(call, context, collective)?;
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
        Ok(self.unexpected.find(key).map(|index| self.unexpected.get_mut(index).envelope().outcome()))
    }
}

#[inline(always)]
fn envelope_of(context: u64, send: &Send<'_>) -> Header {
    Header::envelope(context, send.tag, signature_of_message(send.element))
}
