//! Choices on grids that exist only as figures.

use tierlink_topology::Topology;

use super::*;
use crate::survey::Pool;

fn demand(size: usize) -> Demand {
    Demand {
        shape: Shape::new(size, 1),
        options: Options::new(),
        has_block: false,
        grid: None,
        min_efficiency: 0.0,
    }
}

/// Sites 10 ms and 100 Mbit/s apart, each with one cluster of these keys.
fn sites(clusters: &[&str]) -> Inventory {
    let site = |(index, keys)| format!("[[site]]\nname = 's{index}'\n[[site.cluster]]\nname = 'c'\n{keys}\n");
    Inventory::as_stated(
        &Topology::parse(&clusters.iter().enumerate().map(site).collect::<String>()).unwrap(),
    )
}

fn chosen(inventory: &Inventory, size: usize) -> Vec<String> {
    inventory.names(&search(inventory, &demand(size), &|_| 0.0).unwrap()[0].ranks)
}

#[test]
fn a_small_system_stays_on_the_fastest_node_and_a_large_one_spreads() {
    let inventory = sites(&["nodes = 'a[1-2]'\ngflops = 10", "nodes = 'b[1-2]'\ngflops = 40"]);
    assert_eq!(chosen(&inventory, 60), ["b1"]);
    assert_eq!(chosen(&inventory, 5000), ["b1", "b2"]);
    assert_eq!(chosen(&inventory, 200_000), ["a1", "a2", "b1", "b2"]);
}

#[test]
fn memory_decides_before_speed_and_unequal_nodes_are_filled_unequally() {
    let inventory = sites(&["nodes = 'a'\nmemory = '20MiB'", "nodes = 'b'\nmemory = '64MiB'"]);
    assert_eq!(chosen(&inventory, 2000), ["b"]);
    assert_eq!(chosen(&inventory, 3100), ["a", "b"]);
    let refusal = search(&inventory, &demand(4096), &|_| 0.0).unwrap_err();
    assert!(matches!(refusal, Error::Memory { missing, .. } if missing == (128 - 84) << 20), "{refusal}");
    // The matrix alone would fit.
    assert!(matches!(search(&inventory, &demand(3300), &|_| 0.0), Err(Error::Memory { missing: 1.., .. })));
}

#[test]
fn nodes_that_share_cores_are_added_only_for_their_memory() {
    let mut inventory = sites(&["nodes = 'a[1-4]'\nslots = 2\nmemory = '400MiB'"]);
    assert_eq!(chosen(&inventory, 6000).len(), 4);
    inventory.pools.push(Pool { cores: 2.0, memory: None });
    inventory.nodes.values_mut().for_each(|node| node.pool = Some(0));
    assert_eq!(chosen(&inventory, 6000), ["a1"]);
    assert_eq!(chosen(&inventory, 8000), ["a1", "a2"]);
}

#[test]
fn a_node_that_is_nearly_stopped_is_dropped() {
    let mut inventory = sites(&["nodes = 'a[1-3]'"]);
    inventory.nodes.get_mut(&0).unwrap().availability = 0.01;
    assert_eq!(chosen(&inventory, 6000), ["a2", "a3"]);
}

#[test]
fn the_search_comes_within_a_tenth_of_trying_every_subset() {
    let inventory = sites(&[
        "nodes = 'a[1-2]'\ngflops = 5\nmemory = '4GiB'",
        "nodes = 'b[1-3]'\ngflops = 20\nmemory = '300MiB'\nnetwork = { bandwidth = '1Gbit/s' }",
        "nodes = 'c'\ngflops = 35\nmemory = '100MiB'",
    ]);
    for size in [500, 3000, 8000, 12_000, 30_000] {
        let seconds = |set: usize| {
            let ranks: Vec<usize> = (0..6).filter(|node| set >> node & 1 == 1).collect();
            let machines = inventory.machines(&ranks, System::vector_bytes(Shape::new(size, 1))).unwrap();
            let plan = Plan::choose(&machines, size, &Options::new()).unwrap();
            if plan.shortfall() == 0 { plan.predicted_seconds() } else { f64::INFINITY }
        };
        let best = (1..64).map(seconds).fold(f64::INFINITY, f64::min);
        let found = search(&inventory, &demand(size), &|_| 0.0).unwrap()[0].seconds();
        assert!(found <= 1.1 * best, "{size} equations: {found} s, but {best} s is possible");
    }
}

#[test]
fn a_least_efficiency_trades_time_for_fewer_nodes() {
    let inventory = sites(&["nodes = 'a[1-16]'\nnetwork = { bandwidth = '10Gbit/s' }"]);
    let at_least = |min_efficiency| search(&inventory, &Demand { min_efficiency, ..demand(8000) }, &|_| 0.0);
    let [fastest, efficient, impossible] = [0.0, 0.7, 1.0].map(|least| at_least(least).unwrap());
    assert!(fastest[0].efficiency < 0.7 && efficient[0].efficiency >= 0.7);
    assert!((2..fastest[0].ranks.len()).contains(&efficient[0].ranks.len()), "{:?}", efficient[0].ranks);
    assert_eq!(impossible[0].ranks.len(), 1);
    assert!(explain(&inventory, &impossible, 1.0).reason.starts_with("no set is 100% efficient"));
    assert!(at_least(70.0).is_err() && at_least(f64::NAN).is_err());
}

#[test]
fn a_fixed_grid_fixes_the_ranks_or_is_refused() {
    let inventory = sites(&["nodes = 'a[1-3]'\nslots = 2"]);
    let with_grid = |rows, cols| {
        search(&inventory, &Demand { grid: Some(Shape::new(rows, cols)), ..demand(100) }, &|_| 0.0)
    };
    assert_eq!(with_grid(2, 2).unwrap()[0].ranks, [0, 0, 1, 1]);
    assert!(with_grid(2, 4).unwrap_err().to_string().contains("needs 8 ranks"));
}

#[test]
fn the_machines_of_grads_are_used_cluster_by_cluster_as_the_system_grows() {
    let inventory = Inventory::as_stated(&Topology::parse(include_str!("../../grads.toml")).unwrap());
    let clusters = |size| {
        explain(&inventory, &search(&inventory, &demand(size), &|_| 0.0).unwrap(), 0.0).chosen.clusters.len()
    };
    let counts = [1000, 5000, 8000, 22_000, 27_000].map(clusters);
    assert!(counts[..3] == [1; 3] && counts[3] > 1 && counts[4] > 2, "{counts:?}");
}
