//! Prints the share of a core that a rank uses, all its threads together, while it waits 3 s in a receive.

use std::time::{Duration, Instant};
use std::{fs, io, thread};

/// The time that this process's threads have spent on a core.
fn processor_time() -> io::Result<Duration> {
    let mut total = Duration::ZERO;
    for task in fs::read_dir("/proc/self/task")? {
        let times = fs::read_to_string(task?.path().join("schedstat"))?;
        let nanoseconds = times.split(' ').next().unwrap_or_default().parse().map_err(io::Error::other)?;
        total += Duration::from_nanos(nanoseconds);
    }
    Ok(total)
}

fn main() -> tierlink::Result<()> {
    tierlink::run(|world| {
        world.barrier()?;
        if world.rank() == 1 {
            thread::sleep(Duration::from_secs(3));
            world.send::<u8>(0, 0, &[])?;
        } else if world.rank() == 0 {
            let (started, used) = (Instant::now(), processor_time()?);
            world.recv::<u8>(1, 0)?;
            println!("{}", (processor_time()? - used).div_duration_f64(started.elapsed()));
        }
        Ok(())
    })
}
