//! Recursive halving and doubling among any number of leaders. Each member has a *piece*: a part of a block, or the
//! blocks of its ranks.
//!
//! Partners are a power of two apart round a ring, as in Bruck's allgather. So p need not be a power of two and no member
//! sits out: each sends p - 1 pieces in all, in log2 p rounds, rounded up.

use std::ops::Range;

use super::role::doubling_distances;
use crate::hierarchy::Team;
use crate::plan::{BlockView, Script};

/// Each member holds the pieces of a run of members that starts with itself, and doubles it in each round.
pub(super) fn allgather<S: IntoIterator<Item = BlockView>>(
    script: &mut Script,
    team: &Team,
    pieces: impl Fn(Range<usize>) -> S,
) {
    for distance in doubling_distances(team.len()) {
        let count = distance.min(team.len() - distance);
        script.send(team.leader(team.behind(distance)), team.members_ahead(0..count).flat_map(&pieces));
        let arriving = team.members_ahead(distance..distance + count);
        script.receive(team.leader(team.ahead(distance)), arriving.flat_map(&pieces));
    }
}

/// [`allgather`] backwards, which leaves the reduction of this member's piece in `result`.
///
/// `operands` has all pieces, and `pieces` cuts some members' out of it, or out of anything of its shape. The sums so far
/// are kept in `sums`, which may be `operands`, or else in scratch memory.
pub(super) fn reduce_scatter(
    script: &mut Script,
    team: &Team,
    operands: BlockView,
    mut sums: Option<BlockView>,
    result: BlockView,
    pieces: impl Fn(BlockView, Range<usize>) -> BlockView,
) {
    // The pieces at distances below this are in `sums`, and the others are still in `operands`.
    let mut summed = if sums == Some(operands) { team.len() } else { 0 };
    let mut inbox = None;
    for distance in doubling_distances(team.len()).rev() {
        let count = distance.min(team.len() - distance);
        let held = |distances: Range<usize>| -> Vec<(Range<usize>, BlockView)> {
            let border = summed.clamp(distances.start, distances.end);
            let sides =
                [(distances.start..border, sums.unwrap_or(operands)), (border..distances.end, operands)];
            let stretches =
                sides.into_iter().flat_map(|(side, all)| team.members_ahead(side).map(move |run| (run, all)));
            stretches.map(|(members, all)| (members.clone(), pieces(all, members))).collect()
        };
        let (leaving, staying) = (held(distance..distance + count), held(0..count));
        script.send(team.leader(team.ahead(distance)), leaving.into_iter().map(|(_, view)| view));

        let from = team.leader(team.behind(distance));
        let mut target = |script: &mut Script, members| match distance {
            1 => result,
            _ => pieces(*sums.get_or_insert_with(|| script.scratch_like(operands)), members),
        };
        match &staying[..] {
            [(members, local)] if local.blocks() == 1 => {
                let into = target(script, members.clone());
                script.receive_reduce(from, *local, into, true);
            }
            _ => {
                let inbox = *inbox.get_or_insert_with(|| script.scratch_like(operands));
                script.receive(from, staying.iter().map(|(members, _)| pieces(inbox, members.clone())));
                for (members, local) in staying {
                    let into = target(script, members.clone());
                    script.reduce(local, pieces(inbox, members), into);
                }
            }
        }
        summed = summed.max(count);
    }
}
