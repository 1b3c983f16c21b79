//! Admits a node's ranks on an abstract Unix socket, and connects each to the [`Multiplexer`].

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tierlink_topology::Placement;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::agent::multiplexer::Multiplexer;
use crate::auth::handshake::{self, HandshakeError};
use crate::auth::secret::{Secret, random_bytes};
use crate::os::limits::name_limit;
use crate::os::process::ProcessState;
use crate::protocol::framing;
use crate::protocol::heartbeat::Heartbeat;
use crate::protocol::messages::{Admission, Down, FromRank, JobConfig, pack};
use crate::settings::Settings;

pub(crate) const AGENT_VARIABLE: &str = "TIERLINK_AGENT";
pub(crate) const TICKET_VARIABLE: &str = "TIERLINK_TICKET";
pub(crate) const PURPOSE: &[u8] = b"control: rank to agent";

/// How long to wait for the exit of a rank whose connection has closed, since its exit status explains more.
const EXIT_GRACE: Duration = Duration::from_millis(500);
/// A node that starts hundreds of ranks at once may leave one without a core for long, whatever the failure timeout.
const LEAST_HANDSHAKE_TIME: Duration = Duration::from_secs(60);
/// The pause after `accept` has failed, so that a shortage of file descriptors does not make the loop spin.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Connects one node's ranks to the coordinator. It stops when its last clone is dropped.
#[derive(Clone)]
pub struct AgentServer {
    state: Arc<ServerState>,
    _listener: Arc<AbortOnDropHandle<()>>,
}

struct ServerState {
    multiplexer: Arc<Multiplexer>,
    placement: Arc<Placement>,
    name: String,
    /// Admits a process on this node only. Environments get printed and logged, so ranks receive
    /// the job's secret over the socket instead.
    ticket: Secret,
    /// The config as a frame, encoded once for all ranks.
    admission: Bytes,
    failure_timeout: Duration,
}

impl AgentServer {
    /// Starts listening on the current tokio runtime. `send` takes packets for
    /// [`Coordinator::deliver`](crate::Coordinator::deliver), and must not block. Each rank is told the
    /// [`numa_nodes`](crate::Session::numa_nodes).
    ///
    /// # Errors
    /// If the socket cannot be made.
    pub fn start(
        node: usize,
        placement: Arc<Placement>,
        settings: Settings,
        secret: Secret,
        numa_nodes: Vec<u32>,
        send: impl Fn(Bytes) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let name = format!("tierlink-agent-{:032x}", u128::from_ne_bytes(random_bytes()?));
        let listener = std::os::unix::net::UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)
            .map_err(name_limit)?;
        listener.set_nonblocking(true)?;
        let listener = UnixListener::from_std(listener)?;
        let heartbeat = Heartbeat::new(settings.failure_timeout);
        let state = Arc::new(ServerState {
            failure_timeout: settings.failure_timeout,
            admission: framing::encode(&Admission::Ok(JobConfig {
                placement: placement.clone(),
                settings,
                secret,
                numa_nodes,
            }))?,
            ticket: Secret::random()?,
            multiplexer: Multiplexer::start(
                placement.ranks_on(node),
                placement.size(),
                heartbeat,
                move |up| send(pack(&up)),
            ),
            placement,
            name,
        });
        let listening = AbortOnDropHandle::new(tokio::spawn(state.clone().listen(listener)));
        Ok(Self { state, _listener: Arc::new(listening) })
    }

    /// The variables to add to the environment of `rank`.
    pub fn environment(&self, rank: usize) -> Vec<(&'static str, String)> {
        let ServerState { placement, name, ticket, .. } = &*self.state;
        let location = placement.location(rank);
        vec![
            ("TIERLINK_RANK", rank.to_string()),
            ("TIERLINK_SIZE", placement.size().to_string()),
            ("TIERLINK_LOCAL_RANK", placement.local_rank(rank).to_string()),
            ("TIERLINK_SITE", location.site().to_owned()),
            ("TIERLINK_CLUSTER", location.cluster().to_owned()),
            ("TIERLINK_NODE", location.node().to_owned()),
            (AGENT_VARIABLE, name.clone()),
            (TICKET_VARIABLE, ticket.to_hex()),
        ]
    }

    /// Names the process started for `rank`, so that it is noticed if stopped before it joins.
    pub fn watch(&self, rank: usize, pid: u32) {
        self.state.multiplexer.set_pid(rank, pid);
    }

    /// While the job is suspended, neither the ranks nor the coordinator need to answer.
    pub fn set_suspended(&self, is_suspended: bool) {
        self.state.multiplexer.set_suspended(is_suspended);
    }

    /// Keeps the ranks from ending themselves when the job ends, so that one's exit does not cut short another's
    /// signal handler. The caller must kill those that take too long.
    pub fn begin_grace_period(&self) {
        self.state.multiplexer.begin_grace_period();
    }

    /// Takes a packet from the coordinator.
    pub fn deliver(&self, packet: Bytes) {
        match tierlink_codec::decode::<Down>(&packet) {
            Ok(message) => self.state.multiplexer.deliver(message),
            Err(error) => self.state.multiplexer.cut(format!("the launcher sent a damaged message: {error}")),
        }
    }

    /// Completes, with the reason, once this node is out of the job: the coordinator has been
    /// silent for the failure timeout, or has given the node up. Cancel safe.
    pub async fn cut_off(&self) -> String {
        self.state.multiplexer.cut_off().await
    }
}

impl ServerState {
    async fn listen(self: Arc<Self>, listener: UnixListener) {
        let mut callers = JoinSet::new();
        let mut failing_since = None;
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    failing_since = None;
                    // A caller that fails has either been refused or been reported gone.
                    callers.spawn(self.clone().serve(stream));
                }
                Err(error) => {
                    if failing_since.get_or_insert_with(Instant::now).elapsed() > self.failure_timeout
                        && let Some(rank) = self.multiplexer.awaited_rank()
                    {
                        let message = format!("its node's agent cannot accept it: {}", name_limit(error));
                        self.multiplexer.forward(rank, FromRank::Fail { status: 1, message, abort: true });
                    }
                    sleep(ACCEPT_PAUSE).await;
                }
            }
            while callers.try_join_next().is_some() {}
        }
    }

    async fn serve(self: Arc<Self>, mut stream: UnixStream) -> Result<(), HandshakeError> {
        let authenticating =
            timeout(self.failure_timeout.max(LEAST_HANDSHAKE_TIME), self.authenticate(&mut stream));
        let (rank, join) = authenticating.await.map_err(io::Error::from)??;
        let inbox = match self.multiplexer.admit(rank) {
            Ok(inbox) => inbox,
            Err(reason) => return Ok(framing::write(&mut stream, &Admission::Err(reason)).await?),
        };
        let pid = stream.peer_cred().ok().and_then(|peer| u32::try_from(peer.pid()?).ok());
        let started = pid.and_then(|pid| self.multiplexer.set_pid(rank, pid));
        // Before the admission, so that the coordinator hears of the rank before it hears of its exit.
        self.multiplexer.forward(rank, join);

        framing::serve(stream, &self.admission, inbox, |message| self.multiplexer.forward(rank, message))
            .await;

        if self.multiplexer.unwatch(rank) {
            sleep(EXIT_GRACE).await;
            // The agent reports the exit of the process that it started, but that may outlive the rank.
            if started.is_none_or(|pid| ProcessState::of(pid) != ProcessState::Absent) {
                let cause = "left the job without finishing".to_owned();
                if started.is_some() && started == pid {
                    // The rank is the process that was started, and it lives, so its program dropped the job.
                    self.multiplexer
                        .forward(rank, FromRank::Fail { status: 1, message: cause, abort: false });
                } else {
                    // What was started is a wrapper script, and the rank inside it may have been killed.
                    self.multiplexer.report_gone(rank, cause);
                }
            }
        }
        Ok(())
    }

    async fn authenticate(&self, stream: &mut UnixStream) -> Result<(usize, FromRank), HandshakeError> {
        let rank = handshake::accept(stream, &self.ticket, PURPOSE).await?;
        let join = framing::read(stream).await?.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
        Ok((usize::try_from(rank).unwrap_or(usize::MAX), join))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::process::Command;

    use tierlink_topology::Topology;
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;
    use crate::protocol::messages::Up;

    #[tokio::test]
    async fn an_agent_with_no_descriptor_for_a_rank_fails_the_job_and_names_the_limit() {
        // Using up the descriptors would disturb other tests, so this one runs itself in a new process.
        const IN_CHILD: &str = "TIERLINK_TEST_CHILD";
        if std::env::var_os(IN_CHILD).is_none() {
            let mut child = Command::new("sh");
            child.args(["-c", r#"ulimit -n 64 && exec "$0" an_agent_with_no_descriptor"#]);
            let output = child.arg(std::env::current_exe().unwrap()).env(IN_CHILD, "1").output().unwrap();
            let report = String::from_utf8_lossy(&output.stdout);
            return assert!(report.contains("ok. 1 passed"), "{report}");
        }

        let placement = Arc::new(Placement::new(Topology::single_node("node", 1), vec![0]).unwrap());
        let settings = Settings { failure_timeout: Duration::from_millis(100), ..Settings::default() };
        let (sender, mut packets) = unbounded_channel();
        let send = move |packet| drop(sender.send(packet));
        let server =
            AgentServer::start(0, placement, settings, Secret::random().unwrap(), Vec::new(), send).unwrap();
        let address = SocketAddr::from_abstract_name(&server.state.name).unwrap();
        let _rank = std::os::unix::net::UnixStream::connect_addr(&address).unwrap();
        let _all_descriptors: Vec<File> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        let failure = async {
            loop {
                let packet = packets.recv().await.unwrap();
                if let Up::Rank(0, FromRank::Fail { message, .. }) = tierlink_codec::decode(&packet).unwrap()
                {
                    return message;
                }
            }
        };
        let message = timeout(Duration::from_secs(60), failure).await.unwrap();
        assert!(message.contains("which is 64 (ulimit -n)"), "{message}");
    }
}
