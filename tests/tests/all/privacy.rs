//! Captures of whole jobs under default settings, searched for everything that must not be readable.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use tierlink_tests::{Finished, Grid, Run, repository, scenario_path, tierlink_path};

/// `capture COMMAND...` starts a tcpdump. `job OPTION...` runs programs that only the launcher sees, and logs the random
/// bytes that it draws. `finish` ends the captures.
const TOOLS: &str = r#"
captures=()
capture() {
  "$@" -Z root -B 200000 --immediate-mode -U -w "$OUT/capture-${#captures[@]}" 2>"$OUT/log-${#captures[@]}" &
  until grep -qs listening "$OUT/log-${#captures[@]}"; do kill -0 $!; sleep 0.05; done
  captures+=($!)
}
job() {
  echo private-input | UNNAMED=private-variable NAMED=private-export \
    strace -f --detach-on=execve -o "$OUT/draws" -xx -s 32 -e trace=getrandom \
    /dev/shm/tierlink run "$@" -x NAMED -x GIVEN=private-value /dev/shm/program private-argument
}
finish() { sleep 0.5; kill "${captures[@]}"; wait "${captures[@]}"; }
cp "$TIERLINK" /dev/shm/tierlink
{ echo '#!/bin/sh'
  echo 'echo "$1 $NAMED $GIVEN ${UNNAMED:-} $(cat)" | tr a-z A-Z # private-program'
  echo "exec $SCENARIO network exchange"; } >/dev/shm/program
chmod +x /dev/shm/program
"#;

/// The arguments, variables, input and program; the output; the messages; and a string of every executable.
const PRIVATE: [&str; 4] = ["private-", "PRIVATE-", "must stay private", "libc.so.6"];

/// How the compressed agent starts: gzip's header with no name and no time, and xz's.
const ARCHIVES: [&[u8]; 2] = [b"\x1f\x8b\x08\0\0\0\0\0", b"\xfd7zXZ\0\0"];

fn contains(bytes: &[u8], wanted: &[u8]) -> bool {
    memchr::memmem::find(bytes, wanted).is_some()
}

/// The 32-byte draws in strace's log. The job's secret is one of them.
fn keys(log: &str) -> Vec<Vec<u8>> {
    let quoted =
        log.lines().filter(|line| line.contains("\", 32, ")).filter_map(|line| line.split('"').nth(1));
    quoted
        .map(|key| key.split("\\x").skip(1).map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect())
        .collect()
}

#[track_caller]
fn assert_nothing_readable(job: &Finished, out: &Path, captures: usize) {
    let agent = fs::read(tierlink_path()).unwrap();
    assert!(contains(&agent, b"libc.so.6") && job.stdout.contains("0-1 TLS"), "{job:?}");
    assert!(job.stdout.contains("PRIVATE-ARGUMENT PRIVATE-EXPORT PRIVATE-VALUE"), "{job:?}");
    assert!(job.stdout.contains("PRIVATE-INPUT"), "{job:?}");
    let keys = keys(&fs::read_to_string(out.join("draws")).unwrap());
    assert!(!keys.is_empty());
    for index in 0..captures {
        let wire = fs::read(out.join(format!("capture-{index}"))).unwrap();
        assert!(wire.len() > 500_000, "the agent was not shipped past capture {index}");
        for text in PRIVATE {
            assert!(!contains(&wire, text.as_bytes()), "{text} is in capture {index}");
        }
        assert!(!ARCHIVES.iter().any(|start| contains(&wire, start)), "the agent is in capture {index}");
        assert!(!keys.iter().any(|key| contains(&wire, key)), "a key is in capture {index}");
    }
}

#[test]
#[ignore = "needs root, openssh-server, openssl, strace and tcpdump"]
fn nothing_of_an_ssh_job_is_readable_between_or_within_sites() {
    let out = tempfile::tempdir().unwrap();
    // One of the two nodes copies the files from the other, past the captures that leave out ssh.
    let script = r#"
        for host in s1n0 s1n1; do $GRID_RSH $host 'cat >/dev/shm/scenario; chmod +x /dev/shm/scenario' <$REAL; done
        capture ip netns exec s1 tcpdump -i wan1
        capture ip netns exec s1n0 tcpdump -i eth0 not port 22
        job -H s1n0:1,s1n1:1 --rsh "ssh -F $GRID_DIR/ssh_config"
        finish"#;
    let script = format!("REAL=$SCENARIO SCENARIO=/dev/shm/scenario {TOOLS}{script}");
    let job = Grid::new("1,2").isolate().script(&script).env("OUT", out.path()).finish().succeeds();
    assert_nothing_readable(&job, out.path(), 2);
}

#[test]
#[ignore = "needs root, slurm-wlm, openssl, strace and tcpdump"]
fn nothing_of_a_slurm_job_is_readable_though_its_ranks_inherit_the_environment() {
    let out = tempfile::tempdir().unwrap();
    let script = format!("mount -t tmpfs own /dev/shm; {TOOLS} capture tcpdump -i lo; job; finish");
    let job = Command::new(repository("benches/testbed/slurm"))
        .args(["salloc", "--quiet", "-N2", "unshare", "--mount", "bash", "-ec", &script])
        .envs([("TIERLINK", tierlink_path()), ("SCENARIO", scenario_path()), ("OUT", out.path().into())])
        .env("TIERLINK_CACHE", "/run/cache")
        .stdin(Stdio::null())
        .finish()
        .succeeds();
    assert_nothing_readable(&job, out.path(), 1);
    assert_eq!(job.stdout.matches("PRIVATE-VARIABLE").count(), 2);
}
