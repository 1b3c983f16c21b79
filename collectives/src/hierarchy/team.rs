//! One rank's view of a grouping: the teams that it is in, and its neighbours in their trees.

use std::ops::Range;

use smallvec::SmallVec;

use super::grouping::{Grouping, Tier};
use super::shape::{LocalTrees, Subtree, TreeShape};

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

impl<'a> Team<'a> {
    fn new(tier: &'a Tier, parent: &Range<usize>, position: usize, root: usize, stripe: Stripe) -> Self {
        let first = tier.group_of(parent.start);
        let bounds = &tier.bounds[first..=tier.group_of(parent.end)];
        Self { bounds, root, stripe, me: tier.group_of(position) - first }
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
    /// The top-level team, and this rank's place in the tree below its member of that team.
    pub fn below_top(
        grouping: &Grouping,
        local_trees: LocalTrees,
        position: usize,
        root: usize,
        stripe: Stripe,
    ) -> (Team<'_>, Self) {
        let mut branch =
            Self { position, parent: None, children: Vec::new(), subtree: position..position + 1 };
        let (mut group, mut leader) = (0..grouping.size(), root);
        let mut teams = SmallVec::<[Team; 4]>::new();
        for tier in grouping.tiers() {
            let team = Team::new(tier, &group, position, leader, stripe);
            (group, leader) = (team.group(team.me), team.leader(team.me));
            teams.push(team);
        }
        for (team, tier) in teams.iter().zip(grouping.tiers()).skip(1).rev() {
            branch.extend(team, local_trees.shape(tier, stripe.count));
        }
        (teams[0], branch)
    }

    /// Whether this rank is a member of the next team up.
    pub fn leads(&self) -> bool {
        self.parent.is_none()
    }

    /// Adds a tree over the next team up.
    pub fn extend(&mut self, team: &Team, shape: TreeShape) {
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
