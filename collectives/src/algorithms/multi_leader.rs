//! `multi-leader`: each group has m leaders, so that no one core, or one node of a cluster, handles all that it
//! exchanges. Each leader has a tree of its own in the group, and talks to its counterparts in the other groups.
//!
//! There are p groups of g ranks, and n ranks in all.
//!
//! | operation | each leader | needs | cost |
//! | --- | --- | --- | --- |
//! | allreduce | Reduces one part of the block, by recursive halving and doubling | known size, commutative | 2 L log2 p + 2 b (p - 1) / p |
//! | allgather | Exchanges with every mth group, and passes their blocks down as they come | | L + (n - g) b |
//! | reduce-scatter | Sums the blocks for every mth group, and sends each sum when it is ready | commutative | L + (n - g) b |
//! | alltoall | Collects and sends the blocks for (p - 1) / m groups, and deals out those from as many | room for 2 g n / m blocks | L + g (n - g) b |

use std::ops::Range;

use super::role::Role;
use super::tree::{self, RankBlocks};
use crate::hierarchy::{Branch, LocalTrees, Stripe, Team};
use crate::plan::{BlockView, Script};

/// The sums that a group's leaders have under way together in a reduce-scatter: enough to last through a trip up the
/// trees and across, even if each is only a few frames long.
const SUMS_IN_FLIGHT: usize = 32;

/// How many sums each of that many leaders has under way: at least one on the link and one being made.
pub(crate) fn rounds_in_flight(leaders: usize) -> usize {
    SUMS_IN_FLIGHT.div_ceil(leaders).max(2)
}

pub(super) fn allreduce(script: &mut Script, role: &Role) {
    for (stripe, role) in role.stripes() {
        script.narrow_to(stripe);
        super::allreduce::allreduce(script, &role);
    }
}

pub(super) fn allgather(script: &mut Script, role: &Role) {
    let (own, all, group) = (script.input(), script.output(), role.team.group(role.team.me));
    let local = single_tree(role);
    let held = RankBlocks::new(&local, own, 0, all);
    tree::gather(script, &local, &held);
    tree::complete(script, &local, &held, &group);

    let stripes: Vec<_> = role.stripes().map(|(_, role)| (role.team, role.broadcast_branch())).collect();
    for (distance, (team, branch)) in (1..role.team.len()).zip(stripes.iter().cycle()) {
        let arriving = all.slice(team.group(team.behind(distance)));
        if branch.leads() {
            script.send(team.leader(team.ahead(distance)), held.views(&group));
            script.receive(team.leader(team.behind(distance)), [arriving]);
        }
        tree::broadcast(script, branch, arriving);
    }
    script.copy(own, all.block(local.position));
}

pub(super) fn reduce_scatter(script: &mut Script, role: &Role) {
    let (input, largest) = (script.input(), role.grouping.top().largest);
    let stripes: Vec<_> = role.stripes().collect();
    let rounds = rounds_in_flight(stripes.len());
    // For each sum in flight: the sum, a child's operand, and what another group sends for ours. Each is used again.
    let mut buffers = vec![[None; 3]; rounds * stripes.len()];
    let (mut ours, mut our_sum) = (input.slice(role.team.group(role.team.me)), None);
    let mut receives_before_round = Vec::new();

    for (distance, (stripe, Role { team, branch, .. })) in (1..role.team.len()).zip(stripes.iter().cycle()) {
        if stripe.index == 0 {
            receives_before_round.push(script.receives());
        }
        // A rank that sent all its operands first would keep the link waiting for the sums that it has to make.
        let after =
            receives_before_round.len().checked_sub(rounds).map_or(0, |round| receives_before_round[round]);
        let [sum, operand, inbox] = &mut buffers[(distance - 1) % (rounds * stripe.count)];
        let room = |script: &mut Script, buffer: &mut Option<BlockView>, like: BlockView| {
            buffer.get_or_insert_with(|| script.scratch(largest)).slice(0..like.blocks())
        };
        let mut partial = input.slice(team.group(team.ahead(distance)));
        for child in &branch.children {
            let (sum, operand) = (room(script, sum, partial), room(script, operand, partial));
            script.receive(child.position, [operand]);
            script.reduce(partial, operand, sum);
            partial = sum;
        }
        script.send_after(after, branch.parent.unwrap_or(team.leader(team.ahead(distance))), [partial]);
        if branch.leads() {
            let (inbox, sum) = (room(script, inbox, ours), room(script, &mut our_sum, ours));
            script.receive(team.leader(team.behind(distance)), [inbox]);
            script.reduce(ours, inbox, sum);
            ours = sum;
        }
    }
    let local = single_tree(role);
    let sums = tree::reduce_from(script, &local, ours, our_sum.map(|_| ours));
    tree::scatter_to_outputs(script, &local, sums);
}

/// The tree for the blocks of the group's own ranks.
fn single_tree(role: &Role) -> Branch {
    let (position, tiers) = (role.branch.position, role.grouping.tiers());
    let teams = Team::on_each_level(role.grouping, position, 0, Stripe::WHOLE);
    Branch::new(&teams, position, |level| (level > 0).then(|| LocalTrees::Narrow.shape(&tiers[level], 1)))
}

/// Ranks send straight to the leaders, and to the others of their group.
pub(super) fn alltoall(script: &mut Script, role: &Role) {
    let (input, output, me) = (script.input(), script.output(), role.branch.position);
    let (group, others) = (role.team.group(role.team.me), role.team.len() - 1);
    for (Stripe { index, count }, Role { team, .. }) in role.stripes().filter(|_| others > 0) {
        let distances = 1 + index * others / count..1 + (index + 1) * others / count;
        let destinations = positions_ahead(&team, distances.clone(), script.ranks());
        let sources = positions_ahead(
            &team,
            team.len() + 1 - distances.end..team.len() + 1 - distances.start,
            script.ranks(),
        );
        match team.leader(team.me) {
            leader if leader == me => relay(script, &team, distances, destinations, sources),
            leader => {
                script.send(leader, [input.slice(destinations)]);
                script.receive(leader, [output.slice(sources)]);
            }
        }
    }
    let at = |offset: usize| group.start + (me - group.start + offset) % group.len();
    for offset in 1..group.len() {
        let (to, from) = (at(offset), at(group.len() - offset));
        script.send(to, [input.block(to)]);
        script.receive(from, [output.block(from)]);
    }
    script.copy(input.block(me), output.block(me));
}

/// The positions of the groups at some distances ahead, counted on past the last rank where they wrap round.
fn positions_ahead(team: &Team, distances: Range<usize>, ranks: usize) -> Range<usize> {
    let start = |distance| team.group(team.ahead(distance)).start + (team.me + distance) / team.len() * ranks;
    start(distances.start)..start(distances.end)
}

/// A leader's part in an alltoall. Every message is a matrix, with a row for each source.
fn relay(
    script: &mut Script,
    team: &Team,
    distances: Range<usize>,
    destinations: Range<usize>,
    sources: Range<usize>,
) {
    let (me, group, ranks) = (team.leader(team.me), team.group(team.me), script.ranks());
    let (own, width) = (script.input().slice(destinations.clone()), destinations.len());
    let [below, above] = [group.start..me, me + 1..group.end].map(|senders| {
        let rows = script.scratch(senders.len() * width);
        for (row, sender) in senders.enumerate() {
            script.receive(sender, [rows.slice(row * width..(row + 1) * width)]);
        }
        rows
    });

    let output = script.output().slice(sources.clone());
    let incoming = if group.len() == 1 { output } else { script.scratch(sources.len() * group.len()) };
    let within = |all: &Range<usize>, member: usize| {
        let first = (team.group(member).start + 2 * ranks - all.start) % ranks;
        first..first + team.group(member).len()
    };
    for distance in distances {
        let (to, from) = (team.ahead(distance), team.behind(distance));
        script.send(
            team.leader(to),
            [below, own, above].map(|rows| rows.columns_of(width, within(&destinations, to))),
        );
        let rows = within(&sources, from);
        script.receive(team.leader(from), [incoming.slice(rows.start * group.len()..rows.end * group.len())]);
    }
    for (column, rank) in group.clone().enumerate().filter(|_| group.len() > 1) {
        let blocks = incoming.columns_of(group.len(), column..column + 1);
        if rank == me { script.copy(blocks, output) } else { script.send(rank, [blocks]) }
    }
}
