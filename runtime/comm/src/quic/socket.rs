//! The UDP socket under quinn, which reads a steady stream of datagrams in batches.
//!
//! Waking a thread costs several times what a packet does, and on a WAN packets come one by one. So once they stream in,
//! the socket leaves tokio's reactor and is read on a timer, as a network card moderates its interrupts. The first empty
//! read ends that, so a message that comes alone is never delayed.

use std::fmt;
use std::io::{self, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quinn::udp::{RecvMeta, Transmit, UdpSocketState};
use quinn::{AsyncUdpSocket, UdpPoller};
use tokio::io::Interest;

use crate::timer::{self, Timer};

/// The pause is at most this, and a sixteenth of the latency between the sites, which it then hardly adds to.
const LONGEST_PAUSE: Duration = Duration::from_millis(1);
const PAUSES_PER_LATENCY: u32 = 16;
/// A shorter pause saves less than its timer costs. It is also how long a full send buffer is left to drain.
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
/// So many packets in close succession are a stream.
const STREAM_PACKETS: usize = 16;
/// A pause gathers about so many, which is a quarter of what Linux's default receive buffer holds.
const BATCH_PACKETS: u32 = 48;

type Sleep = Pin<Box<dyn Future<Output = ()> + Send + Sync>>;

/// Decides when to pause.
struct Moderation {
    longest_pause: Duration,
    drained_at: Instant,
    /// The packets since the last gap, and since the socket was last empty.
    streak: usize,
    batch: usize,
}

impl Moderation {
    /// The socket is empty. Returns how long to leave it alone, if at all.
    fn on_drained(&mut self, now: Instant) -> Option<Duration> {
        let (elapsed, batch) =
            (now - std::mem::replace(&mut self.drained_at, now), std::mem::take(&mut self.batch));
        let has_gap = batch == 0 || elapsed > 2 * self.longest_pause * batch as u32;
        self.streak = if has_gap { 0 } else { self.streak.saturating_add(batch) };
        let pause = (elapsed * BATCH_PACKETS).checked_div(batch as u32)?.min(self.longest_pause);
        (self.streak >= STREAM_PACKETS && pause >= SHORTEST_PAUSE).then_some(pause)
    }
}

/// A second descriptor of the socket, by which its reader waits.
enum Waiter {
    Reactor(tokio::net::UdpSocket),
    /// With no timer, the pause is over and the socket is being read.
    Timer(UdpSocket, Option<Sleep>),
}

pub(super) struct Socket {
    socket: UdpSocket,
    state: UdpSocketState,
    timer: Arc<Timer>,
    /// The waiter is `None` only after the reactor has failed.
    reading: Mutex<(Moderation, Option<Waiter>)>,
    was_full: AtomicBool,
}

impl Socket {
    /// `latency` is the least to any other site, or zero if there is none.
    pub fn new(socket: UdpSocket, latency: Duration) -> io::Result<Self> {
        let longest_pause = (latency / PAUSES_PER_LATENCY).min(LONGEST_PAUSE);
        let moderation = Moderation { longest_pause, drained_at: Instant::now(), streak: 0, batch: 0 };
        Ok(Self {
            state: UdpSocketState::new((&socket).into())?,
            timer: Timer::start()?,
            reading: Mutex::new((moderation, Some(Waiter::Timer(socket.try_clone()?, None)))),
            socket,
            was_full: AtomicBool::new(false),
        })
    }

    fn sleep(&self, time: Duration) -> Sleep {
        let timer = self.timer.clone();
        Box::pin(async move { timer.sleep_until(timer::now() + time.as_nanos() as u64).await })
    }
}

impl AsyncUdpSocket for Socket {
    fn poll_recv(
        &self,
        context: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let (moderation, waiter) = &mut *self.reading.lock();
        loop {
            let mut receive = || self.state.recv((&self.socket).into(), buffers, meta);
            let received = match waiter.as_mut().ok_or(io::ErrorKind::NotConnected)? {
                Waiter::Reactor(socket) => {
                    ready!(socket.poll_recv_ready(context))?;
                    socket.try_io(Interest::READABLE, receive)
                }
                Waiter::Timer(_, pause) => {
                    if let Some(sleep) = pause {
                        ready!(sleep.as_mut().poll(context));
                        *pause = None;
                    }
                    receive()
                }
            };
            match received {
                Ok(count) => {
                    moderation.batch +=
                        meta[..count].iter().map(|it| it.len.div_ceil(it.stride.max(1))).sum::<usize>();
                    return Poll::Ready(Ok(count));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // These tell of earlier datagrams, and QUIC finds out for itself what became of them.
                Err(error) => {
                    tracing::debug!(%error, "cannot receive a datagram");
                    continue;
                }
            }
            let pause = moderation.on_drained(Instant::now()).map(|pause| self.sleep(pause));
            *waiter = match (waiter.take(), pause) {
                (Some(Waiter::Reactor(socket)), pause @ Some(_)) => {
                    Some(Waiter::Timer(socket.into_std()?, pause))
                }
                (Some(Waiter::Timer(socket, _)), None) => Some(Waiter::Reactor(socket.try_into()?)),
                (Some(Waiter::Timer(socket, _)), pause) => Some(Waiter::Timer(socket, pause)),
                (unchanged, _) => unchanged,
            };
        }
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        self.state.send((&self.socket).into(), transmit).inspect_err(|_| self.was_full.store(true, Relaxed))
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(WritePoller { socket: self, pause: None })
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.state.max_gso_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.state.gro_segments()
    }

    fn may_fragment(&self) -> bool {
        self.state.may_fragment()
    }
}

/// Paced writes seldom fill the send buffer, so a pause serves where one does.
struct WritePoller {
    socket: Arc<Socket>,
    pause: Option<Sleep>,
}

impl UdpPoller for WritePoller {
    fn poll_writable(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.socket.was_full.swap(false, Relaxed) {
            self.pause = Some(self.socket.sleep(SHORTEST_PAUSE));
        }
        if let Some(pause) = &mut self.pause {
            ready!(pause.as_mut().poll(context));
            self.pause = None;
        }
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.fmt(f)
    }
}

impl fmt::Debug for WritePoller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pauses in microseconds after so many packets, each batch so many microseconds after the last.
    fn pauses(longest: u64, batches: &[(u64, usize)]) -> Vec<Option<u128>> {
        let (mut now, longest_pause) = (Instant::now(), Duration::from_micros(longest));
        let mut moderation = Moderation { longest_pause, drained_at: now, streak: 0, batch: 0 };
        let pause = |&(gap, packets): &(u64, usize)| {
            now += Duration::from_micros(gap);
            moderation.batch = packets;
            moderation.on_drained(now).map(|pause| pause.as_micros())
        };
        batches.iter().map(pause).collect()
    }

    #[test]
    fn only_a_stream_is_paused_and_a_fast_one_briefly() {
        assert_eq!(pauses(1000, &[(20_000, 3); 50]), [None; 50]);
        let stream = [(120, 15), (120, 1), (1000, 8), (1000, 96), (100, 480), (1000, 0), (120, 1)];
        assert_eq!(pauses(1000, &stream), [None, Some(1000), Some(1000), Some(500), None, None, None]);
        assert_eq!(pauses(0, &stream), [None; 7]);
    }
}
