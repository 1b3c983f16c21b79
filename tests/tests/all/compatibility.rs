//! Files that a release has written stay readable. The samples are never made anew: a new version of a format
//! adds a folder beside them.

use std::fs;

use serde_json::{Value, json};
use tierlink_tests::{Run, repository, tierlink};

fn on_version_1(words: &str) -> Value {
    tierlink(&format!("{words} --json"))
        .current_dir(repository("tests/samples/v1"))
        .finish()
        .succeeds()
        .json()
}

#[test]
fn a_topology() {
    let shown = on_version_1("topo show topology.toml");
    assert_eq!([&shown["sites"], &shown["nodes"], &shown["slots"]], [2, 3, 4]);
    assert_eq!(shown["tree"][0]["uplink"], json!({ "seconds": 0.002, "bytes_per_second": 125e6 }));
}

#[test]
fn a_trace() {
    let summary = on_version_1("trace summary trace");
    assert_eq!([&summary["ranks"], &summary["messages"], &summary["bytes"]], [2, 6, 432]);
    assert_eq!(summary["warnings"], json!([]));
}

#[test]
fn a_manifest_and_its_package() {
    let shown = on_version_1("pack --show package.zip");
    assert_eq!(shown, on_version_1("pack --show manifest.toml"));
    assert_eq!((&shown["memory"], &shown["files"][0]["path"]), (&json!(64 << 20), &json!("case.toml")));
}

#[test]
fn control_parameters() {
    let plan = on_version_1("deploy plan package.zip --topology topology.toml --control control.toml");
    assert_eq!((&plan["ranks"], &plan["placement"][0]["site"]), (&json!(2), &json!("west")));
}

#[test]
fn a_plan() {
    let outputs = tempfile::tempdir().unwrap();
    let words = "deploy run package.zip --topology topology.toml --emulate --plan plan.toml -o";
    let run = on_version_1(&format!("{words} {}", outputs.path().display()));
    assert_eq!((&run["ranks"], &run["placement"][3]["node"]), (&json!(4), &json!("w1")));
}

#[test]
fn a_pair_of_matrix_files() {
    let info = on_version_1("matrix info pair.idx");
    assert_eq!([&info["rows"], &info["cols"], &info["entries"]], [2, 3, 2]);
    assert_eq!(info["frobenius"], 5.0);
}

#[test]
fn a_case_its_checkpoint_and_its_summary() {
    let folder = tempfile::tempdir().unwrap();
    let checkpoint = folder.path().join("saved");
    fs::copy(repository("tests/samples/v1/dsmc.checkpoint"), &checkpoint).unwrap();
    let found = on_version_1(&format!("dsmc case.toml --checkpoint {}", checkpoint.display()));
    let then: Value =
        serde_json::from_slice(&fs::read(repository("tests/samples/v1/summary.json")).unwrap()).unwrap();
    assert_eq!((&found["resumed"], &found["flow_rate"]), (&then["realizations"], &then["flow_rate"]));
    assert_eq!(then.as_object().unwrap().keys().find(|&key| found.get(key).is_none()), None);
}

/// Its measurements have long expired, so all that shows is that it is taken without a warning.
#[test]
fn a_history() {
    let folder = tempfile::tempdir().unwrap();
    let (sample, copy) = (repository("tests/samples/v1/history.json"), folder.path().join("history.json"));
    fs::copy(&sample, &copy).unwrap();
    let solved = tierlink("solve --size 50 --history").arg(&copy).finish().succeeds();
    assert!(!solved.stderr.contains("history.json"), "{}", solved.stderr);
    assert_ne!(fs::read(copy).unwrap(), fs::read(sample).unwrap());
}
