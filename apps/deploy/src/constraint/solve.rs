//! Finding groups and values of the variables that satisfy a constraint for a given rank count.
//!
//! The search decides one group after another: its size, then its cluster. Sizes and variables are found by
//! halving their ranges, which interval arithmetic mostly rules out whole. It is exact, and since it contains
//! bin packing it can take exponential time, so it counts its steps.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{ControlFlow, RangeInclusive};

use super::Constraint;
use super::budget::{Budget, Searched};
use super::clusters::{Allocation, Anywhere, Clusters, Rest};
use super::interval::{Interval, Truth};
use super::partial::{PartialJob, Paths};
use super::shape::Shape;
use crate::limits::MAX_GROUPS;

impl Constraint {
    /// Allocations for the groups of a job of `ranks` ranks: none if it needs no groups, else as few and as even
    /// as can be.
    pub(crate) fn solve(
        &self,
        ranks: usize,
        clusters: &impl Clusters,
        budget: &Budget,
    ) -> Searched<Option<Vec<Allocation>>> {
        let mut search = Search { constraint: self, clusters, budget, ranks, count: 0, placed: Vec::new() };
        if search.may_hold(&[])? && clusters.fits_ungrouped(ranks, budget)? {
            return Ok(Some(Vec::new()));
        }
        let most = if self.usage.open_count { MAX_GROUPS } else { self.usage.named_groups };
        for count in ranks.div_ceil(clusters.largest().max(1))..=most.min(ranks) {
            search.count = count;
            let rest = Rest { groups: count, ranks, largest: clusters.largest().min(ranks), smallest: 1 };
            let sizes = rest.next_sizes();
            if !(search.may_hold(&[sizes.into()])? && clusters.has_room(&[], rest, budget)?) {
                continue;
            }
            let Some(smallest) = search.smallest_size(rest)? else { continue };
            let rest = Rest { smallest, ..rest };
            // Sizes that fail anywhere would otherwise be refuted again for every choice of clusters.
            let mut sizes_alone =
                Search { constraint: self, clusters: &Anywhere, budget, ranks, count, placed: Vec::new() };
            if clusters.has_room(&[], rest, budget)? && sizes_alone.place(rest)? && search.place(rest)? {
                return Ok(Some(search.placed));
            }
        }
        Ok(None)
    }

    /// The shape of a job that is decided but for its variables, which are chosen for the squarest grids.
    /// `None` if it breaks the constraint.
    pub(crate) fn shape(
        &self,
        ranks: usize,
        allocations: &[Allocation],
        clusters: &impl Clusters,
        budget: &Budget,
    ) -> Searched<Option<Shape>> {
        let search = Search {
            constraint: self,
            clusters,
            budget,
            ranks,
            count: allocations.len(),
            placed: allocations.to_vec(),
        };
        let mut best: Option<Shape> = None;
        let mut alternatives = 0..1000;
        let outcome = search.assign_variables(&[], &mut |job| {
            let shape = Shape::of(self.conditions(), job);
            let no_grid = shape.perimeter() == 0;
            if best.as_ref().is_none_or(|best| shape.perimeter() < best.perimeter()) {
                best = Some(shape);
            }
            if no_grid || alternatives.next().is_none() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        if best.is_some() { Ok(best) } else { outcome.map(|_| None) }
    }
}

struct Search<'a, H> {
    constraint: &'a Constraint,
    clusters: &'a H,
    budget: &'a Budget,
    ranks: usize,
    /// 0 for a job without groups.
    count: usize,
    placed: Vec<Allocation>,
}

type Visit<'a> = dyn FnMut(&PartialJob<'_>) -> ControlFlow<()> + 'a;

impl<H: Clusters> Search<'_, H> {
    fn place(&mut self, rest: Rest) -> Searched<bool> {
        if rest.groups == 0 {
            return self.may_hold(&[]);
        }
        // Groups that neither the constraint nor a build names are interchangeable, so their sizes may as well descend.
        let interchangeable =
            self.placed.len() >= self.constraint.usage.named_groups.max(self.clusters.distinct_groups());
        let even_share = rest.ranks.div_ceil(rest.groups);
        let (low, high) = rest.next_sizes().into_inner();
        let mut sizes =
            Halving::new(if interchangeable { low.max(even_share) } else { low }..=high, even_share);
        while let Some(size) = sizes.next(|sizes| self.may_hold(&self.bounds(sizes, rest)))? {
            let largest = if interchangeable { size } else { rest.largest };
            let rest = Rest { groups: rest.groups - 1, ranks: rest.ranks - size, largest, ..rest };
            for cluster in self.clusters.choices(&self.placed, size) {
                self.placed.push(Allocation { size, cluster });
                if self.clusters.has_room(&self.placed, rest, self.budget)? && self.place(rest)? {
                    return Ok(true);
                }
                self.placed.pop();
            }
        }
        Ok(false)
    }

    /// Bounds on the next group, which has one of `sizes`, and on all after it.
    fn bounds(&self, sizes: RangeInclusive<usize>, rest: Rest) -> Vec<Interval> {
        let others =
            |size: usize| Rest { groups: rest.groups - 1, ranks: rest.ranks - size, ..rest }.next_sizes();
        let later = (rest.groups > 1).then(|| *others(*sizes.end()).start()..=*others(*sizes.start()).end());
        [sizes].into_iter().chain(later).map(Interval::from).collect()
    }

    /// A size that no group is under, if the sizes can add up modulo their common stride. Without this test,
    /// even groups with an odd total would be refuted one partition at a time.
    fn smallest_size(&self, rest: Rest) -> Searched<Option<usize>> {
        let (mut stride, mut least_total, mut smallest) = (0, 0, rest.largest);
        let distinct = self.count.min(self.constraint.usage.named_groups + 1);
        for group in 0..distinct {
            let mut bounds = vec![Interval::from(rest.next_sizes()); self.count.min(group + 2)];
            let mut may_have = |sizes: RangeInclusive<usize>| {
                bounds[group] = sizes.into();
                self.may_hold(&bounds)
            };
            let mut sizes = Halving::new(rest.next_sizes(), 0);
            let Some(least) = sizes.next(&mut may_have)? else { return Ok(None) };
            smallest = smallest.min(least);
            least_total += least * if group + 1 == distinct { self.count - group } else { 1 };
            while stride != 1
                && let Some(size) = sizes.next(&mut may_have)?
            {
                stride = gcd(stride, size - least);
            }
        }
        Ok(self
            .ranks
            .checked_sub(least_total)
            .is_some_and(|spare| spare.is_multiple_of(stride))
            .then_some(smallest))
    }

    /// False only if no values of the variables suit the placed groups followed by `unplaced` ones.
    fn may_hold(&self, unplaced: &[Interval]) -> Searched<bool> {
        Ok(self.assign_variables(unplaced, &mut |_| ControlFlow::Break(()))?.is_break())
    }

    fn assign_variables(&self, unplaced: &[Interval], visit: &mut Visit<'_>) -> Searched<ControlFlow<()>> {
        let best = || self.clusters.best_path();
        let between =
            |a: usize, b: usize| self.clusters.path(self.placed.get(a)?.cluster, self.placed.get(b)?.cluster);
        let named = self.constraint.usage.variables.len();
        let size_variable = self.constraint.size_is_parameter.then_some(named);
        let mut job = PartialJob {
            ranks: self.ranks,
            count: if self.count == 0 { Interval::UNDEFINED } else { self.count.into() },
            groups: self
                .placed
                .iter()
                .map(|allocation| allocation.size.into())
                .chain(unplaced.iter().copied())
                .collect(),
            variables: vec![Interval::from(1..=self.ranks); named + size_variable.iter().len()],
            size_variable,
            paths: if self.clusters.path(0, 0).is_some() {
                Paths::Known { between: &between, best: &best }
            } else {
                Paths::Ideal
            },
        };
        self.halve_variables(&mut job, visit)
    }

    /// Visits each assignment that is not ruled out, until `visit` breaks.
    fn halve_variables(&self, job: &mut PartialJob<'_>, visit: &mut Visit<'_>) -> Searched<ControlFlow<()>> {
        self.budget.spend(1 + self.constraint.text.len() / 128 + job.groups.len() / 4)?;
        if self.constraint.conditions().any(|condition| job.truth(condition) == Truth::No) {
            return Ok(ControlFlow::Continue(()));
        }
        let Some(open) = job.variables.iter().position(|span| !span.is_exact()) else {
            return Ok(visit(job));
        };
        let whole = job.variables[open];
        let middle = whole.low.midpoint(whole.high).floor();
        for half in [Interval { high: middle, ..whole }, Interval { low: middle + 1.0, ..whole }] {
            job.variables[open] = half;
            if self.halve_variables(job, visit)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        job.variables[open] = whole;
        Ok(ControlFlow::Continue(()))
    }
}

/// The values of a range that a test on subranges does not rule out, nearest to a target first.
struct Halving {
    target: usize,
    /// Distance to the target, and both ends.
    ranges: BinaryHeap<Reverse<(usize, usize, usize)>>,
}

impl Halving {
    fn new(range: RangeInclusive<usize>, target: usize) -> Self {
        let mut halving = Self { target, ranges: BinaryHeap::new() };
        halving.push(*range.start(), *range.end());
        halving
    }

    fn push(&mut self, low: usize, high: usize) {
        if low <= high {
            self.ranges.push(Reverse((self.target.abs_diff(self.target.clamp(low, high)), low, high)));
        }
    }

    fn next(
        &mut self,
        mut may_hold: impl FnMut(RangeInclusive<usize>) -> Searched<bool>,
    ) -> Searched<Option<usize>> {
        while let Some(Reverse((_, low, high))) = self.ranges.pop() {
            if may_hold(low..=high)? {
                if low == high {
                    return Ok(Some(low));
                }
                self.push(low, low.midpoint(high));
                self.push(low.midpoint(high) + 1, high);
            }
        }
        Ok(None)
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
