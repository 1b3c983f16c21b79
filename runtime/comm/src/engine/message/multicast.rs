//! Keeps the readers of a multicast together.
//!
//! A piece stays in shared memory only until its buffer is needed, and is written again for a reader that comes later. So a
//! message pauses when it is far ahead of another with the same data. Receivers that have yet to ask for the data do not
//! count, since they may not have called.

use super::peer::Peer;
use super::state::Messages;
use crate::link::{MulticastId, Transfer};

impl Peer {
    /// How much of a multicast has gone to this peer, if the rest is on its way. One that is queued behind a multicast with a
    /// greater id does not count. So all waits lead to lesser ids or slower readers, and form no cycle.
    fn progress_of(&self, id: MulticastId) -> Option<usize> {
        let is_later = |transfer| matches!(transfer, Transfer::Multicast(other) if other > id);
        let mut reachable = self.streaming.iter().take_while(|outbound| !is_later(outbound.transfer));
        Some(reachable.find(|outbound| outbound.transfer == Transfer::Multicast(id))?.written)
    }
}

impl Messages {
    /// The least that has gone to any reader of a multicast, one of which has got so much.
    pub(super) fn slowest_reader(&self, id: MulticastId, written: usize) -> usize {
        let others = self.backlog.iter().filter_map(|&rank| self.peers.peek(rank)?.progress_of(id));
        others.fold(written, usize::min)
    }
}
