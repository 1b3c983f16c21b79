//! The TCP and UDP sockets on which a rank listens.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

/// Asked for in each direction; the kernel grants at most `net.core.rmem_max` and `wmem_max`.
const UDP_BUFFER_BYTES: usize = 8 << 20;
const BACKLOG: i32 = 4096;

#[derive(Default)]
pub(super) struct Bound {
    /// `None` where every port of the range is taken.
    pub(super) tcp: Option<TcpListener>,
    pub(super) udp: Option<UdpSocket>,
}

/// Binds `only`, or every address, at the first of `ports` that is free for both protocols.
pub(super) fn bind(only: Option<IpAddr>, ports: &[u16], wants_udp: bool) -> io::Result<Bound> {
    let ip = only.unwrap_or_else(every_address);
    let udp_at = |port| wants_udp.then(|| bind_udp((ip, port).into())).transpose();
    for &port in ports {
        match bind_tcp((ip, port).into()).and_then(|tcp| Ok(Bound { tcp: Some(tcp), udp: udp_at(port)? })) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            result => return result,
        }
    }
    // Like the local end of a TCP connection, a socket that only dials may have any port.
    Ok(Bound { tcp: None, udp: udp_at(0)? })
}

/// Both families on one socket, unless the machine has no IPv6.
fn every_address() -> IpAddr {
    match open((Ipv6Addr::UNSPECIFIED, 0).into(), Type::STREAM) {
        Ok(_) => Ipv6Addr::UNSPECIFIED.into(),
        Err(_) => Ipv4Addr::UNSPECIFIED.into(),
    }
}

fn open(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    Ok(socket)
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
pub(super) fn allow_enough_files(ranks: usize, in_process: bool) {
    const SPARE: u64 = 512;
    // Two to link with it, and two for the calls to its host during an outage.
    const PER_RANK: u64 = 4;
    // One process may hold both ends of every pair, for many jobs at once.
    let needed = if in_process { 1 << 16 } else { PER_RANK * ranks as u64 + SPARE };
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else { return };
    if current < needed {
        let current = Some((current + needed).min(maximum.unwrap_or(u64::MAX)));
        // Most jobs never open that many, and one that does is told by the call that fails.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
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
