//! The state of a stream, which is apart from any connection. No I/O.
//!
//! Frames are numbered from 1 and kept until the peer acknowledges them. A new connection starts again at
//! the oldest frame that is kept, and the receiver drops the numbers that it has seen.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;
use tierlink_topology::Figures;
use tokio::sync::Notify;

use super::buffer_pool::BufferPool;
use super::statistics::Statistics;
use crate::emulate::Ingress;
use crate::timer;

/// Received bytes that are acknowledged at once; fewer wait for a frame going back, or for a tick.
const ACKNOWLEDGE_BYTES: usize = 512 << 10;
/// What keeping a frame costs beyond its bytes, so that empty frames fill the window too.
const FRAME_OVERHEAD: usize = 64;

/// The engine's end of a stream.
pub(crate) struct Sender(pub(super) Arc<Stream>);

impl Sender {
    /// Queues the frame of so many bytes that `fill` appends to an empty buffer.
    pub fn send_with(&self, bytes: usize, fill: impl FnOnce(&mut Vec<u8>)) {
        let mut frame = self.0.buffers.take(bytes);
        fill(&mut frame);
        self.send(self.0.buffers.freeze(frame));
    }

    /// Queues a frame of at most 1 MiB. Never blocks or fails, even without room.
    pub(in crate::link) fn send(&self, frame: Bytes) {
        let queued_at = if self.0.is_delayed() { timer::now() } else { 0 };
        let mut state = self.0.state.lock();
        if state.closed {
            return;
        }
        let writer = (state.unsent_bytes == 0).then(|| state.writer.clone());
        state.unsent_bytes += cost(&frame);
        state.kept_bytes += cost(&frame);
        state.kept.push_back((frame, queued_at));
        drop(state);
        if let Some(writer) = writer {
            writer.notify_one();
        }
    }

    /// After `false`, an event tells when there is room again.
    pub fn has_room(&self) -> bool {
        let mut state = self.0.state.lock();
        let has_room = self.0.has_room(&state);
        state.room_wanted |= !has_room;
        has_room
    }

    /// A send that lacked credit at `since` may go now.
    pub fn note_credit_wait(&self, since: Instant) {
        self.0.statistics.lock().on_credit_wait(since);
    }

    /// A stream of epoch 1 that no task serves.
    #[cfg(any(test, fuzzing))]
    pub(super) fn unconnected() -> Self {
        let stream = Stream::new(Figures::new(std::time::Duration::ZERO, 1e6), None, BufferPool::default());
        stream.attach(1);
        Self(Arc::new(stream))
    }

    #[cfg(test)]
    pub(in crate::link) fn keeps_frames(&self) -> bool {
        self.0.awaits_acknowledgement()
    }
}

pub(super) struct Stream {
    state: Mutex<State>,
    /// Short, so that a small message does not queue behind much bulk data.
    unsent_limit: usize,
    kept_limit: usize,
    /// Where arriving frames wait, on a link that is delayed.
    pub ingress: Option<Ingress>,
    pub buffers: BufferPool,
    pub statistics: Mutex<Statistics>,
}

#[derive(Default)]
struct State {
    /// Frames `acknowledged + 1..`, each with the time at which the engine queued it if the link is delayed.
    kept: VecDeque<(Bytes, u64)>,
    acknowledged: u64,
    /// The last frame given to the present connection; never under `acknowledged`.
    sent: u64,
    kept_bytes: usize,
    unsent_bytes: usize,
    room_wanted: bool,
    received: u64,
    unacknowledged_bytes: usize,
    acknowledgement_due: bool,
    epoch: u64,
    writer: Arc<Notify>,
    closed: bool,
}

/// A frame on its way out. Number 0 is a bare acknowledgement.
pub(super) struct Outgoing {
    pub number: u64,
    pub acknowledged: u64,
    pub frame: Bytes,
    pub queued_at: u64,
}

fn cost(frame: &Bytes) -> usize {
    frame.len() + FRAME_OVERHEAD
}

impl Stream {
    pub fn new(path: Figures, ingress: Option<Ingress>, buffers: BufferPool) -> Self {
        let bytes_in = |seconds: f64| (path.bandwidth * seconds) as usize;
        Self {
            state: Mutex::default(),
            unsent_limit: bytes_in(0.004).clamp(256 << 10, 1 << 20),
            // Generous, since the topology may understate the bandwidth or the latency.
            kept_limit: bytes_in(8.0 * path.latency.as_secs_f64()).clamp(32 << 20, 1 << 30),
            ingress,
            buffers,
            statistics: Mutex::default(),
        }
    }

    pub fn is_delayed(&self) -> bool {
        self.ingress.is_some()
    }

    /// Rewinds for the connection of `epoch`, and returns what is notified when there is something to `take`.
    pub fn attach(&self, epoch: u64) -> Arc<Notify> {
        let mut state = self.state.lock();
        state.epoch = epoch;
        state.sent = state.acknowledged;
        state.unsent_bytes = state.kept_bytes;
        state.acknowledgement_due = state.received > 0;
        state.writer = Arc::default();
        state.writer.clone()
    }

    /// The next thing for the connection of `epoch` to write.
    pub fn take(&self, epoch: u64) -> Option<Outgoing> {
        let mut state = self.state.lock();
        if state.epoch != epoch {
            return None;
        }
        let (number, frame, queued_at) =
            match state.kept.get((state.sent - state.acknowledged) as usize).cloned() {
                Some((frame, queued_at)) => {
                    state.sent += 1;
                    state.unsent_bytes -= cost(&frame);
                    (state.sent, frame, queued_at)
                }
                None if state.acknowledgement_due => (0, Bytes::new(), 0),
                None => return None,
            };
        state.acknowledgement_due = false;
        state.unacknowledged_bytes = 0;
        Some(Outgoing { number, acknowledged: state.received, frame, queued_at })
    }

    /// Lets go of the frames up to `number`, which the peer has.
    pub fn acknowledge(&self, number: u64) -> io::Result<()> {
        let mut state = self.state.lock();
        while state.acknowledged < number && !state.closed {
            let (frame, _) = state
                .kept
                .pop_front()
                .ok_or_else(|| io::Error::other("a frame was acknowledged before it was sent"))?;
            state.acknowledged += 1;
            state.kept_bytes -= cost(&frame);
            if state.sent < state.acknowledged {
                state.sent += 1;
                state.unsent_bytes -= cost(&frame);
            }
        }
        Ok(())
    }

    /// Notes an arrival, and says whether it is the next frame and not one seen before.
    pub fn receive(&self, number: u64, frame: &Bytes) -> io::Result<bool> {
        let mut state = self.state.lock();
        if number <= state.received || state.closed {
            return Ok(false);
        }
        if number != state.received + 1 {
            return Err(io::Error::other("a frame is missing"));
        }
        state.received = number;
        state.unacknowledged_bytes += cost(frame);
        if state.unacknowledged_bytes >= ACKNOWLEDGE_BYTES {
            state.acknowledgement_due = true;
            state.writer.notify_one();
        }
        Ok(true)
    }

    /// Has the connection send an acknowledgement, which also tells the peer that it is being heard.
    pub fn acknowledge_soon(&self) {
        let mut state = self.state.lock();
        state.acknowledgement_due = true;
        state.writer.notify_one();
    }

    /// True once each time that the engine was refused and there is room again.
    pub fn room_opened(&self) -> bool {
        let mut state = self.state.lock();
        let opened = state.room_wanted && self.has_room(&state);
        state.room_wanted &= !opened;
        opened
    }

    pub fn awaits_acknowledgement(&self) -> bool {
        !self.state.lock().kept.is_empty()
    }

    /// Drops what is kept, and from now on all that is sent or received.
    pub fn close(&self) {
        *self.state.lock() = State { closed: true, ..State::default() };
    }

    fn has_room(&self, state: &State) -> bool {
        state.unsent_bytes < self.unsent_limit && state.kept_bytes < self.kept_limit
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn room_is_announced_once_after_a_refusal() {
        let sender = Sender::unconnected();
        sender.send(vec![0; 1 << 20].into());
        assert!(!sender.has_room() && !sender.0.room_opened());
        sender.0.take(1).unwrap();
        assert!(sender.0.room_opened() && !sender.0.room_opened());
    }

    #[test]
    fn impossible_numbers_are_errors() {
        assert!(Sender::unconnected().0.acknowledge(1).is_err());
        assert!(Sender::unconnected().0.receive(2, &Bytes::new()).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn frames_arrive_once_and_in_order_across_resets(steps in prop::collection::vec(0..9u8, 0..300)) {
            let (sender, receiver) = (Sender::unconnected(), Sender::unconnected().0);
            let (mut wire, mut delivered) = (VecDeque::new(), Vec::new());
            let (mut epoch, mut queued) = (1, 0u32);
            // After the random steps, enough undisturbed ones to drain.
            for step in steps.into_iter().chain([2, 4, 7].repeat(300)) {
                match step {
                    0 | 1 => {
                        sender.send(queued.to_le_bytes().to_vec().into());
                        queued += 1;
                    }
                    2 | 3 => wire.extend(sender.0.take(epoch)),
                    4..=6 => {
                        if let Some(Outgoing { number, frame, .. }) = wire.pop_front()
                            && receiver.receive(number, &frame).unwrap()
                        {
                            delivered.push(u32::from_le_bytes(frame[..].try_into().unwrap()));
                        }
                    }
                    7 => {
                        receiver.acknowledge_soon();
                        sender.0.acknowledge(receiver.take(1).unwrap().acknowledged).unwrap();
                    }
                    _ => {
                        wire.clear();
                        epoch += 1;
                        sender.0.attach(epoch);
                    }
                }
            }
            prop_assert_eq!(delivered, (0..queued).collect::<Vec<_>>());
            prop_assert!(!sender.0.awaits_acknowledgement());
        }
    }
}
