//! Communicators, within one group or between two.

mod construct;
mod intercommunicator;
mod recovery;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tierlink::untyped::{self, ContextId, Filter, Memory, Outcome};

pub(crate) use self::construct::{Occurrences, SplitType};
pub(crate) use self::intercommunicator::Bridge;
use self::recovery::Failures;
use crate::attribute::Attributes;
use crate::call;
use crate::errhandler::ErrorHandler;
use crate::error::{Class, Error, Result};
use crate::group::{Comparison, Group};
use crate::info::Info;
use crate::point_to_point::{Pairs, SendBuffer};
use crate::status::{MAX_TAG, Peer, Status, Tag};
use crate::topology::{Neighbours, Topology};

pub(crate) struct Comm {
    /// Carries the program's messages. For an intercommunicator it holds both groups.
    all: tierlink::Comm,
    /// The same ranks, for the library's own messages.
    private: tierlink::Comm,
    /// The local group alone. For an intracommunicator it is `all`.
    local: tierlink::Comm,
    group: Group,
    remote_group: Option<Group>,
    topology: Option<Topology>,
    /// Counts the collective calls that have made communicators from this one.
    constructions: AtomicU64,
    private_tags: AtomicU32,
    non_blocking: Mutex<Option<Arc<Self>>>,
    /// By the world rank of a root, the ranks of an intercommunicator that take part in its collectives.
    rooted: Mutex<FxHashMap<usize, tierlink::Comm>>,
    failures: Mutex<Failures>,
    /// Of what some of its ranks have made from it, without the others.
    pub occurrences: Occurrences,
    pub pairs: Pairs,
    pub name: Mutex<String>,
    pub info: Mutex<Info>,
    pub attributes: Attributes,
    pub error_handler: Mutex<ErrorHandler>,
    pub send_buffer: SendBuffer,
}

impl Comm {
    /// `MPI_COMM_WORLD` and `MPI_COMM_SELF`.
    pub fn predefined(world: &tierlink::Comm) -> Result<(Self, Self)> {
        let own_id = ContextId::of(world).derive(("self", world.rank()));
        let own = Self::open(world, own_id, Group::from_iter([world.rank()]), None)?;
        let world = Self::around(world.clone(), (0..world.size()).collect(), None)?;
        *world.name.lock() = "MPI_COMM_WORLD".to_owned();
        *own.name.lock() = "MPI_COMM_SELF".to_owned();
        Ok((world, own))
    }

    /// `sibling` is any communicator of the job.
    fn open(
        sibling: &tierlink::Comm,
        id: ContextId,
        group: Group,
        remote_group: Option<Group>,
    ) -> Result<Self> {
        let members = match &remote_group {
            Some(remote) if is_first(&group, remote) => group.union(remote),
            Some(remote) => remote.union(&group),
            None => group.clone(),
        };
        Self::around(untyped::open(sibling, id, members.members(), None)?, group, remote_group)
    }

    fn around(all: tierlink::Comm, group: Group, remote_group: Option<Group>) -> Result<Self> {
        let id = ContextId::of(&all);
        let members: Vec<usize> = (0..all.size()).map(|rank| all.world_rank(rank)).collect();
        let private = untyped::open(&all, id.derive("private"), &members, Some(id))?;
        let local = match remote_group {
            Some(_) => {
                untyped::open(&all, id.derive(("local", group.members()[0])), group.members(), Some(id))?
            }
            None => all.clone(),
        };
        Ok(Self {
            all,
            private,
            local,
            group,
            remote_group,
            topology: None,
            constructions: 0.into(),
            private_tags: 0.into(),
            non_blocking: Mutex::default(),
            rooted: Mutex::default(),
            failures: Mutex::default(),
            occurrences: Occurrences::default(),
            pairs: Pairs::default(),
            name: Mutex::default(),
            info: Mutex::default(),
            attributes: Attributes::default(),
            error_handler: Mutex::default(),
            send_buffer: SendBuffer::default(),
        })
    }

    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.local.rank()
    }

    /// Of the local group.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.group.size()
    }

    pub fn group(&self) -> &Group {
        &self.group
    }

    /// `None` for an intracommunicator.
    #[inline(always)]
    pub fn remote_group(&self) -> Option<&Group> {
        self.remote_group.as_ref()
    }

    /// The group whose ranks sends and receives name.
    #[inline(always)]
    pub fn peers(&self) -> &Group {
        self.remote_group.as_ref().unwrap_or(&self.group)
    }

    /// The local group, for collectives.
    #[inline(always)]
    pub fn local(&self) -> &tierlink::Comm {
        &self.local
    }

    /// Both groups of an intercommunicator, of which the one whose first member has the lower world rank comes first.
    #[inline(always)]
    pub fn all(&self) -> &tierlink::Comm {
        &self.all
    }

    pub fn check_intra(&self) -> Result<()> {
        match self.remote_group {
            Some(_) => Err(Error::new(Class::Comm, "this call does not take an intercommunicator")),
            None => Ok(()),
        }
    }

    /// The remote group of what must be an intercommunicator.
    pub fn check_inter(&self) -> Result<&Group> {
        self.remote_group()
            .ok_or_else(|| Error::new(Class::Comm, "this call takes only an intercommunicator"))
    }

    pub fn compare(&self, other: &Self) -> Comparison {
        let remote = match (self.remote_group(), other.remote_group()) {
            _ if std::ptr::eq(self, other) => return Comparison::Identical,
            (Some(ours), Some(theirs)) => ours.compare(theirs),
            (None, None) => Comparison::Identical,
            _ => Comparison::Unequal,
        };
        self.group.compare(&other.group).max(remote).max(Comparison::Congruent)
    }

    pub fn topology(&self) -> Option<&Topology> {
        self.topology.as_ref()
    }

    pub fn with_topology(self, topology: Topology) -> Self {
        Self { topology: Some(topology), ..self }
    }

    /// Whom a neighbour collective receives from and sends to.
    pub fn neighbours(&self) -> Result<Neighbours> {
        let topology =
            self.topology().ok_or_else(|| Error::new(Class::Topology, "the communicator has no topology"));
        topology?.neighbours(self.rank())
    }

    /// The status of a message that came on this communicator.
    #[inline(always)]
    pub fn status_of(&self, message: &Outcome) -> Status {
        Status {
            source: self.peers().rank_of(message.source).map_or(Peer::Any, Peer::Rank),
            tag: Tag::Value(message.tag),
            bytes: message.bytes as u64,
            is_cancelled: false,
        }
    }

    /// A tag for the private messages of one collective call. Every rank must take it in that call.
    pub fn next_private_tag(&self) -> u32 {
        self.private_tags.fetch_add(1, Relaxed) & MAX_TAG
    }

    /// Starts a send that the program cannot match, to one of the [peers](Self::peers).
    pub fn private_send(&self, to: usize, tag: u32, data: Memory) -> Result<Option<untyped::Request>> {
        Ok(untyped::start_send(
            &self.private,
            call::current(),
            self.peers().world_rank(to)?,
            tag,
            data,
            false,
        )?)
    }

    pub fn private_receive(&self, from: usize, tag: u32, into: Memory) -> Result<untyped::Request> {
        Ok(untyped::start_receive(&self.private, call::current(), self.private_filter(from, tag)?, into)?)
    }

    /// Receives a private message of any length.
    pub fn private_receive_vector(
        &self,
        from: usize,
        tag: u32,
    ) -> Result<impl Future<Output = Result<Vec<u8>>> + Send + use<>> {
        let request =
            untyped::start_receive_vector(&self.private, call::current(), self.private_filter(from, tag)?)?;
        Ok(async move {
            let bytes =
                crate::request::finished(request).await?.owned.and_then(|owned| owned.downcast().ok());
            Ok(bytes.map_or_else(Vec::new, |bytes| *bytes))
        })
    }

    fn private_filter(&self, from: usize, tag: u32) -> Result<Filter> {
        Ok(Filter { source: Some(self.peers().world_rank(from)?), tag: Some(tag) })
    }
}

/// The order of an intercommunicator's groups, which both agree on.
fn is_first(group: &Group, other: &Group) -> bool {
    group.members().first() < other.members().first()
}
