//! Ranks for the network's tests. Every message is checked.

use std::path::Path;
use std::time::Duration;

use tierlink::{Comm, Error, Result};

use crate::Outcome;

/// What the tests look for in a packet capture.
const MARKER: &[u8] = b"a payload that must stay private;";

pub fn run(name: &str, args: &[String]) -> Outcome {
    match (name, args) {
        ("exchange", []) => tierlink::run(exchange)?,
        ("exchange-after", [signals]) => tierlink::run(|world| exchange_after(world, Path::new(signals)))?,
        ("one-pair", [signals]) => tierlink::run(|world| one_pair(world, Path::new(signals)))?,
        ("abandoned-receives", []) => tierlink::run(abandoned_receives)?,
        ("stream", [signals]) => tierlink::run(|world| stream(world, Path::new(signals)))?,
        ("one-way", []) => tierlink::run(send_at_last)?,
        ("pause", [seconds]) => {
            let pause = Duration::from_secs_f64(seconds.parse()?);
            tierlink::run(|world| {
                shift(world, 1, 0, 8)?;
                std::thread::sleep(pause);
                send_at_last(world)
            })?;
        }
        _ => return Err(format!("no scenario {name} with {} arguments", args.len()).into()),
    }
    Ok(())
}

fn message(from: usize, to: usize, number: u64, bytes: usize) -> Vec<u8> {
    let line = [MARKER, format!("{from}>{to}#{number};").as_bytes()].concat();
    let mut message = line.repeat(bytes / line.len() + 1);
    message.truncate(bytes);
    message
}

/// Sends to the rank `distance` above while receiving from the one that far below.
fn shift(world: &Comm, distance: usize, number: u64, bytes: usize) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
    let mut received = vec![0; bytes];
    world.send_recv(to, 0, &message(rank, to, number, bytes), from, 0, &mut received)?;
    check(&received, &message(from, rank, number, bytes))
}

fn check(received: &[u8], expected: &[u8]) -> Result<()> {
    if received == expected { Ok(()) } else { Err(Error::other("a message is damaged or out of order")) }
}

/// Every pair exchanges messages, and then prints its link: `0-3 QUIC`.
fn exchange(world: &Comm) -> Result<()> {
    for bytes in [8, 700_000] {
        (1..world.size()).try_for_each(|distance| shift(world, distance, 0, bytes))?;
    }
    for peer in world.rank() + 1..world.size() {
        println!("{}-{peer} {}", world.rank(), world.link_to(peer));
    }
    Ok(())
}

/// Creates `ready-RANK` in `signals`, and makes no connection until `go` is there.
fn exchange_after(world: &Comm, signals: &Path) -> Result<()> {
    wait_for_go(world, signals)?;
    exchange(world)
}

/// Only the first and the last rank talk. Then all create `ready-RANK` and wait for `go`.
fn one_pair(world: &Comm, signals: &Path) -> Result<()> {
    send_at_last(world)?;
    wait_for_go(world, signals)
}

/// Rank 1 drops one receive and leaks two, of which one never gets a message.
fn abandoned_receives(world: &Comm) -> Result<()> {
    for (tag, bytes) in [(0, 8), (10, 2 << 20)] {
        let sent = message(0, 1, 0, bytes);
        if world.rank() == 0 {
            world.barrier()?;
            [tag, tag + 1].into_iter().try_for_each(|tag| world.send_sync(1, tag, &sent))?;
        } else {
            drop(world.recv_async::<u8>(0, tag));
            std::mem::forget([tag + 1, tag + 2].map(|tag| world.recv_async::<u8>(0, tag)));
            world.barrier()?;
            check(&world.recv::<u8>(0, tag)?.0, &sent)?;
        }
    }
    world.barrier()
}

fn wait_for_go(world: &Comm, signals: &Path) -> Result<()> {
    signal_ready(world, signals)?;
    while !signals.join("go").exists() {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Keeps numbered messages flowing round the ring from `ready-RANK` until `stop` is there.
fn stream(world: &Comm, signals: &Path) -> Result<()> {
    for number in 0.. {
        shift(world, 1, number, [8, 3000, 200_000][number as usize % 3])?;
        if number == 3 {
            signal_ready(world, signals)?;
        }
        let mut stop = [u8::from(signals.join("stop").exists())];
        if number % 4 == 3 {
            world.broadcast(0, &mut stop)?;
            if stop == [1] {
                break;
            }
        }
    }
    exchange(world)
}

/// Rank 0 sends to the last rank as the last thing that it does.
fn send_at_last(world: &Comm) -> Result<()> {
    let last = world.size() - 1;
    let parting = message(0, last, 1, 100_000);
    if world.rank() == 0 {
        world.send(last, 1, &parting)?;
    } else if world.rank() == last {
        check(&world.recv::<u8>(tierlink::Any, 1)?.0, &parting)?;
        println!("arrived over {}", world.link_to(0));
    }
    Ok(())
}

fn signal_ready(world: &Comm, signals: &Path) -> Result<()> {
    std::fs::write(signals.join(format!("ready-{}", world.rank())), std::process::id().to_string())
        .map_err(Error::other)
}
