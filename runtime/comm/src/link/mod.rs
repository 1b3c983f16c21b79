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
mod splice;
pub(crate) mod stream;
mod tcp;
mod transfer;

use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tierlink_topology::Placement;

pub(crate) use self::arrivals::Arrivals;
pub use self::kind::LinkKind;
use self::network::ranks_on_node;
pub(crate) use self::network::{LinkEvent, Network, NewLink};
pub(crate) use self::poller::{Interest, Poller};
pub(crate) use self::transfer::{MulticastId, Transfer};
use crate::connect::PolledConnection;
use crate::frame::Header;
use crate::memory::Runs;

/// A frame is passed on only when it is whole, so on a slow link its size is a delay at every hop.
const STREAM_FRAME_SECONDS: f64 = 1e-3;
const LEAST_STREAM_FRAME_BYTES: usize = 16 << 10;
const MOST_STREAM_FRAME_BYTES: usize = 256 << 10;
/// The receiver works on one piece of a message while the sender does on the next, so only the first and the last do not
/// overlap. A message has at least so many, if that leaves them long enough for their link.
const LEAST_PIECES: usize = 4;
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
    /// The largest payload that goes with a message's envelope. It never shrinks when the connection comes.
    #[inline(always)]
    pub fn frame_bytes(&self) -> usize {
        match self {
            Self::Absent => shared::LEAST_FRAME_BYTES,
            Self::Shared(outlet) => outlet.frame_bytes(),
            Self::Tcp(outlet) => outlet.frame_bytes(),
            Self::Stream { frame_bytes, .. } => *frame_bytes,
            #[cfg(test)]
            Self::Memory(outlet) => outlet.frame_bytes(),
            Self::Own(_) => MOST_STREAM_FRAME_BYTES,
        }
    }

    /// The payload for the next frame of a longer message.
    #[inline]
    pub fn piece_bytes(&self, message_bytes: usize, transfer: Transfer) -> usize {
        let wanted = match transfer {
            Transfer::Copy => message_bytes.div_ceil(LEAST_PIECES).next_multiple_of(4 << 10),
            // Each of their pieces takes a whole pipe or buffer.
            Transfer::ZeroCopy | Transfer::Multicast(_) => message_bytes,
        };
        match self {
            Self::Shared(outlet) => outlet.piece_bytes(wanted),
            Self::Tcp(outlet) => outlet.piece_bytes(wanted),
            _ => self.frame_bytes(),
        }
    }

    /// The shortest run of bytes that is best sent by [`Transfer::ZeroCopy`], if any is. Copying half of it takes at least
    /// a round trip.
    #[inline(always)]
    pub fn least_zero_copy_bytes(&self) -> Option<usize> {
        match self {
            Self::Tcp(outlet) => outlet.least_zero_copy_bytes(),
            // It copies all the same, but the engines go through the protocol.
            #[cfg(test)]
            Self::Memory(outlet) => Some(outlet.frame_bytes().max(2)),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn gains_by_zero_copy(&self, bytes: usize) -> bool {
        self.least_zero_copy_bytes().is_some_and(|least| bytes >= least)
    }

    /// Whether a message of this length, which other ranks get too, is best sent by [`Transfer::Multicast`].
    #[inline(always)]
    pub fn gains_by_multicast(&self, bytes: usize) -> bool {
        match self {
            Self::Shared(_) => bytes >= shared::LEAST_MULTICAST_BYTES,
            #[cfg(test)]
            Self::Memory(_) => bytes > 0,
            _ => false,
        }
    }

    /// How far this link may be ahead of the others of a multicast.
    pub fn multicast_lead_bytes(&self) -> usize {
        if let Self::Shared(_) = self { shared::MULTICAST_LEAD_BYTES } else { self.frame_bytes() }
    }

    /// All links of a multicast must cut it at the same places, even after one has had to send shorter pieces.
    pub fn rest_of_multicast_piece(&self, offset: usize) -> usize {
        shared::FRAME_BYTES - offset % shared::FRAME_BYTES
    }

    /// As `write`, for the piece of a longer message that begins at `offset`.
    #[inline(always)]
    pub fn write_piece(
        &mut self,
        header: &Header,
        piece: &(impl Runs + ?Sized),
        offset: usize,
        transfer: Transfer,
    ) -> bool {
        match (transfer, &mut *self) {
            (Transfer::Multicast(id), Self::Shared(outlet)) => {
                outlet.write_multicast(header, piece, (id, offset))
            }
            (Transfer::ZeroCopy, Self::Tcp(outlet)) => outlet.write_zero_copy(header, piece),
            _ => self.write(header, piece),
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

    /// Whether the engine's own polling moves the frames. Room on a stream opens at the pace of a slow link.
    pub fn is_polled(&self) -> bool {
        !matches!(self, Self::Stream { .. } | Self::Absent)
    }

    /// Counts a wait for credit towards the statistics of a link between sites.
    pub fn note_credit_wait(&self, since: Instant) {
        if let Self::Stream { sender, .. } = self {
            sender.note_credit_wait(since);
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
    pub rings: shared::RingInlets,
    /// The poller knows a socket by its place here, so a closed one leaves a gap.
    sockets: Vec<Option<(usize, tcp::Inlet)>>,
    #[cfg(test)]
    in_memory: Vec<(usize, memory::Inlet)>,
}

impl Inlets {
    pub fn new(poller: Arc<Poller>) -> Self {
        Self {
            poller,
            rings: shared::RingInlets::default(),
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
    pub fn attach(
        &mut self,
        placement: &Placement,
        rank: usize,
        peer: usize,
        link: NewLink,
    ) -> io::Result<Outlet> {
        Ok(match link {
            NewLink::Polled(PolledConnection::Shared(files)) => {
                Outlet::Shared(self.rings.attach((rank, peer), ranks_on_node(placement, rank), files)?)
            }
            NewLink::Polled(PolledConnection::Tcp(socket)) => {
                let (inlet, outlet) = tcp::open(socket, &self.poller, self.sockets.len())?;
                self.sockets.push(Some((peer, inlet)));
                Outlet::Tcp(outlet.on_path(placement.figures(rank, peer)))
            }
            #[cfg(feature = "quic")]
            NewLink::Polled(PolledConnection::Tls(socket, ciphers)) => {
                let (inlet, outlet) = tcp::open_tls(socket, *ciphers, &self.poller, self.sockets.len())?;
                self.sockets.push(Some((peer, inlet)));
                Outlet::Tcp(outlet)
            }
            NewLink::Stream(sender) => {
                let frame_bytes = (placement.figures(rank, peer).bandwidth * STREAM_FRAME_SECONDS) as usize;
                Outlet::Stream {
                    sender,
                    frame_bytes: frame_bytes.clamp(LEAST_STREAM_FRAME_BYTES, MOST_STREAM_FRAME_BYTES),
                }
            }
        })
    }

    pub fn detach(&mut self, peer: usize) {
        self.rings.detach(peer);
        #[cfg(test)]
        self.in_memory.retain(|(from, _)| *from != peer);
        for entry in &mut self.sockets {
            if let Some((_, inlet)) = entry.take_if(|(from, _)| *from == peer) {
                inlet.close(&self.poller);
            }
        }
    }

    #[inline(always)]
    pub fn has_sockets(&self) -> bool {
        !self.sockets.is_empty()
    }

    /// Whether a frame is known to be waiting in a link, or has arrived only in part.
    pub fn have_unread(&self) -> bool {
        self.rings.have_unread() || self.sockets.iter().flatten().any(|(_, inlet)| inlet.is_within_frame())
    }

    /// Returns whether anything had arrived.
    #[inline(always)]
    pub fn read_rings(&mut self, arrivals: &mut impl Arrivals) -> bool {
        #[cfg(test)]
        if !self.in_memory.is_empty() {
            return self
                .in_memory
                .iter_mut()
                .fold(false, |any, (peer, inlet)| inlet.read(*peer, arrivals) | any);
        }
        self.rings.read(arrivals)
    }

    /// Polls the ring from `peer`, if there is one, and shows its next frame to `take`. With `None` the frame stays.
    #[inline(always)]
    pub fn take_next<T>(
        &mut self,
        peer: usize,
        polls: u32,
        take: impl FnOnce(&Header, &[u8]) -> Option<T>,
    ) -> Option<T> {
        #[cfg(test)]
        if let Some((_, inlet)) = self.in_memory.iter_mut().find(|(from, _)| *from == peer) {
            return inlet.take_next(take);
        }
        self.rings.take_next(peer, polls, take)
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
}
