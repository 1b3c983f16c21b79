//! Programs whose traffic is known exactly.

use std::time::Duration;

use tierlink::Comm;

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
