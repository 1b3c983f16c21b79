//! Joining two groups in an intercommunicator, and merging one into an intracommunicator.

use tierlink::untyped::{self, ContextId, Memory};

use super::construct::check_member;
use super::{Comm, is_first};
use crate::error::{Class, Error, Result};
use crate::group::Group;
use crate::status::MAX_TAG;
use crate::{call, process, request};

/// Keeps the leaders' messages apart from those of the peer communicator's collectives.
const LEADERS_TAG: u32 = MAX_TAG + 1;

/// How a group's leader reaches the other's.
pub(crate) struct Bridge<'c> {
    pub comm: &'c Comm,
    pub remote_leader: usize,
    pub tag: u32,
}

impl Comm {
    /// A collective of both groups. `bridge` is called only at this group's leader.
    pub fn create_inter<'c>(
        &self,
        leader: usize,
        bridge: impl FnOnce() -> Result<Bridge<'c>>,
    ) -> Result<Self> {
        self.check_intra()?;
        self.group.world_rank(leader)?;
        let ours = self.next_id();
        let received = if self.rank() == leader {
            bridge().and_then(|bridge| self.meet(ours, &bridge))
        } else {
            Ok(Vec::new())
        };
        // The others must not wait for a leader that has failed, so it tells them that nothing came.
        let words = self.broadcast_words(leader, received.clone().unwrap_or_default())?;
        received?;
        let Some((&theirs, members)) = words.split_first() else {
            return Err(Error::new(Class::Other, "this group's leader could not reach the other's"));
        };
        let remote_group: Group = members.iter().map(|&member| member as usize).collect();
        check_disjoint(&self.group, &remote_group)?;
        let id = ours.min(ContextId(theirs)).derive(ours.max(ContextId(theirs)));
        self.child(id, self.group.clone(), Some(remote_group))
    }

    /// As [`create_inter`](Self::create_inter), of two groups that both sides know.
    pub fn from_groups(group: &Group, remote_group: &Group, tag: &str) -> Result<Option<Self>> {
        let process = process::current()?;
        if group.is_empty() || remote_group.is_empty() {
            return Ok(None);
        }
        check_member(group, process.world_rank())?;
        check_disjoint(group, remote_group)?;
        let (first, second) =
            if is_first(group, remote_group) { (group, remote_group) } else { (remote_group, group) };
        let id = process
            .occurrences
            .next_id(&process.world, ("from groups", tag, first.members(), second.members()));
        Self::open(&process.world.all, id, group.clone(), Some(remote_group.clone())).map(Some)
    }

    /// One group of both, in which the one that says `is_high` comes last.
    pub fn merge(&self, is_high: bool) -> Result<Self> {
        let remote_group = self.check_inter()?;
        let id = self.next_id();
        let flags = self.allgather_words(&[is_high.into()])?;
        let (first, second) = match is_first(&self.group, remote_group) {
            true => (&self.group, remote_group),
            false => (remote_group, &self.group),
        };
        let merged = if flags[0] > flags[first.size()] { second.union(first) } else { first.union(second) };
        self.child(id, merged, None)
    }

    /// A root, as rank 0, and the group that it serves. The root is that rank of the remote group, or else this one.
    pub fn rooted(&self, remote_root: Option<usize>) -> Result<tierlink::Comm> {
        let remote_group = self.check_inter()?;
        let (root, served) = match remote_root {
            Some(root) => (remote_group.world_rank(root)?, &self.group),
            None => (self.group.world_rank(self.rank())?, remote_group),
        };
        let mut rooted = self.rooted.lock();
        if let Some(known) = rooted.get(&root) {
            return Ok(known.clone());
        }
        let members: Vec<usize> = [root].into_iter().chain(served.iter()).collect();
        let new = untyped::open(&self.all, self.id().derive(("rooted", root)), &members, Some(self.id()))?;
        Ok(rooted.entry(root).or_insert(new).clone())
    }

    /// Gives the other leader this group's id and members, and returns those of its group.
    fn meet(&self, id: ContextId, bridge: &Bridge<'_>) -> Result<Vec<u64>> {
        let words: Vec<u64> =
            [id.0].into_iter().chain(self.group.iter().map(|member| member as u64)).collect();
        let (tag, data) = (LEADERS_TAG | bridge.tag, Memory::owned(bytemuck::cast_slice(&words).to_vec()));
        let sent = bridge.comm.private_send(bridge.remote_leader, tag, data)?;
        let received = request::block_on(bridge.comm.private_receive_vector(bridge.remote_leader, tag)?)?;
        sent.map(request::wait).transpose()?;
        Ok(bytemuck::pod_collect_to_vec(&received))
    }

    /// Only the root knows how many there are.
    fn broadcast_words(&self, root: usize, mut words: Vec<u64>) -> Result<Vec<u64>> {
        let broadcast = |words| {
            request::block_on(request::completed(untyped::broadcast(
                &self.local,
                call::current(),
                root,
                words,
            )))
        };
        let count = broadcast(vec![words.len() as u64])?[0];
        words.resize(count as usize, 0);
        broadcast(words)
    }
}

fn check_disjoint(group: &Group, remote_group: &Group) -> Result<()> {
    match group.iter().find(|&member| remote_group.contains(member)) {
        Some(member) => Err(Error::new(Class::Comm, format_args!("world rank {member} is in both groups"))),
        None => Ok(()),
    }
}
