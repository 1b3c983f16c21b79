//! Standard input, output and error, which should behave as one process's do.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use tierlink_tests::{Finished, Run, scenario, tierlink, tierlink_path};

use super::shell;

/// Runs a pipeline in which `$0` is tierlink.
fn pipeline(line: &str) -> Finished {
    Command::new("bash").args(["-c", line]).arg(tierlink_path()).stdin(Stdio::null()).finish()
}

#[test]
fn long_lines_written_in_pieces_are_never_torn() {
    for (length, count) in [(5000, 200), (1_000_000, 3)] {
        let job =
            scenario("--emulate -H a:2,b:2", &format!("launch lines {length} {count}")).finish().succeeds();
        let expected = ["a", "b", "c", "d"].map(|letter| vec![letter.repeat(length); count]).concat();
        assert!(job.sorted_lines() == expected, "lines of {length} were torn");
    }
}

#[test]
fn a_prompt_shows_before_its_answer_is_typed() {
    let script = r#"[ $TIERLINK_RANK = 1 ] || exec cat; printf 'name? '; read -r name; printf "hello $name""#;
    let mut job = shell("-n 2 --stdin 1", script).stdin(Stdio::piped()).start();
    job.stdout_when(|text| text == "name? ");
    let mut keyboard = job.stdin();
    keyboard.write_all(b"Ada\n").unwrap();
    assert_eq!(job.finish().succeeds().stdout, "name? hello Ada");
}

#[test]
fn binary_data_passes_through_unchanged_also_to_a_slow_reader() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data");
    fs::write(&path, (0..5_000_000u64).map(|index| ((index * index) >> 7) as u8).collect::<Vec<_>>())
        .unwrap();
    let path = path.display();
    pipeline(&format!(r#"set -o pipefail; "$0" run -n 3 cat <{path} | (sleep 0.5; cmp - {path})"#))
        .succeeds();
}

#[test]
fn a_stalled_reader_is_not_taken_for_a_failure() {
    let job = pipeline(r#"set -o pipefail; "$0" run -n 2 --failure-timeout 3 seq 300000 | (sleep 4; wc -l)"#);
    assert_eq!(job.succeeds().stdout.trim(), "600000");
}

#[test]
fn a_reader_that_leaves_ends_the_job_as_it_would_one_process() {
    let job = pipeline(r#""$0" run -n 2 yes | head -n 1; echo ${PIPESTATUS[0]}"#).succeeds();
    assert_eq!((job.stdout.as_str(), job.stderr.as_str()), ("y\n141\n", ""));
}

#[test]
fn output_that_cannot_be_written_fails_the_job() {
    pipeline(r#""$0" run -n 1 echo lost >/dev/full"#).exits(1).says("No space left");
}

#[test]
fn both_streams_keep_their_order_when_they_go_to_one_place() {
    let job = pipeline(r#""$0" run -n 1 sh -c 'for i in $(seq 50); do echo o; echo e >&2; done' 2>&1"#);
    assert_eq!(job.succeeds().stdout, "o\ne\n".repeat(50));
}

#[test]
fn endless_input_that_nobody_reads_does_not_hold_the_job() {
    shell("-n 1", "sleep 0.2").stdin(File::open("/dev/zero").unwrap()).finish().succeeds();
}

#[test]
fn output_can_be_tagged_or_put_in_files() {
    let script = "echo out; printf err$TIERLINK_RANK >&2";
    assert_eq!(shell("-n 2 --tag-output", script).finish().succeeds().sorted_lines(), ["[0] out", "[1] out"]);

    let folder = tempfile::tempdir().unwrap();
    let job = shell("-n 2 --output-filename logs", script).current_dir(&folder).finish().succeeds();
    let read = |name| fs::read_to_string(folder.path().join("logs").join(name)).unwrap();
    assert_eq!([job.stdout, read("rank.0/stdout"), read("rank.1/stderr")], ["", "out\n", "err1"]);
}

#[test]
fn the_cause_of_a_failure_follows_the_ranks_last_words_on_a_line_of_its_own() {
    let job = shell("-n 1", "printf unfinished >&2; exit 1").finish().exits(1);
    assert!(job.stderr.starts_with("unfinished\nerror: rank 0 "), "{}", job.stderr);
}

#[test]
fn what_a_ranks_child_writes_after_the_ranks_end_still_arrives() {
    let script =
        "(while kill -0 $$ && ! grep -q ') Z' /proc/$$/stat; do sleep 0.05; done; sleep 0.3; seq 200000) &";
    let job = shell("-n 1 --failure-timeout 120", script).finish().succeeds();
    assert_eq!((job.stdout.lines().count(), job.stderr.as_str()), (200_000, ""));
}

#[test]
fn a_child_that_never_stops_writing_does_not_hold_the_job() {
    let script = "while echo tick; do sleep 0.1; done &";
    shell("-n 1 --failure-timeout 4", script).finish().exits(1).says("left behind");
}

#[test]
fn a_child_that_writes_a_file_after_its_ranks_end_is_waited_for() {
    // The first child holds the rank's standard error, the second no stream, the third leaves the process group,
    // the fourth the session, and the fifth drops its environment too.
    for writer in [
        "(sleep 2.5; cat >late)",
        "(exec >late 2>&-; sleep 0.5; cat)",
        "(exec timeout 99 sh -c 'sleep 0.5; cat' >late 2>&-)",
        "(exec setsid sh -c 'sleep 0.5; cat' >late 2>&-)",
        "(exec env -i setsid -f sh -c 'sleep 0.5; cat' >late 2>&-)",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut job = tierlink("run -n 1 --failure-timeout 100 bash -c");
        job.arg(format!("seq 1000 > >{writer}")).current_dir(&folder).finish().succeeds();
        assert_eq!(fs::read_to_string(folder.path().join("late")).unwrap().lines().count(), 1000, "{writer}");
    }
}

#[test]
fn json_holds_the_ranks_very_bytes() {
    let stdout =
        |text| tierlink("run -n 1 --json printf").arg(text).finish().succeeds().json()["stdout"].take();
    assert_eq!(stdout(r"caf\303\251\0"), "caf\u{e9}\0");
    assert_eq!(stdout(r"caf\351"), serde_json::json!({ "base64": "Y2Fm6Q==" }));
}

#[test]
fn input_that_cannot_be_read_fails_the_job() {
    shell("-n 1", "cat").stdin(File::open("/").unwrap()).finish().exits(1).says("cannot read standard input");
}

#[test]
fn input_that_a_rank_does_not_read_stays_for_the_next_command() {
    let folder = tempfile::tempdir().unwrap();
    let (remote, file) = (super::pretend_hosts(folder.path(), "a", ""), folder.path().join("lines"));
    fs::write(&file, "1\n2\n3\n4\n").unwrap();
    for place in ["-n 1", &remote] {
        for source in [file.display().to_string(), format!("<(cat {})", file.display())] {
            let each = |script| {
                let line =
                    format!(r#"while read -r a; do "$0" run {place} sh -c '{script}' $a; done < {source}"#);
                pipeline(&line).succeeds().stdout
            };
            assert_eq!(each("echo $0"), "1\n2\n3\n4\n");
            assert_eq!(each("read -r b; echo $0$b"), "12\n34\n");
        }
    }
}
