//! A link within one thread, for tests. Nothing arrives until the test says how many bytes may, so it decides the order of
//! events and where frames are cut.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Arrivals;
use crate::frame::Header;
use crate::memory::{Runs, Span};

/// One direction of a link.
#[derive(Clone)]
pub(crate) struct Wire(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Each with the part of its payload that has yet to arrive.
    frames: VecDeque<(Header, Vec<u8>)>,
    is_within_frame: bool,
    /// The payload bytes that may still arrive. A header counts as one.
    allowance: usize,
    arrived: Vec<Piece>,
    frame_bytes: usize,
    most_frames: usize,
}

/// A part of a frame that has arrived.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub header: Header,
    pub is_first: bool,
    pub payload_bytes: usize,
}

impl Wire {
    /// It holds up to `most_frames`, each with up to `frame_bytes` of payload.
    pub fn new(frame_bytes: usize, most_frames: usize) -> Self {
        Self(Arc::new(Mutex::new(State { frame_bytes, most_frames, ..State::default() })))
    }

    /// Lets up to so many bytes arrive while `read` runs, and returns what did.
    pub fn deliver(&self, bytes: usize, read: impl FnOnce()) -> Vec<Piece> {
        self.0.lock().allowance = bytes;
        read();
        let mut state = self.0.lock();
        state.allowance = 0;
        std::mem::take(&mut state.arrived)
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().frames.is_empty()
    }

    fn next_piece(&self) -> Option<(Piece, Vec<u8>)> {
        let state = &mut *self.0.lock();
        if state.allowance == 0 {
            return None;
        }
        let (header, mut payload) = state.frames.pop_front()?;
        let is_first = !state.is_within_frame;
        state.allowance -= usize::from(is_first);
        state.is_within_frame = payload.len() > state.allowance;
        if state.is_within_frame {
            state.frames.push_front((header, payload.split_off(state.allowance)));
        }
        state.allowance -= payload.len();
        let piece = Piece { header, is_first, payload_bytes: payload.len() };
        state.arrived.push(piece);
        Some((piece, payload))
    }
}

pub(crate) struct Outlet(pub(super) Wire);

impl Outlet {
    pub fn frame_bytes(&self) -> usize {
        self.0.0.lock().frame_bytes
    }

    pub fn write(&mut self, header: &Header, payload: &(impl Runs + ?Sized)) -> bool {
        let mut state = self.0.0.lock();
        assert!(payload.len() <= state.frame_bytes, "a frame is longer than its link allows");
        let has_room = state.frames.len() < state.most_frames;
        if has_room {
            let mut bytes = Vec::new();
            payload.append_to(&mut bytes);
            state.frames.push_back((*header, bytes));
        }
        has_room
    }
}

pub(crate) struct Inlet(pub(super) Wire);

impl Inlet {
    /// Passes on what is allowed to arrive, as a TCP link would. Returns whether that was anything.
    pub fn read(&mut self, peer: usize, arrivals: &mut impl Arrivals) -> bool {
        let mut any = false;
        while let Some((piece, payload)) = self.0.next_piece() {
            if piece.is_first {
                arrivals.frame(peer, &piece.header, &payload);
            } else if let Some(buffer) = arrivals.direct_buffer(peer) {
                buffer.write(Span::of(&payload));
                arrivals.written_directly(peer, payload.len());
            } else {
                arrivals.more(peer, &payload);
            }
            any = true;
        }
        any
    }

    /// Shows the next frame to `take` as a ring would, if all of it is allowed to arrive. With `None` the frame stays.
    pub fn take_next<T>(&mut self, take: impl FnOnce(&Header, &[u8]) -> Option<T>) -> Option<T> {
        let state = self.0.0.lock();
        let (header, payload) = state.frames.front()?.clone();
        let is_whole = !state.is_within_frame && payload.len() < state.allowance;
        drop(state);
        let taken = is_whole.then(|| take(&header, &payload)).flatten()?;
        self.0.next_piece();
        Some(taken)
    }
}
