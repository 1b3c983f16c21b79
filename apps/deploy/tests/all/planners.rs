//! What the planners choose, where there is a choice.

use std::fs;
use std::path::Path;

use tierlink_deploy::{Control, Locality, Manifest, Objective, Plan, Planner, PlannerName, Problem};
use tierlink_topology::{Level, Topology};
use tierlink_trace::Trace;

use crate::{application, plan};

/// Sites of one cluster of two nodes with two slots.
fn sites(count: usize) -> Topology {
    Topology::from_shape(&vec![vec![vec![2, 2]]; count])
}

fn at(level: Level, plan: &Plan) -> Vec<usize> {
    (0..plan.placement().size()).map(|rank| plan.placement().location(rank).index(level)).collect()
}

fn by_default(ranks: &str, topology: &Topology) -> Plan {
    plan(&application(ranks, ""), topology, |_| {}).unwrap()
}

#[test]
fn the_heaviest_dimension_stays_inside_a_site() {
    let (rows, columns) =
        (Vec::from_iter((0..16).map(|rank| rank / 4)), Vec::from_iter((0..16).map(|rank| rank % 4)));
    for (weights, expected) in [
        ("bandwidth(1,10)", &rows),
        ("bandwidth(10,1)", &columns),
        ("latency(5,1)", &columns),
        ("priority(0,1)", &rows),
        ("priority(1,0) and bandwidth(1,1000)", &columns),
    ] {
        assert_eq!(
            &at(Level::Site, &by_default(&format!("grid(4,4) and {weights}"), &sites(4))),
            expected,
            "{weights}"
        );
    }
}

#[test]
fn an_unweighted_grid_is_cut_into_blocks() {
    for grid in ["grid(4,4)", "gridDiag(n,m)"] {
        assert_eq!(
            at(Level::Site, &by_default(grid, &sites(4))),
            [0, 0, 1, 1, 0, 0, 1, 1, 2, 2, 3, 3, 2, 2, 3, 3]
        );
    }
}

#[test]
fn a_job_takes_as_few_sites_and_clusters_as_it_can() {
    let topology = Topology::from_shape(&[vec![vec![3]], vec![vec![2], vec![2, 1], vec![2]], vec![vec![4]]]);
    assert_eq!(at(Level::Cluster, &by_default("size = 4", &topology)), [4; 4]);
    assert_eq!(at(Level::Site, &by_default("size = 7", &topology)), [1; 7]);
}

#[test]
fn groups_with_the_heaviest_tie_share_a_site() {
    let topology = Topology::from_shape(&[vec![vec![4]], vec![vec![4], vec![4]]]);
    for (first, second, together) in [(10, 5, 0), (5, 10, 2)] {
        let ranks = format!(
            "size=12 and group1.count=3 and bandwidth(group1,group2)={first} and bandwidth(group2,group3)={second}"
        );
        let site = at(Level::Site, &by_default(&ranks, &topology));
        assert_eq!((site[4], site[4 * together]), (1, 1));
    }
}

#[test]
fn groups_are_as_even_as_the_clusters_allow_and_have_their_grids() {
    let ranks = "group.size=16 and group.count=2 and group1.size>=4 and group1.grid(2, n)";
    let plan = by_default(ranks, &Topology::from_shape(&[vec![vec![8, 8]]]));
    assert_eq!((plan.group_sizes(), plan.group_grid(0).unwrap().dims()), (&[8, 8][..], &[2, 4][..]));
    let expected = "\
app: 16 ranks on 2 nodes in 2 sites
  s0/s0c0: true (any/any) on s0c0n0
    ranks 6-15
  s1/s1c0: true (any/any) on s1c0n0
    ranks 0-5
  group1: ranks 0-5 as a 2x3 grid in s1/s1c0
  group2: ranks 6-15 in s0/s0c0";
    assert_eq!(
        by_default(ranks, &Topology::from_shape(&[vec![vec![10]], vec![vec![6]]])).to_string(),
        expected
    );
}

const MIXED: &str = r#"
[[site]]
name = "a"
cluster = [
  { name = "fast", nodes = "f[1-2]", slots = 2, gflops = 20, os = "Linux", arch = "amd64" },
  { name = "slow", nodes = "s1", slots = 1, gflops = 1, os = "linux", arch = "arm64" },
]
[[site]]
name = "b"
cluster = [{ name = "fair", nodes = "m1", slots = 2, gflops = 16, os = "solaris", arch = "sparc" }]
"#;

#[test]
fn the_objective_picks_the_rank_count() {
    let topology = Topology::parse(MIXED).unwrap();
    let size = |ranks, objective| {
        plan(&application(ranks, ""), &topology, |c| c.objective = objective).unwrap().placement().size()
    };
    let objectives = [Objective::Speed, Objective::MostRanks, Objective::FewestRanks, Objective::Network];
    assert_eq!(objectives.map(|objective| size("size > 1", objective)), [6, 7, 2, 4]);
    assert_eq!([size("size > 4", Objective::Network), size("size > 5", Objective::Network)], [5, 6]);
}

#[test]
fn each_cluster_gets_its_build() {
    let text =
        "name = 'app'\nbuild = [{ arch = 'x86_64', command = 'intel' }, { os = 'linux', command = 'other' }]";
    let manifest = Manifest::parse(text, Path::new("app.toml")).unwrap();
    let plan =
        plan(&manifest, &Topology::parse(MIXED).unwrap(), |c| c.objective = Objective::MostRanks).unwrap();
    assert_eq!(
        Vec::from_iter((0..5).map(|rank| plan.build(rank).program())),
        ["intel", "intel", "intel", "intel", "other"]
    );
    assert_eq!(plan.placement().size(), 5);
}

#[test]
fn each_group_goes_where_it_has_a_build() {
    let topology = Topology::parse(MIXED).unwrap();
    let manifest = |ranks: &str, arch: &str| {
        let builds =
            format!("{{ group = 1, arch = '{arch}', command = 'a' }}, {{ arch = 'x86_64', command = 'b' }}");
        Manifest::parse(
            &format!("name = 'app'\nranks = '{ranks}'\nbuild = [{builds}]"),
            Path::new("app.toml"),
        )
        .unwrap()
    };
    // The first group is the smaller one, though the constraint does not tell them apart.
    let mixed = manifest("group.count = 2 and size = 6", "sparc");
    for planner in [PlannerName::Locality, PlannerName::RoundRobin, PlannerName::Random] {
        let plan = plan(&mixed, &topology, |control| control.planner = planner).unwrap();
        assert_eq!(at(Level::Cluster, &plan), [2, 2, 0, 0, 0, 0]);
        assert_eq!([plan.build(1).program(), plan.build(2).program()], ["a", "b"]);
    }
    let problem = Problem::new(&mixed, &topology, Control::default()).unwrap();
    let refusal = problem.accept(vec![0, 0, 1, 1, 3, 3], &[4, 2]).unwrap_err().to_string();
    assert!(refusal.contains("group2 cannot run on cluster b/fair"), "{refusal}");

    let refusal = plan(&manifest("group.count = 2 and group2.size = 5", "sparc"), &topology, |_| {});
    let refusal = refusal.unwrap_err().to_string();
    assert!(
        refusal.contains("b/fair takes only some groups: there is no build for solaris/sparc"),
        "{refusal}"
    );
}

#[test]
fn the_baselines_deal_and_draw() {
    let nodes = |ranks, planner, seed| {
        at(
            Level::Node,
            &plan(&application(ranks, ""), &sites(2), |c| (c.planner, c.seed) = (planner, seed)).unwrap(),
        )
    };
    assert_eq!(nodes("size = 6", PlannerName::RoundRobin, 0), [0, 1, 2, 3, 0, 1]);
    assert_eq!(nodes("size = 4 and group.count = 2", PlannerName::RoundRobin, 0), [0, 1, 2, 3]);
    let drawn = [1, 1, 2].map(|seed| nodes("size = 8", PlannerName::Random, seed));
    assert!(drawn[0] == drawn[1] && drawn[0] != drawn[2]);
}

#[test]
fn a_trace_gives_the_rank_count_and_the_traffic() {
    let folder = tempfile::tempdir().unwrap();
    let messages = [(1, 3), (2, 4)].map(|(p, q)| {
        format!("1 SENDMSG 1 0 FROM {p} TO {q} LEN 1000000\n2 RECVMSG 1 0 BY {q} FROM {p} LEN 1000000\n")
    });
    fs::write(folder.path().join("trace"), format!("CLKPERIOD 1E-6\nNCPUS 4\n{}", messages.concat()))
        .unwrap();
    let trace = Trace::read(folder.path().join("trace")).unwrap();
    let topology = Topology::from_shape(&[vec![vec![2]], vec![vec![2]], vec![vec![1]]]);
    for ranks in ["size > 1", "group.count = 4"] {
        let problem =
            Problem::new(&application(ranks, ""), &topology, Control::default()).unwrap().with_trace(&trace);
        let site = at(Level::Site, &Locality.plan(&problem).unwrap());
        assert!(site.len() == 4 && site[..2] == site[2..], "{ranks}: {site:?}");
    }
}

#[test]
fn a_saved_plan_is_checked_again() {
    let (folder, topology) = (tempfile::tempdir().unwrap(), sites(2));
    let path = folder.path().join("plan.toml");
    let problem =
        Problem::new(&application("group.count = 2 and each.size = 3", ""), &topology, Control::default())
            .unwrap();
    let plan = Locality.plan(&problem).unwrap();
    plan.save(&path).unwrap();
    assert_eq!(problem.read_plan(&path).unwrap().to_string(), plan.to_string());
    let saved = fs::read_to_string(&path).unwrap();
    for (old, new, cause) in [
        ("version = 1", "version = 2", "format version 2"),
        ("\"app\"", "\"other\"", "a plan for `other`"),
        ("s0c0n1", "s0c0n9", "not in the topology"),
        ("s0c0n1", "s0c0n0", "room for only 2 ranks"),
        ("s0c0n1", "s1c0n1", "not inside one cluster"),
        ("3,\n    3", "3, 2, 1", "does not meet"),
        ("3,\n    3", "3, 4", "hold all 6 ranks"),
    ] {
        fs::write(&path, saved.replace(old, new)).unwrap();
        let error = problem.read_plan(&path).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_large_grid_of_unequal_clusters_is_planned_within_the_limit_on_steps() {
    // Nine sites have forty clusters of 3 to 99 nodes, and no two are alike.
    let mut clusters: Vec<usize> = (1..=40).map(|number| 3 + number * 37 % 97).collect();
    let site = |first| clusters.iter().skip(first).step_by(9).map(|&nodes| vec![1; nodes]).collect();
    let topology = Topology::from_shape(&(0..9).map(site).collect::<Vec<Vec<_>>>());
    clusters.sort_unstable_by(|a, b| b.cmp(a));
    let all: usize = clusters.iter().sum();
    let equal = (1..all).rfind(|size| clusters.iter().map(|nodes| nodes / size).sum::<usize>() >= 8);
    for (ranks, most) in [
        ("size > 0", all),
        ("grid(n,n) and bandwidth(1,10)", all.isqrt().pow(2)),
        ("group.count = 8", clusters[..8].iter().sum()),
        ("group.count = 8 and each.size = k", 8 * equal.unwrap()),
    ] {
        let plan = plan(&application(ranks, ""), &topology, |c| c.objective = Objective::MostRanks).unwrap();
        assert_eq!(plan.placement().size(), most, "{ranks}");
    }
}
