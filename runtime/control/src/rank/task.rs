//! A session's task: hands the coordinator's messages to the engine, and sends the heartbeats.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use super::engine::RankEngine;
use super::state::{Hosting, SessionState};
use crate::protocol::heartbeat::Heartbeat;
use crate::protocol::messages::{Allocation, FromRank, ToRank};
use crate::protocol::notice::{Notice, WaitReport};

/// How long a launched process may go on after its job has ended: enough to flush its trace and unwind.
const EXIT_DELAY: Duration = Duration::from_millis(300);

/// What a session asks of its task.
pub(super) enum Command {
    Attach(Arc<dyn RankEngine>),
    Lookup(usize, oneshot::Sender<Bytes>),
}

pub(super) struct SessionTask {
    session: Arc<SessionState>,
    /// The engine holds a session, so a session that held the engine would never be freed. This task ends with
    /// its runtime.
    engine: Option<Arc<dyn RankEngine>>,
    /// Notices that came before the engine was attached.
    early_notices: Vec<Notice>,
    /// How many notices have come.
    notices: u64,
    lookups: FxHashMap<usize, Vec<oneshot::Sender<Bytes>>>,
    tunnelled: UnboundedSender<(usize, Bytes)>,
    allocations: UnboundedSender<(usize, Allocation)>,
    last_generation: Option<u64>,
    last_report: Option<WaitReport>,
    /// Whether the coordinator believes that this rank is stalled.
    stalled: bool,
    /// Beats since the multiplexer was last heard.
    missed_beats: u64,
    /// The program may be saving its work, so the job's end does not end the process.
    is_in_grace_period: bool,
}

impl SessionTask {
    pub fn new(
        session: Arc<SessionState>,
        tunnelled: UnboundedSender<(usize, Bytes)>,
        allocations: UnboundedSender<(usize, Allocation)>,
    ) -> Self {
        Self {
            session,
            engine: None,
            early_notices: Vec::new(),
            notices: 0,
            lookups: FxHashMap::default(),
            tunnelled,
            allocations,
            last_generation: None,
            last_report: None,
            stalled: false,
            missed_beats: 0,
            is_in_grace_period: false,
        }
    }

    pub async fn run(
        mut self,
        mut inbox: UnboundedReceiver<ToRank>,
        mut commands: UnboundedReceiver<Command>,
    ) {
        let config = &self.session.config;
        let heartbeat = Heartbeat::new(config.settings.failure_timeout).of_ranks(config.placement.size());
        let mut beats = heartbeat.interval();
        loop {
            let open = !self.session.is_over();
            tokio::select! {
                Some(command) = commands.recv() => self.execute(command),
                Some(message) = inbox.recv(), if open => self.receive(message),
                _ = beats.tick(), if open => {
                    self.beat();
                    self.check_agent(heartbeat);
                }
                else => return,
            }
        }
    }

    fn execute(&mut self, command: Command) {
        match command {
            Command::Attach(engine) => {
                self.early_notices.drain(..).for_each(|notice| engine.notice(notice));
                self.engine = Some(engine);
            }
            Command::Lookup(..) if self.session.is_over() => {}
            Command::Lookup(rank, reply) => {
                let waiting = self.lookups.entry(rank).or_default();
                if waiting.is_empty() {
                    self.session.send(FromRank::Lookup(rank));
                }
                waiting.push(reply);
            }
        }
    }

    fn receive(&mut self, message: ToRank) {
        self.missed_beats = 0;
        match message {
            ToRank::Notice(notice) => self.notice(notice),
            ToRank::Addresses { rank, addresses } => {
                if let (Some(waiting), Some(addresses)) = (self.lookups.remove(&rank), addresses) {
                    waiting.into_iter().for_each(|reply| drop(reply.send(addresses.clone())));
                }
            }
            ToRank::Tunnelled { from, body } => drop(self.tunnelled.send((from, body))),
            ToRank::Allocation { site, allocation } => drop(self.allocations.send((site, allocation))),
            ToRank::Query(query) => {
                self.session.send_traffic();
                self.session.send(FromRank::Report { query, report: self.report() });
            }
            ToRank::ClockOffset(Some(offset)) => self.session.correct_clock(offset),
            ToRank::ClockOffset(None) => {}
            ToRank::GracePeriod => self.is_in_grace_period = true,
        }
    }

    fn notice(&mut self, notice: Notice) {
        if let Notice::Ended { status, .. } = notice
            && self.session.hosting == Hosting::Launched
            && !self.is_in_grace_period
        {
            exit_soon(status);
        }
        if notice.is_last() {
            self.session.over.send_replace(true);
            self.lookups.clear();
            // Dropping the senders is what ends `next_tunnelled` and `next_allocation`.
            (self.tunnelled, self.allocations) = (unbounded_channel().0, unbounded_channel().0);
        }
        self.notices += 1;
        match &self.engine {
            Some(engine) => engine.notice(notice),
            None => self.early_notices.push(notice),
        }
    }

    fn report(&self) -> Option<WaitReport> {
        let mut report = self.engine.as_ref()?.wait_report()?;
        // Any notice may unblock a call, so it makes earlier reports stale.
        report.generation = report.generation.wrapping_add(self.notices);
        Some(report)
    }

    /// Ends this rank if its agent has been silent for two failure timeouts. By then the coordinator has given up
    /// the node, but a frozen agent cannot stop its ranks.
    fn check_agent(&mut self, heartbeat: Heartbeat) {
        self.missed_beats += 1;
        if self.missed_beats / 2 > heartbeat.allowed_misses() && self.session.hosting != Hosting::InProcess {
            let message = format!("this node's tierlink agent has not answered {}", heartbeat.silent_for());
            self.notice(Notice::Ended { status: 1, message });
        }
    }

    /// Sends the heartbeat, which also says when a stall begins and ends. A job that is moving, or
    /// has long been still, thus costs the coordinator nothing.
    fn beat(&mut self) {
        self.session.progress.lock().beat(&self.session.send);
        // Making a report takes the engine's lock, so only an engine that has done nothing for a beat is asked.
        let generation = self.engine.as_ref().and_then(|engine| engine.generation());
        let is_still = std::mem::replace(&mut self.last_generation, generation) == generation;
        let report = if is_still { self.report() } else { None };
        let stalled = report.is_some() && report == self.last_report;
        self.session.send(match (self.stalled, stalled) {
            (false, true) => FromRank::Stalled(report.clone()),
            (true, false) => FromRank::Stalled(None),
            _ => FromRank::Alive,
        });
        self.last_report = report;
        self.stalled = stalled;
    }
}

/// Ends a launched process that is computing, and so would not notice for long that its job is over.
fn exit_soon(status: u8) {
    let exit = move || std::process::exit(status.into());
    let timer = std::thread::Builder::new().name("tierlink:exit".into()).spawn(move || {
        std::thread::sleep(EXIT_DELAY);
        exit()
    });
    if timer.is_err() {
        exit();
    }
}
