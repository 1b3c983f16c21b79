//! The sending half of the message protocol.

use std::time::Instant;

use bytes::Bytes;

use super::envelope::traced;
use super::peer::{Outbound, Queued, Written};
use super::state::{Event, Messages};
use crate::engine::request::{Owner, Requests};
use crate::engine::task::Outcome;
use crate::frame::{Class, Header};
use crate::link::{Interest, MulticastId, Outlet, Transfer};
use crate::memory::Payload;

/// What the caller knows of a message, beyond its envelope and its data.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct SendOptions {
    /// It must wait for its receive.
    pub synchronous: bool,
    /// Its caller drives the engine until it has finished.
    pub is_blocking: bool,
    /// Its caller waits for the receiver in any case, as in an allreduce.
    pub awaits_receiver: bool,
    pub multicast: Option<MulticastId>,
}

impl Messages {
    /// The best way for a message's data to get into the link.
    #[inline(always)]
    pub fn transfer_for(&mut self, to: usize, payload: &Payload<'_>, options: SendOptions) -> Transfer {
        let outlet = &self.peers.get(to).outlet;
        match (options.multicast, payload.contiguous()) {
            (Some(id), _) if outlet.gains_by_multicast(payload.len()) => Transfer::Multicast(id),
            (_, Some(bytes)) if options.awaits_receiver && outlet.gains_by_zero_copy(bytes.len()) => {
                Transfer::ZeroCopy
            }
            _ => Transfer::Copy,
        }
    }

    /// Sends a message that fits one frame, if nothing is in its way. This is the path of small messages: it
    /// allocates nothing and leaves nothing to wait for.
    #[inline(always)]
    pub fn send_at_once(
        &mut self,
        requests: &mut Requests,
        to: usize,
        mut header: Header,
        payload: &Payload<'_>,
        transfer: Transfer,
    ) -> bool {
        let Some(payload) = payload.contiguous() else { return false };
        let (peer, class) = (self.peers.get(to), header.class());
        header.length = payload.len() as u64;
        let fits = match transfer {
            Transfer::Copy => payload.len() <= peer.outlet.frame_bytes(),
            Transfer::Multicast(_) => payload.len() <= peer.outlet.piece_bytes(payload.len(), transfer),
            Transfer::ZeroCopy => false,
        };
        let is_clear = fits && peer.queued.is_empty();
        // A trace must show a message leaving before it can arrive, which the general path sees to.
        if !(is_clear && peer.credit.allows(class, payload.len()) && requests.recorder.is_none()) {
            return false;
        }
        if !peer.write_piece(&header, payload, 0, transfer) {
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
        options: SendOptions,
        owner: Owner,
    ) {
        let transfer = self.transfer_for(to, &payload, options);
        let (peer, class, bytes) = (self.peers.get(to), header.class(), payload.len());
        let number = peer.messages.sent;
        peer.messages.sent += 1;
        header.length = bytes as u64;
        let is_eager = !options.synchronous && peer.credit.allows(class, bytes);
        if let Some(recorder) = &mut requests.recorder {
            recorder.sent(traced(to, number, &header, owner, is_eager));
        }
        let lacks_credit = !options.synchronous && peer.credit.is_short_for(class, bytes);
        let is_one_frame = transfer == Transfer::Copy && bytes <= peer.outlet.frame_bytes();
        let bytes_before_cts =
            if is_eager && options.is_blocking { peer.bytes_before_cts(bytes) } else { None };
        let pause_at = match transfer {
            Transfer::Multicast(_) => peer.outlet.multicast_lead_bytes(),
            Transfer::Copy | Transfer::ZeroCopy => bytes_before_cts.unwrap_or(usize::MAX),
        };
        let lacks_credit_since = lacks_credit.then(Instant::now);
        let outbound = |payload| Outbound {
            owner,
            number,
            payload,
            transfer,
            written: 0,
            pause_at,
            expects_cts: bytes_before_cts.is_some(),
            lacks_credit_since,
        };
        if !is_eager {
            if class == Class::PointToPoint {
                header.step = lacks_credit.into();
            }
            peer.request_to_send(header, outbound(payload));
        } else if is_one_frame {
            peer.credit.spend(class, bytes);
            peer.queued.push_back(Queued { header, payload, owner: Some(owner) });
        } else {
            peer.credit.spend(class, bytes);
            peer.queued.push_back(Queued::without_payload(header));
            peer.stream(outbound(payload));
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

    /// Writes until the link is full or a message pauses. Returns whether any frame went, or can go now.
    pub(super) fn write_to(&mut self, requests: &mut Requests, to: usize) -> bool {
        self.peers.get(to).outlet.flush();
        let mut any = false;
        loop {
            match self.peers.get(to).write_next() {
                Written::Nothing => break,
                Written::Frame => {}
                Written::Paused => {
                    any |= self.resume_any(to);
                    break;
                }
                Written::Message(owner) => self.complete(requests, owner, Outcome::default()),
            }
            any = true;
        }
        self.note_backlog(requests, to);
        any
    }

    /// Ends the pause of a peer's first streaming message. If that is a multicast which must wait for slower readers, the
    /// first message of another call that can go on is moved ahead of it. Returns whether any message can go on.
    fn resume_any(&mut self, to: usize) -> bool {
        let mut waiting_call = None;
        for index in 0..self.peers.get(to).streaming.len() {
            let Outbound { transfer, written, .. } = self.peers.get(to).streaming[index];
            let pause_at = match transfer {
                Transfer::Multicast(id) if waiting_call == Some(id.serial) => continue,
                Transfer::Multicast(id) => {
                    waiting_call = Some(id.serial);
                    self.slowest_reader(id, written) + self.peers.get(to).outlet.multicast_lead_bytes()
                }
                Transfer::Copy | Transfer::ZeroCopy => usize::MAX,
            };
            if pause_at > written {
                let streaming = &mut self.peers.get(to).streaming;
                streaming[index].pause_at = pause_at;
                streaming.make_contiguous()[..=index].rotate_right(1);
                return true;
            }
        }
        false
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
