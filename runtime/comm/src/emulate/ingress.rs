//! The receiving half of a delayed link: it holds each frame until it is due.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc;

use super::egress::ArrivalTimes;
use super::emulator::{Direction, Emulator};
use crate::timer::now;

/// The longest seeded delay.
const MAX_JITTER: u64 = 2_000_000;

/// The queue of the frames that have come from one peer and are not yet due.
pub(crate) struct Ingress(mpsc::UnboundedSender<(Bytes, ArrivalTimes)>);

impl Ingress {
    /// Starts a task that passes each frame to `deliver`, in order. `None` where the job delays nothing between
    /// this rank and `peer`.
    pub fn start(
        emulator: &Arc<Emulator>,
        peer: usize,
        deliver: impl Fn(Bytes) + Send + 'static,
    ) -> Option<Self> {
        if !emulator.connector.policy().delays(peer) {
            return None;
        }
        let emulator = emulator.clone();
        let (sender, queue) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let pair = emulator.connector.pair(peer);
            tokio::select! {
                biased;
                () = pair.forgotten() => {}
                Err(error) = deliver_when_due(&emulator, peer, queue, deliver) => {
                    emulator.session.unreachable(peer, format!("cannot emulate the link: {error}"));
                }
            }
        });
        Some(Self(sender))
    }

    pub fn push(&self, frame: Bytes, mut times: ArrivalTimes) {
        if times.last_byte == 0 {
            // The delay is only the seeded one, which counts from now.
            times = ArrivalTimes { first_byte: 0, last_byte: now() };
        }
        // It fails only once the peer is forgotten.
        let _ = self.0.send((frame, times));
    }
}

async fn deliver_when_due(
    emulator: &Emulator,
    peer: usize,
    mut queue: mpsc::UnboundedReceiver<(Bytes, ArrivalTimes)>,
    deliver: impl Fn(Bytes),
) -> io::Result<()> {
    let timer = emulator.timer().await?;
    let limiter = emulator.limiter(peer, Direction::In).await?;
    let mut number = 0u64;
    let mut free_at = 0;
    while let Some((frame, times)) = queue.recv().await {
        let mut due = times.last_byte;
        if let Some(limiter) = &limiter {
            // Reserving the wire before the frame is here would hold up frames from nearer sites.
            timer.sleep_until(times.first_byte).await;
            free_at = limiter.reserve(frame.len(), times.first_byte.max(free_at)).end;
            due = due.max(free_at);
        }
        if let Some(seed) = emulator.session.settings().delay_seed {
            due = due.saturating_add(jitter((seed, peer, emulator.session.rank(), number)));
        }
        timer.sleep_until(due).await;
        deliver(frame);
        number += 1;
    }
    Ok(())
}

fn jitter(frame: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    frame.hash(&mut hasher);
    hasher.finish() % MAX_JITTER
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_the_same_delays_on_any_thread_and_another_seed_others() {
        let delays =
            |seed: u64| (0..100u64).map(|number| jitter((seed, 0usize, 1usize, number))).collect::<Vec<_>>();
        assert_eq!(delays(1), std::thread::spawn(move || delays(1)).join().unwrap());
        assert_ne!(delays(1), delays(2));
        assert!(delays(1).windows(2).any(|pair| pair[0] != pair[1]));
    }
}
