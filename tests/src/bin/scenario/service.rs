//! Ranks that leave early, and ranks that are idle for long.

use std::thread;
use std::time::Duration;

use tierlink::{Any, ErrorKind, Job};

use crate::Outcome;

pub fn run(name: &str, args: &[String]) -> Outcome {
    match (name, args) {
        ("leave", [status]) => leave(status.parse()?),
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
