//! The runtime through its public API, with ranks as threads over real links.

mod algorithms;
mod budget;
mod collectives;
mod communicators;
mod elements;
mod forms;
mod jobs;
mod mistakes;
mod neighbours;
mod objects;
mod panics;
mod parts_and_probes;
mod point_to_point;
mod recovery;
mod requests;
mod surface;
mod transfers;
mod windows;

use std::time::{Duration, Instant};

use tierlink::testing::World;
use tierlink::{Error, ErrorKind, Result};

/// So many ranks joined by each kind of link in turn: shared memory, TCP, and what lies between sites.
fn on_each_link(ranks: usize) -> Vec<World> {
    let ones = vec![1; ranks];
    let mut worlds = vec![World::flat(ranks), World::sites(&[&ones])];
    if cfg!(feature = "quic") {
        worlds.push(World::sites(&vec![&[1][..]; ranks]));
    }
    worlds
}

/// Bytes that differ from place to place and from seed to seed.
fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|at| (at * 7 + seed * 13) as u8).collect();
    let mut bytes = period.repeat(len / period.len() + 1);
    bytes.truncate(len);
    bytes
}

/// Waits for another thread without making a call, which would drive the engine.
#[track_caller]
fn eventually(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The error that ended a job, rather than those that it caused.
#[track_caller]
fn first_cause<R>(results: Vec<Result<R>>) -> Error {
    let errors = results.into_iter().filter_map(Result::err);
    errors.min_by_key(|error| error.kind() == ErrorKind::JobEnded).expect("the job should have failed")
}

#[track_caller]
fn assert_says(error: &Error, parts: &[&str]) {
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is missing from: {error}");
    }
}

/// Worlds of 1, 2, 3 and 6 ranks, the last on several nodes.
fn of_several_sizes() -> [World; 4] {
    [World::flat(1), World::flat(2), World::flat(3), World::sites(&[&[3, 1, 2]])]
}

/// Runs a future with no executor but this thread, which sleeps until the future's waker is called.
fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(std::thread::Thread);
    impl std::task::Wake for Unpark {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = std::sync::Arc::new(Unpark(std::thread::current())).into();
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut std::task::Context::from_waker(&waker)) {
            std::task::Poll::Ready(output) => return output,
            std::task::Poll::Pending => std::thread::park(),
        }
    }
}
