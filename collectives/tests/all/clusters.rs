//! Large calls on one cluster, from 8 to 1,024 nodes: the choice against the wire's limit and the other algorithms.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tierlink_collectives::{
    Action, Algorithm, Call, Hierarchy, Operation, Reach, choose, explain, plan, simulate, verify, wire_limit,
};

use crate::layouts::{Cluster, KIB, MIB, call, dealt, sites};

const OPERATIONS: [Operation; 5] = [
    Operation::Allreduce,
    Operation::Broadcast,
    Operation::Allgather,
    Operation::ReduceScatter,
    Operation::Alltoall,
];
/// Headers take the rest of the line rate.
const EFFICIENCY: f64 = 0.94;

#[derive(Clone, Copy, Debug)]
struct Job {
    nodes: u32,
    slots: usize,
    is_dealt: bool,
    network: Cluster,
    /// The size of each rank's largest buffer.
    bytes: usize,
}

impl Job {
    /// Half of the counts are powers of two, and the others are spread evenly over the same octaves.
    fn random(rng: &mut impl Rng, most_nodes: u32, most_slots: u32) -> Self {
        let mut count = |least: u32, most: u32| {
            let octaves = rng.random_range(f64::from(least).log2()..=f64::from(most).log2());
            (if rng.random() { octaves.round() } else { octaves }).exp2().round() as u32
        };
        let (nodes, slots) = (count(8, most_nodes), count(1, most_slots) as usize);
        let networks = [Cluster::new(100, 1), Cluster::new(30, 10), Cluster::new(10, 25)];
        let network = *networks.choose(rng).unwrap();
        Self {
            nodes,
            slots,
            is_dealt: rng.random_ratio(1, 4),
            network,
            bytes: rng.random_range(64..=256) * MIB,
        }
    }

    fn hierarchy(self) -> Hierarchy {
        let places = sites(&[self.nodes], self.slots);
        Hierarchy::new(&if self.is_dealt { dealt(&places, self.slots) } else { places }, &self.network)
    }

    fn call(self, operation: Operation) -> Call {
        let ranks = self.nodes as usize * self.slots;
        let is_per_rank = operation.has_input_per_rank() || operation.has_output_per_rank();
        call(operation, ranks / 3, if is_per_rank { self.bytes / ranks } else { self.bytes })
    }

    /// The seconds that the data which must leave or enter a node takes at the raw line rate.
    fn on_wire(self, call: &Call) -> f64 {
        let (nodes, slots) = (f64::from(self.nodes), self.slots as f64);
        let blocks = match call.operation {
            Operation::Allreduce => 2.0 * (nodes - 1.0) / nodes,
            Operation::Broadcast => 1.0,
            Operation::Alltoall => slots * slots * (nodes - 1.0),
            _ => slots * (nodes - 1.0),
        };
        blocks * call.bytes.unwrap() as f64 / self.network.bandwidth
    }

    /// The chosen algorithm's time over the wire's limit, and at most how many times as long it takes as the best.
    fn ratios(self, operation: Operation) -> [f64; 2] {
        let (hierarchy, call) = (self.hierarchy(), self.call(operation));
        let best_of = |are_all_rivals: bool| {
            let forecasts = explain(&hierarchy, &self.network, &call, 0, None, |_| are_all_rivals);
            forecasts.iter().map(|it| it.prediction.seconds()).fold(f64::INFINITY, f64::min)
        };
        let (chosen, limit) = (best_of(false), self.network.latency + self.on_wire(&call));
        assert!(
            (wire_limit(&hierarchy, &call).unwrap() / limit - 1.0).abs() < 1e-9,
            "{operation} on {self:?}"
        );
        // No algorithm beats the wire, so the others need simulating only if the chosen one is far from that.
        let unbeatable = self.on_wire(&call) / EFFICIENCY;
        assert!(chosen > unbeatable, "{operation} on {self:?}");
        [chosen / limit, chosen / if chosen < 1.1 * unbeatable { unbeatable } else { best_of(true) }]
    }
}

fn sweep(jobs: impl IntoIterator<Item = Job>) {
    let (mut worst, mut misses) = (BTreeMap::new(), Vec::new());
    for job in jobs {
        for operation in OPERATIONS {
            let [to_limit, to_best] = job.ratios(operation);
            let most = worst.entry(operation.name()).or_insert([0.0_f64; 2]);
            *most = [most[0].max(to_limit), most[1].max(to_best)];
            if to_limit > 1.25 || to_best > 1.1 {
                misses.push(format!(
                    "{operation}: {to_limit:.2} of the limit, {to_best:.2} of the best, on {job:?}"
                ));
            }
        }
    }
    println!("worst ratios to the wire's limit and to the best algorithm: {worst:.3?}");
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn large_calls_on_small_clusters_come_close_to_the_limit_and_the_best() {
    sweep((0..4).map(|seed| Job { bytes: 32 * MIB, ..Job::random(&mut StdRng::seed_from_u64(seed), 32, 4) }));
}

/// The corners of the range, jobs whose segments or leaders do not come out even, and `TIERLINK_SEEDS` jobs within it.
#[test]
#[ignore = "takes half a minute with --release"]
fn large_calls_on_any_cluster_come_close_to_the_limit_and_the_best() {
    let seeds =
        std::env::var("TIERLINK_SEEDS").map_or(100, |seeds| seeds.parse().expect("a number of seeds"));
    let corner = |(nodes, slots)| Job {
        nodes,
        slots,
        is_dealt: false,
        network: Cluster::new(30, 10),
        bytes: 64 * MIB,
    };
    let inside = (0..seeds).map(|seed| Job::random(&mut StdRng::seed_from_u64(seed), 1024, 64));
    let uneven = |(nodes, slots, mebibytes): (u32, usize, usize)| Job {
        network: Cluster::new(10, 25),
        bytes: mebibytes * MIB,
        ..corner((nodes, slots))
    };
    let corners = [(8, 1), (8, 64), (1024, 1), (1024, 64)].map(corner);
    sweep(
        corners.into_iter().chain([(124, 1, 139), (34, 16, 231), (128, 58, 214)].map(uneven)).chain(inside),
    );
}

#[test]
fn segments_grow_with_the_job() {
    let network = Cluster::new(30, 10);
    let [small, large] = [8, 1024].map(|nodes| {
        let hierarchy = Hierarchy::new(&sites(&[nodes], 1), &network);
        let call = call(Operation::Allreduce, 0, 256 * MIB);
        choose(&hierarchy, &call, Algorithm::named(call.operation, "split")).segment_bytes
    });
    assert!(large > small && large / 1024 >= 16 * KIB, "{small} and {large}");
}

#[test]
fn several_leaders_are_chosen_where_one_cannot_fill_the_link() {
    let job = Job { nodes: 9, slots: 8, is_dealt: true, network: Cluster::new(2, 100), bytes: 16 * MIB };
    for operation in [Operation::Allreduce, Operation::ReduceScatter] {
        let rows = explain(&job.hierarchy(), &job.network, &job.call(operation), 0, None, |it| {
            it.name() == "halving"
        });
        let [chosen, single] = [0, 1].map(|row| rows[row].prediction.seconds());
        assert!(rows[0].choice.algorithm.name() == "multi-leader" && chosen < 0.85 * single, "{rows:?}");
    }
}

#[test]
fn a_small_alltoall_on_many_nodes_takes_few_messages() {
    let network = Cluster::new(30, 10);
    let (hierarchy, call) = (Hierarchy::new(&sites(&[200], 1), &network), call(Operation::Alltoall, 0, 8));
    let prediction = simulate(&hierarchy, &network, &call, &choose(&hierarchy, &call, None));
    assert_eq!(prediction.volume(Reach::BetweenNodes).unwrap().messages, 200 * 8);
}

#[test]
fn no_rank_of_a_huge_alltoall_talks_to_all_others() {
    let hierarchy = Hierarchy::new(&sites(&[1024], 64), &Cluster::new(30, 10));
    for bytes in [8, 4 * KIB, MIB] {
        let choice = choose(&hierarchy, &call(Operation::Alltoall, 0, bytes), None);
        let plan = plan(&hierarchy, choice.algorithm, 0, 0, false);
        assert!(plan.steps().iter().filter(|step| matches!(step.action, Action::Send { .. })).count() < 256);
    }
}

#[test]
fn a_leaders_gather_lists_do_not_name_each_block() {
    for places in [sites(&[16], 16), dealt(&sites(&[16], 16), 16)] {
        let hierarchy = Hierarchy::new(&places, &Cluster::new(30, 10));
        let plan = plan(&hierarchy, Algorithm::named(Operation::Alltoall, "direct").unwrap(), 0, 0, false);
        let lists = plan.steps().iter().filter_map(|step| match &step.action {
            Action::Send { slots, .. } | Action::Receive { slots, .. } => Some(slots),
            _ => None,
        });
        let (runs, blocks) =
            lists.fold((0, 0), |sum, it| (sum.0 + it.runs().len(), sum.1 + it.iter().count()));
        assert!(runs * 12 < blocks, "{runs} runs for {blocks} blocks");
    }
}

/// The random hierarchies are too small for a leader to use its buffers twice, or for a tree to outgrow a star.
#[test]
fn several_leaders_are_correct_on_wide_clusters() {
    let mut uneven = sites(&[40], 2);
    uneven.remove(7);
    for places in [uneven, sites(&[3], 11)] {
        let hierarchy = Hierarchy::new(&places, &Cluster::new(30, 10));
        for operation in [Operation::Allgather, Operation::ReduceScatter, Operation::Alltoall] {
            let algorithm = Algorithm::named(operation, "multi-leader").unwrap();
            verify(&hierarchy, algorithm, &call(operation, 0, 8), |_| false).unwrap();
        }
    }
}
