//! When a send may end: once its link's buffer holds all of the pair's bytes that have not left yet.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::model::{MessageId, Trace};

/// What a ring or a slow link takes from a sender ahead of the wire. Fast links take more, but that is soon sent.
const BUFFER_BYTES: u64 = 256 << 10;
/// What a message takes there beyond its data.
const HEADER_BYTES: u64 = 64;

/// There is room for a send once no more than `bytes_left` of `message`, itself or an earlier one, have yet to leave.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Room {
    pub message: MessageId,
    pub bytes_left: u32,
}

/// The latest messages of one ordered pair, as far back as they fill the buffer.
#[derive(Default)]
pub(crate) struct Buffer {
    messages: VecDeque<(MessageId, u64)>,
    bytes: u64,
}

impl Buffer {
    /// Adds the pair's next message. `None` if all so far fit.
    pub(crate) fn add(&mut self, id: MessageId, bytes: u64) -> Option<Room> {
        let bytes = bytes.min(BUFFER_BYTES) + HEADER_BYTES;
        self.messages.push_back((id, bytes));
        self.bytes += bytes;
        loop {
            let &(message, oldest) = self.messages.front()?;
            if let Some(bytes_left) = BUFFER_BYTES.checked_sub(self.bytes - oldest) {
                return (bytes_left < oldest).then_some(Room { message, bytes_left: bytes_left as u32 });
            }
            self.messages.pop_front();
            self.bytes -= oldest;
        }
    }
}

/// What each of a trace's sends needs. Other messages pass one that goes by rendezvous, so that stands alone.
pub(crate) fn rooms(trace: &Trace) -> Vec<Option<Room>> {
    let mut buffers: FxHashMap<_, Buffer> = FxHashMap::default();
    let messages = (0..).zip(trace.messages());
    Vec::from_iter(messages.map(|(id, message)| match message.send {
        None => None,
        Some(_) if message.rendezvous => Buffer::default().add(id, message.bytes),
        Some(_) => buffers.entry((message.from, message.to)).or_default().add(id, message.bytes),
    }))
}
