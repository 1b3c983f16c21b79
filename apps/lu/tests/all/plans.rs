//! What the planner makes of machines.

use tierlink::testing::World;
use tierlink::{Placement, Topology};
use tierlink_lu::{Machines, Options, Pivoting, Plan, Speed, System};
use tierlink_matrix::Shape;

use crate::on;

/// Two sites of one node with two slots, each with more keys for its cluster.
fn two_sites(first: &str, second: &str) -> Topology {
    let site = |name, keys| {
        format!(
            "[[site]]\nname = '{name}'\nuplink = {{ latency = '5ms', bandwidth = '100Mbit/s' }}\n\
             [[site.cluster]]\nname = '{name}'\nnodes = '{name}1'\nslots = 2\n{keys}\n"
        )
    };
    Topology::parse(&(site("a", first) + &site("b", second))).unwrap()
}

fn plan(topology: &Topology, nodes: &[usize], size: usize, options: Options) -> Plan {
    Plan::choose(
        &Machines::new(topology, nodes.iter().map(|&node| (node, Speed::from_gflops(50.0)))).unwrap(),
        size,
        &options,
    )
    .unwrap()
}

#[test]
fn grid_columns_stay_within_sites_whatever_the_rank_order() {
    for nodes in [[0, 0, 1, 1], [0, 1, 0, 1], [1, 0, 0, 1]] {
        let plan = plan(&two_sites("", ""), &nodes, 3000, Options::new().grid(Shape::new(2, 2)));
        assert!(
            (0..2).all(|col| nodes[plan.layout().rank_at(0, col)] == nodes[plan.layout().rank_at(1, col)])
        );
        assert_eq!(plan.pivoting(), Pivoting::Partial);
        assert!((0..4).all(|rank| (plan.share(rank) - 0.25).abs() < 0.03));
    }
}

#[test]
fn a_grid_column_across_sites_holds_tournaments_unless_told_not_to() {
    let (topology, tall) = (two_sites("", ""), Options::new().grid(Shape::new(4, 1)));
    let partial = plan(&topology, &[0, 0, 1, 1], 3000, tall.clone().pivoting(Pivoting::Partial));
    let chosen = plan(&topology, &[0, 0, 1, 1], 3000, tall);
    assert_eq!((partial.pivoting(), chosen.pivoting()), (Pivoting::Partial, Pivoting::Tournament));
    assert!(partial.predicted_seconds() > 3.0 * chosen.predicted_seconds());
}

#[test]
fn sites_take_turns_only_while_the_wan_is_the_bottleneck() {
    let changes_of_site = |size| {
        let plan = plan(&two_sites("", ""), &[0, 1], size, Options::new().grid(Shape::new(1, 2)));
        plan.layout().cols().pattern().windows(2).filter(|pair| pair[0] != pair[1]).count()
    };
    assert_eq!(changes_of_site(3000), 1);
    assert!(changes_of_site(300_000) > 1000);
}

#[test]
fn shares_follow_stated_speed_unless_memory_forbids() {
    let shares = |fast: &str| {
        let placement = Placement::new(two_sites("gflops = 1", fast), vec![0, 1]).unwrap();
        on(World::placed(placement), |world| {
            Ok(Plan::choose(&Machines::of(world)?, 20_000, &Options::new())?.share(world.rank()))
        })
    };
    assert!((shares("gflops = 3")[1] - 0.75).abs() < 0.02);
    // That is 0.67 of the matrix, less the workspace.
    assert!((0.6..0.67).contains(&shares("gflops = 3\nmemory = '2GiB'")[1]));
}

#[test]
fn memory_stays_within_a_fifth_over_the_share_plus_a_constant() {
    for (ranks, size) in [(1, 500), (2, 8000), (7, 20_000), (64, 100_000)] {
        let plan = plan(&Topology::single_node("n", ranks), &vec![0; ranks], size, Options::new());
        let allowed = 1.2 * 8.0 * (size * size / ranks) as f64 + f64::from(64 << 20);
        assert!((0..ranks).all(|rank| plan.bytes(rank) as f64 <= allowed), "{ranks} ranks, size {size}");
    }
}

#[test]
fn a_system_over_the_declared_memory_is_refused_with_the_amount() {
    let placement = Placement::new(two_sites("memory = '16MiB'", "memory = '16MiB'"), vec![0, 1]).unwrap();
    let messages = on(World::placed(placement), |world| {
        let plan = Plan::choose(&Machines::of(world)?, 4000, &Options::new())?;
        Ok(System::random(world, 4000, 1)?.load(&plan).err().unwrap().to_string())
    });
    assert!(messages[0].ends_with("MiB of it on a1, which has 16.0 MiB available"), "{messages:?}");
}
