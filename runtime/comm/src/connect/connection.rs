//! What `connect` yields. The rank at the other end has always proved that it is that rank of this job.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::byte_stream::Duplex;
use super::unix;

pub(crate) enum Incoming {
    /// A pair gets at most one, and then no other connection.
    Polled {
        peer: usize,
        connection: PolledConnection,
    },
    /// It replaces the pair's earlier ones, which came first and had lower epochs.
    Stream {
        peer: usize,
        connection: StreamConnection,
    },
    LimitersRequest(LimitersRequest),
}

/// The queue to the layer above. Sending fails only while the rank's runtime shuts down.
pub(super) type IncomingSender = mpsc::UnboundedSender<Incoming>;

/// A connection that the engine reads and writes itself, without tokio. It is never replaced.
pub(crate) enum PolledConnection {
    Shared(SharedFiles),
    /// Non-blocking, with `TCP_NODELAY`, outside tokio's reactor, and unread past the handshake.
    Tcp(Arc<socket2::Socket>),
    /// The same, with the keys for its records.
    #[cfg(feature = "quic")]
    Tls(Arc<socket2::Socket>, Box<tierlink_control::tls::Ciphers>),
}

/// What two ranks of one node exchange. The memory files start as zeros, and their sizes are sealed.
pub(crate) struct SharedFiles {
    /// Memory for these two alone.
    pub pair: OwnedFd,
    /// This rank's memory and the peer's, which each gives to all its peers on the node.
    pub own: Arc<OwnedFd>,
    pub peer: OwnedFd,
    /// The eventfd that wakes the peer.
    pub peer_bell: OwnedFd,
}

/// The sizes in bytes of the memory in [`SharedFiles`].
#[derive(Clone, Copy)]
pub(crate) struct SharedSizes {
    pub pair: usize,
    pub rank: usize,
}

/// A connection that tokio drives, and that a later one replaces if it breaks or a better route opens.
pub(crate) struct StreamConnection {
    /// Counts the pair's connections from 1.
    pub epoch: u64,
    pub(super) duplex: Duplex,
    /// Whether this rank chose the connection, and has yet to tell the peer.
    pub(super) must_confirm: bool,
}

impl StreamConnection {
    /// Completes the arbitration. What follows in both directions is the caller's.
    pub async fn confirm(mut self) -> Duplex {
        // If this fails, so does the caller's first use of the stream.
        if self.must_confirm
            && let Err(error) =
                self.duplex.writer.write(&mut [self.epoch.to_le_bytes().to_vec().into()]).await
        {
            tracing::info!(%error, "cannot confirm a connection");
        }
        self.duplex
    }
}

/// Another rank of an emulated site asks for the memory that holds the site's rate limiters.
pub(crate) struct LimitersRequest(pub(super) UnixStream);

impl LimitersRequest {
    pub async fn answer(self, memory: BorrowedFd<'_>) -> io::Result<()> {
        unix::send_files(&self.0, &[memory]).await
    }
}
