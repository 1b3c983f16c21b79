//! A task farm: rank 0 hands out ranges of numbers, and whichever rank is free counts the primes in the next.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tierlink::{Any, Comm, Error, Result};

const LIMIT: u64 = 100_000;
const PRIMES_BELOW_LIMIT: usize = 9592;
const NUMBERS_PER_TASK: u64 = 2500;

const MANAGER: usize = 0;
const TAG: u32 = 0;

#[derive(Serialize, Deserialize)]
enum Order {
    Count(Range<u64>),
    Stop,
}

fn main() -> Result<()> {
    tierlink::run(|world| {
        if world.rank() != MANAGER {
            return work(world);
        }
        let primes = manage(world)?;
        if primes != PRIMES_BELOW_LIMIT {
            return Err(Error::other(format!("counted {primes} primes, not {PRIMES_BELOW_LIMIT}")));
        }
        println!("{primes} primes below {LIMIT}");
        Ok(())
    })
}

fn manage(world: &Comm) -> Result<usize> {
    let mut tasks =
        (0..LIMIT / NUMBERS_PER_TASK).map(|task| task * NUMBERS_PER_TASK..(task + 1) * NUMBERS_PER_TASK);
    let (mut primes, mut workers) = (0, world.size() - 1);
    while workers > 0 {
        let (found, status) = world.recv_object::<usize>(Any, TAG)?;
        primes += found;
        let order = tasks.next().map_or(Order::Stop, Order::Count);
        workers -= usize::from(matches!(order, Order::Stop));
        world.send_object(status.source(), TAG, &order)?;
    }
    // Tasks are left only if there were no workers.
    Ok(primes + tasks.map(count_primes).sum::<usize>())
}

fn work(world: &Comm) -> Result<()> {
    let mut found = 0;
    loop {
        // A result also asks for the next task.
        world.send_object(MANAGER, TAG, &found)?;
        match world.recv_object(MANAGER, TAG)?.0 {
            Order::Count(numbers) => found = count_primes(numbers),
            Order::Stop => return Ok(()),
        }
    }
}

fn count_primes(numbers: Range<u64>) -> usize {
    numbers.filter(|&n| n >= 2 && (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count()
}
