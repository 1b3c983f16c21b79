//! Programs whose traffic, or whose reason to be slow, is known exactly.

use std::time::Duration;

use tierlink::{Comm, Sum};

use crate::Outcome;

pub fn run(name: &str, _args: &[String]) -> Outcome {
    match name {
        "known" => Ok(tierlink::run(known_traffic)?),
        "forever" => Ok(tierlink::run(|world| {
            known_traffic(world)?;
            loop {
                std::thread::sleep(Duration::from_secs(1));
            }
        })?),
        "imbalance" => Ok(tierlink::run(imbalance)?),
        "late-sender" => Ok(tierlink::run(late_sender)?),
        "latency" => Ok(tierlink::run(latency)?),
        "bandwidth" => Ok(tierlink::run(bandwidth)?),
        "put" => Ok(tierlink::run(put)?),
        _ => Err(format!("no scenario {name}").into()),
    }
}

/// Rank r sends r + 1 messages of 100 (q + 1) bytes to every rank q, itself included. It sends the next rank
/// an empty message too, and one of 3,000,000 bytes, which is past every eager limit.
fn known_traffic(world: &Comm) -> tierlink::Result<()> {
    let _region = world.region("known");
    let (rank, size) = (world.rank(), world.size());
    for to in 0..size {
        (0..=rank).try_for_each(|_| world.send(to, 1, &vec![0u32; 25 * (to + 1)]))?;
    }
    for from in (0..size).rev() {
        (0..=from).try_for_each(|_| world.recv::<u32>(from, 1).map(drop))?;
    }
    for bytes in [0, 3_000_000] {
        let (outgoing, mut incoming) = (vec![1u8; bytes], vec![0u8; bytes]);
        world.send_recv((rank + 1) % size, 2, &outgoing, (rank + size - 1) % size, 2, &mut incoming)?;
    }
    Ok(())
}

// Each of these loses about two seconds, far more than a busy machine adds, at the line that it prints.

const DELAY: Duration = Duration::from_millis(500);

macro_rules! culprit {
    ($call:expr) => {{
        println!("{}:{}", file!(), line!());
        $call
    }};
}

fn imbalance(world: &Comm) -> tierlink::Result<()> {
    world.barrier()?;
    for _ in 0..4 {
        if world.rank() == 3 {
            std::thread::sleep(DELAY);
        }
        culprit!(world.allreduce(&mut [1.0], Sum))?;
    }
    Ok(())
}

fn late_sender(world: &Comm) -> tierlink::Result<()> {
    let _region = world.region("</script><b>hand out");
    for _ in 0..4 {
        if world.rank() == 0 {
            std::thread::sleep(DELAY);
            for to in 1..world.size() {
                culprit!(world.send(to, 0, &[0u8; 2048]))?;
            }
        } else {
            world.recv::<u8>(0, 0)?;
        }
    }
    world.barrier()
}

fn latency(world: &Comm) -> tierlink::Result<()> {
    world.broadcast(0, &mut vec![0u8; 100_000])?;
    (0..40).try_for_each(|_| culprit!(world.allreduce(&mut [1.0], Sum)))
}

fn bandwidth(world: &Comm) -> tierlink::Result<()> {
    world.allreduce(&mut [1.0], Sum)?;
    culprit!(world.broadcast(0, &mut vec![0u8; 2_500_000]))
}

fn put(world: &Comm) -> tierlink::Result<()> {
    let data = vec![1u8; 2_500_000];
    world.with_window(
        &mut data.clone(),
        |window| if world.rank() == 0 { window.put(2, 0, &data) } else { Ok(()) },
    )
}
