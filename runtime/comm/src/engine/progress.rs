//! The engine as a whole: reading links and mail, writing what waits, and preparing to sleep.

use std::io;
use std::sync::Arc;

use tierlink_control::{Notice, Settings, WaitReport};
use tierlink_trace_format::Recorder;

use super::core::{Core, Host};
use super::lifecycle::{Agreed, Awaited, Snapshot, ThreadActivity};
use super::mailbox::{Mail, Mailbox};
use super::request::Requests;
use crate::error::{Error, ErrorKind};
use crate::group::Identity;
use crate::link::{Inlets, LinkEvent, Outlet, Poller};

pub(crate) struct Engine {
    pub(super) core: Core,
    pub(super) synchronous_sends: bool,
    /// Set by `progress`, for whoever wants to know whether the engine is being driven.
    pub has_run: bool,
    /// Set by `progress` when frames have moved on a link that it polls, as opposed to a stream.
    pub has_polled_frames: bool,
    pub(super) inlets: Inlets,
    mailbox: Arc<Mailbox>,
}

impl Engine {
    pub fn new(
        identity: Identity,
        settings: &Settings,
        host: Box<dyn Host>,
        poller: Arc<Poller>,
        mailbox: Arc<Mailbox>,
    ) -> Self {
        Self {
            core: Core::new(identity, settings, host),
            synchronous_sends: settings.synchronous_sends,
            has_run: false,
            has_polled_frames: false,
            inlets: Inlets::new(poller),
            mailbox,
        }
    }

    #[inline(always)]
    pub fn requests(&mut self) -> &mut Requests {
        &mut self.core.requests
    }

    #[inline(always)]
    pub fn recorder(&mut self) -> &mut Option<Recorder> {
        &mut self.core.requests.recorder
    }

    /// Counts the events that can end a wait, or change what a sleeper must watch.
    #[inline(always)]
    pub fn changes(&self) -> u64 {
        self.core.requests.changes()
    }

    /// Whether anything is under way that needs the engine to be driven.
    #[inline(always)]
    pub fn has_work(&self) -> bool {
        self.core.requests.any_unfinished() || self.core.messages.has_backlog() || self.has_windows()
    }

    /// The payload bytes written so far to the link to a world rank.
    pub fn bytes_sent_to(&self, peer: usize) -> u64 {
        self.core.messages.peers.peek(peer).map_or(0, |peer| peer.bytes_sent)
    }

    /// Moves what can be moved now, and returns whether that was anything.
    pub fn progress(&mut self) -> bool {
        self.progress_on(true)
    }

    /// As `progress`; but sockets, which cost a system call, are skipped unless `thorough` or all there is.
    #[inline(always)]
    pub fn progress_on(&mut self, thorough: bool) -> bool {
        self.has_run = true;
        self.core.requests.has_finished_any = false;
        let mut any = self.inlets.read_rings(&mut self.core);
        if self.inlets.has_sockets() && (thorough || self.inlets.rings.is_empty()) {
            any |= self.inlets.read_sockets(&mut self.core);
        }
        self.has_polled_frames |= any;
        any |= self.read_any_mail();
        if self.core.messages.has_backlog() {
            any |= self.write_backlog();
        }
        any
    }

    /// Goes on until this rank has read all that it has written to itself, so that such messages never seem to be under way.
    fn write_backlog(&mut self) -> bool {
        let (core, mut any) = (&mut self.core, false);
        loop {
            let is_polled = core.messages.has_backlog_on_polled_link();
            any |= core.messages.write_backlog(&mut core.requests);
            let (windows, mut links) = core.windows_and_links();
            any |= windows.write_backlog(&mut links);
            self.has_polled_frames |= any && is_polled;
            core.handle_any_events();
            let Some(frame) = core.messages.take_own_frame() else { return any };
            core.on_whole_frame(core.identity.rank, &frame);
            any = true;
        }
    }

    /// Arranges to be woken for anything that could be done. Returns false if something could be already.
    pub fn prepare_to_sleep(&mut self) -> bool {
        self.mailbox.expect_sleep();
        self.inlets.rings.arm();
        self.core.messages.watch_for_room();
        // A socket that is ready ends the sleep by itself.
        !self.progress_on(false)
    }

    pub fn stay_awake(&mut self) {
        self.mailbox.expect_no_sleep();
        self.inlets.rings.disarm();
    }

    /// Stops an engine that a panic has interrupted. It reads its links no more, since a frame may be half taken.
    #[cold]
    pub fn stop_after_panic(&mut self) {
        self.core.messages.peers.ranks().into_iter().for_each(|rank| self.inlets.detach(rank));
        self.core.stop(Error::other("a panic has interrupted this rank's communication"));
    }

    /// Changes whenever the engine does anything. It is far cheaper than a report.
    pub fn generation(&self) -> u64 {
        let frames = self.core.messages.peers.iter().map(|(_, peer)| peer.frames.sent + peer.frames.received);
        frames.sum::<u64>() + self.changes()
    }

    /// What this rank waits for, given its threads that are `blocked` in calls.
    pub fn wait_report<'a>(
        &self,
        blocked: impl Iterator<Item = &'a Awaited>,
        activity: impl FnOnce() -> Option<ThreadActivity>,
    ) -> Option<WaitReport> {
        let Core { identity, requests, messages, collectives, closing, .. } = &self.core;
        let snapshot = Snapshot {
            rank: identity.rank,
            requests,
            messages,
            collectives,
            has_closed: closing.has_closed,
            has_unread: self.mailbox.has_mail() || self.inlets.have_unread(),
            generation: self.generation(),
        };
        snapshot.report(blocked, activity)
    }

    #[inline(always)]
    pub(super) fn has_mail(&self) -> bool {
        self.mailbox.has_mail()
    }

    /// Returns whether there was any.
    #[inline(always)]
    pub(super) fn read_any_mail(&mut self) -> bool {
        let has_mail = self.has_mail();
        if has_mail {
            self.read_mail();
        }
        has_mail
    }

    fn read_mail(&mut self) {
        for mail in self.mailbox.take() {
            match mail {
                Mail::Link(LinkEvent::Frame { peer, frame }) => self.core.on_whole_frame(peer, &frame),
                Mail::Link(LinkEvent::Connected { peer, link }) => {
                    let Identity { rank, placement, .. } = self.core.identity.clone();
                    self.attach(peer, |inlets| inlets.attach(&placement, rank, peer, link));
                }
                Mail::Link(LinkEvent::Room) => {}
                Mail::Control(notice) => self.on_notice(notice),
                Mail::ContextDropped(id) => {
                    self.close_window(id);
                    self.core.collectives.drop_context(id);
                    self.core.faults.forget_context(id);
                }
            }
            self.core.handle_any_events();
        }
        self.core.requests.note_change();
    }

    /// Takes a new link to `peer`, which `open` adds to the reading ends.
    pub fn attach(&mut self, peer: usize, open: impl FnOnce(&mut Inlets) -> io::Result<Outlet>) {
        if self.core.messages.is_lost(peer) {
            return;
        }
        match open(&mut self.inlets) {
            Ok(outlet) => self.core.messages.attach(peer, outlet),
            Err(cause) => {
                let context = format!("no link to {}", self.core.identity.who(peer));
                self.core.stop(Error::caused_by(ErrorKind::Io, context, cause));
            }
        }
    }

    fn on_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Lost { ranks, cause } => self.lose(&ranks, &cause),
            Notice::Revoked { context } => self.core.revoke(context),
            Notice::Agreed { context, round, all, max, lost } => {
                self.lose(&lost, "it was lost during an agreement");
                self.core.on_agreed(context, round, Agreed { all, max, lost });
            }
            Notice::Drain { expected } => self.core.closing.expected = Some(expected),
            Notice::Release => self.core.closing.is_released = true,
            Notice::Ended { message, .. } => self.core.stop(Error::new(ErrorKind::JobEnded, message)),
        }
    }

    fn lose(&mut self, ranks: &[usize], cause: &str) {
        // A rank that has left hears of that too, if it stays to host the coordinator.
        let own_rank = self.core.identity.rank;
        for &rank in ranks.iter().filter(|&&rank| rank != own_rank) {
            self.inlets.detach(rank);
            self.core.lose(rank, cause);
        }
    }
}
