//! This process's standard input and output, for tokio.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use tokio::io::BufReader;
use tokio::net::unix::pipe;

use crate::encryption::stream::{Reader, Writer};

/// Depending on the login these are pipes, sockets or a terminal, and all can be polled like a pipe.
pub(super) fn standard_streams() -> io::Result<(Reader, Writer)> {
    let input = pipe::Receiver::from_owned_fd_unchecked(non_blocking(io::stdin())?)?;
    let output = pipe::Sender::from_owned_fd_unchecked(non_blocking(io::stdout())?)?;
    Ok((Box::new(BufReader::new(input)), Box::new(output)))
}

fn non_blocking(stream: impl AsFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    stream.as_fd().try_clone_to_owned()
}
