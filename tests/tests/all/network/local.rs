//! Links between the ranks of one machine: what they open, and what they put up with.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::path::Path;

use rand::RngCore;
use tierlink_tests::*;

/// The local ports of a process's sockets, from its view of `/proc/net/TABLE` and `TABLE6`.
fn ports(pid: &str, table: &str) -> Vec<u16> {
    let files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let sockets: Vec<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
    let tables =
        ["", "6"].map(|six| fs::read_to_string(format!("/proc/{pid}/net/{table}{six}")).unwrap_or_default());
    let rows =
        tables.iter().flat_map(|table| table.lines()).map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| sockets.contains(&format!("socket:[{}]", row[9]).into()))
        .map(|row| u16::from_str_radix(row[1].rsplit(':').next().unwrap(), 16).unwrap())
        .collect()
}

/// Starts two local ranks that wait for `go` in `signals`, and returns their process ids too.
fn waiting_pair(options: &str, signals: &Path) -> (Running, [String; 2]) {
    let job = scenario(&format!("-n 2 {options}"), "network exchange-after").arg(signals).start();
    let pid = |rank| fs::read_to_string(signals.join(format!("ready-{rank}"))).unwrap_or_default();
    eventually("both ranks joined", || !pid(0).is_empty() && !pid(1).is_empty());
    (job, [0, 1].map(pid))
}

#[test]
fn a_forced_transport_is_used_within_a_node() {
    for (options, link) in
        [("--transport tcp", "TCP"), ("--transport quic", "QUIC"), ("--transport tcp --encrypt all", "TLS")]
    {
        let job = scenario(&format!("-n 3 {options}"), "network exchange").finish().succeeds();
        assert_eq!(job.sorted_lines(), ["0-1", "0-2", "1-2"].map(|pair| format!("{pair} {link}")));
    }
}

#[test]
fn a_job_on_one_node_opens_no_port() {
    let signals = tempfile::tempdir().unwrap();
    let (job, pids) = waiting_pair("", signals.path());
    for pid in pids {
        assert_eq!((ports(&pid, "tcp"), ports(&pid, "udp")), (vec![], vec![]));
    }
    fs::write(signals.path().join("go"), "").unwrap();
    assert_eq!(job.finish().succeeds().stdout, "0-1 shared memory\n");
}

#[test]
fn rings_and_connections_are_made_only_for_pairs_that_talk() {
    // For each rank, its mappings (the pair's, its own and the peer's) and its TCP sockets, of which one listens.
    for (transport, expected) in
        [("auto", [(3, 0), (0, 0), (0, 0), (3, 0)]), ("tcp", [(0, 2), (0, 1), (0, 1), (0, 2)])]
    {
        let signals = tempfile::tempdir().unwrap();
        let job = scenario(&format!("-n 4 --transport {transport}"), "network one-pair")
            .arg(signals.path())
            .start();
        let pids = || {
            [0, 1, 2, 3].map(|rank| {
                fs::read_to_string(signals.path().join(format!("ready-{rank}"))).unwrap_or_default()
            })
        };
        eventually("the pair had talked", || pids().iter().all(|pid| !pid.is_empty()));
        let rings = |pid: &str| {
            fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().matches("memfd:tierlink").count()
        };
        // If both ranks dialled, one connection is still to be closed.
        eventually("only that pair had a link", || {
            pids().map(|pid| (rings(&pid), ports(&pid, "tcp").len())) == expected
        });
        fs::write(signals.path().join("go"), "").unwrap();
        job.finish().succeeds();
    }
}

#[test]
fn a_dropped_receive_takes_no_message_and_a_leaked_one_holds_nobody_up() {
    for transport in ["auto", "tcp", "quic"] {
        scenario(&format!("-n 2 --transport {transport}"), "network abandoned-receives").finish().succeeds();
    }
}

#[test]
fn empty_junk_and_silent_connections_are_dropped_and_the_job_goes_on() {
    for (transport, link) in [("tcp", "TCP"), ("quic", "QUIC")] {
        let signals = tempfile::tempdir().unwrap();
        let (job, pids) = waiting_pair(&format!("--transport {transport}"), signals.path());
        let mut junk = vec![0; 1 << 20];
        rand::rng().fill_bytes(&mut junk);
        let mut silent = Vec::new();
        for pid in &pids {
            let [port] = ports(pid, "tcp")[..] else { panic!("a rank listens on one TCP port") };
            let call = || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
            for bytes in [&[][..], b"GET / HTTP/1.1\r\n\r\n", b"TLNK", &junk] {
                // The rank hangs up on junk, perhaps before all of it is written.
                let _ = call().write_all(bytes);
            }
            silent.extend((0..300).map(|_| call()));
            let stranger = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
            for port in ports(pid, "udp") {
                junk.chunks(1200)
                    .for_each(|bytes| drop(stranger.send_to(bytes, (Ipv4Addr::LOCALHOST, port))));
            }
            eventually("the rank let most silent callers go", || ports(pid, "tcp").len() < 150);
        }
        fs::write(signals.path().join("go"), "").unwrap();
        assert_eq!(job.finish().succeeds().stdout, format!("0-1 {link}\n"));
    }
}

#[test]
#[ignore = "outlasts the 30 s after which QUIC drops an idle connection by default"]
fn a_link_outlives_a_long_computation_and_delivers_a_send_just_before_exit() {
    let job = scenario("-n 2 --transport quic", "network pause 35").finish().succeeds();
    assert_eq!(job.stdout, "arrived over QUIC\n");
}

#[test]
fn a_rank_that_has_too_few_descriptors_for_a_link_names_the_limit() {
    // The lower rank makes the shared memory and the higher one receives it, so they fail in different ways.
    for rank in 0..2 {
        let run = |limit: usize| {
            let script = format!(r#"[ $TIERLINK_RANK != {rank} ] || ulimit -n {limit}; exec "$0""#);
            tierlink("run -n 2 sh -c").arg(script).arg(example_path("hello")).finish()
        };
        let is_troubled = |job: &Finished| job.status != 0 || job.stderr.contains("warning");
        (8..=32).rev().map(run).find(is_troubled).expect("8 descriptors are too few").says("(ulimit -n)");
    }
}
