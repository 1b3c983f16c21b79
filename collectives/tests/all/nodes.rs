//! Within a node: data that is written once for many readers, and the NUMA nodes.

use std::collections::BTreeSet;

use tierlink_collectives::{Action, Algorithm, Hierarchy, Operation, Place, choose, plan, simulate};

use crate::layouts::{Cluster, KIB, MIB, call, sites};

const NETWORK: Cluster = Cluster { latency: 10e-6, bandwidth: 3e9, slots: None };

/// Nodes of 48 ranks. Those of the nodes that are `known` are bound to four NUMA nodes.
fn places(nodes: u32, known: impl Fn(u32) -> bool) -> Vec<Place> {
    bound(nodes, 48, |node, slot| if known(node) { slot / 12 } else { 0 })
}

fn bound(nodes: u32, slots: u32, numa_node: impl Fn(u32, u32) -> u32) -> Vec<Place> {
    let bind = |(rank, place): (u32, Place)| place.in_numa_node(numa_node(place.node, rank % slots));
    (0..).zip(sites(&[nodes], slots as usize)).map(bind).collect()
}

/// Each of a rank's sends, as its receiver and its multicast.
fn sends(hierarchy: &Hierarchy, algorithm: Algorithm, rank: usize, root: usize) -> Vec<(usize, Option<u32>)> {
    let plan = plan(hierarchy, algorithm, rank, root, false);
    let sends = plan.steps().iter().filter_map(|step| match step.action {
        Action::Send { to, multicast, .. } => Some((to as usize, multicast)),
        _ => None,
    });
    sends.collect()
}

#[test]
fn a_broadcast_enters_each_numa_node_once_and_is_written_once_for_16_ranks() {
    let layouts = [(12, false), (12, true), (20, true), (32, false)];
    let calls = [(1, 8), (1, 16 * MIB), (3, 8), (3, 16 * MIB)];
    for ((each, is_dealt), (nodes, bytes)) in layouts.into_iter().flat_map(|it| calls.map(|call| (it, call)))
    {
        let (places, root) =
            (bound(nodes, 4 * each, |_, slot| if is_dealt { slot % 4 } else { slot / each }), 17);
        let hierarchy = Hierarchy::new(&places, &NETWORK);
        let algorithm = choose(&hierarchy, &call(Operation::Broadcast, root, bytes), None).algorithm;
        let (mut entries, mut writes) = (0, BTreeSet::new());
        for from in 0..places.len() {
            for (to, multicast) in sends(&hierarchy, algorithm, from, root) {
                if places[to].node == places[from].node {
                    entries += u32::from(places[to] != places[from]);
                    writes.insert((from, multicast.ok_or(to)));
                }
            }
        }
        assert_eq!(
            (entries, writes.len() as u32),
            (3 * nodes, 4 * nodes * each.div_ceil(16)),
            "{algorithm} on {nodes} nodes"
        );
    }
}

#[test]
fn a_rank_need_not_know_the_numa_nodes_of_other_nodes() {
    let [all, own] =
        [places(3, |_| true), places(3, |node| node == 1)].map(|it| Hierarchy::new(&it, &NETWORK));
    for &operation in Operation::ALL {
        for bytes in [8, 64 * KIB, 16 * MIB] {
            let call = call(operation, 5, bytes);
            assert_eq!(choose(&all, &call, None), choose(&own, &call, None));
        }
        for (algorithm, rank) in Algorithm::all(operation).flat_map(|it| [48, 60, 95].map(|rank| (it, rank)))
        {
            assert_eq!(plan(&all, algorithm, rank, 5, false), plan(&own, algorithm, rank, 5, false));
        }
    }
}

#[test]
fn numa_nodes_do_not_change_the_order_of_a_reduction() {
    let [bound, unbound] = [true, false].map(|known| Hierarchy::new(&places(2, |_| known), &NETWORK));
    let operands = |hierarchy, algorithm, rank| -> Vec<u32> {
        let plan = plan(hierarchy, algorithm, rank, 0, false);
        let sources = plan.steps().iter().filter_map(|step| match step.action {
            Action::ReceiveReduce { from, .. } => Some(from),
            _ => None,
        });
        sources.collect()
    };
    for algorithm in [Operation::Reduce, Operation::Allreduce].into_iter().flat_map(Algorithm::all) {
        for rank in 0..48 {
            assert_eq!(operands(&bound, algorithm, rank), operands(&unbound, algorithm, rank), "{algorithm}");
        }
    }
}

#[test]
fn a_large_broadcast_on_a_node_takes_little_longer_for_many_readers_than_for_one() {
    let [one, many] = [2, 16].map(|ranks| {
        let (hierarchy, call) =
            (Hierarchy::new(&sites(&[1], ranks), &NETWORK), call(Operation::Broadcast, 0, 16 * MIB));
        simulate(&hierarchy, &NETWORK, &call, &choose(&hierarchy, &call, None)).seconds()
    });
    assert!(many < 1.25 * one, "{many} s against {one} s");
}

#[test]
fn ranks_that_share_cores_do_not_split_an_allreduce_among_all() {
    for (ranks, bytes) in
        [16, 40, 128].into_iter().flat_map(|ranks| [64 * KIB, 4 * MIB].map(|bytes| (ranks, bytes)))
    {
        let messages = |slots| {
            let hierarchy = Hierarchy::new(&sites(&[1], ranks), &Cluster { slots, ..NETWORK });
            let algorithm = choose(&hierarchy, &call(Operation::Allreduce, 0, bytes), None).algorithm;
            (0..ranks).map(|rank| sends(&hierarchy, algorithm, rank, 0).len()).sum::<usize>()
        };
        assert!(
            messages(Some(2)) < 2 * ranks && messages(None) > 2 * ranks,
            "{bytes} bytes on {ranks} ranks"
        );
    }
}
