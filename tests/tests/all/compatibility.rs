//! Files that a release has written stay readable. The samples are never made anew: a new version of a format
//! adds a folder beside them.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tierlink::testing::World;
use tierlink_checkpoint::Checkpoints;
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

#[test]
fn a_checkpoint_of_two_ranks() {
    World::flat(1).run(|world| {
        let mut checkpoints = Checkpoints::open(world, repository("tests/samples/long-jobs-v1/checkpoints"))?;
        let saved = checkpoints.restore()?.unwrap();
        assert_eq!((saved.step(), saved.array::<f64>("field")?), (40, vec![0.5, -1.0, 2.25]));
        assert_eq!(saved.states::<u64>("seed")?, [(0, 7), (1, 8)]);
        assert_eq!(saved.shared::<String>("title")?, "drift");
        Ok(())
    });
}

#[test]
fn a_detached_job() {
    let (state, id) = (tempfile::tempdir().unwrap(), "3f9a1c07d2");
    // A copy, since a job must be the user's own.
    fs::create_dir(state.path().join("tierlink")).unwrap();
    let sample = repository("tests/samples/long-jobs-v1/jobs");
    Command::new("cp").arg("-R").arg(sample).arg(state.path().join("tierlink")).finish().succeeds();
    let run = |words: &str| tierlink(words).current_dir(&state).env("XDG_STATE_HOME", state.path()).finish();
    let listed = || run("attach --json").succeeds().json()["jobs"][0].clone();
    assert_eq!((&listed()["job"], &listed()["status"]), (&json!(id), &json!(3)));
    assert!(listed()["command"].as_str().unwrap().starts_with("run --detach"));
    assert_eq!(run(&format!("attach {id} --rsh false")).exits(3).says("note").stdout, "result\n");

    let record = state.path().join(format!("tierlink/jobs/{id}/job.json"));
    let change = |key: &str, value: Value| {
        let mut fields: Value = serde_json::from_slice(&fs::read(&record).unwrap()).unwrap();
        fields[key] = value;
        fs::write(&record, fields.to_string()).unwrap();
    };
    // Files are fetched on the job's own machine.
    change("machine", json!(rustix::system::uname().nodename().to_str().unwrap()));
    assert_eq!(run(&format!("fetch {id} --json")).succeeds().json()["outputs"], json!([]));

    change("version", json!(2));
    run(&format!("stop --remove {id}")).exits(2).says("use a later tierlink");
    assert_eq!((&listed()["job"], &listed()["command"]), (&json!(id), &Value::Null));
}
