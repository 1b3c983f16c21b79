//! What the user is told about a slow or broken network.

use tierlink_tests::*;

use super::{TOOLS, on_grid, one_rank_each};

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
