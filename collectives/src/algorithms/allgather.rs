//! Allgather: gather to the leaders, exchange, and send each subtree the blocks that it lacks.
//!
//! There are n ranks, of which the largest group has g and the smallest s.
//!
//! | algorithm | among the leaders | needs | cost |
//! | --- | --- | --- | --- |
//! | `direct` | Each sends its blocks to every other | | L + (p - 1) g b |
//! | `ring` | In step k, each passes on what arrived in step k - 1 | | max(L + (n - s) b, (p - 1) L + g b) |
//! | `split` | Each sends one part of its blocks to each other leader, which sends it to the rest | known size, p <= 64, p n <= 2^20 | max(L + (n - s) b, 2 L + (n - s) b (p - 2) / (p - 1)) |
//! | `doubling`, `doubling-pipelined` | Bruck's algorithm: in round k, each sends what it has 2^k places back | | L log2 p + n b |
//! | `tree` | A gather to rank 0, then a broadcast | | the sum of those |
//!
//! In `ring` and `split`, no link carries more than the smallest group must receive.

use super::role::Role;
use super::tree::{self, RankBlocks};
use super::{exchange, halving};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::Script;

pub(super) fn allgather(script: &mut Script, role: &Role) {
    let Role { team, branch, .. } = role;
    let (own, all, ranks) = (script.input(), script.output(), script.ranks());
    let held = RankBlocks::new(branch, own, 0, all);
    let piece = |member| held.views(&team.group(member));

    tree::gather(script, branch, &held);
    match role.leader_pattern() {
        Some(Pattern::Ring) => exchange::allgather_ring(script, team, piece),
        Some(Pattern::Split) => split(script, team, &held),
        Some(Pattern::Doubling) => {
            halving::allgather(script, team, |members| held.views(&team.positions(&members)))
        }
        Some(_) => exchange::allgather_direct(script, team, piece),
        None => {}
    }
    tree::complete(script, branch, &held, &(0..ranks));
    script.copy(own, all.block(branch.position));
}

fn split(script: &mut Script, team: &Team, held: &RankBlocks) {
    let share = |owner: usize, relay: usize| {
        let part = Team::index_without(owner, relay);
        held.views(&team.group(owner)).into_iter().map(move |view| view.part(part))
    };
    for peer in team.others() {
        script.send(team.leader(peer), share(team.me, peer));
        script.receive(team.leader(peer), share(peer, team.me));
    }
    if team.len() == 2 {
        return;
    }
    for peer in team.others() {
        script.send(team.leader(peer), team.third_parties(peer).flat_map(|owner| share(owner, team.me)));
        script.receive(team.leader(peer), team.third_parties(peer).flat_map(|owner| share(owner, peer)));
    }
}
