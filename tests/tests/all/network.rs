//! Links between real processes: through firewalls and NAT, under junk, and across outages.
//!
//! In the grid, site K's router is the namespace `sK`, and its hosts are `10.77.K.1` and up.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::path::Path;

use rand::RngCore;
use tierlink_tests::*;

/// Shell functions for the grid's scripts.
const TOOLS: &str = r#"
# firewall SITE RULES: filters what the site's router forwards.
firewall() {
  ip netns exec "s$1" nft -f - <<<"table inet wall { chain through { type filter hook forward priority 0; $2; }; }"
}
# nat SITE [RULES]: hides the site behind its router's address, and lets in only replies and what RULES forward.
nat() {
  ip netns exec "s$1" nft -f - <<<"table ip nat {
    chain outwards { type nat hook postrouting priority 100; oifname wan$1 masquerade; }
    chain inwards { type nat hook prerouting priority -100; ${2:-} }
  }"
  firewall "$1" "ct status dnat accept; iifname wan$1 ct state new drop"
}
# sever, mend: cut the way between s0n1 and s0n2, and open it. Packets vanish on arrival, so no sender is told.
sever() {
  for n in 1 2; do
    ip netns exec s0n$n nft "table inet cut { chain in { type filter hook input priority 0; ip saddr 10.77.0.$((4 - n)) drop; }; }"
  done
}
mend() { for n in 1 2; do ip netns exec s0n$n nft delete table inet cut; done; }
# site_keys SITE KEYS: adds lines to a site's entry in the topology file.
site_keys() { sed -i "/^name = \"s$1\"/a $2" "$GRID_DIR/topology.toml"; }
# flowing RANKS: waits until that many ranks have signalled, while the last background job lives.
flowing() { until [[ $(find "$GRID_DIR" -name 'ready-*' | wc -l) == "$1" ]]; do kill -0 $!; sleep 0.05; done; }
"#;

#[track_caller]
fn on_grid(grid: Grid, script: &str) -> Finished {
    grid.script(&format!("{TOOLS}{script}")).finish().succeeds()
}

fn one_rank_each(nodes: &str) -> Grid {
    Grid::new(nodes).with("--slots", 1)
}

fn assert_no_warning(job: &Finished) {
    assert!(!job.stderr.contains("warning"), "{}", job.stderr);
}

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
#[ignore = "needs root"]
fn each_level_gets_its_link() {
    let job = on_grid(Grid::new("2,1"), "run $SCENARIO network exchange | grep ^0-");
    assert_eq!(job.sorted_lines(), ["0-1 shared memory", "0-2 TLS", "0-3 TLS", "0-4 QUIC", "0-5 QUIC"]);
    assert_no_warning(&job);
}

#[test]
#[ignore = "needs root and nftables"]
fn blocked_udp_falls_back_to_tls_and_says_so_once() {
    let job =
        on_grid(one_rank_each("2,1"), "firewall 1 'meta l4proto udp drop'; run $SCENARIO network exchange");
    assert_eq!(job.sorted_lines(), ["0-1 TLS", "0-2 TLS", "1-2 TLS"]);
    assert_eq!(
        job.stderr.matches("UDP seems to be blocked between sites s0 and s1").count(),
        1,
        "{}",
        job.stderr
    );
}

#[test]
#[ignore = "needs root and nftables"]
fn a_site_behind_nat_calls_back() {
    // Only rank 0 has a reason to dial, and it cannot get in.
    let job = on_grid(one_rank_each("1,1"), "nat 1; run $SCENARIO network one-way");
    assert_eq!(job.stdout, "arrived over QUIC\n");
    assert_no_warning(&job);
}

#[test]
#[ignore = "needs root, nftables and sshd"]
fn two_sites_behind_nat_meet_at_the_launcher() {
    let job = on_grid(
        one_rank_each("1,1,1").isolate(),
        "for site in 1 2; do
           nat $site; ip netns exec s$site nft insert rule inet wall through tcp dport 22 accept
         done
         run $SCENARIO network exchange",
    );
    assert_eq!(job.sorted_lines(), ["0-1 QUIC", "0-2 QUIC", "1-2 relay"]);
    job.says("between sites s1 and s2; relaying through the launcher");
}

#[test]
#[ignore = "needs root and nftables"]
fn gateways_with_one_open_port_relay_for_nodes_with_no_way_out() {
    let job = on_grid(
        one_rank_each("2,2"),
        r#"for site in 0 1; do
             site_keys $site "gateway_port = 7000"
             firewall $site "ct state established accept; ip saddr 10.77.$site.1 meta l4proto tcp accept;
                             ip daddr 10.77.$site.1 tcp dport 7000 accept; drop"
           done
           run $SCENARIO network exchange"#,
    );
    assert_eq!(job.sorted_lines(), ["0-1 TLS", "0-2 TLS", "0-3 relay", "1-2 relay", "1-3 relay", "2-3 TLS"]);
    assert!(!job.stderr.contains("through the launcher"), "{}", job.stderr);
    job.says("relaying through a gateway");
}

#[test]
#[ignore = "needs root and nftables"]
fn a_port_forwarded_by_a_gateway_that_runs_no_rank_leads_in() {
    // The link lets the stand-in for ssh log in to the gateway, which is the site's router.
    let job = on_grid(
        one_rank_each("1,2"),
        r#"nat 0; nat 1 "tcp dport 7000 dnat to 10.77.1.1;"
           ip netns exec s1 nft insert rule inet wall through iifname wan1 ct state new ct original ip daddr != 10.77.1.254 drop
           site_keys 1 'gateway = "10.77.1.254"\ngateway_port = 7000'
           ln -s s1n0.pid $GRID_DIR/10.77.1.254.pid
           run $SCENARIO network exchange"#,
    );
    assert_eq!(job.sorted_lines(), ["0-1 TLS", "0-2 relay", "1-2 TLS"]);
    assert!(!job.stderr.contains("through the launcher"), "{}", job.stderr);
}

#[test]
#[ignore = "needs root and nftables"]
fn a_port_range_is_all_that_a_firewall_must_open() {
    let job = on_grid(
        Grid::new("1,1"),
        "firewall 1 'ct state established accept; th dport 7000-7001 accept; drop'
         run --port-range 7000-7001 $SCENARIO network exchange
         run --port-range 7000-7001 --encrypt none $SCENARIO network exchange",
    );
    assert_eq!((job.stdout.matches("QUIC").count(), job.stdout.matches("TCP").count()), (4, 4));
    assert_no_warning(&job);
}

#[test]
#[ignore = "needs root"]
fn ranks_left_without_a_port_still_take_part() {
    let job = on_grid(Grid::new("1,1"), "run --port-range 7000-7000 $SCENARIO network exchange");
    assert_eq!(job.sorted_lines().len(), 6);
    job.says("--port-range has fewer free ports");
}

#[test]
#[ignore = "needs root, nftables, sshd and tcpdump"]
fn a_capture_of_the_wan_shows_the_payload_only_without_encryption() {
    let job = on_grid(
        one_rank_each("1,1").isolate(),
        r#"seen() {
             ip netns exec s1 tcpdump -Z root -i wan1 --immediate-mode -U -w $GRID_DIR/capture 2>$GRID_DIR/log &
             until grep -qs listening $GRID_DIR/log; do kill -0 $!; sleep 0.05; done
             link=$(run "$@" $SCENARIO network exchange)
             kill $!; wait $!; rm $GRID_DIR/log
             (( $(stat -c %s $GRID_DIR/capture) > 100000 ))
             if grep -qa 'must stay private;0>1' $GRID_DIR/capture; then echo "$link plain"; else echo "$link hidden"; fi
           }
           seen; seen --encrypt none; seen --transport tcp
           firewall 1 'ct state established accept; tcp dport 22 accept; drop'; seen"#,
    );
    assert_eq!(job.stdout, "0-1 QUIC hidden\n0-1 TCP plain\n0-1 TLS hidden\n0-1 relay hidden\n");
}

#[test]
#[ignore = "needs root"]
fn a_trusted_site_is_left_unencrypted_unless_the_environment_asks_for_more() {
    let job = on_grid(
        one_rank_each("2"),
        "run --encrypt wan $SCENARIO network exchange
         TIERLINK_ENCRYPT=all run --encrypt wan $SCENARIO network exchange
         if run --encrypt wan -x TIERLINK_ENCRYPT=auto $SCENARIO network exchange; then exit 9; fi",
    );
    assert_eq!(job.says("TIERLINK_ENCRYPT is auto in rank").stdout, "0-1 TCP\n0-1 TLS\n");
}

#[test]
#[ignore = "needs root"]
fn an_address_that_leads_nowhere_or_to_another_rank_is_passed_over() {
    // Every rank has port 7000. Each host lists first an address to which nobody answers, then one that
    // the other hosts' routes take to s0n0.
    let job = on_grid(
        one_rank_each("3,1"),
        "number=0
         for host in s0n0 s0n1 s0n2 s1n0; do
           ip -n $host -batch - <<<\"link add docker0 up type bridge
             addr add 172.17.0.1/16 dev docker0
             addr add 10.77.9.$((++number))/32 dev lo label lo:nowhere
             addr add 192.168.0.$number/32 dev lo label lo:elsewhere\"
         done
         ip -n s0n0 route add local 192.168.0.0/24 dev lo
         for host in s0n1 s0n2; do ip -n $host route add 192.168.0.0/24 via 10.77.0.1; done
         run --port-range 7000-7000 $SCENARIO network exchange",
    );
    assert_eq!(job.sorted_lines(), ["0-1 TLS", "0-2 TLS", "0-3 QUIC", "1-2 TLS", "1-3 QUIC", "2-3 QUIC"]);
    assert_no_warning(&job);
}

#[test]
#[ignore = "needs root"]
fn hosts_with_only_ipv6_and_hosts_without_it_both_work() {
    let job = on_grid(
        one_rank_each("2"),
        "both() { for transport in tcp quic; do run --transport $transport $SCENARIO network exchange; done; }
         ipv6() { for host in s0n0 s0n1; do ip netns exec $host sysctl -qw net.ipv6.conf.all.disable_ipv6=$1; done; }
         ipv6 1; both; ipv6 0
         for n in 0 1; do ip -n s0n$n -4 addr flush dev eth0; ip -n s0n$n addr add fd77::1$n/64 dev eth0 nodad; done
         both",
    );
    assert_eq!(job.stdout, "0-1 TLS\n0-1 QUIC\n".repeat(2));
    assert_no_warning(&job);
}

#[test]
#[ignore = "needs root"]
fn an_interface_is_chosen_by_name_or_subnet() {
    let job = on_grid(
        one_rank_each("2"),
        "ip -n s0n0 link add fast0 type veth peer name fast0 netns s0n1
         for n in 0 1; do ip -n s0n$n addr add 192.168.5.1$n/24 dev fast0; ip -n s0n$n link set fast0 up; done
         carried() { ip -j -s link show fast0 | grep -o '\"tx\":{\"bytes\":[0-9]*' | cut -d: -f3; }
         for interface in eth0 fast0 192.168.5.0/24; do
           before=$(carried); run --interface $interface $SCENARIO network exchange >/dev/null
           echo $(( $(carried) - before > 700000 ))
         done
         ! run --interface ib7 $SCENARIO network exchange",
    );
    assert_eq!(job.stdout, "0\n1\n1\n");
    job.says("--interface ib7 matches no address of this host").says("fast0 (192.168.5.1");
}

#[test]
#[ignore = "needs root and sshd"]
fn an_outage_loses_and_duplicates_nothing() {
    let job = on_grid(
        one_rank_each("1,2").isolate(),
        "run $SCENARIO network stream $GRID_DIR & flowing 3
         ip -n s1 link set wan1 down; sleep 4
         ip -n s1 link set wan1 up; ip -n s1 route add default dev wan1
         sleep 2; touch $GRID_DIR/stop; wait $!",
    );
    assert_eq!(job.sorted_lines().len(), 3);
}

#[test]
#[ignore = "needs root, nftables and sshd"]
fn a_pair_relayed_by_the_launcher_outlasts_the_back_off_of_its_login() {
    // TCP tries again after about 7 s and 14 s, and by then the pair has been reported.
    let job = on_grid(
        one_rank_each("1,1,1").isolate(),
        "for site in 1 2; do
           nat $site; ip netns exec s$site nft insert rule inet wall through tcp dport 22 accept
         done
         run --failure-timeout 9 $SCENARIO network stream $GRID_DIR & flowing 3
         sleep 6 # until the pair has stopped trying for a better route
         ip netns exec s2 nft 'table inet cut { chain through { type filter hook forward priority 0; drop; }; }'
         sleep 7.4; ip netns exec s2 nft delete table inet cut
         sleep 12; touch $GRID_DIR/stop; wait $!",
    );
    assert!(job.stdout.contains("1-2 relay"), "{}", job.stdout);
}

#[test]
#[ignore = "needs root and nftables"]
fn a_cut_within_a_site_ends_the_job_though_both_nodes_reach_the_launcher() {
    let job = on_grid(
        one_rank_each("3"),
        "run --failure-timeout 5 $SCENARIO network stream $GRID_DIR & flowing 3
         sever; SECONDS=0
         wait $! || echo $?; (( SECONDS < 15 ))",
    );
    assert_eq!(job.stdout, "1\n");
    job.says("cannot be reached from rank").says("has not answered for 5 s");
}

#[test]
#[ignore = "needs root and nftables"]
fn a_shorter_cut_within_a_site_is_survived_though_tcp_backs_off_past_the_timeout() {
    // TCP tries again after about 7 s and 14 s.
    let job = on_grid(
        one_rank_each("3"),
        "run --failure-timeout 9 $SCENARIO network stream $GRID_DIR & flowing 3
         sever; sleep 7.4; mend
         touch $GRID_DIR/stop; wait $!",
    );
    assert_eq!(job.sorted_lines(), ["0-1 TLS", "0-2 TLS", "1-2 TLS"]);
}

#[test]
#[ignore = "needs root and nftables"]
fn resets_lose_and_duplicate_nothing() {
    let job = on_grid(
        one_rank_each("1,1"),
        "run --transport tcp $SCENARIO network stream $GRID_DIR & flowing 2
         for _ in 1 2 3; do
           firewall 1 'meta l4proto tcp counter reject with tcp reset'
           until ip netns exec s1 nft list ruleset | grep 'packets [1-9]' >/dev/null; do sleep 0.05; done
           ip netns exec s1 nft flush ruleset; sleep 0.7
         done
         touch $GRID_DIR/stop; wait $!",
    );
    assert_eq!(job.sorted_lines().len(), 1);
}

#[test]
#[ignore = "needs root, nftables and sshd"]
fn a_login_that_is_reset_is_made_again_and_loses_no_output() {
    let job = on_grid(
        one_rank_each("1,1").isolate(),
        "run sh -c 'touch $0/ready-$TIERLINK_RANK; n=0
           until [ -e $0/stop ]; do echo $TIERLINK_RANK $((n += 1)); sleep 0.01; done' $GRID_DIR & flowing 2
         for _ in 1 2; do
           ports=$(ss -Htn state established dport 22 | awk '{ sub(/.*:/, \"\", $3); print $3 }')
           firewall 1 \"tcp sport $ports reject with tcp reset; tcp dport $ports reject with tcp reset\"
           until ss -Htn state established dport 22 | grep -v \":$ports \" >/dev/null; do kill -0 $!; sleep 0.05; done
           sleep 1
         done
         touch $GRID_DIR/stop; wait $!",
    );
    let numbers: Vec<_> =
        job.stdout.lines().filter_map(|line| line.strip_prefix("1 ")?.parse::<usize>().ok()).collect();
    assert!(numbers.len() > 10 && numbers.iter().copied().eq(1..=numbers.len()), "{numbers:?}");
}

#[test]
#[ignore = "needs root, nftables and sshd"]
fn a_job_outlives_a_change_of_its_launchers_public_address() {
    let job = on_grid(
        one_rank_each("1,1").isolate(),
        "ip -n s0 addr add 10.77.0.200/32 dev wan0; nat 0
         run --failure-timeout 10 $SCENARIO network stream $GRID_DIR & flowing 2
         ip -n s0 addr add 10.77.0.201/32 dev wan0; ip -n s0 addr del 10.77.0.200/32 dev wan0
         touch $GRID_DIR/stop; wait $!",
    );
    assert_eq!(job.sorted_lines().len(), 1);
}

#[test]
#[ignore = "needs root and sshd"]
fn ranks_end_when_their_killed_launcher_does_not_log_in_again() {
    on_grid(
        one_rank_each("1,1").isolate(),
        "$TIERLINK run --topology $GRID_DIR/topology.toml --rsh $GRID_RSH --failure-timeout none \
           $SCENARIO network stream $GRID_DIR & flowing 2
         kill -KILL $!
         while kill -0 $(cat $GRID_DIR/ready-1) 2>/dev/null; do sleep 0.1; done",
    );
}

#[test]
#[ignore = "needs root and nftables"]
fn a_tunnel_between_sites_that_drops_large_packets_is_survived() {
    let job = on_grid(
        one_rank_each("1,1"),
        "for site in 0 1; do ip -n s${site}n0 link set eth0 gso_max_segs 1; done
         firewall 1 'meta length > 1380 drop'
         run $SCENARIO network exchange; run --transport tcp $SCENARIO network exchange",
    );
    assert_eq!(job.stdout, "0-1 QUIC\n0-1 TLS\n");
}

#[test]
#[ignore = "needs root"]
fn a_switch_that_drops_large_frames_is_named_by_the_doctor() {
    let job = on_grid(
        one_rank_each("2"),
        "for host in s0n0 s0n1; do ip -n $host link set eth0 mtu 9000 gso_max_segs 1; done
         ! tierlink doctor --topology $GRID_DIR/topology.toml --rsh $GRID_RSH --failure-timeout 5 >&2",
    );
    job.says("have the same MTU");
}

#[test]
#[ignore = "needs root"]
fn ranks_that_overflow_an_uplink_are_given_shares_and_the_status_and_trace_show_the_loss() {
    let job = on_grid(
        Grid::new("1,1").with("--slots", 4).with("--mbit", 20).with("--queue-ms", 10),
        "TIERLINK_LOG=tierlink::quic=trace run --trace $GRID_DIR/trace \
           tierlink bench alltoall --algorithm flat --bytes 64KiB --iters 1 &
         until tierlink status | grep 's0 to s1 by QUIC: sent .* Mbit/s, round trip .* ms, loss'; do kill -0 $!; done
         wait $!; tierlink trace summary $GRID_DIR/trace | grep -A3 'Between sites'",
    );
    assert!(job.stderr.contains("granted share=0.25"), "{}", job.stderr);
    let row: Vec<_> = job.stdout.lines().last().unwrap().split_whitespace().collect();
    assert!(row.starts_with(&["s1", "s0", "QUIC"]) && row[9].ends_with('%') && row[9] != "0.0%", "{row:?}");
}

#[test]
#[ignore = "needs root and nftables"]
fn udp_blocked_in_mid_job_moves_the_frames_to_tls() {
    let job = on_grid(
        one_rank_each("1,1"),
        "run $SCENARIO network stream $GRID_DIR & flowing 2
         firewall 1 'meta l4proto udp drop'; touch $GRID_DIR/stop; wait $!",
    );
    assert_eq!(job.stdout, "0-1 TLS\n");
}

#[test]
#[ignore = "needs root and nftables"]
fn a_peer_that_cannot_be_reached_ends_the_job_with_what_was_tried() {
    let script = "firewall 1 drop; run --transport quic --failure-timeout 5 $SCENARIO network exchange";
    one_rank_each("1,1")
        .script(&format!("{TOOLS}{script}"))
        .finish()
        .exits(1)
        .says("QUIC: 10.77.")
        .says("no answer");
}

#[test]
fn the_runtime_logs_only_when_asked() {
    let run = |level| scenario("-n 2", "network one-way").env("TIERLINK_LOG", level).finish();
    assert_eq!(run("").succeeds().stderr, "");
    run("debug").succeeds().says("connected peer=1 route=Unix socket");
    run("loud").exits(2).says("TIERLINK_LOG is \"loud\"; expected warn, info");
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
