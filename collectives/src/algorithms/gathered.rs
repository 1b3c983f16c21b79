//! `gathered`: reductions and scans in rank order, when the groups are not runs of consecutive ranks.
//!
//! Operands may then not be combined on the way up. So the leaders gather every operand (the root, or all of them if
//! there is no root), reduce in rank order, and broadcast or scatter the results.
//!
//! It has no precondition. Cost: that of a direct gather or allgather, so small data still crosses the top level once.

use super::exchange;
use super::role::Role;
use super::tree::{self, RankBlocks};
use crate::plan::{BlockView, Script};

pub(super) fn reduce(script: &mut Script, role: &Role) {
    let Some(operands) = collect(script, role) else { return };
    let total = script.scratch(1);
    let (last, output) = (script.ranks() - 1, script.output());
    accumulate(script, role, &operands, last + 1, |rank| if rank == last { output } else { total });
}

pub(super) fn allreduce(script: &mut Script, role: &Role) {
    reduce(script, role);
    tree::broadcast(script, &role.broadcast_branch(), script.output());
}

pub(super) fn inclusive_scan(script: &mut Script, role: &Role) {
    scan(script, role, 0);
}

pub(super) fn exclusive_scan(script: &mut Script, role: &Role) {
    scan(script, role, 1);
}

/// The reduction up to rank r is the result of rank r + `shift`.
fn scan(script: &mut Script, role: &Role, shift: usize) {
    let Role { grouping, branch, .. } = role;
    let output = script.output();
    let operands = collect(script, role);
    let results = RankBlocks::in_scratch(script, branch, output);
    if let Some(operands) = operands {
        // The own result is copied last, because in place it overwrites an operand.
        let (own, passing) = (script.scratch(1), script.scratch(1));
        let last = branch.subtree.clone().map(|position| grouping.rank_at(position)).max().unwrap_or(0);
        accumulate(script, role, &operands, last + 1 - shift, |rank| {
            match grouping.position_of(rank + shift) {
                position if position == branch.position => own,
                position if branch.subtree.contains(&position) => results.block(position),
                _ => passing,
            }
        });
        if grouping.rank_at(branch.position) >= shift {
            script.copy(own, output);
        }
    }
    tree::scatter(script, branch, &results);
}

/// Returns every rank's operand on the leaders.
fn collect(script: &mut Script, role: &Role) -> Option<RankBlocks> {
    let Role { team, branch, .. } = role;
    let own = script.input();
    let held = if branch.leads() {
        RankBlocks::new(branch, own, 0, script.scratch(script.ranks()))
    } else {
        RankBlocks::in_scratch(script, branch, own)
    };
    tree::gather(script, branch, &held);
    if role.joins_exchange {
        exchange::allgather_direct(script, team, |member| held.views(&team.group(member)));
    }
    branch.leads().then_some(held)
}

/// Reduces the first `ranks` operands in rank order, leaving the reduction up to each rank in `into(rank)`.
fn accumulate(
    script: &mut Script,
    role: &Role,
    operands: &RankBlocks,
    ranks: usize,
    into: impl Fn(usize) -> BlockView,
) {
    for rank in 0..ranks {
        let operand = operands.block(role.grouping.position_of(rank));
        match rank.checked_sub(1) {
            Some(previous) => script.reduce(into(previous), operand, into(rank)),
            None => script.copy(operand, into(rank)),
        }
    }
}
