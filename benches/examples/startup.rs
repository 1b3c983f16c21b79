//! The rank program of `benches/startup`.
//!
//! With no argument it joins the job and leaves. With `allreduce` it also sums the ranks, and rank 0 prints
//! the mean and the largest private memory of a rank in KiB.

use tierlink::{Comm, Error, Max, Result, Sum};

fn main() -> Result<()> {
    tierlink::run(|world| if std::env::args().len() > 1 { allreduce(world) } else { Ok(()) })
}

fn allreduce(world: &Comm) -> Result<()> {
    let mut ranks = [1];
    world.allreduce(&mut ranks, Sum)?;
    assert_eq!(ranks, [world.size()]);

    let own = [private_kib()?];
    let (mut total, mut most) = (own, own);
    world.reduce(0, &mut total, Sum)?;
    world.reduce(0, &mut most, Max)?;
    if world.rank() == 0 {
        println!("{} {}", total[0] / world.size(), most[0]);
    }
    Ok(())
}

fn private_kib() -> Result<usize> {
    let memory = std::fs::read_to_string("/proc/self/smaps_rollup").map_err(Error::other)?;
    let private = memory.lines().filter(|line| line.starts_with("Private_"));
    Ok(private.filter_map(|line| line.split_whitespace().nth(1)?.parse::<usize>().ok()).sum())
}
