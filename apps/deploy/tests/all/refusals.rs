//! Where there is no plan, the message names the requirement at fault and the nearest that can be met.

use tierlink_deploy::Control;
use tierlink_topology::Topology;

use crate::{application, plan};

const GRID: &str = r#"
[[site]]
name = "east"
cluster = [{ name = "e", nodes = "e[1-3]", slots = 2, memory = "4GiB", libraries = [] }]
[[site]]
name = "west"
cluster = [{ name = "w", nodes = "w[1-2]", slots = 2, memory = "8GiB" }]
"#;

#[track_caller]
fn refused(ranks: &str, keys: &str, edit: impl FnOnce(&mut Control), expected: &str) {
    let error =
        plan(&application(ranks, keys), &Topology::parse(GRID).unwrap(), edit).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn each_clause_at_fault_is_named() {
    let expected = "\
there is no plan for app: it needs at least 25 ranks, and the usable nodes hold 10
  `size > 16` cannot be met; without it, the nearest plan has 9 ranks";
    refused("square(size) and size > 16", "", |_| {}, expected);
    refused(
        "group1.size = 7 and group2.size = 2",
        "",
        |_| {},
        "`group1.size = 7` cannot be met; without it, the nearest plan has 8 ranks in groups of 6+2",
    );
    refused("size = 3 and even(size)", "", |_| {}, "no rank count up to 80 meets");
    refused(
        "size > 20 and size > 30",
        "",
        |_| {},
        "`size > 20 and size > 30` cannot be met; without it, the nearest plan has 10",
    );
}

#[test]
fn a_bound_on_a_link_names_the_best_link() {
    let demand = |bound| format!("each.size = 4 and {bound}");
    refused(
        &demand("bandwidth(group1, group2) >= 1Gbit/s"),
        "",
        |_| {},
        "the nearest that can is 100Mbit/s, with 8 ranks",
    );
    refused(&demand("latency(group1, group2) <= 1 ms"), "", |_| {}, "the nearest that can is 10ms");
}

#[test]
fn control_parameters_are_loosened() {
    refused(
        "size = 9",
        "",
        |c| c.max_per_cluster = Some(2),
        "maximum of 2 ranks per cluster cannot be met; the nearest that can is 5",
    );
    refused(
        "size = 7",
        "",
        |c| c.min_per_cluster = Some(5),
        "minimum of 5 ranks per cluster cannot be met; the nearest that can is 3",
    );
    refused("size = 7", "", |c| c.exclude_sites.push("west".into()), "excluding site west cannot be met");
    refused(
        "size = 1",
        "",
        |c| c.require_sites = vec!["east".into(), "west".into()],
        "requiring site east cannot be met",
    );
}

#[test]
fn what_the_nodes_lack_is_named() {
    refused(
        "size = 8",
        "memory = '6GiB'",
        |_| {},
        "6GiB of memory per rank cannot be met; the nearest that can is 2GiB",
    );
    refused(
        "size = 8",
        "libraries = ['libz.so.1']",
        |_| {},
        "cluster east/e cannot be used: it lacks the library libz.so.1",
    );
}

#[test]
fn contradictory_parameters_are_input_errors() {
    refused("size = 1", "", |c| c.require_sites.push("wets".into()), "no site `wets`; did you mean `west`?");
    refused(
        "size = 1",
        "",
        |c| (c.min_per_cluster, c.max_per_cluster) = (Some(3), Some(2)),
        "at least 3 and at most 2",
    );
}

/// Each of these would exhaust the search if it tried the groups' homes one by one.
#[test]
fn on_many_clusters_an_impossible_constraint_is_still_explained() {
    let site = |n| {
        format!("[[site]]\nname = 's{n}'\ncluster = [{{ name = 'c', nodes = 'n{n}', slots = {} }}]\n", 10 + n)
    };
    let topology = Topology::parse(&(0..40).map(site).collect::<String>()).unwrap();
    for (ranks, expected) in [
        (
            "group.count = 6 and each.size > 20 and latency(group5, group6) <= 1us",
            "the nearest that can is 30us",
        ),
        ("group.count = 6 and bandwidth(group5, group6) >= 900Gbit/s", "the nearest that can is 10Gbit/s"),
        ("size > 1000 and each.size > 30", "`size > 1000` cannot be met"),
    ] {
        let error = plan(&application(ranks, ""), &topology, |_| {}).unwrap_err().to_string();
        assert!(error.starts_with("there is no plan") && error.contains(expected), "{ranks}: {error}");
    }
}
