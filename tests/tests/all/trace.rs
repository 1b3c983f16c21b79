//! `tierlink run --trace`, the tools that read its files, and the kernels.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use tierlink_tests::*;

const TWO_SITES: &str = r#"site = [
    { name = "east", cluster = [{ name = "e", nodes = "e1", slots = 2 }] },
    { name = "west", cluster = [{ name = "w", nodes = "w1", slots = 2 }] },
]"#;

/// 50 ms and 1.25 MB/s between the sites.
const FAR_SITES: &str = r#"site = [
    { name = "east", uplink = { latency = "25ms", bandwidth = "10Mbit/s" }, cluster = [{ name = "e", nodes = "e1", slots = 2 }] },
    { name = "west", uplink = { latency = "25ms", bandwidth = "10Mbit/s" }, cluster = [{ name = "w", nodes = "w1", slots = 2 }] },
]"#;

/// A working folder that holds `sites.toml` and `far.toml`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let dir = tempdir().unwrap();
        fs::write(dir.path().join("sites.toml"), TWO_SITES).unwrap();
        fs::write(dir.path().join("far.toml"), FAR_SITES).unwrap();
        Self(dir)
    }

    fn tierlink(&self, words: &str) -> Finished {
        tierlink(words).current_dir(&self.0).finish()
    }

    fn json(&self, words: &str) -> Value {
        self.tierlink(&format!("{words} --json")).succeeds().json()
    }

    fn start(&self, options: &str, name: &str) -> Running {
        scenario(&format!("{options} --trace traces"), &format!("trace {name}")).current_dir(&self.0).start()
    }
}

/// Checks `trace graph` against what the scenario `known` sends.
fn assert_known_traffic(graph: &str, ranks: usize) {
    assert_eq!(graph.matches("->").count(), ranks * ranks, "{graph}");
    for (from, to) in (0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to))) {
        let to_next = usize::from(to == (from + 1) % ranks);
        let (count, bytes) = (from + 1 + 2 * to_next, (from + 1) * 100 * (to + 1) + 3_000_000 * to_next);
        let edge = format!("\"n{from}\" -> \"n{to}\" [ label=\"{count}-{bytes}-");
        assert!(graph.contains(&edge), "no {edge} in {graph}");
    }
}

/// How long processes take to start is up to the machine, so that does not count.
fn largest_loss(verdict: &Value) -> &Value {
    verdict["findings"].as_array().unwrap()[1..].iter().find(|it| it["cause"] != "start_and_end").unwrap()
}

#[test]
fn every_count_and_byte_total_is_exact() {
    let folder = Folder::new();
    // The smaller jobs also show that a directory can be used again.
    for (options, ranks) in [("--topology sites.toml --emulate", 4), ("-n 3 --transport tcp", 3), ("-n 2", 2)]
    {
        folder.start(options, "known").finish().succeeds();
        let graph = folder.tierlink("trace graph traces").succeeds();
        assert_known_traffic(&graph.stdout, ranks);
        assert_eq!(graph.stderr, "");
        assert_eq!(folder.json("trace summary traces")["regions"][0]["count"], ranks);
    }
}

#[test]
fn messages_within_collectives_are_traced() {
    let folder = Folder::new();
    folder.json("run -n 2 --trace traces tierlink kernel mergesort --size 100000");
    let summary = folder.json("trace summary traces");
    // Half of the keys leave rank 0 in a scatter, and come back in a send. The rest is a few small messages.
    for flow in summary["traffic"].as_array().unwrap() {
        assert!((200_000..200_100).contains(&flow["bytes"].as_u64().unwrap()), "{flow}");
    }
    assert_eq!((&summary["ranks"], summary["traffic"].as_array().unwrap().len()), (&2.into(), 2));
}

#[test]
fn one_sided_accesses_are_traced_as_the_frames_that_carry_them() {
    let folder = Folder::new();
    folder.start("--topology far.toml --emulate", "put").finish().succeeds();
    let summary = folder.json("trace summary traces");
    assert!(
        (2_500_000..2_510_000).contains(&summary["levels"]["wan"]["bytes"].as_u64().unwrap()),
        "{summary}"
    );
    let loss = largest_loss(&summary["verdict"]);
    assert_eq!(json!([loss["cause"], loss["level"], summary["warnings"]]), json!(["bandwidth", "wan", []]));
}

#[test]
fn a_killed_job_is_readable_up_to_its_last_flush() {
    let folder = Folder::new();
    let job = folder.start("-n 2", "forever");
    eventually("both ranks flushed", || {
        let summary = folder.tierlink("trace summary traces --json");
        summary.status == 0 && summary.json()["messages"] == 10
    });
    folder
        .tierlink("trace summary traces")
        .succeeds()
        .says("ranks 0, 1: the trace is truncated or unfinished");
    drop(job);
    for command in ["graph", "dag", "schedule", "place"] {
        folder.tierlink(&format!("trace {command} traces")).exits(2).says("traces is incomplete: ranks 0, 1");
    }
    assert_known_traffic(&folder.tierlink("trace graph traces --partial").succeeds().stdout, 2);

    folder.tierlink("trace export traces --format intel -o copy").succeeds();
    folder.tierlink("trace graph copy").exits(2).says("copy is incomplete");
    fs::write(folder.0.path().join("tierlink.toml"), "name = 'app'\nbuild = [{ command = 'true' }]").unwrap();
    for command in ["plan", "run"] {
        let deploy = format!("deploy {command} . -H localhost:2 --traffic traces");
        folder.tierlink(&deploy).exits(2).says("traces is incomplete: ranks 0, 1");
        folder.tierlink(&format!("{deploy} --partial")).succeeds().says("truncated or unfinished");
    }
}

#[test]
fn a_rankfile_from_a_trace_keeps_heavy_traffic_within_sites() {
    let folder = Folder::new();
    let kernel = "tierlink kernel stencil --grid 2x2 --block 64x1x256 --iters 4";
    let wan_bytes = |options: &str| {
        folder.json(&format!("run --topology sites.toml --emulate --trace traces {options} {kernel}"));
        folder.json("trace summary traces")["levels"]["wan"]["bytes"].as_u64().unwrap()
    };
    let dealt = wan_bytes("--map-by site");
    assert_eq!(folder.json("trace place traces --method partition --output ranks")["method"], "partition");
    assert!(wan_bytes("--rankfile ranks") < dealt / 50);
}

#[test]
fn the_verdict_names_each_planted_cause_and_its_line() {
    let cases = [
        ("imbalance", "sites", json!(["imbalance", null, "allreduce", 3])),
        ("late-sender", "sites", json!(["late_sender", null, "send", 0])),
        ("latency", "far", json!(["latency", "wan", "allreduce", null])),
        ("bandwidth", "far", json!(["bandwidth", "wan", "broadcast", null])),
    ];
    let jobs = cases.map(|(name, topology, expected)| {
        let folder = Folder::new();
        (folder.start(&format!("--topology {topology}.toml --emulate"), name), folder, expected)
    });
    for (job, folder, expected) in jobs {
        let printed = job.finish().succeeds().stdout;
        let line = printed.lines().next().unwrap();
        let verdict = &folder.json("trace summary traces")["verdict"];
        let loss = largest_loss(verdict);
        assert_eq!(
            json!([loss["cause"], loss["level"], loss["call"], loss["late_rank"]]),
            expected,
            "{verdict}"
        );
        assert_eq!(loss["location"], line);
        assert!(folder.tierlink("trace summary traces").succeeds().stdout.contains(line));
    }
}

#[test]
fn a_part_of_a_trace_is_chosen_by_time_and_rank() {
    let folder = Folder::new();
    folder.start("-n 3", "known").finish().succeeds();
    let part = folder.json("trace summary traces --ranks 0,2 --from 0 --to 1h");
    assert_eq!(
        Vec::from_iter(part["per_rank"].as_array().unwrap().iter().map(|it| it["rank"].clone())),
        [0, 2]
    );
    assert!(!folder.tierlink("trace export traces --ranks 1").succeeds().stdout.contains("rank 0"));
    assert!(
        folder
            .tierlink("trace report traces --to 500us --ranks 0-2")
            .succeeds()
            .stdout
            .contains("of 3 ranks")
    );
    folder.tierlink("trace summary traces --ranks 3").exits(2).says("there is no rank 3");
    folder.tierlink("trace report traces --ranks 2-1").exits(2).says("expected ranks such as 0-3,8");
    folder.tierlink("trace export traces --from 1h").exits(2).says("but the trace ends at");
}

#[test]
#[ignore = "needs chromium"]
fn the_report_zooms_filters_and_explains_in_a_browser() {
    let folder = Folder::new();
    let printed = folder.start("--topology sites.toml --emulate", "late-sender").finish().succeeds().stdout;
    folder.tierlink("trace report traces -o report.html").succeeds();
    let mut page = Browser::open(&folder.0.path().join("report.html"));
    let width = |page: &mut Browser| page.evaluate("drawn.to - drawn.from").as_f64().unwrap();
    assert!(page.text("#verdict").contains(printed.lines().next().unwrap()));
    assert!(page.text("#view").starts_with("Showing 4 of 4 ranks"));

    // The middle of rank 1's longest wait, as a place on the canvas.
    let wait = "(() => {
        const length = it => it.end - it.start;
        const [it] = data.ranks[1].pieces.filter(it => it.bytes === 2048).sort((a, b) => length(b) - length(a));
        return [drawn.x(it.start + length(it) / 2), drawn.middles.get(1) + 8];
    })()";
    let place = page.evaluate(wait);
    let pixel = format!("[...canvas.getContext('2d').getImageData(...{place}, 1, 1).data]");
    assert_eq!(page.evaluate(&pixel), json!([213, 70, 50, 255]));
    let [left, top] = page.corner("#timeline");
    let at = [left + place[0].as_f64().unwrap(), top + place[1].as_f64().unwrap()];
    page.hover(at);
    let tip = page.text("#tip");
    for detail in
        ["waiting for a rank", "recv at tests/", "peer: rank 0, 2.0 KiB", "region </script><b>hand out"]
    {
        assert!(tip.contains(detail), "no {detail} in {tip}");
    }
    assert_eq!(page.evaluate("document.querySelectorAll('b').length"), 0);

    let whole = width(&mut page);
    page.turn_wheel(at, -600);
    assert!(width(&mut page) < whole / 2.0);
    page.hover(at);
    assert_eq!(page.text("#tip"), tip);
    let before = page.evaluate("drawn.from").as_f64();
    page.drag(at, [at[0] - 100.0, at[1]]);
    assert!(page.evaluate("drawn.from").as_f64() > before);
    page.click("#reset");
    assert_eq!(width(&mut page), whole);

    page.click("#ranks");
    page.type_text("1-3");
    assert_eq!(page.evaluate("[...drawn.middles.keys()]"), json!([1, 2, 3]));
    page.click("#sites input");
    assert_eq!(page.evaluate("[...drawn.middles.keys()]"), json!([2, 3]));
    assert!(page.text("#view").starts_with("Showing 2 of 4 ranks"));

    page.turn_wheel(at, -600);
    let shown = page.text("#view");
    let options = shown.split_once(", ").unwrap().1;
    assert!(
        folder
            .tierlink(&format!("trace summary traces {options}"))
            .succeeds()
            .stdout
            .starts_with("2 of 4 ranks")
    );
}

#[test]
fn each_tool_reads_what_another_wrote() {
    let folder = Folder::new();
    folder.start("-n 3", "known").finish().succeeds();
    folder.json("trace export traces --format intel --output trace.txt");
    assert_known_traffic(&folder.tierlink("trace graph trace.txt").succeeds().stdout, 3);

    fs::write(folder.0.path().join("dag.dot"), folder.tierlink("trace dag traces").succeeds().stdout)
        .unwrap();
    let makespan =
        |input| folder.json(&format!("trace schedule {input} --topology sites.toml"))["makespan"].as_f64();
    fs::write(folder.0.path().join("graph.dot"), folder.tierlink("trace graph traces").succeeds().stdout)
        .unwrap();
    assert_eq!(makespan("dag.dot"), makespan("graph.dot").filter(|&seconds| seconds > 0.0));
    fs::write(
        folder.0.path().join("tasks.dot"),
        folder.tierlink("trace dag traces --tasks").succeeds().stdout,
    )
    .unwrap();
    let notes =
        |input| folder.json(&format!("trace schedule {input} --topology sites.toml"))["notes"].to_string();
    assert!(notes("graph.dot").contains("had cycles") && notes("trace.txt").contains("replay"));
    assert_eq!(notes("tasks.dot"), "[]");

    assert!(folder.tierlink("trace report trace.txt").succeeds().stdout.starts_with("<!DOCTYPE html>"));
    folder.tierlink("trace summary dag.dot").exits(2).says("dag.dot: this is a graph, not a trace");
}

#[test]
#[ignore = "needs util-linux's script"]
fn a_report_on_a_terminal_replaces_no_file() {
    let folder = Folder::new();
    let path = |name| folder.0.path().join(name);
    fs::write(path("trace.txt"), "CLKPERIOD 1\nNCPUS 1\n").unwrap();
    fs::write(path("trace-report.html"), "precious").unwrap();
    // script(1) runs the command on a terminal.
    let mut script = Command::new("script");
    script
        .args(["-qec", "\"$TIERLINK\" trace report trace.txt", "/dev/null"])
        .env("TIERLINK", tierlink_path());
    script.stdin(Stdio::null()).current_dir(&folder.0).finish().succeeds();
    assert_eq!(fs::read_to_string(path("trace-report.html")).unwrap(), "precious");
    assert!(fs::read_to_string(path("trace-report-2.html")).unwrap().starts_with("<!DOCTYPE html>"));
}

#[test]
fn every_kernel_verifies_alone_and_as_a_job() {
    let folder = Folder::new();
    for kernel in ["is", "mergesort --size 999", "matmul --size 40", "stencil --block 4x4x8 --shuffle 1"] {
        for launcher in ["", "run -n 3 tierlink"] {
            let outcome = folder.json(&format!("{launcher} kernel {kernel}"));
            assert!(outcome["verified"] == true && outcome["seconds"].as_f64() > Some(0.0), "{outcome}");
        }
    }
    let refused = folder.tierlink("run -n 3 tierlink kernel stencil --grid 2x2").exits(2);
    assert_eq!(refused.stderr.matches("a 2x2 grid").count(), 1, "{}", refused.stderr);
}

#[test]
#[ignore = "needs root and sshd"]
fn traces_come_back_from_hosts_with_clocks_of_their_own() {
    let folder = Folder::new();
    let script = "run --trace traces $SCENARIO trace known";
    Grid::new("1,2").with("--slots", 1).isolate().script(script).current_dir(&folder.0).finish().succeeds();
    assert_known_traffic(&folder.tierlink("trace graph traces").succeeds().stdout, 3);

    // A clock that was merely shifted until nothing arrives early would leave one direction with no delay.
    let summary = folder.json("trace summary traces");
    assert!(summary["seconds"].as_f64() < Some(60.0), "{summary}");
    let flows = summary["traffic"].as_array().unwrap();
    for flow in flows.iter().filter(|flow| (flow["from"] == 0) != (flow["to"] == 0)) {
        assert!(flow["seconds"].as_f64().unwrap() / flow["messages"].as_f64().unwrap() > 0.005, "{flow}");
    }
}
