//! Times how long a save holds a rank up, beside a plain copy of the same memory.
//!
//!     tierlink run -n 2 save_time FOLDER

use std::time::Instant;

use tierlink::Max;
use tierlink_checkpoint::{Checkpoints, Snapshot};

const BYTES: usize = 256 << 20;
const ROUNDS: u64 = 5;

fn main() -> tierlink::Result<()> {
    let folder = std::env::args().nth(1).ok_or_else(|| tierlink::Error::other("usage: save_time FOLDER"))?;
    tierlink::run(|world| {
        let (state, mut copy) = (vec![1u8; BYTES], Vec::new());
        let mut checkpoints = Checkpoints::open(world, &folder)?;
        for round in 0..ROUNDS {
            world.barrier()?;
            let start = Instant::now();
            std::hint::black_box(&mut copy).clone_from(&state);
            let copying = world.allreduce_value(start.elapsed().as_secs_f64(), Max)?;

            let start = Instant::now();
            checkpoints.save(Snapshot::new(round).array("state", &state))?;
            let held_up = start.elapsed().as_secs_f64();
            checkpoints.wait()?;
            let (held_up, stored) = (world.allreduce_value(held_up, Max)?, start.elapsed().as_secs_f64());
            if world.rank() == 0 {
                println!(
                    "copy {copying:.3} s, save {held_up:.3} s, ratio {:.2}, on the disk after {stored:.2} s",
                    held_up / copying
                );
            }
        }
        Ok(checkpoints.discard()?)
    })
}
