//! One attempt to reach a rank by one route.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tierlink_topology::Level;
use tokio::net::TcpStream;

use super::gateway::Gateway;
use super::greeting::{Purpose, Stream, greet};
use super::hub::Hub;
use super::policy::Route;
use super::race::{first_success, within};
use super::settle::{self, Side};
use super::unix;

/// After this an unanswered call is made afresh, since the kernel's and QUIC's own retries back off.
const CALL_TIMEOUT: Duration = Duration::from_millis(2500);

/// Connects to `peer` and offers the connection as the pair's link.
pub(super) async fn link(hub: &Arc<Hub>, peer: usize, route: Route) -> io::Result<()> {
    let purpose = Purpose::Link(route);
    let stream = match route {
        Route::Unix => by_unix(hub, peer, purpose).await?,
        Route::Quic => return by_quic(hub, peer).await,
        Route::Tcp => by_tcp(hub, peer, purpose).await?,
        Route::Gateway => by_gateways(hub, peer).await?,
        Route::Launcher => greeted(hub, Stream::Tunnel(hub.relay.open(peer)), peer, purpose).await?,
    };
    uninterrupted(hub, settle::stream(hub.clone(), peer, route, stream, Side::Caller)).await
}

/// A gateway's connection to the next rank on the way.
pub(super) async fn next_hop(hub: &Arc<Hub>, rank: usize, purpose: Purpose) -> io::Result<Stream> {
    if hub.policy.level(rank) == Some(Level::Node) {
        by_unix(hub, rank, purpose).await
    } else {
        by_tcp(hub, rank, purpose).await
    }
}

pub(super) async fn by_unix(hub: &Hub, rank: usize, purpose: Purpose) -> io::Result<Stream> {
    let connect = || unix::connect(hub.session.secret(), rank);
    // Ask the coordinator, which may be a site away, only if the rank is not listening yet.
    let stream = match connect().await {
        Ok(stream) => stream,
        Err(_) => {
            hub.card_of(rank).await?;
            connect().await?
        }
    };
    greeted(hub, Stream::Unix(stream), rank, purpose).await
}

async fn by_tcp(hub: &Arc<Hub>, rank: usize, purpose: Purpose) -> io::Result<Stream> {
    let card = hub.card_of(rank).await?;
    each_address(hub, rank, card.candidates(card.tcp_port, &hub.card), |hub, address| async move {
        let stream = within(call_timeout(&hub, rank), TcpStream::connect(address)).await?;
        stream.set_nodelay(true)?;
        greeted(&hub, Stream::Tcp(stream), rank, purpose).await
    })
    .await
}

#[cfg(feature = "quic")]
async fn by_quic(hub: &Arc<Hub>, peer: usize) -> io::Result<()> {
    let card = hub.card_of(peer).await?;
    each_address(hub, peer, card.candidates(card.udp_port, &hub.card), |hub, address| async move {
        let call = hub.quic.connect(hub.tls()?, address, hub.policy.figures(peer).latency);
        let carrier = within(call_timeout(&hub, peer), call).await?;
        uninterrupted(&hub, settle::offer(hub.clone(), peer, Route::Quic, carrier)).await
    })
    .await
}

#[cfg(not(feature = "quic"))]
async fn by_quic(_: &Arc<Hub>, _: usize) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Tries the peer's gateway, ours, and both in a row.
async fn by_gateways(hub: &Arc<Hub>, peer: usize) -> io::Result<Stream> {
    let between = |gateway: &usize| ![hub.rank(), peer].contains(gateway);
    let ours = gateway_for(hub, hub.rank()).await.filter(between);
    let theirs = gateway_for(hub, peer).await.filter(between);
    let mut paths: Vec<Vec<usize>> =
        [theirs, ours].into_iter().flatten().map(|gateway| vec![gateway]).collect();
    paths.dedup();
    if let [theirs, ours] = &paths[..] {
        paths.push(vec![ours[0], theirs[0]]);
    }
    let attempts = paths.into_iter().map(|path| through(hub.clone(), path, peer)).collect();
    first_success(attempts, head_start(hub, peer)).await
}

/// Greets each of one or more `gateways` through those before it, and at last the peer.
async fn through(hub: Arc<Hub>, gateways: Vec<usize>, peer: usize) -> io::Result<Stream> {
    let onward = |hop: usize| Purpose::Forward { to: gateways.get(hop + 1).copied().unwrap_or(peer) };
    let mut stream = next_hop(&hub, gateways[0], onward(0)).await?;
    for (hop, &gateway) in gateways.iter().enumerate().skip(1) {
        stream = greeted(&hub, stream, gateway, onward(hop)).await?;
    }
    greeted(&hub, stream, peer, Purpose::Link(Route::Gateway)).await
}

/// The rank that relays for the site of `rank`.
async fn gateway_for(hub: &Hub, rank: usize) -> Option<usize> {
    let mut listening = Vec::new();
    for &rank in Gateway::of(hub.session.placement(), rank).ranks {
        let port = hub.card_of(rank).await.ok().and_then(|card| card.tcp_port);
        listening.extend(port.map(|port| (port, rank)));
    }
    listening.into_iter().min().map(|(_, rank)| rank)
}

async fn each_address<T, F>(
    hub: &Arc<Hub>,
    rank: usize,
    mut addresses: Vec<SocketAddr>,
    attempt: impl Fn(Arc<Hub>, SocketAddr) -> F,
) -> io::Result<T>
where
    T: Send + 'static,
    F: Future<Output = io::Result<T>> + Send + 'static,
{
    if hub.policy.level(rank).is_none() && !hub.policy.one_machine() {
        let mut outer = Gateway::of(hub.session.placement(), rank).outer_addresses(rank).await;
        outer.retain(|address| !addresses.contains(address));
        addresses.splice(..0, outer);
    }
    if addresses.is_empty() {
        return Err(io::Error::other(format!("rank {rank} has no open port")));
    }
    let named = |address| {
        let attempt = attempt(hub.clone(), address);
        async move { attempt.await.map_err(|error| io::Error::other(format!("{address}: {error}"))) }
    };
    first_success(addresses.into_iter().map(named).collect(), head_start(hub, rank)).await
}

async fn greeted(hub: &Hub, mut stream: Stream, rank: usize, purpose: Purpose) -> io::Result<Stream> {
    within(hub.policy.patience(), greet(&hub.session, &mut stream, rank, purpose)).await?;
    Ok(stream)
}

/// Dialling stops the moment that the pair has a link, which must not cut off the verdict on that link.
async fn uninterrupted(
    hub: &Hub,
    settling: impl Future<Output = io::Result<()>> + Send + 'static,
) -> io::Result<()> {
    tokio::spawn(within(hub.policy.patience(), settling)).await?
}

fn head_start(hub: &Hub, rank: usize) -> Duration {
    Duration::from_millis(40) + 2 * hub.policy.figures(rank).latency
}

fn call_timeout(hub: &Hub, rank: usize) -> Duration {
    CALL_TIMEOUT + 4 * hub.policy.figures(rank).latency
}
