//! Alltoall: blocks go up the trees, each pair of leaders exchanges one message, and the blocks go down again.
//!
//! There are n ranks, of which the largest group has g.
//!
//! | algorithm | among the leaders | needs | cost |
//! | --- | --- | --- | --- |
//! | `direct` | Each sends every other the blocks for its group | room for g n blocks on a leader | L + g (n - g) b |
//! | `bruck` | In round k, each passes 2^k places on all whose distance has that bit set | room for g n log2 p / 2 blocks | (L + g n b / 2) log2 p |
//! | `tree` | All that leaves a subtree goes through its head | room for n^2 blocks on a leader | 2 n messages in all |
//!
//! A message is a matrix with a row for each source and a column for each destination. The positions outside a
//! subtree are taken as one range that starts after it and wraps round, so every route is a rectangle.

use std::mem::take;
use std::ops::Range;

use super::role::{Role, doubling_distances};
use crate::algorithm::Pattern;
use crate::hierarchy::Team;
use crate::plan::{BlockView, Script};

/// Blocks that this rank holds.
struct BlockMatrix {
    sources: Range<usize>,
    destinations: Range<usize>,
    blocks: BlockView,
}

struct Router {
    ranks: usize,
    position: usize,
    held: Vec<BlockMatrix>,
}

pub(super) fn alltoall(script: &mut Script, role: &Role) {
    let Role { team, branch, .. } = role;
    let (position, ranks) = (branch.position, script.ranks());
    let outside = |subtree: &Range<usize>| subtree.end..subtree.start + ranks;
    let me = position..position + 1;
    let own = BlockMatrix {
        sources: me.clone(),
        destinations: outside(&me),
        blocks: script.input().slice(outside(&me)),
    };
    let mut router = Router { ranks, position, held: vec![own] };

    for child in &branch.children {
        router.receive(script, child.position, child.subtree.clone(), outside(&child.subtree));
    }
    if let Some(parent) = branch.parent {
        router.send(script, parent, &branch.subtree, &outside(&branch.subtree));
        router.receive(script, parent, outside(&branch.subtree), branch.subtree.clone());
    }
    if role.leader_pattern() == Some(Pattern::Bruck) {
        bruck(script, team, &mut router);
    } else if role.joins_exchange {
        for member in team.others() {
            router.send(script, team.leader(member), &branch.subtree, &team.group(member));
        }
        for member in team.others() {
            router.receive(script, team.leader(member), team.group(member), branch.subtree.clone());
        }
    }
    for child in branch.children.iter().rev() {
        router.send(script, child.position, &outside(&child.subtree), &child.subtree);
    }

    for matrix in &router.held[1..] {
        script.copy(router.columns(matrix, &me), script.output().slice(matrix.sources.clone()));
    }
    script.copy(script.input().block(position), script.output().block(position));
}

/// A *parcel* is all that one group has for another. It is known by the distance between the two, and at any time every
/// leader holds one of each distance. Parcels are sent from where they arrived, so nothing is packed or rotated.
fn bruck(script: &mut Script, team: &Team, router: &mut Router) {
    let mine = team.group(team.me);
    let mut parcels: Vec<Vec<BlockView>> = vec![Vec::new()];
    parcels.extend(team.others().map(|member| router.views(&mine, &team.group(member))));
    for step in doubling_distances(team.len()) {
        let moving = || (step..team.len()).filter(|distance| distance & step != 0);
        script
            .send(team.leader(team.ahead(step)), moving().flat_map(|distance| take(&mut parcels[distance])));
        for distance in moving() {
            let travelled = distance % (2 * step);
            let sources = team.group(team.behind(travelled));
            parcels[distance].push(match distance - travelled {
                0 => router.make_room(script, sources, mine.clone()),
                to_go => script.scratch(sources.len() * team.group(team.ahead(to_go)).len()),
            });
        }
        script.receive(team.leader(team.behind(step)), moving().map(|distance| parcels[distance][0]));
    }
}

impl Router {
    fn receive(
        &mut self,
        script: &mut Script,
        from: usize,
        sources: Range<usize>,
        destinations: Range<usize>,
    ) {
        let blocks = self.make_room(script, sources, destinations);
        script.receive(from, [blocks]);
    }

    /// Where to receive a matrix.
    fn make_room(
        &mut self,
        script: &mut Script,
        sources: Range<usize>,
        destinations: Range<usize>,
    ) -> BlockView {
        if destinations.len() == 1 && destinations.start % self.ranks == self.position {
            return script.output().slice(sources);
        }
        let blocks = script.scratch(sources.len() * destinations.len());
        self.held.push(BlockMatrix { sources, destinations, blocks });
        blocks
    }

    fn send(&self, script: &mut Script, to: usize, sources: &Range<usize>, destinations: &Range<usize>) {
        script.send(to, self.views(sources, destinations));
    }

    /// `sources` must be made up of the sources of whole matrices.
    fn views(&self, sources: &Range<usize>, destinations: &Range<usize>) -> Vec<BlockView> {
        let row = |matrix: &BlockMatrix| self.offset(sources, matrix.sources.start);
        let mut matrices: Vec<&BlockMatrix> =
            self.held.iter().filter(|matrix| row(matrix) < sources.len()).collect();
        matrices.sort_unstable_by_key(|matrix| row(matrix));
        matrices.into_iter().map(|matrix| self.columns(matrix, destinations)).collect()
    }

    fn columns(&self, matrix: &BlockMatrix, destinations: &Range<usize>) -> BlockView {
        let first = self.offset(&matrix.destinations, destinations.start);
        matrix.blocks.columns_of(matrix.destinations.len(), first..first + destinations.len())
    }

    /// How far `position` is from the start of a range that may wrap round.
    fn offset(&self, range: &Range<usize>, position: usize) -> usize {
        (position + self.ranks - range.start) % self.ranks
    }
}
