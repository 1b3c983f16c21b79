//! Carries the messages of a node's ranks over one control connection, and checks the heartbeats of both the ranks and
//! the coordinator. An agent has one multiplexer for its node; a rank with no launcher has its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;

use crate::os::process::ProcessState;
use crate::protocol::beacon::BeaconClient;
use crate::protocol::clock::{OffsetEstimate, Reading};
use crate::protocol::heartbeat::{Heartbeat, MissedHeartbeats};
use crate::protocol::messages::{Down, FromRank, RankProcess, ToRank, Up};
use crate::protocol::notice::Notice;

/// How many failure timeouts a rank may be silent if the kernel shows that it only waits for a core.
const STARVED_TIMEOUTS: u64 = 4;

/// Once a rank has missed so many of its heartbeats, the kernel is asked whether a debugger is the cause.
const MISSES_BEFORE_ASKING: u32 = 2;

pub(crate) struct Multiplexer {
    heartbeat: Heartbeat,
    /// [`MISSES_BEFORE_ASKING`] in our own beats.
    beats_before_asking: u64,
    send: Box<dyn Fn(Up) + Send + Sync>,
    state: Mutex<State>,
    /// Why the coordinator is out of reach for good, once it is.
    cut_off: watch::Sender<Option<String>>,
}

#[derive(Default)]
struct State {
    ranks: BTreeMap<usize, LocalRank>,
    clock: OffsetEstimate,
    beats: u64,
    silence: MissedHeartbeats,
    beacon: Option<BeaconClient>,
    /// The user has stopped the launcher and the ranks, so their silence does not count.
    is_suspended: bool,
}

struct LocalRank {
    inbox: UnboundedSender<ToRank>,
    /// The inbox's other end, which holds what arrives until the rank joins and takes it.
    unclaimed_inbox: Option<UnboundedReceiver<ToRank>>,
    /// The process that the agent started, and later the one that joined.
    pid: Option<u32>,
    missed_beats: u64,
    check: Check,
    is_in_debugger: bool,
}

/// How to tell whether a rank is frozen.
#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// Ask the kernel whether its process is stopped. This applies before it joins, and after it has left.
    Process,
    /// Count the heartbeats that it misses.
    Heartbeats,
    /// Not at all: it has exited, and its process id may be reused.
    Nothing,
}

impl Multiplexer {
    /// Starts the heartbeats on the current runtime. They stop when the multiplexer is dropped.
    pub fn start(
        ranks: &[usize],
        job_size: usize,
        heartbeat: Heartbeat,
        send: impl Fn(Up) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let ranks = ranks.iter().map(|&rank| (rank, LocalRank::new())).collect();
        let state = Mutex::new(State { ranks, ..State::default() });
        let beats_before_asking =
            heartbeat.beats_in(MISSES_BEFORE_ASKING * heartbeat.of_ranks(job_size).period);
        let (send, cut_off) = (Box::new(send), watch::Sender::new(None));
        let multiplexer = Arc::new(Self { heartbeat, beats_before_asking, send, state, cut_off });
        multiplexer.ping(false);
        heartbeat.drive(&multiplexer, |multiplexer| multiplexer.beat());
        multiplexer
    }

    /// Notes which process is, or will become, `rank`. Returns the one noted before.
    pub fn set_pid(&self, rank: usize, pid: u32) -> Option<u32> {
        let before = self.state.lock().ranks.get_mut(&rank)?.pid.replace(pid);
        if before != Some(pid) {
            (self.send)(Up::Process(rank, RankProcess { pid, is_in_debugger: false }));
        }
        before
    }

    pub fn set_suspended(&self, is_suspended: bool) {
        let mut state = self.state.lock();
        state.is_suspended = is_suspended;
        state.silence = MissedHeartbeats::default();
    }

    pub fn begin_grace_period(&self) {
        self.state.lock().ranks.values().for_each(|local| local.tell(ToRank::GracePeriod));
    }

    /// Hands out a rank's inbox, once.
    pub fn admit(&self, rank: usize) -> Result<UnboundedReceiver<ToRank>, String> {
        let state = &mut *self.state.lock();
        let local = state.ranks.get_mut(&rank).ok_or_else(|| format!("rank {rank} is not on this node"))?;
        let inbox = local.unclaimed_inbox.take().ok_or_else(|| already_joined(rank))?;
        local.switch_to(Check::Heartbeats);
        local.tell(ToRank::ClockOffset(state.clock.offset()));
        Ok(inbox)
    }

    /// A rank that has not joined yet, if there is one.
    pub fn awaited_rank(&self) -> Option<usize> {
        let state = self.state.lock();
        state.ranks.iter().find(|(_, local)| local.unclaimed_inbox.is_some()).map(|(&rank, _)| rank)
    }

    /// Passes a rank's message to the coordinator. Any message counts as a heartbeat.
    pub fn forward(&self, rank: usize, message: FromRank) {
        if let Some(local) = self.state.lock().ranks.get_mut(&rank) {
            local.missed_beats = 0;
        }
        if message != FromRank::Alive {
            (self.send)(Up::Rank(rank, message));
        }
    }

    /// Stops expecting heartbeats of `rank`. Returns whether they were still expected.
    pub fn unwatch(&self, rank: usize) -> bool {
        self.state.lock().ranks.get_mut(&rank).is_some_and(LocalRank::stop_expecting_heartbeats)
    }

    pub fn report_gone(&self, rank: usize, cause: String) {
        (self.send)(Up::Gone { rank, cause });
    }

    /// Takes a message from the coordinator.
    pub fn deliver(&self, message: Down) {
        let mut state = self.state.lock();
        state.silence = MissedHeartbeats::default();
        if let Some(beacon) = &mut state.beacon {
            beacon.reset();
        }
        match message {
            Down::Rank(rank, message) => {
                if let Some(local) = state.ranks.get(&rank) {
                    local.tell(message);
                }
            }
            Down::All(notice) => state.tell_all(&notice),
            Down::Pong { sent, coordinator } => {
                state.sample_clock(sent, coordinator);
                if state.clock.wants_more() {
                    self.ping(false);
                }
            }
            Down::Beacon(address) => state.beacon = Some(BeaconClient::new(address)),
            Down::Expelled(cause) => {
                drop(state);
                self.cut(cause);
            }
        }
    }

    /// Gives up on the coordinator, and so ends every local rank.
    pub fn cut(&self, cause: String) {
        if self.cut_off.borrow().is_none() {
            self.state.lock().tell_all(&Notice::Ended { status: 1, message: cause.clone() });
            self.cut_off.send_replace(Some(cause));
        }
    }

    /// Waits for [`Self::cut`], and returns its cause. Cancel safe.
    pub async fn cut_off(&self) -> String {
        let mut changes = self.cut_off.subscribe();
        let cause = changes.wait_for(Option::is_some).await;
        cause.ok().and_then(|cause| cause.clone()).unwrap_or_default()
    }

    fn ping(&self, hears_nothing: bool) {
        (self.send)(Up::Ping { sent: Reading::now().nanos, hears_nothing });
    }

    fn beat(&self) {
        let mut state = self.state.lock();
        let (hears_nothing, is_suspended) = (state.silence.is_significant(), state.is_suspended);
        state.silence.beats += u64::from(is_suspended);
        drop(state);
        // Pings to a launcher that has stopped would pile up for as long as it stays so.
        if !(is_suspended && hears_nothing) {
            self.ping(hears_nothing);
        }
        if is_suspended {
            return;
        }
        let mut state = self.state.lock();
        for (&rank, local) in &mut state.ranks {
            if let Some(process) = local.look_for_debugger(self.beats_before_asking) {
                (self.send)(Up::Process(rank, process));
            }
            if let Some(cause) = local.beat(self.heartbeat) {
                self.report_gone(rank, cause);
            }
        }
        state.beats += 1;
        // The clock offset doubles as our heartbeat to the ranks, so it goes out four times in each timeout.
        if state.beats.is_multiple_of(self.heartbeat.allowed_misses().div_ceil(4)) {
            state.tell_clock();
        }
        state.silence.beats += 1;
        if state.silence.is_significant() && state.beacon.as_mut().is_some_and(BeaconClient::call) {
            state.silence.note_outage_over();
        }
        // One beat more than the coordinator, since the beacon's echo is read a beat after the call.
        if state.silence.exceeds(self.heartbeat.allowed_misses() + 1) {
            drop(state);
            self.cut(format!("the job's coordinator has not answered {}", self.heartbeat.silent_for()));
        }
    }
}

pub(crate) fn already_joined(rank: usize) -> String {
    format!("rank {rank} has joined already; only one process of each rank can join, and only once")
}

impl State {
    fn tell_all(&mut self, notice: &Notice) {
        for local in self.ranks.values_mut() {
            if notice.is_last() {
                local.stop_expecting_heartbeats();
            }
            local.tell(ToRank::Notice(notice.clone()));
        }
    }

    fn sample_clock(&mut self, sent: i64, coordinator: Reading) {
        let before = self.clock.offset();
        self.clock.add(sent, coordinator, Reading::now());
        if self.clock.offset() != before {
            self.tell_clock();
        }
    }

    fn tell_clock(&self) {
        for local in self.ranks.values().filter(|local| local.unclaimed_inbox.is_none()) {
            local.tell(ToRank::ClockOffset(self.clock.offset()));
        }
    }
}

impl LocalRank {
    fn new() -> Self {
        let (inbox, receiver) = unbounded_channel();
        Self {
            inbox,
            unclaimed_inbox: Some(receiver),
            pid: None,
            missed_beats: 0,
            check: Check::Process,
            is_in_debugger: false,
        }
    }

    fn switch_to(&mut self, check: Check) {
        self.check = check;
        self.missed_beats = 0;
    }

    fn tell(&self, message: ToRank) {
        // This fails only if the rank has left.
        let _ = self.inbox.send(message);
    }

    /// Expects no more heartbeats. Returns whether it did until now.
    fn stop_expecting_heartbeats(&mut self) -> bool {
        let expected = self.check == Check::Heartbeats;
        if expected {
            self.switch_to(Check::Process);
        }
        expected
    }

    /// Returns the news, if a debugger has stopped the rank or let it go on.
    fn look_for_debugger(&mut self, after_beats: u64) -> Option<RankProcess> {
        let pid = self.pid?;
        let is_silent = self.check == Check::Heartbeats && self.missed_beats >= after_beats;
        let is_in_debugger =
            (is_silent || self.is_in_debugger) && ProcessState::of(pid) == ProcessState::Traced;
        let has_changed = std::mem::replace(&mut self.is_in_debugger, is_in_debugger) != is_in_debugger;
        has_changed.then_some(RankProcess { pid, is_in_debugger })
    }

    /// Counts a beat, and says why if the rank is now to be given up.
    fn beat(&mut self, heartbeat: Heartbeat) -> Option<String> {
        let process = || self.pid.map(ProcessState::of);
        let silent = match self.check {
            Check::Heartbeats => !self.is_in_debugger,
            Check::Process => {
                let state = process();
                if state == Some(ProcessState::Absent) {
                    self.check = Check::Nothing;
                }
                state == Some(ProcessState::Stopped)
            }
            Check::Nothing => false,
        };
        self.missed_beats = if silent { self.missed_beats + 1 } else { 0 };
        if self.missed_beats < heartbeat.allowed_misses() {
            return None;
        }
        let cause = match process() {
            Some(ProcessState::Runnable)
                if self.missed_beats / STARVED_TIMEOUTS < heartbeat.allowed_misses() =>
            {
                return None;
            }
            Some(ProcessState::Traced) => return None,
            Some(ProcessState::Stopped) => "has been stopped by a signal",
            _ => "has been frozen",
        };
        // The coordinator ignores this report until some rank has joined, so it may have to be made again.
        self.switch_to(Check::Process);
        Some(format!("{cause} {}", heartbeat.silent_for()))
    }
}
