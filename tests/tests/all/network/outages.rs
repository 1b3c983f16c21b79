//! Cuts, resets and changes of address while a job runs.

use super::{on_grid, one_rank_each};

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
fn udp_blocked_in_mid_job_moves_the_frames_to_tls() {
    let job = on_grid(
        one_rank_each("1,1"),
        "run $SCENARIO network stream $GRID_DIR & flowing 2
         firewall 1 'meta l4proto udp drop'; touch $GRID_DIR/stop; wait $!",
    );
    assert_eq!(job.stdout, "0-1 TLS\n");
}
