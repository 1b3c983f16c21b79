//! Ranks that leave early, and ranks that are idle for long.

use std::thread;
use std::time::Duration;

use tierlink::{Any, ErrorKind, Job};

use crate::Outcome;

pub fn run(name: &str, args: &[String]) -> Outcome {
    match (name, args) {
        ("leave", [status]) => leave(status.parse()?),
        ("late", []) => late(),
        ("idle", [mode]) => idle(mode == "listening"),
        _ => Err(format!("no scenario service {name}").into()),
    }
}

/// Rank 0 sends and leaves. The others receive only once they know that it has left.
fn leave(status: i32) -> Outcome {
    let job = Job::join()?;
    let (world, message) = (job.world(), vec![7u8; 60_000]);
    if world.rank() == 0 {
        (1..world.size()).try_for_each(|to| world.send(to, 0, &message))?;
        job.leave()?;
        thread::sleep(Duration::from_secs(1));
        println!("outlived the others");
        std::process::exit(status);
    }
    assert_eq!(world.recv::<u8>(0, 1).unwrap_err().kind(), ErrorKind::RankLost);
    assert_eq!(world.recv::<u8>(0, 0)?.0, message);
    assert_eq!(world.send(0, 0, &message).unwrap_err().kind(), ErrorKind::RankLost);
    println!("refused");
    world.shrink()?.barrier()?;
    Ok(job.finish()?)
}

/// Rank 0 gives up on a reply of rank 1's. That comes after rank 2 has left, and waits until it is taken.
fn late() -> Outcome {
    let job = Job::join()?;
    let world = job.world();
    let wait_until_gone = || assert_eq!(world.recv::<u8>(2, 0).unwrap_err().kind(), ErrorKind::RankLost);
    match world.rank() {
        0 => {
            drop(world.recv_async::<u8>(1, 7).discard_if_late());
            world.send::<u8>(2, 0, &[])?;
            wait_until_gone();
            world.send::<u8>(1, 0, &[])?;
        }
        1 => {
            world.recv::<u8>(0, 0)?;
            world.scope(|scope| scope.send_sync(0, 7, &[1u8])?.wait())?;
        }
        _ => {
            world.recv::<u8>(0, 0)?;
            return Ok(job.leave()?);
        }
    }
    Ok(job.finish()?)
}

/// Each rank waits for a request, which another thread of its peer sends after a long time. The replies come too late.
fn idle(is_listening: bool) -> Outcome {
    Ok(tierlink::run(|world| {
        let peer = 1 - world.rank();
        thread::scope(|threads| {
            let client = threads.spawn(|| {
                thread::sleep(Duration::from_secs(8));
                let [dropped, cancelled, _never_sent] =
                    [1, 2, 3].map(|tag| world.recv_async::<u8>(peer, tag).discard_if_late());
                drop(dropped);
                assert!(cancelled.cancel()?.is_none());
                world.send::<u8>(peer, 0, &[])
            });
            let request = world.recv_async::<u8>(Any, 0);
            if is_listening { request.listening() } else { request }.wait()?;
            [1, 2].into_iter().try_for_each(|tag| world.send(peer, tag, &[0u8]))?;
            client.join().expect("the client does not panic")
        })
    })?)
}
