//! The cost model's choices, judged by the simulator.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tierlink_collectives::{Algorithm, Call, Hierarchy, Operation, Place, choose, plan, simulate};

use crate::layouts::{self, Cluster, KIB, MIB, WAN, Wan, call, dealt, sites};

/// Block sizes, and the most that each may take in multiples of the wire's limit.
fn targets(operation: Operation) -> &'static [(usize, f64)] {
    match operation {
        Operation::Barrier | Operation::Scan | Operation::ExclusiveScan => &[(8, 1.3)],
        Operation::Broadcast | Operation::Reduce | Operation::Allreduce => {
            &[(8, 1.3), (64 * KIB, 2.0), (4 * MIB, 1.2)]
        }
        Operation::Alltoall => &[(8, 1.3), (64 * KIB, 1.2)],
        _ => &[(8, 1.3), (256 * KIB, 1.2)],
    }
}

/// One latency, plus the least that the busiest uplink must carry at the raw line rate.
fn wire_limit(places: &[Place], wan: Wan, call: &Call) -> f64 {
    let ranks_in = |place: &Place| places.iter().filter(|other| other.site == place.site).count() as f64;
    let (ranks, sites) = (places.len() as f64, places.iter().map(|place| 1.0 / ranks_in(place)).sum::<f64>());
    let most =
        |blocks: &dyn Fn(f64) -> f64| places.iter().map(|place| blocks(ranks_in(place))).fold(0.0, f64::max);
    let blocks = match call.operation {
        Operation::Barrier | Operation::Scan | Operation::ExclusiveScan => 0.0,
        Operation::Broadcast | Operation::Reduce => 1.0,
        Operation::Allreduce => 2.0 * (sites - 1.0) / sites,
        Operation::Gather | Operation::Scatter => ranks - ranks_in(&places[call.root]),
        Operation::Allgather | Operation::ReduceScatter => most(&|here| ranks - here),
        Operation::Alltoall => most(&|here| here * (ranks - here)),
        other => panic!("{other} has no known limit"),
    };
    wan.latency + blocks * call.bytes.unwrap() as f64 / wan.bandwidth
}

#[test]
fn every_operation_is_predicted_to_come_close_to_the_wires_limit() {
    let grids = [
        (sites(&[2, 2, 2, 2], 2), WAN),
        (dealt(&sites(&[3, 1, 2], 3), 3), WAN),
        (sites(&[1, 4], 2), Wan { latency: 5e-3, bandwidth: 25e6 }),
        (dealt(&sites(&[1, 2, 1, 1, 3, 1], 2), 2), Wan { latency: 25e-3, bandwidth: 6.25e6 }),
    ];
    for (places, wan) in grids {
        let hierarchy = Hierarchy::new(&places, &wan);
        for &operation in Operation::ALL {
            for &(bytes, target) in targets(operation) {
                let call = call(operation, places.len() - 1, bytes);
                let choice = choose(&hierarchy, &call, None);
                let ratio =
                    simulate(&hierarchy, &wan, &call, &choice).seconds() / wire_limit(&places, wan, &call);
                assert!((1.0..target).contains(&ratio), "{ratio:.2} for {call:?} by {choice:?} on {wan:?}");
            }
        }
    }
}

#[test]
fn no_other_algorithm_is_predicted_to_be_much_faster() {
    for places in [sites(&[2, 2, 2, 2], 2), dealt(&sites(&[3, 1, 2], 2), 2), sites(&[12], 2)] {
        let hierarchy = Hierarchy::new(&places, &WAN);
        for (operation, bytes) in
            Operation::ALL.iter().copied().flat_map(|it| [(it, 8), (it, 4 * KIB), (it, 128 * KIB)])
        {
            let call = call(operation, 1, bytes);
            let seconds =
                |forced| simulate(&hierarchy, &WAN, &call, &choose(&hierarchy, &call, forced)).seconds();
            let chosen = seconds(None);
            for other in Algorithm::all(operation).filter(|other| !other.is_flat()) {
                let ratio = chosen / seconds(Some(other));
                assert!(
                    ratio < 1.4,
                    "{other} is {ratio:.2} times as fast for {call:?} on {} ranks",
                    places.len()
                );
            }
        }
    }
}

#[test]
fn a_large_allreduce_in_one_cluster_takes_nearly_the_best_algorithm() {
    for nodes in [5, 8, 24, 32] {
        let hierarchy = Hierarchy::new(&sites(&[nodes], 1), &WAN);
        let call = call(Operation::Allreduce, 0, 64 * MIB);
        let seconds =
            |forced| simulate(&hierarchy, &WAN, &call, &choose(&hierarchy, &call, forced)).seconds();
        let rivals =
            ["split", "ring", "binary-tree"].map(|name| seconds(Algorithm::named(call.operation, name)));
        assert!(
            rivals.iter().all(|rival| seconds(None) < 1.1 * rival),
            "{} s against {rivals:?} on {nodes}",
            seconds(None)
        );
    }
}

#[test]
fn the_choice_always_supports_the_call() {
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..200 {
        let hierarchy = Hierarchy::new(&layouts::random(&mut rng), &WAN);
        for &operation in Operation::ALL {
            let bytes = [None, Some(0), Some(8), Some(MIB), Some(usize::MAX)][rng.random_range(0..5)];
            let root = rng.random_range(0..hierarchy.size());
            let call = Call::new(operation, bytes).with_root(root).with_commutative(rng.random());
            let forced = Algorithm::all(operation).nth(rng.random_range(0..12));
            let choice = choose(&hierarchy, &call, forced);
            assert!(
                choice.algorithm.supports(&hierarchy, &call) && choice.window > 0 && choice.segment_bytes > 0
            );
            if let Some(forced) = forced.filter(|forced| forced.supports(&hierarchy, &call)) {
                assert_eq!(choice.algorithm, forced);
            }
            if bytes.is_none() {
                assert_eq!(choice.segment_bytes, usize::MAX);
                assert_eq!(plan(&hierarchy, choice.algorithm, 0, call.root, false).parts(), 1);
            }
        }
    }
}

#[test]
fn a_small_ordered_reduction_crosses_once_in_any_rank_order() {
    let hierarchy = Hierarchy::new(&dealt(&sites(&[2, 2, 2, 2], 2), 2), &WAN);
    for operation in [Operation::Reduce, Operation::Allreduce, Operation::Scan, Operation::ReduceScatter] {
        let call = call(operation, 3, 8).with_commutative(false);
        let seconds = simulate(&hierarchy, &WAN, &call, &choose(&hierarchy, &call, None)).seconds();
        assert!(seconds < 1.3 * WAN.latency, "{operation} takes {seconds}");
    }
}

#[test]
fn ranks_that_share_few_cores_meet_at_one_of_them() {
    let hierarchy = Hierarchy::new(&sites(&[1], 16), &Cluster { slots: Some(2), ..Cluster::new(30, 10) });
    let choice = choose(&hierarchy, &call(Operation::Allreduce, 0, 8), None);
    assert_eq!(plan(&hierarchy, choice.algorithm, 15, 0, false).steps().len(), 2);
}

#[test]
fn equal_sites_exchange_directly_and_uneven_ones_round_a_ring() {
    let pattern = |places: &[Place], operation| {
        let algorithm = choose(&Hierarchy::new(places, &WAN), &call(operation, 0, MIB), None).algorithm;
        algorithm.name().trim_end_matches("-pipelined")
    };
    let (equal, uneven) = (sites(&[2, 2, 2, 2], 2), sites(&[3, 1, 2], 3));
    assert_eq!(pattern(&equal, Operation::Allreduce), "split");
    for operation in [Operation::Allgather, Operation::ReduceScatter] {
        assert_eq!([pattern(&equal, operation), pattern(&uneven, operation)], ["direct", "ring"]);
    }
}

fn wan(milliseconds: u32, mbit: u32) -> Wan {
    Wan { latency: f64::from(milliseconds) / 1e3, bandwidth: f64::from(mbit) * 125e3 }
}

/// The operation's largest call.
fn large(operation: Operation) -> Call {
    call(operation, 0, targets(operation).last().unwrap().0)
}

/// A call's time over the wire's limit, if the topology states `error` times the real bandwidth.
fn ratio(places: &[Place], wan: Wan, call: &Call, error: f64) -> f64 {
    let stated = Hierarchy::new(places, &Wan { bandwidth: wan.bandwidth * error, ..wan });
    let choice = choose(&stated, call, None);
    simulate(&Hierarchy::new(places, &wan), &wan, call, &choice).seconds() / wire_limit(places, wan, call)
}

#[test]
fn a_large_call_meets_its_target_or_is_one_latency_over_on_any_grid() {
    use Operation::{Allgather, Allreduce, Broadcast, Reduce, ReduceScatter};
    let layouts: [(&[u32], usize); 6] = [
        (&[2; 4], 1),
        (&[3, 1, 2], 2),
        (&[1, 4], 1),
        (&[4, 1, 1, 1, 1], 2),
        (&[2, 1, 1, 1, 1, 1], 1),
        (&[3, 2, 2, 2], 1),
    ];
    for (nodes, slots) in layouts {
        let places = sites(nodes, slots);
        for wan in [wan(10, 100), wan(10, 500), wan(25, 50), wan(30, 200), wan(50, 100), wan(50, 500)] {
            for call in [Broadcast, Reduce, Allreduce, Allgather, ReduceScatter].map(large) {
                let two_hops = 1.15 + wan.latency / wire_limit(&places, wan, &call);
                let target = if call.operation == ReduceScatter { 1.3 } else { 1.2 };
                let ratio = ratio(&places, wan, &call, 1.0);
                assert!(
                    (1.0..two_hops.max(target)).contains(&ratio),
                    "{ratio:.2} for {call:?} on {nodes:?}, {wan:?}"
                );
            }
        }
    }
}

#[test]
fn uneven_sites_far_apart_split_their_blocks() {
    let grids = [
        (sites(&[4, 1, 1, 1, 1], 2), wan(50, 200)),
        (sites(&[3, 1, 1, 1], 2), wan(40, 200)),
        (sites(&[2, 1, 1, 1, 1, 1], 1), wan(40, 100)),
        (sites(&[4, 1, 1, 1, 1, 1, 1, 1], 2), wan(30, 200)),
    ];
    for (places, wan) in grids {
        for (operation, most) in [(Operation::Allgather, 1.2), (Operation::ReduceScatter, 1.32)] {
            let ratio = ratio(&places, wan, &large(operation), 1.0);
            assert!(ratio < most, "{ratio:.2} for {operation} on {} ranks, {wan:?}", places.len());
        }
    }
}

#[test]
fn a_wrong_bandwidth_costs_a_large_call_little() {
    let grids = [
        (sites(&[2; 4], 2), WAN),
        (sites(&[3, 1, 2], 3), wan(50, 200)),
        (sites(&[2, 1, 1, 1, 1, 1], 1), wan(40, 100)),
    ];
    for (places, wan) in grids {
        for call in
            [Operation::Broadcast, Operation::Reduce, Operation::Allreduce, Operation::Allgather].map(large)
        {
            for error in [0.25, 4.0] {
                let ratio = ratio(&places, wan, &call, error);
                assert!(ratio < 1.5, "{ratio:.2} for {call:?} on {wan:?}, stated {error} times as fast");
            }
        }
    }
}

#[test]
fn a_large_ordered_reduce_in_rank_order_comes_close_to_the_wires_limit() {
    for root in [0, 5, 15] {
        let call = large(Operation::Reduce).with_root(root).with_commutative(false);
        let ratio = ratio(&sites(&[2; 4], 2), WAN, &call, 1.0);
        assert!(ratio < 1.2, "{ratio:.2} with root {root}");
    }
}

#[test]
fn a_leaders_memory_for_an_alltoall_is_bounded() {
    for (nodes, bytes, is_relayed) in
        [(10, 64 * KIB, true), (40, 64 * KIB, true), (40, KIB, true), (100, 64 * KIB, false)]
    {
        let hierarchy = Hierarchy::new(&sites(&[nodes; 4], 10), &WAN);
        let choice = choose(
            &hierarchy,
            &call(Operation::Alltoall, 0, bytes),
            Algorithm::named(Operation::Alltoall, "direct"),
        );
        assert_eq!(choice.algorithm.is_flat(), !is_relayed, "{choice:?}");
        let blocks = plan(&hierarchy, choice.algorithm, 0, 0, false).scratch_blocks() as usize;
        let scratch = blocks * bytes.min(choice.segment_bytes * choice.window);
        assert!(scratch <= 256 * MIB, "{scratch} bytes for {choice:?} on {nodes} nodes a site");
    }
}
