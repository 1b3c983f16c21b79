//! The link between two ranks of one node: a ring each way and a doorbell each, in one nameless mapping.
//!
//! Large messages stream through the ring too. Both cores then copy at once, which measures several times
//! faster than one copy by `process_vm_readv`, and needs no permission that a container could deny.

#![allow(unsafe_code)]

mod cells;
mod doorbell;
mod ring;

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

use self::doorbell::{Doorbell, Want};
use self::ring::{CachePadded, Reader, Ring, Writer};
use super::arrivals::Arrivals;
use super::poller::{Interest, ring_bell};
use crate::frame::Header;
use crate::memory::Runs;

/// Small enough that the reader starts on a message while the writer is still at it.
pub(super) const FRAME_BYTES: usize = 32 << 10;
/// The size of a pair's mapping. Pages cost memory only once they are used.
pub(super) const SHARED_BYTES: usize = size_of::<[Side; 2]>();
/// How many frames one turn reads at most, so that one busy peer cannot starve the others.
const FRAMES_PER_TURN: usize = 64;

/// What one of the two ranks receives on.
#[repr(C)]
struct Side {
    doorbell: CachePadded<Doorbell>,
    ring: Ring<512, { 256 << 10 }>,
}

struct Mapping {
    sides: NonNull<[Side; 2]>,
    peer_bell: OwnedFd,
}

// SAFETY: the mapping holds only atomics and cells whose use the ring orders.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the last end is gone, and with it every reference into the mapping.
        let _ = unsafe { munmap(self.sides.as_ptr().cast(), SHARED_BYTES) };
    }
}

/// A mapping as seen by one of its two ranks.
#[derive(Clone)]
struct View {
    mapping: Arc<Mapping>,
    is_lower: bool,
}

impl View {
    /// Our side and the peer's.
    #[inline(always)]
    fn sides(&self) -> (&Side, &Side) {
        // SAFETY: mapped while `self` lives, aligned to a page, and valid for any bytes.
        let [lower, upper] = unsafe { self.mapping.sides.as_ref() };
        if self.is_lower { (lower, upper) } else { (upper, lower) }
    }

    #[inline(always)]
    fn wake_peer_for(&self, want: Want) {
        if self.sides().1.doorbell.0.must_ring(want) {
            ring_bell(&self.mapping.peer_bell);
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot map {SHARED_BYTES} bytes of shared memory: {0}; raise the limit on address space (ulimit -v) or on \
     mappings (sysctl vm.max_map_count)"
)]
struct MappingLimit(#[source] io::Error);

fn name_mapping_limit(errno: Errno) -> io::Error {
    match errno {
        Errno::NOMEM => io::Error::new(io::ErrorKind::OutOfMemory, MappingLimit(errno.into())),
        _ => errno.into(),
    }
}

/// Maps a pair's memory. The two ranks pass opposite values for `is_lower`.
pub(super) fn open(memory: &OwnedFd, peer_bell: OwnedFd, is_lower: bool) -> io::Result<(Inlet, Outlet)> {
    if rustix::fs::fstat(memory)?.st_size < SHARED_BYTES as i64 {
        return Err(io::Error::other("the peer's shared memory is too small"));
    }
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping at an address of the kernel's choice, of a file whose size is sealed.
    let address = unsafe { mmap(ptr::null_mut(), SHARED_BYTES, access, MapFlags::SHARED, memory, 0) }
        .map_err(name_mapping_limit)?;
    let sides = NonNull::new(address.cast()).ok_or_else(|| io::Error::other("memory was mapped at zero"))?;
    let view = View { mapping: Arc::new(Mapping { sides, peer_bell }), is_lower };
    // A forked child gets no rings to corrupt, even if it was made in a way that runs no fork handlers.
    // SAFETY: the range is the new mapping, and the advice changes nothing in this process.
    unsafe { madvise(address, SHARED_BYTES, Advice::LinuxDontFork) }?;
    Ok((Inlet { view: view.clone(), reader: Reader::default() }, Outlet { view, writer: Writer::default() }))
}

pub(crate) struct Inlet {
    view: View,
    reader: Reader,
}

impl Inlet {
    #[inline(always)]
    pub fn has_frames(&self) -> bool {
        self.reader.peek(&self.view.sides().0.ring).is_some()
    }

    /// Passes on the frames that have arrived, until `arrivals` has had enough.
    #[inline]
    pub fn read(&mut self, peer: usize, arrivals: &mut impl Arrivals) {
        for _ in 0..FRAMES_PER_TURN {
            let pass_on =
                |header: &[u8], payload: &[u8]| arrivals.frame(peer, bytemuck::from_bytes(header), payload);
            if !self.reader.pop(&self.view.sides().0.ring, pass_on) || arrivals.has_enough() {
                break;
            }
        }
        self.view.wake_peer_for(Want::Room);
    }

    #[inline(always)]
    pub fn take_next<T>(&mut self, polls: u32, take: impl FnOnce(&Header, &[u8]) -> Option<T>) -> Option<T> {
        let ring = &self.view.sides().0.ring;
        for _ in 1..polls {
            if self.reader.peek(ring).is_some() {
                break;
            }
            std::hint::spin_loop();
        }
        let taken =
            self.reader.pop_if(ring, |header, payload| take(bytemuck::from_bytes(header), payload))?;
        self.view.wake_peer_for(Want::Room);
        Some(taken)
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        self.reader.prefetch(&self.view.sides().0.ring);
    }

    pub fn arm(&self) {
        self.view.sides().0.doorbell.0.arm(Want::Frames);
    }

    pub fn disarm(&self) {
        self.view.sides().0.doorbell.0.disarm();
    }
}

pub(crate) struct Outlet {
    view: View,
    writer: Writer,
}

impl Outlet {
    #[inline(always)]
    pub fn write(&mut self, header: &Header, payload: &(impl Runs + ?Sized)) -> bool {
        let (ring, header) = (&self.view.sides().1.ring, header.assembled());
        let written = match payload.contiguous() {
            Some(bytes) => self.writer.push(ring, &header, bytes),
            None => self
                .writer
                .push_runs(ring, &header, payload.len(), |append| payload.for_each(|run| append.run(run))),
        };
        if written {
            self.view.wake_peer_for(Want::Frames);
        }
        written
    }

    pub fn watch(&self, interest: Interest) {
        if interest == Interest::Room {
            self.view.sides().0.doorbell.0.arm(Want::Room);
        }
    }
}
