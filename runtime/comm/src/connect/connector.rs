//! Puts the parts of `connect` together, and takes the calls of the layers above.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use tierlink_control::Session;
use tokio::sync::{OnceCell, mpsc};

use super::accept::Acceptor;
use super::addresses::Directory;
use super::arbitrate::Arbiter;
use super::attempt::Client;
use super::authenticate::{Authenticator, Intent};
use super::byte_stream::ByteStream;
use super::connection::{Incoming, SharedSizes};
use super::dial::Dialer;
use super::error::StartError;
use super::pair::{Pair, Pairs};
use super::route::{Route, RoutePolicy};
use super::tcp_health::TcpHealthMonitor;
use super::tunnel::Tunnels;
use super::{listen, unix};

/// One rank's means of connecting. Its tasks end with the runtime that started it.
pub(crate) struct Connector {
    policy: Arc<RoutePolicy>,
    pairs: Arc<Pairs>,
    client: Arc<Client>,
    dialer: Arc<Dialer>,
}

impl Connector {
    /// Listens where the placement calls for it and publishes the addresses. Connects to nobody.
    ///
    /// `bell` is the eventfd by which peers on this node wake this rank, and `shared_sizes` are those of the
    /// memory that it shares with them. The queue yields every connection, whichever rank dialled it.
    pub fn start(
        session: &Session,
        bell: OwnedFd,
        shared_sizes: SharedSizes,
    ) -> Result<(Self, mpsc::UnboundedReceiver<Incoming>), StartError> {
        let policy = Arc::new(RoutePolicy::new(session)?);
        listen::allow_enough_files(session);
        let unix_listener = unix::listen(session.secret(), session.rank())
            .map_err(StartError::during("open a Unix socket"))?;
        let (addresses, ports) = listen::open_ports(session, &policy)?;
        let directory = Arc::new(Directory::publish(session, addresses)?);

        let (incoming, queue) = mpsc::unbounded_channel();
        let pairs = Arc::new(Pairs::default());
        let authenticator = Arc::new(Authenticator::new(session.clone()));
        let arbiter = Arc::new(Arbiter {
            policy: policy.clone(),
            pairs: pairs.clone(),
            #[cfg(feature = "quic")]
            authenticator: authenticator.clone(),
            #[cfg(feature = "quic")]
            paths: crate::quic::Paths::new(session.clone()),
            tcp_health: TcpHealthMonitor::new(session.clone(), policy.clone(), directory.clone()),
            bell,
            shared_sizes,
            own_memory: OnceCell::new(),
            incoming: incoming.clone(),
        });
        let client = Arc::new(Client {
            session: session.clone(),
            policy: policy.clone(),
            directory,
            authenticator,
            arbiter,
            tunnels: Tunnels::new(session.clone()),
            #[cfg(feature = "quic")]
            quic: crate::quic::Endpoint::new(ports.udp, policy.least_latency_between_sites()),
        });
        let dialer = Arc::new(Dialer::new(client.clone(), pairs.clone()));
        Acceptor { client: client.clone(), dialer: dialer.clone(), incoming }.start(unix_listener, ports.tcp);
        Ok((Self { policy, pairs, client, dialer }, queue))
    }

    pub fn policy(&self) -> &RoutePolicy {
        &self.policy
    }

    /// Dials `peer` in the background, unless the pair has a healthy connection or is being dialled. Any thread
    /// may call it.
    pub fn dial(&self, peer: usize) {
        self.dialer.dial(peer);
    }

    /// The state of the pair with `peer`, to which its connection's health is reported.
    pub fn pair(&self, peer: usize) -> Arc<Pair> {
        self.pairs.get_or_insert(peer)
    }

    /// The route that is in use to `peer`, or that would be tried first.
    pub fn route(&self, peer: usize) -> Route {
        let in_use = self.pairs.get(peer).and_then(|pair| pair.route());
        in_use.unwrap_or_else(|| self.policy.best_route(peer))
    }

    /// Makes one [`LimitersRequest`](super::LimitersRequest) of `rank`, and returns its answer.
    pub async fn request_limiters(&self, rank: usize) -> io::Result<OwnedFd> {
        let ByteStream::Unix(stream) = self.client.by_unix(rank, Intent::Limiters).await? else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let [memory] = unix::receive_files(&stream).await?;
        Ok(memory)
    }
}

#[cfg(test)]
impl Connector {
    /// Tries one route once, whatever connection the pair has.
    pub async fn attempt(&self, peer: usize, route: Route) -> io::Result<()> {
        self.client.attempt(peer, route).await
    }

    /// This rank's TCP and UDP ports.
    pub fn ports(&self) -> (Option<u16>, Option<u16>) {
        let own = self.client.directory.own();
        (own.tcp_port, own.udp_port)
    }
}
