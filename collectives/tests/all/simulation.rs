//! The simulator against times and volumes worked out by hand.

use tierlink_collectives::{
    Algorithm, Hierarchy, Method, Operation, Place, Prediction, Reach, choose, simulate,
};

use crate::layouts::{KIB, MIB, WAN, call, sites};

/// The time that a block of 1 MiB takes on an uplink, with its headers.
const BLOCK: f64 = MIB as f64 / (0.94 * WAN.bandwidth);
/// The latency, and the time that a message between sites spends in the hosts and in store.
const HOP: f64 = WAN.latency + 1.2e-3 + FRAME;
/// A frame of 16 KiB is stored once more on its way.
const FRAME: f64 = BLOCK / 64.0;

fn predict(
    places: &[Place],
    operation: Operation,
    name: &str,
    segment_bytes: usize,
    window: usize,
) -> Prediction {
    let (hierarchy, call) = (Hierarchy::new(places, &WAN), call(operation, 0, MIB));
    let mut choice = choose(&hierarchy, &call, Algorithm::named(operation, name));
    assert_eq!(choice.algorithm.name(), name);
    (choice.segment_bytes, choice.window) = (segment_bytes, window);
    simulate(&hierarchy, &WAN, &call, &choice)
}

#[track_caller]
fn assert_takes(prediction: &Prediction, seconds: f64) {
    assert!(
        (prediction.seconds() / seconds - 1.0).abs() < 0.01,
        "{} instead of {seconds}",
        prediction.seconds()
    );
}

#[test]
fn segments_overlap_along_a_chain() {
    let chain = |segment| predict(&sites(&[1; 4], 1), Operation::Broadcast, "chain", segment, 64);
    assert_takes(&chain(usize::MAX), 3.0 * (HOP + BLOCK));
    assert_takes(&chain(64 * KIB), 3.0 * HOP + BLOCK * 18.0 / 16.0);
}

#[test]
fn a_window_of_one_pays_the_latency_for_every_segment() {
    let exchange = predict(&sites(&[1; 2], 1), Operation::Allreduce, "direct", 64 * KIB, 1);
    assert_takes(&exchange, 16.0 * HOP + BLOCK);
}

#[test]
fn the_ranks_of_a_site_share_its_uplink_in_each_direction() {
    let places = sites(&[2, 2, 2], 1);
    assert_takes(&predict(&places, Operation::Gather, "flat-direct", usize::MAX, 1), HOP + 4.0 * BLOCK);
    let pair = sites(&[2, 2], 1);
    assert_takes(&predict(&pair, Operation::Alltoall, "flat-direct", usize::MAX, 1), HOP + 4.0 * BLOCK);
}

#[test]
fn a_broadcast_enters_each_site_cluster_and_node_once() {
    let places: Vec<Place> =
        (0..48).map(|rank| rank % 24).map(|node| Place::new(node / 6, node / 2, node)).collect();
    for algorithm in Algorithm::all(Operation::Broadcast).filter(|algorithm| !algorithm.is_flat()) {
        let prediction = predict(&places, Operation::Broadcast, algorithm.name(), 256 * KIB, 4);
        let bytes = [Reach::BetweenSites, Reach::BetweenClusters, Reach::BetweenNodes, Reach::WithinNodes]
            .map(|reach| prediction.volume(reach).unwrap().bytes);
        assert_eq!(bytes, [3, 8, 12, 24].map(|copies| copies * MIB as u64), "{algorithm}");
    }
}

#[test]
fn more_ranks_than_can_be_paired_off_are_still_simulated() {
    let hierarchy = Hierarchy::new(&sites(&[64; 10], 16), &WAN);
    let call = call(Operation::Allgather, 0, 8);
    let prediction = simulate(&hierarchy, &WAN, &call, &choose(&hierarchy, &call, None));
    assert_eq!(prediction.method(), Method::Simulated);
    assert_eq!(prediction.volume(Reach::BetweenSites).unwrap().bytes, 9 * 10_240 * 8);
}

#[test]
fn a_barrier_has_no_data_to_cut() {
    let hierarchy = Hierarchy::new(&sites(&[2, 2], 2), &WAN);
    let [empty, large] = [0, 1024 * MIB].map(|bytes| {
        let call = call(Operation::Barrier, 0, bytes);
        let choice = choose(&hierarchy, &call, None);
        (choice, simulate(&hierarchy, &WAN, &call, &choice))
    });
    assert_eq!(empty, large);
}

#[test]
fn a_long_call_is_extrapolated_and_a_dense_one_estimated() {
    let places = sites(&[64; 4], 16);
    let long = predict(&places, Operation::Broadcast, "split", 4 * KIB, 256);
    assert_eq!(long.method(), Method::Extrapolated);
    let expected = 2.0 * HOP + BLOCK;
    assert!((long.seconds() / expected - 1.0).abs() < 0.15, "{} instead of {expected}", long.seconds());
    assert_eq!(
        predict(&places, Operation::Alltoall, "flat-direct", usize::MAX, 1).method(),
        Method::Estimated
    );
}
