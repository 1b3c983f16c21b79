//! The communicator: who its ranks are, and where.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tierlink_collectives::{Algorithm, Operation};
use tierlink_topology::{Figures, Location, Topology};

use super::Rank;
use crate::driver::Driver;
use crate::engine::Mail;
use crate::error::{Error, Result};
use crate::group::Group;
use crate::link::LinkKind;
use tierlink_control::Session;

const WORLD_CONTEXT: u64 = 0;

/// An ordered group of ranks with a space of messages of its own.
///
/// Clones are the same communicator, and any thread may use one. All ranks must call a communicator's
/// collectives in the same order, so threads that call collectives at once need a [`duplicate`](Self::duplicate) each.
///
/// # Errors
/// Every call that communicates can fail in these ways, beyond those that it names:
///
/// | [`ErrorKind`](crate::ErrorKind) | when |
/// | --- | --- |
/// | `InvalidArgument` | a rank is out of range, or a buffer has the wrong length |
/// | `Mismatch` | ranks disagree on a message's type or length; or on a collective, and then every later call fails |
/// | `RankLost`, `Revoked` | see [surviving losses](Comm#surviving-losses) |
/// | `JobEnded` | another rank has failed, or the job is deadlocked; or this process was forked from a rank |
/// | `Cancelled` | the sender's [scope](Self::scope) failed while its message was arriving |
/// | `Io` | there is no memory for a message or a result |
/// | `Other` | the program's [operator](crate::Op) panicked; or its destructor or a waker did, and then every later call fails |
///
/// An `_async` call gives its errors through its [`Request`](super::Request).
///
/// After an error, what a call's output buffer holds is unspecified. A collective that is refused with
/// `InvalidArgument` has not been called: the other ranks meet this rank's next one instead.
#[derive(Clone)]
pub struct Comm {
    pub(super) state: Arc<CommState>,
    pub(super) algorithm: Option<&'static str>,
}

/// What the clones of a communicator share.
pub(super) struct CommState {
    pub rank: Arc<Rank>,
    pub context: u64,
    pub group: Arc<Group>,
}

impl Drop for CommState {
    fn drop(&mut self) {
        if self.rank.driver.is_in_forked_child() {
            // Dropping the engine would close links and end a trace that are the parent's.
            return std::mem::forget(self.rank.clone());
        }
        // By mail, which does not wait for a thread that is driving the engine.
        self.rank.driver.post(Mail::ContextDropped(self.context));
    }
}

impl Comm {
    pub(crate) fn world(rank: Arc<Rank>) -> Self {
        let group = Arc::new(Group::new((0..rank.session.placement().size()).collect(), rank.session.rank()));
        if let Ok(mut engine) = rank.driver.lock() {
            engine.propose_context(WORLD_CONTEXT, None);
            engine.open_context(WORLD_CONTEXT, group.clone());
        }
        Self::new(rank, WORLD_CONTEXT, group)
    }

    /// The first handle of a context that the engine has opened.
    pub(super) fn new(rank: Arc<Rank>, context: u64, group: Arc<Group>) -> Self {
        Self { state: Arc::new(CommState { rank, context, group }), algorithm: None }
    }

    /// This rank's number, from 0.
    #[doc(alias = "MPI_Comm_rank")]
    #[inline]
    pub fn rank(&self) -> usize {
        self.state.group.own_rank()
    }

    /// The number of ranks.
    #[doc(alias = "MPI_Comm_size")]
    #[inline]
    pub fn size(&self) -> usize {
        self.state.group.members().len()
    }

    /// A rank's number in the whole job, which is the one that error messages give.
    ///
    /// # Panics
    /// If there is no such rank.
    #[inline]
    #[track_caller]
    pub fn world_rank(&self, rank: usize) -> usize {
        assert!(rank < self.size(), "there is no rank {rank} in a communicator of {}", self.size());
        self.state.group.members()[rank]
    }

    /// A rank's site, cluster and node.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn location(&self, rank: usize) -> Location<'_> {
        self.session().placement().location(self.world_rank(rank))
    }

    /// The latency and bandwidth between two ranks, by the topology.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn figures(&self, a: usize, b: usize) -> Figures {
        self.session().placement().figures(self.world_rank(a), self.world_rank(b))
    }

    /// The machines that the job runs on.
    pub fn topology(&self) -> &Topology {
        self.session().placement().topology()
    }

    /// The kind of link that carries messages to a rank, or would be tried first.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn link_to(&self, rank: usize) -> LinkKind {
        self.state.rank.network.link_kind(self.world_rank(rank))
    }

    /// The bytes of data, without headers, that this rank has sent to that one on any communicator.
    ///
    /// # Panics
    /// If there is no such rank.
    #[track_caller]
    pub fn bytes_sent_to(&self, rank: usize) -> u64 {
        let peer = self.world_rank(rank);
        self.driver().lock().map_or(0, |engine| engine.bytes_sent_to(peer))
    }

    /// The time on a clock that the ranks of the job share, to within half a round trip to the launcher.
    ///
    /// It never jumps or goes back. To follow a better estimate of the launcher's clock, it runs 1% fast or slow.
    #[doc(alias = "MPI_Wtime")]
    pub fn clock(&self) -> Duration {
        let nanoseconds = match self.driver().is_in_forked_child() {
            false => self.session().clock(),
            true => self.session().stepping_clock(),
        };
        Duration::from_nanos(nanoseconds.try_into().unwrap_or(0))
    }

    /// Ends the whole job with this exit status, and this process with it, even if the job survives losses. The
    /// launcher prints the message. Any thread may call this.
    ///
    /// In a [`testing::World`](crate::testing::World) the calling thread unwinds instead, and the rank's result is
    /// an error with the message. In a forked child, only the child ends.
    #[doc(alias = "MPI_Abort")]
    pub fn abort(&self, status: u8, message: impl fmt::Display) -> ! {
        self.state.rank.abort(status, message.to_string())
    }

    /// The same communicator, running each collective that has an algorithm of this name with that one. All
    /// ranks must ask for the same. `tierlink explain` lists the names.
    ///
    /// # Errors
    /// If no collective has such an algorithm. A later call fails if the algorithm cannot run it.
    pub fn with_algorithm(&self, name: &str) -> Result<Self> {
        if let Some(algorithm) =
            Operation::ALL.iter().copied().find_map(|operation| Algorithm::named(operation, name))
        {
            // "flat" is another algorithm for each operation, so the alias itself is kept.
            let name = if name == algorithm.name() { algorithm.name() } else { "flat" };
            return Ok(Self { algorithm: Some(name), ..self.clone() });
        }
        let mut known: Vec<_> =
            Operation::ALL.iter().copied().flat_map(Algorithm::all).map(|known| known.name()).collect();
        known.sort_unstable();
        known.dedup();
        Err(Error::invalid(format!("there is no algorithm {name:?}; there are flat, {}", known.join(", "))))
    }

    /// Names the time until the result is dropped, in the job's trace. It costs nothing without a trace.
    ///
    /// ```
    /// # tierlink::testing::World::flat(1).run(|world| {
    /// let _assembly = world.region("assembly");
    /// # Ok(()) });
    /// ```
    pub fn region(&self, name: &str) -> Region<'_> {
        let is_traced = self.session().settings().trace_dir.is_some();
        if is_traced
            && let Ok(mut engine) = self.driver().lock()
            && let Some(recorder) = engine.recorder()
        {
            recorder.begin_region(name);
        }
        Region(is_traced.then_some(self))
    }

    /// Tells whoever launched the job how far it has come, by a measure of the program's choice.
    /// `tierlink status` shows the last value of each name.
    pub fn report_progress(&self, name: &str, value: f64) {
        if !self.driver().is_in_forked_child() {
            self.session().report_progress(name, value);
        }
    }

    /// Shows a warning where tierlink's own go: at the launcher, or in [`JoinConfig::log`](crate::JoinConfig::log). The same
    /// text is shown once, however many ranks give it.
    pub fn warn(&self, warning: impl fmt::Display) {
        if !self.driver().is_in_forked_child() {
            self.session().warn(warning.to_string());
        }
    }

    #[inline(always)]
    pub(super) fn driver(&self) -> &Driver {
        &self.state.rank.driver
    }

    pub(super) fn session(&self) -> &Session {
        &self.state.rank.session
    }

    pub(crate) fn shared_rank(&self) -> Arc<Rank> {
        self.state.rank.clone()
    }

    /// A rank in words, for an error.
    pub(super) fn who(&self, rank: usize) -> String {
        self.who_in_world(self.world_rank(rank))
    }

    pub(super) fn who_in_world(&self, world_rank: usize) -> String {
        format!("rank {world_rank} ({})", self.session().placement().location(world_rank))
    }

    /// The world rank behind a rank that the program named.
    #[inline(always)]
    pub(super) fn member(&self, rank: usize) -> Result<usize> {
        let member = self.state.group.members().get(rank).copied();
        member.ok_or_else(|| {
            Error::invalid(format!("there is no rank {rank} in a communicator of {}", self.size()))
        })
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}

/// A named stretch of the trace, from [`Comm::region`] until this is dropped.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region<'a>(Option<&'a Comm>);

impl Drop for Region<'_> {
    fn drop(&mut self) {
        if let Some(comm) = self.0
            && let Ok(mut engine) = comm.driver().lock()
            && let Some(recorder) = engine.recorder()
        {
            recorder.end_region();
        }
    }
}
