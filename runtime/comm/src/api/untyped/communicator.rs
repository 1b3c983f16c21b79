//! What it takes to make communicators of any members, and to mend them after a loss.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::Call;
use crate::api::{Comm, Request, collective};
use crate::engine::Descendants;
use crate::error::{CallSite, Error, Result};
use crate::group::Group;

/// No id that a rank proposes has this bit, since it would take a world rank of 2^31.
const DERIVED: u64 = 1 << 63;

/// The id of a communicator's context, which every member works out for itself, so that making one takes no messages.
///
/// It is a 63-bit hash. A rank that holds 100,000 communicators at once has two with one id in a billion jobs, and
/// [`open`] then fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContextId(pub u64);

impl ContextId {
    /// The id that `comm` has.
    pub fn of(comm: &Comm) -> Self {
        Self(comm.state.context)
    }

    /// A new id for each new `label`.
    #[must_use]
    pub fn derive(self, label: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        (self, label).hash(&mut hasher);
        Self(hasher.finish() | DERIVED)
    }
}

/// Makes a communicator of these world ranks, in the job of `sibling`. Each of them must open it with the same id, which
/// no other communicator of the job has had. Revoking the context `revoked_with` revokes it too.
///
/// # Errors
/// If this rank is no member, or holds a communicator with that id.
pub fn open(
    sibling: &Comm,
    id: ContextId,
    members: &[usize],
    revoked_with: Option<ContextId>,
) -> Result<Comm> {
    let own_rank = members.iter().position(|&member| member == sibling.session().rank());
    let own_rank =
        own_rank.ok_or_else(|| Error::invalid("this rank is missing from its new communicator"))?;
    let group = match &sibling.state.group {
        group if group.members() == members => group.clone(),
        _ => Arc::new(Group::new(members.to_vec(), own_rank)),
    };
    let mut engine = sibling.driver().lock()?;
    if engine.is_open(id.0) {
        return Err(Error::other("the new communicator has the id of another"));
    }
    engine.propose_context(id.0, None);
    engine.open_proposed_context(id.0, id.0, revoked_with.iter().map(|id| id.0).collect(), group.clone());
    Ok(Comm::new(sibling.shared_rank(), id.0, group))
}

/// As [`Comm::allgather_async`].
pub fn allgather(comm: &Comm, call: Call, words: Vec<u64>) -> Request<'static, Vec<u64>> {
    comm.spawn_to_vec(call.into(), collective::allgather(), words, Ok)
}

/// As [`Comm::broadcast_async`].
pub fn broadcast(comm: &Comm, call: Call, root: usize, words: Vec<u64>) -> Request<'static, Vec<u64>> {
    comm.spawn_collective(call.into(), collective::broadcast(root), None, Ok(words), Ok)
}

/// What the ranks that are still there have agreed on.
#[derive(Debug)]
pub struct Agreement {
    /// The bitwise AND of their values.
    pub all: u64,
    /// The greatest of their values.
    pub max: u64,
    /// The world ranks of the members that are lost.
    pub lost: Vec<usize>,
}

/// As [`Comm::agree_async`], on a whole word. All ranks give the same `kind`, whichever form of the call each makes.
pub fn agree(comm: &Comm, call: Call, kind: &'static str, value: u64) -> Request<'static, Agreement> {
    let call = CallSite::from(call).named(kind);
    comm.spawn_agreement(call, value, |_, agreed| {
        Ok(Agreement { all: agreed.all, max: agreed.max, lost: agreed.lost })
    })
}

/// As [`Comm::revoke`], for this communicator and those that were opened to be revoked with it.
pub fn revoke(comm: &Comm, call: Call) {
    comm.revoke_with(call.into(), Descendants::Abandoned);
}

/// Whether this rank has heard that the communicator is revoked.
pub fn is_revoked(comm: &Comm) -> bool {
    comm.driver().lock().is_ok_and(|mut engine| {
        engine.progress();
        engine.is_revoked(comm.state.context)
    })
}
