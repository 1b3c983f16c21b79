//! Debuggers and crashes.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use tierlink_tests::{Run, eventually, scenario, tierlink};

use super::{pretend_hosts, shell};

#[test]
#[ignore = "needs root and gdb"]
fn a_rank_in_a_debugger_is_not_lost_even_if_a_peer_first_dials_it_then() {
    let mut job =
        scenario("--emulate -H a,b --failure-timeout 3", "launch gate").stdin(Stdio::piped()).start();
    job.stdout_when(|text| text.matches('\n').count() == 2);
    let inquiry = format!("status --json {}", job.pid());
    let rank = || tierlink(&inquiry).finish().succeeds().json()["jobs"][0]["status"]["ranks"][1].take();
    let mut gdb = Command::new("gdb");
    let mut gdb =
        gdb.args(["-nx", "--readnever", "-p", &rank()["pid"].to_string()]).stdin(Stdio::piped()).start();
    eventually("the rank was seen in the debugger", || rank()["activity"] == "in_debugger");
    job.stdin().write_all(b"\n").unwrap();
    // Longer than it takes to find a peer unreachable.
    std::thread::sleep(Duration::from_secs(12));
    gdb.stdin().write_all(b"detach\nquit\n").unwrap();
    job.finish().succeeds();
}

#[test]
fn status_shows_each_ranks_process() {
    let mut job = scenario("-n 2 --failure-timeout none", "launch gate").stdin(Stdio::piped()).start();
    let text = job.stdout_when(|text| text.matches('\n').count() == 2);
    let report = tierlink(&format!("status --json {}", job.pid())).finish().succeeds().json();
    for rank in 0..2 {
        let pid = report["jobs"][0]["status"]["ranks"][rank]["pid"].to_string();
        assert!(text.contains(&format!("{rank} {pid}\n")), "{report}");
        assert!(report["jobs"][0]["text"].as_str().unwrap().contains(&pid), "{report}");
    }
    drop(job.stdin());
    job.finish().succeeds();
}

#[test]
fn a_segfault_prints_a_backtrace_unless_a_handler_has_dealt_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let crash = |how| scenario("-n 2", &format!("launch crash {how}")).current_dir(&folder).finish();
    for how in ["plain", "thread"] {
        let said = crash(how).exits(139).says("rank 1 crashed with SIGSEGV").stderr;
        // A stripped build has only offsets.
        assert!(said.contains("write_to_nowhere") || said.contains("scenario(+0x"), "{said}");
    }
    assert!(!crash("handled").exits(42).stderr.contains("crashed"));
    assert!(!crash("overflow").exits(134).says("overflowed its stack").stderr.contains("crashed"));
}

#[test]
fn rust_backtrace_reaches_remote_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = shell(&pretend_hosts(folder.path(), "a", ""), "echo $RUST_BACKTRACE");
    assert_eq!(job.env("RUST_BACKTRACE", "full").finish().succeeds().stdout, "full\n");
}
