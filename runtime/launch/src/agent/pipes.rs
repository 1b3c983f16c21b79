//! The ranks' standard streams.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rustix::buffer::spare_capacity;
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use super::stdin::{Input, feed};
use crate::protocol::{CHUNK, Report, Stream, TerminalSize, WINDOW, Writer};
use crate::wire::Outbox;

/// The most that a pipe can hold, and so the most that a rank can have left unread.
const LARGEST_PIPE: usize = 1 << 20;

pub(super) struct Pipes {
    outbox: Outbox<Report>,
    outputs: HashMap<Writer, (Arc<Semaphore>, AbortHandle)>,
    readers: JoinSet<()>,
    closed: Vec<Stream>,
    last_call: watch::Sender<bool>,
    stdin: Option<mpsc::UnboundedSender<Input>>,
    /// Holds input that comes before its rank has started.
    stdin_queue: Option<mpsc::UnboundedReceiver<Input>>,
    feeder: JoinSet<()>,
}

impl Pipes {
    pub(super) fn new(outbox: Outbox<Report>) -> Self {
        let (stdin, stdin_queue) = mpsc::unbounded_channel();
        Self {
            outbox,
            outputs: HashMap::new(),
            readers: JoinSet::new(),
            closed: Vec::new(),
            last_call: watch::Sender::new(false),
            stdin: Some(stdin),
            stdin_queue: Some(stdin_queue),
            feeder: JoinSet::new(),
        }
    }

    /// Gives a rank its three streams.
    pub(super) fn connect(
        &mut self,
        command: &mut Command,
        rank: usize,
        merge: bool,
        terminal: Option<TerminalSize>,
        stdin: bool,
    ) -> io::Result<()> {
        let stdout = self.output(Writer { rank, stream: Stream::Stdout }, terminal)?;
        let stderr = if merge {
            stdout.try_clone()?
        } else {
            self.output(Writer { rank, stream: Stream::Stderr }, None)?
        };
        command.stdout(stdout).stderr(stderr).stdin(Stdio::null());
        if let Some(queue) = self.stdin_queue.take_if(|_| stdin) {
            let (theirs, ours) = io::pipe()?;
            self.feeder.spawn(feed(pipe::Sender::from_owned_fd(ours.into())?, queue, self.outbox.clone()));
            command.stdin(theirs);
        }
        Ok(())
    }

    fn output(&mut self, writer: Writer, terminal: Option<TerminalSize>) -> io::Result<File> {
        // A machine has only so many pseudo-terminals, and a container may have none.
        let (ours, theirs) = match terminal.and_then(|size| super::terminal::open(size).ok()) {
            Some(ends) => ends,
            None => io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into()))?,
        };
        rustix::io::ioctl_fionbio(&ours, true)?;
        if !self.closed.contains(&writer.stream) {
            let credit = Arc::new(Semaphore::new(WINDOW));
            let reader = Reader {
                pipe: pipe::Receiver::from_owned_fd_unchecked(ours)?,
                writer,
                credit: Arc::clone(&credit),
                outbox: self.outbox.clone(),
            };
            self.outputs.insert(writer, (credit, self.readers.spawn(reader.run(self.last_call.subscribe()))));
        }
        Ok(theirs.into())
    }

    pub(super) fn credit(&self, writer: Writer, bytes: usize) {
        if let Some((credit, _)) = self.outputs.get(&writer) {
            credit.add_permits(bytes);
        }
    }

    pub(super) fn close(&mut self, stream: Stream) {
        self.closed.push(stream);
        for (_, (_, reader)) in self.outputs.extract_if(|writer, _| writer.stream == stream) {
            reader.abort();
        }
    }

    pub(super) fn stdin(&mut self, chunk: Bytes) {
        if chunk.is_empty() {
            self.stdin = None;
        } else if let Some(queue) = &self.stdin {
            let _ = queue.send(Input::Given(chunk));
        }
    }

    pub(super) fn offer_stdin(&self, chunk: Bytes) {
        if let Some(queue) = &self.stdin {
            let _ = queue.send(Input::Offered(chunk));
        }
    }

    /// Waits until no process holds a rank's output any more. Cancel safe.
    pub(super) async fn ended(&mut self) {
        while self.readers.join_next().await.is_some() {}
    }

    pub(super) fn have_ended(&self) -> bool {
        self.readers.is_empty()
    }

    /// Lets a filter that outlives its rank, such as a `tee`, pass on what its two pipes hold, however slow the reader.
    pub(super) fn extend_credit(&self) {
        self.outputs.values().for_each(|(credit, _)| credit.add_permits(2 * LARGEST_PIPE));
    }

    /// Sends what is in the pipes now, whatever the credit. Fails if the launcher has stopped reading.
    pub(super) async fn drain(mut self, silence_limit: Duration) -> io::Result<()> {
        self.feeder.shutdown().await;
        self.last_call.send_replace(true);
        while timeout(silence_limit, self.readers.join_next()).await?.is_some() {}
        Ok(())
    }
}

struct Reader {
    pipe: pipe::Receiver,
    writer: Writer,
    credit: Arc<Semaphore>,
    outbox: Outbox<Report>,
}

impl Reader {
    async fn run(self, mut last_call: watch::Receiver<bool>) {
        loop {
            tokio::select! {
                biased;
                _ = last_call.changed() => break,
                chunk = self.next_chunk() => match chunk {
                    Some(chunk) => self.outbox.send_bulk(Report::Output(self.writer, chunk)).await,
                    None => break,
                },
            }
        }
        let mut left = LARGEST_PIPE;
        while left > 0
            && let Ok(Some(chunk)) = self.read()
        {
            left = left.saturating_sub(chunk.len());
            self.outbox.send_bulk(Report::Output(self.writer, chunk)).await;
        }
        self.outbox.send_bulk(Report::Output(self.writer, Bytes::new())).await;
    }

    /// Cancel safe. Without credit it reads nothing, so the rank blocks as it would on a slow terminal.
    /// `None` once the pipe has no writer, although it may still hold some output.
    async fn next_chunk(&self) -> Option<Bytes> {
        tokio::select! {
            biased;
            credit = self.credit.acquire_many(CHUNK as u32) => drop(credit.ok()?),
            // A pipe has no priority data, so only its hang-up ends this wait.
            _ = self.pipe.ready(Interest::PRIORITY) => return None,
        }
        loop {
            self.pipe.readable().await.ok()?;
            match self.pipe.try_io(|| self.read()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                chunk => return chunk.ok()?.inspect(|chunk| _ = self.credit.forget_permits(chunk.len())),
            }
        }
    }

    fn read(&self) -> io::Result<Option<Bytes>> {
        let mut chunk = Vec::with_capacity(CHUNK);
        rustix::io::read(&self.pipe, spare_capacity(&mut chunk))?;
        Ok((!chunk.is_empty()).then(|| chunk.into()))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::protocol::Order;
    use crate::wire::Wire;

    #[tokio::test]
    async fn a_pipe_without_credit_ends_with_its_last_writer_and_loses_nothing() {
        // More than the credit covers, and less than that and the pipe hold.
        const LENGTH: usize = WINDOW + 1;
        let (ours, theirs) = tokio::io::duplex(LARGEST_PIPE);
        let (mut wire, outbox) = Wire::new();
        let (input, output) = tokio::io::split(ours);
        tokio::spawn(async move { wire.carry(input, output, |_: Order| {}).await });
        let mut pipes = Pipes::new(outbox);
        let mut pipe = pipes.output(Writer { rank: 0, stream: Stream::Stdout }, None).unwrap();
        rustix::pipe::fcntl_setpipe_size(&pipe, 2 * WINDOW).unwrap();
        pipe.write_all(&vec![0; LENGTH]).unwrap();
        assert!(timeout(Duration::from_millis(100), pipes.ended()).await.is_err());
        assert_eq!(pipes.outputs.values().map(|(credit, _)| credit.available_permits()).sum::<usize>(), 0);

        drop(pipe);
        let (seen, mut lengths) = mpsc::unbounded_channel();
        let note_length = move |report| {
            if let Report::Output(_, chunk) = report {
                let _ = seen.send(chunk.len());
            }
        };
        tokio::spawn(async move {
            let ((mut wire, _outbox), (input, output)) = (Wire::<Order>::new(), tokio::io::split(theirs));
            wire.carry(input, output, note_length).await
        });
        let received = async {
            pipes.ended().await;
            let mut total = 0;
            while let Some(length @ 1..) = lengths.recv().await {
                total += length;
            }
            total
        };
        assert_eq!(timeout(Duration::from_secs(60), received).await, Ok(LENGTH));
    }
}
