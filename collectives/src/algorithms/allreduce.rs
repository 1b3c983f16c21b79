//! Allreduce: reduce to the leaders, combine among them, broadcast down. All ranks get the same bits.
//!
//! - `direct`: every leader sends its sum to every other. Cost: L + (p - 1) b.
//! - `doubling`: recursive doubling. Cost: (L + b) log2 p.
//! - `split`: each leader reduces one part, then sends it to all. Cost: 2 L + 2 b (p - 1) / p.
//! - `ring`: the same bytes as `split` between neighbours only, in 2 (p - 1) hops. Needs a commutative operator.
//! - `tree`, `binary-tree`: a reduce to rank 0 and a broadcast.

use super::exchange::{self, Operand, fold};
use super::{Role, doubling_distances, tree};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::{Script, Span};

pub(super) fn allreduce(script: &mut Script, role: &Role) {
    let Role { team, branch, .. } = role;
    let output = script.output();
    let partial = tree::reduce(script, branch, Some(output));
    match role.crossing() {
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
    tree::broadcast(script, branch, output);
}

/// The first members pair up, one standing in for both, until a power of two remain.
fn doubling(script: &mut Script, team: &Team, mut partial: Span, output: Span) {
    let players = 1 << team.len().ilog2();
    let pairs = team.len() - players;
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
    for distance in doubling_distances(players) {
        let player = me ^ distance;
        let peer = team.leader(player + pairs.min(player));
        script.send(peer, [partial]);
        let (mine, theirs) = (Operand::Shared(partial), Operand::From(peer));
        fold(script, &if me < player { [mine, theirs] } else { [theirs, mine] }, output);
        partial = output;
    }
    if let Some(partner) = partner {
        script.send(partner, [output]);
    }
}
