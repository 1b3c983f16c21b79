//! The sending half of a connection's stream, which paces what it hands to quinn.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use quinn::{Connection, SendStream};

use super::pacer::TIMER_TICK;
use super::path::PathState;

/// A smaller write goes at once. It still uses up tokens, so what follows waits for it.
const PACED_BYTES: usize = 4 << 10;
/// A chunk is not cut finer than this, which is nearly a full packet.
pub(super) const LEAST_PIECE_BYTES: usize = 1400;

/// The most unacknowledged bytes that quinn may hold. That keeps the congestion window full and no more: what waits
/// in quinn's buffer has passed our pacer, and no small message can overtake it.
pub(super) fn send_window_for(congestion_window: u64) -> u64 {
    congestion_window * 9 / 8 + (32 << 10)
}

pub(crate) struct Writer {
    connection: Connection,
    stream: SendStream,
    path: Arc<PathState>,
    /// The most unacknowledged bytes that quinn was last told to hold.
    send_window: u64,
}

impl Writer {
    pub(super) fn new(connection: Connection, stream: SendStream, path: Arc<PathState>) -> Self {
        Self { connection, stream, path, send_window: 0 }
    }

    /// Gives congestion control the topology's bandwidths, of this path and of the site's uplink.
    pub fn set_stated_bandwidths(&self, path: f64, uplink: f64) {
        self.path.set_stated_bandwidths(path, uplink);
    }

    pub async fn write(&mut self, chunks: &mut [Bytes]) -> io::Result<()> {
        for group in chunks.split_inclusive_mut(|chunk| chunk.len() >= PACED_BYTES) {
            let bytes = group.iter().map(Bytes::len).sum();
            if bytes < PACED_BYTES {
                self.path.reserve(Instant::now(), bytes);
                self.write_now(group).await?;
                continue;
            }
            let piece_bytes = self.path.piece_bytes().max(LEAST_PIECE_BYTES);
            if bytes <= piece_bytes {
                self.wait_for(bytes).await;
                self.write_now(group).await?;
                continue;
            }
            for chunk in group {
                while !chunk.is_empty() {
                    let piece = chunk.split_to(piece_bytes.min(chunk.len()));
                    self.wait_for(piece.len()).await;
                    self.write_now(&mut [piece]).await?;
                }
            }
        }
        Ok(())
    }

    async fn wait_for(&self, bytes: usize) {
        let mut now = Instant::now();
        let due = self.path.reserve(now, bytes);
        while now < due {
            // Tokio rounds both the deadline and the wait up to a tick. Aiming a tick early avoids a wait of two,
            // after which the burst would be twice as long.
            let early = due.checked_sub(TIMER_TICK).map_or(now, |early| early.max(now));
            tokio::time::sleep_until(early.into()).await;
            now = Instant::now();
        }
    }

    async fn write_now(&mut self, chunks: &mut [Bytes]) -> io::Result<()> {
        let wanted = send_window_for(self.path.congestion_window());
        if wanted.abs_diff(self.send_window) > wanted / 16 {
            self.send_window = wanted;
            self.connection.set_send_window(wanted);
        }
        Ok(self.stream.write_all_chunks(chunks).await?)
    }
}
