//! A rank's end of its control connection to rank 0, where it does for itself what an agent would.

use tokio::io::{AsyncRead, BufReader};
use tokio::sync::mpsc::unbounded_channel;

use super::connection::Stream;
use super::parameters::{JoinParameters, Log};
use crate::agent::multiplexer::Multiplexer;
use crate::join::error::ControlError;
use crate::protocol::framing;
use crate::protocol::heartbeat::Heartbeat;
use crate::protocol::messages::{Down, JobConfig, ToRank};
use crate::protocol::notice::Notice;
use crate::rank::session::Session;
use crate::rank::state::Hosting;

pub(super) fn start(
    parameters: &JoinParameters,
    stream: Stream,
    config: JobConfig,
) -> Result<Session, ControlError> {
    let rank = parameters.rank;
    let (outbox, outgoing) = unbounded_channel();
    let multiplexer = Multiplexer::start(
        &[rank],
        config.placement.size(),
        Heartbeat::new(config.settings.failure_timeout),
        move |up| drop(outbox.send(up)),
    );
    let inbox = multiplexer.admit(rank).map_err(ControlError::Refused)?;
    // Rank 0 prints the job's failure. Others repeat it where they have a log of their own.
    let repeats = rank != 0 && !parameters.shares_output;
    let host = format!("rank 0 ({})", config.placement.location(0));
    let session = Session::start(rank, config, Hosting::Standalone, inbox, {
        let multiplexer = multiplexer.clone();
        move |message| multiplexer.forward(rank, message)
    });
    let log = parameters.log.clone();
    tokio::spawn(async move {
        let (reader, writer) = tokio::io::split(stream);
        // The stream closes when this ends, which tells rank 0 that its last notice has arrived.
        tokio::select! {
            biased;
            ended = listen(reader, &multiplexer, repeats.then_some(&log)) => if ended { return },
            _ = framing::write_queued(writer, outgoing) => {}
            _ = multiplexer.cut_off() => {}
        }
        multiplexer.cut(format!("{host}, which hosts the job's coordinator, has gone"));
        log.0("error", &format!("rank {rank}: {}", multiplexer.cut_off().await));
    });
    Ok(session)
}

/// Hands the coordinator's messages to `multiplexer`. Returns whether the last notice was among them.
async fn listen(reader: impl AsyncRead + Unpin, multiplexer: &Multiplexer, repeat_in: Option<&Log>) -> bool {
    let mut reader = BufReader::new(reader);
    while let Ok(Some(message)) = framing::read::<Down>(&mut reader).await {
        let last = last_notice(&message).cloned();
        if let Some(log) = repeat_in
            && let Some(Notice::Ended { message, .. }) = &last
        {
            log.0("error", message);
        }
        multiplexer.deliver(message);
        if last.is_some() {
            return true;
        }
    }
    false
}

/// The notice in `message`, if it is one after which a rank leaves.
pub(super) fn last_notice(message: &Down) -> Option<&Notice> {
    match message {
        Down::All(notice) | Down::Rank(_, ToRank::Notice(notice)) => notice.is_last().then_some(notice),
        _ => None,
    }
}
