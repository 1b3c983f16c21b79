//! A node's memory, speed and load, and the cores that it shares with others.
//!
//! Nodes of different machines measure at once. Those of one machine take turns, by its clock, and then all
//! compute together to show how many cores they have between them.

use std::time::{Duration, SystemTime};
use std::{fs, thread};

use rustix::thread::{CpuSet, sched_getaffinity};
use tierlink::{Comm, Level, Result};
use tierlink_lu::{Speed, Speedometer};

use crate::protocol::{FileIdentity, NodeFacts, NodeSurvey};
use crate::survey::{UNLOADED, median};

/// The time that the nodes of one machine have between them. A node alone takes half.
const ALL_TURNS: Duration = Duration::from_millis(200);
const SHORTEST_TURN: Duration = Duration::from_millis(10);
/// Schedulers and quotas work in periods of up to 100 ms, so a load is confirmed over two of those.
const LONG_TURN: Duration = Duration::from_millis(200);
const ALL_LONG_TURNS: Duration = Duration::from_millis(800);
const CROWD_TIME: Duration = Duration::from_millis(80);

/// Returns every rank's facts on rank 0.
pub(super) fn survey(world: &Comm, survey: &NodeSurvey) -> Result<Option<Vec<NodeFacts>>> {
    let node = &world.topology().nodes()[world.location(world.rank()).index(Level::Node)];
    let machine = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    let machine = machine.map_or_else(|_| node.name().to_owned(), |id| id.trim().to_owned());
    let free_memory = tierlink_matrix::available_memory();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let ranks = node.stated_slots().or(node.max_slots()).map_or(cores, |slots| slots.min(cores));
    let mut meters = on_threads(0..ranks, |_| Speedometer::new());

    let first = world.allgather_object(&machine)?.iter().position(|other| *other == machine);
    let pool = world.split(first.unwrap_or(0), 0)?;
    let turn = (ALL_TURNS / pool.size().max(2) as u32).max(SHORTEST_TURN);
    let (start, _) = agree_on_start(&pool, true)?;
    let (mut speed, mut availability) = burst(&mut meters, start + turn * pool.rank() as u32, turn);

    let (start, doubtful) = agree_on_start(&pool, availability < UNLOADED)?;
    if let Some(place) = doubtful.iter().position(|&rank| rank == pool.rank()) {
        let turn = (ALL_LONG_TURNS / doubtful.len() as u32).clamp(turn.min(LONG_TURN), LONG_TURN);
        (speed, availability) = burst(&mut meters, start + turn * place as u32, turn);
    }

    let mut crowded_gflops = None;
    if pool.size() > 1 && !survey.known_pools.contains(&(machine.clone(), pool.size())) {
        let (speed, availability) = burst(&mut meters, agree_on_start(&pool, true)?.0, CROWD_TIME);
        crowded_gflops = Some(speed.product() * availability * ranks as f64);
    }
    let facts = NodeFacts {
        machine,
        incarnation: incarnation().unwrap_or_default(),
        processors: processors(cores),
        ranks,
        free_memory,
        sees_input: survey.files.iter().all(|(path, identity)| FileIdentity::of(path) == Some(*identity)),
        speed,
        availability,
        crowded_gflops,
    };
    world.gather_object(0, &facts)
}

/// A moment by which all nodes of a machine will have heard of it, and the ranks of those that take part.
fn agree_on_start(pool: &Comm, takes_part: bool) -> Result<(SystemTime, Vec<usize>)> {
    let answers = pool.allgather_object(&(SystemTime::now(), takes_part))?;
    let latest = answers.iter().map(|&(time, _)| time).max().unwrap_or_else(SystemTime::now);
    let farthest = (0..pool.size()).map(|rank| pool.figures(0, rank).latency).max().unwrap_or_default();
    let margin = if pool.size() == 1 { Duration::ZERO } else { 2 * farthest + Duration::from_millis(5) };
    Ok((latest + margin, (0..pool.size()).filter(|&rank| answers[rank].1).collect()))
}

/// Computes on all meters in the given time. Returns a thread's speed, and the part of that time that it got.
fn burst(meters: &mut [Speedometer], start: SystemTime, length: Duration) -> (Speed, f64) {
    let until = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
    let readings = on_threads(meters, |meter| {
        thread::sleep(until(start).min(10 * ALL_LONG_TURNS));
        let left = until(start + length).min(length);
        let reading = meter.measure(left);
        (reading.speed, reading.availability * left.div_duration_f64(length))
    });
    let typical = |part: fn(Speed) -> f64| median(readings.iter().map(|&(speed, _)| part(speed)));
    let speed = Speed::new(typical(Speed::product), typical(Speed::panel));
    let gflops: f64 = readings.iter().map(|(speed, availability)| speed.product() * availability).sum();
    (speed, (gflops / readings.len() as f64 / speed.product()).clamp(0.01, 1.0))
}

fn on_threads<I: Send, T: Send>(items: impl IntoIterator<Item = I>, work: impl Fn(I) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        let join = |thread: thread::ScopedJoinHandle<T>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(join).collect()
    })
}

/// When the first process started.
fn incarnation() -> Option<String> {
    const START_TIME: usize = 19;
    let status = fs::read_to_string("/proc/1/stat").ok()?;
    status.rsplit_once(')')?.1.split_whitespace().nth(START_TIME).map(str::to_owned)
}

fn processors(cores: usize) -> Vec<usize> {
    match sched_getaffinity(None) {
        Ok(allowed) => (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor)).collect(),
        Err(_) => (0..cores).collect(),
    }
}
