//! What a target does: it checks each access against its memory, carries it out, and keeps the queue for its lock.

#![allow(unsafe_code)]

use std::ops::Range;

use super::channel::{Item, Side, Transfer};
use super::record::{Blocks, Content, LockMode, Refusal, Update};
use super::state::{Exposed, Links, Waiter, Windows, is_copied};
use super::view::View;
use crate::error::{Error, Result};
use crate::memory::{Runs, Span, SpanMut};

impl Exposed {
    /// The memory that an origin names, if all of it is exposed.
    #[inline(always)]
    fn view(&self, blocks: Blocks) -> Option<View> {
        if !self.exposure.is_dynamic {
            return self.exposure.part.view(blocks);
        }
        let all = blocks.offset..blocks.end()?;
        let is_exposed = self.is_attached(all.clone())
            || (0..blocks.count).all(|index| self.is_attached(blocks.run(index)));
        // SAFETY: every block is attached memory, which stays valid until its views are dropped. The gaps are never touched.
        let span =
            || unsafe { SpanMut::from_raw(std::ptr::with_exposed_provenance_mut(all.start), all.len()) };
        is_exposed.then(|| View::of_blocks(span(), blocks))
    }

    /// Whether one region holds all these addresses, or several that touch.
    fn is_attached(&self, mut addresses: Range<usize>) -> bool {
        while !addresses.is_empty() {
            match self.attached.range(..=addresses.start).next_back() {
                Some((start, region)) if addresses.start < start + region.len() => {
                    addresses.start = start + region.len()
                }
                _ => return false,
            }
        }
        true
    }
}

impl Windows {
    /// Adds a region, which is not empty, to a dynamic window.
    pub fn attach(&mut self, window: u64, region: SpanMut<'static>) -> Result<()> {
        let (attached, start) = (&mut self.usable(window)?.attached, region.start().expose_provenance());
        let end = start.checked_add(region.len()).ok_or_else(|| Error::invalid("the memory is too long"))?;
        if attached.range(..end).next_back().is_some_and(|(other, region)| start < other + region.len()) {
            return Err(Error::invalid("the memory overlaps some that is attached to the window already"));
        }
        attached.insert(start, region);
        Ok(())
    }

    /// Returns false if no region begins at this address. An access that is under way there is refused.
    pub fn detach(&mut self, links: &mut Links<'_>, window: u64, start: usize) -> bool {
        let Some(region) = self.open.get_mut(&window).and_then(|exposed| exposed.attached.remove(&start))
        else {
            return false;
        };
        let addresses = start..start + region.len();
        let is_gone = |transfer: &Transfer| {
            let overlaps = transfer.view.as_ref().is_some_and(|view| view.overlaps(&addresses));
            transfer.window == window && transfer.side == Side::Target && overlaps
        };
        self.drop_views(links, is_gone, Refusal::OutOfRange);
        true
    }

    #[inline(always)]
    fn view(&self, window: u64, blocks: Blocks) -> Result<View, Refusal> {
        self.open.get(&window).ok_or(self.closed)?.view(blocks).ok_or(Refusal::OutOfRange)
    }

    /// Returns where the put's data goes.
    #[inline(always)]
    pub(super) fn on_put(
        &mut self,
        links: &mut Links<'_>,
        origin: usize,
        window: u64,
        blocks: Blocks,
    ) -> Transfer {
        let view = self
            .view(window, blocks)
            .inspect_err(|&why| self.refuse(links, origin, window, why, blocks))
            .ok();
        Transfer { window, side: Side::Target, view, range: 0..blocks.len() }
    }

    #[inline(always)]
    pub(super) fn on_get(&mut self, links: &mut Links<'_>, origin: usize, window: u64, blocks: Blocks) {
        let range = 0..blocks.len();
        match self.view(window, blocks) {
            Ok(view) if is_copied(links, origin, range.len()) => {
                let batch = self.answer(links, origin, window, Content::Answer(None, blocks), range.len());
                view.part(range).append_to(batch);
            }
            Ok(view) => {
                self.answer(links, origin, window, Content::Answer(None, blocks), 0);
                let data = Transfer { window, side: Side::Target, view: Some(view), range };
                self.channel(links, origin).push(Item::Data(data));
            }
            Err(why) => self.refuse_answer(links, origin, window, why, blocks),
        }
    }

    #[inline(always)]
    pub(super) fn on_update(
        &mut self,
        links: &mut Links<'_>,
        (origin, window): (usize, u64),
        (update, fetches): (Update, bool),
        blocks: Blocks,
        operand: &[u8],
    ) {
        let view = match self.view(window, blocks) {
            Ok(view) => view,
            Err(why) if fetches => {
                return self.refuse_answer(links, origin, window, why, blocks);
            }
            Err(why) => return self.refuse(links, origin, window, why, blocks),
        };
        let exposure = &self.open[&window].exposure;
        if !exposure.operators.allow(update, blocks.bytes) {
            return links.messages.on_malformed(origin, "an operator that does not fit the window");
        }
        let target = (&view, blocks.len());
        if fetches {
            let channel = self.channels.entry(origin).or_default();
            channel.frame_bytes = links.messages.frame_bytes(origin);
            channel.refused.clear();
            let batch = channel.record(window, Content::Answer(None, blocks), blocks.len());
            let fetch = |run: Span<'_>| batch.extend_from_slice(run.bytes());
            exposure.part.update(&exposure.operators, update, target, operand, fetch);
        } else {
            exposure.part.update(&exposure.operators, update, target, operand, |_| {});
        }
    }

    pub(super) fn on_flush(&mut self, links: &mut Links<'_>, origin: usize, window: u64) {
        self.answer(links, origin, window, Content::Answer(None, Blocks::contiguous(0, 0)), 0);
    }

    pub(super) fn on_lock(&mut self, links: &mut Links<'_>, window: u64, waiter: Waiter, waits: bool) {
        let Waiter { origin, mode, ticket } = waiter;
        let refusal = match self.open.get_mut(&window) {
            None => Some(self.closed),
            Some(exposed) if exposed.exposure.part.try_lock(mode) => None,
            Some(_) if !waits => Some(Refusal::Busy),
            Some(exposed) => {
                exposed.waiters.push_back(waiter);
                return self.grant_lock(links, window);
            }
        };
        self.channel(links, origin).record(window, Content::Grant { ticket, refusal }, 0);
    }

    pub(super) fn on_unlock(&mut self, links: &mut Links<'_>, origin: usize, window: u64, mode: LockMode) {
        let channel = self.channel(links, origin);
        if channel.has_borrowed() {
            channel.push(Item::Unlock { window, mode });
        } else {
            self.release_lock(links, window, mode);
        }
        self.on_flush(links, origin, window);
    }

    pub(super) fn release_lock(&mut self, links: &mut Links<'_>, window: u64, mode: LockMode) {
        if self.open.get(&window).is_some_and(|exposed| exposed.exposure.part.unlock(mode)) {
            self.grant_lock(links, window);
        }
    }

    /// Gives the lock to as many from the head of the queue as can have it.
    pub(super) fn grant_lock(&mut self, links: &mut Links<'_>, window: u64) {
        while let Some(Exposed { exposure, waiters, .. }) = self.open.get_mut(&window) {
            let Some(&Waiter { origin, mode, ticket }) = waiters.front() else {
                return exposure.part.note_queue_empty();
            };
            if !exposure.part.try_lock_for_queue(mode) {
                return;
            }
            waiters.pop_front();
            self.send(links, origin, window, Content::Grant { ticket, refusal: None });
        }
    }

    /// Adds an answer. The caller appends its `data_bytes` to what this returns.
    #[inline(always)]
    fn answer(
        &mut self,
        links: &mut Links<'_>,
        origin: usize,
        window: u64,
        answer: Content,
        data_bytes: usize,
    ) -> &mut Vec<u8> {
        let channel = self.channel(links, origin);
        channel.refused.clear();
        channel.record(window, answer, data_bytes)
    }

    #[cold]
    fn refuse_answer(
        &mut self,
        links: &mut Links<'_>,
        origin: usize,
        window: u64,
        why: Refusal,
        blocks: Blocks,
    ) {
        self.answer(links, origin, window, Content::Answer(Some(why), blocks), 0);
    }

    #[cold]
    fn refuse(&mut self, links: &mut Links<'_>, origin: usize, window: u64, why: Refusal, blocks: Blocks) {
        let channel = self.channel(links, origin);
        if !channel.refused.contains(&window) {
            channel.refused.push(window);
            channel.record(window, Content::Refused(why, blocks), 0);
        }
    }
}
