//! How the engine's holder ends requests, communicators and the rank itself.

use super::core::Core;
use super::lifecycle::Descendants;
use super::progress::Engine;
use super::request::{Purpose, RequestId};
use super::task::Cancellation;
use crate::error::{Error, ErrorKind, Result};

impl Engine {
    /// Tries to end a send or a receive as if it had never been started. The request must still be waited for.
    pub fn cancel(&mut self, id: RequestId) -> Cancellation {
        let core = &mut self.core;
        let Some(request) = core.requests.pending(id) else { return Cancellation::TooLate };
        let cancellation = match core.requests.at(request).purpose {
            Purpose::Receive { .. } => core.messages.cancel_receive(&mut core.requests, request),
            Purpose::Send { peer, .. } => core.messages.cancel_send(&mut core.requests, request, peer),
            Purpose::Collective { .. } | Purpose::Agreement { .. } | Purpose::Window { .. } => {
                Cancellation::TooLate
            }
        };
        core.handle_any_events();
        cancellation
    }

    /// Ends and forgets requests at once, whatever their state, so that their buffers can be released.
    pub fn abandon(&mut self, ids: &[RequestId]) {
        let mut under_way = Vec::new();
        for &id in ids {
            let Core { requests, messages, .. } = &mut self.core;
            let Some(request) = requests.pending(id) else { continue };
            let is_receive = matches!(requests.at(request).purpose, Purpose::Receive { .. });
            if !is_receive || messages.cancel_receive(requests, request) == Cancellation::TooLate {
                under_way.push(request);
            }
        }
        if !under_way.is_empty() {
            self.core.fail(under_way, &Error::new(ErrorKind::Cancelled, "cancelled"));
            self.core.handle_any_events();
        }
        ids.iter().for_each(|&id| self.core.requests.forget(id));
    }

    /// Gives up the results of requests that own their buffers. Others count on a send or a collective, so that goes
    /// on; a receive is abandoned, unless it is to discard its message.
    pub fn detach(&mut self, ids: impl IntoIterator<Item = RequestId>) {
        let requests = &mut self.core.requests;
        let mut abandoned = Vec::new();
        for id in ids {
            match requests.pending(id) {
                Some(index) if !matches!(requests.at(index).purpose, Purpose::Receive { role, .. } if !role.discards_if_late) => {
                    requests.detach(index)
                }
                _ => abandoned.push(id),
            }
        }
        self.abandon(&abandoned);
    }

    /// As `detach`, for the transfers of an exchange with neighbours. Its receives go on too, or the next exchange would
    /// get their messages.
    pub fn detach_exchange(&mut self, ids: &[RequestId]) {
        for &id in ids {
            match self.core.requests.pending(id) {
                Some(index) => self.core.requests.detach(index),
                None => self.core.requests.forget(id),
            }
        }
    }

    /// The program is dropping a request, which is a mistake if that loses a message.
    pub fn note_dropped(&mut self, id: RequestId) {
        let core = &mut self.core;
        core.closing.note_dropped(&core.identity, &core.requests, &core.messages, id);
    }

    pub fn revoke(&mut self, context: u64) {
        self.core.revoke(context);
        self.core.handle_any_events();
    }

    /// The contexts that this rank must revoke together with `context`.
    pub fn take_descendants(&mut self, context: u64, which: Descendants) -> Vec<u64> {
        // The news that a communicator was dropped comes by mail.
        self.read_any_mail();
        self.core.faults.lineage.take_descendants(context, which)
    }

    /// Fails every request, and every later one. The first cause stays.
    pub fn stop(&mut self, error: Error) {
        self.core.stop(error);
        self.core.handle_any_events();
    }

    pub fn check_running(&self) -> Result<()> {
        self.core.faults.check_running()
    }

    pub fn is_open(&self, context: u64) -> bool {
        self.core.collectives.is_open(context)
    }

    pub fn is_revoked(&self, context: u64) -> bool {
        self.core.faults.is_revoked(context)
    }

    /// The world ranks known to be lost.
    pub fn lost_ranks(&self) -> impl Iterator<Item = usize> {
        self.core.faults.lost_ranks()
    }

    /// The program is being given this error of a request, which may have failed long before.
    #[cold]
    pub fn note_reported(&mut self, error: &Error) {
        if error.is_interruption() {
            self.core.faults.note_interruption();
        }
    }

    /// Ends the receives that the program left behind. Its sends and collectives go on, and so do the exchanges that it
    /// dropped, unless they have lost a member. A receive that discards its message stays, since that may yet come.
    pub fn give_up_receives(&mut self) {
        let error = Error::new(ErrorKind::JobEnded, "this rank has finished");
        let Core { requests, collectives, faults, .. } = &self.core;
        let left_behind = requests.all_pending().filter(|(_, request)| {
            let has_lost_member = || faults.check_members(collectives.group_of(request.context)).is_err();
            matches!(request.purpose, Purpose::Receive { role, .. } if !role.discards_if_late)
                && (!request.is_detached() || has_lost_member())
        });
        let left_behind = left_behind.map(|(index, _)| index).collect();
        self.core.fail(left_behind, &error);
    }

    /// Whether any request is unfinished, other than the receives that discard their messages.
    pub fn has_needed_requests(&self) -> bool {
        self.core.requests.any_unfinished() && self.core.requests.any_pending_but_discards()
    }

    /// Asks each peer to say when it has all that this rank has sent.
    pub fn say_goodbye(&mut self) {
        self.core.messages.say_goodbye(&mut self.core.requests);
        self.core.handle_any_events();
    }

    pub fn is_goodbye_heard(&self) -> bool {
        self.core.messages.is_goodbye_heard()
    }

    /// Notes that this rank is out of a job that goes on, so that a link which breaks is no news.
    pub fn leave(&mut self) {
        self.core.closing.has_finished = true;
    }

    /// Notes that the program is done, and returns how many messages went to each peer.
    pub fn close(&mut self) -> Vec<(usize, u64)> {
        self.core.closing.close(&self.core.messages)
    }

    /// Whether all ranks have closed, and the envelope of every message from a live one is here.
    pub fn is_drained(&self) -> bool {
        self.core.closing.is_drained(&self.core.messages)
    }

    /// From now on it is no mistake if a point-to-point message is never received.
    pub fn allow_unreceived(&mut self) {
        self.core.closing.allows_unreceived = true;
    }

    /// Fails if a message was never received.
    pub fn check_nothing_is_left(&mut self) -> Result<()> {
        let core = &mut self.core;
        core.faults.check_running()?;
        let matters = |context| core.faults.expects_all_received(context, core.collectives.is_open(context));
        core.closing.check_nothing_is_left(&core.identity, &core.messages, matters)
    }

    /// Whether all ranks have passed that check.
    pub fn is_released(&self) -> bool {
        self.core.closing.is_released
    }
}
