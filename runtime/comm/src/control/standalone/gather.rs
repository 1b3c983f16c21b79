//! Rank 0 waits for all other ranks to register.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};
use tierlink_topology::Placement;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::environment::{Address, Invitation};
use super::placement;
use super::wire::{Credentials, GREETING_TIMEOUT, Registration, Stream};
use crate::control::coordinator::list_ranks;
use crate::control::error::ControlError;
use crate::control::framing;
use crate::control::handshake::HandshakeError;
use crate::control::protocol::Admission;
use crate::control::relay::ACCEPT_PAUSE;

/// Callers yet to prove themselves, beyond one per rank. Past it the oldest is dropped.
const SPARE_CALLERS: usize = 128;

/// All ranks of a job, ready to be admitted.
pub(super) struct Gathering {
    pub placement: Placement,
    /// Whether every rank opted to survive losses.
    pub survive: bool,
    /// To ranks 1 and up, in order.
    pub streams: Vec<Stream>,
}

type Guests = BTreeMap<usize, (Registration, Stream)>;

pub(super) async fn gather(
    invitation: &Invitation,
    credentials: Credentials,
    survive: bool,
) -> Result<Gathering, ControlError> {
    allow_open_files(2 * invitation.size + SPARE_CALLERS);
    let listener = listen(&invitation.address).map_err(|error| {
        ControlError::Refused(format!("rank 0 cannot listen at {}: {error}", invitation.address))
    })?;
    let mut guests = Guests::new();
    let placed = receive_all(invitation, &listener, &credentials, &mut guests).await.and_then(|()| {
        let others = guests.values().map(|(registration, _)| &registration.whereabouts);
        let all: Vec<_> = [&invitation.whereabouts].into_iter().chain(others).collect();
        placement::place(&all, invitation.topology.as_deref())
    });
    match placed {
        Ok(placement) => Ok(Gathering {
            placement,
            survive: survive && guests.values().all(|(registration, _)| registration.survive),
            streams: guests.into_values().map(|(_, stream)| stream).collect(),
        }),
        Err(reason) => {
            for (_, stream) in guests.values_mut() {
                refuse(stream, &reason).await;
            }
            Err(ControlError::Refused(reason))
        }
    }
}

async fn receive_all(
    invitation: &Invitation,
    listener: &TcpListener,
    credentials: &Credentials,
    guests: &mut Guests,
) -> Result<(), String> {
    let mut deadline = std::pin::pin!(sleep(invitation.patience));
    let (mut callers, mut oldest_first) = (JoinSet::new(), VecDeque::new());
    let mut turned_away = None;
    while guests.len() + 1 < invitation.size {
        tokio::select! {
            accepted = listener.accept() => {
                let Ok((stream, _)) = accepted else {
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                oldest_first.push_back(callers.spawn(timeout(GREETING_TIMEOUT, greet(credentials.clone(), stream))));
                if oldest_first.len() > invitation.size + SPARE_CALLERS
                    && let Some(oldest) = oldest_first.pop_front()
                {
                    oldest.abort();
                }
            }
            Some(greeted) = callers.join_next() => match greeted {
                Ok(Ok(Ok((registration, mut stream)))) => {
                    if let Some(reason) = objection(&registration, invitation.size, guests) {
                        refuse(&mut stream, &reason).await;
                        return Err(reason);
                    }
                    guests.insert(registration.rank, (registration, stream));
                }
                Ok(Ok(Err(error))) => turned_away = Some(error),
                Ok(Err(_)) | Err(_) => {}
            },
            () = &mut deadline => return Err(describe_absence(invitation, guests, turned_away)),
        }
    }
    Ok(())
}

async fn greet(
    credentials: Credentials,
    stream: TcpStream,
) -> Result<(Registration, Stream), HandshakeError> {
    let mut stream = credentials.answer(stream).await?;
    let registration =
        framing::read(&mut stream).await?.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
    Ok((registration, stream))
}

fn objection(
    &Registration { rank, size, .. }: &Registration,
    our_size: usize,
    guests: &Guests,
) -> Option<String> {
    if size != our_size || rank >= size {
        Some(format!("rank {rank} was started as one of {size} ranks, but rank 0 as one of {our_size}"))
    } else {
        (rank == 0 || guests.contains_key(&rank))
            .then(|| format!("two processes were started as rank {rank}"))
    }
}

fn describe_absence(invitation: &Invitation, guests: &Guests, turned_away: Option<HandshakeError>) -> String {
    let absent: Vec<usize> = (1..invitation.size).filter(|rank| !guests.contains_key(rank)).collect();
    format!(
        "{} of {} did not reach rank 0 at {} within {} s (TIERLINK_JOIN_TIMEOUT){}",
        list_ranks(&absent),
        invitation.size,
        invitation.address,
        invitation.patience.as_secs_f64(),
        turned_away.map(|error| format!("; a caller was turned away: {error}")).unwrap_or_default(),
    )
}

async fn refuse(stream: &mut Stream, reason: &str) {
    // A rank that cannot be told finds its connection closed instead.
    let _ = framing::write(stream, &Admission::Err(reason.to_owned())).await;
}

/// Listens on the first free port. The address may be that of a forwarder in front of this host,
/// so unless it is loopback, every interface is opened.
fn listen(address: &Address) -> io::Result<TcpListener> {
    let on_port = |port| match address.host.parse::<IpAddr>() {
        Ok(ip) if ip.is_loopback() => bind(ip, port),
        _ => bind(Ipv6Addr::UNSPECIFIED.into(), port).or_else(|_| bind(Ipv4Addr::UNSPECIFIED.into(), port)),
    };
    let none = Err(io::ErrorKind::AddrNotAvailable.into());
    address.ports.iter().fold(none, |listener, &port| listener.or_else(|_| on_port(port)))
}

fn bind(ip: IpAddr, port: u16) -> io::Result<TcpListener> {
    let address = SocketAddr::new(ip, port);
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if ip.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(libc::SOMAXCONN)?;
    TcpListener::from_std(socket.into())
}

/// Rank 0 holds a socket for every rank, on top of what the program's soft limit was meant for.
fn allow_open_files(more: usize) {
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else { return };
    let raised = current.saturating_add(more as u64).min(maximum.unwrap_or(u64::MAX));
    // If this fails and it matters, ranks are reported absent.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum });
}
