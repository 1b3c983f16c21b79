//! The rings from all of a rank's peers on its node.
//!
//! A poll visits only the rings that have had frames lately. The others have their doorbells armed, so that a peer which
//! writes to one also marks it in this rank's ready set. That costs both ranks one more cache miss.

use std::io;
use std::sync::Arc;

use super::doorbell::Want;
use super::pair::{self, Geometry, Inlet, Outlet};
use super::rank_memory::{Buffers, RankMemory};
use crate::connect::SharedFiles;
use crate::frame::Header;
use crate::link::arrivals::Arrivals;

/// Polling so few rings costs less than that cache miss, however idle they are.
const ALWAYS_POLLED: usize = 4;
/// A ring that has been empty for so many polls is left out. The miss is then about 1% of the time that has passed.
const POLLS_BEFORE_IDLE: u32 = 1024;

struct Entry {
    inlet: Inlet,
    peer: usize,
    /// Its place in `idle`, and in the ready set.
    index: usize,
    had_frames: bool,
}

#[derive(Default)]
pub(crate) struct RingInlets {
    /// Mapped with the first link.
    own: Option<Arc<Buffers>>,
    polled: Vec<Entry>,
    /// A place for each link that there has ever been.
    idle: Vec<Option<Entry>>,
    idle_count: usize,
    polls: u32,
}

impl RingInlets {
    /// Starts to read a new link from `peer` to `rank`, and returns its writing end.
    pub fn attach(
        &mut self,
        (rank, peer): (usize, usize),
        ranks_on_node: usize,
        files: SharedFiles,
    ) -> io::Result<Outlet> {
        let buffers = match &self.own {
            Some(buffers) => buffers.clone(),
            None => self.own.insert(Arc::new(Buffers::new(RankMemory::map(&files.own)?))).clone(),
        };
        let (index, geometry) = (self.idle.len(), Geometry::on_node_of(ranks_on_node));
        let (inlet, outlet) = pair::open(files, buffers, geometry, rank < peer, index as u32)?;
        self.idle.push(None);
        self.polled.push(Entry { inlet, peer, index, had_frames: true });
        Ok(outlet)
    }

    pub fn detach(&mut self, peer: usize) {
        self.polled.retain(|entry| entry.peer != peer);
        for place in &mut self.idle {
            self.idle_count -= usize::from(place.take_if(|entry| entry.peer == peer).is_some());
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.polled.is_empty() && self.idle_count == 0
    }

    pub fn have_unread(&self) -> bool {
        self.polled.iter().chain(self.idle.iter().flatten()).any(|entry| entry.inlet.has_frames())
    }

    /// Returns whether anything had arrived, or more rings are polled than before. A sleeper must arm those.
    #[inline(always)]
    pub fn read(&mut self, arrivals: &mut impl Arrivals) -> bool {
        let mut any = self.idle.len() > ALWAYS_POLLED && self.update_polled();
        for entry in &mut self.polled {
            if entry.inlet.has_frames() {
                entry.inlet.read(entry.peer, arrivals);
                entry.had_frames = true;
                any = true;
            }
        }
        any
    }

    /// Returns whether any ring was in the ready set.
    #[inline]
    fn update_polled(&mut self) -> bool {
        self.polls += 1;
        if self.polls >= POLLS_BEFORE_IDLE {
            self.leave_out_idle();
        }
        let rings = self.idle.len();
        let Some(memory) = self.own.as_ref().map(|own| &own.memory).filter(|memory| memory.any_ready(rings))
        else {
            return false;
        };
        memory.take_ready(rings, |index| {
            if let Some(entry) = self.idle[index].take() {
                self.idle_count -= 1;
                self.polled.push(Entry { had_frames: true, ..entry });
            }
        });
        true
    }

    /// Stops polling the rings that have had no frame since the last call.
    #[cold]
    fn leave_out_idle(&mut self) {
        self.polls = 0;
        for place in (0..self.polled.len()).rev() {
            if std::mem::take(&mut self.polled[place].had_frames) || self.polled.len() <= ALWAYS_POLLED {
                continue;
            }
            let inlet = &self.polled[place].inlet;
            inlet.arm();
            if !inlet.has_frames() {
                let entry = self.polled.swap_remove(place);
                let index = entry.index;
                self.idle[index] = Some(entry);
                self.idle_count += 1;
            }
        }
    }

    /// Starts to fetch the next frame from `peer`, if its ring is being polled.
    #[inline(always)]
    pub fn prefetch(&self, peer: usize) {
        if let Some(entry) = self.polled.iter().find(|entry| entry.peer == peer) {
            entry.inlet.prefetch();
        }
    }

    /// Polls the ring from `peer`, if that is being polled, and shows its next frame to `take`. With `None` the frame stays.
    #[inline(always)]
    pub fn take_next<T>(
        &mut self,
        peer: usize,
        polls: u32,
        take: impl FnOnce(&Header, &[u8]) -> Option<T>,
    ) -> Option<T> {
        let entry = self.polled.iter_mut().find(|entry| entry.peer == peer)?;
        entry.had_frames = true;
        entry.inlet.take_next(polls, take)
    }

    /// Asks the peers to ring the bell when they write. Read once more after this and before sleeping.
    pub fn arm(&mut self) {
        let Some(own) = &self.own else { return };
        own.memory.doorbell().arm(Want::Frames);
        // A rank that mostly sleeps would take long to count its polls.
        self.leave_out_idle();
        self.polled.iter().for_each(|entry| entry.inlet.arm());
    }

    pub fn disarm(&self) {
        let Some(own) = &self.own else { return };
        own.memory.doorbell().disarm(Want::Frames);
        self.polled.iter().for_each(|entry| entry.inlet.disarm());
    }

    #[cfg(test)]
    pub(super) fn polled_rings(&self) -> usize {
        self.polled.len()
    }
}
