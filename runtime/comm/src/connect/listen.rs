//! The TCP and UDP ports on which a rank listens.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use socket2::Type;
use tierlink_control::sockets::{open, raise_open_file_limit, unspecified_address};
use tierlink_control::{Session, interfaces};
use tierlink_topology::Level;
use tokio::net::TcpListener;

use super::addresses::Addresses;
use super::error::StartError;
use super::gateway::Gateway;
use super::route::{Route, RoutePolicy};

/// Asked for in each direction; the kernel grants at most `net.core.rmem_max` and `wmem_max`.
const UDP_BUFFER_BYTES: usize = 8 << 20;
const BACKLOG: i32 = 4096;

#[derive(Default)]
pub(super) struct Ports {
    /// `None` where every port of the range is taken.
    pub tcp: Option<TcpListener>,
    pub udp: Option<UdpSocket>,
}

/// Opens ports only if some peer is first tried through one.
pub(super) fn open_ports(session: &Session, policy: &RoutePolicy) -> Result<(Addresses, Ports), StartError> {
    let wants_udp = policy.prefers_for_any(Route::Quic);
    if !wants_udp && !policy.prefers_for_any(Route::Tcp) {
        return Ok(Default::default());
    }
    let (rank, placement, settings) = (session.rank(), session.placement(), session.settings());
    let access = placement.topology().access(placement.location(rank).index(Level::Node));
    let interface = settings.interface.as_deref().or(access.interface.as_deref());
    let (mut ips, gateway_port) = if policy.one_machine() {
        (vec![Ipv4Addr::LOCALHOST.into()], None)
    } else {
        (interfaces::addresses(interface)?, Gateway::of(placement, rank).port_of(rank))
    };
    let is_confined = policy.one_machine() || interface.is_some();
    if is_confined {
        ips.truncate(1);
    }

    let allowed: Vec<u16> = match (gateway_port, settings.port_range.clone()) {
        (Some(port), _) => vec![port],
        (None, Some(range)) => range.filter(|&port| Some(port) != access.gateway_port).collect(),
        (None, None) => vec![0],
    };
    let only = ips.first().copied().filter(|_| is_confined);
    let ports = bind(only, &allowed, wants_udp).map_err(StartError::during("listen for other ranks"))?;
    if ports.tcp.is_none() {
        let problem = match gateway_port {
            Some(port) => format!("gateway_port {port} is in use on {}", placement.location(rank).node()),
            None => "--port-range has fewer free ports than a node has ranks".to_owned(),
        };
        session.warn(format!("{problem}; a rank without a port connects outwards or through a relay"));
    }
    let tcp_port = ports.tcp.as_ref().and_then(|tcp| Some(tcp.local_addr().ok()?.port()));
    let udp_port = ports.udp.as_ref().and_then(|udp| Some(udp.local_addr().ok()?.port()));
    Ok((Addresses::new(ips, !is_confined, tcp_port, udp_port), ports))
}

/// Binds `only`, or every address, at the first of `ports` that is free for both protocols.
fn bind(only: Option<IpAddr>, ports: &[u16], wants_udp: bool) -> io::Result<Ports> {
    let ip = only.unwrap_or_else(unspecified_address);
    let udp_at = |port| wants_udp.then(|| bind_udp((ip, port).into())).transpose();
    for &port in ports {
        match bind_tcp((ip, port).into()).and_then(|tcp| Ok(Ports { tcp: Some(tcp), udp: udp_at(port)? })) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            result => return result,
        }
    }
    // Like the local end of a TCP connection, a socket that only dials may have any port.
    Ok(Ports { tcp: None, udp: udp_at(0)? })
}

fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = open(address, Type::STREAM)?;
    // The last job's connections linger on a fixed port.
    socket.set_reuse_address(address.port() != 0)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

fn bind_udp(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = open(address, Type::DGRAM)?;
    socket.set_recv_buffer_size(UDP_BUFFER_BYTES)?;
    socket.set_send_buffer_size(UDP_BUFFER_BYTES)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}

/// Raises the soft limit on open files where a rank that talks to every other would run into it.
pub(super) fn allow_enough_files(session: &Session) {
    const SPARE: u64 = 512;
    // On this node, the socket and three that it brings. Elsewhere, two to link and two to probe its host in an outage.
    const PER_RANK: u64 = 4;
    // One process may hold both ends of every pair, for many jobs at once.
    const IN_PROCESS: u64 = 1 << 16;
    let ranks = session.placement().size() as u64;
    raise_open_file_limit(if session.in_process() { IN_PROCESS } else { PER_RANK * ranks + SPARE });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_rank_that_finds_its_range_full_does_not_listen_elsewhere() {
        let loopback = Some(Ipv4Addr::LOCALHOST.into());
        let first = bind(loopback, &[0], false).unwrap().tcp.unwrap();
        let port = first.local_addr().unwrap().port();
        assert!(bind(loopback, &[port], false).unwrap().tcp.is_none());
    }
}
