//! User-level failure mitigation (ULFM): going on after ranks are lost.

use std::sync::Arc;

use tierlink::untyped;

use super::{Comm, is_first};
use crate::error::{Class, Error, Result};
use crate::group::Group;
use crate::{call, request};

#[derive(Default)]
pub(super) struct Failures {
    /// The world ranks of the lost members, in the order in which the program has heard of them.
    known: Vec<usize>,
    /// How many of those it has acknowledged.
    acknowledged: usize,
    shrinks: u64,
}

/// The result of an agreement.
pub(crate) struct Agreed {
    /// The AND of the flags: of the remote group's, on an intercommunicator.
    pub flag: i32,
    /// An error if a member is lost, and some rank had not acknowledged that.
    pub result: Result<()>,
}

impl Comm {
    pub fn revoke(&self) {
        untyped::revoke(&self.all, call::current());
    }

    pub fn is_revoked(&self) -> bool {
        untyped::is_revoked(&self.all)
    }

    /// For a collective that takes no messages, and so would not notice.
    pub(super) fn check_usable(&self) -> Result<()> {
        if self.is_revoked() {
            return Err(Error::new(Class::Revoked, "the communicator has been revoked"));
        }
        Ok(())
    }

    /// The members that are known to be lost. A later answer begins with this one.
    pub fn failed(&self) -> Group {
        let lost: Group = self.all.lost_ranks().into_iter().map(|rank| self.all.world_rank(rank)).collect();
        let mut failures = self.failures.lock();
        let known = failures.known.iter().copied().collect::<Group>().union(&lost);
        failures.known = known.members().to_vec();
        known
    }

    /// Acknowledges up to the first `count` of the [failed](Self::failed), and returns all that are acknowledged.
    pub fn acknowledge_failed(&self, count: usize) -> Group {
        let failed = self.failed();
        let mut failures = self.failures.lock();
        failures.acknowledged = failures.acknowledged.max(count.min(failed.size()));
        failed.iter().take(failures.acknowledged).collect()
    }

    pub fn agree(&self, flag: i32) -> impl Future<Output = Result<Agreed>> + Send + use<> {
        // Each group of an intercommunicator has half of the word, and leaves the other half all ones.
        let (ours, theirs) = match self.remote_group() {
            Some(remote_group) if is_first(&self.group, remote_group) => (0, 32),
            Some(_) => (32, 0),
            None => (0, 0),
        };
        let agree = |value| untyped::agree(&self.all, call::current(), "MPIX_Comm_agree", value);
        let flags = agree(!(u64::from(!flag.cast_unsigned()) << ours));
        // The greatest complement is that of the least count.
        let counts = agree(!(self.failures.lock().acknowledged as u64));
        async move {
            let (flags, counts) = (request::completed(flags).await?, request::completed(counts).await?);
            let result = match flags.lost.first().filter(|_| flags.lost.len() as u64 > !counts.max) {
                Some(lost) => Err(Error::new(Class::ProcFailed, format_args!("world rank {lost} is lost"))),
                None => Ok(()),
            };
            Ok(Agreed { flag: (flags.all >> theirs) as i32, result })
        }
    }

    /// A communicator of the ranks that are still there, the same on all of them.
    pub fn shrink(self: &Arc<Self>) -> impl Future<Output = Result<Self>> + Send + use<> {
        // After a loss the ranks may differ in how many other communicators they have made.
        let id = {
            let mut failures = self.failures.lock();
            failures.shrinks += 1;
            self.id().derive(("shrink", failures.shrinks))
        };
        let (parent, agreement) =
            (self.clone(), untyped::agree(&self.all, call::current(), "MPIX_Comm_shrink", 0));
        async move {
            let lost: Group = request::completed(agreement).await?.lost.into_iter().collect();
            let remote_group = parent.remote_group().map(|group| group.difference(&lost));
            if remote_group.as_ref().is_some_and(Group::is_empty) {
                return Err(Error::new(Class::ProcFailed, "every rank of the remote group is lost"));
            }
            parent.child(id, parent.group.difference(&lost), remote_group)
        }
    }
}
