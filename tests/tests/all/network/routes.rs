//! Which route two ranks find through firewalls, NAT and tunnels, and what is encrypted on it.

use tierlink_tests::*;

use super::{assert_no_warning, on_grid, one_rank_each};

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
