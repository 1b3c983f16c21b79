//! Going on after ranks are lost.

use super::context::Proposal;
use super::ids::Ids;
use super::request::Conversion;
use super::values::owned;
use super::{Comm, Request};
use crate::engine::{Agreed, Descendants};
use crate::error::{CallSite, Error, ErrorKind, Result};

/// # Surviving losses
///
/// In a job that has asked to [survive losses](crate::Options::survive_losses), a call that needs a lost rank fails
/// with [`RankLost`](crate::ErrorKind::RankLost). A collective needs every member. A receive from any source
/// fails once for each loss. Ranks may notice at different calls, so the one that does [revokes](Self::revoke) the
/// communicator, and then all [agree](Self::agree) that the work has failed and [shrink](Self::shrink) it.
/// [`with_recovery`](Self::with_recovery) is that loop:
///
/// ```
/// use tierlink::{Sum, testing};
///
/// let counts = testing::World::flat(4).survive_losses(true).run(|world| {
///     let (count, _survivors) = world.with_recovery(|comm| {
///         if world.rank() == 0 {
///             return Err(testing::crash(world));
///         }
///         comm.duplicate()?.allreduce_value(1, Sum)
///     })?;
///     Ok(count)
/// });
/// assert_eq!(counts, [3; 3]);
/// ```
impl Comm {
    /// The ranks of this communicator that this rank knows to be lost, in ascending order.
    #[track_caller]
    pub fn lost_ranks(&self) -> Vec<usize> {
        let Ok(mut engine) = self.driver().enter(CallSite::here("lost_ranks")) else { return Vec::new() };
        engine.progress();
        let mut lost: Vec<usize> =
            engine.lost_ranks().filter_map(|lost| self.state.group.rank_of(lost)).collect();
        lost.sort_unstable();
        lost
    }

    /// Runs `work` on a new communicator of the ranks that are still there, and again after each loss that interrupts it,
    /// until it has succeeded on all of them; a collective. Returns its result and the communicator that it ran on.
    ///
    /// `work` must communicate only through its argument and through communicators that it makes from that. When it is
    /// interrupted, all of those are revoked, and `self` is not. Without a loss this takes two round trips to the launcher,
    /// however long `work` runs. So give it many steps, and let it begin by finding the last one that all ranks have saved.
    ///
    /// # Errors
    /// Any error of `work` other than `RankLost` and `Revoked`, at once and on that rank alone. Those two are errors, on
    /// all ranks, only if no member has been lost, since another try would then end in the same way.
    #[track_caller]
    pub fn with_recovery<R>(&self, mut work: impl FnMut(&Self) -> Result<R>) -> Result<(R, Self)> {
        let mut comm = self.shrink()?;
        loop {
            let result = work(&comm);
            match &result {
                Ok(_) => {}
                Err(error) if error.is_interruption() => comm.revoke_with_descendants(),
                Err(error) => return Err(error.clone()),
            }
            if comm.agree(result.is_ok())? {
                return Ok((result?, comm));
            }
            let survivors = comm.shrink()?;
            if survivors.size() == comm.size() {
                result?;
                let cause = "the work was interrupted on another rank, though no member is lost";
                return Err(Error::new(ErrorKind::Revoked, cause).at(CallSite::here("with_recovery")));
            }
            comm = survivors;
        }
    }

    /// Makes every call on this communicator fail, on every rank and from now on, but for
    /// [`agree`](Self::agree) and [`shrink`](Self::shrink). Any one rank can do this. On the communicator of a grid or a
    /// graph, it also ends exchanges with neighbours.
    ///
    /// Communicators that were made from this one go on working, unless this rank has abandoned them: a loss or a
    /// revocation kept it from making one, or it dropped one that it had held while any of its calls failed
    /// in that way, with no [`agree`](Self::agree) on an ancestor since. Other ranks may be waiting for it there, so
    /// those are revoked too.
    #[doc(alias = "MPIX_Comm_revoke")]
    #[track_caller]
    pub fn revoke(&self) {
        self.revoke_with(CallSite::here("revoke"), Descendants::Abandoned);
    }

    /// As [`revoke`](Self::revoke), and also revokes every communicator of this rank's that was made from this one,
    /// directly or not, other than by [`shrink`](Self::shrink).
    #[track_caller]
    pub fn revoke_with_descendants(&self) {
        self.revoke_with(CallSite::here("revoke"), Descendants::All);
    }

    pub(super) fn revoke_with(&self, call: CallSite, descendants: Descendants) {
        let Ok(mut engine) = self.driver().enter(call) else { return };
        if engine.check_running().is_err() {
            return;
        }
        let mut contexts = engine.take_descendants(self.state.context, descendants);
        contexts.push(self.state.context);
        contexts.iter().for_each(|&context| engine.revoke(context));
        drop(engine);
        contexts.into_iter().for_each(|context| self.session().revoke(context));
    }

    /// Whether every rank that is still there says yes. All of them get the same answer, whatever is lost
    /// meanwhile, and afterwards know of the losses before it. It takes a round trip to the launcher.
    ///
    /// # Errors
    /// If the job has ended. A loss or a revocation is no error here.
    #[doc(alias = "MPIX_Comm_agree")]
    #[track_caller]
    pub fn agree(&self, yes: bool) -> Result<bool> {
        self.agree_async(yes).wait_at(CallSite::here("agree"))
    }

    /// Starts [`agree`](Self::agree).
    #[doc(alias = "MPIX_Comm_iagree")]
    #[must_use = "await it, or drop it to let it go on"]
    #[track_caller]
    pub fn agree_async(&self, yes: bool) -> Request<'static, bool> {
        self.spawn_agreement(CallSite::here("agree"), yes.into(), |_, agreed| Ok(agreed.all == 1))
    }

    /// A communicator of the ranks that are still there, in the same order and the same on all of them.
    /// Every one of them must call this. Revoking `self` never revokes the result.
    ///
    /// # Errors
    /// As [`agree`](Self::agree).
    #[doc(alias = "MPIX_Comm_shrink")]
    #[track_caller]
    pub fn shrink(&self) -> Result<Self> {
        self.shrink_async().wait_at(CallSite::here("shrink"))
    }

    /// Starts [`shrink`](Self::shrink).
    #[doc(alias = "MPIX_Comm_ishrink")]
    #[must_use = "this gives the new communicator"]
    #[track_caller]
    pub fn shrink_async(&self) -> Request<'static, Self> {
        let call = CallSite::here("shrink");
        match Proposal::independent_of(self) {
            Ok(proposal) => self.spawn_agreement(call, proposal.id(), |comm, Agreed { max, lost, .. }| {
                let survivors = comm.state.group.members().iter().filter(|member| !lost.contains(member));
                proposal.open(max, Vec::new(), survivors.copied().collect())
            }),
            Err(error) => Request::refused(self, call, error),
        }
    }

    /// The coordinator compares the names of the ranks' calls, so all forms of a call give it the same.
    pub(super) fn spawn_agreement<O>(
        &self,
        call: CallSite,
        value: u64,
        convert: impl FnOnce(&Self, Agreed) -> Result<O> + Send + 'static,
    ) -> Request<'static, O> {
        let (context, members) = (self.state.context, self.state.group.members());
        let id = self.driver().lock().and_then(|mut engine| {
            let (id, round) = engine.start_agreement(call, context)?;
            self.session().agree((call.name, call.line()), context, round, members, value);
            Ok(Ids::One(id))
        });
        Request::owning(self, call, id, Conversion::new(|comm, outcome| convert(comm, owned(outcome)?)))
    }
}
