//! One rank's part in an algorithm: its tree, and whether it is one of the leaders that exchange data.

use crate::algorithm::{Algorithm, Pattern};
use crate::hierarchy::{Branch, Grouping, LocalTrees, Stripe, Team, Teams, Tier, TreeShape};

/// The tree that covers the top level, if that is all the algorithm does there.
pub(crate) fn top_shape(algorithm: Algorithm, top: &Tier) -> Option<TreeShape> {
    match algorithm.pattern {
        Pattern::Direct | Pattern::Gathered if algorithm.operation().has_root() => Some(TreeShape::STAR),
        Pattern::Tree => Some(TreeShape::KNomial(top.radix)),
        Pattern::BinaryTree => Some(TreeShape::Binary),
        _ => None,
    }
}

/// The same for data that goes to all.
pub(crate) fn top_broadcast_shape(algorithm: Algorithm, top: &Tier) -> Option<TreeShape> {
    match algorithm.pattern {
        Pattern::Tree if !algorithm.is_flat() => Some(LocalTrees::Shallow.broadcast_shape(top, 1)),
        _ => top_shape(algorithm, top),
    }
}

/// One rank's part in an algorithm.
pub(super) struct Role<'a> {
    pub grouping: &'a Grouping,
    pub algorithm: Algorithm,
    /// The leaders at the top level.
    pub team: Team<'a>,
    /// The tree that this rank is in: that of its leader, or one over all ranks.
    pub branch: Branch,
    /// Whether this rank has to communicate with the other leaders, outside the tree.
    pub joins_exchange: bool,
    teams: Teams<'a>,
}

impl<'a> Role<'a> {
    pub fn new(grouping: &'a Grouping, algorithm: Algorithm, rank: usize, root: usize) -> Self {
        let root = if algorithm.operation().has_root() { grouping.position_of(root) } else { 0 };
        let stripe = Stripe { index: 0, count: algorithm.leaders(grouping) };
        Self::in_stripe(grouping, algorithm, grouping.position_of(rank), root, stripe)
    }

    /// This rank's part in each stripe of an operation without a root.
    pub fn stripes(&self) -> impl Iterator<Item = (Stripe, Self)> {
        let count = self.algorithm.leaders(self.grouping);
        (0..count).map(move |index| {
            let stripe = Stripe { index, count };
            let root = stripe.leader(self.team.group(0));
            (stripe, Self::in_stripe(self.grouping, self.algorithm, self.branch.position, root, stripe))
        })
    }

    fn in_stripe(
        grouping: &'a Grouping,
        algorithm: Algorithm,
        position: usize,
        root: usize,
        stripe: Stripe,
    ) -> Self {
        let teams = Team::on_each_level(grouping, position, root, stripe);
        let (team, top) = (teams[0], top_shape(algorithm, grouping.top()));
        let branch = Branch::new(&teams, position, |level| match level {
            0 => top,
            _ => Some(algorithm.local_trees.shape(&grouping.tiers()[level], stripe.count)),
        });
        let joins_exchange = top.is_none() && branch.leads() && team.len() > 1;
        Self { grouping, algorithm, team, branch, joins_exchange, teams }
    }

    /// The tree for data that goes to all. It has the same leaders as `branch`, and differs only within nodes.
    pub fn broadcast_branch(&self) -> Branch {
        let Self { grouping, algorithm, .. } = *self;
        Branch::for_broadcast(grouping, &self.teams, self.branch.position, |level| match level {
            0 => top_broadcast_shape(algorithm, grouping.top()),
            _ => Some(
                algorithm.local_trees.broadcast_shape(&grouping.tiers()[level], algorithm.leaders(grouping)),
            ),
        })
    }

    /// The pattern in which this rank communicates with the other leaders, if it does.
    pub fn leader_pattern(&self) -> Option<Pattern> {
        self.joins_exchange.then_some(self.algorithm.pattern)
    }
}

/// 1, 2, 4, ... below `limit`.
pub(crate) fn doubling_distances(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().ilog2()).map(|round| 1 << round)
}
