//! Reduce: reduce up the trees to the leaders, and from them to the root. The algorithms are those of
//! [broadcast](super::broadcast) run backwards.
//!
//! | algorithm | among the leaders | needs | cost |
//! | --- | --- | --- | --- |
//! | `direct` | Each sends its sum to the root | | L + (p - 1) b |
//! | `tree`, `binary-tree` | Up a tree | | as for broadcast |
//! | `chain` | Each adds its sum and passes the result towards the root | commutative | pipelined, (p - 1) L + b |
//! | `split` | The others reduce-scatter p - 1 parts, which the root gathers and adds its own to | known size, commutative | pipelined, 2 L + b |
//! | `split-ordered` | As `split`, but the root scatters its operand too, over a link that is idle in that direction | known size | pipelined, 2 L + b |
//! | `two-trees` | Each half goes up a binary tree of its own | known size, commutative | pipelined, L log2 p + b |

use super::exchange::{Operand, fold, operands};
use super::role::Role;
use super::{tree, two_trees};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::{BlockView, Script};

pub(super) fn reduce(script: &mut Script, role: &Role) {
    let Role { team, branch, .. } = role;
    let output = (branch.leads() && team.me == team.head()).then(|| script.output());
    let partial = tree::reduce(script, branch, output);
    match (role.leader_pattern(), output) {
        (Some(Pattern::Split), _) => split(script, team, partial, output),
        (Some(Pattern::OrderedSplit), _) => ordered_split(script, team, partial, output),
        (Some(Pattern::TwoTrees), _) => {
            for half in 0..2 {
                let into = output.map(|output| output.part(half));
                tree::reduce_from(script, &two_trees::branch(team, half), partial.part(half), into);
            }
        }
        (Some(_), _) => chain(script, team, partial, output),
        (None, Some(output)) => script.copy(partial, output),
        (None, None) => {}
    }
}

fn chain(script: &mut Script, team: &Team, mut partial: BlockView, output: Option<BlockView>) {
    if team.ahead(1) != team.head() {
        let into = output.unwrap_or_else(|| script.scratch(1));
        script.receive_reduce(team.leader(team.ahead(1)), partial, into, true);
        partial = into;
    }
    if team.me != team.head() {
        script.send(team.leader(team.behind(1)), [partial]);
    }
}

fn split(script: &mut Script, team: &Team, partial: BlockView, output: Option<BlockView>) {
    let part = |view: BlockView, member| view.part(team.index_without_head(member));
    if let Some(output) = output {
        for member in team.others() {
            script.receive_reduce(team.leader(member), part(partial, member), part(output, member), true);
        }
        return;
    }
    let mut result = part(partial, team.me);
    let mut operands = vec![Operand::Local(result)];
    for member in team.others().filter(|&member| member != team.head()) {
        script.send(team.leader(member), [part(partial, member)]);
        operands.push(Operand::From(team.leader(member)));
    }
    if operands.len() > 1 {
        result = script.scratch_like(result);
        fold(script, &operands, result);
    }
    script.send(team.leader(team.head()), [result]);
}

fn ordered_split(script: &mut Script, team: &Team, partial: BlockView, output: Option<BlockView>) {
    let part = |view: BlockView, member| view.part(team.index_without_head(member));
    for owner in team.others().filter(|&member| member != team.head()) {
        script.send(team.leader(owner), [part(partial, owner)]);
    }
    if let Some(output) = output {
        for owner in team.others() {
            script.receive(team.leader(owner), [part(output, owner)]);
        }
        return;
    }
    let own = part(partial, team.me);
    let result = script.scratch_like(own);
    fold(script, &operands(team, Operand::Local(own)), result);
    script.send(team.leader(team.head()), [result]);
}
