//! Groups: ordered sets of the job's ranks, which need not hold this one.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::{Class, Error, Result};

/// Clones share their members.
#[derive(Debug, Clone, Default)]
pub(crate) struct Group {
    members: Arc<Members>,
    session: Option<SessionId>,
}

/// Tells apart the sessions that a process has opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SessionId(pub u64);

#[derive(Debug, Default)]
struct Members {
    world_ranks: Vec<usize>,
    /// Only the members whose rank here differs from their world rank.
    renumbered: FxHashMap<usize, usize>,
}

/// How alike two groups or communicators are, from the most alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Comparison {
    Identical,
    /// Two communicators of identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    Unequal,
}

impl FromIterator<usize> for Group {
    /// The world ranks must differ from each other.
    fn from_iter<I: IntoIterator<Item = usize>>(world_ranks: I) -> Self {
        let world_ranks: Vec<usize> = world_ranks.into_iter().collect();
        let pairs = world_ranks.iter().enumerate().map(|(rank, &world_rank)| (world_rank, rank));
        let renumbered = pairs.filter(|(world_rank, rank)| world_rank != rank).collect();
        Self { members: Arc::new(Members { world_ranks, renumbered }), session: None }
    }
}

impl Group {
    /// The session whose process set it descends from.
    pub fn session(&self) -> Option<SessionId> {
        self.session
    }

    pub fn in_session(self, session: Option<SessionId>) -> Self {
        Self { session, ..self }
    }

    /// The world rank of each member.
    #[inline(always)]
    pub fn members(&self) -> &[usize] {
        &self.members.world_ranks
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.members().len()
    }

    pub fn is_empty(&self) -> bool {
        self.members().is_empty()
    }

    #[inline(always)]
    pub fn rank_of(&self, world_rank: usize) -> Option<usize> {
        if self.members().get(world_rank) == Some(&world_rank) {
            return Some(world_rank);
        }
        self.members.renumbered.get(&world_rank).copied()
    }

    pub fn contains(&self, world_rank: usize) -> bool {
        self.rank_of(world_rank).is_some()
    }

    #[inline(always)]
    pub fn world_rank(&self, rank: usize) -> Result<usize> {
        self.members().get(rank).copied().ok_or_else(|| self.no_such_rank(rank))
    }

    #[cold]
    fn no_such_rank(&self, rank: impl std::fmt::Display) -> Error {
        Error::new(Class::Rank, format_args!("there is no rank {rank} among {} ranks", self.size()))
    }

    pub fn compare(&self, other: &Self) -> Comparison {
        if self.members() == other.members() {
            Comparison::Identical
        } else if self.size() == other.size() && self.is_within(other) {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.iter().all(|member| other.contains(member))
    }

    pub fn union(&self, other: &Self) -> Self {
        let members = self.iter().chain(other.iter().filter(|&member| !self.contains(member)));
        Self::from_iter(members).in_session(self.session.or(other.session))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self::from_iter(self.iter().filter(|&member| other.contains(member))).in_session(self.session)
    }

    pub fn difference(&self, other: &Self) -> Self {
        Self::from_iter(self.iter().filter(|&member| !other.contains(member))).in_session(self.session)
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: &[usize]) -> Result<Self> {
        let mut is_listed = vec![false; self.size()];
        let member = |&rank: &usize| {
            let world_rank = self.world_rank(rank)?;
            if std::mem::replace(&mut is_listed[rank], true) {
                return Err(Error::new(Class::Rank, format_args!("rank {rank} is listed twice")));
            }
            Ok(world_rank)
        };
        Ok(ranks.iter().map(member).collect::<Result<Self>>()?.in_session(self.session))
    }

    pub fn exclude(&self, ranks: &[usize]) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// The ranks that triplets of first, last and stride stand for.
    pub fn ranks_in(&self, ranges: &[[i32; 3]]) -> Result<Vec<usize>> {
        let mut ranks = Vec::new();
        for range in ranges {
            let [first, last, stride] = range.map(i64::from);
            if stride == 0 || (last - first).signum() == -stride.signum() {
                let cause = format!("a stride of {stride} never leads from rank {first} to rank {last}");
                return Err(Error::new(Class::Arg, cause));
            }
            for rank in (0..=(last - first) / stride).map(|step| first + step * stride) {
                let valid = usize::try_from(rank).ok().filter(|&rank| rank < self.size());
                ranks.push(valid.ok_or_else(|| self.no_such_rank(rank))?);
            }
        }
        Ok(ranks)
    }

    /// The world rank of each member.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.members().iter().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_operations_keep_the_order_of_the_first_group() {
        let (a, b) = (Group::from_iter([4, 1, 2]), Group::from_iter([2, 0, 4]));
        assert_eq!(a.union(&b).members(), [4, 1, 2, 0]);
        assert_eq!(a.intersection(&b).members(), [4, 2]);
        assert_eq!(a.difference(&b).members(), [1]);
        assert_eq!(a.compare(&Group::from_iter([1, 2, 4])), Comparison::Similar);
        assert_eq!(a.compare(&b), Comparison::Unequal);
        assert_eq!([4, 1, 2, 3].map(|member| a.rank_of(member)), [Some(0), Some(1), Some(2), None]);
    }

    #[test]
    fn ranges_run_either_way_and_stay_inside_the_group() {
        let group: Group = (0..8).collect();
        assert_eq!(group.ranks_in(&[[7, 2, -2], [0, 0, 5], [1, 2, 3]]).unwrap(), [7, 5, 3, 0, 1]);
        assert_eq!(group.ranks_in(&[[0, i32::MAX, 1]]).unwrap_err().class(), Class::Rank);
        assert_eq!(group.ranks_in(&[[3, 1, 1]]).unwrap_err().class(), Class::Arg);
        assert_eq!(group.include(&[1, 1]).unwrap_err().class(), Class::Rank);
    }
}
