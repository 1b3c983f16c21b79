//! Feeding a rank its standard input.

use std::time::Duration;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

use crate::protocol::Report;
use crate::wire::Outbox;

/// Nothing tells a writer that its pipe has become empty, so it looks: soon at first, and in the end this often.
const SLOWEST_POLL: Duration = Duration::from_millis(200);

pub(super) enum Input {
    Given(Bytes),
    /// The launcher takes from its own input only as much of this as the rank reads.
    Offered(Bytes),
}

pub(super) async fn feed(
    mut pipe: pipe::Sender,
    mut queue: UnboundedReceiver<Input>,
    outbox: Outbox<Report>,
) {
    while let Some(input) = queue.recv().await {
        let (Input::Given(chunk) | Input::Offered(chunk)) = &input;
        if pipe.write_all(chunk).await.is_err() {
            return;
        }
        if let Input::Offered(chunk) = input {
            Offer { pipe: &pipe, length: chunk.len(), outbox: &outbox }.until_read().await;
        }
        outbox.send(Report::StdinTaken);
    }
}

/// Bytes that are alone in the pipe. Dropping this reports how many have been read, also when the job ends.
struct Offer<'a> {
    pipe: &'a pipe::Sender,
    length: usize,
    outbox: &'a Outbox<Report>,
}

impl Offer<'_> {
    async fn until_read(self) {
        let mut pause = Duration::from_millis(1);
        while self.unread() > 0 {
            sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 2);
        }
    }

    fn unread(&self) -> usize {
        rustix::io::ioctl_fionread(self.pipe).map_or(0, |bytes| bytes as usize)
    }
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.outbox.send(Report::StdinRead(self.length.saturating_sub(self.unread())));
    }
}
