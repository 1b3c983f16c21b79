//! A thread that writes one destination of the ranks' output, so that a stalled reader stalls nothing else.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, poll};

use super::Feedback;
use super::lines::Lines;
use crate::protocol::{Stream, Writer};

/// So many pieces are merged before a write, at most.
const BATCH: usize = 64;

pub(super) enum Piece {
    Output(Writer, Bytes),
    /// A line of the launcher's own.
    Note(String),
    /// End an unfinished last line, since a message will follow.
    MakeWay,
}

pub(super) enum Sink {
    /// One of our own streams, and those of the ranks that go to it.
    Stream(File, &'static [Stream]),
    Memory(Vec<u8>),
    Files(PathBuf),
}

pub(super) fn file_of(folder: &Path, writer: Writer) -> PathBuf {
    let name = if writer.stream == Stream::Stdout { "stdout" } else { "stderr" };
    folder.join(format!("rank.{}", writer.rank)).join(name)
}

impl Sink {
    /// Writes until `pieces` ends, and returns what it kept in memory.
    pub(super) fn run(mut self, pieces: &Receiver<Piece>, tag: bool, tell: &dyn Fn(Feedback)) -> Vec<u8> {
        let mut lines = Lines::new(tag);
        let (mut recheck, mut make_way) = (None, false);
        loop {
            let waiting_since = Instant::now();
            let first = pieces.recv_timeout(recheck.unwrap_or(Duration::MAX));
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                break;
            }
            let now = Instant::now();
            for piece in first.into_iter().chain(pieces.try_iter().take(BATCH)) {
                match (piece, &self) {
                    (Piece::Output(writer, bytes), Self::Files(folder)) => {
                        append(folder, writer, &bytes, tell)
                    }
                    (Piece::Output(writer, bytes), _) => lines.push(writer, &bytes, now),
                    (Piece::Note(line), _) => lines.interject(&line),
                    (Piece::MakeWay, _) => make_way = true,
                }
            }
            recheck = lines.advance(now, now - waiting_since);
            self.flush(&mut lines, b"", tell);
        }
        lines.finish();
        let ending: &[u8] = if make_way && lines.is_mid_line() { b"\n" } else { b"" };
        self.flush(&mut lines, ending, tell);
        if let Self::Memory(kept) = self { kept } else { Vec::new() }
    }

    fn flush(&mut self, lines: &mut Lines, ending: &[u8], tell: &dyn Fn(Feedback)) {
        let mut batch = lines.take();
        batch.bytes.extend_from_slice(ending);
        match self {
            Self::Memory(kept) => kept.append(&mut batch.bytes),
            Self::Files(_) => {}
            Self::Stream(file, streams) => match write_patiently(file, &batch.bytes) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    streams.iter().for_each(|&stream| tell(Feedback::Closed(stream)));
                }
                Err(error) => tell(Feedback::Failed(format!("cannot write the ranks' output: {error}"))),
            },
        }
        batch.credit.into_iter().for_each(|(writer, bytes)| tell(Feedback::Credit(writer, bytes)));
    }
}

/// Opens the file anew each time, since there may be more ranks than we may have open files.
fn append(folder: &Path, writer: Writer, bytes: &[u8], tell: &dyn Fn(Feedback)) {
    let path = file_of(folder, writer);
    match File::options().append(true).open(&path).and_then(|mut file| file.write_all(bytes)) {
        Ok(()) => tell(Feedback::Credit(writer, bytes.len())),
        Err(error) => tell(Feedback::Failed(format!("cannot write {}: {error}", path.display()))),
    }
}

/// Another process that shares the stream may have made it non-blocking.
fn write_patiently(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                let _ = poll(&mut [PollFd::new(&file, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
