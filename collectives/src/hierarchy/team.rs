//! One rank's view of a grouping: the teams that it is in, and its neighbours in their trees.

use std::ops::Range;

use smallvec::SmallVec;

use super::grouping::{Grouping, Tier};
use super::links::Medium;
use super::shape::{Subtree, TreeShape};

/// One of the shares into which several leaders of a group divide its traffic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stripe {
    pub index: usize,
    pub count: usize,
}

impl Stripe {
    /// All of the traffic, led by each group's first rank.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// The stripes' leaders are spread evenly, so in a cluster they are on different nodes if they can be.
    pub fn leader(self, group: Range<usize>) -> usize {
        group.start + self.index * group.len() / self.count
    }
}

/// The leaders of the groups that share a parent. The root leads its groups, and the stripe names the others' leaders.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Team<'a> {
    /// Each member's first position, then the end of the last.
    bounds: &'a [usize],
    root: usize,
    stripe: Stripe,
    /// The member whose group holds this rank.
    pub me: usize,
}

pub(crate) type Teams<'a> = SmallVec<[Team<'a>; 4]>;

impl<'a> Team<'a> {
    fn new(tier: &'a Tier, parent: &Range<usize>, position: usize, root: usize, stripe: Stripe) -> Self {
        let first = tier.group_of(parent.start);
        let bounds = &tier.bounds[first..=tier.group_of(parent.end)];
        Self { bounds, root, stripe, me: tier.group_of(position) - first }
    }

    /// The teams that `position` is in, one for each level from the top down.
    pub fn on_each_level(grouping: &'a Grouping, position: usize, root: usize, stripe: Stripe) -> Teams<'a> {
        let (mut group, mut leader) = (0..grouping.size(), root);
        let mut teams = Teams::new();
        for tier in grouping.tiers() {
            let team = Self::new(tier, &group, position, leader, stripe);
            (group, leader) = (team.group(team.me), team.leader(team.me));
            teams.push(team);
        }
        teams
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The positions in a member's group.
    pub fn group(&self, member: usize) -> Range<usize> {
        self.bounds[member]..self.bounds[member + 1]
    }

    /// The position of a member.
    pub fn leader(&self, member: usize) -> usize {
        if self.group(member).contains(&self.root) {
            self.root
        } else {
            self.stripe.leader(self.group(member))
        }
    }

    /// The member that also leads the parent group.
    pub fn head(&self) -> usize {
        self.bounds.partition_point(|&start| start <= self.root) - 1
    }

    /// Numbers the members other than the head, from 0.
    pub fn index_without_head(&self, member: usize) -> usize {
        Self::index_without(self.head(), member)
    }

    /// Numbers the members other than `absent`, from 0.
    pub fn index_without(absent: usize, member: usize) -> usize {
        member - usize::from(member > absent)
    }

    /// The members other than this one and `peer`, in an order that the two agree on.
    pub fn third_parties(&self, peer: usize) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(move |&member| member != self.me && member != peer)
    }

    /// The member `distance` places on round the ring.
    pub fn ahead(&self, distance: usize) -> usize {
        (self.me + distance) % self.len()
    }

    /// The member `distance` places back round the ring.
    pub fn behind(&self, distance: usize) -> usize {
        (self.me + self.len() - distance) % self.len()
    }

    /// The other members, starting with the next, so that not all send to the same one first.
    pub fn others(&self) -> impl Iterator<Item = usize> {
        (1..self.len()).map(|distance| self.ahead(distance))
    }

    /// The members at some distances ahead: one range, or two if they wrap round.
    pub fn members_ahead(&self, distances: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let (start, end, len) = (self.me + distances.start, self.me + distances.end, self.len());
        [start..end.min(len), start.saturating_sub(len)..end.saturating_sub(len)]
            .into_iter()
            .filter(|members| !members.is_empty())
    }

    /// The positions in some members' groups.
    pub fn positions(&self, members: &Range<usize>) -> Range<usize> {
        self.bounds[members.start]..self.bounds[members.end]
    }
}

/// A rank directly below this one.
#[derive(Clone, Debug)]
pub(crate) struct Child {
    pub position: usize,
    /// It and all below it.
    pub subtree: Range<usize>,
}

/// A rank's neighbours in a tree that covers several levels.
#[derive(Clone, Debug)]
pub(crate) struct Branch {
    pub position: usize,
    pub parent: Option<usize>,
    /// Nearest first. Each adjoins the positions that this rank and the earlier ones cover.
    pub children: Vec<Child>,
    /// This rank and all below it.
    pub subtree: Range<usize>,
}

impl Branch {
    /// This rank's place in the tree that has these shapes on each level. A top level without one is left out.
    pub fn new(teams: &[Team], position: usize, shape_on: impl Fn(usize) -> Option<TreeShape>) -> Self {
        let mut branch = Self::alone(position);
        for (level, team) in teams.iter().enumerate().rev() {
            if let Some(shape) = shape_on(level) {
                branch.extend(team, shape);
            }
        }
        branch
    }

    /// The same for data that goes to all, with a level for the NUMA nodes, so that the data enters each of them once.
    /// Subtrees are then no runs of positions, and must not be used.
    pub fn for_broadcast(
        grouping: &Grouping,
        teams: &[Team],
        position: usize,
        shape_on: impl Fn(usize) -> Option<TreeShape>,
    ) -> Self {
        let mut branch = Self::alone(position);
        for (level, team) in teams.iter().enumerate().rev() {
            let Some(shape) = shape_on(level) else { continue };
            let node = (grouping.tiers()[level].medium == Medium::SharedMemory)
                .then(|| team.positions(&(0..team.len())));
            let Some(numa_nodes) = node.and_then(|node| grouping.by_numa_node(node)) else {
                branch.extend(team, shape);
                continue;
            };
            let mut leaders = Vec::new();
            for members in &numa_nodes {
                let is_roots = members.contains(&team.root);
                let leader = if is_roots { team.root } else { members[team.stripe.leader(0..members.len())] };
                branch.extend_among(members, leader, shape);
                leaders.push(leader);
            }
            branch.extend_among(&leaders, team.root, shape);
        }
        branch
    }

    /// Adds a tree over some positions, if this rank is one of them.
    fn extend_among(&mut self, members: &[usize], head: usize, shape: TreeShape) {
        let [head, me] = [head, self.position].map(|position| members.iter().position(|&it| it == position));
        let (Some(head), Some(me)) = (head, me) else { return };
        let (parent, mine) = shape.locate(Subtree { head, members: 0..members.len() }, me);
        self.parent = parent.map(|member| members[member]);
        let children = shape.children(&mine).into_iter();
        self.children.extend(children.map(|child| Child { position: members[child.head], subtree: 0..0 }));
    }

    fn alone(position: usize) -> Self {
        Self { position, parent: None, children: Vec::new(), subtree: position..position + 1 }
    }

    /// Whether this rank is a member of the next team up.
    pub fn leads(&self) -> bool {
        self.parent.is_none()
    }

    /// Adds a tree over the next team up.
    fn extend(&mut self, team: &Team, shape: TreeShape) {
        if !self.leads() {
            return;
        }
        let (parent, mine) = shape.locate(Subtree { head: team.head(), members: 0..team.len() }, team.me);
        self.parent = parent.map(|member| team.leader(member));
        self.subtree = team.positions(&mine.members);
        self.children.extend((shape.children(&mine).iter()).map(|child| Child {
            position: team.leader(child.head),
            subtree: team.positions(&child.members),
        }));
    }
}
