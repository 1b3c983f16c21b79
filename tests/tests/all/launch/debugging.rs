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
    let said = crash("overflow").exits(134).says("overflowed its stack").says("rank 1 crashed").stderr;
    assert!(
        (said.contains("recurse") || said.contains("scenario(+0x")) && said.lines().count() < 400,
        "{said}"
    );
}

#[test]
#[ignore = "needs gcc"]
fn a_c_program_that_overflows_its_stack_prints_a_backtrace() {
    let folder = tempfile::tempdir().unwrap();
    let source = "#include <mpi.h>
        void fill_mesh(void) { volatile char cells[64 << 20]; cells[0] = 1; }
        int main(void) { MPI_Init(0, 0); fill_mesh(); }";
    std::fs::write(folder.path().join("deep.c"), source).unwrap();
    tierlink("mpicc -g deep.c -o deep").current_dir(&folder).finish().succeeds();
    let mut job = shell("--mpi -n 1", "ulimit -s 8192; exec ./deep");
    job.current_dir(&folder).finish().exits(139).says("crashed with SIGSEGV").says("fill_mesh");
}

#[test]
fn rust_backtrace_reaches_remote_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = shell(&pretend_hosts(folder.path(), "a", ""), "echo $RUST_BACKTRACE");
    assert_eq!(job.env("RUST_BACKTRACE", "full").finish().succeeds().stdout, "full\n");
}
