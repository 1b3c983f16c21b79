//! Programs that are wrong, each in one way, and some that only look it.
//!
//! A rank prints `returned` after any call that must not have succeeded.

use std::thread;
use std::time::Duration;

use tierlink::{Any, Comm, Max, Result, Sum};

use crate::Outcome;

const TAG: u32 = 7;
const AWAITED: u32 = 8;

pub fn run(name: &str, args: &[String]) -> Outcome {
    let number = || args.first().ok_or("a number is missing")?.parse::<usize>().map_err(|_| "not a number");
    let count = number().unwrap_or(1);
    let program: fn(&Comm, usize) -> Result<()> = match name {
        "wrong-type" => wrong_type,
        "short-buffer" => short_buffer,
        "other-kind" => other_kind,
        "other-root" => other_root,
        "other-count" => other_count,
        "other-operator" => other_operator,
        "never-received" => never_received,
        "receive-first" => receive_first,
        "send-first" => send_first,
        "skipped-barrier" => skipped_barrier,
        "cycle-beside-work" => cycle_beside_work,
        "threads-all-blocked" => threads_all_blocked,
        "rescued-by-thread" => rescued_by_thread,
        "flood-then-other" => |world, count| flood(world, count, 2),
        "flood-then-same" => |world, count| flood(world, count, 1),
        _ => return Err(format!("no scenario {name}").into()),
    };
    Ok(tierlink::run(|world| program(world, count))?)
}

fn wrong_type(world: &Comm, count: usize) -> Result<()> {
    if world.rank() == 0 {
        return world.send(1, TAG, &vec![1.5f64; count]);
    }
    world.recv_into(0, TAG, &mut vec![0i64; count])?;
    returned()
}

fn short_buffer(world: &Comm, count: usize) -> Result<()> {
    if world.rank() == 0 {
        return world.send(1, TAG, &vec![1u32; count + 1]);
    }
    world.recv_into(0, TAG, &mut vec![0u32; count])?;
    returned()
}

/// Rank `odd_one` broadcasts from rank 0 while the others reduce to it.
fn other_kind(world: &Comm, odd_one: usize) -> Result<()> {
    let mut values = [1.0f64; 4];
    if world.rank() == odd_one {
        world.broadcast(0, &mut values)?;
    } else {
        world.reduce(0, &mut values, Sum)?;
    }
    world.barrier()?;
    returned()
}

/// Two ranks each take themselves for the root. Then, if `again`, all broadcast correctly.
fn other_root(world: &Comm, again: usize) -> Result<()> {
    world.broadcast(world.rank(), &mut [world.rank()])?;
    if again == 1 {
        let mut value = [if world.rank() == 0 { 42usize } else { 0 }];
        world.broadcast(0, &mut value)?;
        if value != [42] {
            returned()?;
        }
    }
    Ok(())
}

fn other_count(world: &Comm, count: usize) -> Result<()> {
    let count = if world.rank() == 1 { count } else { 4 };
    world.allreduce(&mut vec![1.0f64; count], Sum)?;
    returned()
}

fn other_operator(world: &Comm, count: usize) -> Result<()> {
    let mut values = vec![1.0f64; count];
    match world.rank() {
        1 => world.allreduce(&mut values, Max)?,
        _ => world.allreduce(&mut values, Sum)?,
    }
    returned()
}

fn never_received(world: &Comm, _: usize) -> Result<()> {
    if world.rank() == 0 { world.send(1, TAG, &[1u8]) } else { Ok(()) }
}

fn next(world: &Comm) -> usize {
    (world.rank() + 1) % world.size()
}

fn receive_first(world: &Comm, _: usize) -> Result<()> {
    world.recv::<u8>(next(world), TAG)?;
    returned()
}

/// Correct only while the runtime buffers `bytes`.
fn send_first(world: &Comm, bytes: usize) -> Result<()> {
    world.send(next(world), TAG, &vec![1u8; bytes])?;
    world.recv::<u8>(Any, TAG).map(drop)
}

fn skipped_barrier(world: &Comm, _: usize) -> Result<()> {
    if world.rank() != 0 {
        world.barrier()?;
        returned()?;
    }
    Ok(())
}

/// Ranks 0 and 1 wait for each other, and the rest never stop working.
fn cycle_beside_work(world: &Comm, _: usize) -> Result<()> {
    let half = world.split(usize::from(world.rank() < 2), 0)?;
    if world.rank() < 2 {
        return receive_first(&half, 0);
    }
    loop {
        half.barrier()?;
        thread::sleep(Duration::from_millis(20));
    }
}

fn threads_all_blocked(world: &Comm, _: usize) -> Result<()> {
    thread::scope(|threads| {
        threads.spawn(|| world.recv::<u8>(next(world), AWAITED));
        receive_first(world, 0)
    })
}

/// Both ranks receive first, but rank 0 has a thread that sends once standard input ends.
fn rescued_by_thread(world: &Comm, _: usize) -> Result<()> {
    if world.rank() == 1 {
        world.recv::<u8>(0, TAG)?;
        return world.send(0, TAG, &[1u8]);
    }
    thread::scope(|threads| {
        threads.spawn(|| {
            std::io::stdin().lines().for_each(drop);
            world.send(1, TAG, &[1u8])
        });
        world.recv::<u8>(1, TAG).map(drop)
    })
}

/// Rank 1 floods rank 0 with `count` messages of 1 KiB, while that waits for one from `awaited`.
fn flood(world: &Comm, count: usize, awaited: usize) -> Result<()> {
    let mut message = [0usize; 1024 / size_of::<usize>()];
    match world.rank() {
        0 => {
            world.recv::<u8>(awaited, AWAITED)?;
            for number in 0..count {
                world.recv_into(1, TAG, &mut message)?;
                assert_eq!(message[0], number);
            }
        }
        1 => {
            for number in 0..count {
                message[0] = number;
                world.send(0, TAG, &message)?;
            }
        }
        // Until standard input ends, so that the flood has time to fill the budget.
        _ => std::io::stdin().lines().for_each(drop),
    }
    if world.rank() == awaited {
        world.send(0, AWAITED, &[1u8])?;
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter(|line| line.starts_with("VmHWM:")).for_each(|line| println!("{line}"));
    Ok(())
}

fn returned() -> Result<()> {
    println!("returned");
    Ok(())
}
