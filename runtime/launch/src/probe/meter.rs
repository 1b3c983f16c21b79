//! Timing messages between two nodes on rank 0's orders.
//!
//! Rank N speaks for node N. The node's further ranks are its *lanes*, which add connections where one is
//! too few to fill a long, fast path.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tierlink::{Any, Comm, Result};

use super::infer::Meter;

/// The ranks on each node.
pub(super) const LANES: usize = 4;

/// With this many bytes in flight, a connection may be held back by the kernel's buffers and not by the path.
const LARGE_WINDOW: f64 = 1.5e6;

const LARGEST_MESSAGE: usize = 64 << 20;

const ORDER: u32 = 0;
const READING: u32 = 1;
const DATA: u32 = 2;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Quantity {
    Latency,
    Bandwidth,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Measure(Quantity, usize),
    /// Acknowledge each of this peer's messages, until an empty one.
    Echo(usize),
    /// Make a round trip to a peer that echoes.
    Push {
        peer: usize,
        bytes: usize,
    },
    Leave,
}

pub(super) struct Director<'a>(&'a Comm);

impl<'a> Director<'a> {
    pub(super) fn new(world: &'a Comm) -> Self {
        Self(world)
    }

    pub(super) fn dismiss(self) -> Result<()> {
        (1..self.0.size()).try_for_each(|rank| self.0.send_object(rank, ORDER, &Order::Leave))
    }

    fn read(&self, quantity: Quantity, a: usize, b: usize) -> Result<f64> {
        let (world, from, to) = (self.0, a.min(b), a.max(b));
        if from == 0 {
            return measure(world, quantity, to);
        }
        world.send_object(from, ORDER, &Order::Measure(quantity, to))?;
        Ok(world.recv_object(from, READING)?.0)
    }
}

impl Meter for Director<'_> {
    fn latency(&mut self, a: usize, b: usize) -> Result<f64> {
        self.read(Quantity::Latency, a, b)
    }

    fn bandwidth(&mut self, a: usize, b: usize) -> Result<f64> {
        self.read(Quantity::Bandwidth, a, b)
    }

    fn progress(&mut self, fraction: f64) {
        self.0.report_progress("measured", fraction);
    }
}

/// What every rank but 0 does.
pub(super) fn assist(world: &Comm) -> Result<()> {
    let zeros = vec![0; LARGEST_MESSAGE];
    loop {
        let (order, status) = world.recv_object(Any, ORDER)?;
        match order {
            Order::Measure(quantity, peer) => {
                world.send_object(0, READING, &measure(world, quantity, peer)?)?
            }
            Order::Echo(peer) => echo(world, peer)?,
            Order::Push { peer, bytes } => {
                push(world, peer, &zeros[..bytes])?;
                world.send_object(status.source(), READING, &())?;
            }
            Order::Leave => return Ok(()),
        }
    }
}

fn echo(world: &Comm, peer: usize) -> Result<()> {
    let mut buffer = vec![0u8; LARGEST_MESSAGE];
    loop {
        let length = world.recv_into(peer, DATA, &mut buffer)?.bytes();
        world.send(peer, DATA, &[0u8])?;
        if length == 0 {
            return Ok(());
        }
    }
}

fn push(world: &Comm, peer: usize, data: &[u8]) -> Result<()> {
    world.send(peer, DATA, data)?;
    world.recv_into(peer, DATA, &mut [0u8]).map(drop)
}

fn measure(world: &Comm, quantity: Quantity, peer: usize) -> Result<f64> {
    let delay = Trips::over(world, peer, 1, quickest)?;
    if let Quantity::Latency = quantity {
        return Ok(delay / 2.0);
    }
    let rate = Trips::over(world, peer, 1, |trips| best_rate(trips, delay))?;
    if rate * delay < LARGE_WINDOW {
        return Ok(rate);
    }
    Ok(Trips::over(world, peer, LANES, |trips| best_rate(trips, delay))?.max(rate))
}

/// Round trips to one node, on one or more lanes at once.
struct Trips<'a> {
    world: &'a Comm,
    /// The two ends of each lane; this rank's first.
    lanes: Vec<(usize, usize)>,
    zeros: Vec<u8>,
}

impl<'a> Trips<'a> {
    fn over(world: &'a Comm, peer: usize, lanes: usize, study: impl Fn(&Self) -> Result<f64>) -> Result<f64> {
        let nodes = world.size() / LANES;
        let lanes: Vec<_> =
            (0..lanes).map(|lane| (world.rank() + lane * nodes, peer + lane * nodes)).collect();
        lanes.iter().try_for_each(|&(near, far)| world.send_object(far, ORDER, &Order::Echo(near)))?;
        let trips = Self { world, lanes, zeros: vec![0; LARGEST_MESSAGE] };
        let result = study(&trips)?;
        trips.time(0)?;
        Ok(result)
    }

    /// The seconds until `bytes` on every lane have been acknowledged.
    fn time(&self, bytes: usize) -> Result<f64> {
        let (world, others) = (self.world, &self.lanes[1..]);
        let start = Instant::now();
        others
            .iter()
            .try_for_each(|&(near, peer)| world.send_object(near, ORDER, &Order::Push { peer, bytes }))?;
        push(world, self.lanes[0].1, &self.zeros[..bytes])?;
        others.iter().try_for_each(|&(near, _)| world.recv_object::<()>(near, READING).map(drop))?;
        Ok(start.elapsed().as_secs_f64())
    }
}

/// Load and queues only ever add time, so the least is the best estimate, once others come close to it.
fn quickest(trips: &Trips) -> Result<f64> {
    // The first trip may have to connect.
    trips.time(1)?;
    let start = Instant::now();
    let mut times = Vec::new();
    loop {
        times.push(trips.time(1)?);
        times.sort_by(f64::total_cmp);
        let confirmed = times.len() >= 8 && times[3] <= 1.03 * times[0];
        let enough = if confirmed { Duration::from_millis(50) } else { Duration::from_secs(2) };
        if times.len() == 200 || start.elapsed() > enough {
            return Ok(times[0]);
        }
    }
}

/// Grows the message until its time dwarfs the delay and TCP's slow start, and keeps the best of three.
fn best_rate(trips: &Trips, delay: f64) -> Result<f64> {
    let long_enough = (16.0 * delay).max(0.03);
    let (mut bytes, mut best, mut long_trips) = (64 << 10, 0.0f64, 0);
    while long_trips < 3 {
        let time = trips.time(bytes)?;
        if time >= long_enough || bytes == LARGEST_MESSAGE {
            // A large message waits a round trip for its receiver, and another passes until the answer.
            best = best.max((bytes * trips.lanes.len()) as f64 / (time - 2.0 * delay).max(time / 2.0));
            long_trips += 1;
        } else {
            let growth = (1.2 * long_enough / time).min(8.0);
            bytes = ((bytes as f64 * growth) as usize).min(LARGEST_MESSAGE);
        }
    }
    Ok(best)
}
