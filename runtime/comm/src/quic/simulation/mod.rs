//! The controller, the token buckets and the writer's policy together, over sweeps of paths in virtual time.

mod network;

use self::network::{Conditions, Network, Outcome};

/// Long enough for a loss at a burst's end, which takes two round trips to repair, not to decide the result.
fn burst_seconds(conditions: &Conditions) -> f64 {
    (0.02 * conditions.rtt_ms).max(0.4)
}

/// The second of two bursts, with all flows sending.
fn settled(conditions: Conditions, ranks: usize, connections: usize) -> Outcome {
    let mut network = Network::new(conditions, ranks, connections);
    network.burst(ranks, burst_seconds(&conditions));
    network.burst(ranks, burst_seconds(&conditions))
}

fn assert_all(cases: impl IntoIterator<Item = (Conditions, Outcome)>, holds: impl Fn(&Outcome) -> bool) {
    let misses: Vec<_> =
        cases.into_iter().filter(|(_, it)| !holds(it)).map(|case| format!("{case:.3?}")).collect();
    assert!(misses.is_empty(), "\n{}", misses.join("\n"));
}

/// From 10 Mbit/s to 10 Gbit/s and from 1 to 300 ms one way, with each queue that holds five packets.
fn paths_with(queues_ms: &[f64]) -> impl Iterator<Item = Conditions> {
    [
        (10.0, 20.0),
        (10.0, 200.0),
        (100.0, 2.2),
        (100.0, 50.0),
        (100.0, 600.0),
        (1e3, 6.0),
        (1e3, 100.0),
        (1e4, 30.0),
    ]
    .into_iter()
    .flat_map(|(mbit, rtt_ms)| queues_ms.iter().map(move |&queue_ms| (mbit, rtt_ms, queue_ms)))
    .map(|(mbit, rtt_ms, queue_ms)| Conditions { mbit, rtt_ms, queue_ms, ..Conditions::default() })
    .filter(|it| it.mbit * it.queue_ms * 125.0 >= 5.0 * 1500.0)
}

#[test]
fn a_sole_user_fills_any_path_and_drops_little() {
    let cases = paths_with(&[2.0, 10.0, 100.0]).map(|it| (it, settled(it, 1, 1)));
    assert_all(cases, |outcome| outcome.used > 0.88 && outcome.dropped < 0.03);
}

#[test]
fn a_policer_is_obeyed() {
    let policed = paths_with(&[10.0]).map(|it| Conditions { polices: true, ..it });
    assert_all(policed.map(|it| (it, settled(it, 1, 1))), |it| it.used > 0.85 && it.dropped < 0.05);
}

#[test]
fn a_host_that_stands_still_is_not_taken_for_a_shared_link() {
    for (queue_ms, least_used) in [(2.0, 0.8), (5.0, 0.85), (100.0, 0.95)] {
        let stalled =
            (0..3).map(|seed| Conditions { queue_ms, seed, stall_ms: 4.0, ..Conditions::default() });
        assert_all(stalled.map(|it| (it, settled(it, 1, 3))), |it| it.used > least_used && it.dropped < 0.03);
    }
}

#[test]
fn a_burst_fills_a_deep_queues_line_from_its_first_byte() {
    for (ranks, connections) in [(1, 1), (1, 3), (2, 1), (3, 1)] {
        let outcome = Network::new(Conditions::default(), ranks, connections).burst(ranks, 0.25);
        assert!(outcome.used > 0.95, "{ranks} ranks with {connections} connections: {outcome:?}");
        // Each rank starts at the whole rate, so three may overflow the queue.
        assert!(
            ranks == 3 || outcome.dropped == 0.0,
            "{ranks} ranks with {connections} connections: {outcome:?}"
        );
    }
}

#[test]
fn a_first_burst_that_overflows_the_queue_is_resent_quickly() {
    for (ranks, connections, queue_ms) in [(3, 1, 20.0), (3, 1, 100.0), (3, 3, 100.0), (8, 1, 100.0)] {
        let seeds = (0..8).map(|seed| Conditions { queue_ms, seed, ..Conditions::default() });
        let cases = seeds.map(|it| (it, Network::new(it, ranks, connections).burst(ranks, 0.25)));
        assert_all(cases, |outcome| outcome.used > 0.75);
    }
}

#[test]
fn random_loss_costs_little_more_than_its_repair() {
    let lossy = [0.0002, 0.005, 0.02]
        .into_iter()
        .flat_map(|loss| [5.0, 100.0].map(|queue_ms| Conditions { loss, queue_ms, ..Conditions::default() }));
    assert_all(lossy.map(|it| (it, settled(it, 1, 1))), |outcome| outcome.used > 0.88);
}

#[test]
fn a_wrong_bandwidth_is_corrected_and_stays_so() {
    let cases = |stated: &[f64], queue_ms| -> Vec<_> {
        let wrong = stated.iter().map(|&stated| Conditions { stated, queue_ms, ..Conditions::default() });
        wrong.flat_map(|it| [1, 3].map(|connections| (it, settled(it, 1, connections)))).collect()
    };
    assert_all(cases(&[0.1, 0.25, 1.03, 4.0, 100.0], 100.0), |it| it.used > 0.85 && it.dropped < 0.03);
    assert_all(cases(&[0.1, 0.25, 1.03, 4.0], 5.0), |it| it.used > 1.0 / 1.5 && it.dropped < 0.06);
}

#[test]
fn ranks_that_share_a_deep_queue_agree_on_an_overstated_bandwidth() {
    for (ranks, stated, rtt_ms) in
        [(1, 4.0, 20.0), (3, 2.0, 20.0), (3, 4.0, 20.0), (3, 4.0, 6.0), (8, 2.0, 50.0)]
    {
        let fourth_burst = |seed| {
            let mut network =
                Network::new(Conditions { stated, rtt_ms, seed, ..Conditions::default() }, ranks, 3);
            let [.., last] = [(); 4].map(|()| network.burst(ranks, 0.5));
            last.used
        };
        let mut used: Vec<_> = (0..7).map(fourth_burst).collect();
        used.sort_by(f64::total_cmp);
        let (worst, median) = (used[0], used[3]);
        assert!(worst > 1.0 / 1.5 && median > 0.9, "{ranks} ranks, {stated} x, {rtt_ms} ms: {used:.2?}");
    }
}

#[test]
fn ranks_stop_sharing_a_deep_queue_whose_bandwidth_is_as_stated() {
    let mut network = Network::new(Conditions::default(), 2, 1);
    network.burst(2, 0.25);
    assert_eq!(network.sharing_ranks(), 2);
    network.burst(2, 0.5);
    network.burst(2, 0.25);
    assert_eq!(network.sharing_ranks(), 0);
}

#[test]
fn a_quarter_of_the_real_bandwidth_slows_even_the_first_burst_little() {
    let mut network = Network::new(Conditions { stated: 0.25, ..Conditions::default() }, 1, 1);
    let [first, second] = [(); 2].map(|()| network.burst(1, 0.35).used);
    assert!(first > 0.8 && second > 0.98, "{first}, then {second}");
}

#[test]
fn ranks_that_share_an_uplink_flood_it_only_once() {
    for (ranks, connections, queue_ms) in [(3, 1, 5.0), (8, 1, 10.0), (8, 8, 10.0), (16, 1, 100.0)] {
        let near_and_far =
            [2.0, 20.0, 60.0].map(|control_ms| Conditions { queue_ms, control_ms, ..Conditions::default() });
        let cases = near_and_far.map(|it| (it, settled(it, ranks, connections)));
        assert_all(cases, |outcome| outcome.used > 0.88 && outcome.dropped < 0.03);
    }
}

#[test]
fn a_rank_takes_the_link_back_when_the_others_have_gone() {
    for queue_ms in [5.0, 100.0] {
        let mut network = Network::new(Conditions { queue_ms, ..Conditions::default() }, 4, 1);
        network.burst(4, 0.5);
        network.burst(1, 1.0);
        let outcome = network.burst(1, 0.4);
        assert!(outcome.used > 0.9, "{queue_ms} ms: {outcome:?}");
    }
}

#[test]
fn a_tcp_flow_keeps_a_share_and_leaves_one() {
    let cases =
        [(20.0, 5.0), (50.0, 2.0), (50.0, 5.0), (50.0, 20.0), (50.0, 100.0)].map(|(rtt_ms, queue_ms)| {
            let conditions = Conditions { rtt_ms, queue_ms, ..Conditions::default() };
            let mut network = Network::new(conditions, 1, 1);
            network.start_neighbour();
            network.pause(3.0);
            network.burst(1, 1.0);
            (conditions, network.burst(1, 2.0))
        });
    assert_all(cases, |outcome| outcome.neighbour > 0.12 && outcome.used > 0.2);
}

#[test]
fn a_rank_takes_the_link_back_when_a_tcp_flow_has_gone() {
    let mut network = Network::new(Conditions { queue_ms: 5.0, ..Conditions::default() }, 1, 1);
    network.start_neighbour();
    assert!(network.burst(1, 4.0).used < 0.85);
    network.stop_neighbour();
    network.burst(1, 3.0);
    let outcome = network.burst(1, 0.4);
    assert!(outcome.used > 0.9, "{outcome:?}");
}

#[test]
fn a_long_transfer_leaves_a_fifth_of_a_deep_queue_to_others() {
    for stated in [1.0, 4.0] {
        let mut network = Network::new(Conditions { stated, ..Conditions::default() }, 3, 1);
        network.burst(3, 2.5);
        assert!(network.queue_delay() < 0.08, "{} s at {stated} x", network.queue_delay());
    }
}
