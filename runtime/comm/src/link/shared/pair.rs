//! The link between two ranks of one node: a ring each way and a doorbell each, in one nameless mapping.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::cells::{AtomicU32, AtomicU64, SharedByte};
use super::doorbell::{Doorbell, Want};
use super::mapping::{Mapped, Mapping, Shareable};
use super::rank_memory::{BUFFERS_PER_PEER, Buffers, CachePadded, Piece, RankMemory, Reference};
use super::ring::{Appender, Payload, Reader, Ring, Slot, Writer};
use super::store_choice::StoreChoice;
use crate::connect::SharedFiles;
use crate::frame::Header;
use crate::link::arrivals::Arrivals;
use crate::link::poller::{Interest, ring_bell};
use crate::memory::Runs;

/// The rings to one rank share this for their payloads, which is about what a core's own caches hold.
const BULK_BYTES_PER_RANK: usize = 2 << 20;
/// Each has at least a page, and at most eight whole frames.
const LEAST_BULK_BYTES: usize = 4 << 10;
const MOST_BULK_BYTES: usize = 8 * super::FRAME_BYTES;
const BULK_BYTES_PER_SLOT: usize = 512;
const LEAST_SLOTS: usize = 64;
/// A ring holds at least so many payloads. A larger one goes by the sender's buffers.
const PAYLOADS_PER_RING: usize = 4;
/// What even the smallest ring carries in one frame.
pub(crate) const LEAST_FRAME_BYTES: usize = LEAST_BULK_BYTES / PAYLOADS_PER_RING;
/// A shorter piece would cost more as a frame than it gains by overlap.
const LEAST_PIECE_BYTES: usize = 8 << 10;
/// How many frames one turn reads at most, so that one busy peer cannot starve the others.
const FRAMES_PER_TURN: usize = 64;

/// The size of a ring.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    slots: usize,
    bulk_bytes: usize,
}

impl Geometry {
    pub fn on_node_of(ranks: usize) -> Self {
        let share = (BULK_BYTES_PER_RANK / (ranks - 1).max(1)).clamp(LEAST_BULK_BYTES, MOST_BULK_BYTES);
        let bulk_bytes = 1 << share.ilog2();
        Self { slots: (bulk_bytes / BULK_BYTES_PER_SLOT).max(LEAST_SLOTS), bulk_bytes }
    }

    /// The size of a pair's mapping.
    pub fn bytes(self) -> usize {
        2 * (self.bulk_bytes + self.slots * size_of::<Slot>() + size_of::<Control>())
    }
}

#[repr(C)]
struct Control {
    /// What the reader wants of the writer: to be told of frames on this ring, or of room on the other.
    doorbell: CachePadded<Doorbell>,
    consumed: CachePadded<AtomicU64>,
    /// This ring's place in the reader's ready set.
    index: AtomicU32,
    /// How many of the writer's buffers the reader has given back, modulo 2^32.
    buffers_returned: AtomicU32,
}

// SAFETY: it has only atomics.
#[allow(unsafe_code)]
unsafe impl Shareable for Control {}

/// What one of the two ranks receives on.
#[derive(Clone)]
struct Side {
    bulk: Mapped<[SharedByte]>,
    slots: Mapped<[Slot]>,
    control: Mapped<Control>,
}

impl Side {
    fn take(mapping: &mut Mapping, geometry: Geometry) -> Self {
        // The control block keeps the bulk from starting a page. Large buffers begin 16 bytes into one, and some
        // processors copy several times more slowly between addresses that are so close within their pages.
        let (control, slots) = (mapping.take(), mapping.take_slice(geometry.slots));
        Self { control, slots, bulk: mapping.take_slice(geometry.bulk_bytes) }
    }

    #[inline(always)]
    fn ring(&self) -> Ring<'_> {
        Ring { consumed: &self.control.consumed.0, slots: &self.slots, bulk: &self.bulk }
    }

    #[inline(always)]
    fn doorbell(&self) -> &Doorbell {
        &self.control.doorbell.0
    }
}

/// The pair as seen by one of its two ranks.
#[derive(Clone)]
struct View {
    ours: Side,
    theirs: Side,
    their_memory: RankMemory,
    their_bell: Arc<OwnedFd>,
}

/// Maps a pair's memory. The two ranks pass opposite values for `is_lower`. This rank knows the link by `index`.
pub(super) fn open(
    files: SharedFiles,
    buffers: Arc<Buffers>,
    geometry: Geometry,
    is_lower: bool,
    index: u32,
) -> io::Result<(Inlet, Outlet)> {
    let mut mapping = Mapping::new(&files.pair, geometry.bytes())?;
    let [lower, upper] = [(); 2].map(|()| Side::take(&mut mapping, geometry));
    let (ours, theirs) = if is_lower { (lower, upper) } else { (upper, lower) };
    ours.control.index.store(index, Relaxed);
    let (their_memory, their_bell) = (RankMemory::map(&files.peer)?, Arc::new(files.peer_bell));
    let view = View { ours, theirs, their_memory, their_bell };
    let (writer, stores) = Default::default();
    let outlet = Outlet { view: view.clone(), writer, stores, buffers, buffers_lent: 0 };
    Ok((Inlet { view, reader: Reader::default() }, outlet))
}

pub(super) struct Inlet {
    view: View,
    reader: Reader,
}

impl Inlet {
    #[inline(always)]
    pub fn has_frames(&self) -> bool {
        self.reader.has_frame(self.view.ours.ring())
    }

    /// Passes on the frames that have arrived, until `arrivals` has had enough.
    #[inline]
    pub fn read(&mut self, peer: usize, arrivals: &mut impl Arrivals) {
        for _ in 0..FRAMES_PER_TURN {
            let pass_on = |header: &Header, payload: &[u8]| {
                arrivals.frame(peer, header, payload);
                Some(())
            };
            if self.pop_if(pass_on).is_none() || arrivals.has_enough() {
                break;
            }
        }
        self.announce_room();
    }

    #[inline(always)]
    pub fn take_next<T>(&mut self, polls: u32, take: impl FnOnce(&Header, &[u8]) -> Option<T>) -> Option<T> {
        for _ in 1..polls {
            if self.has_frames() {
                break;
            }
            std::hint::spin_loop();
        }
        let taken = self.pop_if(take)?;
        self.announce_room();
        Some(taken)
    }

    #[inline(always)]
    fn pop_if<T>(&mut self, take: impl FnOnce(&Header, &[u8]) -> Option<T>) -> Option<T> {
        let view = &self.view;
        self.reader.pop_if(
            view.ours.ring(),
            #[inline(always)]
            |header, kind, payload| match kind {
                Payload::Data => take(bytemuck::from_bytes(header), payload),
                Payload::Reference => view.follow(payload, |data| take(bytemuck::from_bytes(header), data)),
            },
        )
    }

    #[inline(always)]
    fn announce_room(&self) {
        if self.view.theirs.doorbell().must_ring(Want::Room) {
            ring_bell(&self.view.their_bell);
        }
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        self.reader.prefetch(self.view.ours.ring());
    }

    /// Asks the peer to put this ring in our ready set when it next writes.
    pub fn arm(&self) {
        self.view.ours.doorbell().arm(Want::Frames);
    }

    pub fn disarm(&self) {
        self.view.ours.doorbell().disarm(Want::Frames);
    }
}

impl View {
    #[inline(never)]
    fn follow<T>(&self, reference: &[u8], read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let taken = self.their_memory.read_if(bytemuck::try_pod_read_unaligned(reference).ok()?, read)?;
        self.ours.control.buffers_returned.fetch_add(1, Relaxed);
        if self.their_memory.doorbell().must_ring(Want::Room) {
            ring_bell(&self.their_bell);
        }
        Some(taken)
    }

    /// The peer does not poll our ring to it, and may be asleep.
    #[cold]
    fn announce_frame(&self) {
        self.their_memory.mark_ready(self.theirs.control.index.load(Relaxed) as usize);
        if self.their_memory.doorbell().must_ring(Want::Frames) {
            ring_bell(&self.their_bell);
        }
    }
}

pub(crate) struct Outlet {
    view: View,
    writer: Writer,
    stores: Box<StoreChoice>,
    buffers: Arc<Buffers>,
    /// How many references to them this peer has been sent, modulo 2^32.
    buffers_lent: u32,
}

impl Outlet {
    /// The largest payload that the ring itself carries.
    #[inline(always)]
    pub fn frame_bytes(&self) -> usize {
        (self.view.theirs.bulk.len() / PAYLOADS_PER_RING).min(super::FRAME_BYTES)
    }

    /// The size for the next piece of a long message. While other peers hold all our buffers, the pieces go through the
    /// ring, so that this link never waits for a rank that computes or has died.
    pub fn piece_bytes(&self, wanted: usize) -> usize {
        let (wanted, in_ring) = (wanted.clamp(LEAST_PIECE_BYTES, super::FRAME_BYTES), self.frame_bytes());
        if wanted <= in_ring || self.buffers_held() > 0 || self.buffers.any_free() { wanted } else { in_ring }
    }

    fn buffers_held(&self) -> usize {
        self.buffers_lent.wrapping_sub(self.view.theirs.control.buffers_returned.load(Relaxed)) as usize
    }

    #[inline(always)]
    pub fn write(&mut self, header: &Header, payload: &(impl Runs + ?Sized)) -> bool {
        let ring = self.view.theirs.ring();
        let written = if payload.len() <= ring.bulk.len() / PAYLOADS_PER_RING {
            self.writer.push(
                ring,
                &header.assembled(),
                (Payload::Data, payload.len()),
                #[inline(always)]
                |append| copy(&mut self.stores, payload, append),
            )
        } else {
            return self.write_by_reference(header, payload, None);
        };
        if written {
            self.announce();
        }
        written
    }

    /// As `write`, for a piece that other peers get too. If it gets no buffer, a whole piece waits for one that this peer
    /// holds, and any other goes through the ring.
    pub fn write_multicast(&mut self, header: &Header, payload: &(impl Runs + ?Sized), piece: Piece) -> bool {
        if self.write_by_reference(header, payload, Some(piece)) {
            return true;
        }
        let waits = payload.len() == super::FRAME_BYTES && self.buffers_held() > 0;
        !waits && payload.len() <= self.frame_bytes() && self.write(header, payload)
    }

    #[inline(never)]
    fn write_by_reference(
        &mut self,
        header: &Header,
        payload: &(impl Runs + ?Sized),
        piece: Option<Piece>,
    ) -> bool {
        let (ring, len) = (self.view.theirs.ring(), size_of::<Reference>());
        if self.buffers_held() >= BUFFERS_PER_PEER || !self.writer.has_room(ring, len) {
            return false;
        }
        let fill = |buffer: &mut Appender<'_>| copy(&mut self.stores, payload, buffer);
        let Some(reference) = self.buffers.lend(payload.len(), piece, fill) else { return false };
        self.buffers_lent = self.buffers_lent.wrapping_add(1);
        let write_reference = |append: &mut Appender<'_>| append.run(bytemuck::bytes_of(&reference));
        self.writer.push(ring, &header.assembled(), (Payload::Reference, len), write_reference);
        self.announce();
        true
    }

    #[inline(always)]
    fn announce(&self) {
        if self.view.theirs.doorbell().must_ring(Want::Frames) {
            self.view.announce_frame();
        }
    }

    pub fn watch(&self, interest: Interest) {
        if interest == Interest::Room {
            self.view.ours.doorbell().arm(Want::Room);
            // The buffer that this link lacks may be with any peer.
            self.buffers.memory.doorbell().arm(Want::Room);
        }
    }
}

#[inline(always)]
fn copy(stores: &mut StoreChoice, payload: &(impl Runs + ?Sized), append: &mut Appender<'_>) {
    match payload.contiguous() {
        Some(bytes) => stores.copy(append, bytes),
        None => payload.for_each(|run| append.run(run)),
    }
}
