//! Real ssh, to hosts that share no files.

use std::fs;

use tierlink_tests::{Finished, Grid, Run, scenario_path, tierlink_path};
use tierlink_topology::Topology;

/// The hosts must not see the programs, wherever the target folder is. Only `s0n0` has this /dev/shm.
const HIDE_PROGRAMS: &str = r#"
cp "$TIERLINK" /dev/shm/tierlink; cp "$SCENARIO" /dev/shm/scenario
TIERLINK=/dev/shm/tierlink SCENARIO=/dev/shm/scenario
sent() { od -An -tu8 -N8 "$GRID_DIR/wan-bytes"; }
"#;

fn on_grid(grid: Grid, script: &str) -> Finished {
    grid.with("--slots", 1).isolate().script(&format!("{HIDE_PROGRAMS}{script}")).finish()
}

#[test]
#[ignore = "needs root and openssh-server"]
fn files_enter_a_site_once_and_not_at_all_when_cached() {
    let script = r#"
        if $GRID_RSH s1n0 test -e $SCENARIO; then exit 9; fi
        TIERLINK_CACHE=/dev/shm/other run -n 2 $SCENARIO launch count >&2; sent
        for time in 1 2; do run $SCENARIO launch count >&2; sent; done"#;
    let job = on_grid(Grid::new("1,3"), script).succeeds();
    assert_eq!(job.stderr.matches("4 ranks on 4 nodes").count(), 2, "{job:?}");
    let sent: Vec<u64> = job.stdout.lines().map(|line| line.trim().parse().unwrap()).collect();
    let (to_one_node, to_three, again) = (sent[0], sent[1] - sent[0], sent[2] - sent[1]);
    let files: u64 =
        [tierlink_path(), scenario_path()].iter().map(|path| fs::metadata(path).unwrap().len()).sum();
    assert!(to_one_node < files / 2, "{to_one_node} bytes for {files}");
    assert!(to_three < to_one_node * 5 / 4 && again < 500_000, "{sent:?}");
}

#[test]
#[ignore = "needs root, openssh-server and gcc"]
fn the_whole_command_is_sent_only_for_ranks_that_run_it() {
    let script = format!(
        r#"
        cd /dev/shm; tierlink mpicc {:?} -o ring
        agents() {{ $GRID_RSH s1n0 'stat -c %s /dev/shm/cache/*/tierlink' | sort -n | xargs; }}
        run --mpi ./ring >&2; agents
        run tierlink --version >&2; agents"#,
        tierlink_tests::repository("tests/programs/ring.c")
    );
    let job = on_grid(Grid::new("1,1"), &script).succeeds();
    let sizes: Vec<u64> = job.stdout.split_whitespace().map(|size| size.parse().unwrap()).collect();
    assert!(matches!(sizes[..], [small, same, whole] if small == same && small < whole / 4), "{sizes:?}");
}

#[test]
#[ignore = "needs root, openssh-server and nftables"]
fn a_node_that_cannot_copy_from_its_neighbour_gets_the_files_itself() {
    let script = r#"
        for host in s1n0 s1n1; do
            ip netns exec $host nft 'add table ip f; add chain ip f i { type filter hook input priority 0; }
                add rule ip f i ip saddr 10.77.1.0/24 ip protocol tcp reject with tcp reset'
        done
        run $SCENARIO launch arguments"#;
    assert_eq!(on_grid(Grid::new("1,2"), script).succeeds().stdout, "[]\n".repeat(3));
}

#[test]
#[ignore = "needs root, openssh-server and nftables"]
fn nodes_behind_a_gateway_are_reached_through_it() {
    let script = r#"
        ip netns exec s1 nft 'add table ip f; add chain ip f w { type filter hook forward priority 0; }
            add rule ip f w iifname wan1 ip daddr != 10.77.1.1 tcp dport 22 reject with tcp reset'
        if run true; then exit 9; fi
        sed -i 's/^name = "s1"/&\ngateway = "s1n0"/' $GRID_DIR/topology.toml
        cp $GRID_RSH $GRID_DIR/rsh
        for GRID_RSH in "ssh -F $GRID_DIR/ssh_config" $GRID_DIR/rsh; do run hostname | sort | xargs; done"#;
    let job = on_grid(Grid::new("1,2"), script).succeeds().says("node s1n1");
    assert_eq!(job.stdout, "s0n0 s1n0 s1n1\n".repeat(2));
}

#[test]
#[ignore = "needs root and openssh-server"]
fn killing_the_launcher_cleans_up_hosts_behind_real_ssh() {
    let script = r#"
        "$TIERLINK" run --hostfile $GRID_DIR/hostfile --rsh $GRID_RSH --trace /dev/shm/trace \
            sh -c 'sleep 1000 & echo $PPID $$ $!; wait' >/dev/shm/pids &
        until [[ $(wc -l </dev/shm/pids) == 2 ]]; do kill -0 $!; sleep 0.05; done
        $GRID_RSH s1n0 'ls /tmp' | grep -q tierlink-job
        kill -9 $!
        for pid in $(</dev/shm/pids); do
            while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.05; done
        done
        $GRID_RSH s1n0 'ls /tmp'"#;
    assert_eq!(on_grid(Grid::new("1,1"), &format!("touch /dev/shm/pids{script}")).succeeds().stdout, "");
}

#[test]
#[ignore = "needs root, openssh-server and nftables"]
fn doctor_names_a_dead_node_and_blocked_udp() {
    let script = r#"
        ip netns exec s1 nft 'add table ip f; add chain ip f w { type filter hook forward priority 0; }
            add rule ip f w ip protocol udp drop
            add rule ip f w ip daddr 10.77.1.2 tcp dport 22 reject with tcp reset'
        tierlink doctor --json --topology $GRID_DIR/topology.toml --rsh $GRID_RSH"#;
    let report = on_grid(Grid::new("1,2"), script).exits(1).json();
    assert_eq!(report["problems"], 1, "{report}");
    assert!(report["nodes"][2]["problem"].as_str().unwrap().contains("start sshd"), "{report}");
    assert!(report["links"][0]["advice"].as_str().unwrap().contains("UDP"), "{report}");
}

#[test]
#[ignore = "needs root"]
fn probe_recovers_the_sites_from_a_bare_hostfile() {
    let script =
        "shuf $GRID_DIR/hostfile >/dev/shm/hosts; tierlink topo probe --json /dev/shm/hosts --rsh $GRID_RSH";
    let found = Grid::new("2,1,2").with("--mbit", 100).script(script).finish().succeeds().json();
    let found = Topology::parse(found["text"].as_str().unwrap()).unwrap();
    for (a, b) in found.nodes().iter().flat_map(|a| found.nodes().iter().map(move |b| (a, b))) {
        assert_eq!(a.site() == b.site(), a.name()[..2] == b.name()[..2], "{}", found.to_tree());
    }
    // Load can only make a path seem worse, so this holds on any machine.
    let path = found.between_sites(0, 1);
    assert!(path.latency.as_secs_f64() > 0.85 * 10e-3 && path.bandwidth < 1.15 * 12.5e6, "{path}");
}
