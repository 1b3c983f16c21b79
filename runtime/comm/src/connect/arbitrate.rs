//! Picks the one connection that both ranks of a pair use, and drops the others.
//!
//! Both ranks may dial, by several routes at once. The lower rank decides: it sends a confirmation on the
//! connection that it takes and closes the others, and the higher rank takes whichever brings a confirmation.
//!
//! | connection | confirmation |
//! | --- | --- |
//! | shared memory | the memory's descriptor |
//! | polled TCP | one byte |
//! | stream | its epoch |

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::OnceCell;

use super::byte_stream::{ByteStream, Duplex};
use super::connection::{
    Incoming, IncomingSender, PolledConnection, SharedFiles, SharedSizes, StreamConnection,
};
use super::memfd::sealed_memory;
use super::pair::Pairs;
use super::route::{Route, RoutePolicy};
use super::tcp_health::TcpHealthMonitor;
use super::unix;

/// Which end of a connection this rank is. The client dialled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Client,
    Server,
}

pub(super) struct Arbiter {
    pub policy: Arc<RoutePolicy>,
    pub pairs: Arc<Pairs>,
    #[cfg(feature = "quic")]
    pub authenticator: Arc<super::authenticate::Authenticator>,
    #[cfg(feature = "quic")]
    pub paths: Arc<crate::quic::Paths>,
    pub tcp_health: Arc<TcpHealthMonitor>,
    /// The eventfd by which peers on this node wake this rank.
    pub bell: OwnedFd,
    pub shared_sizes: SharedSizes,
    /// The memory that this rank shares with all of them, once there is one.
    pub own_memory: OnceCell<Arc<OwnedFd>>,
    pub incoming: IncomingSender,
}

/// The first message each way on a stream connection. It names both ranks inside the encryption, since every rank
/// of the job holds the same key.
struct Hello {
    from: usize,
    needs_connection: bool,
}

impl Arbiter {
    /// Encrypts an authenticated stream if its route calls for that, and yields it if it is chosen. `Ok` also where
    /// another connection was preferred.
    pub async fn arbitrate(
        self: Arc<Self>,
        peer: usize,
        route: Route,
        stream: ByteStream,
        role: Role,
    ) -> io::Result<()> {
        if self.policy.is_polled(peer, route) {
            let chosen = match (route, stream) {
                (Route::Unix, ByteStream::Unix(stream)) => self.choose_memory(peer, &stream).await?,
                (Route::Tcp, ByteStream::Tcp(stream)) => self.choose_socket(peer, stream, role).await?,
                _ => return Err(io::Error::other("the connection is not of the kind that it claims")),
            };
            if let Some(connection) = chosen {
                tracing::debug!(peer, %route, "connected");
                let _ = self.incoming.send(Incoming::Polled { peer, connection });
            }
            return Ok(());
        }
        let socket = match &stream {
            ByteStream::Tcp(socket) if route == Route::Tcp => Some(socket.as_fd().try_clone_to_owned()?),
            _ => None,
        };
        let stream = stream.boxed();
        #[cfg(feature = "quic")]
        let stream: Box<dyn super::byte_stream::Io> = match role {
            _ if !self.policy.encrypts(peer, route) => stream,
            Role::Client => Box::new(self.authenticator.tls()?.connect(stream).await?),
            Role::Server => Box::new(self.authenticator.tls()?.accept(stream).await?),
        };
        match role {
            Role::Client => self.as_client(peer, route, Duplex::split(stream, socket)).await,
            Role::Server => self.as_server(Some(peer), route, Duplex::split(stream, socket)).await,
        }
    }

    async fn choose_memory(&self, peer: usize, stream: &UnixStream) -> io::Result<Option<PolledConnection>> {
        let create_own = async || sealed_memory(self.shared_sizes.rank).map(Arc::new);
        let own = self.own_memory.get_or_try_init(create_own).await?.clone();
        let (pair, peers_memory, peer_bell);
        if self.decides(peer) {
            [peers_memory, peer_bell] = unix::receive_files(stream).await?;
            pair = sealed_memory(self.shared_sizes.pair)?;
            if !self.pairs.get_or_insert(peer).take_polled(Route::Unix) {
                return Ok(None);
            }
            // If this fails the peer is gone, which the coordinator will report.
            if let Err(error) =
                unix::send_files(stream, &[pair.as_fd(), own.as_fd(), self.bell.as_fd()]).await
            {
                tracing::info!(peer, %error, "cannot share memory");
            }
        } else {
            unix::send_files(stream, &[own.as_fd(), self.bell.as_fd()]).await?;
            [pair, peers_memory, peer_bell] = unix::receive_files(stream).await?;
            if !self.pairs.get_or_insert(peer).take_polled(Route::Unix) {
                return Ok(None);
            }
        }
        Ok(Some(PolledConnection::Shared(SharedFiles { pair, own, peer: peers_memory, peer_bell })))
    }

    async fn choose_socket(
        &self,
        peer: usize,
        mut stream: TcpStream,
        #[cfg_attr(not(feature = "quic"), expect(unused_variables))] role: Role,
    ) -> io::Result<Option<PolledConnection>> {
        let address = stream.peer_addr()?;
        #[cfg(feature = "quic")]
        let ciphers = if self.policy.encrypts(peer, Route::Tcp) {
            let (tls, rank) = (self.authenticator.tls()?, self.policy.rank());
            Some(match role {
                Role::Client => tls.connect_for_keys(&mut stream, &format!("{rank}-{peer}")).await?,
                Role::Server => tls.accept_for_keys(&mut stream, &format!("{peer}-{rank}")).await?,
            })
        } else {
            None
        };
        if !self.decides(peer) {
            stream.read_u8().await?;
        }
        if !self.pairs.get_or_insert(peer).take_polled(Route::Tcp) {
            return Ok(None);
        }
        // If this fails, so will the engine's first use of the socket.
        if self.decides(peer)
            && let Err(error) = stream.write_u8(1).await
        {
            tracing::info!(peer, %error, "cannot confirm a connection");
        }
        let socket = Arc::new(stream.into_std()?.into());
        if !self.policy.one_machine() {
            self.tcp_health.watch(peer, address, &socket);
        }
        #[cfg(feature = "quic")]
        if let Some(ciphers) = ciphers {
            return Ok(Some(PolledConnection::Tls(socket, Box::new(ciphers))));
        }
        Ok(Some(PolledConnection::Tcp(socket)))
    }

    /// Arbitrates a stream connection that this rank dialled.
    pub async fn as_client(self: Arc<Self>, peer: usize, route: Route, mut duplex: Duplex) -> io::Result<()> {
        self.send_hello(peer, &mut duplex).await?;
        let hello = self.receive_hello(Some(peer), &mut duplex).await?;
        self.choose_stream(&hello, route, duplex).await
    }

    /// Arbitrates a stream connection that this rank accepted. Over QUIC it does not know the `peer` beforehand.
    pub async fn as_server(
        self: Arc<Self>,
        peer: Option<usize>,
        route: Route,
        mut duplex: Duplex,
    ) -> io::Result<()> {
        let hello = self.receive_hello(peer, &mut duplex).await?;
        self.send_hello(hello.from, &mut duplex).await?;
        self.choose_stream(&hello, route, duplex).await
    }

    async fn send_hello(&self, peer: usize, duplex: &mut Duplex) -> io::Result<()> {
        let mut bytes = BytesMut::new();
        bytes.put_u32_le(self.policy.rank() as u32);
        bytes.put_u32_le(peer as u32);
        bytes.put_u8(self.pairs.get_or_insert(peer).needs_connection().into());
        duplex.writer.write(&mut [bytes.freeze()]).await
    }

    async fn receive_hello(&self, expected: Option<usize>, duplex: &mut Duplex) -> io::Result<Hello> {
        let mut bytes = [0; 9];
        duplex.reader.read_exact(&mut bytes).await?;
        let mut bytes = &bytes[..];
        let from = bytes.get_u32_le() as usize;
        let to = bytes.get_u32_le() as usize;
        if to != self.policy.rank() || !self.policy.is_peer(from) || expected.is_some_and(|peer| peer != from)
        {
            return Err(io::Error::other("another rank answers there"));
        }
        Ok(Hello { from, needs_connection: bytes.get_u8() != 0 })
    }

    async fn choose_stream(&self, hello: &Hello, route: Route, mut duplex: Duplex) -> io::Result<()> {
        let peer = hello.from;
        #[cfg(feature = "quic")]
        if let super::byte_stream::Writer::Quic(writer) = &mut duplex.writer
            && self.policy.level(peer).is_none()
        {
            let (policy, site) = (&self.policy, self.policy.site(peer));
            let uplink = policy.placement().topology().uplink(policy.site(policy.rank())).bandwidth;
            writer.pace_by(self.paths.to(site, policy.path(peer), uplink).await?);
        }
        let pair = self.pairs.get_or_insert(peer);
        let epoch = if self.decides(peer) {
            let Some(epoch) = pair.next_epoch(route, hello.needs_connection) else { return Ok(()) };
            epoch
        } else {
            duplex.reader.read_u64_le().await?
        };
        if !pair.take_stream(route, epoch) {
            return Ok(());
        }
        tracing::debug!(peer, %route, epoch, "connected");
        // Nothing has been awaited since `take_stream`, so connections are yielded in the order of their epochs.
        let connection = StreamConnection { epoch, duplex, must_confirm: self.decides(peer) };
        let _ = self.incoming.send(Incoming::Stream { peer, connection });
        Ok(())
    }

    fn decides(&self, peer: usize) -> bool {
        self.policy.rank() < peer
    }
}
