//! What all commands have in common, checked by running each of them.

use std::cmp::Ordering;
use std::fs;
use std::process::Command;

use tempfile::TempDir;
use tierlink_tests::{Finished, Run, Running, tierlink, tierlink_path};

/// Each command, with arguments that work and with arguments that parse but are wrong.
const SAMPLES: &[(&str, &str, Option<&str>)] = &[
    ("run", "-n 1 tierlink topo example", Some("./absent")),
    ("status", "LAUNCHER", Some("4000000000")),
    ("attach", "", Some("0000000000")),
    ("fetch", "DETACHED", Some("0000000000")),
    ("stop", "DETACHED", Some("0000000000")),
    ("doctor", "--emulate -H a", Some("--topology absent")),
    ("lu", "--size 20", Some("--matrix absent")),
    ("solve", "--size 50 --topology grid.toml --dry-run --no-probe --no-history", Some("--matrix absent")),
    ("dsmc", "--length 1 --realizations 2", Some("--width 0")),
    ("matrix info", "a.mtx", Some("absent")),
    ("matrix convert", "a.mtx a.npy", Some("absent a.npy")),
    ("matrix generate", "--size 3 b.mtx", Some("--size 3 absent/b.mtx")),
    ("matrix multiply", "a.mtx a.mtx c.mtx", Some("a.mtx absent c.mtx")),
    ("topo show", "grid.toml", Some("absent")),
    ("topo convert", "grid.toml", Some("absent")),
    ("topo probe", "--emulate -H a", Some("absent")),
    ("topo example", "", None),
    ("bench", "barrier --iters 1", Some("bcast --svg absent/plot.svg")),
    ("explain", "bcast --topology grid.toml", Some("bcast --topology absent")),
    ("kernel is", "", None),
    ("kernel mergesort", "--size 100", Some("--size 99999999999")),
    ("kernel matmul", "--size 8", Some("--size 99999999")),
    ("kernel stencil", "--block 2x2x2 --iters 1", Some("--grid 2x2")),
    ("trace summary", "traces", Some("absent")),
    ("trace report", "traces", Some("absent")),
    ("trace export", "traces", Some("absent")),
    ("trace graph", "traces", Some("absent")),
    ("trace dag", "traces", Some("absent")),
    ("trace schedule", "traces", Some("absent")),
    ("trace place", "traces", Some("absent")),
    ("pack", "app", Some("absent")),
    ("deploy sizes", "size<3", Some("size<")),
    ("deploy plan", "app --topology grid.toml", Some("absent")),
    ("deploy run", "app --emulate -H a", Some("absent")),
    ("mpicc", "-show", None),
    ("mpicxx", "-show", None),
    ("mpifort", "-showme:link", None),
    ("mpi prefix", "", None),
    ("mpi functions", "", None),
    ("completions", "bash", None),
];

/// Their arguments are the compiler's to judge.
const WRAPPERS: [&str; 3] = ["mpicc", "mpicxx", "mpifort"];

/// A folder with the files that the samples name, a job for `status` to look at, and a detached one that has ended.
struct Desk {
    folder: TempDir,
    launcher: Running,
    detached: String,
}

impl Desk {
    fn new() -> Self {
        let mut launcher = tierlink("run -n 1 sh -c").arg("echo ready; exec sleep 1000").start();
        launcher.stdout_when(|text| text == "ready\n");
        let mut desk = Self { folder: TempDir::new().unwrap(), launcher, detached: String::new() };
        desk.detached = desk.run("run --detach -n 1 echo done").succeeds().stdout;
        desk.run("attach DETACHED").succeeds();
        let path = |name| desk.folder.path().join(name);
        fs::write(path("grid.toml"), tierlink_topology::EXAMPLE).unwrap();
        fs::create_dir(path("app")).unwrap();
        fs::write(path("app/data"), "input").unwrap();
        let manifest = "name = 'app'\ninputs = ['data']\nbuild = [{ command = 'true' }]";
        fs::write(path("app/tierlink.toml"), manifest).unwrap();
        desk.run("matrix generate --size 4 a.mtx").succeeds();
        desk.run("run -n 2 --trace traces tierlink kernel mergesort --size 100").succeeds();
        desk
    }

    fn command(&self, words: &str) -> Command {
        let words = words.replace("LAUNCHER", &self.launcher.pid().to_string());
        let mut command = tierlink(&words.replace("DETACHED", &self.detached));
        command.current_dir(&self.folder).env("XDG_STATE_HOME", self.folder.path());
        command
    }

    fn run(&self, words: &str) -> Finished {
        self.command(words).finish()
    }

    fn run_into_closed_pipe(&self, words: &str) -> Finished {
        // Only standard input is the test's to choose, so the pipe goes in there.
        let (_, closed) = std::io::pipe().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"exec "$0" "$@" >&0 </dev/null"#]).arg(tierlink_path());
        shell.env("XDG_STATE_HOME", self.folder.path());
        shell.args(self.command(words).get_args()).current_dir(&self.folder).stdin(closed).finish()
    }
}

/// The commands at and below `words` that have no subcommands, as `--help` lists them.
fn commands_below(words: &str) -> Vec<String> {
    let help = tierlink(&format!("{words} --help")).finish().succeeds().stdout;
    assert!(help.contains("Example") && !help.contains('\x1b'), "{help}");
    let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next()).filter(|&name| name != "help");
    let below: Vec<_> = names.flat_map(|name| commands_below(format!("{words} {name}").trim())).collect();
    if below.is_empty() { vec![words.to_owned()] } else { below }
}

#[test]
fn every_command_has_help_completions_and_a_sample_here() {
    let (mut commands, mut sampled) = (commands_below(""), Vec::from_iter(SAMPLES.iter().map(|it| it.0)));
    commands.sort();
    sampled.sort_unstable();
    assert_eq!(commands, sampled);
    for shell in ["bash", "zsh", "fish"] {
        let script = tierlink(&format!("completions {shell}")).finish().succeeds().stdout;
        assert_eq!(
            commands.iter().flat_map(|words| words.split(' ')).find(|word| !script.contains(word)),
            None
        );
    }
}

#[test]
fn json_is_one_object_and_a_pipe_gets_no_colour_or_progress() {
    let desk = Desk::new();
    for (command, good, _) in SAMPLES {
        assert!(desk.run(&format!("{command} --json {good}")).succeeds().json().is_object(), "{command}");
        let Finished { stdout, stderr, .. } = desk.run(&format!("{command} {good}")).succeeds();
        assert!(!stdout.contains(['\x1b', '\r']) && stderr.is_empty(), "{command}: {stdout}{stderr}");
    }
}

#[test]
fn bad_input_has_status_2_and_under_json_is_one_object_too() {
    let desk = Desk::new();
    for (command, _, bad) in SAMPLES.iter().filter(|sample| !WRAPPERS.contains(&sample.0)) {
        for bad in bad.iter().chain(&["--no-such-option --nor-this"]) {
            let failed = desk.run(&format!("{command} --json {bad}")).exits(2);
            let report = failed.json();
            assert_eq!(report["status"], 2, "{command} {bad}");
            failed.says(&format!("error: {}", report["message"].as_str().unwrap()));
            assert_eq!(desk.run(&format!("{command} {bad}")).exits(2).stdout, "");
        }
    }
    assert_eq!(desk.run("run -n 0 program --json").exits(2).stdout, "");
    assert_eq!(desk.run("run -n 3 tierlink lu --json --matrix absent").exits(2).json()["status"], 2);
}

#[test]
fn of_ranks_that_cannot_join_only_the_first_prints_json() {
    for names in [["TIERLINK_SIZE", "TIERLINK_RANK"], ["PMI_SIZE", "PMI_RANK"]] {
        let [first, second] = ["0", "1"].map(|rank| {
            let mut command = tierlink("lu --size 4 --json");
            command.envs(names.into_iter().zip(["2", rank])).finish().exits(1).says("TIERLINK_ADDRESS")
        });
        assert_eq!(first.json()["status"], 1);
        assert_eq!(second.stdout, "");
    }
}

#[test]
fn a_closed_pipe_ends_every_command_quietly() {
    let desk = Desk::new();
    for (command, good, _) in SAMPLES {
        for words in [format!("{command} {good}"), format!("{command} --help")] {
            assert_eq!(desk.run_into_closed_pipe(&words).succeeds().stderr, "", "{words}");
        }
    }
    assert_eq!(desk.run_into_closed_pipe("attach DETACHED").succeeds().stderr, "");
}

#[test]
fn a_closed_pipe_hides_no_failure() {
    let desk = Desk::new();
    let path = |name| desk.folder.path().join(name);
    fs::write(path("failing.toml"), "name = 'failing'\nbuild = [{ command = 'false' }]").unwrap();
    // Elimination doubles the last column in every step. At this size the residual is too large, but the
    // matrix does not yet look singular.
    let size = 104;
    let entry = |row: usize, col: usize| match row.cmp(&col) {
        _ if col == size - 1 => 1.0 + (row as f64).sin() / 2.0,
        Ordering::Less => 0.0,
        Ordering::Equal => 1.0,
        Ordering::Greater => -0.9,
    };
    let values = Vec::from_iter((0..size * size).map(|at| entry(at % size, at / size).to_string()));
    let matrix = format!("%%MatrixMarket matrix array real general\n{size} {size}\n{}\n", values.join("\n"));
    fs::write(path("unstable.mtx"), matrix).unwrap();
    for (words, cause) in [
        ("run --json -n 1 false", "rank 0"),
        ("deploy run failing.toml --json --emulate -H a", "rank 0"),
        ("doctor -H a --rsh false", ""),
        ("topo probe --emulate -H a -o /dev/full", "No space left"),
        ("lu --matrix unstable.mtx", "matrix"),
        ("solve --no-history --matrix unstable.mtx", "matrix"),
    ] {
        desk.run_into_closed_pipe(words).exits(1).says(cause);
    }
}

#[test]
#[ignore = "needs util-linux's script"]
fn a_terminal_gets_colour_and_progress() {
    let on_terminal = |words| {
        let mut script = Command::new("script");
        script.args(["-qec", &format!("{:?} {words}", tierlink_path()), "/dev/null"]);
        script.env("TERM", "xterm").env_remove("NO_COLOR").stdin(std::process::Stdio::null());
        script.finish().succeeds().stdout
    };
    assert!(on_terminal("--help").contains("\x1b["));
    assert!(on_terminal("run -n 2 tierlink bench barrier --iters 1").contains("measuring"));
}

#[test]
fn no_command_writes_over_its_input() {
    let desk = Desk::new();
    desk.run("matrix convert a.mtx pair.idx").succeeds();
    desk.run("matrix generate --size 4x1 b.mtx").succeeds();
    desk.run("pack app").succeeds();
    desk.run("solve --size 4 --history history.json").succeeds();
    fs::write(desk.folder.path().join("control.toml"), "seed = 1").unwrap();
    for (words, input) in [
        ("topo convert grid.toml -o", "grid.toml"),
        ("topo probe --emulate --topology grid.toml -o", "grid.toml"),
        ("trace report traces -o", "traces/rank-1.trace"),
        ("trace export traces/rank-0.trace -o", "traces/rank-0.trace"),
        ("trace place traces --topology grid.toml -o", "grid.toml"),
        ("trace schedule traces --svg", "traces/rank-0.trace"),
        ("pack app -o", "app/tierlink.toml"),
        ("pack app -o", "app/data"),
        ("deploy plan app -o", "app/tierlink.toml"),
        ("deploy plan app.zip -o", "app.zip"),
        ("deploy plan app --topology grid.toml -o", "grid.toml"),
        ("deploy plan app --control control.toml -o", "control.toml"),
        ("matrix convert a.mtx", "a.mtx"),
        ("matrix convert pair.idx", "pair.val"),
        ("matrix multiply a.mtx b.mtx", "b.mtx"),
        ("solve --no-history --matrix a.mtx -o", "a.mtx"),
        ("solve --no-history --size 4 --emulate --topology grid.toml -o", "grid.toml"),
        ("solve --size 4 --history history.json -o", "history.json"),
        ("lu --matrix a.mtx -o", "a.mtx"),
        ("lu --matrix a.mtx --rhs b.mtx -o", "b.mtx"),
    ] {
        let (path, link) = (desk.folder.path().join(input), desk.folder.path().join("link"));
        let before = fs::read(&path).unwrap();
        std::os::unix::fs::symlink(input, &link).unwrap();
        for name in [input, "link"] {
            desk.run(&format!("{words} {name}")).exits(2).says(name);
            assert_eq!(fs::read(&path).unwrap(), before, "{words} {name}");
        }
        fs::remove_file(link).unwrap();
    }
}

#[test]
fn a_write_that_fails_leaves_the_earlier_file() {
    let desk = Desk::new();
    let path = desk.folder.path().join("kept");
    fs::write(&path, "earlier").unwrap();
    for words in [
        "trace report traces -o",
        "trace export traces -o",
        "trace place traces -o",
        "trace schedule traces --svg",
        "topo convert grid.toml -o",
        "deploy plan app -o",
        "pack app -o",
    ] {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"trap '' XFSZ; ulimit -f 0; exec "$0" {words} kept"#)]);
        shell.arg(tierlink_path()).current_dir(&desk.folder).finish().says("File too large");
        assert_eq!(fs::read_to_string(&path).unwrap(), "earlier", "{words}");
    }
}
