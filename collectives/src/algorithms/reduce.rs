//! Reduce: the [broadcast](super::broadcast) algorithms run backwards, at the same costs.
//!
//! `chain` and `split` add the root's operand last, so they need a commutative operator. In `split-ordered`
//! the root deals its operand out as well, over a link that is otherwise idle in that direction.

use super::exchange::{Operand, fold, operands};
use super::{Role, tree};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::{Script, Span};

pub(super) fn reduce(script: &mut Script, role: &Role) {
    let Role { team, branch, .. } = role;
    let output = (branch.leads() && team.me == team.head()).then(|| script.output());
    let partial = tree::reduce(script, branch, output);
    match (role.crossing(), output) {
        (Some(Pattern::Split), _) => split(script, team, partial, output),
        (Some(Pattern::OrderedSplit), _) => ordered_split(script, team, partial, output),
        (Some(_), _) => chain(script, team, partial, output),
        (None, Some(output)) => script.copy(partial, output),
        (None, None) => {}
    }
}

fn chain(script: &mut Script, team: &Team, mut partial: Span, output: Option<Span>) {
    if team.ahead(1) != team.head() {
        let into = output.unwrap_or_else(|| script.scratch(1));
        script.receive_reduce(team.leader(team.ahead(1)), partial, into, true);
        partial = into;
    }
    if team.me != team.head() {
        script.send(team.leader(team.behind(1)), [partial]);
    }
}

fn split(script: &mut Script, team: &Team, partial: Span, output: Option<Span>) {
    let part = |span: Span, member| span.part(team.index_without_head(member));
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

fn ordered_split(script: &mut Script, team: &Team, partial: Span, output: Option<Span>) {
    let part = |span: Span, member| span.part(team.index_without_head(member));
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
