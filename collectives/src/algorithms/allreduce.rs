//! Allreduce: reduce to the leaders, combine among them, and broadcast down. All ranks get the same bits.
//!
//! | algorithm | among the leaders | needs | cost |
//! | --- | --- | --- | --- |
//! | `direct` | Each sends its sum to every other, and adds all up in order | | L + (p - 1) b |
//! | `doubling` | Recursive doubling: in round k, partners 2^k apart swap their sums | | (L + b) log2 p |
//! | `split` | A direct reduce-scatter of p parts, then a direct allgather | known size | 2 L + 2 b (p - 1) / p |
//! | `ring` | A ring reduce-scatter of p parts, then a ring allgather | known size, commutative | 2 (p - 1) (L + b / p) |
//! | `halving` | Recursive halving of p parts, then doubling, for any p | known size, commutative | 2 L log2 p + 2 b (p - 1) / p |
//! | `tree`, `binary-tree` | A reduce to rank 0, then a broadcast | | the sum of those |

use super::exchange::{self, Operand, fold};
use super::role::{Role, doubling_distances};
use super::{halving, tree};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::{BlockView, Script};

pub(super) fn allreduce(script: &mut Script, role: &Role) {
    let Role { team, branch, .. } = role;
    let output = script.output();
    let partial = tree::reduce(script, branch, Some(output));
    match role.leader_pattern() {
        Some(Pattern::Split) => {
            exchange::reduce_scatter_direct(
                script,
                team,
                |member| partial.part(member),
                output.part(team.me),
            );
            exchange::allgather_direct(script, team, |member| [output.part(member)]);
        }
        Some(Pattern::Ring) => {
            exchange::reduce_scatter_ring(
                script,
                team,
                |member| partial.part(member),
                |member| output.part(member),
            );
            exchange::allgather_ring(script, team, |member| [output.part(member)]);
        }
        Some(Pattern::Halving | Pattern::MultiLeader) => {
            halving::reduce_scatter(
                script,
                team,
                partial,
                Some(output),
                output.part(team.me),
                BlockView::parts,
            );
            halving::allgather(script, team, |members| [output.parts(members)]);
        }
        Some(Pattern::Doubling) => doubling(script, team, partial, output),
        Some(_) => {
            for member in team.others() {
                script.send(team.leader(member), [partial]);
            }
            fold(script, &exchange::operands(team, Operand::Shared(partial)), output);
        }
        None if branch.leads() => script.copy(partial, output),
        None => {}
    }
    tree::broadcast(script, &role.broadcast_branch(), output);
}

/// Recursive doubling needs a power of two. So each of the first few odd members gives its operand to the even one
/// before it, sits out the rounds, and is sent the result.
fn doubling(script: &mut Script, team: &Team, mut partial: BlockView, output: BlockView) {
    let participants = 1 << team.len().ilog2();
    let pairs = team.len() - participants;
    let partner = (team.me < 2 * pairs).then(|| team.leader(team.me ^ 1));
    if let Some(partner) = partner {
        if team.me % 2 == 1 {
            script.send(partner, [partial]);
            return script.receive(partner, [output]);
        }
        script.receive_reduce(partner, partial, output, true);
        partial = output;
    }

    let me = team.me - pairs.min(team.me / 2);
    for distance in doubling_distances(participants) {
        let partner_index = me ^ distance;
        let peer = team.leader(partner_index + pairs.min(partner_index));
        script.send(peer, [partial]);
        let (mine, theirs) = (Operand::Shared(partial), Operand::From(peer));
        fold(script, &if me < partner_index { [mine, theirs] } else { [theirs, mine] }, output);
        partial = output;
    }
    if let Some(partner) = partner {
        script.send(partner, [output]);
    }
}
