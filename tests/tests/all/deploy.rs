//! `tierlink pack` and `tierlink deploy`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use rand::RngCore;
use serde_json::json;
use tempfile::TempDir;
use tierlink_tests::{Finished, Grid, Run, eventually, is_alive, repository, scenario_path, tierlink};

/// Two sites, each with a cluster of two nodes, of different kinds.
const TWO_KINDS: &str = r#"
[[site]]
name = "s0"
cluster = [{ name = "c0", nodes = "s0n[0-1]", slots = 1, arch = "old" }]
[[site]]
name = "s1"
cluster = [{ name = "c1", nodes = "s1n[0-1]", slots = 1, arch = "new" }]
"#;

const TWO_BUILDS: &str = r#"
name = "app"
arguments = ["it's $an argument"]
environment = { GREETING = "hello" }
inputs = ["data"]
outputs = ["result"]
build = [{ arch = "old", path = "old" }, { arch = "new", path = "new" }]
"#;

/// A scratch folder, in which the commands run.
struct Desk(TempDir);

impl Desk {
    fn with(files: &[(&str, &str)]) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        fs::create_dir(desk.path("tmp")).unwrap();
        desk.write("grid.toml", TWO_KINDS);
        files.iter().for_each(|(name, text)| desk.write(name, text));
        desk
    }

    /// Builds that write their name, their argument, a variable and the size of the input.
    fn with_two_builds(input: &[u8]) -> Self {
        let script = |name| format!("#!/bin/sh\necho \"{name} $1 $GREETING $(wc -c <data/in)\" >result\n");
        let desk =
            Self::with(&[("tierlink.toml", TWO_BUILDS), ("old", &script("old")), ("new", &script("new"))]);
        desk.write("data/in", input);
        desk
    }

    /// An application whose one build is the program `scenario deploy`.
    fn with_scenario(ranks: &str, arguments: &str) -> Self {
        let arguments = Vec::from_iter(["deploy"].into_iter().chain(arguments.split(' ')));
        let manifest = format!(
            "name = 'app'\nranks = '{ranks}'\narguments = {arguments:?}\nbuild = [{{ path = 'app' }}]"
        );
        Self::with(&[
            ("tierlink.toml", &manifest),
            ("app", &format!("#!/bin/sh\nexec {:?} \"$@\"\n", scenario_path())),
        ])
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, words: &str) -> Command {
        let mut command = tierlink(words);
        command
            .current_dir(&self.0)
            .env("TMPDIR", self.path("tmp"))
            .env("TIERLINK_CACHE", self.path("cache"));
        command
    }

    fn run(&self, words: &str) -> Finished {
        self.command(words).finish()
    }

    fn on(&self, grid: &Grid, script: &str) -> Vec<u64> {
        let run = grid.script(script).current_dir(&self.0).start().within(Duration::from_secs(300));
        run.finish().succeeds().stdout.split_whitespace().map(|number| number.parse().unwrap()).collect()
    }

    fn is_tidy(&self) -> bool {
        fs::read_dir(self.path("tmp")).unwrap().next().is_none()
    }

    fn assert_results_in(&self, folder: &str, input_bytes: usize) {
        for (node, build) in [("s0n0", "old"), ("s0n1", "old"), ("s1n0", "new"), ("s1n1", "new")] {
            assert_eq!(
                self.read(&format!("{folder}/{node}/result")),
                format!("{build} it's $an argument hello {input_bytes}\n")
            );
        }
    }
}

#[test]
fn sizes_are_listed_and_a_syntax_error_is_pointed_at() {
    let sizes = |constraint| tierlink("deploy sizes --max 40 --json").arg(constraint).finish();
    assert_eq!(sizes("square(size) and size>16").succeeds().json(), json!({ "sizes": [25, 36] }));
    sizes("size > and").exits(2).says("column 8");
}

#[test]
fn a_package_is_planned_run_and_cleaned_up() {
    let desk = Desk::with_two_builds(b"12345");
    desk.run("pack").succeeds();
    assert_eq!(desk.run("pack --show app.zip --json").succeeds().json()["files"][0]["path"], "data/in");
    let plan = desk
        .run("deploy plan app.zip --topology grid.toml --planner random -o plan.toml --json")
        .succeeds()
        .json();
    let run = desk
        .run("deploy run app.zip --topology grid.toml --emulate --plan plan.toml --json")
        .succeeds()
        .json();
    assert_eq!((&run["placement"], &run["ranks"]), (&plan["placement"], &json!(4)));
    desk.assert_results_in("app-output", 5);
    desk.run("deploy run . --topology grid.toml --emulate").succeeds();
    desk.assert_results_in("app-output-2", 5);
    assert!(desk.is_tidy());
}

#[test]
fn the_example_runs() {
    let desk = Desk::with(&[]);
    let mut command = desk.command("deploy run --emulate --topology");
    command
        .args([repository("examples/three-sites.toml"), repository("examples/census")])
        .finish()
        .succeeds();
    assert_eq!(desk.read("census-output/gros1/census.txt").lines().count(), 2);
}

#[test]
fn nobody_logs_in_to_an_excluded_site() {
    let site =
        |name, host| format!("[[site]]\nname = '{name}'\ncluster = [{{ name = 'c', nodes = '{host}' }}]\n");
    let desk = Desk::with(&[("tierlink.toml", "name = 'app'\nbuild = [{ command = 'true' }]")]);
    desk.write("grid.toml", site("here", "localhost") + &site("down", "down.invalid"));
    desk.run("deploy run . --topology grid.toml --rsh false").exits(1).says("down.invalid");
    desk.run("deploy run . --topology grid.toml --rsh false --exclude-site down").succeeds();
}

#[test]
fn ranks_know_their_group_and_grid() {
    let desk = Desk::with_scenario("group1.size = 1 and group2.grid(1, 2)", "role");
    let run = desk.run("deploy run . --topology grid.toml --emulate").succeeds();
    assert_eq!(
        run.sorted_lines(),
        ["0 Some(1) 0/1 None", "1 Some(2) 0/2 Some([0, 0])", "2 Some(2) 1/2 Some([0, 1])"]
    );
}

#[test]
fn a_failed_deployment_leaves_nothing_running_and_returns_its_outputs() {
    let script = "#!/bin/sh\necho $$ >pid\ntouch \"$1/$TIERLINK_RANK\"\n[ $TIERLINK_RANK = 3 ] || exec sleep 600\n\
                  until [ -e \"$1/0\" -a -e \"$1/1\" -a -e \"$1/2\" ]; do sleep 0.05; done\nexit 7\n";
    let desk = Desk::with(&[("app", script)]);
    let manifest = format!(
        "name = 'app'\narguments = [{:?}]\noutputs = ['pid']\nbuild = [{{ path = 'app' }}]",
        desk.path("")
    );
    desk.write("tierlink.toml", manifest);
    desk.run("deploy run . --topology grid.toml --emulate -o out").exits(7).says("rank 3");
    for node in ["s0n0", "s0n1", "s1n0", "s1n1"] {
        let pid = desk.read(&format!("out/{node}/pid")).trim().parse().unwrap();
        eventually("the rank ends", || !is_alive(pid));
    }
    assert!(desk.is_tidy());
}

#[test]
fn a_build_is_downloaded_once_and_must_match_its_hash() {
    const PROGRAM: &str = "#!/bin/sh\necho fetched\n";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for (body, stream) in ["#!/bin/sh\necho altered\n", PROGRAM].into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        }
    });
    let desk = Desk::with(&[("app", PROGRAM), ("tierlink.toml", "name = 'app'\nbuild = [{ path = 'app' }]")]);
    let hash = &desk.run("pack --show --json").json()["files"][0]["sha256"];
    desk.write(
        "tierlink.toml",
        format!("name = 'app'\nranks = 'size = 1'\n[[build]]\nurl = 'http://{address}/app'\nsha256 = {hash}"),
    );
    let deploy = || desk.command("deploy run .").env("NO_PROXY", "*").finish();
    assert_eq!(deploy().exits(2).says("wrong hash").stdout, "");
    assert_eq!([deploy().succeeds().stdout, deploy().succeeds().stdout], ["fetched\n"; 2]);
}

#[test]
fn a_urls_password_is_neither_shown_nor_packed() {
    // It hangs up on every request.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, hash) = (listener.local_addr().unwrap(), "0".repeat(64));
    thread::spawn(move || listener.incoming().for_each(drop));
    let manifest =
        format!("name = 'app'\n[[build]]\nurl = 'http://ann:secret@{address}/app'\nsha256 = '{hash}'");
    let desk = Desk::with(&[("tierlink.toml", &manifest)]);
    for (words, status) in [
        ("pack --show", 0),
        ("pack --show --json", 0),
        ("pack", 2),
        ("deploy plan .", 0),
        ("deploy run .", 1),
    ] {
        let run = desk.command(words).env("NO_PROXY", "*").finish().exits(status);
        let text = run.stdout + &run.stderr;
        assert!(text.contains("http://***@") && !text.contains("secret"), "{words}: {text}");
    }
    assert!(!desk.path("app.zip").exists());
}

#[test]
fn pack_loses_no_file_under_its_default_name() {
    let manifest = "name = 'app'\nbuild = [{ command = 'true' }]";
    let desk = Desk::with(&[("tierlink.toml", manifest), ("app.zip", "precious"), ("app-1.zip", "precious")]);
    let bytes = |name| fs::read(desk.path(name)).unwrap();
    desk.run("pack").exits(2).says("name the package with -o");
    assert_eq!(bytes("app.zip"), b"precious");
    desk.run("pack -o app.zip").succeeds();
    assert_eq!(desk.run("pack").succeeds().stderr, "");
    let first = bytes("app.zip");
    desk.write("tierlink.toml", manifest.replace("true", "false"));
    desk.run("pack").succeeds().says("kept as app-2.zip");
    assert_eq!((bytes("app-1.zip"), bytes("app-2.zip")), (b"precious".to_vec(), first.clone()));
    assert_ne!(bytes("app.zip"), first);
}

#[test]
fn the_default_planner_halves_a_stencils_bytes_between_sites() {
    let desk = Desk::with_scenario("grid(2,4) and bandwidth(10,1)", "stencil 10000 1000");
    desk.write(
        "grid.toml",
        TWO_KINDS.replace("slots = 1", "slots = 2").replace("s0n[0-1]\", slots = 2", "s0n0\", slots = 4"),
    );
    let bytes = |planner| {
        let run = desk.run(&format!("deploy run . --topology grid.toml --emulate --planner {planner}"));
        run.succeeds().stdout.trim().parse::<u64>().unwrap()
    };
    let (default, round_robin) = (bytes("locality"), bytes("round-robin"));
    assert!(default > 0 && 2 * default <= round_robin, "{default} against {round_robin}");
}

#[test]
#[ignore = "needs root"]
fn the_default_planner_halves_a_stencils_bytes_on_the_wire() {
    let desk = Desk::with_scenario("grid(4,4) and bandwidth(1,10)", "stencil 20000 200000");
    let script = r#"
        total() { od -An -tu8 -v $GRID_DIR/wan-bytes | xargs -n1 | awk '{ sum += $1 } END { printf "%d\n", sum }'; }
        for planner in locality round-robin; do
            tierlink deploy run . --topology $GRID_DIR/topology.toml --rsh $GRID_RSH --planner $planner >/dev/null
            total
        done"#;
    let totals = desk.on(&Grid::new("2,2,2,2").with("--mbit", 100), script);
    let (default, round_robin) = (totals[0], totals[1] - totals[0]);
    println!("WAN bytes: default {default}, round-robin {round_robin}");
    assert!(default > 0 && 2 * default <= round_robin);
}

#[test]
#[ignore = "needs root and openssh-server"]
fn each_file_enters_each_site_once() {
    const SIZE: usize = 4 << 20;
    let mut noise = vec![0; 2 * SIZE];
    rand::rng().fill_bytes(&mut noise);
    let desk = Desk::with_two_builds(&noise[..SIZE]);
    desk.write("new", [desk.read("new").as_bytes(), b"exit\n", &noise[SIZE..]].concat());
    desk.write("grid.toml", format!("{TWO_KINDS}[[site]]\nname = 's2'\ncluster = [{{ name = 'c2', nodes = 's2n[0-2]', slots = 1, arch = 'new' }}]"));
    // The first job ships the agent, so that the deployments' bytes are the package's.
    let script = r#"
        sent() { od -An -tu8 -N8 $GRID_DIR/wan-bytes; }
        tierlink pack >/dev/null
        ! $GRID_RSH s1n0 test -e $PWD/app.zip || exit 1
        run true
        sent
        for folder in first second; do
            tierlink deploy run app.zip --topology grid.toml --rsh $GRID_RSH -o $folder >/dev/null
            sent
        done"#;
    let sent = desk.on(&Grid::new("2,2,3").with("--mbit", 200).isolate(), script);
    let (first, second, once) = (sent[1] - sent[0], sent[2] - sent[1], (2 * 2 * SIZE) as u64);
    println!(
        "WAN bytes from the launcher's site: first {first}, second {second}; each file once per site is {once}"
    );
    assert!((once..once + once / 5).contains(&first) && second < once / 20);
    desk.assert_results_in("first", SIZE);
    desk.assert_results_in("second", SIZE);
}

#[test]
#[ignore = "needs root and openssh-server"]
fn a_package_supplies_the_agent() {
    let manifest = "name = 'app'\n[[build]]\narch = 'new'\ncommand = 'env'\nagent = 'agent'\n";
    let desk = Desk::with(&[("tierlink.toml", manifest)]);
    // The agent's folder is private to the launcher's host, but the grid's own is shared.
    let script = r#"
        cp $TIERLINK $GRID_DIR/tierlink
        printf '#!/bin/sh\nAGENT=supplied exec %s "$@"\n' $GRID_DIR/tierlink >agent
        tierlink deploy run . --topology grid.toml --rsh $GRID_RSH | grep -c '^AGENT=supplied'"#;
    assert_eq!(desk.on(&Grid::new("2,2").isolate(), script), [2]);
}

#[test]
fn each_group_runs_its_program_with_what_the_run_adds() {
    let manifest = "name = 'app'\nranks = 'group1.size = 1 and group2.size >= 1'\narguments = ['common']\n\
        environment = { MODE = 1, KEPT = 2 }\n\
        build = [{ group = 1, path = 'server', arguments = ['own'] }, { path = 'worker' }]";
    let script = |name| format!("#!/bin/sh\necho \"{name} $* $MODE $KEPT\"\n");
    let desk = Desk::with(&[
        ("tierlink.toml", manifest),
        ("server", &script("server")),
        ("worker", &script("worker")),
    ]);
    let run = tierlink("deploy run . -H localhost:8 -n 3 -x MODE=fast -- --steps 5")
        .current_dir(&desk.0)
        .finish()
        .succeeds();
    let mut lines: Vec<_> = run.stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(
        lines,
        ["server own --steps 5 fast 2", "worker common --steps 5 fast 2", "worker common --steps 5 fast 2"]
    );
}

#[test]
fn a_program_that_cannot_start_on_its_nodes_is_refused() {
    let desk = Desk::with(&[("tierlink.toml", "name = 'app'\nranks = 1\nbuild = [{ path = 'app' }]")]);
    desk.write("grid.toml", TWO_KINDS.replace("old", "arm64").replace("new", "arm64"));
    let for_x86_64 = [&b"\x7fELF\x02\x01"[..], &[0; 12], &[62, 0]].concat();
    for (program, cause) in
        [(&b"#!/bin/sh\r\n"[..], "Windows line ends"), (&for_x86_64, "for x86_64, but would run on aarch64")]
    {
        desk.write("app", program);
        tierlink("deploy run . --topology grid.toml --emulate")
            .current_dir(&desk.0)
            .finish()
            .exits(2)
            .says(cause);
    }
}
