use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use tierlink_topology::{Level, MapBy, Placement, Topology};
use tierlink_trace::{Method, Replay, Trace, place};

use crate::script::{Script, assert_fails, micros, ping_pong};

const FACE: usize = 250_000;
/// Three round trips between sites, in microseconds.
const CONNECTING: i64 = 60_000;

/// Four sites of two nodes. Between sites: 10 ms and 12.5 MB/s.
fn grid(slots: usize) -> Topology {
    Topology::from_shape(&vec![vec![vec![slots; 2]]; 4])
}

/// One halo exchange, traced on a single node. Each receive completes before the later sends start.
fn stencil(side: usize, shuffle: Option<u64>) -> Trace {
    let mut ranks: Vec<usize> = (0..side * side).collect();
    if let Some(seed) = shuffle {
        ranks.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
    }
    let mut script = Script::on(&[vec![vec![ranks.len()]]]);
    let end = 2 * ranks.len() as i64 + 2;
    for (cell, &rank) in ranks.iter().enumerate() {
        script.call(rank, "start_send", 0, end);
        script.call(rank, "scope", end, end);
        let adjacent =
            |&other: &usize| (cell / side).abs_diff(other / side) + (cell % side).abs_diff(other % side) == 1;
        for other in (0..ranks.len()).filter(adjacent) {
            script.message((rank, 2 * cell as i64), (ranks[other], 2 * cell as i64 + 1), FACE);
        }
    }
    script.trace()
}

fn messages_leaving(level: Level, trace: &Trace, placement: &Placement) -> usize {
    let unit = |rank| placement.location(rank).index(level);
    trace.traffic().flows().iter().filter(|flow| unit(flow.from) != unit(flow.to)).count()
}

#[test]
fn a_shuffled_stencil_is_cut_into_squares_at_every_level() {
    for (side, seed) in [4, 8].into_iter().flat_map(|side| (0..5).map(move |seed| (side, seed))) {
        let trace = stencil(side, Some(seed));
        let candidates = place(&trace, &grid(side * side / 8), seed).unwrap();
        let leaving = |level| messages_leaving(level, &trace, candidates.best().placement());
        assert_eq!(
            (leaving(Level::Site), leaving(Level::Node)),
            (4 * side, 8 * side),
            "side {side}, seed {seed}"
        );
    }
}

#[test]
fn a_large_stencil_is_cut_nearly_as_well() {
    let trace = stencil(24, Some(1));
    let candidates = place(&trace, &grid(72), 1).unwrap();
    let leaving = messages_leaving(Level::Site, &trace, candidates.best().placement());
    assert!(leaving <= 4 * 24 * 5 / 4, "{leaving}");
}

#[test]
fn the_replay_shares_uplinks_and_does_not_wait_where_the_program_did_not() {
    let rows = Placement::map(grid(2), None, MapBy::Slot).unwrap();
    // An inner site sends and receives eight faces, of 20 ms each.
    let predicted = Replay::new(&stencil(4, None)).predict(&rows).unwrap();
    assert!((0..8_000).contains(&(micros(predicted) - (CONNECTING + 8 * 20_000 + 10_000))), "{predicted}");
}

#[test]
fn the_replay_adds_computing_and_latency_along_a_chain() {
    let replay = Replay::new(&ping_pong(Script::flat(2)).trace());
    let apart = Placement::new(grid(1), vec![0, 2]).unwrap();
    // Each of the four calls on the way costs a microsecond.
    let expected = 100 + CONNECTING + (10_000 + 80) + 69 + (10_000 + 2) + 4;
    assert_eq!(micros(replay.predict(&apart).unwrap()), expected);
    assert_fails(replay.predict(&Placement::new(grid(1), vec![0]).unwrap()), "the trace has 2 ranks, not 1");
}

#[test]
fn messages_that_share_a_link_finish_together() {
    let mut script = Script::flat(3);
    (1..3).for_each(|rank| script.message((0, 0), (rank, 1), 2 * FACE));
    script.call(1, "recv", 0, 2);
    script.call(1, "finish", 100_002, 100_002);
    let predicted = Replay::new(&script.trace()).predict(&Placement::new(grid(1), vec![0, 2, 4]).unwrap());
    // Alone, or first in a queue, rank 1's message would take 40 ms.
    let transfer = micros(predicted.unwrap()) - (CONNECTING + 10_000 + 100_000);
    assert!((75_000..=80_000).contains(&transfer), "{transfer}");
}

/// A broadcast down a chain, in the order of location.
fn chain(script: &mut Script, context: u64, members: &[usize]) {
    script.collective = Some(context);
    members.iter().for_each(|&rank| script.call(rank, "broadcast", 0, 100));
    for (time, &[from, to]) in (1..).zip(members.array_windows()) {
        script.message((from, 2 * time), (to, 2 * time + 1), FACE);
    }
}

#[test]
fn a_collective_of_all_ranks_gives_no_reason_to_move() {
    let mut script = Script::new(Placement::map(grid(1), None, MapBy::Site).unwrap());
    chain(&mut script, 0, &[0, 4, 1, 5, 2, 6, 3, 7]);
    let candidates = place(&script.trace(), &grid(1), 1).unwrap();
    assert_eq!(candidates.best().method(), Method::Default);
    assert_eq!(
        candidates.by(Method::Random).unwrap().predicted_seconds(),
        candidates.best().predicted_seconds()
    );
}

#[test]
fn the_members_of_a_busy_communicator_are_kept_together() {
    let mut script = Script::flat(16);
    (0..4)
        .for_each(|column| chain(&mut script, column as u64, &[column, column + 4, column + 8, column + 12]));
    let trace = script.trace();
    assert_eq!(
        messages_leaving(Level::Site, &trace, place(&trace, &grid(2), 1).unwrap().best().placement()),
        0
    );
}

#[test]
fn traffic_that_computing_hides_still_decides() {
    let mut script = Script::flat(8);
    (0..8).for_each(|rank| script.call(rank, "finish", 60_000_000, 60_000_000));
    (0..4).for_each(|rank| script.message((rank, 0), (rank + 4, 1), FACE));
    let trace = script.trace();
    assert_eq!(
        messages_leaving(Level::Site, &trace, place(&trace, &grid(1), 1).unwrap().best().placement()),
        0
    );
}

#[test]
fn a_site_that_holds_the_whole_job_is_preferred() {
    let topology = Topology::from_shape(&[vec![vec![2, 1]], vec![vec![1, 1]], vec![vec![3, 2]]]);
    let candidates = place(&stencil(2, None), &topology, 1).unwrap();
    let placement = candidates.best().placement();
    assert!((0..4).all(|rank| placement.location(rank).index(Level::Site) == 2));
    for method in [Method::Partition, Method::Schedule, Method::Default, Method::Random] {
        let placement = candidates.by(method).unwrap().placement();
        assert!(
            topology
                .nodes()
                .iter()
                .enumerate()
                .all(|(index, node)| placement.ranks_on(index).len() <= node.slots())
        );
    }
    assert_fails(place(&stencil(4, None), &topology, 1), "16 ranks, but the topology only 10 slots");
}

#[test]
fn the_schedule_wins_by_putting_the_busiest_rank_on_the_fastest_node() {
    let mut script = Script::flat(3);
    for (rank, end) in [(0, 1000), (1, 9000), (2, 1000)] {
        script.call(rank, "join", 0, 0);
        script.call(rank, "finish", end, end);
    }
    let text = r#"site = [{ name = "a", cluster = [
        { name = "old", nodes = "old[1-2]", gflops = 1 }, { name = "new", nodes = "new", gflops = 10 }] }]"#;
    let candidates = place(&script.trace(), &Topology::parse(text).unwrap(), 1).unwrap();
    assert_eq!(
        (candidates.best().method(), candidates.best().placement().location(1).node()),
        (Method::Schedule, "new")
    );
}
