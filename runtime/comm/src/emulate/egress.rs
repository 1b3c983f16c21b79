//! The sending half of an emulated link: it works out when each frame would arrive.

use std::io;
use std::sync::Arc;

use super::emulator::{Direction, Emulator};
use super::limiters::{Limiter, transmission_time};
use crate::timer::{Timer, now};

/// How far ahead a sender reserves its wire: further would shut other ranks out.
const RESERVE_AHEAD: u64 = 500_000;

/// When a frame reaches the receiver's wire. Both are zero where the sender has no [`Egress`].
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct ArrivalTimes {
    pub first_byte: u64,
    pub last_byte: u64,
}

pub(crate) struct Egress {
    limiter: Limiter,
    timer: Arc<Timer>,
    latency: u64,
    /// That of the whole path, which may be less than the wire's.
    bandwidth: f64,
    /// When this link's last frame has left.
    free_at: u64,
}

impl Egress {
    /// `None` where frames to `peer` have at most a seeded delay, which the receiver applies.
    pub async fn to(emulator: &Emulator, peer: usize) -> io::Result<Option<Self>> {
        let Some(limiter) = emulator.limiter(peer, Direction::Out).await? else { return Ok(None) };
        let timer = emulator.timer().await?.clone();
        let path = emulator.connector.policy().path(peer);
        let latency = path.latency.as_nanos() as u64;
        Ok(Some(Self { limiter, timer, latency, bandwidth: path.bandwidth, free_at: 0 }))
    }

    /// Reserves the wire for a frame that has been ready since `queued_at`.
    pub fn transmit(&mut self, bytes: usize, queued_at: u64) -> ArrivalTimes {
        let turn = self.limiter.reserve(bytes, queued_at.max(self.free_at));
        self.free_at = turn.end.max(turn.start.saturating_add(transmission_time(bytes, self.bandwidth)));
        ArrivalTimes {
            first_byte: turn.start.saturating_add(self.latency),
            last_byte: self.free_at.saturating_add(self.latency),
        }
    }

    /// Whether the next frame must wait until the wire is [`ready`](Self::ready).
    pub fn is_busy(&self) -> bool {
        self.free_at > now() + RESERVE_AHEAD
    }

    pub async fn ready(&self) {
        self.timer.sleep_until(self.free_at.saturating_sub(RESERVE_AHEAD)).await;
    }
}
