//! Answers other ranks' calls. A failed call is dropped in silence: its caller retries and reports.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, UnixListener};

use super::greeting::{self, Purpose, Stream};
use super::hub::{Hub, Listeners};
use super::lobby::Lobby;
use super::race::within;
use super::relay::Request;
use super::settle::{self, Side};
use super::{dial, reach, unix};

/// The pause after a failed `accept`, which mostly means that descriptors have run out for now.
const BACK_OFF: Duration = Duration::from_millis(50);
const FORWARD_BUFFER_BYTES: usize = 64 << 10;

pub(super) fn serve(hub: &Arc<Hub>, listeners: Listeners) {
    tokio::spawn(serve_unix(hub.clone(), listeners.unix));
    tokio::spawn(serve_posts(hub.clone()));
    if let Some(listener) = listeners.tcp {
        tokio::spawn(serve_tcp(hub.clone(), listener));
    }
    #[cfg(feature = "quic")]
    if hub.card.udp_port.is_some() {
        tokio::spawn(serve_quic(hub.clone()));
    }
}

async fn serve_unix(hub: Arc<Hub>, listener: UnixListener) {
    let mut lobby = Lobby::default();
    loop {
        match listener.accept().await {
            // A thousand ranks may call at once on a busy machine, and the user needs no guarding against.
            Ok((stream, _)) if unix::is_same_user(&stream) => answer_at_leisure(&hub, Stream::Unix(stream)),
            Ok((stream, _)) => lobby.admit(answer(hub.clone(), Stream::Unix(stream))).await,
            Err(_) => tokio::time::sleep(BACK_OFF).await,
        }
    }
}

async fn serve_tcp(hub: Arc<Hub>, listener: TcpListener) {
    let mut lobby = Lobby::default();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => lobby.admit(answer(hub.clone(), Stream::Tcp(stream))).await,
            Err(_) => tokio::time::sleep(BACK_OFF).await,
        }
    }
}

#[cfg(feature = "quic")]
async fn serve_quic(hub: Arc<Hub>) -> io::Result<()> {
    hub.quic.first_use().await?;
    let (endpoint, mut lobby) = (hub.quic.endpoint(hub.tls()?)?, Lobby::default());
    while let Some(incoming) = endpoint.accept().await {
        if lobby.is_full() && !incoming.remote_address_validated() {
            // Costs no state, and a forged source address never comes back.
            let _ = incoming.retry();
            continue;
        }
        let hub = hub.clone();
        let proof = async move {
            let carrier = hub.quic.accept(hub.tls()?, incoming).await?;
            Ok(within(
                hub.policy.patience(),
                settle::consider(hub, None, super::policy::Route::Quic, carrier),
            ))
        };
        lobby.admit(proof).await;
    }
    Ok(())
}

async fn serve_posts(hub: Arc<Hub>) {
    while let Some((peer, request)) = hub.relay.next_request().await {
        match request {
            Request::CallBack => dial::start(&hub, peer),
            Request::Tunnel(stream) => answer_at_leisure(&hub, Stream::Tunnel(stream)),
        }
    }
}

fn answer_at_leisure(hub: &Arc<Hub>, stream: Stream) {
    let proof = within(hub.policy.patience(), answer(hub.clone(), stream));
    tokio::spawn(async { proof.await?.await });
}

/// Has the caller prove itself, and returns the work that it asks for.
async fn answer(hub: Arc<Hub>, mut stream: Stream) -> io::Result<impl Future<Output = io::Result<()>>> {
    let (caller, purpose) = greeting::answer(&hub.session, &mut stream).await?;
    Ok(attend(hub, stream, caller, purpose))
}

async fn attend(
    hub: Arc<Hub>,
    mut stream: Stream,
    mut caller: usize,
    mut purpose: Purpose,
) -> io::Result<()> {
    let (policy, patience) = (&hub.policy, hub.policy.patience());
    if purpose == Purpose::Forwarded {
        (caller, purpose) = within(patience, greeting::answer(&hub.session, &mut stream)).await?;
    }
    match (purpose, stream) {
        (Purpose::Link(route), stream)
            if policy.is_peer(caller) && policy.routes(caller).contains(&route) =>
        {
            within(patience, settle::stream(hub.clone(), caller, route, stream, Side::Callee)).await
        }
        (Purpose::Forward { to }, mut stream) if policy.is_peer(to) => {
            let mut onward = reach::next_hop(&hub, to, Purpose::Forwarded).await?;
            let size = FORWARD_BUFFER_BYTES;
            tokio::io::copy_bidirectional_with_sizes(stream.io(), onward.io(), size, size).await.map(drop)
        }
        (Purpose::Limiters, Stream::Unix(stream)) => {
            unix::send_files(&stream, &[hub.emulator.limiters(&hub).await?.as_fd()]).await
        }
        _ => Err(io::Error::other("the caller asks for what the job's settings rule out")),
    }
}
