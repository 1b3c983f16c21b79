//! A node's memory, speed and load, and the cores that it shares with others.
//!
//! Nodes of different machines measure at once. Those of one machine take turns, by its clock, and then all
//! compute together to show how many cores they have between them.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tierlink::{Comm, Level, Result};
use tierlink_lu::{Speed, Speedometer};

use crate::problem::identity_of;
use crate::protocol::{NodeFacts, NodeSurvey};
use crate::survey::{UNLOADED, cores_key, mean, median};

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
    let memory = tierlink_matrix::Headroom::here();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let ranks = node.stated_slots().or(node.max_slots()).map_or(cores, |slots| slots.min(cores));
    let processors = processors(cores);
    let mut meters = on_threads(0..ranks, |_| Speedometer::new());
    // Threads that wake together may share a processor for most of a short turn.
    let pinned = if ranks == processors.len() { processors.as_slice() } else { &[] };

    let nodes = world.allgather_object(&(machine.clone(), processors.clone(), ranks))?;
    let neighbours = || nodes.iter().filter(|(other, ..)| *other == machine);
    let pool = world.split(nodes.iter().position(|(other, ..)| *other == machine).unwrap_or(0), 0)?;
    let turn = (ALL_TURNS / pool.size().max(2) as u32).max(SHORTEST_TURN);
    let (start, _) = agree_on_start(&pool, 1.0)?;
    let (mut speed, own) = burst(&mut meters, pinned, start + turn * pool.rank() as u32, turn);

    let (start, all) = agree_on_start(&pool, own)?;
    let (mut availability, doubtful) = judge(&all);
    if let Some(place) = doubtful.iter().position(|&rank| rank == pool.rank()) {
        let turn = (ALL_LONG_TURNS / doubtful.len() as u32).clamp(turn.min(LONG_TURN), LONG_TURN);
        (speed, availability) = burst(&mut meters, pinned, start + turn * place as u32, turn);
    }

    // Where one node fills the machine, its turn has shown all that there is.
    let all_processors: BTreeSet<_> = neighbours().flat_map(|(_, processors, _)| processors).collect();
    let is_filled = neighbours().any(|&(_, _, ranks)| ranks >= all_processors.len());
    let mut crowded_gflops = None;
    if pool.size() > 1 && !is_filled && !survey.known.contains(&cores_key(&machine, pool.size())) {
        let mut together = |start, length| {
            let (speed, availability) = burst(&mut meters, pinned, start, length);
            speed.product() * availability
        };
        let mut gflops = together(agree_on_start(&pool, 1.0)?.0, CROWD_TIME);
        // Like a load, a want of cores that the processors' number does not explain is confirmed over a longer time.
        let (start, parts) = agree_on_start(&pool, gflops / (speed.product() * availability))?;
        let all_ranks: usize = neighbours().map(|&(_, _, ranks)| ranks).sum();
        if mean(parts) < UNLOADED * (all_processors.len() as f64 / all_ranks as f64).min(1.0) {
            gflops = together(start, LONG_TURN);
        }
        crowded_gflops = Some(gflops * ranks as f64);
    }
    let facts = NodeFacts {
        machine,
        incarnation: incarnation().unwrap_or_default(),
        processors,
        ranks,
        memory,
        sees_input: survey
            .files
            .iter()
            .all(|(path, identity)| identity_of(path.as_ref()).is_ok_and(|here| here.is_same_file(identity))),
        speed,
        availability,
        crowded_gflops,
    };
    world.gather_object(0, &facts)
}

/// From the availability in each turn: the machine's own, and the nodes that need a longer look.
///
/// One short turn often falls short by chance. Among many, only one far below the others is a sign of load.
fn judge(turns: &[f64]) -> (f64, Vec<usize>) {
    let mut sorted = turns.to_vec();
    sorted.sort_by(f64::total_cmp);
    let usual = sorted[sorted.len() * 2 / 3];
    let least = if turns.len() <= 2 { UNLOADED } else { 0.6 * usual };
    (usual, (0..turns.len()).filter(|&turn| turns[turn] < least).collect())
}

/// A moment by which all nodes of a machine will have learnt of it, and each one's `value`.
fn agree_on_start(pool: &Comm, value: f64) -> Result<(SystemTime, Vec<f64>)> {
    let answers = pool.allgather_object(&(SystemTime::now(), value))?;
    let latest = answers.iter().map(|&(time, _)| time).max().unwrap_or_else(SystemTime::now);
    let farthest = (0..pool.size()).map(|rank| pool.figures(0, rank).latency).max().unwrap_or_default();
    let margin = if pool.size() == 1 { Duration::ZERO } else { 2 * farthest + Duration::from_millis(5) };
    Ok((latest + margin, answers.into_iter().map(|(_, value)| value).collect()))
}

/// Computes on all meters in the given time, each on its processor among `pinned`, if there is one.
/// Returns a thread's speed, and the part of that time that it got.
fn burst(meters: &mut [Speedometer], pinned: &[usize], start: SystemTime, length: Duration) -> (Speed, f64) {
    let until = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
    let readings = on_threads(meters.iter_mut().enumerate(), |(index, meter)| {
        if let Some(&processor) = pinned.get(index) {
            let mut only = CpuSet::new();
            only.set(processor);
            // Unbound, it is only measured less well.
            let _ = sched_setaffinity(None, &only);
        }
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

#[cfg(test)]
mod tests {
    use super::judge;

    #[test]
    fn a_slow_node_is_told_from_noise_and_from_a_loaded_machine() {
        assert_eq!(judge(&[0.95, 0.7, 0.25, 0.95, 0.75, 1.0]), (0.95, vec![2]));
        assert_eq!(judge(&[0.5, 0.4, 0.5, 0.55]), (0.5, vec![]));
        assert_eq!(judge(&[0.7, 0.9]), (0.9, vec![0]));
    }
}
