//! Answers the connections that other ranks make. One that fails is only logged: the rank that dialled
//! retries and reports.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tierlink_control::PendingHandshakes;
use tokio::net::{TcpListener, UnixListener};

use super::arbitrate::Role;
use super::attempt::Client;
use super::authenticate::Intent;
use super::byte_stream::ByteStream;
use super::connection::{Incoming, IncomingSender, LimitersRequest};
use super::dial::Dialer;
use super::race::within;
use super::tunnel::PeerRequest;
use super::unix;

/// The pause after a failed `accept`, which mostly means that descriptors have run out for now.
const BACK_OFF: Duration = Duration::from_millis(50);
const FORWARD_BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Acceptor {
    /// A gateway is a client of the next rank on the way. The two roles also share their keys and endpoints.
    pub client: Arc<Client>,
    pub dialer: Arc<Dialer>,
    pub incoming: IncomingSender,
}

impl Acceptor {
    /// Spawns a task for each way in which a peer can reach this rank.
    pub fn start(self, unix: UnixListener, tcp: Option<TcpListener>) {
        let acceptor = Arc::new(self);
        tokio::spawn(acceptor.clone().accept_unix(unix));
        tokio::spawn(acceptor.clone().accept_through_launcher());
        if let Some(listener) = tcp {
            tokio::spawn(acceptor.clone().accept_tcp(listener));
        }
        #[cfg(feature = "quic")]
        if acceptor.client.directory.own().udp_port.is_some() {
            tokio::spawn(acceptor.accept_quic());
        }
    }

    async fn accept_unix(self: Arc<Self>, listener: UnixListener) {
        let mut pending = PendingHandshakes::default();
        loop {
            match listener.accept().await {
                // A thousand ranks may dial at once on a busy machine, and the job's own user is no threat.
                Ok((stream, _)) if unix::is_same_user(&stream) => {
                    self.spawn_trusted(ByteStream::Unix(stream))
                }
                Ok((stream, _)) => pending.admit(self.clone().authenticate(ByteStream::Unix(stream))).await,
                Err(error) => back_off(error).await,
            }
        }
    }

    async fn accept_tcp(self: Arc<Self>, listener: TcpListener) {
        let mut pending = PendingHandshakes::default();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => pending.admit(self.clone().authenticate(ByteStream::Tcp(stream))).await,
                Err(error) => back_off(error).await,
            }
        }
    }

    #[cfg(feature = "quic")]
    async fn accept_quic(self: Arc<Self>) -> io::Result<()> {
        self.client.quic.first_use().await?;
        let listener = self.client.quic.get_or_build(self.client.authenticator.tls()?)?;
        let mut pending = PendingHandshakes::default();
        while let Some(incoming) = listener.accept().await {
            if pending.is_full() && !incoming.remote_address_validated() {
                // A Retry packet (RFC 9000, section 8.1.2) costs no state, and a forged address never answers it.
                let _ = incoming.retry();
                continue;
            }
            let client = self.client.clone();
            let handshake = async move {
                let duplex = client.quic.accept(client.authenticator.tls()?, incoming).await?.into();
                let arbitration = client.arbiter.clone().as_server(None, super::route::Route::Quic, duplex);
                Ok(within(client.policy.failure_timeout(), arbitration))
            };
            pending.admit(handshake).await;
        }
        Ok(())
    }

    async fn accept_through_launcher(self: Arc<Self>) {
        while let Some((peer, request)) = self.client.tunnels.next_request().await {
            match request {
                PeerRequest::DialBack => self.dialer.dial(peer),
                PeerRequest::Tunnel(stream) => self.spawn_trusted(ByteStream::Tunnel(stream)),
            }
        }
    }

    /// Authenticates and serves a stream that no stranger can have opened, so it does not count as pending.
    fn spawn_trusted(self: &Arc<Self>, stream: ByteStream) {
        let handshake = within(self.client.policy.failure_timeout(), self.clone().authenticate(stream));
        tokio::spawn(async { handshake.await?.await });
    }

    /// Runs the handshake, and returns the work that the other rank asks for.
    async fn authenticate(
        self: Arc<Self>,
        mut stream: ByteStream,
    ) -> io::Result<impl Future<Output = io::Result<()>>> {
        let handshake = self.client.authenticator.as_server(&mut stream).await;
        let (peer, purpose) =
            handshake.inspect_err(|error| tracing::debug!(%error, "a handshake has failed"))?;
        Ok(self.serve(stream, peer, purpose))
    }

    async fn serve(
        self: Arc<Self>,
        mut stream: ByteStream,
        mut peer: usize,
        mut purpose: Intent,
    ) -> io::Result<()> {
        let Client { policy, authenticator, arbiter, .. } = &*self.client;
        if purpose == Intent::Forwarded {
            (peer, purpose) = within(policy.failure_timeout(), authenticator.as_server(&mut stream)).await?;
        }
        match (purpose, stream) {
            (Intent::Link(route), stream) if policy.is_peer(peer) && policy.routes(peer).contains(&route) => {
                let arbitration = arbiter.clone().arbitrate(peer, route, stream, Role::Server);
                let outcome = within(policy.failure_timeout(), arbitration).await;
                outcome.inspect_err(|error| {
                    // It also fails where the peer has preferred another connection.
                    tracing::debug!(peer, %route, %error, "a connection that the peer dialled has failed");
                    arbiter.pairs.get_or_insert(peer).note_if_limit(route, error);
                })
            }
            (Intent::Forward { to }, mut stream) if policy.is_peer(to) => {
                let mut onward = self.client.next_hop(to, Intent::Forwarded).await?;
                let size = FORWARD_BUFFER_BYTES;
                tokio::io::copy_bidirectional_with_sizes(stream.io(), onward.io(), size, size).await.map(drop)
            }
            (Intent::Limiters, ByteStream::Unix(stream)) => {
                let _ = self.incoming.send(Incoming::LimitersRequest(LimitersRequest(stream)));
                Ok(())
            }
            _ => Err(io::Error::other("the peer asks for what the job's settings rule out")),
        }
    }
}

async fn back_off(error: io::Error) {
    tracing::warn!(%error, "cannot accept a connection");
    tokio::time::sleep(BACK_OFF).await;
}
