//! Frames on a plain TCP connection: a payload length, the header, the payload.
//!
//! A small frame costs one system call on each side. A large payload is read straight into the buffer of the
//! receive that it belongs to.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::sync::Arc;

use socket2::Socket;

use super::poller::Poller;
use super::{Arrivals, Interest};
use crate::frame::Header;

/// Large enough to make system calls rare, small enough that a small message soon gets its turn.
pub(super) const FRAME_BYTES: usize = 512 << 10;
const PREFIX_BYTES: usize = size_of::<u32>() + Header::BYTES;
/// Up to here a frame is copied together, which is cheaper than a vectored write.
const GATHER_BYTES: usize = 4 << 10;
/// What is read before knowing where it goes. All of it is copied once more.
const LOOK_AHEAD_BYTES: usize = 8 << 10;
/// Room for a payload with no place to land, such as one that is reduced as it arrives.
const STAGE_BYTES: usize = 128 << 10;
/// A broken connection must be an error, not a signal.
const SEND_FLAGS: i32 = libc::MSG_NOSIGNAL;

pub(super) fn open(socket: Arc<Socket>, poller: &Arc<Poller>, index: usize) -> io::Result<(Inlet, Outlet)> {
    poller.add(&*socket, index)?;
    let inlet = Inlet { socket: socket.clone(), stage: vec![0; STAGE_BYTES], staged: 0, payload_left: 0 };
    let (poller, interest) = (poller.clone(), Interest::Frames);
    Ok((inlet, Outlet { socket, poller, index, interest, unsent: Vec::new(), unsent_from: 0 }))
}

fn would_block(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

pub(crate) struct Inlet {
    socket: Arc<Socket>,
    stage: Vec<u8>,
    /// The length of an incomplete prefix at the start of `stage`.
    staged: usize,
    /// How much of the last frame's payload is still to come.
    payload_left: usize,
}

impl Inlet {
    /// Reads once and passes on what came. Returns whether anything did.
    pub fn read(&mut self, peer: usize, arrivals: &mut impl Arrivals) -> io::Result<bool> {
        let mut socket = &*self.socket;
        let landing = if self.payload_left > LOOK_AHEAD_BYTES { arrivals.landing(peer) } else { None };
        let read = match landing {
            Some(landing) => {
                landing.slice(0..landing.len().min(self.payload_left)).fill(|into| socket.read(into))
            }
            None => {
                let wanted = (self.payload_left + LOOK_AHEAD_BYTES).min(STAGE_BYTES);
                socket.read(&mut self.stage[self.staged..wanted])
            }
        };
        match read {
            Ok(0) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")),
            Ok(count) if landing.is_some() => {
                self.payload_left -= count;
                arrivals.landed(peer, count);
            }
            Ok(count) => self.parse(self.staged + count, peer, arrivals)?,
            Err(error) if would_block(&error) => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    fn parse(&mut self, filled: usize, peer: usize, arrivals: &mut impl Arrivals) -> io::Result<()> {
        let (rest_of_last, mut unread) = self.stage[..filled].split_at(self.payload_left.min(filled));
        if !rest_of_last.is_empty() {
            self.payload_left -= rest_of_last.len();
            arrivals.more(peer, rest_of_last);
        }
        while let Some((length, frame)) = unread.split_first_chunk()
            && let Some((header, after)) = Header::split(frame)
        {
            let length = u32::from_ne_bytes(*length) as usize;
            if length > FRAME_BYTES {
                return Err(io::Error::new(ErrorKind::InvalidData, format!("a frame claims {length} bytes")));
            }
            let payload;
            (payload, unread) = after.split_at(length.min(after.len()));
            self.payload_left = length - payload.len();
            arrivals.frame(peer, header, payload);
        }
        self.staged = unread.len();
        self.stage.copy_within(filled - self.staged..filled, 0);
        Ok(())
    }

    pub fn is_within_frame(&self) -> bool {
        self.payload_left > 0
    }

    pub fn close(self, poller: &Poller) {
        poller.remove(&*self.socket);
    }
}

pub(crate) struct Outlet {
    socket: Arc<Socket>,
    poller: Arc<Poller>,
    index: usize,
    interest: Interest,
    /// The end of a frame that the socket took only part of. It is a copy, so that a send can be cancelled.
    unsent: Vec<u8>,
    unsent_from: usize,
}

impl Outlet {
    pub fn write(&mut self, header: &Header, payload: &[u8]) -> bool {
        if !self.flush() {
            return false;
        }
        self.unsent.extend_from_slice(&(payload.len() as u32).to_ne_bytes());
        self.unsent.extend_from_slice(header.bytes());
        if payload.len() <= GATHER_BYTES {
            self.unsent.extend_from_slice(payload);
            self.flush();
            return true;
        }
        let parts = [IoSlice::new(&self.unsent), IoSlice::new(payload)];
        let sent =
            taken(self.socket.send_vectored_with_flags(&parts, SEND_FLAGS), PREFIX_BYTES + payload.len());
        if sent == 0 {
            self.unsent.clear();
            return false;
        }
        self.unsent_from = sent.min(PREFIX_BYTES);
        self.unsent.extend_from_slice(&payload[sent - self.unsent_from..]);
        true
    }

    /// Sends what is left of the last frame. Returns whether all of it has gone.
    pub fn flush(&mut self) -> bool {
        let left = &self.unsent[self.unsent_from..];
        if !left.is_empty() {
            self.unsent_from += taken(self.socket.send_with_flags(left, SEND_FLAGS), left.len());
        }
        let done = self.is_flushed();
        if done {
            self.unsent.clear();
            self.unsent_from = 0;
        }
        done
    }

    #[inline]
    pub fn is_flushed(&self) -> bool {
        self.unsent_from == self.unsent.len()
    }

    pub fn watch(&mut self, interest: Interest) {
        if std::mem::replace(&mut self.interest, interest) != interest {
            self.poller.watch_for_room(&*self.socket, self.index, interest == Interest::Room);
        }
    }
}

/// How many of the `offered` bytes we are rid of. A broken connection swallows all; its inlet reports it.
fn taken(sent: io::Result<usize>, offered: usize) -> usize {
    sent.unwrap_or_else(|error| if would_block(&error) { 0 } else { offered })
}
