//! Rank 0 as the coordinator's host, doing what a launcher would.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::connection::Stream;
use super::parameters::{JoinParameters, Log};
use super::rank_end::last_notice;
use super::registration::RegisteredRanks;
use crate::auth::secret::Secret;
use crate::coordinator::{Connections, Coordinator, Event};
use crate::join::error::ControlError;
use crate::protocol::framing;
use crate::protocol::messages::{Admission, Down, FromRank, JobConfig, Up};
use crate::protocol::notice::Notice;

/// How long rank 0 waits for the others to receive their last notice, after a success and after a failure.
const RELEASE_LINGER: Duration = Duration::from_secs(5);
const FAILURE_LINGER: Duration = Duration::from_millis(300);
const OWN_CONNECTION_BYTES: usize = 64 << 10;

/// Starts the coordinator and admits everyone. Returns rank 0's own connection to it.
pub(super) fn start(
    parameters: &JoinParameters,
    registered: RegisteredRanks,
) -> Result<(Stream, JobConfig), ControlError> {
    let RegisteredRanks { placement, survive, streams } = registered;
    let config = JobConfig {
        placement: Arc::new(placement),
        settings: parameters.settings.clone(),
        secret: Secret::random()?,
        numa_nodes: Vec::new(),
    };
    let admission = framing::encode(&Admission::Ok(config.clone()))?;
    let log = parameters.log.clone();
    let coordinator =
        Coordinator::new(config.placement.clone(), &config.settings, Connections::PerRank, move |event| {
            report(&log, event)
        });
    coordinator.start_timers(&config.placement, &config.settings);
    let connect = |rank| {
        let (outbox, outgoing) = unbounded_channel();
        coordinator.connect(rank, move |down| drop(outbox.send(down)));
        coordinator.watch(rank);
        coordinator.receive(rank, Up::Rank(rank, FromRank::Join { survive }));
        outgoing
    };

    let mut others = JoinSet::new();
    for (rank, stream) in (1..).zip(streams) {
        others.spawn(serve(coordinator.clone(), rank, stream, admission.clone(), connect(rank)));
    }
    let (near, far) = tokio::io::duplex(OWN_CONNECTION_BYTES);
    let (passed, outgoing) = unbounded_channel();
    tokio::spawn(leave_last(coordinator.clone(), connect(0), passed, others));
    tokio::spawn(serve(coordinator, 0, Box::new(far), Bytes::new(), outgoing));
    Ok((Box::new(near), config))
}

fn report(Log(show): &Log, event: Event) {
    match event {
        Event::Warning(warning) => show("warning", &warning),
        Event::Lost { ranks, message, .. } if !ranks.contains(&0) => show("warning", &message),
        Event::Over { message: Some(message), .. } => show("error", &message),
        _ => {}
    }
}

/// Runs the coordinator's end of a connection, until the rank hangs up.
async fn serve(
    coordinator: Coordinator,
    rank: usize,
    stream: Stream,
    admission: Bytes,
    outgoing: UnboundedReceiver<Down>,
) {
    framing::serve(stream, &admission, outgoing, |message| coordinator.receive(rank, message)).await;
    coordinator.disconnected(rank);
}

/// Passes on rank 0's messages, but holds the last until the others have theirs and have hung up,
/// because the coordinator ends with rank 0's process.
async fn leave_last(
    coordinator: Coordinator,
    mut messages: UnboundedReceiver<Down>,
    passed: UnboundedSender<Down>,
    mut others: JoinSet<()>,
) {
    while let Some(message) = messages.recv().await {
        let linger = match last_notice(&message) {
            None => Duration::ZERO,
            Some(Notice::Ended { status, message }) => {
                // This changes nothing if the job has failed, and ends one that meant to go on.
                coordinator.abort(*status, format!("{message}; no job survives the host of its coordinator"));
                FAILURE_LINGER
            }
            Some(_) => RELEASE_LINGER,
        };
        if !linger.is_zero() {
            let _ = timeout(linger, async { while others.join_next().await.is_some() {} }).await;
        }
        let _ = passed.send(message);
    }
}
