//! How a machine's ranks share its cores.

use tierlink_control::{Cpus, Session};
use tierlink_topology::Level;

use super::affinity;

/// This rank's place among the ranks that run on this machine, and their number.
fn place_on_machine(session: &Session) -> (usize, usize) {
    let (placement, rank) = (session.placement(), session.rank());
    if session.in_process() || session.settings().emulate {
        return (rank, placement.size());
    }
    (placement.local_rank(rank), placement.ranks_on(placement.location(rank).index(Level::Node)).len())
}

/// Whether this machine's ranks are known to outnumber the CPUs that they have together, or their CPU quota.
///
/// A process's own mask does not tell, since `srun` or a wrapper may have pinned each rank to a core of its own. Ranks that
/// are all pinned to the same few find that out when they yield.
pub(super) fn are_crowded(session: &Session) -> bool {
    // It is the lesser of the calling thread's CPUs and its control group's quota.
    let count = || std::thread::available_parallelism().map_or(1, usize::from);
    let cpus = if session.in_process() { count() } else { affinity::unpinned(count) };
    place_on_machine(session).1 > cpus
}

/// Gives the calling thread, and those that it starts, an even share of the cores, if asked and if there are enough.
pub(super) fn bind(session: &Session) {
    let (place, ranks) = place_on_machine(session);
    if !session.settings().bind_to_cores || session.in_process() || ranks == 1 {
        return;
    }
    let bound = affinity::allowed_cpus().and_then(|allowed| {
        let share = Cpus::new(allowed).even_shares(ranks).map(|mut shares| shares.swap_remove(place));
        tracing::debug!(cpus = ?share, "binding");
        share.map_or(Ok(()), |cpus| affinity::allow_only(&cpus))
    });
    if let Err(error) = bound {
        tracing::warn!(%error, "this rank cannot bind itself, and may be slower");
    }
}
