//! The engine's hot paths, between two ranks that are threads: messages, matching and reductions.

use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use tierlink::testing::World;
use tierlink::{Comm, Result, Sum};

const TIMED: u32 = 0;
const IGNORED: u32 = 1;

/// Rank 0's time for `iterations` calls of `step`, after one to connect.
fn time(comm: &Comm, iterations: u64, mut step: impl FnMut() -> Result<()>) -> Result<Duration> {
    step()?;
    comm.barrier()?;
    let start = Instant::now();
    (0..iterations).try_for_each(|_| step())?;
    Ok(start.elapsed())
}

/// Round trips, while each rank holds `unexpected` messages with another tag.
fn round_trips(iterations: u64, bytes: usize, unexpected: usize) -> Duration {
    World::flat(2).run(|comm| {
        let (peer, mut data) = (1 - comm.rank(), vec![1_u8; bytes]);
        (0..unexpected).try_for_each(|_| comm.send(peer, IGNORED, &[0_u8]))?;
        let elapsed = time(comm, iterations, || {
            for turn in 0..2 {
                if turn == comm.rank() {
                    comm.send(peer, TIMED, &data)?;
                } else {
                    comm.recv_into(peer, TIMED, &mut data)?;
                }
            }
            Ok(())
        })?;
        (0..unexpected).try_for_each(|_| comm.recv_into(peer, IGNORED, &mut [0_u8]).map(drop))?;
        Ok(elapsed)
    })[0]
}

fn terms(count: usize) -> Vec<f64> {
    (1..=count).map(|index| 1.0 / index as f64).collect()
}

fn allreduces(iterations: u64, count: usize) -> Duration {
    World::flat(2).run(|comm| {
        let (input, mut output) = (terms(count), terms(count));
        time(comm, iterations, || comm.allreduce_into(&input, &mut output, Sum))
    })[0]
}

fn sums(iterations: u64, count: usize, exact: bool) -> Duration {
    World::flat(2).run(|comm| {
        let terms = terms(count);
        time(comm, iterations, || {
            if exact {
                comm.allreduce_exact_sum(&terms).map(drop)
            } else {
                comm.allreduce(&mut [terms.iter().sum::<f64>()], Sum)
            }
        })
    })[0]
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let mut group = criterion.benchmark_group("engine");
    for unexpected in [0, 100_000] {
        let name = format!("round trip past {unexpected} unexpected");
        group.bench_function(name, |b| {
            // Filling the queue takes so long that criterion asks for few round trips, too few to time.
            b.iter_custom(|n| {
                round_trips(n.max(50_000), 8, unexpected).mul_f64(n as f64 / n.max(50_000) as f64)
            })
        });
    }
    for count in [1, 1 << 10, 1 << 17] {
        let bytes = count * size_of::<f64>();
        group.throughput(Throughput::Bytes(bytes as u64));
        group.bench_function(format!("round trip/{bytes}"), |b| b.iter_custom(|n| round_trips(n, bytes, 0)));
        group.bench_function(format!("allreduce/{bytes}"), |b| b.iter_custom(|n| allreduces(n, count)));
        group.bench_function(format!("plain sum/{bytes}"), |b| b.iter_custom(|n| sums(n, count, false)));
        group.bench_function(format!("exact sum/{bytes}"), |b| b.iter_custom(|n| sums(n, count, true)));
    }
    group.finish();
    criterion.final_summary();
}
