//! Carries the messages of one running agent, and logs in again if its login breaks.
//!
//! A firewall may reset an ssh connection, and a NAT that changes its address silences one, while the ranks' own links
//! survive. Whether a node is lost stays with the coordinator, which counts its missed heartbeats meanwhile.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::io::InspectReader;

use crate::protocol::{Order, Report};
use crate::remote::{Connection, Connector, ReattachError};
use crate::wire::Wire;

/// Silence is counted in ticks and not by a clock, so that a suspension of the launcher is none. An agent's heartbeats
/// come more often than this.
const TICK: Duration = Duration::from_millis(250);
/// Two seconds outlast TCP's first few retransmissions on any path.
const SILENT_TICKS: u32 = 8;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Hands each report to `deliver`, until the agent leaves. Fails with the cause if that is before it is done.
pub(super) async fn listen(
    connector: Arc<Connector>,
    mut connection: Connection,
    mut wire: Wire<Order>,
    deliver: impl Fn(Report) + Sync,
) -> Result<(), String> {
    let (is_done, has_spoken) = (AtomicBool::new(false), AtomicBool::new(false));
    let (node, reattachment) = (connection.node, connection.reattachment.take());
    let reattach = async || {
        let reattachment = reattachment.as_ref()?;
        loop {
            match connector.reattach(node, reattachment).await {
                Ok(connection) => return Some(connection),
                Err(ReattachError::Unreachable) => sleep(RETRY_PAUSE).await,
                Err(ReattachError::Refused) => return None,
            }
        }
    };
    loop {
        let Connection { mut process, input, output, .. } = connection;
        let output = InspectReader::new(output, |_| has_spoken.store(true, Relaxed));
        let on_report = |report| {
            is_done.fetch_or(matches!(report, Report::Done), Relaxed);
            deliver(report);
        };
        let after_silence = async {
            loop {
                silence(&has_spoken).await;
                tokio::select! {
                    next = reattach() => return next,
                    () = speech(&has_spoken) => {}
                }
            }
        };
        let ended = tokio::select! {
            ended = wire.carry(output, input, on_report) => ended,
            Some(next) = after_silence, if reattachment.is_some() => {
                connection = next;
                continue;
            }
        };
        if is_done.load(Relaxed) || wire.has_hung_up() {
            process.reap().await;
            return Ok(());
        }
        let cause = process.explain_end(&ended.err().unwrap_or(io::ErrorKind::UnexpectedEof.into())).await;
        tracing::info!(node, cause, "a login has ended");
        let Some(agent) = reattachment.as_ref().filter(|_| process.has_lost_connection()) else {
            return Err(cause);
        };
        connection = timeout(agent.patience, reattach()).await.ok().flatten().ok_or(cause)?;
    }
}

async fn silence(has_spoken: &AtomicBool) {
    let mut ticks = 0;
    while ticks < SILENT_TICKS {
        sleep(TICK).await;
        ticks = if has_spoken.swap(false, Relaxed) { 0 } else { ticks + 1 };
    }
}

async fn speech(has_spoken: &AtomicBool) {
    while !has_spoken.load(Relaxed) {
        sleep(TICK).await;
    }
}
