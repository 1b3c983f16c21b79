//! The launcher's standard streams, shared by all ranks.

mod lines;
mod sink;
mod stdin;

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;

use bytes::Bytes;
use tokio::sync::oneshot;

use self::sink::{Piece, Sink};
pub(crate) use self::stdin::Stdin;
use crate::protocol::{Stream, Writer};
use crate::{Error, RankOutput, Result};

/// What the console's threads tell the launcher.
pub(crate) enum Feedback {
    /// These bytes have been written.
    Credit(Writer, usize),
    /// The stream's reader has left.
    Closed(Stream),
    Failed(String),
    /// Something to print, from a task that cannot reach the console.
    Note(String),
    /// The next standard input; empty at its end.
    Stdin(Bytes),
}

pub(crate) type Tell = Arc<dyn Fn(Feedback) + Send + Sync>;

pub(crate) struct Console {
    stdout: mpsc::Sender<Piece>,
    stderr: mpsc::Sender<Piece>,
    notes: mpsc::Sender<Piece>,
    finished: Vec<oneshot::Receiver<Vec<u8>>>,
    merged: bool,
}

impl Console {
    pub(crate) fn open(output: &RankOutput, ranks: usize, tag: bool, tell: &Tell) -> Result<Self> {
        let [out, err] = [io::stdout().as_fd(), io::stderr().as_fd()].map(|stream| {
            stream.try_clone_to_owned().map(File::from).map_err(Error::system("use a standard stream"))
        });
        let (out, err) = (out?, err?);
        let identity = |file: &File| file.metadata().ok().map(|file| (file.dev(), file.ino()));
        let merged = matches!(output, RankOutput::Forward) && identity(&out) == identity(&err);

        let mut finished = Vec::new();
        let mut start = |sink: Sink| -> Result<mpsc::Sender<Piece>> {
            let ((sender, pieces), (finish, done), tell) =
                (mpsc::channel(), oneshot::channel(), Arc::clone(tell));
            let write = move || drop(finish.send(sink.run(&pieces, tag, &*tell)));
            thread::Builder::new()
                .name("output".to_owned())
                .spawn(write)
                .map_err(Error::system("start a thread"))?;
            finished.push(done);
            Ok(sender)
        };
        let notes = start(Sink::Stream(err, if merged { &[Stream::Stdout] } else { &[Stream::Stderr] }))?;
        let (stdout, stderr) = match output {
            RankOutput::Forward if merged => (notes.clone(), notes.clone()),
            RankOutput::Forward => (start(Sink::Stream(out, &[Stream::Stdout]))?, notes.clone()),
            RankOutput::Capture => (start(Sink::Memory(Vec::new()))?, notes.clone()),
            RankOutput::Files(folder) => {
                create_files(folder, ranks).map_err(|error| {
                    Error::Input(format!("cannot create the output files in {}: {error}", folder.display()))
                })?;
                let files = start(Sink::Files(folder.clone()))?;
                (files.clone(), files)
            }
        };
        Ok(Self { stdout, stderr, notes, finished, merged })
    }

    /// Whether standard output and error are the same file, as on a terminal or after `2>&1`.
    pub(crate) fn is_merged(&self) -> bool {
        self.merged
    }

    pub(crate) fn write(&self, writer: Writer, bytes: Bytes) {
        let sink = if writer.stream == Stream::Stdout { &self.stdout } else { &self.stderr };
        let _ = sink.send(Piece::Output(writer, bytes));
    }

    /// Prints on standard error, starting on a new line.
    pub(crate) fn note(&self, text: String) {
        let _ = self.notes.send(Piece::Note(text));
    }

    /// Waits until all is written, and returns what was captured.
    pub(crate) async fn close(self, message_follows: bool) -> Vec<u8> {
        if message_follows {
            let _ = self.notes.send(Piece::MakeWay);
        }
        drop((self.stdout, self.stderr, self.notes));
        let mut captured = Vec::new();
        for sink in self.finished {
            captured.append(&mut sink.await.unwrap_or_default());
        }
        captured
    }
}

fn create_files(folder: &Path, ranks: usize) -> io::Result<()> {
    for rank in 0..ranks {
        for stream in [Stream::Stdout, Stream::Stderr] {
            let path = sink::file_of(folder, Writer { rank, stream });
            path.parent().map(fs::create_dir_all).transpose()?;
            File::create(path)?;
        }
    }
    Ok(())
}
