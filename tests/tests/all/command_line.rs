//! What all commands have in common.

use tierlink_tests::{Run, tierlink};

#[test]
fn a_usage_error_has_status_2() {
    tierlink("no-such-command").finish().exits(2).says("no-such-command");
}

#[test]
fn completions_know_the_commands() {
    assert!(tierlink("completions bash").finish().succeeds().stdout.contains("completions"));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = tierlink("completions bash").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &b""[..]));
}
