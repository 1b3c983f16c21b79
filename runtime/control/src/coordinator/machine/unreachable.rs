//! Deciding which rank is lost when one reports that it cannot reach another.
//!
//! The report alone does not say which of the two is cut off, or whether the peer has simply died. So it waits while
//! either rank's node is missing heartbeats, which will settle the matter, and then for a short grace period.

use tierlink_topology::Level;

use super::{ConnectionState, Phase, StateMachine, UnreachableReport};
use crate::coordinator::rank_table::RankState;
use crate::protocol::heartbeat::UNREACHABLE_GRACE;

/// For how many failure timeouts a report can be put off by heartbeats that keep coming late. An outage and TCP's
/// recovery from it take under three.
const LONGEST_DEFERRAL: u64 = 4;

impl StateMachine {
    pub(super) fn report_unreachable(&mut self, rank: usize, peer: usize, cause: String) {
        self.unreachable.push(UnreachableReport { rank, peer, cause, healthy_beats: 0, age: 0 });
    }

    /// Takes back one report only: another about the same pair may be of a reset connection, which cannot recover.
    pub(super) fn withdraw_unreachable(&mut self, rank: usize, peer: usize) {
        if let Some(index) = self.unreachable.iter().position(|it| (it.rank, it.peer) == (rank, peer)) {
            self.unreachable.remove(index);
        }
    }

    /// Counts a beat for each report, and acts on those that have waited long enough.
    pub(super) fn review_unreachable(&mut self) {
        let mut reports = std::mem::take(&mut self.unreachable);
        reports.retain(|report| self.still_matters(report));
        for report in &mut reports {
            // A node that comes back starts the grace period again, since the pair needs time to reconnect.
            let is_late = self.is_missing_heartbeats(report.rank) || self.is_missing_heartbeats(report.peer);
            report.healthy_beats = if is_late { 0 } else { report.healthy_beats + 1 };
            report.age += 1;
            // A rank in a debugger accepts no connection, so the report waits until it goes on.
            if self.is_in_debugger(report.peer) || self.is_in_debugger(report.rank) {
                (report.healthy_beats, report.age) = (0, 0);
            }
        }
        let grace = self.heartbeat.beats_in(UNREACHABLE_GRACE);
        let longest =
            self.heartbeat.beats_in(self.heartbeat.timeout).saturating_mul(LONGEST_DEFERRAL).max(grace);
        for report in &reports {
            let is_due = report.healthy_beats >= grace || (report.healthy_beats > 0 && report.age > longest);
            if is_due && self.still_matters(report) {
                self.lose_one_of_the_pair(report, &reports);
            }
        }
        self.unreachable = reports;
    }

    fn still_matters(&self, &UnreachableReport { rank, peer, .. }: &UnreachableReport) -> bool {
        self.phase != Phase::Over
            && !self.table.is_lost(rank)
            && !self.table.is_lost(peer)
            && !self.table.all_reached(RankState::Finished)
    }

    /// Loses the peer, unless the reporting rank cannot reach a second healthy node either, and so is itself cut off.
    fn lose_one_of_the_pair(&mut self, report: &UnreachableReport, all: &[UnreachableReport]) {
        let UnreachableReport { rank, peer, ref cause, .. } = *report;
        let node = |rank| self.table.placement().location(rank).index(Level::Node);
        let elsewhere = all.iter().find(|other| {
            other.rank == rank
                && node(other.peer) != node(peer)
                && other.healthy_beats > 0
                && self.still_matters(other)
        });
        // A job that ends either way need not choose.
        match elsewhere.filter(|_| self.survives_losses()) {
            Some(other) => {
                let (first, second) = (self.table.name(other.peer), self.table.name(peer));
                self.lose_rank(rank, 1, &format!("can reach neither {first} nor {second}: {cause}"));
            }
            None => {
                let cause = format!("cannot be reached from {}: {cause}", self.table.name(rank));
                self.lose_rank(peer, 1, &cause);
            }
        }
    }

    /// Whether heartbeats are missing on the control connection of `rank`, in either direction.
    fn is_missing_heartbeats(&self, rank: usize) -> bool {
        let connection = self.table.connection_of(rank);
        match self.connections[connection] {
            ConnectionState::Watched(silence) => silence.is_significant() || self.hears_nothing[connection],
            ConnectionState::Unwatched | ConnectionState::Closed => false,
        }
    }
}
