//! Moves a channel's frames over one connection, and notices when that connection stops working.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Notify;

use super::channel::{Channel, Outgoing};
use super::emulate::{Passage, Uplink};
use super::greeting::Io;
use super::hub::Hub;
use super::pair::Pair;
use super::{Event, dial, lull};

/// The engine's largest payload, with room for its own header.
const MAX_FRAME_BYTES: usize = (1 << 20) + 4096;
/// Smaller frames are copied next to their envelopes; larger ones go out from where they are.
const COPY_BYTES: usize = 2048;
const BATCH_BYTES: usize = 128 << 10;
/// While frames flow, the receiver answers at least once in each tick.
const TICK: Duration = Duration::from_millis(200);
/// Ticks without an answer, beyond a few round trips, after which another connection is sought.
const SILENT_TICKS: u32 = 8;

/// A connection on which the peer has proved itself.
pub(super) struct Carrier {
    pub(super) source: Box<dyn AsyncRead + Unpin + Send>,
    pub(super) sink: Sink,
}

pub(super) enum Sink {
    Stream(Box<dyn AsyncWrite + Unpin + Send>),
    #[cfg(feature = "quic")]
    Quic(super::quic::Sender),
}

impl Carrier {
    pub(super) fn over(stream: Box<dyn Io>) -> Self {
        let (source, sink) = tokio::io::split(stream);
        Self { source: Box::new(source), sink: Sink::Stream(Box::new(sink)) }
    }
}

impl Sink {
    pub(super) async fn write(&mut self, chunks: &mut [Bytes]) -> io::Result<()> {
        match self {
            Self::Stream(stream) => {
                let mut slices: Vec<_> = chunks.iter().map(|chunk| IoSlice::new(chunk)).collect();
                let mut left = &mut slices[..];
                while !left.is_empty() {
                    match stream.write_vectored(left).await? {
                        0 => return Err(io::ErrorKind::WriteZero.into()),
                        written => IoSlice::advance_slices(&mut left, written),
                    }
                }
                stream.flush().await
            }
            #[cfg(feature = "quic")]
            Self::Quic(sender) => sender.write(chunks).await,
        }
    }
}

/// What precedes each frame. Source, destination and epoch are the carrier's, agreed when it was chosen.
struct Envelope {
    length: u32,
    /// 0 for a bare acknowledgement.
    number: u64,
    acknowledged: u64,
    passage: Passage,
}

impl Envelope {
    const BYTES: usize = 36;

    fn put(&self, buffer: &mut BytesMut) {
        buffer.put_u32_le(self.length);
        for word in [self.number, self.acknowledged, self.passage.first_byte, self.passage.last_byte] {
            buffer.put_u64_le(word);
        }
    }

    fn parse(bytes: &[u8; Self::BYTES]) -> io::Result<Self> {
        let mut bytes = &bytes[..];
        let length = bytes.get_u32_le();
        if length as usize > MAX_FRAME_BYTES {
            return Err(io::Error::other(format!("a frame claims {length} bytes")));
        }
        let [number, acknowledged, first_byte, last_byte] = std::array::from_fn(|_| bytes.get_u64_le());
        Ok(Self { length, number, acknowledged, passage: Passage { first_byte, last_byte } })
    }
}

/// A carrier's time in charge of a channel.
pub(super) struct Shift {
    hub: Arc<Hub>,
    peer: usize,
    pair: Arc<Pair>,
    channel: Arc<Channel>,
    epoch: u64,
    has_work: Arc<Notify>,
    /// Starts the ticks, which stop on an idle link.
    stirred: Notify,
    heard_anything: AtomicBool,
    heard_data: AtomicBool,
}

impl Shift {
    pub(super) fn begin(hub: Arc<Hub>, peer: usize, channel: Arc<Channel>, epoch: u64) -> Self {
        Self {
            pair: hub.pair(peer),
            has_work: channel.attach(epoch),
            stirred: Notify::new(),
            heard_anything: AtomicBool::new(false),
            heard_data: AtomicBool::new(false),
            hub,
            peer,
            channel,
            epoch,
        }
    }

    /// Runs until another carrier takes over, and asks for one if this one breaks.
    pub(super) async fn run(self, carrier: Carrier) {
        let work = async {
            tokio::select! {
                biased;
                _ = self.read(carrier.source) => {}
                _ = self.write(carrier.sink) => {}
                never = self.watch() => match never {},
            }
            self.pair.set_health(self.epoch, false);
            // A peer that has finished closes its end. Only a frame to deliver is a reason to dial.
            while !self.channel.awaits_acknowledgement() {
                self.has_work.notified().await;
            }
            dial::start(&self.hub, self.peer);
        };
        tokio::select! {
            biased;
            () = self.pair.superseded(self.epoch) => {}
            () = work => {}
        }
    }

    async fn read(&self, source: impl AsyncRead + Unpin) -> io::Result<Infallible> {
        let mut source = BufReader::with_capacity(4096, source);
        let link = self.hub.policy.figures(self.peer);
        loop {
            let mut envelope = [0; Envelope::BYTES];
            source.read_exact(&mut envelope).await?;
            let Envelope { length, number, acknowledged, passage } = Envelope::parse(&envelope)?;
            self.heard(number != 0);
            self.channel.acknowledge(acknowledged)?;
            self.announce_room();

            let mut frame = self.hub.spares.take(length as usize).limit(length as usize);
            while frame.has_remaining_mut() {
                if source.read_buf(&mut frame).await? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                self.heard(true);
                if self.channel.delay.is_none() {
                    lull::expect(frame.remaining_mut(), link);
                }
            }
            let frame = self.hub.spares.lend(frame.into_inner());
            if self.channel.receive(number, &frame)? {
                match &self.channel.delay {
                    Some(delay) => delay.arrive(frame, passage),
                    None => (self.hub.events)(Event::Frame { peer: self.peer, frame }),
                }
            }
        }
    }

    async fn write(&self, mut sink: Sink) -> io::Result<Infallible> {
        let mut uplink = match &self.channel.delay {
            Some(delay) => delay.uplink(&self.hub).await?,
            None => None,
        };
        let (mut chunks, mut small) = (Vec::new(), BytesMut::new());
        loop {
            let mut batched = 0;
            while let Some(Outgoing { number, acknowledged, frame, queued_at }) =
                self.channel.take(self.epoch)
            {
                let length = frame.len();
                let passage = match &mut uplink {
                    Some(uplink) if number != 0 => uplink.depart(length, queued_at),
                    _ => Passage::default(),
                };
                Envelope { length: length as u32, number, acknowledged, passage }.put(&mut small);
                if length <= COPY_BYTES {
                    small.put(frame);
                } else {
                    chunks.extend([small.split().freeze(), frame]);
                }
                batched += Envelope::BYTES + length;
                if batched >= BATCH_BYTES || uplink.as_ref().is_some_and(Uplink::is_busy) {
                    break;
                }
            }
            if batched == 0 {
                self.has_work.notified().await;
                continue;
            }
            chunks.extend((!small.is_empty()).then(|| small.split().freeze()));
            self.stirred.notify_one();
            sink.write(&mut chunks).await?;
            chunks.clear();
            self.announce_room();
            if let Some(uplink) = &uplink {
                uplink.freed().await;
            }
        }
    }

    /// Answers the peer's frames once a tick, and dials again when ours go unanswered. This carrier keeps
    /// trying meanwhile. Counting ticks instead of time means that our own suspension is not held against it.
    async fn watch(&self) -> Infallible {
        let round_trips = 8 * self.hub.policy.figures(self.peer).latency;
        let limit = SILENT_TICKS + round_trips.div_duration_f32(TICK) as u32;
        let mut silent = 0;
        loop {
            if !self.channel.awaits_acknowledgement() {
                self.stirred.notified().await;
            }
            tokio::time::sleep(TICK).await;
            if self.heard_data.swap(false, Relaxed) {
                self.channel.acknowledge_soon();
            }
            if self.heard_anything.swap(false, Relaxed) || !self.channel.awaits_acknowledgement() {
                silent = 0;
                self.pair.set_health(self.epoch, true);
            } else if !self.hub.policy.one_machine() {
                silent += 1;
                if silent == limit {
                    self.pair.set_health(self.epoch, false);
                    dial::start(&self.hub, self.peer);
                }
            }
        }
    }

    fn heard(&self, data: bool) {
        self.heard_anything.store(true, Relaxed);
        if data && !self.heard_data.swap(true, Relaxed) {
            self.stirred.notify_one();
        }
    }

    fn announce_room(&self) {
        if self.channel.room_opened() {
            (self.hub.events)(Event::Room);
        }
    }
}

/// For the fuzz target: reads `input` into a channel that has sent two frames. Returns how many frames arrived.
#[cfg(any(test, fuzzing))]
pub fn envelopes(mut input: &[u8]) -> io::Result<usize> {
    let figures = tierlink_topology::Figures::new(Duration::ZERO, 1e6);
    let (outlet, mut arrived) = (super::Outlet(Arc::new(Channel::new(figures, None, Default::default()))), 0);
    outlet.0.attach(1);
    (0..2).for_each(|_| outlet.send(Bytes::from_static(b"frame")));
    while let Some((envelope, rest)) = input.split_first_chunk() {
        let Envelope { length, number, acknowledged, .. } = Envelope::parse(envelope)?;
        let frame;
        (frame, input) = rest.split_at_checked(length as usize).ok_or(io::ErrorKind::UnexpectedEof)?;
        outlet.0.acknowledge(acknowledged)?;
        arrived += usize::from(outlet.0.receive(number, &Bytes::copy_from_slice(frame))?);
        outlet.0.take(1);
    }
    Ok(arrived)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_length_is_refused_before_anything_is_allocated() {
        assert!(Envelope::parse(&[0xff; Envelope::BYTES]).is_err());
    }
}
