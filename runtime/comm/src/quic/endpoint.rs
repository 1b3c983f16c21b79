//! A rank's UDP socket, the connections on it, and their transport parameters.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{
    AckFrequencyConfig, ClientConfig, EndpointConfig, Incoming, MtuDiscoveryConfig, RecvStream, ServerConfig,
    TokioRuntime, TransportConfig, VarInt,
};
use quinn_proto::RandomConnectionIdGenerator;
use tierlink_control::tls::{SERVER_NAME, Tls};
use tokio::sync::Notify;

use super::congestion::Flow;
use super::socket::Socket;
use super::writer::Writer;

/// quinn hands the kernel ten datagrams at a time, and they must fit in 64 KiB.
const MAX_DATAGRAM_BYTES: u16 = 6500;
/// The reader never stalls, so this only has to exceed any path's bandwidth times its delay.
const RECEIVE_WINDOW: VarInt = VarInt::from_u32(512 << 20);
/// With data flowing both ways, acknowledging every other packet would take 2% of the line.
pub(super) const PACKETS_PER_ACK: u32 = 10;
pub(super) const MAX_ACK_DELAY: Duration = Duration::from_millis(3);
/// Often enough for a NAT to keep its mapping through a long computation.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// A rank's endpoint, which is built only if QUIC is ever used.
pub(crate) struct Endpoint {
    socket: Option<UdpSocket>,
    /// The least that the topology states to any other site.
    latency: Duration,
    endpoint: OnceLock<quinn::Endpoint>,
    built: Notify,
}

impl Endpoint {
    pub fn new(socket: Option<UdpSocket>, latency: Duration) -> Self {
        Self { socket, latency, endpoint: OnceLock::new(), built: Notify::new() }
    }

    /// Waits until this rank dials or a datagram arrives.
    pub async fn first_use(&self) -> io::Result<()> {
        let socket = tokio::net::UdpSocket::from_std(self.socket()?.try_clone()?)?;
        tokio::select! {
            () = self.built.notified() => Ok(()),
            readable = socket.readable() => readable,
        }
    }

    pub fn get_or_build(&self, tls: &Tls) -> io::Result<&quinn::Endpoint> {
        if let Some(endpoint) = self.endpoint.get() {
            return Ok(endpoint);
        }
        let mut config = EndpointConfig::default();
        config.max_udp_payload_size(MAX_DATAGRAM_BYTES).map_err(io::Error::other)?;
        // A short connection id leaves more of each packet for data.
        config.cid_generator(|| Box::new(RandomConnectionIdGenerator::new(4)));
        let socket = Arc::new(Socket::new(self.socket()?.try_clone()?, self.latency)?);
        let server = Some(server_config(tls)?);
        let endpoint =
            quinn::Endpoint::new_with_abstract_socket(config, server, socket, Arc::new(TokioRuntime))?;
        self.built.notify_one();
        Ok(self.endpoint.get_or_init(|| endpoint))
    }

    pub async fn connect(
        &self,
        tls: &Tls,
        address: SocketAddr,
        latency: Duration,
    ) -> io::Result<(RecvStream, Writer)> {
        let flow = Arc::default();
        let crypto = QuicClientConfig::try_from(tls.client.clone()).map_err(io::Error::other)?;
        let mut config = ClientConfig::new(Arc::new(crypto));
        config.transport_config(transport(address, 2 * latency, &flow));
        let connecting =
            self.get_or_build(tls)?.connect_with(config, address, SERVER_NAME).map_err(io::Error::other)?;
        let connection = connecting.await?;
        let (send, receive) = connection.open_bi().await?;
        Ok((receive, Writer::new(connection, send, flow)))
    }

    pub async fn accept(&self, tls: &Tls, incoming: Incoming) -> io::Result<(RecvStream, Writer)> {
        /// It matters only until the handshake has measured one.
        const INITIAL_RTT: Duration = Duration::from_millis(30);
        let flow = Arc::default();
        let mut config = server_config(tls)?;
        config.transport_config(transport(incoming.remote_address(), INITIAL_RTT, &flow));
        let connection = incoming.accept_with(Arc::new(config))?.await?;
        let (send, receive) = connection.accept_bi().await?;
        Ok((receive, Writer::new(connection, send, flow)))
    }

    fn socket(&self) -> io::Result<&UdpSocket> {
        self.socket.as_ref().ok_or_else(|| io::Error::other("this rank has no UDP socket"))
    }
}

fn server_config(tls: &Tls) -> io::Result<ServerConfig> {
    let crypto = QuicServerConfig::try_from(tls.server.clone()).map_err(io::Error::other)?;
    let mut config = ServerConfig::with_crypto(Arc::new(crypto));
    config.max_incoming(1024).incoming_buffer_size(16 << 10).incoming_buffer_size_total(1 << 20);
    Ok(config)
}

fn transport(peer: SocketAddr, rtt: Duration, flow: &Arc<Flow>) -> Arc<TransportConfig> {
    let mut acknowledgements = AckFrequencyConfig::default();
    acknowledgements
        .ack_eliciting_threshold(VarInt::from_u32(PACKETS_PER_ACK - 1))
        .max_ack_delay(Some(MAX_ACK_DELAY));
    let mut discovery = MtuDiscoveryConfig::default();
    discovery.minimum_change(4).black_hole_cooldown(Duration::from_secs(5));
    if let Ok(largest) = largest_datagram(peer) {
        discovery.upper_bound(largest);
    }
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(VarInt::from_u32(1))
        .max_concurrent_uni_streams(VarInt::from_u32(0))
        .datagram_receive_buffer_size(None)
        .stream_receive_window(RECEIVE_WINDOW)
        // Whether a peer lives is for the coordinator to say, and whether a path works for the stream link.
        .max_idle_timeout(None)
        .keep_alive_interval(Some(KEEP_ALIVE))
        .initial_rtt(rtt.clamp(Duration::from_millis(10), Duration::from_millis(100)))
        .ack_frequency_config(Some(acknowledgements))
        .mtu_discovery_config(Some(discovery))
        .congestion_controller_factory(flow.clone());
    Arc::new(config)
}

/// The largest UDP payload that the first hop towards `peer` takes. Sends nothing.
fn largest_datagram(peer: SocketAddr) -> io::Result<u16> {
    let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
    let route = match peer {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
    };
    route.connect(peer)?;
    let payload = match peer {
        SocketAddr::V4(_) => rustix::net::sockopt::ip_mtu(&route)?.saturating_sub(28),
        SocketAddr::V6(_) => rustix::net::sockopt::ipv6_mtu(&route)?.saturating_sub(48),
    };
    Ok(payload.min(MAX_DATAGRAM_BYTES.into()) as u16)
}
