//! Frames on a TCP connection: a payload length, the header, the payload.
//!
//! A small frame costs one system call on each side. Under TLS, the calling thread encrypts and decrypts, and each
//! frame begins a record. Without it, a large payload is read straight into the buffer of its receive, and may
//! be [sent without a copy](super::splice).

use std::io::{self, ErrorKind, IoSlice, Read};
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::Socket;
use tierlink_topology::Figures;

use super::arrivals::Arrivals;
use super::poller::{Interest, Poller};
use super::splice;
use crate::frame::Header;
use crate::memory::Runs;
#[cfg(feature = "quic")]
use tierlink_control::tls::{self, Ciphers, Decryptor, Encryptor};

/// Large enough to make system calls rare, small enough that a small message soon gets its turn.
const FRAME_BYTES: usize = 512 << 10;
/// A frame is encrypted whole before it is sent, and the receiver decrypts one while the sender encrypts the next. At this
/// size a system call costs little beside it. Only a message of many frames has larger ones.
#[cfg(feature = "quic")]
const TLS_FRAME_BYTES: usize = 16 * tls::PLAINTEXT_BYTES;
const PREFIX_BYTES: usize = size_of::<u32>() + Header::BYTES;
/// Up to here a frame is copied together, which is cheaper than a vectored write.
const GATHER_BYTES: usize = 4 << 10;
/// What is read before knowing where it goes. All of it is copied once more.
const LOOK_AHEAD_BYTES: usize = 8 << 10;
/// Room for a payload with no direct buffer, such as one that is reduced as it arrives.
const STAGE_BYTES: usize = 128 << 10;
const CACHE_LINE: usize = 64;
/// A broken connection must be an error, not a signal.
const SEND_FLAGS: i32 = libc::MSG_NOSIGNAL;

pub(super) fn open(socket: Arc<Socket>, poller: &Arc<Poller>, index: usize) -> io::Result<(Inlet, Outlet)> {
    poller.add(&*socket, index)?;
    let inlet = Inlet {
        socket: socket.clone(),
        #[cfg(feature = "quic")]
        decryptor: None,
        stage: Stage::new(),
        staged: 0,
        deframer: Deframer::default(),
    };
    let outlet = Outlet {
        socket,
        poller: poller.clone(),
        index,
        interest: Interest::Frames,
        #[cfg(feature = "quic")]
        encryptor: None,
        least_zero_copy_bytes: None,
        unsent: Vec::new(),
        unsent_from: 0,
    };
    Ok((inlet, outlet))
}

#[cfg(feature = "quic")]
pub(super) fn open_tls(
    socket: Arc<Socket>,
    ciphers: Ciphers,
    poller: &Arc<Poller>,
    index: usize,
) -> io::Result<(Inlet, Outlet)> {
    let (mut inlet, mut outlet) = open(socket, poller, index)?;
    inlet.decryptor = Some(Box::new(ciphers.decryptor));
    outlet.encryptor = Some(Box::new(ciphers.encryptor));
    Ok((inlet, outlet))
}

fn would_block(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

/// Reads once. `None` if nothing has come.
fn receive(mut socket: &Socket, into: &mut [u8]) -> io::Result<Option<usize>> {
    match socket.read(into) {
        Ok(0) => Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")),
        Ok(count) => Ok(Some(count)),
        Err(error) if would_block(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Finds the frames in a stream of plaintext.
#[derive(Default)]
struct Deframer {
    /// How much of the last frame's payload is still to come.
    payload_left: usize,
}

impl Deframer {
    /// Passes on what `bytes` hold. Returns how many at their end are an incomplete prefix, which it leaves.
    fn parse(&mut self, bytes: &[u8], peer: usize, arrivals: &mut impl Arrivals) -> io::Result<usize> {
        let (rest_of_last, mut unread) = bytes.split_at(self.payload_left.min(bytes.len()));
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
        Ok(unread.len())
    }
}

/// It begins a cache line. A vector of this size would begin 16 bytes into a page, and some processors copy several times
/// more slowly to there from the start of one of the kernel's pages.
struct Stage(Vec<u8>, usize);

impl Stage {
    fn new() -> Self {
        let bytes = vec![0; STAGE_BYTES + CACHE_LINE];
        let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Self(bytes, start)
    }
}

impl Deref for Stage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1..]
    }
}

impl DerefMut for Stage {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0[self.1..]
    }
}

pub(crate) struct Inlet {
    socket: Arc<Socket>,
    #[cfg(feature = "quic")]
    decryptor: Option<Box<Decryptor>>,
    stage: Stage,
    /// The length of an incomplete prefix, or under TLS of an incomplete record, at the start of `stage`.
    staged: usize,
    deframer: Deframer,
}

impl Inlet {
    /// Reads once and passes on what came. Returns whether anything did.
    pub fn read(&mut self, peer: usize, arrivals: &mut impl Arrivals) -> io::Result<bool> {
        #[cfg(feature = "quic")]
        if let Some(decryptor) = &mut self.decryptor {
            let Some(count) = receive(&self.socket, &mut self.stage[self.staged..])? else {
                return Ok(false);
            };
            let (mut start, filled) = (0, self.staged + count);
            while let Some(record) = decryptor.decrypt(&mut self.stage[start..filled])? {
                if self.deframer.parse(&self.stage[start..][record.data], peer, arrivals)? > 0 {
                    return Err(io::Error::new(
                        ErrorKind::InvalidData,
                        "a record ends within a frame's header",
                    ));
                }
                start += record.end;
            }
            self.keep_staged(start..filled);
            return Ok(true);
        }

        let payload_left = self.deframer.payload_left;
        if payload_left > LOOK_AHEAD_BYTES
            && let Some(direct_buffer) = arrivals.direct_buffer(peer)
        {
            let direct_buffer = direct_buffer.slice(0..direct_buffer.len().min(payload_left));
            let Some(count) = direct_buffer.fill(|into| receive(&self.socket, into))? else {
                return Ok(false);
            };
            self.deframer.payload_left -= count;
            arrivals.written_directly(peer, count);
            return Ok(true);
        }
        let wanted = (payload_left + LOOK_AHEAD_BYTES).min(STAGE_BYTES);
        let Some(count) = receive(&self.socket, &mut self.stage[self.staged..wanted])? else {
            return Ok(false);
        };
        let filled = self.staged + count;
        let incomplete = self.deframer.parse(&self.stage[..filled], peer, arrivals)?;
        self.keep_staged(filled - incomplete..filled);
        Ok(true)
    }

    fn keep_staged(&mut self, incomplete: Range<usize>) {
        self.staged = incomplete.len();
        self.stage.copy_within(incomplete, 0);
    }

    pub fn is_within_frame(&self) -> bool {
        self.deframer.payload_left > 0 || self.staged > 0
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
    #[cfg(feature = "quic")]
    encryptor: Option<Box<Encryptor>>,
    least_zero_copy_bytes: Option<usize>,
    /// The end of a frame that the socket took only part of. It is a copy, so that a send can be cancelled.
    unsent: Vec<u8>,
    unsent_from: usize,
}

impl Outlet {
    /// The same link, which sends long messages without a copy if its path is fast enough for that to gain time.
    pub(super) fn on_path(self, path: Figures) -> Self {
        Self { least_zero_copy_bytes: splice::least_bytes(path), ..self }
    }

    #[inline]
    pub fn least_zero_copy_bytes(&self) -> Option<usize> {
        self.least_zero_copy_bytes.filter(|_| splice::is_allowed())
    }

    #[inline]
    pub fn frame_bytes(&self) -> usize {
        #[cfg(feature = "quic")]
        if self.encryptor.is_some() {
            return TLS_FRAME_BYTES;
        }
        FRAME_BYTES
    }

    pub fn piece_bytes(&self, wanted: usize) -> usize {
        wanted.clamp(self.frame_bytes(), FRAME_BYTES)
    }

    pub fn write(&mut self, header: &Header, payload: &(impl Runs + ?Sized)) -> bool {
        if !self.flush() {
            return false;
        }
        let prefix = prefix(header, payload.len());
        // An envelope shares the packet of the data after it.
        let flags =
            if header.announces_data(payload.len()) { SEND_FLAGS | libc::MSG_MORE } else { SEND_FLAGS };
        #[cfg(feature = "quic")]
        if let Some(encryptor) = &mut self.encryptor {
            let mut packed = Vec::new();
            let payload = payload.contiguous().unwrap_or_else(|| {
                payload.append_to(&mut packed);
                &packed
            });
            if encryptor.encrypt(&prefix, payload, &mut self.unsent).is_err() {
                // The inlet reports a closed connection.
                self.unsent.clear();
                let _ = self.socket.shutdown(std::net::Shutdown::Both);
            }
            self.flush_with(flags);
            return true;
        }
        self.unsent.extend_from_slice(&prefix);
        let Some(payload) = payload.contiguous().filter(|bytes| bytes.len() > GATHER_BYTES) else {
            payload.append_to(&mut self.unsent);
            self.flush_with(flags);
            return true;
        };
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

    /// As `write`, but the kernel may read `payload` at any time until the frame has arrived.
    pub fn write_zero_copy(&mut self, header: &Header, payload: &(impl Runs + ?Sized)) -> bool {
        let Some(payload) = payload.contiguous() else { return self.write(header, payload) };
        // Whatever the socket refuses must be copied, so this waits until a third of its buffer is free.
        if !(self.flush() && is_writable(&self.socket)) {
            return false;
        }
        let prefix = prefix(header, payload.len());
        let of_prefix =
            taken(self.socket.send_with_flags(&prefix, SEND_FLAGS | libc::MSG_MORE), PREFIX_BYTES);
        let of_payload = if of_prefix == PREFIX_BYTES { splice::send(&self.socket, payload) } else { 0 };
        self.unsent.extend_from_slice(&prefix[of_prefix..]);
        self.unsent.extend_from_slice(&payload[of_payload..]);
        true
    }

    /// Sends what is left of the last frame. Returns whether all of it has gone.
    pub fn flush(&mut self) -> bool {
        self.flush_with(SEND_FLAGS)
    }

    fn flush_with(&mut self, flags: i32) -> bool {
        let left = &self.unsent[self.unsent_from..];
        if !left.is_empty() {
            self.unsent_from += taken(self.socket.send_with_flags(left, flags), left.len());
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

#[inline]
fn prefix(header: &Header, payload_bytes: usize) -> [u8; PREFIX_BYTES] {
    let mut prefix = [0; PREFIX_BYTES];
    prefix[..size_of::<u32>()].copy_from_slice(&(payload_bytes as u32).to_ne_bytes());
    prefix[size_of::<u32>()..].copy_from_slice(header.bytes());
    prefix
}

/// A broken connection counts as writable.
fn is_writable(socket: &Socket) -> bool {
    poll(&mut [PollFd::new(socket, PollFlags::OUT)], Some(&Timespec::default())) != Ok(0)
}

/// How many of the `offered` bytes we are rid of. A broken connection swallows all; its inlet reports it.
fn taken(sent: io::Result<usize>, offered: usize) -> usize {
    sent.unwrap_or_else(|error| if would_block(&error) { 0 } else { offered })
}
