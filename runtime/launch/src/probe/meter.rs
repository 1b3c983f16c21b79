//! Timing messages between two ranks on rank 0's orders.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tierlink::{Comm, Result};

use super::infer::Meter;

const ORDER: u32 = 0;
const READING: u32 = 1;
const DATA: u32 = 2;

const LARGEST_MESSAGE: usize = 128 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Quantity {
    Latency,
    Bandwidth,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Measure(Quantity, usize),
    Echo(usize),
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
        world.send_object(to, ORDER, &Order::Echo(from))?;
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
    loop {
        match world.recv_object(0, ORDER)?.0 {
            Order::Measure(quantity, peer) => {
                world.send_object(0, READING, &measure(world, quantity, peer)?)?
            }
            Order::Echo(peer) => echo(world, peer)?,
            Order::Leave => return Ok(()),
        }
    }
}

/// Acknowledges each message, until an empty one.
fn echo(world: &Comm, peer: usize) -> Result<()> {
    let mut buffer = Vec::<u8>::new();
    loop {
        let length = world.probe(peer, DATA)?.bytes();
        if length > buffer.len() {
            buffer = vec![0; length];
        }
        world.recv_into(peer, DATA, &mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        world.send(peer, DATA, &[0u8])?;
    }
}

fn measure(world: &Comm, quantity: Quantity, peer: usize) -> Result<f64> {
    let round_trip = |data: &[u8]| {
        let start = Instant::now();
        world.send(peer, DATA, data)?;
        world.recv_into(peer, DATA, &mut [0u8])?;
        Ok(start.elapsed().as_secs_f64())
    };
    let quickest = quickest_round_trip(&round_trip)?;
    let reading = match quantity {
        Quantity::Latency => quickest / 2.0,
        Quantity::Bandwidth => best_rate(&round_trip, quickest)?,
    };
    world.send::<u8>(peer, DATA, &[])?;
    Ok(reading)
}

/// Load and queues only ever add time, so the least is the best estimate, once others come close to it.
fn quickest_round_trip(round_trip: &impl Fn(&[u8]) -> Result<f64>) -> Result<f64> {
    let start = Instant::now();
    let mut times = Vec::new();
    loop {
        times.push(round_trip(&[0])?);
        times.sort_by(f64::total_cmp);
        let settled =
            times.len() >= 8 && times[3] <= 1.03 * times[0] && start.elapsed() > Duration::from_millis(50);
        if settled || times.len() == 200 || start.elapsed() > Duration::from_secs(2) {
            return Ok(times[0]);
        }
    }
}

/// Grows the message until its time dwarfs the delay and TCP's slow start, and keeps the best of three.
fn best_rate(round_trip: &impl Fn(&[u8]) -> Result<f64>, delay: f64) -> Result<f64> {
    let long_enough = (16.0 * delay).max(0.03);
    let mut data = vec![0; 64 << 10];
    let (mut best, mut long_trips) = (0.0f64, 0);
    while long_trips < 3 {
        let time = round_trip(&data)?;
        if time >= long_enough || data.len() == LARGEST_MESSAGE {
            // A large message waits a round trip for its receiver, and another passes until the answer.
            best = best.max(data.len() as f64 / (time - 2.0 * delay).max(time / 2.0));
            long_trips += 1;
        } else {
            let growth = (1.2 * long_enough / time).min(8.0);
            data = vec![0; ((data.len() as f64 * growth) as usize).min(LARGEST_MESSAGE)];
        }
    }
    Ok(best)
}
