//! The open windows, writing what waits for each peer, and what a failure ends.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::channel::{Channel, Item, Side, Transfer};
use super::part::{Operators, Part};
use super::reader::Reader;
use super::record::{Content, LockMode, MOST_COPIED_BYTES, MOST_COPIED_TO_RING_BYTES, Refusal};
use crate::engine::message::Messages;
use crate::engine::request::Requests;
use crate::engine::task::Outcome;
use crate::error::{Error, ErrorKind, Result};
use crate::frame::Header;
use crate::group::{Group, Identity};
use crate::memory::SpanMut;

/// The other parts of the engine that windows use.
pub(crate) struct Links<'e> {
    pub messages: &'e mut Messages,
    pub requests: &'e mut Requests,
}

/// What a rank opens a window with.
pub(crate) struct Exposure {
    pub group: Arc<Group>,
    pub part: Part,
    /// Whether origins name the memory that is attached, by its addresses, and not that of `part`.
    pub is_dynamic: bool,
    pub operators: Operators,
    /// Set once the window has failed, for callers that do not take the engine's lock.
    pub has_failed: Arc<AtomicBool>,
}

/// An origin in the queue for this rank's lock.
pub(super) struct Waiter {
    pub origin: usize,
    pub mode: LockMode,
    pub ticket: u64,
}

/// An open window.
pub(in crate::engine) struct Exposed {
    pub(super) exposure: Exposure,
    /// A dynamic window's memory, by address.
    pub(super) attached: BTreeMap<usize, SpanMut<'static>>,
    pub(super) waiters: VecDeque<Waiter>,
    /// The error of all this rank's calls from now on. Other ranks are still served.
    failure: Option<Error>,
    /// The first refusal of an access that no call has reported yet.
    pub(super) refusal: Option<Error>,
}

/// A request that is finished once so many marks have come due.
pub(super) struct Wait {
    pub request: usize,
    pub window: u64,
    pub marks: usize,
}

pub(crate) struct Windows {
    pub(super) identity: Identity,
    /// By the id of the window's context.
    pub(super) open: FxHashMap<u64, Exposed>,
    /// By world rank.
    pub(super) channels: FxHashMap<usize, Channel>,
    pub(super) readers: FxHashMap<usize, Reader>,
    /// The peers whose channels may hold something to write.
    backlog: Vec<usize>,
    /// By ticket, which is never used again.
    pub(super) waits: FxHashMap<u64, Wait>,
    pub(super) last_ticket: u64,
    /// What an origin is told of a window that is not open.
    pub(super) closed: Refusal,
    /// A stopped engine answers nothing.
    pub(super) is_stopped: bool,
}

impl Windows {
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            open: FxHashMap::default(),
            channels: FxHashMap::default(),
            readers: FxHashMap::default(),
            backlog: Vec::new(),
            waits: FxHashMap::default(),
            last_ticket: 0,
            closed: Refusal::Closed,
            is_stopped: false,
        }
    }

    #[inline(always)]
    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn open(&mut self, window: u64, exposure: Exposure) {
        let exposed = Exposed {
            exposure,
            attached: BTreeMap::new(),
            waiters: VecDeque::new(),
            failure: None,
            refusal: None,
        };
        self.open.insert(window, exposed);
    }

    /// Afterwards the engine has no view of the window's memory, nor of the buffers of its accesses.
    pub fn close(&mut self, links: &mut Links<'_>, window: u64) {
        if !self.open.contains_key(&window) {
            return;
        }
        self.fail_where(links, &Error::new(ErrorKind::Cancelled, "the window has been closed"), |id, _| {
            id == window
        });
        self.drop_views(links, |transfer| transfer.window == window, self.closed);
        let Some(exposed) = self.open.remove(&window) else { return };
        for Waiter { origin, ticket, .. } in exposed.waiters {
            self.send(links, origin, window, Content::Grant { ticket, refusal: Some(self.closed) });
        }
    }

    /// The window, unless it has failed.
    #[inline(always)]
    pub(in crate::engine) fn usable(&mut self, window: u64) -> Result<&mut Exposed> {
        let exposed = self.open.get_mut(&window).expect("a window is open while it has a handle");
        match &exposed.failure {
            Some(error) => Err(error.clone()),
            None => Ok(exposed),
        }
    }

    /// Every window that the rank is a member of fails, since it may have held a lock or been halfway through a put.
    pub fn lose(&mut self, links: &mut Links<'_>, rank: usize, error: &Error) {
        self.closed = Refusal::ClosedAfterLoss;
        self.channels.remove(&rank);
        self.readers.remove(&rank);
        links.messages.set_window_backlog(links.requests, rank, false);
        self.open.values_mut().for_each(|exposed| exposed.waiters.retain(|waiter| waiter.origin != rank));
        self.fail_where(links, error, |_, exposed| exposed.exposure.group.rank_of(rank).is_some());
    }

    pub fn revoke(&mut self, links: &mut Links<'_>, context: u64, error: &Error) {
        if self.open.contains_key(&context) {
            self.closed = Refusal::ClosedAfterRevocation;
            self.fail_where(links, error, |window, _| window == context);
        }
    }

    pub fn stop(&mut self, links: &mut Links<'_>, error: &Error) {
        self.is_stopped = true;
        for (peer, _) in self.channels.drain() {
            links.messages.set_window_backlog(links.requests, peer, false);
        }
        self.fail_where(links, error, |_, _| true);
    }

    /// The engine is about to fail these requests, which are sorted. Each that is a window's takes the window with it,
    /// since the accesses that it waited for must let go of their buffers.
    pub fn abandon(&mut self, links: &mut Links<'_>, requests: &[usize], error: &Error) {
        let abandoned = self.waits.extract_if(|_, wait| requests.binary_search(&wait.request).is_ok());
        let windows: Vec<u64> = abandoned.map(|(_, wait)| wait.window).collect();
        if !windows.is_empty() {
            self.fail_where(links, error, |window, _| windows.contains(&window));
        }
    }

    #[cold]
    fn fail_where(
        &mut self,
        links: &mut Links<'_>,
        error: &Error,
        has_failed: impl Fn(u64, &Exposed) -> bool,
    ) {
        let mut failed = Vec::new();
        for (&window, exposed) in
            self.open.iter_mut().filter(|(window, exposed)| has_failed(**window, exposed))
        {
            exposed.failure.get_or_insert_with(|| error.clone());
            exposed.exposure.has_failed.store(true, Relaxed);
            failed.push(window);
        }
        let is_gone =
            |transfer: &Transfer| transfer.side == Side::Origin && failed.contains(&transfer.window);
        self.drop_views(links, is_gone, self.closed);
        for (_, wait) in self.waits.extract_if(|_, wait| failed.contains(&wait.window)) {
            links.requests.finish(wait.request, Err(error.clone()));
        }
    }

    pub(super) fn drop_views(
        &mut self,
        links: &mut Links<'_>,
        is_gone: impl Fn(&Transfer) -> bool,
        why: Refusal,
    ) {
        self.channels.values_mut().for_each(|channel| channel.drop_views(&is_gone, why));
        let cut_short = |(&peer, reader): (&usize, &mut Reader)| Some((peer, reader.drop_view(&is_gone)?));
        let puts: Vec<_> = self.readers.iter_mut().filter_map(cut_short).collect();
        for (origin, (window, blocks)) in puts {
            self.send(links, origin, window, Content::Refused(why, blocks));
        }
    }

    /// The channel to a peer, which the caller is about to add to.
    #[inline(always)]
    pub(super) fn channel(&mut self, links: &mut Links<'_>, peer: usize) -> &mut Channel {
        let channel = self.channels.entry(peer).or_default();
        if channel.is_empty() {
            channel.frame_bytes = links.messages.frame_bytes(peer);
        }
        channel
    }

    /// Sends a record that has no data, and all that waits before it.
    pub(super) fn send(&mut self, links: &mut Links<'_>, peer: usize, window: u64, content: Content) {
        if !self.is_stopped {
            self.channel(links, peer).record(window, content, 0);
            self.write(links, peer);
        }
    }

    /// The engine is to write to the peer whenever it is driven next.
    #[inline(always)]
    pub(super) fn write_later(&mut self, links: &mut Links<'_>, peer: usize) {
        if !links.messages.set_window_backlog(links.requests, peer, true)
            && !std::mem::replace(&mut self.channel(links, peer).is_listed, true)
        {
            self.backlog.push(peer);
        }
    }

    /// Writes to every peer with a backlog. Returns whether anything went.
    #[inline(always)]
    pub fn write_backlog(&mut self, links: &mut Links<'_>) -> bool {
        let (mut any, mut index) = (false, 0);
        while let Some(&peer) = self.backlog.get(index) {
            any |= self.write(links, peer);
            let stays = self.channels.get_mut(&peer).is_some_and(|channel| {
                channel.is_listed = !channel.is_empty();
                channel.is_listed
            });
            if stays {
                index += 1;
            } else {
                self.backlog.swap_remove(index);
            }
        }
        any
    }

    /// Writes to a peer until its link is full. Returns whether anything went.
    pub(super) fn write(&mut self, links: &mut Links<'_>, peer: usize) -> bool {
        let mut any = false;
        while let Some(channel) = self.channels.get_mut(&peer) {
            let most = links.messages.frame_bytes(peer);
            let Some(item) = channel.front() else {
                links.messages.set_window_backlog(links.requests, peer, false);
                break;
            };
            match *item {
                Item::Mark(ticket) => {
                    channel.pop();
                    self.count_down(links, ticket);
                }
                Item::Unlock { window, mode } => {
                    channel.pop();
                    self.release_lock(links, window, mode);
                }
                _ => match write_frame(links, peer, item, most) {
                    Some(true) => channel.pop(),
                    Some(false) => {}
                    None => {
                        self.write_later(links, peer);
                        break;
                    }
                },
            }
            any = true;
        }
        any
    }

    /// One of a wait's marks has come due.
    pub(super) fn count_down(&mut self, links: &mut Links<'_>, ticket: u64) {
        let Some(wait) = self.waits.get_mut(&ticket) else { return };
        wait.marks -= 1;
        if wait.marks == 0 {
            let refusal = self.open.get_mut(&wait.window).and_then(|exposed| exposed.refusal.take());
            links.requests.finish(wait.request, refusal.map_or(Ok(Outcome::default()), Err));
            self.waits.remove(&ticket);
        }
    }
}

/// Whether so much data for a peer joins a batch, rather than going from where it lies.
#[inline(always)]
pub(super) fn is_copied(links: &mut Links<'_>, peer: usize, bytes: usize) -> bool {
    bytes <= MOST_COPIED_TO_RING_BYTES || bytes <= MOST_COPIED_BYTES && !links.messages.has_ring(peer)
}

/// Writes an item's next frame, of up to `most` bytes, and returns whether that was its last. `None` if the link is full.
#[inline(always)]
fn write_frame(links: &mut Links<'_>, peer: usize, item: &mut Item, most: usize) -> Option<bool> {
    let Links { messages, requests } = links;
    match item {
        Item::Batch { bytes, written } => {
            let next = &bytes[*written..bytes.len().min(*written + most)];
            messages.write_window_frame(requests, peer, Header::window(next.len(), 0), next)?;
            *written += next.len();
            Some(*written == bytes.len())
        }
        Item::Data(Transfer { view: Some(view), range, .. }) => {
            let next = range.start..range.end.min(range.start + most);
            messages.write_window_frame(
                requests,
                peer,
                Header::window(next.len(), 0),
                &view.part(next.clone()),
            )?;
            range.start = next.end;
            Some(next.end == range.end)
        }
        Item::Abort(why) => {
            messages.write_window_frame(requests, peer, Header::window(0, *why as u32), &[][..])?;
            Some(true)
        }
        Item::Data(_) | Item::Mark(_) | Item::Unlock { .. } => unreachable!("these have no frames"),
    }
}
