//! Links move frames between two ranks, in order, and know nothing of what they mean.
//!
//! | link | joins | moved by |
//! | --- | --- | --- |
//! | [`shared`] | ranks of one node | the thread that holds the engine |
//! | [`tcp`] | nodes of one site | the same |
//! | [`stream`] | sites, and ranks that are relayed or delayed; it reconnects and resends | tokio's thread |
//! | `memory` | engines under test | the test |
//!
//! [`network`] makes the links. A link's two ends are separate values, an [`Outlet`] and an entry of [`Inlets`], so
//! that the engine can answer a frame while it is reading it.

mod arrivals;
mod kind;
#[cfg(test)]
pub(crate) mod memory;
mod network;
mod poller;
mod shared;
pub(crate) mod stream;
mod tcp;

use std::io;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use self::arrivals::Arrivals;
pub use self::kind::LinkKind;
pub(crate) use self::network::{LinkEvent, Network, NewLink};
pub(crate) use self::poller::{Interest, Poller};
use crate::connect::PolledConnection;
use crate::frame::Header;
use crate::memory::Runs;

/// A frame is passed on only when it is whole, so on a slow link its size is a delay at every hop.
const STREAM_FRAME_SECONDS: f64 = 1e-3;
const LEAST_STREAM_FRAME_BYTES: usize = 16 << 10;
const MOST_STREAM_FRAME_BYTES: usize = 256 << 10;
/// Up to this many sockets are simply read in turn; with more, one call asks which are ready.
const SOCKETS_READ_IN_TURN: usize = 2;

/// The writing end of a link.
pub(crate) enum Outlet {
    /// No connection yet.
    Absent,
    Shared(shared::Outlet),
    Tcp(tcp::Outlet),
    /// Tokio moves the frames, and those that arrive come by mail.
    Stream {
        sender: stream::Sender,
        frame_bytes: usize,
    },
    #[cfg(test)]
    Memory(memory::Outlet),
    /// From this rank to itself: the one frame that the engine has yet to read back.
    Own(Option<Bytes>),
}

impl Outlet {
    /// The largest payload of one frame. It never shrinks when the connection comes.
    #[inline(always)]
    pub fn frame_bytes(&self) -> usize {
        match self {
            Self::Absent => LEAST_STREAM_FRAME_BYTES,
            Self::Shared(_) => shared::FRAME_BYTES,
            Self::Tcp(outlet) => outlet.frame_bytes(),
            Self::Stream { frame_bytes, .. } => *frame_bytes,
            #[cfg(test)]
            Self::Memory(outlet) => outlet.frame_bytes(),
            Self::Own(_) => MOST_STREAM_FRAME_BYTES,
        }
    }

    /// Takes a whole frame and keeps no reference to it, or returns false if there is no room now.
    #[inline(always)]
    pub fn write(&mut self, header: &Header, payload: &(impl Runs + ?Sized)) -> bool {
        match self {
            Self::Shared(outlet) => return outlet.write(header, payload),
            Self::Tcp(outlet) => return outlet.write(header, payload),
            Self::Stream { sender, .. } if sender.has_room() => {
                sender.send_with(Header::BYTES + payload.len(), |frame| join(header, payload, frame));
            }
            #[cfg(test)]
            Self::Memory(outlet) => return outlet.write(header, payload),
            Self::Own(slot @ None) => {
                let mut frame = Vec::with_capacity(Header::BYTES + payload.len());
                join(header, payload, &mut frame);
                *slot = Some(frame.into());
            }
            Self::Absent | Self::Stream { .. } | Self::Own(_) => return false,
        }
        true
    }

    /// Whether the frames written so far will arrive with no more help from the engine.
    #[inline(always)]
    pub fn is_flushed(&self) -> bool {
        match self {
            Self::Tcp(outlet) => outlet.is_flushed(),
            Self::Own(frame) => frame.is_none(),
            _ => true,
        }
    }

    pub fn flush(&mut self) {
        if let Self::Tcp(outlet) = self {
            outlet.flush();
        }
    }

    pub fn watch(&mut self, interest: Interest) {
        match self {
            Self::Shared(outlet) => outlet.watch(interest),
            Self::Tcp(outlet) => outlet.watch(interest),
            _ => {}
        }
    }
}

fn join(header: &Header, payload: &(impl Runs + ?Sized), frame: &mut Vec<u8>) {
    frame.extend_from_slice(header.bytes());
    payload.append_to(frame);
}

/// The reading ends of all links that the calling thread polls.
pub(crate) struct Inlets {
    poller: Arc<Poller>,
    rings: Vec<(usize, shared::Inlet)>,
    /// The poller knows a socket by its place here, so a closed one leaves a gap.
    sockets: Vec<Option<(usize, tcp::Inlet)>>,
    #[cfg(test)]
    in_memory: Vec<(usize, memory::Inlet)>,
}

impl Inlets {
    pub fn new(poller: Arc<Poller>) -> Self {
        Self {
            poller,
            rings: Vec::new(),
            sockets: Vec::new(),
            #[cfg(test)]
            in_memory: Vec::new(),
        }
    }

    /// Starts to read `from_peer`, and returns the writing end of `to_peer`.
    #[cfg(test)]
    pub fn attach_in_memory(
        &mut self,
        peer: usize,
        from_peer: memory::Wire,
        to_peer: memory::Wire,
    ) -> Outlet {
        self.in_memory.push((peer, memory::Inlet(from_peer)));
        Outlet::Memory(memory::Outlet(to_peer))
    }

    /// Starts to read a new link from `peer` to `rank`, and returns its writing end.
    pub fn attach(&mut self, rank: usize, peer: usize, bandwidth: f64, link: NewLink) -> io::Result<Outlet> {
        Ok(match link {
            NewLink::Polled(PolledConnection::Shared { memory, bell }) => {
                let (inlet, outlet) = shared::open(&memory, bell, rank < peer)?;
                self.rings.push((peer, inlet));
                Outlet::Shared(outlet)
            }
            NewLink::Polled(PolledConnection::Tcp(socket)) => {
                let (inlet, outlet) = tcp::open(socket, &self.poller, self.sockets.len())?;
                self.sockets.push(Some((peer, inlet)));
                Outlet::Tcp(outlet)
            }
            #[cfg(feature = "quic")]
            NewLink::Polled(PolledConnection::Tls(socket, ciphers)) => {
                let (inlet, outlet) = tcp::open_tls(socket, *ciphers, &self.poller, self.sockets.len())?;
                self.sockets.push(Some((peer, inlet)));
                Outlet::Tcp(outlet)
            }
            NewLink::Stream(sender) => {
                let frame_bytes = (bandwidth * STREAM_FRAME_SECONDS) as usize;
                Outlet::Stream {
                    sender,
                    frame_bytes: frame_bytes.clamp(LEAST_STREAM_FRAME_BYTES, MOST_STREAM_FRAME_BYTES),
                }
            }
        })
    }

    pub fn detach(&mut self, peer: usize) {
        self.rings.retain(|(from, _)| *from != peer);
        #[cfg(test)]
        self.in_memory.retain(|(from, _)| *from != peer);
        for entry in &mut self.sockets {
            if let Some((_, inlet)) = entry.take_if(|(from, _)| *from == peer) {
                inlet.close(&self.poller);
            }
        }
    }

    #[inline(always)]
    pub fn has_rings(&self) -> bool {
        !self.rings.is_empty()
    }

    #[inline(always)]
    pub fn has_sockets(&self) -> bool {
        !self.sockets.is_empty()
    }

    /// Whether a frame is known to be waiting in a link, or has arrived only in part.
    pub fn have_unread(&self) -> bool {
        self.rings.iter().any(|(_, inlet)| inlet.has_frames())
            || self.sockets.iter().flatten().any(|(_, inlet)| inlet.is_within_frame())
    }

    /// Returns whether anything had arrived.
    #[inline(always)]
    pub fn read_rings(&mut self, arrivals: &mut impl Arrivals) -> bool {
        let mut any = false;
        for (peer, inlet) in &mut self.rings {
            if inlet.has_frames() {
                inlet.read(*peer, arrivals);
                any = true;
            }
        }
        #[cfg(test)]
        for (peer, inlet) in &mut self.in_memory {
            any |= inlet.read(*peer, arrivals);
        }
        any
    }

    /// Starts to fetch the next frame from `peer`, if it has a ring.
    #[inline(always)]
    pub fn prefetch(&self, peer: usize) {
        if let Some((_, inlet)) = self.rings.iter().find(|(from, _)| *from == peer) {
            inlet.prefetch();
        }
    }

    /// Polls the ring from `peer`, if there is one, and shows its next frame to `take`. With `None` the frame stays.
    #[inline(always)]
    pub fn take_next<T>(
        &mut self,
        peer: usize,
        polls: u32,
        take: impl FnOnce(&Header, &[u8]) -> Option<T>,
    ) -> Option<T> {
        self.rings.iter_mut().find(|(from, _)| *from == peer)?.1.take_next(polls, take)
    }

    /// Returns whether anything had arrived.
    pub fn read_sockets(&mut self, arrivals: &mut impl Arrivals) -> bool {
        let (count, mut any) = (self.sockets.len(), false);
        let read = |index: usize| {
            let Some(Some((peer, inlet))) = self.sockets.get_mut(index) else { return };
            match inlet.read(*peer, arrivals) {
                Ok(arrived) => any |= arrived,
                Err(cause) => {
                    if let Some((peer, inlet)) = self.sockets[index].take() {
                        inlet.close(&self.poller);
                        arrivals.broken(peer, cause);
                    }
                }
            }
        };
        if count <= SOCKETS_READ_IN_TURN {
            (0..count).for_each(read)
        } else {
            self.poller.ready(read)
        }
        any
    }

    /// Asks the ranks of this node to ring the bell when they write. Sockets wake a sleeper unasked.
    pub fn arm(&self) {
        self.rings.iter().for_each(|(_, inlet)| inlet.arm());
    }

    pub fn disarm(&self) {
        self.rings.iter().for_each(|(_, inlet)| inlet.disarm());
    }
}
