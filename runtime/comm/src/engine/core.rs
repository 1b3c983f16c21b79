//! Joins the engine's parts: passes each one's events to the next, and fails requests in all of them together.

use std::io;

use rustc_hash::FxHashSet;
use tierlink_control::Settings;

use super::collective::Collectives;
use super::lifecycle::{Agreed, Closing, Faults};
use super::message::{Event, Messages, Withdrawal};
use super::request::{Failure, Purpose, RequestRecord, Requests};
use super::task::Outcome;
use super::window::{Links, Windows};
use crate::error::{Error, ErrorKind};
use crate::frame::{Class, Header};
use crate::group::Identity;
use crate::link::Arrivals;
use crate::memory::SpanMut;

/// What the engine asks of the layer that connects ranks. No method blocks.
pub(crate) trait Host: Send {
    fn connect(&self, peer: usize);

    fn forget(&self, peer: usize);

    fn unreachable(&self, peer: usize, cause: String);
}

/// All of an engine but the reading ends of its links, which call it. Between calls, no event or step is left waiting.
pub(super) struct Core {
    pub identity: Identity,
    pub requests: Requests,
    pub messages: Messages,
    pub collectives: Collectives,
    pub windows: Windows,
    pub faults: Faults,
    pub closing: Closing,
    host: Box<dyn Host>,
}

impl Core {
    pub fn new(identity: Identity, settings: &Settings, host: Box<dyn Host>) -> Self {
        Self {
            requests: Requests::default(),
            messages: Messages::new(identity.clone(), settings),
            collectives: Collectives::new(identity.clone(), settings),
            windows: Windows::new(identity.clone()),
            faults: Faults::new(identity.clone()),
            closing: Closing::default(),
            identity,
            host,
        }
    }

    #[inline(always)]
    pub fn windows_and_links(&mut self) -> (&mut Windows, Links<'_>) {
        (&mut self.windows, Links { messages: &mut self.messages, requests: &mut self.requests })
    }

    /// Follows every call of the message protocol.
    #[inline(always)]
    pub fn handle_any_events(&mut self) {
        if !self.messages.events.is_empty() {
            self.run_until_idle();
        }
    }

    /// Handles events and starts steps until there are none of either.
    pub fn run_until_idle(&mut self) {
        loop {
            let Self { requests, messages, collectives, .. } = self;
            let result = match messages.events.pop_front() {
                Some(Event::Transferred { step, source, vector }) => {
                    collectives.on_transferred(requests, step, source, vector)
                }
                Some(Event::Mismatch { step, source, theirs }) => {
                    collectives.on_mismatch(requests, step, source, theirs)
                }
                Some(Event::LinkNeeded(peer)) => {
                    self.host.connect(peer);
                    Ok(())
                }
                Some(Event::Failed(failure)) => Err(failure),
                None => match collectives.next_ready_step() {
                    Some(step) => collectives.start_step(requests, messages, step),
                    None => return,
                },
            };
            if let Err(failure) = result {
                self.on_failure(failure);
            }
        }
    }

    #[cold]
    pub fn on_failure(&mut self, failure: Failure) {
        match failure {
            Failure::Request(request, error) => self.fail(vec![request], &error),
            Failure::Engine(error) => self.stop(error),
        }
    }

    /// Ends unfinished requests with an error. Afterwards the engine holds no view of their buffers.
    #[cold]
    pub fn fail(&mut self, mut failed: Vec<usize>, error: &Error) {
        failed.sort_unstable();
        failed.dedup();
        if !failed.is_empty() && error.is_interruption() {
            self.faults.note_interruption();
        }
        let withdrawal = match error.kind() {
            ErrorKind::RankLost | ErrorKind::Revoked | ErrorKind::JobEnded => Withdrawal::Silent,
            // It will end the job. A peer that failed on the withdrawal might be heard first, and hide the cause.
            ErrorKind::Mismatch if self.faults.check_running().is_err() => Withdrawal::Silent,
            _ => Withdrawal::Sent { after_a_loss: self.faults.lost_ranks().next().is_some() },
        };
        self.messages.abandon(
            &mut self.requests,
            |request| failed.binary_search(&request).is_ok(),
            withdrawal,
        );
        self.collectives.abandon(&mut self.requests, &failed);
        let (windows, mut links) = self.windows_and_links();
        windows.abandon(&mut links, &failed, error);
        for request in failed {
            self.requests.finish(request, Err(error.clone()));
        }
    }

    #[cold]
    pub fn fail_where(&mut self, error: &Error, has_failed: impl Fn(&RequestRecord) -> bool) {
        let failed = self.requests.all_pending().filter(|(_, request)| has_failed(request));
        self.fail(failed.map(|(index, _)| index).collect(), error);
    }

    /// Fails every request, and every later one. The first cause stays.
    #[cold]
    pub fn stop(&mut self, error: Error) {
        let error = self.faults.note_stop(error);
        self.requests.note_change();
        let (windows, mut links) = self.windows_and_links();
        windows.stop(&mut links, &error);
        self.fail_where(&error, |_| true);
    }

    pub fn lose(&mut self, rank: usize, cause: &str) {
        if self.messages.is_lost(rank) {
            return;
        }
        let error = self.faults.note_loss(rank, cause);
        self.host.forget(rank);
        let (windows, mut links) = self.windows_and_links();
        windows.lose(&mut links, rank, &error);
        let has_member =
            |context| self.collectives.group_of(context).is_some_and(|group| group.rank_of(rank).is_some());
        let mut failed = Vec::new();
        let mut any_source_contexts = FxHashSet::default();
        for transfer in self.messages.transfers() {
            let request = transfer.owner.request();
            let context = self.requests.at(request).context;
            match transfer.peer {
                Some(peer) if peer == rank => failed.push(request),
                None if has_member(context) => {
                    failed.push(request);
                    any_source_contexts.insert(context);
                }
                _ => {}
            }
        }
        // A collective needs every member, whichever its present steps talk to. So does an exchange that nobody can end.
        let collectives = (self.requests.all_pending()).filter(|(_, request)| {
            let is_dropped_exchange = request.is_detached()
                && matches!(request.purpose, Purpose::Receive { role, .. } if !role.discards_if_late);
            (matches!(request.purpose, Purpose::Collective { .. }) || is_dropped_exchange)
                && has_member(request.context)
        });
        failed.extend(collectives.map(|(index, _)| index));
        for context in any_source_contexts {
            // The receives that fail here hear of the loss, and so the next one need not.
            let _ = self.faults.check_any_source(context, self.collectives.group_of(context));
        }
        self.fail(failed, &error);
        self.messages.lose(rank);
        // What the lost rank sent whole can still be received.
        self.messages.discard_where(&mut self.requests, |envelope, is_complete| {
            let group = self.collectives.group_of(envelope.header.context());
            envelope.from == rank && !is_complete || self.faults.rules_out(envelope.header, group)
        });
    }

    pub fn revoke(&mut self, context: u64) {
        if let Some(error) = self.faults.note_revocation(context) {
            self.requests.note_change();
            let (windows, mut links) = self.windows_and_links();
            windows.revoke(&mut links, context, &error);
            self.fail_where(&error, |request| {
                request.context == context && !matches!(request.purpose, Purpose::Agreement { .. })
            });
            self.messages
                .discard_where(&mut self.requests, |envelope, _| envelope.header.context() == context);
            for aliased in self.faults.lineage.known_as(context) {
                self.revoke(aliased);
            }
        }
    }

    pub fn on_agreed(&mut self, context: u64, agreed_round: u32, agreed: Agreed) {
        self.faults.note_agreement(context);
        let waiting = self.requests.all_pending().find(|(_, request)| {
            request.context == context
                && matches!(request.purpose, Purpose::Agreement { round } if round == agreed_round)
        });
        if let Some(request) = waiting.map(|(index, _)| index) {
            self.requests
                .finish(request, Ok(Outcome { owned: Some(Box::new(agreed)), ..Outcome::default() }));
        }
    }

    /// A frame in one piece, from a link that tokio carries or from this rank itself.
    pub fn on_whole_frame(&mut self, from: usize, frame: &[u8]) {
        match Header::split(frame) {
            Some(_) if self.messages.is_lost(from) => {}
            Some((header, payload)) => self.frame(from, header, payload),
            None => self.messages.on_malformed(from, "a frame shorter than a header"),
        }
        self.handle_any_events();
    }

    /// Discards a new unexpected message that can never be received, and checks one of a collective against our call.
    fn on_unexpected(&mut self, index: usize) {
        let envelope = self.messages.unexpected_at(index);
        let header = envelope.header;
        if self.faults.any() && self.faults.rules_out(header, self.collectives.group_of(header.context())) {
            self.messages.discard(&mut self.requests, index);
        } else if header.class() == Class::Collective
            && let Err(failure) = self.collectives.check_unexpected(envelope)
        {
            self.on_failure(failure);
        }
    }
}

/// Each call runs the steps that it unblocks, so that a collective's next receives are posted before the next frame is read.
impl Arrivals for Core {
    #[inline]
    fn frame(&mut self, from: usize, header: &Header, payload: &[u8]) {
        if header.is_window() {
            let (windows, mut links) = self.windows_and_links();
            windows.on_frame(&mut links, from, header, payload);
        } else if let Some(index) = self.messages.on_frame(&mut self.requests, from, header, payload) {
            self.on_unexpected(index);
        }
        self.handle_any_events();
    }

    fn more(&mut self, from: usize, payload: &[u8]) {
        if self.windows.is_within_frame(from) {
            let (windows, mut links) = self.windows_and_links();
            windows.on_data(&mut links, from, payload);
        } else {
            self.messages.on_data(&mut self.requests, from, payload);
        }
        self.handle_any_events();
    }

    fn direct_buffer(&mut self, from: usize) -> Option<SpanMut<'_>> {
        if self.windows.is_within_frame(from) {
            self.windows.direct_buffer(from)
        } else {
            self.messages.direct_buffer(from)
        }
    }

    fn written_directly(&mut self, from: usize, count: usize) {
        if self.windows.is_within_frame(from) {
            let (windows, mut links) = self.windows_and_links();
            windows.on_direct_write(&mut links, from, count);
        } else {
            self.messages.on_direct_write(&mut self.requests, from, count);
        }
        self.handle_any_events();
    }

    fn broken(&mut self, peer: usize, cause: io::Error) {
        // Once the job is closing, links close in no particular order.
        if !self.closing.has_finished {
            self.host.unreachable(peer, cause.to_string());
        }
    }

    #[inline(always)]
    fn has_enough(&self) -> bool {
        self.requests.has_finished_any && !self.messages.has_posted_receives()
    }
}
