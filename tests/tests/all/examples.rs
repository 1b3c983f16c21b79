//! The programs of `runtime/comm/examples`, which check their own results, and the tutorial's excerpts of them.

use std::fs;
use std::process::Command;

use tierlink_tests::*;

fn run(options: &str, name: &str) -> Finished {
    tierlink(&format!("run {options}")).arg(example_path(name)).current_dir(repository("")).finish()
}

/// What a program prints alone, as three ranks of a node, and as eight that are dealt over three sites.
fn outputs(name: &str) -> [String; 3] {
    let sites = "--topology examples/three-sites.toml --map-by site --emulate";
    [Command::new(example_path(name)).finish(), run("-n 3 --synchronous-sends", name), run(sites, name)]
        .map(|finished| finished.succeeds().stdout)
}

#[test]
fn hello_names_each_ranks_place() {
    let [.., on_sites] = outputs("hello");
    assert_eq!(on_sites.lines().count(), 8);
    assert!(on_sites.contains("rank 1 of 8 is on lyon/nova/nova1, in a site of 2"), "{on_sites}");
}

#[test]
fn the_heat_equation_has_its_exact_solution() {
    for (output, cells) in outputs("heat").iter().zip([32, 96, 256]) {
        assert!(output.starts_with(&format!("{cells} cells, 100 steps")), "{output}");
    }
}

#[test]
fn the_farm_counts_every_prime() {
    assert_eq!(outputs("farm"), ["9592 primes below 100000\n"; 3]);
}

#[test]
fn the_service_counts_every_call() {
    let expected =
        [(10, 1), (60, 3), (360, 8)].map(|(calls, ranks)| format!("{calls} calls served by {ranks} ranks\n"));
    assert_eq!(outputs("service"), expected);
}

#[test]
fn the_mismatch_is_reported() {
    run("-n 2", "mismatch")
        .exits(1)
        .says("allreduce of 4 f64")
        .says("allreduce of 5 f64")
        .says("mismatch.rs:6");
}

#[test]
fn the_tutorials_code_is_that_of_the_examples() {
    let read = |path| fs::read_to_string(path).unwrap();
    let programs: Vec<String> = fs::read_dir(repository("runtime/comm/examples"))
        .unwrap()
        .map(|file| read(file.unwrap().path()))
        .collect();
    let tutorial = read(repository("docs/tutorial.md"));
    let excerpts: Vec<&str> =
        tutorial.split("```").filter_map(|block| block.strip_prefix("rust\n")).collect();
    assert!(!excerpts.is_empty());
    for excerpt in excerpts {
        assert!(programs.iter().any(|program| program.contains(excerpt)), "no example has:\n{excerpt}");
    }
}
