//! New communicators from old ones and from groups.
//!
//! The members of a new communicator derive its id from what they all know: the parent, and how many were made from that
//! before. So only a split, whose members are not known in advance, takes messages.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tierlink::Level;
use tierlink::untyped::{self, ContextId};

use super::Comm;
use crate::error::{Class, Error, Result};
use crate::group::Group;
use crate::{call, process, request};

/// Counts how often each thing has been made, where only its own members take part in the making.
#[derive(Default)]
pub(crate) struct Occurrences(Mutex<FxHashMap<ContextId, u64>>);

impl Occurrences {
    /// An id that differs each time that it is asked for with this parent and description.
    pub fn next_id(&self, parent: &Comm, description: impl Hash) -> ContextId {
        let kind = parent.id().derive(description);
        let mut counts = self.0.lock();
        let count = counts.entry(kind).or_default();
        *count += 1;
        kind.derive(*count)
    }
}

/// What the ranks of a new communicator have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SplitType {
    Level(Level),
    /// The largest unit that does not hold all ranks.
    Unguided,
    /// Nothing: they are a part of the process set `mpi://WORLD`.
    World,
    /// Each is alone.
    Process,
}

impl Comm {
    pub fn id(&self) -> ContextId {
        ContextId::of(&self.all)
    }

    /// Every rank must take one in each collective call that makes communicators.
    pub(super) fn next_id(&self) -> ContextId {
        self.id().derive(self.constructions.fetch_add(1, Relaxed))
    }

    /// A communicator that inherits this one's error handler and session.
    pub(super) fn child(&self, id: ContextId, group: Group, remote_group: Option<Group>) -> Result<Self> {
        let inherit = |group: Group| group.in_session(self.group.session());
        let child = Self::open(&self.all, id, inherit(group), remote_group.map(inherit))?;
        *child.error_handler.lock() = self.error_handler.lock().clone();
        Ok(child)
    }

    /// The same groups and topology, without the attributes and hints.
    pub fn duplicate(&self) -> Result<Self> {
        self.check_usable()?;
        let copy = self.child(self.next_id(), self.group.clone(), self.remote_group.clone())?;
        Ok(Self { topology: self.topology.clone(), ..copy })
    }

    /// The same groups with an order of collectives of their own, for the library's use. It is revoked with this one.
    pub fn dependent_copy(&self) -> Result<Self> {
        self.check_usable()?;
        self.copy_as(self.next_id())
    }

    /// The dependent copy for non-blocking collectives. Those never match blocking ones, and the usual MPI libraries do not
    /// ask that the ranks interleave the two kinds alike, so there are programs that do not.
    pub fn for_non_blocking(&self) -> Result<Arc<Self>> {
        let mut copy = self.non_blocking.lock();
        Ok(match &*copy {
            Some(copy) => copy.clone(),
            None => copy.insert(Arc::new(self.copy_as(self.id().derive("non-blocking"))?)).clone(),
        })
    }

    fn copy_as(&self, id: ContextId) -> Result<Self> {
        let members: Vec<usize> = (0..self.all.size()).map(|rank| self.all.world_rank(rank)).collect();
        let all = untyped::open(&self.all, id, &members, Some(self.id()))?;
        Self::around(all, self.group.clone(), self.remote_group.clone())
    }

    /// A collective. Ranks may give different groups that do not overlap, and get `None` if they are not in theirs.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        self.check_holds(group)?;
        let rank = group.rank_of(self.own_world_rank());
        if self.remote_group.is_some() {
            return self.split(rank.map(|_| 0), rank.map_or(0, |rank| rank as i64));
        }
        self.check_usable()?;
        let id = self.next_id();
        rank.map(|_| self.child(id.derive(group.members()), group.clone(), None)).transpose()
    }

    /// As [`create`](Self::create), but only the members of the group call it.
    pub fn create_group(&self, group: &Group, tag: u32) -> Result<Option<Self>> {
        self.check_intra()?;
        self.check_holds(group)?;
        if !group.contains(self.own_world_rank()) {
            return Ok(None);
        }
        self.child(self.occurrences.next_id(self, ("group", tag, group.members())), group.clone(), None)
            .map(Some)
    }

    /// As [`create_group`](Self::create_group), with no parent.
    pub fn from_group(group: &Group, tag: &str) -> Result<Option<Self>> {
        let process = process::current()?;
        if group.is_empty() {
            return Ok(None);
        }
        check_member(group, process.world_rank())?;
        let id = process.occurrences.next_id(&process.world, ("from group", tag, group.members()));
        Self::open(&process.world.all, id, group.clone(), None).map(Some)
    }

    /// A communicator of the ranks that give this colour, in the order of their keys and then of their ranks.
    pub fn split(&self, colour: Option<u32>, key: i64) -> Result<Option<Self>> {
        let id = self.next_id();
        let ours = [colour.map_or(u64::MAX, u64::from), key.cast_unsigned()];
        let words = self.allgather_words(&ours)?;
        let (entries, _) = words.as_chunks::<2>();
        if colour.is_none() {
            return Ok(None);
        }
        let mut ranks: Vec<usize> = (0..entries.len()).filter(|&rank| entries[rank][0] == ours[0]).collect();
        ranks.sort_by_key(|&rank| entries[rank][1].cast_signed());
        let part_of = |group: &Group| -> Group {
            ranks
                .iter()
                .map(|&rank| self.all.world_rank(rank))
                .filter(|&member| group.contains(member))
                .collect()
        };
        let remote_group = self.remote_group().map(part_of);
        if remote_group.as_ref().is_some_and(Group::is_empty) {
            return Ok(None);
        }
        self.child(id.derive(colour), part_of(&self.group), remote_group).map(Some)
    }

    /// A collective. A rank that gives no type gets `None`.
    pub fn split_by(&self, kind: Option<SplitType>, key: i64) -> Result<Option<Self>> {
        self.split(kind.and_then(|kind| self.colour(kind, self.all.rank())).map(|colour| colour as u32), key)
    }

    /// The same for the ranks of [`all`](Self::all) that belong together.
    pub fn colour(&self, kind: SplitType, rank: usize) -> Option<usize> {
        let unit = |level: Level, rank: usize| self.all.location(rank).index(level);
        let divides = |level: &Level| (1..self.all.size()).any(|rank| unit(*level, rank) != unit(*level, 0));
        match kind {
            SplitType::Level(level) => Some(unit(level, rank)),
            SplitType::Unguided => [Level::Site, Level::Cluster, Level::Node]
                .into_iter()
                .find(divides)
                .map(|level| unit(level, rank)),
            SplitType::World => Some(0),
            SplitType::Process => Some(rank),
        }
    }

    /// The words of each rank of [`all`](Self::all), in its order.
    pub fn allgather_words(&self, words: &[u64]) -> Result<Vec<u64>> {
        request::block_on(request::completed(untyped::allgather(&self.all, call::current(), words.to_vec())))
    }

    pub fn own_world_rank(&self) -> usize {
        self.group.members()[self.rank()]
    }

    fn check_holds(&self, group: &Group) -> Result<()> {
        if !group.is_within(&self.group) {
            return Err(Error::new(Class::Group, "the group has a member that the communicator lacks"));
        }
        Ok(())
    }
}

pub(super) fn check_member(group: &Group, world_rank: usize) -> Result<()> {
    if !group.contains(world_rank) {
        return Err(Error::new(Class::Group, "this process is no member of the group"));
    }
    Ok(())
}
