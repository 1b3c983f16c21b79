//! One-sided access between processes, in shared memory and over TCP.

use tierlink_tests::*;

/// Rank 0 shares its node with ranks 1 and 2, but not with rank 3.
const TOPOLOGY: &str = r#"
site = [{ name = "a", cluster = [{ name = "c", nodes = "a[0-1]", slots = 3 }] }]
"#;

fn run(options: &str, name: &str) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("grid.toml"), TOPOLOGY).unwrap();
    scenario(&format!("-n 4 {options}"), &format!("windows {name}")).current_dir(&folder).finish().succeeds()
}

#[test]
fn origins_count_in_the_memory_of_a_rank_that_makes_no_call() {
    for (options, is_mapped) in
        [("", true), ("--transport tcp", false), ("--emulate --topology grid.toml", true)]
    {
        let allocated = format!("allocated 60, rank 1 mapped: {is_mapped}");
        assert_eq!(run(options, "work").sorted_lines(), [&allocated, "exposed 60, rank 1 mapped: false"]);
    }
}

#[test]
fn a_rank_that_is_killed_while_it_holds_locks_leaves_nobody_waiting() {
    for options in ["--transport tcp", "--emulate --topology grid.toml"] {
        assert_eq!(run(options, "killed").sorted_lines(), ["0 of 3", "2 of 3", "3 of 3"]);
    }
}

#[test]
fn nor_does_one_that_is_frozen() {
    let ended = run("--emulate --topology grid.toml --failure-timeout 5s", "frozen");
    assert_eq!(ended.sorted_lines(), ["0 of 3", "2 of 3", "3 of 3"]);
}
