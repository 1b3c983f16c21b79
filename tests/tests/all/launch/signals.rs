//! Signals from users and batch systems.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, kill_process, kill_process_group};
use tierlink_tests::{Run, Signal, eventually, scenario, tierlink_path};

use super::{pretend_hosts, shell};

fn pid(text: &str) -> Pid {
    Pid::from_raw(text.parse().unwrap()).unwrap()
}

fn is_stopped(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
}

fn last_words(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| line.split(' ').next_back()).collect()
}

#[test]
fn a_warning_reaches_the_ranks_that_handle_it_and_ends_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"[ $TIERLINK_RANK = 0 ] && trap 'echo one' USR1 && trap 'echo two' USR2
        echo $PPID; until [ -e go ]; do sleep 0.05 || exit 9; done"#;
    let mut job = shell(&pretend_hosts(folder.path(), "a:2", ""), script).current_dir(&folder).start();
    let agent = pid(last_words(&job.stdout_when(|text| text.matches('\n').count() == 2))[0]);
    job.signal(Signal::USR1);
    job.stderr_when(|text| text.contains("ranks 0-1"));
    job.stdout_when(|text| text.ends_with("one\n"));
    job.signal(Signal::USR2);
    job.stdout_when(|text| text.ends_with("one\ntwo\n"));
    kill_process(agent, Signal::USR1).unwrap();
    job.stdout_when(|text| text.ends_with("two\none\n"));
    fs::write(folder.path().join("go"), "").unwrap();
    job.finish().succeeds();
}

#[test]
fn a_hangup_runs_the_handler_that_a_rank_has() {
    let script = "[ $TIERLINK_RANK = 0 ] && on=HUP || on=TERM; trap 'echo $on; exit' $on; sleep 1000 & echo ready; wait";
    let mut job = shell("-n 2 --grace-period 60", script).start();
    job.stdout_when(|text| text == "ready\nready\n");
    job.signal(Signal::HUP);
    assert_eq!(job.finish().exits(129).sorted_lines(), ["HUP", "TERM", "ready", "ready"]);
}

#[test]
fn ranks_have_the_grace_period_whoever_gets_sigterm_and_whoever_exits_first() {
    let jobs = [(true, 143), (false, 1)].map(|(to_launcher, status)| {
        let mut job = scenario("--emulate -H a,b --grace-period 100", "launch save").start();
        let text = job.stdout_when(|text| text.matches('\n').count() == 2);
        if to_launcher {
            job.signal(Signal::TERM);
            std::thread::sleep(Duration::from_millis(300));
            job.signal(Signal::TERM);
        } else {
            kill_process(pid(last_words(&text)[0]), Signal::TERM).unwrap();
        }
        (job, status)
    });
    for (job, status) in jobs {
        assert!(job.finish().exits(status).says("terminated").stdout.ends_with("saved\n"));
    }
}

#[test]
fn a_program_inside_a_wrapper_has_the_grace_period_too() {
    let script = r#"sh -c 'trap "sleep 1; echo saved; exit" TERM; sleep 1000 & echo ready; wait'; exit"#;
    let mut job = shell("-n 1 --grace-period 100", script).start();
    job.stdout_when(|text| text == "ready\n");
    job.signal(Signal::TERM);
    assert_eq!(job.finish().exits(143).stdout, "ready\nsaved\n");
}

#[test]
fn a_suspended_job_stops_its_ranks_and_outlasts_the_failure_timeout() {
    let folder = tempfile::tempdir().unwrap();
    let options = pretend_hosts(folder.path(), "a,b", "") + " --failure-timeout 4";
    let mut job = scenario(&options, "launch gate").stdin(Stdio::piped()).start();
    let (text, launcher) = (job.stdout_when(|text| text.matches('\n').count() == 2), job.pid().to_string());
    kill_process_group(pid(&launcher), Signal::TSTP).unwrap();
    eventually("all had stopped", || is_stopped(&launcher) && last_words(&text).into_iter().all(is_stopped));
    std::thread::sleep(Duration::from_secs(5));
    kill_process_group(pid(&launcher), Signal::CONT).unwrap();
    job.stdin().write_all(b"\n").unwrap();
    job.finish().succeeds();
}

#[test]
fn signals_that_the_parent_has_blocked_hang_nothing_and_are_open_in_the_ranks() {
    let folder = tempfile::tempdir().unwrap();
    for options in ["-n 2".to_owned(), pretend_hosts(folder.path(), "a,b", "")] {
        let mut job = Command::new("env");
        job.arg("--block-signal").arg(tierlink_path()).arg("run").args(options.split(' '));
        let job = job.args(["grep", "SigBlk", "/proc/self/status"]).stdin(Stdio::null()).finish().succeeds();
        assert_eq!(job.stdout, "SigBlk:\t0000000000000000\n".repeat(2));
    }
}

#[test]
fn an_agent_passes_on_whichever_signal_ends_it() {
    for signal in ["INT", "HUP"] {
        let script = format!(
            "trap 'echo saved; exit' {signal}; touch $TIERLINK_RANK; until [ -e 1 ]; do sleep 0.05; done
            [ $TIERLINK_RANK = 1 ] || kill -{signal} $PPID; while :; do sleep 0.05; done"
        );
        let folder = tempfile::tempdir().unwrap();
        let job = shell("--emulate -H a,b --grace-period 100", &script).current_dir(&folder).finish();
        assert_eq!(job.exits(1).says("terminated").stdout, "saved\nsaved\n", "{signal}");
    }
}
