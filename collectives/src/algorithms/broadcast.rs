//! Broadcast: the data goes from the root to the leaders, and down their trees. Every byte enters each site, cluster
//! and node once. Unless a node's ranks are themselves the leaders of an exchange, it enters each NUMA node once too.
//!
//! | algorithm | among the leaders | needs | cost |
//! | --- | --- | --- | --- |
//! | `direct` | The root sends to each | | L + (p - 1) b |
//! | `tree` | Down a k-nomial tree | | (L + (k - 1) b) log_k p |
//! | `binary-tree` | Down a binary tree | | pipelined, L log2 p + 2 b |
//! | `chain` | Each passes the data to the next | | pipelined, (p - 1) L + b |
//! | `split` | The root scatters p - 1 parts, and the others allgather them | known size | pipelined, 2 L + b |
//! | `two-trees` | Each half goes down a binary tree of its own | known size | pipelined, L log2 p + b |

use super::role::Role;
use super::{tree, two_trees};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::{BlockView, Script};

pub(super) fn broadcast(script: &mut Script, role: &Role) {
    let data = script.output();
    match role.leader_pattern() {
        Some(Pattern::Split) => split(script, &role.team, data),
        Some(Pattern::TwoTrees) => {
            for half in 0..2 {
                tree::broadcast(script, &two_trees::branch(&role.team, half), data.part(half));
            }
        }
        Some(_) => chain(script, &role.team, data),
        None => {}
    }
    tree::broadcast(script, &role.broadcast_branch(), data);
}

fn chain(script: &mut Script, team: &Team, data: BlockView) {
    if team.me != team.head() {
        script.receive(team.leader(team.behind(1)), [data]);
    }
    if team.ahead(1) != team.head() {
        script.send(team.leader(team.ahead(1)), [data]);
    }
}

fn split(script: &mut Script, team: &Team, data: BlockView) {
    let part = |member| data.part(team.index_without_head(member));
    if team.me == team.head() {
        for member in team.others() {
            script.send(team.leader(member), [part(member)]);
        }
        return;
    }
    script.receive(team.leader(team.head()), [part(team.me)]);
    for member in team.others().filter(|&member| member != team.head()) {
        script.send(team.leader(member), [part(team.me)]);
        script.receive(team.leader(member), [part(member)]);
    }
}
