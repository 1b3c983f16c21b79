//! Rank 0 waits for all other ranks to register.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};

use socket2::Type;
use tierlink_topology::Placement;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::sleep;

use super::connection::{Credentials, Registration, Stream, resolve};
use super::parameters::{CoordinatorAddress, JoinParameters};
use super::placement;
use super::program::ProgramIdentity;
use crate::agent::server::ACCEPT_PAUSE;
use crate::auth::handshake::HandshakeError;
use crate::auth::pending::{PendingHandshakes, SPARE_HANDSHAKES};
use crate::coordinator::list_ranks;
use crate::join::error::ControlError;
use crate::os::limits::name_limit;
use crate::os::{interfaces, sockets};
use crate::protocol::framing;
use crate::protocol::messages::Admission;

/// All ranks of a job, ready to be admitted.
pub(super) struct RegisteredRanks {
    pub placement: Placement,
    /// Whether every rank opted to survive losses.
    pub survive: bool,
    /// To ranks 1 and up, in order.
    pub streams: Vec<Stream>,
}

type Registrations = BTreeMap<usize, (Registration, Stream)>;

pub(super) async fn wait_for_all(
    parameters: &JoinParameters,
    credentials: Credentials,
    survive: bool,
) -> Result<RegisteredRanks, ControlError> {
    // Rank 0 holds a socket for every rank, and as many again for handshakes.
    sockets::raise_open_file_limit((2 * parameters.size + SPARE_HANDSHAKES) as u64);
    let listener =
        listen(&parameters.address, parameters.settings.interface.as_deref()).map_err(|error| {
            ControlError::Listen { address: parameters.address.to_string(), source: name_limit(error) }
        })?;
    let mut registrations = Registrations::new();
    let placed = receive_all(parameters, &listener, &credentials, &mut registrations)
        .await
        .map_err(ControlError::Refused)
        .and_then(|()| {
            let others = registrations.values().map(|(registration, _)| &registration.location);
            let all: Vec<_> = [&parameters.location].into_iter().chain(others).collect();
            parameters.topology().and_then(|topology| placement::place(&all, topology))
        });
    match placed {
        Ok(placement) => Ok(RegisteredRanks {
            placement,
            survive: survive && registrations.values().all(|(registration, _)| registration.survive),
            streams: registrations.into_values().map(|(_, stream)| stream).collect(),
        }),
        Err(error) => {
            for (_, stream) in registrations.values_mut() {
                refuse(stream, &error.to_string()).await;
            }
            Err(error)
        }
    }
}

async fn receive_all(
    parameters: &JoinParameters,
    listener: &TcpListener,
    credentials: &Credentials,
    registrations: &mut Registrations,
) -> Result<(), String> {
    let mut deadline = std::pin::pin!(sleep(parameters.join_timeout));
    let mut handshakes = PendingHandshakes::expecting(parameters.size);
    let (authenticated, mut callers) = unbounded_channel();
    // Why the latest caller was turned away, which may explain why a rank is absent.
    let mut turned_away = None;
    while registrations.len() + 1 < parameters.size {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    let (credentials, authenticated) = (credentials.clone(), authenticated.clone());
                    let handshake = async move {
                        let _ = authenticated.send(authenticate(credentials, stream).await);
                        Ok(std::future::ready(Ok(())))
                    };
                    handshakes.admit(handshake).await;
                }
                Err(error) => {
                    turned_away = Some(name_limit(error).to_string());
                    sleep(ACCEPT_PAUSE).await;
                }
            },
            Some(caller) = callers.recv() => match caller {
                Ok((registration, mut stream)) => {
                    // The right rank may still come, so the job goes on waiting.
                    if let Some(reason) = left_from_earlier_start(&registration, parameters) {
                        refuse(&mut stream, &reason).await;
                        turned_away = Some(reason);
                        continue;
                    }
                    if let Some(reason) = contradiction(&registration, parameters.size, registrations) {
                        refuse(&mut stream, &reason).await;
                        return Err(reason);
                    }
                    registrations.insert(registration.rank, (registration, stream));
                }
                Err(error) => turned_away = Some(error.to_string()),
            },
            () = &mut deadline => return Err(describe_absence(parameters, registrations, turned_away)),
        }
    }
    Ok(())
}

async fn authenticate(
    credentials: Credentials,
    stream: TcpStream,
) -> Result<(Registration, Stream), HandshakeError> {
    let mut stream = credentials.answer(stream).await?;
    let registration =
        framing::read(&mut stream).await?.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
    Ok((registration, stream))
}

/// Why this rank seems to belong to an earlier start. A job's name is part of its key, and so has settled that already.
fn left_from_earlier_start(registration: &Registration, parameters: &JoinParameters) -> Option<String> {
    match parameters.job {
        Some(_) => None,
        None => registration.program.conflict(registration.rank, &ProgramIdentity::of_this_process()),
    }
}

/// Why no job can hold both this rank and those that came before it.
fn contradiction(
    &Registration { rank, size, .. }: &Registration,
    our_size: usize,
    registrations: &Registrations,
) -> Option<String> {
    if size != our_size || rank >= size {
        Some(format!("rank {rank} was started as one of {size} ranks, but rank 0 as one of {our_size}"))
    } else {
        (rank == 0 || registrations.contains_key(&rank))
            .then(|| format!("two processes were started as rank {rank}"))
    }
}

fn describe_absence(
    parameters: &JoinParameters,
    registrations: &Registrations,
    turned_away: Option<String>,
) -> String {
    let absent: Vec<usize> = (1..parameters.size).filter(|rank| !registrations.contains_key(rank)).collect();
    format!(
        "{} of {} did not reach rank 0 at {} within {} s (TIERLINK_JOIN_TIMEOUT){}{}",
        list_ranks(&absent),
        parameters.size,
        parameters.address,
        parameters.join_timeout.as_secs_f64(),
        turned_away.map(|error| format!("; a caller was turned away: {error}")).unwrap_or_default(),
        if registrations.is_empty() {
            "; to run this process alone, set TIERLINK_SIZE=1 TIERLINK_RANK=0"
        } else {
            ""
        },
    )
}

async fn refuse(stream: &mut Stream, reason: &str) {
    // A rank that cannot be told finds its connection closed instead.
    let _ = framing::write(stream, &Admission::Err(reason.to_owned())).await;
}

/// Listens on the first free port.
fn listen(address: &CoordinatorAddress, interface: Option<&str>) -> io::Result<TcpListener> {
    let ips = addresses_to_listen_on(&address.host, interface)?;
    let mut listener = Err(io::ErrorKind::AddrNotAvailable.into());
    for &port in &address.ports {
        // The first address that this host has is the one, even if its port is taken.
        for &ip in &ips {
            listener = bind(ip, port);
            match &listener {
                Ok(_) => return listener,
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => break,
                Err(_) => {}
            }
        }
    }
    listener
}

/// Best first. `host` may name a port forwarder in front of this host, so rank 0 listens on all addresses unless
/// `host` is loopback or an interface was chosen.
fn addresses_to_listen_on(host: &str, interface: Option<&str>) -> io::Result<Vec<IpAddr>> {
    let resolved = resolve(host).into_iter().flatten();
    // These names always mean loopback (RFC 6761). A host's own name often resolves to it only on that host.
    let is_localhost = host
        .trim_end_matches('.')
        .rsplit('.')
        .next()
        .is_some_and(|last| last.eq_ignore_ascii_case("localhost"));
    Ok(if is_localhost || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        resolved.filter(IpAddr::is_loopback).collect()
    } else if interface.is_some() {
        let chosen = interfaces::addresses(interface).map_err(io::Error::other)?;
        resolved.filter(|ip| !ip.is_loopback()).chain(chosen).collect()
    } else {
        vec![sockets::unspecified_address()]
    })
}

fn bind(ip: IpAddr, port: u16) -> io::Result<TcpListener> {
    let address = SocketAddr::new(ip, port);
    let socket = sockets::open(address, Type::STREAM)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(libc::SOMAXCONN)?;
    TcpListener::from_std(socket.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn rank_0_listens_no_wider_than_it_was_told() {
        for (host, interface) in
            [("localhost", None), ("LocalHost", None), ("127.0.0.1", None), ("192.0.2.1", Some("lo"))]
        {
            let address = CoordinatorAddress { host: host.to_owned(), ports: vec![0], is_slurm_node: false };
            let listener = listen(&address, interface).unwrap();
            assert!(listener.local_addr().unwrap().ip().is_loopback(), "{host}");
        }
    }
}
