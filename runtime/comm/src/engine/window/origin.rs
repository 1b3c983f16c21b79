//! What an origin does: it adds accesses to the channel to their target, and waits for marks behind them.

use super::channel::{Channel, Item, Side, Transfer};
use super::record::{Action, Blocks, Content, LockMode, Refusal};
use super::state::{Links, Wait, Windows, is_copied};
use super::view::View;
use crate::engine::request::{Purpose, RequestId};
use crate::engine::task::Outcome;
use crate::error::{CallSite, Error, ErrorKind, Result};
use crate::memory::Runs;

/// An access, or the piece of one that a record can describe.
pub(crate) struct Access<'v> {
    pub action: Action,
    pub blocks: Blocks,
    /// What a put stores, or an update's operand.
    pub input: &'v View,
    /// Where fetched data goes.
    pub output: &'v View,
    /// Where this piece's data begins in both.
    pub position: usize,
}

/// How far earlier accesses must have got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Completion {
    /// Their buffers are free, and hold what was fetched.
    Local,
    /// As `Local`, and none is left in the channel, which so has room.
    Written,
    /// They have taken effect at the target too.
    Remote,
}

impl Windows {
    /// Adds an access, or returns false if the channel has no room. A small one waits there for others to join it.
    #[inline(always)]
    pub fn access(
        &mut self,
        links: &mut Links<'_>,
        window: u64,
        target: usize,
        access: &Access<'_>,
    ) -> Result<bool> {
        let &Access { action, blocks, input, output, position } = access;
        self.usable(window)?;
        let (bytes, is_copied) = (blocks.len(), is_copied(links, target, blocks.len()));
        let (copied, borrowed) = match action {
            Action::Put if is_copied => (bytes, 0),
            Action::Put => (0, bytes),
            Action::Get => (0, 0),
            Action::Update { update, .. } => (update.operand_bytes(bytes), 0),
        };
        let mut channel = self.channel(links, target);
        if channel.is_batch_full(copied) {
            self.write(links, target);
            channel = self.channel(links, target);
        }
        if !channel.has_room() {
            return Ok(false);
        }
        let batch = channel.record(window, Content::Access(action, blocks), copied);
        if copied > 0 {
            input.part(position..position + copied).append_to(batch);
        }
        let transfer = |view: &View| Transfer {
            window,
            side: Side::Origin,
            view: Some(view.clone()),
            range: position..position + bytes,
        };
        if action.has_answer() {
            channel.expect_answer(transfer(output));
        } else {
            channel.is_unconfirmed = true;
        }
        if borrowed > 0 {
            channel.push(Item::Data(transfer(input)));
        }
        if is_copied {
            self.write_later(links, target);
        } else {
            self.write(links, target);
        }
        Ok(true)
    }

    /// Starts to wait for the earlier accesses to a target, or to all. Returns `None` if there is nothing to wait for.
    /// The wait ends with the error of a refused access, but only once no buffer is in use.
    pub fn start_flush(
        &mut self,
        links: &mut Links<'_>,
        call: CallSite,
        window: u64,
        target: Option<usize>,
        completion: Completion,
    ) -> Result<Option<RequestId>> {
        self.usable(window)?;
        let (ticket, mut marks, mut marked) = (self.next_ticket(), 0, Vec::new());
        if let Some(target) = target {
            marks =
                self.channels.get_mut(&target).map_or(0, |channel| mark(channel, window, ticket, completion));
        } else {
            let group = &self.open[&window].exposure.group;
            for (&peer, channel) in
                self.channels.iter_mut().filter(|(peer, _)| group.rank_of(**peer).is_some())
            {
                let added = mark(channel, window, ticket, completion);
                marks += added;
                marked.extend((added > 0).then_some(peer));
            }
        }
        if marks == 0 {
            return self.usable(window)?.refusal.take().map_or(Ok(None), Err);
        }
        let request = links.requests.open(call, window, Purpose::Window { target });
        self.waits.insert(ticket, Wait { request: request.index(), window, marks });
        for peer in target.into_iter().chain(marked) {
            self.write(links, peer);
        }
        Ok(Some(request))
    }

    /// Asks for a target's lock. The outcome's tag is 1 if it was taken, as it always is if the origin `waits`.
    pub fn start_lock(
        &mut self,
        links: &mut Links<'_>,
        call: CallSite,
        (window, target): (u64, usize),
        mode: LockMode,
        waits: bool,
    ) -> Result<RequestId> {
        self.usable(window)?;
        let ticket = self.next_ticket();
        let request = links.requests.open(call, window, Purpose::Window { target: Some(target) });
        self.waits.insert(ticket, Wait { request: request.index(), window, marks: 1 });
        self.send(links, target, window, Content::Lock { mode, waits, ticket });
        Ok(request)
    }

    /// Adds the record that releases a lock behind the accesses. A flush must follow, which sends it and waits for both.
    pub fn unlock(
        &mut self,
        links: &mut Links<'_>,
        window: u64,
        target: usize,
        mode: LockMode,
    ) -> Result<()> {
        self.usable(window)?;
        ask(self.channel(links, target), window, Content::Unlock(mode));
        Ok(())
    }

    /// This rank has released the target's lock in shared memory, and others wait for it.
    pub fn tell_released(&mut self, links: &mut Links<'_>, window: u64, target: usize) -> Result<()> {
        self.usable(window)?;
        self.send(links, target, window, Content::Released);
        Ok(())
    }

    pub(super) fn on_grant(
        &mut self,
        links: &mut Links<'_>,
        target: usize,
        ticket: u64,
        refusal: Option<Refusal>,
    ) {
        let Some(wait) = self.waits.remove(&ticket) else { return };
        let result = match refusal {
            None => Ok(Outcome { tag: 1, ..Outcome::default() }),
            Some(Refusal::Busy) => Ok(Outcome::default()),
            Some(why) => Err(self.refusal_error(target, why, None)),
        };
        links.requests.finish(wait.request, result);
    }

    /// The oldest answer that a target owes is complete.
    #[inline(always)]
    pub(super) fn end_answer(&mut self, links: &mut Links<'_>, target: usize) {
        self.channel(links, target).end_answer();
        while let Some(ticket) = self.channel(links, target).next_due_mark() {
            self.count_down(links, ticket);
        }
    }

    #[cold]
    pub(super) fn on_refusal(&mut self, target: usize, window: u64, why: Refusal, blocks: Option<Blocks>) {
        let error = self.refusal_error(target, why, blocks);
        if let Some(exposed) = self.open.get_mut(&window) {
            exposed.refusal.get_or_insert(error);
        }
    }

    fn refusal_error(&self, target: usize, why: Refusal, blocks: Option<Blocks>) -> Error {
        let who = self.identity.who(target);
        match (why, blocks) {
            (Refusal::OutOfRange, Some(blocks)) => {
                let (start, end) = (blocks.offset, blocks.end().unwrap_or(usize::MAX));
                Error::invalid(format!(
                    "the bytes from {start:#x} to {end:#x} are not all in the window of {who}"
                ))
            }
            (Refusal::OutOfRange, None) => {
                Error::invalid(format!("{who} detached memory while it was being read"))
            }
            (Refusal::ClosedAfterLoss, _) => {
                Error::new(ErrorKind::RankLost, format!("{who} has closed its window after a loss"))
            }
            (Refusal::ClosedAfterRevocation, _) => {
                Error::new(ErrorKind::Revoked, format!("{who} has closed its window after a revocation"))
            }
            (Refusal::Closed | Refusal::Busy, _) => {
                Error::mismatch(format!("{who} has dropped its window, which this rank still uses"))
            }
        }
    }

    fn next_ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }
}

/// Adds a record that asks for an empty answer.
fn ask(channel: &mut Channel, window: u64, content: Content) {
    channel.record(window, content, 0);
    channel.expect_answer(Transfer { window, side: Side::Origin, view: None, range: 0..0 });
}

/// Puts marks behind what a channel holds, and returns how many.
fn mark(channel: &mut Channel, window: u64, ticket: u64, completion: Completion) -> usize {
    let waits_for_writing = match completion {
        Completion::Local => channel.has_borrowed(),
        Completion::Written => !channel.is_empty(),
        // An answer shows that all before it was written.
        Completion::Remote => false,
    };
    if waits_for_writing {
        channel.push(Item::Mark(ticket));
    }
    if completion == Completion::Remote && channel.is_unconfirmed {
        ask(channel, window, Content::Flush);
    }
    let waits_for_answers = channel.is_owed();
    if waits_for_answers {
        channel.mark_answers(ticket);
    }
    usize::from(waits_for_writing) + usize::from(waits_for_answers)
}
