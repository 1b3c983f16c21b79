//! However a job ends, nothing of it is left but what its ranks wrote.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use rustix::process::{Pid, kill_process};
use tempfile::TempDir;
use tierlink_tests::{Run, Running, Signal, eventually, is_alive, scenario, scenario_path, tierlink};

use super::{pretend_hosts, shell};

/// A traced job on two remote nodes, whose ranks are stubborn, have children, and are in a collective.
struct Busy {
    launcher: Running,
    agents: Vec<u32>,
    processes: Vec<u32>,
    folder: TempDir,
}

impl Busy {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        let options = pretend_hosts(folder.path(), "a:2,b:1", "") + " --trace trace";
        let script = r#"trap '' INT TERM; sleep 1000 & exec "$0" launch busy $PPID $$ $!"#;
        let mut command = shell(&options, script);
        command.arg(scenario_path()).current_dir(&folder).env("TMPDIR", folder.path().join("tmp"));
        let mut launcher = command.start();
        let text = launcher.stdout_when(|text| text.matches('\n').count() == 3);
        let processes: Vec<u32> = text.split_whitespace().map(|pid| pid.parse().unwrap()).collect();
        assert_eq!(fs::read_dir(folder.path().join("tmp")).unwrap().count(), 2);
        Self { launcher, agents: processes.iter().step_by(3).copied().collect(), processes, folder }
    }

    /// Returns what the launcher said.
    fn ends_clean(self, status: i32) -> String {
        let said = self.launcher.finish().exits(status).stderr;
        eventually("all processes had gone", || !self.processes.iter().any(|&pid| is_alive(pid)));
        // A trace has either come back or stayed on its node.
        let traces = |folder: PathBuf| {
            let names = fs::read_dir(folder.join("trace")).into_iter().flatten().flatten();
            names.map(|file| file.file_name()).filter(|name| name.to_string_lossy().starts_with("rank-"))
        };
        let on_nodes = fs::read_dir(self.folder.path().join("tmp")).unwrap().map(|job| job.unwrap().path());
        let found: BTreeSet<_> = on_nodes.chain([self.folder.path().into()]).flat_map(traces).collect();
        assert_eq!(found.len(), 3, "{found:?}");
        said
    }
}

fn send(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

#[test]
fn a_killed_launcher_leaves_nothing_and_the_job_can_run_again() {
    for _ in 0..2 {
        let job = Busy::start();
        job.launcher.signal(Signal::KILL);
        job.ends_clean(137);
    }
}

#[test]
fn a_killed_agent_leaves_nothing_and_is_named() {
    let job = Busy::start();
    send(job.agents[0], Signal::KILL);
    let said = job.ends_clean(1);
    assert!(said.contains("site/cluster/") && said.contains("SIGKILL"), "{said}");
}

#[test]
fn killing_launcher_and_agents_at_once_leaves_nothing() {
    let job = Busy::start();
    // The stand-in for ssh leaves the agents in the launcher's process group.
    let group = Pid::from_raw(job.launcher.pid() as i32).unwrap();
    rustix::process::kill_process_group(group, Signal::KILL).unwrap();
    job.ends_clean(137);
}

#[test]
fn ctrl_c_twice_during_a_collective_leaves_nothing() {
    let job = Busy::start();
    let terminal = Pid::from_raw(job.launcher.pid() as i32).unwrap();
    for _ in 0..2 {
        rustix::process::kill_process_group(terminal, Signal::INT).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    job.ends_clean(130);
}

#[test]
fn a_signal_to_the_launcher_reaches_the_ranks_handlers() {
    let mut job = shell("-n 2", "trap 'echo saved; exit' TERM; sleep 1000 & echo ready; wait").start();
    job.stdout_when(|text| text == "ready\nready\n");
    job.signal(Signal::TERM);
    assert_eq!(job.finish().exits(143).stdout, "ready\nready\nsaved\nsaved\n");
}

#[test]
fn a_child_that_a_rank_leaves_behind_is_killed_at_the_end_and_fails_the_job() {
    for streams in ["", ">/dev/null 2>&1"] {
        let mut job = shell("-n 1 --failure-timeout 4", &format!("sleep 1000 {streams} & echo $!"));
        let job = job.finish().exits(1).says("left behind `sleep`");
        eventually("the child had gone", || !is_alive(job.stdout.trim().parse().unwrap()));
    }
}

#[test]
fn a_job_that_wrote_nothing_leaves_no_folder_when_its_agent_is_killed() {
    let folder = tempfile::tempdir().unwrap();
    let tmp = folder.path().join("tmp");
    fs::create_dir(&tmp).unwrap();
    let options = pretend_hosts(folder.path(), "a", "") + " --trace trace";
    shell(&options, "kill -9 $PPID").current_dir(&folder).env("TMPDIR", &tmp).finish().exits(1);
    eventually("the folder had gone", || fs::read_dir(&tmp).unwrap().count() == 0);
}

#[test]
fn a_frozen_agent_is_given_up_with_its_ranks() {
    let mut job = shell("--emulate -H a,b --failure-timeout 2", "echo $PPID $$; exec sleep 1000").start();
    let text = job.stdout_when(|text| text.matches('\n').count() == 2);
    let processes: Vec<u32> = text.split_whitespace().map(|pid| pid.parse().unwrap()).collect();
    send(processes[0], Signal::STOP);
    job.finish().exits(1).says("site/cluster/");
    eventually("all processes had gone", || !processes.iter().any(|&pid| is_alive(pid)));
}

#[test]
fn a_node_whose_ranks_are_long_done_is_not_taken_for_dead() {
    let mut job =
        shell("--emulate -H a,b --failure-timeout 3", "[ $TIERLINK_RANK = 0 ] || sleep 4; echo done");
    assert_eq!(job.finish().succeeds().stdout, "done\ndone\n");
}

#[test]
fn status_and_a_signal_tell_what_ranks_wait_for() {
    let mut job = scenario("-n 2", "launch stall").start();
    job.stdout_when(|text| text.contains("stalled"));
    let inquiry = format!("status --json {}", job.pid());
    eventually("rank 1 was seen waiting", || {
        let rank = &tierlink(&inquiry).finish().succeeds().json()["jobs"][0]["status"]["ranks"][1];
        rank["detail"].as_str().is_some_and(|detail| detail.contains("tag 42"))
    });
    assert!(tierlink("status").finish().succeeds().stdout.contains(&format!("job {}:", job.pid())));
    job.signal(Signal::USR1);
    job.stderr_when(|text| text.contains("rank 1 "));
    job.signal(Signal::TERM);
    job.finish().exits(143);
    tierlink(&inquiry).finish().exits(2);
}

#[test]
fn a_daemon_is_left_running_and_a_server_is_not_even_waited_for() {
    let folder = tempfile::tempdir().unwrap();
    for (daemon, is_named) in [("touch ready; exec sleep 200", true), (r#"exec "$0" launch listen"#, false)] {
        let script = r#"rm -f ready; setsid sh -c "$1" "$0" >/dev/null 2>&1 & echo $!; until [ -e ready ]; do sleep 0.05; done"#;
        let job = shell("-n 1 --failure-timeout 4", script)
            .arg(scenario_path())
            .arg(daemon)
            .current_dir(&folder)
            .finish();
        let pid = job.stdout.trim().parse().unwrap();
        assert!(is_alive(pid));
        send(pid, Signal::KILL);
        assert_eq!(job.succeeds().stderr.contains("is left running"), is_named, "{daemon}");
    }
}

#[test]
fn a_process_that_has_left_its_ranks_group_gets_the_signal_and_does_not_survive() {
    // With job control, bash gives each command a group of its own.
    let stubborn = r#"trap "echo saved" TERM; echo $$; while :; do sleep 0.1; done 2>/dev/null"#;
    let mut job = tierlink("run -n 1 --grace-period 3 bash -c")
        .args([r#"set -m; sh -c "$0" & wait"#, stubborn])
        .start();
    let pid = job.stdout_when(|text| text.ends_with('\n')).trim().parse().unwrap();
    job.signal(Signal::TERM);
    assert!(job.finish().exits(143).stdout.ends_with("saved\n"));
    eventually("the process had gone", || !is_alive(pid));
}

#[test]
fn orphans_that_end_while_their_rank_runs_leave_no_zombies() {
    let script = "orphan=$(sh -c 'sleep 0.1 & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.05; done";
    shell("-n 1", script).finish().succeeds();
}
