//! Benchmarks on ranks that are threads. No time is asserted, except that it cannot beat an emulated link.

use std::num::NonZeroU32;
use std::time::Duration;

use tierlink::Comm;
use tierlink::testing::World;
use tierlink_bench::{Benchmark, Error, Report, Row, Workload};

fn quick(name: &str, sizes: &[usize]) -> Benchmark {
    Benchmark::new(name.parse().unwrap(), sizes.to_vec())
        .iterations(NonZeroU32::new(2))
        .start_margin(Duration::ZERO)
}

fn measure(benchmark: &Benchmark, comm: &Comm) -> Vec<Row> {
    benchmark.cases(comm).unwrap().iter().map(|case| case.measure(comm).unwrap()).collect()
}

#[test]
fn every_workload_passes_its_own_check() {
    World::sites(&[&[2, 1], &[2]]).run(|world| {
        let blocking = Workload::all().map(|workload| (workload.name(), false));
        for (name, asynchronous) in blocking.chain([("pingpong", true), ("allreduce", true)]) {
            let rows = measure(&quick(name, &[0, 2_400]).root(3).asynchronous(asynchronous), world);
            let described: Vec<_> = rows.iter().map(|row| (row.op, row.bytes, row.ranks)).collect();
            assert_eq!(described, [(name, 0, 5), (name, 2_400, 5)]);
        }
        for name in ["gather", "scatter", "allgather", "alltoall"] {
            assert_eq!(measure(&quick(name, &[0, 2_400]).root(3).varied(true), world).len(), 2);
        }
        Ok(())
    });
}

#[test]
fn the_watch_runs_until_the_last_rank_is_done() {
    let times = World::sites(&[&[1], &[1]]).emulate(true).run(|world| {
        let benchmark = quick("bcast", &[8]).iterations(None);
        let row = measure(&benchmark, world).remove(0);
        Ok((row.fastest_microseconds * f64::from(row.iterations), world.figures(0, 1).latency))
    });
    let (root_microseconds, latency) = times[0];
    assert!(root_microseconds >= latency.as_secs_f64() * 1e6);
}

#[test]
fn algorithms_are_compared_in_every_format() {
    let reports = World::flat(2).run(|world| {
        Ok(Report::new(measure(&quick("bcast", &[8, 64]).algorithms(&["auto", "flat"]), world)))
    });
    let csv = reports[0].to_csv();
    let cases: Vec<_> = csv.lines().map(|line| line.rsplit_once(',').unwrap().0).collect();
    assert_eq!(
        cases,
        ["bcast/auto,8,2", "bcast/flat-binomial,8,2", "bcast/auto,64,2", "bcast/flat-binomial,64,2"]
    );
    assert_eq!(reports[0].to_table().lines().count(), 5);
    let svg = reports[0].to_svg().unwrap();
    assert!(svg.starts_with("<svg") && svg.contains("flat-binomial") && svg.contains("<polyline"));
}

#[test]
fn settings_that_do_not_suit_are_refused() {
    World::flat(1).run(|world| {
        for (benchmark, complaint) in [
            (quick("pingpong", &[8]), "needs two ranks"),
            (quick("reduce", &[8]).root(1), "root cannot be 1"),
            (quick("scan", &[8, 12]), "which 12 is not"),
            (quick("gather", &[8]).asynchronous(true), "async"),
            (quick("reduce", &[8]).varied(true), "variable counts"),
            (quick("gather", &[8]).algorithms(&["ring"]), "there are: auto, direct, tree"),
        ] {
            let error = benchmark.cases(world).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
        let too_large = quick("gather", &[usize::MAX]).cases(world).unwrap()[0].measure(world);
        assert!(matches!(too_large, Err(Error::Memory { .. })));
        Ok(())
    });
}
