//! The coordinator's decisions, as a state machine: messages and beats in, [`Output`]s out.
//!
//! This file follows a job that goes well; [`faults`] and [`unreachable`](self::unreachable) have all that can go wrong.

mod faults;
mod unreachable;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rustc_hash::FxHashSet;
use tierlink_topology::Placement;
use tierlink_topology::measured::SiteTraffic;

use super::address_table::AddressTable;
use super::agreements::Agreements;
use super::bandwidth::{BandwidthAllocator, Grant};
use super::deadlock::DeadlockDetector;
use super::event::Event;
use super::rank_table::{Connections, RankState, RankTable};
use super::status::{Activity, JobStatus, RankStatus};
use crate::protocol::heartbeat::{Heartbeat, MissedHeartbeats};
use crate::protocol::messages::{Down, FromRank, MAX_PROGRESS_NAMES, RankProcess, ToRank};
use crate::protocol::notice::Notice;
use crate::settings::Settings;

/// How long a deadlock that another thread could still end must last before the user is warned.
const SUSPICION_TIME: Duration = Duration::from_millis(2500);
/// Past this many, further distinct warnings are dropped.
const MAX_WARNINGS: usize = 1000;

pub(super) enum Output {
    Send(usize, Down),
    Event(Event),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// Every live rank has closed, and been told what it has yet to receive.
    Draining,
    Released,
    Over,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum ConnectionState {
    /// No heartbeat has come yet, so none is missed.
    Unwatched,
    Watched(MissedHeartbeats),
    /// It has no ranks, or they are all lost.
    Closed,
}

/// A rank has found no route to a peer.
struct UnreachableReport {
    rank: usize,
    peer: usize,
    cause: String,
    /// The beats for which both ranks' heartbeats have been on time.
    healthy_beats: u64,
    /// The beats since the report was made.
    age: u64,
}

pub(super) struct StateMachine {
    heartbeat: Heartbeat,
    unexpected_budget: usize,
    phase: Phase,
    table: RankTable,
    connections: Vec<ConnectionState>,
    /// For each connection, whether its last heartbeat said that it does not hear us.
    hears_nothing: Vec<bool>,
    /// Whether every rank that has joined opted to survive losses; `None` until one joins.
    survives: Option<bool>,
    /// The status and message of the first loss.
    first_loss: Option<(u8, String)>,
    /// The status and message of the program's first failure that did not end the job. It decides how the job ends.
    failure: Option<(u8, Option<String>)>,
    /// The ranks that have left. To the others they are lost, but the job lasts until their processes have exited.
    departed: FxHashSet<usize>,
    unreachable: Vec<UnreachableReport>,
    addresses: AddressTable,
    agreements: Agreements,
    bandwidth: BandwidthAllocator,
    /// By rank, the latest that it has told.
    traffic: BTreeMap<usize, Vec<SiteTraffic>>,
    revoked: FxHashSet<u64>,
    deadlocks: DeadlockDetector,
    /// For each rank, how many messages each closed peer has sent it.
    expected: Vec<Vec<(usize, u64)>>,
    sensors: Vec<BTreeMap<String, f64>>,
    /// For each rank, once its agent has started it.
    processes: Vec<Option<RankProcess>>,
    warnings: FxHashSet<String>,
    outputs: Vec<Output>,
}

impl StateMachine {
    pub fn new(placement: Arc<Placement>, settings: &Settings, connections: Connections) -> Self {
        let (heartbeat, size) = (Heartbeat::new(settings.failure_timeout), placement.size());
        let mut states = vec![ConnectionState::Closed; connections.count(&placement)];
        let table = RankTable::new(placement, connections);
        (0..size).for_each(|rank| states[table.connection_of(rank)] = ConnectionState::Unwatched);
        Self {
            heartbeat,
            unexpected_budget: settings.unexpected_budget,
            phase: Phase::Running,
            table,
            hears_nothing: vec![false; states.len()],
            connections: states,
            survives: None,
            first_loss: None,
            failure: None,
            departed: FxHashSet::default(),
            unreachable: Vec::new(),
            addresses: AddressTable::default(),
            agreements: Agreements::default(),
            bandwidth: BandwidthAllocator::default(),
            traffic: BTreeMap::new(),
            revoked: FxHashSet::default(),
            deadlocks: DeadlockDetector::new(heartbeat.beats_in(SUSPICION_TIME)),
            expected: vec![Vec::new(); size],
            sensors: vec![BTreeMap::new(); size],
            processes: vec![None; size],
            warnings: FxHashSet::default(),
            outputs: Vec::new(),
        }
    }

    pub fn take_outputs(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.outputs)
    }

    /// Notes that `connection` is alive, and expects it to keep showing so. False if it was given up.
    pub fn hear(&mut self, connection: usize) -> bool {
        match self.connections.get_mut(connection) {
            None | Some(ConnectionState::Closed) => false,
            Some(state) => {
                *state = ConnectionState::Watched(MissedHeartbeats::default());
                true
            }
        }
    }

    /// The beacon shows that `connection`, though its stream is silent, can be reached.
    pub fn hear_beacon(&mut self, connection: usize) {
        if let Some(ConnectionState::Watched(silence)) = self.connections.get_mut(connection) {
            silence.note_outage_over();
        }
    }

    pub fn ping(&mut self, connection: usize, hears_nothing: bool, pong: Down) {
        if self.hear(connection) {
            self.hears_nothing[connection] = hears_nothing;
            self.outputs.push(Output::Send(connection, pong));
        }
    }

    pub fn receive(&mut self, connection: usize, rank: usize, message: FromRank) {
        // Whatever a lost rank still says is ignored, since the others have gone on without it.
        if self.phase == Phase::Over
            || self.table.is_lost(rank)
            || self.table.connection_of(rank) != connection
        {
            return;
        }
        if let ConnectionState::Watched(silence) = &mut self.connections[connection] {
            *silence = MissedHeartbeats::default();
        }
        match message {
            FromRank::Join { survive } => self.join(rank, survive),
            FromRank::Alive => {}
            FromRank::Publish(addresses) => self.set_addresses(rank, Some(addresses)),
            FromRank::Lookup(peer) => self.look_up(rank, peer),
            FromRank::Tunnelled { to, body } => self.tell(to, ToRank::Tunnelled { from: rank, body }),
            FromRank::Demand { site, demand } => self.bandwidth.set_demand(rank, site, demand),
            FromRank::Measured { site, part } => self.bandwidth.set_measured(rank, site, part),
            FromRank::Traffic(traffic) => drop(self.traffic.insert(rank, traffic)),
            FromRank::Warn(warning) => self.warn(warning),
            FromRank::Incomplete(message) => self.note_incomplete(message),
            FromRank::Progress { name, value } => self.record_progress(rank, name, value),
            FromRank::Unreachable { peer, cause } => self.report_unreachable(rank, peer, cause),
            FromRank::Reached { peer } => self.withdraw_unreachable(rank, peer),
            FromRank::Fail { status, message, abort } => self.fail(rank, status, &message, abort),
            FromRank::Revoke { context } => {
                if self.revoked.insert(context) {
                    self.announce(&Notice::Revoked { context });
                }
            }
            FromRank::Agree { context, round, members, contribution } => {
                match self.agreements.give((context, round), members, rank, contribution, &self.table) {
                    Ok(()) => self.advance_job(),
                    Err(mismatch) => self.end(1, mismatch),
                }
            }
            FromRank::Stalled(report) => self.deadlocks.report(rank, report),
            FromRank::Report { query, report } => self.deadlocks.answer(rank, query, report),
            FromRank::Close { sent } => self.close(rank, sent),
            FromRank::Leave { hosts_coordinator } => self.leave(rank, hosts_coordinator),
            FromRank::Finish => {
                self.table.advance(rank, RankState::Finished);
                self.advance_job();
            }
        }
    }

    /// Answers the demands that have come since the last call.
    pub fn allocate_bandwidth(&mut self) {
        let grants = self.bandwidth.allocate(self.table.placement(), |rank| self.table.is_lost(rank));
        for Grant { rank, site, allocation } in grants {
            self.tell(rank, ToRank::Allocation { site, allocation });
        }
    }

    pub fn note_process(&mut self, rank: usize, process: RankProcess) {
        if let Some(known) = self.processes.get_mut(rank) {
            *known = Some(process);
        }
    }

    fn is_in_debugger(&self, rank: usize) -> bool {
        self.processes[rank].is_some_and(|process| process.is_in_debugger)
    }

    /// Asks every running rank what it waits for. Returns the query's number, for [`Self::status`].
    pub fn query_all(&mut self) -> u64 {
        let (ranks, query) = (self.table.at(RankState::Running).collect(), self.deadlocks.next_query());
        self.ask(ranks, query);
        query
    }

    pub fn status(&self, query: u64) -> JobStatus {
        let ranks = (0..self.table.size()).map(|rank| {
            let (activity, detail) = match (self.table.state(rank), self.deadlocks.answer_to(query, rank)) {
                (RankState::Starting, _) => (Activity::Starting, None),
                (RankState::Running, None) if self.is_in_debugger(rank) => (Activity::InDebugger, None),
                (RankState::Running, None) => (Activity::Silent, None),
                (RankState::Running, Some(Some(report))) if !report.calls.is_empty() => {
                    (Activity::Waiting, Some(report.describe()))
                }
                (RankState::Running, Some(_)) => (Activity::Computing, None),
                (RankState::Closed | RankState::Finished, _) => (Activity::Finished, None),
                (RankState::Exited, _) => {
                    (Activity::Exited, self.table.exit(rank).map(|exit| exit.to_string()))
                }
                (RankState::Lost, _) if self.departed.contains(&rank) => (Activity::Finished, None),
                (RankState::Lost, _) => (Activity::Lost, None),
            };
            let location = self.table.placement().location(rank).to_string();
            let is_alive = self.table.state(rank) < RankState::Exited;
            let pid = self.processes[rank].filter(|_| is_alive).map(|process| process.pid);
            RankStatus { rank, location, pid, activity, detail, sensors: self.sensors[rank].clone() }
        });
        JobStatus {
            ranks: ranks.collect(),
            sites: SiteTraffic::merged(self.traffic.values().flatten().cloned()),
        }
    }

    fn join(&mut self, rank: usize, survive: bool) {
        let first = self.survives.is_none();
        self.survives = Some(self.survives.unwrap_or(true) && survive);
        self.table.advance(rank, RankState::Running);
        if first {
            self.lose_ranks_that_never_joined();
        } else if !survive && let Some((status, message)) = self.first_loss.clone() {
            self.end(status, message);
        }
    }

    fn close(&mut self, rank: usize, sent: Vec<(usize, u64)>) {
        for (peer, messages) in sent {
            if let Some(expected) = self.expected.get_mut(peer) {
                expected.push((rank, messages));
            }
        }
        self.table.advance(rank, RankState::Closed);
        self.deadlocks.report(rank, None);
        self.advance_job();
    }

    fn leave(&mut self, rank: usize, hosts_coordinator: bool) {
        if !hosts_coordinator {
            self.tell(rank, ToRank::Notice(Notice::Release));
        }
        self.departed.insert(rank);
        self.table.advance(rank, RankState::Lost);
        self.announce(&Notice::Lost {
            ranks: vec![rank],
            cause: format!("{} has left the job", self.table.name(rank)),
        });
        self.set_addresses(rank, None);
        self.advance_job();
    }

    /// Decides the agreements, and moves the job to its next phase, as far as no live rank is still awaited.
    fn advance_job(&mut self) {
        for (members, notice) in self.agreements.take_decided(&self.table) {
            self.deadlocks.reset_suspicion();
            members.into_iter().for_each(|rank| self.tell(rank, ToRank::Notice(notice.clone())));
        }
        if self.phase == Phase::Running
            && self.survives.is_some()
            && self.table.all_reached(RankState::Closed)
        {
            self.phase = Phase::Draining;
            for (rank, mut expected) in std::mem::take(&mut self.expected).into_iter().enumerate() {
                expected.retain(|&(peer, _)| !self.table.is_lost(peer));
                self.tell(rank, ToRank::Notice(Notice::Drain { expected }));
            }
        }
        if self.phase == Phase::Draining && self.table.all_reached(RankState::Finished) {
            self.phase = Phase::Released;
            self.announce(&Notice::Release);
        }
        if self.phase != Phase::Over && self.table.all_reached(RankState::Exited) && self.departed.is_empty()
        {
            self.phase = Phase::Over;
            let (status, message) = self.failure.take().unwrap_or((0, None));
            self.outputs.push(Output::Event(Event::Over { status, message }));
        }
    }

    fn look_up(&mut self, asker: usize, rank: usize) {
        if self.table.is_lost(rank) {
            self.tell(asker, ToRank::Addresses { rank, addresses: None });
        } else if let addresses @ Some(_) = self.addresses.ask(asker, rank) {
            self.tell(asker, ToRank::Addresses { rank, addresses });
        }
    }

    fn set_addresses(&mut self, rank: usize, addresses: Option<Bytes>) {
        for asker in self.addresses.set(rank, addresses.clone()) {
            self.tell(asker, ToRank::Addresses { rank, addresses: addresses.clone() });
        }
    }

    fn record_progress(&mut self, rank: usize, name: String, value: f64) {
        let sensors = &mut self.sensors[rank];
        if sensors.len() < MAX_PROGRESS_NAMES || sensors.contains_key(&name) {
            sensors.insert(name.clone(), value);
            self.outputs.push(Output::Event(Event::Sensor { rank, name, value }));
        }
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && self.warnings.insert(warning.clone()) {
            self.outputs.push(Output::Event(Event::Warning(warning)));
        }
    }

    fn ask(&mut self, ranks: Vec<usize>, query: u64) {
        ranks.into_iter().for_each(|rank| self.tell(rank, ToRank::Query(query)));
    }

    fn tell(&mut self, rank: usize, message: ToRank) {
        if !self.table.is_lost(rank) {
            self.outputs.push(Output::Send(self.table.connection_of(rank), Down::Rank(rank, message)));
        }
    }

    fn announce(&mut self, notice: &Notice) {
        self.deadlocks.reset_suspicion();
        let open = (0..self.connections.len())
            .filter(|&connection| self.connections[connection] != ConnectionState::Closed);
        self.outputs.extend(open.map(|connection| Output::Send(connection, Down::All(notice.clone()))));
    }
}
