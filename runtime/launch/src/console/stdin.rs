//! Reading the launcher's standard input no faster than its rank takes it.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, poll};

use super::{Feedback, Tell};
use crate::protocol::CHUNK;

/// The chunks that may be on their way.
const AHEAD: usize = 16;

pub(crate) struct Stdin {
    taken: mpsc::Sender<()>,
}

impl Stdin {
    pub(crate) fn forward(pipe: Option<Arc<PipeReader>>, tell: Tell) -> io::Result<Self> {
        let (taken, credit) = mpsc::channel();
        thread::Builder::new().name("input".to_owned()).spawn(move || {
            for () in std::iter::repeat_n((), AHEAD).chain(credit) {
                let Some(chunk) = pipe.as_deref().map_or_else(|| read(io::stdin()), read) else { break };
                tell(Feedback::Stdin(chunk));
            }
            tell(Feedback::Stdin(Bytes::new()));
        })?;
        Ok(Self { taken })
    }

    pub(crate) fn chunk_taken(&self) {
        let _ = self.taken.send(());
    }
}

fn read(mut stdin: impl Read + AsFd) -> Option<Bytes> {
    let mut chunk = vec![0; CHUNK];
    loop {
        let _ = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], None);
        // Reading a terminal from the background would stop the launcher, though no rank may want input.
        if rustix::termios::tcgetpgrp(&stdin).is_ok_and(|group| group != rustix::process::getpgrp()) {
            thread::sleep(Duration::from_millis(200));
            continue;
        }
        match stdin.read(&mut chunk) {
            Ok(length @ 1..) => return Some(Bytes::copy_from_slice(&chunk[..length])),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
            _ => return None,
        }
    }
}
