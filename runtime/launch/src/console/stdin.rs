//! Reading the launcher's standard input no faster than its rank takes it.
//!
//! What a rank does not read belongs to the next command, as in a `while read` loop. So the first bytes are only
//! looked at and *offered*, and are taken once the rank has read them. That costs a round trip for each offer, so
//! from a rank that has read [`OFFERED`] bytes on, input is sent ahead.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat, tell};
use rustix::io::pread;
use rustix::net::{RecvFlags, recv};
use rustix::pipe::{SpliceFlags, tee};

use super::{Feedback, FeedbackSender};
use crate::protocol::{CHUNK, Order};

/// The chunks that may be on their way.
const AHEAD: usize = 16;

/// A write of this size to an empty pipe is whole and does not block.
const OFFERED: usize = libc::PIPE_BUF;

pub(crate) struct Stdin {
    /// The rank's agent has passed on a chunk, or the rank has read an offer.
    taken: mpsc::Sender<()>,
}

impl Stdin {
    pub(crate) fn forward(pipe: Option<Arc<PipeReader>>, send_feedback: FeedbackSender) -> io::Result<Self> {
        let (taken, credit) = mpsc::channel();
        thread::Builder::new().name("input".to_owned()).spawn(move || {
            let send = |order| send_feedback(Feedback::Stdin(order));
            let forwarded = match pipe {
                Some(pipe) => send_ahead(&*pipe, &credit, send),
                None => offer(&credit, send).map_or(Ok(()), |()| send_ahead(io::stdin(), &credit, send)),
            };
            if let Err(error) = forwarded {
                send_feedback(Feedback::Failed(format!("cannot read standard input: {error}")));
            }
        })?;
        Ok(Self { taken })
    }

    pub(crate) fn chunk_taken(&self) {
        let _ = self.taken.send(());
    }

    /// Takes from our input what the rank has read. It is done here and now, since the launcher may be about to exit.
    pub(crate) fn offer_read(&self, length: usize) {
        let stdin = io::stdin();
        // The bytes are there, unless another process reads the same stream.
        if length > 0 && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
        {
            let _ = rustix::io::read(&stdin, &mut [0; OFFERED][..length.min(OFFERED)]);
        }
    }
}

/// Makes offers for as long as that is worth it and possible. `None` if the job has ended meanwhile.
fn offer(read_by_rank: &mpsc::Receiver<()>, send: impl Fn(Order)) -> Option<()> {
    let mut total = 0;
    while total < OFFERED
        && let Some(chunk) = peek(io::stdin()).filter(|chunk| !chunk.is_empty())
    {
        total += chunk.len();
        send(Order::StdinOffer(chunk));
        read_by_rank.recv().ok()?;
    }
    Some(())
}

/// Waits for the next bytes, and leaves them in the stream. `None` if the stream does not allow that, as a terminal.
fn peek(stream: impl AsFd) -> Option<Bytes> {
    let kind = FileType::from_raw_mode(fstat(&stream).ok()?.st_mode);
    let wait = || rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&stream, PollFlags::IN)], None)).ok();
    let mut chunk = [0; OFFERED];
    let length = match kind {
        FileType::RegularFile => pread(&stream, &mut chunk, tell(&stream).ok()?).ok()?,
        FileType::Socket => wait().and_then(|_| recv(&stream, &mut chunk, RecvFlags::PEEK).ok())?.0,
        FileType::Fifo => {
            wait()?;
            let (mut copy, into_copy) = io::pipe().ok()?;
            tee(&stream, into_copy, OFFERED, SpliceFlags::empty()).ok()?;
            copy.read(&mut chunk).ok()?
        }
        _ => return None,
    };
    Some(Bytes::copy_from_slice(&chunk[..length]))
}

fn send_ahead(stream: impl AsFd, credit: &mpsc::Receiver<()>, send: impl Fn(Order)) -> io::Result<()> {
    for () in std::iter::repeat_n((), AHEAD).chain(credit) {
        match read(&stream)? {
            chunk if chunk.is_empty() => break,
            chunk => send(Order::Stdin(chunk)),
        }
    }
    send(Order::Stdin(Bytes::new()));
    Ok(())
}

/// Empty at the end.
fn read(stdin: impl AsFd) -> io::Result<Bytes> {
    let mut chunk = vec![0; CHUNK];
    loop {
        let _ = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], None);
        // Reading a terminal from the background would stop the launcher, though no rank may want input.
        if rustix::termios::tcgetpgrp(&stdin).is_ok_and(|group| group != rustix::process::getpgrp()) {
            thread::sleep(Duration::from_millis(200));
            continue;
        }
        match rustix::io::read(&stdin, &mut chunk).map_err(io::Error::from) {
            Ok(length) => return Ok(Bytes::copy_from_slice(&chunk[..length])),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
            // `nohup` leaves a stream that cannot be read, and a terminal that has hung up has no more to give.
            Err(error) if error.raw_os_error() == Some(libc::EBADF) || is_device(&stdin) => {
                return Ok(Bytes::new());
            }
            Err(error) => return Err(error),
        }
    }
}

fn is_device(stream: impl AsFd) -> bool {
    fstat(stream).is_ok_and(|file| FileType::from_raw_mode(file.st_mode) == FileType::CharacterDevice)
}
