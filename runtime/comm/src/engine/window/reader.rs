//! Finds the records in the frames from a peer. A frame, or the part of one that a socket brings, may end anywhere.

use super::channel::Transfer;
use super::record::{Action, Blocks, Content, Record, Refusal, Update};
use super::state::{Links, Waiter, Windows};
use crate::frame::Header;
use crate::memory::{Span, SpanMut};

/// What the next bytes from a peer are.
#[derive(Default)]
enum Next {
    #[default]
    Record,
    /// The rest of a put's data.
    Put(Transfer, Blocks),
    /// The rest of the oldest answer that the peer owes, of which so many bytes have come.
    Answer(usize),
    Operand {
        window: u64,
        update: Update,
        fetches: bool,
        blocks: Blocks,
    },
}

#[derive(Default)]
pub(super) struct Reader {
    next: Next,
    /// The start of a record or an operand, which is needed whole.
    staged: Vec<u8>,
    /// How much of the last frame is still to come.
    frame_left: usize,
}

impl Reader {
    /// Throws away the rest of the put that is arriving if `is_gone` picks it, and returns its window and blocks.
    pub fn drop_view(&mut self, is_gone: &impl Fn(&Transfer) -> bool) -> Option<(u64, Blocks)> {
        match &mut self.next {
            Next::Put(into, blocks) if is_gone(into) => into.view.take().map(|_| (into.window, *blocks)),
            _ => None,
        }
    }
}

/// Takes `wanted` bytes off `data` and shows them to `read`, in place if they came in one piece. `None` if some are missing.
#[inline(always)]
fn whole<R>(
    staged: &mut Vec<u8>,
    data: &mut &[u8],
    wanted: usize,
    read: impl FnOnce(&[u8]) -> R,
) -> Option<R> {
    let taken;
    (taken, *data) = data.split_at((wanted - staged.len()).min(data.len()));
    let bytes = if taken.len() == wanted {
        taken
    } else {
        staged.extend_from_slice(taken);
        staged.get(..wanted)?
    };
    let result = read(bytes);
    staged.clear();
    Some(result)
}

/// Stores the front of `data` as the part of a transfer that follows its first `done` bytes. Returns how many that was.
#[inline(always)]
fn store(into: &Transfer, done: usize, data: &mut &[u8]) -> usize {
    let taken;
    (taken, *data) = data.split_at((into.range.len() - done).min(data.len()));
    if let Some(view) = &into.view {
        view.write(into.range.start + done, Span::of(taken));
    }
    taken.len()
}

impl Windows {
    /// A frame has begun, whose payload may be only its first part.
    pub fn on_frame(&mut self, links: &mut Links<'_>, from: usize, header: &Header, payload: &[u8]) {
        links.messages.count_window_frame(from);
        if let Some(recorder) = &mut links.requests.recorder {
            recorder.received_one_sided(from, header.length as usize);
        }
        let reader = self.readers.entry(from).or_default();
        reader.frame_left = header.length as usize;
        if let Some(why) = Refusal::decode(header.tag) {
            let next = std::mem::take(&mut reader.next);
            reader.staged.clear();
            self.on_abort(links, from, &next, why);
        }
        self.on_data(links, from, payload);
    }

    /// Whether the next bytes from a peer belong to a frame of records.
    #[inline(always)]
    pub fn is_within_frame(&self, from: usize) -> bool {
        !self.readers.is_empty() && self.readers.get(&from).is_some_and(|reader| reader.frame_left > 0)
    }

    /// More of the last frame.
    pub fn on_data(&mut self, links: &mut Links<'_>, from: usize, mut data: &[u8]) {
        let mut reader = std::mem::take(self.readers.entry(from).or_default());
        reader.frame_left = reader.frame_left.saturating_sub(data.len());
        if self.is_stopped {
            reader.next = Next::Record;
        }
        while !self.is_stopped && self.read_next(links, from, &mut reader, &mut data).is_some() {}
        self.readers.insert(from, reader);
        // The answers to all these records share a frame.
        self.write(links, from);
        if self.channels.get(&from).is_some_and(|channel| channel.is_overrun()) {
            links.messages.on_malformed(from, "more accesses to a window than it may wait for");
        }
    }

    /// The memory for the rest of the data that is arriving, if that is in one piece.
    pub fn direct_buffer(&mut self, from: usize) -> Option<SpanMut<'_>> {
        let (into, done) = match &self.readers.get(&from)?.next {
            _ if self.is_stopped => return None,
            Next::Put(into, _) => (into, 0),
            &Next::Answer(done) => (&*self.channels.get_mut(&from)?.answer()?, done),
            Next::Record | Next::Operand { .. } => return None,
        };
        into.view.as_ref()?.contiguous(into.range.start + done..into.range.end)
    }

    /// So many bytes have been put at the start of the direct buffer.
    pub fn on_direct_write(&mut self, links: &mut Links<'_>, from: usize, count: usize) {
        let reader = self.readers.entry(from).or_default();
        reader.frame_left = reader.frame_left.saturating_sub(count);
        match &mut reader.next {
            Next::Put(into, _) => into.range.start += count,
            Next::Answer(done) => *done += count,
            Next::Record | Next::Operand { .. } => unreachable!("these have no direct buffer"),
        }
        self.on_data(links, from, &[]);
    }

    /// Reads what comes next. `None` if `data` ends before that does.
    #[inline(always)]
    fn read_next(
        &mut self,
        links: &mut Links<'_>,
        from: usize,
        reader: &mut Reader,
        data: &mut &[u8],
    ) -> Option<()> {
        match &mut reader.next {
            Next::Record => {
                let record = whole(&mut reader.staged, data, Record::BYTES, bytemuck::pod_read_unaligned)?;
                let Some(next) = self.on_record(links, from, &record) else {
                    links.messages.on_malformed(from, "a record about a window that makes no sense");
                    return None;
                };
                reader.next = next;
                return Some(());
            }
            Next::Put(into, _) => {
                into.range.start += store(into, 0, data);
                into.range.is_empty().then_some(())?;
            }
            Next::Answer(done) => {
                let into = self.channels.get_mut(&from)?.answer()?;
                *done += store(into, *done, data);
                (*done == into.range.len()).then_some(())?;
                self.end_answer(links, from);
            }
            &mut Next::Operand { window, update, fetches, blocks } => {
                whole(&mut reader.staged, data, update.operand_bytes(blocks.len()), |operand| {
                    self.on_update(links, (from, window), (update, fetches), blocks, operand);
                })?;
            }
        }
        reader.next = Next::Record;
        Some(())
    }

    /// Returns what follows the record, or `None` if it breaks the protocol.
    #[inline(always)]
    fn on_record(&mut self, links: &mut Links<'_>, from: usize, record: &Record) -> Option<Next> {
        let window = record.window;
        match record.content()? {
            Content::Access(Action::Put, blocks) => {
                return Some(Next::Put(self.on_put(links, from, window, blocks), blocks));
            }
            Content::Access(Action::Update { update, fetches }, blocks) => {
                return Some(Next::Operand { window, update, fetches, blocks });
            }
            Content::Access(Action::Get, blocks) => self.on_get(links, from, window, blocks),
            Content::Flush => self.on_flush(links, from, window),
            Content::Lock { mode, waits, ticket } => {
                self.on_lock(links, window, Waiter { origin: from, mode, ticket }, waits);
            }
            Content::Unlock(mode) => self.on_unlock(links, from, window, mode),
            Content::Released => self.grant_lock(links, window),
            Content::Answer(refusal, blocks) => {
                let expected = self.channels.get_mut(&from)?.answer()?.range.len();
                let Some(why) = refusal else {
                    return (blocks.checked_len()? == expected).then_some(Next::Answer(0));
                };
                self.on_refusal(from, window, why, Some(blocks));
                self.end_answer(links, from);
            }
            Content::Refused(why, blocks) => self.on_refusal(from, window, why, Some(blocks)),
            Content::Grant { ticket, refusal } => self.on_grant(links, from, ticket, refusal),
        }
        Some(Next::Record)
    }

    /// The rest of the data that was arriving does not come. If it was a put's, its origin has failed the call itself.
    #[cold]
    fn on_abort(&mut self, links: &mut Links<'_>, from: usize, aborted: &Next, why: Refusal) {
        if let Next::Answer(_) = aborted
            && let Some(window) = self.channel(links, from).answer().map(|into| into.window)
        {
            self.on_refusal(from, window, why, None);
            self.end_answer(links, from);
        }
    }
}
