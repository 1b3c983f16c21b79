//! Broadcast. Every byte enters each site, cluster and node once.
//!
//! - `direct`: the root sends to every leader. Cost: L + (p - 1) b.
//! - `tree`, `binary-tree`: down a tree of leaders. Cost of the second, pipelined: L log2 p + 2 b.
//! - `chain`: each leader passes the data to the next. Cost, pipelined: (p - 1) L + b.
//! - `split`: the root deals one part to each other leader, who passes it to the rest. Cost, pipelined: 2 L + b.

use super::{Role, tree};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::{Script, Span};

pub(super) fn broadcast(script: &mut Script, role: &Role) {
    let data = script.output();
    match role.crossing() {
        Some(Pattern::Split) => split(script, &role.team, data),
        Some(_) => chain(script, &role.team, data),
        None => {}
    }
    tree::broadcast(script, &role.branch, data);
}

fn chain(script: &mut Script, team: &Team, data: Span) {
    if team.me != team.head() {
        script.receive(team.leader(team.behind(1)), [data]);
    }
    if team.ahead(1) != team.head() {
        script.send(team.leader(team.ahead(1)), [data]);
    }
}

fn split(script: &mut Script, team: &Team, data: Span) {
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
