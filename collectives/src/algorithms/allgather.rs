//! Allgather: gather to the leaders, exchange, and send each subtree the blocks that it lacks.
//!
//! With n ranks, of which the largest group has g and the smallest s:
//! - `direct`: every leader sends its blocks to every other. Cost: L + (p - 1) g b.
//! - `ring`: no link carries more than the smallest group must receive. Cost: L + (n - s) b, or (p - 1) L + g b if more.
//! - `split`: each leader deals its blocks in parts to the others, who pass their parts on. No link carries
//!   more than in `ring`. Cost: L + (n - s) b, or 2 L + (n - s) b (p - 2) / (p - 1) if more.
//! - `doubling`: Bruck's algorithm. Cost: L log2 p + n b.
//! - `tree`: a gather to rank 0 and a broadcast.

use std::ops::Range;

use super::tree::{self, Holding};
use super::{Role, doubling_distances, exchange};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::{Script, Span};

pub(super) fn allgather(script: &mut Script, role: &Role) {
    let Role { team, branch, .. } = role;
    let (own, all, ranks) = (script.input(), script.output(), script.ranks());
    let holding = Holding::new(branch, own, 0, all);
    let piece = |member| holding.spans(&team.group(member));
    let outside = |subtree: &Range<usize>| {
        [holding.spans(&(0..subtree.start)), holding.spans(&(subtree.end..ranks))].concat()
    };

    tree::gather(script, branch, &holding);
    match role.crossing() {
        Some(Pattern::Ring) => exchange::allgather_ring(script, team, piece),
        Some(Pattern::Split) => split(script, team, &holding),
        Some(Pattern::Doubling) => bruck(script, team, &holding),
        Some(_) => exchange::allgather_direct(script, team, piece),
        None => {}
    }
    if let Some(parent) = branch.parent {
        script.receive(parent, outside(&branch.subtree));
    }
    for child in branch.children.iter().rev() {
        script.send(child.position, outside(&child.subtree));
    }
    script.copy(own, all.block(branch.position));
}

fn split(script: &mut Script, team: &Team, holding: &Holding) {
    let share = |owner: usize, relay: usize| {
        let part = Team::index_without(owner, relay);
        holding.spans(&team.group(owner)).into_iter().map(move |span| span.part(part))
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

/// Each member holds the pieces of a run of members that starts with itself, and doubles it in each round.
fn bruck(script: &mut Script, team: &Team, holding: &Holding) {
    let run = |first: usize, members: usize| -> Vec<Span> {
        let last = first + members - 1;
        let mut spans = holding.spans(&(team.group(first).start..team.group(last.min(team.len() - 1)).end));
        if last >= team.len() {
            spans.extend(holding.spans(&(0..team.group(last - team.len()).end)));
        }
        spans
    };
    for distance in doubling_distances(team.len()) {
        let members = distance.min(team.len() - distance);
        script.send(team.leader(team.behind(distance)), run(team.me, members));
        script.receive(team.leader(team.ahead(distance)), run(team.ahead(distance), members));
    }
}
