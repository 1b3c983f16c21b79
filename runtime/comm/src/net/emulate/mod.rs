//! Holds frames back as the topology's network would, or at random from a seed.
//!
//! A frame takes its turn on the wire out of the sender's site, cluster or node, travels for the latency,
//! and takes its turn on the wire into the receiver's. The bytes themselves cross at once, with the times
//! written on them. Turns are counted from when a frame was due, not from when a task got to run, so a
//! busy machine makes single frames late without slowing the link.

mod alarm;
mod limiters;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tierlink_topology::Level;
use tokio::sync::{OnceCell, mpsc};

use self::alarm::{Alarm, now};
use self::limiters::Limiters;
use super::greeting::{Purpose, Stream};
use super::hub::Hub;
use super::{Event, reach, unix};

/// How far ahead a sender books its wire, in nanoseconds: further would shut other ranks out.
const BOOK_AHEAD: u64 = 500_000;
/// The longest seeded delay, in nanoseconds.
const MAX_JITTER: u64 = 2_000_000;

/// When a frame reaches the receiver's wire, on the machine's clock.
#[derive(Clone, Copy, Default)]
pub(super) struct Passage {
    pub(super) first_byte: u64,
    pub(super) last_byte: u64,
}

/// What a rank's delayed channels share. Nothing is made until one of them needs it.
#[derive(Default)]
pub(super) struct Emulator {
    alarm: OnceCell<Arc<Alarm>>,
    limiters: OnceCell<Arc<Limiters>>,
}

impl Emulator {
    async fn alarm(&self) -> io::Result<&Arc<Alarm>> {
        self.alarm.get_or_try_init(async || Alarm::start()).await
    }

    pub(super) async fn limiters(&self, hub: &Hub) -> io::Result<&Arc<Limiters>> {
        self.limiters.get_or_try_init(async || site_limiters(hub).await.map(Arc::new)).await
    }
}

/// Gets the limiters from the site's first rank that is not lost, or makes them if that is this one.
async fn site_limiters(hub: &Hub) -> io::Result<Limiters> {
    let topology = hub.session.placement().topology();
    let wires = 2 * (1 + topology.clusters().len() + topology.nodes().len());
    for keeper in (0..hub.rank()).filter(|&rank| hub.policy.level(rank).is_some()) {
        let fetch = async {
            loop {
                if let Ok(Stream::Unix(stream)) = reach::by_unix(hub, keeper, Purpose::Limiters).await
                    && let Ok([memory]) = unix::receive_files(&stream).await
                {
                    return memory;
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let pair = hub.pair(keeper);
        tokio::select! {
            biased;
            () = pair.forgotten() => {}
            memory = fetch => return Limiters::map(memory, wires),
        }
    }
    Limiters::create(wires)
}

/// One direction of the wire that joins this rank's site, cluster or node to the peer's.
struct Wire {
    limiters: Arc<Limiters>,
    index: usize,
    bandwidth: f64,
}

impl Wire {
    /// `None` where the pair is not emulated.
    async fn to(hub: &Hub, peer: usize, outwards: bool) -> io::Result<Option<Self>> {
        if !hub.policy.emulates(peer) {
            return Ok(None);
        }
        let placement = hub.session.placement();
        let (topology, here) = (placement.topology(), placement.location(hub.rank()));
        let (site, cluster) = (here.index(Level::Site), here.index(Level::Cluster));
        let (port, figures) = match hub.policy.level(peer) {
            None => (0, topology.uplink(site)),
            Some(Level::Site) => (1 + cluster, topology.site_network(site)),
            Some(_) => {
                (1 + topology.clusters().len() + here.index(Level::Node), topology.cluster_network(cluster))
            }
        };
        let limiters = hub.emulator.limiters(hub).await?.clone();
        Ok(Some(Self { limiters, index: 2 * port + usize::from(outwards), bandwidth: figures.bandwidth }))
    }

    /// When `bytes` that are ready at `earliest` start and end their turn.
    fn reserve(&self, bytes: usize, earliest: u64) -> (u64, u64) {
        let duration = nanoseconds_for(bytes, self.bandwidth);
        let start = self.limiters.reserve(self.index, earliest, duration);
        (start, start.saturating_add(duration))
    }
}

fn nanoseconds_for(bytes: usize, bandwidth: f64) -> u64 {
    (bytes as f64 * 1e9 / bandwidth) as u64
}

/// The sending half of an emulated channel.
pub(super) struct Uplink {
    wire: Wire,
    alarm: Arc<Alarm>,
    latency: u64,
    /// That of the whole path, which may be less than the wire's.
    bandwidth: f64,
    /// When this channel's last frame has left.
    free_at: u64,
}

impl Uplink {
    pub(super) fn depart(&mut self, bytes: usize, queued_at: u64) -> Passage {
        let (start, end) = self.wire.reserve(bytes, queued_at.max(self.free_at));
        self.free_at = end.max(start.saturating_add(nanoseconds_for(bytes, self.bandwidth)));
        Passage {
            first_byte: start.saturating_add(self.latency),
            last_byte: self.free_at.saturating_add(self.latency),
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.free_at > now() + BOOK_AHEAD
    }

    pub(super) async fn freed(&self) {
        self.alarm.sleep_until(self.free_at.saturating_sub(BOOK_AHEAD)).await;
    }
}

/// The delay on one channel.
pub(super) struct Delay {
    peer: usize,
    arrivals: mpsc::UnboundedSender<(Bytes, Passage)>,
}

impl Delay {
    /// `None` where the job delays nothing between this rank and `peer`.
    pub(super) fn start(hub: &Arc<Hub>, peer: usize) -> Option<Self> {
        if !hub.policy.delays(peer) {
            return None;
        }
        let (hub, (arrivals, arrived)) = (hub.clone(), mpsc::unbounded_channel());
        tokio::spawn(async move {
            let pair = hub.pair(peer);
            tokio::select! {
                biased;
                () = pair.forgotten() => {}
                Err(error) = deliver(&hub, peer, arrived) => {
                    hub.session.unreachable(peer, format!("cannot emulate the link: {error}"));
                }
            }
        });
        Some(Self { peer, arrivals })
    }

    pub(super) fn now(&self) -> u64 {
        now()
    }

    /// `None` where the delay is only the seeded one, which the receiver applies.
    pub(super) async fn uplink(&self, hub: &Hub) -> io::Result<Option<Uplink>> {
        let Some(wire) = Wire::to(hub, self.peer, true).await? else { return Ok(None) };
        let (alarm, path) = (hub.emulator.alarm().await?.clone(), hub.policy.figures(self.peer));
        Ok(Some(Uplink {
            wire,
            alarm,
            latency: path.latency.as_nanos() as u64,
            bandwidth: path.bandwidth,
            free_at: 0,
        }))
    }

    pub(super) fn arrive(&self, frame: Bytes, passage: Passage) {
        let passage =
            if passage.last_byte == 0 { Passage { first_byte: 0, last_byte: now() } } else { passage };
        // It fails only once the peer is forgotten.
        let _ = self.arrivals.send((frame, passage));
    }
}

async fn deliver(
    hub: &Hub,
    peer: usize,
    mut arrived: mpsc::UnboundedReceiver<(Bytes, Passage)>,
) -> io::Result<()> {
    let (alarm, downlink) = (hub.emulator.alarm().await?, Wire::to(hub, peer, false).await?);
    let (mut number, mut free_at) = (0u64, 0);
    while let Some((frame, passage)) = arrived.recv().await {
        let mut due = passage.last_byte;
        if let Some(downlink) = &downlink {
            // Booking before the frame is here would hold up frames from nearer sites.
            alarm.sleep_until(passage.first_byte).await;
            (_, free_at) = downlink.reserve(frame.len(), passage.first_byte.max(free_at));
            due = due.max(free_at);
        }
        if let Some(seed) = hub.session.settings().delay_seed {
            due = due.saturating_add(jitter((seed, peer, hub.rank(), number)));
        }
        alarm.sleep_until(due).await;
        (hub.events)(Event::Frame { peer, frame });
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
