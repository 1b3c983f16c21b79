//! Correct programs to which something happens. Rank 1 is the one that it happens to.

use std::time::{Duration, Instant};

use rustix::process::{Signal, getpid, kill_process};
use rustix::time::{ClockId, clock_gettime};
use tierlink::{Comm, Error, Result, Sum};

use crate::Outcome;

const TAG: u32 = 7;

pub fn run(name: &str, args: &[String]) -> Outcome {
    let seconds = Duration::from_secs_f64(args.first().map_or(Ok(0.0), |seconds| seconds.parse())?);
    let stop_if = |moment| match std::env::var("TIERLINK_RANK") {
        Ok(rank) if name == moment && rank == "1" => suffer(Signal::STOP),
        _ => Ok(()),
    };
    stop_if("stop-before-joining")?;
    tierlink::run(|world| match name {
        "kill" => befall(world, || suffer(Signal::KILL)),
        "stop" | "stop-before-joining" => befall(world, || suffer(Signal::STOP)),
        "panic" => befall(world, || panic!("the mesh is inside out")),
        "error" => befall(world, || Err(Error::other("the mesh is missing"))),
        "exit-0" => befall(world, || std::process::exit(0)),
        "exit-3" => befall(world, || std::process::exit(3)),
        "stop-after-finishing" => world.barrier(),
        "patient" => patient(world, seconds),
        "stall" => stall(world),
        "compute" => compute(world, seconds),
        "idle" => idle(world, seconds),
        "sum" => sum(world),
        "exact-sum" => exact_sum(world),
        _ => Err(Error::other(format!("no scenario {name}"))),
    })?;
    Ok(stop_if("stop-after-finishing")?)
}

pub fn suffer(signal: Signal) -> Result<()> {
    kill_process(getpid(), signal).map_err(Error::other)
}

/// While `fate` meets rank 1, rank 0 waits in a collective and the others are in no call at all.
fn befall(world: &Comm, fate: impl FnOnce() -> Result<()>) -> Result<()> {
    println!("{}", std::process::id());
    world.barrier()?;
    match world.rank() {
        0 => {}
        1 => fate()?,
        _ => loop {
            std::thread::park();
        },
    }
    world.barrier()
}

/// Rank 1 waits for rank 0, which waits for its standard input to end.
fn stall(world: &Comm) -> Result<()> {
    world.report_progress("step", 12.0);
    println!("{} {}", std::process::id(), std::os::unix::process::parent_id());
    if world.rank() == 0 {
        std::io::stdin().lines().for_each(drop);
        (1..world.size()).try_for_each(|rank| world.send(rank, TAG, &[1u8]))
    } else {
        world.recv::<u8>(0, TAG).map(drop)
    }
}

/// Both ranks wait for the other to send first, but only for a while.
fn patient(world: &Comm, time: Duration) -> Result<()> {
    let peer = 1 - world.rank();
    let receiving = world.recv_async::<u8>(peer, TAG);
    receiving.wait_timeout(time);
    world.send(peer, TAG, &[1u8])?;
    receiving.wait().map(drop)
}

/// Rank 1 holds its core for a long time between two calls, and then sends just before it exits.
fn compute(world: &Comm, time: Duration) -> Result<()> {
    world.barrier()?;
    if world.rank() == 1 {
        let started = Instant::now();
        while started.elapsed() < time {
            std::hint::spin_loop();
        }
        world.send(0, TAG, &[42u8])
    } else {
        println!("{:?}", world.recv::<u8>(1, TAG)?.0);
        Ok(())
    }
}

/// Rank 0 prints how many seconds of CPU time it takes to wait for rank 1.
fn idle(world: &Comm, time: Duration) -> Result<()> {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).expect("it is not negative");
    world.barrier()?;
    if world.rank() == 1 {
        std::thread::sleep(time);
        return world.send(0, TAG, &[1u8]);
    }
    let before = cpu_time();
    world.recv::<u8>(1, TAG)?;
    println!("{}", (cpu_time() - before).as_secs_f64());
    Ok(())
}

/// Every rank prints where it is and the sum of all ranks.
fn sum(world: &Comm) -> Result<()> {
    let mut sum = [world.rank()];
    world.allreduce(&mut sum, Sum)?;
    println!("{} {} {}", world.rank(), world.location(world.rank()), sum[0]);
    Ok(())
}

/// Sums the same terms, of very different sizes, however many ranks share them.
fn exact_sum(world: &Comm) -> Result<()> {
    let term = |index: usize| (index as f64).sin() * 10f64.powi(index as i32 % 23 - 11);
    let terms: Vec<f64> = (world.rank()..1000).step_by(world.size()).map(term).collect();
    let sum = world.allreduce_exact_sum(&terms)?;
    println!("{:x}", sum.to_bits());
    Ok(())
}
