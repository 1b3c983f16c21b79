//! New communicators from old.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use tierlink_topology::Level;

use super::Comm;
use crate::error::{CallSite, Error, Result};
use crate::group::Group;

/// What each rank brings to a split.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SplitRequest {
    has_colour: u64,
    colour: u64,
    key: i64,
    /// A new communicator takes the one that its first member reserved.
    context: u64,
}

/// # New communicators
///
/// These are collectives. A new communicator's messages never match those of any other.
impl Comm {
    /// A communicator of the same ranks.
    #[track_caller]
    pub fn duplicate(&self) -> Result<Self> {
        self.split_among(CallSite::here("duplicate"), 0, 0)
    }

    /// A communicator of the ranks that give this colour, in the order of their keys and then of their ranks.
    /// A rank with no colour is in none.
    #[track_caller]
    pub fn split(&self, colour: Option<u64>, key: i64) -> Result<Option<Self>> {
        let call = CallSite::here("split");
        match colour {
            Some(colour) => self.split_among(call, colour, key).map(Some),
            None => self.allgather_at(call, &[SplitRequest::zeroed()]).map(|_| None),
        }
    }

    /// A communicator of the ranks that share this one's node, cluster or site.
    #[track_caller]
    pub fn split_by(&self, level: Level) -> Result<Self> {
        self.split_among(CallSite::here("split_by"), self.location(self.rank()).index(level) as u64, 0)
    }

    pub(super) fn split_among(&self, call: CallSite, colour: u64, key: i64) -> Result<Self> {
        let ours = SplitRequest { has_colour: 1, colour, key, context: self.reserve_context()? };
        let requests = self.allgather_at(call, &[ours])?;
        let is_member = |&rank: &usize| (requests[rank].has_colour, requests[rank].colour) == (1, colour);
        let mut ranks: Vec<usize> = (0..self.size()).filter(is_member).collect();
        ranks.sort_by_key(|&rank| requests[rank].key);
        let context = ranks.first().map_or(ours.context, |&first| requests[first].context);
        self.sub_communicator(context, ranks.into_iter().map(|rank| self.world_rank(rank)).collect())
    }

    /// An id that no other communicator of the job has: this rank's number, and a count of its own.
    pub(super) fn reserve_context(&self) -> Result<u64> {
        let reserved =
            self.inner.rank.contexts_reserved.fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
        let count = reserved
            .map_err(|count| Error::invalid(format!("a rank can make only {count} communicators")))?;
        Ok((self.session().rank() as u64) << 32 | u64::from(count + 1))
    }

    pub(super) fn sub_communicator(&self, context: u64, world_ranks: Vec<usize>) -> Result<Self> {
        let own_rank = world_ranks.iter().position(|&member| member == self.session().rank());
        let own_rank =
            own_rank.ok_or_else(|| Error::mismatch("this rank is missing from its new communicator"))?;
        Ok(Self::open(self.shared_rank(), context, Group::new(world_ranks, own_rank)))
    }
}
