//! `tierlink dsmc` on real processes: bad input, and runs that are interrupted or lose ranks.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tierlink_tests::{Finished, Grid, Run, Running, Signal, eventually, tierlink, tierlink_path};

/// Many short realizations, saved often, so that a checkpoint's appearance means mid-run.
const RUN: &str =
    "dsmc --json --length 2 --warmup 30 --steps 30 --realizations 150 --checkpoint-interval 0.05";

fn inside(folder: &TempDir, words: &str) -> Command {
    let mut command = tierlink(words);
    command.current_dir(folder);
    command
}

fn start_until_saved(folder: &TempDir, command: &mut Command) -> Running {
    let job = command.args(["--checkpoint", "saved", "--output", "disturbed"]).start();
    eventually("the checkpoint appeared", || folder.path().join("saved").exists());
    job
}

/// The flow rate has 17 digits, and the profiles show that the tallies are right as well.
#[track_caller]
fn assert_undisturbed(folder: &TempDir, found: &Value) {
    let expected = inside(folder, &format!("{RUN} --output undisturbed")).finish().succeeds().json();
    for key in ["flow_rate", "flow_rate_error", "realizations"] {
        assert_eq!(found[key], expected[key], "{key}");
    }
    let field = |run: &str| fs::read_to_string(folder.path().join(run).join("field.csv")).unwrap();
    assert_eq!(field("disturbed"), field("undisturbed"));
}

#[test]
fn bad_input_is_named_once_and_earlier_output_stays() {
    let folder = TempDir::new().unwrap();
    let quick = "dsmc --length 1 --realizations 2 --output out";
    inside(&folder, quick).finish().succeeds();
    let summary = || fs::read(folder.path().join("out/summary.json")).unwrap();
    let earlier = summary();
    fs::write(folder.path().join("broken"), "tierlink-checkpoint 1 00000000\n{").unwrap();
    fs::write(folder.path().join("case.toml"), "seed = 1\nwidht = 2\n").unwrap();
    for (flags, cause) in [
        ("--width 0", "width must be"),
        ("--width -1", "not -1"),
        ("--dt nan", "not NaN"),
        ("--cells 0x0", "at least 1x1"),
        ("--checkpoint broken", "checkpoint broken: damaged"),
        ("case.toml", "case.toml: line 2: unknown key"),
    ] {
        inside(&folder, &format!("{quick} {flags}")).finish().exits(2).says(cause);
    }
    let job = inside(&folder, &format!("run -n 3 tierlink {quick} --checkpoint broken")).finish().exits(2);
    assert_eq!(job.stderr.matches("damaged").count(), 1, "{}", job.stderr);
    inside(&folder, "dsmc --output broken/out").finish().exits(2).says("cannot write broken/out");
    assert_eq!(summary(), earlier);
}

#[test]
fn a_killed_run_resumes_to_the_same_bits() {
    let folder = TempDir::new().unwrap();
    let job = start_until_saved(&folder, &mut inside(&folder, RUN));
    job.signal(Signal::KILL);
    job.finish().exits(137);
    let resume = format!("run -n 2 tierlink {RUN} --checkpoint saved --output disturbed");
    let found = inside(&folder, &resume).finish().succeeds().json();
    assert!((1..150).contains(&found["resumed"].as_u64().unwrap()), "{found}");
    assert_undisturbed(&folder, &found);
}

/// Starts three ranks that run `prelude` first, and kills rank 0 in mid-run.
fn losing_rank_0(folder: &TempDir, prelude: &str) -> Finished {
    let mut command = inside(folder, "run -n 3 sh -c");
    command.arg(format!(r#"echo $$ >pid$TIERLINK_RANK; {prelude} exec "$0" "$@""#));
    let job = start_until_saved(folder, command.arg(tierlink_path()).args(RUN.split(' ')));
    let pid = fs::read_to_string(folder.path().join("pid0")).unwrap().trim().parse().unwrap();
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    job.finish().succeeds().says("rank 0")
}

#[test]
fn the_survivors_finish_when_rank_0_is_killed() {
    let folder = TempDir::new().unwrap();
    let found = losing_rank_0(&folder, "").json();
    assert_eq!(found["lost_ranks"], 1);
    assert_undisturbed(&folder, &found);
}

#[test]
fn the_successor_of_rank_0_keeps_a_foreign_file_on_its_host() {
    let folder = TempDir::new().unwrap();
    let foreign = folder.path().join("elsewhere/saved");
    fs::create_dir(folder.path().join("elsewhere")).unwrap();
    fs::write(&foreign, "a thesis").unwrap();
    let job = losing_rank_0(&folder, "[ $TIERLINK_RANK = 0 ] || cd elsewhere;");
    assert_eq!(job.stderr.matches("cannot save saved").count(), 1, "{}", job.stderr);
    assert_eq!(fs::read_to_string(foreign).unwrap(), "a thesis");
}

/// Runs on three sites that share no files, and calls `disturb` in mid-run.
fn on_the_grid(disturb: &str) {
    let folder = TempDir::new().unwrap();
    let script = format!(
        "run tierlink {RUN} --checkpoint saved --output disturbed & job=$!
         until [ -e saved ]; do kill -0 $job; sleep 0.01; done
         {disturb}
         wait $job"
    );
    let found = Grid::new("1,1,1").isolate().script(&script).current_dir(&folder).finish().succeeds().json();
    assert_eq!(found["lost_ranks"], 2);
    assert_undisturbed(&folder, &found);
}

#[test]
#[ignore = "needs root and sshd"]
fn killing_a_site_changes_no_bit() {
    on_the_grid("kill -KILL $(ip netns pids s1n0) || true");
}

#[test]
#[ignore = "needs root and sshd"]
fn cutting_a_sites_uplink_changes_no_bit() {
    on_the_grid("ip -n s2 link set wan2 down");
}
