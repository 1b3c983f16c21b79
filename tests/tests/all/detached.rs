//! Jobs that outlive the command, and the host, that started them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use tierlink_tests::*;

/// A user's state and working directory. Dropping it ends the jobs that a failed test leaves.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn tierlink(&self, words: &str) -> Command {
        let mut command = tierlink(words);
        command
            .current_dir(&self.0)
            .env("XDG_STATE_HOME", self.path("state"))
            .env("TIERLINK_CACHE", self.path("cache"));
        command.stdin(Stdio::null());
        command
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    fn detach(&self, words: &str, script: &str) -> String {
        let started = self.tierlink(words).args(["sh", "-c", script]).finish().succeeds();
        assert_eq!(started.stdout.lines().count(), 1);
        started.stdout.trim().to_owned()
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        for job in fs::read_dir(self.path("state/tierlink/jobs")).into_iter().flatten().flatten() {
            self.tierlink("stop").arg(job.file_name()).finish();
        }
    }
}

fn write_script(path: &Path, text: &str) {
    fs::write(path, format!("#!/bin/sh\n{text}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn attach_follows_the_output_and_gives_the_status_also_after_the_end() {
    let home = Home::new();
    let id = home.detach(
        "run --detach -n 1",
        "echo early; until [ -e go ]; do sleep 0.05; done; echo late; echo bad >&2; exit 7",
    );
    let mut following = home.tierlink("attach").arg(&id).start();
    following.stdout_when(|text| text == "early\n");
    fs::write(home.path("go"), "").unwrap();
    for attached in [following.finish(), home.tierlink("attach").arg(&id).finish()] {
        assert_eq!(attached.exits(7).says("bad").says("status 7").stdout, "early\nlate\n");
    }
    assert!(home.tierlink("attach").finish().succeeds().stdout.contains("ended with status 7"));
    home.tierlink("stop --remove").arg(&id).finish().succeeds();
    home.tierlink("attach").arg(&id).finish().exits(2).says("you have no job");
}

#[test]
fn a_job_that_cannot_start_fails_the_command_and_leaves_nothing() {
    let home = Home::new();
    assert_eq!(home.tierlink("run --detach -n 1 ./missing").finish().exits(2).says("./missing").stdout, "");
    assert_eq!(fs::read_dir(home.path("state/tierlink/jobs")).unwrap().count(), 0);
}

#[test]
fn stop_lets_the_ranks_save_and_fetch_never_replaces_a_newer_file() {
    let home = Home::new();
    let script = "trap 'echo saved; exit' TERM; touch ready; while :; do sleep 0.05; done";
    let id = home.detach("run --detach -n 1 --output-filename logs", script);
    eventually("the rank is ready", || home.path("ready").exists());
    // Here the log is in place already, and must not be replaced while it is written.
    home.tierlink("fetch").arg(&id).finish().succeeds();
    home.tierlink("stop").arg(&id).finish().succeeds();
    home.tierlink("attach").arg(&id).finish().exits(143);

    let fetch = || home.tierlink("fetch -o copy").arg(&id).finish();
    fetch().succeeds();
    let copy = home.path("copy/logs/rank.0/stdout");
    assert_eq!(fs::read_to_string(&copy).unwrap(), "saved\n");
    fs::write(&copy, "edited").unwrap();
    fs::File::open(&copy)
        .unwrap()
        .set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(5))
        .unwrap();
    fetch().exits(2).says("older ones");
    assert_eq!(fs::read_to_string(&copy).unwrap(), "edited");
}

#[test]
fn a_deployment_gives_its_outputs_while_it_runs_and_tells_its_ranks_whether_to_resume() {
    let home = Home::new();
    let go = home.path("go");
    let script = format!(
        "echo $TIERLINK_DEPLOYMENT $TIERLINK_RESUME >state.txt; until [ -e {} ]; do sleep 0.05; done; echo done >>state.txt",
        go.display()
    );
    write_script(&home.path("program"), &script);
    fs::write(
        home.path("tierlink.toml"),
        "name = \"demo\"\nranks = \"size == 1\"\noutputs = [\"*.txt\"]\n[[build]]\npath = \"./program\"\n",
    )
    .unwrap();
    let id = home
        .tierlink("deploy run . --detach --resume -H localhost:1")
        .finish()
        .succeeds()
        .stdout
        .trim()
        .to_owned();
    let fetched = || {
        home.tierlink("fetch -o copy").arg(&id).finish().succeeds();
        fs::read_to_string(home.path("copy/demo-output/localhost/state.txt")).unwrap_or_default()
    };
    eventually("the output so far comes back", || fetched() == "demo required\n");
    fs::write(go, "").unwrap();
    home.tierlink("attach").arg(&id).finish().succeeds();
    assert_eq!(fetched(), "demo required\ndone\n");
}

#[test]
fn a_deployment_resumes_from_its_checkpoint_only_if_asked() {
    let home = Home::new();
    write_script(&home.path("program"), &format!(r#"exec {:?} "$@""#, example_path("particles")));
    let deploy = |steps: u32, options: &str| {
        let manifest =
            format!("name = 'drift'\narguments = ['saved', '{steps}']\n[[build]]\npath = 'program'\n");
        fs::write(home.path("tierlink.toml"), manifest).unwrap();
        home.tierlink(&format!("deploy run . {options}")).finish()
    };
    let energy = |ended: Finished| ended.succeeds().stdout.split(' ').nth(1).unwrap().to_owned();
    deploy(10, "-H localhost:2 --resume").exits(1).says("none has been saved");
    let after_twenty = energy(deploy(20, "-H localhost:2"));
    // With no step left to take, the energy is that of the checkpoint.
    assert_eq!(energy(deploy(0, "-H localhost:3 --resume")), after_twenty);
    assert_ne!(energy(deploy(0, "-H localhost:3")), after_twenty);
}

#[test]
#[ignore = "needs root and sshd, for the test grid"]
fn a_job_on_another_host_goes_on_while_the_starting_host_is_cut_off() {
    let home = Home::new();
    write_script(
        &home.path("program"),
        "cat input; sleep 8; echo $SETTING >result.$TIERLINK_RANK; echo finished; sleep 1; exit $((TIERLINK_RANK ? 5 : 0))",
    );
    fs::write(home.path("input"), "begun\n").unwrap();
    let script = format!(
        r#"set +e; cd {home}; export XDG_STATE_HOME={home}/state SETTING=passed; T=$TIERLINK
        id=$($T run --detach=s1n0 -H s1n0:1,s1n1:1 --rsh $GRID_RSH --failure-timeout 3 -x SETTING --ship input ./program) || exit
        ip -n s0 link set wan0 down; sleep 10; ip -n s0 link set wan0 up; ip -n s0 route replace default dev wan0
        $T attach $id >attached; echo "status $?"
        $T fetch $id -o fetched >/dev/null && cat fetched/result.0
        cp $T other; chmod 755 . other
        for verb in attach stop; do setpriv --reuid=54321 --regid=54321 --clear-groups ./other $verb $id; echo "$verb $?"; done
        $T stop --remove $id >/dev/null; $T attach $id --rsh $GRID_RSH; echo "removed $?""#,
        home = home.0.path().display(),
    );
    let ended = Grid::new("1,2").isolate().script(&script).finish().succeeds().says("is not yours");
    assert_eq!(ended.stdout, "status 5\npassed\nattach 2\nstop 2\nremoved 2\n", "{}", ended.stderr);
    assert_eq!(fs::read_to_string(home.path("attached")).unwrap(), "begun\nbegun\nfinished\nfinished\n");
}
