//! Runs the [`StateMachine`]: gives it messages and beats, and carries out its decisions.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tierlink_topology::Placement;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::event::{Event, Exit};
use super::machine::{Output, StateMachine};
use super::rank_table::Connections;
use super::status::JobStatus;
use crate::protocol::beacon::Beacon;
use crate::protocol::clock::Reading;
use crate::protocol::heartbeat::Heartbeat;
use crate::protocol::messages::{Down, FromRank, Up, pack};
use crate::settings::Settings;

/// How long [`Coordinator::status`] waits for answers, and how often it looks for them.
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);
const STATUS_POLL: Duration = Duration::from_millis(10);

/// The demands that come within this time are answered together, since the ranks of a collective start together.
const DEMAND_DELAY: Duration = Duration::from_millis(2);

/// A handle on the job's coordinator. No method blocks.
#[derive(Clone)]
pub struct Coordinator(Arc<Mutex<CoordinatorState>>);

struct CoordinatorState {
    machine: StateMachine,
    outboxes: Vec<Outbox>,
    report: Box<dyn Fn(Event) + Send>,
    /// The task that answers the latest demands.
    allocation: Option<JoinHandle<()>>,
}

/// Where the messages for one control connection go.
enum Outbox {
    /// Holds a connection's messages until it connects.
    Awaited(Vec<Down>),
    Connected(Box<dyn Fn(Down) + Send>),
}

impl Outbox {
    fn send(&mut self, message: Down) {
        match self {
            Self::Awaited(held) => held.push(message),
            Self::Connected(send) => send(message),
        }
    }
}

impl Coordinator {
    /// Starts a coordinator on the current tokio runtime, for a job with one agent on each node.
    pub fn start(placement: Arc<Placement>, settings: &Settings) -> (Self, UnboundedReceiver<Event>) {
        let (events, receiver) = unbounded_channel();
        let coordinator = Self::new(placement.clone(), settings, Connections::PerNode, move |event| {
            drop(events.send(event))
        });
        coordinator.start_timers(&placement, settings);
        (coordinator, receiver)
    }

    /// Connects the agent of `node`, which must start its server within the failure timeout.
    /// `send` takes packets for [`AgentServer::deliver`](crate::AgentServer::deliver); it must neither block nor
    /// call the coordinator.
    pub fn connect_node(&self, node: usize, send: impl Fn(Bytes) + Send + Sync + 'static) {
        self.connect(node, move |down| send(pack(&down)));
        self.watch(node);
    }

    /// Takes a packet from the agent of `node`.
    pub fn deliver(&self, node: usize, packet: Bytes) {
        match tierlink_codec::decode(&packet) {
            Ok(message) => self.receive(node, message),
            Err(error) => self.node_lost(node, format!("its agent sent a damaged message: {error}")),
        }
    }

    /// Reports that the process started for `rank` has ended.
    pub fn exited(&self, rank: usize, exit: Exit) {
        self.with(|machine| machine.exited(rank, exit));
    }

    /// Reports that the agent of `node` is gone. No rank is lost if they had all exited.
    pub fn node_lost(&self, node: usize, cause: String) {
        self.with(|machine| machine.lose_connections(&[node], &format!("was lost: {cause}")));
    }

    /// Whether the ranks have opted to go on after losses.
    pub fn survives_losses(&self) -> bool {
        self.with(|machine| machine.survives_losses())
    }

    /// Ends the job, unless it is over already.
    pub fn abort(&self, status: u8, message: String) {
        self.with(|machine| machine.end(status, message));
    }

    /// Asks every rank what it is doing, and waits up to a second for the answers.
    pub async fn status(&self) -> JobStatus {
        let (query, deadline) = (self.with(StateMachine::query_all), Instant::now() + STATUS_TIMEOUT);
        loop {
            let status = self.with(|machine| machine.status(query));
            if status.is_complete() || Instant::now() >= deadline {
                return status;
            }
            tokio::time::sleep(STATUS_POLL).await;
        }
    }

    /// A coordinator that keeps no time until someone calls [`Self::beat`].
    pub(crate) fn new(
        placement: Arc<Placement>,
        settings: &Settings,
        connections: Connections,
        report: impl Fn(Event) + Send + 'static,
    ) -> Self {
        let outboxes = (0..connections.count(&placement)).map(|_| Outbox::Awaited(Vec::new())).collect();
        let machine = StateMachine::new(placement, settings, connections);
        Self(Arc::new(Mutex::new(CoordinatorState {
            machine,
            outboxes,
            report: Box::new(report),
            allocation: None,
        })))
    }

    /// Keeps time on the current runtime, and opens a beacon if connections cross a network.
    pub(crate) fn start_timers(&self, placement: &Placement, settings: &Settings) {
        Heartbeat::new(settings.failure_timeout).drive(&self.0, |state| Self(state).beat());
        // The ports of a stated range are for the ranks.
        if placement.topology().nodes().len() > 1 && !settings.emulate && settings.port_range.is_none() {
            self.open_beacon(settings.interface.as_deref());
        }
    }

    /// A job can do without a beacon, so failure to open one is no error.
    fn open_beacon(&self, interface: Option<&str>) {
        let Ok(mut beacon) = Beacon::open(interface) else { return };
        for (connection, outbox) in self.0.lock().outboxes.iter_mut().enumerate() {
            outbox.send(Down::Beacon(beacon.address(connection)));
        }
        let weak = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            while let Ok(connection) = beacon.next_call().await
                && let Some(state) = weak.upgrade()
            {
                state.lock().machine.hear_beacon(connection);
            }
        });
    }

    pub(crate) fn beat(&self) {
        self.with(StateMachine::beat);
    }

    /// Returns false if there is no such connection, or it is connected already.
    pub(crate) fn connect(&self, connection: usize, send: impl Fn(Down) + Send + 'static) -> bool {
        let mut state = self.0.lock();
        let Some(Outbox::Awaited(held)) = state.outboxes.get_mut(connection) else { return false };
        held.drain(..).for_each(&send);
        state.outboxes[connection] = Outbox::Connected(Box::new(send));
        true
    }

    /// Starts expecting heartbeats on `connection`, without waiting for the first.
    pub(crate) fn watch(&self, connection: usize) {
        self.with(|machine| machine.hear(connection));
    }

    pub(crate) fn receive(&self, connection: usize, message: Up) {
        if matches!(message, Up::Rank(_, FromRank::Demand { .. } | FromRank::Measured { .. })) {
            self.allocate_soon();
        }
        self.with(|machine| match message {
            Up::Rank(rank, message) => machine.receive(connection, rank, message),
            Up::Process(rank, process) => machine.note_process(rank, process),
            Up::Gone { rank, cause } => machine.gone(rank, &cause),
            Up::Ping { sent, hears_nothing } => {
                machine.ping(connection, hears_nothing, Down::Pong { sent, coordinator: Reading::now() })
            }
        });
    }

    /// Without a runtime, the next beat does it.
    fn allocate_soon(&self) {
        let allocation = &mut self.0.lock().allocation;
        if allocation.as_ref().is_none_or(JoinHandle::is_finished)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let coordinator = self.clone();
            *allocation = Some(runtime.spawn(async move {
                tokio::time::sleep(DEMAND_DELAY).await;
                coordinator.with(StateMachine::allocate_bandwidth);
            }));
        }
    }

    /// Reports that `rank`, which has no agent to give its exit status, has hung up.
    pub(crate) fn disconnected(&self, rank: usize) {
        self.with(|machine| machine.disconnected(rank));
    }

    /// Runs one step of the job, and carries out its decisions in order before any other step.
    fn with<R>(&self, step: impl FnOnce(&mut StateMachine) -> R) -> R {
        let CoordinatorState { machine, outboxes, report, .. } = &mut *self.0.lock();
        let result = step(machine);
        for output in machine.take_outputs() {
            match output {
                Output::Event(event) => report(event),
                Output::Send(connection, message) => outboxes[connection].send(message),
            }
        }
        result
    }
}
