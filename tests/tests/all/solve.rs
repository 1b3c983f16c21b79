//! `tierlink solve`, on emulated nodes and on the test grid.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tierlink_launch::{Event, Job, Program};
use tierlink_solve::contract::{Contract, Monitor};
use tierlink_solve::{Login, Problem, Settings, Solver, Topology};
use tierlink_tests::{
    DEADLINE, Finished, Grid, Run, Running, Signal, repository, scenario_path, tierlink, tierlink_path,
};
use tierlink_topology::Placement;

/// Options for a job that takes one rank about `seconds`, whatever the build and the machine.
fn lasting(seconds: f64) -> String {
    let report = tierlink("solve --json --no-history --dry-run --size 2000 --block 32 --grid 1x1")
        .finish()
        .succeeds()
        .json();
    let availability = report["node_forecasts"][0]["availability"].as_f64().unwrap();
    let unloaded = report["predicted_seconds"].as_f64().unwrap() * availability;
    format!("--size {:.0} --block 32", 2000.0 * (seconds / unloaded).cbrt())
}

/// Long enough to be disturbed after a few checkpoints.
fn long() -> String {
    format!("{} --checkpoint-interval 0.5 --no-migrate", lasting(4.0))
}

/// A folder for one test's topology, history and checkpoints.
struct Bench(TempDir);

impl Bench {
    /// A site for each entry, with one cluster of these keys.
    fn new(clusters: &[&str]) -> Self {
        let site = |(index, keys)| {
            format!(
                "[[site]]\nname = 's{index}'\nuplink = {{ latency = '1ms', bandwidth = '400Mbit/s' }}\n\
                 [[site.cluster]]\nname = 'c'\n{keys}\n"
            )
        };
        let bench = Self(tempfile::tempdir().unwrap());
        fs::write(bench.path("grid.toml"), clusters.iter().enumerate().map(site).collect::<String>())
            .unwrap();
        bench
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, words: &str) -> Command {
        let mut command = tierlink("solve --json --topology grid.toml --checkpoint-dir saved");
        command.args(words.split_whitespace()).current_dir(&self.0).env("XDG_STATE_HOME", self.0.path());
        command
    }

    fn emulate(&self, words: &str) -> Command {
        self.command(&format!("--emulate {words}"))
    }

    /// Signals this test's own ranks on `node`, which are known by the folder in their environment.
    fn signal(&self, node: &str, signal: Signal) {
        let marks =
            [format!("XDG_STATE_HOME={}\0", self.0.path().display()), format!("TIERLINK_NODE={node}\0")];
        for process in fs::read_dir("/proc").unwrap().flatten() {
            let environment = fs::read(process.path().join("environ")).unwrap_or_default();
            if marks.iter().all(|mark| String::from_utf8_lossy(&environment).contains(mark))
                && let Some(pid) = process.file_name().to_string_lossy().parse().ok().and_then(Pid::from_raw)
            {
                let _ = kill_process(pid, signal);
            }
        }
    }

    /// The checkpoint files of all nodes.
    fn shards(&self) -> Vec<PathBuf> {
        let folders = fs::read_dir(self.path("saved")).into_iter().flatten().flatten();
        folders
            .flat_map(|folder| fs::read_dir(folder.path()).unwrap())
            .map(|file| file.unwrap().path())
            .collect()
    }

    /// Freezes a one-node job after its third checkpoint or a later one. Returns its node and that number.
    fn freeze(&self, job: &mut Running) -> (String, u64) {
        let node = first_node(job);
        job.stderr_when(|text| text.contains("checkpoint 3 took"));
        self.signal(&node, Signal::STOP);
        sleep(Duration::from_millis(300));
        (node, job.stderr_when(|_| true).matches(" took ").count() as u64)
    }

    fn damage(&self, checkpoint: u64, is_chosen: impl Fn(&str) -> bool) {
        let name = format!("/checkpoint-{checkpoint}.");
        let mut shards = self.shards();
        shards.retain(|path| path.to_str().is_some_and(|path| path.contains(&name) && is_chosen(path)));
        assert!(!shards.is_empty());
        for path in shards {
            fs::File::options().write(true).open(path).unwrap().write_all_at(b"damage", 1 << 20).unwrap();
        }
    }
}

fn first_node(job: &mut Running) -> String {
    let text = job.stderr_when(|text| text.contains("by the model"));
    text.split_once("solving on ").unwrap().1.split(',').next().unwrap().to_owned()
}

#[track_caller]
fn solved(job: Finished) -> Value {
    let report = job.succeeds().json();
    assert!(report["residual"].as_f64().unwrap() < 16.0, "{report}");
    report
}

/// One key of each event of a kind.
fn events(report: &Value, kind: &str, key: &str) -> Vec<Value> {
    let events = report["events"].as_array().unwrap().iter();
    events.filter(|event| event["event"] == kind).map(|event| event[key].clone()).collect()
}

fn count(list: &Value) -> usize {
    list.as_array().unwrap().len()
}

#[test]
fn a_small_system_stays_on_one_node_and_its_time_is_accounted_for() {
    let report = solved(Bench::new(&["nodes = 'a[1-2]'", "nodes = 'b'"]).emulate("--size 100").finish());
    assert_eq!((count(&report["nodes"]), &report["migrations"]), (1, &json!(0)), "{report}");
    let part = |name: &str| report["breakdown"][name].as_f64().unwrap();
    let parts = ["selection", "launch", "data_movement", "solve", "checkpoints", "check"].map(part);
    assert!((parts.iter().sum::<f64>() - part("total")).abs() < 1e-6);
    assert!(report["seconds"] == part("solve") && report["predicted_seconds"].as_f64() > Some(0.0));
}

#[test]
fn files_in_give_the_right_file_out_and_bad_ones_change_nothing() {
    let bench = Bench::new(&["nodes = 'a'"]);
    let write = |name, text: &str| {
        fs::write(bench.path(name), format!("%%MatrixMarket matrix array real general\n{text}\n")).unwrap()
    };
    write("a.mtx", "2 2\n0\n2\n4\n1");
    write("b.mtx", "2 2\n8\n4\n4\n7");
    write("singular.mtx", "2 2\n1\n2\n2\n4");
    write("wide.mtx", "1 2\n1\n2");
    write("tall.mtx", "3 1\n1\n2\n3");
    write("broken.mtx", "2 2\n1\n2\nthree\n4");
    let solve = |words: &str| bench.emulate(words).finish();
    solved(solve("--matrix a.mtx --rhs b.mtx --output x.mtx"));

    solve("--matrix singular.mtx --output x.mtx").exits(1).says("singular");
    solve("--matrix wide.mtx --output x.mtx").exits(2).says("rectangular");
    solve("--matrix broken.mtx --output x.mtx").exits(2).says("broken.mtx, line 5");
    solve("--matrix absent.mtx").exits(2).says("absent.mtx");
    solve("--matrix /dev/null").exits(2).says("is empty");
    solve("--matrix a.mtx --rhs tall.mtx").exits(2).says("2 rows");
    solve("--matrix a.mtx --rhs x.mtx --output x.mtx").exits(2).says("x.mtx");
    // Its condition number is beyond the range of `f64`.
    let column = |col: usize| format!("{}1\n{}", "-1\n".repeat(col), "0\n".repeat(1099 - col));
    let steep: String = (0..1100).map(column).collect();
    write("steep.mtx", &format!("1100 1100\n{steep}"));
    solve("--matrix steep.mtx").exits(1).says("singular");
    solve("--size 0").exits(2).says("no equations");
    solve("--size 9 --block 0").exits(2).says("block size");
    let x = fs::read_to_string(bench.path("x.mtx")).unwrap();
    let x: Vec<f64> = x.lines().filter_map(|line| line.trim().parse().ok()).collect();
    assert_eq!(x, [1.0, 2.0, 3.0, 1.0]);
}

#[test]
fn memory_spreads_a_system_over_sites_or_refuses_it() {
    let bench = Bench::new(&["nodes = 'a[1-2]'\nmemory = '4MiB'", "nodes = 'b'\nmemory = '8MiB'"]);
    assert_eq!(solved(bench.emulate("--size 1100").finish())["clusters"], json!(["s0/c", "s1/c"]));
    bench.emulate("--size 2048").finish().exits(2).says("16.0 MiB is missing");
    bench.emulate("--size 99999999999").finish().exits(2).says("EiB is missing");
}

#[test]
fn links_are_measured_once_and_a_foreign_history_is_left_alone() {
    let bench = Bench::new(&["nodes = 'a[1-3]'", "nodes = 'b'"]);
    for remembered in [false, true] {
        let report = bench.emulate("--size 500 --dry-run").finish().succeeds().json();
        let links = &report["link_forecasts"];
        assert_eq!([&links[0]["link"], &links[1]["link"]], ["within s0/c", "between s0 and s1"]);
        assert!(count(links) == 2 && links[1]["remembered"] == remembered, "{links}");
        assert!(links[1]["latency_seconds"].as_f64() >= Some(0.002) && report["seconds"].is_null());
        assert!(report["node_forecasts"][3]["shared_cores"].as_f64() >= Some(1.0));
    }
    fs::write(bench.path("notes"), "mine").unwrap();
    bench.emulate("--size 50 --history notes").finish().succeeds().says("history notes is not used");
    assert_eq!(fs::read_to_string(bench.path("notes")).unwrap(), "mine");
}

#[test]
fn a_node_that_refuses_is_left_out_whenever_it_does() {
    let bench = Bench::new(&["nodes = 'dead'", "nodes = 'fickle'\ngflops = 9", "nodes = 'sound'"]);
    // It stands in for ssh, and runs every node here. `fickle` is measured, and refuses the job after that.
    let rsh = "case $1 in dead) exit 255;; fickle) [ -e tierlink/history.json ] && exit 255;; esac; exec sh -c \"$2\"";
    fs::write(bench.path("rsh"), rsh).unwrap();
    let report = solved(bench.command("--size 100 --interface lo").args(["--rsh", "sh rsh"]).finish());
    assert_eq!(
        (&report["nodes"], &events(&report, "unavailable", "node")[0]),
        (&json!(["sound"]), &json!("dead"))
    );

    bench.command("--size 100 --rsh false").finish().exits(1).says("no node answers");
    let stated =
        bench.command("--size 100 --rsh false --dry-run").finish().succeeds().says("figures stand in");
    assert_eq!(count(&stated.json()["node_forecasts"]), 3);
}

#[test]
fn the_machines_of_grads_are_used_cluster_by_cluster() {
    let clusters = |how: &str, size: &str| {
        let mut command = tierlink("solve --json --dry-run --no-history --topology");
        command.arg(repository("apps/solve/grads.toml")).args([how, "--size", size]);
        count(&command.finish().succeeds().json()["clusters"])
    };
    assert_eq!(["5000", "20500", "29000"].map(|size| clusters("--no-probe", size) > 1), [false, true, true]);
    assert_eq!(clusters("--emulate", "5000"), 1);
}

#[test]
fn a_lost_node_is_survived_by_the_copy_of_its_checkpoint() {
    let bench = Bench::new(&["nodes = 'a,b'\nslots = 1"]);
    let mut job = bench.emulate(&format!("{} --grid 1x1", long())).start();
    let (node, newest) = bench.freeze(&mut job);
    bench.damage(newest, |path| path.contains(&format!("-{node}/")));
    bench.signal(&node, Signal::KILL);
    let job = job.finish().says(&format!("lost {node}: "));
    assert!(!job.stderr.contains("goes on with"), "{}", job.stderr);
    let report = solved(job);
    assert_eq!(events(&report, "committed", "checkpoint"), [Value::Null, json!(newest)], "{report}");
    assert!(report["recoveries"] == 1 && report["final_nodes"] != report["nodes"]);
    assert_eq!(bench.shards(), [] as [PathBuf; 0]);
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before() {
    let bench = Bench::new(&["nodes = 'a,b'\nslots = 2"]);
    let mut job = bench.emulate(&format!("{} --grid 1x1", long())).start();
    let (node, newest) = bench.freeze(&mut job);
    bench.damage(newest, |_| true);
    bench.signal(&node, Signal::KILL);
    let report = solved(job.finish());
    assert_eq!(events(&report, "damaged", "number"), [newest], "{report}");
    assert_eq!(events(&report, "committed", "checkpoint")[1], newest - 1);
}

#[test]
fn a_lost_buddy_is_replaced_and_costs_no_work() {
    let bench = Bench::new(&["nodes = 'a,b,c'\nslots = 1"]);
    let mut job = bench.emulate(&format!("{} --grid 1x1", long())).start();
    let node = first_node(&mut job);
    job.stderr_when(|text| text.contains("checkpoint 1 took"));
    ["a", "b", "c"]
        .into_iter()
        .filter(|&other| other != node)
        .for_each(|other| bench.signal(other, Signal::KILL));
    let report = solved(job.finish());
    assert!(report["recoveries"] == 0 && events(&report, "committed", "checkpoint")[1].is_u64(), "{report}");
    assert_eq!(events(&report, "checkpoint", "copied").last(), Some(&json!(true)), "{report}");
}

#[test]
fn any_job_can_be_held_to_a_contract() {
    let placement = Placement::new(Topology::from_hosts("localhost").unwrap(), vec![0]).unwrap();
    let job = Job::new(placement, Program::new(scenario_path()).args(["launch", "stall"]));
    let running = job.login(Login::default().agent(tierlink_path())).timeout(DEADLINE).start().unwrap();
    let second = Duration::from_secs(1);
    let mut monitor = Monitor::new(Contract::new("step", [(1.0, second), (2.0, 2 * second)]).unwrap(), 1);
    while monitor.progress().is_none() {
        let event = running.next_event(DEADLINE).filter(|event| *event != Event::Ended);
        monitor.observe(&event.unwrap(), second);
    }
    assert_eq!(monitor.violation(2 * second), None);
    assert_eq!(monitor.violation(6 * second).map(|violation| violation.slowdown), Some(5.0));
}

#[test]
fn the_only_node_gets_a_second_chance_but_no_third() {
    let bench = Bench::new(&["nodes = 'a'\nslots = 1"]);
    let mut job = bench.emulate(&lasting(4.0)).start();
    for jobs in 1..=2 {
        job.stderr_when(|text| text.matches("solving on a").count() == jobs);
        bench.signal("a", Signal::KILL);
    }
    job.finish().exits(1).says("the nodes that are left cannot go on");
}

#[test]
fn checkpoints_that_cannot_be_written_cost_only_a_warning() {
    let bench = Bench::new(&["nodes = 'a,b'"]);
    fs::write(bench.path("saved"), "not a folder").unwrap();
    let job = bench
        .emulate(&format!("{} --checkpoint-interval 1ms", lasting(1.0)))
        .finish()
        .says("could not be written");
    assert_eq!(solved(job)["checkpoints"], 0);
}

#[test]
fn an_interruption_leaves_no_checkpoints() {
    let bench = Bench::new(&["nodes = 'a,b'\nslots = 1"]);
    let mut job = bench.emulate(&long()).start();
    job.stderr_when(|text| text.contains("checkpoint 1 took"));
    let folder = fs::read_dir(bench.path("saved")).unwrap().next().unwrap().unwrap();
    assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    job.signal(Signal::INT);
    job.finish().exits(130);
    assert_eq!(bench.shards(), [] as [PathBuf; 0]);
}

/// Slows the node of a one-rank job to a thirteenth, from when its log has `cue` until it migrates.
fn slowed_after(cue: &str, options: &str) -> Value {
    let bench = Bench::new(&["nodes = 'a,b'\nslots = 1"]);
    let mut job = bench.emulate(&format!("{options} --grid 1x1")).start();
    let (node, is_over) = (first_node(&mut job), AtomicBool::new(false));
    job.stderr_when(|text| text.contains(cue));
    let job = thread::scope(|scope| {
        scope.spawn(|| {
            // The count ends it if the job fails.
            for _ in (0..1000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                bench.signal(&node, Signal::STOP);
                sleep(Duration::from_millis(120));
                bench.signal(&node, Signal::CONT);
                sleep(Duration::from_millis(10));
            }
        });
        job.stderr_when(|text| text.contains("migrating"));
        is_over.store(true, Ordering::Relaxed);
        job.finish()
    });
    let report = solved(job);
    assert!(report["migrations"].as_u64() >= Some(1) && report["final_nodes"] != report["nodes"], "{report}");
    report
}

#[test]
fn a_job_leaves_a_node_that_slows_down_and_says_if_it_starts_again() {
    let report = slowed_after("by the model", &lasting(4.0));
    let from_input = events(&report, "committed", "checkpoint")[1..].iter().filter(|it| it.is_null()).count();
    assert_eq!(events(&report, "restarted", "event").len(), from_input, "{report}");
}

#[test]
fn a_job_migrates_through_its_checkpoint() {
    let report = slowed_after("checkpoint 3 took", &format!("{} --checkpoint-interval 0.5", lasting(5.0)));
    assert!(events(&report, "committed", "checkpoint").last().unwrap().as_u64() >= Some(3), "{report}");
    assert_eq!(events(&report, "restarted", "event").len(), 0, "{report}");
}

#[test]
fn checkpoints_can_outlive_the_command() {
    let bench = Bench::new(&["nodes = 'a,b'\nslots = 1"]);
    let options = format!("{} --grid 1x1 --checkpoint resume.json", long());
    let mut job = bench.emulate(&options).start();
    job.stderr_when(|text| text.contains("checkpoint 3 took"));
    job.signal(Signal::INT);
    job.finish().exits(130).says("to resume");
    bench.emulate(&format!("{options} --seed 2")).finish().exits(2).says("belongs to another matrix");
    bench.emulate("--size 9 --checkpoint grid.toml").finish().exits(2).says("not the checkpoint file");

    let report = solved(bench.emulate(&options).finish());
    assert!(events(&report, "committed", "checkpoint")[0].as_u64() >= Some(3), "{report}");
    assert!(bench.shards().is_empty() && !bench.path("resume.json").exists());
}

#[test]
fn a_sequential_program_solves_a_matrix_in_its_memory() {
    let mut settings = Settings::default();
    settings.emulate = true;
    let solver =
        Solver::new(Topology::from_hosts("a,b").unwrap()).login(Login::default().agent(tierlink_path()));
    let problem = Problem::dense(2, &[0.0, 2.0, 4.0, 1.0]).unwrap().with_vectors(vec![8.0, 4.0]).unwrap();
    assert_eq!(solver.settings(settings).no_history().solve(&problem).unwrap().solution.x, [1.0, 2.0]);
    assert!(Problem::dense(2, &[1.0; 3]).is_err() && Problem::dense(1, &[f64::NAN]).is_err());
    assert!(problem.with_vectors(vec![1.0; 3]).is_err());
}

/// Runs `script` on hosts that share no files. `solve` leaves out the launcher's host, so any node may be lost.
fn on_isolated_grid(nodes: &str, script: &str) -> Value {
    let prelude = r#"
        cd /dev/shm; cp "$GRID_RSH" $GRID_DIR/rsh
        sed -i 's/s0n\[0-/s0n[1-/' $GRID_DIR/topology.toml
        solve() { tierlink solve --json --no-history --failure-timeout 5 --topology $GRID_DIR/topology.toml --rsh $GRID_DIR/rsh "$@"; }
        await() { until grep -qs "$1" log; do kill -0 $!; sleep 0.02; done; }
        first_node() { sed -n 's/^solving on \([^,]*\),.*/\1/p' log | head -1; }
        trap 'cat log >&2' EXIT; : >log
    "#;
    let grid = Grid::new(nodes).with("--slots", 1).with("--delay-ms", 1).isolate();
    solved(grid.script(&format!("{prelude}{script}")).start().within(Duration::from_secs(300)).finish())
}

#[test]
#[ignore = "needs root and openssh-server"]
fn a_matrix_that_only_the_launcher_sees_is_shipped() {
    let report = on_isolated_grid(
        "3",
        "tierlink matrix generate --size 300 a.idx >&2; solve --matrix a.idx -o x.mtx; test -s x.mtx",
    );
    assert_eq!(report["size"], 300);
}

#[test]
#[ignore = "needs root and openssh-server"]
fn a_killed_host_is_survived_with_no_shared_files() {
    let script = format!(
        r#"solve {} --grid 1x1 2>log & await "checkpoint 3 took"
        ip netns pids $(first_node) | xargs kill -9 || true; wait $!"#,
        long()
    );
    let report = on_isolated_grid("3", &script);
    assert!(events(&report, "committed", "checkpoint")[1].is_u64() && report["recoveries"] == 1, "{report}");
}

#[test]
#[ignore = "needs root and openssh-server"]
fn a_site_that_is_cut_off_is_survived() {
    let script = format!(
        r#"solve {} --grid 1x2 2>log & await "checkpoint 2 took"
        ip -n s1 link set wan1 down; wait $!"#,
        long()
    );
    let report = on_isolated_grid("2,1", &script);
    assert_eq!([&report["nodes"], &report["final_nodes"]], [&json!(["s0n1", "s1n0"]), &json!(["s0n1"])]);
}
