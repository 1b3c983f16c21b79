//! The sending half of the message protocol.

use std::time::Instant;

use bytes::Bytes;

use super::envelope::traced;
use super::peer::{Outbound, Queued, Written};
use super::state::{Event, Messages};
use crate::engine::request::{Owner, Requests};
use crate::engine::task::Outcome;
use crate::frame::{Class, Header};
use crate::link::{Interest, Outlet};
use crate::memory::Payload;

impl Messages {
    /// Sends a message that fits one frame, if nothing is in its way. This is the path of small messages: it
    /// allocates nothing and leaves nothing to wait for.
    #[inline(always)]
    pub fn send_at_once(
        &mut self,
        requests: &mut Requests,
        to: usize,
        mut header: Header,
        payload: &Payload<'_>,
    ) -> bool {
        let Some(payload) = payload.contiguous() else { return false };
        let (peer, class) = (self.peers.get(to), header.class());
        header.length = payload.len() as u64;
        let is_clear = peer.queued.is_empty() && payload.len() <= peer.outlet.frame_bytes();
        // A trace must show a message leaving before it can arrive, which the general path sees to.
        if !(is_clear && peer.credit.allows(class, payload.len()) && requests.recorder.is_none()) {
            return false;
        }
        if !peer.write(&header, payload) {
            return false;
        }
        peer.credit.spend(class, payload.len());
        peer.messages.sent += 1;
        if !peer.outlet.is_flushed() {
            self.note_backlog(requests, to);
        }
        true
    }

    /// Starts any message. Its owner hears when the payload is no longer needed.
    pub fn send(
        &mut self,
        requests: &mut Requests,
        to: usize,
        mut header: Header,
        payload: Payload<'static>,
        synchronous: bool,
        owner: Owner,
    ) {
        let (peer, class, bytes) = (self.peers.get(to), header.class(), payload.len());
        let number = peer.messages.sent;
        peer.messages.sent += 1;
        header.length = bytes as u64;
        let is_eager = !synchronous && peer.credit.allows(class, bytes);
        if let Some(recorder) = &mut requests.recorder {
            recorder.sent(traced(to, number, &header, owner, is_eager));
        }
        let lacks_credit = !synchronous && peer.credit.is_short_for(class, bytes);
        if !is_eager {
            if class == Class::PointToPoint {
                header.step = lacks_credit.into();
            }
            let lacks_credit_since = lacks_credit.then(Instant::now);
            peer.request_to_send(header, Outbound { owner, number, payload, written: 0, lacks_credit_since });
        } else if bytes <= peer.outlet.frame_bytes() {
            peer.credit.spend(class, bytes);
            peer.queued.push_back(Queued { header, payload, owner: Some(owner) });
        } else {
            peer.credit.spend(class, bytes);
            peer.queued.push_back(Queued::without_payload(header));
            peer.stream(Outbound { owner, number, payload, written: 0, lacks_credit_since: None });
        }
        self.write_to(requests, to);
    }

    /// Whether only a lack of credit would stop a point-to-point message from being eager.
    pub fn lacks_credit(&mut self, to: usize, bytes: usize) -> bool {
        self.peers.get(to).credit.is_short_for(Class::PointToPoint, bytes)
    }

    /// Whether so many sends to a rank are unfinished that another must wait before it starts. Each request to send
    /// takes memory at the receiver, and a promoted message counts until it has gone, since we still hold it.
    #[inline(always)]
    pub fn has_too_many_sends(&self, to: usize) -> bool {
        (self.peers.peek(to)).is_some_and(|peer| {
            peer.awaiting_cts.len() + peer.streaming.len() >= peer.credit.most_unfinished_sends
        })
    }

    /// Sends a frame of the protocol itself. These need no credit.
    pub(super) fn reply(&mut self, requests: &mut Requests, to: usize, header: Header) {
        let peer = self.peers.get(to);
        if !peer.is_lost {
            if !(peer.queued.is_empty() && peer.write(&header, &[][..])) {
                peer.queued.push_back(Queued::without_payload(header));
            }
            self.note_backlog(requests, to);
        }
    }

    /// The frame that this rank has written to itself, if any.
    pub fn take_own_frame(&mut self) -> Option<Bytes> {
        match &mut self.peers.get(self.identity.rank).outlet {
            Outlet::Own(frame) => frame.take(),
            _ => None,
        }
    }

    /// Asks to be woken when a link that is full has room.
    pub fn watch_for_room(&mut self) {
        for &peer in &self.backlog {
            self.peers.get(peer).outlet.watch(Interest::Room);
        }
    }

    /// Writes to every peer with a backlog. Returns whether any frame went.
    #[inline]
    pub fn write_backlog(&mut self, requests: &mut Requests) -> bool {
        let (mut any, mut index) = (false, 0);
        while let Some(&to) = self.backlog.get(index) {
            any |= self.write_to(requests, to);
            if std::mem::take(&mut self.peers.get(to).has_withdrawn) {
                self.promote(requests, to);
                any = true;
            }
            let peer = self.peers.get(to);
            peer.is_backlogged = peer.has_backlog();
            if peer.is_backlogged {
                index += 1;
            } else {
                peer.outlet.watch(Interest::Frames);
                self.backlog.swap_remove(index);
            }
        }
        any
    }

    /// Writes until the link is full. Returns whether any frame went.
    pub(super) fn write_to(&mut self, requests: &mut Requests, to: usize) -> bool {
        self.peers.get(to).outlet.flush();
        let mut any = false;
        loop {
            match self.peers.get(to).write_next() {
                Written::Nothing => break,
                Written::Frame => {}
                Written::Message(owner) => self.complete(requests, owner, Outcome::default()),
            }
            any = true;
        }
        self.note_backlog(requests, to);
        any
    }

    pub(super) fn note_backlog(&mut self, requests: &mut Requests, to: usize) {
        let peer = self.peers.get(to);
        if !peer.is_backlogged && peer.has_backlog() {
            peer.is_backlogged = true;
            self.backlog.push(to);
            // A sleeper must now watch this link for room.
            requests.note_change();
            if !std::mem::replace(&mut peer.is_dialled, true) {
                self.events.push_back(Event::LinkNeeded(to));
            }
        }
    }
}
