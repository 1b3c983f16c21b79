//! Programs that are wrong, each in one way, and some that only look it.
//!
//! A rank prints `returned` after any call that must not have succeeded.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use tierlink::{Any, Comm, Max, Request, Result, Sum};

use crate::Outcome;

const TAG: u32 = 7;
const AWAITED: u32 = 8;

pub fn run(name: &str, args: &[String]) -> Outcome {
    let number = || args.first().ok_or("a number is missing")?.parse::<usize>().map_err(|_| "not a number");
    let count = number().unwrap_or(1);
    let program: fn(&Comm, usize) -> Result<()> = match name {
        "wrong-type" => wrong_type,
        "wrong-object" => wrong_object,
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
        "awaiting-first" => awaiting_first,
        "working-beside-a-future" => working_beside_a_future,
        "agree-against-shrink" => agree_against_shrink,
        "never-received-after-revoking" => never_received_after_revoking,
        "flood-of-broadcasts" => flood_of_broadcasts,
        "flood-then-other" => return flood_with(count, 2, args),
        "flood-then-same" => return flood_with(count, 1, args),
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

/// The first broadcast is right, and rank 1 takes the second for another type.
fn wrong_object(world: &Comm, count: usize) -> Result<()> {
    let numbers: Vec<u32> = (0..count as u32).collect();
    let given = (world.rank() == 0).then_some(&numbers);
    assert!(world.broadcast_object(0, given)? == numbers);
    world.barrier()?;
    if world.rank() != 1 {
        return world.broadcast_object(0, given).map(drop);
    }
    world.broadcast_object::<Vec<i32>>(0, None)?;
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

/// Polls a request for as long as it asks, as an executor does before it turns to something else.
fn poll_until_idle<O>(request: &mut Request<'_, O>) {
    struct Woken(AtomicBool);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let woken = Arc::new(Woken(true.into()));
    let waker = Waker::from(woken.clone());
    while woken.0.swap(false, Ordering::SeqCst) {
        assert!(Pin::new(&mut *request).poll(&mut Context::from_waker(&waker)).is_pending());
    }
}

/// Both ranks await a receive first, and their executors have nothing to do until standard input ends.
fn awaiting_first(world: &Comm, _: usize) -> Result<()> {
    let mut receiving = world.recv_async::<u8>(next(world), TAG);
    poll_until_idle(&mut receiving);
    world.barrier()?;
    if world.rank() == 0 {
        std::io::stdin().lines().for_each(drop);
        world.send(next(world), TAG, &[1u8])?;
        return receiving.wait().map(drop);
    }
    receiving.wait()?;
    world.send(next(world), TAG, &[1u8])
}

/// Both ranks have a receive pending for `seconds`, while rank 0 works in short steps and rank 1 in one long one.
fn working_beside_a_future(world: &Comm, seconds: usize) -> Result<()> {
    let mut receiving = world.recv_async::<u8>(next(world), TAG);
    poll_until_idle(&mut receiving);
    world.barrier()?;
    let step = Duration::from_millis(if world.rank() == 0 { 100 } else { 1000 * seconds as u64 });
    let started = Instant::now();
    while started.elapsed().as_secs() < seconds as u64 {
        thread::sleep(step);
    }
    world.send(next(world), TAG, &[1u8])?;
    receiving.wait().map(drop)
}

fn agree_against_shrink(world: &Comm, _: usize) -> Result<()> {
    if world.rank() == 0 {
        world.agree(true).map(drop)?
    } else {
        world.shrink().map(drop)?
    }
    returned()
}

fn never_received_after_revoking(world: &Comm, _: usize) -> Result<()> {
    let other = world.duplicate()?;
    world.barrier()?;
    other.revoke();
    never_received(world, 0)
}

/// Rank 0 starts `count` broadcasts, which rank 1 joins only after a message that is sent behind them.
fn flood_of_broadcasts(world: &Comm, count: usize) -> Result<()> {
    if world.rank() == 0 {
        (0..count).for_each(|_| drop(world.broadcast_async(0, vec![1u8; 1024])));
        return world.send(1, AWAITED, &[1u8]);
    }
    world.recv::<u8>(0, AWAITED)?;
    (0..count).try_for_each(|_| world.broadcast(0, &mut [0u8; 1024]))
}

/// The second argument says how to send: `blocking` if absent, `async` or `scoped`.
fn flood_with(count: usize, awaited: usize, args: &[String]) -> Outcome {
    let form = args.get(1).map_or("blocking", String::as_str);
    Ok(tierlink::run(|world| flood(world, count, awaited, form))?)
}

/// Rank 1 floods rank 0 with `count` messages of 1 KiB, while that waits for one from `awaited`.
fn flood(world: &Comm, count: usize, awaited: usize, form: &str) -> Result<()> {
    /// A scope borrows what it sends, so the messages repeat. A prime makes a slip unlikely to go unseen.
    const PERIOD: usize = 1009;
    let mut message = [0usize; 1024 / size_of::<usize>()];
    match world.rank() {
        0 => {
            world.recv::<u8>(awaited, AWAITED)?;
            for number in 0..count {
                world.recv_into(1, TAG, &mut message)?;
                assert_eq!(message[0], number % PERIOD);
            }
        }
        1 => {
            let distinct: Vec<_> = (0..PERIOD).map(|number| vec![number; message.len()]).collect();
            let mut messages = distinct.iter().cycle().take(count);
            match form {
                "async" => messages.for_each(|message| drop(world.send_async(0, TAG, message.clone()))),
                "scoped" => {
                    world.scope(|s| messages.try_for_each(|message| s.send(0, TAG, message).map(drop)))?
                }
                _ => messages.try_for_each(|message| world.send(0, TAG, message))?,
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
