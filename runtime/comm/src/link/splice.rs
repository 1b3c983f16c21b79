//! Sends without a copy. `vmsplice` puts references to the sender's pages into a pipe, and `splice` moves them on to a
//! socket.
//!
//! `MSG_ZEROCOPY` would spare the pipe, but the kernel copies after all where a packet stays on the machine, as between
//! containers.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::io::Errno;
use rustix::pipe::{IoSliceRaw, PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice, vmsplice};
use socket2::Socket;
use tierlink_topology::Figures;

use crate::sigpipe;

/// About what one core copies into a socket in a second. A slower network gains no time.
const COPY_RATE: f64 = 3e9;
/// Below this, the further system calls and frames cost more than the copy.
const LEAST_BYTES: usize = 256 << 10;
/// A user's pipes hold 64 MiB by default, and past that all new ones are tiny. So ours are no larger, and last for one send.
const PIPE_BYTES: usize = 256 << 10;

/// Some containers forbid `vmsplice`.
static IS_FORBIDDEN: AtomicBool = AtomicBool::new(false);

pub(super) fn is_allowed() -> bool {
    !IS_FORBIDDEN.load(Relaxed)
}

/// The shortest message that is worth sending without a copy on this path, if any. Copying it would take at least twice as
/// long as the round trip for its receipt.
pub(super) fn least_bytes(path: Figures) -> Option<usize> {
    let round_trip = 2.0 * path.latency.as_secs_f64();
    (path.bandwidth >= COPY_RATE).then(|| LEAST_BYTES.max((2.0 * round_trip * COPY_RATE) as usize))
}

/// Returns how many bytes the socket has taken. The caller sends the rest in the usual way, which shows any lasting error.
/// More must follow, since the socket may hold back a packet that is not full.
pub(super) fn send(socket: &Socket, bytes: &[u8]) -> usize {
    let mut sent = 0;
    let error = sigpipe::suppressed(|| send_through_pipe(socket, bytes, &mut sent)).err();
    if matches!(error.as_ref().and_then(Errno::from_io_error), Some(Errno::PERM | Errno::NOSYS)) {
        IS_FORBIDDEN.store(true, Relaxed);
    }
    sent
}

fn send_through_pipe(socket: &Socket, bytes: &[u8], sent: &mut usize) -> io::Result<()> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    // This fails if the user's pipes hold all that they may. Copying is then faster than a tiny pipe.
    if fcntl_setpipe_size(&writer, PIPE_BYTES).is_err() {
        return Ok(());
    }
    let mut piped = 0;
    while *sent < bytes.len() {
        if piped == *sent {
            let rest = [IoSliceRaw::from_slice(&bytes[piped..])];
            // SAFETY: on a pipe's writing end the call only reads. The kernel keeps the pages alive for itself.
            #[allow(unsafe_code)]
            let count = unsafe { vmsplice(&writer, &rest, SpliceFlags::NONBLOCK) }?;
            piped += count;
        }
        *sent +=
            splice(&reader, None, socket, None, piped - *sent, SpliceFlags::NONBLOCK | SpliceFlags::MORE)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::{Ipv4Addr, TcpListener, TcpStream};
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_full_socket_takes_a_part_and_the_count_says_which() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let socket = Socket::from(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        socket.set_nonblocking(true).unwrap();
        socket.set_send_buffer_size(100_000).unwrap();
        let bytes: Vec<u8> = (0..8 << 20).map(|at: usize| (at / 7) as u8).collect();
        let sent = send(&socket, &bytes[3..]);
        assert!(sent < bytes.len() - 3 && (sent > 0 || !is_allowed()), "{sent}");
        drop(socket);

        let (mut receiver, mut received) = (listener.accept().unwrap().0, Vec::new());
        receiver.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        receiver.read_to_end(&mut received).unwrap();
        assert!(received == bytes[3..][..sent]);
    }

    #[test]
    fn only_a_fast_path_is_used_and_a_distant_one_for_longer_messages() {
        let least =
            |micros, gbit: f64| least_bytes(Figures::new(Duration::from_micros(micros), gbit * 125e6));
        assert_eq!(
            [least(5, 10.0), least(5, 25.0), least(250, 100.0)],
            [None, Some(LEAST_BYTES), Some(3_000_000)]
        );
    }
}
