//! Scans, where every group is a run of consecutive ranks: totals go up, and each subtree is sent the
//! reduction of all the ranks before it. For other placements see [gathered](super::gathered).
//!
//! - `direct`: every leader sends its total to all later ones. Cost: L + (p - 1) b.
//! - `chain`: each leader adds its total and passes the sum on. Cost, pipelined: (p - 1) L + b.
//! - `doubling`: Hillis and Steele's scan. Cost: (L + b) log2 p.
//! - `tree`: up to rank 0 and down again.

use super::exchange::{Operand, fold};
use super::{Role, doubling_distances};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::{Script, Span};

pub(super) fn inclusive(script: &mut Script, role: &Role) {
    let mut operands = prefix(script, role);
    operands.push(Operand::Local(script.input()));
    fold(script, &operands, script.output());
}

pub(super) fn exclusive(script: &mut Script, role: &Role) {
    let operands = prefix(script, role);
    fold(script, &operands, script.output());
}

/// Serves the other ranks, and returns the operands that make up the reduction of all earlier ranks. They may
/// still have to be received: that lets a leaf reduce them straight into its output.
fn prefix(script: &mut Script, role: &Role) -> Vec<Operand> {
    let Role { team, branch, .. } = role;
    let ranks = script.ranks();

    // The reduction of this subtree up to each child. No one needs a total that includes the last rank.
    let mut total = script.input();
    let mut before_child = Vec::new();
    for child in &branch.children {
        before_child.push(total);
        if child.subtree.end < ranks {
            let into = script.scratch(1);
            script.receive_reduce(child.position, total, into, true);
            total = into;
        }
    }

    let mut operands = match (branch.parent, role.crossing()) {
        (Some(parent), _) => {
            if branch.subtree.end < ranks {
                script.send(parent, [total]);
            }
            vec![Operand::From(parent)]
        }
        (None, Some(Pattern::Chain)) => chain(script, team, total),
        (None, Some(Pattern::Doubling)) => doubling(script, team, total),
        (None, Some(_)) => direct(script, team, total),
        (None, None) => Vec::new(),
    };
    if !branch.children.is_empty() {
        let before_me = settle(script, &mut operands);
        for (child, &within) in branch.children.iter().zip(&before_child).rev() {
            let before = join(script, before_me, within);
            script.send(child.position, [before]);
        }
    }
    operands
}

fn direct(script: &mut Script, team: &Team, total: Span) -> Vec<Operand> {
    for member in team.me + 1..team.len() {
        script.send(team.leader(member), [total]);
    }
    (0..team.me).map(|member| Operand::From(team.leader(member))).collect()
}

fn chain(script: &mut Script, team: &Team, total: Span) -> Vec<Operand> {
    let mut operands =
        Vec::from_iter(team.me.checked_sub(1).map(|member| Operand::From(team.leader(member))));
    if team.me + 1 < team.len() {
        let before = settle(script, &mut operands);
        let through_me = join(script, before, total);
        script.send(team.leader(team.me + 1), [through_me]);
    }
    operands
}

fn doubling(script: &mut Script, team: &Team, total: Span) -> Vec<Operand> {
    let mut operands = Vec::new();
    for distance in doubling_distances(team.len()) {
        if team.me + distance < team.len() {
            let before = settle(script, &mut operands);
            let through_me = join(script, before, total);
            script.send(team.leader(team.me + distance), [through_me]);
        }
        if let Some(member) = team.me.checked_sub(distance) {
            operands.insert(0, Operand::From(team.leader(member)));
        }
    }
    operands
}

/// Replaces the operands, if there are any, with their reduction.
fn settle(script: &mut Script, operands: &mut Vec<Operand>) -> Option<Span> {
    match operands[..] {
        [] => None,
        [Operand::Local(settled)] => Some(settled),
        _ => {
            let settled = script.scratch(1);
            fold(script, operands, settled);
            *operands = vec![Operand::Local(settled)];
            Some(settled)
        }
    }
}

fn join(script: &mut Script, left: Option<Span>, right: Span) -> Span {
    let Some(left) = left else { return right };
    let joined = script.scratch(1);
    script.reduce(left, right, joined);
    joined
}
