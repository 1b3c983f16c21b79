//! The sending half of a connection's stream, which paces what it hands to quinn.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use quinn::{Connection, SendStream};

use super::congestion::Flow;
use super::sharing::Pacer;

/// The bytes of UDP payload that a byte of the stream takes, with QUIC's headers and authentication tag.
pub(super) const QUIC_OVERHEAD: f64 = 1.022;
/// A smaller write does not wait behind bulk. It still uses up tokens, so what follows waits for it.
const SMALL_BYTES: usize = 4 << 10;

/// How often a writer looks whether a flood's losses have been resent. It is the resolution of tokio's timers.
const RESEND_POLL: Duration = Duration::from_millis(1);

pub(crate) struct Writer {
    connection: Connection,
    stream: SendStream,
    flow: Arc<Flow>,
    pacer: Option<Arc<Pacer>>,
    /// The most unacknowledged bytes that quinn was last told to hold.
    send_window: u64,
}

impl Writer {
    pub(super) fn new(connection: Connection, stream: SendStream, flow: Arc<Flow>) -> Self {
        Self { connection, stream, flow, pacer: None, send_window: 0 }
    }

    /// Makes this connection one of those to a site.
    pub fn pace_by(&mut self, pacer: Arc<Pacer>) {
        self.flow.path.get_or_init(|| pacer.path.clone());
        self.pacer = Some(pacer);
    }

    pub fn statistics(&self) -> quinn::PathStats {
        self.connection.stats().path
    }

    pub async fn write(&mut self, mut chunks: &mut [Bytes]) -> io::Result<()> {
        let Some(pacer) = self.pacer.clone().filter(|_| self.flow.paced_path().is_some()) else {
            return self.write_now(chunks).await;
        };
        let (now, bytes) = (Instant::now(), chunks.iter().map(Bytes::len).sum::<usize>());
        if bytes < SMALL_BYTES && pacer.path.with(|path| path.wait(now) < path.pace(now).burst) {
            pacer.path.on_send(now, QUIC_OVERHEAD * bytes as f64);
            return self.write_now(chunks).await;
        }
        let mut piece = Vec::new();
        while !chunks.is_empty() {
            let (most, mut bytes) = (pacer.path.with(|path| path.piece_bytes(Instant::now())), 0);
            while let Some(chunk) = chunks.first_mut().filter(|_| bytes < most) {
                let part = chunk.split_to(chunk.len().min(most - bytes));
                bytes += part.len();
                piece.push(part);
                if chunk.is_empty() {
                    chunks = &mut chunks[1..];
                }
            }
            while self.flow.is_resending(Instant::now()) {
                tokio::time::sleep(RESEND_POLL).await;
            }
            pacer.admit(QUIC_OVERHEAD * bytes as f64).await;
            self.write_now(&mut piece).await?;
            piece.clear();
        }
        Ok(())
    }

    async fn write_now(&mut self, chunks: &mut [Bytes]) -> io::Result<()> {
        let wanted = self.flow.send_window();
        if wanted.abs_diff(self.send_window) > wanted / 16 {
            self.send_window = wanted;
            self.connection.set_send_window(wanted);
        }
        Ok(self.stream.write_all_chunks(chunks).await?)
    }
}
