//! The signals that launcher and agent take in order to pass them on.
//!
//! SIGINT and SIGTERM reach the ranks and all that they have started, except in other sessions. For SIGHUP a
//! process gets SIGTERM, unless it has a handler for SIGHUP alone. One of these three, sent to an agent, ends
//! the job with status 1. In a job that survives losses it ends only that node's ranks, and the node counts
//! as lost.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::os;

/// What batch systems send to say that a job's time is nearly up. They end no job, and reach only the processes that
/// have a handler for them.
pub(crate) const WARNINGS: [i32; 4] = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGURG, libc::SIGXCPU];

/// Some signals, taken over for the rest of this process's life.
pub(crate) struct Listener(Vec<(i32, Signal)>);

impl Listener {
    /// Also unblocks them on this thread, since a parent may have left them blocked.
    pub(crate) fn new(numbers: impl IntoIterator<Item = i32>) -> io::Result<Self> {
        let listen = |number| {
            let stream = signal(SignalKind::from_raw(number))?;
            os::unblock(number);
            Ok((number, stream))
        };
        numbers.into_iter().map(listen).collect::<io::Result<_>>().map(Self)
    }

    /// The next signal; of several that are waiting, the one named first. Cancel safe.
    pub(crate) async fn next(&mut self) -> i32 {
        poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            let ready =
                streams.find_map(|(number, stream)| stream.poll_recv(context).is_ready().then_some(*number));
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
