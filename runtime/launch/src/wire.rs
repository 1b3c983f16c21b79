//! Messages in both directions at once between the launcher and an agent, over one login after another.
//!
//! Messages are numbered from 1 and kept until the other side acknowledges them. On a new login each side starts again at
//! the oldest that it keeps, and drops the numbers that it has seen.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tierlink_control::framing;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Notify, mpsc};

/// So many messages are acknowledged at once. Fewer wait for a message going back, such as the next heartbeat.
const ACKNOWLEDGE_EVERY: u64 = 16;

#[derive(Serialize, Deserialize)]
struct Segment {
    /// 0 for a bare acknowledgement.
    number: u64,
    /// The last message that has arrived in the other direction.
    acknowledged: u64,
    /// An encoded message. A numbered segment without one says that the sender hangs up.
    message: Option<Bytes>,
}

/// The sending side. Once the wire is gone, messages are dropped: the receiving side notices that too.
pub(crate) struct Outbox<M> {
    /// `None` hangs up.
    urgent: mpsc::UnboundedSender<Option<M>>,
    bulk: mpsc::Sender<M>,
}

impl<M> Clone for Outbox<M> {
    fn clone(&self) -> Self {
        Self { urgent: self.urgent.clone(), bulk: self.bulk.clone() }
    }
}

impl<M> Outbox<M> {
    /// Closes the wire, dropping any bulk that is still queued.
    pub(crate) fn hang_up(&self) {
        let _ = self.urgent.send(None);
    }

    /// Queues a message ahead of all bulk.
    pub(crate) fn send(&self, message: M) {
        let _ = self.urgent.send(Some(message));
    }

    /// Queues a message behind all others, waiting for room.
    pub(crate) async fn send_bulk(&self, message: M) {
        let _ = self.bulk.send(message).await;
    }
}

/// What outlasts a login.
pub(crate) struct Wire<M> {
    urgent: mpsc::UnboundedReceiver<Option<M>>,
    bulk: mpsc::Receiver<M>,
    /// The messages after the first `forgotten`.
    kept: VecDeque<Option<Bytes>>,
    forgotten: u64,
    has_hung_up: bool,
    received: AtomicU64,
}

impl<M: Serialize> Wire<M> {
    pub(crate) fn new() -> (Self, Outbox<M>) {
        let ((send_urgent, urgent), (send_bulk, bulk)) = (mpsc::unbounded_channel(), mpsc::channel(4));
        let (kept, received) = Default::default();
        let wire = Self { urgent, bulk, kept, forgotten: 0, has_hung_up: false, received };
        (wire, Outbox { urgent: send_urgent, bulk: send_bulk })
    }

    pub(crate) fn has_hung_up(&self) -> bool {
        self.has_hung_up
    }

    /// Sends what is queued over one login, and hands each message that comes to `deliver`, until the other side hangs up.
    /// If that fails or is cancelled, it can go on over another login.
    pub(crate) async fn carry<In: DeserializeOwned>(
        &mut self,
        mut reader: impl AsyncRead + Unpin,
        mut writer: impl AsyncWrite + Unpin,
        mut deliver: impl FnMut(In),
    ) -> io::Result<()> {
        let Self { urgent, bulk, kept, forgotten, has_hung_up, received } = self;
        let (acknowledged, must_acknowledge) = (AtomicU64::new(*forgotten), Notify::new());
        let read = async {
            loop {
                let segment: Segment =
                    framing::read(&mut reader).await?.ok_or(io::ErrorKind::UnexpectedEof)?;
                acknowledged.fetch_max(segment.acknowledged, Relaxed);
                if segment.number != received.load(Relaxed) + 1 {
                    continue;
                }
                received.store(segment.number, Relaxed);
                let Some(message) = segment.message else { return Ok(()) };
                deliver(tierlink_codec::decode(&message).map_err(io::Error::other)?);
                if segment.number.is_multiple_of(ACKNOWLEDGE_EVERY) {
                    must_acknowledge.notify_one();
                }
            }
        };
        let write = async {
            let mut send = async |number, message| {
                let segment = Segment { number, acknowledged: received.load(Relaxed), message };
                framing::write(&mut writer, &segment).await
            };
            // This also tells an agent that the launcher has moved to this login.
            send(0, None).await?;
            for (message, number) in kept.iter().zip(*forgotten + 1..) {
                if number > acknowledged.load(Relaxed) {
                    send(number, message.clone()).await?;
                }
            }
            while !*has_hung_up {
                let message = tokio::select! {
                    biased;
                    message = urgent.recv() => message.flatten(),
                    () = must_acknowledge.notified() => {
                        send(0, None).await?;
                        continue;
                    }
                    Some(message) = bulk.recv() => Some(message),
                };
                while *forgotten < acknowledged.load(Relaxed) && kept.pop_front().is_some() {
                    *forgotten += 1;
                }
                *has_hung_up = message.is_none();
                let encoded = message.map(|message| tierlink_codec::encode(&message)).transpose();
                let encoded = encoded.map_err(io::Error::other)?.map(Bytes::from);
                kept.push_back(encoded.clone());
                send(*forgotten + kept.len() as u64, encoded).await?;
            }
            drop(writer);
            io::Result::Ok(())
        };
        let mut read = std::pin::pin!(read);
        tokio::select! {
            ended = &mut read => return ended,
            written = write => written.unwrap_or_else(|error| tracing::debug!(%error, "cannot write to the login")),
        }
        // The other side's last messages must still be read.
        read.await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn messages_arrive_once_and_in_order_over_logins_that_break_at_any_byte() {
        const MESSAGES: u32 = 500;
        let [(mut near, to_far), (mut far, to_near)] = [(); 2].map(|()| Wire::<u32>::new());
        (0..MESSAGES).for_each(|number| [&to_far, &to_near].iter().for_each(|outbox| outbox.send(number)));
        let (mut at_near, mut at_far) = (Vec::new(), Vec::new());
        let logins = async {
            for bytes in 1.. {
                let (ours, theirs) = tokio::io::duplex(64);
                let [(our_input, our_output), (their_input, their_output)] =
                    [ours, theirs].map(tokio::io::split);
                // The login that brings the last message need not break, so only a hang-up is sure to end it.
                let hang_up_after_the_last = |number: u32| {
                    at_near.push(number);
                    if at_near.len() == MESSAGES as usize {
                        to_far.hang_up();
                    }
                };
                let ended = tokio::select! {
                    biased;
                    ended = near.carry(our_input.take(bytes), our_output, hang_up_after_the_last) => ended,
                    ended = far.carry(their_input.take(bytes), their_output, |number: u32| at_far.push(number)) => ended,
                };
                if ended.is_ok() {
                    return bytes;
                }
            }
            unreachable!("there is no last number")
        };
        assert!(tokio::time::timeout(Duration::from_secs(60), logins).await.unwrap() > 20);
        assert!(at_near == at_far && at_far == Vec::from_iter(0..MESSAGES));
        assert!(near.kept.len() < 100, "{} messages are kept", near.kept.len());
    }
}
