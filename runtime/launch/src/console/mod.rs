//! The launcher's standard streams, shared by all ranks.
//!
//! No byte is added to the ranks' output. Where standard output and error go to one place, each rank's two
//! streams stay in order. A slow reader slows the ranks, and one that leaves, such as `head`, gives them
//! SIGPIPE.

mod lines;
mod sink;
mod stdin;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, mpsc};
use std::thread;

use bytes::Bytes;
use tokio::sync::oneshot;

pub(crate) use self::sink::log_name;
use self::sink::{Piece, Sink};
pub(crate) use self::stdin::Stdin;
use crate::protocol::{Order, Stream, Writer};
use crate::{Error, RankOutput, Result};

/// What the console's threads tell the launcher.
pub(crate) enum Feedback {
    /// These bytes have been written.
    Credit(Writer, usize),
    /// The stream's reader has left.
    Closed(Stream),
    Failed(String),
    /// Likewise, where a log file could not be written.
    LogFailed(String),
    /// Something to print, from a task that cannot reach the console.
    Note(String),
    /// For the agent of the rank that reads standard input.
    Stdin(Order),
}

pub(crate) type FeedbackSender = Arc<dyn Fn(Feedback) + Send + Sync>;

pub(crate) struct Console {
    /// The launcher's standard error.
    errors: SinkThread,
    /// Where the ranks' standard output goes, unless that is the same file.
    output: Option<SinkThread>,
    /// The ranks' standard error goes to `output` too.
    has_logs: bool,
    merged: bool,
}

struct SinkThread {
    pieces: mpsc::Sender<Piece>,
    finished: oneshot::Receiver<Vec<u8>>,
}

impl SinkThread {
    fn start(sink: Sink, tag: bool, send_feedback: &FeedbackSender) -> Result<Self> {
        let ((pieces, queue), (finish, finished), send_feedback) =
            (mpsc::channel(), oneshot::channel(), Arc::clone(send_feedback));
        let write = move || drop(finish.send(sink.run(&queue, tag, &*send_feedback)));
        thread::Builder::new()
            .name("output".to_owned())
            .spawn(write)
            .map_err(Error::limited("start a thread"))?;
        Ok(Self { pieces, finished })
    }

    async fn close(self) -> Vec<u8> {
        drop(self.pieces);
        self.finished.await.unwrap_or_default()
    }
}

impl Console {
    pub(crate) fn open(output: &RankOutput, tag: bool, send_feedback: &FeedbackSender) -> Result<Self> {
        let [out, err] = [io::stdout().as_fd(), io::stderr().as_fd()].map(|stream| {
            stream.try_clone_to_owned().map(File::from).map_err(Error::limited("use a standard stream"))
        });
        let (out, err) = (out?, err?);
        let identity = |file: &File| file.metadata().ok().map(|file| (file.dev(), file.ino()));
        let merged = matches!(output, RankOutput::Forward) && identity(&out) == identity(&err);

        let errors = Sink::Stream(err, if merged { &[Stream::Stdout] } else { &[Stream::Stderr] });
        let sink = match output {
            RankOutput::Forward if merged => None,
            RankOutput::Forward => Some(Sink::Stream(out, &[Stream::Stdout])),
            RankOutput::Capture => Some(Sink::Memory(Vec::new())),
            RankOutput::Files(folder) => Some(Sink::Files(folder.clone())),
        };
        Ok(Self {
            errors: SinkThread::start(errors, tag, send_feedback)?,
            output: sink.map(|sink| SinkThread::start(sink, tag, send_feedback)).transpose()?,
            has_logs: matches!(output, RankOutput::Files(_)),
            merged,
        })
    }

    /// Whether standard output and error are the same file, as on a terminal or after `2>&1`.
    pub(crate) fn is_merged(&self) -> bool {
        self.merged
    }

    pub(crate) fn write(&self, writer: Writer, bytes: Bytes) {
        let output = self.output.as_ref().filter(|_| self.has_logs || writer.stream == Stream::Stdout);
        let _ = output.unwrap_or(&self.errors).pieces.send(Piece::Output(writer, bytes));
    }

    /// Prints on standard error, starting on a new line.
    pub(crate) fn note(&self, text: String) {
        let _ = self.errors.pieces.send(Piece::Note(text));
    }

    /// Waits until all is written that does not go to standard error, and returns what was captured.
    pub(crate) async fn close_output(&mut self) -> Vec<u8> {
        match self.output.take() {
            Some(output) => output.close().await,
            None => Vec::new(),
        }
    }

    /// Waits until the rest is written, and then these notes.
    pub(crate) async fn close(self, notes: Vec<String>, message_follows: bool) {
        let _ = self.errors.pieces.send(Piece::Last { notes, message_follows });
        self.errors.close().await;
    }
}
