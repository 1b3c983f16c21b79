//! Exits, silence and deadlock: which of them end the job, and what the user is told.

use std::ops::RangeInclusive;

use super::{ConnectionState, Output, Phase, StateMachine};
use crate::coordinator::deadlock::Finding;
use crate::coordinator::event::{Event, Exit};
use crate::coordinator::rank_table::RankState;
use crate::protocol::messages::{Down, ToRank};
use crate::protocol::notice::Notice;

/// How a script reports that its program was killed: 128 and one of Linux's 64 signals.
const SIGNAL_STATUSES: RangeInclusive<i32> = 129..=192;

const NEVER_JOINED: &str = "exited with status 0 without joining the job, which other ranks have joined";

impl StateMachine {
    /// One heartbeat period has passed.
    pub fn beat(&mut self) {
        self.count_missed_heartbeats();
        self.review_unreachable();
        // A lost rank does not take its demands back.
        self.allocate_bandwidth();
        if self.phase == Phase::Running {
            self.detect_deadlock();
        }
    }

    pub fn survives_losses(&self) -> bool {
        self.survives == Some(true)
    }

    pub fn exited(&mut self, rank: usize, exit: Exit) {
        let state = if self.departed.remove(&rank) { RankState::Finished } else { self.table.state(rank) };
        if state >= RankState::Exited {
            return;
        }
        self.table.set_exit(rank, exit);
        match exit {
            // A program that does not use tierlink is free to exit, as long as no rank does.
            Exit::Code(0) if self.survives.is_none() => {}
            // After finishing, a status is the program's own result, and it keeps nobody waiting.
            Exit::Code(0) if state == RankState::Finished => {}
            Exit::Code(_) if state == RankState::Finished => {
                _ = self.failure.get_or_insert((exit.status(), None))
            }
            _ if self.table.is_lost(rank) => {
                _ = self
                    .failure
                    .get_or_insert((exit.status(), Some(format!("{} {exit}", self.table.name(rank)))))
            }
            Exit::Code(0) if state == RankState::Starting => return self.lose_rank(rank, 1, NEVER_JOINED),
            Exit::Code(0) => {
                return self.lose_rank(rank, 1, "exited with status 0 without finishing the job");
            }
            Exit::Code(code) if !SIGNAL_STATUSES.contains(&code) => {
                return self.lose_failed(rank, exit.status(), format!("{} {exit}", self.table.name(rank)));
            }
            _ => return self.lose_rank(rank, exit.status(), &exit.to_string()),
        }
        self.table.advance(rank, RankState::Exited);
        self.advance_job();
    }

    /// As [`Self::exited`], where no agent can tell the status.
    pub fn disconnected(&mut self, rank: usize) {
        if self.table.state(rank) == RankState::Finished || self.departed.contains(&rank) {
            self.exited(rank, Exit::Code(0));
        } else {
            self.gone(rank, "left the job without finishing");
        }
    }

    /// The rank's multiplexer has given it up.
    pub fn gone(&mut self, rank: usize, cause: &str) {
        // Until some rank joins, this may be any program, which its user may stop as they please.
        if self.survives.is_some() && self.table.state(rank) < RankState::Exited {
            self.lose_rank(rank, 1, cause);
        }
    }

    /// Gives up every rank behind `connections`. `cause` continues a sentence about their hosts.
    pub fn lose_connections(&mut self, connections: &[usize], cause: &str) {
        let connections: Vec<usize> =
            connections.iter().copied().filter(|&connection| connection < self.connections.len()).collect();
        let mut ranks: Vec<usize> =
            connections.iter().flat_map(|&connection| self.table.ranks_of(connection)).collect();
        let any_departed = ranks.iter().filter(|rank| self.departed.remove(rank)).count() > 0;
        ranks.retain(|&rank| self.table.state(rank) < RankState::Exited);
        ranks.sort_unstable();
        if !ranks.is_empty() {
            let message = format!("{} {cause}", self.table.name_hosts(&ranks));
            self.lose(ranks, 1, message.clone());
            // This waits in the connection, so that a site that comes back learns at once to end itself.
            self.outputs.extend(
                connections
                    .iter()
                    .map(|&connection| Output::Send(connection, Down::Expelled(message.clone()))),
            );
        }
        connections.into_iter().for_each(|connection| self.connections[connection] = ConnectionState::Closed);
        if any_departed {
            self.advance_job();
        }
    }

    /// Fails the job. Only the first cause counts.
    pub fn end(&mut self, status: u8, message: String) {
        if self.phase != Phase::Over {
            self.phase = Phase::Over;
            self.outputs.push(Output::Event(Event::Over { status, message: Some(message.clone()) }));
            self.announce(&Notice::Ended { status, message });
        }
    }

    pub(super) fn fail(&mut self, rank: usize, status: u8, message: &str, abort: bool) {
        let name = self.table.name(rank);
        // An error about several ranks already says which is which.
        let message = if message.contains(&name) { message.to_owned() } else { format!("{name}: {message}") };
        if abort { self.end(status, message) } else { self.lose_failed(rank, status, message) }
    }

    pub(super) fn note_incomplete(&mut self, message: String) {
        self.warn(format!("{message}; the job goes on, and will end with status 1"));
        self.failure.get_or_insert((1, Some(message)));
    }

    /// Loses a rank whose program has failed. The others may finish their work, but the job has not succeeded.
    fn lose_failed(&mut self, rank: usize, status: u8, message: String) {
        self.failure.get_or_insert_with(|| (status, Some(message.clone())));
        self.lose(vec![rank], status, message);
    }

    /// The first rank has joined, so this is a tierlink program, and a rank that has exited without joining has failed.
    pub(super) fn lose_ranks_that_never_joined(&mut self) {
        for rank in self.table.at(RankState::Exited).collect::<Vec<_>>() {
            self.lose_rank(rank, 1, NEVER_JOINED);
        }
    }

    pub(super) fn lose_rank(&mut self, rank: usize, status: u8, cause: &str) {
        self.lose(vec![rank], status, format!("{} {cause}", self.table.name(rank)));
    }

    /// Goes on without `ranks` if the job survives losses and has any rank left, or else ends it.
    fn lose(&mut self, ranks: Vec<usize>, status: u8, message: String) {
        let survivors = self.table.size() - self.table.count_at(RankState::Lost) - ranks.len();
        if self.phase == Phase::Over || !self.survives_losses() || survivors == 0 {
            return self.end(status, message);
        }
        self.first_loss.get_or_insert_with(|| (status, message.clone()));
        for &rank in &ranks {
            self.tell(rank, ToRank::Notice(Notice::Ended { status, message: message.clone() }));
            self.table.advance(rank, RankState::Lost);
        }
        self.announce(&Notice::Lost { ranks: ranks.clone(), cause: message.clone() });
        ranks.iter().for_each(|&rank| self.set_addresses(rank, None));
        let warning = format!("{message}; the job goes on with {survivors} of {} ranks", self.table.size());
        self.outputs.push(Output::Event(Event::Lost { ranks, cause: message, message: warning }));
        self.advance_job();
    }

    fn count_missed_heartbeats(&mut self) {
        let mut silences = Vec::new();
        for (connection, state) in self.connections.iter_mut().enumerate() {
            if let ConnectionState::Watched(silence) = state {
                silence.beats += 1;
                silences.push((connection, *silence));
            }
        }
        let allowed = self.heartbeat.allowed_misses();
        if silences.iter().any(|(_, silence)| silence.exceeds(allowed)) {
            // The nodes behind one cut fall silent within a few beats. Report them as one loss.
            silences.retain(|(_, silence)| silence.exceeds(allowed - (allowed / 2).min(4)));
            let connections: Vec<usize> = silences.into_iter().map(|(connection, _)| connection).collect();
            self.lose_connections(&connections, &format!("has not answered {}", self.heartbeat.silent_for()));
        }
    }

    fn detect_deadlock(&mut self) {
        let (knot, certain) = match self.deadlocks.beat(&self.table, self.survives_losses()) {
            None => return,
            Some(Finding::Ask(ranks, query)) => return self.ask(ranks, query),
            Some(Finding::Certain(knot)) => (knot, true),
            Some(Finding::Suspected(knot)) => (knot, false),
        };
        if let Some(mismatch) = knot.mismatch(&self.table) {
            return self.end(1, mismatch);
        }
        let description = knot.describe(&self.table, self.unexpected_budget);
        if certain {
            self.end(1, format!("deadlock: {description}"));
        } else {
            self.warn(format!(
                "suspected deadlock: {description}\n  the job goes on, because a thread that is not blocked \
                 could still end the wait"
            ));
        }
    }
}
