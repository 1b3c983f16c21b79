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

fn mode_of(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn write_script(path: &Path, text: &str) {
    fs::write(path, format!("#!/bin/sh\n{text}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn attach_follows_the_output_and_gives_the_status_also_after_the_end() {
    let home = Home::new();
    let id = home.detach(
        "run --detach -np 1",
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
    home.tierlink("run --detach=a,b --rsh false -n 1 true").finish().exits(2).says("one host");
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
    assert_eq!(fs::read_dir(home.path("copy/demo-output")).unwrap().count(), 1);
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

    // Another run, which may be going on at the same time, neither restores those checkpoints nor removes them.
    let runs = home.path("state/tierlink/checkpoints/drift/saved");
    let count = || {
        let runs = fs::read_dir(&runs).unwrap().map(|run| fs::read_dir(run.unwrap().path()).unwrap().count());
        runs.filter(|&checkpoints| checkpoints == 2).count()
    };
    let after_thirty = energy(deploy(30, "-H localhost:2"));
    assert_eq!(energy(deploy(0, "-H localhost:1 --resume")), after_thirty);
    deploy(50, "-H localhost:2 --resume").succeeds();
    assert_eq!((count(), mode_of(&runs)), (2, 0o700));
}

#[test]
fn a_job_ends_with_its_keeper() {
    let home = Home::new();
    let id = home.detach("run --detach -n 1", "touch ready; exec sleep 1000");
    eventually("the rank is ready", || home.path("ready").exists());
    let launcher = fs::read_to_string(home.path(&format!("state/tierlink/jobs/{id}/pid"))).unwrap();
    let status = fs::read_to_string(format!("/proc/{launcher}/status")).unwrap();
    let keeper = status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap();
    let keeper = rustix::process::Pid::from_raw(keeper.trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(keeper, Signal::KILL).unwrap();
    eventually("the launcher has ended", || !is_alive(launcher.parse().unwrap()));
    home.tierlink("attach").arg(&id).finish().exits(1).says("no status");
}

#[test]
fn a_file_that_a_closed_folder_kept_private_is_fetched_as_a_private_one() {
    let home = Home::new();
    let script = "umask 022; mkdir -p logs/closed logs/open; chmod 755 logs; chmod 700 logs/closed; touch logs/closed/a logs/open/b";
    let id = home.detach("run --detach -n 1 --output-filename logs", script);
    home.tierlink("attach").arg(&id).finish().succeeds();
    home.tierlink("fetch -o copy").arg(&id).finish().succeeds();
    assert_eq!(mode_of(&home.path("copy/logs/closed/a")), 0o600);
    // The folder has what the umask leaves.
    assert_eq!(mode_of(&home.path("copy/logs/open/b")), mode_of(&home.path("copy")) & 0o644);
}

#[test]
fn a_host_that_shares_a_changing_folder_runs_the_job_there_and_variables_stay_private() {
    let home = Home::new();
    fs::create_dir(home.path("tmp")).unwrap();
    // This machine stands in for the host.
    write_script(
        &home.path("rsh"),
        r#"find tmp -mindepth 1 -maxdepth 1 -type d -perm /077 >>open; touch "login.$$"; cd /; exec sh -c "$2""#,
    );
    fs::write(home.path("input"), "not shipped\n").unwrap();
    let mut start = home.tierlink("run --detach=head -n 1 -x TOKEN --rsh ./rsh sh -c");
    start.arg("until [ -e go ]; do sleep 0.05; done; cat input");
    let id = start.env("TOKEN", "secret").env("TMPDIR", home.path("tmp")).finish().succeeds().stdout;
    fs::write(home.path("go"), "").unwrap();
    assert_eq!(home.tierlink("attach").arg(id).finish().succeeds().stdout, "not shipped\n");
    assert_eq!(fs::read_to_string(home.path("open")).unwrap(), "");
}

#[test]
#[ignore = "needs root and sshd, for the test grid"]
fn another_host_gets_all_that_a_plain_run_would_ship() {
    let script = r#"
        mkdir -p /dev/shm/work/{lib,empty,app} /dev/shm/outside; cd /dev/shm/work
        export XDG_STATE_HOME=/dev/shm/state SETTING=passed; T=$TIERLINK
        options="--detach=s1n0 -H s1n0:1,s1n1:1 --rsh $GRID_RSH"
        echo 'int answer(void) { return 42; }' | cc -shared -fPIC -xc - -o lib/libanswer.so
        echo '#include <mpi.h>
            #include <stdio.h>
            int answer(void);
            int main(void) { int size; MPI_Init(0, 0); MPI_Comm_size(MPI_COMM_WORLD, &size);
                             printf("%d %d\n", answer(), size); return MPI_Finalize(); }' >program.c
        $T mpicc program.c -Llib -lanswer -Wl,-rpath,$PWD/lib -o ../outside/program
        $T attach $($T run $options --mpi ../outside/program)

        echo 'rmdir empty && cp -p input kept' >script.sh; echo copied >input
        id=$($T run $options -n 1 --ship empty,$PWD/input sh script.sh); $T attach $id
        $T fetch $id -o fetched >/dev/null; ls fetched

        cd app; printf '#!/bin/sh\necho $SETTING $1 >out.txt\n' >program; chmod +x program
        printf 'name = "app"\noutputs = ["*.txt"]\n[[build]]\npath = "program"\n' >tierlink.toml
        id=$($T deploy run . $options -x SETTING -o ./results -- ./word); $T attach $id >/dev/null
        $T fetch $id >/dev/null; cat results/s1n1/out.txt"#;
    let ended = Grid::new("1,2").isolate().script(script).finish().succeeds();
    assert_eq!(ended.stdout, "42 2\n42 2\nkept\npassed ./word\n", "{}", ended.stderr);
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
