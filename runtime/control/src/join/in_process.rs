//! A job whose ranks are threads of this process: a test's world, or a program run alone.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};

use parking_lot::Mutex;
use tierlink_topology::Placement;
use tokio::sync::mpsc::unbounded_channel;

use crate::agent::multiplexer::already_joined;
use crate::auth::secret::Secret;
use crate::coordinator::{Connections, Coordinator, Event, Exit};
use crate::join::error::ControlError;
use crate::os::limits::name_limit;
use crate::protocol::heartbeat::Heartbeat;
use crate::protocol::messages::{Down, FromRank, JobConfig, ToRank, Up};
use crate::rank::session::Session;
use crate::rank::state::Hosting;
use crate::settings::Settings;

/// A job whose ranks are threads. It runs a coordinator until its last clone is dropped.
#[derive(Clone)]
pub struct InProcess(Arc<InProcessState>);

struct InProcessState {
    coordinator: Coordinator,
    placement: Arc<Placement>,
    settings: Settings,
    /// Made by the first rank to join, since `join` can return an error and `new` cannot.
    secret: Mutex<Option<Secret>>,
    /// Dropping it stops the coordinator's thread.
    _running: mpsc::Sender<()>,
}

/// Reports a rank whose runtime has gone. That is no loss if the rank had finished.
struct DisconnectOnDrop(Coordinator, usize);

impl Drop for DisconnectOnDrop {
    fn drop(&mut self) {
        self.0.disconnected(self.1);
    }
}

impl InProcess {
    /// Starts the coordinator, with a thread that keeps its time. If that thread is refused, the job has failed.
    pub fn new(placement: Placement, settings: Settings) -> Self {
        let placement = Arc::new(placement);
        let coordinator = Coordinator::new(placement.clone(), &settings, Connections::PerRank, |event| {
            if let Event::Warning(warning) = event {
                eprintln!("warning: {warning}");
            }
        });
        let (running, stopped) = mpsc::channel();
        let (beating, period) = (coordinator.clone(), Heartbeat::new(settings.failure_timeout).period);
        let thread = std::thread::Builder::new().name("tierlink:host".into()).spawn(move || {
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                beating.beat();
            }
        });
        if let Err(error) = thread {
            coordinator.abort(1, format!("cannot start a thread: {}", name_limit(error)));
        }
        Self(Arc::new(InProcessState {
            coordinator,
            placement,
            settings,
            secret: Mutex::new(None),
            _running: running,
        }))
    }

    /// Joins as `rank`, whose session then runs on the current runtime.
    pub async fn join(&self, rank: usize, survive: bool) -> Result<Session, ControlError> {
        let InProcessState { coordinator, placement, settings, .. } = &*self.0;
        let config = JobConfig {
            placement: placement.clone(),
            settings: settings.clone(),
            secret: self.secret()?,
            numa_nodes: Vec::new(),
        };
        let (incoming, inbox) = unbounded_channel();
        let connected = coordinator.connect(rank, move |down| match down {
            Down::Rank(_, message) => drop(incoming.send(message)),
            Down::All(notice) => drop(incoming.send(ToRank::Notice(notice))),
            Down::Pong { .. } | Down::Beacon(_) | Down::Expelled(_) => {}
        });
        if !connected {
            return Err(ControlError::Refused(already_joined(rank)));
        }
        let guard = DisconnectOnDrop(coordinator.clone(), rank);
        tokio::spawn(async move {
            let _held_until_the_runtime_ends = guard;
            std::future::pending::<()>().await;
        });
        let job = self.clone();
        let send = move |message| job.0.coordinator.receive(rank, Up::Rank(rank, message));
        send(FromRank::Join { survive });
        Ok(Session::start(rank, config, Hosting::InProcess, inbox, send))
    }

    /// Loses `rank` as if it had been killed.
    pub fn lose(&self, rank: usize) {
        self.0.coordinator.exited(rank, Exit::Signal(libc::SIGKILL));
    }

    fn secret(&self) -> std::io::Result<Secret> {
        match &mut *self.0.secret.lock() {
            Some(secret) => Ok(secret.clone()),
            unmade => Ok(unmade.insert(Secret::random()?).clone()),
        }
    }
}
