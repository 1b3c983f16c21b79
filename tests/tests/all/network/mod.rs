//! Links between real processes: through firewalls and NAT, under junk, and across outages.
//!
//! In the grid, site K's router is the namespace `sK`, and its hosts are `10.77.K.1` and up.

mod local;
mod outages;
mod reports;
mod routes;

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
