//! Reads and writes a stream's frames on one connection.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::Notify;

use super::envelope::StreamEnvelope;
use super::reconnect::Reconnector;
use super::resend::{Outgoing, Sender, Stream};
use super::statistics::Meter;
use crate::connect::{Duplex, Writer};
use crate::emulate::{ArrivalTimes, Egress, Emulator};

/// Smaller frames are copied next to their envelopes; larger ones go out from where they are.
const COPY_BYTES: usize = 2048;
/// Frames are gathered into one write until it has this size.
const BATCH_BYTES: usize = 128 << 10;

/// What the streams tell the layer above. A peer's `Opened` precedes its `Frame`s.
pub(crate) enum StreamEvent {
    Opened {
        peer: usize,
        sender: Sender,
    },
    Frame {
        peer: usize,
        frame: Bytes,
    },
    /// A sender that had no room has some.
    Room,
}

pub(super) type StreamEventHandler = Arc<dyn Fn(StreamEvent) + Send + Sync>;

/// The task that serves a stream for as long as the connection of `epoch` is the pair's.
pub(super) struct Transfer {
    pub peer: usize,
    pub epoch: u64,
    pub stream: Arc<Stream>,
    /// Notified when the stream has something to write.
    pub has_work: Arc<Notify>,
    pub reconnector: Reconnector,
    pub emulator: Arc<Emulator>,
    pub notify: StreamEventHandler,
}

impl Transfer {
    /// Runs until another connection takes over, and asks for one if this one breaks.
    pub async fn run(self, duplex: Duplex) {
        let work = async {
            tokio::select! {
                biased;
                Err(error) = self.read(duplex.reader) => tracing::info!(self.peer, %error, "cannot read"),
                Err(error) = self.write(duplex.writer) => tracing::info!(self.peer, %error, "cannot write"),
                never = self.reconnector.watch() => match never {},
            }
            self.reconnector.on_broken(&self.has_work).await;
        };
        tokio::select! {
            biased;
            () = self.reconnector.superseded() => {}
            () = work => {}
        }
    }

    async fn read(&self, reader: impl AsyncRead + Unpin) -> io::Result<Infallible> {
        let mut reader = BufReader::with_capacity(4096, reader);
        let stream = &*self.stream;
        loop {
            let StreamEnvelope { length, number, acknowledged, times } =
                StreamEnvelope::read(&mut reader, stream.is_delayed()).await?;
            self.reconnector.on_receive(number != 0);
            stream.acknowledge(acknowledged)?;
            self.announce_room();

            let mut frame = stream.buffers.take(length as usize).limit(length as usize);
            while frame.has_remaining_mut() {
                if reader.read_buf(&mut frame).await? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                self.reconnector.on_receive(true);
            }
            let frame = stream.buffers.freeze(frame.into_inner());
            if stream.receive(number, &frame)? {
                match stream.ingress.as_ref().zip(times) {
                    Some((ingress, times)) => ingress.push(frame, times),
                    None => (self.notify)(StreamEvent::Frame { peer: self.peer, frame }),
                }
            }
        }
    }

    async fn write(&self, mut writer: Writer) -> io::Result<Infallible> {
        let mut egress = Egress::to(&self.emulator, self.peer).await?;
        let mut chunks = Vec::new();
        // The envelopes and small frames since the last chunk.
        let mut copied = BytesMut::new();
        let mut meter = Meter::default();
        loop {
            let (mut batched, mut frame_bytes) = (0, 0);
            while let Some(Outgoing { number, acknowledged, frame, queued_at }) = self.stream.take(self.epoch)
            {
                let length = frame.len();
                let times = match &mut egress {
                    Some(egress) if number != 0 => Some(egress.transmit(length, queued_at)),
                    _ => self.stream.is_delayed().then(ArrivalTimes::default),
                };
                batched +=
                    StreamEnvelope { length: length as u32, number, acknowledged, times }.put(&mut copied);
                if length <= COPY_BYTES {
                    copied.put(frame);
                } else {
                    chunks.extend([copied.split().freeze(), frame]);
                }
                batched += length;
                frame_bytes += length;
                if batched >= BATCH_BYTES || egress.as_ref().is_some_and(Egress::is_busy) {
                    break;
                }
            }
            if batched == 0 {
                self.has_work.notified().await;
                continue;
            }
            if !copied.is_empty() {
                chunks.push(copied.split().freeze());
            }
            self.reconnector.on_send();
            let began = Instant::now();
            writer.write(&mut chunks).await?;
            meter.on_write(&mut self.stream.statistics.lock().traffic, &writer, began, frame_bytes);
            chunks.clear();
            self.announce_room();
            if let Some(egress) = &egress {
                egress.ready().await;
            }
        }
    }

    fn announce_room(&self) {
        if self.stream.room_opened() {
            (self.notify)(StreamEvent::Room);
        }
    }
}
