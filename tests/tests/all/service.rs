//! Ranks inside a service, which join in code and outlive each other.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;
use tierlink_tests::*;

fn get(address: &str, path: &str) -> String {
    let mut connection = TcpStream::connect(address).unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    connection.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let mut response = String::new();
    connection.read_to_string(&mut response).unwrap();
    response.rsplit("\r\n").next().unwrap().trim().to_owned()
}

/// By the mask `SigCgt` of proc_pid_status(5).
fn handles(pid: u32, signal: Signal) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    u128::from_str_radix(mask.trim(), 16).unwrap() >> (signal.as_raw() - 1) & 1 == 1
}

#[test]
fn the_gateway_serves_while_a_peer_is_killed_a_request_times_out_and_a_rank_leaves() {
    // A loopback address of its own, so that no other test takes the port before rank 0 does.
    let host = format!("127.78.{}.1", std::process::id() % 256);
    let coordinator = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string();
    let [mut gateway, slow, leaving, killed] = ["0", "1", "2", "3"].map(|rank| {
        let mut command = Command::new(example_path("gateway"));
        let mut process = command.args([&coordinator, rank, "4"]).env_clear().stdin(Stdio::piped()).start();
        process.stdin().write_all(b"q3Zr8LW0vKd1+TfX9uNs6Bhy2Ec5").unwrap();
        process
    });
    let first_line = gateway.stdout_when(|text| text.ends_with('\n'));
    let address = first_line.trim().strip_prefix("listening on ").unwrap();
    let ask = |path: &str| {
        let answer = get(address, path);
        assert_eq!(get(address, "/health"), "healthy");
        answer
    };
    // A loaded machine may make any request time out.
    let answers = |path: &str, text: &str| eventually(text, || ask(path).contains(text));

    ["/work/1/0", "/work/2/0", "/work/3/0"].into_iter().for_each(|path| answers(path, "done"));
    assert!(!handles(gateway.pid(), Signal::ILL) && !handles(slow.pid(), Signal::FPE));
    killed.signal(Signal::KILL);
    answers("/work/3/0", "left the job without finishing");
    assert_eq!(ask("/work/1/4000"), "timed out");
    assert_eq!(ask("/leave/2"), "leaving");
    let left = leaving.finish().succeeds();
    answers("/work/2/0", "has left the job");
    answers("/work/1/0", "done");
    assert_eq!(get(address, "/stop"), "stopping");

    let (gateway, slow) = (gateway.finish().succeeds(), slow.finish().succeeds());
    assert!(
        gateway.stdout.contains("log: warning: rank 3") && !gateway.stdout.contains("deadlock"),
        "{}",
        gateway.stdout
    );
    for ended in [gateway, slow, left] {
        assert!(
            ended.stdout.ends_with("database closed\n") && ended.stderr.is_empty(),
            "{}{}",
            ended.stdout,
            ended.stderr
        );
    }
}

#[test]
fn a_rank_leaves_a_job_that_does_not_survive_losses_and_its_last_message_arrives() {
    for links in ["--transport auto", "--transport tcp", "--transport quic"] {
        let ended = scenario(&format!("-n 3 {links}"), "service leave 0").finish().succeeds();
        assert_eq!(
            (ended.sorted_lines(), ended.stderr.as_str()),
            (vec!["outlived the others", "refused", "refused"], "")
        );
    }
    scenario("-n 3", "service leave 7").finish().exits(7);
}

#[test]
fn only_a_listener_may_wait_for_ever_and_a_late_reply_is_no_mistake() {
    assert_eq!(scenario("-n 2", "service idle listening").finish().succeeds().stderr, "");
    scenario("-n 2", "service idle plain").finish().succeeds().says("suspected deadlock");
}

#[test]
fn a_late_reply_is_still_taken_after_another_rank_has_left() {
    assert_eq!(scenario("-n 3", "service late").finish().succeeds().stderr, "");
}
