//! Timing links as a factorization uses them: one stream, which moves while its sender does something else.

use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tierlink::{Comm, Result, wait_all};

use crate::protocol::LinkFacts;

const DATA: u32 = 0;
const RECEIPT: u32 = 1;
/// A message of this length asks for a receipt, and an empty one for the last.
const ASK: usize = 1;
/// Small enough to be sent without waiting for the receiver.
const CHUNK: usize = 64 << 10;
const MOST_CHUNKS: usize = 256;

/// Measures the pairs of each round at once. Returns their facts on rank 0, in the same order.
pub(super) fn survey(world: &Comm, rounds: &[Vec<(usize, usize)>]) -> Result<Option<Vec<LinkFacts>>> {
    let (mut measured, mut numbers) = (Vec::new(), 0_usize..);
    for round in rounds {
        world.barrier()?;
        for (&(from, to), number) in round.iter().zip(&mut numbers) {
            if world.rank() == from {
                measured.push((number, measure(world, to)?));
            } else if world.rank() == to {
                answer(world, from)?;
            }
        }
    }
    Ok(world.gather_object(0, &measured)?.map(|all| {
        let mut all = all.concat();
        all.sort_by_key(|&(number, _)| number);
        all.into_iter().map(|(_, facts)| facts).collect()
    }))
}

fn answer(world: &Comm, peer: usize) -> Result<()> {
    let mut buffer = vec![0_u8; CHUNK];
    loop {
        match world.recv_into(peer, DATA, &mut buffer)?.bytes() {
            0 => return Ok(()),
            ASK => world.send(peer, RECEIPT, &[0_u8])?,
            _ => {}
        }
    }
}

fn measure(world: &Comm, peer: usize) -> Result<LinkFacts> {
    // The first trip may have to connect. Load only ever adds time, so the least is the best estimate.
    let (began, mut round_trip) = (Instant::now(), f64::MAX);
    for trip in 0..20 {
        if trip >= 3 && began.elapsed() > Duration::from_millis(10) {
            break;
        }
        let started = Instant::now();
        world.send(peer, DATA, &[0_u8; ASK])?;
        world.recv_into(peer, RECEIPT, &mut [0_u8])?;
        round_trip = round_trip.min(started.elapsed().as_secs_f64());
    }

    // The stream grows until its time dwarfs the round trip.
    let (long_enough, mut chunks) = (0.03 + 3.0 * round_trip, 1);
    loop {
        let (seconds, busy) = stream(world, peer, chunks)?;
        let (flowing, bytes) = ((seconds - round_trip).max(seconds / 8.0), (chunks * CHUNK) as f64);
        if flowing >= long_enough || chunks == MOST_CHUNKS {
            world.send::<u8>(peer, DATA, &[])?;
            return Ok(LinkFacts {
                latency: round_trip / 2.0,
                bandwidth: bytes / flowing,
                handling: busy.max(1e-9) / bytes,
            });
        }
        chunks = ((chunks as f64 * (1.3 * long_enough / flowing).min(16.0)).ceil() as usize).min(MOST_CHUNKS);
    }
}

/// The seconds until `chunks` have been acknowledged, and how many of them this process spent on a core.
fn stream(world: &Comm, peer: usize, chunks: usize) -> Result<(f64, f64)> {
    let messages: Vec<Vec<u8>> = (0..chunks).map(|_| vec![1; CHUNK]).chain([vec![0; ASK]]).collect();
    let (started, busy_before) = (Instant::now(), processor_seconds());
    let sends: Vec<_> = messages.into_iter().map(|message| world.send_async(peer, DATA, message)).collect();
    let receipt = world.recv_async::<u8>(peer, RECEIPT);
    // A blocking call would spin, which would count as work.
    while !receipt.is_finished() {
        thread::sleep((started.elapsed() / 40).max(Duration::from_micros(100)));
    }
    let times = (started.elapsed().as_secs_f64(), processor_seconds() - busy_before);
    receipt.wait()?;
    wait_all(sends).map(|_| times)
}

fn processor_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64
}
