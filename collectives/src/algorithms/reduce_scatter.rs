//! Reduce-scatter: reduce whole vectors to the leaders, leave each with the sums of its own ranks, and scatter those.
//! The algorithms are those of [allgather](super::allgather) run backwards, at the same costs.
//!
//! | algorithm | among the leaders | needs |
//! | --- | --- | --- |
//! | `direct` | Each sends every other the operands for that one's ranks | |
//! | `ring` | Each group's blocks go once round the ring, and every leader adds its operand | commutative |
//! | `split` | Each reduces one part of every other's blocks, and sends it to the owner | known size, commutative, and allgather's limits |
//! | `halving` | Recursive halving, for any number of leaders | commutative |
//! | `tree` | A reduce to rank 0, then a scatter | |

use super::role::Role;
use super::tree;
use super::{exchange, halving};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::{BlockView, Buffer, Script};

pub(super) fn reduce_scatter(script: &mut Script, role: &Role) {
    let Role { team, branch, .. } = role;
    let output = script.output();
    let vector = tree::reduce(script, branch, None);
    if !branch.leads() {
        return tree::scatter_to_outputs(script, branch, vector);
    }

    let operand = |member| vector.slice(team.group(member));
    let mut sums = vector.slice(branch.subtree.clone());
    if role.joins_exchange && branch.children.is_empty() {
        sums = output;
    }
    match role.leader_pattern() {
        Some(Pattern::Ring) => {
            let writable = vector.buffer == Buffer::Scratch || team.len() == 2;
            let passing = if writable { vector } else { script.scratch_like(vector) };
            let partial = |member| if member == team.me { sums } else { passing.slice(team.group(member)) };
            exchange::reduce_scatter_ring(script, team, operand, partial);
        }
        Some(Pattern::Halving) => {
            let writable = (vector.buffer == Buffer::Scratch).then_some(vector);
            let pieces = |all: BlockView, members| all.slice(team.positions(&members));
            halving::reduce_scatter(script, team, vector, writable, sums, pieces);
        }
        Some(Pattern::Split) => split(script, team, vector, sums),
        Some(_) => exchange::reduce_scatter_direct(script, team, operand, sums),
        None => {}
    }
    tree::scatter_to_outputs(script, branch, sums);
}

/// For each other member, every member reduces one part of that member's blocks. The owner adds its own last.
fn split(script: &mut Script, team: &Team, vector: BlockView, sums: BlockView) {
    let share = |vector: BlockView, owner: usize, relay: usize| {
        vector.slice(team.group(owner)).part(Team::index_without(owner, relay))
    };
    let mut partials: Vec<BlockView> = (0..team.len()).map(|owner| share(vector, owner, team.me)).collect();
    for peer in team.others().filter(|_| team.len() > 2) {
        let owners = || team.third_parties(peer);
        let received = script.scratch_like(vector);
        script.send(team.leader(peer), owners().map(|owner| share(vector, owner, peer)));
        script.receive(team.leader(peer), owners().map(|owner| share(received, owner, team.me)));
        for owner in owners() {
            let operand = share(received, owner, team.me);
            script.reduce(partials[owner], operand, operand);
            partials[owner] = operand;
        }
    }
    for peer in team.others() {
        let into = sums.part(Team::index_without(team.me, peer));
        script.send(team.leader(peer), [partials[peer]]);
        script.receive_reduce(team.leader(peer), share(vector, team.me, peer), into, true);
    }
}
