//! One attempt to connect to a rank by one route.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tierlink_control::Session;
use tierlink_control::sockets::open;
use tierlink_topology::Level;
use tokio::net::TcpSocket;

use super::addresses::Directory;
use super::arbitrate::{Arbiter, Role};
use super::authenticate::{Authenticator, Intent};
use super::byte_stream::ByteStream;
use super::error::{name_limit, with_context};
use super::gateway::Gateway;
use super::race::{first_success, within};
use super::route::{Route, RoutePolicy};
use super::tunnel::Tunnels;
use super::unix;

/// After this an unanswered attempt gives way to a new one, since the kernel's and QUIC's own retries back off.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(2500);
/// How long one address is tried alone, beyond a round trip, before the next is tried beside it.
const ATTEMPT_DELAY: Duration = Duration::from_millis(40);

/// With its headers, a TCP segment of this size fits the 1,280 bytes that every IPv6 link, and so every tunnel, carries.
const SAFE_SEGMENT_BYTES: u32 = 1200;

/// The side of a rank that opens connections.
pub(super) struct Client {
    pub session: Session,
    pub policy: Arc<RoutePolicy>,
    pub directory: Arc<Directory>,
    pub authenticator: Arc<Authenticator>,
    pub arbiter: Arc<Arbiter>,
    pub tunnels: Tunnels,
    #[cfg(feature = "quic")]
    pub quic: crate::quic::Endpoint,
}

impl Client {
    /// Connects to `peer` and submits the connection to arbitration. `Ok` also where another was preferred.
    pub async fn attempt(self: &Arc<Self>, peer: usize, route: Route) -> io::Result<()> {
        let purpose = Intent::Link(route);
        let stream = match route {
            Route::Unix => self.by_unix(peer, purpose).await?,
            Route::Quic => return self.by_quic(peer).await,
            Route::Tcp => self.by_tcp(peer, purpose).await?,
            Route::Gateway => self.by_gateways(peer).await?,
            Route::Launcher => {
                self.authenticate(ByteStream::Tunnel(self.tunnels.open(peer)), peer, purpose).await?
            }
        };
        self.uncancelled(self.arbiter.clone().arbitrate(peer, route, stream, Role::Client)).await
    }

    /// A direct connection to the next rank on a way through gateways.
    pub async fn next_hop(self: &Arc<Self>, rank: usize, purpose: Intent) -> io::Result<ByteStream> {
        if self.policy.level(rank) == Some(Level::Node) {
            self.by_unix(rank, purpose).await
        } else {
            self.by_tcp(rank, purpose).await
        }
    }

    pub async fn by_unix(&self, rank: usize, purpose: Intent) -> io::Result<ByteStream> {
        let connect = || unix::connect(self.session.secret(), rank);
        // Ask the coordinator, which may be a site away, only if the rank is not listening yet.
        let stream = match connect().await {
            Ok(stream) => stream,
            Err(_) => {
                self.directory.lookup(rank).await?;
                connect().await?
            }
        };
        self.authenticate(ByteStream::Unix(stream), rank, purpose).await
    }

    async fn by_tcp(self: &Arc<Self>, rank: usize, purpose: Intent) -> io::Result<ByteStream> {
        let theirs = self.directory.lookup(rank).await?;
        let candidates = theirs.candidates(theirs.tcp_port, self.directory.own());
        self.race_addresses(rank, candidates, |client, address| async move {
            let socket = open(address, socket2::Type::STREAM)?;
            if client.doubts_mtu(rank, purpose) {
                socket.set_tcp_mss(SAFE_SEGMENT_BYTES)?;
            }
            let connecting = TcpSocket::from_std_stream(socket.into()).connect(address);
            let stream = within(client.connect_timeout(rank), connecting).await?;
            stream.set_nodelay(true)?;
            client.authenticate(ByteStream::Tcp(stream), rank, purpose).await
        })
        .await
    }

    /// Whether a connection between sites should get by with small packets, in both directions. A tunnel may drop large
    /// ones without a word (an MTU black hole), which is one reason for a pair to need a second connection or a gateway.
    /// Small ones cost under 1% of the bandwidth. QUIC finds the limit by itself.
    fn doubts_mtu(&self, rank: usize, purpose: Intent) -> bool {
        let has_had_connection = self.arbiter.pairs.get(rank).is_some_and(|pair| pair.route().is_some());
        self.policy.level(rank).is_none() && (has_had_connection || purpose != Intent::Link(Route::Tcp))
    }

    #[cfg(feature = "quic")]
    async fn by_quic(self: &Arc<Self>, peer: usize) -> io::Result<()> {
        let theirs = self.directory.lookup(peer).await?;
        let candidates = theirs.candidates(theirs.udp_port, self.directory.own());
        self.race_addresses(peer, candidates, |client, address| async move {
            let connecting =
                client.quic.connect(client.authenticator.tls()?, address, client.policy.path(peer).latency);
            let duplex = within(client.connect_timeout(peer), connecting).await?.into();
            client.uncancelled(client.arbiter.clone().as_client(peer, Route::Quic, duplex)).await
        })
        .await
    }

    #[cfg(not(feature = "quic"))]
    async fn by_quic(&self, _: usize) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Tries the peer's gateway, ours, and both in a row.
    async fn by_gateways(self: &Arc<Self>, peer: usize) -> io::Result<ByteStream> {
        let rank = self.policy.rank();
        let is_third_rank = |gateway: &usize| ![rank, peer].contains(gateway);
        let ours = self.gateway_of(rank).await.filter(is_third_rank);
        let theirs = self.gateway_of(peer).await.filter(is_third_rank);
        let mut chains: Vec<Vec<usize>> =
            [theirs, ours].into_iter().flatten().map(|gateway| vec![gateway]).collect();
        chains.dedup();
        if let [theirs, ours] = &chains[..] {
            chains.push(vec![ours[0], theirs[0]]);
        }
        let attempts = chains.into_iter().map(|chain| self.clone().through(chain, peer)).collect();
        first_success(attempts, self.attempt_delay(peer)).await
    }

    /// Authenticates with each of one or more `gateways` through those before it, and at last with the peer.
    async fn through(self: Arc<Self>, gateways: Vec<usize>, peer: usize) -> io::Result<ByteStream> {
        let onward = |hop: usize| Intent::Forward { to: gateways.get(hop + 1).copied().unwrap_or(peer) };
        let mut stream = self.next_hop(gateways[0], onward(0)).await?;
        for (hop, &gateway) in gateways.iter().enumerate().skip(1) {
            stream = self.authenticate(stream, gateway, onward(hop)).await?;
        }
        self.authenticate(stream, peer, Intent::Link(Route::Gateway)).await
    }

    /// The rank that relays for the site of `rank`.
    async fn gateway_of(&self, rank: usize) -> Option<usize> {
        let mut listening = Vec::new();
        for &rank in Gateway::of(self.session.placement(), rank).ranks {
            if let Some(port) = self.directory.tcp_port(rank).await {
                listening.push((port, rank));
            }
        }
        listening.into_iter().min().map(|(_, rank)| rank)
    }

    async fn race_addresses<T, F>(
        self: &Arc<Self>,
        rank: usize,
        mut addresses: Vec<SocketAddr>,
        attempt: impl Fn(Arc<Self>, SocketAddr) -> F,
    ) -> io::Result<T>
    where
        T: Send + 'static,
        F: Future<Output = io::Result<T>> + Send + 'static,
    {
        if self.policy.level(rank).is_none() && !self.policy.one_machine() {
            let mut outer = Gateway::of(self.session.placement(), rank).outer_addresses(rank).await;
            outer.retain(|address| !addresses.contains(address));
            addresses.splice(..0, outer);
        }
        if addresses.is_empty() {
            return Err(io::Error::other(format!("rank {rank} has no open port")));
        }
        let named = |address| {
            let attempt = attempt(self.clone(), address);
            async move { attempt.await.map_err(|error| with_context(address, name_limit(error))) }
        };
        first_success(addresses.into_iter().map(named).collect(), self.attempt_delay(rank)).await
    }

    async fn authenticate(
        &self,
        mut stream: ByteStream,
        rank: usize,
        purpose: Intent,
    ) -> io::Result<ByteStream> {
        let handshake = self.authenticator.as_client(&mut stream, rank, purpose);
        within(self.policy.failure_timeout(), handshake).await?;
        Ok(stream)
    }

    /// Runs `arbitration` in a task of its own. Attempts are cancelled the moment that the pair has a connection,
    /// which is before the peer has been told of it.
    async fn uncancelled(
        &self,
        arbitration: impl Future<Output = io::Result<()>> + Send + 'static,
    ) -> io::Result<()> {
        tokio::spawn(within(self.policy.failure_timeout(), arbitration)).await?
    }

    fn attempt_delay(&self, rank: usize) -> Duration {
        ATTEMPT_DELAY + 2 * self.policy.path(rank).latency
    }

    fn connect_timeout(&self, rank: usize) -> Duration {
        CONNECT_TIMEOUT + 4 * self.policy.path(rank).latency
    }
}
