//! One-sided access between processes.

use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;
use tierlink::{Comm, ErrorKind, Options, Result, Sum, Window};

use crate::Outcome;
use crate::faults::suffer;

/// More than an update's record holds, and than is copied behind a put's.
const LONG: usize = 10_000;
const ROUNDS: u64 = 20;

pub fn run(name: &str, _: &[String]) -> Outcome {
    let survive = Options::new().survive_losses(true);
    match name {
        "work" => tierlink::run(|world| {
            work(world, &world.allocate_window(2 * LONG)?, "allocated")?;
            world.with_window(&mut vec![0; 2 * LONG], |window| work(world, window, "exposed"))
        })?,
        "killed" => survive.run(|world| lose_rank_1(world, Signal::KILL))?,
        "frozen" => survive.run(|world| lose_rank_1(world, Signal::STOP))?,
        _ => return Err(format!("no scenario {name}").into()),
    }
    Ok(())
}

/// The others count in rank 0's part, under its lock and by accumulates. It makes no call until all have left a file.
fn work(world: &Comm, window: &Window<u64>, kind: &str) -> Result<()> {
    let file = |rank| format!("{kind}-{rank}");
    let mut values = vec![0; LONG];
    if world.rank() == 0 {
        while !(1..world.size()).all(|rank| Path::new(&file(rank)).exists()) {
            std::thread::sleep(Duration::from_millis(1));
        }
        let counts = window.get_async(0, 0, 2 * LONG).wait()?;
        assert!(counts.iter().all(|&count| count == counts[0]));
        println!("{kind} {}, rank 1 mapped: {}", counts[0], window.is_mapped(1));
    } else {
        for _ in 0..ROUNDS {
            let lock = window.lock(0)?;
            window.get(0, 0, &mut values)?;
            values.iter_mut().for_each(|value| *value += 1);
            window.put(0, 0, &values)?;
            lock.unlock()?;
            window.accumulate(0, LONG, &vec![1; LONG], Sum)?;
        }
        window.flush(0)?;
        std::fs::write(file(world.rank()), "")?;
    }
    window.fence()
}

/// Rank 1 meets its fate while it holds rank 0's lock, and most likely in the middle of an accumulate.
fn lose_rank_1(world: &Comm, fate: Signal) -> Result<()> {
    let (window, ones) = (world.allocate_window::<u64>(LONG)?, vec![1; LONG]);
    let accumulate = || std::iter::repeat_with(|| window.accumulate(0, 0, &ones, Sum)).find_map(Result::err);
    let _held = (world.rank() == 1).then(|| window.lock(0)).transpose()?;
    let error = match (world.barrier(), world.rank()) {
        (_, 1) => {
            std::thread::spawn(move || {
                std::thread::sleep(Duration::from_millis(20));
                suffer(fate)
            });
            accumulate()
        }
        (_, 2) => window.lock(0).err(),
        _ => accumulate(),
    };
    assert_eq!(error.map(|error| error.kind()), Some(ErrorKind::RankLost));
    println!("{} of {}", world.rank(), world.shrink()?.size());
    Ok(())
}
