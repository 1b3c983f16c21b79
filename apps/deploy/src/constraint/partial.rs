//! Judging a constraint on a job that is only partly decided.

use tierlink_topology::Figures;

use super::interval::{Interval, Truth};
use super::tree::{Comparison, Condition, Demand, Number, Operator};

/// The path between two groups, by their indices.
#[derive(Clone, Copy)]
pub(crate) enum Paths<'a> {
    /// There is no topology, so every demand counts as met.
    Ideal,
    Known {
        /// `None` while one of the two is not placed.
        between: &'a dyn Fn(usize, usize) -> Option<Figures>,
        /// What it can be at best, until they are.
        best: &'a dyn Fn() -> Option<Figures>,
    },
}

/// What is decided about a job, and bounds on the rest.
#[derive(Clone)]
pub(super) struct PartialJob<'a> {
    pub(super) ranks: usize,
    /// Undefined in a job without groups.
    pub(super) count: Interval,
    /// The last entry also stands for all later groups.
    pub(super) groups: Vec<Interval>,
    pub(super) variables: Vec<Interval>,
    /// The variable that `size` is, where it is a grid's parameter.
    pub(super) size_variable: Option<usize>,
    pub(super) paths: Paths<'a>,
}

impl PartialJob<'_> {
    pub(super) fn truth(&self, condition: &Condition) -> Truth {
        self.truth_at(condition, Interval::UNDEFINED)
    }

    pub(super) fn value(&self, number: &Number) -> Interval {
        self.value_at(number, Interval::UNDEFINED)
    }

    fn truth_at(&self, condition: &Condition, each: Interval) -> Truth {
        match condition {
            Condition::All(parts) => all(parts.iter().map(|part| self.truth_at(part, each))),
            Condition::Any(parts) => !all(parts.iter().map(|part| !self.truth_at(part, each))),
            Condition::Not(inner) => !self.truth_at(inner, each),
            Condition::ForEachGroup(inner) => {
                let sizes = self.groups.iter().copied().chain(self.extreme_sizes().into_iter().flatten());
                self.exists(0).min(all(sizes.map(|size| self.truth_at(inner, size))))
            }
            Condition::Compare(left, comparison, right) => {
                self.value_at(left, each).compare(*comparison, self.value_at(right, each))
            }
            Condition::Has(property, number) => self.value_at(number, each).has(*property),
            Condition::Grid { group, sides, .. } => {
                let (mut whole, mut product) = (Truth::Yes, Interval::from(1));
                for side in sides.iter().map(|side| self.value(side)) {
                    (whole, product) = (whole.min(side.is_count()), product.apply(Operator::Multiply, side));
                }
                let ranks = group.map_or(self.ranks.into(), |group| self.group_size(group));
                whole.min(product.compare(Comparison::Equal, ranks))
            }
            Condition::Weights { .. } => Truth::Yes,
            Condition::Link { groups: [a, b], demand } => {
                self.exists(*a.max(b)).min(match (self.paths, demand) {
                    (Paths::Ideal, _) | (_, Demand::Weight(..)) => Truth::Yes,
                    (Paths::Known { between, best }, _) => match between(*a, *b) {
                        Some(path) => demand.is_met_by(path).into(),
                        None if best().is_none_or(|best| demand.is_met_by(best)) => Truth::Maybe,
                        None => Truth::No,
                    },
                })
            }
        }
    }

    fn value_at(&self, number: &Number, each: Interval) -> Interval {
        match number {
            Number::Literal(value) => Interval::exactly(*value),
            Number::Size => self.size_variable.map_or(self.ranks.into(), |index| self.variables[index]),
            Number::Ranks => self.ranks.into(),
            Number::GroupCount => self.count,
            Number::GroupSize(group) => self.group_size(*group),
            Number::EachSize => each,
            Number::Variable(index) => self.variables[*index],
            Number::Chain(first, rest) => (rest.iter())
                .fold(self.value_at(first, each), |value, (operator, next)| {
                    value.apply(*operator, self.value_at(next, each))
                }),
        }
    }

    /// Bounds on the smallest and the largest undecided group, which lie on either side of their mean.
    fn extreme_sizes(&self) -> Option<[Interval; 2]> {
        let decided = self.groups.iter().take_while(|size| size.is_exact());
        let (groups, ranks) = decided.fold((self.count.low, self.ranks as f64), |(groups, ranks), size| {
            (groups - 1.0, ranks - size.low)
        });
        let mean = ranks / groups;
        (groups > 0.0 && mean >= 1.0)
            .then(|| [Interval { low: 1.0, high: mean.floor() }, Interval { low: mean.ceil(), high: ranks }])
    }

    fn exists(&self, group: usize) -> Truth {
        self.count.compare(Comparison::Greater, group.into())
    }

    fn group_size(&self, group: usize) -> Interval {
        let size = self.groups.get(group).or(self.groups.last()).filter(|_| self.exists(group) == Truth::Yes);
        size.copied().unwrap_or(Interval::UNDEFINED)
    }
}

fn all(mut parts: impl Iterator<Item = Truth>) -> Truth {
    parts
        .try_fold(Truth::Yes, |so_far, part| (part != Truth::No).then(|| so_far.min(part)))
        .unwrap_or(Truth::No)
}
