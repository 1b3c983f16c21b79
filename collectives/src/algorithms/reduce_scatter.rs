//! Reduce-scatter: reduce whole vectors to the leaders, leave each with the sums of its own ranks, and scatter.
//!
//! `direct`, `ring` and `tree` are those of [allgather](super::allgather) run backwards, at the same costs.
//! `ring` needs a commutative operator.

use super::tree::{self, Holding};
use super::{Role, exchange};
use crate::algorithm::Pattern;
use crate::plan::{Buffer, Script};

pub(super) fn reduce_scatter(script: &mut Script, role: &Role) {
    let Role { team, branch, .. } = role;
    let output = script.output();
    let vector = tree::reduce(script, branch, None);
    if !branch.leads() {
        let holding = Holding::in_scratch(script, branch, output);
        return tree::scatter(script, branch, &holding);
    }

    let operand = |member| vector.slice(team.group(member));
    let mut sums = vector.slice(branch.subtree.clone());
    if role.crosses && branch.children.is_empty() {
        sums = output;
    }
    match role.crossing() {
        Some(Pattern::Ring) => {
            let writable = vector.buffer == Buffer::Scratch || team.len() == 2;
            let passing = if writable { vector } else { script.scratch_like(vector) };
            let partial = |member| if member == team.me { sums } else { passing.slice(team.group(member)) };
            exchange::reduce_scatter_ring(script, team, operand, partial);
        }
        Some(_) => exchange::reduce_scatter_direct(script, team, operand, sums),
        None => {}
    }
    tree::scatter(script, branch, &Holding::new(branch, output, branch.subtree.start, sums));
    script.copy(sums.block(branch.position - branch.subtree.start), output);
}
